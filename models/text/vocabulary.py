"""The tokens that a model knows, each with its number."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from . import limits
from .corpus import Corpus
from .tokens import UNKNOWN_TOKEN, Tokenizer

# Id 0 is the start marker when it is read and the end marker when it is predicted. So inputs and
# outputs share one set of ids, and no model can predict the start marker.
BOUNDARY = 0
UNKNOWN = 1
START_TOKEN = "<s>"
END_TOKEN = "</s>"


class Vocabulary:
    """The end marker, the unknown word, then a corpus's tokens from the commonest down.

    `size` caps `len(vocab)`, those first two included; the tokens left out become unknown.
    `counts[id]` is how often the corpus asks for that id to be predicted.
    """

    def __init__(self, corpus: Corpus, size: int | None = None) -> None:
        if not isinstance(corpus, Corpus):
            raise InputError('A vocabulary is made from read(path) or Corpus(["a list", "of texts"]).')
        if size is not None and size < 3:
            raise InputError(f"A vocabulary's size must be at least 3, with </s> and <unk>; got {size}.")
        counts = Counter(chain.from_iterable(corpus.sequences))
        total = counts.total()
        del counts[UNKNOWN_TOKEN]
        kept = counts.most_common(None if size is None else size - 2)  # ties: the first seen comes first
        advice = "Cap it with --vocab-size (in Python, size=)."
        limits.check_limit("The vocabulary", len(kept) + 2, limits.VOCABULARY_TOKENS, "tokens", advice)
        known = [count for _, count in kept]
        tokens = [END_TOKEN, UNKNOWN_TOKEN, *(token for token, _ in kept)]
        self.reading = corpus.reading  # which `minigrad eval` takes as its default
        self._fill(corpus.tokenizer, tokens, [len(corpus), total - sum(known), *known])

    def _fill(self, tokenizer: Tokenizer, tokens: list[str], counts: list[int]) -> None:
        self.tokenizer = tokenizer
        self.tokens = tokens
        self.counts: NDArray[np.int64] = np.array(counts, dtype=np.int64)
        # The marker has no entry here, so a written "</s>" is a word like any other.
        self._ids = {token: id for id, token in enumerate(tokens) if id != BOUNDARY}

    def __len__(self) -> int:
        return len(self.tokens)

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __repr__(self) -> str:
        return f"<Vocabulary: {len(self):,} tokens>"

    def encode(self, text: str | Iterable[str]) -> NDArray[np.int64]:
        """The ids of a text, or of tokens that are already split. No markers are added."""
        tokens = self.tokenizer.split(text) if isinstance(text, str) else text
        return np.fromiter(map(self._ids.get, tokens, repeat(UNKNOWN)), dtype=np.int64)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[id] for id in ids]

    def to_dict(self) -> dict[str, Any]:
        tokenizer = asdict(self.tokenizer)
        return {"tokenizer": tokenizer, "tokens": self.tokens, "counts": self.counts.tolist(), "reading": self.reading}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        vocab = cls.__new__(cls)
        try:
            vocab._fill(Tokenizer(**saved["tokenizer"]), list(saved["tokens"]), saved["counts"])
            vocab.reading = dict(saved.get("reading", {}))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The saved vocabulary is damaged ({error!r}).") from error
        if (
            vocab.tokens[:2] != [END_TOKEN, UNKNOWN_TOKEN]
            or not all(isinstance(token, str) for token in vocab.tokens)
            or len(vocab._ids) != len(vocab) - 1
            or vocab.counts.shape != (len(vocab),)
        ):
            raise InputError("The saved vocabulary is damaged: its tokens and counts do not fit together.")
        return vocab
