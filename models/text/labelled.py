"""Reading labelled texts. What cannot be worked out safely is an error that names the flag to give."""

import os
import re
from collections import Counter
from pathlib import Path
from unicodedata import normalize

from minigrad.files import FilePath, expanded

from ..errors import InputError, notice
from . import limits
from .columns import LABEL_NAMES, TEXT_NAMES, Column, are_labels, are_numbers
from .corpus import Labelled
from .files import read_text
from .limits import check_first, check_limit
from .tables import find_table, spaced_table, unwrapped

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

    The separator, header and columns are detected, also in a table from R whose header leaves out the row names.
    Without usual names in the header (text, sentence, review; label, class, sentiment), the labels are the column
    with a few repeating values, and the texts the one with words. A column is given by its name or by its number,
    from 1. `header` says whether there is one. `limit` keeps only that many examples, from the start.

    Empty rows, a repeated header, a title and a last row called Total are skipped. An empty text, or a label that
    occurs once, is kept with a notice. The labels 1 and 1.0 are one class. Pos beside pos is an error, and so is a
    row with no label or too many cells.
    """
    check_first(limit)
    if os.path.isdir(expanded(path)):
        if (text_column, label_column, header) != (None, None, None):
            raise InputError(f"{path} is a folder, so it has no columns and no header.")
        texts, labels = _from_folders(expanded(path), limit, encoding)
    else:
        content = unwrapped(read_text(path, encoding))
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
        table = spaced_table(content, path, header, given)
        if given == [None, None]:
            given = [None, _label_column(table.columns[0], table.columns[1], path)]
            table = spaced_table(content, path, header, given)
    text_at, label_at = table.choose(*given)
    named = {table.names[text_at], table.names[label_at]} <= TEXT_NAMES | LABEL_NAMES
    if len(table.filled()) > 2 and None in given and not named:
        notice(f"{path}: column {text_at + 1} was read as the text, and column {label_at + 1} as the label.")

    texts, labels = table.texts(text_at, path), table.columns[label_at]
    says_total = any(column[-1].casefold().rstrip("s:") == "total" for column in table.columns)
    if says_total and len(labels) > 1 and labels[-1] not in labels[:-1]:
        notice(f"{path}: line {table.lines[-1]} was read as a total, and left out.")
        texts, labels = texts[:-1], labels[:-1]
    texts = texts[:limit]
    for line, text, label in zip(table.lines, texts, labels):
        if not label:
            raise InputError(f"line {line} has no label. Give it one, or delete the line.")
        if label.startswith("__label__") and "__label__" in label[1:] + text:
            raise InputError(f"line {line} has two labels. A classifier takes one for each text.")
    if empty := [line for line, text in zip(table.lines, texts) if not text]:
        notice(f"{path}: {len(empty):,} example(s) have a label but no text, the first on line {empty[0]}.")
    return texts, labels


def _label_column(labels: list[str], texts: list[str], path: FilePath) -> int:
    """1 or 2. Any lines can be cut after their first word, so look for signs that this word is no label."""
    ends = [text.rpartition(" ")[2] for text in texts]
    last_will_do = (are_labels(ends) or are_numbers(ends)) and len(set(ends)) > 1
    if last_will_do and not are_labels(labels) and 2 * texts.count("") < len(texts):
        notice(f"{path}: each line's last word was read as its label. If not, give --label-column 1.")
        return 2
    sure = (not last_will_do or len(set(labels)) <= len(set(ends))) if are_labels(labels) else len(labels) <= HANDFUL
    if not (sure or are_numbers(labels)) or 2 * texts.count("") >= len(texts):
        raise InputError(
            "no labels were found. Give CSV or TSV. If the label is the first word of each line or its last, "
            "say which with --label-column 1 or --label-column 2."
        )
    words = {label.casefold() for label in labels if not label.startswith("__label__")}
    inside = [found for text in texts if (found := words.intersection(text.casefold().split()))]
    if len(inside) > len(texts) / 20:  # as when all lines start with "the" or "a"
        raise InputError(
            f"the labels {sorted(set().union(*inside))[:6]} also occur inside the texts, so the file may be "
            "plain prose. If it is labelled, say so with --label-column 1."
        )
    return 1


def _tidy(labels: list[str], path: FilePath) -> list[str]:
    """Without fastText's prefix or a colon, and with 1.0 as 1. Labels that look like mistakes are pointed out."""
    colon = ":" if all(label.endswith(":") and len(label) > 1 for label in labels) else ""
    spelling = {label: normalize("NFC", label).removeprefix("__label__").removesuffix(colon) for label in labels}
    if all(map(_NUMBER.fullmatch, spelling.values())):
        spelling = {label: _whole(number) for label, number in spelling.items()}
    labels = [spelling[label] for label in labels]

    counts = Counter(labels)
    likeness = {label: normalize("NFKC", label).casefold().rstrip(".") for label in counts}
    likenesses = Counter(likeness.values())
    if alike := sorted(label for label in counts if likenesses[likeness[label]] > 1):
        raise InputError(f"{path}: the labels {alike[:6]} differ only in case or form. Spell each class in one way.")
    once = [label for label, count in counts.items() if count == 1]
    if once and len(labels) >= 5 * len(counts):
        notice(f"{path}: each of the labels {once[:6]} occurs only once. Check that they are meant.")
    return labels


def _whole(number: str) -> str:
    value = float(number.replace(",", "."))
    is_code = number.isascii() and number.isdigit()  # such as 007
    return str(int(value)) if value.is_integer() and not is_code else number
