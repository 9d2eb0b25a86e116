"""An idiom is known by what it computes."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import Graph

ROWS = {"axis": -1, "keepdims": True}
own_sigmoid = mg.Op("squash", lambda x: 1 / (1 + np.exp(-x)), lambda g, out, x: g * out * (1 - out))
false_sigmoid = mg.Op("sigmoid", np.arctan, lambda g, out, x: g / (1 + x**2))


def shifted_softmax(z):
    e = np.exp(z - z.max(**ROWS))
    return e / e.sum(**ROWS)


SPELLINGS = {
    "sigmoid": [
        mg.sigmoid,
        own_sigmoid,
        lambda z: 1 / (1 + np.exp(-z)),
        lambda z: np.exp(z) / (1 + np.exp(z)),
        lambda z: (1 + np.e ** (-1 * z)) ** -1,
        lambda z: 0.5 * (1 + np.tanh(z / 2)),
        lambda z: np.where(z >= 0, 1 / (1 + np.exp(-z)), np.exp(z) / (1 + np.exp(z))),
    ],
    "tanh": [np.tanh, lambda z: 2 * mg.sigmoid(2 * z) - 1, lambda z: (np.exp(2 * z) - 1) / (np.exp(2 * z) + 1)],
    "relu": [
        mg.relu,
        lambda z: z * (z > 0),
        lambda z: np.maximum(0, z),
        lambda z: np.maximum(z, np.zeros(z.shape)),
        lambda z: np.where(z < 0, 0, z),
        lambda z: (z + abs(z)) / 2,
    ],
    "leaky_relu": [mg.leaky_relu, lambda z: np.maximum(0.2 * z, z)],
    "softplus": [mg.softplus, lambda z: np.log(1 + np.exp(z)), lambda z: np.logaddexp(0, z)],
    "log_sigmoid": [mg.logsigmoid, lambda z: np.log(1 / (1 + np.exp(-z)))],
    "silu": [lambda z: z / (1 + np.exp(-z))],
    "gelu": [mg.gelu],
    "softmax": [
        mg.softmax,
        shifted_softmax,
        lambda z: np.exp(z) / np.exp(z).sum(-1)[:, None],
        lambda z: (np.exp(z).T / np.exp(z).sum(1)).T,
        lambda z: np.exp(z - mg.logsumexp(z, **ROWS)),
    ],
    "log_softmax": [mg.log_softmax, lambda z: np.log(shifted_softmax(z)), lambda z: z - np.log(np.exp(z).sum(**ROWS))],
    "logsumexp": [lambda z: np.log(np.exp(z).sum(1))],
    "norm": [
        lambda z: mg.nn.LayerNorm(4, elementwise_affine=False)(z),
        lambda z: (z - z.mean(**ROWS)) / z.std(**ROWS),
        lambda z: (z - z.mean(**ROWS)) * ((z**2).mean(**ROWS) - z.mean(**ROWS) ** 2 + 1e-3) ** -0.5,
    ],
}


def scores(shape=(3, 4), dtype=float):
    return mg.Tensor(np.random.default_rng(0).normal(size=shape), dtype=dtype) + mg.Tensor(0.1, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("kind", "spelling"), [(kind, f) for kind, fs in SPELLINGS.items() for f in fs])
def test_every_spelling_is_one_idiom(kind, spelling, dtype):
    z = scores(dtype=dtype)
    y = spelling(z)
    idiom = Graph(y.sum()).idioms[y]
    assert (idiom.kind, idiom.input is z, idiom.output is y) == (kind, True, True)
    assert idiom.axis == (-1 if kind in ("softmax", "log_softmax", "logsumexp", "norm") else None)


@pytest.mark.parametrize("shape", [(), (3, 4)])
@pytest.mark.parametrize(
    "lookalike",
    [
        false_sigmoid,
        lambda z: np.log(mg.sigmoid(z) + 1e-8),
        lambda z: np.log(mg.sigmoid(z) + 1e-30),
        lambda z: np.clip(mg.sigmoid(z), 1e-7, 1 - 1e-7),
        lambda z: 1 / (1 + np.exp(-1.01 * z)) * 1.001,
        lambda z: np.clip(z, 0, 6),
        lambda z: np.clip(z, 0, 1000),
        lambda z: np.clip(z, 0, 1e7),
        lambda z: np.where((z > 10) & (z < 50), 0, z * (z > 0)),
        lambda z: np.exp(z) / (np.exp(z).sum() + 1e-12),
        lambda z: mg.stack([np.tanh(z)])[0],
        lambda z: np.where(z > 1e-3, z, 0),
        lambda z: z * (z.data > 0),
        lambda z: 1 - mg.sigmoid(z),
        lambda z: np.exp(z) / (np.exp(z).sum() + 1e-8),
        lambda z: np.exp(z) / np.exp(z).sum().detach(),
    ],
)
def test_a_lookalike_is_none(lookalike, shape):
    y = lookalike(scores(shape))
    assert y not in Graph(y.sum()).idioms


def test_a_minus_sign_that_went_to_the_weights():
    w, x = mg.Tensor([1.0, 2.0]), mg.Tensor([0.3, 0.1])
    p = 1 / (1 + np.exp(u := -w @ x))
    idiom = Graph(p).idioms[p]
    assert (idiom.kind, idiom.input is u) == ("sigmoid_of_negative", True)


@pytest.mark.parametrize("epsilon", [1e-5, mg.Tensor(1e-5)])
@pytest.mark.parametrize("ddof", [0, 1])
def test_batch_norm_with_its_settings(epsilon, ddof):
    x = scores()
    sigma = np.sqrt(x.var(0, ddof=ddof) + epsilon)
    x_hat = (x - x.mean(0)) / sigma
    idiom = Graph(x_hat.sum()).idioms[x_hat]
    assert (idiom.kind, idiom.axis, idiom.epsilon, idiom.ddof) == ("norm", -2, 1e-5, ddof)
    assert idiom.sigma is sigma


def test_a_norm_that_is_scaled_before_it_is_divided():
    x, gamma = scores(), mg.Tensor([1.0, 2.0, 3.0, 4.0])
    sigma = np.sqrt(x.var(0) + 1e-5)
    out, lookalike = gamma * (x - x.mean(0)) / sigma, gamma * (x - x.mean(0)) / x.var(0)
    idioms = Graph((out + lookalike).sum()).idioms
    assert (idioms[out].kind, idioms[out].axis, lookalike in idioms) == ("scaled_norm", -2, False)
    assert idioms[out].input is x and idioms[out].scale is gamma and idioms[out].sigma is sigma


@pytest.mark.parametrize(("target", "is_log_loss"), [([0.0, 1.0, 0.0], True), ([0.5, 0.5, 0.0], False)])
@pytest.mark.parametrize("held", [np.array, mg.Tensor])
def test_the_log_of_a_dot_product_is_a_log_loss_for_a_one_hot_target(target, is_log_loss, held):
    z = scores(3)
    assert (z in Graph(-np.log(mg.softmax(z) @ held(target))).losses) == is_log_loss


y = np.array([2, 0, 2])
Y, YES = np.eye(4)[y], np.array([1.0, 0.0, 0.25])


@pytest.mark.parametrize(
    ("loss", "factor"),
    [
        (lambda z: mg.cross_entropy(z, y), 1 / 3),
        (lambda z: mg.cross_entropy(z, Y, reduction="sum"), 1),
        (lambda z: -np.log(shifted_softmax(z)[np.arange(3), y]).mean(), 1 / 3),
        (lambda z: -np.log(mg.softmax(z)[range(3), list(y)]).sum() / 6, 1 / 6),
        (lambda z: (mg.Tensor(Y) * mg.log_softmax(z)).sum(), -1),
        (lambda z: (np.log(np.exp(z).sum(1)) - z[np.arange(3), y]).sum(), 1),
        (lambda z: -np.log(np.exp(z)[np.arange(3), y] / np.exp(z).sum(1)).sum(), 1),
    ],
)
def test_cross_entropy(loss, factor):
    z = scores()
    L = loss(z)
    ((found_z, found),) = Graph(L).losses.items()
    assert found_z is z and found.output is L
    assert (found.kind, found.axis, found.factor) == ("softmax", -1, pytest.approx(factor))
    np.testing.assert_array_equal(found.target, Y)


def log_loss(p, y):
    return -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean()


@pytest.mark.parametrize("target", [YES, mg.Tensor(YES)])
@pytest.mark.parametrize(
    "loss",
    [
        mg.binary_cross_entropy_with_logits,
        lambda z, y: log_loss(1 / (1 + np.exp(-z)), y),
        lambda z, y: (np.log(1 + np.exp(z)) - y * z).mean(),
        lambda z, y: (np.maximum(z, 0) - z * y + np.log1p(np.exp(-abs(z)))).mean(),
    ],
)
def test_binary_log_loss(loss, target):
    z = scores(3)
    ((found_z, found),) = Graph(loss(z, target)).losses.items()
    assert (found_z is z, found.kind, found.factor) == (True, "sigmoid", pytest.approx(1 / 3))
    np.testing.assert_array_equal(found.target_node.data, YES)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z: np.log(1 + np.exp(z)).sum(),
        lambda z: mg.softplus(z).sum(),
        lambda z: -np.log(mg.softmax(z)[np.arange(3), y] + 1e-8).sum(),
        lambda z: -(2 * Y * Y[::-1] * mg.log_softmax(z) * np.arange(4)).sum(),
        lambda z: log_loss(np.clip(mg.sigmoid(z), 1e-12, 1), Y),
        lambda z: -(mg.softmax(z) * mg.log_softmax(z)).sum(),
    ],
)
def test_no_log_loss(loss):
    assert not Graph(loss(scores())).losses


def test_a_tensor_is_no_part_of_the_factor():
    z = scores()
    inner = mg.cross_entropy(z, y)
    assert Graph(mg.Tensor(2.0) * inner).losses[z].output is inner


def test_a_spelling_is_tried_once_however_often_a_loop_repeats_it():
    calls = []
    squash = mg.Op("squash", lambda x: calls.append(1) or np.tanh(x), lambda g, out, x: g * (1 - out**2))

    def calls_to_recognise(steps):
        W, h = mg.Tensor(np.eye(2)), mg.Tensor([1.0, 2.0])
        for _ in range(steps):
            h = squash(W @ h)
        calls.clear()
        assert [idiom.kind for idiom in Graph(h).idioms.values()] == ["tanh"] * steps
        return len(calls)

    assert calls_to_recognise(2) == calls_to_recognise(200)


def test_reading_a_graph_draws_no_random_number_and_sets_no_gradient():
    z, state = scores(), np.random.get_state()[1].copy()
    graph = Graph(mg.cross_entropy(np.tanh(z), y))
    assert graph.losses and graph.idioms and len(graph.weights + graph.unknown) == 2
    assert all(x.grad is None for x in graph.nodes)
    np.testing.assert_array_equal(np.random.get_state()[1], state)
