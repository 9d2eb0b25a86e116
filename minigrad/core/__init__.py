"""The whole idea of minigrad. It needs NumPy and nothing else. Read it in this order, with docs/engine.md:

op.py        an op is a forward function with its derivative rules
rules.py     the table of ops
tensor.py    a tensor records the ops that are called on it; stop at "That is the whole idea"
backward.py  the chain rule, over what was recorded
grad.py      derivatives of functions, to any order
"""

from .backward import GraphError, ancestors, backpropagate, broadcast_axes, descendants, fitted, pull_back
from .grad import grad
from .op import Op, Rule, Traced, Value, describe
from .tensor import Constant, Tensor, plain

__all__ = ["GraphError", "Op", "Tensor", "ancestors", "grad"]  # the other names are for minigrad's own use
