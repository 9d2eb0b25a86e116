"""Reading a text file as a corpus: by line, or, for hard-wrapped prose, by sentence or paragraph."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from minigrad.files import FilePath

from ..errors import InputError, check_choice, notice
from .columns import TEXT_NAMES, Column, are_labels, is_name, plain_name
from .corpus import Corpus
from .files import read_text
from .limits import check_first
from .rows import all_rows
from .tables import SPACED_BY_R, find_table, spaced_table, unwrapped

UNITS = ("line", "sentence", "paragraph")
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl")

_ABBREVIATIONS = r"Mr Mrs Ms Dr Prof St Mt Jr Sr Fig vs cf e\.g i\.e [A-HJ-Z]".split()  # noqa: SIM905
_SENTENCE_END = re.compile(
    "(?=[.!?…])"
    + "".join(rf"(?<!\b{abbreviation}(?=\.))" for abbreviation in _ABBREVIATIONS)
    + r"""
      (?<![.!?…]) [.!?…]++ ["'”’»)\]_*]*+    # a stop with its closing quotes,
      (?! \ </s> )
      (?= \ ["'“‘«(\[_*¿¡]*+ (?P<next>.) )   # and the first letter after it
    | [।॥。！？؟]++ [”’」』]*+
    """,
    re.VERBOSE,
)
_COLUMN_BREAK = re.compile(r'\t|\| *\w|^\{ *"|^__label__')
_LABEL_FIRST = re.compile(r"^(-?\d\d? |\w+[,;])(?=[^\d\s])")
_LABEL_LAST = re.compile(r"[,;]\w+$")
_GUTENBERG_BOOK = re.compile(r"^\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG.*$", re.MULTILINE)
_GUTENBERG_LICENCE = re.compile(r"^\*\*\* ?END OF TH(?:E|IS) PROJECT GUTENBERG", re.MULTILINE)


def read(
    path: FilePath,
    tokens: str = "words",
    lowercase: bool = False,
    *,
    by: str = "line",
    text_column: Column = None,
    header: bool | None = None,
    limit: int | None = None,
    encoding: str | None = None,
) -> Corpus:
    """A text file, with one sequence for each non-empty line, or `by` "sentence" or "paragraph".

    `limit` keeps only that many sequences, from the start. The encoding is detected unless it is given.
    Of a table only `text_column` is read, or the column that its header calls the text; "all" reads whole lines.
    By sentence or paragraph, Project Gutenberg's header and licence are left out.
    """
    check_first(limit)
    kept = list(islice(filter(None, read_texts(path, by, text_column, header, encoding)), limit))
    if not kept:
        raise InputError(f"{path} is empty. Give a file with at least one line of text.")
    corpus = Corpus(kept, tokens, lowercase)
    corpus.remember(header, text_column=text_column, by=None if by == "line" else by)
    if tokens != "chars" and len(corpus) >= 20 and sum(map(len, corpus.sequences)) < 1.1 * len(corpus):
        notice(f"Nearly every line of {path} is a single word. To model its letters, give --tokens chars.")
    return corpus


def read_texts(
    path: FilePath,
    by: str = "line",
    text_column: Column = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> Iterable[str]:
    """The texts of a file. By line there is one for each line or row, so some may be empty."""
    check_choice("by", by, UNITS)
    text = read_text(path, encoding).rstrip(" \n")
    try:
        cells = _column_of_texts(unwrapped(text), path, text_column, header)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if by != "line":
        book = _without_gutenberg_frame(text, path) if cells is None else "\n\n".join(cells)
        return (part for whole in paragraphs(book) for part in (sentences(whole) if by == "sentence" else [whole]))
    if cells is None and _is_hard_wrapped(text):
        notice(
            f"{path} looks like hard-wrapped prose, and each line was read as a sequence of its own. "
            "To join the lines, read it --by sentence or --by paragraph."
        )
    return map(str.strip, text.split("\n") if cells is None else cells)


def paragraphs(text: str) -> Iterator[str]:
    """The runs of lines between empty lines, each unwrapped into one line."""
    for block in re.split(r"\n\s*\n", text):
        if words := block.split():
            yield " ".join(words)


def sentences(paragraph: str) -> Iterator[str]:
    # In text without capitals, a small letter after a stop is no sign that the sentence goes on.
    guide = paragraph if not paragraph.islower() else re.sub(r"(?<=[.!?] )[^\W_]", "I", paragraph)
    start = 0
    for end in _SENTENCE_END.finditer(guide):
        if not (end["next"] or "").islower():  # or the sentence goes on: "Oh!" she said
            yield paragraph[start : end.end()].strip()
            start = end.end()
    if rest := paragraph[start:].strip():
        yield rest


def has_columns(text: str) -> bool:
    """Whether nearly every line is JSON, has a tab or a bar, or starts or ends with one of a few labels."""
    lines = [line for line in map(str.strip, text[:100_000].split("\n")[:100]) if line]
    for pattern in _COLUMN_BREAK, _LABEL_FIRST, _LABEL_LAST:
        found = [match[0] for line in lines if (match := pattern.search(line))]
        if lines and len(found) >= 0.9 * len(lines) and (pattern is _COLUMN_BREAK or are_labels(found)):
            return True
    return bool(SPACED_BY_R.match(text))


def _column_of_texts(content: str, path: FilePath, column: Column, header: bool | None) -> list[str] | None:
    """The column given, or that which the header calls the text. None if the file is no table."""
    has_labels = has_columns(content)
    is_table = has_labels or column is not None or Path(path).suffix.lower() in TABLE_SUFFIXES
    if not is_table or column == "all" or not content.strip():
        return None
    first = plain_name(content.lstrip().partition("\n")[0].strip('" '))
    is_named = header is not False and first in ({plain_name(column)} if is_name(column) else TEXT_NAMES)
    if is_named and not re.match(r'.*\n"?1"?[\t,; ]"', content):  # one column, without R's row names: commas are text
        return [" ".join(" ".join(row.cells).split()) for row in all_rows(content.lstrip(), "\t")][1:]
    table = find_table(content, path, header, [column])
    if table is None and column is not None:
        table = spaced_table(content, path, header, [column])
    if table and (at := 0 if len(table.columns) == 1 else table.find(column, "text", TEXT_NAMES)) is not None:
        return table.texts(at, path)
    if table or has_labels or len(re.findall(r"(?m)^.*[,;|]\S", content)) > content.count("\n") / 2:
        raise InputError(
            "it seems to have labels or other columns, and none is called text. Give the texts' column, "
            "such as --text-column 2, or --text-column all to read whole lines."
        )
    notice(f"{path} has no column called text, so every line was read as a text, the first one too.")
    return None


def _is_hard_wrapped(text: str) -> bool:
    """Whether many lines stop near one right margin, in the middle of a sentence."""
    lines = [line.rstrip() for line in text[:100_000].split("\n") if line.strip()]
    if len(lines) < 20 or not re.search(r"[.!?] +[A-Z]", text[:100_000]):
        return False
    margin = sorted(map(len, lines))[len(lines) * 95 // 100]
    broken = sum(margin - 12 <= len(line) <= margin and line[-1] not in ".!?" for line in lines)
    return 50 <= margin <= 130 and broken > 0.4 * len(lines)


def _without_gutenberg_frame(text: str, path: FilePath) -> str:
    start, end = _GUTENBERG_BOOK.search(text), _GUTENBERG_LICENCE.search(text)
    if not (start and end):
        return text
    notice(f"Project Gutenberg's header and licence were left out of {path}.")
    return text[start.end() : end.start()]
