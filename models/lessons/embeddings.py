"""The dog gets fed: embeddings carry what is learned of one word over to another.

In this synthetic text animals get fed and vehicles get washed, but "dog gets" and "van
gets" never occur. As the noun matters, knowing only what follows "gets" is not enough.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREEN, GREY, ORANGE, Result, conclude, diagram, say, slide, table

ANIMALS, VEHICLES = ["dog", "cat", "horse", "goat"], ["van", "car", "bus", "truck"]
DOINGS = {"animal": ["sleeps", "eats", "plays", "gets fed"], "vehicle": ["stops", "rusts", "starts", "gets washed"]}
WINDOWS = [1, 2, 3, 4, 5, 6]
GIVEN = "All three read the last two words. The neural one starts from tiny embeddings and has a weight decay of 0.5."


def synthetic_text(rng: np.random.Generator) -> mm.Corpus:
    lines = [
        f"the {noun} {doing} {when}"
        for nouns, doings in zip((ANIMALS, VEHICLES), DOINGS.values())
        for noun in nouns
        for doing in doings
        for when in rng.choice(["now", "again today", "at night", "every day"], 4)
    ]
    return mm.Corpus(line for line in lines if "dog gets" not in line and "van gets" not in line)


def sizes(text: mm.Corpus, vocab: mm.Vocabulary) -> dict[str, list[int]]:
    def histories(n: int) -> set[tuple[str, ...]]:
        padded = [["<s>"] * n + line for line in text.sequences]
        return {tuple(line[i : i + n]) for line in padded for i in range(len(line) - n + 1)}

    return {
        "count table: possible rows": [len(vocab) ** n for n in WINDOWS],
        "count table: rows in use": [len(histories(n)) for n in WINDOWS],
        "feed-forward: weights": [mm.FeedForward(vocab, context=n, embedding=16, hidden=32).size for n in WINDOWS],
    }


def experiment(seed: int = 0) -> Result:
    r, text = Result(), synthetic_text(np.random.default_rng(seed))
    vocab = mm.Vocabulary(text)
    neural = mm.FeedForward(vocab, context=2, embedding=8, hidden=32, seed=seed)
    neural.C = neural.C.data * 0.01  # so that what the map shows is learned, not left from the start
    mm.train(neural, text, epochs=40, batch_size=64, lr=0.02, weight_decay=0.5, held_out=0, seed=seed, progress=False)
    models = {"unsmoothed": mm.NGram(vocab, 2, "none"), "Kneser-Ney": mm.NGram(vocab, 2, "kneser-ney")}
    with warnings.catch_warnings(action="ignore", category=mm.Notice):  # that a text so small gets fixed discounts
        for model in models.values():
            mm.train(model, text)

    r.fed = {
        name: [model.score(f"the {noun} gets fed").probabilities[3] for noun in ("dog", "van")]
        for name, model in {**models, "feed-forward": neural}.items()
    }
    r.embeddings, r.nearest = neural.C.data[vocab.encode(ANIMALS + VEHICLES)], mm.neighbours(neural, "dog")[0].token
    r.L = neural.loss("the dog gets", target="fed")
    r.sizes, r.rnn_size = sizes(text, vocab), mm.RNN(vocab, embedding=16, hidden=32).size
    return r


def claims(r: Result) -> dict[str, object]:
    (raw, _), smoothed, (dog, van) = r.fed.values()
    possible, used, weights = r.sizes.values()
    return {
        "An unsmoothed trigram model cannot feed the dog.": raw == 0,
        "Kneser-Ney can, but is just as ready to feed the van.": smoothed[0] > 0.1 and np.ptp(smoothed) < 1e-9,
        "The neural model feeds the dog and not the van.": dog > 0.6 and van < 0.1,
        "The dog's nearest embedding is another animal's.": r.nearest in ANIMALS,
        "With a wide window, nearly all of a count table stays empty.": used[-1] < possible[-1] / 1000,
        "The feed-forward model grows by the same amount for each word.": len(set(np.diff(weights))) == 1,
    }


def draw_map(axes: Any, embeddings: Any) -> None:
    """The nouns, seen along the two directions in which they differ most."""
    centred = embeddings - embeddings.mean(axis=0)
    points = centred @ np.linalg.svd(centred)[2][:2].T
    for noun, point in zip(ANIMALS + VEHICLES, points):
        look, colour = ("o", ORANGE) if noun in ANIMALS else ("s", BLUE)
        axes.plot(*point, look, color=colour, markersize=12)
        weight = "bold" if noun in ("dog", "van") else "normal"
        axes.annotate(noun, point, (11, 0), textcoords="offset points", va="center", weight=weight)
    axes.set(title="a map of the nouns' embeddings", xmargin=0.25, ymargin=0.3)
    axes.set_aspect("equal", adjustable="datalim")


def show(r: Result, out: Path) -> None:
    say(f'{GIVEN}\nIts nearest word to "dog" is "{r.nearest}".')
    table("P(fed | …)", ["the dog gets", "the van gets"], r.fed, ".3f")
    table("words in the window", WINDOWS, r.sizes, ",")
    say(rnn := f"One RNN reads any number of words, with {r.rnn_size:,} weights.")

    diagram(r.L, out / "embeddings-layers", view="layers")
    title = "Who gets fed? Neither phrase is in the synthetic text"
    with slide(out / "embeddings", title, 2, given=GIVEN) as (bars, points):
        at = np.arange(len(r.fed))
        for i, (noun, colour, hatch) in enumerate((("dog", ORANGE, ""), ("van", BLUE, "//"))):
            heights, label = [both[i] for both in r.fed.values()], f"the {noun} gets …"
            drawn = bars.bar(at + 0.4 * i - 0.2, heights, 0.38, color=colour, hatch=hatch, ec="white", label=label)
            bars.bar_label(drawn, fmt="%.2f", padding=3)
        bars.set(title="the probability of “fed”", xticks=at, xticklabels=list(r.fed), ylim=(0, 1.1))
        bars.legend(loc="upper left")
        draw_map(points, r.embeddings)
    given = f"Both networks have embeddings of 16 numbers and 32 hidden units. {rnn}"
    title = "What a wider window costs: a count table multiplies, a network only adds"
    with slide(out / "embeddings-size", title, given=given) as [axes]:
        for (name, counts), look, colour in zip(r.sizes.items(), ("o-", "o--", "s-"), (GREY, GREEN, BLUE)):
            axes.semilogy(WINDOWS, counts, look, color=colour, markersize=8, label=name)
            axes.annotate(f"{counts[-1]:,}", (WINDOWS[-1], counts[-1]), (10, -4), textcoords="offset points")
        axes.axhline(r.rnn_size, color=ORANGE, linestyle=":", xmax=0.85, label="one RNN, which has no window")
        axes.set(xlabel="words in the window", ylabel="rows or weights (log scale)", xticks=WINDOWS, xlim=(0.8, 6.9))
        axes.legend()
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
