"""Activation functions as modules, to stand in a Sequential."""

from collections.abc import Callable

from ..core import Value
from ..functions import ops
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
