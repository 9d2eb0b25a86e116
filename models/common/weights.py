"""How the neural models start: their default sizes, and small random weights that carry their symbols."""

from collections.abc import Callable, Sequence

import numpy as np

import minigrad as mg

from ..errors import InputError, check_choice
from ..text import Vocabulary
from .checks import check_amount, check_count
from .model_file import Array
from .steps import input_tokens

Activation = Callable[[mg.Tensor], mg.Tensor]
ALPHABET = 200  # a vocabulary up to this size is taken for an alphabet, whose tokens are all common


def layer_sizes(
    vocab: Vocabulary, embedding: int | None, hidden: int | None, dropout: float | None, tied: bool
) -> tuple[int, int, float]:
    """(embedding, hidden, dropout) of a language model, with defaults in place of None."""
    alphabet = len(vocab) <= ALPHABET
    if hidden is None:
        hidden = embedding if tied and embedding else 256 if alphabet else 128
    if embedding is None:
        embedding = hidden if tied else 32 if alphabet else 64
    if dropout is None:
        dropout = 0.0 if alphabet else 0.3
    check_count(embedding=embedding, hidden=hidden)
    check_amount(1, dropout=dropout)
    if tied and embedding != hidden:
        raise InputError(
            "With tied embeddings one matrix reads and predicts words, so embedding and hidden must be equal; "
            f"got {embedding} and {hidden}."
        )
    return embedding, hidden, dropout


def activation_named(name: str) -> Activation:
    check_choice("activation", name, mg.nn.ACTIVATIONS)
    return mg.nn.ACTIVATIONS[name]


def parameter(name: str, values: Array, rows: Sequence[str] | None = None) -> mg.Tensor:
    return mg.Tensor(values.astype(np.float32)).named(name, labels=None if rows is None else {0: rows})


def matrix(
    name: str, outputs: int, inputs: int, rng: np.random.Generator, rows: Sequence[str] | None = None
) -> mg.Tensor:
    """Uniform within ±1/√inputs, so that a unit's sum starts small however many inputs it has."""
    return parameter(name, (2 * rng.random((outputs, inputs), np.float32) - 1) / inputs**0.5, rows)


def embeddings(vocab: Vocabulary, width: int, spread: float, rng: np.random.Generator) -> mg.Tensor:
    return parameter("C", spread * rng.standard_normal((len(vocab), width), np.float32), input_tokens(vocab))


def spread(vocab: Vocabulary, tied: bool) -> float:
    """A rare word keeps much of its random start, so words start nearer to zero than letters do."""
    return 0.05 if tied else 1.0 if len(vocab) <= ALPHABET else 0.1


def hold(weight: mg.Tensor, array: Array) -> None:
    """Make this very array the weight's data. A tensor would copy it, which for a huge one doubles the memory."""
    weight._data = array


def unigram_bias(name: str, vocab: Vocabulary) -> mg.Tensor:
    """Log frequencies (add-one), so that training starts from the unigram model and learns the rest."""
    counts = vocab.counts + 1
    return parameter(name, np.log(counts / counts.sum()), vocab.tokens)
