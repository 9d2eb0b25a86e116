"""Quicker routes through the hot ops, for plain arrays. Nothing here is needed to understand the engine.

A fast path is `(*inputs, **params) -> (out, pullback)`. `pullback(g, position, total)` adds one input's share to
`total`, in place, or starts that total when it is None. Property tests hold each equal to its op's rule, which
still serves higher derivatives and explanations.
"""

import itertools
from collections.abc import Callable

import numpy as np

from . import kernels, ops
from .op import Value

Path = tuple[Value, Callable[[Value, int, Value], Value] | None]


def _added(total: Value, share: Value) -> Value:
    if total is None:
        return share
    total += share
    return total


def index(x: Value, key: Value) -> Path:
    """Touch only the entries that were read, or `x[t]` in a loop would cost a whole array of zeros each time."""

    def pullback(g: Value, position: int, total: Value) -> Value:
        if total is None:
            total = np.zeros(x.shape, x.dtype)
        parts = key if isinstance(key, tuple) else (key,)
        if all(np.ndim(part) == 0 or np.asarray(part).dtype == bool for part in parts):
            total[key] += g  # no entry was read twice
        elif isinstance(key, np.ndarray) and x.ndim == 2 and total.flags.c_contiguous:
            width = x.shape[1]  # rows of a table; np.add.at is many times faster in one dimension
            cells = key.astype(np.intp).reshape(-1, 1) * width + np.arange(width)
            np.add.at(total.reshape(-1), cells.reshape(-1), g.reshape(-1))
        else:
            np.add.at(total, key, g)
        return total

    return x[key], pullback if x.ndim else None


def linear(x: Value, W: Value, b: Value = None) -> Path:
    """One matrix product whatever the batch's shape, with the bias added in place."""
    X = kernels.rows(x)
    out = X @ W.T
    if b is not None:
        out += b

    def pullback(g: Value, position: int, total: Value) -> Value:
        G = kernels.rows(g)
        if position == 0:
            return _added(total, (G @ W).reshape(x.shape))
        return _added(total, G.T @ X if position == 1 else np.ones(len(G), G.dtype) @ G)

    return out.reshape(*x.shape[:-1], len(W)), pullback


def cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Path:
    """Exponentiate once, and make one batch × V array in all: the exponentials turn into the gradient."""
    Z = kernels.rows(z)
    picked = np.arange(len(Z)), targets.reshape(-1)
    peaks = Z.max(axis=1, keepdims=True)

    def exponentials() -> Value:
        shifted = Z - peaks
        return np.exp(shifted, out=shifted)

    unused = [exponentials()]
    sums = unused[0] @ np.ones(Z.shape[1], Z.dtype)
    losses = np.log(sums) - (Z[picked] - peaks[:, 0])

    def pullback(g: Value, position: int, total: Value) -> Value:
        weights = g.reshape(-1) / (max(len(Z), 1) if reduction == "mean" else 1)
        share = unused.pop() if unused else exponentials()  # a second backward() finds them spent
        share *= (weights / sums)[:, None]
        share[picked] -= weights
        return _added(total, share.reshape(z.shape))

    return kernels.reduce_losses(losses.reshape(targets.shape), reduction), pullback


def _pieces(out: Value, axis: int, keys: list[int] | list[slice]) -> Path:
    """A rule is handed all n inputs on each of its n calls; finding the pieces once keeps long lists linear."""

    def pullback(g: Value, position: int, total: Value) -> Value:
        piece = g[kernels.along(axis % g.ndim, keys[position])]
        return piece.copy() if total is None else _added(total, piece)

    return out, pullback


def stack(*parts: Value, axis: int = 0) -> Path:
    return _pieces(np.stack(parts, axis), axis, list(range(len(parts))))


def concatenate(*parts: Value, axis: int = 0) -> Path:
    out = np.concatenate(parts, axis)
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return _pieces(out, axis, [slice(*pair) for pair in itertools.pairwise(edges)])


ops.index.fast = index
ops.linear.fast = linear
ops.cross_entropy.fast = cross_entropy
ops.stack.fast = stack
ops.concatenate.fast = concatenate
