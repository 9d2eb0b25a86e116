"""What goes wrong in a student's program, and at which line."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from minigrad.show.formula.parser import FormulaError

FILE = "<your program>"


class Mistake(Exception):
    """The line counts from 1, and the column from 0."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line, self.column = line, column


class NothingToDraw(Mistake):
    """The program ran, but the page can make no picture of it."""


@contextmanager
def located(line: int | None = None) -> Iterator[None]:
    """Turn any error into a Mistake, at the innermost line of the program that led to it."""
    try:
        yield
    except Mistake:
        raise
    except FormulaError as error:
        raise Mistake(error.message, line, error.position) from error
    except (Exception, SystemExit) as error:
        if isinstance(error, SyntaxError) and error.filename == FILE:
            raise Mistake(f"{type(error).__name__}: {error.msg}", error.lineno, (error.offset or 1) - 1) from error
        own = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE]
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError) and error.name:
            message = f"The playground has Python, NumPy and minigrad, but no {error.name}."
        raise Mistake(message, own[-1] if own else line) from error
