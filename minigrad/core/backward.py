"""Backpropagation: the chain rule, applied to each edge of the graph, from the loss back to the leaves."""

from collections.abc import Callable, Collection
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from .op import GraphError, Traced, Value, describe

Node = Any  # a Tensor; tensor.py builds on this file
Step = Callable[[Node, int, Value], Value]


def backpropagate(loss: Node, g: Value, wrt: Collection[Node] = (), step: Step | None = None) -> dict[Node, Value]:
    """Each node's gradient, given the loss's own, g. With `wrt`, only the gradients on the way to those nodes.

    A node's gradient is a sum with one term for each of its uses. Its turn comes after all of those, so the sum is
    complete by then. A tool that watches or alters the walk gives its own `step`, which cuts an edge by giving None.
    """
    nodes = ancestors(loss, since=min((x.born for x in wrt), default=0))
    wanted = descendants(wrt, nodes) if wrt else None
    grads = {loss: g}
    for node in reversed(nodes):
        if (g := grads.get(node)) is None:
            continue
        if isinstance(g, Postponed):
            grads[node] = g = g.total()
        elif node.op is None and isinstance(g, np.ndarray):
            grads[node] = g.copy()  # or the two leaves of a + b would share one array
        for position, source in enumerate(node.inputs):
            if (source in wanted if wanted else source.requires_grad) and node.op.rule(position):
                term = (step or node.pull_back)(node, position, g)  # pull_back below, or a kernel that equals it
                if term is not None:
                    grads[source] = grads[source] + term if source in grads else term
    return grads


def pull_back(node: Node, position: int, g: Value) -> Value:
    """One step of the chain rule: from g = ∂L/∂node, the term that this use adds to one input's gradient."""
    rule = node.op.rule(position)
    # Given tensors, a rule builds a graph of the gradient, which can be differentiated in turn.
    out, inputs = (node, node.inputs) if isinstance(g, Traced) else (node._data, node._operands)
    try:
        term = rule(g, out, *inputs, **node.params)
    except Exception as error:
        error.add_note(f"This happened in the rule of {node.op.name}, which is given (g, out, *inputs, **params).")
        raise
    return fitted(term, node, node.inputs[position])


def fitted(term: Value, node: Node, x: Node) -> Value:
    """A rule's result, in the shape and type of the input x.

    Adding a bias b of shape (3,) to a batch of shape (8, 3) uses b 8 times, so b's gradient is the sum of 8 rows.
    """
    if type(term) is type(x._data) and (type(term) is np.float64 or (term.shape, term.dtype) == (x.shape, x.dtype)):
        return term
    if isinstance(term, int | float):
        term = np.asarray(term)
    shape = getattr(term, "shape", None)
    if shape != x.shape:
        if shape is None or not _stretches_to(x.shape, shape):
            got = type(term).__name__ if shape is None else f"shape {shape}"
            raise ValueError(f"the rule of {node.op} gave {got} as the gradient of {describe(x)}")
        term = term.sum(axis=broadcast_axes(x.shape, shape)).reshape(x.shape)
    return term if isinstance(term, Traced) else np.asarray(term, x.dtype)[()]  # [()] unwraps a single number


@lru_cache
def _stretches_to(shape: tuple[int, ...], stretched: tuple[int, ...]) -> bool:
    return len(shape) <= len(stretched) and all(n in (1, m) for n, m in zip(shape[::-1], stretched[::-1]))


@lru_cache
def broadcast_axes(shape: tuple[int, ...], stretched: tuple[int, ...]) -> tuple[int, ...]:
    """The axes along which broadcasting copied an array: (3, 1) stretched to (8, 3, 5) gives (0, 2)."""
    added = len(stretched) - len(shape)
    return (*range(added), *(added + i for i, n in enumerate(shape) if n == 1 != stretched[added + i]))


def ancestors(root: Node, since: int = 0) -> list[Node]:
    """The root and all that it was computed from (back to the time `since`), oldest first.

    A node is born after its inputs, so sorting by birth puts every node before all its uses.
    """
    found, seen, waiting = [], {root}, [root]
    while waiting:  # no recursion, so no depth can overflow Python's stack
        node = waiting.pop()
        found.append(node)
        for x in node.inputs:
            if x not in seen:
                seen.add(x)
                if x.guard:
                    x.notice_writes()
                if x.born >= since:
                    waiting.append(x)
            if x.changed > node.born:
                raise GraphError(
                    f"{describe(x)} has changed since this graph was built, by an optimiser's step or a "
                    "write to .data. Compute the loss again, and .detach() any state that you carry over."
                )
    return sorted(found, key=attrgetter("born"))


def descendants(sources: Collection[Node], nodes: list[Node]) -> set[Node]:
    """The sources, and those of `nodes` (oldest first) whose gradient flows back to one of them."""
    reached = set(sources)
    for node in nodes:
        if any(x in reached and node.op.rule(position) for position, x in enumerate(node.inputs)):
            reached.add(node)
    return reached


class Postponed:
    """A kernel's term that is cheaper to work out once the others have been added to it, such as one row of a table."""

    __array_ufunc__ = None  # so that `array + term` is left to the term

    def total(self) -> Value:
        """The sum, as a new array."""
        raise NotImplementedError
