"""Softmax: from one-hots to the loss, and from the loss to the counts.

"winter is" becomes two one-hots x, which pick two columns of W. Their sum is the scores s.
Softmax takes exp(s) and divides it by its sum, and the loss is −ln ŷ[cold]. Then such a
model learns a synthetic text, beside a model that only counts.
"""

from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREY, ORANGE, Result, conclude, diagram, say, slide, table

WORDS = ["is", "cold", "grey", "hot", "summer", "winter"]
WINTER, IS = np.log([1, 6, 3, 1, 1, 1]), np.log([1, 10, 9, 10, 1, 1])  # the two words' columns of W
GIVEN = "The two columns of W are set by hand, so that the output is the lecture's. There is no bias."
LINES = {"winter is cold": 0.4, "winter is grey": 0.2, "summer is hot": 0.3, "summer is grey": 0.1}


def one_hot(word: str) -> Any:
    return np.eye(len(WORDS), dtype=int)[WORDS.index(word)]


def experiment(seed: int = 0) -> Result:
    r, rng = Result(), np.random.default_rng(seed)
    columns = [f"{place}: {word}" for place in (-2, -1) for word in WORDS]
    x = mg.Tensor(np.concatenate([one_hot("winter"), one_hot("is")]), requires_grad=False)
    W = mg.Tensor(rng.normal(size=(len(WORDS), len(columns))), "W")
    W.data[:, x.data == 1] = np.column_stack([WINTER, IS])
    s = (W @ x.named("x", labels={0: columns})).named("s", labels={0: WORDS})
    L = mg.cross_entropy(s, WORDS.index("cold")).named("L")
    L.backward()
    r.x, r.W, r.s, r.y, r.L = x, W, s, mg.softmax(s).data, L

    text = mm.Corpus(rng.choice(list(LINES), 40, p=list(LINES.values())).tolist())
    vocab = mm.Vocabulary(text)
    counts, logistic = mm.NGram(vocab, context=1, smoothing="none"), mm.Logistic(vocab, context=1)
    mm.train(counts, text)
    mm.train(logistic, text, epochs=150, batch_size="full", schedule="constant", progress=False)
    pairs = [(before, word) for before in WORDS for word in WORDS if before in vocab and word in vocab]
    r.counted, r.learned = ({f"{w} | {h}": model.probability(w, h) for h, w in pairs} for model in (counts, logistic))
    r.log_likelihood = sum(logistic.score(line).log_probability for line in text.texts)
    r.total_loss = sum(logistic.loss(line).item() * (len(line.split()) + 1) for line in text.texts)
    return r


def claims(r: Result) -> dict[str, object]:
    largest_gap = max(abs(r.learned[pair] - r.counted[pair]) for pair in r.counted)
    return {
        "The scores' gradient is the output minus the target.": np.allclose(r.s.grad, r.y - one_hot("cold")),
        "Only the columns of W that x picks get a gradient.": np.array_equal(r.W.grad.any(axis=0), r.x.data),
        "The total cross-entropy is minus the log likelihood.": np.isclose(r.total_loss, -r.log_likelihood, 1e-4),
        "Descent brings a bigram model to the count model's probabilities.": largest_gap < 0.01,
    }


def draw_rows(panels: list[Any], rows: dict[str, Any], limits: list[tuple[float, float]]) -> None:
    for axes, (name, row), xlim in zip(panels, rows.items(), limits):
        bars = axes.barh(WORDS, row, color=[ORANGE if value > 0 else BLUE for value in row])
        axes.bar_label(bars, [f"{value:.2f}".removesuffix(".00").replace("-", "−") for value in row], padding=4)
        axes.set(title=name, xticks=[], xlim=xlim, ylim=(len(WORDS) - 0.5, -0.5))


def show(r: Result, out: Path) -> None:
    exp, loss = np.exp(r.s.data), f"L = −ln {r.y @ one_hot('cold'):.2f} = {r.L:.6f}"
    forward = {"column for “winter”": WINTER, "+ column for “is”": IS, "= scores s": r.s.data, "exp(s)": exp}
    forward[f"÷ {exp.sum():.4g} = output ŷ"] = r.y
    backward = {"output ŷ": r.y, "− target y": one_hot("cold"), "= gradient ∂L/∂s": r.s.grad}
    say(f"x = {r.x.data.astype(int)} for “winter is”.\n{GIVEN}")
    table("", WORDS, forward, ".2f")
    table(loss, WORDS, backward, ".2f")
    seen = [pair for pair, p in r.counted.items() if p]
    table("", ["counted", "learned"], {f"P({pair})": [r.counted[pair], r.learned[pair]] for pair in seen}, ".4f")
    say(f"The text's total loss is {r.total_loss:.3f}, and its log likelihood {r.log_likelihood:.3f}.")

    diagram(r.L, out / "softmax-layers", view="layers")
    with slide(out / "softmax", "After “winter is”: scores → exp → normalise", 5, given=GIVEN, sharey=True) as panels:
        draw_rows(panels, forward, [(0, 1.4 * r.s.data.max())] * 3 + [(0, exp.sum()), (0, 1)])
    with slide(out / "softmax-gradient", f"The target is “cold”: {loss}", 3, sharey=True) as panels:
        draw_rows(panels, backward, [(-0.8, 1.3)] * 3)
    with slide(out / "softmax-counts", "Descent arrives at the counts (synthetic text)") as [axes]:
        at = np.arange(len(seen))
        for shift, model, colour, name in ((-0.2, r.counted, GREY, "counted"), (0.2, r.learned, BLUE, "learned")):
            bars = axes.bar(at + shift, [model[pair] for pair in seen], 0.38, color=colour, label=name)
            axes.bar_label(bars, fmt="%.3f", padding=3)
        axes.set(xticks=at, xticklabels=[f"P({pair})" for pair in seen], ylabel="probability", ymargin=0.1)
        axes.legend(loc="upper left")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
