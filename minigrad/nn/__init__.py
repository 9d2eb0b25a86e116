"""Modules, which own parameters, and the common layers, with PyTorch's arguments and arithmetic."""

from .activations import ACTIVATIONS, ReLU, Sigmoid, Tanh
from .cells import GRUCell, LSTMCell, RNNCell
from .layers import MLP, Dropout, Embedding, Linear, Sequential
from .module import Module
from .normalisation import BatchNorm1d, LayerNorm

__all__ = [
    "ACTIVATIONS",
    "MLP",
    "BatchNorm1d",
    "Dropout",
    "Embedding",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "Module",
    "RNNCell",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
]
