"""Running a graph again at other values. The graph itself stays as it is."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..core import GraphError, Tensor, Value, ancestors, describe, plain
from .wiring import key_parts


class BranchError(GraphError):
    """At the new values the program would have built another graph, so this one cannot tell its result."""


def replay(root: Tensor, values: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
    """Every node's value if some nodes held other values. Comparisons are made anew."""
    for x, value in values.items():
        if np.shape(value) != x.shape:
            raise ValueError(f"{describe(x)} cannot take values of shape {np.shape(value)}")
    nodes = ancestors(root)
    new = recompute(nodes, values)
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


def _with_new_index(node: Tensor, new: dict[Tensor, Value], dtype: Value) -> dict[str, Any]:
    """The node's settings. An index that was computed from tensors, as in x[x > 0], is computed again."""
    parts = list(key_parts(node))
    for i, part in enumerate(parts):
        if new and (source := getattr(part, "node", None)) is not None:
            for x in ancestors(source, since=min(x.born for x in new)):
                _compute(x, new, dtype)
            parts[i] = np.asarray(new[source], part.dtype) if source in new else part
    if all(part is old for part, old in zip(parts, key_parts(node))):
        return node.params
    return node.params | {"key": tuple(parts) if type(node.params["key"]) is tuple else parts[0]}
