"""Telling which row of a table is its header, and which columns hold the text and the label."""

import re
from collections import Counter
from collections.abc import Sequence

from ..errors import InputError

Column = str | int | None  # a name in the header, a number from 1, or None to work it out

TEXT_NAMES = {"text", "texts", "sentence", "review", "tweet", "message", "comment", "document"}
LABEL_NAMES = {"label", "labels", "class", "category", "sentiment", "target"}
# These mark a header too, but do not settle which column is meant.
OTHER_NAMES = {"id", "name", "title", "content", "body", "phrase", "rating", "score", "topic", "intent"}

_NAME = re.compile(r"(\S+( \S+){0,2}(?<![.!?,]))?")  # up to three words, and no sentence
_NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)?([eE][-+]\d+)?")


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
    names = [plain_name(cell) for cell in cells]
    if wanted := {plain_name(str(column)) for column in given if is_name(column)}:
        return wanted <= set(names)
    usual = [name in TEXT_NAMES | LABEL_NAMES | OTHER_NAMES for name in names]
    if all(usual) or (TEXT_NAMES & set(names) and LABEL_NAMES & set(names)):
        return True
    # One usual name may be an example: "review" can be a label, and "class" a word to classify.
    return bool(below) and any(usual) and stands_out(cells, below)


def stands_out(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row is unlike those below it: short words only, one of them above numbers or labels."""
    if any(not _NAME.fullmatch(cell) or _NUMBER.fullmatch(cell) for cell in cells):
        return False
    for cell, column in zip(cells, zip(*below)):
        counts = Counter(column)
        if cell and cell not in counts and any(column):
            named = plain_name(cell) in LABEL_NAMES
            classes = are_labels(column) and len(counts) > 1 and min(counts.values()) > 1
            if named or classes or are_numbers(column):
                return True
    return False


def choose(
    columns: list[list[str]], names: list[str] | None, text_column: Column, label_column: Column
) -> tuple[int, int]:
    """The positions of the text and of the label: as given, else by name, else by what they hold."""
    text = _given(text_column, names, len(columns))
    label = _given(label_column, names, len(columns))
    if text is not None and text == label:
        raise InputError("the text and the label cannot be the same column.")
    filled = [position for position, column in enumerate(columns) if any(column)]

    def others(taken: int | None) -> list[int]:
        return [position for position in filled if position != taken]

    def named(among: list[int], usual: set[str]) -> list[int]:
        return [position for position in among if names and plain_name(names[position]) in usual]

    if text is None:
        unclaimed = [position for position in range(len(columns)) if position != label]
        text = _only(named(unclaimed, {"text"}), named(unclaimed, TEXT_NAMES))
    if label is None:
        repeating = [position for position in others(text) if are_labels(columns[position])]
        label = _only(
            named(others(text), {"label"}),
            named(others(text), LABEL_NAMES),
            others(text) if text is not None else [],
            [position for position in repeating if not _has_spaces(columns[position]) or len(filled) > 2]
            if len(repeating) > 1
            else repeating,
            [position for position in filled if len(filled) == 2 and not _has_spaces(columns[position])],
            [position for position in filled if len(filled) == 2 and are_numbers(columns[position])],
        )
    if text is None and label is not None:
        wordy = [position for position in others(label) if not are_numbers(columns[position])]
        text = _only(others(label), wordy, [position for position in wordy if _has_spaces(columns[position])])
    if text is None or label is None:
        firsts = names or [column[0] for column in columns]
        listed = ", ".join(f"{number} ({first[:30]!r})" for number, first in enumerate(firsts, start=1))
        raise InputError(
            f"it is not clear which column holds the {'label' if label is None else 'text'}. "
            f"The columns are {listed}. Say which with --text-column and --label-column."
        )
    return text, label


def choose_text(names: list[str] | None, width: int, text_column: Column) -> int | None:
    """The position of the texts in a table whose labels are not wanted: as given, else by name."""
    if text_column is not None:
        return _given(text_column, names, width)
    plain = [plain_name(name) for name in names or []]
    return _only(*([at for at, name in enumerate(plain) if name in usual] for usual in ({"text"}, TEXT_NAMES)))


def _given(column: Column, names: list[str] | None, width: int) -> int | None:
    if column is None:
        return None
    if not is_name(column):
        if not 1 <= int(column) <= width:
            raise InputError(f"there is no column {column}. Its columns are numbered from 1 to {width}.")
        return int(column) - 1
    found = [position for position, name in enumerate(names or []) if plain_name(name) == plain_name(str(column))]
    if len(found) != 1:
        raise InputError(f"{len(found)} columns are called {column!r}. Give the column's number, from 1.")
    return found[0]


def _only(*shortlists: list[int]) -> int | None:
    """The candidate of the first shortlist that has exactly one."""
    return next((shortlist[0] for shortlist in shortlists if len(shortlist) == 1), None)


def _has_spaces(values: Sequence[str]) -> bool:
    return any(" " in value for value in values)
