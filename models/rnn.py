"""The RNN language model. It reads a text one word at a time, with the same weights at every step.

    c_t = C w_t                                 embed:  the word's row of C
    h_t = f(W_h h_{t−1} + W_e c_t + b₁)         step:   the state, from h₀ = 0
    ŷ_t = softmax(W₂ h_t + b₂)                  scores: the next word; the loss takes the softmax

Each line is one method below. For one text, the loop over t that calls them comes to:

    h, L = mg.Tensor(np.zeros(hidden)), 0
    for w, next_w in itertools.pairwise(ids):
        h = model.step(h, model.embed(w))
        L = L + mg.cross_entropy(model.scores(h), next_w)

No gradient is written here: `L.backward()` finds them all.
`linear(x, W, b)` is W x + b for each row x, so `x @ W.T + b`, and f is tanh unless you choose another. In the shapes,
B counts the texts of a batch; one text alone has no such axis.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

import minigrad as mg
from minigrad import linear
from minigrad.core import Value

from .common import cells, weights
from .common.cells import State, first_state, shown_step, states_before, unroll
from .common.checks import check_parameters, generator
from .common.language_model import LanguageModel
from .common.model import Batch, Plan, Recipe
from .common.model_file import Array
from .common.predictions import distribution
from .common.steps import Step, mean_loss
from .text import Vocabulary
from .text.batches import Ids, Spans, Stream, cut, lengths, minibatches, packed


class RNN(LanguageModel):
    """`tied` makes W₂ the same matrix as C. `carry` keeps the state from one line to the next."""

    def embed(self, w: Ids | int) -> Value:
        c = self.C[w]  # [B, embedding]; w is the word's number in the vocabulary
        return self.dropout(c)  # which zeroes some entries in training, and does nothing otherwise

    def step(self, h: mg.Tensor, c: mg.Tensor) -> mg.Tensor:
        """With cell="gru" or "lstm", a step from common/cells.py takes this one's place."""
        z = linear(h, self.W_h) + linear(c, self.W_e, self.b_1)  # [B, hidden]
        return self.f(z)

    def scores(self, h: mg.Tensor) -> Value:
        return linear(self.dropout(h), self.W_2, self.b_2)  # [B, words in the vocabulary]

    # That is the model. The rest sets it up, and then runs it on a text and on batches.

    recipe = Recipe(epochs=10, batch_size=64, lr=0.003, bptt=35)  # train's defaults
    word_tables = ("C", "W_2", "b_2")  # the weights with a row for each word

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
        check_parameters(len(vocab) * (embedding + (0 if tied else hidden)) + cells.size(cell, embedding, hidden))
        self.cell, self.carry = cell, carry
        self.f = weights.activation_named(activation)

        rng = generator(seed)
        self.C = weights.embeddings(vocab, embedding, weights.spread(vocab, tied), rng)
        self.W_h = weights.matrix("W_h", hidden, hidden, rng)
        self.W_e = weights.matrix("W_e", hidden, embedding, rng)
        self.b_1 = weights.parameter("b₁", np.zeros(hidden)) if bias else None
        cells.add_gates(self, rng)
        self.W_2 = self.C if tied else weights.matrix("W₂", len(vocab), hidden, rng, vocab.tokens)
        self.b_2 = weights.unigram_bias("b₂", vocab) if bias else None
        self.dropout = mg.nn.Dropout(dropout, seed=rng)

    def _loss(self, steps: list[Step]) -> mg.Tensor:
        states = [first_state(self)]

        def scores(step: Step, t: int | None) -> mg.Tensor | None:
            states.append(shown_step(self, states[-1], step))
            return None if step.target is None else self.scores(states[-1][0])

        return mean_loss(steps, scores, self.vocab)

    def forward(self, ids: Ids) -> mg.Tensor:
        B, T = np.shape(ids)
        h, _ = unroll(self, np.ravel(ids, order="F"), [B] * T, first_state(self, B))
        s: mg.Tensor = self.scores(h).reshape(T, B, -1).transpose(1, 0, 2)
        return s

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        for spans in self._side_by_side(stream, plan):
            steps = plan.bptt or self.max_length
            if plan.rng is None:  # with no gradient to truncate, fewer texts take longer strides
                steps = max(1, min(16 * steps, steps * plan.batch_size // len(spans)))
            is_exact = self.carry and plan.rng is None  # training lets each part of the text begin from h₀
            state = states_before(self, stream, spans) if is_exact else first_state(self, len(spans))
            yield from self._truncated(stream, spans, steps, state)

    def _truncated(self, stream: Stream, spans: Spans, steps: int, state: State) -> Iterator[Batch]:
        """Truncated backpropagation through time: after so many steps, the state goes on without its graph."""
        left = lengths(spans).sum()

        def scores(ids: Ids, alive: list[int]) -> Value:
            nonlocal state
            h, last = unroll(self, ids, alive, state)
            state = tuple(part.detach() for part in last)
            return self.scores(h)

        for positions, alive in packed(spans, steps):
            left -= len(positions)
            few_left = 0 < left < len(positions) / 2  # the longest lines' last words: too few for their own update
            yield Batch(stream.ids[positions], partial(scores, alive=alive), positions, unfinished=few_left)

    def _side_by_side(self, stream: Stream, plan: Plan) -> list[Spans]:
        training = plan.rng is not None
        if self.carry and training:
            return [stream.parts(min(plan.batch_size, self.count_examples(stream, plan.bptt)[0]))]
        if self.carry:
            parts = max(1, min(32, len(stream.targets) // 2000))  # long enough for a state to forget
            return [cut(stream.parts(1), math.ceil(len(stream.targets) / parts))]
        spans = cut(stream.lines, self.max_length) if training else stream.lines
        return [spans[rows] for rows in minibatches(len(spans), plan.batch_size, plan.rng)]

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        steps = bptt or self.max_length
        if self.carry:
            return math.ceil(len(stream.targets) / steps), min(steps, len(stream.targets))
        return super().count_examples(stream, steps)

    def next_probabilities(self, history: list[str]) -> Array:
        return self.advance(history, None)[0]

    def advance(self, tokens: list[str], state: State | None) -> tuple[Array, State]:
        ids = self._inputs(tokens)[0 if state is None else 1 :]
        with self.evaluating():
            _, state = unroll(self, ids, [1] * len(ids), state or first_state(self, 1))
            return distribution(self.scores(state[0]).data[0]), state
