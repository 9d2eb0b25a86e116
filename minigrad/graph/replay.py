"""Running a graph again at other values. The graph itself stays as it is."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from ..conditions import branches_of
from ..core import GraphError, Tensor, Value, ancestors, describe, plain
from .wiring import by_birth, key_parts, reached


class BranchError(GraphError):
    """At the new values the program would have built another graph, so this one cannot tell its result."""


def replay(root: Tensor, values: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
    """Every node's value if some nodes held other values. Comparisons are made anew, and so are Python's branches."""
    for x, value in values.items():
        if np.shape(value) != x.shape:
            raise ValueError(f"{describe(x)} cannot take values of shape {np.shape(value)}")
    nodes = ancestors(root)
    new = recompute(nodes, values)
    with np.errstate(all="ignore"):
        for comparison, outcome in branches_of(root):
            if not np.array_equal(_follow(comparison, new), outcome):
                raise BranchError(
                    "at the new values the code would take another branch: a comparison that Python read, as in "
                    "`if w > 0`, comes out differently. Compute the loss again, or write mg.where(w > 0, a, b)."
                )
    return {node: new.get(node, plain(node)) for node in nodes}


def recompute(nodes: Iterable[Tensor], values: Mapping[Tensor, Value], dtype: Value = None) -> dict[Tensor, Value]:
    """The given values, and those of the `nodes` (oldest first) that follow from them. It knows of no branches.

    In place of a node's value may stand a function, which makes it from a look-up of the other nodes' values.
    """
    new = {x: value for x, value in values.items() if not callable(value)}
    with np.errstate(all="ignore"):
        for node in nodes:
            if callable(edit := values.get(node)):
                new[node] = edit(lambda x: new.get(x, plain(x)))
            else:
                _compute(node, new, dtype)
    return new


def _compute(node: Tensor, new: dict[Tensor, Value], dtype: Value) -> None:
    if node.op is None or node in new:
        return
    settings = _with_new_index(node, new, dtype)
    if settings is not node.params or any(x in new for x in node.inputs):
        inputs = [new.get(x, old) for x, old in zip(node.inputs, node.operands)]
        new[node] = np.asarray(node.op.forward(*inputs, **settings), dtype or node.dtype)[()]
        if settings is not node.params and new[node].shape != node.shape:
            raise BranchError(
                "at the new values a mask such as x[x > 0] picks another number of entries, so the recorded graph "
                "does not describe them. Compute the loss again, or write mg.where(x > 0, x, 0)."
            )


def _follow(comparison: Tensor, new: dict[Tensor, Value], dtype: Value = None) -> Value:
    """The new value of a node beside the graph, which Python read or an index holds."""
    oldest = min(map(attrgetter("born"), new), default=comparison.born)

    def is_open(x: Tensor) -> bool:
        return x not in new and x.born > oldest

    for x in by_birth(reached([comparison], through=is_open)) if is_open(comparison) else ():
        _compute(x, new, dtype)
    return new.get(comparison, plain(comparison))


def _with_new_index(node: Tensor, new: dict[Tensor, Value], dtype: Value) -> dict[str, Any]:
    """The node's settings. An index that was computed from tensors, as in x[x > 0], is computed again."""
    parts = list(key_parts(node))
    for i, part in enumerate(parts):
        if (source := getattr(part, "node", None)) is not None:
            index = _follow(source, new, dtype)
            parts[i] = part if np.array_equal(index, plain(source)) else np.asarray(index, np.asarray(part).dtype)
    if all(part is old for part, old in zip(parts, key_parts(node))):
        return node.params
    return node.params | {"key": tuple(parts) if type(node.params["key"]) is tuple else parts[0]}
