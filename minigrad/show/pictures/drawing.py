"""`draw`: a graph as a picture, for a notebook, a slide or a worksheet."""

from collections.abc import Mapping
from typing import Any

from ...core import Tensor
from .figure import Figure, Moment, Style
from .picture import FilePath, Picture, check_dpi, checked_path
from .scene import Scene

__all__ = ["draw"]


def draw(
    L: Tensor,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    wrt: Tensor | None = None,
    boxes: str = "equations",
    steps: str | None = None,
    values: bool = True,
    gradients: bool = True,
    derivatives: bool | None = None,
    digits: int = 4,
    direction: str | None = None,
    dpi: float = 192,
    limit: int = 150,
) -> Picture:
    """The graph behind L as a graphviz.Digraph, also written to `path` (.svg, .png, .pdf or .dot) if that is given.

    names:       a dict such as locals(), to label tensors by their variables
    wrt:         highlight the paths from L back to this tensor
    boxes:       one box for each of the "equations", "ops" or "modules"
    steps:       an RNN's steps "open" (side by side) or "folded"; by default open while they fit within `limit`
    values:      False leaves the computed values blank, to be filled in
    gradients:   False does the same for the gradients
    derivatives: the labels on the arrows; by default shown along with the gradients, except in gated cells
    direction:   "right", "down", "up" or "left"; by default right, and an RNN's steps as columns from left to right
    dpi:         a PNG's resolution
    limit:       past this many boxes the picture is folded or cut, and says so
    """
    file = None if path is None else checked_path(path, (".svg", ".png", ".pdf", ".dot"))
    check_dpi(dpi)
    style = Style(digits, direction, values, gradients, derivatives)
    scene = Scene(L, names, boxes=boxes, steps=steps, limit=limit, keep=wrt)
    picture = (figure := Figure(scene, style)).picture(_finished(figure, wrt), dpi)
    if file:
        picture.write(file)
    return picture


def _finished(figure: Figure, wrt: Tensor | None) -> Moment:
    """The moment after the backward pass."""
    scene, style = figure.scene, figure.style
    readings = {}
    for box, card in figure.cards.items():
        if (t := box.tensor) is not None and card.value:
            readings[f"{box.id}v"] = card.value.read(t.data if style.values or not t.op else None)
            if card.grad:
                readings[f"{box.id}g"] = card.grad.read(scene.chain.grads[t] if style.gradients else None)
    done = {arrow.id for arrow in scene.arrows}
    if wrt is None:
        return Moment(readings, done)
    paths = scene.paths_to(wrt)
    dim = ({box.id for box in scene.boxes} | done) - {part.id for part in paths}
    dim |= {tag for arrow, tag in figure.layout.tags.items() if arrow not in paths}
    lit = {box.id for box in scene.boxes if box.tensor is wrt}
    return Moment(readings, done, lit | {tag for arrow, tag in figure.layout.tags.items() if arrow.tail.id in lit}, dim)
