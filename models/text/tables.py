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

_BLANK = re.compile(r"\s*+(:?[-=]{3,}:?)?\s*")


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


def json_rows(text: str, suffix: str) -> list[Row] | None:
    """JSON objects, in a list or one a line, as a header and rows. None for any other file."""
    if suffix not in (".json", ".jsonl") and not re.match(r'\s*(\[\s*)?\{\s*"', text):
        return None
    records = _json_list(text) if text.lstrip().startswith("[") else _json_lines(text)
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    rows = [Row(0, names)]
    for number, record in records.items():
        rows.append(Row(number, ["" if record.get(name) is None else str(record[name]) for name in names]))
    return rows


def _json_list(text: str) -> dict[int, dict[str, object]]:
    """Each object by its place in the list, which stands in for a line number."""
    try:
        return {number: dict(record.items()) for number, record in enumerate(json.loads(text), start=1)}
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"it is not a JSON list of objects ({error}).") from None


def _json_lines(text: str) -> dict[int, dict[str, object]]:
    records = {}
    for number, line in numbered_lines(text):
        try:
            records[number] = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise InputError(f"line {number} is not one whole JSON object. Give one object a line.") from None
    return records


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
    """Without empty rows and ruled lines, and without empty cells beyond the table's right edge."""
    kept = [row for row in rows if not all(map(_BLANK.fullmatch, row.cells))]
    width = usual_width(kept)
    return [Row(line, cells if "".join(cells[width:]).strip() else cells[:width]) for line, cells in kept]


def _irregularity(rows: list[Row]) -> tuple[int, int]:
    """(Rows of an unusual width, different values in the most repetitive column): low for a right reading."""
    width = usual_width(rows)
    regular = [row.cells for row in rows if len(row.cells) == width]
    return len(rows) - len(regular), min((len(set(column)) for column in zip(*regular)), default=0)
