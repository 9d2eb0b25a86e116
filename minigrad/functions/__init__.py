"""The rest of NumPy, a family of ops to a file. On tensors these functions give tensors; on arrays, arrays.

A name in a family's `__all__` becomes `mg.name`. If NumPy has a function or an array method of that name, it becomes
what those do on a tensor. An op whose function needs its name is written with an underscore: `softmax_`.
"""

import inspect
from collections.abc import Callable
from functools import partialmethod
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core import Op, Tensor, Value, rules
from . import entrywise, losses, probabilities, products, reductions, shapes
from .arguments import out_of_range as out_of_range
from .entrywise import *  # noqa: F403
from .losses import *  # noqa: F403
from .probabilities import *  # noqa: F403
from .products import *  # noqa: F403
from .reductions import *  # noqa: F403
from .shapes import *  # noqa: F403

FAMILIES = (entrywise, reductions, shapes, products, probabilities, losses)
EXPORTED = {name: getattr(family, name) for family in FAMILIES for name in family.__all__}
__all__ = list(EXPORTED)
# Every built-in op, by its name: ops.tanh, ops.sum, ops.linear.
ops = SimpleNamespace(
    **{op.name: op for file in (rules, *FAMILIES) for op in vars(file).values() if isinstance(op, Op)}
)


def stand_in_for(numpys: Any, ours: Callable[..., Value]) -> None:
    """Make NumPy's function call ours when it is given a tensor."""
    takes = () if isinstance(ours, Op) else inspect.signature(ours).parameters

    def call(*args: Value, **kwargs: Any) -> Value:
        if unknown := kwargs.keys() - takes:
            raise TypeError(f"np.{numpys.__name__} does not take {unknown.pop()}= when it is given a tensor")
        return ours(*args, **kwargs)

    rules.NUMPY[numpys] = call


def _clip(a: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None) -> Value:
    return entrywise.clip(a, a_min if min is None else min, a_max if max is None else max)


# Methods that an array lacks, and a tensor has.
_METHODS = {"abs", "sqrt", "sin", "cos", "maximum", "minimum", "softmax", "log_softmax", "logsumexp"}
_METHODS |= {"expand_dims", "broadcast_to"}

for name, function in EXPORTED.items():
    if hasattr(np, name):
        stand_in_for(getattr(np, name), function)
    if (hasattr(np.ndarray, name) or name in _METHODS) and not hasattr(Tensor, name):
        setattr(Tensor, name, partialmethod(function))

stand_in_for(np.clip, _clip)
stand_in_for(np.amax, reductions.max)
stand_in_for(np.amin, reductions.min)
stand_in_for(np.positive, rules.identity)
stand_in_for(np.square, lambda x: x**2)
stand_in_for(np.matrix_transpose, lambda x: shapes.swapaxes(x, -1, -2))
