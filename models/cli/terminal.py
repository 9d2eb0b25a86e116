"""Printing: results to standard output, all else to standard error, and users' text only ever as text."""

import csv
import io
import json
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len

from minigrad.show.formula import for_output

from ..errors import Notice

ALIKE_NOTICES = 3  # a file of texts could give one for each line

# Control characters, those that turn the direction of writing, and halves of an emoji.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-+=@](?!(\d+(\.\d+)?(e[-+]\d+)?|inf)$)")  # as a spreadsheet sees it


def prepare_streams() -> None:
    """What a stream cannot encode, as a pipe on Windows (cp1252) cannot, becomes its code, such as \\u0939."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def plain_notices() -> Iterator[None]:
    """Print each warning once, as a plain line. Of those that begin alike, print the first few."""
    seen: set[str] = set()
    alike: Counter[str] = Counter()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = str(message)
        if text not in seen:
            seen.add(text)
            beginning = re.split(r"['\[]", text)[0]
            alike[beginning] += 1
            if alike[beginning] <= ALIKE_NOTICES:
                tell(f"Notice: {text}")

    with warnings.catch_warnings(action="always", category=Notice):
        warnings.showwarning = show
        try:
            yield
        finally:
            if hidden := sum(max(0, count - ALIKE_NOTICES) for count in alike.values()):
                tell(f"Notice: {hidden:,} more like those above.")


def say(result: str = "") -> None:
    print(for_output(_visible(result)))


def say_text(text: str) -> None:
    """A model's own words, in which a Greek letter is no mathematics to spell out."""
    print(_visible(text))


def tell(message: str) -> None:
    print(for_output(_visible(message), sys.stderr), file=sys.stderr)


def say_json(result: dict[str, Any]) -> None:
    """JSON has no infinity and no NaN, so they become null."""
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, words: int = 1) -> None:
    """Aligned columns, never cut to fit: the first `words` to the left, and the figures to the right."""
    table = [[for_output(_visible(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table)]
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths)]
        cells = [cell + gap if at < words else gap + cell for at, (cell, gap) in enumerate(zip(row, gaps))]
        print("  ".join(cells).rstrip())


def say_tsv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Rows that a CSV reader gets back whole. A cell that a spreadsheet would run gets a ' before it."""
    writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    for row in (header, *rows):
        writer.writerow([_visible(f"'{cell}" if _FORMULA.match(cell) else cell) for cell in row])


def shown(token: str) -> str:
    """A token for a table, in quotes if it could not otherwise be seen."""
    return token if token.strip() else repr(token)


def figure(x: float, decimals: int = 2) -> str:
    return f"{x:.{decimals}f}" if abs(x) < 1e7 else f"{x:.3g}"


def chance(p: float) -> str:
    return f"{p:.4f}" if p >= 0.001 or p == 0 else f"{p:.1e}"


def _visible(text: str) -> str:
    """Control characters as their codes, so that no text can steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
