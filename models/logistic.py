"""Logistic regression on the words before, and on features of them that the user writes.

    x = [onehot(w₋₂); onehot(w₋₁); features(w₋₂); features(w₋₁)]
    y = softmax(W x + b)

`linear(x, W, b)` is W x + b. Nearly all of x is zeros, and a zero needs no column of W. So a batch gives the
equation only the columns that it uses, and x cut to match.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, Self

import numpy as np

import minigrad as mg
from minigrad.core import Value, kernels_apply, plain
from minigrad.functions import ops

from .common import weights
from .common.checks import check_count, check_parameters
from .common.language_model import LanguageModel
from .common.model import Batch, Gather, Plan, Recipe, columns_of
from .common.model_file import Array, Arrays
from .common.predictions import distribution
from .common.steps import Step, input_tokens, mean_loss, steps_of, symbol, windows_of
from .errors import InputError
from .text import BOUNDARY, Vocabulary
from .text.batches import Ids, Stream, minibatches

Feature = Callable[[str], object]
Features = Iterable[Feature] | Mapping[str, Feature]


class Logistic(LanguageModel):
    """A feature is a function of one word as written, true or false. `suffixes` adds ready-made ones.

    W starts at zero, since the loss is convex; `seed` is accepted so that all models are built alike.
    """

    def scores(self, x: mg.Tensor) -> Value:
        """A score for each next word. The loss takes the softmax."""
        return linear(x, self.W, self.b)

    # That is the model. The rest sets it up, and then makes x from a text and from batches.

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

        parts = input_tokens(vocab), self.features
        columns = [f"{i}: {name}" for part in parts for i in range(-context, 0) for name in part]
        self.W = weights.parameter("W", np.zeros(0))
        weights.hold(self.W, np.zeros((len(vocab), width), np.float32, order="F"))  # each column in one piece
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
        ordered = {"features": {name: given[name] for name in names}} if names else {}
        return super().rebuilt(vocab, settings | ordered, features)

    def arrays(self) -> Arrays:
        """W is stored turned, as it lies in memory: turning it would copy hundreds of megabytes."""
        arrays = super().arrays()
        return {"W.T": arrays.pop("W").T} | arrays

    def load_arrays(self, arrays: Arrays) -> None:
        """There is never a second W: it becomes the file's array, or is filled in place."""
        others, turned = dict(arrays), arrays["W.T"]
        if turned.T.shape != self.W.shape:
            raise ValueError(f"W.T is {self.W.shape[::-1]} in the model and {turned.shape} in the file")
        del others["W.T"]
        with self.standing_in({self.W: mg.Tensor(0)}):
            super().load_arrays(others | {"W": np.zeros(())})
        if self._loading:  # then nothing else holds the array
            weights.hold(self.W, turned.T.astype(self.W.dtype, copy=False))
        else:
            plain(self.W)[...] = turned.T
        self._loading = False
        self.W.data = plain(self.W)  # tells old graphs that W has changed

    @property
    def columns(self) -> Sequence[str]:
        """What each column of W stands for, such as "-1: the": the word before is "the"."""
        assert self.W.labels is not None
        return self.W.labels[1]

    def x(self, history: str) -> Array:
        """The input vector after `history`. `columns` names its entries."""
        return self._x(self.split(history), [-1]).ravel()

    def sparse_matrix(self) -> mg.Tensor:
        return self.W

    def loss(self, text: str, target: str | None = None, *, narrow: bool = False) -> mg.Tensor:
        """With `narrow`, the graph's W is a copy of only the columns that the text uses, so its gradient is small."""
        words, id = self.split(text), None if target is None else self._token_id(target)
        steps = [step for step in steps_of(words, self.vocab, id) if step.target is not None]
        X, W, columns = self._x(words, [step.t - 1 for step in steps]), self.W, self.columns
        if narrow:
            used = np.flatnonzero(X.any(axis=0))
            X, columns = X[:, used], [columns[i] for i in used.tolist()]
            W = mg.Tensor(plain(W)[:, used]).named("W", labels={0: self.vocab.tokens, 1: columns})

        def scores(step: Step, t: int | None) -> Value:
            x = mg.Tensor(X[steps.index(step)], requires_grad=False)
            return self.scores(x.named(symbol("x", t), labels={0: columns}))

        with self.standing_in({self.W: W}):
            return mean_loss(steps, scores, self.vocab)

    def forward(self, ids: Ids) -> Value:
        """Only ids are known here, so features see an unknown word as "<unk>"."""
        windows = windows_of(ids, self.context).reshape(-1, self.context)
        facts = self._facts([None if id == BOUNDARY else self.vocab.tokens[id] for id in windows.flat])
        return self._batch_scores(windows, facts).reshape((*np.shape(ids), -1))

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        facts = self._facts([word for line in stream.sequences for word in (None, *line)])
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng):
            windows = stream.windows(positions, self.context)
            scores = partial(self._batch_scores, facts=facts[windows], gather=plan.gather)
            yield Batch(stream.ids[windows], scores, positions)

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        return len(stream.targets), 1

    def next_probabilities(self, history: list[str]) -> Array:
        with self.evaluating():
            return distribution(self._batch_scores(*self._read(history[-self.context :], [-1])).data[0])

    def _batch_scores(self, windows: Ids, facts: Array, gather: Gather = columns_of) -> Value:
        used, x = self._narrow_x(windows, facts)
        with self.standing_in({self.W: gather(self.W, used)}):
            return self.scores(x)

    def _narrow_x(self, windows: Ids, facts: Array) -> tuple[Ids, "OneHots"]:
        """For windows[N, context]: the columns used, and x[N, used]."""
        V = len(self.vocab)
        hot, picks = np.unique(windows + V * np.arange(self.context), return_inverse=True)
        picks = picks.reshape(windows.shape)
        one_hots = np.zeros((len(windows), len(hot)), self.W.dtype)
        np.put_along_axis(one_hots, picks, 1, axis=1)
        x = OneHots(np.hstack([one_hots, facts.reshape(len(windows), -1)]), requires_grad=False)
        x.picks = picks
        return np.append(hot, np.arange(self.context * V, self.W.shape[1])), x

    def _x(self, words: list[str], steps: list[int]) -> Array:
        used, narrow = self._narrow_x(*self._read(words, steps))
        x = np.zeros((len(steps), self.W.shape[1]), self.W.dtype)
        x[:, used] = narrow.data
        return x

    def _read(self, words: list[str], steps: list[int]) -> tuple[Ids, Array]:
        """The windows of some of a line's steps, from 0, and their words' features."""
        at = windows_of(np.arange(len(words) + 1), self.context)[steps]  # positions; the start marker's is 0
        return self._inputs(words)[at], self._facts([None, *words])[at]

    def _facts(self, words: Sequence[str | None]) -> Array:
        """Each word's features, [words, F]. None is the start marker, which has none."""
        rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
        table = [[word is not None and bool(f(word)) for f in self.features.values()] for word in rows]
        return np.array(table, dtype=np.float32)[[rows[word] for word in words]]


class OneHots(mg.Tensor):
    """A batch of inputs x[N, columns] that also knows where each word's 1 is."""

    picks: Ids  # [N, context]


def linear(x: mg.Tensor, W: mg.Tensor, b: mg.Tensor | None) -> Value:
    """W x + b, as `mg.linear` gives it. But a one-hot picks a column of W, which takes no multiplying."""
    if not (isinstance(x, OneHots) and kernels_apply(ops.linear, ops.index)):
        return mg.linear(x, W, b)
    s, first_feature = W.T[x.picks].sum(axis=1), x.picks.max() + 1
    if first_feature < x.shape[1]:
        s = s + x[:, first_feature:] @ W.T[first_feature:]
    return s if b is None else s + b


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
