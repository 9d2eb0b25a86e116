"""The diagonals and triangles of a matrix. `k` or `offset` counts diagonals up from the main one."""

import numpy as np

from ..core import Op, Value
from ..core.corners import CHOOSING
from .arguments import as_array
from .shapes import moveaxis

__all__ = ["diag", "diagonal", "trace", "tril", "triu"]

tril_ = Op("tril", np.tril, lambda g, out, A, **k: np.tril(g, **k))
triu_ = Op("triu", np.triu, lambda g, out, A, **k: np.triu(g, **k))
diag_ = Op("diag", np.diag, lambda g, out, v, **k: np.diag(g, **k))  # of a vector or a square matrix
trace_ = Op("trace", np.trace, lambda g, out, A, offset=0: g * np.eye(len(A), A.shape[1], offset))  # of one matrix
CHOOSING.update([tril_, triu_, diag_, trace_])


def tril(m: Value, k: int = 0) -> Value:
    return tril_(m, k=k) if k else tril_(m)


def triu(m: Value, k: int = 0) -> Value:
    return triu_(m, k=k) if k else triu_(m)


def diag(v: Value, k: int = 0) -> Value:
    v = as_array(v)
    if v.ndim == 2 and (v.shape[0] != v.shape[1] or abs(k) > len(v)):
        return diagonal(v, k)
    return diag_(v, k=k) if k else diag_(v)


def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    a, offset = as_array(a), int(offset)
    steps = np.arange(np.diagonal(np.broadcast_to(0, a.shape), offset, axis1, axis2).shape[-1])
    if (axis1 % a.ndim, axis2 % a.ndim) != (a.ndim - 2, a.ndim - 1):
        a = moveaxis(a, (axis1, axis2), (-2, -1))
    return a[..., steps + max(-offset, 0), steps + max(offset, 0)]


def trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    if (np.ndim(a), axis1, axis2) == (2, 0, 1):
        return trace_(a, offset=offset) if offset else trace_(a)
    return np.sum(diagonal(a, offset, axis1, axis2), -1)
