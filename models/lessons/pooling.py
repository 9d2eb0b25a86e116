"""Pad, mean and max: what each keeps of a text, and which words get a gradient.

A classifier needs one vector of a fixed size. Three synthetic tasks each ask about one
thing that may get lost on the way: order, amount, and a word in an unusually long text.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREY, conclude, slide

POOLS = ["pad", "mean", "max"]
FILLERS = ["the", "film", "was", "and", "its", "plot", "cast", "long"]
SENTENCE, LENGTH = "the film was long and its cast good", 6
Task = Callable[[bool, bool, np.random.Generator], list[str]]


class Result(NamedTuple):
    accuracy: dict[str, dict[str, float]]  # by task and pool
    gradients: dict[str, Any]  # the length of each word's gradient, by pool


def order(label: bool, testing: bool, rng: np.random.Generator) -> list[str]:
    """Is it "bad … good" or "good … bad"?"""
    first, last = ("bad", "good") if label else ("good", "bad")
    return [first, *rng.choice(FILLERS, LENGTH - 2), last]


def amount(label: bool, testing: bool, rng: np.random.Generator) -> list[str]:
    """Both words occur. Is "good" the commoner?"""
    more, fewer = ("good", "bad") if label else ("bad", "good")
    return list(rng.permutation([more] * 3 + [fewer, *rng.choice(FILLERS, LENGTH - 4)]))


def late_word(label: bool, testing: bool, rng: np.random.Generator) -> list[str]:
    """Does "good" occur at all? In the test, 40 other words come first."""
    words = rng.permutation(["good" if label else rng.choice(FILLERS), *rng.choice(FILLERS, LENGTH - 1)])
    return [*rng.choice(FILLERS, 40 if testing else 0), *words]


TASKS: dict[str, Task] = {"word order": order, "how often": amount, "one word in a longer text": late_word}


def examples(task: Task, testing: bool, rng: np.random.Generator) -> mm.Labelled:
    labels = [True, False] * 100
    return mm.Labelled([" ".join(task(label, testing, rng)) for label in labels], labels)


def experiment(seed: int = 0) -> Result:
    rng = np.random.default_rng(seed)
    accuracy: dict[str, dict[str, float]] = {name: {} for name in TASKS}
    gradients = {}
    with warnings.catch_warnings(action="ignore", category=mm.Notice):  # that pad cuts long texts is the point
        for name, task in TASKS.items():
            text, test = examples(task, False, rng), examples(task, True, rng)
            for pool in POOLS:
                model = mm.Classifier(mm.Vocabulary(text), pool=pool, embedding=4, hidden=0, dropout=0, seed=seed)
                mm.train(model, text, epochs=10, batch_size=25, lr=0.1, held_out=0, seed=seed, progress=False)
                accuracy[name][pool] = mm.evaluate(model, test).accuracy

        vocab = mm.Vocabulary(mm.Corpus([SENTENCE]))
        for pool in POOLS:
            length = LENGTH if pool == "pad" else None
            model = mm.Classifier(vocab, ["no", "yes"], pool=pool, length=length, embedding=4, seed=seed)
            model.loss(SENTENCE, "yes").backward()
            gradients[pool] = np.linalg.norm(model.C.grad[vocab.encode(SENTENCE)], axis=1)
    return Result(accuracy, gradients)


def claims(r: Result) -> dict[str, object]:
    order, amount, late = ([pool for pool in POOLS if row[pool] > 0.9] for row in r.accuracy.values())
    pad, mean, most = r.gradients.values()
    return {
        "Only padding keeps the order of the words.": order == ["pad"],
        "The maximum forgets how often a word occurs.": amount == ["pad", "mean"],
        "Only the maximum finds a word that padding cuts off and the mean dilutes.": late == ["max"],
        "Under padding, the words that are cut off get no gradient.": pad[:LENGTH].all() and not pad[LENGTH:].any(),
        "Under the mean, all words get an equal gradient.": mean.all() and np.allclose(mean, mean[0]),
        "Under the maximum, at most one word for each dimension gets any.": 0 < np.count_nonzero(most) <= 4,
    }


def show(r: Result, out: Path) -> None:
    print(f"{'test accuracy':26}" + "".join(f"{pool:>7}" for pool in POOLS))
    for task, row in r.accuracy.items():
        print(f"{task:26}" + "".join(f"{share:7.0%}" for share in row.values()))
    print(f"\nThe length of each word's gradient (4 dimensions; pad keeps {LENGTH} words):")
    print("    " + "".join(f"{word:>7}" for word in SENTENCE.split()))
    for pool, lengths in r.gradients.items():
        print(f"{pool:4}" + "".join(f"{length:7.3f}" for length in lengths))

    with slide(out / "pooling.png", "What each pooling keeps (synthetic tasks)", 3, sharey=True) as panels:
        for axes, (task, row) in zip(panels, r.accuracy.items()):
            bars = axes.bar(POOLS, row.values(), color=[BLUE if share > 0.9 else GREY for share in row.values()])
            axes.bar_label(bars, fmt="{:.0%}", padding=3)
            axes.set(title=task, ylim=(0, 1.1), yticks=[0, 0.5, 1], yticklabels=["0%", "chance", "100%"])
        panels[0].set(ylabel="test accuracy")
    with slide(out / "pooling-gradients.png", "Which words get a gradient", 3, sharex=True, sharey=True) as panels:
        titles = f"pad to {LENGTH} words", "mean", "max over 4 dimensions"
        for axes, title, lengths in zip(panels, titles, r.gradients.values()):
            bars = axes.barh(SENTENCE.split(), lengths, color=BLUE)
            axes.bar_label(bars, ["" if length else "none" for length in lengths], padding=5, color=GREY)
            axes.set(title=title, xlabel="length of the gradient")
        panels[0].invert_yaxis()
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
