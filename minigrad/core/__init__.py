"""The whole idea of minigrad. It needs NumPy and nothing else. Read these in order, with docs/engine.md:

op.py        an op is a forward function with its derivative rules
rules.py     the table of ops
tensor.py    a tensor records the ops that are called on it; stop at "That is the whole idea"
backward.py  the chain rule, over what was recorded
grad.py      derivatives of functions, to any order

The other files serve those five, and can wait:

mode.py      what a `with` block can switch, such as `no_grad`
dispatch.py  what np.sum(t) and its kin do with a tensor
guards.py    copies and checks, which turn a wrong gradient into an error
corners.py   two cases in which the chain rule alone goes wrong
kernels.py   how quicker arithmetic may stand in for an op's rule
"""

from .backward import ancestors, backpropagate, broadcast_axes, descendants, fitted, pull_back
from .grad import grad
from .guards import holding
from .kernels import kernels_apply
from .op import GraphError, Op, Rule, Traced, Value, describe
from .tensor import Constant, Tensor, plain

__all__ = ["GraphError", "Op", "Tensor", "ancestors", "grad"]  # the other names are for minigrad's own use
