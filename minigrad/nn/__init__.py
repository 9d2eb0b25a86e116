"""Modules, which own parameters, and the common layers, with PyTorch's arguments and arithmetic."""

from typing import TYPE_CHECKING

from ..spellings import OURS, add_hints, hint
from .activations import ACTIVATIONS, GELU, LeakyReLU, LogSigmoid, ReLU, Sigmoid, Softplus, Tanh
from .cells import GRUCell, LSTMCell, RNNCell
from .layers import MLP, Dropout, Embedding, Linear, Sequential
from .module import Module
from .normalisation import BatchNorm1d, LayerNorm
from .snapshots import unchanged

__all__ = [
    "ACTIVATIONS", "GELU", "MLP", "BatchNorm1d", "Dropout", "Embedding", "GRUCell", "LSTMCell", "LayerNorm",
    "LeakyReLU", "Linear", "LogSigmoid", "Module", "RNNCell", "ReLU", "Sequential", "Sigmoid", "Softplus", "Tanh",
    "unchanged",
]  # fmt: skip

add_hints(Module, OURS["Module"])

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint(__name__, name)}")
