"""Cutting a text into rows of cells: the csv module, and what to do about stray quotes and separators."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import limits

_BLANK = re.compile(r"(:?[-=]{3,}:?)?")  # an empty cell, or one of a ruled line


class Row(NamedTuple):
    line: int
    cells: list[str]


def separated_rows(text: str, separator: str) -> list[Row]:
    """Quotes protect a cell if they are used for that, and else are text."""
    previous_limit = csv.field_size_limit(limits.FILE_BYTES)
    try:
        by_line = _tidy(Row(number, _cells(line, separator)) for number, line in enumerate(text.split("\n"), 1))
        # Two stray quotes on different lines pass for one quoted cell, which swallows the rows between them.
        return min(by_line, _tidy(_quoted_rows(text, separator)), key=_irregularity) if '"' in text else by_line
    except csv.Error:
        return by_line
    finally:
        csv.field_size_limit(previous_limit)


def halved_rows(text: str, separator: str | None, label_last: bool) -> list[Row]:
    """Each line cut once, beside its label. A separator of None is any space."""
    cut = str.rsplit if label_last else str.split
    return _tidy(Row(number, [*cut(line, separator, 1), ""][:2]) for number, line in enumerate(text.split("\n"), 1))


def rejoined(rows: list[Row], text: str, separator: str) -> list[Row]:
    """The rows of a table of two columns, in which a longer row is a text with unquoted separators."""
    firsts, lasts = ("".join({row.cells[end] for row in rows}) for end in (0, -1))
    halves = dict(halved_rows(text, separator, label_last=len(lasts) < len(firsts)))  # labels are few and short
    return [Row(line, halves.get(line, cells) if cells[2:] else cells) for line, cells in rows]


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells; of two equally common ones the larger, since a title has one cell."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _quoted_rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(_quoted_rows(line, separator)).cells if '"' in line else line.split(separator)
    except csv.Error:
        return line.split(separator)


def _tidy(rows: Iterable[Row]) -> list[Row]:
    """With single spaces, and without blank rows or empty cells beyond the table's right edge."""
    trimmed = (Row(line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows)
    kept = [row for row in trimmed if not all(map(_BLANK.fullmatch, row.cells))]
    width = usual_width(kept)
    return [Row(line, cells if any(cells[width:]) else cells[:width]) for line, cells in kept]


def _irregularity(rows: list[Row]) -> tuple[int, int]:
    """(Rows of an unusual width, different values in the most repetitive column): low for a right reading."""
    width = usual_width(rows)
    regular = [row.cells for row in rows if len(row.cells) == width]
    return len(rows) - len(regular), min((len(set(column)) for column in zip(*regular)), default=0)
