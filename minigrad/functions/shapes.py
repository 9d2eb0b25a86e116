"""Moving entries about. The gradient moves back the same way."""

from collections.abc import Callable

import numpy as np

from ..core import Op, Value, rules
from ..core.dispatch import broadcast_to, expand_dims, reshape, transpose
from ..core.kernels import Result, kernel_of
from .arguments import Axis, Shape, as_array
from .terms import Terms

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "expand_dims", "flip", "moveaxis", "ravel", "reshape",
    "roll", "squeeze", "swapaxes", "transpose",
]  # fmt: skip


def swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    axes = list(range(np.ndim(a)))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes)


def ravel(a: Value) -> Value:
    return reshape(a, -1)


squeeze_ = Op("squeeze", np.squeeze, lambda g, out, x, axis=None: g.reshape(x.shape))


def squeeze(a: Value, axis: Axis = None) -> Value:
    return squeeze_(a, axis=axis)


def along(axis: int, key: int | slice) -> tuple[int | slice, ...]:
    """The index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)


def moveaxis(a: Value, source: Shape, destination: Shape) -> Value:
    marked = np.empty(range(np.ndim(a)))  # each axis has its own number as its size
    return transpose(a, np.moveaxis(marked, source, destination).shape)


def _at_least(reshaped: Callable[[Value], Value], arrays: tuple[Value, ...]) -> Value:
    shapes = [reshaped(np.broadcast_to(0, np.shape(a))).shape for a in arrays]
    results = tuple(as_array(a) if np.shape(a) == shape else reshape(a, shape) for a, shape in zip(arrays, shapes))
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Value) -> Value:
    return _at_least(np.atleast_1d, arys)


def atleast_2d(*arys: Value) -> Value:
    return _at_least(np.atleast_2d, arys)


def atleast_3d(*arys: Value) -> Value:
    return _at_least(np.atleast_3d, arys)


flip_ = Op("flip", np.flip, lambda g, out, x, axis=None: np.flip(g, axis=axis))
roll_ = Op("roll", np.roll, lambda g, out, x, shift, axis=None: np.roll(g, np.negative(shift).tolist(), axis=axis))


def flip(m: Value, axis: Axis = None) -> Value:
    return flip_(m, axis=axis)


def roll(a: Value, shift: Shape, axis: Axis = None) -> Value:
    return roll_(a, shift=np.asarray(shift).tolist(), axis=axis)  # as Python's integers, since −np.uint8(1) is 255


# A kernel


@kernel_of(rules.transpose, lambda draw: [([draw(12, 10)], {"axes": None})])
def _transpose(x: Value, axes: Value = None) -> Result:
    """`x @ W.T` in a loop gives W a term from each step. Add them all into one array."""
    return (x.T, lambda g, position: Terms(x, array=g.T)) if axes is None else None
