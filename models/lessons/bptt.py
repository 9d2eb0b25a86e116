"""Backpropagation through time: a shared weight, a fading gradient, a distant subject.

An RNN uses the same weights at every step, so their gradient is a sum over time, in which
distant steps count for little. The synthetic sentences "the key(s) … is/are" then test what
that costs, with more and more random words between the subject and its verb.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREY, ORANGE, conclude, slide

FILLERS = "near that old door by a red wall"
VOCAB = mm.Vocabulary(mm.Corpus([f"the key keys {FILLERS} is are"]))
WINDOW, UPDATES, RATE = 3, 120, 0.007
GAPS, MIXED = [0, 2, 4, 6, 8, 16], [0, 1, 2, 4, 8]  # words between the subject and the verb
MODELS = [f"window of {WINDOW}", "Elman RNN", "LSTM"]


class Result(NamedTuple):
    shares: list[float]  # the two-step RNN's ∂L/∂W_e, by time step
    total: float
    fading: dict[str, list[float]]  # the length of ∂L/∂W_h's term, by steps back
    alone: dict[str, list[float]]  # the accuracy at each gap, after training on that gap alone
    mixed: dict[str, list[float]]  # the same after training on short and long gaps together
    moved: float  # the window model's P(right verb) when the subject moves to another place in its window
    depth: dict[str, list[int]]  # the longest chain of ops, for 10 words and for 20


def build(name: str, rng: np.random.Generator) -> Any:
    if name.startswith("window"):
        return mm.FeedForward(VOCAB, context=WINDOW, embedding=8, hidden=32, seed=rng)
    return mm.RNN(VOCAB, cell="lstm" if name == "LSTM" else "elman", embedding=8, hidden=32, seed=rng)


def ask(model: Any, gap: int, count: int, rng: np.random.Generator) -> tuple[mg.Tensor, Any]:
    """The model's scores for the verb in `count` new sentences, and the right verbs."""
    plural = np.arange(count) % 2
    subjects = np.array([[0, *VOCAB.encode(words)] for words in ("the key", "the keys")])[plural]  # 0 starts a line
    ids = np.hstack([subjects, rng.choice(VOCAB.encode(FILLERS), (count, gap))])
    return model.forward(ids)[:, -1], VOCAB.encode("is are")[plural]


def trained(name: str, gaps: Sequence[int], rng: np.random.Generator) -> Any:
    model = build(name, rng)
    optimiser = mg.optim.Adam(model.parameters(), RATE)
    for _ in range(UPDATES):
        optimiser.zero_grad()
        L = mg.cross_entropy(*ask(model, rng.choice(gaps), 24, rng))
        if len(gaps) == 1 and L.item() < 0.01:  # solved
            break
        L.backward()
        mg.optim.clip_grad_norm(model.parameters(), 1)
        optimiser.step()
    return model


def accuracy(model: Any, gap: int, rng: np.random.Generator) -> float:
    with mg.no_grad():
        scores, verbs = ask(model, gap, 200, rng)
    return float(np.mean(scores.argmax(axis=1) == verbs))


def depth(L: mg.Tensor, known: dict[mg.Tensor, int]) -> int:
    if L not in known:
        known[L] = max((1 + depth(x, known) for x in L.inputs), default=0)
    return known[L]


def experiment(seed: int = 0) -> Result:
    rng = np.random.default_rng(seed)
    net = mm.two_step_rnn()
    net.L.backward()
    shares = [float(term.value) for term in reversed(mg.explain(net.L, net.W_e).terms)]

    fading, text = {}, " ".join(rng.choice(FILLERS.split(), 21))
    for name in MODELS[1:]:
        model = build(name, rng)
        terms = mg.explain(model.loss(text, target="is"), model.W_h).terms  # the latest step first
        fading[name] = [float(np.linalg.norm(term.value)) for term in terms[:-1]]  # the earliest meets h₀ = 0

    alone = {name: [accuracy(trained(name, [gap], rng), gap, rng) for gap in GAPS] for name in MODELS}
    models = {name: trained(name, MIXED, rng) for name in MODELS}
    mixed = {name: [accuracy(model, gap, rng) for gap in GAPS] for name, model in models.items()}
    scores, verbs = ask(trained(MODELS[0], [0], rng), WINDOW - 1, 200, rng)
    moved = float(np.exp(-mg.cross_entropy(scores, verbs, reduction="none").data).mean())
    depths = {name: [depth(m.loss("old " * n, target="is"), {}) for n in (10, 20)] for name, m in models.items()}
    return Result(shares, float(net.W_e.grad), fading, alone, mixed, moved, depths)


def claims(r: Result) -> dict[str, object]:
    window, elman, lstm = (np.array(row) > 0.9 for row in r.alone.values())
    inside = np.array(GAPS) < WINDOW
    elman_left, lstm_left = (lengths[-1] / lengths[0] for lengths in r.fading.values())
    flat, *growing = (longer - shorter for shorter, longer in r.depth.values())
    return {
        "A shared weight's gradient is the sum of one term for each step.": np.isclose(sum(r.shares), r.total),
        "The terms fade with distance, and more slowly in the LSTM.": elman_left < lstm_left < 0.5,
        "A window finds the subject inside it, and never beyond.": np.array_equal(window, inside),
        "What it learns at one place in its window is of little use at another.": r.moved < 0.8,
        "An Elman RNN can reach beyond that, if short examples show the way.": r.mixed["Elman RNN"][-2] > 0.9,
        f"From distant examples alone, {UPDATES} updates do not teach it to.": elman[0] and not elman[-1],
        "From those, the LSTM learns over longer distances.": lstm.sum() > elman.sum(),
        "An RNN's steps must wait for each other: its graph deepens with the text.": flat == 0 and min(growing) >= 10,
    }


def show(r: Result, out: Path) -> None:
    net = mm.two_step_rnn()
    print(mg.explain(net.L, net.W_e), "\n\nBefore training, the length of a step's term in ∂L/∂W_h:")
    print(f"{'steps back':14}", *(f"{back:>8}" for back in range(0, 21, 5)))
    for name, lengths in r.fading.items():
        print(f"{name:14}", *(f"{length:8.1e}" for length in lengths[::5]))
    tables = {"trained on that gap alone": r.alone, f"trained on gaps of {MIXED[0]} to {MIXED[-1]}": r.mixed}
    for title, table in tables.items():
        print(f"\nThe right verb, {title}:\n{'gap':14}", *(f"{gap:5}" for gap in GAPS))
        for name, row in table.items():
            print(f"{name:14}", *(f"{share:5.0%}" for share in row))
    print(f"\nTrained on gap 0 and asked at gap {WINDOW - 1}, the window has P(right verb) = {r.moved:.2f}.")
    print("Ops in a row for 10 and 20 words:", "; ".join(f"{name}: {a}, {b}" for name, (a, b) in r.depth.items()))

    looks = dict(zip(MODELS, [("s:", GREY), ("o-", ORANGE), ("^--", BLUE)]))
    mg.draw(net.L, out / "bptt-graph.png", wrt=net.W_e, dpi=110)
    with slide(out / "bptt.png", "A shared weight's gradient is a sum over time", 2, width_ratios=[2, 3]) as panels:
        bars = panels[0].bar(["step 1", "step 2", "sum"], [*r.shares, r.total], color=[ORANGE, ORANGE, GREY])
        panels[0].bar_label(bars, fmt="%.4f", padding=3)
        panels[0].set(title="the two-step RNN", ylabel="$∂L/∂W_e$", ymargin=0.1)
        for name, lengths in r.fading.items():
            panels[1].semilogy(lengths, looks[name][0], color=looks[name][1], label=name)
        panels[1].set(title="untrained, on a longer text", xlabel="steps back from the loss", xticks=range(0, 21, 5))
        panels[1].set(ylabel="length of the term in $∂L/∂W_h$")
        panels[1].legend()
    with slide(out / "bptt-agreement.png", "“the key(s) … is/are” (synthetic sentences)", 2, sharey=True) as panels:
        for axes, (title, table) in zip(panels, tables.items()):
            for (name, row), size in zip(table.items(), (15, 12, 8)):  # so that none hides another
                axes.plot(GAPS, row, looks[name][0], color=looks[name][1], markersize=size, label=name)
            axes.set(title=title, xlabel="gap: words between subject and verb", xticks=GAPS)
        panels[0].set(ylabel="right verb", ylim=(0.35, 1.05), yticks=[0.5, 0.75, 1])
        panels[0].set(yticklabels=["chance", "75%", "100%"])
        panels[1].legend(loc="center right")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
