"""Terms of a gradient that kernels leave until all have arrived, and the products that kernels share."""

from __future__ import annotations

import functools

import numpy as np

from ..core import Value
from ..core.backward import Postponed
from ..core.rules import rows

Pair = tuple[Value, Value]
ones = functools.lru_cache(np.ones)  # a product with ones is quicker than a sum


class Terms(Postponed):
    """A sum that has the shape of x. Adding to it only lengthens a list.

    An RNN's weight gets a product Gᵀ X from each time step, and one large product is quicker than many small ones.
    A table gets a few entries from each look-up, and needs only one array of zeros for them all.
    """

    def __init__(self, x: Value, *, product: Pair | None = None, entries: Pair | None = None, array: Value = None):
        self.x = x
        self.products = [product] if product else []  # (G, X)
        self.entries = [entries] if entries else []  # (key, g)
        self.arrays = [] if array is None else [array]  # ordinary terms, to be added in place

    def __add__(self, other: Value) -> Terms:
        if isinstance(other, Terms):
            self.products += other.products
            self.entries += other.entries
            self.arrays += other.arrays
        else:
            self.arrays.append(other)
        return self

    __radd__ = __add__

    def total(self) -> Value:
        if self.products:
            G, X = self.products[0] if len(self.products) == 1 else map(np.concatenate, zip(*self.products))
            total = _dot(G.T, X) if self.x.flags.c_contiguous else _dot(X.T, G).T  # if x is W.T, as W is laid out
        else:
            total = self.arrays.pop().copy() if self.arrays else np.zeros(self.x.shape, self.x.dtype)
        for key, g in self.entries:
            _add_at(total, key, g)
        for array in self.arrays:
            total += array
        return total


def _add_at(total: Value, key: Value, g: Value) -> None:
    if reads_rows(total, key):  # np.add.at is many times faster in one dimension
        cells = np.add.outer(key * np.intp(total.shape[1]), np.arange(total.shape[1]))
        np.add.at(total.ravel(), cells.ravel(), g.ravel())
    elif type(key) in (int, slice) or all(map(_never_repeats, key if type(key) is tuple else (key,))):
        total[key] += g
    else:
        np.add.at(total, key, g)


def reads_rows(x: Value, key: Value) -> bool:
    """Whether x[key] is a look-up in an embedding table."""
    return type(key) is np.ndarray and key.dtype.kind == "i" and x.ndim == 2 and x.flags.c_contiguous


def _never_repeats(key: Value) -> bool:
    return isinstance(key, int | slice) or np.ndim(key) == 0 or np.asarray(key).dtype == bool


def times_matrix(x: Value, B: Value) -> Value:
    """x @ B as one product. Given a stack of matrices, NumPy would compute many small ones."""
    if x.ndim != 2:
        return times_matrix(rows(x), B).reshape(*x.shape[:-1], B.shape[1])
    if B.size >= 16_384 and len(x) <= 64 and not B.flags.c_contiguous:  # OpenBLAS is slow at a few rows times W.T
        return _dot(B.T, x.T).T.copy()
    return _dot(x, B)


def _dot(A: Value, B: Value) -> Value:
    return A.dot(B) if len(A) * B.size < 1e6 else A @ B  # dot starts sooner, but zeroes its result first
