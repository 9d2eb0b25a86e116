"""The RNN language model. It reads a text one word at a time, with the same weights at every step.

    c_t = C w_t                                 embed:  the word's row of C
    h_t = f(W_h h_{t−1} + W_e c_t + b₁)         step:   the state, from h₀ = 0
    ŷ_t = softmax(W₂ h_t + b₂)                  scores: the next word; the loss takes the softmax

Each line is one method below; batching/recurrence.py has the loop over t that calls them. For one text it comes to:

    h, L = mg.Tensor(np.zeros(hidden)), 0
    for w, next_w in itertools.pairwise(ids):
        h = model.step(h, model.embed(w))
        L = L + mg.cross_entropy(model.scores(h), next_w)

No gradient is written here: `L.backward()` finds them all.
`linear(x, W, b)` is W x + b for each row x, so `x @ W.T + b`, and f is tanh unless you choose another. In the shapes,
B counts the texts of a batch; one text alone has no such axis.
"""

import numpy as np

import minigrad as mg

from .batching.recurrence import RecurrentModel
from .interface.checks import check_parameters, generator
from .interface.model import Recipe
from .layers import cells, linear, weights
from .text import Vocabulary
from .text.batches import Ids


class RNN(RecurrentModel):
    """`tied` makes W₂ the same matrix as C. `carry` keeps the state from one line to the next."""

    def embed(self, w: Ids | int) -> mg.Tensor:
        c = self.C[w]  # [B, embedding]; w is the word's number in the vocabulary
        return self.dropout(c)  # which zeroes some entries in training, and does nothing otherwise

    def step(self, h: mg.Tensor, c: mg.Tensor) -> mg.Tensor:
        """With cell="gru" or "lstm", a step from layers/cells.py takes this one's place."""
        z = linear(h, self.W_h) + linear(c, self.W_e, self.b_1)  # [B, hidden]
        return self.f(z)

    def scores(self, h: mg.Tensor) -> mg.Tensor:
        return linear(self.dropout(h), self.W_2, self.b_2)  # [B, words in the vocabulary]

    # That is the model. The rest sets it up.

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
