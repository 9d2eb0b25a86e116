"""A hand-made feature, "ends in -able", and the embeddings that take its place.

In this synthetic text, a made-up word that ends in "able" is followed by a noun, and any
other by a verb. Each occurs just a few times. A feature lets them share what they learn.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREEN, GREY, ORANGE, Result, conclude, say, slide, table

NOUNS = ["box", "chair", "door", "lamp", "plan", "road", "song", "tool"]
VERBS = ["breaks", "falls", "grows", "moves", "runs", "sings", "turns", "waits"]
STEMS = [start + vowel + end for start in ("bl", "dr", "fl", "gr") for vowel in "aeiou" for end in ("b", "mp", "sk")]
TIMES, UPDATES, PENALTIES = 6, 100, [0.0001, 0.001, 0.003, 0.01, 0.1]
GUESS = len(NOUNS + VERBS)  # the perplexity of a uniform guess among them
GIVEN = (
    f"Each model sees each made-up word {TIMES} times and learns only the word after it, in {UPDATES} Adam updates. "
    f"Other lines choose its penalty on large weights, from {PENALTIES[0]} to {PENALTIES[-1]}."
)


def ends_in_able(word: str) -> bool:
    return word.endswith("able")


def lines(words: list[str], times: int, rng: np.random.Generator) -> list[list[str]]:
    return [[word, rng.choice(NOUNS if ends_in_able(word) else VERBS)] for word in words * times]


def loss_on(text: list[list[str]], model: Any) -> Callable[[], Any]:
    """A function that gives the model's mean loss for the second word of each line."""
    first, second = zip(*text)
    x = np.array([model.x(word).data for word in first]) if type(model) is mm.Logistic else [model.vocab.encode(first)]
    targets = model.vocab.encode(second)
    return lambda: mg.cross_entropy(model.scores(x), targets)


def trained(model: Any, text: list[list[str]], penalty: float) -> Any:
    """Without the penalty, a model learns its few lines by heart, and does worse on others than a guess."""
    loss, optimiser = loss_on(text, model), mg.optim.Adam(model.parameters(), 0.1)
    for _ in range(UPDATES):
        optimiser.zero_grad()
        (loss() + penalty * sum((W**2).sum() for W in model.parameters() if W.ndim == 2)).backward()
        optimiser.step()
    return model


def expects_noun(model: mm.LanguageModel, word: str) -> bool:
    p = model.next_probabilities([word])
    return bool(p[model.vocab.encode(NOUNS)].sum() > p[model.vocab.encode(VERBS)].sum())


def experiment(seed: int = 0) -> Result:
    r, rng = Result(), np.random.default_rng(seed)
    words = [stem + "able" * (i % 2) for i, stem in enumerate(rng.permutation(STEMS).tolist())]
    known, new = words[:40], words[40:]
    text, valid, test = lines(known, TIMES, rng), lines(known, TIMES, rng), lines(known, 20, rng)
    vocab = mm.Vocabulary(mm.Corpus(map(" ".join, text)))
    kinds: dict[str, Callable[[], Any]] = {
        "logistic": lambda: mm.Logistic(vocab, context=1),
        "with the feature": lambda: mm.Logistic(vocab, context=1, features=[ends_in_able]),
        "feed-forward": lambda: mm.FeedForward(vocab, context=1, embedding=2, hidden=16, dropout=0, seed=seed),
    }
    models = {
        name: min((trained(new_model(), text, penalty) for penalty in PENALTIES), key=lambda m: loss_on(valid, m)())
        for name, new_model in kinds.items()
    }
    _, featured, neural = models.values()

    r.known = {name: np.exp(loss_on(test, model)().item()) for name, model in models.items()}  # perplexity
    r.new = {name: sum(expects_noun(m, w) == ends_in_able(w) for w in new) / len(new) for name, m in models.items()}
    column = featured.W.data[:, featured.columns.index("-1: ends_in_able")]
    r.weights = dict(zip(NOUNS + VERBS, column[vocab.encode(NOUNS + VERBS)].tolist()))
    r.embeddings = dict(zip(known, neural.C.data[vocab.encode(known)]))
    return r


def claims(r: Result) -> dict[str, object]:
    plain, featured, neural = r.known.values()
    nouns, verbs = [r.weights[word] for word in NOUNS], [r.weights[word] for word in VERBS]
    return {
        "Logistic regression beats a uniform guess, and the feature improves it.": featured / 0.9 < plain < GUESS,
        "The feature's weights favour every noun over every verb.": min(nouns) > max(verbs),
        "Learned embeddings do about as well, without being told about endings.": neural < 1.1 * featured,
        "After a new word, only the feature can help.": [share > 0.9 for share in r.new.values()] == [0, 1, 0],
    }


def show(r: Result, out: Path) -> None:
    say(f"{GIVEN}\nA uniform guess has a perplexity of {GUESS}, and the best possible is {len(NOUNS)}.")
    rows = {name: [r.known[name], 100 * r.new[name]] for name in r.known}
    table("", ["known word: perplexity", "new word: % right on noun or verb"], rows, ".1f")

    title = "A feature by hand, and one that is learned (synthetic text)"
    with slide(out / "features", title, 3, given=GIVEN, width_ratios=[4, 3, 3]) as (scores, weights, embeddings):
        names = ["uniform\nguess", "logistic", "with the\nfeature", "feed-\nforward"]
        bars = scores.bar(names, [GUESS, *r.known.values()], color=[GREY, BLUE, ORANGE, GREEN])
        scores.bar_label(bars, fmt="%.1f", padding=3)
        scores.set(title="after a known word", ylabel="perplexity of the next word", ymargin=0.1)
        weights.barh(list(r.weights), r.weights.values(), color=[ORANGE if w > 0 else BLUE for w in r.weights.values()])
        weights.set(title="weights of “ends in -able”", ylim=(len(r.weights) - 0.5, -0.5))
        for able, look, colour, label in ((True, "o", ORANGE, "ends in -able"), (False, "s", BLUE, "does not")):
            points = np.array([point for word, point in r.embeddings.items() if ends_in_able(word) == able])
            embeddings.plot(*points.T, look, color=colour, markersize=8, alpha=0.8, label=label)
        embeddings.set(title="feed-forward embeddings", xmargin=0.15, ymargin=0.25)
        embeddings.legend(frameon=True)
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
