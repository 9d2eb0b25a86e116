import itertools
import re
import textwrap

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models.common.model import Plan


@pytest.mark.parametrize("cell", ["elman", "gru", "lstm"])
def test_each_cell_is_its_equations(vocab, scramble, cell):
    model = scramble(mm.RNN(vocab, cell=cell, embedding=3, hidden=4))
    w = model.state_dict()

    def z(gate, h, c):
        return w[f"W_h{gate}"] @ h + w[f"W_e{gate}"] @ c + w[f"b_{gate or 1}"]

    h = m = np.zeros(4)
    for c in w["C"][[0, *vocab.encode("red fox")]]:
        if cell == "elman":
            h = np.tanh(z("", h, c))
        elif cell == "gru":
            r, u = (mg.sigmoid(z(gate, h, c)) for gate in "ru")
            h = (1 - u) * h + u * np.tanh(z("", r * h, c))
        else:
            i, f, o = (mg.sigmoid(z(gate, h, c)) for gate in "ifo")
            m = f * m + i * np.tanh(z("", h, c))
            h = o * np.tanh(m)
    y = mg.softmax(w["W_2"] @ h + w["b_2"])
    assert model.probability("</s>", "red fox") == pytest.approx(y[0], rel=1e-5)


def test_the_graph_has_a_named_group_for_each_step(vocab, named_nodes):
    model = mm.RNN(vocab, embedding=2, hidden=3, bias=False, dropout=0.5)
    nodes = named_nodes(model.loss("red"))
    assert set(nodes) == {"C", "W_h", "W_e", "W₂", "h₀", "L", *(f"{s}{t}" for s in "czhsL" for t in "₁₂")}
    assert [nodes[name].group.label for name in ("h₁", "h₂")] == ["step 1: <s>", "step 2: red"]


def summed_loss(model, text, plan):
    stream = model.stream(text)
    batches = model.make_batches(stream, plan)
    return sum(mg.cross_entropy(b.scores(b.ids), stream.targets[b.positions], reduction="sum") for b in batches)


@pytest.mark.parametrize("cell", ["elman", "lstm"])
def test_uneven_lines_in_a_batch_give_each_lines_own_gradient(vocab, scramble, gradients, cell):
    model = scramble(mm.RNN(vocab, cell=cell, embedding=3, hidden=4))
    texts = ["red", "old dog runs red fox", "fox naps"]
    batched = summed_loss(model, mm.Corpus(texts), Plan(3, 0, np.random.default_rng(0)))
    singly = sum(model.loss(text) * (len(text.split()) + 1) for text in texts)
    np.testing.assert_allclose(gradients(model, batched), gradients(model, singly), atol=1e-4)


def test_truncation_keeps_the_state_and_cuts_the_gradient(vocab, scramble):
    model = scramble(mm.RNN(vocab, embedding=3, hidden=4))
    text = mm.Corpus(["red fox runs"])
    plan = Plan(1, 2, np.random.default_rng(0))
    assert summed_loss(model, text, plan).item() == pytest.approx(4 * model.loss("red fox runs").item(), rel=1e-5)
    _, second = (batch.scores(batch.ids) for batch in model.make_batches(model.stream(text), plan))
    second.sum().backward()
    assert vocab.decode(np.flatnonzero(model.C.grad.any(axis=1))) == ["fox", "runs"]


def test_a_carried_state_reads_the_file_as_one_sequence(uneven, vocab, scramble):
    model = scramble(mm.RNN(vocab, cell="gru", embedding=3, hidden=4, carry=True))
    ids = model.stream(uneven).ids[None]
    expected = mg.cross_entropy(model(ids[:, :-1]), ids[:, 1:]).item()
    for batch_size in (1, 7):
        assert mm.evaluate(model, uneven, batch_size=batch_size).loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("carry", [False, True])
def test_only_a_carried_state_learns_which_line_comes_next(carry):
    text = mm.Corpus(["a", "b"] * 100)
    model = mm.RNN(mm.Vocabulary(text), embedding=4, hidden=8, carry=carry)
    mm.train(model, text, epochs=6, lr=0.05, bptt=8, batch_size=4)
    assert (mm.evaluate(model, text).loss < 0.1) == carry


def test_sampling_reads_each_token_once(vocab, monkeypatch):
    model = mm.RNN(vocab, embedding=2, hidden=3)
    model.b_2.data[0] = -100  # never ends
    steps, step = [], model.step
    monkeypatch.setattr(model, "step", lambda h, c: steps.append(c) or step(h, c))
    assert len(model.generate(max_tokens=50, seed=0).split()) == len(steps) == 50


def test_an_edited_step_is_trained_shown_and_sampled_alike(small, vocab, scramble, gradients):
    class Edited(mm.RNN):
        def step(self, h, c):
            return mg.tanh(h @ self.W_h + mg.linear(c, self.W_e * 2, self.b_1)) + c

    model, usual = (scramble(kind(vocab, embedding=3, hidden=3)) for kind in (Edited, mm.RNN))
    shown = sum(model.loss(text) for text in small.texts) / 3
    trained = summed_loss(model, small, Plan(3, 0, np.random.default_rng(0))) / 12
    np.testing.assert_allclose(gradients(model, shown), gradients(model, trained), atol=1e-5)
    assert shown.item() != pytest.approx(mm.evaluate(usual, small).loss)
    assert model.probability("fox", "red") == pytest.approx(np.exp(-model.loss("red", "fox").item()), rel=1e-5)


def test_the_loop_at_the_top_of_the_file_is_the_models_loss(vocab, scramble):
    model = scramble(mm.RNN(vocab, embedding=2, hidden=3))
    names = {"mg": mg, "np": np, "itertools": itertools, "model": model, "hidden": 3}
    names["ids"] = [0, *vocab.encode("red fox").tolist(), 0]
    exec(textwrap.dedent(re.search(r"    h, L = .*?\n\n", mm.rnn.__doc__, re.DOTALL)[0]), names)
    assert names["L"].item() == pytest.approx(3 * model.loss("red fox").item(), rel=1e-5)


@pytest.mark.parametrize("cell", ["elman", "lstm", "never forgets"])
def test_a_long_text_read_in_parts_has_the_losses_of_one_reading(uneven, vocab, scramble, cell):
    text = mm.Corpus([" ".join(line) for line in uneven.sequences] * 19)
    model = scramble(mm.RNN(vocab, cell="lstm" if cell == "lstm" else "elman", embedding=3, hidden=3, carry=True))
    if cell == "never forgets":
        model.f, model.W_h, model.W_e, model.b_1 = lambda z: z, np.eye(3), model.W_e.data / 1000, np.zeros(3)
    stream = model.stream(text)
    assert len(stream.targets) > 6000  # three parts
    with model.evaluating():
        expected = mg.cross_entropy(model.forward(stream.ids[None, :-1])[0], stream.targets, reduction="none")
    np.testing.assert_allclose(model.target_losses(stream), expected.data, rtol=1e-3, atol=1e-4)
