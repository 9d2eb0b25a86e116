"""Cutting a file into rows and cells, when nobody has said what separates them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import InputError
from . import limits

SEPARATORS = "\t,;|"


class Row(NamedTuple):
    line: int
    cells: list[str]


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip())


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells; of two equally common ones the larger, since a title has one cell."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def separated_rows(text: str, separator: str) -> list[Row]:
    """The rows of a CSV or TSV file. Quotes protect a cell if they are used for that, and else are text."""
    previous_limit = csv.field_size_limit(limits.FILE_BYTES)
    try:
        plain = _filled(Row(number, _cells(line, separator)) for number, line in numbered_lines(text))
        try:
            quoted = _filled(_quoted_rows(text, separator))
        except csv.Error:
            return plain
    finally:
        csv.field_size_limit(previous_limit)
    # Two stray quotes on different lines pass for one quoted cell that swallows the rows between them.
    swallowed = len(plain) > len(quoted) and _irregularity(plain) <= _irregularity(quoted)
    return plain if swallowed else quoted


def two_columns(rows: list[Row], text: str, separator: str) -> list[Row]:
    """For a table whose texts hold unquoted separators: long rows are cut once, at the label's end."""
    firsts, lasts = ({row.cells[end] for row in rows} for end in (0, -1))
    cut = str.split if sum(map(len, firsts)) <= sum(map(len, lasts)) else str.rsplit  # labels are few and short
    lines = text.split("\n")
    return [Row(line, cut(lines[line - 1], separator, 1) if cells[2:] else cells) for line, cells in rows]


def spaced_rows(text: str, *, cut_last: bool) -> list[Row]:
    """Each line as its first word and the rest, or as the rest and its last word."""
    rows = []
    for number, line in numbered_lines(text):
        cells = line.rsplit(maxsplit=1) if cut_last else line.split(maxsplit=1)
        rows.append(Row(number, [*cells, ""][:2]))
    return rows


def json_rows(text: str) -> list[Row] | None:
    """A file with one JSON object a line, as a header and rows. None for any other file."""
    if not re.match(r'\s*(\[\s*)?\{\s*"', text):
        return None
    records = {}
    for number, line in numbered_lines(text):
        try:
            records[number] = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"line {number} is not one whole JSON object. Give one object a line.") from None
    names = list(next(iter(records.values())))
    rows = [Row(0, names)]
    for number, record in records.items():
        rows.append(Row(number, ["" if record.get(name) is None else str(record[name]) for name in names]))
    return rows


def _quoted_rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        try:
            return next(_quoted_rows(line, separator)).cells
        except csv.Error:
            pass
    return line.split(separator)


def _filled(rows: Iterable[Row]) -> list[Row]:
    """Without empty rows, and without empty cells beyond the table's right edge."""
    kept = [row for row in rows if "".join(row.cells).strip()]
    width = usual_width(kept)
    return [Row(line, cells if "".join(cells[width:]).strip() else cells[:width]) for line, cells in kept]


def _irregularity(rows: list[Row]) -> tuple[int, int]:
    """(Rows of an unusual width, different values in the most repetitive column): low for a right reading."""
    width = usual_width(rows)
    regular = [row.cells for row in rows if len(row.cells) == width]
    return len(rows) - len(regular), min((len(set(column)) for column in zip(*regular)), default=0)
