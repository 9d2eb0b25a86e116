"""NumPy's functions and an array's methods mean the same on a tensor, and stay in the graph."""

import re
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad.core.dispatch import GRADIENT_FREE
from minigrad.core.rules import NUMPY

X = np.random.default_rng(0).uniform(0.5, 2, (2, 3))
CUBE = np.random.default_rng(1).uniform(0.5, 2, (4, 3, 2))
CALLS = {  # the calls of each function that takes more than x alone
    **dict.fromkeys(
        [np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.outer],
        lambda f, x: [f(x, X[::-1]), f(1.25, x)],
    ),
    **dict.fromkeys([np.logaddexp, np.remainder], lambda f, x: [f(x, -X[::-1]), f(5, x)]),
    **dict.fromkeys(
        [np.sum, np.mean, np.max, np.amax, np.min, np.amin],
        lambda f, x: [f(x), f(x, 0), f(x, axis=-1, keepdims=True), f(x, axis=(0, 1))],
    ),
    **dict.fromkeys([np.stack, np.concatenate], lambda f, x: [f([x, X]), f((X, x, x), axis=-1), f(x)]),
    np.average: lambda f, x: [f(x), f(x, 1, X[0]), f(X, 0, x[:, 0], keepdims=True), f(x, weights=x)],
    np.matmul: lambda f, x: [f(x, x.T), f(CUBE, x), f(x, CUBE)],
    np.dot: lambda f, x: [f(x, 2), f(x, X[0]), f(x[0], x[1]), f(x, x.T), f(x, CUBE), f(CUBE, x), f(x[0], CUBE)],
    np.where: lambda f, x: [f(x > 1, x, 0), f([True, False, True], X, x)],
    np.clip: lambda f, x: [f(x, 1, 1.5), f(x, None, 1), f(x, a_min=1, a_max=None), f(X[::-1], x, 1.5)],
    np.reshape: lambda f, x: [f(x, -1), f(x, (3, 2)), f(x, [1, 6])],
    np.squeeze: lambda f, x: [f(x[:1, None]), f(x[:1, None], 1)],
    np.expand_dims: lambda f, x: [f(x, 1), f(x, axis=(0, -1))],
    np.broadcast_to: lambda f, x: [f(x, (2, 2, 3)), f(x[0, 0], 3)],
    np.transpose: lambda f, x: [f(x), f(x[None], [2, 0, 1])],
    np.swapaxes: lambda f, x: [f(x[None], 0, -1)],
}


@pytest.fixture
def assert_same_with_gradients(numerical_gradient):
    def check(results):
        for i, (ours, numpys) in enumerate(zip(results(mg.Tensor(X)), results(X), strict=True)):
            assert ours.requires_grad
            np.testing.assert_allclose(ours.data, numpys, strict=True)

            def loss(x, i=i):
                return np.sum(np.sin(results(x)[i]))

            np.testing.assert_allclose(mg.grad(loss)(X), numerical_gradient(loss, X), atol=1e-6)

    return check


PLAIN = [f for f in NUMPY if f in CALLS or f in (np.ravel, np.matrix_transpose) or getattr(f, "nin", 0) == 1]


@pytest.mark.parametrize("f", [f for f in PLAIN if f not in GRADIENT_FREE], ids=lambda f: f.__name__)
def test_numpys_functions(f, assert_same_with_gradients):
    assert_same_with_gradients(lambda x: CALLS[f](f, x) if f in CALLS else [f(x / 2.5)])


def test_an_arrays_methods_and_operators(assert_same_with_gradients):
    assert_same_with_gradients(lambda x: [+x, -x, abs(x), x.T, x.ravel(), x.flatten(), x.swapaxes(0, 1), X @ x.T])
    assert_same_with_gradients(lambda x: [x.sum(0), x.mean(axis=1), x.max(), x.min(1, keepdims=True), x.dot(X[0])])
    assert_same_with_gradients(lambda x: [x.reshape(3, 2), x.reshape((6,)), x[None].squeeze(), x.clip(max=1)])
    assert_same_with_gradients(lambda x: [x.transpose(), x.transpose(1, 0), x.transpose((0, 1)), x.transpose(None)])
    assert_same_with_gradients(lambda x: [np.concatenate([x, x[0]], axis=None), x % 0.7, 5 % x, x.mT, x.copy()])
    assert_same_with_gradients(lambda x: [x.var(0), x.std(ddof=1), x.prod(1), x.cumsum(), x.trace(), x.diagonal(1)])
    assert_same_with_gradients(lambda x: [x.take([1, 1]), x.repeat(2), x.repeat([1, 0, 2], axis=1), x.repeat(2, 0)])


def test_where_leaves_entries_out(assert_same_with_gradients):
    some = np.array([True, False, True])
    assert_same_with_gradients(lambda x: [np.sum(x, where=some), x.sum(1, where=x > 1), mg.mean(x, 1, where=some)])
    assert_same_with_gradients(lambda x: [np.mean(x, where=x > 1, keepdims=True), x.mean(where=some)])
    assert_same_with_gradients(lambda x: [x.max(0, where=some, initial=1), np.min(x, 1, where=some, initial=9)])


def test_small_integers_do_not_wrap_around():
    weights = np.array([1, 10, 100])
    for shift in (np.uint8(1), np.array([1], np.uint8)):
        assert mg.grad(lambda x, shift=shift: np.roll(x, shift) @ weights)(np.zeros(3)).tolist() == [10, 100, 1]
    a, b = np.uint8([[200]]), np.uint8([[2]])
    assert [mg.linear(a, b), mg.matmul(a, b), mg.multiply(a, b), -mg.subtract(b, a), mg.square(a)] == [
        *(400, 400, 400, 198, 40_000)
    ]
    assert mg.dot(a[0], b[0]) == mg.inner(a[0], b[0]) == mg.einsum("ij,ij", a, b) == 400
    assert np.diagonal(mg.Tensor(X), np.uint8(1)).data.tolist() == np.diagonal(X, 1).tolist()


def test_numpys_other_arguments_pass_where_they_change_nothing(assert_same_with_gradients):
    assert_same_with_gradients(lambda x: [np.var(x, 0, None, None, 1, True), x.std(1, float), x.sum(0, dtype=None)])
    assert_same_with_gradients(lambda x: [np.sort(x, kind="stable"), np.take(x, [7], None, None, "clip")])
    assert_same_with_gradients(lambda x: [np.hstack([x, x], dtype=float), np.ravel(x, "C"), np.copy(x, "F")])
    assert_same_with_gradients(lambda x: [np.einsum(x, [0, 1], x, [2, 1]), np.einsum(x, [..., 27], X, [3, 27], [...])])
    assert_same_with_gradients(lambda x: [np.einsum("ij,kj", x, x, optimize="greedy", dtype=float, out=None)])


@pytest.mark.parametrize(
    "name",
    ["abs", "exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "relu", "softmax", "log_softmax", "logsumexp"],
)
def test_a_function_is_also_a_method(name):
    x = mg.Tensor(X)
    assert getattr(x, name)().op is getattr(mg, name)(x).op
    assert getattr(x, name)().op.name == name


@pytest.mark.parametrize("f", sorted(GRADIENT_FREE, key=lambda f: f.__name__), ids=lambda f: f.__name__)
def test_gradient_free_functions_give_plain_numpy(f):
    others = [X[::-1]] * (f in (np.isclose, np.allclose, np.array_equal) or getattr(f, "nin", 1) == 2)
    result = f(mg.Tensor(X), *others)
    assert isinstance(result, type(f(X, *others)))
    np.testing.assert_array_equal(result, f(X, *others))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (np.cumprod, r"np\.cumprod has no derivative rule.*mg\.Op"),
        (np.cbrt, r"np\.cbrt has no derivative rule"),
        (np.linalg.eig, r"np\.linalg\.eig has no derivative rule"),
        (np.add.reduce, r"np\.add\.reduce has no derivative rule"),
        (lambda x: np.exp(x, where=X > 1), r"np\.exp does not take where="),
        (lambda x: np.exp(x, dtype=np.float32), r"np\.exp does not take dtype="),
        (lambda x: np.mean(x, 0, np.float32), r"np\.mean does not take dtype="),
        (lambda x: np.reshape(x, 6, order="F"), r"np\.reshape does not take order="),
        (lambda x: np.var(x, 0, None, np.zeros(3)), r"np\.var does not take out="),
        (lambda x: np.pad(x, 1, print), "one of NumPy's names"),
    ],
)
def test_what_has_no_rule_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call(mg.Tensor(X))


def test_the_reference_names_everything():
    page = (Path(__file__).parents[3] / "docs" / "reference.md").read_text("utf-8")
    names = {*mg.__all__, *mg.linalg.__all__, *mg.nn.__all__, *mg.optim.__all__} - {"ACTIVATIONS"}
    missing = names - set(re.findall(r"\w+", page))
    assert not missing


@pytest.mark.parametrize("name", ["sigmoid", "logsigmoid", "softplus", "gelu", "softmax", "log_softmax", "logsumexp"])
def test_plain_bytes_do_not_wrap_around(name):
    pixels, function = np.array([1, 3, 200], np.uint8), getattr(mg, name)
    np.testing.assert_allclose(function(pixels), function(pixels.astype(float)))


def test_nor_do_they_in_a_loss():
    assert mg.mse(np.uint8([1]), np.uint8([200])) == 199**2
    assert mg.cross_entropy(np.uint8([1, 3]), 0) == pytest.approx(2.126928)
    assert mg.binary_cross_entropy_with_logits(np.uint8([3]), np.uint8([0])) == pytest.approx(3.048587)
