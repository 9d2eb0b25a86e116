"""From a file's bytes to its text, whatever the encoding and the line endings."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from ..errors import InputError, notice
from . import limits

FilePath = str | os.PathLike[str]

_BYTE_ORDER_MARKS = {  # UTF-32's begins like UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office document. Unpack it, or save it as plain text or CSV",
    b"\xd0\xcf\x11\xe0": "an Office document. Save it as plain text or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF-": "a PDF. Save it as plain text",
    b"{\\rtf": "rich text (RTF). Save it as plain text",
}


@contextmanager
def opened(path: FilePath, limit: int) -> Iterator[io.BufferedReader]:
    """The file, open for reading, unless it is missing or has more than `limit` bytes."""
    try:
        with open(os.fspath(path), "rb") as file:
            limits.check_limit(str(path), os.fstat(file.fileno()).st_size, limit, "bytes", "Use a part of it.")
            yield file
    except OSError as error:
        reason = "it is a folder; name a file in it" if os.path.isdir(path) else error.strerror
        raise InputError(f"Cannot read {path}: {reason}.") from error


def marked_encoding(start: bytes, path: FilePath) -> str | None:
    """The encoding that a file's first bytes give away, if they do. Refuses what is plainly not text."""
    for signature, what in _NOT_TEXT.items():
        if start.startswith(signature):
            raise InputError(f"{path} is {what}.")
    if start[4:10] == b'\0\0\0\0{"':
        raise InputError(f"{path} is a model file, where text is wanted. Check the order of the file names.")
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # UTF-16 with no mark: spaces and Latin letters have a zero byte, always on the same side.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 20 and min(even, odd) < max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """A file's text, with every line ending turned into \\n."""
    with opened(path, limits.FILE_BYTES) as file:
        # In pieces, because a pipe has no size to check beforehand.
        data = bytearray()
        while piece := file.read(1 << 20):
            data += piece
            limits.check_limit(str(path), len(data), limits.FILE_BYTES, "bytes or more", "Use a part of it.")
    text = _decode(data, path, encoding or marked_encoding(bytes(data[:4096]), path))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path} is not a text file: line {line} holds a zero byte. Save it as plain UTF-8 text.")
    # Not splitlines(), which also breaks at U+0085, a vertical tab and others that occur inside rows.
    text = re.sub("\r+\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # a terminal's colour codes, in output saved as a file
    if len(text) > limits.LINE_CHARACTERS:
        longest = max(line.end() - line.start() for line in re.finditer(".*", text))
        advice = "Break it into shorter lines."
        limits.check_limit(f"A line of {path}", longest, limits.LINE_CHARACTERS, "characters", advice)
    return text


def check_first(limit: int | None) -> None:
    """A reader's `limit`: how many sequences to keep, from the start."""
    if limit is not None and (not isinstance(limit, Integral) or limit < 1):
        raise InputError(f"limit must be a whole number, at least 1; got {limit!r}.")


def _decode(data: bytearray, path: FilePath, encoding: str | None) -> str:
    try:
        return data.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no text encoding called {encoding!r}. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        if encoding is None and (text := _as_windows_1252(data)) is not None:
            notice(f"{path} is not UTF-8, so it was read as Windows-1252. If that is wrong, give --encoding.")
            return text
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the byte {data[error.start]:#04x} is not valid {encoding or 'utf-8'}. "
            "Save the file as UTF-8, or name its encoding with --encoding."
        ) from None


def _as_windows_1252(data: bytearray) -> str | None:
    """None if it cannot be, or if it is UTF-8 with a few bad bytes, whose every accent would be garbled."""
    as_utf8 = data.decode("utf-8", errors="replace")
    bad = as_utf8.count("\ufffd")
    good = len(as_utf8) - len(as_utf8.encode("ascii", errors="ignore")) - bad
    try:
        return data.decode("cp1252") if bad > good else None
    except UnicodeDecodeError:
        return None
