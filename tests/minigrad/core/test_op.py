import numpy as np
import pytest

import minigrad as mg

cube = mg.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)


def test_one_rule_gives_every_order():
    w = mg.Tensor(2)
    cube(w).backward()
    assert (w.grad, mg.grad(mg.grad(cube))(2.0), mg.grad(mg.grad(mg.grad(cube)))(2.0)) == (12, 12, 6)


def test_plain_inputs_give_plain_results():
    assert type(cube(np.ones(2))) is np.ndarray
    assert cube([1, 2]).tolist() == [1, 8]
    assert mg.add([1], [2]).tolist() == [3]
    assert mg.multiply((1, 2), 2).tolist() == [2, 4]


def test_settings_reach_the_rule_and_none_marks_an_input_without_a_gradient():
    scaled = mg.Op("scaled", lambda x, y, by: x * y * by, lambda g, out, x, y, by: g * y * by, None)
    x, y = mg.Tensor(2), mg.Tensor(3)
    scaled(x, y, by=5).backward()
    assert (x.grad, y.grad) == (15, None)
    assert not scaled(2.0, y, by=5).requires_grad


def test_a_variadic_rule_is_told_the_position():
    weighted = mg.Op(
        "weighted",
        lambda *xs: sum(i * x for i, x in enumerate(xs)),
        lambda g, out, *xs, position: g * position,
        variadic=True,
    )
    assert mg.grad(weighted, (0, 1, 2))(1.0, 1.0, 1.0) == (0, 1, 2)
    assert mg.grad(lambda x: weighted(x, 5, x, x))(1.0) == 5


def test_a_rule_may_return_a_number_or_another_type():
    x = mg.Tensor(np.float32(2.5))
    floor = mg.Op("floor", lambda x: int(x), lambda g, out, x: 0)
    y = floor(x) + mg.Op("wide", lambda x: x, lambda g, out, x: np.float64(g))(x)
    y.backward()
    assert (y.data, y.dtype, x.grad, x.grad.dtype) == (4.5, np.float32, 1, np.float32)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mg.Op("f", np.sin), "takes a forward function, then"),
        (lambda: mg.Op("f", np.sin, [np.cos]), "takes a forward function, then"),
        (lambda: mg.Op("f", np.sin, np.cos, np.cos, variadic=True), "takes one rule"),
        (lambda: cube(mg.Tensor(1), 2), "rules for 1 input.* given 2"),
        (lambda: mg.Op("f", np.sin, lambda g, x: g)(mg.Tensor(1)).backward(), r"rule of f, which is given \(g, out"),
    ],
)
def test_a_malformed_op_is_explained(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake()


@pytest.mark.parametrize(("rule", "got"), [(lambda g, out, x: g.T, r"shape \(3, 2\)"), (lambda *_: None, "NoneType")])
def test_a_rules_misfit_result_is_refused(rule, got):
    y = mg.Op("f", np.sin, rule)(mg.Tensor(np.ones((2, 3)), name="W"))
    with pytest.raises(ValueError, match=rf"Op\('f'\) gave {got} as the gradient of W of shape \(2, 3\)"):
        y.sum().backward()


polar = mg.MultiOp(
    "polar",
    lambda r, angle: (r * np.cos(angle), r * np.sin(angle)),
    lambda g, out, r, angle: g[0] * np.cos(angle) + g[1] * np.sin(angle),
    lambda g, out, r, angle: g[1] * out[0] - g[0] * out[1],
)


@pytest.mark.parametrize("used", [lambda x, y: x, lambda x, y: y, lambda x, y: x * y**2])
@pytest.mark.parametrize("r", [2.0, np.array([1.0, 3.0])])
def test_an_op_may_have_several_outputs(used, r):
    def by_op(r, angle):
        return mg.sum(used(*polar(r, angle)))

    def by_hand(r, angle):
        return mg.sum(used(r * mg.cos(angle), r * mg.sin(angle)))

    for derivative in (lambda f: mg.grad(f, 0), lambda f: mg.grad(f, 1), lambda f: mg.grad(mg.grad(f, 1), 1)):
        np.testing.assert_allclose(derivative(by_op)(r, 0.4), derivative(by_hand)(r, 0.4))
    assert polar(2.0, 0.0) == (2, 0)


def test_outputs_that_were_not_announced_are_not_dropped():
    three = mg.MultiOp("three", lambda x: (x, x, x), lambda g, out, x: sum(g))
    with pytest.raises(ValueError, match="needs outputs=3"):
        three(mg.Tensor(1))


def test_a_setting_that_the_rule_lacks_is_refused_at_the_call():
    with pytest.raises(TypeError, match="exp does not take dtype="):
        mg.exp(mg.Tensor(1), dtype=np.float32)


def test_a_masked_array_is_refused():
    masked = np.ma.array([1, 2], mask=[0, 1])
    for use in (mg.Tensor, lambda masked: mg.Tensor([1, 1]) * masked, lambda masked: mg.add(masked, mg.Tensor(1))):
        with pytest.raises(TypeError, match=r"masked array.*\.filled"):
            use(masked)
