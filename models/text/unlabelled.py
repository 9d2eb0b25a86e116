"""The texts of a table without its other columns, to train a language model on or to ask a model about."""

from pathlib import Path

from minigrad.files import FilePath

from ..errors import InputError, notice
from . import columns, tables
from .columns import Column
from .layout import find_table, header_and_body, named_header, trimmed, unfenced

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")


def column_of_texts(content: str, path: FilePath, text_column: Column, header: bool | None) -> list[str] | None:
    """The column given, or that which a table's header calls the text. None if the file is plain text."""
    suffix = Path(path).suffix.lower()
    if not content.strip() or (text_column is None and suffix not in SUFFIXES):
        return None
    try:
        texts = _column(unfenced(content), suffix, text_column, header, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if texts is None:
        notice(f"{path} has no column called text, so its lines were read whole. To read one, give --text-column.")
    return texts


def _column(content: str, suffix: str, text_column: Column, header: bool | None, path: FilePath) -> list[str] | None:
    first = columns.plain_name(content.lstrip().partition("\n")[0].strip('" '))
    wanted = {columns.plain_name(str(text_column))} if columns.is_name(text_column) else columns.TEXT_NAMES
    if first in wanted and header is not False:  # the only column, whose commas separate nothing
        return [" ".join(row.cells) for row in trimmed(tables.separated_rows(content, "\t"))[1:]]

    given = [text_column]
    rows = find_table(content, suffix, given)
    if rows and all(len(row.cells) == 1 for row in rows):  # JSON objects with one key
        return [row.cells[0] for row in rows[1:]]
    if text_column is None and (rows is None or header is False or named_header(rows, given) is None):
        return None
    rows = rows or trimmed(tables.spaced_rows(content, cut_last=str(text_column) == "1"))
    names, rows = header_and_body(rows, header, given, path)
    at = columns.choose_text(names, len(rows[0].cells), text_column)
    return None if at is None else [row.cells[at] for row in rows]
