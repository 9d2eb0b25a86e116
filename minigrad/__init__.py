"""minigrad: reverse-mode autodiff on NumPy that draws and explains its gradients.

To read the engine, start with op.py, ops.py, tensor.py and backward.py.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import fast, nn, optim  # noqa: F401 (importing `fast` attaches the fast paths)
from .check.checking import gradcheck
from .check.debugging import debug
from .errors import GradientError, GraphError
from .functions import (
    broadcast_to,
    clip,
    concatenate,
    cross_entropy,
    dot,
    expand_dims,
    linear,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    mse,
    outer,
    reshape,
    softmax,
    squeeze,
    stack,
    sum,
    transpose,
)
from .mode import group, no_grad
from .op import Op
from .ops import absolute as abs
from .ops import (
    add,
    cos,
    divide,
    exp,
    log,
    matmul,
    maximum,
    minimum,
    multiply,
    negative,
    power,
    relu,
    sigmoid,
    sin,
    sqrt,
    subtract,
    tanh,
    where,
)
from .tensor import Tensor
from .transforms import grad, jacobian, value_and_grad

if TYPE_CHECKING:
    from .check.comparison import compare_gradient
    from .show.derivation.explanation import explain
    from .show.derivation.naming import naming
    from .show.pictures.drawing import draw
    from .show.stepper.explorer import explore

# These load on first use, so that `import minigrad` needs NumPy alone.
_SHOWN_BY = {
    "compare_gradient": "check.comparison",
    "draw": "show.pictures.drawing",
    "explain": "show.derivation.explanation",
    "explore": "show.stepper.explorer",
    "naming": "show.derivation.naming",
}


def __getattr__(name: str) -> Any:
    if name not in _SHOWN_BY:
        raise AttributeError(f"module 'minigrad' has no attribute {name!r}")
    return getattr(import_module(f".{_SHOWN_BY[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "GradientError",
    "GraphError",
    "Op",
    "Tensor",
    "abs",
    "add",
    "broadcast_to",
    "clip",
    "compare_gradient",
    "concatenate",
    "cos",
    "cross_entropy",
    "debug",
    "divide",
    "dot",
    "draw",
    "exp",
    "expand_dims",
    "explain",
    "explore",
    "grad",
    "gradcheck",
    "group",
    "jacobian",
    "linear",
    "log",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mse",
    "multiply",
    "naming",
    "negative",
    "nn",
    "no_grad",
    "optim",
    "outer",
    "power",
    "relu",
    "reshape",
    "sigmoid",
    "sin",
    "softmax",
    "sqrt",
    "squeeze",
    "stack",
    "subtract",
    "sum",
    "tanh",
    "transpose",
    "value_and_grad",
    "where",
]
