"""Many entries to one, along some axes or all."""

import numpy as np

from ..core import Op, Value, rules
from ..core.rules import kept
from .arguments import Axis

__all__ = ["max", "mean", "min", "sum"]


def sum(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return rules.sum_(a, axis=axis, keepdims=keepdims)


def mean(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return rules.mean(a, axis=axis, keepdims=keepdims)


def _extreme_rule(g: Value, out: Value, x: Value, axis: Axis = None, keepdims: bool = False) -> Value:
    winners = x == kept(out, axis, keepdims)
    return kept(g, axis, keepdims) * winners / np.sum(winners, axis=axis, keepdims=True, dtype=x.dtype)


max_ = Op("max", np.max, _extreme_rule)
min_ = Op("min", np.min, _extreme_rule)


def max(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return max_(a, axis=axis, keepdims=keepdims)


def min(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return min_(a, axis=axis, keepdims=keepdims)
