"""Which values the update moves."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ...core import GraphError, Tensor, describe
from ..derivation import Chain

_DATA_NAME = r"(x|y|input|target|label|feature|data)s?(_?(\d+|b|i|t|true|train|test|batch)|\[.*\])?|t|h_?0"
_WEIGHT_NAME = r"[wbθ]([\d_].*)?|.*(weight|bias|theta).*"


def data_leaves(chain: Chain) -> set[Tensor]:
    """The tracked leaves that are inputs or targets, by their names or by how they are used."""
    uses: dict[Tensor, list[Tensor]] = defaultdict(list)
    for node in chain.nodes:
        for x in node.inputs:
            uses[x].append(node)

    def is_data(leaf: Tensor) -> bool:
        name = unicodedata.normalize("NFKC", chain.name(leaf)).lower() if chain.is_named(leaf) else ""
        if re.fullmatch(_DATA_NAME, name):
            return True
        return not re.fullmatch(_WEIGHT_NAME, name) and all(_takes_as_data(node, leaf, uses) for node in uses[leaf])

    tracked = {t for t in chain.stops if not t.op and t in chain.grads}
    data = set(filter(is_data, tracked))
    return set() if data == tracked else data  # in x² + y² they are what we solve for


def _takes_as_data(node: Tensor, leaf: Tensor, uses: Mapping[Tensor, list[Tensor]]) -> bool:
    """The leaf enters a layer here, or a loss compares the model's output with it."""
    if _op(node) == "linear":
        return leaf is node.inputs[0]
    outputs = [x for x in node.inputs if x.op]
    if _op(node) == "subtract":  # in y − w·x − b the last difference is no error, and b no target
        squared = all(_op(use) in ("power", "square", "abs") or set(use.inputs) == {node} for use in uses[node])
        return squared and bool(uses[node] and outputs) and _op(outputs[0]) != "subtract"
    return bool(outputs) and (_op(node) == "mse" or "cross_entropy" in _op(node))


def _op(node: Tensor) -> str:
    return node.op.name if node.op else ""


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
