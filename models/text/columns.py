"""A table, and the rules that tell which of its columns holds the texts and which the labels."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from minigrad.files import FilePath

from ..errors import InputError, notice

Column = str | int | None  # a name in the header, a number from 1, or None to work it out

TEXT_NAMES = {"text", "texts", "sentence", "review", "tweet", "message", "comment", "document"}
LABEL_NAMES = {"label", "labels", "class", "category", "sentiment", "target"}


class Table(NamedTuple):
    names: list[str]  # as `plain_name` gives them; each is "" if there is no header
    lines: list[int]  # where each row stands in the file
    columns: list[list[str]]

    def find(self, column: Column, usual: str, names: set[str]) -> int | None:
        """The position of the column that was given, or else of the only one with a usual name."""
        if column is None:
            named = [at for at, name in enumerate(self.names) if name in names]
            return _narrowed(named, lambda at: self.names[at] == usual)
        if is_name(column):
            if (count := self.names.count(plain_name(column))) != 1:
                raise InputError(f"{count} columns are called {column!r}. Give a number. {self.listed()}")
            return self.names.index(plain_name(column))
        if not 1 <= int(column) <= len(self.columns):
            raise InputError(f"there is no column {column}. {self.listed()}")
        return int(column) - 1

    def choose(self, text_column: Column, label_column: Column) -> tuple[int, int]:
        """The positions of the text and of the label: as given, else by name, else by what they hold."""
        text, label = self.find(text_column, "text", TEXT_NAMES), self.find(label_column, "label", LABEL_NAMES)
        if text == label and text is not None:
            if text_column is not None and label_column is not None:
                raise InputError("the text and the label cannot be the same column.")
            text, label = (None, label) if text_column is None else (text, None)
        free = [at for at in self.filled() if at not in (text, label) and not self._holds_ids(at)]

        def spaced(at: int) -> bool:
            return any(" " in cell for cell in self.columns[at])

        if label is None:
            signs: list[Callable[[int], bool]] = [lambda at: are_labels(self.columns[at])]
            if sum(not self._holds_ids(at) for at in self.filled()) == 2:  # in a tiny file, no label comes twice
                signs += [lambda at: not spaced(at), lambda at: are_numbers(self.columns[at])]
            label = _narrowed(free, *signs)
        if text is None:
            wordy = [at for at in free if at != label and re.search(r"[^\d\s,./:+-]", "".join(self.columns[at]))]
            text = _narrowed(wordy, spaced)
        if text is None or label is None:
            raise InputError(
                f"it is not clear which column holds the {'label' if label is None else 'text'}. "
                f"{self.listed()} Say which with --text-column and --label-column."
            )
        return text, label

    def texts(self, at: int, path: FilePath) -> list[str]:
        """A column, with what has spilled over from it."""
        if not any(self.columns[at]):
            raise InputError(f"column {at + 1} should hold the texts, but it is empty. {self.listed()}")
        last = max(self.filled(), default=at)
        if spilled := [line for line, *cells in zip(self.lines, *self.columns[last + 1 :]) if any(cells)]:
            if at != last:
                raise InputError(f'line {spilled[0]} has extra cells. Put a text that holds the separator in "quotes".')
            notice(f"{path}: {len(spilled):,} row(s), first line {spilled[0]}, have extra cells, joined to the text.")
            return [", ".join(filter(None, cells)) for cells in zip(*self.columns[at:])]
        return self.columns[at]

    def filled(self) -> list[int]:
        """The columns in use: not empty ones, nor unnamed ones on the right into which a few rows have spilled."""
        few = min(len(self.lines) / 2, max(1, len(self.lines) / 10))
        counts = [sum(map(bool, column)) for column in self.columns]
        return [at for at, count in enumerate(counts) if count > (0 if at < 2 or self.names[at] else few)]

    def listed(self) -> str:
        shown = (f"{at + 1} ({(self.names[at] or self.columns[at][0])[:30]!r})" for at in self.filled())
        return f"The columns are {', '.join(shown)}."

    def _holds_ids(self, at: int) -> bool:
        return self.names[at].split(" ")[-1] in ("id", "idx", "index") and len(set(self.columns[at])) == len(self.lines)


def plain_name(name: object) -> str:
    return " ".join(str(name).casefold().replace("_", " ").lstrip("#").split())


def is_name(column: Column) -> bool:
    return isinstance(column, str) and not column.isdecimal()


def are_numbers(values: Sequence[str]) -> bool:
    return any(values) and all(re.fullmatch(r"([-+−]?\d+([.,]\d+)?([eE][-+]\d+)?)?", value) for value in values)


def are_labels(values: Sequence[str]) -> bool:
    """Whether a column looks like labels: a few short values, which come again and again."""
    different = set(values) - {""}
    few = 0 < len(different) <= min(0.7 * len(values), 3 * len(values) ** 0.5)
    return few and all(len(value) <= 80 and value.strip(".!?") for value in different)


def _narrowed(candidates: list[int], *tests: Callable[[int], bool]) -> int | None:
    """The one candidate that is left when each test in turn keeps those that pass it, if any do."""
    for test in tests:
        candidates = [at for at in candidates if test(at)] or candidates
    return candidates[0] if len(candidates) == 1 else None
