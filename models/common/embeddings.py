"""What can be done with a model's embeddings C: compare them, export them, start them from a file."""

from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad.files import FilePath

from ..errors import InputError, notice
from ..text import BOUNDARY, UNKNOWN, read_vectors, write_vectors
from .checks import check_count
from .model import Model, check_model


class Neighbour(NamedTuple):
    token: str
    similarity: float


def neighbours(model: Model, word: str, *, top: int = 10) -> list[Neighbour]:
    """The words whose embeddings have the largest cosine with that of `word`."""
    C, vocab = _table(model).data.astype(np.float64), model.vocab
    check_count(top=top)
    tokens = [word] if word in vocab else vocab.tokenizer.split(word)
    if len(tokens) != 1 or tokens[0] not in vocab:
        raise InputError(f"{word!r} is not in the model's vocabulary, so it has no embedding.")
    [id] = vocab.encode(tokens)
    directions = C / np.maximum(np.linalg.norm(C, axis=1, keepdims=True), 1e-30)
    cosines = directions @ directions[id]
    order = np.argsort(-cosines, kind="stable")
    others = order[~np.isin(order, [BOUNDARY, UNKNOWN, id])]
    return [Neighbour(vocab.tokens[other], float(cosines[other])) for other in others[:top]]


def export_vectors(model: Model, path: FilePath) -> None:
    """Write the embeddings as word2vec text. The marker is no word, so its row is left out."""
    C = _table(model).data
    write_vectors(path, model.vocab.tokens[UNKNOWN:], C[UNKNOWN:])


def import_vectors(model: Model, path: FilePath) -> int:
    """Set the embeddings of the words that a word2vec or GloVe text file has, and say how many those were."""
    C = _table(model)
    vectors = read_vectors(path, only=model.vocab)
    if not vectors:
        raise InputError("None of the vector file's words is in the vocabulary. Is one of them lowercased?")
    rows = np.stack(list(vectors.values()))
    if rows.shape[1] != C.shape[1]:
        raise InputError(
            f"The file's vectors have {rows.shape[1]} numbers, but the model's embeddings have {C.shape[1]}. "
            f"Set the embedding size to {rows.shape[1]}."
        )
    values = C.data.copy()
    values[model.vocab.encode(list(vectors))] = rows
    C.data = values
    words = len(model.vocab) - 2
    if len(vectors) < words:
        notice(f"The file has vectors for {len(vectors):,} of {words:,} words; the others keep theirs.")
    return len(vectors)


def _table(model: Model) -> mg.Tensor:
    C = getattr(check_model(model), "C", None)
    C = C.weight if isinstance(C, mg.nn.Embedding) else C
    if not isinstance(C, mg.Tensor):
        raise InputError(
            f"{type(model).__name__} has no embeddings (a matrix C). "
            "The feed-forward model, the RNN and the classifier have them."
        )
    return C
