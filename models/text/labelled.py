"""Reading labelled texts from CSV, TSV, JSON lines or `label text` lines.

What can be worked out safely is worked out. What cannot is an error that names the flag to give.
"""

from pathlib import Path

from minigrad.files import FilePath

from ..errors import InputError, notice
from . import columns, tables
from .columns import Column
from .corpus import Labelled
from .files import read_text
from .labels import tidy_labels
from .layout import find_table, header_and_body, trimmed, unfenced
from .limits import check_first
from .tables import Row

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
    content = unfenced(read_text(path, encoding))
    try:
        given = [text_column, label_column]
        rows = find_table(content, Path(path).suffix.lower(), given)
        if rows is None:
            label_last = _label_is_last(content, text_column, label_column)
            rows = trimmed(tables.spaced_rows(content, cut_last=label_last))
            if given == [None, None]:
                label_column = 2 if label_last else 1
                if label_last:
                    notice(f"{path}: each line's last word was read as its label. If not, give --label-column 1.")
        names, rows = header_and_body(rows, header, given, path)
        table = [list(column) for column in zip(*(row.cells for row in rows))]
        text_at, label_at = columns.choose(table, names, text_column, label_column)
        if len(table) > 2 and None in given and not _are_named(names, text_at, label_at):
            notice(f"{path}: column {text_at + 1} was read as the text, and column {label_at + 1} as the label.")
        texts, labels = _examples(_without_total(rows, label_at, path)[:limit], text_at, label_at, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Labelled(texts, tidy_labels(labels, path), tokens, lowercase)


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
