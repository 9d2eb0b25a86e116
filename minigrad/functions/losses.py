"""How wrong a prediction is, as one number."""

import numpy as np

from ..core import Op, Traced, Value, describe, rules
from ..core.kernels import Result, kernel_of
from ..core.mode import switched
from .arguments import as_array, as_floats, as_integers, out_of_range
from .probabilities import _log_softmax, log_softmax_, softmax_
from .terms import ones

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "mse", "one_hot"]

mse_ = Op(
    "mse",
    lambda o, y: np.mean((o - y) ** 2),
    lambda g, out, o, y: g * 2 * (o - y) / o.size,
    lambda g, out, o, y: g * 2 * (y - o) / o.size,
)


def mse(prediction: Value, target: Value) -> Value:
    """The mean squared error."""
    return mse_(*_same_shape("mse", as_floats(prediction), target))


def _one_hot(targets: Value, size: int) -> Value:
    return np.expand_dims(targets, -1) == np.arange(size)


def _cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Value:
    losses = -np.take_along_axis(_log_softmax(z), np.expand_dims(targets, -1), axis=-1)[..., 0]
    return _reduce(losses, reduction)


def _reduce(losses: Value, reduction: str) -> Value:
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


def _soft_cross_entropy(z: Value, y: Value) -> Value:
    """−Σ y log softmax(z), in which a class with y = 0 counts for nothing even if its logit is −inf."""
    return -np.sum(y * np.where(y == 0, 0, _log_softmax(z)), axis=-1)


def _per_row(g: Value) -> Value:
    return g[..., None] if g.ndim else g


soft_cross_entropy = Op(
    "soft_cross_entropy",
    _soft_cross_entropy,
    lambda g, out, z, y: _per_row(g) * (softmax_(z) * np.sum(y, axis=-1, keepdims=True) - y),
    lambda g, out, z, y: -_per_row(g) * log_softmax_(z),
)


def cross_entropy(logits: Value, targets: Value, mask: Value = None, reduction: str = "mean") -> Value:
    """−log softmax(logits)[target], with classes on the last axis. Positions where `mask` is 0 do not count.

    Each row of logits has a class number as its target, or else a row of probabilities.
    """
    _check_reduction(reduction)
    logits, targets = as_floats(logits), as_array(targets)
    soft = logits.ndim and targets.shape == logits.shape
    if isinstance(targets, Traced) and not soft:
        raise TypeError("cross_entropy's targets are class numbers: pass plain integers, not a Tensor")
    if not soft and (not logits.ndim or targets.shape != logits.shape[:-1] or targets.dtype.kind not in "iu"):
        raise ValueError(
            f"cross_entropy needs one integer target for each row of logits: {describe(logits)} needs "
            f"shape {logits.shape[:-1]}, and got {targets.dtype} of shape {targets.shape}. "
            "Or give a row of probabilities for each."
        )
    if mask is not None:
        mask = np.asanyarray(mask)  # a comparison of tensors stays one
        if mask.shape != logits.shape[:-1] or not np.array_equal(mask, mask != 0):
            raise ValueError(f"the mask must hold 0 or 1 for each target, in shape {logits.shape[:-1]}")
        kept = mask != 0
        loss = cross_entropy(logits[kept], targets[kept], reduction=reduction)
        return rules.scatter_add(loss, key=kept, shape=kept.shape) if reduction == "none" else loss
    if soft:
        _check_soft_targets(targets)
        return _reduced(soft_cross_entropy(logits, targets), reduction)
    _check_classes("cross_entropy", targets, logits.shape[-1], " To skip padding, pass mask=.")
    return cross_entropy_(logits, targets, reduction=reduction)


def one_hot(targets: Value, num_classes: int = -1) -> Value:
    """For each class number, a row of zeros with a 1 at that place. By default the largest number is the last class."""
    targets = as_integers("one_hot's class numbers", targets)
    classes = int(targets.max(initial=0)) + 1 if num_classes == -1 else num_classes
    with switched(recording=False):  # so that looking at a t.argmax() does not count as a branch
        _check_classes("one_hot", np.asarray(targets), classes)
    return _one_hot(targets, classes).astype(float)


def _binary_cross_entropy(z: Value, y: Value) -> Value:
    """−y log σ(z) − (1 − y) log(1 − σ(z)), without σ(z) itself, which rounds to 1."""
    return np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z)))


binary_cross_entropy = Op(
    "binary_cross_entropy",
    _binary_cross_entropy,
    lambda g, out, z, y: g * (rules.sigmoid(z) - y),
    lambda g, out, z, y: -g * z,
)


def binary_cross_entropy_with_logits(logits: Value, targets: Value, *, reduction: str = "mean") -> Value:
    """The loss of answering yes with probability sigmoid(logits). A target is 1 for yes, 0 for no, or in between."""
    _check_reduction(reduction)
    logits, targets = _same_shape("binary_cross_entropy_with_logits", as_floats(logits), targets)
    if not isinstance(targets, Traced) and np.any((targets < 0) | (targets > 1)):
        raise ValueError("binary_cross_entropy_with_logits needs targets from 0 to 1. For ±1, write (y + 1) / 2.")
    return _reduced(binary_cross_entropy(logits, targets), reduction)


def _reduced(losses: Value, reduction: str) -> Value:
    if reduction == "none" or not losses.ndim:
        return losses
    return losses.mean() if reduction == "mean" and losses.size else losses.sum()


def _check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def _check_classes(name: str, targets: Value, classes: int, advice: str = "") -> None:
    if (outside := out_of_range(targets, classes)).size:
        raise ValueError(
            f"{name} got the target {outside[0]}, but {classes} classes are numbered 0 to {classes - 1}.{advice}"
        )


def _check_soft_targets(targets: Value) -> None:
    """Two mistakes give targets the logits' shape by accident."""
    if targets.shape[-1] == 1:
        raise ValueError("with one class cross_entropy is always 0. For yes or no use binary_cross_entropy_with_logits")
    if not isinstance(targets, Traced) and np.any((targets < 0) | (targets > 1)) and not np.any(targets % 1):
        raise ValueError(
            f"cross_entropy got targets in the logits' own shape {targets.shape}, but they are not probabilities. "
            f"Class numbers need shape {targets.shape[:-1]}."
        )


def _same_shape(name: str, prediction: Value, target: Value) -> tuple[Value, Value]:
    """A loss does not broadcast, which would compare each prediction with every target."""
    prediction, target = as_array(prediction), as_array(target)
    if prediction.shape != target.shape:
        raise ValueError(
            f"{name} needs two equal shapes, but the prediction has {prediction.shape} and the target "
            f"{target.shape}. Reshape one of them, with prediction.reshape({target.shape}) for example."
        )
    return prediction, target


# A kernel


@kernel_of(
    cross_entropy_,
    lambda draw: [([draw(12, 10), np.arange(12) % 10], {"reduction": how}) for how in ("mean", "sum", "none")],
)
def _quick_cross_entropy(z: Value, targets: Value, reduction: str = "mean") -> Result:
    """Exponentiate once, and make one batch × V array in all: the exponentials turn into the gradient."""
    Z = rules.rows(z)
    count, V = Z.shape
    cells = np.arange(0, Z.size, V) + targets.astype(np.intp, copy=False).ravel()  # their places in the flattened Z
    with np.errstate(over="ignore"):
        unused = [np.exp(Z)]
        sums, chosen = unused[0].dot(ones(V, Z.dtype)), unused[0].take(cells)
    # Subtracting each row's peak takes two more passes, and only logits far from 0 need it.
    if not (count and sums[sums.argmax()] < 1e25 and chosen[chosen.argmin()] > 1e-12):
        return None

    def backward(g: Value, position: int) -> Value:
        weights = g.ravel() if g.ndim else g / count if reduction == "mean" else g
        sizes = abs(weights)
        if not (1e-12 < sizes < 1e12 if sizes.ndim == 0 else 1e-12 < sizes.min() <= sizes.max() < 1e12):
            return None  # divided by the sums, they could leave float32's range
        term = unused.pop() if unused else np.exp(Z)  # a second backward() finds them spent
        term.put(cells, chosen - sums)
        term *= (weights / sums)[:, None]
        return term.reshape(z.shape)

    return _reduce(np.log(sums / chosen).reshape(targets.shape), reduction), backward
