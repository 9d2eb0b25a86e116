"""Spread, products, running sums and order."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core import Op, Value, plain
from ..core.corners import CHOOSING, KINKED
from ..core.rules import kept
from .arguments import Axis, as_array
from .entrywise import where as choose
from .joining import concatenate, stack
from .shapes import along, broadcast_to, ravel

__all__ = ["cumsum", "diff", "median", "prod", "sort", "std", "var"]

# Variance and standard deviation


def unless_zero(length: Value) -> Value:
    """A divisor that makes the gradient 0 where a length is 0. There the length has a kink, as abs has."""
    return np.where(length == 0, np.inf, length)


def _deviations(x: Value, out: Value, axis: Axis, ddof: float) -> Value:
    count = x.size // out.size if x.size else 1
    return (x - np.mean(x, axis=axis, keepdims=True)) / (count - ddof)


def _var_rule(g: Value, out: Value, x: Value, axis: Axis = None, ddof: float = 0, keepdims: bool = False) -> Value:
    return kept(g, axis, keepdims) * 2 * _deviations(x, out, axis, ddof)


def _std_rule(g: Value, out: Value, x: Value, axis: Axis = None, ddof: float = 0, keepdims: bool = False) -> Value:
    return kept(g / unless_zero(out), axis, keepdims) * _deviations(x, out, axis, ddof)


def in_a_safe_unit(size: Value, x: Value, axis: Value, keepdims: bool) -> Value:
    """size(x). The squares of 3e19 overflow in float32, so measure x in a unit near its largest entry."""
    _, power = np.frexp(np.max(np.abs(x), axis, keepdims=True, initial=0))  # dividing by a power of 2 is exact
    result = np.ldexp(size(np.ldexp(x, -power), axis=axis, keepdims=True), power)
    return result if keepdims else np.squeeze(result, axis)


def _std(x: Value, axis: Value = None, ddof: float = 0, keepdims: bool = False) -> Value:
    """Exactly 0 for equal numbers. np.std([0.1, 0.1, 0.1]) is a rounding error, whose gradient would not be small."""
    varies = np.ptp(x, axis, keepdims=keepdims) > 0 if np.size(x) else True
    return in_a_safe_unit(lambda x, **along: np.std(x, ddof=ddof, **along), x, axis, keepdims) * varies


var_ = Op("var", np.var, _var_rule)
std_ = Op("std", _std, _std_rule)
KINKED.add(std_)


def var(
    a: Value, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, where: Value = None, mean: Value = None
) -> Value:
    if where is None and mean is None:
        return var_(a, axis=axis, keepdims=keepdims, **{"ddof": ddof} if ddof else {})
    counted = np.broadcast_to(True if where is None else where, np.shape(a))
    if mean is None:
        mean = np.sum(choose(counted, a, 0), axis, keepdims=True) / np.sum(counted, axis, keepdims=True)
    squares = np.sum(choose(counted, as_array(a) - mean, 0) ** 2, axis, keepdims=keepdims)
    return squares / (np.sum(counted, axis, keepdims=keepdims) - ddof)


def std(
    a: Value, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, where: Value = None, mean: Value = None
) -> Value:
    if where is None and mean is None:
        return std_(a, axis=axis, keepdims=keepdims, **{"ddof": ddof} if ddof else {})
    variance = var(a, axis, ddof=ddof, keepdims=keepdims, where=where, mean=mean)
    return np.sqrt(variance + (variance == 0)) * (variance != 0)


# An entry's slope in a product is the product of the others. out / x would say the same, but not at x = 0.


def _product_of_others(x: Value, axis: int = -1) -> Value:
    """For each entry, the product of those before it times the product of those after it."""
    x = np.moveaxis(x, axis, 0)
    others = np.ones_like(x)
    others[1:] *= np.cumprod(x[:-1], axis=0)
    others[:-1] *= np.cumprod(x[:0:-1], axis=0)[::-1]
    return np.moveaxis(others, 0, axis)


def _others_rule(g: Value, out: Value, x: Value, axis: int = -1) -> Value:
    """Entry j is a factor of each product i ≠ j, beside all the entries but i and j."""
    return np.moveaxis(_in_pairs(np.moveaxis(g, axis, 0), np.moveaxis(x, axis, 0)), 0, axis)


def _in_pairs(g: Value, x: Value) -> Value:
    """That sum for all j at once. Neighbours a and b act on the rest as one entry a·b, which halves the problem."""
    n = len(x)
    if n <= 1:
        return 0 * g
    if n % 2:
        g, x = concatenate([g, 0 * g[:1]]), concatenate([x, np.ones((1, *x.shape[1:]), x.dtype)])
    a, b, g_a, g_b = x[::2], x[1::2], g[::2], g[1::2]
    others, outside = product_of_others(a * b, axis=0), _in_pairs(g_a * b + a * g_b, a * b)
    return stack([outside * b + others * g_b, outside * a + others * g_a], 1).reshape(x.shape)[:n]


def _prod_rule(g: Value, out: Value, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    return kept(g, axis, keepdims) * (product_of_others(x) if axis is None else product_of_others(x, axis=axis))


product_of_others: Op = Op("product_of_others", _product_of_others, _others_rule)
prod_ = Op("prod", np.prod, _prod_rule)  # along one axis, or of a whole vector


def prod(a: Value, axis: Axis = None, *, keepdims: bool = False, initial: Value = None, where: Value = None) -> Value:
    a = as_array(a) if where is None else choose(where, a, 1)
    if a.ndim == 1 and axis is None:
        a = prod_(a, keepdims=keepdims)
    else:
        for one in sorted(normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim), reverse=True):
            a = prod_(a, axis=one, keepdims=keepdims)
    return a if initial is None else initial * a


# An entry is in every running sum from its own place on, so the gradient is the running sum from the other end.
cumsum_ = Op(
    "cumsum", np.cumsum, lambda g, out, x, axis=None: np.flip(np.cumsum(np.flip(g, axis=axis), axis=axis), axis=axis)
)


def cumsum(a: Value, axis: int | None = None) -> Value:
    return cumsum_(ravel(a) if axis is None and np.ndim(a) != 1 else a, axis=axis)


def diff(a: Value, n: int = 1, axis: int = -1, prepend: Value = None, append: Value = None) -> Value:
    a = as_array(a)
    if n < 0:
        raise ValueError(f"diff's n counts the differences to take, so it cannot be {n}")
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [x if np.ndim(x) else broadcast_to(x, edge) for x in (prepend, a, append) if x is not None]
        a = concatenate(parts, axis)
    for _ in range(n):
        a = a[along(axis, slice(1, None))] - a[along(axis, slice(-1))]
    return a


def _sort_rule(g: Value, out: Value, x: Value, axis: int = -1) -> Value:
    """Each entry gets the gradient of the place that it went to. Equal entries keep their order."""
    places = np.argsort(np.argsort(x, axis=axis, stable=True), axis=axis)
    return np.take_along_axis(g, places, axis=axis)


sort_ = Op("sort", np.sort, _sort_rule)
CHOOSING.add(sort_)


def sort(a: Value, axis: int | None = -1) -> Value:
    return sort_(ravel(a), axis=-1) if axis is None else sort_(a, axis=axis)


def median(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """The middle entry gets the whole gradient, or the middle two share it."""
    a = as_array(a)
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    n = math.prod(a.shape[i] for i in axes)
    if axes != (a.ndim - 1,):
        a = np.moveaxis(a, axes, range(-len(axes), 0))
        a = a.reshape(*a.shape[: a.ndim - len(axes)], n)
    ordered = sort(a)
    middle = np.mean(ordered[..., (n - 1) // 2 : n // 2 + 1], -1)
    if n and np.isnan(plain(ordered)[..., -1]).any():  # sorting puts a NaN last, and NumPy's median passes it on
        middle = choose(np.isnan(ordered[..., -1]), np.nan, middle)
    return np.expand_dims(middle, axes) if keepdims else middle
