"""Every op of the table against finite differences, then the values at its awkward points."""

import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg

FLOATS = st.sampled_from([np.float64, np.float32])


def assert_is_the_gradient(gradient, f, xs, rng):
    """Along a random direction in each input. This owes nothing to gradcheck, which has its own tests."""
    for i, claimed in enumerate(gradient(*xs)):
        v = rng.standard_normal(xs[i].shape)
        after, before = (f(*xs[:i], xs[i] + step * v, *xs[i + 1 :]) for step in (1e-6, -1e-6))
        assert np.shape(claimed) == xs[i].shape
        assert np.sum(claimed * v) == pytest.approx((after - before) / 2e-6, rel=1e-6, abs=1e-6)


def check_to_second_order(op, inputs, params):
    free = [i for i in range(len(inputs)) if op.rule(i)]
    xs, rng = [inputs[i] for i in free], np.random.default_rng(0)
    g = rng.standard_normal(np.shape(op.forward(*inputs, **params)))
    vs = [rng.standard_normal(x.shape) for x in xs]

    def first(*xs):  # sin makes the upstream gradient depend on the inputs, so a linear op has second derivatives too
        return np.sum(g * np.sin(op(*(dict(enumerate(inputs)) | dict(zip(free, xs))).values(), **params) / 4))

    def second(*xs):
        return sum(np.sum(share * v) for share, v in zip(mg.grad(first, range(len(xs)))(*xs), vs))

    for f in (first, second):
        assert_is_the_gradient(mg.grad(f, range(len(xs))), f, xs, rng)


def check_types(op, inputs, params, dtypes, tracked):
    """Results take the widest tracked type, and each gradient its own tensor's."""
    given = [
        mg.Tensor(x, dtype=dtype) if op.rule(i) and track else x
        for i, (x, dtype, track) in enumerate(zip(inputs, dtypes, tracked))
    ]
    exact = [mg.Tensor(x) if op.rule(i) else x for i, x in enumerate(inputs)]
    leaves = [(x, y) for x, y in zip(given, exact) if isinstance(x, mg.Tensor)]
    if not leaves:
        return
    out, expected = op(*given, **params), op(*exact, **params)
    assert out.dtype == np.result_type(*(x.dtype for x, _ in leaves))
    np.testing.assert_allclose(out.data, op.forward(*inputs, **params), rtol=1e-4, atol=1e-5)
    g = np.random.default_rng(0).standard_normal(out.shape)
    out.backward(g)
    expected.backward(g)
    for x, y in leaves:
        assert (x.grad.shape, x.grad.dtype) == (x.shape, x.dtype)
        np.testing.assert_allclose(x.grad, y.grad, rtol=1e-4, atol=1e-4)


@pytest.mark.ops(where=lambda op: any(op.rules))
@given(data=st.data(), dtypes=st.tuples(FLOATS, FLOATS, FLOATS), constant=st.integers(-1, 2))
def test_every_op_to_second_order_and_in_every_type(op, calls, data, dtypes, constant):
    inputs, params = data.draw(calls)
    check_to_second_order(op, inputs, params)
    check_types(op, inputs, params, dtypes, tracked=[i != constant for i in range(3)])


@pytest.mark.ops(where=lambda op: not any(op.rules))
@given(data=st.data())
def test_an_op_without_rules_tracks_nothing(op, calls, data):
    inputs, params = data.draw(calls)
    out = op(*map(mg.Tensor, inputs), **params)
    assert not out.requires_grad
    np.testing.assert_array_equal(out.data, op(*inputs, **params))


M, V = np.array([[1.0, 2], [3, 4]]), np.array([5.0, 6])
POINTS = {  # name: (function, where, gradient)
    "a node used twice": (lambda x: (u := x * x) * u + u, 3, 114),
    "sum()": (lambda x: sum([x, x, x]), 2, 3),
    "7 − x": (lambda x: 7 - x, 2, -1),
    "6 / x": (lambda x: 6 / x, 2, -1.5),
    "3 ** x": (lambda x: 3**x, 2, 9.8875106),
    "an array on the left": (lambda x: (np.array([2, 5]) * x).sum(), 2, 7),
    "integers": (lambda x: x / 2, 3, 0.5),
    "a polynomial at 0": (lambda x: 4 * x**0 + 3 * x + x**2, 0, 3),
    "a polynomial at 0, in an array": (lambda x: (x ** np.arange(3)).sum(), [0, 0, 0], [0, 1, 0]),
    "0 ** 3": (lambda x: x[0] ** x[1], [0, 3], [0, 0]),
    "a negative base": (lambda x: x**3, -2, 12),
    "tanh far out": (mg.tanh, 800, 0),
    "sigmoid far left": (mg.sigmoid, -800, 0),
    "sigmoid far right": (mg.sigmoid, 800, 0),
    "softmax far out": (lambda z: mg.softmax(z)[0], [1000, 0], [0, 0]),
    "log_softmax far out": (lambda z: mg.log_softmax(z)[1], [1000, 0], [-1, 1]),
    "logsumexp far out": (mg.logsumexp, [1000, 0], [1, 0]),
    "cross_entropy far out": (lambda z: mg.cross_entropy(z, 1), [1000, 0], [1, -1]),
    "abs at 0": (abs, 0, 0),
    "relu at 0": (mg.relu, 0, 0),
    "maximum at a tie": (lambda x: mg.maximum(x, 0), 0, 0.5),
    "minimum at a tie": (lambda x: mg.minimum(0, x), 0, 0.5),
    "clip at its bounds": (lambda x: x.clip(0, 1).sum(), [0, 1, 2], [1, 1, 0]),
    "max at a tie": (mg.max, [4, 1, 4], [0.5, 0, 0.5]),
    "min at a tie": (mg.min, [1, 1, 4], [0.5, 0.5, 0]),
    "a tiny divisor": (lambda b: 3e-200 / b, 1e-200, -3e200),
    "softplus far out": (lambda x: mg.softplus(x).sum(), [-800, 0, 800], [0, 0.5, 1]),
    "logsigmoid far out": (lambda x: mg.logsigmoid(x).sum(), [-800, 0, 800], [1, 0.5, 0]),
    "gelu far out": (lambda x: mg.gelu(x).sum(), [-800, 0, 800], [0, 0.5, 1]),
    "logaddexp far out": (lambda x: mg.logaddexp(x, 0).sum(), [-np.inf, 0, 800], [0, 0.5, 1]),
    "expm1 far left": (mg.expm1, -50, np.exp(-50)),
    "prod with one zero": (mg.prod, [2, 0, 3], [0, 6, 0]),
    "prod with two zeros": (mg.prod, [2, 0, 0], [0, 0, 0]),
    "prod that underflows": (mg.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
    "prod of nothing": (lambda x: mg.prod(x[:0]), [2], [0]),
    "det of a singular matrix": (mg.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "det of zero": (mg.linalg.det, [[0]], [[1]]),
    "norm at 0": (lambda x: sum(mg.linalg.norm(x, p) for p in (None, 1, 3, 0.5, np.inf)), [0, 0], [0, 0]),
    "norm with a zero entry": (lambda x: mg.linalg.norm(x, 0.5), [0, -4], [0, -1]),
    "norm of a zero row": (lambda x: mg.linalg.norm(x, axis=1).sum(), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "std of equal numbers": (mg.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "sort at a tie": (lambda x: mg.sort(x) @ [1, 2, 3], [4, 1, 4], [2, 1, 3]),
    "dot over no entries": (lambda x: mg.dot(x[:, :0], np.ones((3, 0, 4))).sum(), M, 0 * M),
    "masked soft targets": (lambda z: mg.cross_entropy(z, [1.0, 0, 0]), [0, -np.inf, 0], [-0.5, 0, 0.5]),
    "masked logsumexp": (mg.logsumexp, [0, -np.inf, 0], [0.5, 0, 0.5]),
    "masked cross_entropy": (lambda z: mg.cross_entropy(z, 0), [0, -np.inf, 0], [-0.5, 0, 0.5]),
    "repeated indices": (lambda x: x[[2, 0, 2, 2]] @ [1, 2, 3, 4], [0, 0, 0], [2, 0, 8]),
    "no indices": (lambda x: x[[]].sum(), [1, 2], [0, 0]),
    "negative axes": (
        lambda x: (mg.transpose(x.reshape(2, 2, 2), (-1, 0, 1)) * np.arange(8).reshape(2, 2, 2)).sum(),
        np.zeros(8),
        [0, 4, 1, 5, 2, 6, 3, 7],
    ),
    "a scalar's axis 0, as NumPy allows": (lambda x: x.sum(0) + x.max(-1), 2, 2),
    "matmul by the matrix": (lambda M: (M @ V) @ [1, 10], M, [[5, 6], [50, 60]]),
    "matmul by the vector": (lambda v: (M @ v) @ [1, 10], V, [31, 42]),
    "an empty batch": (lambda W: mg.cross_entropy(mg.linear(np.zeros((0, 2)), W), np.zeros(0, int)), M, 0 * M),
    "where's condition as numbers": (lambda x: mg.where([2, 0], x * 0.3, x * x).mean(), [1, 2], [0.15, 2]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("f", "x", "expected"), POINTS.values(), ids=POINTS)
def test_awkward_points_by_every_route(f, x, expected):
    leaf = mg.Tensor(x)
    y = f(leaf)
    y.backward()
    assert np.isfinite(y.data)
    for gradient in (leaf.grad, mg.grad(f)(x), mg.grad(f)(leaf).data):
        np.testing.assert_allclose(gradient, expected, rtol=1e-7)


def test_powers_at_zero_have_their_higher_derivatives():
    f, derivatives = lambda x: 4 * x**0 + 3 * x**1 + x**2 + x**3, []
    for _ in range(4):
        f = mg.grad(f)
        derivatives.append(f(0.0))
    assert derivatives == [3, 2, 6, 0]


@pytest.mark.parametrize("f", [mg.prod, lambda x: mg.linalg.det(mg.diag(x))], ids=["prod", "det"])
def test_a_product_of_zeros_has_its_third_derivative(f):
    third = mg.grad(lambda x: mg.grad(lambda x: mg.grad(f)(x)[0])(x)[1])
    np.testing.assert_allclose(third(np.zeros(3)), [0, 0, 1], atol=1e-12)


@pytest.mark.parametrize("x", [-4, [-4]])
def test_the_root_of_a_negative_number_is_nan_and_never_complex(x):
    with np.errstate(invalid="ignore"):
        roots = [mg.Tensor(x) ** 0.5, (-4) ** mg.Tensor(0.5)]
    assert all(root.dtype == np.float64 and np.isnan(root.data) for root in roots)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e19, 1e-24])
@pytest.mark.parametrize("order", [None, 3, -1])
def test_a_norm_neither_overflows_nor_underflows(size, order):
    x, exact = mg.Tensor(np.float32([3 * size, 4 * size])), mg.Tensor([3, 4])
    norms = [mg.linalg.norm(y, order) for y in (x, exact)]
    for norm in norms:
        norm.backward()
    np.testing.assert_allclose([norms[0].item() / size, *x.grad], [norms[1].item(), *exact.grad], rtol=1e-5)


def test_nor_does_a_standard_deviation():
    assert mg.grad(mg.std)(np.float32([3e-24, 4e-24])) == pytest.approx([-0.5, 0.5], rel=1e-5)


def test_a_matrix_norm_has_its_second_derivative_or_refuses():
    def second(A):
        return mg.grad(mg.grad(lambda t: mg.linalg.norm(A + t * np.array([[0, 1], [-1, 0]]), "nuc")))

    assert second(np.diag([3, 1]))(0.0) == pytest.approx(1)  # the norm is √(16 + 4t²)
    for t in (0.0, 0.5):
        with pytest.raises(ValueError, match="no second derivative of a matrix norm"):
            second(np.eye(2))(t)


def hessian_times(f, x):
    return mg.grad(lambda x: (mg.grad(f)(x) * np.cos(np.arange(len(x)))).sum())(x)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: mg.pad(mg.Tensor(x), 2, "linear_ramp").sum().backward(),
        lambda x: mg.pad(mg.Tensor(x), 2, "reflect", reflect_type="odd").sum().backward(),
        lambda x: hessian_times(mg.prod, x),
    ],
)
def test_memory_does_not_grow_as_a_square(work):
    tracemalloc.start()
    try:
        work(np.ones(3000))
        assert tracemalloc.get_traced_memory()[1] < 3000 * 3000  # an eighth of one square matrix
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("join", [mg.stack, mg.concatenate])
def test_a_hessian_through_many_parts_never_hands_them_all_to_a_rule(join, monkeypatch):
    hessian_times(lambda x: (join([x, x]) ** 2).sum(), np.ones(2))  # the kernel's trial calls the rule
    x, calls = np.ones(50), []
    monkeypatch.setattr(mg.functions.joining, "along", lambda axis, key: calls.append(sys._getframe(1)) or (key,))
    product = hessian_times(lambda x: (join([x[i : i + 1] for i in range(50)]) ** 3).sum(), x)
    np.testing.assert_allclose(product, 6 * np.cos(np.arange(50)))
    assert calls and not any(frame.f_code.co_name.endswith("_rule") for frame in calls)


def test_the_functions_beyond_numpy_are_their_definitions():
    z, targets = np.array([[0.5, -1, 2], [0, 3, 1]]), np.array([2, 0])
    p = np.exp(z) / np.exp(z).sum(1, keepdims=True)
    np.testing.assert_allclose(mg.sigmoid(z), 1 / (1 + np.exp(-z)))
    np.testing.assert_allclose(mg.relu(z), z * (z > 0))
    np.testing.assert_allclose(mg.softmax(z), p)
    np.testing.assert_allclose(mg.log_softmax(z), np.log(p))
    np.testing.assert_allclose(mg.logsumexp(z, axis=0), np.log(np.exp(z).sum(0)))
    np.testing.assert_allclose(mg.cross_entropy(z, targets), -np.log(p[0, 2] * p[1, 0]) / 2)
    np.testing.assert_allclose(mg.mse(z[0], z[1]), (0.25 + 16 + 1) / 3)
    np.testing.assert_allclose(mg.linear(z[0], z, [1, 2]), [6.25, 1])
