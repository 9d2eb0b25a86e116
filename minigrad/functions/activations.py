"""Activation functions beyond tanh, sigmoid and relu, with PyTorch's arguments."""

import math

import numpy as np

from ..core import Op, Value
from ..core.rules import sigmoid, tanh
from .arguments import as_floats

__all__ = ["gelu", "leaky_relu", "logsigmoid", "softplus"]


def _softplus(x: Value) -> Value:
    """log(1 + eˣ), written so that nothing overflows."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _logsigmoid(x: Value) -> Value:
    return -_softplus(-1.0 * x)


def _leaky_relu(x: Value, slope: float) -> Value:
    return np.where(x > 0, x, slope * x)


def _normal_cdf(x: Value) -> Value:
    """The probability that a standard normal number is below x. NumPy has no erfc, so this goes entry by entry."""
    return np.vectorize(math.erfc, otypes=[np.result_type(x, 1.0)])(-x / math.sqrt(2)) / 2


softplus_ = Op("softplus", _softplus, lambda g, out, x: g * sigmoid(x))
logsigmoid = Op("logsigmoid", _logsigmoid, lambda g, out, x: g * sigmoid(-x))
leaky_relu_ = Op("leaky_relu", _leaky_relu, lambda g, out, x, slope: np.where(x > 0, g, slope * g))
normal_cdf = Op("normal_cdf", _normal_cdf, lambda g, out, x: g * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi))


def softplus(x: Value, beta: float = 1) -> Value:
    return softplus_(as_floats(x)) if beta == 1 else softplus_(beta * as_floats(x)) / beta


def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    return leaky_relu_(x, slope=negative_slope)


def gelu(x: Value, approximate: str = "none") -> Value:
    """x times the probability that a standard normal number is below x. The "tanh" form is several times faster."""
    x = as_floats(x)
    if approximate == "none":
        return x * normal_cdf(x)
    if approximate == "tanh":
        return x * (1 + tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x**2))) / 2
    raise ValueError(f"gelu's approximate must be 'none' or 'tanh', not {approximate!r}")
