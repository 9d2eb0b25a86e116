"""The sums that a frame shows, as a row of terms: each with its role, its symbols and its numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...op import Value
from ...tensor import Tensor
from ..chain import Chain, Link
from ..notation import Binding, Text, Written
from ..symbols import Symbol, constant
from .cards import Slot
from .cells import Window

UPSTREAM, LOCAL = "upstream gradient", "local derivative"
_PRODUCTS = {np.multiply: "⊙", np.matmul: "·", np.outer: "·"}


@dataclass(frozen=True)
class Term:
    sign: str  # what stands before it
    role: str
    lines: list[str]  # its symbol, then what that equals
    slot: Slot | None = None  # its one reading is the term's value


class _Numbers(Text):
    """Formulas with each scalar's value in place of its name."""

    def written(self, x: Symbol) -> Written:
        return super().written(constant(x.value) if x.head == "name" and not x.ndim else x)


class Terms:
    """Makes the terms of one chain. No formula is written here: all come from its links."""

    def __init__(self, chain: Chain, digits: int) -> None:
        self.chain, self.digits, self.write = chain, digits, Text(digits)
        self._windows: dict[Tensor, Window | None] = {}

    def window(self, t: Tensor) -> Window | None:
        if t not in self._windows:
            self._windows[t] = Window.small(t.data, t.labels, self.chain.grads.get(t)) if t.ndim and t.size else None
        return self._windows[t]

    def term(self, sign: str, role: str, lines: list[str], value: Value, window: Window | None = None) -> Term:
        """Lines that only repeat another, or the value, are left out."""
        slot = Slot("", "", self.digits, window)
        *_, (written, _) = slot.read(value)
        symbol, *others = dict.fromkeys(lines)
        return Term(sign, role, [symbol, *(f"= {line}" for line in others if line != written)], slot)

    def name(self, t: Tensor) -> str:
        return self.write.name(self.chain.name(t))

    def partial(self, t: Tensor) -> str:
        return self.write.partial(self.name(self.chain.root), self.name(t))

    def value(self, sign: str, role: str, t: Tensor, data: Value = None) -> Term:
        return self.term(sign, role, [self.name(t)], t.data if data is None else data, self.window(t))

    def gradient(self, sign: str, role: str, t: Tensor) -> Term:
        return self.term(sign, role, [self.partial(t)], self.chain.grads[t], self.window(t))

    def _spelled(self, formula: Symbol) -> list[str]:
        """In symbols, and with the numbers put in."""
        return [self.write.formula(formula), _Numbers(self.digits).formula(formula)]

    def computed(self, t: Tensor) -> Term:
        return self.term("→", "result", [self.name(t), *self._spelled(self.chain.formula(t))], t.data, self.window(t))

    def factors(self, link: Link) -> list[Term]:
        """The upstream gradient and the local derivative, in the order in which they are multiplied."""
        upstream = self.gradient("", UPSTREAM, link.output)
        if not link.output.ndim:
            local = link.pull(link.output.dtype.type(1))
            lines = [link.partial, *self._spelled(link.derivative)]
            return [upstream, self.term("×", LOCAL, lines, local, self.window(link.input))]
        g = self.chain.gradient(link.output)
        rule = link.trace(g)
        if rule is g:
            return [upstream, self.term("×", LOCAL, [link.partial], np.float64(1))]
        others = [constant(x) for x in rule.args if x is not g] if rule.head in _PRODUCTS else []
        if len(others) != 1 or _quotes(others[0], g):  # no plain product, so the rule stands whole
            return [upstream, Term("→", "the local rule", [self.write.formula(rule)])]
        (local,) = others
        sign, first = _PRODUCTS[rule.head] if local.ndim else "×", rule.args[0] is g
        written = self.write.formula(local, Binding.ATOM if rule.head is np.outer else Binding.SUM)
        if rule.head is np.outer and first:
            written = self.write.transposed.format(written)
        elif rule.head is np.outer:
            upstream = replace(upstream, lines=[self.write.transposed.format(f"({upstream.lines[0]})")])
        factor = self.term(sign if first else "", LOCAL, [written], local.value, self._factor_window(link, local))
        return [upstream, factor] if first else [factor, replace(upstream, sign=sign)]

    def _factor_window(self, link: Link, factor: Symbol) -> Window | None:
        """The cells that the factor's own box shows, if it has one; else those that it is multiplied with."""
        if not factor.ndim or not factor.size:
            return None
        turned = factor.ndim == 2 and factor.head in (np.transpose, np.matrix_transpose)
        for x in (use.input for use in self.chain.links(link.output)):
            if self.chain.symbol(x) is (factor.args[0] if turned else factor) and (window := self.window(x)):
                return Window(window.columns, window.rows, False, factor.shape) if turned else window
        if factor.shape == link.output.shape:
            return self.window(link.output)
        return Window.small(factor.value, None, None)


def _quotes(formula: object, symbol: Symbol) -> bool:
    parts = formula.args if isinstance(formula, Symbol) else formula if isinstance(formula, list | tuple) else ()
    return formula is symbol or any(_quotes(part, symbol) for part in parts)
