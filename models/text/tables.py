"""Finding the table in a file: its separator, and which rows are title, header and body."""

import re
from pathlib import Path

from minigrad.files import FilePath

from ..errors import InputError, notice
from .columns import Column, Table, are_labels, is_name, names_columns, stands_out
from .json_tables import json_table
from .rows import Row, halved_rows, separated_rows, usual_width

SEPARATORS = "\t,;|"
TITLE_ROWS = 10  # how far down a header is looked for


def unfenced(content: str) -> str:
    """Without the ``` lines around a table that was copied from a chat or a README."""
    return re.sub(r"(?m)^```\w*$", "", content) if content.lstrip().startswith("```") else content


def find_table(content: str, path: FilePath, header: bool | None, given: list[Column]) -> Table | None:
    """JSON, or the table under the separator that gives a header, or else a column of labels, or else even rows."""
    suffix = Path(path).suffix.lower()
    if suffix in (".json", ".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', content):
        return json_table(content)
    if " ||| " in content.partition("\n")[0] and "4" not in map(str, given):  # column 4 counts every bar
        content = content.replace(" ||| ", "\t")
    candidates: list[tuple[bool, bool, int, int, list[Row]]] = []
    for separator in SEPARATORS:
        rows = separated_rows(content, separator) if separator in content else []
        if 2 * sum(len(row.cells) > 1 for row in rows) <= len(rows):
            continue
        rows = _unsplit(rows, _named_header(rows, given), content, separator)
        named = _named_header(rows, given) is not None
        if given == [None] and (not named or header is False):
            continue  # only a header's name can point to the texts of a table without labels
        if named:
            return as_table(rows, path, header, given)
        labelled = any(map(are_labels, zip(*(row.cells for row in rows if row.cells[1:]))))
        tight = len(re.findall(f"(?m)^.*[{separator}][^ ]", content + "\n")) >= len(rows)  # unlike a sentence's comma
        if labelled or tight or separator == "\t" or suffix == ".csv":
            candidates.append((not labelled, not tight, len({len(row.cells) for row in rows}), len(candidates), rows))
    return as_table(min(candidates)[-1], path, header, given) if candidates else None


def as_table(rows: list[Row], path: FilePath, header: bool | None, given: list[Column]) -> Table:
    """The rows by column, below their header if there is one. A title above them is left out."""
    if not rows:
        raise InputError("the file is empty. Give one example a line.")
    start = None if header is False else _named_header(rows, given)
    if start is not None:
        header = True
    elif wanted := [str(column) for column in given if is_name(column)]:
        found = ", ".join(repr(cell[:30]) for cell in rows[0].cells)
        raise InputError(f"no header has a column {' and a column '.join(wanted)}. The first row is {found}.")
    else:
        start = _below_title(rows)
        first, *below = (row.cells for row in rows[start:])
        if header is None and len(below) > 1 and stands_out(first, below):
            notice(f"{path}: line {rows[start].line} was read as a header. If it is not, give --no-header.")
            header = True
        while start and not header and _continues(rows[start - 1], rows[start]) and rows[0].cells[0] != "sep=":
            start -= 1  # no title after all, but an example with an empty cell
    if start:
        notice(f"{path}: what stands above line {rows[start].line} was read as a title, and left out.")
    names = rows[start].cells if header else []
    body = [row for row in rows[start:] if row.cells != names]  # files joined end to end repeat the header
    if not body:
        raise InputError("there is a header but no example.")
    width = len(names) or usual_width(body)
    for line, cells in body:
        if any(cells[width:]) or (len(cells) < width and not names):
            raise InputError(
                f"line {line} has {len(cells)} cell(s) where the table has {width}. "
                'Give each row every column, and put a text that holds the separator in "quotes".'
            )
    columns = [[cells[at] if at < len(cells) else "" for _, cells in body] for at in range(width)]
    return Table(names, [row.line for row in body], columns)


def _unsplit(rows: list[Row], header: int | None, content: str, separator: str) -> list[Row]:
    """In a table of two columns, a longer row is a text with unquoted separators."""
    widths = [len(row.cells) for row in rows if row.cells[1:]]
    width = usual_width(rows) if header is None else len(rows[header].cells)
    if max(widths) == 2 or (width > 2 and (header is not None or widths.count(width) > 0.7 * len(widths))):
        return rows
    firsts, lasts = ({row.cells[end] for row in rows} for end in (0, -1))
    halves = dict(halved_rows(content, separator, sum(map(len, lasts)) < sum(map(len, firsts))))  # labels are few
    return [Row(line, halves.get(line, cells) if cells[2:] else cells) for line, cells in rows]


def _named_header(rows: list[Row], given: list[Column]) -> int | None:
    top = [row.cells for row in rows[:1000]]
    return next((at for at, cells in enumerate(top[:TITLE_ROWS]) if names_columns(cells, top[at + 1 :], given)), None)


def _below_title(rows: list[Row]) -> int:
    """A title is a lone cell; or, like "Reviews, 2024", it stands apart and has none of the table's labels."""
    start = next((at for at, row in enumerate(rows[:TITLE_ROWS]) if sum(map(bool, row.cells)) > 1), 0)
    first, *below = rows[start:]
    if len(below) > 2 and below[0].line > first.line + 1 and _continues(below[0], below[1]):
        cells = [row.cells for row in below]
        foreign = any(are_labels(column) and cell not in column for cell, *column in zip(first.cells, *cells))
        return start + (foreign and not stands_out(first.cells, cells))
    return start


def _continues(above: Row, below: Row) -> bool:
    return above.line + 1 == below.line and len(above.cells) == len(below.cells)
