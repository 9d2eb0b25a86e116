"""`draw`: a graph as a picture, for a notebook, a slide or a worksheet."""

from collections.abc import Iterable

from ...core import Tensor
from ...files import FilePath
from ..derivation import Chain
from .canvas import FORMATS, Drawing
from .cards import Style
from .figure import Figure, Moment
from .flow import Flow
from .layers import Layers
from .layers.symbols import WordLists
from .picture import Picture, checked_output
from .scene import Names, Scene

__all__ = ["draw"]
VIEWS = ("graph", "layers", "flow")


def draw(
    L: Tensor,
    path: FilePath | None = None,
    *,
    view: str = "graph",
    names: Names = None,
    weights: Iterable[Tensor | str] | None = None,
    words: WordLists = None,
    wrt: Tensor | str | None = None,
    boxes: str = "equations",
    steps: str | None = None,
    values: bool = True,
    gradients: bool = True,
    derivatives: bool | None = None,
    sizes: bool = False,
    digits: int = 4,
    direction: str | None = None,
    dpi: float = 192,
    limit: int = 150,
) -> Picture | Drawing:
    """A picture of what L was computed from, also written to `path` (.svg, .png or .pdf) if that is given.

    view:        "graph", every equation, as a graphviz.Digraph (which .dot also takes); "layers", the diagram that
                 textbooks draw; or "flow", the gradient's size at each layer or time step
    names:       a dict such as locals(), to label tensors by their variables
    weights:     the tensors that are weights, or their names, where the code does not tell them from the inputs
    words:       for the layers view, the vocabulary; or a dict with a list for each table, such as {"C": words}
    wrt:         highlight the paths from L back to this tensor, or to the one of this name
    boxes:       one box for each of the "equations", "ops" or "modules"
    steps:       an RNN's steps, or other repeats, "open" or "folded" into one box; by default open while they fit
    values:      False leaves the computed values blank, to be filled in
    gradients:   False does the same for the gradients
    derivatives: the labels on the arrows; by default shown along with the gradients, except in gated cells
    sizes:       True writes every array's shape and norm
    digits:      significant digits
    direction:   "right", "down", "up" or "left"; by default right, and an RNN's steps as columns from left to right
    dpi:         a PNG's resolution
    limit:       past this many boxes the picture is folded or cut, and says so
    """
    if view not in VIEWS:
        raise ValueError(f"view is one of {', '.join(VIEWS)}, not {view!r}")
    file = checked_output(path, (*FORMATS, ".dot") if view == "graph" else FORMATS, dpi)
    style = Style(digits, direction, values, gradients, derivatives, sizes=sizes)
    weights = [weights] if isinstance(weights, Tensor | str) else weights and list(weights)
    wrt = Chain(L, names).find(wrt) if isinstance(wrt, str) else wrt
    picture: Picture | Drawing
    if view == "graph":
        figure = Figure(Scene(L, names, boxes, steps, limit, wrt, weights), style)
        if figure.layout.is_too_broad and steps is None and boxes == "equations" and not figure.scene.notices:
            figure = Figure(Scene(L, names, boxes, "folded", limit, wrt, weights), style)
            if any(box.fold for box in figure.scene.boxes):
                figure.scene.notices.append('Repeats share a box, to fit a page; steps="open" shows each.')
        picture = figure.picture(_finished(figure, wrt), dpi)
    elif (boxes, steps, derivatives, direction) != ("equations", None, None, None):
        raise ValueError(f'boxes, steps, derivatives and direction are options of view="graph", not of "{view}"')
    else:
        chain = Chain(L, names, weights=weights)
        picture = Flow(chain).drawing if view == "flow" else _layers(chain, style, wrt, limit, words)
        picture.dpi = dpi
    if file:
        picture.write(file)
    return picture


def _layers(chain: Chain, style: Style, wrt: Tensor | None, limit: int, words: WordLists) -> Drawing:
    layers = Layers(chain, digits=style.digits, limit=limit, words=words)
    drawing = layers.drawing
    if wrt is not None:
        chain.require(wrt)
        drawing = drawing.staged(lit=layers.showing(wrt))
    drawing = drawing if style.values else drawing.without("value")
    return drawing if style.gradients else drawing.without("gradient")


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
