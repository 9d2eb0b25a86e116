"""Backpropagation: one walk from the loss to the leaves, shared by training, explanations and pictures."""

from __future__ import annotations

from collections.abc import Callable, Collection
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from .errors import GraphError, describe
from .op import Traced, Value

if TYPE_CHECKING:
    from .tensor import Tensor

# (node, position of an input, ∂L/∂node, that input's share) -> the share to pass on, or None to cut this edge
Visit = Callable[["Tensor", int, Value, Value], Value]
SCALARS: dict[str, Value] = {}  # the (empty) params of arithmetic on two float64 scalars, by which the walk knows it
_birth = attrgetter("born")


def ancestors(root: Tensor, since: int = 0) -> list[Tensor]:
    """The root and all that it was computed from (back to the time `since`), oldest first.

    A node is born after its inputs, so the order of birth is a topological order.
    """
    nodes, seen, waiting = [], {root}, [root]
    while waiting:  # no recursion, so no depth can overflow Python's stack
        node = waiting.pop()
        nodes.append(node)
        for x in node.inputs:
            if x.changed > node.born:
                raise GraphError(
                    f"{describe(x)} has changed since this graph was built, by an optimiser's step or an "
                    "assignment to .data. Compute the loss again, and .detach() any state that you carry over."
                )
            if x not in seen and x.born >= since:
                seen.add(x)
                waiting.append(x)
    nodes.sort(key=_birth)
    return nodes


def descendants(sources: Collection[Tensor], nodes: list[Tensor]) -> set[Tensor]:
    """The sources, and those of `nodes` (oldest first) whose gradient flows back to one of them."""
    reached = set(sources)
    for node in nodes:
        if node.op and any(x in reached and node.op.rule(i) for i, x in enumerate(node.inputs)):
            reached.add(node)
    return reached


def _walk(
    root: Tensor, seed: Value, *, wrt: Collection[Tensor] = (), traced: bool = False, visit: Visit | None = None
) -> dict[Tensor, Value]:
    """∂L/∂node for every tracked node, given seed = ∂L/∂root; or only along the paths to `wrt`.

    With `traced`, rules are given tensors, so the gradients form a graph that can be differentiated in turn.
    """
    nodes = ancestors(root, since=min(map(_birth, wrt)) if wrt else 0)
    wanted = descendants(wrt, nodes) if wrt else None
    plain = not (wrt or traced or visit)
    grads = {root: seed}
    owned = set()  # nodes whose gradient array was made here, and so can be added to in place

    # Newest first: when a node's turn comes, every use of it has already added its share.
    for node in reversed(nodes):
        op, g = node.op, grads.get(node)
        if g is None:
            continue
        if op is None:
            if node not in owned and not traced:
                grads[node] = g.copy()  # or two leaves could share one array
            continue
        if node.params is SCALARS and plain:  # all that the rest of this loop comes to, for arithmetic on scalars
            (a, b), (rule_a, rule_b) = node.inputs, op.rules
            if rule_a and a.requires_grad:
                grads[a] = grads.get(a, 0.0) + rule_a(g, node._data, a._data, b._data)
            if rule_b and b.requires_grad:
                grads[b] = grads.get(b, 0.0) + rule_b(g, node._data, a._data, b._data)
            continue
        pullback = None if traced or visit else node.pullback
        arguments = () if pullback else (g, node, *node.inputs) if traced else (g, node._data, *node.values)
        for position, x in enumerate(node.inputs):
            rule = op.rule(position) if op.variadic else op.rules[position]
            if rule is None or not (x.requires_grad if wanted is None else x in wanted):
                continue
            total = grads.get(x)
            if pullback:
                grads[x] = total = pullback(g, position, total if total is None or x in owned else total.copy())
                if total is not g:
                    owned.add(x)
                continue
            try:
                share = rule(*arguments, **node.params) if node.params else rule(*arguments)
            except Exception as error:
                error.add_note(f"This happened in the rule of {op.name}, which is given (g, out, *inputs, **params).")
                raise
            if type(share) is not type(x._data) or type(share) is np.ndarray:  # two scalars always fit
                share = fitted(share, node, x)
            if visit and (share := visit(node, position, g, share)) is None:
                continue
            if total is None:
                grads[x] = share
            elif x in owned and not traced:
                grads[x] += share
            else:
                grads[x] = total + share
                owned.add(x)
    return grads


def pull_back(node: Tensor, position: int, g: Value) -> Value:
    arguments = (node, *node.inputs) if isinstance(g, Traced) else (node.data, *node.values)
    return fitted(node.op.rule(position)(g, *arguments, **node.params), node, node.inputs[position])


def backpropagate(loss: Tensor, g: Value, wrt: Collection[Tensor] = (), step: Value = None) -> dict[Tensor, Value]:
    if step in (None, pull_back):
        return _walk(loss, g, wrt=wrt, traced=isinstance(g, Traced))
    nodes = ancestors(loss, since=min(map(_birth, wrt)) if wrt else 0)
    wanted = descendants(wrt, nodes) if wrt else {x for x in nodes if x.requires_grad}
    grads = {loss: g}
    for node in reversed(nodes):
        for i, x in enumerate(node.inputs):
            if node in grads and node.op.rule(i) and x in wanted and (share := step(node, i, grads[node])) is not None:
                grads[x] = grads.get(x, 0) + share
    return grads


def broadcast_axes(shape: tuple[int, ...], stretched: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of `stretched` along which broadcasting copied an array of `shape`."""
    added = len(stretched) - len(shape)
    return (*range(added), *(added + i for i, n in enumerate(shape) if n == 1 != stretched[added + i]))


def fitted(share: Value, node: Tensor, x: Tensor) -> Value:
    """A rule's result in the shape and type of its input x.

    Broadcasting uses one value in many places, and the gradients of a value's uses add up.
    """
    if type(share) is np.ndarray and share.shape == x._data.shape != () and share.dtype == x._data.dtype:
        return share
    if isinstance(share, int | float):
        share = np.asarray(share)
    shape = getattr(share, "shape", None)
    if shape != x.shape:
        if shape is None or len(shape) < x.ndim or any(n not in (1, m) for n, m in zip(x.shape[::-1], shape[::-1])):
            got = type(share).__name__ if shape is None else f"shape {shape}"
            raise ValueError(f"the rule of {node.op} gave {got} as the gradient of {describe(x)}")
        share = share.sum(axis=broadcast_axes(x.shape, shape)).reshape(x.shape)
    if isinstance(share, np.ndarray | np.generic):
        return np.asarray(share, x.dtype)[()] if not x.shape else share.astype(x.dtype, copy=False)
    return share
