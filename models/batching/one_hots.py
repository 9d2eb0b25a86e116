"""Logistic regression's input x. It is nearly all zeros, and a zero needs no column of W.

So a batch gives the equation only the columns that it uses, and x cut to match.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

import minigrad as mg

from ..interface.model import Batch, Gather, Plan, columns_of
from ..interface.predictions import distribution
from ..interface.steps import Step
from ..layers.products import quicker
from ..storage.model_file import Array
from ..text import BOUNDARY
from ..text.batches import Ids, Stream, minibatches
from .windows import WindowModel


class OneHotModel(WindowModel):
    """A subclass has W and `features`, and writes `scores(x)`, as logistic.py does."""

    W: mg.Tensor
    features: dict[str, Callable[[str], object]]

    @property
    def columns(self) -> Sequence[str]:
        """What each column of W stands for, such as "-1: the": the word before is "the"."""
        assert self.W.labels is not None
        return self.W.labels[1]

    def x(self, history: str) -> Array:
        """The input vector after `history`. `columns` names its entries."""
        return self._x(self.split(history)[-self.context :])

    def sparse_matrix(self) -> mg.Tensor:
        return self.W

    def loss(self, text: str, target: str | None = None, *, narrow: bool = False) -> mg.Tensor:
        """With `narrow`, the graph's W is a copy of only the columns that the text uses, so its gradient is small."""
        steps = [step for step in self._steps(text, target) if step.target is not None]
        xs = {step.t: self._x(step.window(self.context)) for step in steps}
        used = np.flatnonzero(np.any([*xs.values()], axis=0)) if narrow else np.arange(self.W.shape[1])
        columns = [self.columns[column] for column in used]
        W = mg.Tensor(self.W.data[:, used]).named("W", labels={0: self.vocab.tokens, 1: columns}) if narrow else self.W

        def scores(step: Step) -> mg.Tensor:
            x = mg.Tensor(xs[step.t][used], requires_grad=False).named("x", labels={0: columns})
            return self.scores(step.named(x, "x", numbered=not step.alone))

        with self.standing_in({self.W: W}):
            return self._mean_loss(steps, scores)

    def forward(self, ids: Ids) -> mg.Tensor:
        """Only ids are known here, so features see an unknown word as "<unk>"."""
        windows = self._windows(ids).reshape(-1, self.context)
        facts = self._facts([None if id == BOUNDARY else self.vocab.tokens[id] for id in windows.flat])
        return self._batch_scores(windows, facts).reshape((*np.shape(ids), -1))

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        facts = self._facts([word for line in stream.sequences for word in (None, *line)])
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng):
            windows = stream.windows(positions, self.context)
            scores = partial(self._batch_scores, facts=facts[windows], gather=plan.gather)
            yield Batch(stream.ids[windows], scores, positions)

    def next_probabilities(self, history: list[str]) -> Array:
        windows, facts = self._read(history[-self.context :])
        with self.evaluating():
            return distribution(self._batch_scores(windows, facts).data[0])

    def _batch_scores(self, windows: Ids, facts: Array, gather: Gather = columns_of) -> mg.Tensor:
        used, picks, x = self._narrow_x(windows, facts)
        first_feature = picks.max() + 1

        def picked(W: mg.Tensor, b: mg.Tensor | None) -> mg.Tensor:
            """A one-hot picks a column of W, which takes no multiplying."""
            s = W.T[picks].sum(axis=1)
            if self.features:
                s = s + x[:, first_feature:] @ W.T[first_feature:]
            return s if b is None else s + b

        with self.standing_in({self.W: gather(self.W, used)}), quicker(x, picked):
            return self.scores(x)

    def _narrow_x(self, windows: Ids, facts: Array) -> tuple[Ids, Ids, mg.Tensor]:
        """For windows[N, context]: the columns used, where among those each word's 1 is, and x[N, used]."""
        V = len(self.vocab)
        hot, picks = np.unique(windows + V * np.arange(self.context), return_inverse=True)
        picks = picks.reshape(windows.shape)
        one_hots = np.zeros((len(windows), len(hot)), self.W.dtype)
        np.put_along_axis(one_hots, picks, 1, axis=1)
        x = np.hstack([one_hots, facts.reshape(len(windows), -1)])
        used = np.append(hot, np.arange(self.context * V, self.W.shape[1]))
        return used, picks, mg.Tensor(x, requires_grad=False)

    def _x(self, words: list[str]) -> Array:
        used, _, narrow = self._narrow_x(*self._read(words))
        x = np.zeros(self.W.shape[1], self.W.dtype)
        x[used] = narrow.data[0]
        return x

    def _read(self, words: list[str]) -> tuple[Ids, Array]:
        """At most `context` words as a batch of one window, and their features."""
        return np.array([self._window(words)]), self._facts([*[None] * (self.context - len(words)), *words])

    def _facts(self, words: Sequence[str | None]) -> Array:
        """Each word's features, [words, F]. None is the start marker, which has none."""
        rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
        table = [[word is not None and bool(f(word)) for f in self.features.values()] for word in rows]
        return np.array(table, dtype=np.float32)[[rows[word] for word in words]]
