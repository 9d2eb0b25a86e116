"""Log losses: −Σ target · log softmax(z) and its twin for the sigmoid, however they were spelled.

We follow the scores z to a node that all their paths go through, take whatever is read on the way as a possible
target, and run those nodes on fresh scores and targets beside the real thing.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ..core import Constant, Tensor, Value, plain
from ..functions import ops, probabilities
from .idioms import LONGEST, Idiom, agree, fresh_values, is_filler, try_at
from .wiring import Wiring, by_birth, key_parts, op_name

_SCALES = (1.0, 8.0, 300.0)
Trial = tuple[float, dict[Tensor, Value]]  # the scale of the fresh scores, and the values that follow from them


@dataclass(frozen=True, eq=False)
class LogLoss:
    """output = factor · the log loss, summed or for each example. So its gradient is factor · (p − target)."""

    kind: str  # "softmax" or "sigmoid"
    scores: Tensor
    nodes: list[Tensor]  # from the scores to the output, oldest first
    axis: int | None  # of the softmax, counted from the end
    factor: float
    target: Value  # in the shape of the scores
    target_node: Tensor | None  # the node that holds the target or its class numbers, if one does
    probabilities: Tensor | None  # the node that holds p, if one does

    @property
    def output(self) -> Tensor:
        return self.nodes[-1]


class _Target(NamedTuple):
    value: Value
    node: Tensor | None = None
    is_classes: bool = False  # it was given as class numbers


def find_losses(graph: Wiring, idioms: Mapping[Tensor, Idiom]) -> dict[Tensor, LogLoss]:
    """Each log loss by its scores."""
    found, inside = {}, set[Tensor]()
    for z in dict.fromkeys(_possible_scores(graph, idioms)):
        nodes, ends = _onwards(graph, z) if z not in inside and z.size else ([], [])
        axes = [axis for axis in range(-1, -z.ndim - 1, -1) if z.shape[axis] > 1]
        for axis in (*axes, None) if ends else ():
            with np.errstate(all="ignore"):
                loss = _recognise(graph, idioms, z, nodes, ends, axis)
            if loss and loss.output not in inside:
                found[z] = loss
                inside.update(loss.nodes)
                break
    return found


def _possible_scores(graph: Wiring, idioms: Mapping[Tensor, Idiom]) -> Iterator[Tensor]:
    """Only where to look: at what goes into a softmax, a sigmoid, a loss in one op, or the exp in any of them."""
    yield from (idiom.input for idiom in idioms.values() if re.search("soft|sigmoid|logsumexp", idiom.kind))
    for node in graph.nodes:
        if node.op is ops.exp or (node.op is not ops.log and _may_take_a_log(node)):
            chain = graph.operands(node)[:1]
            while chain and len(chain) < 4 and op_name(chain[-1]) in ("negative", "abs", "subtract", "index"):
                chain += graph.operands(chain[-1])[:1] or [node]  # as z is in exp(−|z|) and exp(z − max z)
            yield from reversed(chain) if node.op is ops.exp else chain


def _may_take_a_log(node: Tensor) -> bool:
    name = op_name(node)
    is_users_own = node.op is not None and any(node.op.rules) and not hasattr(ops, name) and not key_parts(node)
    return is_users_own or bool(re.search("log(?!ical)|entropy|softplus", name))


def _onwards(graph: Wiring, z: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The nodes after z, and those of them where its loss could end: all paths go through them, after a log."""
    waiting, nodes, ends, has_log = {reader for reader, _ in graph.readers[z]}, list[Tensor](), list[Tensor](), False
    while waiting and len(nodes) < LONGEST:
        node = min(waiting, key=attrgetter("born"))
        if ends and ends[-1] is nodes[-1] and ends[-1].size == 1 and op_name(node) in ("add", "subtract"):
            break  # it joins a sum of losses
        nodes.append(node)
        waiting.remove(node)
        has_log = has_log or _may_take_a_log(node)
        if has_log and not waiting:
            ends.append(node)
        waiting.update(reader for reader, _ in graph.readers[node])
    return [x for x in nodes if ends and x.born <= ends[-1].born], ends


def _beside(graph: Wiring, z: Tensor, nodes: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """What else the nodes read, oldest first: the values that it starts from, and what is made of them, as 1 − y is."""
    inside, starts, made = {z, *nodes}, set[Tensor](), set[Tensor]()
    for x in (x for node in nodes for x in graph.operands(node) if x not in inside):
        while x in graph.only_leaf and len(graph.operands(x)) == 1 and len(made) < LONGEST:
            made.add(x)
            (x,) = graph.operands(x)
        starts.add(x)
    return by_birth(starts), by_birth(made - starts)


def _targets(z: Tensor, nodes: list[Tensor], beside: list[Tensor], axis: int | None) -> Iterator[_Target]:
    for x in beside:
        if x.size == z.size and np.all((plain(x) >= 0) & (plain(x) <= 1)):
            target = np.reshape(plain(x), z.shape).astype(float)
            if axis is None or np.allclose(target.sum(axis), 1):
                yield _Target(target, x)
    inputs = [x for node in nodes for x in node.inputs if isinstance(x, Constant)]
    if axis is None:
        numbers = {float(plain(x)) for x in inputs if not x.ndim and 0 < plain(x) < 1}
        yield from (_Target(np.full(z.shape, number)) for number in (1.0, 0.0, *numbers))
        return
    indices = [(part, None) for node in nodes for part in key_parts(node)[:: -1 if axis == -1 else 1]]
    for classes, node in (*((plain(x), x) for x in inputs), *indices):
        flat, size = np.ravel(np.asarray(classes)), z.shape[axis]
        if flat.dtype.kind in "iu" and flat.size * size == z.size:
            one_hot = np.reshape(flat % size, (*np.delete(z.shape, axis), 1)) == np.arange(size)
            yield _Target(np.moveaxis(one_hot, -1, axis).astype(float), node, is_classes=True)


def _trials(z: Tensor, nodes: list[Tensor], starts: list[Tensor], axis: int | None) -> Iterator[Trial]:
    """Other tensors get fresh values too, or a factor λ would pass for a number, and a target of 1 for no target."""
    rng = np.random.default_rng(1)
    far = np.full(z.shape, 300.0)  # on one side only, since a NaN from the other would hide a clipped probability
    for scale, scores in (*fresh_values(z.shape, _SCALES), *([(300.0, far), (300.0, -far)] if axis is None else [])):
        given = {x: np.asarray(rng.uniform(0.1, 0.9, x.shape)) for x in starts if not isinstance(x, Constant)}
        for x in (x for x in given if axis is not None and x.ndim >= -axis):
            if np.isin(plain(x), (0, 1)).all() and np.all(plain(x).sum(axis) == 1):  # so −log(p · y) counts too
                given[x] = 1.0 * (given[x] == given[x].max(axis, keepdims=True))
            given[x] /= given[x].sum(axis, keepdims=True)
        yield scale, try_at(nodes, given | {z: scores})


def _log_loss(z: Value, target: Value, axis: int | None) -> Value:
    if axis is None:
        return target * np.logaddexp(0, -z) + (1 - target) * np.logaddexp(0, z)
    return -(target * probabilities.log_softmax_.forward(z, axis)).sum(axis)


def _recognise(
    graph: Wiring, idioms: Mapping[Tensor, Idiom], z: Tensor, nodes: list[Tensor], ends: list[Tensor], axis: int | None
) -> LogLoss | None:
    """The longest stretch of the nodes that is a log loss along this axis; with no axis, the sigmoid's."""
    kind = "sigmoid" if axis is None else "softmax"
    inner = (idioms[x] for x in nodes if x in idioms and idioms[x].input is z)
    p = next((idiom.output for idiom in inner if (idiom.kind, idiom.axis) == (kind, axis)), None)
    starts, made = _beside(graph, z, nodes)
    targets = list(_targets(z, nodes, [*starts, *made], axis))
    is_one_op = ends[0] is nodes[0] and len(nodes[0].inputs) > 1 and nodes[0].op is not ops.logaddexp
    if axis is None and p is None and not is_one_op:  # log(1 + exp z) has neither a probability nor a target
        targets = [target for target in targets if target.node is not None and not is_filler(target.node)]
    trials = _trials(z, [*made, *nodes], starts, axis)
    for end, target in itertools.product(reversed(ends), targets):
        trials, again = itertools.tee(trials)  # each is run once, and only if it is needed
        if factor := _factor(z, end, target, axis, again):
            stretch = [x for x in nodes if x.born <= end.born]
            return LogLoss(kind, z, stretch, axis, factor, target.value, target.node, p)
    return None


def _factor(z: Tensor, end: Tensor, target: _Target, axis: int | None, trials: Iterable[Trial]) -> float | None:
    """How many times the real log loss `end` is, if that is the same in every trial."""
    factor = None
    for scale, values in trials:
        if end not in values:
            return None
        held = target.value
        if target.node is not None and target.node in values and not target.is_classes:
            held = values[target.node]
        expected = _log_loss(values[z], np.reshape(held, z.shape), axis)
        expected = expected.sum() if end.size == 1 else expected
        factor = factor or float(values[end].sum() / expected.sum())
        if not factor or not agree(values[end] / factor, expected, scale, end.dtype):
            return None
    return float(f"{factor:.13g}")
