"""What all lessons share: pictures that suit a lecture slide, tables, and the closing verdicts."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import minigrad as mg
from minigrad.files import replacing
from minigrad.show.formula import for_output

Result = SimpleNamespace  # what an experiment measured, by name

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart
BLUE, ORANGE, GREEN, PURPLE, SKY, GREY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#6b7280"

STYLE: dict[Any, Any] = {
    "font.size": 14,
    "axes.titlesize": 15,
    "axes.titlepad": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.titlesize": 18,
    "figure.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.12,
    "legend.frameon": False,
    "legend.fontsize": 13,
    "lines.linewidth": 2.5,
    "savefig.dpi": 120,
    "svg.fonttype": "none",  # text stays text, for a lecturer to edit
}


@contextmanager
def slide(
    path: Path, title: str = "", columns: int = 1, rows: int = 1, *, given: str = "", **subplots: Any
) -> Iterator[list[Any]]:
    """A list of matplotlib axes to draw on, row by row, with a footnote of what the experiment was `given`.

    When the block ends, the figure is written to `path`: as both PNG and SVG, if that has no suffix.
    """
    from matplotlib import rc_context  # slow to import, and not needed to list the lessons
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        figure = Figure(figsize=(12.8, 5.6 if rows == 1 else 7.2), layout="constrained")
        figure.suptitle(title)
        figure.supxlabel(textwrap.fill(given, 135), size=12, color=GREY)
        yield list(figure.subplots(rows, columns, squeeze=False, **subplots).flat)
        for suffix in [path.suffix] if path.suffix else [".png", ".svg"]:
            with replacing(path.with_suffix(suffix)) as draft:
                figure.savefig(draft)
            figure.set_layout_engine("none")  # laying it out once is enough


def diagram(L: mg.Tensor, path: Path, **options: Any) -> None:
    """`mg.draw`, as both PNG and SVG."""
    for suffix in (".png", ".svg"):
        mg.draw(L, path.with_suffix(suffix), **options)


def say(text: str) -> None:
    """Print a paragraph. Where the output lacks signs such as ∂, as a pipe on Windows does, they are spelled out."""
    print(for_output(text), end="\n\n")


def table(corner: str, columns: Iterable[object], rows: Mapping[str, Iterable[Any]], style: str) -> None:
    """Print named rows of numbers in one `style`, such as ".2f"."""
    cells = [[corner, *map(str, columns)], *([name, *(format(x, style) for x in row)] for name, row in rows.items())]
    first, *widths = (max(map(len, column)) for column in zip(*cells))
    say("\n".join("   ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in cells))


def conclude(claims: Mapping[str, object]) -> None:
    """Print each claim, with whether this run bore it out."""
    for claim, holds in claims.items():
        print("Shown:" if holds else "NOT shown by this run:", for_output(claim))
