"""The printer for LaTeX: what it writes differently from plain text."""

import numpy as np

from ...core import Value
from . import spelling
from .notation import LISTED, Binding, Text, Written
from .symbols import Symbol
from .typesetting import width

_UNBROKEN = 15  # ems: the widest fraction or root, since LaTeX cannot break a line inside one


class Latex(Text):
    """LaTeX that needs amsmath alone. What is wide is written so that a line can break inside it."""

    dot, tight_dot, entrywise, minus = r" \cdot ", r" \cdot ", r" \odot ", "-"
    relations = (">", "<", r"\ge", r"\le", "=", r"\ne")

    def words(self, text: str) -> str:
        return spelling.latex_text(text)

    def name(self, name: str) -> str:
        return spelling.latex_name(name)

    def number(self, x: Value) -> str:
        return spelling.latex_number(super().number(x))

    def enclosed(self, text: str, pair: str = "()") -> str:
        opening, closing = (r"\lvert ", r"\rvert ") if pair == "||" else tuple(pair)
        if r"\frac" not in text and r"\begin" not in text:
            return opening + text + closing
        left, right = (r"\left", r"\right") if width(text) <= _UNBROKEN else (r"\biggl", r"\biggr")
        return left + opening + text + right + closing

    def partial(self, top: str, bottom: str, use: int = 0) -> str:
        fraction = rf"\frac{{\partial {top}}}{{\partial {bottom}}}"
        return f"{self.enclosed(fraction)}_{{{use}}}" if use else fraction

    def quotient(self, a: Symbol, b: Symbol) -> Written:
        (top, above), (bottom, _) = self.written(a), self.written(b)
        if max(width(top), width(bottom)) > _UNBROKEN:
            return super().quotient(a, b)
        if a.head is np.negative and above is Binding.SIGN:
            return rf"-\frac{{{top.removeprefix('-')}}}{{{bottom}}}", Binding.SIGN
        return rf"\frac{{{top}}}{{{bottom}}}", Binding.FRACTION

    def power(self, base: Symbol, exponent: Symbol) -> str:
        raised = self.formula(exponent)
        if width(raised) > _UNBROKEN:
            return self.words("power") + self.enclosed(f"{self.formula(base)}, {raised}")
        return _raised(self.formula(base, Binding.ATOM), raised)

    def transposed(self, text: str) -> str:
        return _raised(text, r"\top")

    def root(self, text: str) -> str:
        return rf"\sqrt{{{text}}}" if width(text) <= _UNBROKEN else self.words("sqrt") + self.enclosed(text)

    def matrix(self, rows: list[list[str]]) -> str:
        matrix = r"\begin{bmatrix} " + r" \\ ".join(" & ".join(row) for row in rows) + r" \end{bmatrix}"
        return matrix if width(matrix) <= 1.25 * _UNBROKEN and len(rows) <= LISTED else super().matrix(rows)


def _raised(base: str, exponent: str) -> str:
    return f"{{{base}}}^{{{exponent}}}" if base.endswith("}") else f"{base}^{{{exponent}}}"
