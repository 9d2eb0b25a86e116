"""Derivatives from the definition: nudge an input and see how far the output moves. No rule is involved."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core import Value

# A central difference errs by about step² from curvature and by 1e-16 / step from rounding; this balances the two.
STEP = 1e-6


def numerical_gradient(f: Callable[[Value], Value], x: Value) -> Value:
    """The gradient of a plain NumPy scalar function, by central differences in float64. x is left as it is."""
    x = np.array(x, np.float64)

    def nudged(i: tuple[int, ...], step: float) -> float:
        moved = x.copy()  # f may write into its argument
        moved[i] += step
        y = np.asarray(f(moved[()]), np.float64)
        if y.size != 1:
            raise ValueError(f"the function must return one number, not an array of shape {y.shape}")
        return float(y.item())

    gradient = np.empty(x.shape)
    for i in np.ndindex(x.shape):
        step = STEP * max(1, abs(x[i]))
        gradient[i] = (nudged(i, step) - nudged(i, -step)) / (2 * step)
    return gradient


class Slope(NamedTuple):
    value: float
    error: float  # how far off the value may be
    kink: bool  # a fold, a jump or the edge of the domain: there is no one slope


def careful_slope(f: Callable[[float], float], steps: list[float], rounding: float) -> Slope:
    """f's slope at 0, by whichever step proves most exact. `rounding` is the error in each value of f.

    Halving a step shows its error. It also halves the gap between the slopes to the left and to the right of a
    smooth curve, while at a kink the gap stays.
    """
    here, slopes = f(0), []
    for step in steps:
        (wide, wide_gap), (narrow, narrow_gap) = (_slope_and_gap(f(-h), here, f(h), h) for h in (step, step / 2))
        noise = 4 * rounding / step
        error = 2 * abs(wide - narrow) + noise
        if math.isfinite(error):
            folds = narrow_gap > 0.75 * wide_gap + 4 * noise
            jumps = abs(narrow) > 1.5 * abs(wide) + 4 * noise
            slopes.append(Slope(narrow, error, folds or jumps))
    # To a long step a sharp bend looks like a kink, so believe any step that sees a clear slope.
    clear = [slope for slope in slopes if not slope.kink and slope.error < 1e-5 * abs(slope.value)]
    return min(clear or slopes, key=lambda slope: slope.error, default=Slope(math.nan, math.inf, kink=True))


def _slope_and_gap(before: float, here: float, after: float, step: float) -> tuple[float, float]:
    return (after - before) / (2 * step), abs(after - 2 * here + before) / step
