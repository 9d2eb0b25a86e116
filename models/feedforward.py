"""The feed-forward n-gram model: the embeddings of a fixed window, one hidden layer, a softmax.

    h₁ = [C w₋₃; C w₋₂; C w₋₁]
    h₂ = f(W h₁ + b₁)
    P  = softmax(V h₂ + b₂)

With bias=False it is the fixed-window model, whose W₁ and W₂ are W and V here.
`linear(x, W, b)` is W x + b. In the shapes, B counts the windows of a batch; one window alone has no such axis.
"""

from collections.abc import Iterable, Iterator

import numpy as np

import minigrad as mg
from minigrad import linear
from minigrad.core import Value

from .common import weights
from .common.checks import check_count, check_parameters, generator
from .common.language_model import LanguageModel
from .common.model import Batch, Plan, Recipe
from .common.model_file import Array
from .common.predictions import distribution
from .common.steps import Step, mean_loss, named, windows_of
from .text import Vocabulary
from .text.batches import Ids, Stream, minibatches


class FeedForward(LanguageModel):
    """`tied` makes V the same matrix as C. `carry` lets the window reach back into the line before."""

    def scores(self, window: Iterable[Ids | int]) -> Value:
        """From the window's words, the oldest first, to a score for each next word. The loss takes the softmax."""
        c = [self.C[w] for w in window]  # each [B, embedding]
        h_1 = mg.concatenate(c, axis=-1)  # [B, context · embedding]
        z = linear(self.dropout(h_1), self.W, self.b_1)  # dropout acts only in training
        h_2 = self.f(z)  # [B, hidden]
        return linear(self.dropout(h_2), self.V, self.b_2)  # [B, words in the vocabulary]

    # That is the model. The rest sets it up, and then runs it on a text and on batches.

    recipe = Recipe(epochs=10, batch_size=256, lr=0.008)
    word_tables = ("C", "V", "b_2")

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        context: int = 3,
        embedding: int | None = None,
        hidden: int | None = None,
        activation: str = "tanh",
        bias: bool = True,
        dropout: float | None = None,
        tied: bool = False,
        carry: bool = False,
        seed: int | np.random.Generator = 0,
    ) -> None:
        super().__init__(vocab, context=context, activation=activation, bias=bias, tied=tied, carry=carry)
        embedding, hidden, dropout = weights.layer_sizes(vocab, embedding, hidden, dropout, tied)
        self.remember(embedding=embedding, hidden=hidden, dropout=dropout)
        check_count(context=context)
        check_parameters(len(vocab) * (embedding + (0 if tied else hidden)) + hidden * context * embedding)
        self.context, self.carry = context, carry
        self.f = weights.activation_named(activation)

        rng = generator(seed)
        self.C = weights.embeddings(vocab, embedding, weights.spread(vocab, tied), rng)
        self.W = weights.matrix("W", hidden, context * embedding, rng)
        self.b_1 = weights.parameter("b₁", np.zeros(hidden)) if bias else None
        self.V = self.C if tied else weights.matrix("V", len(vocab), hidden, rng, vocab.tokens)
        self.b_2 = weights.unigram_bias("b₂", vocab) if bias else None
        self.dropout = mg.nn.Dropout(dropout, seed=rng)

    def _loss(self, steps: list[Step]) -> mg.Tensor:
        windows = windows_of(np.array([step.w for step in steps]), self.context).tolist()
        predicting = [step for step in steps if step.target is not None]
        return mean_loss(predicting, lambda step, t: named(t, self.scores, windows[step.t - 1]), self.vocab)

    def forward(self, ids: Ids) -> Value:
        return self.scores(np.moveaxis(windows_of(ids, self.context), -1, 0))

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        # Neighbouring windows share most of their words. A small batch has few words anyway, and needs the variety.
        together = 4 if plan.sampled and plan.batch_size >= 256 else 1
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng, together):
            yield Batch(stream.ids[stream.windows(positions, self.context, self.carry).T], self.scores, positions)

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        return len(stream.targets), 1

    def next_probabilities(self, history: list[str]) -> Array:
        window = windows_of(self._inputs(history[-self.context :]), self.context)[-1]
        with self.evaluating():
            return distribution(self.scores(window[:, None]).data[0])
