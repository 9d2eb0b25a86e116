"""What the page tells of a box that is clicked: its numbers, and the derivation of its gradient and of each cell's."""

from dataclasses import dataclass, field
from itertools import islice

from ...core import Tensor
from ..derivation.derivation import Block
from ..derivation.explanation import blocks_in
from ..pictures.cells import Window
from ..pictures.scene import Box
from .story import Story
from .terms import Term, Terms

# A page holds every derivation, so these keep it small and quick to make.
_ROOMY = 80  # boxes; past this a derivation quotes the gradients before it, which are a click away
_BLOCKS = 12  # of one derivation
_CELLS = 600  # whose arithmetic is written out
_WORK = 300_000_000  # entries that may be computed for them


@dataclass
class Details:
    title: str
    words: str
    terms: list[Term] = field(default_factory=list)
    derivation: list[Block] = field(default_factory=list)
    cells: list[Block] = field(default_factory=list)  # the arithmetic behind each cell of the gradient


def details(story: Story) -> dict[Box, Details]:
    scene, terms = story.scene, story.terms
    roomy = len(story.chain.stops) <= _ROOMY
    found = {box: _about(box, terms, roomy) for box in scene.boxes}
    cells, work = _CELLS, _WORK
    for box in sorted(scene.boxes, key=lambda box: box.kind != "parameter") if roomy else ():
        t, slot = box.tensor, found[box].terms[-1].slot if found[box].derivation else None
        if t is not None and slot and slot.window:
            cost = slot.window.size * t.size * sum(arrow.tail is box for arrow in scene.arrows)
            if slot.window.size <= cells and cost <= work:
                cells, work = cells - slot.window.size, work - cost
                found[box].cells = [
                    next(blocks_in(story.chain, t, terms.write, index)) for index in slot.window.indices()
                ]
    return found


def _about(box: Box, terms: Terms, roomy: bool) -> Details:
    t, chain, words = box.tensor, terms.chain, terms.write.words
    if box.fold or t is None:
        about = Details(
            words(box.title), f"{len(box.fold.members if box.fold else ()):,} values are folded into this box."
        )
    elif t.op:
        about = Details(f"{terms.name(t)} = {terms.write.formula(chain.formula(t))}", "Computed in the forward pass.")
    else:
        learned = "A parameter: learning may change it." if t.requires_grad else "It is given, and needs no gradient."
        about = Details(terms.name(t), learned)
    if t is not None:
        window = _window(t, terms, roomy)
        about.terms.append(terms.term("", "value", [terms.name(t)], t.data, window))
        if t in chain.grads:
            about.terms.append(terms.term("", "gradient", [terms.partial(t)], chain.grads[t], window))
            about.derivation = list(islice(blocks_in(chain, t, terms.write), _BLOCKS if roomy else 1))
    return about


def _window(t: Tensor, terms: Terms, roomy: bool) -> Window | None:
    rows, columns = (10, 12) if roomy else (6, 8)
    return Window.onto(t.data, t.labels, terms.chain.grads.get(t), rows, columns) if t.ndim and t.size else None
