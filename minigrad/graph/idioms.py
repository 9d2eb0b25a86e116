"""Idioms: a sigmoid, a softmax or a norm layer, however it was spelled.

Nothing is recognised by its looks. Where a few nodes make y from x alone, we run them on fresh values of x beside each
function in the table, and keep the one that agrees every time. The values go from tiny to huge, so that a clipped
input, or a probability with 1e−8 added, gives itself away.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from ..core import Constant, GraphError, Tensor, Value, plain
from ..functions import activations, ops, probabilities
from ..modes import switched
from .replay import recompute
from .wiring import MOVES, Wiring, by_birth, key_parts, op_name

LONGEST = 24  # nodes in one idiom
SCALES = (1.0, 3.0, 8.0, 300.0, 1e6, 1e-2, 1e-6)  # of the fresh values
OVERFLOW = 100  # from this scale on, a true spelling such as exp(z) / (1 + exp(z)) may give NaN


def _sigma(x: Value, axis: Value, epsilon: float, ddof: int) -> Value:
    return np.sqrt(np.var(x, axis, ddof=ddof, keepdims=True) + epsilon)


def _norm(x: Value, axis: Value, epsilon: float, ddof: int) -> Value:
    return (x - np.mean(x, axis, keepdims=True)) / _sigma(x, axis, epsilon, ddof)


def sigmoid(x: Value) -> Value:
    return np.exp(-np.logaddexp(0, -x))


# Each idiom's function, and the names of its settings.
TABLE: dict[str, tuple[Callable[..., Value], tuple[str, ...]]] = {
    "sigmoid": (sigmoid, ()),
    "tanh": (np.tanh, ()),
    "relu": (lambda x: np.maximum(x, 0), ()),
    "leaky_relu": (lambda x, slope: np.where(x > 0, x, slope * x), ("slope",)),
    "softplus": (lambda x: np.logaddexp(0, x), ()),
    "log_sigmoid": (lambda x: -np.logaddexp(0, -x), ()),
    "silu": (lambda x: x * sigmoid(x), ()),
    "gelu": (activations.gelu, ()),
    "gelu_tanh": (lambda x: activations.gelu(x, "tanh"), ()),
    "softmax": (probabilities.softmax, ("axis",)),
    "log_softmax": (probabilities.log_softmax, ("axis",)),
    "logsumexp": (probabilities.logsumexp, ("axis",)),
    "norm": (_norm, ("axis", "epsilon", "ddof")),
    "sigmoid_of_negative": (lambda x: sigmoid(-x), ()),  # in 1 / (1 + exp(-w @ x)), no node holds w @ x
}
SIGMOIDS = {"sigmoid", "sigmoid_of_negative"}
_UNSURE_OF_INPUT = {"softmax", "log_softmax", "sigmoid_of_negative"}  # softmax(z − max z) is softmax(z) too


@dataclass(frozen=True, eq=False)
class Idiom:
    """output = kind(input). `nodes` compute that, oldest first, and end with the output."""

    kind: str
    input: Tensor
    nodes: list[Tensor]
    axis: int | tuple[int, ...] | None = None  # counted from the end; None is all axes
    slope: float = 0.0
    epsilon: float = 0.0
    ddof: int = 0  # 1 if a norm's variance divides by n − 1
    sigma: Tensor | None = None  # the node that holds a norm's √(variance + ε), if one does
    scale: Tensor | None = None  # the γ of a "scaled_norm", which is γ · norm(input)

    @property
    def output(self) -> Tensor:
        return self.nodes[-1]


def find_idioms(graph: Wiring) -> dict[Tensor, Idiom]:
    """Each idiom by its output. One may hold another, as 2·sigmoid(2z) − 1 is a tanh that holds a sigmoid."""
    found: dict[Tensor, Idiom] = {}
    known: dict[Hashable, tuple[str, dict[str, Any]] | None] = {}  # a loop's 200 steps are tried once
    joins = _joins(graph)
    for y in graph.nodes:
        for x, nodes in _pieces(graph, y, joins):
            if (spelling := _spelling(x, nodes)) not in known:
                known[spelling] = _recognise(x, nodes)
            if match := known[spelling]:
                kind, settings = match
                inner = [found[node] for node in nodes[:-1] if node in found]
                if op_name(y) in MOVES and any(other.kind == kind and other.input is x for other in inner):
                    break  # stack([tanh(z)])[0] is no second tanh
                gates = [other for other in inner if other.kind in SIGMOIDS]
                if kind in SIGMOIDS and any(other.kind != kind or other.input is not x for other in gates):
                    break  # that is the 1 − z of a gate
                sigma = _find_sigma(x, nodes, settings) if kind == "norm" else None
                is_shifted = sum(a is x for node in nodes for a in node.inputs) > 1
                if y not in found or (is_shifted and found[y].input not in found) or kind != found[y].kind:
                    found[y] = Idiom(kind, x, nodes, sigma=sigma, **settings)
                if kind not in _UNSURE_OF_INPUT:
                    break
        if y.op in (ops.divide, ops.multiply) and y not in found and (idiom := _scaled_norm(graph, y, joins)):
            found[y] = idiom
    return found


def _scaled_norm(graph: Wiring, y: Tensor, joins: set[Tensor]) -> Idiom | None:
    """Python reads γ · (x − μ) / σ from the left, so no node holds x̂. We make x̂, and see if that is a norm."""
    if (scaled := y.inputs[0]).op is not ops.multiply:
        return None
    gamma, centred = sorted(scaled.inputs, key=lambda x: x.op is ops.subtract)
    if centred.op is not ops.subtract or gamma not in graph.only_leaf or not y.inputs[1].op:
        return None
    with switched(recording=True, watchers=()), np.errstate(all="ignore"):
        unscaled = centred / y.inputs[1] if y.op is ops.divide else centred * y.inputs[1]
    for x, nodes in _pieces(graph, unscaled, joins):
        if (match := _recognise(x, nodes)) and match[0] == "norm":
            sigma, inner = _find_sigma(x, nodes, match[1]), by_birth([*nodes[:-1], scaled, y])
            return Idiom("scaled_norm", x, inner, sigma=sigma, scale=gamma, **match[1])
    return None


def _joins(graph: Wiring) -> set[Tensor]:
    """The leaves, and nodes such as w · x and b + w · x that join values of different origin. No idiom holds one."""
    joins = set()
    for y in graph.nodes:
        operands = {x for x in graph.operands(y) if x.op or not is_filler(x)}
        if len(operands) > 1 and y not in graph.only_leaf:
            if max(operands, key=attrgetter("born")) in joins or not all(x.op for x in operands):
                joins.add(y)
        elif not y.op or (key_parts(y) and y.size != y.inputs[0].size):  # nor does an idiom pick out entries
            joins.add(y)
    return joins


def _pieces(graph: Wiring, y: Tensor, joins: set[Tensor]) -> Iterator[tuple[Tensor, list[Tensor]]]:
    """Each x that y is computed from with nothing else but numbers, nearest first, with the nodes on the way."""
    waiting, nodes = {y} - joins, list[Tensor]()
    while waiting and y.size and len(nodes) < LONGEST:
        node = max(waiting, key=attrgetter("born"))
        if node in joins:
            return
        nodes.insert(0, node)
        waiting = waiting - {node} | {x for x in graph.operands(node) if not is_filler(x)}
        if len(waiting) > 4:
            return
        if len(waiting) == 1 and (x := next(iter(waiting))).size >= y.size:
            yield x, nodes.copy()


def is_filler(x: Tensor) -> bool:
    """A number that was spread over an array, as np.zeros_like(z) is."""
    is_plain = isinstance(x, Constant) or getattr(x, "origin", None) == "made"
    return is_plain and not x.name and x.size > 0 and bool(np.all(plain(x) == plain(x).flat[0]))


def _spelling(x: Tensor, nodes: Sequence[Tensor]) -> Hashable:
    """Equal for two pieces that do the same to an array of the same shape."""
    places = {node: i for i, node in enumerate([x, *nodes])}
    steps = []
    for node in nodes:
        inputs = tuple(places[a] if a in places else (a.shape, float(plain(a).flat[0])) for a in node.inputs)
        is_opaque = any(isinstance(value, np.ndarray) for value in (*node.params.values(), *key_parts(node)))
        steps.append((node.op, inputs, id(node) if is_opaque else repr(node.params)))
    return x.shape, x.dtype, *steps


def _recognise(x: Tensor, nodes: list[Tensor]) -> tuple[str, dict[str, Any]] | None:
    y, choices = nodes[-1], _possible_settings(x, nodes)
    candidates = [
        (kind, dict(zip(names, values)))
        for kind, (_, names) in TABLE.items()
        if (x.shape == y.shape) != (kind == "logsumexp")
        for values in itertools.product(*(choices[name] for name in names))
    ]
    limits = [2 * abs(number) for number in _numbers(x, nodes) if 8 < abs(number) < 1e30]  # as clip(z, 0, 1e7) has
    below_zero = (8.0, np.random.default_rng(0).uniform(-20, -15, x.shape))  # there, 1e−12 beside Σ exp(z) shows
    for scale, fresh in itertools.chain(fresh_values(x.shape, [*SCALES, *limits]), [below_zero]):
        got = try_at(nodes, {x: fresh}).get(y)
        with np.errstate(all="ignore"):
            candidates = [(kind, s) for kind, s in candidates if _computes(got, kind, s, fresh, scale, y.dtype)]
        if not candidates:
            return None
    return candidates[0]


def _computes(got: Value, kind: str, settings: dict[str, Any], x: Value, scale: float, dtype: Value) -> bool:
    function = TABLE[kind][0]
    if got is None or not (settings or agree(got.flat[:8], function(x.flat[:8]), scale, dtype)):
        return False  # entry by entry, a few entries rule out most functions
    return agree(got, function(x, **settings), scale, dtype)


def _numbers(x: Tensor, nodes: Sequence[Tensor]) -> list[float]:
    inside = {x, *nodes}
    numbers = {float(plain(a).flat[0]) for node in nodes for a in node.inputs if a not in inside}
    return sorted(numbers | {value for node in nodes for value in node.params.values() if isinstance(value, float)})


def _possible_settings(x: Tensor, nodes: Sequence[Tensor]) -> dict[str, list[Any]]:
    """The axes and numbers that the nodes mention."""
    small = [number for number in _numbers(x, nodes) if 0 < number < 0.9]
    mentioned = [node.params["axis"] for node in nodes if node.params.get("axis") is not None] if x.ndim else []
    groups = [sorted({axis % x.ndim - x.ndim for axis in np.ravel(axes).tolist()}) for axes in mentioned]
    groups += [[axis] for axis in range(-1, -x.ndim - 1, -1)]
    axes = [group[0] if len(group) == 1 else tuple(group) for group in groups if np.prod(np.take(x.shape, group)) > 1]
    return {
        "axis": [*dict.fromkeys(axes), None] if x.size > 1 else [],
        "slope": small,
        "epsilon": [0.0, *small],
        "ddof": [0, 1],
    }


def _find_sigma(x: Tensor, nodes: list[Tensor], settings: dict[str, Any]) -> Tensor | None:
    scale, fresh = next(fresh_values(x.shape, [1e-2]))  # small, so that ε counts
    values, sigma = try_at(nodes, {x: fresh}), _sigma(fresh, **settings)
    return next((node for node in nodes if node in values and agree(values[node], sigma, scale, x.dtype)), None)


def fresh_values(shape: tuple[int, ...], scales: Sequence[float]) -> Iterator[tuple[float, Value]]:
    """Arrays of each scale, always the same ones. A small array comes with both signs."""
    rng = np.random.default_rng(0)
    for scale in scales:
        sizes = rng.uniform(0.3, 1, shape)
        if scale > 1000:
            sizes = sizes.round(2)  # exp of a difference is then 0 or 1, and never so small that it loses digits
        fresh = scale * sizes * np.where(rng.random(shape) < 0.5, -1, 1)
        yield scale, fresh
        if fresh.size < 100:
            yield scale, -fresh


def try_at(nodes: Sequence[Tensor], values: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
    """The nodes' values in float64, or none if an op refuses these inputs."""
    try:
        return recompute(nodes, values, np.float64)
    except (ArithmeticError, AssertionError, GraphError, IndexError, TypeError, ValueError):
        return {}


def agree(got: Value, expected: Value, scale: float, dtype: Value) -> bool:
    """Whether they are equal but for rounding. The numbers in a float32 graph have only seven digits."""
    if got.size != expected.size:
        return False
    got, expected = got.ravel(), expected.ravel()
    tolerance = 1e-6 if dtype == np.float32 else 1e-10
    close = abs(got - expected) <= tolerance * (abs(expected) + 0.01 * max(scale, 1))
    return bool((close | ~np.isfinite(got) if scale >= OVERFLOW else close).all())
