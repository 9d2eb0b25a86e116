"""One entry of a matrix formula, opened into the scalar products that add up to it."""

import operator

import numpy as np

from ...functions import ops
from .symbols import Symbol, call, constant, guarded, values

Index = tuple[int, ...]
_MOVES = {
    *(operator.getitem, np.reshape, np.transpose, np.matrix_transpose, np.expand_dims, np.broadcast_to),
    *(ops.reshape, ops.transpose, ops.squeeze, ops.expand_dims, ops.broadcast_to),
}


def products(x: Symbol, at: Index) -> list[Symbol]:
    """Scalar formulas whose sum is x[at]. Only the last summation is opened, or their number would multiply."""
    if x.head in _MOVES:
        return products(*_source(x, at))
    if x.head is np.matmul:
        return _row_times_column(x.args[0], x.args[1], at)
    if x.head is ops.scatter_add:
        landed = _numbered(x.shape)[values(x.kwargs["key"])] == _numbered(x.shape)[at]
    elif x.head is np.sum and len(x.args) == 1:
        totals = np.sum(x.args[0].value, axis=x.kwargs.get("axis"), keepdims=True)
        landed = np.broadcast_to(_numbered(totals.shape), x.args[0].shape) == _numbered(x.shape)[at]
    else:
        return [entry(x, at)]
    return [entry(x.args[0], tuple(place.tolist())) for place in np.argwhere(landed)]


def entry(x: Symbol, at: Index) -> Symbol:
    """x[at], with the index moved inwards as far as it will go: (a ⊙ b)[2] is a[2]·b[2]."""
    if not x.ndim:
        return x
    if x.head == "constant":
        return constant(x.value[at])
    if x.head in _MOVES:
        return entry(*_source(x, at))
    if x.head is np.outer and all(np.ndim(values(arg)) == 1 for arg in x.args):
        return call(np.multiply, *(entry(constant(arg), (i,)) for arg, i in zip(x.args, at)))
    if x.head in (np.where, guarded) or (isinstance(x.head, np.ufunc) and x.head.signature is None):
        args = [entry(arg, _aligned(at, arg.shape)) for arg in map(constant, x.args)]
        return call(x.head, *args)
    return x[at]


def _numbered(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def _source(x: Symbol, at: Index) -> tuple[Symbol, Index]:
    """Where a moved entry came from, found by moving the entries' own numbers the same way."""
    inner = constant(x.args[0])
    origin = x.head(_numbered(inner.shape), *values(x.args[1:]), **values(x.kwargs))[at]
    return inner, tuple(int(i) for i in np.unravel_index(origin, inner.shape))


def _aligned(at: Index, shape: tuple[int, ...]) -> Index:
    """The entry of an array of this shape that broadcasting puts at `at`."""
    return tuple(0 if n == 1 else i for i, n in zip(at[len(at) - len(shape) :], shape))


def _row_times_column(A: Symbol, B: Symbol, at: Index) -> list[Symbol]:
    at, column = (at[:-1], at[-1:]) if B.ndim > 1 else (at, ())
    batch, row = (at[:-1], at[-1:]) if A.ndim > 1 else (at, ())
    a, b = _aligned(batch, A.shape[:-2]), _aligned(batch, B.shape[:-2])
    return [call(np.multiply, entry(A, (*a, *row, k)), entry(B, (*b, k, *column))) for k in range(A.shape[-1])]
