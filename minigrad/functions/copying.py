"""Picking, repeating and padding. An entry's gradient is the sum of those of its copies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core import Op, Value, plain, rules
from ..core.kernels import Result, kernel_of
from .arguments import Shape, as_array, as_integers
from .joining import concatenate
from .shapes import along, moveaxis, ravel
from .statistics import median
from .terms import Terms, reads_rows

__all__ = ["copy", "pad", "repeat", "take", "take_along_axis", "tile"]


def copy(a: Value, order: str = "K") -> Value:
    """The copy stays in the graph, as `t.detach()` does not."""
    return rules.identity(as_array(a))


def take(a: Value, indices: Value, axis: int | None = None, *, mode: Value = "raise") -> Value:
    a, axis = (ravel(a), 0) if axis is None else (as_array(a), normalize_axis_index(axis, np.ndim(a)))
    indices = as_integers("indices", indices)
    return a[along(axis, indices if mode == "raise" else np.take(np.arange(a.shape[axis]), indices, mode=mode))]


def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr, axis = (ravel(arr), 0) if axis is None else (as_array(arr), normalize_axis_index(axis, np.ndim(arr)))
    indices = as_integers("indices", indices)
    if indices.ndim != arr.ndim:
        raise ValueError(
            f"take_along_axis needs indices with {arr.ndim} axes, as the array has, not of shape {indices.shape}. "
            "Add one with indices[..., None]"
        )
    key = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return arr[tuple(key)]


def _back_to_sources(copying: Callable[..., Value]) -> Callable[..., Value]:
    """The rule of any function that only copies. Run on the entries' own numbers, it tells where each copy is from."""

    def rule(g: Value, out: Value, x: Value, **settings: Any) -> Value:
        sources = copying(np.arange(x.size).reshape(x.shape), **settings)
        total = rules.scatter_add(g, key=sources, shape=(x.size,))
        return total if x.ndim == 1 else total.reshape(x.shape)

    return rule


def _pad_rule(g: Value, out: Value, x: Value, pad_width: Value, mode: str = "constant", **constants: Any) -> Value:
    if mode == "constant":
        return g[tuple(slice(before, before + size) for (before, _), size in zip(pad_width, x.shape))]
    return _back_to_sources(np.pad)(g, out, x, pad_width=pad_width, mode=mode)


repeat_ = Op("repeat", np.repeat, _back_to_sources(np.repeat))
tile_ = Op("tile", np.tile, _back_to_sources(np.tile))
pad_ = Op("pad", np.pad, _pad_rule)  # with constants or with copies


def repeat(a: Value, repeats: Shape, axis: int | None = None) -> Value:
    return repeat_(a, repeats=repeats, axis=axis)


def tile(A: Value, reps: Shape) -> Value:
    return tile_(A, reps=plain(reps))  # a tensor left in reps would send np.tile back here


def pad(array: Value, pad_width: Value, mode: Value = "constant", **settings: Any) -> Value:
    array = as_array(array)
    if callable(mode):
        raise TypeError("pad's mode must be one of NumPy's names: a function that writes into an array has no gradient")
    np.pad(np.zeros((1,) * array.ndim), pad_width=0, mode=mode, **settings)  # NumPy checks the mode and its settings
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = _pairs(pad_width, array.ndim)
    if not widths:  # a scalar has no side to pad
        return array
    if mode in ("constant", "empty"):
        return pad_(array, pad_width=widths, **settings)
    if mode in ("edge", "wrap", "reflect", "symmetric") and settings.get("reflect_type") != "odd":
        return pad_(array, pad_width=widths, mode=mode)
    for axis, width in enumerate(widths):
        own = {key: x if key == "reflect_type" else _pairs(x, array.ndim)[axis] for key, x in settings.items()}
        array = moveaxis(_computed_padding(moveaxis(array, axis, -1), width, mode, own), -1, axis)
    return array


def _pairs(setting: Value, ndim: int) -> tuple[tuple[Any, ...], ...]:
    """(before, after) for each axis."""
    return tuple(map(tuple, np.broadcast_to(setting, (ndim, 2)).tolist()))


def _computed_padding(x: Value, width: Value, mode: Value, settings: dict[str, Any]) -> Value:
    """Pad the last axis with values that are no copies."""
    n = x.shape[-1]
    if mode in _STATISTICS:
        first, last = (n if count is None else count for count in settings.get("stat_length", (n, n)))
        before, after = (_STATISTICS[mode](end, axis=-1, keepdims=True) for end in (x[..., :first], x[..., -last:]))
        return concatenate([repeat(before, width[0], -1), x, repeat(after, width[1], -1)], -1)
    if mode == "linear_ramp":  # the edge fades out as the end value fades in
        fading, rising = np.pad(np.ones(n, x.dtype), width, mode), np.pad(np.zeros(n, x.dtype), width, mode, **settings)
        return _copied(x, width, "edge") * fading + rising
    period = n - (mode == "reflect")
    while period and max(width):  # an odd reflection is the even one, turned upside down about the edge
        part = tuple(min(side, (x.shape[-1] - n + period) // period * period) for side in width)
        x, width = 2 * _copied(x, part, "edge") - _copied(x, part, mode), np.subtract(width, part).tolist()
    return _copied(x, width, "edge") if max(width) else x


def _copied(x: Value, width: Value, mode: str) -> Value:
    return pad_(x, pad_width=(*[(0, 0)] * (x.ndim - 1), tuple(width)), mode=mode)


_STATISTICS: dict[str, Callable[..., Value]] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": median}


# A kernel


@kernel_of(rules.index, lambda draw: [([draw(12, 10)], {"key": key}) for key in (np.array([1, 1]), 2, (..., [0, 0]))])
def _index(x: Value, key: Value) -> Result:
    """Touch only the entries that were read, or `x[t]` in a loop would cost a whole array of zeros each time."""
    return x.take(key, axis=0) if reads_rows(x, key) else x[key], lambda g, position: Terms(x, entries=(key, g))
