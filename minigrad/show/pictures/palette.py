"""Colours. Signs are blue and orange, which readers with any common colour blindness can tell apart."""

import math

INK, MUTED, LINE, FAINT, PAPER = "#1b2330", "#566174", "#8a94a6", "#d5dae3", "#ffffff"
POSITIVE, NEGATIVE, MIXED = "#d55e00", "#0072b2", "#6f6291"  # an array's entries have both signs
HIGHLIGHT, NOT_FINITE, GROUP = "#ffe27a", "#b5b5b5", "#f5f7fa"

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
    return tint(hue(x), 0.6 * (abs(x) / largest) ** 0.7) if x else PAPER
