"""The feed-forward n-gram model: the embeddings of a fixed window, one hidden layer, a softmax.

    h₁ = [C w₋₃; C w₋₂; C w₋₁]
    h₂ = f(W h₁ + b₁)
    P  = softmax(V h₂ + b₂)

With bias=False it is the fixed-window model, whose W₁ and W₂ are W and V here.
"""

from collections.abc import Iterator

import numpy as np

import minigrad as mg

from .interface.checks import check_count, check_parameters, generator
from .interface.language_model import WindowModel
from .interface.model import Plan, Recipe, Scores
from .interface.steps import affine, mean_loss, output_loss, subscripted, superscript
from .layers import weights
from .text import Vocabulary
from .text.batches import Ids, Stream, minibatches


class FeedForward(WindowModel):
    """`tied` makes V the same matrix as C. `carry` lets the window reach back into the line before."""

    recipe = Recipe(epochs=10, batch_size=256, lr=0.008)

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

    def loss(self, text: str, target: str | None = None) -> mg.Tensor:
        steps = [step for step in self._steps(text, target) if step.target is not None]
        losses = []
        for step in steps:
            t = "" if step.alone else superscript(step.t)  # the subscripts here count words and layers
            with mg.group(step.label):
                window = self._window(step.window(self.context))
                c = [self.C[w].named(subscripted("c", i) + t) for i, w in enumerate(window, start=1)]
                h_1 = mg.concatenate(c).named(f"h₁{t}")
                z = affine(self.W, h_1, self.b_1).named(step.name("z"))
                h_2 = self.f(z).named(f"h₂{t}")
                losses.append(output_loss(affine(self.V, h_2, self.b_2), step, "P", self.vocab.tokens))
        return mean_loss(losses)

    def logits(self, windows: Ids) -> mg.Tensor:
        """The same equations for many windows at once: [..., context] -> [..., V]."""
        h_1 = self.C[windows].reshape((*windows.shape[:-1], -1))
        h_2 = self.f(mg.linear(self.dropout(h_1), self.W, self.b_1))
        s: mg.Tensor = mg.linear(self.dropout(h_2), self.V, self.b_2)
        return s

    def forward(self, ids: Ids) -> mg.Tensor:
        return self.logits(self._windows(ids))

    def score_batches(self, stream: Stream, plan: Plan) -> Iterator[Scores]:
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng):
            windows = stream.windows(positions, self.context, self.carry)
            yield Scores(self.logits(stream.ids[windows]), positions)
