"""Text with italics and subscripts, and how wide it is. It needs no font file, so it also runs in a browser."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from ..formula import printable

# Arial's widths are matched by a font on every system, so an SVG made on one machine fits its boxes on another.
FONT = "Arial,Liberation Sans,Helvetica,DejaVu Sans,sans-serif"
SIZE = 16  # points
ITALIC, BELOW, ABOVE, UPRIGHT = "\ue000\ue001\ue002\ue003"  # private characters, each of which starts a style

_ARIAL = {
    0.22: "ijl'‘’|ʹ",
    0.28: " !,./:;I[\\]ft·",
    0.34: '"()-`r{}“”*',
    0.5: "Jcksvxyzŷ^∂‖",
    0.56: "#$0123456789?L_abdeghnopqu",
    0.59: "+<=>~−×≤≥√",
    0.67: "&ABEKPSVXYFTZ",
    0.73: "CDHNRUw",
    0.84: "GOQMm⊙",
    0.94: "W%",
    1.02: "@…→←",
}
_EM = {letter: width for width, letters in _ARIAL.items() for letter in letters}
_LOWERED, _RAISED = "[₀-₉ₜ₋]+", "[⁰¹²³⁴-⁹⁻⁽⁾ᵀ]+"


class Span(NamedTuple):
    """A stretch of text in one style."""

    text: str
    italic: bool
    scale: float
    drop: float  # below the baseline, in points

    @property
    def width(self) -> float:
        return SIZE * self.scale * sum(map(_em, self.text))


def _em(letter: str) -> float:
    if unicodedata.combining(letter):
        return 0
    base = unicodedata.normalize("NFD", letter)[0]
    return _EM.get(base, 1.1 if unicodedata.east_asian_width(letter) in "WF" else 0.7)


def spans(text: str) -> Iterator[Span]:
    for style, piece in re.findall("([\ue000-\ue003]?)([^\ue000-\ue003]+)", text):
        drop = {BELOW: 4, ABOVE: -6}.get(style, 0)
        yield Span(piece, style == ITALIC, 0.75 if drop else 1, drop)


@lru_cache(4096)  # a layout measures each label many times
def width(text: str) -> float:
    return sum(span.width for span in spans(text))


def word(text: str, room: float = 120) -> str:
    """A user's word as it was typed, without its end if it is wider than `room` points. A blank one is quoted."""
    shown = re.sub("[\ue000-\ue003]", "\ufffd", printable(text if text.strip() else repr(text)))
    if width(shown) <= room:
        return shown
    fitting = sum(end + width("…") <= room for end in accumulate(map(width, shown)))
    return shown[:fitting] + "…"


def symbol(name: str, index: str = "") -> str:
    """A name as mathematics: W_h, h1 and h₁ get a subscript, to which `index` is added."""
    name = word(name, 200).replace("″", "ʹʹ").replace("′", "ʹ")
    if not (match := re.fullmatch(rf"([^\W\d_]ʹ*)(?:_([^\W_]{{1,3}}|\w?\*)|([0-9]+|{_LOWERED}))?({_RAISED})?", name)):
        return raised(name) + (BELOW + index + UPRIGHT if index else "")
    below = ",".join(filter(None, [match[2] or unicodedata.normalize("NFKC", match[3] or ""), index]))
    return ITALIC + match[1] + BELOW + below + UPRIGHT + raised(match[4] or "")


def raised(text: str) -> str:
    """With real subscripts and superscripts for Unicode's, which many fonts lack."""
    for style, letters in ((BELOW, _LOWERED), (ABOVE, _RAISED)):
        pieces = enumerate(re.split(f"({letters})", text))
        text = "".join(style + unicodedata.normalize("NFKC", p) + UPRIGHT if i % 2 else p for i, p in pieces)
    return text
