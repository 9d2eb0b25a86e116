"""Joining arrays and cutting them up. A part's gradient is its piece of the whole's."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core import Op, Value
from ..core.corners import CHOOSING
from ..core.kernels import Result, kernel_of
from .arguments import as_array
from .shapes import along, atleast_1d, atleast_2d, reshape

__all__ = [
    "append", "array_split", "column_stack", "concatenate", "hsplit", "hstack", "split", "stack", "vsplit", "vstack",
]  # fmt: skip

Cuts = int | Sequence[int]  # the number of parts, or the places to cut at


def _concatenate_rule(g: Value, out: Value, *parts: Value, position: int, axis: int = 0) -> Value:
    start = sum(part.shape[axis] for part in parts[:position])
    return g[along(axis % out.ndim, slice(start, start + parts[position].shape[axis]))]


def _stack_rule(g: Value, out: Value, *parts: Value, position: int, axis: int = 0) -> Value:
    return g[along(axis % out.ndim, position)]


concatenate_ = Op("concatenate", lambda *xs, axis=0: np.concatenate(xs, axis), _concatenate_rule, variadic=True)
stack_ = Op("stack", lambda *xs, axis=0: np.stack(xs, axis), _stack_rule, variadic=True)
CHOOSING.update([concatenate_, stack_])


def concatenate(arrays: Iterable[Value], axis: int | None = 0) -> Value:
    if axis is None:
        return concatenate(reshape(a, -1) for a in arrays)
    return concatenate_(*arrays, axis=axis)


def stack(arrays: Iterable[Value], axis: int = 0) -> Value:
    return stack_(*arrays, axis=axis)


def hstack(tup: Iterable[Value]) -> Value:
    parts = [atleast_1d(x) for x in tup]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(tup: Iterable[Value]) -> Value:
    return concatenate(map(atleast_2d, tup))


def column_stack(tup: Iterable[Value]) -> Value:
    return concatenate((x if x.ndim > 1 else x.reshape(-1, 1) for x in map(as_array, tup)), 1)


def append(arr: Value, values: Value, axis: int | None = None) -> Value:
    return concatenate([arr, values], axis)


def array_split(ary: Value, indices_or_sections: Cuts, axis: int = 0) -> list[Value]:
    ary = as_array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    pieces = np.array_split(np.arange(ary.shape[axis]), indices_or_sections)
    return [ary[along(axis, slice(int(piece[0]), int(piece[-1]) + 1) if piece.size else slice(0))] for piece in pieces]


def split(ary: Value, indices_or_sections: Cuts, axis: int = 0) -> list[Value]:
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split cannot cut {np.shape(ary)[axis]} entries into {len(parts)} equal parts. "
            "Give the number of parts, not their size; array_split allows unequal ones."
        )
    return parts


def hsplit(ary: Value, indices_or_sections: Cuts) -> list[Value]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


def vsplit(ary: Value, indices_or_sections: Cuts) -> list[Value]:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit cuts between rows, so it needs at least 2 axes")
    return split(ary, indices_or_sections)


# Kernels. A rule is handed all n parts on each of its n calls, which would make a long list take n² steps.


@kernel_of(concatenate_, lambda draw: [([draw(12, 10), draw(12, 3), draw(12, 1)], {"axis": -1})])
def _concatenate(*parts: Value, axis: int = 0) -> Result:
    out = np.concatenate(parts, axis)
    starts = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    return out, lambda g, position: g[along(axis % g.ndim, slice(starts[position], starts[position + 1]))]


@kernel_of(stack_, lambda draw: [([draw(12, 10), draw(12, 10)], {"axis": axis}) for axis in (0, -1)])
def _stack(*parts: Value, axis: int = 0) -> Result:
    return np.stack(parts, axis), lambda g, position: g[along(axis % g.ndim, position)]
