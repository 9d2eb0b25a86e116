"""The calculus table: every op beside its derivative.

In a rule, g is ∂L/∂out. A comparison counts as 1 where it holds and 0 elsewhere. No rule thinks about
broadcasting, which the backward walk undoes. functions.py gives these ops NumPy's signatures.
"""

import builtins
import operator

import numpy as np

from . import kernels
from .op import Op, Value

# Arithmetic. Python's operators are several times faster than NumPy's functions on scalars.

identity = Op("identity", operator.pos, lambda g, out, x: g)
negative = Op("negative", operator.neg, lambda g, out, x: -g)
add = Op("add", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
subtract = Op("subtract", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
multiply = Op("multiply", operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
# out / b in place of a / b², which underflows sooner.
divide = Op("divide", operator.truediv, lambda g, out, a, b: g / b, lambda g, out, a, b: -g * out / b)
# The comparisons keep 0⁻¹ and log 0 out of two derivatives that are 0.
power = Op(
    "power",
    operator.pow,
    lambda g, out, a, b: g * b * a ** (b - 1 + ((a == 0) & (b == 0))),
    lambda g, out, a, b: g * out * np.log(a + (a == 0)),
)

# Smooth functions

exp = Op("exp", np.exp, lambda g, out, x: g * out)
log = Op("log", np.log, lambda g, out, x: g / x)
sqrt = Op("sqrt", np.sqrt, lambda g, out, x: g / (2 * out))
sin = Op("sin", np.sin, lambda g, out, x: g * np.cos(x))
cos = Op("cos", np.cos, lambda g, out, x: -g * np.sin(x))
tanh = Op("tanh", np.tanh, lambda g, out, x: g * (1 - out**2))
sigmoid = Op("sigmoid", kernels.sigmoid, lambda g, out, x: g * out * (1 - out))

# Functions with kinks. At the kink abs and relu give 0, a tie is shared, and clip's bound counts as inside.

absolute = Op("abs", np.abs, lambda g, out, x: g * np.sign(x))
relu = Op("relu", lambda x: np.maximum(x, 0), lambda g, out, x: g * (x > 0))
maximum = Op(
    "maximum",
    np.maximum,
    lambda g, out, a, b: g * (a > b) + g / 2 * (a == b),
    lambda g, out, a, b: g * (b > a) + g / 2 * (a == b),
)
minimum = Op(
    "minimum",
    np.minimum,
    lambda g, out, a, b: g * (a < b) + g / 2 * (a == b),
    lambda g, out, a, b: g * (b < a) + g / 2 * (a == b),
)
clip = Op(
    "clip",
    np.clip,
    lambda g, out, x, low, high: g * ((low <= x) & (x <= high)),
    lambda g, out, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, out, x, low, high: g * ((x > high) | (low > high)),
)
where = Op(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
)

# Reductions


def _kept(reduced: Value, axis: Value, keepdims: bool) -> Value:
    """Put the reduced axes back, with size 1, so that the result lines up with the input."""
    return reduced if keepdims or not reduced.ndim else np.expand_dims(reduced, axis)


def _sum_rule(g: Value, out: Value, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    return np.broadcast_to(_kept(g, axis, keepdims), x.shape)


def _mean_rule(g: Value, out: Value, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    return _sum_rule(g / (x.size // out.size if x.size else 1), out, x, axis, keepdims)


def _extreme_rule(g: Value, out: Value, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    winners = x == _kept(out, axis, keepdims)
    return _kept(g, axis, keepdims) * winners / np.sum(winners, axis=axis, keepdims=True, dtype=x.dtype)


def _logsumexp_rule(g: Value, out: Value, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    return _kept(g, axis, keepdims) * softmax(x, axis=axis)


sum_ = Op("sum", np.sum, _sum_rule)
mean = Op("mean", np.mean, _mean_rule)
max_ = Op("max", np.max, _extreme_rule)
min_ = Op("min", np.min, _extreme_rule)
logsumexp = Op("logsumexp", kernels.logsumexp, _logsumexp_rule)

# Moving entries about: the gradient moves back the same way.


def _old_shape(g: Value, out: Value, x: Value, **params: Value) -> Value:
    return g.reshape(x.shape)


def _transpose_rule(g: Value, out: Value, x: Value, axes: Value = None) -> Value:
    if axes is None:
        return np.transpose(g)
    return np.transpose(g, tuple(np.argsort([axis % x.ndim for axis in axes]).tolist()))


def _concatenate_rule(g: Value, out: Value, *parts: Value, position: int, axis: int = 0) -> Value:
    start = builtins.sum(part.shape[axis] for part in parts[:position])
    return g[kernels.along(axis % out.ndim, slice(start, start + parts[position].shape[axis]))]


def _stack_rule(g: Value, out: Value, *parts: Value, position: int, axis: int = 0) -> Value:
    return g[kernels.along(axis % out.ndim, position)]


reshape = Op("reshape", lambda x, shape: np.reshape(x, shape), _old_shape)
squeeze = Op("squeeze", np.squeeze, _old_shape)
expand_dims = Op("expand_dims", np.expand_dims, _old_shape)
broadcast_to = Op("broadcast_to", np.broadcast_to, lambda g, out, x, shape: g)
transpose = Op("transpose", np.transpose, _transpose_rule)
concatenate = Op("concatenate", lambda *xs, axis=0: np.concatenate(xs, axis), _concatenate_rule, variadic=True)
stack = Op("stack", lambda *xs, axis=0: np.stack(xs, axis), _stack_rule, variadic=True)
# Each of these two is the other's rule. An entry that is read twice gets both gradients.
index: Op = Op("index", lambda x, key: x[key], lambda g, out, x, key: scatter_add(g, key=key, shape=x.shape))
scatter_add: Op = Op("scatter_add", kernels.scatter_add, lambda g, out, x, key, shape: index(g, key=key))

# Products. For matrices ∂L/∂A = G Bᵀ and ∂L/∂B = Aᵀ G; the other branches say the same of vectors and batches.


def _matmul_left(g: Value, out: Value, A: Value, B: Value) -> Value:
    if B.ndim == 1:
        return g * B if A.ndim == 1 else np.outer(g, B) if A.ndim == 2 else g[..., None] * B
    if A.ndim == 1:
        return B @ g if B.ndim == 2 else (B @ g[..., None])[..., 0]
    return g @ np.matrix_transpose(B)


def _matmul_right(g: Value, out: Value, A: Value, B: Value) -> Value:
    if A.ndim == 1:
        return g * A if B.ndim == 1 else np.outer(A, g) if B.ndim == 2 else A[:, None] * g[..., None, :]
    if B.ndim == 1:
        return A.T @ g if A.ndim == 2 else g[..., None] * A
    return kernels.rows(A).T @ kernels.rows(g) if B.ndim == 2 else np.matrix_transpose(A) @ g


matmul = Op("matmul", np.matmul, _matmul_left, _matmul_right)
outer = Op("outer", np.outer, lambda g, out, a, b: g @ b, lambda g, out, a, b: g.T @ a)
linear = Op(
    "linear",
    lambda x, W, b=None: x @ W.T if b is None else x @ W.T + b,
    lambda g, out, x, W, b=None: g @ W,
    lambda g, out, x, W, b=None: np.outer(g, x) if x.ndim == 1 else kernels.rows(g).T @ kernels.rows(x),
    lambda g, out, x, W, b: g,
)

# Probabilities and losses


def _cross_entropy_rule(g: Value, out: Value, z: Value, targets: Value, reduction: str = "mean") -> Value:
    if reduction == "mean":
        g = g / builtins.max(targets.size, 1)
    elif reduction == "none" and targets.ndim:
        g = g[..., None]
    return g * (softmax(z) - one_hot(targets, size=z.shape[-1]))


softmax = Op(
    "softmax", kernels.softmax, lambda g, out, z, axis=-1: out * (g - np.sum(g * out, axis=axis, keepdims=True))
)
log_softmax = Op(
    "log_softmax", kernels.log_softmax, lambda g, out, z, axis=-1: g - np.exp(out) * np.sum(g, axis=axis, keepdims=True)
)
one_hot = Op("one_hot", kernels.one_hot, None)
cross_entropy = Op("cross_entropy", kernels.cross_entropy, _cross_entropy_rule, None)
mse = Op(
    "mse",
    lambda o, y: np.mean((o - y) ** 2),
    lambda g, out, o, y: g * 2 * (o - y) / o.size,
    lambda g, out, o, y: g * 2 * (y - o) / o.size,
)

globals().update(sum=sum_, max=max_, min=min_, abs=absolute)
