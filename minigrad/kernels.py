"""The forward functions that NumPy lacks, written so that nothing overflows.

Each uses NumPy and its neighbours here alone, because `explain(...).code` copies them into its programs.
"""

import math

import numpy as np

from .op import Value


def sigmoid(x: Value) -> Value:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def softmax(z: Value, axis: Value = -1) -> Value:
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return e / np.sum(e, axis=axis, keepdims=True)


def log_softmax(z: Value, axis: Value = -1) -> Value:
    shifted = z - np.max(z, axis=axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def logsumexp(x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    peak = np.nan_to_num(np.max(x, axis=axis, keepdims=True), posinf=0, neginf=0)
    with np.errstate(divide="ignore"):  # entries that are all −inf rightly give −inf
        total = peak + np.log(np.sum(np.exp(x - peak), axis=axis, keepdims=True))
    return total if keepdims else np.squeeze(total, axis)


def one_hot(targets: Value, size: int) -> Value:
    return np.expand_dims(targets, -1) == np.arange(size)


def cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Value:
    losses = -np.take_along_axis(log_softmax(z), np.expand_dims(targets, -1), axis=-1)[..., 0]
    return reduce_losses(losses, reduction)


def reduce_losses(losses: Value, reduction: str) -> Value:
    if reduction == "none":
        return losses
    return losses.sum() / (max(losses.size, 1) if reduction == "mean" else 1)


def scatter_add(x: Value, key: Value, shape: tuple[int, ...]) -> Value:
    """Zeros of that shape, with x added at `key`. Unlike `total[key] += x`, repeated places add up."""
    total = np.zeros(shape, np.result_type(x))
    np.add.at(total, key, x)
    return total


def rows(x: Value) -> Value:
    """All batch axes as one: (B, T, d) becomes (B·T, d)."""
    return x if x.ndim == 2 else np.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def along(axis: int, key: int | slice) -> tuple[int | slice, ...]:
    """The index that applies `key` to one axis."""
    return (*[slice(None)] * axis, key)
