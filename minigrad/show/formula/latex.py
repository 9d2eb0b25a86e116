"""The printer for LaTeX: what it writes differently from plain text."""

import re
import unicodedata

import numpy as np

from ...core import Value
from ...graph.names import DIGITS
from .notation import LISTED, Binding, Text, Written
from .spelling import GREEK_NAMES, RAISED, STEP, printable
from .symbols import Symbol
from .typesetting import width

_UNBROKEN = 15  # ems: the widest fraction or root, since LaTeX cannot break a line inside one
# All for maths mode, where LaTeX and Jupyter's MathJax agree; inside \text they do not.
_SIGNS = {
    **{sign: rf"\{sign}" for sign in "_%$#&{} "},
    **{sign: rf"{{{sign}}}" for sign in "<>|:,;=+*"},
    **{sign: rf"\{word} " for sign, word in GREEK_NAMES.items()},
    **{"\\": r"\backslash ", "^": r"\hat{\ }", "~": r"{\sim}", "'": r"\text{'}", "-": r"\text{-}", '"': r'\texttt{"}'},
    **{"−": "-", "×": r"{\times}", "·": r"\cdot ", "→": r"\to ", "∂": r"\partial ", "ℓ": r"\ell ", "…": r"\dots "},
    **{"⊙": r"\odot ", "ᵀ": r"{}^{\top}", "′": "{}'", "∞": r"\infty ", "½": r"\tfrac{1}{2}"},
    **{"`": r"\grave{\ }", "≤": r"\le "},
}
_PHRASE = "[A-Za-z0-9](?:[A-Za-z0-9 .,]*[A-Za-z0-9])?"
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}


class Latex(Text):
    """LaTeX that needs amsmath alone. What is wide is written so that a line can break inside it."""

    dot, tight_dot, entrywise, minus, sigma = r" \cdot ", r" \cdot ", r" \odot ", "-", r"\sum\nolimits"
    relations = (">", "<", r"\ge", r"\le", "=", r"\ne")

    def words(self, text: str) -> str:
        """Any text, upright and inert, for maths mode."""
        pieces = []
        for piece in re.findall(rf"[₀-₉]+|{RAISED}|.\u0302|{_PHRASE}|.", printable(text)):
            base, *marks = list(unicodedata.normalize("NFD", piece))
            if piece in _SIGNS:
                pieces.append(_SIGNS[piece])
            elif "₀" <= base <= "₉":
                pieces.append(f"{{}}_{{{piece.translate(DIGITS)}}}")
            elif re.fullmatch(RAISED, piece):
                pieces.append(f"{{}}^{{{unicodedata.normalize('NFKC', piece).replace('−', '-')}}}")
            elif base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
                pieces.append(rf"\{_ACCENTS[marks[0]]}{{{base}}}")
            else:
                pieces.append(rf"\text{{{piece}}}")
        return "".join(pieces)

    def name(self, name: str) -> str:
        """A name as mathematics: W_h and h1 get subscripts, and a single letter is italic."""
        if step := re.fullmatch(f"(.+){STEP}", name):
            return f"{{{self.name(step[1])}}}_{{{step[2].strip('{}').replace('−', '-')}}}"
        if re.fullmatch("[tli][+−][0-9]+", name):
            return name.replace("−", "-")
        if raised := re.fullmatch(f"(.+?)({RAISED})", name):
            return self.name(raised[1]) + self.words(raised[2]).removeprefix("{}")
        match = re.fullmatch(r"([^\W\d_])(_hat)?(?:_([A-Za-z]{1,4}))?_?([0-9]*)([₀-₉]*)", name)
        if not match:  # a longer word, such as x_train, stays whole
            return super().name(name)
        stem, hat, *lowered = match.groups()
        letter = stem if stem.isascii() else self.words(stem)
        letter = rf"\hat{{{letter}}}" if hat else letter
        subscript = ",".join(filter(None, lowered)).translate(DIGITS)
        return f"{{{letter}}}_{{{subscript}}}" if subscript else letter

    def number(self, x: Value) -> str:
        text = re.sub(r"e(.*)", r"{\\times}10^{\1}", super().number(x).replace("−", "-"))
        return text.replace("∞", r"\infty ").replace("NaN", r"\text{NaN}")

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
