"""The one way to write a file: beside its name first, then renamed, so a failure or a kill leaves the old one whole."""

import os
import shutil
import stat
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]


def expanded(path: FilePath) -> Path:
    """The path, with a leading ~ as the home folder."""
    return Path(os.path.expanduser(path))


def check_writable(path: FilePath, suffixes: Collection[str] = ()) -> Path:
    """The expanded path, once it is certain that a file can be written there. Call it before long work."""
    file = expanded(path)
    if suffixes and file.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot tell what to write to {file}: its name must end in one of {', '.join(suffixes)}.")
    with _naming(file):
        if file.is_dir():
            raise IsADirectoryError("it is a folder. Give a file name")
        if not file.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {file.parent}")
        if file.exists() and not os.access(file, os.W_OK):
            raise PermissionError("the file is read-only")
        if not _is_stream(file):
            with _draft_of(file):  # only trying tells whether a folder takes a new file
                pass
    return file


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A draft with the same suffix, which takes the place of `path` if the block ends well.

    It is in the hidden folder .NAME.draft. If a crash leaves that behind, the next write removes it.

    with replacing("curve.png") as draft:
        figure.savefig(draft)
    """
    file = check_writable(path)
    with _naming(file):
        if _is_stream(file):
            yield file
            return
        with _draft_of(file) as draft:
            mode = stat.S_IMODE((file if file.exists() else draft).stat().st_mode)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.chmod(mode)
            draft.replace(os.path.realpath(file))  # a link stays a link


def write(path: FilePath, content: str | bytes) -> Path:
    """Write bytes, or text as UTF-8, and give the expanded path."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    return expanded(path)


def make_folder(path: FilePath) -> Path:
    """The expanded path of a folder, made with its parents if it is not there."""
    folder = expanded(path)
    with _naming(folder):
        if folder.is_file():
            raise NotADirectoryError("it is a file. Give a folder")
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """An empty file in the folder `.NAME.draft`, which also takes a library's own temporary files.

    If a kill leaves that folder behind, the next write of the same file removes it.
    """
    file = Path(os.path.realpath(file))
    folder = file.with_name(f".{_short(file.name)}.draft")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        draft = folder / f"{os.getpid()}{file.suffix}"  # so two programs never write into one draft
        draft.touch()
        yield draft
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _short(name: str) -> str:
    """A name that leaves room for more: systems allow 255 bytes."""
    return name if len(name) <= 60 else f"{name[:50]}-{zlib.crc32(os.fsencode(name)):x}"


def _is_stream(file: Path) -> bool:
    """A pipe or a device, such as /dev/stdout: it holds nothing to lose, and must not be replaced."""
    return file.exists() and not os.path.isfile(os.path.realpath(file))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    """Let an error name the user's file, where the system would name the draft."""
    try:
        yield
    except OSError as error:
        named = type(error)(f"Cannot write {file}: {error.strerror or error}.")
        named.errno = error.errno
        raise named from error
