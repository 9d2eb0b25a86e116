"""The checkers' error, and how their messages name an entry."""

from collections.abc import Sequence
from typing import Any


class GradientError(AssertionError):
    """A gradient differs from the one that it was checked against."""


def entry(name: str, place: Sequence[Any]) -> str:
    """`W[2, 0]`, or a scalar's name alone."""
    return f"{name}[{', '.join(map(str, place))}]" if place else name
