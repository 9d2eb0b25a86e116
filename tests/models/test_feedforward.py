import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm


def test_it_is_the_lectures_equations(vocab, scramble):
    model = scramble(mm.FeedForward(vocab, context=3, embedding=2, hidden=4))
    C, W, b_1, V, b_2 = (p.data for p in (model.C, model.W, model.b_1, model.V, model.b_2))
    red, fox, runs = vocab.encode("red fox runs")
    h_1 = np.concatenate([C[0], C[red], C[fox]])
    P = mg.softmax(V @ np.tanh(W @ h_1 + b_1) + b_2)
    assert model.probability("runs", "red fox") == pytest.approx(P[runs], rel=1e-5)


def test_the_graph_has_the_lectures_symbols(vocab, named_nodes):
    model = mm.FeedForward(vocab, context=2, embedding=2, hidden=3, dropout=0.5)
    nodes = named_nodes(model.loss("red fox", "runs"))
    assert set(nodes) == {"C", "W", "b₁", "V", "b₂", "c₁", "c₂", "h₁", "z", "h₂", "s", "L"}
    assert nodes["s"].labels[0] == vocab.tokens
    assert nodes["C"].labels[0][0] == "<s>"
    assert named_nodes(model.loss("red fox"))["h₂⁽³⁾"].group.label == "step 3: fox"


def test_tying_and_dropping_biases_leave_two_matrices(vocab):
    model = mm.FeedForward(vocab, context=2, hidden=3, tied=True, bias=False)
    assert model.V is model.C
    assert model.size == len(vocab) * 3 + 3 * 6


def test_weights_can_be_set(vocab):
    model = mm.FeedForward(vocab, embedding=2, hidden=3, bias=False)
    model.V = np.zeros((len(vocab), 3))
    assert model.probability("fox", "red") == pytest.approx(1 / len(vocab))


def test_carry_lets_the_window_see_the_line_before(small, vocab, scramble):
    model = scramble(mm.FeedForward(vocab, embedding=2, hidden=3, carry=True))
    ids = np.array([0, *np.concatenate([[*vocab.encode(line), 0] for line in small.sequences])])
    expected = mg.cross_entropy(model(ids[None, :-1]), ids[None, 1:]).item()
    assert mm.evaluate(model, small).loss == pytest.approx(expected, rel=1e-5)
