import math
import warnings
from collections import Counter

import numpy as np
import pytest

import minigrad_models as mm
from minigrad_models.ngram import SMOOTHINGS

pytestmark = pytest.mark.filterwarnings("ignore::minigrad_models.errors.Notice", "error::RuntimeWarning")

SMALL = ["red fox runs", "red fox naps", "old dog runs"]


def trained(texts, *settings, size=None, **options):
    corpus = mm.Corpus(texts)
    model = mm.NGram(mm.Vocabulary(corpus, size), *settings, **options)
    mm.train(model, corpus)
    return model


def zipf_lines(count, words, seed):
    """Synthetic lines whose words are as unevenly common as real ones."""
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(1, words + 1) ** 1.3
    draws = (rng.choice(words, rng.integers(1, 8), p=chances / chances.sum()) for _ in range(count))
    return [" ".join(f"w{word}" for word in line) for line in draws]


class Textbook:
    """The same models, from their definitions, with dictionaries and recursion."""

    def __init__(self, texts, vocab, context, smoothing, k):
        self.vocab, self.context, self.smoothing, self.k = vocab, context, smoothing, k
        self.c = Counter()
        for text in texts:
            line = ("<s>", *self.known(text), "</s>")
            for end in range(1, len(line)):
                self.c.update(line[start : end + 1] for start in range(max(0, end - context), end + 1))
        if smoothing == "kneser-ney":
            predecessors = Counter(gram[1:] for gram in self.c)
            for gram in self.c:
                if len(gram) <= context and gram[0] != "<s>":
                    self.c[gram] = predecessors[gram]
        self.discounts = {length: self.estimate(length) for length in range(1, context + 2)}

    def known(self, text):
        return self.vocab.decode(self.vocab.encode(text))

    def estimate(self, length):
        n = Counter(count for gram, count in self.c.items() if len(gram) == length)
        if n[1] and n[2] and n[3] and n[4]:
            Y = n[1] / (n[1] + 2 * n[2])
            D = [1 - 2 * Y * n[2] / n[1], 2 - 3 * Y * n[3] / n[2], 3 - 4 * Y * n[4] / n[3]]
            if min(D) > 0:
                return [0, *D]
        return [0, 0.5, 1, 1.5]

    def after(self, text):
        history = ("<s>", *self.known(text))
        return self.P(history[max(0, len(history) - self.context) :])

    def P(self, h):
        c = [self.c[(*h, w)] for w in self.vocab.tokens]
        N, V = sum(c), len(c)
        if self.smoothing == "none":
            return [count / N if N else 0 for count in c]
        if self.smoothing == "add-k":
            return [(count + self.k) / (N + self.k * V) for count in c]
        lower = self.P(h[1:]) if h else [1 / V] * V
        if N == 0:
            return lower
        kept = [(count - self.discounts[len(h) + 1][min(count, 3)]) / N for count in c]
        if self.smoothing == "kneser-ney" or not h:
            return [own + (1 - sum(kept)) * p for own, p in zip(kept, lower)]
        if all(c):
            return [own / sum(kept) for own in kept]
        alpha = (1 - sum(kept)) / sum(p for count, p in zip(c, lower) if count == 0)
        return [own if count else alpha * p for count, own, p in zip(c, kept, lower)]


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@pytest.mark.parametrize("context", [0, 1, 2, 4, 12])
@pytest.mark.parametrize(("lines", "words", "size"), [(2, 5, None), (150, 60, None), (150, 60, 5)])
def test_it_equals_the_textbook_version(smoothing, context, lines, words, size):
    texts = zipf_lines(lines, words, seed=0)
    k = 0.3 if smoothing == "add-k" else None
    model = trained(texts, context, smoothing, size=size, k=k)
    textbook = Textbook(texts, model.vocab, context, smoothing, k)
    queries = [text.split() for text in [texts[0], " ".join(texts[:4]), *zipf_lines(2, words + 5, seed=1)]]
    expected = []
    for line in queries:
        for position, target in enumerate([*model.vocab.encode(line), 0]):
            P = textbook.after(line[:position])
            np.testing.assert_allclose(model.next_probabilities(line[:position]), P, rtol=1e-9)
            assert smoothing == "none" or (sum(P) == pytest.approx(1) and min(P) > 0)
            expected.append(P[target])
    np.testing.assert_allclose(np.exp(model.log_probabilities(queries)), expected, rtol=1e-9)


def test_an_unsmoothed_bigram_counts_the_end_of_the_line():
    result = mm.evaluate(trained(SMALL, 1, "none"), mm.Corpus(["red fox runs"]))
    assert (result.tokens, result.perplexity) == (4, pytest.approx(1.3160740))


def test_without_smoothing_the_unseen_is_impossible():
    model = trained(SMALL, 2, "none")
    assert mm.evaluate(model, mm.Corpus(["old fox runs"])).perplexity == math.inf
    with pytest.warns(mm.Notice, match="every probability is 0"):
        assert model.probability("runs", "old fox") == 0
    assert model.generate(seed=0) in SMALL


def test_discounts_are_fixed_with_a_notice_only_where_they_cannot_be_estimated():
    with pytest.warns(mm.Notice, match="1-grams, 2-grams, 3-grams.*Fixed discounts"):
        trained(SMALL)
    with warnings.catch_warnings(action="error"):
        trained(zipf_lines(600, 400, seed=0), 1)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_a_saved_model_gives_the_same_probabilities(tmp_path, smoothing):
    model = trained(SMALL, 9, smoothing)
    model.save(tmp_path / "m")
    loaded = mm.load(tmp_path / "m")
    assert loaded.settings == model.settings
    assert loaded.score("red fox naps") == model.score("red fox naps")


def test_a_damaged_table_is_refused():
    model = trained(SMALL)
    with pytest.raises(mm.InputError, match="3-grams is damaged"):
        model.load_arrays(model.arrays() | {"3-grams/shorter": model.arrays()["3-grams/shorter"] + 99})


@pytest.mark.parametrize(
    "settings", [{"context": -1}, {"smoothing": "laplace"}, {"k": 1}, {"smoothing": "add-k", "k": -1}]
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(mm.InputError):
        mm.NGram(mm.Vocabulary(mm.Corpus(SMALL)), **settings)


def test_an_untrained_model_says_so():
    with pytest.raises(mm.InputError, match=r"train\(model, text\)"):
        mm.NGram(mm.Vocabulary(mm.Corpus(SMALL))).predict("red")
