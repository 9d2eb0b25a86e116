"""A backward walk in which any rule can be swapped for a wrong one, to see what gradient a mistake would give."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..core import Op, Tensor, Value, ancestors, descendants, fitted
from ..functions import ops
from .loops import grouped

States = Sequence[Sequence[Tensor]]  # the tensors that each time step hands to the next
Change = Callable[[Value], Value]  # from a node's gradient to what is passed on
# For an edge: another rule, None to cut it, or a tensor whose gradient it takes in place of its own node's.
# For a tensor: what is done to its whole gradient.
Changes = Mapping[Any, Any]
KINKED = ("relu", "leaky_relu", "abs", "maximum", "minimum", "clip", "max", "min")
NUDGE = 1e-3  # stands in for rounding, large enough to be seen in float32
# The activations that people write out, by the op that they end in.
WRITTEN_OUT = {
    **dict.fromkeys(["divide", "exp", "power"], (ops.sigmoid, ops.tanh, ops.softmax)),
    **dict.fromkeys(["maximum", "where", "multiply", "clip"], (ops.relu,)),
}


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

    def rule(self, g: Value, out: Value = None, operands: Sequence[Value] = (), **params: Any) -> Value:
        """The op's rule, on the values that it met or on others."""
        rule = self.op.rule(self.position)
        assert rule
        return rule(g, self.node.data if out is None else out, *(operands or self.operands), **self.params | params)


@dataclass
class Walk:
    """The edges between a loss and some targets, newest first.

    A tensor in `given` passes on that gradient, whatever reaches it. With `lookback`, an error that reaches a step's
    state from outside goes back through that many earlier states only.
    """

    loss: Tensor
    targets: Collection[Tensor]
    given: Mapping[Tensor, Value] = field(default_factory=dict)
    states: States = ()
    lookback: int | None = None

    def __post_init__(self) -> None:
        self.nodes = ancestors(self.loss)
        self.between = descendants(self.targets, self.nodes)
        self.edges = [
            Edge(node, node.op, node.inputs, node.operands, node.params, i)
            for node in reversed(self.nodes)
            for i, x in enumerate(node.inputs)
            if node.op and x in self.between and node.op.rule(i)
        ]

    def shares(self, changes: Changes) -> Iterator[tuple[Edge, Value]]:
        """What flows along each edge."""
        step_of = {h: t for t, step in enumerate(self.states) for h in step} if self.lookback is not None else {}
        # Each gradient is kept in parts, by the time step whose state it reached first.
        parts: dict[Tensor, dict[int | None, Value]] = defaultdict(dict)
        parts.update({x: {None: g} for x, g in {self.loss: np.ones_like(self.loss.data)[()], **self.given}.items()})
        for edge in self.edges:
            node, x, rule = edge.node, edge.input, changes.get(edge, edge.rule)
            source, rule = (rule, edge.rule) if isinstance(rule, Tensor) else (node, rule)
            for start, g in parts[source].items() if rule else ():
                if node in step_of:
                    start = step_of[node] if start is None else start
                    if start - step_of[node] > (self.lookback or 0):
                        continue
                share = fitted(rule(whole(g) if (whole := changes.get(node)) else g), node, x)
                yield edge, share
                if x not in self.given:
                    parts[x][start] = parts[x][start] + share if start in parts[x] else share

    def gradients(self, changes: Changes, of: Collection[Tensor] = ()) -> dict[Tensor, Value]:
        """What reaches each target, or other tensors on the way."""
        totals = {x: np.full(x.shape, float(x is self.loss)) for x in of or self.targets}
        for edge, share in self.shares(changes):
            if edge.input in totals:
                totals[edge.input] += share
        return {x: whole(total) if (whole := changes.get(x)) else total for x, total in totals.items()}

    def conventions(self) -> Iterator[Changes]:
        """Exactly at a kink or a tie, the slope on either side is as right as ours. These give ours, then those."""
        yield {}
        kinked = [edge for edge in self.edges if edge.op.name in KINKED]
        for side in (-1, 1) if kinked else ():
            yield {edge: self._beside(edge, side) for edge in kinked}

    def _beside(self, edge: Edge, side: int) -> Change:
        operands = list(edge.operands)
        i = next(i for i, x in enumerate(edge.inputs) if x in self.between)
        x = operands[i].astype(float)
        ramp = np.linspace(1, 2, x.size).reshape(x.shape)  # so that one of several equal entries wins
        operands[i] = x + side * 1e-12 * ramp * np.maximum(np.abs(x), np.finfo(float).tiny / 1e-12)
        return partial(edge.rule, out=edge.op.forward(*operands, **edge.params), operands=operands)

    def sensitivities(self) -> dict[Tensor, Value]:
        """How far each entry of each gradient moves, per unit of relative error in every step of its computation.

        An entry that is 0 because its terms cancel moves as far as they do; one that is merely small moves little.
        """
        rng, exact = np.random.default_rng(0), self.gradients({})
        runs = [self.gradients(self._with_rounding(rng)) for _ in range(4)]
        moves = {x: np.nan_to_num([np.abs(run[x] - exact[x]) for run in runs], posinf=0) for x in exact}
        return {x: np.max(moves[x], axis=0) / NUDGE for x in exact}

    def _with_rounding(self, rng: Value) -> dict[Edge, Change]:
        def blurred(x: Value) -> Value:
            return x * (1 + NUDGE * rng.standard_normal(np.shape(x)))

        given, outs, seen = {}, {}, dict[Tensor, Value]()
        for node in self.nodes:
            if node.op and (node.requires_grad or node in self.between):
                given[node] = [seen.get(x, x.data) for x in node.inputs]
                try:
                    outs[node] = node.op.forward(*given[node], **node.params)
                except (ValueError, ArithmeticError):  # the nudge left the op's domain
                    given[node], outs[node] = list(node.operands), node.data
                seen[node] = blurred(outs[node])

        def rough(edge: Edge) -> Change:
            operands = given[edge.node]
            out = (seen if edge.op in (ops.tanh, ops.sigmoid) else outs)[edge.node]  # 1 − out cancels inside these

            def rule(g: Value) -> Value:
                share = edge.rule(g, out, operands)
                if edge.op is ops.cross_entropy:  # and p − 1 inside this
                    p = ops.softmax(operands[0]) * np.max(np.abs(g)) * np.size(g) / edge.inputs[1].size
                    share = share + blurred(p) - p
                return blurred(share)

            return rule

        return {edge: rough(edge) for edge in self.edges}

    def as_on_paper(self) -> None:
        """Take a written-out activation as one op, and drop the maximum that keeps a softmax from overflowing."""
        plain_edges, exact = self.edges, self.gradients({})
        self.edges = []
        for node, edges in grouped(lambda edge: edge.node, plain_edges).items():
            self.edges += self._activation(node) or [edge for edge in edges if not _is_shift(edge)]
        again = self.gradients({})
        if not all(np.allclose(again[x], exact[x], 1e-3, 1e-5 * np.max(np.abs(exact[x]), initial=0)) for x in exact):
            self.edges = plain_edges  # they only looked alike
        reached = {edge for edge, _ in self.shares({}) if edge.input not in self.given}
        needed = set(self.targets)
        for edge in reversed(self.edges):
            if edge in reached and edge.input in needed:
                needed.add(edge.node)
        self.edges = [edge for edge in self.edges if edge in reached and edge.input in needed]

    def _activation(self, node: Tensor) -> list[Edge]:
        found, z = [], node
        for _ in range(6 if node.op and node.op.name in WRITTEN_OUT else 0):
            inputs = [x for x in z.inputs if x in self.between and x.shape == node.shape]
            if not inputs or (z is not node and (z in {*self.targets, *self.given})):
                break
            z = inputs[0]
            for op in WRITTEN_OUT[node.op.name]:  # type: ignore[union-attr]
                for params in [{"axis": axis} for axis in (-1, 0) if z.ndim] if op is ops.softmax else [{}]:
                    if np.allclose(op.forward(z.data, **params), node.data, 1e-5, 0) and np.any(z.data != node.data):
                        found = [Edge(node, op, [z], [z.data], params, 0)]
        return found


def _is_shift(edge: Edge) -> bool:
    """The second input of s − s.max()."""
    return edge.op is ops.subtract and edge.input.op is ops.max and edge.input.inputs[0] is edge.inputs[0]
