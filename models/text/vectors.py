"""Word vectors as text: a token and its numbers on each line (GloVe), after a line of sizes (word2vec)."""

import io
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minigrad.files import FilePath

from ..errors import InputError, notice
from . import limits
from .files import encoding_of, opened

# Other programs cut a line at any space, so a token's spaces are written as <U+0020>.
# Text that already looks like such a code has its "<" coded, and so comes back unchanged.
_NEEDS_CODE = re.compile(r"[\s\x00-\x1f]|<(?=U\+[0-9A-F]{4}>)")
_CODE = re.compile(r"<U\+([0-9A-F]{4})>")
_SIZES = re.compile(r"(\d{1,18})[ \t]+(\d{1,18})")
_LONGEST_LINE = 50 * limits.VECTOR_WIDTH


def write_vectors(path: FilePath, tokens: Sequence[str], vectors: ArrayLike) -> None:
    """Write one row of `vectors` for each token, in word2vec's text format."""
    matrix = np.asarray(vectors, dtype=np.float32)
    if matrix.ndim != 2 or len(matrix) != len(tokens):
        raise InputError(f"{len(tokens)} tokens need a matrix with as many rows; got shape {matrix.shape}.")
    try:
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            print(*matrix.shape, file=file)
            for token, row in zip(tokens, matrix):
                print(_NEEDS_CODE.sub(lambda match: f"<U+{ord(match[0]):04X}>", token), *row, file=file)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def read_vectors(path: FilePath, *, only: Container[str] | None = None) -> dict[str, NDArray[np.float32]]:
    """The vectors of a word2vec, fastText or GloVe text file, by token: all, or those `only` holds."""
    lines = _lines(path)
    opening = list(islice(lines, 2))
    promised, width = _sizes([line for _, line in opening], path)
    limits.check_limit(f"A vector of {path}", width, limits.VECTOR_WIDTH, "numbers", "Use narrower ones.")
    advice = "Read a part of it, with only=."
    if promised and only is None:
        limits.check_limit(str(path), promised * width, limits.VECTOR_NUMBERS, "numbers", advice)

    vectors: dict[str, NDArray[np.float32]] = {}
    rows = 0
    for number, line in chain(opening if promised is None else opening[1:], lines):
        rows += 1
        token, numbers = _token_and_numbers(line, width, f"{path}, line {number}")
        if token not in vectors and (only is None or token in only):  # of two rows, the first counts
            limits.check_limit(str(path), (len(vectors) + 1) * width, limits.VECTOR_NUMBERS, "numbers", advice)
            vectors[token] = _vector(numbers, f"{path}, line {number}")
    if promised not in (None, rows):
        notice(f"{path} announces {promised:,} vectors but holds {rows:,}. It may have been cut short.")
    return vectors


def vector_width(path: FilePath) -> int:
    return _sizes([line for _, line in islice(_lines(path), 2)], path)[1]


def _lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, one at a time, since published files run to gigabytes."""
    with opened(path, limits.VECTOR_FILE_BYTES) as file:
        start = file.peek()
        while len(start) >= 4096 and start[-1] > 127:  # not in the middle of a character
            start = start[:-4]
        with io.TextIOWrapper(file, encoding_of(start), errors="replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
                if "\0" in line:
                    raise InputError(f"{path} is a binary file. Give the vectors as text (.vec or .txt).")
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path}, line {number}: over the limit of {_LONGEST_LINE:,} characters.")
                if line := line.strip(" \t\n\x1a\ufeff"):
                    yield number, line


def _sizes(opening: list[str], path: FilePath) -> tuple[int | None, int]:
    """(The number of vectors, if a first line announces it; their width)."""
    if not opening:
        raise InputError(f"{path} is empty. Give a word2vec or GloVe text file.")
    width = len(_fields(opening[0])) - 1
    sizes = _SIZES.fullmatch(opening[0])
    # "7 3" is a header unless the next line shows vectors of one number, which makes it the word 7.
    if sizes and (int(sizes[2]) == 1 or len(_fields(opening[-1])) != 2 or len(opening) == 1):
        return int(sizes[1]), int(sizes[2])
    if width < 1:
        raise InputError(f"{path} does not start with a token and its numbers, separated by spaces.")
    return None, width


def _fields(line: str) -> list[str]:
    return [field for field in line.replace("\t", " ").split(" ") if field]  # a no-break space is no gap


def _token_and_numbers(line: str, width: int, place: str) -> tuple[str, list[str]]:
    fields = _fields(line)
    words, numbers = fields[: len(fields) - width], fields[-width:]
    # A few published tokens hold spaces (". . ."), but a number there means that the row is too long.
    if len(fields) <= width or (len(words) > 1 and re.fullmatch(r"[-+]?\d[-+.,\deE]*", words[-1])):
        raise InputError(f"{place}: expected a token and {width} numbers, but found {len(fields) - 1}.")
    token = _CODE.sub(lambda match: chr(int(match[1], 16)), " ".join(words))
    return unicodedata.normalize("NFC", token), numbers


def _vector(numbers: list[str], place: str) -> NDArray[np.float32]:
    try:
        vector = np.array(numbers, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:80]}. A line is a token, then numbers such as -0.25.") from None
    if not (abs(vector) <= np.finfo(np.float32).max).all():
        raise InputError(f"{place}: a number is NaN, infinite or too large for float32.")
    return vector.astype(np.float32)
