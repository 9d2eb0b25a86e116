"""Cutting a text into rows of cells: the csv module, and what to do about stray quotes and separators."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from . import limits

_BLANK = re.compile(r"(:?[-=]{3,}:?)?")  # an empty cell, or one of a ruled line


class Row(NamedTuple):
    line: int
    cells: list[str]
    breaks: int = 0  # line breaks inside its quotes


def separated_rows(text: str, separator: str) -> list[Row]:
    """The rows that hold something."""
    return _tidy(all_rows(text, separator))


def all_rows(text: str, separator: str) -> Iterator[Row]:
    """Quotes protect a cell if they are used for that, and else are text. Each row is judged by itself."""
    lines = text.split("\n")
    previous_limit = csv.field_size_limit(limits.FILE_BYTES)
    try:
        rows = list(_rows(lines, separator))
    finally:
        csv.field_size_limit(previous_limit)

    # Two stray quotes on different lines pass for one quoted cell, which swallows the rows between them.
    # Those rows give themselves away by their labels.
    width = usual_width([row for row in rows if any(row.cells)])
    columns = [set(map(str.strip, column)) for column in zip(*(row.cells for row in rows if len(row.cells) == width))]
    at = min(range(len(columns)), key=lambda at: len("".join(columns[at])), default=0)  # labels are few and short
    for row in rows:
        if not row.breaks:
            yield row
            continue
        own_lines = lines[row.line - 1 : row.line + row.breaks]
        apart = [Row(number, line.split(separator)) for number, line in enumerate(own_lines, row.line)]
        ends = [{cells[at].strip(), cells[at - width].strip()} for _, cells, _ in apart if len(cells) >= width > 1]
        labelled = sum(bool(columns[at] & cells) for cells in ends)
        yield from apart if labelled > sum(map(bool, own_lines)) / 2 else [row]


def halved_rows(text: str, separator: str | None, label_last: bool) -> list[Row]:
    """Each line cut once, beside its label. A separator of None is any space."""
    cut = str.rsplit if label_last else str.split
    return _tidy(Row(number, [*cut(line, separator, 1), ""][:2]) for number, line in enumerate(text.split("\n"), 1))


def rejoined(rows: list[Row], text: str, separator: str) -> list[Row]:
    """The rows of a table of two columns, in which a longer row is a text with unquoted separators."""
    firsts, lasts = ("".join({row.cells[end] for row in rows}) for end in (0, -1))
    label_last = len(lasts) < len(firsts)  # labels are few and short
    halves = {row.line: row for row in halved_rows(text, separator, label_last)}
    return [halves.get(row.line, row) if row.cells[2:] else row for row in rows]


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells; of two equally common ones the larger, since a title has one cell."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    at = 0
    while at < len(lines):
        cells = _quoted_cells(lines, at, separator) if '"' in lines[at] else None
        breaks = "".join(cells or []).count("\n")
        yield Row(at + 1, cells or lines[at].split(separator), breaks)
        at += 1 + breaks


def _quoted_cells(lines: list[str], start: int, separator: str) -> list[str] | None:
    """The row that begins on this line, or None if its quotes are not those of CSV."""
    for escape in [None, "\\"] if '\\"' in lines[start] else [None]:  # R writes \" where others write ""
        rest = (lines[at] + "\n" for at in range(start, len(lines)))
        with suppress(csv.Error):
            return next(csv.reader(rest, delimiter=separator, escapechar=escape, strict=True, skipinitialspace=True))
    return None


def _tidy(rows: Iterable[Row]) -> list[Row]:
    """With single spaces, and without blank rows or empty cells beyond the table's right edge."""
    trimmed = (Row(line, [" ".join(cell.split()) for cell in cells], breaks) for line, cells, breaks in rows)
    kept = [row for row in trimmed if not all(map(_BLANK.fullmatch, row.cells))]
    width = usual_width(kept)
    while width > 2 and not any(any(row.cells[width - 1 :]) for row in kept):
        width -= 1
    return [row if any(row.cells[width:]) else Row(row.line, row.cells[:width], row.breaks) for row in kept]
