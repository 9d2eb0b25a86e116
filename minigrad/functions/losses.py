"""How wrong a prediction is, as one number."""

import numpy as np

from ..core import Op, Traced, Value, describe, rules
from .arguments import as_array, out_of_range
from .probabilities import _log_softmax, softmax_

__all__ = ["cross_entropy", "mse"]

mse_ = Op(
    "mse",
    lambda o, y: np.mean((o - y) ** 2),
    lambda g, out, o, y: g * 2 * (o - y) / o.size,
    lambda g, out, o, y: g * 2 * (y - o) / o.size,
)


def mse(prediction: Value, target: Value) -> Value:
    """The mean squared error. It does not broadcast, which would compare each prediction with every target."""
    prediction, target = as_array(prediction), as_array(target)
    if prediction.shape != target.shape:
        raise ValueError(
            f"mse needs two equal shapes, but the prediction has {prediction.shape} and the target "
            f"{target.shape}. Reshape one of them, with prediction.reshape({target.shape}) for example."
        )
    return mse_(prediction, target)


def _one_hot(targets: Value, size: int) -> Value:
    return np.expand_dims(targets, -1) == np.arange(size)


def _cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Value:
    losses = -np.take_along_axis(_log_softmax(z), np.expand_dims(targets, -1), axis=-1)[..., 0]
    return reduce_losses(losses, reduction)


def reduce_losses(losses: Value, reduction: str) -> Value:
    if reduction == "none":
        return losses
    return losses.sum() / (max(losses.size, 1) if reduction == "mean" else 1)


def _cross_entropy_rule(g: Value, out: Value, z: Value, targets: Value, reduction: str = "mean") -> Value:
    if reduction == "mean":
        g = g / max(targets.size, 1)
    elif reduction == "none" and targets.ndim:
        g = g[..., None]
    return g * (softmax_(z) - one_hot_(targets, size=z.shape[-1]))


one_hot_ = Op("one_hot", _one_hot, None)
cross_entropy_ = Op("cross_entropy", _cross_entropy, _cross_entropy_rule, None)


def cross_entropy(logits: Value, targets: Value, mask: Value = None, reduction: str = "mean") -> Value:
    """−log softmax(logits)[target], with classes on the last axis. Positions where `mask` is 0 do not count."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if isinstance(targets, Traced):
        raise TypeError("cross_entropy's targets are class numbers: pass plain integers, not a Tensor")
    logits, targets = as_array(logits), np.asarray(targets)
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
        return rules.scatter_add(loss, key=kept, shape=kept.shape) if reduction == "none" else loss
    classes = logits.shape[-1]
    if (outside := out_of_range(targets, classes)).size:
        raise ValueError(
            f"cross_entropy got the target {outside[0]}, but {classes} classes are numbered 0 to "
            f"{classes - 1}. To skip padding, pass mask=."
        )
    return cross_entropy_(logits, targets, reduction=reduction)
