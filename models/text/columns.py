"""Telling which row of a table is its header, and which columns hold the text and the label."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from minigrad.files import FilePath

from ..errors import InputError, notice

Column = str | int | None  # a name in the header, a number from 1, or None to work it out

TEXT_NAMES = {"text", "texts", "sentence", "review", "tweet", "message", "comment", "document"}
LABEL_NAMES = {"label", "labels", "class", "category", "sentiment", "target"}
# These mark a header too, but do not settle which column is meant.
OTHER_NAMES = {"id", "name", "title", "content", "body", "phrase", "rating", "score", "topic", "intent"}
OTHER_NAMES |= {"v1", "v2", "column1", "column2"}  # as R and Excel call columns
NESTED = "\0"  # stands for a JSON list or object, which is neither a text nor a label

_NAME = re.compile(r"(\S+( \S+){0,2}(?<![.!?,]))?")  # up to three words, and no sentence
_NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)?([eE][-+]\d+)?")


class Table(NamedTuple):
    names: list[str]  # empty if there is no header
    lines: list[int]  # where each row stands in the file
    columns: list[list[str]]

    def name(self, at: int) -> str:
        return plain_name(self.names[at]) if self.names else ""

    def cells(self, at: int) -> list[str]:
        if NESTED in self.columns[at]:
            line = self.lines[self.columns[at].index(NESTED)]
            raise InputError(f"{self.names[at]!r} of example {line} is a list or an object, where a string is wanted.")
        return self.columns[at]

    def refuse_nested(self) -> None:
        """When no column will do, nested JSON is the likely cause."""
        for at in range(len(self.columns)):
            self.cells(at)

    def width(self) -> int:
        """Not counting unnamed, almost empty columns on the right, into which a few rows have spilled over."""
        width, few = len(self.columns), min(len(self.lines) / 2, max(1, len(self.lines) / 10))
        while width > 2 and not self.name(width - 1) and sum(map(bool, self.columns[width - 1])) <= few:
            width -= 1
        return width

    def texts(self, at: int, path: FilePath) -> list[str]:
        """A column, with what has spilled over from it."""
        width, texts = self.width(), self.cells(at)
        spilled = [line for line, *cells in zip(self.lines, *self.columns[width:]) if any(cells)]
        if spilled and at < width:
            fate = "joined to the text" if at == width - 1 else "left out"
            notice(f"{path}: {len(spilled):,} row(s), first line {spilled[0]}, have extra cells, which were {fate}.")
            if at == width - 1:
                return [", ".join(filter(None, cells)) for cells in zip(*self.columns[at:])]
        return texts

    def find(self, column: Column, usual: str, names: set[str]) -> int | None:
        """The position of the column that was given, or else of the only one with a usual name."""
        width = len(self.columns)
        if column is None:
            named = [at for at in range(width) if self.name(at) in names]
            return _narrowed(named, lambda at: self.name(at) == usual)
        if not is_name(column):
            if not 1 <= int(column) <= width:
                raise InputError(f"there is no column {column}. Its columns are numbered from 1 to {width}.")
            return int(column) - 1
        found = [at for at in range(width) if self.name(at) == plain_name(str(column))]
        if len(found) != 1:
            raise InputError(f"{len(found)} columns are called {column!r}. Give the column's number, from 1.")
        return found[0]

    def choose(self, text_column: Column, label_column: Column) -> tuple[int, int]:
        """The positions of the text and of the label: as given, else by name, else by what they hold."""
        text, label = self.find(text_column, "text", TEXT_NAMES), self.find(label_column, "label", LABEL_NAMES)
        if text == label and text is not None:
            if text_column is not None and label_column is not None:
                raise InputError("the text and the label cannot be the same column.")
            text, label = (None, label) if text_column is None else (text, None)
        free = [at for at in range(self.width()) if at not in (text, label) and self._may_be_chosen(at)]

        def spaced(at: int) -> bool:
            return any(" " in cell for cell in self.columns[at])

        if label is None:
            signs: list[Callable[[int], bool]] = [lambda at: are_labels(self.columns[at])]
            if sum(map(any, self.columns[: self.width()])) == 2:
                signs += [lambda at: not spaced(at), lambda at: are_numbers(self.columns[at])]
            label = _narrowed(free, *signs)
        if text is None:
            wordy = [at for at in free if at != label and any(re.search(r"[^\d\s,./:+-]", c) for c in self.columns[at])]
            text = _narrowed(wordy, spaced)
        if text is None or label is None:
            self.refuse_nested()
            firsts = self.names or [column[0] for column in self.columns]
            listed = ", ".join(f"{number} ({first[:30]!r})" for number, first in enumerate(firsts, start=1))
            raise InputError(
                f"it is not clear which column holds the {'label' if label is None else 'text'}. "
                f"The columns are {listed}. Say which with --text-column and --label-column."
            )
        return text, label

    def _may_be_chosen(self, at: int) -> bool:
        """Without being asked for: not if it is empty, nested, or the rows' ids."""
        column = self.columns[at]
        is_id = self.name(at).split(" ")[-1] in ("id", "idx", "index") and len(set(column)) == len(column)
        return any(column) and NESTED not in column and not is_id


def plain_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").lstrip("#").split())


def is_name(column: Column) -> bool:
    return isinstance(column, str) and not column.isdecimal()


def are_numbers(values: Sequence[str]) -> bool:
    return all(_NUMBER.fullmatch(value) for value in values if value)


def are_labels(values: Sequence[str]) -> bool:
    """Whether a column looks like labels: a few short values, which come again and again."""
    different = set(values) - {""}
    few = 0 < len(different) <= min(0.7 * len(values), 3 * len(values) ** 0.5)
    return few and all(len(value) <= 80 and value.strip(".!?") for value in different)


def names_columns(cells: list[str], below: list[list[str]], given: list[Column]) -> bool:
    """Whether a row is a header, by its words: those that the user gave, or the usual ones."""
    names = set(map(plain_name, cells)) - {""}
    if sum(map(bool, cells)) < 2:
        return False
    if wanted := {plain_name(str(column)) for column in given if is_name(column)}:
        return wanted <= names
    usual = names & (TEXT_NAMES | LABEL_NAMES | OTHER_NAMES)
    # One usual name may be an example: "review" can be a label, and "class" a word to classify.
    return bool(usual == names or (names & TEXT_NAMES and names & LABEL_NAMES) or (usual and stands_out(cells, below)))


def stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row is unlike those below it: short words only, one of them above numbers or labels."""
    if any(not _NAME.fullmatch(cell) or _NUMBER.fullmatch(cell) for cell in cells):
        return False
    for cell, column in zip(cells, zip(*below)):
        counts = Counter(column)
        classes = are_labels(column) and len(counts) > 1 and min(counts.values()) > 1
        telling = plain_name(cell) in LABEL_NAMES or classes or are_numbers(column)
        if telling and cell and cell not in counts and any(column):
            return True
    return False


def _narrowed(candidates: list[int], *tests: Callable[[int], bool]) -> int | None:
    """The one candidate that is left when each test in turn keeps those that pass it, if any do."""
    for test in tests:
        candidates = [at for at in candidates if test(at)] or candidates
    return candidates[0] if len(candidates) == 1 else None
