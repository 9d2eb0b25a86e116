"""Colours. Signs are blue and orange, which readers with any common colour blindness can tell apart."""

import math
from collections.abc import Iterable

import numpy as np

from ..formula import number

INK, MUTED, LINE, FAINT, PAPER = "#1b2330", "#566174", "#8a94a6", "#d5dae3", "#ffffff"
POSITIVE, NEGATIVE, MIXED = "#d55e00", "#0072b2", "#6f6291"  # an array's entries have both signs
HIGHLIGHT, NOT_FINITE, GROUP, TARGET = "#ffe27a", "#b5b5b5", "#f5f7fa", "#1d7a4c"

# The fill and the border of each kind of box
KINDS = {
    "parameter": ("#d3eedd", "#1d7a4c"),
    "input": ("#e4e6ea", "#6b7280"),
    "constant": (PAPER, LINE),
    "computed": ("#e9ecf8", "#56628f"),
    "result": ("#e9ecf8", INK),
    "folded": (GROUP, "#56628f"),
}


def tint(colour: str, strength: float) -> str:
    """White at strength 0, the colour at 1."""
    return "#" + "".join(f"{round(255 + (channel - 255) * strength):02x}" for channel in bytes.fromhex(colour[1:]))


def hue(x: float) -> str:
    return POSITIVE if x > 0 else NEGATIVE if x < 0 else LINE


def shade(x: float, largest: float) -> str:
    """A cell of a heat map, light enough at its darkest to write on."""
    if not math.isfinite(x):
        return NOT_FINITE
    return tint(hue(x), 0.6 * min(1, abs(x) / largest) ** 0.7) if x else PAPER


class Scale:
    """One logarithmic scale for all the gradients of a picture, from pale to deep purple."""

    INK = "#86198f"

    def __init__(self, sizes: Iterable[float]) -> None:
        self.sizes = [size for size in sizes if 0 < size < math.inf]
        smallest, high = min(self.sizes, default=1), max(self.sizes, default=1)
        low = min(high / 30, max(smallest, high / 1e8))  # or one speck would make all the others look alike
        self._powers = math.log10(low), math.log10(high)
        self.ends = ("≤ " if smallest < low else "") + number(low, 1), number(high, 2)
        self.ramp = [self.colour(size) for size in np.logspace(*self._powers, 7)]

    def _strength(self, size: float) -> float:
        return float(np.interp(math.log10(size), self._powers, [0, 1])) if size > 0 else 0

    def colour(self, size: float) -> str:
        return tint(self.INK, 0.16 + 0.84 * self._strength(size)) if 0 < size < math.inf else FAINT

    def weight(self, size: float) -> float:
        return 1 + 3 * self._strength(size)
