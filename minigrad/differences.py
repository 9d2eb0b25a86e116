"""Derivatives from the definition: nudge an input and see how far the output moves. No rule is involved."""

from collections.abc import Callable

import numpy as np

from .op import Value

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
