"""Entries that the loss never used, and kinks."""

import numpy as np
import pytest

import minigrad as mg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the forward pass
ROWS = np.array([[np.nan, np.inf], [1, 2]])
UNUSED = {  # name: (function, where, gradient, the diagonal of the Hessian)
    "where": (lambda x: mg.where(x > 0, mg.sqrt(x), 0).sum(), [-1, 4], [0, 0.25], [0, -1 / 32]),
    "log at 0": (lambda x: mg.where(x <= 0, 0, x * mg.log(x)).sum(), [0, 1], [0, 1], [0, 1]),
    "a loss that goes on": (lambda x: mg.where(x > 0, mg.sqrt(x), 1).sum() ** 2, [-1, 4], [0, 1.5], [0, -1 / 16]),
    "second order only": (lambda x: mg.where(x > 0, x**1.5, 0).sum() ** 2, [0, 4], [0, 48], [0, 24]),
    "a mask": (lambda x: mg.log(x)[x > 0].sum(), [0, 2], [0, 0.5], [0, -0.25]),
    "an index": (lambda x: (1 / x)[1], [0, 2], [0, -0.25], [0, 0.25]),
    "maximum": (lambda x: mg.maximum(mg.log(x), -100).sum(), [0, 2], [0, 0.5], [0, -0.25]),
    "an infinite g at relu": (lambda x: mg.sqrt(mg.relu(x)).sum(), [-1, 4], [0, 0.25], [0, -1 / 32]),
    "a shared weight": (lambda w: mg.where([0, 1], w[0] * np.log([-1, np.e]), 0).sum(), [3], [1], [0]),
    "a product": (lambda w: mg.where([0, 1], (ROWS @ w) ** 2, 0).sum(), [1, 1], [6, 12], [2, 8]),
    "a layer": (lambda w: mg.tanh(mg.linear(ROWS, w[None]))[1, 0], [0, 0], [1, 2], [0, 0]),
    "a list": (lambda x: mg.stack([mg.sqrt(v) for v in x])[1:].sum(), [-1, 4], [0, 0.25], [0, -1 / 32]),
    "where=": (lambda x: mg.sqrt(x).sum(where=x > 0), [-1, 4], [0, 0.25], [0, -1 / 32]),
    "used elsewhere": (lambda x: (mg.where(x > 0, mg.sqrt(x), 0) + x * x).sum(), [-1, 4], [-2, 8.25], [2, 63 / 32]),
}


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize(("f", "x", "gradient", "curvature"), UNUSED.values(), ids=UNUSED)
def test_a_branch_that_was_not_taken_gives_no_nan(f, x, gradient, curvature, dtype):
    leaf = mg.Tensor(x, dtype=dtype)
    f(leaf).backward()
    np.testing.assert_allclose(leaf.grad, np.array(gradient, dtype), rtol=1e-6, strict=True)
    np.testing.assert_allclose(mg.grad(f)(x), gradient)
    hessian = mg.jacobian(mg.grad(f))(x)
    assert np.isfinite(hessian).all()
    np.testing.assert_allclose(np.diag(hessian), curvature)


def test_a_scalars_branch_too():
    assert mg.grad(lambda x: mg.where(x > 0, mg.sqrt(x), 3 * x))(-1.0) == 3


@pytest.mark.parametrize(
    "f", [lambda x: (mg.sqrt(x) ** 2).sum(), lambda x: mg.where(x < 9, mg.sqrt(x) * mg.sqrt(x), 0)[:2].sum()]
)
def test_a_zero_that_comes_by_chance_hides_nothing(f):
    np.testing.assert_array_equal(mg.grad(f)([0, 4, 16])[:2], [np.nan, 1])


def test_a_jacobian_is_zero_where_nothing_connects():
    np.testing.assert_array_equal(mg.jacobian(mg.sqrt)([0, 4]), [[np.inf, 0], [0, 0.25]])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.linalg.norm(x) ** 2,
        lambda x: mg.linalg.norm(x) * mg.linalg.norm(x),
        lambda x: (abs(x) ** 2).sum(),
        lambda x: mg.cos(x.std()),
    ],
)
def test_a_second_derivative_is_never_zero_in_silence(f):
    assert mg.grad(f)(mg.Tensor([0, 0])).data.tolist() == [0, 0]
    with pytest.raises(ValueError, match="cannot find this second derivative"):
        mg.jacobian(mg.grad(f))(np.zeros(2))


def test_a_kink_that_stays_one_keeps_its_slope_of_zero():
    hessian = mg.jacobian(mg.grad(lambda x: (abs(x) + abs(x) ** 3 + x * x).sum() + mg.linalg.norm(x)))
    assert hessian(np.zeros(2)).tolist() == [[2, 0], [0, 2]]
