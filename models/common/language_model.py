"""The base of all language models: P(next token | history), and everything that follows from it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import minigrad as mg

from ..errors import InputError
from ..text import BOUNDARY
from ..text.batches import Ids, Stream, cut, lengths, minibatches, padded
from ..text.vocabulary import END_TOKEN
from .checks import check_amount, check_count, generator
from .model import Batch, Model, Plan
from .model_file import Array
from .predictions import Prediction, Score, distribution, likeliest, sample
from .steps import Step, by_variables, label_embeddings, steps_of

LINE_END = ""  # in a history, where a model that carries it went on to the next line


class LanguageModel(Model):
    """Write `forward`, and a model can be trained, evaluated, sampled and saved.

    The methods marked "Hook" work through `forward`; a model that has a quicker way overrides them.
    """

    max_length = 1024  # the most steps that `forward` is given at once

    def forward(self, ids: Ids) -> mg.Tensor:
        """ids[B, T] -> logits[B, T, V]. Rows begin with the start marker; step t may read ids[:, : t + 1]."""
        raise InputError(f"{type(self).__name__} has no forward(ids), so it has no graph and no gradients.")

    def probability(self, token: str, history: str = "") -> float:
        """P(token | history), where the history begins a line. "</s>" asks for the end of the line."""
        return self.predict(history, among=[token])[0].probability

    def predict(
        self, history: str = "", *, top: int | None = 10, among: Iterable[str] | None = None
    ) -> list[Prediction]:
        """The `top` likeliest next tokens (None for all), or else the tokens `among`, likeliest first."""
        p = self.next_probabilities(self._history(self._lines(history)))
        if among is not None:
            tokens = among.split(",") if isinstance(among, str) else among
            chosen = [Prediction(token, float(p[self._token_id(token)])) for token in tokens]
            return sorted(chosen, key=lambda prediction: -prediction.probability)
        if top is not None:
            check_count(top=top)
        return [Prediction(self.vocab.tokens[id], float(p[id])) for id in likeliest(p, top)]

    def score(self, text: str) -> Score:
        """The probability of each token of one line, and of the line as a whole."""
        words = self.split(text)
        log_p = self.log_probabilities([words])
        return Score([*words, END_TOKEN], np.exp(log_p).tolist(), float(log_p.sum()))

    def generate(
        self,
        prompt: str = "",
        *,
        temperature: float = 1.0,
        top: int | None = None,
        max_tokens: int = 200,
        lines: int = 1,
        seed: int | np.random.Generator | None = None,
    ) -> str:
        """The prompt, continued until so many `lines` have ended. Temperature 0 takes the likeliest token."""
        check_amount(temperature=temperature)
        check_count(max_tokens=max_tokens, lines=lines, top=1 if top is None else top)
        rng = generator(seed)
        text = self._lines(prompt)
        unread, state = self._history(text), None
        for line in range(lines):
            if line:
                text.append([])
                unread, state = ([*unread, LINE_END], state) if self.carry else ([], None)
            for _ in range(max_tokens):
                probabilities, state = self.advance(unread, state)
                id = sample(probabilities, temperature, top, rng)
                unread = [] if id == BOUNDARY else [self.vocab.tokens[id]]
                text[-1] += unread
                if id == BOUNDARY:
                    break
        return "\n".join(map(self.vocab.tokenizer.join, text))

    def loss(self, text: str, target: str | None = None) -> mg.Tensor:
        """The graph of the mean loss on one line; or, given a `target`, of predicting that after `text`."""
        with self.without_dropout():
            return self._loss(
                steps_of(self.split(text), self.vocab, None if target is None else self._token_id(target))
            )

    def _loss(self, steps: list[Step]) -> mg.Tensor:
        if steps[0].target is None:  # only the last step predicts
            steps = steps[self._piece_start(len(steps) - 1) :]
        ids = np.array([[step.w for step in steps]])
        logits = self.in_pieces(ids, partial(by_variables, self._logits)).named("s", labels={2: self.vocab.tokens})
        label_embeddings(logits, ids, self.vocab)
        targets = np.array([[step.target or 0 for step in steps]])
        mask = np.array([[step.target is not None for step in steps]])
        L: mg.Tensor = mg.cross_entropy(logits, targets, mask=None if mask.all() else mask)
        return L.named("L")

    def log_probabilities(self, sequences: Sequence[Sequence[str]], *, batch_size: int | None = None) -> Array:
        """Hook: ln P of every prediction, in one flat array with |w| + 1 entries for each sequence w."""
        return -self.target_losses(Stream.of(sequences, self.vocab), batch_size)

    def next_probabilities(self, history: list[str]) -> Array:
        """Hook: the distribution over the vocabulary after `history`, the tokens of a line so far."""
        start = self._piece_start(len(history))
        ids = self._inputs(history[start - 1 :])[1:] if start else self._inputs(history)
        with self.evaluating():
            return distribution(self._logits(ids[None]).data[0, -1])

    def advance(self, tokens: list[str], state: Any) -> tuple[Array, Any]:
        """Hook for sampling: read on from `state` (None at first), and give (distribution, new state)."""
        history = [] if state is None else state
        history += tokens
        return self.next_probabilities(history), history

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        if plan.rng is None:
            pieces = np.array(
                [(at, *piece) for at, end in stream.lines.tolist() for piece in self._piece_bounds(end - at)]
            )
            spans, firsts = pieces[:, :1] + pieces[:, 1::2], pieces[:, 0] + pieces[:, 2]
            size = min(plan.batch_size, self.room(stream, 0))
        else:  # training saves time: its pieces do not overlap
            spans, size = cut(stream.lines, min(plan.bptt or self.max_length, self.max_length)), plan.batch_size
            firsts = spans[:, 0]
        for rows in minibatches(len(spans), size, plan.rng):
            positions, mask = padded(spans[rows], lengths(spans[rows]).max())
            mask &= positions >= firsts[rows, None]
            yield Batch(stream.ids[positions], lambda ids: self._logits(ids)[mask], positions[mask])  # noqa: B023

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        spans = cut(stream.lines, bptt or self.max_length)
        return len(spans), int(lengths(spans).max())

    def trial_answers(self) -> Array:
        return self.log_probabilities(self.trial_stream().sequences)

    # A line of more than `max_length` steps is read in pieces, each of which begins halfway through the one before.

    def _piece_start(self, t: int) -> int:
        """Where the piece begins that gives the prediction of step t, from 0."""
        stride = max(1, self.max_length // 2)
        return 0 if t < self.max_length else ((t - self.max_length) // stride + 1) * stride

    def _piece_bounds(self, steps: int) -> Iterator[tuple[int, int, int]]:
        """For each piece: its first step, its first step that predicts, and the step after its last."""
        first = 0
        while first < steps:
            start = self._piece_start(first)
            end = min(start + self.max_length, steps)
            yield start, first, end
            first = end

    def in_pieces(self, ids: Ids, forward: Callable[[Ids], mg.Tensor]) -> mg.Tensor:
        """The logits of lines of any length, from a `forward` that takes at most `max_length` steps."""
        if ids.shape[1] <= self.max_length:
            return forward(ids)
        parts = [
            forward(ids[:, start:end])[:, first - start :] for start, first, end in self._piece_bounds(ids.shape[1])
        ]
        logits: mg.Tensor = mg.concatenate(parts, axis=1)
        return logits

    def _lines(self, text: str) -> list[list[str]]:
        """The tokens of each line, unless a line break is itself a token of this model."""
        whole = not isinstance(text, str) or "\n" in self.vocab
        return [self.split(line) for line in ([text] if whole else re.split(r"\r?\n", text))]

    def _history(self, lines: list[list[str]]) -> list[str]:
        """What the model remembers of these lines: the last one, and with `carry` those before it."""
        return [word for line in lines[:-1] if line and self.carry for word in (*line, LINE_END)] + lines[-1]

    def _inputs(self, words: Sequence[str]) -> Ids:
        ids = np.where([word == LINE_END for word in words], BOUNDARY, self.vocab.encode(words))
        return np.append(BOUNDARY, ids)

    def _token_id(self, token: str) -> int:
        if token == END_TOKEN and token not in self.vocab:
            return BOUNDARY
        tokens = [token] if token in self.vocab else self.split(token)
        if len(tokens) != 1:
            raise InputError(f"Give one token, but {token!r} is {len(tokens)} tokens to this model.")
        return int(self.vocab.encode(tokens)[0])

    def _logits(self, ids: Ids) -> mg.Tensor:
        """`forward`, checked, since users write it."""
        tables = self.find_word_tables()  # under a sampled softmax, they are cut short
        logits, shape = self.forward(ids), (*ids.shape, len(tables[0] if tables else self.vocab))
        if np.shape(logits) != shape:
            raise InputError(
                f"{type(self).__name__}.forward must give logits[B, T, V], here of shape {shape}; "
                f"it gave shape {np.shape(logits)}."
            )
        return logits if isinstance(logits, mg.Tensor) else mg.Tensor(logits, requires_grad=False)
