"""What the page tells of a box: its numbers, what each use adds to its gradient, and their arithmetic."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...core import Tensor, Value
from ...functions import ops
from ..derivation import Link, derive, norm
from ..formula import Row, summed, written
from ..formula.entries import entry, products
from ..formula.symbols import Symbol, call, constant
from ..pictures.cells import Window
from ..pictures.scene import Arrow, Box
from .story import Story, rule_of
from .terms import Numbers, Term

# A page holds every panel, so these keep it small and quick to make.
_ROOMY = 120  # boxes; past this, a panel shows fewer cells and no whole derivation
_SHORT = 12  # equations between a value and the loss; further back, a panel leads to the next one
_CELLS = 16_000  # whose products are written out; of further ones, only what each use adds
_NUMBERS = 800_000  # to page through, beyond the cells that a panel opens with
_LONG_SUM, _LARGEST = 128, 3  # terms: of the longest sum that is opened, and of a long one that are shown


class Use(NamedTuple):
    """One arrow's contribution to a gradient."""

    label: str
    box: str  # that it comes back from
    rule: str
    amount: str  # of an array, its norm
    cells: list[str]  # each cell's number, after its arithmetic and " = " if it has any
    numbers: str | None  # all of it, for paging; of a look-up, the gradient of what was looked up
    look_up: dict[str, Any] | None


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
    whole: list[str | None] = field(default_factory=list)  # all the numbers of each term, if it shows only some
    labels: list[list[str] | None] = field(default_factory=list)  # the words along each axis


class Panels:
    def __init__(self, story: Story) -> None:
        self.story, self.chain, self.terms = story, story.chain, story.terms
        self._roomy, self._cells_left = len(story.chain.variables) <= _ROOMY, _CELLS
        self._numbers, self._numbers_left = Numbers(min(self.terms.digits, 3)), _NUMBERS

    def about(self, box: Box) -> Panel:
        t, chain, terms, name = box.tensor, self.chain, self.terms, self.terms.write.words(box.title)
        if box.fold or t is None:
            panel = Panel(box.title, name, f"This box stands for {len(box.fold.members if box.fold else ()):,} values.")
        elif t.op:
            panel = Panel(box.title, f"{name} = {terms.write.formula(chain.formula(t))}", "Computed from")
        else:
            panel = Panel(box.title, name, "The update moves it." if t in set(self.story.moved) else "It is given.")
        sources = list(dict.fromkeys(arrow.tail for arrow in box.entering))
        panel.sources = [(terms.write.words(source.title), source.id) for source in sources[:_SHORT]]
        if t is None:
            return panel
        cells = (12 if t.ndim == 1 else 8) if self._roomy else 4
        grad = chain.grads.get(t)
        window = Window.onto(t.data, t.labels, grad, cells, cells)
        after = self.story.after.get(t, t.data)
        for role, value in (("value", t.data), ("after the update", after)):
            panel.terms.append(terms.term("", role, [terms.name(t)], value, window))
        if window and not window.whole and 3 * t.size <= self._numbers_left:
            panel.whole = [self._written(array) for array in (t.data, after, grad) if array is not None]
            panel.labels = [list(words) if (words := (t.labels or {}).get(axis)) else None for axis in range(t.ndim)]
        if window and t.op and not box.fold:
            panel.cells = self._cells(t.data, chain.formula(t), window)
        if grad is not None:
            panel.terms.append(terms.term("", "gradient", [terms.partial(t)], grad, window))
            arrows = [] if box.fold else list(filter(self.story.scene.flows, box.leaving))
            paged = bool(panel.whole) and len(arrows) > 1 and len(arrows) * t.size <= self._numbers_left / 8
            panel.uses = [self._use(arrow, window, paged) for arrow in arrows]
            if self._roomy and len(chain.uses(t)) <= _SHORT:
                panel.derivation = written(derive(chain, t), terms.write)
        return panel

    def _use(self, arrow: Arrow, window: Window | None, paged: bool) -> Use:
        share, step = self.story.scene.contribution(arrow), self.story.step_of(arrow.head)
        label = f"{step}, in " * bool(step) + self.terms.write.words(arrow.head.title)
        amount = self._numbers.number(norm(share)) if np.ndim(share) else self.terms.write.number(share)
        cells = self._cells(share, arrow.link.formula if arrow.link else constant(share), window) if window else []
        node = _looked_up(arrow.link)
        if node is not None and (numbers := self._written(self.chain.grads[node])):
            return Use(label, arrow.head.id, rule_of(arrow), amount, cells, numbers, _look_up(node))
        return Use(label, arrow.head.id, rule_of(arrow), amount, cells, self._written(share) if paged else None, None)

    def _written(self, array: Value) -> str | None:
        if np.size(array) > self._numbers_left:
            return None
        self._numbers_left -= np.size(array)
        return " ".join(f"{x:.{min(self.terms.digits, 3)}g}" for x in np.ravel(array).tolist())

    def _cells(self, value: Value, formula: Symbol, window: Window) -> list[str]:
        self._cells_left -= window.size
        cells = []
        for at in window.indices():
            result = self._numbers.number(value[at])
            working = self._arithmetic(formula, at) if self._cells_left > 0 else result
            cells.append(result if working == result else f"{working} = {result}")
        return cells

    def _arithmetic(self, x: Symbol, at: tuple[int, ...]) -> str:
        """One entry of a formula, in numbers. Of a long sum, the largest terms."""
        if x.head is np.matmul:  # in NumPy, since a row may have a product for every word
            a, b = _row_and_column(x, at)
            terms = a * b
        elif x.head is np.sum and x.args[0].size <= _LONG_SUM * x.size:
            found = products(x, at)
            terms = np.array([term.value for term in found])
        else:
            return self._numbers.formula(entry(x, at))
        shown = np.arange(len(terms)) if len(terms) <= 2 * _LARGEST else np.argsort(-abs(terms))[:_LARGEST]
        symbols = (
            call(np.multiply, constant(a[k]), constant(b[k])) if x.head is np.matmul else found[k] for k in shown
        )
        rest = [f"{len(terms) - len(shown):,} smaller terms"] if len(shown) < len(terms) else []
        return summed([*map(self._numbers.formula, symbols), *rest]) or "0"


def _looked_up(link: Link | None) -> Tensor | None:
    return link.path[-1].node if link and link.path[-1].op is ops.index else None


def _look_up(node: Tensor) -> dict[str, Any]:
    """Which cell of the table each cell of C[ids] came from. A row that is read twice gets two contributions."""
    table, key = node.inputs[0], node.params["key"]
    ids, *rest = key if type(key) is tuple and key else [key]
    by_rows = np.asarray(ids).dtype.kind in "iu" and all(isinstance(part, slice) for part in rest)
    listed = ", ".join(map(str, np.ravel(ids)[: 2 * _SHORT])) + ", …" * (np.size(ids) > 2 * _SHORT) if by_rows else ""
    return {
        "cells": np.arange(table.size).reshape(table.shape)[key].ravel().tolist(),
        "shape": node.shape,
        "axes": np.ndim(ids) if by_rows else node.ndim,  # those that give a position among the ids
        "ids": listed,
    }


def _row_and_column(product: Symbol, at: tuple[int, ...]) -> tuple[Value, Value]:
    A, B = (constant(factor).value for factor in product.args)
    at, column = (at[:-1], at[-1:]) if B.ndim > 1 else (at, ())
    batch, row = (at[:-1], at[-1:]) if A.ndim > 1 else (at, ())
    A, B = (np.broadcast_to(M, product.shape[: len(batch)] + M.shape[-2:]) for M in (A, B))
    return A[batch][row], B[batch].T[column]
