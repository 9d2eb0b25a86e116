"""The ops that take settings, under NumPy's signatures. On tensors they give tensors; on arrays, arrays."""

import operator
from collections.abc import Iterable, Sequence

import numpy as np

from . import ops
from .errors import describe
from .op import Traced, Value

Axis = int | tuple[int, ...] | None
Shape = int | Sequence[int]


def _array(x: Value) -> Value:
    return x if isinstance(x, Traced) else np.asarray(x)


def sizes(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, tuple) else np.ravel(shape)))


def out_of_range(ids: Value, count: int) -> Value:
    """The ids that are not in 0 … count − 1. Read as unsigned, a negative one is huge, so one test finds both."""
    return ids[ids.astype(np.uint64) >= count]


def sum(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return ops.sum_(a, axis=axis, keepdims=keepdims)


def mean(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return ops.mean(a, axis=axis, keepdims=keepdims)


def max(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return ops.max_(a, axis=axis, keepdims=keepdims)


def min(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return ops.min_(a, axis=axis, keepdims=keepdims)


def logsumexp(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return ops.logsumexp(a, axis=axis, keepdims=keepdims)


def softmax(z: Value, axis: Axis = -1) -> Value:
    return ops.softmax(z, axis=axis)


def log_softmax(z: Value, axis: Axis = -1) -> Value:
    return ops.log_softmax(z, axis=axis)


def clip(a: Value, min: Value = None, max: Value = None) -> Value:
    return ops.clip(a, -np.inf if min is None else min, np.inf if max is None else max)


def reshape(a: Value, shape: Shape) -> Value:
    return ops.reshape(a, shape=sizes(shape))


def broadcast_to(a: Value, shape: Shape) -> Value:
    return ops.broadcast_to(a, shape=sizes(shape))


def squeeze(a: Value, axis: Axis = None) -> Value:
    return ops.squeeze(a, axis=axis)


def expand_dims(a: Value, axis: int | tuple[int, ...]) -> Value:
    return ops.expand_dims(a, axis=axis)


def transpose(a: Value, axes: Shape | None = None) -> Value:
    return ops.transpose(a, axes=None if axes is None else sizes(axes))


def swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    axes = list(range(np.ndim(a)))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(a, axes)


def concatenate(arrays: Iterable[Value], axis: int | None = 0) -> Value:
    if axis is None:
        return concatenate(reshape(a, -1) for a in arrays)
    return ops.concatenate(*arrays, axis=axis)


def stack(arrays: Iterable[Value], axis: int = 0) -> Value:
    return ops.stack(*arrays, axis=axis)


def outer(a: Value, b: Value) -> Value:
    return ops.outer(*(x if np.ndim(x) == 1 else reshape(x, -1) for x in (a, b)))


def dot(a: Value, b: Value) -> Value:
    a, b = _array(a), _array(b)
    if not a.ndim or not b.ndim:
        return a * b
    if b.ndim <= 2:
        return a @ b
    columns = transpose(b, (-2, *range(b.ndim - 2), -1))  # NumPy sums over b's second-last axis
    return reshape(a @ reshape(columns, (b.shape[-2], -1)), a.shape[:-1] + columns.shape[1:])


def linear(x: Value, W: Value, b: Value = None) -> Value:
    """x Wᵀ + b, for W of shape (outputs, inputs) and any batch of x. b is one row, or has a row for each of x's."""
    x, W = _array(x), _array(W)
    if len(shape := W.shape) != 2 or (batch := x.shape)[-1:] != shape[1:]:
        raise ValueError(
            f"linear cannot take {describe(x)} with {describe(W)}: the weights are outputs × inputs, "
            "and the input's last size must equal their number of inputs"
        )
    if b is not None and (given := _array(b).shape) != shape[:1] and given != batch[:-1] + shape[:1]:
        raise ValueError(f"linear needs a bias of shape {shape[:1]}, not {given}; or one such row for each input")
    return ops.linear(x, W) if b is None else ops.linear(x, W, b)


def mse(prediction: Value, target: Value) -> Value:
    """The mean squared error. It does not broadcast, which would compare each prediction with every target."""
    prediction, target = _array(prediction), _array(target)
    if prediction.shape != target.shape:
        raise ValueError(
            f"mse needs two equal shapes, but the prediction has {prediction.shape} and the target "
            f"{target.shape}. Reshape one of them, with prediction.reshape({target.shape}) for example."
        )
    return ops.mse(prediction, target)


def cross_entropy(logits: Value, targets: Value, mask: Value = None, reduction: str = "mean") -> Value:
    """−log softmax(logits)[target], with classes on the last axis. Positions where `mask` is 0 do not count."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if isinstance(targets, Traced):
        raise TypeError("cross_entropy's targets are class numbers: pass plain integers, not a Tensor")
    logits, targets = _array(logits), np.asarray(targets)
    if not logits.ndim or targets.shape != logits.shape[:-1] or targets.dtype.kind not in "iu":
        raise ValueError(
            f"cross_entropy needs one integer target for each row of logits: {describe(logits)} needs "
            f"shape {logits.shape[:-1]}, and got {targets.dtype} of shape {targets.shape}"
        )
    if mask is not None:
        mask = np.asarray(mask)
        if mask.shape != targets.shape or not np.array_equal(mask, mask != 0):
            raise ValueError(f"the mask must hold 0 or 1 for each target, in shape {targets.shape}")
        kept = mask != 0
        loss = cross_entropy(logits[kept], targets[kept], reduction=reduction)
        return ops.scatter_add(loss, key=kept, shape=kept.shape) if reduction == "none" else loss
    classes = logits.shape[-1]
    if (outside := out_of_range(targets, classes)).size:
        raise ValueError(
            f"cross_entropy got the target {outside[0]}, but {classes} classes are numbered 0 to "
            f"{classes - 1}. To skip padding, pass mask=."
        )
    return ops.cross_entropy(logits, targets, reduction=reduction)
