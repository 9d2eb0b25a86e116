import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import Graph, Names, split_subscript, subscript


def weights(*shapes):
    rng = np.random.default_rng(0)
    return [mg.Tensor(rng.normal(size=shape)) for shape in shapes]


def named_rnn(words=(1, 2, 1)):
    with mg.naming():
        W, U, V = weights((3, 3), (3, 4), (4, 3))
        h, L = np.zeros(3), 0
        for word in words:
            x = np.eye(4)[word]
            h = np.tanh(W @ h + U @ x)
            L = L + mg.cross_entropy(V @ h, word)
    return L


def test_a_name_that_is_used_again_gets_its_time_step():
    graph = Graph(L := named_rnn())
    names = Names(graph, list(graph.given))
    assert " ".join(sorted(names.values())) == "L L₀ L₁ L₂ U V W h₀ h₁ h₂ h₃ x₁ x₂ x₃"
    assert names[L] == "L"
    assert [int(graph.find(f"x{t}").data.argmax()) for t in (1, 2, 3)] == [1, 2, 1]


def test_unnamed_nodes_are_numbered_by_step_and_not_by_count():
    W, U, h = weights((3, 3), (3, 3), 3)
    shown, L = [], 0
    for x in np.random.default_rng(1).normal(size=(4, 3)):
        a, b = W @ h, U @ x
        h = np.tanh(a + b)
        L = L + (h**2).sum()
        shown += [a, b, h]
    names = Names(Graph(L), [*shown, L])
    assert " ".join(names.values()) == "v₁ u₁ h₁ v₂ u₂ h₂ v₃ u₃ h₃ v₄ u₄ h₄ L"


def test_two_loops_that_use_one_variable_are_told_apart():
    with mg.naming():
        A, B, h = weights((3, 3), (3, 3), 3)
        for W in (A, A, B, B):
            h = np.tanh(W @ h)
    graph = Graph(h.sum())
    assert list(Names(graph, [x for x in graph.given if x.ndim == 1]).values()) == ["h₀", "h₁", "h₂", "h′₁", "h′₂"]


def test_without_a_loop_nodes_are_counted():
    a, b = weights(2, 2)
    z = a * b
    graph = Graph(np.exp(z).sum())
    names = Names(graph, graph.nodes, letters={z: "z"})
    assert list(names.values()) == ["x₁", "x₂", "z", "v₁", "L"]
    assert (names.fresh("v"), names.fresh("i"), names.find("v1") is graph.nodes[3]) == ("v₂", "i₁", True)


def test_variables_name_the_very_objects_that_they_hold():
    w, twin = mg.Tensor([1.0, 2.0]), mg.Tensor([1.0, 2.0])
    b, c, x = np.zeros(2), np.zeros(2), np.ones(2)
    L = (w * np.ones(2) + c + b).sum()
    graph = Graph(L, {"twin": twin, "params": {"w": w}, "b": b, "c": c, "x": x})
    assert list(graph.given.values()) == ["params[w]", "c", "b"]


def test_an_array_that_was_refilled_does_not_name_its_old_values():
    w, x = mg.Tensor([1.0, 2.0]), np.zeros(2)
    L = w @ x
    x[0] = 1
    graph = Graph(L + w @ x, {"x": x})
    assert [x.data.tolist() for x in graph.given] == [[1, 0]]


@pytest.mark.parametrize("typed", ["W₁", "W1", "W_1", "W[1]"])
def test_a_name_is_found_however_its_number_is_typed(typed):
    W = mg.Tensor(2.0, "W₁")
    assert Graph(W * W).find(typed) is W


def test_a_modules_weight_is_found_by_its_path():
    model = mg.nn.Module()
    model.fc1 = mg.nn.Linear(2, 1)
    assert Graph(model.fc1(np.ones(2)).sum()).find("fc1.weight") is model.fc1.weight


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ("h", "4 tensors are called 'h'. Ask for one of them: h₀, h₁, h₂, h₃"),
        ("w", "Did you mean W"),
        ("q", "It has W"),
    ],
)
def test_a_name_that_fits_no_one_tensor_gets_advice(asked, advice):
    with pytest.raises(mg.GraphError, match=advice):
        Graph(named_rnn()).find(asked)


def test_what_is_no_part_of_the_graph_is_refused():
    graph = Graph(mg.Tensor(1.0) * 2)
    with pytest.raises(mg.GraphError, match="naming"):
        graph.find("W")
    with pytest.raises(mg.GraphError, match="does not depend on the scalar b"):
        graph.find(mg.Tensor(1.0, "b"))
    with pytest.raises(TypeError, match="not ndarray"):
        graph.find(np.ones(2))
    with pytest.raises(TypeError, match="not float"):
        Graph(1.0)
    with pytest.raises(TypeError, match="locals"):
        Graph(graph.root, names=["a"])


@pytest.mark.parametrize("name", ["h₁₂", "h12", "h_12", "h[12]", "h" + subscript(12)])
def test_subscripts(name):
    assert split_subscript(name) == ("h", "12")
    assert split_subscript("W_h") == ("W_h", "")


def test_an_index_is_named_after_its_own_array_and_never_an_equal_one():
    x, y, twin = mg.Tensor([1.0, 2.0]), np.array([1, 0]), np.array([1, 0])
    for key, name in [(y, "y"), (twin, "twin"), (y.copy(), None)]:
        picked = x[key]
        assert Graph(picked.sum(), {"y": y, "twin": twin}).index_name(picked, picked.params["key"]) == name
