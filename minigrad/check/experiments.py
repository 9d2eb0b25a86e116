"""The backward walk with some of its rules swapped, to see what gradient a mistake or a rounding would give."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..core import Op, Tensor, Value, ancestors, backpropagate, descendants, fitted
from ..functions import ops
from ..graph import Graph
from ..show.derivation.gradients import Lookback, States

Change = Callable[[Value], Value]  # from a node's gradient to what is passed on
# For an edge: another rule, None to cut it, or a tensor whose gradient it takes in place of its own node's.
# For a tensor: what is done to its whole gradient.
Changes = Mapping[Any, Any]
Arrays = Mapping[Tensor, Value]
NONE: Changes = {}
ACTIVATIONS = ("sigmoid", "tanh", "relu", "softmax")


@dataclass(eq=False)
class Edge:
    """The way back from an op's result to one of its inputs."""

    node: Tensor
    op: Op
    inputs: Sequence[Tensor]
    operands: Sequence[Value]
    params: dict[str, Any]
    position: int

    @property
    def input(self) -> Tensor:
        return self.inputs[self.position]

    @property
    def other(self) -> Tensor:
        """The other input of a product."""
        return self.inputs[1 - self.position] if self.position < 2 <= len(self.inputs) else self.input

    def rule(self, g: Value, out: Value = None, operands: Sequence[Value] = (), **params: Any) -> Value:
        """The op's rule, on the values that it met or on others."""
        rule = self.op.rule(self.position)
        assert rule
        return rule(g, self.node.data if out is None else out, *(operands or self.operands), **self.params | params)

    def rule_at(self, values: Arrays) -> Change:
        """The rule, as if some tensors had these values."""
        operands = [values.get(x, operand) for x, operand in zip(self.inputs, self.operands)]
        return partial(self.rule, out=values.get(self.node), operands=operands)


@dataclass
class Walk:
    """The edges between a loss and some targets, newest first.

    A tensor in `given` passes on that gradient, whatever reaches it. With `lookback`, an error that reaches one of the
    states in `through` goes back that many steps only. `on_paper` takes a written-out activation as one op.
    """

    graph: Graph
    targets: Collection[Tensor]
    given: Arrays = field(default_factory=dict)
    lookback: int | None = None
    through: States | None = None
    on_paper: bool = False

    def __post_init__(self) -> None:
        self.loss, self.nodes = self.graph.root, self.graph.nodes
        self.between = descendants(self.targets, self.nodes)
        self.at = {
            (node, i): Edge(node, node.op, node.inputs, node.operands, node.params, i)
            for node in self.nodes
            for i, x in enumerate(node.inputs)
            if node.op and x in self.between and node.op.rule(i)
        }
        if self.on_paper and self.lookback is None:
            self._join_activations()
        needed, self.edges = set(self.targets), list[Edge]()
        for edge in sorted(self.at.values(), key=lambda edge: edge.node.born):
            if edge.input in needed:
                self.edges.insert(0, edge)
                needed |= set() if edge.node in self.given else {edge.node}
        self.at = {place: edge for place, edge in self.at.items() if edge.input in needed}

    def _join_activations(self) -> None:
        kept, readers = {*self.targets, *self.given}, self.graph.readers
        for idiom in sorted(self.graph.idioms.values(), key=lambda idiom: -len(idiom.nodes)):
            x, inner = idiom.input, set(idiom.nodes) - {idiom.output}
            places = [place for node in idiom.nodes for i in range(len(node.inputs)) if (place := (node, i)) in self.at]
            entry = next(((node, i) for node, i in places if node.inputs[i] is x), None)
            if idiom.kind in ACTIVATIONS and entry and self.graph.is_closed(idiom) and kept.isdisjoint(inner):
                kept |= set(idiom.nodes)
                for place in places:
                    del self.at[place]
                params = {"axis": idiom.axis} if idiom.kind == "softmax" else {}
                self.at[entry] = Edge(idiom.output, getattr(ops, idiom.kind), [x], [x.data], params, 0)
        for place, edge in list(self.at.items()):  # the maximum in exp(s − s.max()) gets no gradient in all
            if edge.op is ops.subtract and edge.input.op is ops.max and len(readers[edge.input]) == 1:
                whole = self.loss.gradients(np.ones_like(self.loss.data), [edge.input, edge.node])
                if np.abs(whole[edge.input]).max() <= 1e-5 * np.abs(whole[edge.node]).max():
                    del self.at[place]

    def gradients(self, changes: Changes = NONE, shares: dict[Edge, Value] | None = None) -> dict[Tensor, Value]:
        """What reaches each target, and each tensor on the way. What flows along each edge is put into `shares`."""
        leaving: dict[Tensor, Value] = {}

        def step(node: Tensor, position: int, g: Value) -> Value:
            g = self.given.get(node, g)
            leaving[node] = changes[node](g) if node in changes else g
            edge, x = self.at.get((node, position)), node.inputs[position]
            if edge is None or (rule := changes.get(edge, edge.rule)) is None:
                return np.zeros(x.shape, x.dtype)
            share = edge.rule(leaving[rule]) if isinstance(rule, Tensor) else rule(leaving[edge.node])
            share = fitted(share, node, x)
            if shares is not None:
                shares[edge] = share
            return share

        one = np.ones_like(self.loss.data)[()]
        if self.lookback is not None:
            found = Lookback(self.nodes, set(self.targets), self.lookback, self.through).gradients(step)
        elif changes or self.given or shares is not None:
            found = backpropagate(self.loss, one, self.targets, step)
        else:
            found = self.loss.gradients(one, self.targets)
        found |= {x: np.zeros(x.shape) for x in self.targets if x not in found}
        return found | {x: changes[x](found[x]) for x in self.targets if x in changes}

    def shares(self) -> dict[Edge, Value]:
        self.gradients({}, shares := dict[Edge, Value]())
        return shares

    def as_if(self, values: Arrays) -> dict[Edge, Change]:
        """The changes that make the rules read these values."""
        reads = (edge for edge in self.edges if any(x in values for x in (edge.node, *edge.inputs)))
        return {edge: edge.rule_at(values) for edge in reads}

    def means(self) -> set[int]:
        """The whole numbers by which the loss, or a value on the way to it, is divided."""
        found: set[float] = set()
        for x in self.nodes:
            if x.op in (ops.mean, ops.cross_entropy):
                found.add(x.inputs[-1].size / max(x.size, 1))
            elif x.op and x.op.name.endswith(("loss", "mse", "cross_entropy")):
                found |= {x.inputs[0].size, *x.inputs[0].shape}
            elif x.op is ops.divide and x.size == 1:
                found.add(abs(x.inputs[1].item()))
            elif x.op is ops.multiply and x.size == 1 and any(y.op for y in x.inputs):
                counts = {1 / abs(c.item()) for c in x.inputs if 0 < abs(c.item()) < 0.4}
                if any(abs(n - round(n)) < 1e-6 for n in counts if n < 1e9) and not is_penalty(x):
                    found |= counts  # as in 1 / m * sum(…), but not in 0.1 * sum(W * W)
        whole = {round(n) for n in found if 1.5 < n < 1e9 and abs(n - round(n)) < 1e-6}
        return whole | {n // 2 for n in whole if n > 2 and n % 2 == 0 and any(n // 2 in x.shape for x in self.nodes)}

    def conventions(self) -> list[int]:
        """What a course's δ may be, as a multiple of ours: it may have the opposite sign, and lack a mean's 1/m."""
        return [sign * n for n in (1, *sorted(self.means())) for sign in (1, -1)]


def grouped(key: Callable[[Any], Any], items: Iterable[Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def is_penalty(term: Tensor) -> bool:
    """Such as 0.05·sum(W ⊙ W): a scalar made from arrays that never meet another array."""
    nodes = ancestors(term) if term.size == 1 else []
    apart = all(len({x for x in node.inputs if x.size > 1}) <= 1 and node.op is not ops.index for node in nodes)
    return apart and any(node.size > 1 for node in nodes)
