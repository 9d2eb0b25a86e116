"""Finding the table in a file: its separator, its header, and a title above it."""

import re
from collections import Counter
from pathlib import Path

from minigrad.files import FilePath

from ..errors import InputError, notice
from .columns import LABEL_NAMES, TEXT_NAMES, Column, Table, are_labels, are_numbers, is_name, plain_name
from .json_tables import json_table
from .rows import Row, halved_rows, rejoined, separated_rows, usual_width

SEPARATORS = "\t,;|"
SPACED_BY_R = re.compile(r'("[\w.]+" )*"[\w.]+"\n"[^"\n]*" ["\d]')  # what write.table writes unless told otherwise
ROW_NAMES = "row index"  # the name that we give to a first column which the header leaves out
TITLE_ROWS = 10  # how far down a header is looked for
USUAL_NAMES = TEXT_NAMES | LABEL_NAMES | {"id", "name", "title", "content", "body", "phrase", "rating", "score"}
USUAL_NAMES |= {"topic", "intent", "v1", "v2", "column1", "column2"}


def unwrapped(content: str) -> str:
    """Without a Markdown fence around the table, or Excel's line that names the separator."""
    return re.sub(r"(?m)^(```\w*|sep=.)$", "", content) if re.match(r"\s*(```|sep=)", content) else content


def find_table(content: str, path: FilePath, header: bool | None, given: list[Column]) -> Table | None:
    """JSON, or a table. Its separator is one that gives a header; else a column of labels; else it is `tight`."""
    suffix = Path(path).suffix.lower()
    if suffix in (".json", ".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', content):
        return json_table(content, given)
    readings: dict[tuple[bool, bool], list[Row]] = {}
    for separator in " " if SPACED_BY_R.match(content) else SEPARATORS:
        if not (rows := _cut(content, separator, given)):
            continue
        if _named_header(rows, given) is not None:
            return _as_table(rows, path, header, given)
        labelled = any(map(are_labels, zip(*(row.cells for row in rows if len(row.cells) > 1))))
        tight = len(re.findall(f"(?m)^.*[{separator}][^ ]", content + "\n")) >= len(rows)  # unlike a sentence's comma
        if labelled or tight or separator == "\t" or suffix == ".csv":
            readings.setdefault((labelled, tight), rows)
    if not readings or given == [None]:  # in a table without labels, only a name can point to the texts
        return None
    return _as_table(readings[max(readings)], path, header, given)


def _cut(content: str, separator: str, given: list[Column]) -> list[Row]:
    """No rows if most lack the separator. A table without a steady width has two columns, and unquoted texts."""
    rows = separated_rows(content, separator) if separator in content else []
    _name_the_row_names(rows, content, separator)
    widths = [len(row.cells) for row in rows if len(row.cells) > 1]
    if 2 * len(widths) <= len(rows):
        return []
    header = _named_header(rows, given)
    width = usual_width(rows) if header is None else len(rows[header].cells)
    steady = header is not None or widths.count(width) > 0.7 * len(widths)
    return rows if max(widths) == 2 or (width > 2 and steady) else rejoined(rows, content, separator)


def _name_the_row_names(rows: list[Row], content: str, separator: str) -> None:
    """Complete a header that is one cell short, as R's write.table leaves it above rows that begin with their names."""
    width = usual_width(rows)
    at = max((at for at, row in enumerate(rows) if len(row.cells) != width), default=TITLE_ROWS)
    if at >= min(TITLE_ROWS, len(rows) - 1):
        return
    header, below = rows[at].cells, [row.cells for row in rows[at + 1 :]]
    is_header = _are_names(header) and (len(header) > 1 or plain_name(header[0]) in TEXT_NAMES)  # and no title
    are_row_names = len({cells[0] for cells in below}) == len(below) and any(cells[-1] for cells in below)
    in_a_sentence = separator in ",;" and f"{separator} " in re.sub('"[^"]*"', "", content)
    if len(header) == width - 1 and is_header and are_row_names and not in_a_sentence:
        header.insert(0, ROW_NAMES)


def spaced_table(content: str, path: FilePath, header: bool | None, given: list[Column]) -> Table:
    """Lines of a label, a space and the text; or the other way round, if the columns' numbers say so."""
    label_last = any(str(column) == number for column, number in zip(given, "12"))
    return _as_table(halved_rows(content, None, label_last), path, header, given)


def _as_table(rows: list[Row], path: FilePath, header: bool | None, given: list[Column]) -> Table:
    """The rows by column, below their header if there is one. A title above them is left out."""
    if not rows:
        raise InputError("the file is empty. Give one example a line.")
    if header is not False and (start := _named_header(rows, given)) is not None:
        header = True
    elif wanted := [str(column) for column in given if is_name(column)]:
        found = ", ".join(repr(cell[:30]) for cell in rows[0].cells)
        raise InputError(f"no header has a column {' and a column '.join(wanted)}. The first row is {found}.")
    else:
        start = next((at for at in range(len(rows))[:TITLE_ROWS] if not _is_title(*rows[at : at + 1000])), 0)
        if header is None and len(rows) > start + 2 and _stands_out(*rows[start:]):
            notice(f"{path}: line {rows[start].line} was read as a header. If it is not, give --no-header.")
            header = True
    if start:
        notice(f"{path}: what stands above line {rows[start].line} was read as a title, and left out.")
    names = rows[start].cells if header else [""] * usual_width(rows[start:])
    body = [row for row in rows[start:] if row.cells != names]  # files joined end to end repeat the header
    if not body:
        raise InputError("there is a header but no example.")
    for line, cells, _ in body:
        if any(cells[len(names) :]) or (len(cells) < len(names) and not header):
            raise InputError(
                f"line {line} has {len(cells)} cell(s) where the table has {len(names)}. "
                'Give each row every column, and put a text that holds the separator in "quotes".'
            )
    columns = [[cells[at] if at < len(cells) else "" for _, cells, _ in body] for at in range(len(names))]
    return Table(list(map(plain_name, names)), [row.line for row in body], columns)


def _named_header(rows: list[Row], given: list[Column]) -> int | None:
    """The position of the row that has the names that the user gave, or else usual ones."""
    wanted = {plain_name(column) for column in given if is_name(column)}
    for at, row in enumerate(rows[:TITLE_ROWS]):
        names = set(map(plain_name, row.cells)) - {""}
        # One usual name may be an example: "review" can be a label, and "class" a word to classify.
        plainly = ROW_NAMES in names or names <= USUAL_NAMES or (names & TEXT_NAMES and names & LABEL_NAMES)
        usual = plainly or (names & USUAL_NAMES and _stands_out(*rows[at : at + 1000]))
        if sum(map(bool, row.cells)) > 1 and (wanted <= names if wanted else usual):
            return at
    return None


def _are_names(cells: list[str]) -> bool:
    return not any(len(cell.split()) > 3 or cell.endswith(tuple(".!?,")) or are_numbers([cell]) for cell in cells)


def _stands_out(row: Row, *below: Row) -> bool:
    """Whether a row has only short names, one of them above numbers or above labels that all repeat."""
    if not _are_names(row.cells):
        return False
    for cell, column in zip(row.cells, zip(*(other.cells for other in below))):
        counts = Counter(column)
        classes = are_labels(column) and len(counts) > 1 and min(counts.values()) > 1
        if cell and cell not in counts and (classes or are_numbers(column) or plain_name(cell) in LABEL_NAMES):
            return True
    return False


def _is_title(row: Row, *below: Row) -> bool:
    """A title is a single cell, or it stands apart and is neither a header nor like the rows below."""
    apart = len(below) > 2 and row.line + row.breaks + 1 < below[0].line == below[1].line - 1
    if sum(map(bool, row.cells)) == 1:
        return bool(below) and (apart or len(row.cells) == 1 or _stands_out(*below))
    columns = zip(row.cells, zip(*(other.cells for other in below)))
    return apart and not _stands_out(row, *below) and any(are_labels(c) and cell not in c for cell, c in columns)
