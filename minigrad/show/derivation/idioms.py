"""An idiom as one step of a derivation: however many ops spell a softmax, it gets the softmax's rule."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...capture.translation import put
from ...core import Op, Tensor, Value
from ...functions import ops
from ...graph import Graph, Idiom
from ...modes import switched


def _deviation(x: Value, epsilon: float, **settings: Any) -> Value:
    return np.sqrt(np.var(x, **settings) + epsilon)


def _normalised(x: Value, *sigma: Value, epsilon: float, **settings: Any) -> Value:
    centred = x - np.mean(x, axis=settings["axis"], keepdims=True)
    return centred / (sigma[0] if sigma else _deviation(x, epsilon, keepdims=True, **settings))


def _normalised_rule(g: Value, out: Value, x: Value, *sigma: Value, epsilon: float, **settings: Any) -> Value:
    """The whole gradient, with the parts that come through the mean and through σ."""
    along: dict[str, Any] = {"axis": settings["axis"], "keepdims": True} if x.ndim > 1 else {}
    mean, n = np.mean(g, **along), x.size // np.size(np.mean(x, **along))
    spread = np.sum(g * out, **along) / (n - settings["ddof"]) if "ddof" in settings else np.mean(g * out, **along)
    return (g - mean - out * spread) / (sigma[0] if sigma else _deviation(x, epsilon, keepdims=True, **settings))


deviation = Op("deviation", _deviation, None)
normalised = Op("normalised", _normalised, _normalised_rule, None)
mirrored = Op("mirrored", lambda u: ops.sigmoid(-u), lambda g, out, u: -g * out * (1 - out))
WRITTEN_OUT = (deviation, normalised, mirrored)  # a student knows these by their formulas, not by a name
_LETTERS: dict[Any, str] = {normalised: "x̂", deviation: "σ", ops.softmax: "A"}
_LOGGED = ("sigmoid", "sigmoid_of_negative", "softmax")  # log(p) keeps its p
_OPS = {
    **{"sigmoid": ops.sigmoid, "sigmoid_of_negative": mirrored, "tanh": ops.tanh},
    **{"softplus": ops.softplus, "log_sigmoid": ops.logsigmoid},
    **{"softmax": ops.softmax, "log_softmax": ops.log_softmax, "logsumexp": ops.logsumexp, "norm": normalised},
}


def as_single_ops(graph: Graph, needed: Collection[Tensor]) -> dict[Tensor, Tensor]:
    """For each idiom's output, an equal tensor that one op made. An idiom stays open if its inner nodes are needed."""
    single: dict[Tensor, Tensor] = {}
    hidden: set[Tensor] = set()
    for output in sorted(graph.idioms, key=lambda x: -x.born):  # the outer of two nested idioms comes first
        idiom = graph.idioms[output]
        inner = set(idiom.nodes) - {output}
        read = {x for node in idiom.nodes for x in node.inputs} - {idiom.input}
        is_closed = all(reader in inner or reader is output for x in inner for reader, _ in graph.readers[x])
        holds_another = idiom.kind.startswith("log_") and any(
            graph.idioms[x].kind in _LOGGED for x in inner & graph.idioms.keys()
        )
        if (
            inner
            and is_closed
            and not holds_another
            and idiom.kind in _OPS
            and output not in hidden
            and read.isdisjoint(needed)
        ):
            with switched(recording=True, watchers=()), np.errstate(all="ignore"):
                found = _single(idiom)
            if all(x.shape == same.shape for x, same in found.items()):
                single |= found
                hidden |= inner
    return single


def _single(idiom: Idiom) -> dict[Tensor, Tensor]:
    x, sigma, op = idiom.input, idiom.sigma, _OPS[idiom.kind]
    settings: dict[str, Any] = {"axis": idiom.axis} if "soft" in op.name and op is not ops.softplus else {}
    if op is ops.logsumexp:
        settings = {"axis": idiom.axis, "keepdims": idiom.output.ndim == x.ndim}
    if op is normalised:
        axis = 0 if idiom.axis == -x.ndim else idiom.axis
        settings = {"axis": axis, "epsilon": float(f"{idiom.epsilon:.9g}")}
        settings |= {"ddof": idiom.ddof} if idiom.ddof else {}
        if sigma is not None and (sigma.ndim in (0, x.ndim) or axis == 0):
            spread = deviation(x, keepdims=sigma.ndim == x.ndim, **settings)
            return {idiom.output: op(x, sigma, **settings), sigma: spread}
    return {idiom.output: op(x, **settings)}


def letters_for(graph: Graph, nodes: list[Tensor], single: dict[Tensor, Tensor]) -> dict[Tensor, str]:
    """What a book names, because its rule uses it several times: x̂, σ, and a softmax such as attention's."""
    in_losses = {x for loss in graph.losses.values() for x in loss.nodes}  # there the softmax's rule cancels
    return {x: _LETTERS[op] for x in nodes if (op := single.get(x, x).op) in _LETTERS and x not in in_losses}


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
