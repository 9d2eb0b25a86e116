"""Texts in memory, cut into tokens: a `Corpus` for language models, `Labelled` for classifiers."""

import copy
import hashlib
import json
import os
import unicodedata
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ..errors import InputError, notice
from .tokens import Tokenizer, unmarked


class Corpus:
    """Sequences of tokens, one for each text that is not empty.

    >>> Corpus(["Winter is cold."]).sequences
    [['Winter', 'is', 'cold', '.']]
    """

    def __init__(self, texts: Iterable[str], tokens: str = "words", lowercase: bool = False) -> None:
        self.tokenizer = Tokenizer(tokens, lowercase)
        self.reading: dict[str, Any] = {}
        written = _stripped(texts)
        self.texts = self._cut_at_markers(written)
        self._written: list[str] = []  # with their markers: each line stands at its first sentence
        if self.texts != written:
            parts = [self._cut_at_markers([line]) for line in written]
            self._written = ["" if i else line for line, part in zip(written, parts) for i in range(len(part))]
            notice("The text has <s> or </s> written out. They were left out, as every sequence gets its own.")
        self.sequences = [self.tokenizer.split(text) for text in self.texts]
        self._drop_empty()
        if not self.sequences:
            raise InputError("There is no text: give at least one line that is not empty.")

    def __len__(self) -> int:
        return len(self.sequences)

    def __repr__(self) -> str:
        tokens = sum(map(len, self.sequences))
        return f"<{type(self).__name__}: {len(self):,} sequences, {tokens:,} tokens>"

    def split(self, share: float, seed: int = 0) -> tuple[Self, Self]:
        """(The rest, a random `share` of the sequences). Both keep their order, and neither is empty."""
        if not 0 < share < 1:
            raise InputError(f"The share to hold out must lie between 0 and 1; got {share}.")
        if len(self) < 2:
            raise InputError("One sequence cannot be split in two. Give the held-out text separately.")
        count = min(max(round(share * len(self)), 1), len(self) - 1)
        order = np.random.default_rng(seed).permutation(len(self)).tolist()
        rest, held_out = copy.copy(self), copy.copy(self)
        rest._keep(sorted(order[count:]))
        held_out._keep(sorted(order[:count]))
        return rest, held_out

    def as_written(self, tokenizer: Tokenizer) -> Self:
        """The same lines with their <s> and </s>, for a model that learned those as words."""
        text = copy.copy(self)
        if self._written:
            text.texts, text._written = self._written, []
            text.sequences = [tokenizer.split(line) for line in text.texts]
            text._drop_empty()
        return text

    def remember(self, header: bool | None, **arguments: str | int | None) -> None:
        """Note the reader's arguments that say where in a file the text is. A model file keeps them."""
        self.reading = {name: str(value) for name, value in arguments.items() if value is not None}
        self.reading |= {} if header is None else {"header": bool(header)}

    def fingerprint(self) -> str:
        """A hash of the tokens, by which a resumed run knows that its data has not changed."""
        digest = hashlib.sha256()
        for sequence in self.sequences:
            digest.update(json.dumps(sequence).encode())
        return digest.hexdigest()

    def _cut_at_markers(self, texts: list[str]) -> list[str]:
        return [sentence for text in texts for sentence in unmarked(text)]

    def _drop_empty(self) -> None:
        self._keep([row for row, sequence in enumerate(self.sequences) if sequence])

    def _keep(self, rows: list[int]) -> None:
        self.texts = [self.texts[row] for row in rows]
        self._written = self._written and [self._written[row] for row in rows]
        self.sequences = [self.sequences[row] for row in rows]


class Labelled(Corpus):
    """Texts with one label each. Labels become strings."""

    def __init__(
        self, texts: Iterable[str], labels: Iterable[object], tokens: str = "words", lowercase: bool = False
    ) -> None:
        super().__init__(texts, tokens, lowercase)
        self.labels = [unicodedata.normalize("NFC", str(label)) for label in labels]
        if len(self.labels) != len(self):
            raise InputError(f"There are {len(self)} texts but {len(self.labels)} labels; give one for each.")

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([super().fingerprint(), self.labels]).encode()).hexdigest()

    def _cut_at_markers(self, texts: list[str]) -> list[str]:
        return [" ".join(unmarked(text)) for text in texts]  # one label, so one text

    def _drop_empty(self) -> None:
        """An empty text stays: it still has its label."""

    def _keep(self, rows: list[int]) -> None:
        super()._keep(rows)
        self.labels = [self.labels[row] for row in rows]


def _stripped(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes | os.PathLike):
        raise InputError('Give a list of texts, such as ["winter is cold"]. For a file, use read(path).')
    stripped = []
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Each text must be a string, but item {position} is a {type(text).__name__}.")
        stripped.append(text.strip())
    return stripped
