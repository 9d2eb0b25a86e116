"""The whole idea of minigrad."""

from ..backward import ancestors, backpropagate, broadcast_axes, descendants, fitted, pull_back
from ..errors import GraphError, describe
from ..mode import current, no_grad, switched, watching
from ..op import Op, Rule, Traced, Value
from ..tensor import Constant, Tensor, plain

__all__ = [
    "Constant",
    "GraphError",
    "Op",
    "Rule",
    "Tensor",
    "Traced",
    "Value",
    "ancestors",
    "backpropagate",
    "broadcast_axes",
    "current",
    "descendants",
    "describe",
    "fitted",
    "no_grad",
    "plain",
    "pull_back",
    "switched",
    "watching",
]
