"""Logistic regression's input x. It is nearly all zeros, and a zero needs no column of W.

So a batch gives the equation only the columns that it uses, and x cut to match.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

import minigrad as mg

from ..interface.model import Batch, Gather, Plan, columns_of
from ..interface.predictions import distribution
from ..interface.steps import Step, mean_loss, steps_of, symbol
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
            W = mg.Tensor(W.data[:, used]).named("W", labels={0: self.vocab.tokens, 1: columns})

        def scores(step: Step, t: int | None) -> mg.Tensor:
            x = mg.Tensor(X[steps.index(step)], requires_grad=False)
            return self.scores(x.named(symbol("x", t), labels={0: columns}))

        with self.standing_in({self.W: W}):
            return mean_loss(steps, scores, self.vocab)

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
        with self.evaluating():
            return distribution(self._batch_scores(*self._read(history[-self.context :], [-1])).data[0])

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

    def _x(self, words: list[str], steps: list[int]) -> Array:
        used, _, narrow = self._narrow_x(*self._read(words, steps))
        x = np.zeros((len(steps), self.W.shape[1]), self.W.dtype)
        x[:, used] = narrow.data
        return x

    def _read(self, words: list[str], steps: list[int]) -> tuple[Ids, Array]:
        """The windows of some of a line's steps, from 0, and their words' features."""
        at = self._windows(np.arange(len(words) + 1))[steps]  # positions; the start marker's is 0, like its id
        return self._inputs(words)[at], self._facts([None, *words])[at]

    def _facts(self, words: Sequence[str | None]) -> Array:
        """Each word's features, [words, F]. None is the start marker, which has none."""
        rows = {word: row for row, word in enumerate(dict.fromkeys(words))}
        table = [[word is not None and bool(f(word)) for f in self.features.values()] for word in rows]
        return np.array(table, dtype=np.float32)[[rows[word] for word in words]]
