"""`explore`: backpropagation one step at a time, as a page or as numbered slides."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from ...core import GraphError, Tensor, describe
from ..derivation.chain import Chain
from ..pictures.figure import Figure, Style
from ..pictures.palette import FAINT
from ..pictures.picture import FilePath, check_dpi, checked_path
from ..pictures.scene import Scene
from .page import page
from .slides import write_slides
from .story import Story

__all__ = ["Explorer", "explore"]


@dataclass(frozen=True, repr=False)
class Explorer:
    """The step-through page. It shows in Jupyter; `html` is its text, and `files` lists what `explore` wrote."""

    html: str
    files: list[Path]

    def _repr_html_(self) -> str:
        """In a frame of its own, so that it shares no id, style or key with the notebook or with another page."""
        return (
            f'<iframe title="Backpropagation, step by step" srcdoc="{escape(self.html)}" sandbox="allow-scripts" '
            f'style="box-sizing:border-box;width:100%;height:760px;border:1px solid {FAINT}"></iframe>'
        )

    def __repr__(self) -> str:
        if self.files:
            return f"<Explorer, written to {self.files[0]}{f' … {self.files[-1]}' if self.files[1:] else ''}>"
        return '<Explorer: show it in Jupyter, or write it with explore(L, "steps.html")>'


def explore(
    L: Tensor,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    lr: float = 0.1,
    update: Iterable[Tensor] | None = None,
    boxes: str = "equations",
    steps: str | None = None,
    digits: int = 4,
    direction: str | None = None,
    dpi: float = 192,
    limit: int = 400,
) -> Explorer:
    """Step through the forward pass, the backward pass and one update. No tensor is changed.

    path:    steps.html writes the page; steps.pdf or steps.png writes steps-01.pdf, steps-02.pdf and so on
    lr:      the learning rate of the update
    update:  the parameters that it moves; by default all

    The other options are those of `draw`.
    """
    file = None if path is None else checked_path(path, (".html", ".pdf", ".png"))
    if not isinstance(lr, numbers.Real) or not 0 < lr < math.inf:
        raise ValueError(f"lr is a positive number, not {lr!r}")
    check_dpi(dpi)
    style = Style(digits, direction, live=True)
    scene = Scene(L, names, boxes=boxes, steps=steps, limit=limit)
    story = Story(Figure(scene, style), float(lr), _parameters(scene.chain, update))
    html = page(story)
    if file is None:
        return Explorer(html, [])
    if file.suffix.lower() != ".html":
        return Explorer(html, write_slides(story, file, dpi))
    file.write_text(html, encoding="utf-8")
    return Explorer(html, [file])


def _parameters(chain: Chain, update: Iterable[Tensor] | None) -> list[Tensor]:
    if chain.root.size == 1 and not chain.root.requires_grad:
        raise GraphError(
            f"{describe(chain.root)} depends on no tracked tensor, so there is no backward pass to step through. "
            "Was it computed under no_grad(), from .data, or from tensors with requires_grad=False?"
        )
    chain.require(chain.root)
    if update is None:
        return [t for t in chain.stops if not t.op and t in chain.grads]
    chosen = [update] if isinstance(update, Tensor) else list(update)
    for t in chosen:
        chain.require(t)
        if t.op:
            raise ValueError(f"update= lists parameters, and {describe(t)} is computed from others")
    return chosen
