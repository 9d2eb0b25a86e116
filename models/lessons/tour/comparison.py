"""Four language models, trained on one text with one vocabulary, and judged on lines that none has seen."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ... import RNN, Corpus, FeedForward, History, LanguageModel, Logistic, NGram, Progress, Vocabulary, train
from ...training.evaluation import Evaluation, evaluate

VOCABULARY, CONTEXT, WIDTH = 1200, 3, 96
FEWEST_TO_SPLIT = 20  # sequences
RNN_RATE, TEMPERATURE = 0.007, 0.7


@dataclass(frozen=True)
class Entry:
    """One model, and what was measured of it."""

    name: str
    model: LanguageModel
    history: History
    test: Evaluation
    seconds: float
    samples: list[str]

    @property
    def size(self) -> str:
        return f"{self.model.size:,} {'n-grams' if isinstance(self.model, NGram) else 'weights'}"


class Comparison:
    def __init__(self, text: Corpus, seed: int):
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.held_out = len(text) >= FEWEST_TO_SPLIT
        self.training = self.valid = self.test = text
        if self.held_out:
            rest, self.test = text.split(0.1, seed)
            self.training, self.valid = rest.split(0.1, seed)
        self.vocab = Vocabulary(self.training, VOCABULARY)
        self.entries: dict[str, Entry] = {}

    def run(self, report: Callable[[str, Progress], object]) -> None:
        """Train and judge each model. `report` is told its name and its progress."""
        vocab, seed = self.vocab, self.seed
        tied = self.training.tokenizer.tokens != "chars"  # words have too few examples each for two tables
        models = {
            "count": NGram(vocab, CONTEXT),
            "logistic": Logistic(vocab, context=CONTEXT),
            "feed-forward": FeedForward(vocab, context=CONTEXT, hidden=WIDTH, tied=tied, seed=seed),
            "RNN": RNN(vocab, hidden=WIDTH, tied=tied, seed=seed),
        }
        for name, model in models.items():
            start, lr = time.perf_counter(), RNN_RATE if name == "RNN" else None
            history = train(model, self.training, self.valid, lr=lr, seed=seed, progress=partial(report, name))
            seconds = time.perf_counter() - start
            samples = [model.generate(temperature=TEMPERATURE, max_tokens=40, seed=self.rng) for _ in range(3)]
            self.entries[name] = Entry(name, model, history, evaluate(model, self.test), seconds, samples)

    def table(self) -> list[list[str]]:
        """The header, then a row for each model."""
        rows = [
            [e.name, f"{e.test.perplexity:.1f}", f"{e.test.unknown_share:.1%}", e.size, f"{e.seconds:.2f} s"]
            for e in self.entries.values()
        ]
        return [["model", "perplexity", "unknown", "size", "training"], *rows]

    def ranking(self) -> list[Entry]:
        return sorted(self.entries.values(), key=lambda entry: entry.test.perplexity)

    def verdict(self) -> str:
        best, second, *_ = self.ranking()
        lowest = (
            f"The {best.name} model has the lowest perplexity, {best.test.perplexity:.1f}; "
            f"the {second.name} model comes next, with {second.test.perplexity:.1f}."
        )
        if not self.held_out:
            return f"{lowest} But this text is too short to hold a part out, so that measures memory, not prediction."
        if isinstance(best.model, NGram):
            return f"{lowest} On so little text, smoothed counts are hard to beat."
        return lowest

    def common_opening(self, length: int) -> tuple[str, ...]:
        """The commonest `length` tokens to begin a line, among those that the models know."""
        counts = Counter(tuple(line[:length]) for line in self.training.sequences)
        return max(counts, key=lambda tokens: (all(t in self.vocab for t in tokens), len(tokens), counts[tokens]))
