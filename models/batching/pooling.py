"""Models that read a whole text to give it a label. In a batch, short texts are filled up to the longest."""

from collections.abc import Callable, Iterator

import numpy as np

import minigrad as mg

from ..errors import InputError, notice
from ..interface.model import UNSEEN, Batch, Model, Plan
from ..interface.steps import loss_of, named, steps_of, symbol
from ..layers.cells import first_state
from ..text import Corpus, Labelled
from ..text.batches import Ids, Spans, Stream, lengths, minibatches, packed, padded
from .recurrence import run, shown_step


class PoolingModel(Model):
    """A subclass writes `embed`, `summary` and `scores`, as classifier.py does."""

    pool: str
    length: int | None
    labels: list[str]
    C: mg.Tensor
    embed: Callable[..., mg.Tensor]
    summary: Callable[..., mg.Tensor]
    scores: Callable[..., mg.Tensor]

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
        return positions, lambda ids: self.scores(run(self, ids, alive, first_state(self, len(lines)))[0][last])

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
