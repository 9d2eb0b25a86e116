"""The text classifier: pool a text's embeddings into one vector of fixed size, then classify that.

x = [c₁; c₂; …; 0; 0]  or  mean(c₁, c₂, …)  or  max(c₁, c₂, …)        c_t = C w_t
h = f(W x + b₁)        with pool="rnn", h is an RNN's last state instead
P = softmax(V h + b₂)
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg

from .errors import InputError, check_choice, notice
from .interface.checks import check_amount, check_count, check_parameters, generator
from .interface.model import Model, Plan, Recipe, Scores
from .interface.predictions import distribution, likeliest
from .interface.steps import Step, affine, output_loss, subscripted
from .layers import weights
from .layers.recurrence import Recurrent, recurrent_size
from .text import BOUNDARY, Corpus, Labelled, Vocabulary
from .text.batches import Ids, Spans, Stream, lengths, minibatches, packed, padded

POOLS = ("mean", "max", "pad", "rnn")
LONGEST = 512  # where pad and rnn stop reading, unless `length` says otherwise
UNSEEN = -1  # the target of a label that training never saw


class LabelPrediction(NamedTuple):
    label: str
    probability: float


class Classifier(Model, Recurrent):
    """Texts are cut after `length` tokens. `hidden=0` leaves out the hidden layer.

    The labels, and the length to pad to, shape the weights. Left out, they come from the text at `train`.
    """

    recipe = Recipe(epochs=8, batch_size=32, lr=0.002)

    def __init__(
        self,
        vocab: Vocabulary,
        labels: Iterable[object] | None = None,
        *,
        pool: str = "mean",
        cell: str = "gru",
        length: int | None = None,
        embedding: int = 50,
        hidden: int = 64,
        activation: str = "tanh",
        bias: bool = True,
        dropout: float = 0.3,
        seed: int | np.random.Generator = 0,
    ) -> None:
        super().__init__(vocab, pool=pool, embedding=embedding, hidden=hidden)
        self.remember(activation=activation, bias=bias, dropout=dropout)
        check_choice("pool", pool, POOLS)
        if pool == "rnn":
            self.remember(cell=cell)
        check_count(embedding=embedding, length=1 if length is None else length)
        check_count(1 if pool == "rnn" else 0, hidden=hidden)
        check_amount(1, dropout=dropout)
        check_parameters(len(vocab) * embedding + recurrent_size(cell, embedding, hidden) * (pool == "rnn"))
        self.pool = pool
        self.length = LONGEST if pool == "rnn" and length is None else length
        self.labels = [] if labels is None else _several(list(dict.fromkeys(map(str, labels))))
        self.remember(labels=self.labels or None, length=self.length)
        self.f = weights.activation_named(activation)

        self._rng = generator(seed)
        self.C = weights.embeddings(vocab, embedding, 0.1, self._rng)
        self.dropout = mg.nn.Dropout(dropout, seed=self._rng)
        if self.labels and (self.length or pool != "pad"):
            self._add_layers()

    def _add_layers(self) -> None:
        embedding, hidden, bias = (self.settings[name] for name in ("embedding", "hidden", "bias"))
        width = embedding * self.length if self.pool == "pad" and self.length else embedding
        check_parameters(self.C.size + hidden * width + len(self.labels) * (hidden or width))
        if self.pool == "rnn":
            self.add_cell(self.settings["cell"], embedding, hidden, bias, self._rng)
        else:
            self.W = weights.matrix("W", hidden, width, self._rng) if hidden else None
            self.b_1 = weights.parameter("b₁", np.zeros(hidden)) if hidden and bias else None
        self.V = weights.matrix("V", len(self.labels), hidden or width, self._rng, self.labels)
        self.b_2 = weights.parameter("b₂", np.zeros(len(self.labels)), self.labels) if bias else None
        self.remember(labels=self.labels, length=self.length)

    def prepare(self, corpus: Corpus) -> None:
        labels = sorted(set(_labels(corpus)))
        if self.labels and (new := [label for label in labels if label not in self.labels]):
            raise InputError(f"The text has the labels {new[:10]}, but this model only {self.labels[:10]}.")
        if not hasattr(self, "V"):
            self.labels = self.labels or _several(labels)
            if self.pool == "pad" and not self.length:
                self.length = min(max(1, *map(len, corpus.sequences)), LONGEST)
            self._add_layers()

    def predict(
        self, text: str, *, top: int | None = None, among: Iterable[str] | None = None
    ) -> list[LabelPrediction]:
        """The labels with their probabilities, likeliest first: all, the `top` ones, or those `among`."""
        if top is not None:
            check_count(top=top)
        with self.evaluating():
            [scores] = self.judge(Stream.of([self._words(text)], self.vocab))
        p = distribution(scores.logits.data[0])
        ids = likeliest(p, None).tolist()
        if among is not None:
            wanted = {self._id(label) for label in (among.split(",") if isinstance(among, str) else among)}
            ids = [id for id in ids if id in wanted]
        return [LabelPrediction(self.labels[id], float(p[id])) for id in ids[:top]]

    def probability(self, label: str, text: str) -> float:
        return self.predict(text, among=[label])[0].probability

    def loss(self, text: str, label: str | None = None) -> mg.Tensor:
        """The step-by-step graph of −ln P(label | text). Without a label, that of the likeliest one."""
        words = self._words(text)[: self.length]
        ids = self.vocab.encode(words).tolist()
        if self.pool == "rnn":
            state = self.start()
            for t, w in enumerate([BOUNDARY, *ids], start=1):
                with mg.group((step := Step(t, words, None)).label):
                    state = self.step(self.C[w].named(subscripted("c", t)), state, step)
            h = state[0]
        else:
            c = []
            for t, (word, w) in enumerate(zip(words, ids), start=1):
                with mg.group(f"word {t}: {word}"):
                    c.append(self.C[w].named(subscripted("c", t)))
            h = x = self._pool(c, words).named("x")
            if self.W is not None:
                h = self.f(affine(self.W, x, self.b_1).named("z")).named("h")
        s = affine(self.V, h, self.b_2)
        target = int(s.data.argmax()) if label is None else self._id(label)
        return output_loss(s, Step(1, words, target, alone=True), "P", self.labels)

    def _pool(self, c: list[mg.Tensor], words: list[str]) -> Any:
        slots = self.length if self.pool == "pad" and self.length else 1
        if self.pool == "pad" or not c:
            zeros = np.zeros((slots - len(c)) * self.C.shape[1], self.C.dtype)
            padding = [mg.Tensor(zeros, name="padding", requires_grad=False)] if zeros.size else []
            return mg.concatenate([*c, *padding])
        E = mg.stack(c).named("E", labels={0: words})
        return E.mean(axis=0) if self.pool == "mean" else E.max(axis=0)

    def score_batches(self, stream: Stream, plan: Plan) -> Iterator[Scores]:
        """The same equations for a batch of texts."""
        self._check_ready()
        lines = stream.lines.copy()  # each is the start marker and the words
        if self.length:
            lines[:, 1] = np.minimum(lines[:, 1], lines[:, 0] + 1 + self.length)
        for rows in minibatches(len(lines), plan.batch_size, plan.rng):
            if self.pool == "rnn":
                h = self._last_states(stream.ids, lines[rows])
            else:
                h = x = self._pool_batch(stream.ids, lines[rows] + np.array([1, 0]))
                if self.W is not None:
                    h = self.f(mg.linear(self.dropout(x), self.W, self.b_1))
            yield Scores(mg.linear(self.dropout(h), self.V, self.b_2), rows)

    def _pool_batch(self, ids: Ids, spans: Spans) -> Any:
        counts = lengths(spans)[:, None]
        width = self.length if self.pool == "pad" and self.length else max(1, counts.max())
        positions, mask = padded(spans, width)
        E = self.C[ids[positions]]  # [B, T, d]
        if self.pool == "max":
            return mg.where(counts > 0, mg.where(mask[..., None], E, -np.inf).max(axis=1), 0)
        E = E * mask[..., None]
        return E.sum(axis=1) / np.maximum(counts, 1) if self.pool == "mean" else E.reshape((len(spans), -1))

    def _last_states(self, ids: Ids, spans: Spans) -> mg.Tensor:
        [(positions, alive)] = packed(spans, int(lengths(spans).max()))
        h, _ = self.run(self.dropout(self.C[ids[positions]]), alive, self.start(len(spans)))
        order = positions.argsort()
        return h[order[np.searchsorted(positions, spans[:, 1] - 1, sorter=order)]]

    def stream(self, corpus: Corpus) -> Stream:
        ids = {label: id for id, label in enumerate(self.labels)}
        targets = np.array([ids.get(label, UNSEEN) for label in _labels(corpus)], dtype=np.int64)
        self._check_ready()
        if self.length and (long := sum(len(words) > self.length for words in corpus.sequences)):
            notice(f"Only the first {self.length:,} tokens are read of {long:,} longer texts; see `length`.")
        return Stream.of(corpus.sequences, self.vocab, targets)

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        return len(stream.lines), self.length or int(lengths(stream.lines).max())

    def step_width(self) -> int:
        return max(self.C.shape[1], len(self.labels), 64)

    def _words(self, text: str) -> list[str]:
        self._check_ready()
        words = self.split(text)
        if not any(word in self.vocab for word in words):
            notice("The text has no known word, so these probabilities say nothing about it.")
        if self.length and len(words) > self.length:
            notice(f"Only the first {self.length:,} of the text's {len(words):,} tokens are read.")
        return words

    def _id(self, label: object) -> int:
        check_choice("The label", str(label), self.labels)
        return self.labels.index(str(label))

    def _check_ready(self) -> None:
        if not hasattr(self, "V"):
            raise InputError("Train this classifier first, or build it with labels (and a length, for pad).")


def _several(labels: list[str]) -> list[str]:
    if len(labels) < 2:
        raise InputError(f"A classifier needs at least two different labels; got only {labels}.")
    return labels


def _labels(corpus: Corpus) -> list[str]:
    if not isinstance(corpus, Labelled):
        raise InputError("A classifier needs texts with labels: read_labelled(path) or Labelled(texts, labels).")
    return corpus.labels
