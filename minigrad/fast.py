"""Quicker routes through the hot ops, for plain arrays. Nothing here is needed to understand the engine.

A fast path is `(*inputs, **params) -> (out, pullback)`. `pullback(g, position, total)` adds one input's share to
`total`, in place; if that is None, it gives a new array or g itself. Property tests hold each equal to its op's rule,
which still serves higher derivatives and explanations.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from . import kernels, ops
from .op import Value

Path = tuple[Value, Callable[[Value, int, Value], Value] | None]
_ones = functools.lru_cache(np.ones)  # a product with ones is quicker than a sum

# glibc hands freed memory back to the system, so each training step would fault in its arrays anew: up to 40 % of its
# time. Once it has seen a block this large freed, it keeps twice as much for reuse. The block is never touched.
np.empty(30 << 20, np.uint8)


def _added(total: Value, share: Value) -> Value:
    if total is None:
        return share
    total += share
    return total


def index(x: Value, key: Value) -> Path:
    """Touch only the entries that were read, or `x[t]` in a loop would cost a whole array of zeros each time."""
    rows = type(key) is np.ndarray and key.dtype.kind == "i" and x.ndim == 2  # of an embedding table

    def pullback(g: Value, position: int, total: Value) -> Value:
        if total is None:
            total = np.zeros(x.shape, x.dtype)
        if rows and total.flags.c_contiguous:  # np.add.at is many times faster in one dimension
            cells = np.add.outer(key * np.intp(x.shape[1]), np.arange(x.shape[1]))
            np.add.at(total.ravel(), cells.ravel(), g.ravel())
        elif type(key) in (int, slice) or all(map(_never_repeats, key if type(key) is tuple else (key,))):
            total[key] += g
        else:
            np.add.at(total, key, g)
        return total

    return x.take(key, axis=0) if rows and x.flags.c_contiguous else x[key], pullback if x.ndim else None


def _never_repeats(key: Value) -> bool:
    return isinstance(key, (int, slice)) or np.ndim(key) == 0 or np.asarray(key).dtype == bool


def reshape(x: Value, shape: tuple[int, ...]) -> Path:
    return x.reshape(shape), None  # np.reshape takes several times as long as the method


def linear(x: Value, W: Value, b: Value = None) -> Path:
    """One matrix product whatever the batch's shape, with b added in place."""
    X = kernels.rows(x)
    product: Value = np.ndarray.dot if len(X) * W.size < 1e6 else np.matmul  # dot starts sooner, but zeroes its result
    out = product(X, W.T) if X is x else product(X, W.T).reshape(*x.shape[:-1], len(W))
    if b is not None:
        out += b

    def pullback(g: Value, position: int, total: Value) -> Value:
        G = g if X is x else kernels.rows(g)
        if position == 0:
            return _added(total, product(G, W) if X is x else product(G, W).reshape(x.shape))
        if position == 1:
            return _added(total, product(G.T, X))
        return _added(total, _ones(len(G), G.dtype).dot(G) if b.ndim == 1 else g)

    return out, pullback


def tanh(x: Value) -> Path:
    """One temporary array in place of three."""
    out = np.tanh(x)

    def pullback(g: Value, position: int, total: Value) -> Value:
        share = out * out
        np.subtract(1, share, share)
        share *= g
        return _added(total, share)

    return out, pullback if x.ndim else None


def cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Path:
    """Exponentiate once, and make one batch × V array in all: the exponentials turn into the gradient."""
    Z = kernels.rows(z)
    count, V = Z.shape
    cells = np.arange(0, Z.size, V) + targets.astype(np.intp, copy=False).ravel()  # their places in the flattened Z
    with np.errstate(over="ignore"):
        unused = [np.exp(Z)]
        sums, chosen = unused[0].dot(_ones(V, Z.dtype)), unused[0].take(cells)
    # Subtracting each row's peak takes two more passes, and only logits far from 0 need it.
    if not (count and sums[sums.argmax()] < 1e25 and chosen[chosen.argmin()] > 1e-12):
        return kernels.cross_entropy(z, targets, reduction), None

    def pullback(g: Value, position: int, total: Value) -> Value:
        weights = g / count if reduction == "mean" else g.ravel()
        share = unused.pop() if unused else np.exp(Z)  # a second backward() finds them spent
        share.put(cells, chosen - sums)
        share *= (weights / sums)[:, None]
        return _added(total, share.reshape(z.shape))

    return kernels.reduce_losses(np.log(sums / chosen).reshape(targets.shape), reduction), pullback


def _pieces(out: Value, axis: int, keys: list[int] | list[slice]) -> Path:
    """A rule is handed all n inputs on each of its n calls; finding the pieces once keeps long lists linear."""

    def pullback(g: Value, position: int, total: Value) -> Value:
        piece = g[kernels.along(axis % g.ndim, keys[position]) if axis else keys[position]]
        return piece.copy() if total is None else _added(total, piece)

    return out, pullback


def stack(*parts: Value, axis: int = 0) -> Path:
    return _pieces(np.stack(parts, axis), axis, list(range(len(parts))))


def concatenate(*parts: Value, axis: int = 0) -> Path:
    out = np.concatenate(parts, axis)
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return _pieces(out, axis, [slice(*pair) for pair in itertools.pairwise(edges)])


ops.index.fast = index
ops.reshape.fast = reshape
ops.linear.fast = linear
ops.tanh.fast = tanh
ops.cross_entropy.fast = cross_entropy
ops.stack.fast = stack
ops.concatenate.fast = concatenate
