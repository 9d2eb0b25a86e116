"""What the page tells of a box: its numbers, what each use adds to its gradient, and their arithmetic."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...core import Value
from ..derivation import derive, written
from ..formula import Row
from ..formula.entries import entry
from ..formula.symbols import Symbol, constant
from ..pictures.cells import Window, norm
from ..pictures.scene import Arrow, Box
from .story import Story, rule_of
from .terms import Numbers, Term

# A page holds every panel, so these keep it small and quick to make.
_ROOMY = 120  # boxes; past this, a panel shows fewer cells and no whole derivation
_SHORT = 12  # equations between a value and the loss; further back, a panel leads to the next one
_CELLS = 16_000  # whose products are written out; of further ones, only what each use adds
_PRODUCTS = 3  # of one long sum


@dataclass
class Use:
    """One arrow's contribution to a gradient."""

    label: str
    box: str  # that it comes back from
    rule: str
    size: float  # an array's norm
    text: str
    cells: list[str]  # each cell's number, after its arithmetic and " = " if it has any


@dataclass
class Panel:
    name: str
    title: str
    words: str
    sources: list[tuple[str, str]] = field(default_factory=list)  # the names and ids of the boxes that it is made from
    terms: list[Term] = field(default_factory=list)  # its value, its value after the update, its gradient
    cells: list[str] = field(default_factory=list)  # the arithmetic of each cell of its value
    uses: list[Use] = field(default_factory=list)
    derivation: list[list[Row]] = field(default_factory=list)


class Panels:
    def __init__(self, story: Story) -> None:
        self.story, self.chain, self.terms = story, story.chain, story.terms
        self._roomy, self._cells_left = len(story.chain.stops) <= _ROOMY, _CELLS
        self._numbers = Numbers(min(self.terms.digits, 3))
        self._leaving: dict[Box, list[Arrow]] = defaultdict(list)
        self._sources: dict[Box, list[Box]] = defaultdict(list)
        for arrow in story.scene.arrows:
            self._leaving[arrow.tail] += [arrow] * story.scene.flows(arrow)
            self._sources[arrow.head].append(arrow.tail)

    def about(self, box: Box) -> Panel:
        t, chain, terms, name = box.tensor, self.chain, self.terms, self.terms.write.words(box.title)
        if box.fold or t is None:
            panel = Panel(box.title, name, f"This box stands for {len(box.fold.members if box.fold else ()):,} values.")
        elif t.op:
            panel = Panel(box.title, f"{name} = {terms.write.formula(chain.formula(t))}", "Computed from")
        else:
            panel = Panel(box.title, name, "The update moves it." if t in set(self.story.moved) else "It is given.")
        panel.sources = [(terms.write.words(x.title), x.id) for x in dict.fromkeys(self._sources[box])][:_SHORT]
        if t is None:
            return panel
        cells = (12 if t.ndim == 1 else 8) if self._roomy else 4
        grad = chain.grads.get(t)
        window = Window.onto(t.data, t.labels, grad, cells, cells, upright=True) if t.ndim and t.size else None
        for role, value in (("value", t.data), ("after the update", self.story.after.get(t, t.data))):
            panel.terms.append(terms.term("", role, [terms.name(t)], value, window))
        if window and t.op and not box.fold:
            panel.cells = self._cells(t.data, chain.formula(t), window)
        if grad is not None:
            panel.terms.append(terms.term("", "gradient", [terms.partial(t)], grad, window))
            panel.uses = [] if box.fold else [self._use(arrow, window) for arrow in self._leaving[box]]
            if self._roomy and len(chain.uses(t)) <= _SHORT:
                panel.derivation = written(derive(chain, t), terms.write)
        return panel

    def _use(self, arrow: Arrow, window: Window | None) -> Use:
        link, share, write = arrow.link, self.story.scene.contribution(arrow), self.terms.write
        step = self.story.step_of(arrow.head)
        label = f"{step}, in " * bool(step) + write.words(arrow.head.title)
        size = norm(share) if np.ndim(share) else float(share)
        rule = link.trace(self.chain.gradient(link.output)) if link else constant(share)
        cells = self._cells(share, rule, window) if window else []
        text = self._numbers.number(size) if np.ndim(share) else write.number(size)
        return Use(label, arrow.head.id, rule_of(arrow), size if np.isfinite(size) else 0, text, cells)

    def _cells(self, value: Value, formula: Symbol, window: Window) -> list[str]:
        self._cells_left -= window.size
        stages = (
            (self._arithmetic(formula, at) if self._cells_left > 0 else "", self._numbers.number(value[at]))
            for at in window.indices()
        )
        return [" = ".join(dict.fromkeys(filter(None, pair))) for pair in stages]

    def _arithmetic(self, x: Symbol, at: tuple[int, ...]) -> str:
        """One entry of a formula, in numbers. Of a row times a column, the largest products."""
        if x.head is not np.matmul:
            return self._numbers.formula(entry(x, at))
        A, B = (constant(factor).value for factor in x.args)
        at, column = (at[:-1], at[-1:]) if B.ndim > 1 else (at, ())
        batch, row = (at[:-1], at[-1:]) if A.ndim > 1 else (at, ())
        a = np.broadcast_to(A, x.shape[: len(batch)] + A.shape[-2:])[*batch, *row]
        b = np.broadcast_to(B, x.shape[: len(batch)] + B.shape[-2:])[*batch, :, *column]
        shown = np.arange(len(a)) if len(a) <= 2 * _PRODUCTS else np.argsort(-np.abs(a * b))[:_PRODUCTS]
        products = [
            "·".join(f"({n})" if "−" in n[0] else n for n in map(self._numbers.number, (a[k], b[k]))) for k in shown
        ]
        return " + ".join(products + [f"{len(a) - len(shown):,} smaller products"] * (len(shown) < len(a)))
