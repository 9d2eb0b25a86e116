"""The perceptron, which learns from its mistakes and needs no gradient.

    o = 1 if w · x + b > 0, else 0
    w ← w + η (y − o) x,    b ← b + η (y − o)

It finds a separating line if there is one. For XOR there is none, and it takes an `mg.nn.MLP`.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .common.checks import check_amount, check_count
from .errors import InputError


class Perceptron:
    def __init__(self, inputs: int, *, lr: float = 1.0) -> None:
        check_count(inputs=inputs)
        check_amount(lr=lr)
        self.w = np.zeros(inputs)
        self.b = 0.0
        self.lr = lr

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """0 or 1, for one point or for each row."""
        return np.asarray(self._points(X) @ self.w + self.b > 0, dtype=np.int64)

    def fit(self, X: ArrayLike, y: ArrayLike, *, epochs: int = 100) -> list[int]:
        """Go through the points until an epoch makes no mistake. Gives each epoch's number of mistakes."""
        check_count(epochs=epochs)
        points, targets = self._points(X), np.asarray(y)
        if points.ndim != 2 or targets.shape != (len(points),) or not np.isin(targets, (0, 1)).all():
            raise InputError("Give the points as rows, and one label for each row, 0 or 1.")
        mistakes = []
        for _ in range(epochs):
            mistakes.append(0)
            for x, target in zip(points, targets):
                if error := int(target) - int(self.predict(x)):
                    self.w = self.w + self.lr * error * x
                    self.b += self.lr * error
                    mistakes[-1] += 1
            if mistakes[-1] == 0:
                break
        return mistakes

    def _points(self, X: ArrayLike) -> NDArray[np.float64]:
        points = np.asarray(X, dtype=np.float64)
        if points.shape[-1:] != np.shape(self.w):
            raise InputError(f"This perceptron has {len(self.w)} inputs, but the points' shape is {points.shape}.")
        return points
