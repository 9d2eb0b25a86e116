"""Finds the loop that built a graph, since a wrong line in its body is wrong at every time step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from ..core import Constant, Tensor
from ..functions import ops


class Loop:
    """`lines` has, for each op in the body, the nodes that it made. `later` and `earlier` move a tensor by one step."""

    def __init__(self, nodes: list[Tensor]):
        self.lines = _lines(nodes)
        pairs = [pair for line in self.lines for pair in pairwise(line)]
        inputs = {x: y for a, b in pairs for x, y in zip(a.inputs, b.inputs) if x is not y and x.shape == y.shape}
        self.later = inputs | dict(pairs)
        self.earlier = {y: x for x, y in self.later.items()}

    def states(self) -> list[tuple[Tensor, ...]]:
        """Each step's state: the lines that start from a value made outside the loop, as h does from h₀."""
        looped = {node for line in self.lines for node in line}
        second = {y for x, y in self.later.items() if x not in looped}
        running_loss = {line[0] for line in self.lines if line[0].op is ops.add and line[0].size == 1}
        return list(zip(*(line for line in self.lines if line[0] in second - running_loss)))


def _lines(nodes: list[Tensor]) -> list[list[Tensor]]:
    """A loop shows itself by weights that are read in the same way again and again.

    Two nodes come from one line if they follow a read of the same weight by the same number of ops of their kind.
    """
    reads = defaultdict(list)
    for node in nodes:
        for position, x in enumerate(node.inputs):
            if x.op is ops.transpose or (x.op is None and not isinstance(x, Constant)):
                reads[x, node.op, position].append(node)
    span = {key: made[-1].born - made[0].born for key, made in reads.items() if len(made) > 1}
    steps = len(reads[max(span, key=span.__getitem__)]) if span else 0
    weights = [key for key in sorted(span, key=span.__getitem__) if abs(len(reads[key]) - steps) <= (steps > 4)]
    weight_of = {node: key for key in weights for node in reads[key]}
    lines, weight, count = defaultdict(list), None, Counter[Any]()
    for node in nodes:
        if node in weight_of:
            weight, count = weight_of[node], Counter()
        if node.op and weight:
            count[node.op, node.shape] += 1
            lines[weight, node.op, node.shape, count[node.op, node.shape]].append(node)
    return [line for line in lines.values() if len(line) > 1]


def grouped(key: Callable[[Any], Any], items: Iterable[Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
