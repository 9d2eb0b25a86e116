import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg

X = np.random.default_rng(0).uniform(0.5, 1.5, (3, 3))


@pytest.mark.ops(where=lambda op: any(op.rules))
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data(), factor=st.sampled_from([1.001, 0.999, -1]))
def test_every_op_passes_and_fails_with_a_rule_off_by_a_sign_or_a_thousandth(op, calls, data, factor):
    inputs, params = data.draw(calls.filter(lambda call: call[0][0].size))
    position = data.draw(st.sampled_from([i for i in range(len(inputs[: len(op.rules)])) if op.rule(i)]))
    rules = list(op.rules)
    rules[position] = lambda *args, **kwargs: factor * op.rules[position](*args, **kwargs)
    spoilt = mg.Op("spoilt", op.forward, *rules, variadic=op.variadic)

    assert not mg.gradcheck(lambda *xs: op(*xs, **params), *inputs, order=2, entries=1).kinks
    if (
        np.abs(
            mg.jacobian(lambda x: op(*inputs[:position], x, *inputs[position + 1 :], **params))(inputs[position])
        ).sum()
        > 1e-3
    ):
        with pytest.raises(mg.GradientError, match="The fault is in the op spoilt"):
            mg.gradcheck(lambda *xs: spoilt(*xs, **params), *inputs)


@pytest.mark.parametrize("A", [X, X[:2]], ids=["square", "oblong"])
def test_a_missing_transpose_is_caught(A):
    product = mg.Op("product", np.matmul, lambda g, out, A, B: g @ B.T, lambda g, out, A, B: A @ g)
    with pytest.raises(mg.GradientError, match="product"):
        mg.gradcheck(product, A, X)


@pytest.mark.parametrize(
    ("forward", "rule"),
    [(np.sin, lambda g, out, x: np.cos(x)), (mg.softmax, lambda g, out, x: 0 * g)],
    ids=["g forgotten", "rows that sum to 1"],
)
def test_a_rule_that_is_right_only_for_a_gradient_of_ones_is_caught(forward, rule):
    with pytest.raises(mg.GradientError, match="The fault is in the op mine"):
        mg.gradcheck(mg.Op("mine", forward, rule), X)


@pytest.mark.parametrize(("factor", "hint"), [(-1, "Is a sign flipped"), (1.001, "The ratio is 1.001")])
def test_the_faulty_op_is_found_in_a_large_graph(factor, hint):
    squash = mg.Op("squash", np.tanh, lambda g, out, x: factor * g * (1 - out**2))

    def f(W):
        h = X[0]
        for t in range(30):
            with mg.group(f"step {t}"):
                h = (squash if t == 25 else mg.sin)(W @ h / 3).named(f"h{t}")
        return h

    with pytest.raises(mg.GradientError, match=rf"by W\[0, 0\].*\n.*op squash, which made h25 in step 25.*{hint}"):
        mg.gradcheck(f, mg.Tensor(X, name="W"))


def test_a_rule_that_leaves_the_graph_fails_at_the_second_order_only():
    square = mg.Op("square", np.square, lambda g, out, x: g * 2 * mg.core.plain(x))
    assert mg.gradcheck(square, 3.0).comparisons == 1
    with pytest.raises(mg.GradientError, match=r"derivative of order 2 is wrong.*\n.*op square"):
        mg.gradcheck(square, 3.0, order=2)


def test_one_wrong_entry_among_many_is_caught():
    spoilt = mg.Op("spoilt", np.sin, lambda g, out, x: g * np.cos(x) * (np.arange(1000) != 617))
    with pytest.raises(mg.GradientError, match="along a random direction"):
        mg.gradcheck(spoilt, np.ones(1000), entries=3)


@pytest.mark.parametrize("f", [lambda x: x * x.detach(), lambda x: x * x.item() + mg.relu(x - 3) * 0 + 0])
def test_a_value_that_leaves_the_graph_is_not_blamed_on_an_op(f):
    with pytest.raises(mg.GradientError, match=r"rules give 2 and finite differences 4.*\n.*\.detach\(\)"):
        mg.gradcheck(f, 2.0)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x**2, np.float32(3)),
        (lambda x: x**2, 3),
        (lambda x: x**3, 0.0),
        (lambda x: x**2, 1e9),
        (lambda x: x + 1e9, 1.0),
        (lambda x: mg.sin(1000 * x), 0.3),
        (mg.log, 1e-9),
        (mg.exp, 50.0),
        (mg.tanh, 20.0),
        (mg.relu, 1e-7),
        (mg.logsumexp, [0, -np.inf, 1]),
    ],
)
def test_no_false_alarm(f, x):
    report = mg.gradcheck(f, x, order=2)
    assert report.comparisons
    assert "match finite differences" in str(report)


@pytest.mark.parametrize(
    ("f", "x", "kinks"),
    [
        (mg.relu, 0.0, ["inputs[0] (in relu)"]),
        (abs, [1.0, 0.0], ["inputs[0][1] (in abs)"]),
        (mg.max, mg.Tensor([4, 1, 4], name="x"), ["x[0] (in max)", "x[2] (in max)"]),
        (lambda x: mg.relu(x) - mg.relu(-x), 0.0, ["inputs[0] (in relu)"]),
        (lambda x: x + (x > 0), 0.0, ["inputs[0]"]),
    ],
)
def test_a_kink_is_reported_as_one(f, x, kinks):
    report = mg.gradcheck(f, x)
    assert list(report.kinks) == kinks
    assert "kink" in str(report)


def test_a_kink_does_not_hide_a_wrong_rule():
    double = mg.Op("double", lambda x: 2 * x, lambda g, out, x: g)
    with pytest.raises(mg.GradientError, match="op double"):
        mg.gradcheck(lambda x: double(mg.relu(x)), [0.0, 1.0])


def test_a_kink_does_not_hide_a_value_that_leaves_the_graph_elsewhere():
    with pytest.raises(mg.GradientError, match=r"by inputs\[1\].*\n.*\.detach\(\)"):
        mg.gradcheck(lambda a, b: mg.relu(a) + b * b.detach(), 0.0, 2.0)


@pytest.mark.parametrize(("f", "message"), [(mg.log, "not finite here.*\nlog made"), (mg.sqrt, "inf.\nsqrt made")])
def test_an_infinity_is_traced_to_its_op(f, message):
    with pytest.raises(mg.GradientError, match=message):
        mg.gradcheck(f, 0.0)


def test_a_float32_model_is_checked_in_float64_and_left_as_it_was():
    model = mg.nn.MLP([3, 2, 2], seed=0, dtype=np.float32)
    old_loss, before = model(X).sum(), model.state_dict()
    with mg.no_grad():
        report = mg.gradcheck(lambda x, y: mg.cross_entropy(model(x), y), X, [0, 1, 1], params=model.parameters())
    assert (report.comparisons, report.error < 1e-8) == (9 + 14, True)
    assert all(p.grad is None and p.dtype == np.float32 for p in model.parameters())
    np.testing.assert_equal(model.state_dict(), before)
    old_loss.backward()


def test_an_unused_input_is_reported():
    assert "does not depend on inputs[1]" in str(mg.gradcheck(lambda a, b: a * 2, 1.0, 2.0))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda w: mg.gradcheck(w * 2, w), "takes a function"),
        (lambda w: mg.gradcheck(lambda: w * 2), "nothing to check"),
        (lambda w: mg.gradcheck(lambda x: w * 2, w), "depends on none of the inputs.*params="),
        (lambda w: mg.gradcheck(lambda: w, params=[w * 2]), "tracked leaves"),
        (lambda w: mg.gradcheck(lambda x: None, w), "must return a tensor"),
        (lambda w: mg.gradcheck(mg.nn.Dropout(seed=0), w), r"two results.*model.eval\(\)"),
        (lambda w: mg.gradcheck(mg.tanh, w, order=0), "order ≥ 1"),
    ],
)
def test_a_check_that_could_not_fail_is_refused(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(mg.Tensor(X))


def test_parameters_may_be_nested_and_results_several():
    def f(p):
        (W, b), scale = p["layers"][0], p["scale"]
        return mg.tanh(W @ b), scale * scale.detach()

    with pytest.raises(mg.GradientError, match=r"by inputs\[0\]\['scale'\]"):
        mg.gradcheck(f, {"layers": [(X, X[0])], "scale": 2.0})
    held = {"layers": [(mg.Tensor(X), mg.Tensor(X[0]))], "scale": mg.Tensor(0.0)}
    assert mg.gradcheck(lambda: f(held)[0], params=held).unused == ("params['scale']",)


def layer_norm(x):
    return (x - x.mean()) / x.std()


def layer_norm_rule(g, out, x):
    return (g - g.mean() - out * (g * out).mean()) / x.std()


@pytest.mark.parametrize(
    ("forward", "rule", "around", "x"),
    [
        (layer_norm, layer_norm_rule, lambda y: y, 1e8 + np.array([0.3, -1.2, 2, 0.7])),
        (np.sin, lambda g, out, x: g * np.cos(x), lambda y: y.sum() + 1e9, X),
        (np.sin, lambda g, out, x: g * np.cos(x), lambda y: y + 1e-30 * y.detach() + 1e9, 0.5),
        (lambda x: 1e-18 * np.exp(x), lambda g, out, x: g * out, lambda y: y, 1.0),
        (np.exp, lambda g, out, x: g * out, lambda y: 1e-18 * y, 1.0),
        (lambda x: np.tanh(x.astype(np.float32)), lambda g, out, x: g * (1 - out**2), lambda y: y, X),
        (lambda x: x * np.sin(x.astype(np.float32)), lambda g, out, x: g * (np.sin(x) + x * np.cos(x)), mg.tanh, X),
    ],
    ids=["far from 0", "a large offset", "on a scalar", "a tiny op", "a tiny loss", "float32", "partly float32"],
)
def test_rounding_neither_hides_a_wrong_rule_nor_blames_a_right_one(forward, rule, around, x):
    assert mg.gradcheck(lambda x: around(mg.Op("right", forward, rule)(x)), x).comparisons
    for factor in (-1, 0.5):
        wrong = mg.Op("wrong", forward, lambda *args, factor=factor: factor * rule(*args))
        with pytest.raises(mg.GradientError, match="op wrong"):
            mg.gradcheck(lambda x, wrong=wrong: around(wrong(x)), x)


def test_a_check_that_rounding_blinds_does_not_pass():
    with pytest.raises(mg.GradientError, match="could not tell"):
        mg.gradcheck(lambda x: x * x.detach() + 1e18, 2.0)
    assert "Could not tell at inputs[1]" in str(mg.gradcheck(lambda a, b: a + 1e-20 * b, 1.0, 1.0))


@pytest.mark.parametrize(("slope", "fair"), [(0, True), (0.5, True), (1, True), (-100, False), (1.1, False)])
def test_at_a_kink_a_rule_must_lie_between_the_two_sides(slope, fair):
    relu = mg.Op("mine", lambda x: np.maximum(x, 0), lambda g, out, x: g * ((x > 0) + slope * (x == 0)))
    if fair:
        assert mg.gradcheck(relu, [0.0, 1.0, 0.0]).kinks
    else:
        with pytest.raises(mg.GradientError, match="not between the slopes on the two sides of this kink, 0 and"):
            mg.gradcheck(relu, [0.0, 1.0, 0.0])


def test_tied_entries_may_not_each_take_the_whole_gradient():
    with pytest.raises(mg.GradientError, match="all entries that equal 4 together"):
        mg.gradcheck(mg.Op("mine", np.max, lambda g, out, x: g * (x == out)), [4.0, 1.0, 4.0])
