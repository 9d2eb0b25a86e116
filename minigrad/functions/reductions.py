"""Many entries to one, along some axes or all."""

import numpy as np

from ..core import Op, Value, rules
from ..core.corners import CHOOSING
from ..core.dispatch import mean, sum
from ..core.rules import kept
from .arguments import Axis, as_array

__all__ = ["average", "max", "mean", "min", "sum"]


def _extreme_rule(g: Value, out: Value, x: Value, axis: Axis = None, keepdims: bool = False) -> Value:
    winners = x == kept(out, axis, keepdims)
    return kept(g, axis, keepdims) * winners / np.sum(winners, axis=axis, keepdims=True, dtype=x.dtype)


max_ = Op("max", np.max, _extreme_rule)
min_ = Op("min", np.min, _extreme_rule)
CHOOSING.update([max_, min_])


def max(a: Value, axis: Axis = None, *, keepdims: bool = False, initial: Value = None, where: Value = True) -> Value:
    largest = max_(a if where is True else rules.where(where, a, -np.inf), axis=axis, keepdims=keepdims)
    return largest if initial is None else np.maximum(largest, initial)


def min(a: Value, axis: Axis = None, *, keepdims: bool = False, initial: Value = None, where: Value = True) -> Value:
    smallest = min_(a if where is True else rules.where(where, a, np.inf), axis=axis, keepdims=keepdims)
    return smallest if initial is None else np.minimum(smallest, initial)


def average(a: Value, axis: Axis = None, weights: Value = None, *, keepdims: bool = False) -> Value:
    """The mean, in which each entry counts as much as its weight."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = as_array(a), as_array(weights)
    if weights.shape != a.shape:
        if not isinstance(axis, int | np.integer) or weights.shape != (a.shape[axis],):
            raise ValueError(f"average needs weights of shape {a.shape}, or one for each place along one axis")
        weights = weights.reshape([-1 if i == int(axis) % a.ndim else 1 for i in range(a.ndim)])
    return sum(a * weights, axis, keepdims=keepdims) / sum(weights, axis, keepdims=keepdims)
