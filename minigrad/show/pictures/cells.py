"""Which cells of a tensor to show when there is no room for all of them, and how each reads."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...op import Value
from ...tensor import Tensor
from ..spelling import number
from .palette import shade

_LONG = 100  # the first few cells of a longer axis would say nothing, so its largest are shown


def norm(array: Value) -> float:
    """The Euclidean length, safe from overflow and underflow."""
    largest = float(np.max(np.abs(array), initial=0))
    return largest * float(np.linalg.norm(np.ravel(array) / largest)) if 0 < largest < math.inf else largest


def _matrix(array: Value) -> Value:
    """A vector as one row, and a stack of matrices as one tall matrix."""
    *rows, columns = np.shape(array) or (1,)
    return np.reshape(array, (math.prod(rows), columns))


def _pick(values: Value, grad: Value, room: int, worded: bool) -> list[int]:
    """Rows of a matrix: all that fit, or those that the gradient touched, or the largest, or just the first."""
    count = len(values)
    if count <= room:
        return list(range(count))
    pull = np.zeros(count) if grad is None else np.abs(grad).max(axis=1, initial=0)
    touched = np.argsort(-pull, kind="stable")[: np.count_nonzero(pull)]
    sparse = 0 < len(touched) <= count / 2
    if not (worded or sparse or count > _LONG):
        return list(range(room))
    if sparse and values.shape[1] > 1:
        return sorted(touched[:room].tolist())
    # Among scores for words the highest matter, and elsewhere those furthest from 0.
    height = (values if worded else np.abs(values)).max(axis=1, initial=-np.inf)
    highest = np.argsort(-height, kind="stable")[:room].tolist()
    picked = list(dict.fromkeys(touched[: (room + 1) // 2].tolist() + highest))[:room]
    return sorted(picked, key=lambda i: -height[i]) if worded and values.shape[1] == 1 else sorted(picked)


@dataclass(frozen=True)
class Axis:
    picked: list[int]
    labels: list[str]  # each cell's word, or its index
    telling: bool  # the labels say more than 0, 1, 2, …


@dataclass(frozen=True)
class Window:
    """The cells chosen from one tensor. Its value, gradient and contributions are all seen through the same."""

    rows: Axis
    columns: Axis
    upright: bool  # a vector that stands as a column, beside its labels
    whole: bool

    @staticmethod
    def onto(t: Tensor, grad: Value, rows: int, columns: int) -> Window:
        words = t.labels or {}
        values, grad = _matrix(t.data), None if grad is None else _matrix(grad)
        upright = t.ndim == 1 and (bool(words) or t.size > _LONG)

        def label(axes: range, flat: int) -> str:
            index = np.unravel_index(flat, [t.shape[axis] for axis in axes]) if axes else ()
            return ", ".join(str(words[axis][i] if axis in words else i) for axis, i in zip(axes, index))

        def axis(axes: range, values: Value, grad: Value, room: int) -> Axis:
            worded = any(axis in words for axis in axes)
            picked = _pick(values, grad, room, worded)
            telling = worded or len(axes) > 1 or picked != list(range(len(picked)))
            return Axis(picked, [label(axes, i) for i in picked], telling)

        leading, last = range(t.ndim)[:-1], range(t.ndim)[-1:]
        down = axis(leading, values, grad, rows)
        across = axis(last, values.T, None if grad is None else grad.T, rows if upright else columns)
        whole = len(down.picked) * len(across.picked) == t.size
        return Window(across, down, True, whole) if upright else Window(down, across, False, whole)

    @property
    def size(self) -> int:
        return len(self.rows.picked) * len(self.columns.picked)

    def read(self, array: Value, digits: int) -> list[tuple[str, str]]:
        """Each cell's number and colour, row by row."""
        matrix = _matrix(array).T if self.upright else _matrix(array)
        entries = matrix[np.ix_(self.rows.picked, self.columns.picked)].ravel().tolist()
        largest = max((abs(x) for x in entries if math.isfinite(x)), default=0)
        return [(number(x, digits), shade(x, largest)) for x in entries]
