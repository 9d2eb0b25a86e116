"""The sums that a frame shows, as a row of terms: each with its role, its symbols and its numbers."""

import operator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ...core import Tensor, Value
from ...functions import ops
from ..derivation import Chain, Link
from ..formula import Binding, Symbol, Text, constant
from ..formula.notation import Written
from ..formula.symbols import parts
from ..pictures.cards import Slot
from ..pictures.cells import Window

UPSTREAM, LOCAL = "upstream gradient", "local derivative"
_window = partial(Window.onto, rows=4, columns=4)  # so that a row of terms has room for their numbers
_PRODUCTS = {np.multiply: "⊙", np.matmul: "·", np.outer: "·"}


@dataclass(frozen=True)
class Term:
    sign: str  # what stands before it
    role: str
    lines: list[str]  # its symbol, then what that equals
    slot: Slot | None = None  # its one reading is the term's value


class Numbers(Text):
    """Formulas with each scalar's value in place of its name."""

    def written(self, x: Symbol) -> Written:
        is_entry = not x.ndim and x.head in ("name", "gradient", operator.getitem)
        return super().written(constant(x.value) if is_entry else x)


class Terms:
    """Makes the terms of one chain. No formula is written here: all come from its links."""

    def __init__(self, chain: Chain, digits: int) -> None:
        self.chain, self.digits, self.write = chain, digits, Text(digits)
        self.window = cache(lambda t: _window(t.data, t.labels, chain.grads.get(t)))  # a tensor's cells

    def term(self, sign: str, role: str, lines: list[str], value: Value, window: Window | None = None) -> Term:
        """Lines that only repeat another, or the value, are left out."""
        slot = Slot("", "", self.digits, window, roomy=True)
        *_, (written, _) = slot.read(value)
        symbol, *others = dict.fromkeys(lines)
        return Term(sign, role, [symbol, *(f"= {line}" for line in others if line != written)], slot)

    def name(self, t: Tensor) -> str:
        return self.write.name(self.chain.name(t))

    def partial(self, t: Tensor) -> str:
        return self.write.partial(self.name(self.chain.root), self.name(t))

    def value(self, sign: str, role: str, t: Tensor, data: Value = None) -> Term:
        return self.term(sign, role, [self.name(t)], t.data if data is None else data, self.window(t))

    def operand(self, role: str, t: Tensor, result: Tensor | None) -> Term:
        """It shows the same cells as its result, or the same words if both have a row for each."""
        window, words = self.window(t), (t.labels or {}).get(0)
        if result is not None and result.shape == t.shape:
            window = self.window(result)
        elif result is not None and words and words == (result.labels or {}).get(0) and max(t.ndim, result.ndim) <= 2:
            shown = self.window(result)
            window = window and shown and replace(window, rows=shown.rows)
        return self.term("", role, [self.name(t)], t.data, window)

    def gradient(self, sign: str, role: str, t: Tensor) -> Term:
        return self.term(sign, role, [self.partial(t)], self.chain.grads[t], self.window(t))

    def _spelled(self, formula: Symbol) -> list[str]:
        """In symbols, and with the numbers put in."""
        return [self.write.formula(formula), Numbers(self.digits).formula(formula)]

    def computed(self, t: Tensor) -> Term:
        return self.term("→", "result", [self.name(t), *self._spelled(self.chain.formula(t))], t.data, self.window(t))

    def factors(self, link: Link) -> tuple[list[Term], Window | None]:
        """The upstream gradient and the local derivative, in the order of their product; and the product's cells.

        All show cells that belong together, so that a reader can check the arithmetic.
        """
        x, upstream = link.input, self.gradient("", UPSTREAM, link.output)
        above, below = self.window(link.output), self.window(x)
        if not link.output.ndim:
            lines = [self.write.formula(link.factor), *self._spelled(link.derivative)]
            return [upstream, self.term("×", LOCAL, lines, np.asarray(link.derivative.value)[()], below)], below
        below = above if x.shape == link.output.shape else below
        g = self.chain.gradient(link.output)
        rule = link.formula
        if rule is g:
            return [upstream, self.term("×", LOCAL, [self.write.formula(link.factor)], np.float64(1))], below
        others = [constant(part) for part in rule.args if part is not g] if rule.head in _PRODUCTS else []
        if len(others) != 1 or any(part is g for part in parts(others[0])):  # no plain product: the rule follows
            if link.path[-1].op is ops.index:
                below = _window(x.data, x.labels, link.contribution)
            return [upstream], below

        (local,) = others
        first, written = rule.args[0] is g, self.write.formula(local)
        window = above if local.shape == g.shape and rule.head is np.multiply else self._quoted_window(link, local)
        if above and window and rule.head is np.outer and local.ndim == g.ndim == 1:
            below = Window.crossing(above, window) if first else Window.crossing(window, above)
            if first:
                written, window = self.write.transposed(self.write.formula(local, Binding.ATOM)), window.turned()
            else:
                row = self.write.transposed(f"({upstream.lines[0]})")
                upstream = self.term("", UPSTREAM, [row], g.value, above.turned())
        elif above and below and rule.head is np.matmul and x.ndim == g.ndim == 1:
            window = Window.crossing(above, below) if first else Window.crossing(below, above)
        sign = _PRODUCTS[rule.head] if local.ndim else "×"
        factor = self.term(sign if first else "", LOCAL, [written], local.value, window)
        return [upstream, factor] if first else [factor, replace(upstream, sign=sign)], below

    def _quoted_window(self, link: Link, factor: Symbol) -> Window | None:
        """A factor that is one of the equation's inputs shows the cells that it showed going forward."""
        quoted = (use.input for use in self.chain.links(link.output) if self.chain.symbol(use.input) is factor)
        return next(map(self.window, quoted), None) or _window(factor.value, None, None)
