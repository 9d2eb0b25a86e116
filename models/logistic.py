"""Logistic regression on the words before, and on features of them that the user writes.

    x = [onehot(w₋₂); onehot(w₋₁); features(w₋₂); features(w₋₁)]
    y = softmax(W x + b)

A one-hot picks a column of W, so a batch needs only the columns of its own words.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any, Self

import numpy as np

import minigrad as mg

from .errors import InputError
from .interface.checks import check_count, check_parameters
from .interface.language_model import WindowModel
from .interface.model import Plan, Recipe, Scores
from .interface.predictions import distribution
from .interface.steps import affine, mean_loss, output_loss
from .layers import weights
from .storage.model_file import Array, Arrays
from .text import BOUNDARY, Vocabulary
from .text.batches import Ids, Stream, minibatches

Feature = Callable[[str], object]
Features = Iterable[Feature] | Mapping[str, Feature]


def by_name(features: Features) -> dict[str, Feature]:
    if isinstance(features, Mapping):
        named = dict(features)
    else:
        listed = [features] if callable(features) else features
        names = [(getattr(feature, "__name__", "<lambda>"), feature) for feature in listed]
        named = {f"feature {i}" if name == "<lambda>" else name: f for i, (name, f) in enumerate(names, 1)}
        if len(named) < len(names):
            raise InputError("Two features have the same name. Give them as a dict: {name: function}.")
    if not all(isinstance(name, str) and callable(feature) for name, feature in named.items()):
        raise InputError('A feature is a function of one word, such as lambda word: word.endswith("able").')
    return named


class Logistic(WindowModel):
    """A feature is a function of one word as written, true or false. `suffixes` adds ready-made ones.

    W starts at zero, since the loss is convex; `seed` is accepted so that all models are built alike.
    """

    recipe = Recipe(epochs=5, batch_size=256, lr=2.0, optimizer="adagrad")

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        context: int = 2,
        features: Features = (),
        suffixes: Iterable[str] = (),
        bias: bool = True,
        seed: int | np.random.Generator = 0,
    ) -> None:
        written = by_name(features)
        suffixes = suffixes.split(",") if isinstance(suffixes, str) else list(suffixes)
        if not all(isinstance(suffix, str) and suffix for suffix in suffixes):
            raise InputError(f'Give suffixes as text, such as ["able", "ing"]; got {suffixes!r}.')
        super().__init__(vocab, context=context, features=list(written), suffixes=suffixes, bias=bias)
        self.features = written | {f"-{suffix}": methodcaller("endswith", suffix) for suffix in suffixes}
        check_count(context=context)
        width = context * (len(vocab) + len(self.features))
        check_parameters(len(vocab) * width)
        self.context = context

        parts = weights.as_read(vocab), self.features
        columns = [f"{i}: {name}" for part in parts for i in range(-context, 0) for name in part]
        self.W = mg.Tensor(np.zeros((len(vocab), width), np.float32, order="F"))  # each column in one piece
        self.W.named("W", labels={0: vocab.tokens, 1: columns})
        self.b = weights.unigram_bias("b", vocab) if bias else None

    @classmethod
    def rebuilt(cls, vocab: Vocabulary, settings: dict[str, Any], features: Features) -> Self:
        given, names = by_name(features), settings.get("features") or []
        if missing := [name for name in names if name not in given]:
            raise InputError(
                f"This model uses the features {missing}, whose code is not in its file. "
                "In Python, give them again: load(path, features=...)."
            )
        return cls(vocab, **settings | ({"features": {name: given[name] for name in names}} if names else {}))

    @property
    def columns(self) -> Sequence[str]:
        """What each column of W stands for, such as "-1: the": the word before is "the"."""
        assert self.W.labels is not None
        return self.W.labels[1]

    def x(self, history: str) -> Array:
        """The input vector after `history`. `columns` names its entries."""
        return self._x(self.split(history)[-self.context :])

    def loss(self, text: str, target: str | None = None) -> mg.Tensor:
        losses = []
        for step in self._steps(text, target):
            if step.target is not None:
                with mg.group(step.label):
                    x = mg.Tensor(self._x(step.window(self.context)), requires_grad=False)
                    x.named(step.name("x"), labels={0: self.columns})
                    losses.append(output_loss(affine(self.W, x, self.b), step, "y", self.vocab.tokens))
        return mean_loss(losses)

    def logits(self, windows: Ids, facts: Array, gather: Callable[[Ids], mg.Tensor] | None = None) -> mg.Tensor:
        """W x + b without building x, from the windows' ids [N, context] and features [N, context, F]."""
        used, picks = np.unique(self._hot(windows), return_inverse=True)
        used = np.append(used, np.arange(self.context * len(self.vocab), self.W.shape[1]))  # the features'
        columns = gather(used) if gather else self.W[:, used].T  # [used, V]
        s = columns[picks.reshape(windows.shape)].sum(axis=1)
        if self.features:
            s = s + facts.reshape(len(windows), -1) @ columns[-self.context * len(self.features) :]
        return s if self.b is None else s + self.b

    def forward(self, ids: Ids) -> mg.Tensor:
        """Only ids are known here, so features see an unknown word as "<unk>"."""
        windows = self._windows(ids).reshape(-1, self.context)
        words = [None if id == BOUNDARY else self.vocab.tokens[id] for id in windows.flat]
        return self.logits(windows, self._facts(words)).reshape((*np.shape(ids), -1))

    def score_batches(self, stream: Stream, plan: Plan) -> Iterator[Scores]:
        facts = self._facts([word for line in stream.sequences for word in (None, *line)])
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng):
            windows = stream.windows(positions, self.context)
            yield Scores(self.logits(stream.ids[windows], facts[windows], plan.gather), positions)

    def next_probabilities(self, history: list[str]) -> Array:
        x = self._x(history[-self.context :])
        s = self.W.data[:, x != 0].sum(axis=1)
        return distribution(s if self.b is None else s + self.b.data)

    def arrays(self) -> Arrays:
        """W is stored turned, as it lies in memory: turning it would copy hundreds of megabytes."""
        arrays = super().arrays()
        return {"W.T": arrays.pop("W").T} | arrays

    def load_arrays(self, arrays: Arrays) -> None:
        """W is filled in place, so that there is never a second one."""
        ours, theirs = ({name: array.shape for name, array in each.items()} for each in (self.arrays(), arrays))
        if ours != theirs:
            raise ValueError(f"the model has the arrays {ours}, and the file {theirs}")
        self.W.data[...] = arrays["W.T"].T
        self.W.data = self.W.data  # tells old graphs that W has changed
        if self.b is not None:
            self.b.data = arrays["b"]

    def _x(self, words: list[str]) -> Array:
        one_hots = np.zeros(self.context * len(self.vocab), self.W.dtype)
        one_hots[self._hot(np.array(self._window(words)))] = 1
        return np.append(one_hots, self._facts([*[None] * (self.context - len(words)), *words]))

    def _hot(self, windows: Ids) -> Ids:
        """Where in x each word's 1 stands."""
        return windows + len(self.vocab) * np.arange(self.context)

    def _facts(self, words: Sequence[str | None]) -> Array:
        """Each word's features, [words, F]. None is the start marker, which has none."""
        rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
        table = [[word is not None and bool(f(word)) for f in self.features.values()] for word in rows]
        return np.array(table, dtype=np.float32)[[rows[word] for word in words]]
