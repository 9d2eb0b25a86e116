"""The two ways in which the models speak up: an error for a mistake, a notice for a surprise."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in the user's file, text or settings. The message says what to do about it."""


class WriteError(InputError, OSError):
    """A file could not be written."""


class Notice(UserWarning):
    """Something that the user should know, though the work goes on."""


def notice(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=3)


def check_choice(setting: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{setting} must be one of {', '.join(choices)}; got {value!r}.")


@contextmanager
def write_errors() -> Iterator[None]:
    """Around `minigrad.files`, so that whoever catches an InputError catches a failed write too."""
    try:
        yield
    except OSError as error:
        raise WriteError(str(error)) from error
