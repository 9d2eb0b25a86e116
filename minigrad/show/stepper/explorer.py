"""`explore`: backpropagation one step at a time, as a page or as numbered slides."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path

from ...core import Tensor
from ...files import FilePath, write
from ..pictures.palette import FAINT
from ..pictures.picture import checked_output
from ..pictures.scene import Names
from .page import LIMIT, Steps
from .slides import write_slides


@dataclass(frozen=True, repr=False)
class Explorer:
    """The step-through page. It shows in Jupyter; `html` is its text, and `files` lists what `explore` wrote."""

    html: str
    files: list[Path]
    height: int  # in a notebook, in pixels

    def _repr_html_(self) -> str:
        """In a frame of its own, so that it shares no id, style or key with the notebook or with another page."""
        return (
            f'<iframe title="Backpropagation, step by step" srcdoc="{escape(self.html)}" sandbox="allow-scripts" '
            f'style="box-sizing:border-box;width:100%;height:{self.height}px;border:1px solid {FAINT}"></iframe>'
        )

    def __repr__(self) -> str:
        if self.files:
            return f"<Explorer, written to {self.files[0]}{f' … {self.files[-1]}' if self.files[1:] else ''}>"
        return '<Explorer: show it in Jupyter, or write it with explore(L, "steps.html")>'


def explore(
    L: Tensor,
    path: FilePath | None = None,
    *,
    names: Names = None,
    lr: float = 0.1,
    update: Iterable[Tensor | str] | None = None,
    view: str | None = None,
    boxes: str = "equations",
    steps: str | None = None,
    digits: int = 4,
    direction: str | None = None,
    dpi: float = 192,
    limit: int = LIMIT,
) -> Explorer:
    """Step through the forward pass, the backward pass and one update. No tensor is changed.

    path:    steps.html writes the page; steps.pdf or steps.png writes steps-01.pdf, steps-02.pdf and so on
    lr:      the learning rate of the update
    update:  the tensors that it moves, or their names; by default the weights
    view:    "layers" or "graph"; by default a page opens a language model in its layers, and slides show the graph

    The other options are those of `draw`.
    """
    file = checked_output(path, (".html", ".pdf", ".png"), dpi)
    told = Steps(L, names, lr, update, view, boxes, steps, digits, direction, limit)
    html, height = told.html(), 560 if told.story.scene.is_scalar and len(told.story.scene.boxes) <= 12 else 720
    if file is None or file.suffix.lower() == ".html":
        return Explorer(html, [write(file, html)] if file else [], height)
    return Explorer(html, write_slides(told.story, told.staging if view == "layers" else None, file, dpi), height)
