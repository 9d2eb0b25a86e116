"""The tour's text: the language reference that every Python carries, or as much of a user's file as fits a minute."""

import re
from pathlib import Path

from ... import Corpus, read
from ...errors import notice
from ...text.files import read_text
from ...text.prose import paragraphs, sentences

MOST_TOKENS = 30_000
LONGEST_SEQUENCE = 100  # so that a text on one line still has parts to hold out

_PROSE = re.compile(r"[A-Z].*[.:]\)?")  # not a heading, a table, a list, a grammar rule or an example
_CODE_MARKS = re.compile(r'["*“”]|\(\)|\b_+|_+\b| \[\d\]')  # around the names of code; a footnote's number
_ENGLISH = re.compile(r"[A-Z][\w’,;:()-]*( [\w’,;:()-]+){3,}[.:]")


def language_reference() -> Corpus:
    """The sentences of its prose paragraphs, each once: topics overlap, and a repeat could reach the test text."""
    from pydoc_data.topics import topics  # large, and only needed here

    prose = (block for topic in topics.values() for block in paragraphs(topic) if _PROSE.fullmatch(block))
    found = (sentence for block in prose for sentence in sentences(_CODE_MARKS.sub("", block)))
    english = list(dict.fromkeys(filter(_ENGLISH.fullmatch, found)))
    return _beginning(Corpus(english, lowercase=True))


def users_text(path: Path, tokens: str | None, by: str | None, column: str | None, encoding: str | None) -> Corpus:
    """Unless told otherwise, prose is read by sentence and the rest by line, and a list of words by character."""
    start = read_text(path, encoding)[:100_000]
    lines = sum(bool(line.strip()) for line in start.split("\n"))
    is_list = len(start.split()) < 1.1 * lines and len(start) < 20 * lines
    is_prose = not is_list and len(re.findall("[.!?。।]", start)) > lines / 5
    tokens, by = tokens or ("chars" if is_list else "words"), by or ("sentence" if is_prose else "line")

    whole = read(path, tokens, lowercase=True, by=by, text_column=column, limit=MOST_TOKENS + 1, encoding=encoding)
    if count_tokens(whole) > MOST_TOKENS:
        notice(f"To stay quick, the tour reads the first {MOST_TOKENS:,} tokens of {path}. `minigrad train` reads all.")
    return _beginning(whole)


def count_tokens(text: Corpus) -> int:
    return sum(map(len, text.sequences))


def _beginning(text: Corpus) -> Corpus:
    """Its first MOST_TOKENS tokens, with long sequences cut up."""
    pieces, room = [], MOST_TOKENS
    for sequence in text.sequences:
        kept = sequence[:room]
        pieces += [kept[at : at + LONGEST_SEQUENCE] for at in range(0, len(kept), LONGEST_SEQUENCE)]
        room -= len(kept)
    return Corpus(map(text.tokenizer.join, pieces), text.tokenizer.tokens, text.tokenizer.lowercase)
