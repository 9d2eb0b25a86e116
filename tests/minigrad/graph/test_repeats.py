import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import Graph

X = np.random.default_rng(1).normal(size=(5, 3))
MASK = mg.Tensor(X > 0)


def weights(*shapes):
    rng = np.random.default_rng(0)
    return [mg.Tensor(rng.normal(size=shape) / 2) for shape in shapes]


def weights_in(graph, repeat):
    read = {graph.only_leaf.get(x) for step in repeat.steps for node in step for x in node.inputs}
    return {x for x in read if x is not None and graph.role(x).kind == "weight"}


def numbers(graph, nodes):
    return [graph.step(x) and graph.step(x).number for x in nodes]


def test_a_step_holds_what_feeds_it_and_what_it_alone_feeds():
    C, W, U, V, h0 = weights((6, 3), (3, 3), (3, 3), (6, 3), 3)
    h, cs, hs, losses = h0, [], [], []
    for word in (4, 1, 4, 0):
        cs.append(C[word])
        hs.append(h := np.tanh(W @ h + U @ cs[-1]))
        losses.append(mg.cross_entropy(V @ h, word))
    graph = Graph(mg.stack(losses).mean())
    (loop,) = graph.loops
    assert numbers(graph, cs) == numbers(graph, hs) == numbers(graph, losses) == [1, 2, 3, 4]
    assert numbers(graph, [h0, W, graph.root]) == [0, None, None]
    assert [[id(state[t]) for t in range(5)] for state in loop.states] == [list(map(id, [h0, *hs]))]
    assert weights_in(graph, loop) == {C, W, U, V}
    assert [len(step) for step in loop.steps] == [7] * 4


@pytest.mark.parametrize(
    "step",
    [
        lambda h, t, W, U: np.tanh(W @ np.concatenate([h[:2], X[t, :1]])),
        lambda h, t, W, U: np.tanh(h @ W + (X @ U)[t]),
        lambda h, t, W, U: h + 0.1 * np.tanh((0.5 * W) @ h),
        lambda h, t, W, U: MASK[t] * np.tanh(W @ h) + (1 - MASK[t]) * h,
        lambda h, t, W, U: np.tanh(X[:3] @ h + W[0]),
        lambda h, t, W, U: (z := mg.sigmoid(U @ X[t])) * h + (1 - z) * (W @ X[t]),
    ],
)
def test_loops_as_people_write_them(step):
    W, U, h = weights((3, 3), (3, 3), 3)
    hs = [h := step(h, t, W, U) for t in range(5)]
    assert numbers(Graph(h.sum()), hs) == [1, 2, 3, 4, 5]


def test_a_first_step_with_another_equation_is_the_start():
    W, U = weights((3, 3), (3, 3))
    h = None
    hs = [h := np.tanh(U @ x if h is None else W @ h + U @ x) for x in X]
    assert numbers(Graph(h.sum()), hs) == [0, 1, 2, 3, 4]


def test_weights_that_were_joined_before_the_loop():
    W, U, h = weights((3, 3), (3, 3), 3)
    both = np.concatenate([W, U], 1)
    hs = [h := np.tanh(both @ np.concatenate([h, x])) for x in X]
    assert numbers(Graph(h.sum()), hs) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("cell", "states"), [(mg.nn.RNNCell, 1), (mg.nn.GRUCell, 1), (mg.nn.LSTMCell, 2)])
def test_two_stacked_cells_in_one_python_loop(cell, states):
    cells, held, outputs = [cell(3, 3), cell(3, 3)], [None, None], []
    for x in X:
        for i in range(2):
            held[i] = cells[i](x, held[i])
            x = held[i][0] if states == 2 else held[i]
            outputs.append(x)
    graph = Graph(x.sum())
    assert numbers(graph, outputs) == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert [(weights_in(graph, loop), len(loop.states)) for loop in graph.loops] == [
        (set(one.parameters()), states) for one in cells
    ]


def test_a_last_step_of_which_the_loss_needs_only_a_part():
    cell, state = mg.nn.LSTMCell(3, 3), None
    hs, cs = zip(*[state := cell(x, state) for x in X])
    graph = Graph(cs[-1].sum())
    assert (numbers(graph, hs), numbers(graph, cs)) == ([1, 2, 3, 4, None], [1, 2, 3, 4, 5])


def test_each_sentence_is_a_run_of_its_own_with_the_same_lines():
    W, U = weights((3, 3), (3, 3))
    ends = []
    for length in (3, 5):
        h = np.zeros(3)
        for x in X[:length]:
            h = np.tanh(W @ h + U @ x)
        ends.append(h)
    graph = Graph(ends[0] @ ends[1])
    assert [len(loop.steps) for loop in graph.loops] == [3, 5]
    assert graph.line(ends[0]) == graph.line(ends[1])


def test_a_decoder_that_attends_to_each_state_of_an_encoder():
    W, U, A, B, h = weights((3, 3), (3, 3), (3, 3), (3, 3), 3)
    encoded = [h := np.tanh(W @ h + U @ x) for x in X]
    decoded = []
    for _ in range(3):
        attention = mg.softmax(mg.stack([state @ h for state in encoded]))
        decoded.append(h := np.tanh(A @ h + B @ sum(a * state for a, state in zip(attention, encoded))))
    graph = Graph(h.sum())
    assert numbers(graph, encoded) == [1, 2, 3, 4, 5]
    assert numbers(graph, decoded) == [1, 2, 3]


def test_a_loop_that_record_reads_from_numpy():
    def rnn(xs, W, U):
        H = np.zeros((len(xs) + 1, 3))
        for t in range(len(xs)):
            H[t + 1] = np.tanh(W @ H[t] + U @ xs[t])
        return np.sum(H**2)

    graph = Graph(mg.record(rnn, X, X[:3], X[2:]))
    assert numbers(graph, [x for x in graph.nodes if x.op and x.op.name == "tanh"]) == [1, 2, 3, 4, 5]


def test_what_is_no_loop():
    W, stack, h = weights((3, 3), (4, 3, 3), 3)
    assert not Graph(sum(np.tanh(W @ x).sum() for x in X)).loops  # a batch, with a running total
    for depth in range(4):
        h = np.tanh(stack[depth] @ h)
    assert not Graph(h.sum()).loops  # layers, whose weights are kept in one array


def test_layers_are_no_loop_even_if_nothing_tells_that_their_matrices_are_weights():
    h, *matrices = weights(*[(3, 3)] * 5)
    for W in matrices:
        h = np.sin(h @ W.T)
    graph = Graph(h.sum())
    assert (graph.weights, graph.loops, len(graph.layers[0].steps)) == ([], [], 4)


def test_steps_with_other_equations_are_not_one_loop():
    W, h = weights((3, 3), 3)
    hs = [h := f(W @ h) for f in (np.tanh, np.sin, np.tanh, np.tanh, np.sin, np.sin, np.tanh)]
    graph = Graph(h.sum())
    assert numbers(graph, hs) == [None] * 7


def test_layers_of_any_width():
    shapes = [(3, 5), 5, (5, 4), 4, (4, 2), 2, (2, 1)]
    *held, last = weights(*shapes)
    h = X
    hs = [h := mg.relu(h @ W + b) for W, b in zip(held[::2], held[1::2])]
    graph = Graph((h @ last).sum() + sum((W**2).sum() for W in held))
    (layers,) = graph.layers
    assert [graph.layer(h).number for h in hs] == [1, 2, 3]
    assert (weights_in(graph, layers), graph.layer(graph.root), graph.loops) == (set(held), None, [])
