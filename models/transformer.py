"""The Transformer: each step looks straight at all the steps before it, and chooses how much to take from each.

    x = C w + P                                   a word's embedding, plus that of its place
    and then, in each layer:
    A = softmax(Q Kᵀ / √d_k), the future masked   Q, K and V are three linear maps of norm(x), cut into heads
    x = x + W_O (A V)
    x = x + W₂ relu(W₁ norm(x) + b₁)² + b₂
    and at the end:
    ŷ = softmax(W norm(x) + b)

It is written as a model of your own would be: `forward`, from the layers of mg.nn. B counts the lines of a batch, and
T the steps of a line.
"""

import math

import numpy as np

import minigrad as mg
from minigrad.core import Value
from minigrad.nn import Dropout, LayerNorm, Linear, Module

from .common import weights
from .common.checks import check_amount, check_count, check_parameters, generator
from .common.language_model import LanguageModel
from .common.model import Recipe
from .errors import InputError
from .text import Vocabulary
from .text.batches import Ids


class Attention(Module):
    def forward(self, x: Value) -> Value:
        B, T, d = x.shape
        d_k = d // self.heads
        Q, K, V = (W(x).reshape(B, T, self.heads, d_k).swapaxes(1, 2) for W in (self.W_Q, self.W_K, self.W_V))
        future = np.triu(np.full((T, T), -np.inf), 1)  # softmax turns −inf into 0
        S = Q @ K.swapaxes(2, 3) / d_k**0.5  # [B, heads, T, T]: how well step i's query fits step j's key
        A = mg.softmax(S + future)  # row i: how much step i takes from each step
        return self.W_O((A @ V).swapaxes(1, 2).reshape(B, T, d))  # the heads side by side again

    def __init__(self, d: int, heads: int, rng: np.random.Generator) -> None:
        self.heads = heads
        self.W_Q, self.W_K, self.W_V, self.W_O = (Linear(d, d, False, seed=rng, dtype=np.float32) for _ in range(4))


class Layer(Module):
    """Both halves add to x and replace nothing, so the gradient has a direct way back through every layer."""

    def forward(self, x: Value) -> Value:
        x = x + self.dropout(self.attention(self.norm_1(x)))  # dropout acts only in training
        h = mg.relu(self.W_1(self.norm_2(x))) ** 2  # each step by itself. The square learns faster than relu alone
        return x + self.dropout(self.W_2(h))

    def __init__(self, d: int, heads: int, dropout: float, rng: np.random.Generator) -> None:
        self.norm_1, self.attention = LayerNorm(d, dtype=np.float32), Attention(d, heads, rng)
        self.norm_2, self.W_1 = LayerNorm(d, dtype=np.float32), Linear(d, 4 * d, seed=rng, dtype=np.float32)
        self.W_2, self.dropout = Linear(4 * d, d, seed=rng, dtype=np.float32), Dropout(dropout, seed=rng)


class Transformer(LanguageModel):
    """It reads at most `context` tokens, the start marker among them. The `heads` share the `embedding` equally."""

    def forward(self, ids: Ids) -> Value:
        T = np.shape(ids)[1]
        if self.max_length < T:  # P has no row for a later step
            return self.in_pieces(ids, self.forward)
        x = self.C[ids] + self.P[:T]  # [B, T, embedding]
        for layer in self.layers:
            x = layer(x)
        return self.output(self.norm(x))  # [B, T, words in the vocabulary]

    recipe = Recipe(epochs=20, batch_size=64, lr=0.003, schedule="linear", weight_decay=0.15)
    word_tables = ("C", "output.weight", "output.bias")

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding: int = 64,
        layers: int = 2,
        heads: int | None = None,
        context: int = 64,
        dropout: float | None = None,
        seed: int | np.random.Generator = 0,
    ) -> None:
        check_count(embedding=embedding, layers=layers, context=context)
        heads = math.gcd(embedding, 4) if heads is None else heads
        dropout = (0.05 if len(vocab) <= weights.ALPHABET else 0.2) if dropout is None else dropout
        super().__init__(vocab, embedding=embedding, layers=layers, heads=heads, context=context, dropout=dropout)
        check_count(heads=heads)
        check_amount(1, dropout=dropout)
        if embedding % heads:
            raise InputError(f"The heads share the embedding equally, so heads ({heads}) must divide it ({embedding}).")
        check_parameters(embedding * (2 * len(vocab) + context + 12 * layers * embedding))
        self.max_length = context

        rng = generator(seed)
        self.C = weights.embeddings(vocab, embedding, 0.3, rng)
        self.P = weights.parameter("P", 0.3 * rng.standard_normal((context, embedding)))
        self.layers = [Layer(embedding, heads, dropout, rng) for _ in range(layers)]
        self.norm = LayerNorm(embedding, dtype=np.float32)
        self.output = Linear(embedding, len(vocab), seed=rng, dtype=np.float32)
