import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import Graph


def roles(loss, shapes, names=None):
    """Each leaf's role and reason, as in "weight/use". All are tracked, and have no names unless given."""
    rng = np.random.default_rng(0)
    names = names.split() if names else [None] * len(shapes)
    leaves = [mg.Tensor(rng.uniform(0.1, 0.9, shape), name) for shape, name in zip(shapes, names)]
    graph = Graph(loss(*leaves))
    return " ".join("/".join(graph.role(x)).rstrip("/") for x in leaves)


def neuron(w1, w2, x, y):
    return (y - mg.sigmoid(w2 * mg.sigmoid(w1 * x))) ** 2


def test_nothing_tells_a_nameless_neurons_first_weight_from_its_input():
    assert roles(neuron, [()] * 4) == "unknown weight/use unknown target/use"
    assert roles(neuron, [()] * 4, "w1 w2 i y") == "weight/letter weight/use input/letter target/use"


def test_layers_in_which_no_letter_is_a_weights_are_no_sure_formula():
    found = roles(lambda W, a, b: ((np.tanh(a @ W) - np.tanh(b @ W)) ** 2).sum(), [(3, 3)] * 3, "t y labels")
    assert "weight/use" not in found


def test_use_counts_for_more_than_a_letter():
    def loss(inputs, A, B):
        return (np.tanh(inputs @ A) @ B).sum()

    assert roles(loss, [(5, 3), (3, 4), (4, 2)], "W x y") == "input/use weight/use weight/use"


@pytest.mark.parametrize(
    ("loss", "shapes", "expected"),
    [
        (lambda X, w, b, y: ((X @ w + b - y) ** 2).mean(), [(6, 3), 3, (), 6], "input weight weight target"),
        (lambda x, W, b, y: mg.mse(W @ x + b, y), [3, (2, 3), 2, 2], "input weight weight target"),
        (lambda x, A, B: ((np.tanh(x @ A) @ B - x) ** 2).sum(), [(5, 3), (3, 2), (2, 3)], "input weight weight"),
        (lambda C, W: mg.cross_entropy(C[[1, 1]] @ W, [0, 1]), [(4, 3), (3, 2)], "weight/letter weight"),
        (lambda C, W: mg.cross_entropy(C[np.array([[1, 2]])].sum(1) @ W, [0]), [(4, 3), (3, 2)], "weight weight"),
        (lambda x, w, y: np.maximum(0, 1 - y * (w @ x)), [3, 3, ()], "unknown unknown unknown"),
        (lambda X, w, y: ((X @ w - y) ** 2).sum(), [(6, 3), 3, 6], "unknown unknown target"),
        (lambda Q, K, V: (mg.softmax(Q @ K.T) @ V).sum(), [(4, 3), (5, 3), (5, 2)], "unknown unknown unknown"),
        (lambda x, y: x**2 + y**2, [(), ()], "weight weight"),
        (
            lambda x, A, B, dt: (np.tanh(x @ A) * dt @ B).sum(),
            [(5, 3), (3, 4), (4, 2), ()],
            "input weight weight unknown",
        ),
    ],
)
def test_by_use_alone(loss, shapes, expected):
    assert roles(loss, shapes).replace("/use", "") == expected


def test_a_mask_and_a_penaltys_factor_are_no_weights():
    def loss(x, A, B, mask, y, strength):
        return mg.mse((np.tanh(x @ A) * mask) @ B, y) + strength * (A**2).sum()

    found = roles(loss, [(5, 3), (3, 4), (4, 2), (5, 4), (5, 2), ()]).replace("/use", "")
    assert found == "input weight weight unknown target constant"


def test_an_exponent_is_a_constant():
    x, n = mg.Tensor(0.5), mg.Tensor(3.0)
    graph = Graph(x**n)
    assert (graph.role(x).kind, graph.role(n).kind) == ("weight", "constant")


def test_what_the_user_said_comes_first():
    a, x = mg.Tensor(0.5, "x"), mg.Tensor(2.0, "w", requires_grad=False)
    graph = Graph(np.tanh(a * x))
    assert (graph.role(a).kind, graph.role(x)) == ("weight", ("input", "told"))

    layer, x = mg.nn.Linear(2, 1), mg.Tensor([1.0, 2.0], "W")
    graph = Graph(layer(x).sum())
    assert (graph.role(layer.bias), graph.role(x).kind) == (("weight", "told"), "input")


def test_listed_weights_are_all_the_weights():
    w1, w2, x, y = (mg.Tensor(0.5, name) for name in ("w1", "w2", "x", "y"))
    L = neuron(w1, w2, x, y)
    graph = Graph(L, weights=["x", y])
    assert ([w.name for w in graph.weights], graph.unknown) == (["x", "y"], [])
    assert "weight" not in (graph.role(w1).kind, graph.role(w2).kind)
    with pytest.raises(ValueError, match="computed from others"):
        Graph(L, weights=[L])


def test_a_named_number_is_an_input_or_a_target():
    w = mg.Tensor(0.5)
    with mg.naming():
        a, b = 1.0, 1.0
        L = (b - 1 / (1 + np.exp(-(w * a)))) ** 2
    graph = Graph(L)
    assert [graph.role(graph.find(name)).kind for name in "wab"] == ["weight", "input", "target"]
    assert [idiom.input.op.name for idiom in graph.idioms.values() if idiom.kind == "sigmoid"] == ["multiply"]


@pytest.mark.parametrize(
    ("name", "role"), [(None, ("unknown", "")), ("h", ("input", "letter")), ("w_start", ("weight", "letter"))]
)
def test_only_its_name_tells_whether_a_tracked_first_state_is_learned(name, role):
    W, h = mg.Tensor(np.eye(2)), (first := mg.Tensor(np.zeros(2), name))
    for x in np.ones((3, 2)):
        h = np.tanh(W @ h + x)
    assert Graph(h.sum()).role(first) == role
    assert Graph(h.sum(), weights=[W, first]).role(first) == ("weight", "told")


def test_a_factor_of_plain_ratings_is_no_input():
    def loss(users, films, bias):
        return mg.mse(users @ films.T + bias, np.arange(20.0).reshape(4, 5))

    assert roles(loss, [(4, 2), (5, 2), 5]) == "unknown weight/use weight/use"


def test_the_biases_tell_a_scalar_networks_weights_from_its_inputs():
    def loss(x1, x2, a1, a2, a, b1, b2, b, c1, c2, c):
        return mg.relu(1 - (c + c1 * np.tanh(a + a1 * x1 + a2 * x2) + c2 * np.tanh(x1 * b1 + x2 * b2 + b)))

    assert roles(loss, [()] * 11).split() == ["input/use"] * 2 + ["weight/use"] * 9


def test_a_recorded_loop_with_misleading_names():
    def loss(W, x, y, b):
        V = np.zeros(3)
        for t in range(3):
            V = np.tanh(x @ V + y @ W[t] + np.ones(3))
        return ((V - b) ** 2).sum()

    rng = np.random.default_rng(0)
    graph = Graph(mg.record(loss, *(rng.normal(size=shape) for shape in [(3, 2), (3, 3), (3, 2), 3])))
    found = [graph.role(graph.find(name)).kind for name in ("W", "x", "y", "b", "V0")]
    assert found == ["input", "weight", "weight", "target", "input"]


@pytest.mark.filterwarnings("error")
def test_infinity_is_no_count():
    w, limit = mg.Tensor(0.5), mg.Tensor(np.inf)
    assert Graph(w / limit).role(limit).kind != "constant"
