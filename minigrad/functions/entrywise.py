"""Functions that work entry by entry. A tie is shared equally, and clip's bound counts as inside."""

import functools
import math
import operator

import numpy as np

from ..core import Op, Value
from ..core.corners import CHOOSING
from ..core.kernels import Result, kernel_of
from ..core.rules import absolute as abs
from ..core.rules import (
    add,
    cos,
    divide,
    exp,
    log,
    multiply,
    negative,
    power,
    relu,
    sigmoid,
    sin,
    sqrt,
    subtract,
    tanh,
    where,
)

__all__ = [
    "abs", "add", "arccos", "arcsin", "arctan", "clip", "cos", "cosh", "divide", "exp", "expm1", "log", "log1p", "log2",
    "log10", "logaddexp", "maximum", "minimum", "multiply", "negative", "power", "reciprocal", "relu", "remainder",
    "sigmoid", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "where",
]  # fmt: skip

log1p = Op("log1p", np.log1p, lambda g, out, x: g / (1 + x))
expm1 = Op("expm1", np.expm1, lambda g, out, x: g * np.exp(x))
log2 = Op("log2", np.log2, lambda g, out, x: g / (x * math.log(2)))
log10 = Op("log10", np.log10, lambda g, out, x: g / (x * math.log(10)))
tan = Op("tan", np.tan, lambda g, out, x: g * (1 + out**2))
arcsin = Op("arcsin", np.arcsin, lambda g, out, x: g / np.sqrt(1 - x**2))
arccos = Op("arccos", np.arccos, lambda g, out, x: -g / np.sqrt(1 - x**2))
arctan = Op("arctan", np.arctan, lambda g, out, x: g / (1 + x**2))
sinh = Op("sinh", np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = Op("cosh", np.cosh, lambda g, out, x: g * np.sinh(x))
logaddexp = Op(
    "logaddexp", np.logaddexp, lambda g, out, a, b: g * sigmoid(a - b), lambda g, out, a, b: g * sigmoid(b - a)
)
remainder = Op("remainder", np.remainder, lambda g, out, a, b: g, lambda g, out, a, b: -g * np.floor_divide(a, b))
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
clip_ = Op(
    "clip",
    np.clip,
    lambda g, out, x, low, high: g * ((low <= x) & (x <= high)),
    lambda g, out, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, out, x, low, high: g * ((x > high) | (low > high)),
)
CHOOSING.update([maximum, minimum, clip_])


def clip(a: Value, min: Value = None, max: Value = None) -> Value:
    return clip_(a, -np.inf if min is None else min, np.inf if max is None else max)


def square(x: Value) -> Value:
    return power(x, 2)


def reciprocal(x: Value) -> Value:
    return divide(1, x)


# Kernels


@kernel_of(tanh, lambda draw: [([draw(12, 10)], {}), ([draw(5)], {})])
def _tanh(x: Value) -> Result:
    """One temporary array in place of three."""
    out = np.tanh(x)

    def backward(g: Value, position: int) -> Value:
        term = out * out
        np.subtract(1, term, out=term)
        term *= g
        return term

    return out, backward


@kernel_of(sigmoid, lambda draw: [([draw(40, 30)], {})])
def _sigmoid(x: Value) -> Result:
    """One exponential in place of two, where it cannot overflow."""
    if x.size < 1000 or not x.min() > -80:
        return None
    return 1 / (1 + np.exp(-x)), lambda g, position: None


@kernel_of(power, lambda draw: [([draw(12, 10), np.float64(b)], {}) for b in (2, 3, 4)])
def _power(a: Value, b: Value) -> Result:
    """A few products take far less time than pow(), above all for negative numbers."""
    if b.ndim or b not in (2, 3, 4):
        return None

    def backward(g: Value, position: int) -> Value:
        return functools.reduce(operator.imul, [a] * int(b - 1), g * b) if position == 0 else None

    return functools.reduce(operator.mul, [a] * int(b)), backward
