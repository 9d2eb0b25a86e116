"""From a file's bytes to its text."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from minigrad.files import FilePath, expanded

from ..errors import InputError, notice
from . import limits

PIECE = 1 << 20  # bytes read at once
UNICODE = ["utf_8", "utf_16", "utf_32"]
ENCODINGS = [*UNICODE, "cp1252", "cp1251", "cp1253", "cp932", "gb18030", "cp949"]
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")  # in a terminal's output that was saved as a file

_ADVICE = "Save it as UTF-8, or name its encoding with --encoding."
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or an Office document. Unpack it, or save it as plain text or CSV",
    rb"\xd0\xcf\x11\xe0": "an Office document. Save it as plain text or CSV",
    rb"\x1f\x8b": "compressed with gzip. Unpack it first",
    rb"%PDF-|{\\rtf": "a PDF or rich text (RTF). Save it as plain text",
    rb"\xba\x16O/": "a whole fastText model. For its vectors, give the .vec file that comes with it",
    rb'(?s).{4}\0{4}{"': "a model file, where text is wanted. Check the order of the file names",
}


@contextmanager
def opened(path: FilePath, limit: int) -> Iterator[io.BufferedReader]:
    """The file, open for reading, unless it is missing, has more than `limit` bytes or is of another kind."""
    try:
        with open(expanded(path), "rb", buffering=PIECE) as file:
            assert isinstance(file, io.BufferedReader)
            limits.check_limit(str(path), os.fstat(file.fileno()).st_size, limit, "bytes", "Use a part of it.")
            for signature, what in _NOT_TEXT.items():
                if re.match(signature, file.peek()):
                    raise InputError(f"{path} is {what}.")
            yield file
    except OSError as error:
        reason = "it is a folder; name a file in it" if os.path.isdir(expanded(path)) else error.strerror
        raise InputError(f"Cannot read {path}: {reason}.") from error


def encoding_of(data: bytes, path: FilePath, among: list[str] = ENCODINGS) -> str:
    """The encoding in which the bytes read best. It can be wrong, even for short UTF-8 with many signs or accents."""
    from charset_normalizer import from_bytes  # the playground has no files, and runs without it

    best = from_bytes(data, cp_isolation=among, chunk_size=4096, preemptive_behaviour=False).best()
    if best is None:
        raise InputError(f"{path} is damaged, or in an encoding that cannot be told from its bytes. {_ADVICE}")
    if best.encoding not in UNICODE:
        words = (word[0] for word in re.finditer(r"\S+", str(best)) if not word[0].isascii())
        shown = " ".join(islice(words, 4))[:60]
        notice(f"{path} was read as {best.encoding}, with words such as “{shown}”. Is that wrong? {_ADVICE}")
    return best.encoding


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """A file's text, with every line ending turned into \\n."""
    with opened(path, limits.FILE_BYTES) as file:
        data = file.read(limits.FILE_BYTES + 1)  # a pipe has no size to check beforehand
    limits.check_limit(str(path), len(data), limits.FILE_BYTES, "bytes or more", "Use a part of it.")
    try:
        text = data.decode(encoding or encoding_of(data, path))
    except LookupError:
        raise InputError(f"There is no text encoding called {encoding!r}. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the byte {data[error.start]:#04x} is not valid {encoding}.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path} is not a text file: line {line} holds a zero byte. {_ADVICE}")
    # Not splitlines(), which also breaks at U+0085, a vertical tab and others that occur inside rows.
    text = re.sub("\r+\n|\r", "\n", text.replace("\ufeff", "").removesuffix("\x1a"))
    text = COLOUR_CODE.sub("", text)
    if len(text) > limits.LINE_CHARACTERS:
        longest = max(line.end() - line.start() for line in re.finditer(".*", text))
        limits.check_limit(f"A line of {path}", longest, limits.LINE_CHARACTERS, "characters", "Break it up.")
    return text
