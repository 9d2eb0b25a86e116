"""The one way to write a file: beside its name first, then renamed, so a failure or a kill leaves the old one whole."""

import os
import stat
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
            _new_draft(file).unlink()  # only trying tells whether a folder takes a new file
    return file


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A draft with the same suffix, which takes the place of `path` if the block ends well.

    with replacing("curve.png") as draft:
        figure.savefig(draft)
    """
    file = check_writable(path)
    with _naming(file):
        if _is_stream(file):
            yield file
            return
        draft = _new_draft(file)
        try:
            mode = stat.S_IMODE((file if file.exists() else draft).stat().st_mode)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.chmod(mode)
            draft.replace(os.path.realpath(file))  # a link stays a link
        finally:
            draft.unlink(missing_ok=True)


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


def _new_draft(file: Path) -> Path:
    draft = Path(os.path.realpath(file)).with_name(f".draft-{os.urandom(4).hex()}-{file.name[-50:]}")
    draft.touch(exist_ok=False)
    return draft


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
