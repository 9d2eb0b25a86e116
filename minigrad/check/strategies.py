"""Hypothesis strategies for the inputs of an op."""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from ..core import Value

Shape = tuple[int, ...]
GRID = 256  # values per unit. On a grid, ties and exact zeros do turn up, and 1e-300 does not.


def shapes(*, min_dims: int = 0, max_dims: int = 3, max_side: int = 3) -> st.SearchStrategy[Shape]:
    """Small shapes, a scalar's included."""
    return hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, max_side=max_side)


def arrays(
    shape: int | Shape | st.SearchStrategy[Shape] | None = None,
    *,
    low: float = -3,
    high: float = 3,
    dtype: Value = np.float64,
) -> st.SearchStrategy[Value]:
    """Arrays of values from low to high, in a shape that is given, drawn from a strategy, or any of `shapes()`."""
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"arrays needs finite bounds with low < high, not {low} and {high}")
    grid = GRID * 2.0 ** max(0, -np.floor(np.log2(high - low)))  # finer for a narrow range
    first, last = int(np.ceil(low * grid)), int(np.floor(high * grid))

    def value(n: int, kind: int) -> float:
        # Hypothesis favours small numbers. Overflow lies at the far ends, and kinks lie at round numbers.
        spread = first + n * 2654435761 % (last - first + 1)
        choices = [n, n, n, spread, spread, spread, last if n % 2 else first, 0, *[round(2 * n / grid) * grid / 2] * 2]
        return float(min(max(choices[kind], first), last) / grid)

    values = st.builds(value, st.integers(first, last), st.integers(0, 9))
    drawn = hnp.arrays(np.float64, shapes() if shape is None else shape, elements=values, fill=st.nothing())
    return drawn.map(lambda array: array.astype(dtype))


def broadcastable(
    count: int, *, low: float = -3, high: float = 3, dtype: Value = np.float64
) -> st.SearchStrategy[tuple[Value, ...]]:
    """Tuples of `count` arrays that broadcast together."""
    return hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3).flatmap(
        lambda drawn: st.tuples(*(arrays(shape, low=low, high=high, dtype=dtype) for shape in drawn.input_shapes))
    )


def axes(ndim: int) -> st.SearchStrategy[int | Shape | None]:
    """Whatever `axis=` can be in a reduction: None, one axis or a tuple of them, negative ones too."""
    return st.none() | st.integers(-ndim, ndim - 1) | hnp.valid_tuple_axes(ndim) if ndim else st.none()


@st.composite
def parts_of(draw: st.DrawFn, xs: Sequence[Value]) -> list[Value]:
    """Slices of the given arrays, rounded. Axes of one length are likely to mean one thing, so they are cut alike."""
    cuts = {}
    for n in sorted({n for x in xs if isinstance(x, np.ndarray) for n in x.shape if n}):
        length = draw(st.integers(1, n))
        cuts[n] = slice(start := draw(st.integers(0, n - length)), start + length)
    decimals = draw(st.sampled_from([0, 1, 2, 15]))

    def part(x: Value) -> Value:
        x = x[tuple(cuts.get(n, slice(None)) for n in x.shape)]
        return x.round(decimals) + 0 if x.dtype.kind == "f" else x  # + 0 turns −0 into 0

    return [part(x) if isinstance(x, np.ndarray) else x for x in xs]
