"""Products of vectors and matrices."""

import math

import numpy as np

from ..core import Op, Traced, Value, describe
from ..core.dispatch import outer
from ..core.kernels import Result, kernel_of
from ..core.rules import matmul, multiply, rows
from .arguments import as_array, as_floats
from .shapes import reshape, transpose
from .terms import Terms, ones, times_matrix

__all__ = ["dot", "linear", "matmul", "outer"]


def dot(a: Value, b: Value) -> Value:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    columns = transpose(b, (-2, *range(b.ndim - 2), -1))  # NumPy sums over b's second-last axis
    matrix = reshape(columns, (b.shape[-2], math.prod(columns.shape[1:])))
    return reshape(matmul(a, matrix), a.shape[:-1] + columns.shape[1:])


linear_ = Op(
    "linear",
    lambda x, W, b=None: x @ W.T if b is None else x @ W.T + b,
    lambda g, out, x, W, b=None: g @ W,
    lambda g, out, x, W, b=None: np.outer(g, x) if x.ndim == 1 else rows(g).T @ rows(x),
    lambda g, out, x, W, b: g,
)


def linear(x: Value, W: Value, b: Value = None) -> Value:
    """x Wᵀ + b, for W of shape (outputs, inputs) and any batch of x. b is one row, or has a row for each of x's."""
    x, W = as_array(x) if isinstance(W, Traced) else as_floats(x), as_floats(W)  # a copy of x would lose its name
    if len(shape := W.shape) != 2 or (batch := x.shape)[-1:] != shape[1:]:
        raise ValueError(
            f"linear cannot take {describe(x)} with {describe(W)}: the weights are outputs × inputs, "
            "and the input's last size must equal their number of inputs"
        )
    if b is not None and (given := as_array(b).shape) != shape[:1] and given != batch[:-1] + shape[:1]:
        raise ValueError(f"linear needs a bias of shape {shape[:1]}, not {given}; or one such row for each input")
    return linear_(x, W) if b is None else linear_(x, W, b)


# Kernels


@kernel_of(matmul, lambda draw: [([draw(12, 10), draw(10, 11)], {}), ([draw(2, 3, 4), draw(5, 4).T], {})])
def _matmul(A: Value, B: Value) -> Result:
    if A.ndim < 2 or B.ndim != 2 or A.shape[-1] != len(B):
        return None

    def backward(g: Value, position: int) -> Value:
        return times_matrix(g, B.T) if position == 0 else Terms(B, product=(rows(A), rows(g)))

    return times_matrix(A, B), backward


@kernel_of(linear_, lambda draw: [([draw(12, 10), draw(11, 10), draw(11)], {}), ([draw(4), draw(5, 4)], {})])
def _linear(x: Value, W: Value, b: Value = None) -> Result:
    out = times_matrix(x, W.T)
    if b is not None:
        out += b

    def backward(g: Value, position: int) -> Value:
        if position == 0:
            return times_matrix(g, W)
        if position == 1:
            return Terms(W, product=(rows(g), rows(x)))
        return g if b.shape == g.shape else ones(len(rows(g)), g.dtype).dot(rows(g))

    return out, backward
