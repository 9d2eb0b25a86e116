"""Finding the table in a file: its separator, and which rows are title, header and body."""

import re

from minigrad.files import FilePath

from ..errors import InputError, notice
from . import columns, tables
from .columns import Column
from .tables import Row

TITLE_ROWS = 10  # how far down a header is looked for


def unfenced(content: str) -> str:
    """Without the ``` lines around a table that was copied from a chat or a README."""
    return re.sub(r"(?m)^```\w*$", "", content) if content.lstrip().startswith("```") else content


def find_table(content: str, suffix: str, given: list[Column]) -> list[Row] | None:
    """The file's rows, under the first separator that makes a table of it. None if none does."""
    if not content.strip():
        raise InputError("the file is empty. Give one example a line: a label and a text.")
    if (rows := tables.json_rows(content, suffix)) is not None:
        return trimmed(rows)
    doubtful = []
    for separator in tables.SEPARATORS:
        rows = tables.separated_rows(content, separator) if separator in content else []
        if not rows or 2 * sum(len(row.cells) > 1 for row in rows) <= len(rows):
            continue
        rows = trimmed(rows)
        if _is_table(rows, given):
            return rows
        header = named_header(rows, given)
        if _may_be_two_columns(rows, header):
            rows = trimmed(tables.two_columns(rows, content, separator))
            if _is_table(rows, given):
                return rows
        # Sentences have commas too, but with a space after them.
        tight = len(re.findall(f"(?m)^.*[{separator}][^ ]", content + "\n")) >= len(rows)
        if header is not None or tight or separator == "\t" or suffix == ".csv":
            doubtful.append(((header is None, not tight, len({len(row.cells) for row in rows})), rows))
    return min(doubtful)[1] if doubtful else None


def _may_be_two_columns(rows: list[Row], header: int | None) -> bool:
    """Whether the long rows may be texts with unquoted separators, and not the rows of a wider table."""
    if header is not None:
        return len(rows[header].cells) == 2
    widths = [len(row.cells) for row in rows]
    usual = tables.usual_width(rows)
    return usual == 2 or widths.count(usual) <= 0.7 * len(rows)


def _is_table(rows: list[Row], given: list[Column]) -> bool:
    """Whether the rows, below any title, are equally wide and have a header or a column of labels."""
    width = tables.usual_width(rows)
    first = next(position for position, row in enumerate(rows) if len(row.cells) == width)
    start = named_header(rows, given)
    body = [row.cells for row in rows[first if start is None else start :]]
    if width < 2 or any(len(cells) != width for cells in body):
        return False
    if start is None and any(len(row.cells) > 1 for row in rows[:first]):
        return False
    return start is not None or any(columns.are_labels(column) for column in zip(*body))


def header_and_body(
    rows: list[Row], header: bool | None, given: list[Column], path: FilePath
) -> tuple[list[str] | None, list[Row]]:
    """The columns' names, if the table has them, and its examples. A title above them is left out."""
    start = None if header is False else named_header(rows, given)
    if start is None and (wanted := [str(column) for column in given if columns.is_name(column)]):
        found = ", ".join(repr(cell[:30]) for cell in rows[0].cells)
        raise InputError(f"no header has a column {' and a column '.join(wanted)}. The first row is {found}.")
    if start is None:
        start = _below_title(rows)
        below = [row.cells for row in rows[start + 1 :]]
        if header is None and len(below) > 1 and columns.stands_out(rows[start].cells, below):
            notice(f"{path}: line {rows[start].line} was read as a header. If it is not, give --no-header.")
            header = True
        while start and not header and _continues(rows[start - 1], rows[start]):
            start -= 1  # no title after all, but an example with an empty cell
    else:
        header = True
    if start:
        notice(f"{path}: what stands above line {rows[start].line} was read as a title, and left out.")
    names = rows[start].cells if header else None
    body = [row for row in rows[start:] if row.cells != names]  # files joined end to end repeat the header
    if not body:
        raise InputError("there is a header but no example.")
    width = len(names) if names else tables.usual_width(body)
    for line, cells in body:
        if any(cells[width:]) or (len(cells) < width and not names):
            raise InputError(
                f"line {line} has {len(cells)} cell(s) where the table has {width}. "
                'Give each row every column, and put a text that holds the separator in "quotes".'
            )
    return names, [Row(line, (cells + [""] * width)[:width]) for line, cells in body]


def _below_title(rows: list[Row]) -> int:
    """A title is a lone cell; or, like "Reviews, 2024", it stands apart and has none of the table's labels."""
    start = next((at for at, row in enumerate(rows[:TITLE_ROWS]) if sum(map(bool, row.cells)) > 1), 0)
    first, below = rows[start], rows[start + 1 :]
    if len(below) > 2 and below[0].line > first.line + 1 and _continues(below[0], below[1]):
        cells = [row.cells for row in below]
        foreign = any(columns.are_labels(column) and cell not in column for cell, *column in zip(first.cells, *cells))
        if foreign and not columns.stands_out(first.cells, cells):  # which would make it a header
            return start + 1
    return start


def _continues(above: Row, below: Row) -> bool:
    return above.line + 1 == below.line and len(above.cells) == len(below.cells)


def named_header(rows: list[Row], given: list[Column]) -> int | None:
    cells = [row.cells for row in rows[:1000]]
    for position, candidate in enumerate(cells[:TITLE_ROWS]):
        if sum(map(bool, candidate)) > 1 and columns.names_columns(candidate, cells[position + 1 :], given):
            return position
    return None


def trimmed(rows: list[Row]) -> list[Row]:
    return [Row(line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows]
