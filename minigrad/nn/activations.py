"""Activation functions as modules, to stand in a Sequential."""

from collections.abc import Callable

from ..core import Value
from ..functions import gelu, leaky_relu, ops, softplus
from .module import Module

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": ops.tanh,
    "sigmoid": ops.sigmoid,
    "relu": ops.relu,
    "identity": lambda x: x,
}


class Tanh(Module):
    def forward(self, x: Value) -> Value:
        return ops.tanh(x)


class Sigmoid(Module):
    def forward(self, x: Value) -> Value:
        return ops.sigmoid(x)


class ReLU(Module):
    def forward(self, x: Value) -> Value:
        return ops.relu(x)


class LogSigmoid(Module):
    def forward(self, x: Value) -> Value:
        return ops.logsigmoid(x)


class LeakyReLU(Module):
    def __init__(self, negative_slope: float = 0.01):
        self.negative_slope = negative_slope

    def forward(self, x: Value) -> Value:
        return leaky_relu(x, self.negative_slope)


class Softplus(Module):
    def __init__(self, beta: float = 1):
        self.beta = beta

    def forward(self, x: Value) -> Value:
        return softplus(x, self.beta)


class GELU(Module):
    def __init__(self, approximate: str = "none"):
        self.approximate = approximate

    def forward(self, x: Value) -> Value:
        return gelu(x, self.approximate)
