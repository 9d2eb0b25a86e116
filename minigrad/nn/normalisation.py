"""Layers that bring their input to mean 0 and variance 1, and then learn a scale and a shift of their own."""

from collections.abc import Sequence

import numpy as np

from ..core import Tensor, Value, plain
from .layers import check_sizes
from .module import Module


class LayerNorm(Module):
    """Normalises each example by itself, over its last axes."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Value = None,
    ):
        shape = tuple(np.ravel(normalized_shape).tolist())
        check_sizes("LayerNorm", *shape)
        self.normalized_shape, self.eps = shape, eps
        self.weight = Tensor(np.ones(shape), dtype=dtype) if elementwise_affine else None
        self.bias = Tensor(np.zeros(shape), dtype=dtype) if elementwise_affine and bias else None

    def forward(self, x: Value) -> Value:
        shape = self.normalized_shape
        if np.shape(x)[-len(shape) :] != shape:
            raise ValueError(f"LayerNorm needs an input whose shape ends in {shape}, not {np.shape(x)}")
        axes = -1 if len(shape) == 1 else tuple(range(-len(shape), 0))
        centred = x - np.mean(x, axes, keepdims=True)
        variance = np.mean(np.square(centred), axes, keepdims=True)
        x_hat = centred / np.sqrt(variance + self.eps)
        return _scaled_and_shifted(x_hat, self.weight, self.bias)


class BatchNorm1d(Module):
    """Normalises each feature over the batch, [B, features] or [B, features, T]. After `.eval()` it uses the running
    averages of the batches that it has seen, where `momentum` is the newest one's weight (None: all count alike)."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        dtype: Value = None,
    ):
        check_sizes("BatchNorm1d", num_features)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.track_running_stats = track_running_stats
        self.weight = Tensor(np.ones(num_features), dtype=dtype) if affine else None
        self.bias = Tensor(np.zeros(num_features), dtype=dtype) if affine and bias else None
        if track_running_stats:
            self.running_mean = Tensor(np.zeros(num_features), requires_grad=False, dtype=dtype)
            self.running_var = Tensor(np.ones(num_features), requires_grad=False, dtype=dtype)
            self.num_batches_tracked = Tensor(0, requires_grad=False)

    def forward(self, x: Value) -> Value:
        shape, n = np.shape(x), self.num_features
        if len(shape) not in (2, 3) or shape[1] != n:
            raise ValueError(f"BatchNorm1d needs an input of shape (batch, {n}) or (batch, {n}, steps), not {shape}")
        if len(shape) == 3:  # each step counts as one more example
            rows = np.swapaxes(x, 1, 2)
            return self.forward(rows.reshape(-1, n)).reshape(rows.shape).swapaxes(1, 2)
        if self.training or not self.track_running_stats:
            if shape[0] < 2:
                raise ValueError("BatchNorm1d needs a batch of at least 2 to find a variance. To predict, call .eval()")
            mean = np.mean(x, 0)
            centred = x - mean
            variance = np.mean(np.square(centred), 0)
            if self.track_running_stats:
                self._remember(plain(mean), plain(variance) * shape[0] / (shape[0] - 1))
        else:
            centred, variance = x - self.running_mean.detach(), self.running_var.detach()
        x_hat = centred / np.sqrt(variance + self.eps)
        return _scaled_and_shifted(x_hat, self.weight, self.bias)

    def _remember(self, mean: Value, variance: Value) -> None:
        self.num_batches_tracked.data += 1
        weight = 1 / self.num_batches_tracked.item() if self.momentum is None else self.momentum
        self.running_mean.data += weight * (mean - self.running_mean.data)
        self.running_var.data += weight * (variance - self.running_var.data)


def _scaled_and_shifted(x: Value, weight: Tensor | None, bias: Tensor | None) -> Value:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias
