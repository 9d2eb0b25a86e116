import collections
import math

import numpy as np
import pytest

import minigrad as mg


def test_grad_nests_to_any_order():
    f = mg.sin
    for order in range(1, 7):
        f = mg.grad(f)
        assert f(0.3) == pytest.approx(math.sin(0.3 + order * math.pi / 2))


def test_nested_derivatives_are_not_confused():
    assert mg.grad(lambda x: x * mg.grad(lambda y: x * y)(2.0))(3.0) == 6
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(x))(3.0) == 1
    assert mg.grad(lambda x: x * mg.grad(lambda y: x)(x))(3.0) == 0


def test_constant_shares_add_to_a_traced_one():
    hessian = mg.jacobian(mg.grad(lambda x: (x * x + x + x).sum()))(np.ones(2))
    assert hessian.tolist() == [[2, 0], [0, 2]]


def test_grad_gives_numpy_unless_it_is_given_a_tensor():
    f, x = mg.grad(lambda x: (x**3).sum()), mg.Tensor([1, 2])
    assert (type(f(2)), type(f([1, 2])), f(np.ones(1, "f")).dtype) == (np.float64, np.ndarray, "f")
    f(x).sum().backward()
    assert x.grad.tolist() == [6, 12]
    assert isinstance(f(x.detach()), mg.Tensor)


def test_second_derivatives_pass_between_float32_and_float64():
    narrow, wide = mg.Tensor(np.ones(2, "f")), mg.Tensor([2, 3])
    gradients = mg.grad(lambda a, b: (a * a * b).sum(), (0, 1))(narrow, wide)
    assert [g.data.tolist() for g in gradients] == [[4, 6], [1, 1]]
    gradients[0].sum().backward()
    assert (narrow.grad.tolist(), wide.grad.tolist()) == ([4, 6], [2, 2])


def test_grad_touches_no_grad_attribute_and_works_under_no_grad():
    w, x = mg.Tensor(3), mg.Tensor(2)
    with mg.no_grad():
        assert mg.grad(lambda x: w * x * x)(x).item() == 12
        assert mg.grad(mg.grad(lambda x: w * x * x))(2.0) == 6
    assert w.grad is x.grad is None


def test_value_and_grad_runs_the_function_once():
    runs = []

    def f(a, b, *, scale):
        runs.append(1)
        return scale * a * b * b

    assert mg.value_and_grad(f, (0, -1))(2.0, 3.0, scale=10) == (180, (90, 120))
    assert len(runs) == 1


def test_python_control_flow_is_followed():
    f = mg.grad(lambda x: x * x if x > 0 else 5)
    assert (f(3.0), f(-3.0)) == (6, 0)


def test_a_gradient_is_the_callers_to_change():
    a, b = mg.grad(lambda a, b: (a + b).sum(), (0, 1))(np.ones(2), np.ones(2))
    a *= 2
    assert b.tolist() == [1, 1]


def test_jacobian_has_the_results_axes_and_then_the_inputs():
    W, x = np.arange(6.0).reshape(2, 3), np.array([1.0, 2, 3])
    by_W, by_x = mg.jacobian(mg.linear, (1, 0))(x, W)
    np.testing.assert_array_equal(by_x, W)
    np.testing.assert_array_equal(by_W, np.eye(2)[:, :, None] * x)
    p = mg.softmax(x)
    np.testing.assert_allclose(mg.jacobian(mg.softmax)(x), np.diag(p) - np.outer(p, p))
    np.testing.assert_allclose(mg.jacobian(mg.grad(lambda z: mg.cross_entropy(z, 0)))(x), np.diag(p) - np.outer(p, p))
    assert mg.jacobian(mg.jacobian(lambda x: mg.stack([x**2, x**3])))(2.0).tolist() == [2, 12]
    assert mg.jacobian(lambda x: x[:0])(x).shape == (0, 3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mg.grad(mg.tanh)(np.ones(2)), r"scalar result.*\(2,\).*mg\.jacobian"),
        (lambda: mg.grad(mg.tanh, 1)(2.0), "argnums=1 must pick from the 1"),
        (lambda: mg.grad(lambda x: (x, x))(2.0), "one tensor, not tuple"),
        (lambda: mg.grad(lambda x: None)(2.0), "one tensor, not NoneType"),
    ],
)
def test_a_function_that_has_no_gradient_is_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_nested_parameters_get_gradients_in_the_same_structure():
    Layer = collections.namedtuple("Layer", "W b")
    params = {"layers": [(np.ones((1, 2)), np.zeros(1)), Layer(2.0, 3.0)], "unused": np.ones(3, "f")}

    def f(params, x):
        (W, b), last = params.pop("layers")
        return (last.W * (W @ x + b) + last.b).sum()

    gradient = mg.grad(f)(params, np.array([1, 2]))
    np.testing.assert_equal(gradient, {"layers": [([[2, 4]], [2]), (3, 1)], "unused": np.zeros(3)})
    assert [type(part) for part in (gradient["layers"], *gradient["layers"])] == [list, tuple, Layer]
    assert mg.jacobian(lambda p: p["a"] * np.ones(2))({"a": 1.0})["a"].tolist() == [1, 1]
    assert mg.grad(lambda p: mg.grad(lambda q: q["a"] ** 3)(p)["a"])({"a": 2.0}) == {"a": 12}


@pytest.mark.parametrize("sizes", [(2, 2), (2, 3)])
def test_a_list_of_arrays_stays_a_list(sizes):
    gradient = mg.grad(lambda p: p[0].sum() * p[1].sum())([np.ones(n) for n in sizes])
    assert (type(gradient), [g.tolist() for g in gradient]) == (list, [[sizes[1]] * 2, [2] * sizes[1]])
    assert mg.grad(lambda x: (x**2).sum())([[1, 2], [3, 4]]).tolist() == [[2, 4], [6, 8]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "derivative", [mg.grad, mg.core.grad, mg.jacobian, lambda f: lambda x: mg.value_and_grad(f)(x)[1]]
)
def test_a_gradient_that_depends_on_a_tracked_tensor_stays_in_the_graph(derivative):
    w = mg.Tensor(3.0, name="w")
    slope = derivative(lambda x: w * x * x)
    (w + slope(2.0) ** 2).backward()
    assert w.grad == 97
    with mg.no_grad():
        assert slope(2.0) == 12 and not isinstance(slope(2.0), mg.Tensor)


def test_a_named_tuple_of_numbers_keeps_its_names():
    Line = collections.namedtuple("Line", "w b")
    assert mg.grad(lambda p: p.w * p.b)(Line(2.0, 3.0))._asdict() == {"w": 3, "b": 2}
