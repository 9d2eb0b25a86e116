"""How a part looks: a strip of cells, a row of circles, a gated cell's stack of strips, or bars."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....core import Value
from ...formula import number
from ..canvas import LINE_HEIGHT, Drawing
from ..lettering import width, word
from ..palette import FAINT, GROUP, INK, LINE, MUTED, PAPER, TARGET, shade, tint
from ..shapes import Label, Line, Rect, Shape, arrow
from .parts import Part

CELL, NUMBERED, CIRCLE = 20, 50, 48  # points: a cell, a cell with its number, a neuron with its number
_SKIPPED = 10  # points between the likeliest words and a target that comes much later
GAP = -1  # among the indices of a strip's cells: some are left out here


@dataclass(eq=False, repr=False)
class Block:
    """What stands at one place of the diagram. x is its centre and y its top."""

    parts: list[Part]
    symbols: list[str]
    width: float = 0
    height: float = CELL
    x: float = 0
    y: float = 0
    row: int = 0
    cells: list[int] = field(default_factory=list)  # the entries that show
    word: str = ""  # the one that was looked up, as far as there is room for it
    largest: float = 1  # the value with the strongest colour

    @property
    def part(self) -> Part:
        return self.parts[-1]

    @property
    def bounds(self) -> Rect:
        return Rect(self.x - self.width / 2, self.y, self.width, self.height)

    def fit(self, room: float) -> None:
        """Choose a size, if possible no wider than `room`."""
        raise NotImplementedError

    def draw(self, drawing: Drawing) -> None:
        raise NotImplementedError

    def values(self) -> Value:
        """Those that show."""
        return np.concatenate([part.value[[i for i in self.cells if i != GAP]] for part in self.parts])

    def symbol_at_left(self) -> list[Shape]:
        label = Label(self.bounds.x - 6, self.y + self.height / 2, self.symbols[0], anchor=1)
        return [label] if label.text else []


def brief(x: float) -> str:
    """A number in five characters, or nearly."""
    if 0.01 <= abs(x) < 9.995:
        return f"{x:.2f}".replace("-", "−") if x % 1 else number(x)
    if len(text := number(x, 3 if abs(x) > 1 else 1)) <= 5:
        return text
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{x:.0e}").replace("-", "−")


def _short_of_one(p: float, text: str) -> str:
    """A softmax is never certain, so no probability is rounded up to 1."""
    return ">0.99" if p >= 0.995 else text


def _first(size: int, room: int) -> list[int]:
    return list(range(size)) if size <= room else [*range(room - 1), GAP]


def _cells(frame: Rect, indices: list[int], fills: list[str], upright: bool = False) -> Iterator[Shape]:
    """Equal cells that fill the frame. Three dots stand for those left out."""
    count = len(indices)
    w, h = (frame.width, frame.height / count) if upright else (frame.width / count, frame.height)
    for i, (index, fill) in enumerate(zip(indices, fills)):
        x, y = frame.x + w * i * (not upright), frame.y + h * i * upright
        yield Rect(x, y, w, h, PAPER if index == GAP else fill, LINE, 0.6)
        for shift in (-3.5, 0, 3.5) if index == GAP else ():
            yield Rect(x + w / 2 - 1 + shift * (not upright), y + h / 2 - 1 + shift * upright, 2, 2, MUTED, radius=1)


def _outline(frame: Rect) -> Rect:
    return frame._replace(stroke=MUTED, weight=1.6)


class Strip(Block):
    """A vector's first cells, with their numbers if all of them fit."""

    taken: Value = None  # under max pooling, which entries won
    cell: float = CELL
    seams: Sequence[int] = ()  # the cells at which another word begins

    def fit(self, room: float) -> None:
        size = self.part.value.size
        self.cell = NUMBERED if size * NUMBERED <= room and size <= 8 else CELL if room > 4 * CELL else 14
        self.cells = _first(size, min(16, max(3, int(room // self.cell))))
        self.width = self.cell * len(self.cells)
        self.height = 24 if self.cell == NUMBERED else 16 if self.part.is_position else CELL

    def draw(self, drawing: Drawing) -> None:
        value, frame = self.part.shown, self.bounds
        drawing.add("node", self.part.id, [_outline(frame), *self.symbol_at_left(), *self.words()])
        marks = list(_cells(frame, self.cells, [self.fill(value[i]) for i in self.cells]))
        for i, index in enumerate(self.cells):
            x = frame.x + self.cell * i
            if index != GAP and (text := self.text(value[index])):
                marks.append(Label(x + self.cell / 2, frame.y + self.height / 2, *text))
            if index != GAP and self.taken is not None and self.taken[index]:
                marks.append(Rect(x, frame.y, self.cell, self.height, stroke=INK, weight=2.4))
            if i in self.seams:
                marks.append(Line([(x, frame.y), (x, frame.bottom)], INK, 2))
        drawing.add("node", self.part.id, marks, "value")

    def fill(self, x: float) -> str:
        return shade(x, self.largest)

    def text(self, x: float) -> tuple[str, str] | None:
        return (brief(x), INK) if self.cell == NUMBERED else None

    def words(self) -> list[Shape]:
        return []


class Joined(Strip):
    """Vectors end to end. It shows the same cells as they do, so that each is seen again."""

    def join(self, strips: list[Block], room: float) -> None:
        starts = np.cumsum([0, *(strip.part.value.size for strip in strips)]).tolist()
        self.cells = [GAP if i == GAP else start + i for strip, start in zip(strips, starts) for i in strip.cells]
        rest = self.part.value.size - starts[-1]
        self.cells += [GAP if i == GAP else starts[-1] + i for i in _first(rest, 4)]
        self.cell = min(strips[0].width / len(strips[0].cells), room / len(self.cells))
        self.width, self.height = self.cell * len(self.cells), strips[0].height
        self.seams = np.cumsum([len(strip.cells) for strip in strips]).tolist()

    def text(self, x: float) -> tuple[str, str] | None:
        return ("0", MUTED) if x == 0 and CELL * 0.7 <= self.cell < NUMBERED else super().text(x)


class OneHot(Strip):
    """Zeros and a few ones. Each 1 shows among its neighbours, with its word below."""

    def fit(self, room: float) -> None:
        value = self.part.value
        self.hot = np.flatnonzero(value).tolist()
        for cell, near in [(24, value.size), (14, value.size), (24, 4), (24, 2), (14, 2), (14, 1), (14, 0)]:
            picked = sorted({j for i in self.hot for j in range(max(0, i - near), min(value.size, i + near + 1))})
            steps = zip([-1, *picked], [*picked, value.size])
            self.cells = [index for before, i in steps for index in [GAP] * (i > before + 1) + [i]][:-1]
            if len(self.cells) * cell <= room:
                break
        self.cell, self.width, self.height = cell, cell * len(self.cells), 24
        labels = self.part.labels or ()  # such as "-1: is", the word at position −1
        places = [labels[i].rpartition(": ")[0] if labels and i != GAP else None for i in self.cells]
        self.seams = [i for i, (a, b) in enumerate(itertools.pairwise(places), start=1) if a and b and a != b]

    def fill(self, x: float) -> str:
        return INK if x else PAPER

    def text(self, x: float) -> tuple[str, str]:
        return ("1", PAPER) if x else ("0", MUTED)

    def words(self) -> list[Shape]:
        """Side by side, each with a line to its cell."""
        xs = [self.bounds.x + self.cell * (self.cells.index(i) + 0.5) for i in self.hot]
        names = [self.part.labels[i] if self.part.labels else f"entry {i}" for i in self.hot]
        pairs = [(word(name), word(place) if place else "") for place, _, name in (x.rpartition(": ") for x in names)]
        places = spread(xs, [max(map(width, pair)) + 16 + 60 * bool(pair[1]) for pair in pairs])
        y = self.bounds.bottom
        shapes: list[Shape] = []
        for x, place, (name, where) in zip(xs, places, pairs):
            shapes += [*arrow([(place, y + 24), (x, y + 2)], MUTED, 1.5), Label(place, y + 36, name)]
            shapes += [Label(place, y + 56, re.sub(r"^-(?=\d+$)", "position −", where), MUTED)] * bool(where)
        return shapes


class State(Block):
    """A recurrent state stands upright, which leaves room for the arrow to the next."""

    def fit(self, room: float) -> None:
        self.show(6)

    def show(self, cells: int) -> None:
        self.cells = _first(self.part.value.size, cells)
        self.width, self.height = CELL, 16 * max(3, len(self.cells))

    def draw(self, drawing: Drawing) -> None:
        symbol = Label(self.bounds.x - 5, self.y + 6, self.symbols[0], anchor=1)
        drawing.add("node", self.part.id, [_outline(self.bounds), symbol])
        fills = [shade(self.part.shown[i], self.largest) for i in self.cells]
        drawing.add("node", self.part.id, list(_cells(self.bounds, self.cells, fills, upright=True)), "value")


class Gates(Block):
    """One step of a gated cell: its gates and states from the bottom up, in the order computed."""

    def fit(self, room: float) -> None:
        self.cells = _first(min(part.value.size for part in self.parts), 3)
        self._margin = max(map(width, self.symbols)) + 8
        self.width, self.height = self._margin + 33 + 4, LINE_HEIGHT * len(self.parts) + 6

    def draw(self, drawing: Drawing) -> None:
        drawing.add("frame", "frame", [self.bounds._replace(fill=GROUP, stroke=LINE, radius=6)])
        for level, (part, symbol) in enumerate(zip(self.parts, self.symbols)):
            frame = Rect(self.bounds.x + self._margin, self.bounds.bottom - LINE_HEIGHT * (level + 1), 33, 14)
            label = Label(frame.x - self._margin / 2, frame.y + 6, symbol)
            drawing.add("node", part.id, [frame._replace(stroke=MUTED), label])
            fills = [shade(part.shown[i], self.largest) for i in self.cells]
            drawing.add("node", part.id, list(_cells(frame, self.cells, fills)), "value")


class Neurons(Block):
    """A circle for each entry, with its number if there is room."""

    def fit(self, room: float) -> None:
        size = self.part.value.size
        self.cells = list(range(size))
        self.pitch = min(110, room / size)
        self.height = CIRCLE if self.pitch >= CIRCLE + 4 else self.pitch - 6
        self.width = self.pitch * (size - 1) + self.height

    def circle(self, index: int) -> Rect:
        return Rect(self.bounds.x + self.pitch * index, self.y, self.height, self.height, radius=self.height / 2)

    def draw(self, drawing: Drawing) -> None:
        part, around, symbol = self.part, self.bounds._replace(radius=self.height / 2), self.symbol_at_left()
        if part.layer.loop or part.layer.starts is not None:  # an arrow comes in from the left
            symbol = [Label(around.x + 6, self.y - 6, self.symbols[0], anchor=1)]
        drawing.add("node", part.id, [around, *symbol])
        for i, x in enumerate(part.shown):
            circle = self.circle(i)._replace(fill=PAPER, stroke=MUTED)
            drawing.add("node", part.id, [circle])
            drawing.add("node", part.id, [circle._replace(fill=shade(x, self.largest))], "value")
            text = _short_of_one(x, brief(x)) if part.is_distribution else brief(x)
            middle = Label(circle.x + circle.radius, circle.y + circle.radius, text)
            drawing.add("node", part.id, [middle] * (self.height == CIRCLE), "value")
            if i == part.target:
                mark = Label(middle.x, self.y - 14, "target", TARGET)
                drawing.add("node", part.id, [circle._replace(fill="none", stroke=TARGET, weight=5), mark])


class Bars(Block):
    """The likeliest words, and the target even if it is not among them. With little room, each lies on its bar."""

    def fit(self, room: float) -> None:
        part, self.wide = self.part, room > 280
        crowded = any(x.layer.loop for x in part.sources)
        count = 3 if not self.wide or any(x.is_position for x in part.sources) else 4 if crowded else 5
        self.cells = self._likeliest(part.shown, count)
        self._words = max(width(part.entry(i)) for i in self._likeliest(part.value, count)) + 16  # in every frame
        self.width, self.height = self._words + 236 if self.wide else max(room, 76), 20 * len(self.cells) + 8
        self.height += _SKIPPED * (self._rank(part.value) > count)

    def _rank(self, P: Value) -> int:
        """The target's: 1 for the likeliest."""
        return 0 if self.part.target is None else 1 + int(np.sum(P[self.part.target] < P))

    def _likeliest(self, P: Value, count: int) -> list[int]:
        *first, last = np.argsort(-P, kind="stable")[:count].tolist()
        target = self.part.target
        return [*first, last if target is None or target in first else target]

    def draw(self, drawing: Drawing) -> None:
        part, frame = self.part, self.bounds._replace(fill=PAPER, stroke=FAINT, weight=1.4, radius=6)
        above = [Label(frame.x + 2, self.y - 12, self.symbols[0], anchor=0)]
        drawing.add("node", part.id, [frame, *(self.symbol_at_left() if self.wide else above)])
        start, room = (frame.x + self._words, 110) if self.wide else (frame.x + 3, self.width - 6)
        for row, i in enumerate(self.cells):
            y, p, text, is_target = self.y + 14 + 20 * row, part.shown[i], part.entry(i), i == part.target
            rank = self._rank(part.shown) if is_target else 0
            if is_far := rank > len(self.cells):
                y = frame.bottom - 14
                dots = [Rect(start + 4 + 6 * k, y - 15, 2.4, 2.4, MUTED, radius=1.2) for k in range(3)]
                drawing.add("node", part.id, dots, "value")
            ink, fill = (TARGET, TARGET) if is_target else (INK, LINE)
            length = max(1, room * np.nan_to_num(p))
            bar = Rect(start, y - 8, length, 16, tint(fill, 0.8 if self.wide else 0.28))
            if self.wide:
                figure = _short_of_one(p, number(p, 2)) + " ← target" * is_target + f", no. {rank:,}" * is_far
                name = word(text, self._words - 15)
                labels = [Label(start - 8, y, name, ink, 1), Label(bar.right + 6, y, figure, ink, 0)]
            else:
                place = f" (#{rank})" * is_far
                labels = [Label(start + 3, y, word(text, room - 3 - width(place)) + place, ink, 0)]
                labels += [Label(frame.right - 2, self.y - 12, _short_of_one(p, brief(p)), ink, 1)] * is_target
            drawing.add("node", part.id, [bar, *labels], "value")


def spread(wanted: list[float], widths: list[float]) -> list[float]:
    """Centres for things in a row, each as near as it can be to where it is wanted without touching the next."""
    offsets = (np.cumsum(widths) - np.divide(widths, 2)).tolist()
    runs: list[list[float]] = []  # of things that touch: where each would have the row begin
    for x, offset in zip(wanted, offsets):
        runs.append([x - offset])
        while len(runs) > 1 and np.mean(runs[-2]) > np.mean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    return [float(np.mean(run)) + offset for run, offset in zip((run for run in runs for _ in run), offsets)]
