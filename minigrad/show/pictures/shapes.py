"""What the layers and flow views are made of: rectangles, lines and labels, in points from the top left."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from .lettering import SIZE, spans, width
from .palette import INK

Point = tuple[float, float]


class Rect(NamedTuple):
    """A rectangle, or with `radius` a rounded one or a circle."""

    x: float
    y: float
    width: float
    height: float
    fill: str = "none"
    stroke: str = "none"
    weight: float = 1
    radius: float = 0

    @property
    def bounds(self) -> Rect:
        return self

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    def widened(self, by: float) -> Rect:
        return self._replace(x=self.x - by, width=self.width + 2 * by)

    def overlaps(self, other: Rect) -> bool:
        return self.x < other.right and other.x < self.right and self.y < other.bottom and other.y < self.bottom

    def svg(self) -> str:
        place = f'x="{self.x:.1f}" y="{self.y:.1f}" width="{self.width:.1f}" height="{self.height:.1f}"'
        return f'<rect {place} rx="{self.radius:g}"{_paint(self)}/>'


class Line(NamedTuple):
    points: Sequence[Point]
    stroke: str
    weight: float = 1
    fill: str = "none"

    @property
    def bounds(self) -> Rect:
        xs, ys = zip(*self.points)
        return Rect(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    def svg(self) -> str:
        return f'<path d="M{" ".join(f"{x:.1f},{y:.1f}" for x, y in self.points)}"{_paint(self)}/>'


class Label(NamedTuple):
    """One line of text. y is its middle; `anchor` is 0 if x is its left end, 0.5 if its centre, 1 if its right end."""

    x: float
    y: float
    text: str
    fill: str = INK
    anchor: float = 0.5

    @property
    def bounds(self) -> Rect:
        length = width(self.text)
        return Rect(self.x - self.anchor * length, self.y - SIZE / 2, length, SIZE + 1)

    @property
    def baseline(self) -> float:
        return self.y + 0.35 * SIZE

    def svg(self) -> str:
        markup, drop = "", 0.0
        for span in spans(self.text):
            style = ' font-style="italic"' * span.italic + f' font-size="{span.scale:.0%}"' * (span.scale != 1)
            style += f' dy="{span.drop - drop:g}"' * (span.drop != drop)
            markup += f"<tspan{style}>{escape(span.text)}</tspan>" if style else escape(span.text)
            drop = span.drop
        anchor = ("start", "middle", "end")[round(2 * self.anchor)]
        place = f'x="{self.x:.1f}" y="{self.baseline:.1f}" text-anchor="{anchor}"'
        return f'<text {place} font-size="{SIZE}" fill="{self.fill}">{markup}</text>'


Shape = Rect | Line | Label


def _paint(shape: Rect | Line) -> str:
    stroke = f' stroke="{shape.stroke}" stroke-width="{shape.weight:.2g}"' * (shape.stroke != "none")
    return f' fill="{shape.fill}"{stroke}'


def moved(shape: Shape, dx: float, dy: float) -> Shape:
    if isinstance(shape, Line):
        return shape._replace(points=[(x + dx, y + dy) for x, y in shape.points])
    return shape._replace(x=shape.x + dx, y=shape.y + dy)


def arrow(points: Sequence[Point], colour: str, weight: float) -> list[Shape]:
    """A line, and a head at its last point."""
    (x0, y0), (x, y) = points[-2:]
    length = math.hypot(x - x0, y - y0) or 1
    dx, dy = (x - x0) / length, (y - y0) / length
    back, side = 6 + weight, 2.6 + 0.6 * weight
    bx, by = x - back * dx, y - back * dy
    head = [(x, y), (bx - side * dy, by + side * dx), (bx + side * dy, by - side * dx)]
    return [Line([*points[:-1], (bx + dx, by + dy)], colour, weight), Line(head, "none", fill=colour)]
