"""The count n-gram model: P(w | h) comes from how often w followed h in the training text.

There is one table for each length of history. An n-gram hw is the single number row(h) · V + w, where
row(h) is h's place in the table before. So counting is sorting, and looking up is a binary search.
"""

from collections.abc import Sequence

import numpy as np

from .common.checks import PARAMETERS, check_amount, check_count
from .common.language_model import LanguageModel
from .common.model_file import Array, Arrays
from .errors import InputError, check_choice, notice
from .smoothing import Estimate, Table, add_k, backoff, kneser_ney
from .text import BOUNDARY, Corpus, Vocabulary
from .text.batches import Ids, Stream, lengths
from .text.limits import check_limit

SMOOTHINGS = ("kneser-ney", "add-k", "backoff", "none")
UNSEEN = -1  # the row of an n-gram that is in no table


class NGram(LanguageModel):
    """Counts of up to `context` + 1 tokens in a row. `k` is what add-k smoothing adds, 1 by default."""

    _unsearched = LanguageModel._unsearched | {"_arrays", "_keys", "_estimates"}  # `arrays` gives the counts

    def __init__(
        self, vocab: Vocabulary, context: int = 2, smoothing: str = "kneser-ney", *, k: float | None = None
    ) -> None:
        check_count(0, context=context)
        check_choice("smoothing", smoothing, SMOOTHINGS)
        if k is not None and smoothing != "add-k":
            raise InputError(f"k belongs to add-k smoothing, but the smoothing is {smoothing}.")
        if smoothing == "add-k":
            k = 1.0 if k is None else k
            check_amount(1e100, k=k)
        super().__init__(vocab, context=context, smoothing=smoothing, k=k)
        self.context, self.smoothing, self.k = context, smoothing, k or 0.0
        self._arrays: Arrays = {}
        self._keys: list[Ids] = []
        self._estimates: list[Estimate] = []

    @property
    def size(self) -> int:
        """The number of n-grams counted, of all lengths."""
        return sum(map(len, self._keys))

    def prepare(self, corpus: Corpus) -> None:
        """Count the corpus, in place of anything counted before."""
        stream, V = self.stream(corpus), len(self.vocab)
        w = stream.targets
        longest = min(self.context, int(lengths(stream.lines).max()) + 1)  # further tables would be empty too
        advice = "Use a shorter context."
        check_limit("The text", len(w) * (longest + 1), PARAMETERS // 5, "n-grams to count", advice)

        arrays = _named(1, keys=np.arange(V), shorter=np.zeros(V), counts=np.bincount(w, minlength=V))
        rows = w  # the first table has a row for every token
        for n in range(2, longest + 2):
            h = _histories(stream, rows, n)
            at = np.flatnonzero(h != UNSEEN)
            keys, found, counts = np.unique(h[at] * V + w[at], return_inverse=True, return_counts=True)
            shorter = np.empty_like(keys)
            shorter[found] = rows[at]
            arrays |= _named(n, keys, shorter, counts)
            rows = np.full(len(w), UNSEEN)
            rows[at] = found
        self.load_arrays(arrays)

        if fixed := [f"{n}-grams" for n, estimate in enumerate(self._estimates, start=1) if estimate.fixed]:
            notice(
                f"The counts of {', '.join(fixed)} give no estimate of the discounts, as is usual for small "
                "texts and for characters. Fixed discounts (0.5, 1, 1.5) are used there."
            )

    def log_probabilities(self, sequences: Sequence[Sequence[str]], *, batch_size: int | None = None) -> Array:
        stream = Stream.of(sequences, self.vocab)
        with np.errstate(divide="ignore"):  # without smoothing, an unseen n-gram has probability 0
            return np.log(self._probabilities(self._all_histories(stream), stream.targets, _reach(stream)))

    def next_probabilities(self, history: list[str]) -> Array:
        recent = history[max(0, len(history) - self.context) :]
        histories = [h[-1:] for h in self._all_histories(Stream.of([recent], self.vocab))]
        P = self._probabilities(histories, np.arange(len(self.vocab)), np.array([len(recent) + 1]))
        if not P.any():
            notice(f"Nothing followed {recent} in training, so without smoothing every probability is 0.")
        return P

    def _probabilities(self, histories: list[Ids], w: Ids, reach: Ids) -> Array:
        """P(w | h), from the empty history up to the longest: the equation at the top of smoothing.py."""
        uniform = 1 / len(self.vocab)
        P = np.full(len(w), uniform)
        for length, (h, keys, (seen, weight, _)) in enumerate(zip(histories, self._keys, self._estimates)):
            if self.smoothing in ("add-k", "none"):  # they forget the shorter history, if there is a longer
                P = np.where(length <= reach, uniform if self.k else 0.0, P)
            if len(keys):
                row = self._find(keys, h, w)
                P = np.where(row != UNSEEN, seen[row], np.where(h != UNSEEN, weight[h], 1) * P)
        return P

    def _all_histories(self, stream: Stream) -> list[Ids]:
        """For each table, the row of the history of each of the stream's targets."""
        if not self._keys:
            raise InputError("This n-gram model has counted nothing yet. Call train(model, text) first.")
        histories = [np.zeros_like(stream.targets)]
        for n, keys in enumerate(self._keys[:-1], start=2):
            histories.append(_histories(stream, self._find(keys, histories[-1], stream.targets), n))
        return histories

    def _find(self, keys: Ids, h: Ids, w: Ids) -> Ids:
        wanted = h * len(self.vocab) + w  # negative if h is UNSEEN, and so never found
        row = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[row] == wanted, row, UNSEEN)

    def arrays(self) -> Arrays:
        return self._arrays

    def load_arrays(self, arrays: Arrays) -> None:
        V = len(self.vocab)
        keys: list[Ids] = []
        tables = []
        for n in range(1, len(arrays) // 3 + 1):
            own, shorter, counts = (arrays[f"{n}-grams/{part}"] for part in ("keys", "shorter", "counts"))
            table = Table(own // V, shorter, counts, histories=len(keys[-1]) if keys else 1)
            if not _is_sound(own, table):
                raise InputError(f"The model's table of {n}-grams is damaged.")
            keys.append(own)
            tables.append(table)
        if not tables:
            self._estimates = []
        elif self.smoothing == "kneser-ney":
            self._estimates = kneser_ney(tables, V)
        elif self.smoothing == "backoff":
            self._estimates = backoff(tables, V)
        else:
            self._estimates = add_k(tables, V, self.k)
        self._arrays, self._keys = dict(arrays), keys


def _histories(stream: Stream, rows: Ids, n: int) -> Ids:
    """The history of each n-gram: the (n−1)-gram, found at `rows`, that ends one step earlier."""
    h = np.roll(rows, 1)
    h[stream.lines[:, 0]] = BOUNDARY if n == 2 else UNSEEN  # only the start marker comes before a line
    return h


def _reach(stream: Stream) -> Ids:
    """How many tokens of its line come before each target, the start marker included."""
    return np.arange(1, len(stream.ids)) - np.repeat(stream.lines[:, 0], lengths(stream.lines))


def _named(n: int, keys: Array, shorter: Array, counts: Array) -> Arrays:
    return {
        f"{n}-grams/keys": keys.astype(np.int64),
        f"{n}-grams/shorter": shorter.astype(np.int32),
        f"{n}-grams/counts": counts.astype(np.int32),
    }


def _is_sound(keys: Array, table: Table) -> bool:
    """Whether a table from a file is in order, and points only at rows that exist."""
    columns = (keys, table.shorter, table.counts)
    return (
        all(column.shape == (keys.size,) and column.dtype.kind == "i" for column in columns)
        and all((column >= 0).all() for column in columns)
        and all((rows < table.histories).all() for rows in (table.history, table.shorter))
        and bool((np.diff(keys) > 0).all())
    )
