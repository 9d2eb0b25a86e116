"""Functions that work entry by entry. A tie is shared equally, and clip's bound counts as inside."""

import numpy as np

from ..core import Op, Value
from ..core.rules import absolute as abs
from ..core.rules import add, cos, divide, exp, log, multiply, negative, power, relu, sigmoid, sin, sqrt, subtract, tanh

__all__ = [
    "abs",
    "add",
    "clip",
    "cos",
    "divide",
    "exp",
    "log",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "power",
    "relu",
    "sigmoid",
    "sin",
    "sqrt",
    "subtract",
    "tanh",
    "where",
]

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
where = Op(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
)
clip_ = Op(
    "clip",
    np.clip,
    lambda g, out, x, low, high: g * ((low <= x) & (x <= high)),
    lambda g, out, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, out, x, low, high: g * ((x > high) | (low > high)),
)


def clip(a: Value, min: Value = None, max: Value = None) -> Value:
    return clip_(a, -np.inf if min is None else min, np.inf if max is None else max)
