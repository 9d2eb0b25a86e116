"""Quicker arithmetic for the ops that training spends its time in. guard.Shortcut says what these functions take."""

import functools
import itertools
from typing import Any

import numpy as np

from ..core import Tensor, Value
from ..core.rules import rows
from ..functions import ops
from ..functions.losses import reduce_losses
from ..functions.shapes import along
from .guard import Shortcut

_ones = functools.lru_cache(np.ones)  # a product with ones is quicker than a sum


class Saved(dict[str, Any]):
    """A forward shortcut's result, with work that its backward one needs. It is kept as the node's params."""

    __slots__ = ("result", "work")

    def __init__(self, result: Value, work: Any):
        self.result, self.work = result, work


def sum_of_products(pairs: list[tuple[Value, Value]]) -> Value:
    """The sum of Gᵀ X over the pairs (G, X), as one product: a weight's terms from all time steps at once."""
    G, X = pairs[0] if len(pairs) == 1 else map(np.concatenate, zip(*pairs))
    return _dot(G.T, X)


def _dot(A: Value, B: Value) -> Value:
    return A.dot(B) if len(A) * B.size < 1e6 else A @ B  # dot starts sooner, but zeroes its result first


def _times_matrix(x: Value, B: Value) -> Value:
    """x @ B as one product. Given a stack of matrices, NumPy would compute many small ones."""
    if x.ndim != 2:
        return _times_matrix(rows(x), B).reshape(*x.shape[:-1], B.shape[1])
    if B.size >= 16_384 and len(x) <= 64 and not B.flags.c_contiguous:  # OpenBLAS is slow at a few rows times W.T
        return _dot(B.T, x.T).T.copy()
    return _dot(x, B)


def column_sums(x: Value) -> Value:
    X = x if x.ndim == 2 else rows(x)
    return _ones(len(X), X.dtype).dot(X)


def _added(total: Value, term: Value) -> Value:
    if total is None:
        return term
    total += term
    return total


def _index(x: Value, key: Value) -> Value:
    return x.take(key, axis=0) if _reads_rows(x, key) and x.flags.c_contiguous else None


def _index_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    """Touch only the entries that were read, or `x[t]` in a loop would cost a whole array of zeros each time."""
    (x,), key = node._operands, node.params["key"]
    if total is None:
        total = np.zeros(x.shape, x.dtype)
    if _reads_rows(x, key) and total.flags.c_contiguous:  # np.add.at is many times faster in one dimension
        cells = np.add.outer(key * np.intp(x.shape[1]), np.arange(x.shape[1]))
        np.add.at(total.ravel(), cells.ravel(), g.ravel())
    elif type(key) in (int, slice) or all(map(_never_repeats, key if type(key) is tuple else (key,))):
        total[key] += g
    else:
        np.add.at(total, key, g)
    return total


def _reads_rows(x: Value, key: Value) -> bool:
    return type(key) is np.ndarray and key.dtype.kind == "i" and x.ndim == 2  # of an embedding table


def _never_repeats(key: Value) -> bool:
    return isinstance(key, int | slice) or np.ndim(key) == 0 or np.asarray(key).dtype == bool


def _linear(x: Value, W: Value, b: Value = None) -> Value:
    out = _times_matrix(x, W.T)
    if b is not None:
        out += b
    return out


def _linear_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    if position == 0:
        return _added(total, _times_matrix(g, node._operands[1]))
    if position == 1:
        return (g, node._operands[0]) if g.ndim == 2 else (rows(g), rows(node._operands[0]))
    return _added(total, column_sums(g)) if node._operands[2].ndim == 1 else None


def _matmul(A: Value, B: Value) -> Value:
    return _times_matrix(A, B) if A.ndim >= 2 == B.ndim and A.shape[-1] == len(B) else None


def _matmul_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    A, B = node._operands
    if A.ndim < 2 or B.ndim != 2:
        return None
    if position == 0:
        return _added(total, _times_matrix(g, B.T))
    if B.flags.c_contiguous:
        return rows(A), rows(g)
    return _added(total, _dot(rows(g).T, rows(A)).T)  # B is some W.T, so lay its gradient out as W is


def _tanh_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    """One temporary array in place of three."""
    term = node._data * node._data
    np.subtract(1, term, term)
    term *= g
    return _added(total, term)


def _sigmoid(x: Value) -> Value:
    """One exponential in place of two, where it cannot overflow."""
    return 1 / (1 + np.exp(-x)) if x.size > 1000 and x.min() > -80 else None


def _is_small_power(b: Value) -> bool:
    return not b.ndim and b in (2, 3, 4)


def _power(a: Value, b: Value) -> Value:
    """A few products take far less time than pow(), above all for negative numbers."""
    return functools.reduce(np.multiply, [a] * int(b)) if a.ndim and _is_small_power(b) else None


def _power_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    a, b = node._operands
    if position == 1 or not _is_small_power(b):
        return None
    term = g * b
    for _ in range(int(b) - 1):
        term *= a
    return _added(total, term)


def _cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Value:
    """Exponentiate once, and make one batch × V array in all: the exponentials turn into the gradient."""
    Z = rows(z)
    count, V = Z.shape
    cells = np.arange(0, Z.size, V) + targets.astype(np.intp, copy=False).ravel()  # their places in the flattened Z
    with np.errstate(over="ignore"):
        unused = [np.exp(Z)]
        sums, chosen = unused[0].dot(_ones(V, Z.dtype)), unused[0].take(cells)
    # Subtracting each row's peak takes two more passes, and only logits far from 0 need it.
    if not (count and sums[sums.argmax()] < 1e25 and chosen[chosen.argmin()] > 1e-12):
        return None
    loss = reduce_losses(np.log(sums / chosen).reshape(targets.shape), reduction)
    return Saved(loss, (unused, cells, chosen, sums))


def _cross_entropy_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    if type(node.params) is not Saved:
        return None
    z, (unused, cells, chosen, sums) = node._operands[0], node.params.work
    weights = g.ravel() if g.ndim else g / len(sums) if node.params.get("reduction", "mean") == "mean" else g
    sizes = abs(weights)
    if not (1e-12 < sizes < 1e12 if sizes.ndim == 0 else 1e-12 < sizes.min() <= sizes.max() < 1e12):
        return None  # divided by the sums, they could leave float32's range
    term = unused.pop() if unused else np.exp(rows(z))  # a second backward() finds them spent
    term.put(cells, chosen - sums)
    term *= (weights / sums)[:, None]
    return _added(total, term.reshape(z.shape))


def _concatenate(*parts: Value, axis: int = 0) -> Value:
    """A rule is handed all n inputs on each of its n calls; finding the pieces once keeps long lists linear."""
    out = np.concatenate(parts, axis)
    return Saved(out, list(itertools.accumulate((part.shape[axis] for part in parts), initial=0)))


def _concatenate_backward(g: Value, node: Tensor, position: int, total: Value) -> Value:
    if type(node.params) is not Saved:
        return None
    return _piece(g, node, slice(*node.params.work[position : position + 2]), total)


def _piece(g: Value, node: Tensor, key: int | slice, total: Value) -> Value:
    axis = node.params.get("axis", 0)
    piece = g[along(axis % g.ndim, key) if axis else key]
    return piece.copy() if total is None else _added(total, piece)


_ALL = [
    Shortcut(ops.index, "e630501f", _index, _index_backward),
    Shortcut(ops.linear, "f9471232", _linear, _linear_backward),
    Shortcut(ops.matmul, "5be63327", _matmul, _matmul_backward),
    Shortcut(ops.tanh, "523d8ff2", None, _tanh_backward),
    Shortcut(ops.sigmoid, "d8dd2491", _sigmoid),
    Shortcut(ops.power, "2de4c966", _power, _power_backward),
    Shortcut(ops.cross_entropy, "9d4c156b", _cross_entropy, _cross_entropy_backward),
    Shortcut(ops.concatenate, "54cf5c78", _concatenate, _concatenate_backward),
    Shortcut(ops.stack, "bcf86bc4", None, _piece),
    Shortcut(ops.reshape, "c21a0116", lambda x, shape: x.reshape(shape)),  # quicker than np.reshape
]
SHORTCUTS = {shortcut.op: shortcut for shortcut in _ALL}
