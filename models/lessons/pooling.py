"""Pad, mean and max: what each keeps of a text, and which words get a gradient.

A classifier needs one vector of a fixed size. Three synthetic tasks each ask about one
thing that may get lost on the way: order, amount, and a word in an unusually long text.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREY, Result, conclude, diagram, say, slide, table

POOLS = ["pad", "mean", "max"]
FILLERS = ["the", "film", "was", "and", "its", "plot", "cast", "long"]
LENGTH = 6
GIVEN = f"Each learns from 200 texts of {LENGTH} words for 10 epochs, with embeddings of 4 numbers and no hidden layer."
SENTENCE, KEPT = "the long film was good", 4  # to look at the gradients; padding keeps its first words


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


TASKS = {"word order": order, "how often": amount, "one word in a longer text": late_word}


def examples(task: Callable[..., list[str]], testing: bool, rng: np.random.Generator) -> mm.Labelled:
    labels = [True, False] * 100
    return mm.Labelled([" ".join(task(label, testing, rng)) for label in labels], labels)


def experiment(seed: int = 0) -> Result:
    r, rng = Result(), np.random.default_rng(seed)
    r.accuracy, r.gradients, r.losses = {name: {} for name in TASKS}, {}, {}
    with warnings.catch_warnings(action="ignore", category=mm.Notice):  # that pad cuts long texts is the point
        for name, task in TASKS.items():
            text, test = examples(task, False, rng), examples(task, True, rng)
            for pool in POOLS:
                model = mm.Classifier(mm.Vocabulary(text), pool=pool, embedding=4, hidden=0, dropout=0, seed=seed)
                mm.train(model, text, epochs=10, batch_size=25, lr=0.1, held_out=0, seed=seed, progress=False)
                r.accuracy[name][pool] = mm.evaluate(model, test).accuracy

        vocab = mm.Vocabulary(mm.Corpus([SENTENCE]))
        for pool in POOLS:
            length = KEPT if pool == "pad" else None
            model = mm.Classifier(vocab, ["no", "yes"], pool=pool, length=length, embedding=3, hidden=0, seed=seed)
            model.C.data *= 50  # a new model's embeddings are too small to read in a picture
            r.losses[pool] = model.loss(SENTENCE, "yes")
            r.losses[pool].backward()
            r.gradients[pool] = np.linalg.norm(model.C.grad[vocab.encode(SENTENCE)], axis=1)
    return r


def claims(r: Result) -> dict[str, object]:
    order, amount, late = ([pool for pool in POOLS if row[pool] > 0.9] for row in r.accuracy.values())
    pad, mean, most = r.gradients.values()
    return {
        "Only padding keeps the order of the words.": order == ["pad"],
        "The maximum forgets how often a word occurs.": amount == ["pad", "mean"],
        "Only the maximum finds a word that padding cuts off and the mean dilutes.": late == ["max"],
        "Under padding, the words that are cut off get no gradient.": pad[:KEPT].all() and not pad[KEPT:].any(),
        "Under the mean, all words get an equal gradient.": mean.all() and np.allclose(mean, mean[0]),
        "Under the maximum, at most one word for each dimension gets any.": 0 < np.count_nonzero(most) <= 3,
    }


def show(r: Result, out: Path) -> None:
    say(GIVEN)
    table("test accuracy", POOLS, {task: row.values() for task, row in r.accuracy.items()}, ".0%")
    table("the gradient's size, untrained", SENTENCE.split(), r.gradients, ".3f")

    for pool, L in r.losses.items():
        diagram(L, out / f"pooling-{pool}", view="layers")
    with slide(out / "pooling", "What each pooling keeps (synthetic tasks)", 3, given=GIVEN, sharey=True) as panels:
        for axes, (task, row) in zip(panels, r.accuracy.items()):
            bars = axes.bar(POOLS, row.values(), color=[BLUE if share > 0.9 else GREY for share in row.values()])
            axes.bar_label(bars, fmt="{:.0%}", padding=3)
            axes.set(title=task, ylim=(0, 1.1), yticks=[0, 0.5, 1], yticklabels=["0%", "chance", "100%"])
        panels[0].set(ylabel="test accuracy")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
