"""What all lessons share: plots that suit a lecture slide, and the closing verdicts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
}


@contextmanager
def slide(path: Path, title: str = "", columns: int = 1, rows: int = 1, **subplots: Any) -> Iterator[list[Any]]:
    """A list of matplotlib axes to draw on, row by row. When the block ends, the figure is written to `path`."""
    from matplotlib import rc_context  # slow to import, and not needed to list the lessons
    from matplotlib.figure import Figure

    with rc_context(STYLE):
        figure = Figure(figsize=(12.8, 5.2 if rows == 1 else 7.2), layout="constrained")
        if title:
            figure.suptitle(title)
        yield list(figure.subplots(rows, columns, squeeze=False, **subplots).flat)
        figure.savefig(path)


def conclude(claims: Mapping[str, object]) -> None:
    """Print each claim, with whether this run bore it out."""
    print()
    for claim, holds in claims.items():
        print("Shown:" if holds else "NOT shown by this run:", claim)
