"""Backpropagation through time: a shared weight, a fading gradient, a distant subject.

An RNN uses the same weights at every step, so their gradient is a sum over time, in which
distant steps count for little. The synthetic sentences "the key(s) … is/are" then test what
that costs, with more and more random words between the subject and its verb. The LSTM runs
with a forget bias of 0, and of 1, which is mm.RNN's default: it then starts out remembering.
"""

from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
import minigrad_models as mm
from minigrad_models.lessons import BLUE, ORANGE, SKY, Result, conclude, diagram, say, slide, table

FILLERS = "near that old door by a red wall"
VOCAB = mm.Vocabulary(mm.Corpus([f"the key keys {FILLERS} is are"]))
WINDOW, UPDATES, RATE = 3, 120, 0.007
GAPS, MIXED = [2, 4, 8, 16], [0, 1, 2, 4, 8]  # words between the subject and the verb
MODELS = [f"window of {WINDOW}", "Elman RNN", "LSTM, forget bias 0", "LSTM, forget bias 1", "Transformer"]
GIVEN = (
    f"A model gets one run of up to {UPDATES} Adam updates on 24 sentences each, at a rate of {RATE}. The "
    "Transformer has one layer of width 16; the others have embeddings of 8 numbers and 32 hidden units."
)


def build(name: str, rng: np.random.Generator) -> Any:
    if name.startswith("window"):
        return mm.FeedForward(VOCAB, context=WINDOW, embedding=8, hidden=32, seed=rng)
    if name == "Transformer":
        return mm.Transformer(VOCAB, embedding=16, layers=1, heads=2, context=32, dropout=0, seed=rng)
    model: Any = mm.RNN(VOCAB, cell="lstm" if "LSTM" in name else "elman", embedding=8, hidden=32, seed=rng)
    if "forget bias" in name:
        model.b_f.data[:] = float(name.split()[-1])
    return model


def ask(model: Any, gap: int, count: int, rng: np.random.Generator) -> tuple[mg.Tensor, Any]:
    """The model's scores for the verb in `count` new sentences, and the right verbs."""
    plural = np.arange(count) % 2
    subjects = np.array([[0, *VOCAB.encode(words)] for words in ("the key", "the keys")])[plural]  # 0 starts a line
    ids = np.hstack([subjects, rng.choice(VOCAB.encode(FILLERS), (count, gap))])
    return model.forward(ids)[:, -1], VOCAB.encode("is are")[plural]


def train(model: Any, gaps: list[int], rng: np.random.Generator) -> int:
    """Gives the number of updates that it took."""
    optimiser = mg.optim.Adam(model.parameters(), RATE)
    for update in range(UPDATES):
        optimiser.zero_grad()
        L = mg.cross_entropy(*ask(model, rng.choice(gaps), 24, rng))
        if len(gaps) == 1 and L.item() < 0.05:  # solved
            return update
        L.backward()
        mg.optim.clip_grad_norm(model.parameters(), 1)
        optimiser.step()
    return UPDATES


def accuracy(model: Any, gap: int, rng: np.random.Generator) -> float:
    with mg.no_grad():
        scores, verbs = ask(model, gap, 200, rng)
    return float(np.mean(scores.argmax(axis=1) == verbs))


def depth(L: mg.Tensor, known: dict[mg.Tensor, int]) -> int:
    """The longest chain of ops that leads to L."""
    if L not in known:
        known[L] = max((1 + depth(x, known) for x in L.inputs), default=0)
    return known[L]


def experiment(seed: int = 0) -> Result:
    r, rng = Result(), np.random.default_rng(seed)
    r.net = mm.two_step_rnn()
    r.net.L.backward()
    r.terms = [float(term.value) for term in mg.explain(r.net.L, r.net.W_e).terms]  # one for each time step

    r.fading, text = {}, " ".join(rng.choice(FILLERS.split(), 21))
    for name in MODELS[1:4]:
        model = build(name, rng)
        terms = mg.explain(model.loss(text, target="is"), model.W_h).terms  # the latest step first
        r.fading[name] = [float(np.linalg.norm(term.value)) for term in terms[:-1]]  # the earliest meets h₀ = 0

    r.alone, r.updates, r.mixed, r.models = {}, {}, {}, {}
    for name in MODELS:  # one model for all gaps mixed, and one for each gap alone
        r.models[name], *specialists = (build(name, rng) for _ in range(1 + len(GAPS)))
        r.updates[name] = [train(model, [gap], rng) for model, gap in zip(specialists, GAPS)]
        r.alone[name] = [accuracy(model, gap, rng) for model, gap in zip(specialists, GAPS)]
        train(r.models[name], MIXED, rng)
        r.mixed[name] = [accuracy(r.models[name], gap, rng) for gap in GAPS]
    train(window := build(MODELS[0], rng), [0], rng)
    scores, verbs = ask(window, WINDOW - 1, 200, rng)  # the subject moves to another place in the window
    r.moved = float(np.exp(-mg.cross_entropy(scores, verbs, reduction="none").data).mean())
    r.depth = {name: [depth(m.loss("old " * n, target="is"), {}) for n in (10, 20)] for name, m in r.models.items()}
    return r


def claims(r: Result) -> dict[str, object]:
    window, elman, _, lstm, transformer = (np.array(row) > 0.9 for row in r.alone.values())
    elman_left, left_0, left_1 = (sizes[-1] / sizes[0] for sizes in r.fading.values())
    *_, updates_0, updates_1, _ = map(sum, r.updates.values())
    deeper = [longer > shorter for shorter, longer in r.depth.values()]
    return {
        "A shared weight's gradient is the sum of a term for each step.": np.isclose(sum(r.terms), r.net.W_e.grad),
        "The terms fade with distance, and least with a forget bias of 1.": max(elman_left, left_0) < left_1 < 0.5,
        "A window finds the subject inside it, and never beyond.": all(window == (np.array(GAPS) < WINDOW)),
        "What it learns at one place in its window is of little use at another.": r.moved < 0.8,
        "An Elman RNN can reach beyond that, if short examples show the way.": r.mixed["Elman RNN"][-2] > 0.9,
        f"From distant examples alone, {UPDATES} updates do not teach it to.": elman[0] and not elman[-1],
        "From those, the LSTM with a forget bias of 1 learns over longer distances.": lstm.sum() > elman.sum(),
        "With a forget bias of 0, it needs more updates in all.": updates_0 > updates_1,
        "The Transformer learns every one of these distances.": transformer.all(),
        "Only an RNN's steps wait for each other: its graph deepens with the text.": deeper == [0, 1, 1, 1, 0],
    }


def show(r: Result, out: Path) -> None:
    say(f"{mg.explain(r.net.L, r.net.W_e)}\n\nThe size of one step's term in ∂L/∂W_h, before training:")
    table("steps back", range(0, 21, 5), {name: sizes[::5] for name, sizes in r.fading.items()}, ".1e")
    say(GIVEN)
    tables = {"trained on that gap alone": r.alone, f"trained on gaps of {MIXED[0]} to {MIXED[-1]}": r.mixed}
    for title, rows in tables.items():
        table(f"right verb, {title}", GAPS, rows, ".0%")
    table("updates, on that gap alone", GAPS, r.updates, "d")
    say(f"Trained on gap 0 and asked at gap {WINDOW - 1}, the window has P(right verb) = {r.moved:.2f}.")
    shapes = {name: [model.size, *r.depth[name]] for name, model in r.models.items()}
    table("", ["weights", "ops in a row: 10 words", "20 words"], shapes, ",")

    diagram(r.net.L, out / "bptt-graph", wrt=r.net.W_e)
    diagram(r.models["Elman RNN"].loss("the keys by that", target="are"), out / "bptt-layers", view="layers")
    diagram(r.models["Transformer"].loss("the keys by that", target="are"), out / "bptt-attention", view="layers")
    untrained = build("Elman RNN", np.random.default_rng(0))
    diagram(untrained.loss(f"the keys {FILLERS}", target="are"), out / "bptt-flow", view="flow")
    with slide(out / "bptt", "A shared weight's gradient has a term for each step, and the terms fade") as [axes]:
        for (name, sizes), look, colour in zip(r.fading.items(), ("o-", "v--", "^--"), (ORANGE, SKY, BLUE)):
            axes.semilogy(sizes, look, color=colour, label=f"{name}, untrained")
        axes.set(xlabel="steps back from the loss", xticks=range(0, 21, 5), ylabel="size of the term in $∂L/∂W_h$")
        axes.legend()
    heading = "“the key(s) … is/are”: how often the verb is right (50% is chance)"
    with slide(out / "bptt-agreement", heading, 2, given=GIVEN, width_ratios=[3, 2], sharey=True) as panels:
        for axes, (title, rows) in zip(panels, tables.items()):
            axes.imshow(list(rows.values()), cmap="Blues", vmin=0.45, vmax=1.7, aspect="auto")
            for (i, j), right in np.ndenumerate(list(rows.values())):
                took = f"\n{r.updates[MODELS[i]][j]} updates" if rows is r.alone else ""
                axes.text(j, i, f"{right:.0%}{took}", ha="center", va="center")
            axes.set(title=title, xlabel="gap: words between subject and verb")
            axes.set(xticks=range(len(GAPS)), xticklabels=GAPS, yticks=range(len(MODELS)), yticklabels=MODELS)
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
