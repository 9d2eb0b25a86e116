"""The numbers behind a derivation, where they are not quite the engine's: cut short in time, or cleared of noise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ...core import Op, Rule, Tensor, Value, backpropagate, broadcast_axes, descendants, fitted, pull_back
from ...core.backward import Step

States = Sequence[Tensor | Sequence[Tensor]]  # what each time step hands to the next
Origin = int | None  # the time step at which an error entered the states; None until it has


def _checked_states(nodes: Sequence[Tensor], lookback: int | None, through: Any) -> list[tuple[Tensor, ...]]:
    """The states in `through`, checked and in order."""
    if lookback is not None and (through is None or lookback < 0):
        raise ValueError("lookback= is a number of steps, 0 or more, and needs through=, the list of hidden states")
    if isinstance(through, Tensor):
        raise TypeError("through= is a list with each time step's state, not one tensor")
    states = [(step,) if isinstance(step, Tensor) else tuple(step) for step in through or ()]
    parts = [h for state in states for h in state]
    if not all(isinstance(h, Tensor) for h in parts) or (through is not None and set(nodes).isdisjoint(parts)):
        raise ValueError("through= must hold the hidden states that this loss was computed from")
    return sorted(states, key=lambda state: state[0].born)


class Lookback:
    """Truncated backpropagation through time. Each gradient is kept in parts, by the step that each part began at."""

    def __init__(self, nodes: list[Tensor], wrt: set[Tensor], steps: int | None, through: States | None):
        self.states = _checked_states(nodes, steps, through)
        if steps is None:
            raise ValueError("through= goes with lookback=, the number of steps that an error may go back")
        self.nodes, self.wrt, self.steps = nodes, wrt, steps
        self.step_of = {h: t for t, state in enumerate(self.states) for h in state if h not in wrt}
        self.parts: dict[Tensor, dict[Origin, Value]] = defaultdict(dict)

    def state(self, origin: int) -> Tensor:
        return next(h for h in self.states[origin] if self.parts[h])

    def origin_at(self, x: Tensor, origin: Origin) -> Origin:
        return self.step_of.get(x) if origin is None else origin

    def reaches(self, x: Tensor, origin: Origin) -> bool:
        return origin is None or origin - self.step_of.get(x, origin) <= self.steps

    def passes(self, node: Tensor, x: Tensor) -> bool:
        """Whether any part of the node's gradient goes on to its input x."""
        return any(self.reaches(x, origin) for origin in self.parts[node])

    def stopped(self, node: Tensor, x: Tensor) -> list[tuple[Tensor, Value]]:
        """The parts of the node's gradient that do not, each with the state that it began at."""
        return [(self.state(t), g) for t, g in self.parts[node].items() if t is not None and not self.reaches(x, t)]

    def gradients(self, step: Step = pull_back) -> dict[Tensor, Value]:
        self.parts = self.by_origin(step)
        unreached = {x: np.zeros_like(x.data)[()] for x in self.wrt if self.nodes[-1] in descendants([x], self.nodes)}
        return unreached | {x: sum(parts.values()) for x, parts in self.parts.items() if parts}

    def by_origin(self, step: Step) -> dict[Tensor, dict[Origin, Value]]:
        """The backward walk gives the order. Its own sums are left at 0, since the parts must stay apart."""
        root, found = self.nodes[-1], defaultdict[Tensor, dict[Origin, Value]](dict)
        found[root][self.origin_at(root, None)] = np.ones_like(root.data)[()]

        def each_part(node: Tensor, position: int, _: Value) -> Value:
            x = node.inputs[position]
            for origin, g in found[node].items():
                if self.reaches(x, origin) and (term := step(node, position, g)) is not None:
                    origin = self.origin_at(x, origin)
                    found[x][origin] = found[x].get(origin, 0) + term
            return 0.0

        backpropagate(root, np.zeros_like(root.data)[()], self.wrt, each_part)
        return found


@dataclass(frozen=True, eq=False)
class Edge:
    """One input of one op."""

    node: Tensor
    position: int
    made: Tensor  # the node itself; or, if it ends an idiom, an equal tensor that one op made

    @property
    def op(self) -> Op:
        return cast(Op, self.made.op)

    @property
    def input(self) -> Tensor:
        return self.made.inputs[self.position]

    @property
    def rule(self) -> Rule:
        return cast(Rule, self.op.rule(self.position))  # only edges that carry a gradient are differentiated

    def unsummed(self, g: Value) -> Value:
        """The rule's result, before broadcasting is undone."""
        with np.errstate(all="ignore"):
            return self.rule(g, self.node.data, *self.made.operands, **self.made.params)

    def pull(self, g: Value) -> Value:
        """The rule's result in the input's shape. Where the sum that undoes broadcasting cancels, it is exactly 0."""
        term, shape = self.unsummed(g), self.input.shape
        total = fitted(term, self.node, self.input)
        if np.shape(term) == shape:
            return total
        return _cleared(total, np.abs(term).sum(axis=broadcast_axes(shape, term.shape)).reshape(shape))


def norm(x: Value) -> float:
    """The Euclidean length, computed so that a tiny or huge one neither vanishes nor overflows."""
    largest = float(np.abs(x).max(initial=0))
    return largest * float(np.linalg.norm(x / largest)) if np.ndim(x) and 0 < largest < np.inf else largest


def _noise(x: Value) -> float:
    """A sum that is this small beside its terms has lost all its digits, or nearly."""
    return float(np.finfo(x.dtype).eps ** 0.75)


def _cleared(total: Value, size_of_terms: Value) -> Value:
    is_noise = np.abs(total) < _noise(total) * size_of_terms
    return np.where(is_noise, 0, total)[()] if np.all(np.isfinite(total)) else total


def cleaned(grads: dict[Tensor, Value], root: Tensor, wrt: set[Tensor]) -> dict[Tensor, Value]:
    """In softmax(s − m), the gradient of m is a sum that cancels. The engine finds 2.8e−17, and this finds 0."""
    sizes = {x: np.abs(g).max(initial=0) if g.ndim else abs(g) for x, g in grads.items()}
    rough = _noise(root) ** 0.75
    if not any(0 < sizes.get(x, 0) < rough * size for node, size in sizes.items() for x in node.inputs):
        return grads  # no gradient is far smaller than one that it came from
    terms: dict[Tensor, Value] = {}

    def step(node: Tensor, position: int, g: Value) -> Value:
        x, term = node.inputs[position], Edge(node, position, node).pull(_cleared(g, terms.get(node, 0)))
        terms[x] = terms.get(x, 0) + np.abs(term)
        return term

    with np.errstate(all="ignore"):
        return {x: _cleared(g, terms.get(x, 0)) for x, g in backpropagate(root, grads[root], wrt, step).items()}
