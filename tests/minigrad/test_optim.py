"""tests/peers holds the optimisers against PyTorch's; these tests need no peer."""

from functools import partial

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim

# θ after gradients of 2 and then −1, from θ = 1 at a rate of 0.1, by each one's published equations.
ADAM_STEP = 0.1 * (0.08 / 0.19) / (0.004996 / 0.001999) ** 0.5
TWO_STEPS = {
    "sgd": (optim.SGD, 1 - 0.2 + 0.1),
    "momentum": (partial(optim.SGD, momentum=0.9), 1 - 0.2 - 0.1 * (1.8 - 1)),
    "nesterov": (partial(optim.SGD, momentum=0.9, nesterov=True), 1 - 0.38 - 0.1 * (-1 + 0.9 * 0.8)),
    "decay": (partial(optim.SGD, weight_decay=0.5), 0.75 - 0.1 * (-1 + 0.375)),
    "adagrad": (optim.Adagrad, 1 - 0.1 + 0.1 / 5**0.5),
    "rmsprop": (optim.RMSprop, 1 - 1 + 0.1 / 0.0496**0.5),
    "adam": (optim.Adam, 1 - 0.1 - ADAM_STEP),
    "adamw": (optim.AdamW, (0.999 - 0.1) * 0.999 - ADAM_STEP),
    "rprop": (optim.Rprop, 1 - 0.1),
}
each_optimizer = pytest.mark.parametrize("make", [make for make, _ in TWO_STEPS.values()], ids=TWO_STEPS)


def descend(optimizer, gradients):
    for g in gradients:
        optimizer.params[0].grad = g
        optimizer.step()
    return optimizer.params[0].data


@pytest.mark.parametrize(("make", "expected"), TWO_STEPS.values(), ids=TWO_STEPS)
@pytest.mark.parametrize("start", [1, np.float32(1), np.ones((3, optim.BLOCK // 2), "f")], ids=["f64", "f32", "large"])
def test_two_steps_by_hand(make, expected, start):
    p = mg.Tensor(start)
    dtype = p.dtype
    np.testing.assert_allclose(descend(make([p], lr=np.float64(0.1)), [2, -1]), expected, rtol=1e-5)
    assert (p.dtype, p.shape, np.max(p.grad)) == (dtype, np.shape(start), -1)


@pytest.mark.parametrize(
    ("make", "huge", "expected"),
    [(optim.Adam, 1e20, 0.9974), (optim.AdamW, 1e20, 0.9973), (optim.RMSprop, 1e20, 0.9), (optim.Adam, 1e30, 1)],
)
def test_a_huge_gradient_in_float32_gives_pytorchs_step(make, huge, expected):
    with np.errstate(over="ignore" if huge > 1e20 else "raise"):
        assert descend(make([mg.Tensor(np.float32(1))]), [huge, 1, 1, 1]) == pytest.approx(expected, abs=6e-5)


@each_optimizer
def test_blocks_and_memory_layout_change_nothing(make, monkeypatch):
    start, *gradients = np.random.default_rng(0).standard_normal((4, 5, 3))
    expected = descend(make([mg.Tensor(start)], lr=0.1), gradients)
    for block in (optim.BLOCK, 4):
        monkeypatch.setattr(optim, "BLOCK", block)
        for θ, gs in ((np.asfortranarray(start), gradients), (start, map(np.asfortranarray, gradients))):
            np.testing.assert_array_equal(descend(make([mg.Tensor(θ)], lr=0.1), gs), expected)


@each_optimizer
def test_a_saved_state_carries_on_exactly(make):
    first = make([mg.Tensor([1, 2])], lr=0.1)
    second = make([mg.Tensor(descend(first, [[1, -1], [2, 3]]))], lr=0.1)
    state = first.state_dict()
    expected = descend(first, [[1, 1]])
    second.load_state_dict(state)
    np.testing.assert_array_equal(descend(second, [[1, 1]]), expected)


@each_optimizer
def test_a_parameter_without_a_gradient_stays(make):
    used, unused = mg.Tensor(1), mg.Tensor(1)
    optimizer = make([used, unused], lr=0.1)
    (3 * used).backward()
    optimizer.step()
    optimizer.zero_grad()
    assert (used.item() < 1, unused.item(), used.grad) == (True, 1, None)


def test_a_parameter_listed_twice_takes_one_step():
    w = mg.Tensor(1)
    (3 * w).backward()
    optim.SGD([w, w], 0.1).step()
    assert w.item() == pytest.approx(0.7)


def test_the_rate_can_be_changed():
    optimizer = optim.SGD(mg.Tensor([1, 2]), 0.1)
    optimizer.lr = 0.5
    assert descend(optimizer, [1]).tolist() == [0.5, 1.5]


def test_rprop_grows_its_step_while_the_sign_holds():
    θ = descend(optim.Rprop([mg.Tensor(0)], 1), [1e-200, 1e-200, -5, -5])
    assert θ == pytest.approx(-1 - 1.2 - 0 + 0.6)


@pytest.mark.parametrize(("scale", "limit", "after"), [(1, 10, 1), (1, 1, 0.2), (1e30, 5, 1)])
def test_clipping_scales_all_gradients_together(scale, limit, after):
    a, b, unused = mg.Tensor(np.float32(0)), mg.Tensor(np.zeros(2, "f")), mg.Tensor(0)
    a.grad, b.grad = 3 * scale, [0, 4 * scale]
    assert optim.clip_grad_norm(iter([a, b, b, unused]), limit) == pytest.approx(5 * scale)
    assert [a.grad, *b.grad] == pytest.approx([3 * after, 0, 4 * after], rel=1e-5)
    assert a.grad.dtype == b.grad.dtype == np.float32


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_clipping_reports_a_gradient_that_is_not_finite(bad):
    p = mg.Tensor([0, 0])
    p.grad = [1, bad]
    np.testing.assert_equal([optim.clip_grad_norm([p], 1), p.grad[0]], [bad, 1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda w: optim.SGD([], 0.1), "no parameters"),
        (lambda w: optim.SGD([w.data], 0.1), "expected tensors"),
        (lambda w: optim.SGD(mg.nn.Linear(1, 1), 0.1), r"such as model.parameters\(\), not Linear"),
        (lambda w: optim.SGD([0.1 * w], 0.1), "only a leaf can be updated"),
        (lambda w: optim.SGD([w], -0.1), "lr must be at least 0"),
        (lambda w: optim.SGD([w], np.nan), "lr must be at least 0"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), "beta2 must be .* below 1"),
        (lambda w: optim.Rprop([w], etas=(1.2, 0.5)), "a factor below 1 and a factor above 1"),
        (lambda w: optim.Adam([w]).load_state_dict(optim.Adagrad([w]).state_dict()), "not from Adam"),
        (lambda w: optim.SGD([{"params": [w]}]), "one optimiser for each group"),
        (lambda w: optim.Adam([w], amsgrad=True), r"amsgrad=. Its arguments are \(params, lr, betas"),
        (lambda w: setattr(optim.SGD([w]), "momentum", -1), "momentum must be at least 0"),
        (lambda w: optim.clip_grad_norm([w], 0), "must be above 0"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(mg.Tensor([1, 2]))


@each_optimizer
def test_a_state_brings_its_settings(make):
    first, second = make([mg.Tensor([1, 2])], lr=0.1), make([mg.Tensor([1, 2])], lr=0.1)
    first.lr, first.weight_decay = 0.01, 0.3
    second.load_state_dict(first.state_dict())
    np.testing.assert_array_equal(descend(second, [1, 2]), descend(first, [1, 2]))
    second.lr = 0.5
    second.load_state_dict(first.state_dict(settings=False))
    assert second.lr == 0.5


def test_momentum_that_is_set_later_is_used_or_refused():
    late, new = optim.SGD([mg.Tensor(1)], 0.1), optim.SGD([mg.Tensor(1)])
    late.momentum = 0.9
    assert descend(late, [2, -1]) == pytest.approx(TWO_STEPS["momentum"][1])
    new.load_state_dict(late.state_dict())
    assert descend(new, [0]) == pytest.approx(1 - 0.1 * 0.9 * 0.8)
    with pytest.raises(AttributeError, match=r"Adam has no momentum. It has params, lr, betas"):
        optim.Adam([mg.Tensor(1)]).momentum = 0.9


@pytest.mark.parametrize(("name", "value"), [("lr", -1), ("betas", (0.9, 1)), ("weight_decay", float("nan"))])
def test_a_setting_is_checked_when_it_is_changed(name, value):
    optimizer = mg.optim.Adam([mg.Tensor(1)])
    optimizer.lr = 0.1 - 0.1 * 3 / 3  # rounds to just below 0
    with pytest.raises(ValueError, match="must be at least 0"):
        setattr(optimizer, name, value)
