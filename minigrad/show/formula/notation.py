"""Formulas written as mathematics, in terminal text or in LaTeX."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import Any

import numpy as np

from ...core import Op, Value
from ...functions import ops
from . import spelling
from .symbols import BUILT_IN, Symbol, number_in

Labels = Mapping[int, Sequence[str]] | None
LISTED = 8  # terms, arguments or entries that are written out; of more, the middle is left out


class Binding(IntEnum):
    """How tightly a formula holds together. A looser one needs brackets inside a tighter one."""

    SUM = auto()
    SIGN = auto()
    ENTRYWISE = auto()
    PRODUCT = auto()
    FRACTION = auto()
    POWER = auto()
    ATOM = auto()


Written = tuple[str, Binding]
_RELATIONS = ("greater", "less", "greater_equal", "less_equal", "equal", "not_equal", "bitwise_and", "bitwise_or")
_QUIET = [("keepdims", True), ("keepdims", False), ("axis", None), ("axis", -1), ("reduction", "mean")]


class Text:
    """Plain text. The templates and the first few methods are all that another notation has to change."""

    dot, tight_dot, entrywise, minus, dots = " · ", "·", " ⊙ ", "−", "…"
    brackets, square, bars, root, transposed = "({})", "[{}]", "|{}|", "√({})", "{}ᵀ"
    relations: Sequence[str] = (">", "<", "≥", "≤", "=", "≠", "and", "or")

    def __init__(self, digits: int = 4):
        self.digits = digits

    def words(self, text: str) -> str:
        return spelling.printable(text)

    def name(self, name: str) -> str:
        return self.words(name)

    def number(self, x: Value) -> str:
        return spelling.number(x, self.digits)

    def partial(self, top: str, bottom: str, use: int = 0) -> str:
        """∂top/∂bottom, of two written names; `use` tells apart several uses in one equation."""
        return f"∂{top}/∂{bottom}" if not use else f"(∂{top}/∂{bottom}){str(use).translate(spelling.SUBSCRIPTS)}"

    def quotient(self, a: Symbol, b: Symbol) -> Written:
        top, binding = self.written(a)
        if "∂" in top or binding in (Binding.SUM, Binding.ENTRYWISE, Binding.FRACTION):  # ∂L/∂y/x could be misread
            top, binding = self.brackets.format(top), Binding.ATOM
        return f"{top}/{self.formula(b, Binding.POWER)}", min(binding, Binding.PRODUCT)

    def power(self, base: str, exponent: Symbol) -> str:
        n = number_in(exponent)
        if n is not None and n.is_integer() and abs(n) < 1000:
            return base + spelling.number(n).translate(spelling.SUPERSCRIPTS)
        return f"{base}^{self.formula(exponent, Binding.ATOM)}"

    def matrix(self, rows: list[list[str]]) -> str:
        return self.square.format(", ".join(self.square.format(", ".join(row)) for row in rows))

    # The rest is the same in every notation.

    def formula(self, x: Symbol, within: Binding = Binding.SUM) -> str:
        text, binding = self.written(x)
        return text if binding >= within else self.brackets.format(text)

    def written(self, x: Symbol) -> Written:
        head, args = x.head, x.args
        if head == "name":
            return self.name(args[0]), Binding.ATOM
        if head == "gradient":
            return self.partial(self.name(args[0]), self.name(args[1])), Binding.FRACTION
        if head == "constant":
            text = self.literal(x.value, x.labels[0] if x.labels else None)
            return text, Binding.SIGN if text.startswith(self.minus) else Binding.ATOM
        if head == "opaque":
            return self.call(x.kwargs["label"], args[:1] + args[2:], {}), Binding.ATOM
        name = head.name if isinstance(head, Op) else head.__name__
        special = None if isinstance(head, Op) and head not in BUILT_IN else self.special(name, x)
        return special or (self.call(name, args, x.kwargs), Binding.ATOM)

    def special(self, name: str, x: Symbol) -> Written | None:
        """The functions that have a sign of their own."""
        a, b = x.args[0], x.args[-1]
        if name in ("outer", "transpose", "matrix_transpose") and not all(isinstance(arg, Symbol) for arg in x.args):
            return None
        match name:
            case "add" | "subtract":
                return self.sum(x)
            case "negative":
                return self.minus + self.formula(a, Binding.ENTRYWISE), Binding.SIGN
            case "multiply":
                return self.product(a, b)
            case "matmul":
                return self.formula(a, Binding.PRODUCT) + self.dot + self.formula(b, Binding.FRACTION), Binding.PRODUCT
            case "outer":
                row = self.transposed.format(self.formula(b, Binding.ATOM))
                return self.formula(a, Binding.PRODUCT) + self.dot + row, Binding.PRODUCT
            case "divide":
                return self.quotient(a, b)
            case "power":
                return self.power(self.formula(a, Binding.ATOM), b), Binding.POWER
            case "transpose" | "matrix_transpose" if x.ndim == 2 and a is b and not x.kwargs.get("axes"):
                if a.head in (np.transpose, ops.transpose) and len(a.args) == 1 and not a.kwargs.get("axes"):
                    return self.written(a.args[0])
                return self.transposed.format(self.formula(a, Binding.ATOM)), Binding.POWER
            case "absolute":
                return self.bars.format(self.formula(a)), Binding.ATOM
            case "sqrt":
                return self.root.format(self.formula(a)), Binding.POWER
            case "positive":
                return self.written(a)
            case "expand_dims" if x.head is np.expand_dims and x.args[1:] == (0,):
                return self.written(a)  # broadcasting adds this axis by itself
            case "getitem":
                return self.entry(a, b), Binding.FRACTION if a.head == "gradient" else Binding.ATOM
            case "scatter_add":
                return self.scattered(x)
            case "concatenate" if isinstance(a, Symbol) and x.kwargs.get("axis", 0) % x.ndim == 0:
                parts = self.shortened([self.formula(part) for part in x.args], self.dots)
                return self.square.format("; ".join(parts)), Binding.ATOM
            case "reshape" | "broadcast_to":
                return self.call(name, [a, spelling.shape(x.shape)], {}), Binding.ATOM
            case _ if name in _RELATIONS:
                sign = self.relations[_RELATIONS.index(name)]
                return self.square.format(f"{self.formula(a)} {sign} {self.formula(b)}"), Binding.ATOM
        return None

    def sum(self, x: Symbol) -> Written:
        terms = []
        while x.head is np.add or x.head is np.subtract:
            sign, (x, b) = "+" if x.head is np.add else self.minus, x.args
            if b.head not in (np.equal, np.bitwise_and) or np.any(b.value):  # skip a guard that does not apply here
                terms.append(f"{sign} {self.formula(b, Binding.ENTRYWISE)}")
        if not terms:
            return self.written(x)
        return " ".join(self.shortened([self.formula(x), *terms[::-1]], f"+ {self.dots}")), Binding.SUM

    def product(self, a: Symbol, b: Symbol) -> Written:
        if number_in(a) == 1 and b.dtype.kind != "f":
            return self.written(b)
        left, binding = self.written(a)
        if a.ndim and b.ndim:
            left = left if binding is Binding.ENTRYWISE else self.formula(a, Binding.FRACTION)
            return left + self.entrywise + self.formula(b, Binding.FRACTION), Binding.ENTRYWISE
        if binding not in (Binding.SIGN, Binding.PRODUCT) or a.head is np.divide:
            left, binding = self.formula(a, Binding.FRACTION), Binding.PRODUCT
        right = self.formula(b, Binding.PRODUCT if b.head is np.multiply else Binding.FRACTION)
        return left + (self.dot if "∂" in left + right else self.tight_dot) + right, binding

    def entry(self, x: Symbol, key: Any) -> str:
        place = self.square.format(self.key(key, x.labels))
        if x.head == "gradient":
            return self.partial(self.name(x.args[0]), self.name(x.args[1]) + place)
        return self.formula(x, Binding.ATOM) + place

    def scattered(self, x: Symbol) -> Written:
        """Reading a row of a table is a product with a one-hot vector, and so is the way back."""
        g, key, words = x.args[0], x.kwargs["key"], (x.labels or {}).get(0)
        rows = not isinstance(key, tuple) and np.asarray(key).dtype.kind in "iu" and np.ndim(key) < x.ndim <= 2
        if not rows:
            place = self.words(" at ") + self.square.format(self.key(key, x.labels))
            return self.words("place") + self.brackets.format(self.formula(g) + place), Binding.ATOM
        one_hot = self.words("one_hot") + self.brackets.format(self.literal(key, words))
        if x.ndim == 1:
            return one_hot + self.dot + self.formula(g, Binding.FRACTION), Binding.PRODUCT
        if np.ndim(key):
            return self.transposed.format(one_hot) + self.dot + self.formula(g, Binding.FRACTION), Binding.PRODUCT
        return one_hot + self.dot + self.transposed.format(self.formula(g, Binding.ATOM)), Binding.PRODUCT

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        shown = self.shortened([self.argument(x) for x in args], self.dots)
        for key, x in kwargs.items():
            if key not in ("dtype", "size") and not (isinstance(x, int | str | None) and (key, x) in _QUIET):
                shown.append(f"{self.words(key)}={self.argument(x)}")
        return self.words(name) + self.brackets.format(", ".join(shown))

    def argument(self, x: Any) -> str:
        if isinstance(x, Symbol):
            return self.formula(x)
        if isinstance(x, list | tuple):
            return self.brackets.format(", ".join(map(self.argument, x)))
        return self.literal(x) if isinstance(x, int | float | np.number | np.ndarray) else self.words(str(x))

    def key(self, key: Any, labels: Labels = None) -> str:
        """An index as it was typed, with words in place of their numbers."""
        written = []
        for axis, part in enumerate(key if isinstance(key, tuple) else (key,)):
            if isinstance(part, slice):
                ends = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
                written.append(self.words(":".join("" if end is None else str(end) for end in ends)))
            elif part is None or part is Ellipsis or isinstance(part, Symbol):
                written.append(self.dots if part is Ellipsis else self.argument(part))
                labels = None  # later parts are out of step with the axes
            else:
                written.append(self.literal(part, (labels or {}).get(axis)))
        return ", ".join(written)

    def literal(self, x: Value, words: Sequence[str] | None = None) -> str:
        """A number or a small array in full; of a larger one, its shape."""
        x = np.asarray(x)
        if not x.ndim and x.dtype.kind in "iu":
            return self.words(f"‘{words[int(x)]}’") if words else str(x).replace("-", self.minus)
        if not x.ndim:
            return self.number(x)
        if x.ndim == 1 and len(x) <= LISTED:
            return self.square.format(", ".join(self.literal(entry, words) for entry in x))
        if x.ndim == 2 and 0 < x.size <= 2 * LISTED and max(x.shape) <= LISTED:
            return self.matrix([[self.literal(entry, words) for entry in row] for row in x])
        return self.square.format(self.words(f"{spelling.shape(x.shape)} constants"))

    def shortened(self, items: list[str], gap: str) -> list[str]:
        return items if len(items) <= LISTED else [*items[:3], gap, *items[-2:]]


class Latex(Text):
    """LaTeX that needs amsmath alone."""

    dot, tight_dot, entrywise, minus, dots = r" \cdot ", r" \cdot ", r" \odot ", "-", r"\dots "
    brackets, square, bars = r"\left({}\right)", r"\left[{}\right]", r"\left|{}\right|"
    root, transposed = r"\sqrt{{{}}}", r"{{{}}}^{{\top}}"
    relations = (">", "<", r"\ge", r"\le", "=", r"\ne", r"\land", r"\lor")

    def words(self, text: str) -> str:
        return spelling.latex_text(text)

    def name(self, name: str) -> str:
        return spelling.latex_name(name)

    def number(self, x: Value) -> str:
        return spelling.latex_number(super().number(x))

    def partial(self, top: str, bottom: str, use: int = 0) -> str:
        fraction = rf"\frac{{\partial {top}}}{{\partial {bottom}}}"
        return f"{self.brackets.format(fraction)}_{{{use}}}" if use else fraction

    def quotient(self, a: Symbol, b: Symbol) -> Written:
        return rf"\frac{{{self.formula(a)}}}{{{self.formula(b)}}}", Binding.FRACTION

    def power(self, base: str, exponent: Symbol) -> str:
        return f"{{{base}}}^{{{self.formula(exponent)}}}"

    def matrix(self, rows: list[list[str]]) -> str:
        return r"\begin{bmatrix} " + r" \\ ".join(" & ".join(row) for row in rows) + r" \end{bmatrix}"
