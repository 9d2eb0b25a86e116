"""The RNN language model: the same weights at every step, over a history of any length.

c_t = C w_t
h_t = f(W_h h_{t−1} + W_e c_t + b₁)        from h₀ = 0; layers/cells.py has the GRU and the LSTM
ŷ_t = softmax(W₂ h_t + b₂)
"""

import math
from collections.abc import Iterator

import numpy as np

import minigrad as mg

from .interface.checks import check_parameters, generator
from .interface.language_model import LanguageModel
from .interface.model import Plan, Recipe, Scores
from .interface.predictions import distribution
from .interface.steps import affine, mean_loss, output_loss, subscripted
from .layers import weights
from .layers.cells import State
from .layers.recurrence import Recurrent, recurrent_size
from .storage.model_file import Array
from .text import Vocabulary
from .text.batches import Ids, Spans, Stream, lengths, minibatches, packed


class RNN(LanguageModel, Recurrent):
    """`tied` makes W₂ the same matrix as C. `carry` keeps the state from one line to the next."""

    recipe = Recipe(epochs=10, batch_size=64, lr=0.003, bptt=35)

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        cell: str = "elman",
        embedding: int | None = None,
        hidden: int | None = None,
        activation: str = "tanh",
        bias: bool = True,
        dropout: float | None = None,
        tied: bool = False,
        carry: bool = False,
        seed: int | np.random.Generator = 0,
    ) -> None:
        super().__init__(vocab, cell=cell, activation=activation, bias=bias, tied=tied, carry=carry)
        embedding, hidden, dropout = weights.layer_sizes(vocab, embedding, hidden, dropout, tied)
        self.remember(embedding=embedding, hidden=hidden, dropout=dropout)
        tables = len(vocab) * (embedding + (0 if tied else hidden))
        check_parameters(tables + recurrent_size(cell, embedding, hidden))
        self.carry = carry
        self.f = weights.activation_named(activation)

        rng = generator(seed)
        self.C = weights.embeddings(vocab, embedding, weights.spread(vocab, tied), rng)
        self.add_cell(cell, embedding, hidden, bias, rng)
        self.W_2 = self.C if tied else weights.matrix("W₂", len(vocab), hidden, rng, vocab.tokens)
        self.b_2 = weights.unigram_bias("b₂", vocab) if bias else None
        self.dropout = mg.nn.Dropout(dropout, seed=rng)

    def loss(self, text: str, target: str | None = None) -> mg.Tensor:
        steps = self._steps(text, target)
        state, losses = self.start(), []
        for step, w in zip(steps, self._inputs(steps[0].words).tolist()):
            with mg.group(step.label):
                c = self.C[w].named(subscripted("c", step.t))
                state = self.step(c, state, step)
                if step.target is not None:
                    s = affine(self.W_2, state[0], self.b_2)
                    losses.append(output_loss(s, step, "ŷ", self.vocab.tokens))
        return mean_loss(losses)

    def read(self, ids: Ids, alive: list[int], state: State) -> tuple[mg.Tensor, State]:
        """The same equations for packed texts: ids[N] -> logits[N, V], and the last state."""
        h, state = self.run(self.dropout(self.C[ids]), alive, state)
        return mg.linear(self.dropout(h), self.W_2, self.b_2), state

    def forward(self, ids: Ids) -> mg.Tensor:
        B, T = np.shape(ids)
        logits, _ = self.read(np.ravel(ids, order="F"), [B] * T, self.start(B))
        return logits.reshape(T, B, -1).transpose(1, 0, 2)

    def score_batches(self, stream: Stream, plan: Plan) -> Iterator[Scores]:
        """Truncated backpropagation through time: every `bptt` steps the state goes on without its graph."""
        for spans in self._batches(stream, plan):
            state = self.start(len(spans))
            steps = plan.bptt or self.max_length
            if plan.rng is None:  # with no gradient to truncate, a few long texts can take longer strides
                steps *= max(1, min(16, plan.batch_size // len(spans)))
            left = lengths(spans).sum()
            for positions, alive in packed(spans, steps):
                logits, state = self.read(stream.ids[positions], alive, state)
                left -= len(positions)
                # The last words of the few longest lines are too few for an update of their own.
                yield Scores(logits, positions, unfinished=0 < left < len(positions) / 2)
                state = tuple(part.detach() for part in state)

    def _batches(self, stream: Stream, plan: Plan) -> list[Spans]:
        training = plan.rng is not None
        if self.carry and not training:
            return [stream.parts(1)]
        if self.carry:
            return [stream.parts(min(plan.batch_size, self.count_examples(stream, plan.bptt)[0]))]
        spans = self._spans(stream, self.max_length) if training else stream.lines
        return [spans[rows] for rows in minibatches(len(spans), plan.batch_size, plan.rng)]

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        steps = bptt or self.max_length
        if self.carry:
            return math.ceil(len(stream.targets) / steps), min(steps, len(stream.targets))
        return super().count_examples(stream, steps)

    def next_probabilities(self, history: list[str]) -> Array:
        return self.advance(history, None)[0]

    def advance(self, tokens: list[str], state: State | None) -> tuple[Array, State]:
        ids = self._inputs(tokens) if state is None else self.vocab.encode(tokens)
        with self.evaluating():
            _, state = self.run(self.C[ids], [1] * len(ids), state or self.start(1))
            return distribution(mg.linear(state[0], self.W_2, self.b_2).data[0]), state
