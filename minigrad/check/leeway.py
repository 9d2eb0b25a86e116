"""How far a right answer may be from ours: at a kink, by the machine's rounding, and by a student's."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..core import Tensor, Value
from ..functions import ops
from ..graph import op_name, recompute
from .experiments import Change, Changes, Edge, Walk

KINKED = ("relu", "leaky_relu", "abs", "maximum", "minimum", "clip", "max", "min")
NUDGE = 1e-3  # stands in for rounding, large enough to be seen in float32


def sides_of_kinks(walk: Walk) -> Iterator[Changes]:
    """Exactly at a kink or a tie, the slope on either side is as right as ours. These give ours, then those."""

    def beside(edge: Edge, side: int) -> Change:
        operands = list(edge.operands)
        i = max((i for i, x in enumerate(edge.inputs) if x in walk.between), key=lambda i: edge.inputs[i].size)
        x = operands[i].astype(float)
        ramp = np.linspace(1, 2, x.size).reshape(x.shape)  # so that one of several equal entries wins
        operands[i] = x + side * 1e-12 * ramp * np.maximum(np.abs(x), np.finfo(float).tiny / 1e-12)
        return partial(edge.rule, out=edge.op.forward(*operands, **edge.params), operands=operands)

    yield {}
    kinked = [edge for edge in walk.edges if edge.op.name in KINKED]
    for side in (-1, 1) if kinked else ():
        yield {edge: beside(edge, side) for edge in kinked}


def sensitivities(walk: Walk) -> dict[Tensor, Value]:
    """How far each entry of each gradient moves, per unit of relative error in every step of its computation.

    An entry that is 0 because its terms cancel moves as far as they do; one that is merely small moves little.
    """
    rng, exact = np.random.default_rng(0), walk.gradients()

    def blurred(x: Value) -> Value:
        return x * (1 + NUDGE * rng.standard_normal(np.shape(x)))

    def rough(edge: Edge, values: dict[Tensor, Value], g: Value) -> Value:
        share = edge.rule_at(values)(g)
        if edge.op is ops.cross_entropy:  # p − 1 cancels inside it
            p = ops.softmax(edge.operands[0]) * np.max(np.abs(g)) * np.size(g) / edge.inputs[1].size
            share = share + blurred(p) - p
        return blurred(share)

    runs = []
    for _ in range(4):
        values = _forward(walk, lambda node, x: x if op_name(node) in KINKED else blurred(x))
        # Which of its inputs a maximum took stays as it was.
        runs += [walk.gradients({e: partial(rough, e, {} if e.op.name in KINKED else values) for e in walk.edges})]
    moves = {x: np.nan_to_num([np.abs(run[x] - exact[x]) for run in runs], posinf=0) for x in walk.targets}
    return {x: np.max(moves[x], axis=0) / NUDGE for x in walk.targets}


def worked_by_hand(walk: Walk, digits: int) -> list[dict[Tensor, Value]]:
    """The gradients that come out when the values on the way are rounded too, in each of the usual ways."""

    def rounded(x: Value, decimals: bool) -> Value:
        unit = 10.0**-digits if decimals else last_digit(x, digits)
        near = np.round(x / unit) * unit
        return np.where(np.isfinite(near) & (near != 0), near, x)  # nobody carries on with a 0 for a small number

    activations = {*walk.graph.idioms, *(x for x in walk.nodes if x.op in (ops.tanh, ops.sigmoid, ops.softmax))}
    found = []
    for decimals, which, carried, backward in itertools.product([False, True], repeat=4):
        chosen, write = set(walk.nodes) if which else activations, partial(rounded, decimals=decimals)
        values = {x: write(x.data) for x in chosen if x.op and x.requires_grad}
        if carried:
            values = _forward(walk, lambda node, x: write(x) if node in chosen else x)  # noqa: B023
        changes = {x: write for x in walk.between if backward and x not in set(walk.targets)}
        found.append(walk.gradients({**walk.as_if(values), **changes}))
    return found


def last_digit(x: Value, digits: int) -> Value:
    """The place of the last of that many significant digits: 0.001 for 0.3077 and 3."""
    return 10.0 ** (np.floor(np.log10(np.abs(x, dtype=float))) - digits + 1)


def _forward(walk: Walk, spoiled: Callable[[Tensor, Value], Value]) -> dict[Tensor, Value]:
    """The forward pass, with each result spoiled before it is used."""

    def value(node: Tensor, now: Callable[[Tensor], Value]) -> Value:
        assert node.op
        try:
            return spoiled(node, node.op.forward(*map(now, node.inputs), **node.params))
        except (ValueError, ArithmeticError):  # the nudge left the op's domain
            return node.data

    computed = [x for x in walk.nodes if x.op and (x.requires_grad or x in walk.between)]
    return recompute(computed, {x: partial(value, x) for x in computed})
