"""The whole idea of minigrad. Read it in this order; it needs NumPy and nothing else.

op.py        an op is a forward function with its derivative rules
rules.py     the table of ops
tensor.py    a tensor records the ops that are called on it
backward.py  the chain rule, over what was recorded
grad.py      derivatives of functions, to any order
"""

from .backward import GraphError, ancestors, backpropagate, broadcast_axes, descendants, describe, fitted, pull_back
from .grad import as_parameters, grad, leaves, rebuilt, value_and_grad
from .op import Op, Rule, Traced, Value
from .tensor import Constant, Tensor, current, plain, switched, watching

__all__ = [
    "Constant",
    "GraphError",
    "Op",
    "Rule",
    "Tensor",
    "Traced",
    "Value",
    "ancestors",
    "as_parameters",
    "backpropagate",
    "broadcast_axes",
    "current",
    "descendants",
    "describe",
    "fitted",
    "grad",
    "leaves",
    "plain",
    "pull_back",
    "rebuilt",
    "switched",
    "value_and_grad",
    "watching",
]
