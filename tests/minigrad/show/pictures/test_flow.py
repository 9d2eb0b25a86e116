import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad.show.derivation import Chain
from minigrad.show.pictures.flow import Flow


def test_each_layer_has_the_norms_of_its_gradients_on_a_log_scale():
    Ws = [mg.Tensor(np.eye(2) / 10) for _ in range(5)]
    h = np.ones(2)
    for W in Ws:
        h = W @ h
    flow = Flow(Chain(h.sum()))
    values, weights = zip(*(station.sizes.values() for station in flow.stations))
    assert values == pytest.approx(2**0.5 * np.logspace(-4, 0, 5)) and weights == pytest.approx([2e-4] * 5)
    heights = [y for _, y in flow.drawing.groups["curve", "curve0"][""][0].points]
    assert np.diff(heights) == pytest.approx([heights[1] - heights[0]] * 4) and heights[0] > heights[1]
    assert "shrinks from 1.4 to 0.00014" in flow.drawing.svg()


@pytest.mark.parametrize("relu", [mg.relu, lambda z: np.maximum(0, z)])
def test_a_relu_unit_is_dead_only_if_it_is_off_for_every_example(relu):
    X = np.array([[1.0], [-1.0]])
    h = relu(X @ mg.Tensor([[1.0, -1, 0, 0]]) + mg.Tensor([0.0, 0, -1, 1]))
    flow = Flow(Chain((h @ mg.Tensor(np.ones((4, 1)))).sum()))
    assert [station.stuck for station in flow.stations] == [0.25, None] and "Dead units" in flow.drawing.svg()


@pytest.mark.parametrize("f, saturated", [(mg.tanh, 0.75), (mg.sigmoid, 0.5)])
def test_a_unit_is_saturated_where_its_function_is_nearly_flat(f, saturated):
    h = f(mg.Tensor([[0.5], [3], [-6], [9]]) @ np.ones(1))
    assert Flow(Chain(mg.Tensor(np.ones(4)) @ h)).stations[0].stuck == saturated


def test_an_rnn_is_shown_by_time_step_with_a_curve_for_each_state(vocab):
    L = mm.RNN(vocab, cell="lstm", embedding=3, hidden=4).loss("the keys " * 20, "here")
    flow = Flow(chain := Chain(L))
    named = {t.name: t for t in chain.variables}
    assert [station.name for station in flow.stations] == ["<s>", *["the", "keys"] * 20]
    assert list(flow.stations[2].sizes.values()) == pytest.approx(
        [np.linalg.norm(chain.grads[named[name]]) for name in ("m₃", "h₃")], rel=1e-4
    )
    assert (flow.drawing.width, flow.drawing.height) == (960, 470)


@pytest.mark.parametrize("Cell, last", [(mg.nn.GRUCell, 0), (mg.nn.LSTMCell, 0), (mg.nn.LSTMCell, 1)])
def test_a_loss_on_a_gated_cells_last_state_shows_every_step(Cell, last):
    cell, state, states = Cell(2, 3, seed=0), None, []
    for x in np.random.default_rng(0).normal(size=(4, 2, 2)):
        state = cell(x, state)
        states.append(state[last] if isinstance(state, tuple) else state)
    L = (states[-1] ** 2).sum()
    L.backward()
    flow = Flow(Chain(L))
    curves = [[x.sizes[name] for x in flow.stations if name in x.sizes] for name in flow.stations[0].sizes]
    assert pytest.approx([np.linalg.norm(h.grad) for h in states]) in curves
    assert all(map(all, curves)) and "shrinks" in flow.drawing.svg()


def test_a_gradient_of_zero_has_a_line_of_its_own():
    h = mg.relu(mg.Tensor(-np.ones((2, 2))) @ np.ones(2))
    flow = Flow(Chain(mg.Tensor(np.ones(2)) @ h))
    assert flow.stations[0].sizes["of its weights"] == 0 and ">0</text>" in flow.drawing.svg()


def deep(f):
    rng = np.random.default_rng(0)
    h, sums = rng.normal(size=(3, 6)), []
    for _ in range(4):
        sums.append(h @ mg.Tensor(rng.normal(0, 6, (6, 6))))
        h = f(sums[-1])
    return Flow(Chain(h.sum())), [z.data for z in sums]


@pytest.mark.parametrize("f", [lambda z: 1 / (1 + np.exp(-z)), lambda z: np.exp(z) / (1 + np.exp(z))])
def test_a_sigmoid_that_is_written_out_saturates(f):
    flow, sums = deep(f)
    expected = [np.mean(f(z) * (1 - f(z)) < 0.05 / 4) for z in sums]
    assert [station.stuck for station in flow.stations] == pytest.approx(expected) and min(expected) > 0.2


@pytest.mark.parametrize("f", [lambda z: z * (z > 0), lambda z: np.where(z > 0, z, 0), lambda z: (z + abs(z)) / 2])
def test_a_relu_that_is_written_out_dies(f):
    flow, sums = deep(f)
    expected = [(z <= 0).all(axis=0).mean() for z in sums]
    assert [station.stuck for station in flow.stations] == pytest.approx(expected) and any(expected)


@pytest.mark.parametrize(
    "f, dead",
    [
        (mg.leaky_relu, 0.5),
        (lambda z: np.maximum(z, 0.01 * z), 0.5),
        (lambda z: mg.leaky_relu(z, 0.2), 0),
        (mg.softplus, 0.25),
        (lambda z: np.log(1 + np.exp(z)), 0.25),
    ],
)
def test_a_leaky_or_soft_relu_is_dead_where_it_is_nearly_flat_for_every_example(f, dead):
    h = f(np.array([[1.0], [2.0]]) @ mg.Tensor([[-4.0, -2, 1, 3]]))
    assert Flow(Chain((h @ mg.Tensor(np.ones((4, 1)))).sum())).stations[0].stuck == dead


@pytest.mark.parametrize("f", [np.arctan, lambda z: np.clip(z, -1, 1), np.sin])
def test_nothing_is_claimed_of_another_activation(f):
    flow, _ = deep(f)
    assert [station.stuck for station in flow.stations] == [None] * 4 and "not measured" in flow.drawing.svg()
