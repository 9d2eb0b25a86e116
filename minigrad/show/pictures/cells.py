"""Which cells of a tensor to show when there is no room for all of them, and how each reads."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...core import Value
from ..formula import Labels, number, shape
from .palette import shade

_LONG = 512  # the first few cells of a longer axis would say nothing, so its largest are shown


def softmax(scores: Value) -> Value:
    with np.errstate(all="ignore"):
        powers = np.exp(np.asarray(scores, float) - np.max(scores))
        return powers / powers.sum()


def extent(sizes: tuple[int, ...]) -> str:
    return shape(sizes) if len(sizes) > 1 else f"{sizes[0]:,} {'entry' if sizes == (1,) else 'entries'}"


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
    sparse = 0 < len(touched) <= (count / 2 if worded or count > _LONG else min(room, count / 2))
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
    shape: tuple[int, ...]  # of the whole tensor

    @staticmethod
    def onto(t: Value, labels: Labels, grad: Value, rows: int, columns: int, upright: bool = True) -> Window | None:
        """At most so many rows and columns of t, if it is an array. Its gradient, if any, tells which matter."""
        if not (np.ndim(t) and np.size(t)):
            return None
        words = labels or {}
        values, grad = _matrix(t), None if grad is None else _matrix(grad)
        upright = t.ndim == 1 and (upright or bool(words) or t.size > _LONG)

        def label(axes: range, flat: int) -> str:
            index = np.unravel_index(flat, [t.shape[axis] for axis in axes]) if axes else ()
            return ", ".join(str(words[axis][int(i)] if axis in words else i) for axis, i in zip(axes, index))

        def axis(axes: range, values: Value, grad: Value, room: int) -> Axis:
            worded = any(axis in words for axis in axes)
            picked = _pick(values, grad, room, worded)
            telling = worded or len(axes) > 1 or picked != list(range(len(picked)))
            return Axis(picked, [label(axes, i) for i in picked], telling)

        leading, last = range(t.ndim)[:-1], range(t.ndim)[-1:]
        down = axis(leading, values, grad, rows)
        across = axis(last, values.T, None if grad is None else grad.T, rows if upright else columns)
        return Window(across, down, True, t.shape) if upright else Window(down, across, False, t.shape)

    @property
    def size(self) -> int:
        return len(self.rows.picked) * len(self.columns.picked)

    @property
    def whole(self) -> bool:
        return self.size == math.prod(self.shape)

    @property
    def extent(self) -> str:
        """The tensor's shape, and how much of it shows."""
        part = f"{len(self.rows.picked)}×{len(self.columns.picked)}" if len(self.shape) > 1 else self.size
        return extent(self.shape) if self.whole else f"{part} of {extent(self.shape)}"

    def turned(self) -> Window:
        """The same cells of the transpose."""
        return Window(self.columns, self.rows, len(self.shape) == 1 and not self.upright, self.shape[::-1])

    @staticmethod
    def crossing(down: Window, across: Window) -> Window:
        """The cells of a matrix that go with those shown of two upright vectors."""
        return Window(down.rows, across.rows, False, down.shape + across.shape)

    def indices(self) -> list[tuple[int, ...]]:
        """Each cell's index in the tensor, row by row."""
        stride = 1 if self.upright else self.shape[-1]
        places = [row * stride + column for row in self.rows.picked for column in self.columns.picked]
        return [tuple(map(int, np.unravel_index(place, self.shape))) for place in places]

    def read(self, array: Value, digits: int) -> list[tuple[str, str]]:
        """Each cell's number and colour, row by row."""
        matrix = _matrix(array).T if self.upright else _matrix(array)
        entries = matrix[np.ix_(self.rows.picked, self.columns.picked)].ravel().tolist()
        largest = max((abs(x) for x in entries if math.isfinite(x)), default=0)
        return [(number(x, digits), shade(x, largest)) for x in entries]
