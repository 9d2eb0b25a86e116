import math

import numpy as np
import pytest
from hypothesis import Phase, given
from hypothesis import strategies as st

import minigrad as mg
from minigrad.functions import ops
from minigrad.testing import arrays, axes, broadcastable, check_op


@pytest.mark.parametrize("op", [ops.power, ops.sqrt, ops.divide, ops.relu, ops.maximum, ops.stack], ids=repr)
def test_right_rules_pass_among_ties_zeros_and_edges_of_the_domain(op):
    check_op(op, st.tuples(arrays(2), arrays(2)) if op.variadic else None, examples=15)


def test_settings_are_given_or_drawn():
    check_op(mg.max, params=lambda x: st.fixed_dictionaries({"axis": axes(x.ndim)}), examples=10)
    check_op(mg.cross_entropy, st.tuples(arrays(3), st.integers(0, 2)), params={"reduction": "sum"}, examples=5)


def test_a_variadic_op_gets_two_inputs():
    check_op(mg.Op("total", lambda *xs: sum(xs), lambda g, out, *xs, position: g, variadic=True), examples=5)


def in_place(g, out, x):
    g *= 2
    return g


WRONG = {
    "a sign": (np.cos, lambda g, out, x: g * np.sin(x), "sign flipped"),
    "a thousandth": (np.exp, lambda g, out, x: g * out * 1.001, "ratio is 1.001"),
    "a transpose": (np.transpose, lambda g, out, x: g, "mine"),
    "negative inputs only": (np.abs, lambda g, out, x: g, "op mine"),
    "the second order only": (np.exp, lambda g, out, x: g * mg.core.plain(out), "order 2"),
    "a write into g": (lambda x: 2 * x, in_place, "writes into its arguments"),
    "a write into x": (lambda x: x.__imul__(2), lambda g, out, x: 2 * g, "writes into its input"),
}


@pytest.mark.parametrize(("forward", "rule", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_op_is_caught(forward, rule, message):
    with pytest.raises(mg.GradientError, match=message):
        check_op(mg.Op("mine", forward, rule), arrays((2, 2)), examples=10)


def test_a_run_that_compared_nothing_does_not_pass():
    with pytest.raises(ValueError, match="no example was finite"):
        check_op(mg.log, arrays(low=-2, high=-1), examples=3)


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="inputs are a strategy"):
        check_op(mg.tanh, np.ones(2))
    with pytest.raises(ValueError, match="low < high"):
        arrays(low=1, high=1)


@given(broadcastable(3, low=1e-4, high=2e-4, dtype=np.float32))
def test_strategies_keep_to_their_bounds(xs):
    assert len(np.broadcast_arrays(*xs)) == 3
    assert all(x.dtype == np.float32 and 1e-4 <= x.min() <= x.max() <= 2e-4 for x in xs)


def test_overflow_fails_with_its_input_and_a_domain_error_is_counted(monkeypatch):
    monkeypatch.setattr("minigrad.check.examples.PHASES", [Phase.generate])  # shrinking takes seconds
    wide = arrays((), low=-1000, high=1000)
    for forward in (lambda x: np.exp(x) / (1 + np.exp(x)), lambda x: np.log(1 + np.exp(x))):
        with pytest.raises(mg.GradientError, match=r"overflows(.|\n)*inputs\[0\] = array\(\d{3}"):
            check_op(forward, wide)
    assert check_op(mg.log, examples=15).skipped["outside the domain"]
    assert check_op(mg.exp, wide, examples=15).comparisons


def test_a_wrong_slope_at_a_tie_is_found():
    with pytest.raises(mg.GradientError, match="two sides of this kink"):
        check_op(mg.Op("mine", lambda x: np.clip(x, -1, 1), lambda g, out, x: g * ((abs(x) < 1) + 5 * (x == 1))))
    with pytest.raises(mg.GradientError, match="two sides of this kink"):
        check_op(mg.Op("mine", lambda x: np.maximum(x, 0), lambda g, out, x: g * ((x > 0) - 100 * (x == 0))))


def test_float32():
    kernel = mg.Op("kernel", lambda x: np.tanh(np.float32(x)), lambda g, out, x: g * (1 - out**2))
    assert check_op(kernel, examples=10).comparisons
    cancels = mg.Op("cancels", np.square, lambda g, out, x: g * 2 * ((x + 1e6) - 1e6))
    with pytest.raises(mg.GradientError, match="wrong in float32"):
        check_op(cancels)


def test_a_rule_in_plain_numpy_is_checked_to_first_order_and_says_so(capsys):
    def erf(factor):
        forward = np.vectorize(math.erf)
        return mg.Op("erf", forward, lambda g, out, x: g * factor * np.vectorize(math.exp)(-(x**2)))

    check_op(erf(2 / np.sqrt(np.pi)), examples=5)
    assert "first order only" in capsys.readouterr().out
    with pytest.raises(mg.GradientError, match="op erf"):
        check_op(erf(1))
    with pytest.raises(TypeError, match="order 1 only"):
        check_op(erf(2 / np.sqrt(np.pi)), order=2, examples=2)


def test_an_op_with_several_outputs():
    def both(sign):
        rule = lambda g, out, x: g[0] * out[1] + sign * g[1] * out[0]  # noqa: E731
        return mg.MultiOp("both", lambda x: (np.sin(x), np.cos(x)), rule)

    assert not check_op(both(-1), examples=5).notes
    with pytest.raises(mg.GradientError, match="op both_1"):
        check_op(both(1))


def test_a_kink_some_way_from_zero_is_found_by_default():
    relu6 = mg.Op("relu6", lambda x: np.clip(x, 0, 6), lambda g, out, x: g * (x > 0))
    with pytest.raises(mg.GradientError, match="relu6"):
        check_op(relu6)
