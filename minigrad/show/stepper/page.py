"""A story as one HTML file: the figure as SVG, the frames as JSON, and explorer.js to play them."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any
from xml.etree import ElementTree

from ..pictures import palette
from ..pictures.cards import SIZE, Reading, Slot
from ..pictures.figure import Moment
from ..pictures.fonts import FONT
from .details import Details, details
from .story import EMPHASIS, Frame, Story
from .terms import Term

_COLOURS = ("INK", "MUTED", "LINE", "FAINT", "PAPER", "GROUP", "HIGHLIGHT", "POSITIVE", "NEGATIVE")
_DEFAULTS = {("text-anchor", "start"), ("stroke", "none"), ("font-size", f"{SIZE}.00"), ("fill", palette.INK)}
_SVG = "{http://www.w3.org/2000/svg}"


def page(story: Story) -> str:
    colours = "".join(f"--{name.lower()}:{getattr(palette, name)};" for name in _COLOURS)
    parts = {
        "style": f":root{{{colours}--font:{FONT}}}\n{_source('explorer.css')}",
        "graph": _svg(story),
        # With no < in it, no name can end the script element.
        "story": json.dumps(_Data(story).whole, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        "script": "\n".join(map(_source, ("view.js", "panels.js", "explorer.js"))),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _source("explorer.html"))


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _svg(story: Story) -> str:
    """The figure with every arrow lit and in its last colour, and every slot blank, in as few bytes as will do."""
    figure = story.figure
    blank = {key: [("", palette.PAPER)] * len(slot.readings[0]) for key, slot in figure.slots().items()}
    arrows = {arrow.id for arrow in story.scene.arrows}
    root = ElementTree.fromstring(figure.picture(Moment(blank, done=arrows, lit=arrows)).pipe(format="svg"))
    for element in root.iter():
        element.tag, element.tail = element.tag.removeprefix(_SVG), None
        if element.tag == "g":
            element.text = None
            if (id := element.attrib.pop("id", "")).startswith("a_"):  # a slot, which Graphviz wraps in a link
                element[:], id = element[0][:], id.removeprefix("a_")
            element[:] = [part for part in element if part.tag != f"{_SVG}text" or (part.text or "").strip()]
            element.set("data-id", id)
        elif element.get("fill") == palette.HIGHLIGHT:
            element.set("class", "marker")
        element.attrib = dict(_lean(element))
    return ElementTree.tostring(root, encoding="unicode")


def _lean(element: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Its attributes, less those that explorer.css sets once, with positions to a tenth of a point."""
    for key, value in element.items():
        if key in ("d", "points", "x", "y"):
            yield key, re.sub(r"(\.\d)\d+", r"\1", value)
        elif key != "font-family" and not key.endswith("space") and (key, value) not in _DEFAULTS:
            yield key, value


class _Data:
    """What the scripts read. Numbers are shown many times over, so each set is stored once, in `grids`."""

    def __init__(self, story: Story) -> None:
        self._grids: dict[str, int] = {}
        self._windows: dict[str, int] = {}
        self._figure = figure = story.figure
        self._slots = figure.slots()
        self.whole: dict[str, Any] = {
            "frames": [self._frame(frame) for frame in story.frames],
            "boxes": {box.id: self._details(about) for box, about in details(story).items()},
            "tags": {tag: arrow.tail.id for arrow, tag in figure.layout.tags.items()},
            "key": [(*palette.KINDS.get(mark, (mark, "")), meaning) for mark, meaning in figure.key()],
            "notices": story.scene.notices,
        }
        self.whole |= {"grids": list(map(json.loads, self._grids)), "windows": list(map(json.loads, self._windows))}

    def _grid(self, slot: Slot, reading: Reading) -> int:
        *cells, (summary, fill) = reading
        grid: dict[str, Any] = {"summary": summary, "fill": fill}
        if w := slot.window:
            axes = {"rows": w.rows.labels, "columns": w.columns.labels, "telling": [w.rows.telling, w.columns.telling]}
            look = {"extent": w.extent, "numbers": slot.has_numbers, "upright": w.upright}
            grid["window"] = _stored(self._windows, axes | look)
            grid["texts"] = " ".join(words for words, _ in cells)
            grid["fills"] = "".join(colour[1:] for _, colour in cells)
        return _stored(self._grids, grid)

    def _frame(self, frame: Frame) -> dict[str, Any]:
        return {
            "phase": frame.phase,
            "title": frame.title.split(EMPHASIS),
            "words": frame.words.split(EMPHASIS),
            "terms": self._terms(frame.terms),
            "readings": {key: self._grid(self._slots[key], reading) for key, reading in frame.readings.items()},
            "lit": self._figure.lit(frame.boxes, frame.arrows),
        }

    def _terms(self, terms: Iterable[Term]) -> list[Any]:
        return [(t.sign, t.role, t.lines, t.slot and self._grid(t.slot, t.slot.readings[0])) for t in terms]

    def _details(self, about: Details) -> dict[str, Any]:
        return {**vars(about), "terms": self._terms(about.terms)}


def _stored(table: dict[str, int], entry: object) -> int:
    return table.setdefault(json.dumps(entry), len(table))
