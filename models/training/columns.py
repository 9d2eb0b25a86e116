"""Descent on only those columns of a matrix that a batch uses.

With 10,000 words, logistic regression's W has 200 million weights, and a batch reads a few hundred columns.
`gather` copies those into a small leaf, the engine finds that leaf's gradient, and `step` writes it back.
"""

import numpy as np

import minigrad as mg
from minigrad.core import plain

from ..common.model_file import Array, Arrays
from ..text.batches import Ids


class ColumnOptimizer:
    """SGD, or AdaGrad with one rate for each column: one for each weight would double the memory."""

    def __init__(self, W: mg.Tensor, b: mg.Tensor | None, adagrad: bool, weight_decay: float) -> None:
        self.W, self.b, self.adagrad, self.weight_decay = W, b, adagrad, weight_decay
        self.lr = 0.0
        self.squares = np.zeros(W.shape[1] + 1, W.dtype)  # summed squared gradient norms; the last is b's
        self.params: list[mg.Tensor] = []

    def gather(self, W: mg.Tensor, columns: Ids) -> mg.Tensor:
        """Those columns of W, which must all differ, from a new leaf that has them as its rows."""
        self.columns = columns
        leaf = mg.Tensor(plain(W).T[columns])
        self.params = [leaf] if self.b is None else [leaf, self.b]
        return leaf.T

    def step(self) -> None:
        plain(self.W).T[self.columns] = self._descend(self.params[0], self.columns)
        if self.b is not None:
            self.b.data = self._descend(self.b, -1)

    def _descend(self, leaf: mg.Tensor, columns: Ids | int) -> Array:
        assert leaf.grad is not None
        g = leaf.grad + self.weight_decay * plain(leaf) if self.weight_decay else leaf.grad
        if self.adagrad:
            self.squares[columns] += np.vecdot(g, g)
            g *= (-self.lr / (np.sqrt(self.squares[columns]) + 1e-10))[..., None]
        else:
            g *= -self.lr
        g += plain(leaf)
        return np.asarray(g)

    def zero_grad(self) -> None:
        for parameter in self.params:
            parameter.grad = None

    def state_dict(self, settings: bool = False) -> Arrays:
        return {"squares": self.squares.copy()}

    def load_state_dict(self, state: Arrays) -> None:
        self.squares[:] = state["squares"]
