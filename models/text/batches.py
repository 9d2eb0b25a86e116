"""A text as one row of ids, and the ways of cutting that row into batches.

Two lines, "a b" and "c", become the ids of `<s> a b <s> c <s>`. Prediction number p reads ids[p] and must
give ids[p + 1], so a batch of any shape is only an array of such numbers, called positions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .vocabulary import BOUNDARY, Vocabulary

Ids = NDArray[np.int64]
Spans = NDArray[np.int64]  # [count, 2]: the first position of each span, and the one after its last


@dataclass(frozen=True)
class Stream:
    sequences: Sequence[Sequence[str]]  # the tokens as written, before any became <unk>
    ids: Ids
    lines: Spans
    labels: Ids | None = None  # a classifier's targets, one for each line

    @classmethod
    def of(cls, sequences: Sequence[Sequence[str]], vocab: Vocabulary, labels: Ids | None = None) -> Self:
        lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
        words = vocab.encode(token for sequence in sequences for token in sequence)
        ids = np.insert(words, np.append(0, lengths.cumsum()), BOUNDARY)
        ends = (lengths + 1).cumsum()
        return cls(sequences, ids, np.stack([ends - lengths - 1, ends], axis=1), labels)

    @property
    def targets(self) -> Ids:
        return self.ids[1:] if self.labels is None else self.labels

    def windows(self, positions: Ids, context: int, carry: bool = False) -> Ids:
        """The `context` positions read up to each one. Those before its line's start all become that start."""
        window: Ids = positions[:, None] + np.arange(1 - context, 1)
        if carry:
            return window.clip(min=0)
        starts = self.lines[np.searchsorted(self.lines[:, 1], positions, side="right"), 0]
        return window.clip(min=starts[:, None])

    def parts(self, count: int) -> Spans:
        """The whole text in `count` spans of nearly equal length, whatever its lines."""
        edges = np.unique(np.linspace(0, len(self.ids) - 1, count + 1).astype(np.int64))
        return np.stack([edges[:-1], edges[1:]], axis=1)


def minibatches(count: int, size: int, rng: np.random.Generator | None, run: int = 1) -> Iterator[Ids]:
    """The numbers below `count`, `size` at a time. A generator shuffles them, keeping `run` neighbours together."""
    runs = np.arange(0, count, run)[:, None] + np.arange(run)
    if rng is not None:
        runs = runs[rng.permutation(len(runs))]
    order = runs[runs < count]  # the last run may be short
    for start in range(0, count, size):
        yield order[start : start + size]


def lengths(spans: Spans) -> Ids:
    return spans[:, 1] - spans[:, 0]


def cut(spans: Spans, longest: int) -> Spans:
    """The same positions in spans of at most `longest`."""
    if lengths(spans).max() <= longest:
        return spans
    pieces = [(at, min(at + longest, end)) for start, end in spans for at in range(start, end, longest)]
    return np.array(pieces, dtype=np.int64)


def padded(spans: Spans, width: int) -> tuple[Ids, NDArray[np.bool_]]:
    """Each span's first `width` positions as a row, and the mask that is False on padding (position 0)."""
    positions = spans[:, :1] + np.arange(width)
    mask = positions < spans[:, 1:]
    return np.where(mask, positions, 0), mask


def packed(spans: Spans, steps: int) -> Iterator[tuple[Ids, list[int]]]:
    """Spans side by side without padding, `steps` time steps at once: (positions, spans alive at each step).

    The longest span comes first, so those that are alive are always the first few. Positions go step by step.
    """
    spans = spans[np.argsort(-lengths(spans), kind="stable")]
    longest = int(lengths(spans)[0])
    for done in range(0, longest, steps):
        positions, mask = padded(spans + np.array([done, 0]), min(steps, longest - done))
        yield positions.T[mask.T], mask.sum(axis=0).tolist()
