"""The calculus table: every op beside its derivative.

In a rule, g is ∂L/∂out, so `g * out` for exp says ∂L/∂x = ∂L/∂out · exp(x). A comparison counts as 1 where it holds
and 0 elsewhere. No rule thinks about broadcasting, which the backward walk undoes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .op import Op, Value

# Arithmetic

identity = Op("identity", operator.pos, lambda g, out, x: g)
negative = Op("negative", operator.neg, lambda g, out, x: -g)
add = Op("add", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
subtract = Op("subtract", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
multiply = Op("multiply", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
# −a / b² is written −out / b, since b² can underflow to 0.
divide = Op("divide", operator.truediv, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b)
# b·aᵇ⁻¹ and aᵇ·log a. The comparisons matter only at a = 0, where they keep 0⁻¹ and log 0 out of a slope of 0.
power = Op(
    "power",
    operator.pow,
    lambda g, out, a, b: g * b * a ** (b - 1 + ((a == 0) & (b == 0))),
    lambda g, out, a, b: g * out * np.log(a + (a == 0)),
)

# Functions of one number, applied entry by entry. At their kink, abs and relu have the slope 0.


def _sigmoid(x: Value) -> Value:
    """1 / (1 + e⁻ˣ), written so that nothing overflows."""
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-1.0 * np.abs(x)))


exp = Op("exp", np.exp, lambda g, out, x: g * out)
log = Op("log", np.log, lambda g, out, x: g / x)
sqrt = Op("sqrt", np.sqrt, lambda g, out, x: g / (2 * out))
sin = Op("sin", np.sin, lambda g, out, x: g * np.cos(x))
cos = Op("cos", np.cos, lambda g, out, x: -g * np.sin(x))
tanh = Op("tanh", np.tanh, lambda g, out, x: g * (1 - out**2))
sigmoid = Op("sigmoid", _sigmoid, lambda g, out, x: g * out * (1 - out))
absolute = Op("abs", np.abs, lambda g, out, x: g * np.sign(x))
relu = Op("relu", lambda x: np.maximum(x, 0), lambda g, out, x: g * (x > 0))

# A choice passes g to the side that it took. The condition gets no gradient.

where = Op(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
)

# Sums: every entry that went into a sum gets the sum's g.


def kept(reduced: Value, axis: Value, keepdims: bool) -> Value:
    """Put the summed axes back, with size 1, so that the result lines up with the input."""
    return reduced if keepdims or not reduced.ndim else np.expand_dims(reduced, axis)


def _sum_rule(g: Value, out: Value, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    return np.broadcast_to(kept(g, axis, keepdims), x.shape)


def _mean_rule(g: Value, out: Value, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    count = x.size // out.size if x.size else 1
    return _sum_rule(g / count, out, x, axis, keepdims)


sum_ = Op("sum", np.sum, _sum_rule)
mean = Op("mean", np.mean, _mean_rule)

# Moving entries about: the gradient moves back the same way.


def _transpose_rule(g: Value, out: Value, x: Value, axes: Value = None) -> Value:
    if axes is None:
        return np.transpose(g)
    return np.transpose(g, tuple(np.argsort([axis % x.ndim for axis in axes]).tolist()))  # the inverse order


def _scatter_add(x: Value, key: Value, shape: tuple[int, ...]) -> Value:
    """Zeros of that shape, with x added at `key`. Unlike `total[key] += x`, repeated places add up."""
    total = np.zeros(shape, np.result_type(x))
    np.add.at(total, key, x)
    return total


reshape = Op("reshape", lambda x, shape: np.reshape(x, shape), lambda g, out, x, shape: g.reshape(x.shape))
expand_dims = Op("expand_dims", np.expand_dims, lambda g, out, x, axis: g.reshape(x.shape))
broadcast_to = Op("broadcast_to", np.broadcast_to, lambda g, out, x, shape: g)
transpose = Op("transpose", np.transpose, _transpose_rule)
# x[key] and scatter_add are each other's rule. An entry that is read twice gets both gradients.
index: Op = Op("index", lambda x, key: x[key], lambda g, out, x, key: scatter_add(g, key=key, shape=x.shape))
scatter_add: Op = Op("scatter_add", _scatter_add, lambda g, out, x, key, shape: index(g, key=key))

# Products. For matrices, ∂L/∂A = G Bᵀ and ∂L/∂B = Aᵀ G: each rule's first case. The others say the same of vectors.


def rows(x: Value) -> Value:
    """All batch axes as one: (B, T, d) becomes (B·T, d)."""
    return x if x.ndim == 2 else np.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _matmul_left(g: Value, out: Value, A: Value, B: Value) -> Value:
    if A.ndim >= 2 and B.ndim >= 2:
        return g @ np.matrix_transpose(B)
    if B.ndim == 1:
        return np.outer(g, B) if A.ndim == 2 else g * B if A.ndim == 1 else g[..., None] * B
    return B @ g if B.ndim == 2 else (B @ g[..., None])[..., 0]


def _matmul_right(g: Value, out: Value, A: Value, B: Value) -> Value:
    if A.ndim >= 2 and B.ndim >= 2:
        return rows(A).T @ rows(g) if B.ndim == 2 else np.matrix_transpose(A) @ g
    if A.ndim == 1:
        return np.outer(A, g) if B.ndim == 2 else g * A if B.ndim == 1 else A[:, None] * g[..., None, :]
    return A.T @ g if A.ndim == 2 else g[..., None] * A


matmul = Op("matmul", np.matmul, _matmul_left, _matmul_right)
outer = Op("outer", np.outer, lambda g, out, a, b: g @ b, lambda g, out, a, b: g.T @ a)  # of two vectors

# What NumPy's own functions do when they are given a tensor. With this, the rules above run on tensors too.
# dispatch.py and ../functions add to it.

NUMPY: dict[Any, Callable[..., Value]] = {
    np.negative: negative,
    np.add: add,
    np.subtract: subtract,
    np.multiply: multiply,
    np.divide: divide,
    np.power: power,
    **{op.forward: op for op in (exp, log, sqrt, sin, cos, tanh, absolute, where, matmul)},
}
