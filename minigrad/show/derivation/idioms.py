"""An idiom as one step of a derivation: however many ops spell a softmax, it gets the softmax's rule."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...capture.translation import put
from ...core import Constant, Op, Tensor, Value
from ...functions import ops
from ...graph import Graph, Idiom
from ...modes import switched
from ..formula.symbols import known_as


def _deviation(x: Value, epsilon: float, **settings: Any) -> Value:
    return np.sqrt(np.var(x, **settings) + epsilon)


def _sigma(x: Value, sigma: tuple[Value, ...], settings: dict[str, Any]) -> Value:
    """The graph's own σ, if it has one."""
    return sigma[0] if sigma else known_as(_deviation(x, keepdims=True, **settings), letter="σ")


def _normalised(x: Value, *sigma: Value, **settings: Any) -> Value:
    return (x - np.mean(x, axis=settings["axis"], keepdims=True)) / _sigma(x, sigma, settings)


def _normalised_rule(g: Value, out: Value, x: Value, *sigma: Value, **settings: Any) -> Value:
    """The whole gradient, with the parts that come through the mean and through σ."""
    along: dict[str, Any] = {"axis": settings["axis"], "keepdims": True} if x.ndim > 1 else {}
    mean, n = np.mean(g, **along), x.size // np.size(np.mean(x, **along))
    spread = np.sum(g * out, **along) / (n - settings["ddof"]) if "ddof" in settings else np.mean(g * out, **along)
    return (g - mean - out * spread) / _sigma(x, sigma, settings)


def _rescaled(x: Value, gamma: Value, *sigma: Value, **settings: Any) -> Value:
    """γ · (x − μ) / σ, where no node holds x̂."""
    return gamma * known_as(_normalised(x, *sigma, **settings), letter="x̂")


def _rescaled_rule(g: Value, out: Value, x: Value, gamma: Value, *sigma: Value, **settings: Any) -> Value:
    return _normalised_rule(g * gamma, known_as(_normalised(x, *sigma, **settings), letter="x̂"), x, *sigma, **settings)


def _gamma_rule(g: Value, out: Value, x: Value, gamma: Value, *sigma: Value, **settings: Any) -> Value:
    return _rescaled(x, g, *sigma, **settings)


deviation = Op("deviation", _deviation, None)
normalised = Op("normalised", _normalised, _normalised_rule, None)
rescaled = Op("rescaled", _rescaled, _rescaled_rule, _gamma_rule, None)
mirrored = Op("mirrored", lambda u: ops.sigmoid(-u), lambda g, out, u: -g * out * (1 - out))
WRITTEN_OUT = (deviation, normalised, rescaled, mirrored)  # a student knows these by their formulas, not by a name
_LETTERS: dict[Any, str] = {normalised: "x̂", rescaled: "n", deviation: "σ", ops.softmax: "A"}
_LOGGED = ("sigmoid", "sigmoid_of_negative", "softmax")  # log(p) keeps its p
_OPS = {
    **{"sigmoid": ops.sigmoid, "sigmoid_of_negative": mirrored, "tanh": ops.tanh},
    **{"softplus": ops.softplus, "log_sigmoid": ops.logsigmoid},
    **{"softmax": ops.softmax, "log_softmax": ops.log_softmax, "logsumexp": ops.logsumexp},
    **{"norm": normalised, "scaled_norm": rescaled},
}


def as_single_ops(graph: Graph, needed: Collection[Tensor]) -> dict[Tensor, Tensor]:
    """For each idiom's output, an equal tensor that one op made. An idiom stays open if its inner nodes are needed."""
    single: dict[Tensor, Tensor] = {}
    hidden: set[Tensor] = set()
    for output in sorted(graph.idioms, key=lambda x: -x.born):  # the outer of two nested idioms comes first
        idiom = graph.idioms[output]
        if output not in hidden and _may_be_one_op(graph, idiom, needed):
            with switched(recording=True, watchers=()), np.errstate(all="ignore"):
                found = _single(idiom)
            if all(x.shape == same.shape for x, same in found.items()):
                single |= found
                hidden.update(idiom.nodes)
    return single


def _may_be_one_op(graph: Graph, idiom: Idiom, needed: Collection[Tensor]) -> bool:
    inner = set(idiom.nodes[:-1])
    read = {x for node in idiom.nodes for x in node.inputs} - {idiom.input, idiom.scale}
    holds_p = idiom.kind.startswith("log_") and any(
        graph.idioms[x].kind in _LOGGED for x in inner & graph.idioms.keys()
    )
    return bool(inner) and idiom.kind in _OPS and graph.is_closed(idiom) and not holds_p and read.isdisjoint(needed)


def _single(idiom: Idiom) -> dict[Tensor, Tensor]:
    x, sigma, op = idiom.input, idiom.sigma, _OPS[idiom.kind]
    settings: dict[str, Any] = {"axis": idiom.axis} if "soft" in op.name and op is not ops.softplus else {}
    if op is ops.logsumexp:
        settings = {"axis": idiom.axis, "keepdims": idiom.output.ndim == x.ndim}
    inputs = [x] if idiom.scale is None else [x, idiom.scale]
    if op in (normalised, rescaled):
        axis = 0 if idiom.axis == -x.ndim else idiom.axis
        settings = {"axis": axis, "epsilon": float(f"{idiom.epsilon:.9g}")}
        settings |= {"ddof": idiom.ddof} if idiom.ddof else {}
        if sigma is not None and (sigma.ndim in (0, x.ndim) or axis == 0):
            spread = deviation(x, keepdims=sigma.ndim == x.ndim, **settings)
            return {idiom.output: op(*inputs, sigma, **settings), sigma: spread}
    return {idiom.output: op(*inputs, **settings)}


def letters_for(graph: Graph, nodes: list[Tensor], single: dict[Tensor, Tensor]) -> dict[Tensor, str]:
    """What a book names, because its rule uses it several times: x̂, σ, and a softmax such as attention's."""
    in_losses = {x for loss in graph.losses.values() for x in loss.nodes}  # there the softmax's rule cancels
    return {x: _LETTERS[op] for x in nodes if (op := single.get(x, x).op) in _LETTERS and x not in in_losses}


def complements(graph: Graph, nodes: list[Tensor]) -> dict[Tensor, Tensor]:
    """NumPy computes 1 − y before the graph sees it, but it is still 1 − y. For each such constant, its y."""
    arrays = [x for x in nodes if isinstance(x, Constant) and x.ndim and x.dtype.kind == "f"]
    named = {(y.shape, (1 - y.data).tobytes()): y for y in arrays if y in graph.given}
    found = {x: named[key] for x in arrays if x not in graph.given and (key := (x.shape, x.data.tobytes())) in named}
    # One number may equal 1 − y by chance, so it counts only in y·log p + (1 − y)·log(1 − p).
    products = (x for x in nodes if x.op is ops.multiply and ops.log in (y.op for y in x.inputs))
    numbers = [y for x in products for y in x.inputs if isinstance(y, Constant) and not y.ndim]
    pairs = (sorted(pair, key=graph.given.__contains__) for pair in zip(numbers[::2], numbers[1::2]))
    return found | {x: y for x, y in pairs if y in graph.given and x not in graph.given and x.data == 1 - y.data}


def read_from_buffers(graph: Graph) -> dict[Tensor, Tensor]:
    """After H[t] = h, H[t] is h. For each such reading, a tensor that comes straight from h."""
    single, filled = dict[Tensor, Tensor](), dict[Tensor, dict[str, Tensor]]()
    for x in graph.nodes:
        place = repr(x.params.get("key")) if x.op in (put, ops.index) else ""
        if x.op is put:
            filled[x] = filled.pop(x.inputs[0], {})
            filled[x][place] = x.inputs[1]
        elif x.op is ops.index and (h := filled.get(x.inputs[0], {}).get(place)) is not None:
            with switched(recording=True, watchers=()):
                single |= {x: ops.identity(h)} if np.array_equal(h.data, x.data) else {}
    return single
