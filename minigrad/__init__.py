"""minigrad: reverse-mode autodiff on NumPy that draws and explains its gradients. Each line builds on those above.

core/         the whole idea: START HERE
functions/    the rest of NumPy, a family of ops to a file, each with its quicker kernel if it has one
modes, methods, conditions, transforms, multiop
              more that a tensor can do: `no_grad`, an array's methods, `t > 0`, jacobian, ops with several outputs
nn/, optim    layers, and ways to go downhill
capture/      users' code becomes a graph: `naming`, and `record` for plain NumPy and PyTorch
graph/        what a graph means: names, idioms, weights and inputs, time steps, and its values at other inputs
show/         formulas, derivations, pictures and the step-through page
check/        finding wrong gradients, in ops and in homework; testing.py has its property tests
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import conditions, functions, methods, nn, optim
from .check.checking import gradcheck
from .check.debugging import debug
from .core import GraphError, Op, Tensor
from .core.kernels import use_shortcuts
from .errors import GradientError
from .functions import *  # noqa: F403
from .modes import group, no_grad
from .multiop import MultiOp
from .spellings import hint
from .transforms import grad, jacobian, value_and_grad

if TYPE_CHECKING:
    from .capture.naming import naming
    from .capture.recording import record
    from .check.comparison import compare_gradient, compare_gradients
    from .check.homework import check_homework
    from .show.derivation.explanation import explain
    from .show.pictures.drawing import draw
    from .show.stepper.explorer import explore

# These load on first use, so that `import minigrad` needs NumPy alone.
_SHOWN_BY = {
    "check_homework": "check.homework",
    "compare_gradient": "check.comparison",
    "compare_gradients": "check.comparison",
    "draw": "show.pictures.drawing",
    "explain": "show.derivation.explanation",
    "explore": "show.stepper.explorer",
    "naming": "capture",
    "record": "capture",
}


def __getattr__(name: str) -> Any:
    if name not in _SHOWN_BY:
        raise AttributeError(f"module 'minigrad' has no attribute {name!r}{hint(__name__, name)}")
    return getattr(import_module(f".{_SHOWN_BY[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "GradientError",
    "GraphError",
    "MultiOp",
    "Op",
    "Tensor",
    "check_homework",
    "compare_gradient",
    "compare_gradients",
    "debug",
    "draw",
    "explain",
    "explore",
    "grad",
    "gradcheck",
    "group",
    "jacobian",
    "naming",
    "nn",
    "no_grad",
    "optim",
    "record",
    "use_shortcuts",
    "value_and_grad",
]
__all__ += functions.__all__
