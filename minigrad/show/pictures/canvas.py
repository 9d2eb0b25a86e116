"""A drawing: shapes in named groups, which a page can show one by one. It writes its own SVG."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ...files import FilePath, check_writable, write
from ..formula import broken
from .lettering import FONT, width
from .painting import painted
from .palette import HIGHLIGHT, PAPER
from .shapes import Label, Rect, Shape, moved

SLIDE = 960, 470  # a 16:9 slide, below its title
LINE_HEIGHT = 21
FORMATS = ".svg", ".png", ".pdf"


def shrinking(svg: str) -> str:
    """The same picture, made to shrink into a notebook's cell that is narrower."""
    return svg.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1)


@dataclass(repr=False)
class Drawing:
    """A picture that shows in Jupyter. `pipe(format="svg")`, "png" or "pdf" gives its bytes."""

    width: float
    height: float
    # By (class, id), then by the pass that a shape waits for: "", "value" or "gradient"
    groups: dict[tuple[str, str], dict[str, list[Shape]]] = field(default_factory=dict)
    dpi: float = 192

    def add(self, kind: str, id: str, shapes: Sequence[Shape], waits_for: str = "") -> None:
        self.groups.setdefault((kind, id), defaultdict(list))[waits_for].extend(shapes)

    @property
    def shapes(self) -> list[Shape]:
        return [shape for group in self.groups.values() for shapes in group.values() for shape in shapes]

    @property
    def bounds(self) -> Rect:
        every = [shape.bounds for shape in self.shapes]
        x, y = min(b.x for b in every), min(b.y for b in every)
        return Rect(x, y, max(b.right for b in every) - x, max(b.bottom for b in every) - y)

    def crop(self, margin: float) -> None:
        """Move the shapes to the top left, and take their size."""
        whole = self.bounds
        self.width, self.height = whole.width + 2 * margin, whole.height + 2 * margin
        for group in self.groups.values():
            for shapes in group.values():
                shapes[:] = [moved(shape, margin - whole.x, margin - whole.y) for shape in shapes]

    def staged(
        self, hidden: Collection[tuple[str, str]] = (), lit: Collection[str] = (), caption: Sequence[str] = ()
    ) -> Drawing:
        """A copy without the `hidden` pairs (id, "value" or "gradient"), with a marker behind the `lit` ids."""
        below = [line for text in caption for line in broken(text, self.width - 20, width)]
        staged = replace(self, height=self.height + LINE_HEIGHT * len(below), groups={})
        for (kind, id), group in self.groups.items():
            if id in lit and kind in ("node", "edge") and not isinstance(first := group[""][0], Label):
                staged.add("marker", id, [first._replace(stroke=HIGHLIGHT, weight=first.weight + 9)])
        for (kind, id), group in self.groups.items():
            for waits_for, shapes in group.items():
                staged.add(kind, id, [] if (id, waits_for) in hidden else shapes, waits_for)
        for i, line in enumerate(below):
            staged.add("caption", "caption", [Label(self.width / 2, self.height + LINE_HEIGHT * i + 8, line)])
        return staged

    def without(self, waits_for: str) -> Drawing:
        return self.staged({(id, waits_for) for _, id in self.groups})

    def svg(self) -> str:
        w, h = math.ceil(self.width), math.ceil(self.height)
        size = f'width="{w}pt" height="{h}pt" viewBox="0 0 {w} {h}"'
        parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="{FONT}" stroke-linejoin="round">']
        parts.append(Rect(0, 0, w, h, PAPER).svg())
        for (kind, id), group in self.groups.items():
            unseen = ' pointer-events="all"' * (kind == "weight")  # it takes clicks, although it has no fill
            parts.append(f'<g class="{kind}" data-id="{id}"{unseen}>')
            for waits_for, shapes in group.items():
                drawn = "".join(shape.svg() for shape in shapes)
                parts.append(f'<g class="{waits_for}">{drawn}</g>' if waits_for else drawn)
            parts.append("</g>")
        return "\n".join([*parts, "</svg>\n"])

    def pipe(self, format: str = "svg", encoding: str | None = None) -> bytes | str:
        if format == "svg":
            return self.svg() if encoding else self.svg().encode()
        return painted(self.shapes, self.width, self.height, format, self.dpi)

    def write(self, path: FilePath, dpi: float | None = None) -> None:
        file = check_writable(path, FORMATS)
        write(file, replace(self, dpi=dpi or self.dpi).pipe(file.suffix[1:].lower()))

    def _repr_svg_(self) -> str:
        return shrinking(self.svg())

    def __repr__(self) -> str:
        return f"<Drawing of {self.width:.0f} × {self.height:.0f} points: show it in Jupyter, or write it to a file>"
