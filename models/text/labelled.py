"""Reading labelled texts. What cannot be worked out safely is an error that names the flag to give."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

from minigrad.files import FilePath, expanded

from ..errors import InputError, notice
from . import limits
from .columns import LABEL_NAMES, TEXT_NAMES, Column, Table, are_labels, are_numbers
from .corpus import Labelled
from .files import read_text
from .limits import check_first, check_limit
from .rows import halved_rows
from .tables import as_table, find_table, unfenced

Examples = tuple[list[str], list[str]]  # the texts up to the limit, and all the labels

HANDFUL = 10  # among so few examples, labels need not repeat

_NUMBER = re.compile(r"-?(\d{1,15}([.,]0{1,2})?|\d(\.\d+)?[eE][-+]\d\d)")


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
    """A file of texts with their labels, or a folder with a folder of files for each label.

    The separator, header and columns are detected. A column is given by its name in the header or by its
    number, from 1. `header` says whether there is one. `limit` keeps only that many examples, from the start.
    """
    check_first(limit)
    if os.path.isdir(expanded(path)):
        if (text_column, label_column, header) != (None, None, None):
            raise InputError(f"{path} is a folder, so it has no columns and no header.")
        texts, labels = _from_folders(expanded(path), limit, encoding)
    else:
        content = unfenced(read_text(path, encoding))
        try:
            texts, labels = _from_table(content, path, [text_column, label_column], header, limit)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if len(set(labels[:limit])) == 1 < len(set(labels)):
        notice(f"{path}: --limit {limit} leaves only the label {labels[0]!r}. Shuffle the examples, or raise it.")
    examples = Labelled(texts, _tidy(labels[:limit], path), tokens, lowercase)
    examples.remember(header, text_column=text_column, label_column=label_column)
    return examples


def _from_folders(folder: Path, limit: int | None, encoding: str | None) -> Examples:
    """A folder for each label, and in it a file for each text."""
    files = sorted(folder.glob("[!._]*/[!.]*"))  # not what is hidden, nor __MACOSX
    if not files or not all(file.is_file() for file in files):
        raise InputError(f"{folder} is a folder. Name a file, or a folder with one for each label, as in pos/1.txt.")
    size = sum(file.stat().st_size for file in files[:limit])
    check_limit(str(folder), size, limits.FILE_BYTES, "bytes", "Use a part of it.")
    texts = [" ".join(read_text(file, encoding).split()) for file in files[:limit]]
    return texts, [file.parent.name for file in files]


def _from_table(content: str, path: FilePath, given: list[Column], header: bool | None, limit: int | None) -> Examples:
    table = find_table(content, path, header, given)
    if table is None:
        guessing = given == [None, None]
        label_last = _label_is_last(content, path) if guessing else _says_last(*given)
        table = as_table(halved_rows(content, None, label_last), path, header, given)
        if guessing:
            given = [None, 1 + label_last]
            _mind_prose(table.columns[not label_last], table.columns[label_last], path)
    text_at, label_at = table.choose(*given)
    named = {table.name(text_at), table.name(label_at)} <= TEXT_NAMES | LABEL_NAMES
    if table.width() > 2 and None in given and not named:
        notice(f"{path}: column {text_at + 1} was read as the text, and column {label_at + 1} as the label.")
    return _examples(table, text_at, label_at, limit, path)


def _mind_prose(texts: list[str], labels: list[str], path: FilePath) -> None:
    """Lines that all start with "the" or "a" look labelled, but such words occur further on too."""
    words = {label.casefold() for label in labels if not label.startswith("__label__")}
    inside = [found for text in texts if (found := words.intersection(text.casefold().split()))]
    if len(inside) > len(texts) / 20:
        notice(
            f"{path}: the labels {sorted(set().union(*inside))[:6]} also occur inside the texts, so the file may be "
            "plain prose. If it is labelled, say so with --label-column."
        )


def _says_last(text_column: Column, label_column: Column) -> bool:
    return str(label_column) == "2" or str(text_column) == "1"


def _label_is_last(content: str, path: FilePath) -> bool:
    """In lines with only spaces, the label is the first word unless it plainly is the last."""
    starts, ends = ([row.cells[last] for row in halved_rows(content, None, last)] for last in (False, True))
    if not ends or 2 * sum(map(bool, ends)) > len(ends):
        at_end = (are_labels(ends) or are_numbers(ends)) and len(set(ends)) > 1
        if at_end and not are_labels(starts):
            notice(f"{path}: each line's last word was read as its label. If not, give --label-column 1.")
            return True
        if at_end and len(set(ends)) < len(set(starts)) and not are_numbers(starts):
            raise InputError(
                f"the label could be each line's first word ({starts[-1]!r}) or its last ({ends[-1]!r}). "
                "Say which with --label-column 1 or --label-column 2."
            )
        if are_labels(starts) or are_numbers(starts) or len(starts) <= HANDFUL:
            return False
    raise InputError(
        "no labels were found. Give CSV or TSV, or lines of a label, a space and the text. "
        "If each line does start with its label, say so with --label-column 1."
    )


def _examples(table: Table, text_at: int, label_at: int, limit: int | None, path: FilePath) -> Examples:
    texts, labels = table.texts(text_at, path), table.cells(label_at)
    says_total = any(column[-1].casefold().rstrip("s:") == "total" for column in table.columns)
    if says_total and len(labels) > 1 and labels[-1] not in labels[:-1]:
        notice(f"{path}: line {table.lines[-1]} was read as a total, and left out.")
        texts, labels = texts[:-1], labels[:-1]
    texts = texts[:limit]
    for line, text, label in zip(table.lines, texts, labels):
        if label.startswith("__label__") and "__label__" in label[1:] + text:
            raise InputError(f"line {line} has two labels. A classifier takes one for each text.")
    if "" in labels[:limit]:
        raise InputError(f"line {table.lines[labels.index('')]} has no label. Give it one, or delete the line.")
    if not any(texts):
        raise InputError(f"column {text_at + 1} should hold the texts, but it is empty.")
    if empty := texts.count(""):
        first = table.lines[texts.index("")]
        notice(f"{path}: {empty:,} example(s) have a label but no text, the first on line {first}.")
    return texts, labels


def _tidy(labels: list[str], path: FilePath) -> list[str]:
    """Without fastText's prefix or a colon, and with 1.0 as 1. Labels that look like mistakes are pointed out."""
    colon = ":" if all(label.endswith(":") and len(label) > 1 for label in labels) else ""
    spelling = {label: label.removeprefix("__label__").removesuffix(colon) for label in labels}
    if all(map(_NUMBER.fullmatch, spelling.values())):
        spelling = {label: _whole(number) for label, number in spelling.items()}
    labels = [spelling[label] for label in labels]

    counts = Counter(labels)
    likeness = {label: unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in counts}
    likenesses = Counter(likeness.values())
    if alike := sorted(label for label in counts if likenesses[likeness[label]] > 1):
        notice(f"{path}: the labels {alike[:6]} differ only in letter case or form, yet are separate classes.")
    once = [label for label, count in counts.items() if count == 1]
    if once and len(labels) >= 5 * len(counts):
        notice(f"{path}: each of the labels {once[:6]} occurs only once. Check that they are meant.")
    return labels


def _whole(number: str) -> str:
    value = float(number.replace(",", "."))
    is_code = number.isascii() and number.isdigit()  # such as 007
    return str(int(value)) if value.is_integer() and not is_code else number
