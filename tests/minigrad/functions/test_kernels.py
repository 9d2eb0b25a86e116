"""Each kernel against the plain rule that it stands in for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.core.kernels import KERNELS
from minigrad.functions import ops


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 100 * np.finfo(actual.dtype).eps
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.ops(where=lambda op: op in KERNELS)
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data(), dtype=st.sampled_from([np.float64, np.float32]), order=st.sampled_from("CF"))
def test_a_kernel_equals_its_rule(op, calls, data, dtype, order):
    inputs, params = data.draw(calls)
    inputs = [np.array(x, dtype if op.rule(i) else None, order=order) for i, x in enumerate(inputs)]
    plain_op = mg.Op(op.name, op.forward, *op.rules, variadic=op.variadic)

    def results(op):
        """Each input is used by the op twice, and between those uses gets a share that another node holds too."""
        rng = np.random.default_rng(0)
        xs = [mg.Tensor(x) if op.rule(i) else x for i, x in enumerate(inputs)]
        leaves = [x for x in xs if isinstance(x, mg.Tensor)]
        nodes = [op(*xs, **params), *(x + 1 for x in leaves), op(*xs, **params), *(x + 1 for x in leaves[:1])]
        loss = sum((node * rng.standard_normal(node.shape)).sum() for node in nodes)
        loss.backward()
        loss.backward()  # finds whatever the first one used up
        return [nodes[0].data, *(node.grad for node in [*nodes, *leaves]), *(x.data for x in leaves)]

    for fast, plain in zip(results(op), results(plain_op), strict=True):
        assert_close(fast, plain)


@given(
    ids=st.lists(st.integers(-100, 99), min_size=1, max_size=8),
    width=st.integers(1, 4),
    kind=st.sampled_from([np.int8, np.int32, np.int64]),
)
def test_rows_of_a_table_add_up_whatever_the_ids_type(ids, width, kind):
    C, g = mg.Tensor(np.zeros((100, width))), np.random.default_rng(0).standard_normal((len(ids), width))
    C[np.array(ids, kind)].backward(g)
    assert_close(C.grad, ops.scatter_add(g, key=ids, shape=C.shape))


@given(
    z=st.lists(st.sampled_from([-1e30, -1e4, -90, 0, 1, 80, 90, 1e4, -np.inf]), max_size=4), dtype=st.sampled_from("fd")
)
def test_cross_entropy_equals_its_rule_on_extreme_logits(z, dtype):
    logits = mg.Tensor(np.array([[-100, *z], [3, *z]], dtype))
    targets = np.zeros(2, int)
    loss = mg.cross_entropy(logits, targets)
    loss.backward()
    assert_close(loss.data, mg.cross_entropy(logits.data, targets))
    assert_close(logits.grad, loss.op.rules[0](1, loss.data, logits.data, targets).astype(dtype))


@pytest.mark.parametrize("scale", [1e-20, 1e20, 0])
@pytest.mark.parametrize("offset", [56, -25])
def test_cross_entropy_keeps_its_digits_under_a_tiny_or_huge_gradient(offset, scale):
    z = mg.Tensor(np.array([[offset, offset + 0.5]], np.float32))
    (mg.cross_entropy(z, np.array([0])) * scale).backward()
    np.testing.assert_allclose(z.grad, np.array([[-0.6224593, 0.6224593]]) * scale, rtol=1e-5)


@pytest.mark.parametrize("exponent", [2, 3, 4.0])
def test_a_small_power_equals_its_rule(exponent):
    x = mg.Tensor([-1.5, 0, 0.3, 1e-200, np.inf])
    y = x**exponent
    y.backward(np.ones(5))
    assert_close(y.data, x.data**exponent)
    assert_close(x.grad, y.op.rules[0](1, y.data, *y.operands))


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("lowest", [-79, -800])
def test_the_kernels_for_large_arrays_equal_their_ops(dtype, lowest):
    z = np.linspace(lowest, 800, 2000, dtype=dtype)
    np.testing.assert_allclose(mg.sigmoid(mg.Tensor(z)).data, mg.sigmoid(z), rtol=4 * np.finfo(dtype).eps, strict=True)
    x, W = (np.random.default_rng(0).uniform(0, 1, shape).astype(dtype) for shape in [(2, 3, 128), (130, 128)])
    assert_close(mg.linear(x, mg.Tensor(W)).data, x @ W.T)
    assert_close((x @ mg.Tensor(W).T).data, x @ W.T)
