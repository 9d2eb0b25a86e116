"""Time steps and layers are written once, and the general line is true at each step."""

import re

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

VOCAB = mm.Vocabulary(mm.Corpus(["students open their books"]))


def weights(seed, **shapes):
    rng = np.random.default_rng(seed)
    return [mg.Tensor(0.6 * rng.normal(size=shape), name=name) for name, shape in shapes.items()]


def elman(seed, steps=5):
    W, U, V, h = weights(seed, W=(3, 3), U=(3, 2), V=(4, 3), h=3)
    xs, ys = np.random.default_rng(0).normal(size=(steps, 2)), [(t * t) % 4 for t in range(steps)]
    with mg.naming():
        L = 0
        for t in range(steps):
            z = W @ h + U @ xs[t]
            h = np.tanh(z)
            s = V @ h
            p = mg.softmax(s)
            L = L - np.log(p[ys[t]])
    return L, W


def gru(seed, steps=5):
    W, R, U, h = weights(seed, W=(3, 3), R=(3, 3), U=(3, 3), h=3)
    with mg.naming():
        for _ in range(steps):
            a = R @ h
            r = 1 / (1 + np.exp(-a))
            b = U @ h
            u = mg.sigmoid(b)
            z = W @ (r * h)
            n = np.tanh(z)
            h = (1 - u) * h + u * n
        L = (h**2).sum()
    return L, W


def lstm(seed, steps=5):
    W, h, c = weights(seed, W=(12, 3), h=3, c=3)
    with mg.naming():
        L = 0
        for _ in range(steps):
            z = W @ h
            i, f, n, o = z[:3], z[3:6], z[6:9], z[9:]
            c = mg.sigmoid(f) * c + mg.sigmoid(i) * np.tanh(n)
            h = mg.sigmoid(o) * np.tanh(c)
            L = L + (h**2).sum()
    return L, W


def deep(seed, layers=5):
    H, *Ws = weights(seed, H=(6, 4), **{f"W{i + 1}": (4, 4) for i in range(layers)})
    H.requires_grad = False
    with mg.naming():
        for W in Ws:
            Z = H @ W
            H = np.tanh(Z)
        L = (H**2).sum()
    return L, Ws[0]


def squeezed(explanation):
    return re.sub(" +", " ", str(explanation))


@pytest.mark.parametrize(
    "network, lines",
    [
        (
            elman,
            ["∂L/∂W = Σ_t δ_t · h_{t−1}ᵀ for", "= (Vᵀ · ∂L/∂s_t + Wᵀ · δ_{t+1}) ⊙ (1 − h_t²) for", "δ₅ = ∂L/∂z₅ ="],
        ),
        (gru, ["∂L/∂W = Σ_t δ_t · (r_t ⊙ h_{t−1})ᵀ for", "∂L/∂b_t = ∂L/∂h_t ⊙ (n_t − h_{t−1}) ⊙ u_t ⊙ (1 − u_t) for"]),
        (lstm, ["δ_t = ∂L/∂z_t = [∂L/∂i_t; ∂L/∂f_t; ∂L/∂n_t; ∂L/∂o_t] for", "∂L/∂h_t = 2·h_t + Wᵀ · δ_{t+1} for"]),
        (deep, ["∂L/∂W_l = H_{l−1}ᵀ · δ_l for", "= (δ_{l+1} · W_{l+1}ᵀ) ⊙ (1 − H_l²) for l = 1, …, 4"]),
    ],
)
def test_the_recurrence_is_written_once_and_holds_at_each_step(read_back, network, lines):
    d = mg.explain(*network(1), digits=17)
    assert d.formula is None and all(line in squeezed(d) for line in lines), d
    assert read_back(d, network(1), network(2), media=["text"]) >= 10
    assert len(str(mg.explain(*network(1, 30), brief=True)).splitlines()) == len(
        str(mg.explain(*network(1), brief=True)).splitlines()
    )


@pytest.mark.parametrize("words", [3, 4, 60])
def test_an_rnn_of_any_length_takes_at_most_eight_lines(words):
    model = mm.RNN(VOCAB, embedding=3, hidden=3)
    L = model.loss("open " * words)
    for weight in model.parameters():
        assert len(str(mg.explain(L, weight, brief=True)).splitlines()) <= 8
    assert mg.explain(L, model.W_h, brief=True).latex.count(r"\begin{align*}") == 1


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_models_gated_cells_get_a_recurrence_of_eight_lines(cell):
    model = mm.RNN(VOCAB, cell=cell, embedding=3, hidden=3)
    L = model.loss("students open their books")
    text = squeezed(mg.explain(L, model.W_h, brief=True))
    assert "∂L/∂W_h = Σ_t δ_t · " in text and "∂L/∂h_t = " in text and "g_t = tanh(v_t)" in text
    assert "for t = 1, …, 5; the gradients of step 6 are 0" in text and "∂L/∂h₅" not in text
    for weight in model.parameters():
        assert len(str(mg.explain(L, weight, brief=True)).splitlines()) <= 8


def test_a_last_step_that_differs_keeps_its_own_line():
    model = mm.RNN(VOCAB, cell="gru", embedding=3, hidden=3)
    assert "∂L/∂h₅ = 2·h₅" in squeezed(mg.explain(*gru(1), brief=True))
    L = model.loss("students open their books", "open")  # only the last step predicts
    text = squeezed(mg.explain(L, model.W_h, brief=True))
    assert "∂L/∂h₅ = " in text and "are 0" not in text


def test_a_long_derivation_gives_its_last_steps_and_says_what_is_left_out():
    model = mm.Transformer(VOCAB)
    L = model.loss("students open")
    lines = squeezed(mg.explain(L, model.P, brief=True)).splitlines()
    whole = squeezed(mg.explain(L, model.P, numbers=False))
    assert len(lines) <= 8 and lines[0].startswith("∂L/∂P = ") and lines[-1].endswith("equations, not shown here.")
    assert all(line in whole for line in lines[:-1])


def test_each_outputs_error_has_its_own_recurrence_under_lookback():
    L, W = elman(1)
    text = squeezed(mg.explain(L, W, lookback=2, through=[f"h{t}" for t in range(1, 6)], brief=True))
    assert "∂L/∂W = Σ_τ Σ_t δ_t · h_{t−1}ᵀ for t = 1, …, 5, with τ − 2 ≤ t ≤ τ" in text
    assert "= (Vᵀ · ∂L/∂s_t) ⊙ (1 − h_t²) for t = τ" in text
    assert "= (Wᵀ · δ_{t+1}) ⊙ (1 − h_t²) for τ − 2 ≤ t < τ" in text


def test_recorded_numpy_keeps_its_own_count_of_the_steps():
    def loss(Whh, Why, hprev, words):
        hs, total = {-1: hprev}, 0
        for t, word in enumerate(words):
            hs[t] = np.tanh(np.dot(Whh, hs[t - 1]))
            total += np.dot(Why, hs[t])[word] ** 2
        return total

    L = mg.record(loss, *(x.data for x in weights(0, Whh=(3, 3), Why=(4, 3), hprev=3)), [1, 3, 0, 1])
    text = squeezed(mg.explain(L, "Whh", brief=True))
    assert "= Σ_t δ_t · hs_{t−1}ᵀ for t = 0, …, 3" in text and "hs_{−1} = hprev" in text


def test_states_that_are_written_into_an_array_are_followed_through_it():
    def loss(W, X):
        H = np.zeros((len(X) + 1, 3))
        for t in range(len(X)):
            h = np.tanh(W @ H[t] + X[t])
            H[t + 1] = h
        return np.sum(H**2)

    text = squeezed(mg.explain(mg.record(loss, *(x.data for x in weights(0, W=(3, 3), X=(5, 3)))), "W"))
    assert "Σ_t δ_t · h_{t−1}ᵀ" in text and "Wᵀ · δ_{t+1}" in text and "put" not in text


def test_a_slide_says_that_a_short_loop_is_truncated():
    text = str(mg.explain(*elman(1, steps=2), lookback=0, through=["h1", "h2"], brief=True))
    assert text.endswith("each error goes back at most 0 steps.")
