"""The inside of a box: its equation, then a slot for its value and a slot for its gradient."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...core import Tensor, Value
from ..derivation import Chain, norm
from ..formula import Text, check_digits, number
from .cells import Window, extent, softmax
from .layout import DIRECTIONS
from .markup import cell, formula, shortened, table, text, wrapped
from .palette import INK, MUTED, NOT_FINITE, PAPER, hue, tint
from .scene import Box, Scene

SIZE, SMALL = 16, 14  # points
Reading = list[tuple[str, str]]  # the text and the colour of each of a slot's cells
_CROWDED = 80  # past this many boxes a heat map would be too small to see


@dataclass(frozen=True)
class Style:
    """The options of `draw` that change how the graph view looks."""

    digits: int = 4
    direction: str | None = None
    values: bool = True
    gradients: bool = True
    derivatives: bool | None = None  # None: along with the gradients, where there is room
    live: bool = False  # the slots are filled in frame by frame
    sizes: bool = False  # every array shows its shape and its norm

    def __post_init__(self) -> None:
        check_digits(self.digits)
        if self.direction not in (None, *DIRECTIONS):
            raise ValueError(f"direction is one of {', '.join(DIRECTIONS)}, not {self.direction!r}")


@dataclass
class Slot:
    """Room for a scalar or a heat map. It keeps its size whatever it is given to show."""

    id: str
    mark: str  # "∇ " before a gradient
    digits: int
    window: Window | None  # None: one cell, with a scalar or a norm
    roomy: bool = False  # it is to be read or filled in by hand, so it takes room for more numbers
    with_norm: bool = True
    readings: list[Reading] = field(default_factory=list)

    @property
    def has_numbers(self) -> bool:
        if (w := self.window) is None:
            return False
        return w.upright or w.columns.telling or len(w.columns.picked) <= (6 if self.roomy else 3 * w.whole)

    def read(self, array: Value) -> Reading:
        """How `array` shows here; the slot makes room for it."""
        if array is None:
            blank = f"{self.mark}?" if self.id else self.mark
            reading = [("", PAPER)] * (self.window.size if self.window else 0) + [(blank, PAPER)]
        elif np.ndim(array) == 0:
            colour = NOT_FINITE if not math.isfinite(array) else tint(hue(array), 0.25) if array else PAPER
            reading = [(self.mark + number(array, self.digits), colour if self.mark else PAPER)]
        else:
            digits = min(self.digits, 3)
            reading = self.window.read(array, digits) if self.window else []
            reading.append((f"{self.mark}norm {number(norm(array), digits)}", PAPER))
        self.readings.append(reading)
        return reading

    def _width(self, part: slice, size: int) -> int:
        """Room for the longest text, or for handwriting. Text that never changes makes its own room."""
        longest = max(len(words) for reading in self.readings for words, _ in reading[part])
        blank = 3.2 if self.window else 4.5
        return round(size * (0.58 * longest if self.id else 0.5 * longest if longest > len(self.mark) else blank)) + 6

    def html(self, reading: Reading, labelled: bool) -> str:
        *cells, (words, colour) = reading
        size = SMALL if self.window else SIZE
        last = {"bgcolor": colour, "width": self._width(slice(-1, None), size), "height": size + 6}
        last |= {"align": "left"} if words == self.mark else {}  # a blank to be filled in
        if not (window := self.window):
            return self._anchored([[cell(text(words), **last)]])
        count = len(window.columns.picked)
        width, height = (self._width(slice(-1), SMALL), 22) if self.has_numbers else (10, 10)
        height = max(height, 22 if window.rows.telling else 16 if len(window.rows.picked) == 1 else 0)
        frame = {"width": width, "height": height, "cellpadding": 2 * self.has_numbers}
        drawn = [
            cell(text(shown, size=SMALL) if self.has_numbers else "", bgcolor=fill, **frame) for shown, fill in cells
        ]
        rows = [drawn[i : i + count] for i in range(0, len(drawn), count)]
        if window.columns.telling:
            rows.insert(0, [_word(label) for label in window.columns.labels])
        if self.with_norm:
            rows.append([cell(text(words, MUTED, size=SMALL), colspan=count, **last)])
        if labelled and window.rows.telling:
            labels = [""] * window.columns.telling + window.rows.labels + [""]
            rows = [[_word(label, align="right"), *row] for label, row in zip(labels, rows)]
        return self._anchored(rows, cellspacing=1)

    def _anchored(self, rows: list[list[str]], **attributes: object) -> str:
        # Graphviz gives a cell its id in the SVG only if the cell is a link. The page takes the link away again.
        anchor = {"id": self.id, "href": "#"} if self.id else {}
        return cell(table(rows, **attributes), **anchor)


def _word(label: str, **attributes: object) -> str:
    shown = label if label.strip() or not label else repr(label)
    return cell(text(shortened(shown, 18), size=SMALL), cellpadding=2, **attributes)


def _window(t: Tensor, chain: Chain) -> Window | None:
    """One that fits in a box."""
    onto = partial(Window.onto, t.data, t.labels, chain.grads.get(t), upright=False)
    window = onto(6 if t.labels or t.size <= 48 else 4, 8 if t.ndim > 1 else 12)
    if window and window.upright:
        return onto(6 if t.size <= 6 else 4, 1)
    return onto(4, 4) if window and window.columns.telling else window


class Card:
    """`live` cards are filled in frame by frame, so their slots have ids."""

    def __init__(self, scene: Scene, box: Box, style: Style) -> None:
        self.box, self._style, t, chain = box, style, box.tensor, scene.chain
        self.equation = Text().formula(chain.formula(t)) if t is not None and t.op and not box.fold else None
        self.name = box.title if t is None else chain.name(t)
        self.value = self.grad = None
        self._probabilities: list[list[str]] = []
        if t is None:
            return
        mapped = len(scene.boxes) <= _CROWDED
        window = _window(t, chain) if mapped else None
        self.value = self._slot("v", "", window)
        self.grad = self._slot("g", "∇ ", window) if t in chain.grads else None
        is_loss = self.equation and t.op and t.op.name == "cross_entropy" and t.inputs[0].ndim == 1
        if is_loss and mapped and not style.live:
            self._probabilities = self._softmax_of(t.inputs[0], chain)

    def _slot(self, key: str, mark: str, window: Window | None) -> Slot:
        style = self._style
        by_hand = not style.live and window is not None and window.whole  # on a worksheet, and on its answer key
        return Slot(self.box.id + key if style.live else "", mark, style.digits, window, by_hand, style.sizes)

    def _softmax_of(self, scores: Tensor, chain: Chain) -> list[list[str]]:
        """The probabilities inside a cross-entropy, which are no node of the graph."""
        slot = self._slot("", "", _window(scores, chain))
        reading = slot.read(softmax(scores.data) if self._style.values else None)
        heading = f"ŷ = softmax({shortened(chain.name(scores), 24)})" if chain.is_named(scores) else "ŷ, the softmax"
        self.equation = self.equation and self.equation.replace(heading.removeprefix("ŷ = "), "ŷ")
        return [[cell(formula(heading))], [slot.html(reading, labelled=True)]]

    def html(self, value: Reading | None, grad: Reading | None, *, width: int, dim: bool = False) -> str:
        """The label of the box, with equations wrapped at `width` characters."""
        ink = tint(INK, 0.55) if dim else INK
        name, *_ = heading = self._heading(width, ink)
        rows = self._probabilities + [[cell(line)] for line in heading]
        t = self.box.tensor
        if self.value and value and t is not None and not (t.op or t.ndim or self.box.fold):  # it reads w = 0.5
            line = [cell(name + text(" = ", ink), align="right"), self.value.html(value, labelled=True)]
            rows = [[cell(table([line]))]]
            rows += [[self.grad.html(grad, labelled=False)]] if self.grad and grad else []
        elif self.value and value:
            rows += self._slots(self.value, value, grad, ink)
        return f"<{table(rows, cellspacing=2)}>"

    def _slots(self, slot: Slot, value: Reading, grad: Reading | None, ink: str) -> list[list[str]]:
        """The gradient stands beside a tall value, and below a flat one."""
        shown, window = slot.html(value, labelled=True), slot.window
        if not (self.grad and grad):
            return [[shown]]
        if not window:
            return [[shown], [self.grad.html(grad, labelled=False)]]
        mark = cell(text("" if slot.with_norm else "∇", ink, size=SMALL), cellpadding=2, valign="top")
        if len(window.rows.picked) > 1 and not (window.columns.telling or (slot.roomy and window.shape[-1] > 3)):
            return [[cell(table([[shown, cell(width=4), mark, self.grad.html(grad, labelled=False)]]))]]
        return [[cell(table([[cell(), shown], [cell(height=3)], [mark, self.grad.html(grad, labelled=True)]]))]]

    def _heading(self, width: int, ink: str) -> list[str]:
        box, t = self.box, self.box.tensor
        name = shortened(self.name, 48)
        if box.fold:
            lines = [text(shortened(box.title, 48), ink, bold=True)]
            held = box.fold.lines
            listed = held if len(held) <= 14 else [*held[:12], f"and {len(held) - 12:,} more"]
            lines += [formula(part, ink, size=SMALL) for line in listed for part in wrapped(line, 38, most=3)]
            lines += [text(f"gives {name}", ink)] if t is not None else []
        elif self.equation is None:
            lines = [formula(name, ink, bold=True)]
        else:
            # Blanks stand in for the name, which may hold anything, so that no line breaks inside it.
            first, *others = wrapped(f"{'_' * len(name)} = {self.equation}", width)
            if others and len(self.equation) <= width:
                first, others = "_ =", [self.equation]
            lines = [formula(name, ink, bold=True) + formula(first[first.index(" =") :], ink)]
            lines += [formula(line, ink) for line in others]
        window = self.value.window if self.value else None
        if t is not None and t.ndim and (self._style.sizes or not window or not window.whole or t.ndim > 2):
            lines.append(text(window.extent if window else extent(t.shape), MUTED, size=SMALL))
        return lines
