"""What stepper.js plays: the figure as SVG and the frames as JSON, in one HTML file or in another page."""

import contextlib
import hashlib
import json
import math
import numbers
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...core import Tensor
from ..derivation import Chain
from ..pictures import palette
from ..pictures.cards import SIZE, Reading, Slot, Style
from ..pictures.figure import Moment
from ..pictures.layers import NoLayers
from ..pictures.lettering import FONT
from ..pictures.scene import Names, Scene
from .panels import Panel, Panels
from .staging import Staging
from .story import EMPHASIS, Frame, Story
from .terms import Term

LIMIT = 400  # boxes
_COLOURS = ("INK", "MUTED", "LINE", "FAINT", "PAPER", "GROUP", "HIGHLIGHT", "POSITIVE", "NEGATIVE")
_DEFAULTS = {("text-anchor", "start"), ("stroke", "none"), ("font-size", f"{SIZE}.00"), ("fill", palette.INK)}
_SVG = "{http://www.w3.org/2000/svg}"


class Steps:
    """One loss's frames, for `new Stepper(element).load(steps.data(), steps.svg())`. The options are `explore`'s."""

    def __init__(
        self,
        L: Tensor,
        names: Names = None,
        lr: float = 0.1,
        update: Iterable[Tensor | str] | None = None,
        view: str | None = None,
        boxes: str = "equations",
        steps: str | None = None,
        digits: int = 4,
        direction: str | None = None,
        limit: int = LIMIT,
        rate_set_by: str = "with lr= or --lr",
    ) -> None:
        if not isinstance(lr, numbers.Real) or not 0 < lr < math.inf:
            raise ValueError(f"lr is a positive number, not {lr!r}")
        if view not in (None, "graph", "layers"):
            raise ValueError(f'view is "graph" or "layers", not {view!r}; "flow" has no steps, and is for draw')
        style = Style(digits, direction, live=True)
        scene = Scene(L, names, boxes, steps, limit, weights=update)
        self.story: Story = Story(scene, style, float(lr), rate_set_by)
        for weight in scene.chain.graph.weights if update is not None else ():
            scene.chain.require(weight)
        self.chain: Chain = scene.chain
        self.update: list[Tensor] = self.story.moved
        self.tensors: dict[str, Tensor] = {box.id: box.tensor for box in scene.boxes if box.tensor is not None}
        self.staging: Staging | None = None
        if view == "layers":
            self.staging = Staging(self.story, limit)
        elif view is None and not self.story.scene.is_scalar:
            with contextlib.suppress(NoLayers):
                self.staging = Staging(self.story, limit)
        parts = self.staging.layers.parts if self.staging else []
        reads_words = any(part.word or (part.kind == "input" and part.labels) for part in parts)
        self.view: str = view or ("layers" if reads_words else "graph")
        self.tensors |= self.staging.tensors if self.staging else {}

    def data(self, panels: bool = True, last_layers: bool = True) -> dict[str, Any]:
        """All the words and numbers. Its "shape" stays the same as long as the same `svg()` can show them.

        A page that shows no panels, or not the layers after the update, is quicker without them.
        """
        story, figure, packed = self.story, self.story.figure, _Packed(self.story)
        about = Panels(story).about
        with np.errstate(all="ignore"):
            boxes = {box.id: packed.panel(about(box)) if panels else {"name": box.title} for box in story.scene.boxes}
        drawn = [
            bool(self.staging),
            [(box.kind, box.title, card.equation) for box, card in figure.cards.items()],
            [(arrow.tail.id, arrow.head.id, len(lines)) for arrow, lines in figure.labels.items()],
            [(key, slot.window) for key, slot in figure.slots.items()],
        ]
        return {
            "shape": hashlib.sha256(ascii(drawn).encode()).hexdigest()[:16],
            "view": self.view,
            "layers": self.staging and packed.layers(self.staging, last_layers),
            "frames": list(map(packed.frame, story.frames)),
            "boxes": boxes,
            "arrows": {arrow.id: [*stroke, *figure.labels[arrow][1:][-1:]] for arrow, stroke in figure.strokes.items()},
            "tags": {tag: arrow.tail.id for arrow, tag in figure.layout.tags.items()},
            "key": [(*palette.KINDS.get(mark, (mark, "")), meaning) for mark, meaning in figure.key()],
            "notices": story.scene.notices,
            "grids": list(map(json.loads, packed.grids)),
            "windows": list(map(json.loads, packed.windows)),
            "labels": list(map(json.loads, packed.labels)),
        }

    def svg(self) -> str:
        """The graph with every arrow lit and every slot blank, in as few bytes as will do."""
        figure, blank = self.story.figure, {}
        for key, slot in figure.slots.items():
            if not slot.window or slot.has_numbers:  # room for the numbers that a later `data()` may bring
                slot.read(np.broadcast_to(-0.8888, slot.window.shape if slot.window else ()))
            blank[key] = [("", palette.PAPER)] * len(slot.readings[0])
        arrows = {arrow.id for arrow in self.story.scene.arrows}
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

    def html(self) -> str:
        # With no < in it, no name can end the script element.
        data = json.dumps(self.data(), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
        parts = {**assets(), "data": data, "graph": self.svg()}
        return re.sub(r"\{\{([\w.]+)\}\}", lambda match: parts[match[1]], _source("page.html"))


def assets() -> dict[str, str]:
    """The script, which defines `Stepper`, and its style sheet, by their file names."""
    colours = "".join(f"--{name.lower()}:{getattr(palette, name)};" for name in _COLOURS)
    script = "\n".join(map(_source, ("panels.js", "paging.js", "view.js", "stepper.js")))
    return {
        "stepper.css": f":root{{{colours}--font:{FONT}}}\n{_source('stepper.css')}",
        "stepper.js": f"{{\nconst CONTROLS = `{_source('controls.html')}`;\n{script}\nwindow.Stepper = Stepper;\n}}",
    }


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _lean(element: ElementTree.Element) -> Iterator[tuple[str, str]]:
    """Its attributes, less those that stepper.css sets once, with positions to a tenth of a point."""
    for key, value in element.items():
        if key in ("d", "points", "x", "y"):
            yield key, re.sub(r"(\.\d)\d+", r"\1", value)
        elif key != "font-family" and not key.endswith("space") and (key, value) not in _DEFAULTS:
            yield key, value


class _Packed:
    """Frames and panels as JSON. Numbers are shown many times over, so each set is stored once, in `grids`."""

    def __init__(self, story: Story) -> None:
        self.grids: dict[str, int] = {}
        self.windows: dict[str, int] = {}
        self.labels: dict[str, int] = {}
        self._figure, self._slots = story.figure, story.figure.slots

    def frame(self, frame: Frame) -> dict[str, Any]:
        asked = ("label", "answer", "slack", "mistakes", "before", "change")
        return {
            "phase": frame.phase,
            **{part: getattr(frame, part).split(EMPHASIS) for part in ("title", "words", "moral")},
            "terms": self._terms(frame.terms),
            "readings": {key: self._grid(self._slots[key], reading) for key, reading in frame.readings.items()},
            "lit": self._figure.lit(frame.boxes, frame.arrows),
            "question": frame.question and {part: getattr(frame.question, part) for part in asked},
        }

    def panel(self, panel: Panel) -> dict[str, Any]:
        labels = [words and _stored(self.labels, words) for words in panel.labels]
        return {**vars(panel), "terms": self._terms(panel.terms), "labels": labels}

    def layers(self, staging: Staging, last: bool) -> dict[str, Any]:
        pictures = {"svg": staging.layers.drawing.svg(), "after": staging.after().svg() if last else ""}
        return {**pictures, "appears": staging.appears, "lit": staging.lit, "boxes": staging.boxes}

    def _terms(self, terms: Iterable[Term]) -> list[Any]:
        return [(t.sign, t.role, t.lines, t.slot and self._grid(t.slot, t.slot.readings[0])) for t in terms]

    def _grid(self, slot: Slot, reading: Reading) -> int:
        *cells, (summary, fill) = reading
        grid: dict[str, Any] = {"summary": summary, "fill": fill}
        if w := slot.window:
            axes = {"rows": w.rows.labels, "columns": w.columns.labels, "telling": [w.rows.telling, w.columns.telling]}
            look = {"extent": w.extent, "numbers": slot.has_numbers, "upright": w.upright, "shape": w.shape}
            grid["window"] = _stored(self.windows, axes | look | {"indices": w.indices()})
            grid["texts"] = " ".join(words for words, _ in cells)
            grid["fills"] = "".join(colour[1:] for _, colour in cells)
        return _stored(self.grids, grid)


def _stored(table: dict[str, int], entry: object) -> int:
    return table.setdefault(json.dumps(entry), len(table))
