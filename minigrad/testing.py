"""Property-based tests for your own ops: Hypothesis strategies for their inputs, and `check_op` to run them."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .check.checking import gradcheck
from .core import Op, Tensor, Value, plain
from .errors import GradientError

try:
    import hypothesis
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as hnp
except ImportError as error:
    raise ImportError("minigrad.testing needs Hypothesis. Install it with: pip install hypothesis") from error

__all__ = ["arrays", "axes", "broadcastable", "check_op", "shapes"]

Shape = tuple[int, ...]
Params = Mapping[str, Any]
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
    values = st.integers(int(np.ceil(low * grid)), int(np.floor(high * grid))).map(lambda n: n / grid)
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


def check_op(
    op: Callable[..., Value],
    inputs: st.SearchStrategy[Value] | None = None,
    *,
    params: Params | Callable[..., st.SearchStrategy[Params]] | None = None,
    order: int = 2,
    examples: int = 50,
    seed: int = 0,
) -> None:
    """Test an op, or any function of tensors, on many inputs. A GradientError shows the smallest that fails.

    `inputs` draws an array or a tuple of them; by default, one for each of the op's rules, broadcasting together.
    `params` are the op's settings, or a function from the inputs to a strategy for them. Inputs at which the op is
    not finite, or only just, are skipped.
    """
    if inputs is None:
        inputs = broadcastable(1 if not isinstance(op, Op) else 2 if op.variadic else len(op.rules))
    if not isinstance(inputs, st.SearchStrategy):
        raise TypeError("check_op's inputs are a strategy, such as arrays((2, 3)). For one input, use mg.gradcheck.")

    def with_params(drawn: Value) -> st.SearchStrategy[tuple[tuple[Value, ...], Params]]:
        xs = drawn if isinstance(drawn, tuple) else (drawn,)
        return st.tuples(st.just(xs), params(*xs) if callable(params) else st.just(params or {}))

    compared = 0

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(inputs.flatmap(with_params))
    def check(example: tuple[tuple[Value, ...], Params]) -> None:
        nonlocal compared
        xs, settings = example

        def f(*xs: Value) -> Value:
            return op(*xs, **settings)

        if _inside_domain(f, xs):
            _check_side_effects(f, xs)
            leaves = [_leaf(x, tracked=not isinstance(op, Op) or bool(op.rule(i))) for i, x in enumerate(xs)]
            compared += gradcheck(f, *leaves, order=order, entries=2, seed=seed).comparisons

    with np.errstate(all="ignore"):
        check()
    if not compared:
        raise ValueError(
            "no example was finite and smooth. Choose inputs in the op's domain: arrays(low=..., high=...)"
        )


def _floating(x: Value) -> bool:
    return np.asarray(x).dtype.kind == "f"


def _leaf(x: Value, tracked: bool = True) -> Value:
    return Tensor(x, requires_grad=tracked) if _floating(x) else x


def _inside_domain(f: Callable[..., Value], xs: tuple[Value, ...]) -> bool:
    nearby = ([_leaf(x + shift) if _floating(x) else x for x in xs] for shift in (0, -1e-9, 1e-9))
    return all(np.isfinite(plain(f(*point))).all() for point in nearby)


def _check_side_effects(f: Callable[..., Value], xs: tuple[Value, ...]) -> None:
    """Values and gradients are shared between nodes, so a write into one spoils the others."""
    leaves = [_leaf(x) for x in xs]
    out = f(*leaves)
    if not all(np.array_equal(plain(leaf), x) for leaf, x in zip(leaves, xs)):
        raise GradientError("the forward function writes into its input. Use x = x * 2 in place of x *= 2.")
    if isinstance(out, Tensor) and out.requires_grad and out.op:
        g = np.full(out.shape, 0.75, out.dtype)[()]
        given = [g, out.data, *out.values]
        copies = [x.copy() for x in given]
        for i, x in enumerate(out.inputs):
            if x.requires_grad and (rule := out.op.rule(i)):
                with contextlib.suppress(ValueError, IndexError, TypeError):  # gradcheck explains these
                    rule(*copies, **out.params)
        if not all(map(np.array_equal, given, copies)):
            raise GradientError(f"a rule of {out.op.name} writes into its arguments. Use g * x in place of g *= x.")
