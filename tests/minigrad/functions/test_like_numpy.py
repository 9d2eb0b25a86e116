"""Each function with NumPy's name, on drawn shapes and keywords: its values, two derivatives, and how it is shown."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg


def as_function(f, args, kwargs):
    """The floating arrays among the arguments; and from such arrays to the call's results, in a list."""

    def replaced(x, new):
        if isinstance(x, list) and x and isinstance(x[0], np.ndarray):
            return [new(item) for item in x]
        return new(x) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x

    def results(*xs):
        rest = iter(xs)
        out = f(*(replaced(x, lambda _: next(rest)) for x in args), **kwargs)
        return list(out) if isinstance(out, list | tuple) else [out]

    arrays = []
    for x in args:
        replaced(x, arrays.append)
    return arrays, results


def scalar(results):
    """sin gives a linear function second derivatives too, and the weights tell each entry from the others."""
    return sum(np.sum(np.sin(y / 4) * np.cos(i + np.arange(y.size)).reshape(y.shape)) for i, y in enumerate(results))


@given(data=st.data())
def test_values_and_two_derivatives(name, function_calls, data):
    numpys, ours = (operator.attrgetter(name)(library) for library in (np, mg))
    call = data.draw(function_calls)
    xs, results = as_function(numpys, *call)
    for dtype, tolerance in ((np.float64, 1e-10), (np.float32, 1e-4)):
        for got, expected in zip(results(*(mg.Tensor(x, dtype=dtype) for x in xs)), results(*xs), strict=True):
            assert got.shape == expected.shape
            assert got.dtype == dtype or not got.requires_grad
            np.testing.assert_allclose(got.data, expected, rtol=tolerance, atol=tolerance)
    for got, expected in zip(as_function(ours, *call)[1](*xs), results(*xs), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-10, strict=True)

    rng, positions = np.random.default_rng(0), range(len(xs))
    u, v = ([rng.standard_normal(x.shape) for x in xs] for _ in range(2))

    def along(direction, f):
        return lambda *xs: sum(np.sum(g * step) for g, step in zip(mg.grad(f, positions)(*xs), direction))

    def first(*xs):  # on arrays this is NumPy's own function
        return scalar(results(*xs))

    for f in (first, along(u, first)):
        after, before = (f(*(x + h * step for x, step in zip(xs, v))) for h in (1e-6, -1e-6))
        assert along(v, f)(*xs) == pytest.approx((after - before) / 2e-6, rel=1e-6, abs=1e-6)


def assert_shown(xs, results):
    """The explanation has the engine's gradient and no gaps, and its program holds at other values too."""
    leaves = {f"x{i}": mg.Tensor(x, name=f"x{i}") for i, x in enumerate(xs)}
    L = scalar(results(*leaves.values()))
    explanation, namespace = mg.explain(L, leaves["x0"]), {}
    gradient = mg.grad(lambda *xs: scalar(results(*xs)))
    np.testing.assert_allclose(explanation.value, gradient(*xs), atol=1e-10)
    assert "′" not in str(explanation)  # a prime marks a rule that could not be traced
    assert explanation.latex.count("{") == explanation.latex.count("}")
    assert "x0" in mg.draw(L).source

    exec(explanation.code, namespace)
    moved = {name: np.flip(leaf.data) * 0.9 for name, leaf in leaves.items()}
    by_program = namespace["gradient"](**{name: moved[name] for name in explanation.arguments})
    np.testing.assert_allclose(by_program, gradient(*moved.values()), atol=1e-9)


@settings(max_examples=settings().max_examples // 6)
@given(data=st.data())
def test_a_function_is_explained_written_as_code_and_drawn(name, function_calls, data):
    assert_shown(*as_function(operator.attrgetter(name)(np), *data.draw(function_calls)))


@pytest.mark.ops(where=lambda op: any(op.rules))
@settings(max_examples=settings().max_examples // 10)
@given(data=st.data())
def test_an_op_is_explained_written_as_code_and_drawn(op, calls, data):
    assert_shown(*as_function(op, *data.draw(calls)))
