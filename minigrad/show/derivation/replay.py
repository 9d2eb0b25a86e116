"""Running a graph again at other values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...core import GraphError, Tensor, Value, ancestors


def replay(nodes: Sequence[Tensor], leaves: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
    """Every node's value if some leaves held other values. Comparisons are made anew, and the graph stays as it is."""
    new = dict(leaves)

    def compute(nodes: Sequence[Tensor]) -> None:
        for node in nodes:
            if node.op and node not in new:
                inputs = [new.get(x, old) for x, old in zip(node.inputs, node.operands)]
                settings = {key: decided(setting) for key, setting in node.params.items()}
                if any(x in new for x in node.inputs) or any(settings[key] is not node.params[key] for key in settings):
                    new[node] = np.asarray(node.op.forward(*inputs, **settings), node.dtype)[()]

    def decided(setting: Any) -> Any:
        """An index that was computed from tensors, as in x[x > 0]."""
        if type(setting) is tuple:
            parts = tuple(map(decided, setting))
            return setting if all(part is old for part, old in zip(parts, setting)) else parts
        if (source := getattr(setting, "node", None)) is None:
            return setting
        compute(ancestors(source))
        index = np.asarray(new.get(source, source.data), setting.dtype)
        if index.dtype == bool and index.sum() != source.data.sum():
            raise GraphError(
                "at the new values a mask such as x[x > 0] picks another number of entries, so the recorded graph "
                "does not describe them. Compute the loss again, or write mg.where(x > 0, x, 0)."
            )
        return index

    with np.errstate(all="ignore"):
        compute(nodes)
    return {node: new.get(node, node.data) for node in nodes}
