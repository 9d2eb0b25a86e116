"""The largest inputs that are read. Each lies well above real use and is checked before memory is spent."""

from numbers import Integral

from ..errors import InputError

FILE_BYTES = 200_000_000
LINE_CHARACTERS = 50_000_000
VOCABULARY_TOKENS = 1_000_000
VOCABULARY_BYTES = 99_000_000  # safetensors allows a header of 100 MB
VECTOR_FILE_BYTES = 10_000_000_000  # read a line at a time
VECTOR_WIDTH = 10_000
VECTOR_NUMBERS = 500_000_000  # kept in memory, four bytes each
INSPECTED_TOKENS = 500
SIZES = {"layers": 100, "context": 10_000, "length": 100_000}  # of a model
SIZES |= {"count": 100_000, "lines": 100_000, "max_tokens": 1_000_000}  # of generated text


def check_limit(what: str, amount: int, limit: int, unit: str, advice: str) -> None:
    if amount > limit:
        raise InputError(f"{what} has {amount:,} {unit}, over the limit of {limit:,}. {advice}")


def check_size(**settings: object) -> None:
    """Refuse a setting that is so large that it is surely a slip of the finger."""
    for name, value in settings.items():
        if isinstance(value, Integral) and int(value) > SIZES[name]:
            raise InputError(f"{name} is {value:,}, over the limit of {SIZES[name]:,}. Give a smaller number.")


def check_first(limit: int | None) -> None:
    """A reader's `limit`: how many sequences to keep, from the start."""
    if limit is not None and (not isinstance(limit, Integral) or limit < 1):
        raise InputError(f"limit must be a whole number, at least 1; got {limit!r}.")
