"""Reading labelled texts from CSV, TSV, JSON lines or `label text` lines.

What can be worked out safely is worked out. What cannot is an error that names the flag to give.
"""

import re
from pathlib import Path

from ..errors import InputError, notice
from . import columns, tables
from .columns import Column
from .corpus import Labelled
from .files import FilePath, check_first, read_text
from .labels import tidy_labels
from .tables import Row

TITLE_ROWS = 10  # how far down a header is looked for
HANDFUL = 10  # among so few examples, labels need not repeat


def read_labelled(
    path: FilePath,
    tokens: str = "words",
    lowercase: bool = False,
    *,
    text_column: Column = None,
    label_column: Column = None,
    header: bool | None = None,
    limit: int | None = None,
    encoding: str | None = None,
) -> Labelled:
    """A file of texts with their labels. The separator, header and columns are detected.

    A column is given by its name in the header or by its number, from 1. `header` says whether
    there is one. `limit` keeps only that many examples, from the start.
    """
    check_first(limit)
    content = read_text(path, encoding)
    try:
        given = [text_column, label_column]
        rows = _table(content, Path(path).suffix.lower(), given)
        if rows is None:
            label_last = _label_is_last(content, text_column, label_column)
            rows = _trimmed(tables.spaced_rows(content, cut_last=label_last))
            if given == [None, None]:
                label_column = 2 if label_last else 1
                if label_last:
                    notice(f"{path}: each line's last word was read as its label. If not, give --label-column 1.")
        names, rows = _header_and_body(rows, header, given, path)
        table = [list(column) for column in zip(*(row.cells for row in rows))]
        text_at, label_at = columns.choose(table, names, text_column, label_column)
        if len(table) > 2 and None in given and not _are_named(names, text_at, label_at):
            notice(f"{path}: column {text_at + 1} was read as the text, and column {label_at + 1} as the label.")
        texts, labels = _examples(_without_total(rows, label_at, path)[:limit], text_at, label_at, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Labelled(texts, tidy_labels(labels, path), tokens, lowercase)


def _table(content: str, suffix: str, given: list[Column]) -> list[Row] | None:
    """The file's rows, under the first separator that makes a table of it. None if none does."""
    if not content.strip():
        raise InputError("the file is empty. Give one example a line: a label and a text.")
    if (rows := tables.json_rows(content)) is not None:
        return _trimmed(rows)
    doubtful = []
    for separator in tables.SEPARATORS:
        rows = tables.separated_rows(content, separator) if separator in content else []
        if not rows or 2 * sum(len(row.cells) > 1 for row in rows) <= len(rows):
            continue
        rows = _trimmed(rows)
        if _is_table(rows, given):
            return rows
        header = _named_header(rows, given)
        if _may_be_two_columns(rows, header):
            rows = _trimmed(tables.two_columns(rows, content, separator))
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
    start = _named_header(rows, given)
    body = [row.cells for row in rows[first if start is None else start :]]
    if width < 2 or any(len(cells) != width for cells in body):
        return False
    if start is None and any(len(row.cells) > 1 for row in rows[:first]):
        return False
    return start is not None or any(columns.are_labels(column) for column in zip(*body))


def _label_is_last(content: str, text_column: Column, label_column: Column) -> bool:
    """In lines with only spaces, the label is the first word unless it plainly is the last."""
    if text_column is not None or label_column is not None:
        return str(label_column) == "2" or str(text_column) == "1"
    cut_first, cut_last = (tables.spaced_rows(content, cut_last=end) for end in (False, True))
    starts, ends = [row.cells[0] for row in cut_first], [row.cells[1] for row in cut_last]
    if 2 * sum(map(bool, ends)) > len(ends):
        at_start = columns.are_labels(starts)
        at_end = (columns.are_labels(ends) or columns.are_numbers(ends)) and len(set(ends)) > 1
        if at_end and not at_start:
            return True
        if at_end and len(set(ends)) < len(set(starts)) and not columns.are_numbers(starts):
            raise InputError(
                f"the label could be each line's first word ({starts[-1]!r}) or its last ({ends[-1]!r}). "
                "Say which with --label-column 1 or --label-column 2."
            )
        if at_start or columns.are_numbers(starts) or len(starts) <= HANDFUL:
            return False
    raise InputError(
        "no labels were found. Give CSV or TSV, or lines of a label, a space and the text. "
        "If each line does start with its label, say so with --label-column 1."
    )


def _header_and_body(
    rows: list[Row], header: bool | None, given: list[Column], path: FilePath
) -> tuple[list[str] | None, list[Row]]:
    """The columns' names, if the table has them, and its examples. A title above them is left out."""
    start = None if header is False else _named_header(rows, given)
    if start is None and (wanted := [str(column) for column in given if columns.is_name(column)]):
        found = ", ".join(repr(cell[:30]) for cell in rows[0].cells)
        raise InputError(f"no header has a column {' and a column '.join(wanted)}. The first row is {found}.")
    if start is None:
        # A title is a lone cell.
        start = next((at for at, row in enumerate(rows[:TITLE_ROWS]) if sum(map(bool, row.cells)) > 1), 0)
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


def _continues(above: Row, below: Row) -> bool:
    return above.line + 1 == below.line and len(above.cells) == len(below.cells)


def _named_header(rows: list[Row], given: list[Column]) -> int | None:
    cells = [row.cells for row in rows[:1000]]
    for position, candidate in enumerate(cells[:TITLE_ROWS]):
        if sum(map(bool, candidate)) > 1 and columns.names_columns(candidate, cells[position + 1 :], given):
            return position
    return None


def _trimmed(rows: list[Row]) -> list[Row]:
    return [Row(line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows]


def _are_named(names: list[str] | None, text_at: int, label_at: int) -> bool:
    usual = columns.TEXT_NAMES | columns.LABEL_NAMES
    return names is not None and {columns.plain_name(names[at]) for at in (text_at, label_at)} <= usual


def _without_total(rows: list[Row], label_at: int, path: FilePath) -> list[Row]:
    """A spreadsheet's last row may add up the others."""
    *others, last = rows
    says_total = any(cell.casefold().rstrip("s:") == "total" for cell in last.cells)
    if says_total and others and all(row.cells[label_at] != last.cells[label_at] for row in others):
        notice(f"{path}: line {last.line} was read as a total, and left out.")
        return others
    return rows


def _examples(rows: list[Row], text_at: int, label_at: int, path: FilePath) -> tuple[list[str], list[str]]:
    for line, cells in rows:
        if not cells[label_at]:
            raise InputError(f"line {line} has no label. Give it one, or delete the line.")
    if empty := [line for line, cells in rows if not cells[text_at]]:
        if len(empty) == len(rows):
            raise InputError(f"column {text_at + 1} should hold the texts, but it is empty.")
        notice(f"{path}: {len(empty):,} example(s) have a label but no text, the first on line {empty[0]}.")
    return [row.cells[text_at] for row in rows], [row.cells[label_at] for row in rows]
