"""The text classifier: pool a text's embeddings into one vector of fixed size, then classify that.

    x = [c₁; c₂; …; 0; 0]  or  mean(c₁, c₂, …)  or  max(c₁, c₂, …)        c_t = C w_t
    h = f(W x + b₁)        with pool="rnn", h is an RNN's last state instead
    P = softmax(V h + b₂)

`linear(x, W, b)` is W x + b. In the shapes, B counts the texts of a batch; one text alone has no such axis.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad import linear
from minigrad.core import Value

from .common import cells, weights
from .common.cells import first_state, shown_step, unroll
from .common.checks import check_amount, check_count, check_parameters, generator
from .common.model import UNSEEN, Batch, Model, Plan, Recipe
from .common.predictions import distribution, likeliest
from .common.steps import loss_of, named, steps_of, symbol
from .errors import InputError, check_choice, notice
from .rnn import RNN
from .text import Corpus, Labelled, Vocabulary
from .text.batches import Ids, Spans, Stream, lengths, minibatches, packed, padded

POOLS = ("mean", "max", "pad", "rnn")
LONGEST = 512  # where pad and rnn stop reading, unless `length` says otherwise


class LabelPrediction(NamedTuple):
    label: str
    probability: float


class Classifier(Model):
    """Texts are cut after `length` tokens. `hidden=0` leaves out the hidden layer.

    The labels, and the length to pad to, shape the weights. Left out, they come from the text at `train`.
    """

    def embed(self, w: Ids | int) -> Value:
        c = self.C[w]
        return self.dropout(c) if self.pool == "rnn" else c  # dropout acts only in training

    def summary(self, E: mg.Tensor, n: Ids | int) -> mg.Tensor:
        """h, from the embeddings E[B, words, embedding] of texts of n words."""
        if self.pool == "mean":
            x = E.sum(axis=-2) / n
        elif self.pool == "max":
            x = E.max(axis=-2)
        else:
            *batch, words, embedding = E.shape
            padding = np.zeros((*batch, ((self.length or words) - words) * embedding))
            x = mg.concatenate([E.reshape(*batch, -1), padding], axis=-1)
        if self.W is None:
            return x
        z = linear(self.dropout(x), self.W, self.b_1)
        h = self.f(z)  # [B, hidden]
        return h

    step = RNN.step  # with pool="rnn", in place of `summary`

    def scores(self, h: mg.Tensor) -> Value:
        return linear(self.dropout(h), self.V, self.b_2)  # [B, labels]; the loss takes the softmax

    # That is the model. The rest sets it up, and then runs it on a text and on batches.

    recipe = Recipe(epochs=8, batch_size=64, lr=0.0007, tiny_lr=0.002)  # slow, or it learns its texts by heart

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
        super().__init__(vocab, pool=pool, embedding=embedding, hidden=hidden, length=length)
        self.remember(activation=activation, bias=bias, dropout=dropout)
        check_choice("pool", pool, POOLS)
        if pool == "rnn":
            self.remember(cell=cell)
        check_count(embedding=embedding, length=1 if length is None else length)
        check_count(1 if pool == "rnn" else 0, hidden=hidden)
        check_amount(1, dropout=dropout)
        check_parameters(len(vocab) * embedding + cells.size(cell, embedding, hidden) * (pool == "rnn"))
        self.pool, self.cell = pool, cell
        self.length = LONGEST if pool == "rnn" and length is None else length
        self.labels = [] if labels is None else _several(list(dict.fromkeys(map(str, labels))))
        self.remember(labels=self.labels or None, length=self.length)
        self.f = weights.activation_named(activation)

        self._rng = generator(seed)
        self.C = weights.embeddings(vocab, embedding, 0.01, self._rng)  # small, or a rare word would keep its noise
        self.dropout = mg.nn.Dropout(dropout, seed=self._rng)
        if self.labels and (self.length or pool != "pad"):
            self._add_layers()

    def _add_layers(self) -> None:
        embedding, hidden, bias = (self.settings[name] for name in ("embedding", "hidden", "bias"))
        width = embedding * self.length if self.pool == "pad" and self.length else embedding
        check_parameters(self.C.size + hidden * width + len(self.labels) * (hidden or width))
        if self.pool == "rnn":
            self.W_h = weights.matrix("W_h", hidden, hidden, self._rng)
            self.W_e = weights.matrix("W_e", hidden, embedding, self._rng)
        else:
            self.W = weights.matrix("W", hidden, width, self._rng) if hidden else None
        self.b_1 = weights.parameter("b₁", np.zeros(hidden)) if hidden and bias else None
        if self.pool == "rnn":
            cells.add_gates(self, self._rng)
        self.V = weights.matrix("V", len(self.labels), hidden or width, self._rng, self.labels)
        self.b_2 = weights.parameter("b₂", np.zeros(len(self.labels)), self.labels) if bias else None
        self.remember(labels=self.labels, length=self.length)

    def prepare(self, corpus: Corpus) -> None:
        labels = sorted(set(labels_of(corpus)))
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
            [(s, _)] = self.judge(Stream.of([self._words(text)], self.vocab))
        p = distribution(s.data[0])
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
        with self.without_dropout():
            return self._loss(words, None if label is None else self._id(label))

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

    def _loss(self, words: list[str], target: int | None) -> mg.Tensor:
        """The graph of one text, word by word. Without a target, that of the likeliest label."""
        steps = steps_of(words, self.vocab)
        if self.pool == "rnn":
            state = first_state(self)
            for step in steps:
                with mg.group(f"step {step.t}: {step.word}"):
                    state = shown_step(self, state, step)
            h = state[0]
        else:
            c = []
            for t, step in enumerate(steps[1:], start=1):
                with mg.group(f"word {t}: {step.word}"):
                    c.append(self.embed(step.w).named(symbol("c", t)))
            nothing = mg.Tensor(np.zeros_like(self.C.data[:1]), "padding", requires_grad=False)
            E = mg.stack(c).named("E", labels={0: words}) if c else nothing
            h = named(None, self.summary, E, len(E))
        s = self.scores(h)
        return loss_of(s, int(s.argmax()) if target is None else target, self.labels)

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        self._check_ready()
        lines = stream.lines.copy()  # each is the start marker and the words
        if self.length:
            lines[:, 1] = np.minimum(lines[:, 1], lines[:, 0] + 1 + self.length)
        batch = self._recurrent_batch if self.pool == "rnn" else self._pooled_batch
        for rows in minibatches(len(lines), plan.batch_size, plan.rng):
            positions, scores = batch(lines[rows])
            yield Batch(stream.ids[positions], scores, rows)

    def _pooled_batch(self, lines: Spans) -> tuple[Ids, Callable[[Ids], mg.Tensor]]:
        spans = lines + np.array([1, 0])
        n = lengths(spans)[:, None]
        positions, kept = padded(spans, max(1, n.max()))
        if self.pool == "max":  # zeros could win, but the first word over again changes no maximum
            positions, kept = np.where(kept, positions, positions[:, :1]), n > 0
        return positions, lambda ids: self.scores(self.summary(self.embed(ids) * kept[..., None], n.clip(min=1)))

    def _recurrent_batch(self, lines: Spans) -> tuple[Ids, Callable[[Ids], mg.Tensor]]:
        [(positions, alive)] = packed(lines, int(lengths(lines).max()))
        order = positions.argsort()
        last = order[np.searchsorted(positions, lines[:, 1] - 1, sorter=order)]  # the row of each text's last h
        return positions, lambda ids: self.scores(unroll(self, ids, alive, first_state(self, len(lines)))[0][last])

    def stream(self, corpus: Corpus) -> Stream:
        ids = {label: id for id, label in enumerate(self.labels)}
        targets = np.array([ids.get(label, UNSEEN) for label in labels_of(corpus)], dtype=np.int64)
        self._check_ready()
        if self.length and (long := sum(len(words) > self.length for words in corpus.sequences)):
            notice(f"Only the first {self.length:,} tokens are read of {long:,} longer texts; see `length`.")
        return Stream.of(corpus.sequences, self.vocab, targets)

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        return len(stream.lines), self.length or int(lengths(stream.lines).max())

    def step_width(self) -> int:
        return max(self.C.shape[1], len(self.labels), 64)

    def _check_ready(self) -> None:
        if not hasattr(self, "V"):
            raise InputError("Train this classifier first, or build it with labels (and a length, for pad).")


def labels_of(corpus: Corpus) -> list[str]:
    if not isinstance(corpus, Labelled):
        raise InputError("A classifier needs texts with labels: read_labelled(path) or Labelled(texts, labels).")
    return corpus.labels


def _several(labels: list[str]) -> list[str]:
    if len(labels) < 2:
        raise InputError(f"A classifier needs at least two different labels; got only {labels}.")
    return labels
