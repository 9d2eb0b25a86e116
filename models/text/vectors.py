"""Word vectors: a token and its numbers on each line (GloVe), after a line of sizes (word2vec), as text or binary."""

import io
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from itertools import chain, count, islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minigrad.files import FilePath, expanded, replacing

from ..errors import InputError, notice, write_errors
from . import limits
from .files import UNICODE, encoding_of, opened

# Other programs cut a line at any space, so a token's spaces are written as <U+0020>.
# Text that already looks like such a code has its "<" coded, and so comes back unchanged.
_NEEDS_CODE = re.compile(r"[\s\x00-\x1f\ufffd]|<(?=U\+[0-9A-F]{4}>)")
_CODE = re.compile(r"<U\+([0-9A-F]{4})>")
_SIZES = re.compile(r"(\d{1,18})[ \t]+(\d{1,18})")
_GAPS = " \t"
_LONGEST_LINE = 50 * limits.VECTOR_WIDTH

Vector = NDArray[np.float32]
Rows = Iterator[tuple[str, str, ArrayLike]]  # where in the file, the token, and its numbers


def write_vectors(path: FilePath, tokens: Sequence[str], vectors: ArrayLike) -> None:
    """Write one row of `vectors` for each token, in word2vec's text format."""
    matrix = np.asarray(vectors, dtype=np.float32)
    if matrix.ndim != 2 or len(matrix) != len(tokens):
        raise InputError(f"{len(tokens)} tokens need a matrix with as many rows; got shape {matrix.shape}.")
    if expanded(path).is_file():
        with expanded(path).open("rb") as old:
            if not re.fullmatch(rb"(\d+ \d+\s*)?", old.readline(100)):
                raise InputError(f"{path} is not a word2vec file, so it will not be replaced. Give another name.")
    with write_errors(), replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        print(*matrix.shape, file=file)
        for token, row in zip(tokens, matrix):
            print(_NEEDS_CODE.sub(lambda match: f"<U+{ord(match[0]):04X}>", token), *row, file=file)


def read_vectors(
    path: FilePath, *, only: Container[str] | None = None, encoding: str | None = None
) -> dict[str, Vector]:
    """The vectors of a word2vec, fastText or GloVe file, by token: all, or those `only` holds."""
    vectors: dict[str, Vector] = {}
    held, skipped, advice = 0, [], "Read a part of it, with only=."
    with opened(path, limits.VECTOR_FILE_BYTES) as file:
        promised, width, rows = _contents(file, path, encoding)
        if promised and only is None:
            limits.check_limit(str(path), promised * width, limits.VECTOR_NUMBERS, "numbers", advice)
        for place, written, numbers in rows:
            held += 1
            token = unicodedata.normalize("NFC", _CODE.sub(lambda match: chr(int(match[1], 16)), written))
            if not token or "\ufffd" in written:  # which stands for bytes that are no text
                skipped.append(place)
            elif token not in vectors and (only is None or token in only):  # of two rows, the first counts
                limits.check_limit(str(path), (len(vectors) + 1) * width, limits.VECTOR_NUMBERS, "numbers", advice)
                vectors[token] = _vector(numbers, place)
    if skipped:
        notice(f"{skipped[0]}: the token is blank or unreadable. {len(skipped):,} such row(s) were skipped.")
    if promised not in (None, held):
        notice(f"{path} announces {promised:,} vectors but holds {held:,}. It may have been cut short.")
    return vectors


def vector_width(path: FilePath) -> int:
    with opened(path, limits.VECTOR_FILE_BYTES) as file:
        return _contents(file, path)[1]


def _contents(file: io.BufferedReader, path: FilePath, encoding: str | None = None) -> tuple[int | None, int, Rows]:
    """(The number of vectors, if it is announced; their width; the rows, one at a time, as there may be gigabytes)."""
    start = file.peek()
    promised: int | None
    if (sizes := re.match(rb"(\d{1,18}) (\d{1,18})\n", start)) and _is_binary(start[sizes.end() :], int(sizes[2])):
        file.readline()
        promised, width = int(sizes[1]), int(sizes[2])
        rows = _binary_rows(file, width, path)
    else:
        lines = _lines(file, path, encoding)
        opening = list(islice(lines, 2))
        promised, width = _sizes([line for _, line in opening], path)
        rows = (_text_row(line, width, place) for place, line in chain(opening[promised is not None :], lines))
    limits.check_limit(f"A vector of {path}", width, limits.VECTOR_WIDTH, "numbers", "Use narrower ones.")
    return promised, width, rows


def _is_binary(rows: bytes, width: int) -> bool:
    """Whether the first token is followed by bytes that no written number has."""
    after_token = re.sub(rb"^\s*\S*[ \t]", b"", rows)
    is_text = re.match(rb"[-+.\deE \t]{2,}\r?\n|\d\r?\n[^\0]*$", after_token)  # a line may be shorter than 4 · width
    return not is_text and re.search(rb"[^ -~\s]", after_token[: 4 * width]) is not None


def _binary_rows(file: io.BufferedReader, width: int, path: FilePath) -> Rows:
    """A token, a space, the float32s, and perhaps a line break."""
    for number in count(1):
        token = bytearray()
        while (byte := file.read(1)) not in (b" ", b"") and len(token) < _LONGEST_LINE:
            token += byte
        if len(numbers := file.read(4 * width)) < 4 * width or not width:
            return
        yield f"{path}, vector {number}", token.decode(errors="replace").strip("\n\t"), np.frombuffer(numbers, "<f4")


def _lines(file: io.BufferedReader, path: FilePath, encoding: str | None) -> Iterator[tuple[str, str]]:
    start = file.peek()
    while len(start) >= 4096 and start[-1] > 127:  # not in the middle of a character
        start = start[:-4]
    encoding = encoding or encoding_of(start, path, [*UNICODE, "cp1252"])  # too few words to tell more apart
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
            if "\0" in line:
                raise InputError(f"{path} is a binary file, but not word2vec's. Give the vectors as text.")
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path}, line {number}: over the limit of {_LONGEST_LINE:,} characters.")
            if line := line.lstrip("\ufeff").rstrip(" \t\n\x1a"):
                yield f"{path}, line {number}", line


def _sizes(opening: list[str], path: FilePath) -> tuple[int | None, int]:
    """(The number of vectors, if a first line announces it; their width)."""
    if not opening:
        raise InputError(f"{path} is empty. Give a word2vec or GloVe text file.")
    first, second = opening[0], opening[-1]
    sizes = _SIZES.fullmatch(first)
    # "7 3" is a header unless the next line shows vectors of one number, which makes it the word 7.
    if sizes and (int(sizes[2]) == 1 or len(opening) == 1 or len(_fields(second)) != 2 or second[0] in _GAPS):
        return int(sizes[1]), int(sizes[2])
    width = len(_fields(second if first[0] in _GAPS else first)) - 1
    if width < 1:
        raise InputError(f"{path} does not start with a token and its numbers, separated by spaces.")
    return None, width


def _fields(line: str) -> list[str]:
    return [field for field in line.replace("\t", " ").split(" ") if field]  # a no-break space is no gap


def _text_row(line: str, width: int, place: str) -> tuple[str, str, list[str]]:
    fields = _fields(line)
    if len(fields) == width and line[0] in _GAPS:  # the token is empty, or itself a gap
        return place, "", fields
    words, numbers = fields[: len(fields) - width], fields[-width:]
    # A few published tokens hold spaces (". . ."), but a number there means that the row is too long.
    if len(fields) <= width or (len(words) > 1 and re.fullmatch(r"[-+]?\d[-+.,\deE]*", words[-1])):
        raise InputError(f"{place}: expected a token and {width} numbers, but found {len(fields) - 1}.")
    return place, " ".join(words), numbers


def _vector(numbers: ArrayLike, place: str) -> Vector:
    try:
        vector = np.array(numbers, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:80]}. A line is a token, then numbers such as -0.25.") from None
    if not (abs(vector) <= np.finfo(np.float32).max).all():
        raise InputError(f"{place}: a number is NaN, infinite or too large for float32.")
    return vector.astype(np.float32)
