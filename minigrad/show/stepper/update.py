"""Which values the update moves."""

import re
import unicodedata
from collections.abc import Iterable

from ...core import GraphError, Tensor, describe
from ..derivation import Chain
from ..pictures.layers.network import op_name

_DATA_NAME = r"(x|y|input|target|label|feature|data)s?(_?(\d+|b|i|t|true|train|test|batch)|\[.*\])?|t|h_?0"
_WEIGHT_NAME = r"[wbθ]([\d_].*)?|.*(weight|bias|theta).*"


def data_leaves(chain: Chain) -> set[Tensor]:
    """The tracked leaves that are inputs or targets, by their names or by how they are used."""

    def is_data(leaf: Tensor) -> bool:
        name = unicodedata.normalize("NFKC", chain.name(leaf)).lower() if chain.is_named(leaf) else ""
        by_use = all(_takes_as_data(node, leaf, chain) for node, _ in chain.readers[leaf])
        return bool(re.fullmatch(_DATA_NAME, name)) or (by_use and not re.fullmatch(_WEIGHT_NAME, name))

    tracked = {t for t in chain.stops if not t.op and t in chain.grads}
    data = set(filter(is_data, tracked))
    return set() if data == tracked else data  # in x² + y² they are what we solve for


def _takes_as_data(node: Tensor, leaf: Tensor, chain: Chain) -> bool:
    """The leaf enters a layer here, or a loss compares the model's output with it."""
    if op_name(node) == "linear":
        return leaf is node.inputs[0]
    outputs = [x for x in node.inputs if x.op]
    if op_name(node) == "subtract":  # in y − w·x − b the last difference is no error, and b no target
        uses = [use for use, _ in chain.readers[node]]
        squared = all(op_name(use) in ("power", "square", "abs") or set(use.inputs) == {node} for use in uses)
        return squared and bool(uses and outputs) and op_name(outputs[0]) != "subtract"
    return bool(outputs) and (op_name(node) == "mse" or "cross_entropy" in op_name(node))


def parameters(chain: Chain, update: Iterable[Tensor] | None, data: set[Tensor]) -> list[Tensor]:
    """Those that the user lists, or else every tracked leaf that is not data."""
    if chain.root.size == 1 and not chain.root.requires_grad:
        raise GraphError(
            f"{describe(chain.root)} depends on no tracked tensor, so there is no backward pass to step through. "
            "Was it computed under no_grad(), from .data, or from tensors with requires_grad=False?"
        )
    chain.require(chain.root)
    if update is None:
        return [t for t in chain.stops if not t.op and t in chain.grads and t not in data]
    chosen = [update] if isinstance(update, Tensor) else list(update)
    for t in chosen:
        chain.require(t)
        if t.op:
            raise ValueError(f"update= lists parameters, and {describe(t)} is computed from others")
    return list(dict.fromkeys(chosen))
