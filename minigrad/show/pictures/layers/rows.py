"""An array as rows: one vector for each example or position, whichever axis the user's code keeps its entries on."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....core import Tensor, Value


class Piece(NamedTuple):
    """A stretch of one row of a tensor; with no tensor, of zeros."""

    tensor: Tensor | None
    row: int
    start: int
    stop: int


def run(t: Tensor, inputs: Sequence[Value]) -> Value:
    """The op that made t, on other inputs."""
    return t.op.forward(*inputs, **t.params) if t.op else t.data


def marked(rows: Value) -> list[int]:
    """The numbers of the rows that hold a NaN."""
    return [int(i) for i in np.flatnonzero(np.isnan(rows).any(axis=1))]


class Rows:
    def __init__(self) -> None:
        self.axes: dict[Tensor, int | None] = {}  # None where each number is a row of its own, as in X @ w
        self._origins: dict[Tensor, Value] = {}
        self._owners: list[Tensor] = []  # their entries are numbered in one sequence, row by row,
        self._firsts = [1]  # and these are their first numbers

    def width(self, t: Tensor) -> int:
        axis = self.axes.get(t, -1)
        return t.shape[axis] if t.ndim and axis is not None else 1

    def count(self, t: Tensor) -> int:
        return int(t.size) // max(1, self.width(t))

    def of(self, t: Tensor, array: Value = None) -> Value:
        """The tensor's values, or another array of its shape, as a matrix of rows."""
        array, axis = np.asarray(t.data if array is None else array), self.axes.get(t, -1)
        return (np.moveaxis(array, axis, -1) if t.ndim and axis is not None else array).reshape(-1, self.width(t))

    def shaped(self, t: Tensor, rows: Value) -> Value:
        """The reverse of `of`."""
        array = np.empty(t.size, rows.dtype)
        array[self.of(t, np.arange(t.size).reshape(t.shape))] = rows
        return array.reshape(t.shape)[()]

    def only(self, t: Tensor, row: int, values: Value) -> Value:
        """An array of t's shape with these values in one row, and 0 in the others."""
        rows = np.zeros_like(self.of(t), float)
        rows[row] = values
        return self.shaped(t, rows)

    def position(self, t: Tensor, row: int, among: Sequence[int]) -> int:
        """A row's number, from 1, along the one axis in which these rows differ."""
        sizes = t.shape if (axis := self.axes.get(t, -1)) is None else tuple(np.delete(t.shape, axis))
        places = [index for index in np.unravel_index([row, *among], sizes) if len(set(index[1:])) > 1]
        return 1 + (int(places[0][0]) if len(places) == 1 else row)

    def find_axis(self, t: Tensor, inputs: Sequence[Value]) -> None:
        """Run t's op on arrays that change only along a row, and see along which axis the result changes."""
        result = np.asarray(run(t, inputs))
        changes = [np.count_nonzero(np.diff(result, axis=axis)) for axis in range(result.ndim)]
        self.axes[t] = max(range(t.ndim), key=lambda axis: (changes[axis], axis)) if any(changes) else None

    def ramp(self, t: Tensor) -> Value:
        """1, 2, 3, … along each row."""
        return self.shaped(t, np.tile(np.arange(1.0, self.width(t) + 1), (self.count(t), 1)))

    def origins(self, t: Tensor, rearranges: Callable[[Tensor], bool]) -> Value:
        """For each entry, a number that says of which entry it is a copy; 0 for padding."""
        if t not in self._origins:
            if rearranges(t):
                self._origins[t] = run(t, [self.origins(x, rearranges) for x in t.inputs])
            elif not t.op and t not in self.axes and not t.data.any():
                self._origins[t] = np.zeros(t.shape)
            else:
                numbers = self._firsts[-1] + np.arange(float(t.size))
                self._origins[t] = self.shaped(t, numbers.reshape(-1, self.width(t)))
                self._owners.append(t)
                self._firsts.append(self._firsts[-1] + t.size)
        return self._origins[t]

    def pieces(self, origins: Value) -> Iterator[Piece]:
        """What stands end to end in a row with these origins."""
        numbers, at = np.ravel(origins).astype(int), 0
        while at < len(numbers):
            owner, row, start, expected = None, 0, 0, np.zeros(len(numbers) - at)
            if (first := numbers[at]) > 0:
                index = bisect_right(self._firsts, first) - 1
                owner = self._owners[index]
                row, start = divmod(int(first - self._firsts[index]), self.width(owner))
                expected = first + np.arange(min(self.width(owner) - start, len(expected)))
            length = max(1, int(np.cumprod(numbers[at : at + len(expected)] == expected).sum()))
            yield Piece(owner, row, start, start + length)
            at += length
