"""A story as numbered pictures that share one layout, for slides that build up."""

import json
import os
import re
import textwrap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ..pictures.canvas import Drawing
from ..pictures.cards import SIZE, SMALL, Reading
from ..pictures.figure import Moment
from ..pictures.lettering import FONT
from ..pictures.markup import cell, table, text, wrapped
from ..pictures.palette import INK, MUTED
from ..pictures.picture import Picture
from .staging import Staging
from .story import EMPHASIS, Frame, Story
from .terms import Term


def write_slides(story: Story, staging: Staging | None, file: Path, dpi: float) -> list[Path]:
    """steps.pdf becomes steps-01.pdf, steps-02.pdf and so on: of the layers if they are given, or else of the graph."""
    slides: list[Drawing | Picture] = list(_layers(staging, dpi) if staging else _graphs(story, dpi))
    digits = max(2, len(str(len(slides))))
    files = [file.with_stem(f"{file.stem}-{number + 1:0{digits}}") for number in range(len(slides))]
    # A graph waits for a Graphviz process. Matplotlib, which paints the layers, takes one thread at a time.
    with ThreadPoolExecutor(1 if staging else os.cpu_count()) as pool:
        list(pool.map(lambda slide, file: slide.write(file), slides, files))
    return files


def _layers(staging: Staging, dpi: float) -> Iterator[Drawing]:
    """A slide for each frame that adds something to the picture, and one for the new loss."""
    frames, drawing = staging.story.frames, staging.layers.drawing
    marks = [(id, kind) for (_, id), group in drawing.groups.items() for kind in group if kind]
    appears = {(id, kind): staging.appears[kind].get(id, 0) for id, kind in marks}
    for at in sorted({0, *appears.values(), len(frames) - 1} - {len(frames)}):
        drawing = staging.after() if at == len(frames) - 1 else drawing
        caption = f"{frames[at].phase.capitalize()}  |  {frames[at].title.replace(EMPHASIS, '')}"
        hidden = {mark for mark, i in appears.items() if i > at}
        yield replace(drawing.staged(hidden, staging.lit[at], ["", caption]), dpi=dpi)


def _graphs(story: Story, dpi: float) -> Iterator[Picture]:
    """Every slot and every caption takes the room of its largest content, so dot places the boxes alike each time."""
    captions = [_caption(frame) for frame in story.frames]
    width, height = _largest(captions)
    readings: dict[str, Reading] = {}
    done: set[str] = set()
    for frame, caption in zip(story.frames, captions):
        readings |= frame.readings
        arrows = {arrow.id for arrow in frame.arrows}
        done = set() if frame is story.frames[-1] else done | arrows if frame.phase == "backward" else done
        below = cell(caption, width=width, height=height, valign="top")
        lit = story.figure.lit(frame.boxes, frame.arrows)
        yield story.figure.picture(Moment(readings, done, lit, caption=below), dpi)


def _largest(tables: list[str]) -> tuple[int, int]:
    """The width and height, in points, that would hold any of them."""
    trial = Picture(node_attr={"shape": "plain", "fontname": FONT, "fontsize": str(SIZE)})
    for i, label in enumerate(tables):
        trial.node(str(i), f"<{label}>")
    nodes = json.loads(trial.pipe(format="json0"))["objects"]
    width, height = (round(72 * max(float(node[side]) for node in nodes)) + 8 for side in ("width", "height"))
    return width, height


def _caption(frame: Frame) -> str:
    heading = _prose(f"{frame.phase.capitalize()}  |  {frame.title}", INK, SIZE + 4)
    unbroken = re.sub(f"{EMPHASIS}.*?{EMPHASIS}", lambda name: name[0].replace(" ", "\xa0"), frame.words + frame.moral)
    lines = textwrap.wrap(unbroken, 124, break_long_words=False, break_on_hyphens=False)
    rows = [[cell(heading, height=34)], *([cell(_prose(line, MUTED, SIZE))] for line in lines)]
    if frame.terms:
        height = max(len(_lines(term)) for term in frame.terms)
        row = [part for t in frame.terms for part in (cell(text(f"  {t.sign}  ", size=22)), _term(t, height))]
        rows.append([cell(table([[cell(), *row, cell()]], cellpadding=3))])
    return table(rows)


def _prose(words: str, colour: str, size: int) -> str:
    parts = enumerate(words.split(EMPHASIS))
    return "".join(text(part, INK if i % 2 else colour, size=size, bold=bool(i % 2)) for i, part in parts if part)


def _lines(term: Term) -> list[str]:
    return [text(line, bold=not i) for i, formula in enumerate(term.lines) for line in wrapped(formula, 32)]


def _term(term: Term, height: int) -> str:
    """Filled up to `height` lines, so that the values stand level."""
    lines = _lines(term)
    rows = [[cell(line)] for line in (text(term.role, MUTED, size=SMALL), *lines, *[text("")] * (height - len(lines)))]
    if term.slot:
        rows.append([term.slot.html(term.slot.readings[0], labelled=True)])
    return cell(table(rows), valign="top")
