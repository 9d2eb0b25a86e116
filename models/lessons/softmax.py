"""Softmax: from one-hots to the loss, and from the loss to the counts.

"winter is" becomes two one-hots x, the output is y = softmax(Wx + b), and the loss is
−ln y[cold]. Then such a model learns a synthetic text, beside a model that only counts.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREY, ORANGE, conclude, slide

WORDS = ["is", "cold", "grey", "hot", "summer", "winter"]
OUTPUT = [0.01, 0.60, 0.27, 0.10, 0.01, 0.01]  # the lecture's example
LINES = {"winter is cold": 0.4, "winter is grey": 0.2, "summer is hot": 0.3, "summer is grey": 0.1}


class Result(NamedTuple):
    x: Any
    y: Any
    loss: float
    s_grad: Any
    W_grad: Any
    counted: dict[str, float]  # P(word | the word before), by the pair
    learned: dict[str, float]
    log_likelihood: float  # of the whole text, under the learned model
    total_loss: float


def one_hot(word: str) -> Any:
    return np.eye(len(WORDS), dtype=int)[WORDS.index(word)]


def experiment(seed: int = 0) -> Result:
    rng = np.random.default_rng(seed)
    x = np.concatenate([one_hot("winter"), one_hot("is")])
    W = mg.Tensor(rng.normal(size=(len(WORDS), len(x))))
    b = mg.Tensor(np.log(OUTPUT) - W.data @ x)  # whatever makes the output the lecture's
    s = W @ x + b
    y = mg.softmax(s)
    L = -mg.log(y[WORDS.index("cold")])
    L.backward()

    text = mm.Corpus(rng.choice(list(LINES), 40, p=list(LINES.values())).tolist())
    vocab = mm.Vocabulary(text)
    counts, logistic = mm.NGram(vocab, context=1, smoothing="none"), mm.Logistic(vocab, context=1)
    mm.train(counts, text)
    mm.train(logistic, text, epochs=150, batch_size="full", schedule="constant", progress=False)
    pairs = [(before, word) for before in WORDS for word in WORDS if before in vocab and word in vocab]
    counted, learned = ({f"{w} | {h}": model.probability(w, h) for h, w in pairs} for model in (counts, logistic))
    log_likelihood = sum(logistic.score(line).log_probability for line in text.texts)
    total_loss = sum(logistic.loss(line).item() * (len(line.split()) + 1) for line in text.texts)
    return Result(x, y.data, L.item(), s.grad, W.grad, counted, learned, log_likelihood, total_loss)


def largest_gap(r: Result) -> float:
    return max(abs(r.learned[pair] - r.counted[pair]) for pair in r.counted)


def claims(r: Result) -> dict[str, object]:
    return {
        "The scores' gradient is the output minus the target.": np.allclose(r.s_grad, r.y - one_hot("cold")),
        "Only the columns of W that the one-hots pick get a gradient.": np.array_equal(r.W_grad.any(axis=0), r.x),
        "The total cross-entropy is minus the log likelihood.": np.isclose(r.total_loss, -r.log_likelihood, 1e-4),
        "Descent brings a bigram model to the count model's probabilities.": largest_gap(r) < 0.01,
    }


def show(r: Result, out: Path) -> None:
    print(f'x = {r.x} for "winter is"\n')
    rows = {"output y": r.y, "target t": one_hot("cold"), "gradient ∂L/∂s": r.s_grad}
    print(f"{'':16}" + "".join(f"{word:>8}" for word in WORDS))
    for name, row in rows.items():
        print(f"{name:16}" + "".join(f"{value:8.2f}" for value in row))
    print(f"\nL = −ln {r.y @ one_hot('cold'):.2f} = {r.loss:.6f}\n")
    seen = [pair for pair, p in r.counted.items() if p]
    print(f"{'':16}{'counted':>8}{'learned':>9}")
    for pair in seen:
        print(f"{f'P({pair})':16}{r.counted[pair]:8.4f}{r.learned[pair]:9.4f}")
    print(f"\nOver all {len(r.counted)} pairs they differ by at most {largest_gap(r):.4f}.")
    print(f"The text's total loss is {r.total_loss:.3f}, and its log likelihood {r.log_likelihood:.3f}.")

    with slide(out / "softmax.png", "After “winter is”: output − target = gradient", 3, sharey=True) as panels:
        for axes, (name, row) in zip(panels, rows.items()):
            bars = axes.barh(WORDS, row, color=[ORANGE if value > 0 else BLUE for value in row])
            axes.bar_label(bars, [f"{value:.2f}".replace("-", "−") for value in row], padding=4)
            axes.axvline(0, color=GREY, linewidth=1)
            axes.set(title=name, xlim=(-0.85, 1.35), ylim=(len(WORDS) - 0.5, -0.5))
    with slide(out / "softmax-counts.png", "Descent arrives at the counts (synthetic text)") as [axes]:
        at = np.arange(len(seen))
        for shift, table, colour, name in ((-0.2, r.counted, GREY, "counted"), (0.2, r.learned, BLUE, "learned")):
            bars = axes.bar(at + shift, [table[pair] for pair in seen], 0.38, color=colour, label=name)
            axes.bar_label(bars, fmt="%.3f", padding=3)
        axes.set(xticks=at, xticklabels=[f"P({pair})" for pair in seen], ylabel="probability", ymargin=0.1)
        axes.legend(loc="upper left")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
