"""A hand-made feature, "ends in -able", and the embeddings that take its place.

In this synthetic text, a made-up word that ends in "able" is followed by a noun, and any
other by a verb. Each occurs just a few times. A feature lets them share what they learn.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREEN, GREY, ORANGE, conclude, slide

NOUNS = ["box", "chair", "door", "lamp", "plan", "road", "song", "tool"]
VERBS = ["breaks", "falls", "grows", "moves", "runs", "sings", "turns", "waits"]
STEMS = [start + vowel + end for start in ("bl", "dr", "fl", "gr") for vowel in "aeiou" for end in ("b", "mp", "sk")]


class Result(NamedTuple):
    known: dict[str, float]  # each model's perplexity for the word after a made-up word from training
    new: dict[str, float]  # after a word that it has never seen, how often it expects the right kind of word
    weights: dict[str, float]  # the feature's column of W
    embeddings: dict[str, Any]


def ends_in_able(word: str) -> bool:
    return word.endswith("able")


def lines(words: list[str], times: int, rng: np.random.Generator) -> list[str]:
    return [f"the {word} {rng.choice(NOUNS if ends_in_able(word) else VERBS)}" for word in words * times]


def last_word_perplexity(model: mm.LanguageModel, texts: list[str]) -> float:
    log_p = model.log_probabilities(mm.Corpus(texts).sequences).reshape(len(texts), -1)  # three words and the end
    return float(np.exp(-log_p[:, 2].mean()))


def expects_noun(model: mm.LanguageModel, word: str) -> bool:
    p = model.next_probabilities(["the", word])
    return bool(p[model.vocab.encode(NOUNS)].sum() > p[model.vocab.encode(VERBS)].sum())


def experiment(seed: int = 0) -> Result:
    rng = np.random.default_rng(seed)
    words = [stem + "able" * (i % 2) for i, stem in enumerate(rng.permutation(STEMS).tolist())]
    known, new = words[:40], words[40:]
    text, valid = mm.Corpus(lines(known, 4, rng)), mm.Corpus(lines(known, 4, rng))
    vocab = mm.Vocabulary(text)

    featured = mm.Logistic(vocab, context=1, features=[ends_in_able])
    neural = mm.FeedForward(vocab, context=1, embedding=2, hidden=16, seed=seed)
    neural.C = neural.C.data * 0.01  # so that what the map shows is learned, not left from the start
    models = {"logistic": mm.Logistic(vocab, context=1), "logistic + feature": featured, "feed-forward": neural}
    for model in models.values():  # each with the optimiser that suits it; each keeps its best epoch
        how: dict[str, Any] = {"lr": 0.03} if model is neural else {"optimizer": "sgd", "lr": 12, "clip": 0}
        mm.train(model, text, valid, epochs=40, batch_size=160, patience=10, seed=seed, progress=False, **how)

    test = lines(known, 10, rng)
    after_known = {name: last_word_perplexity(model, test) for name, model in models.items()}
    after_new = {name: sum(expects_noun(m, w) == ends_in_able(w) for w in new) / len(new) for name, m in models.items()}
    column = featured.W.data[:, featured.columns.index("-1: ends_in_able")]
    weights = dict(zip(NOUNS + VERBS, column[vocab.encode(NOUNS + VERBS)].tolist()))
    return Result(after_known, after_new, weights, dict(zip(known, neural.C.data[vocab.encode(known)])))


def claims(r: Result) -> dict[str, object]:
    plain, featured, neural = r.known.values()
    nouns, verbs = [r.weights[word] for word in NOUNS], [r.weights[word] for word in VERBS]
    return {
        "The feature improves logistic regression.": featured < 0.9 * plain,
        "Its weights favour every noun over every verb.": min(nouns) > max(verbs),
        "Learned embeddings do at least as well, without being told about endings.": neural <= featured,
        "After a new word, only the feature can help.": [share > 0.9 for share in r.new.values()] == [0, 1, 0],
    }


def show(r: Result, out: Path) -> None:
    print(f"{'':20}{'after a known word:':>26}{'after a new word:':>22}")
    print(f"{'':20}{f'perplexity (at best {len(NOUNS)})':>26}{'noun or verb, right':>22}")
    for name in r.known:
        print(f"{name:20}{r.known[name]:26.1f}{r.new[name]:22.0%}")
    print("\nThe feature's weights:")
    for kind in (NOUNS, VERBS):
        print(*(f"{word} {r.weights[word]:+.1f}" for word in kind), sep=", ")

    with slide(out / "features.png", "A feature by hand, and one that is learned (synthetic text)", 3) as panels:
        scores, weights, embeddings = panels
        bars = scores.bar(
            ["logistic", "with the\nfeature", "feed-\nforward"], r.known.values(), color=[GREY, ORANGE, GREEN]
        )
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
