"""Moving entries about, and joining arrays. The gradient moves back the same way."""

from collections.abc import Iterable

import numpy as np

from ..core import Op, Value, rules
from ..core.tensor import sizes
from .arguments import Axis, Shape

__all__ = [
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "ravel",
    "reshape",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
]


def reshape(a: Value, shape: Shape) -> Value:
    return rules.reshape(a, shape=sizes(shape))


def broadcast_to(a: Value, shape: Shape) -> Value:
    return rules.broadcast_to(a, shape=sizes(shape))


def expand_dims(a: Value, axis: int | tuple[int, ...]) -> Value:
    return rules.expand_dims(a, axis=axis)


def transpose(a: Value, axes: Shape | None = None) -> Value:
    return rules.transpose(a, axes=None if axes is None else sizes(axes))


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


def _concatenate_rule(g: Value, out: Value, *parts: Value, position: int, axis: int = 0) -> Value:
    start = sum(part.shape[axis] for part in parts[:position])
    return g[along(axis % out.ndim, slice(start, start + parts[position].shape[axis]))]


def _stack_rule(g: Value, out: Value, *parts: Value, position: int, axis: int = 0) -> Value:
    return g[along(axis % out.ndim, position)]


concatenate_ = Op("concatenate", lambda *xs, axis=0: np.concatenate(xs, axis), _concatenate_rule, variadic=True)
stack_ = Op("stack", lambda *xs, axis=0: np.stack(xs, axis), _stack_rule, variadic=True)


def concatenate(arrays: Iterable[Value], axis: int | None = 0) -> Value:
    if axis is None:
        return concatenate(reshape(a, -1) for a in arrays)
    return concatenate_(*arrays, axis=axis)


def stack(arrays: Iterable[Value], axis: int = 0) -> Value:
    return stack_(*arrays, axis=axis)
