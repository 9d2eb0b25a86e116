"""The printer that writes a formula as mathematics, in plain text. latex.py adapts it to LaTeX."""

import inspect
import re
from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any

import numpy as np

from ...core import Op, Value
from ...functions import ops
from ...graph import subscript
from . import spelling, symbols
from .algebra import is_sum
from .symbols import Labels, Symbol, constant, is_built_in, is_condition, is_transposed, number_in, values, words

LISTED = 8  # terms, arguments or entries that are written out; of more, the middle is left out
_Plain = int | float | str | None
_PRODUCTS = (np.matmul, np.outer, ops.outer, ops.scatter_add, np.broadcast_to)  # written with a dot
_GAP = words("…")


class Binding(IntEnum):
    """How tightly a formula holds together. A looser one needs brackets inside a tighter one."""

    SUM = auto()
    SIGN = auto()
    QUOTIENT = auto()
    ENTRYWISE = auto()
    PRODUCT = auto()
    FRACTION = auto()
    POWER = auto()
    ATOM = auto()


Written = tuple[str, Binding]


class Text:
    """Plain text. The signs and the first few methods are all that another notation has to change."""

    dot, tight_dot, entrywise, minus, sigma = " · ", "·", " ⊙ ", "−", "Σ"
    relations: Sequence[str] = (">", "<", "≥", "≤", "=", "≠")

    def __init__(self, digits: int = 4, full: bool = False):
        self.digits, self.full = digits, full

    def words(self, text: str) -> str:
        return spelling.printable(text)

    def name(self, name: str) -> str:
        """A Sequential calls its parameters 0.weight and 2.bias, which would be read as numbers."""
        return self.words(f"layer{name}" if re.match(r"[0-9]+\.([0-9]+\.)*[^\W\d]", name) else name)

    def number(self, x: Value) -> str:
        """With more digits where a number would pass for 1, as the 1 − 1e−7 of a clip would."""
        digits = self.digits
        while 1e-12 < abs(abs(float(x)) - 1) < 0.001 and spelling.number(abs(x), digits) == "1":
            digits += 1
        return spelling.number(x, digits)

    def enclosed(self, text: str, pair: str = "()") -> str:
        return pair[0] + text + pair[1]

    def partial(self, top: str, bottom: str, use: int = 0) -> str:
        """∂top/∂bottom, of two written names; `use` tells apart several uses in one equation."""
        return f"∂{top}/∂{bottom}" if not use else f"(∂{top}/∂{bottom}){subscript(use)}"

    def quotient(self, a: Symbol, b: Symbol) -> Written:
        top, binding = self.written(a)
        could_be_misread = "∂" in top and binding < Binding.ATOM  # ∂L/∂y/x
        if could_be_misread or binding in (Binding.SUM, Binding.QUOTIENT, Binding.ENTRYWISE):
            top, binding = self.enclosed(top), Binding.ATOM
        return f"{top}/{self.formula(b, Binding.POWER)}", min(binding, Binding.QUOTIENT)

    def power(self, base: Symbol, exponent: Symbol) -> str:
        n, written = number_in(exponent), self.formula(base, Binding.ATOM)
        if n is not None and n.is_integer() and abs(n) < 1000:
            return written + spelling.number(n).translate(spelling.SUPERSCRIPTS)
        return f"{written}^{self.formula(exponent, Binding.ATOM)}"

    def transposed(self, text: str) -> str:
        return text + "ᵀ"

    def root(self, text: str) -> str:
        return "√" + (text if re.fullmatch(r"\d+|[^\W\d]", text) else self.enclosed(text))

    def matrix(self, rows: list[list[str]]) -> str:
        return self.enclosed(", ".join(self.enclosed(", ".join(row), "[]") for row in rows), "[]")

    # The rest is the same in every notation.

    def formula(self, x: Symbol, within: Binding = Binding.SUM) -> str:
        """x, in brackets if it holds together less tightly than what it stands `within`."""
        text, binding = self.written(x)
        return text if binding >= within else self.enclosed(text)

    def written(self, x: Symbol) -> Written:
        match x.head:
            case "name" | "constant" if x.args:
                return self.named(x.args[0])
            case "constant":
                text = self.literal(x.value, (x.labels or {}).get(0))
                scientific = not x.ndim and "e" in spelling.number(x.value, self.digits)  # 1e−5 is no base of a power
                return text, Binding.SIGN if text[0] == self.minus else Binding.POWER if scientific else Binding.ATOM
            case "gradient":
                return self.partial(self.atom(x.args[0]), self.atom(x.args[1]), *x.args[2:]), Binding.FRACTION
            case "opaque":
                return self.call(x.kwargs["label"], [x.args[0], *x.args[2:]]), Binding.ATOM
            case "words":
                return "".join(self.words(p) if isinstance(p, str) else self.formula(p) for p in x.args), Binding.ATOM
            case "equation":
                return " = ".join(map(self.formula, x.args)), Binding.SUM
            case "terms":
                return self.sum([("+", term) for term in x.args]), Binding.SUM
            case "place":
                return self.enclosed(self.key(x.args, x.labels), "[]"), Binding.ATOM
            case "series":
                return (
                    f"{self.sigma}_{self.name(x.args[0])} {self.formula(x.args[1], Binding.QUOTIENT)}",
                    Binding.QUOTIENT,
                )
            case "factors":
                return self.factors(x.args)
        name = x.head.name if isinstance(x.head, Op) else x.head.__name__
        special = None if isinstance(x.head, Op) and not is_built_in(x.head) else self.special(name, x)
        return special or (self.call(name, x.args, _settings(x)), Binding.ATOM)

    def named(self, name: str) -> Written:
        """A name may be a formula itself, such as x1*w1 + b."""
        is_formula = re.search(r"[-−+*/·^ ]|[²³]$", re.sub(f"{spelling.STEP}$", "", name))
        return self.name(name), Binding.SUM if is_formula else Binding.ATOM

    def atom(self, name: str) -> str:
        return self.formula(Symbol("name", [name]), Binding.ATOM)

    def special(self, name: str, x: Symbol) -> Written | None:
        """The functions that have a sign of their own."""
        if not x.args or not isinstance(x.args[0], Symbol):
            return None
        a, b = x.args[0], x.args[-1]
        match name:
            case "add" | "subtract":
                return self.sum(self.shortened(_terms(x), ("+", _GAP))), Binding.SUM
            case "negative":
                return self.minus + self.formula(a, Binding.QUOTIENT), Binding.SIGN
            case "multiply":
                return self.product(a, b)
            case "matmul":
                binding = Binding.SIGN if self.written(a)[1] is Binding.SIGN and _is_negated(a) else Binding.PRODUCT
                return self.formula(a, binding) + self.dot + self.formula(b, Binding.FRACTION), binding
            case "outer" if a.ndim == np.ndim(values(b)) == 1:
                row = self.transposed(self.formula(constant(b), Binding.ATOM))
                return self.formula(a, Binding.PRODUCT) + self.dot + row, Binding.PRODUCT
            case "divide":
                return self.quotient(a, b)
            case "power":
                return self.power(a, b), Binding.POWER
            case "transpose" | "matrix_transpose" if is_transposed(x):
                if is_transposed(a):
                    return self.written(a.T)
                if a.head is np.negative:
                    return self.written(Symbol(np.negative, [a.args[0].T], x.value))
                return self.transposed(self.formula(a, Binding.ATOM)), Binding.POWER
            case "absolute":
                return self.enclosed(self.formula(a), "||"), Binding.ATOM
            case "sqrt":
                return self.root(self.formula(a)), Binding.POWER
            case "positive" | "guarded" | "known_as":
                return self.written(a)
            case "getitem":
                return self.entry(a, b)
            case "scatter_add":
                return self.scattered(x)
            case "concatenate" if x.kwargs.get("axis", 0) % x.ndim == 0 and len(x.args) > 1:
                parts = map(self.formula, self.shortened(x.args, _GAP))
                return self.enclosed("; ".join(parts), "[]"), Binding.ATOM
            case "broadcast_to":
                ones = Symbol(np.ones, [words(spelling.shape(x.shape))], x.value)
                return self.written(a if a.shape == x.shape else a * ones)
            case "reshape" | "expand_dims" if a.ndim == 1 and x.shape == (a.size, 1):
                return self.entry(a, (slice(None), None))
            case "reshape" | "expand_dims":
                return self.call("reshape", [a, words(spelling.shape(x.shape))]), Binding.ATOM
            case "cross_entropy" if a.ndim == 1 and b.dtype.kind in "iu":
                probability = self.call("softmax", [a]) + self.enclosed(self.formula(b), "[]")
                return self.minus + self.words("log") + self.enclosed(probability), Binding.SIGN
            case "einsum" if "subscripts" in x.kwargs:
                return self.call(name, [x.kwargs["subscripts"], *x.args]), Binding.ATOM
            case "where" if is_condition(a):
                arguments = [self.condition(a), *map(self.argument, x.args[1:])]
                return self.words(name) + self.enclosed(", ".join(arguments)), Binding.ATOM
            case _ if is_condition(x):
                return self.enclosed(self.condition(x), "[]"), Binding.ATOM
        return None

    def condition(self, x: Symbol) -> str:
        if x.head in symbols.RELATIONS:
            return f" {self.relations[symbols.RELATIONS.index(x.head)]} ".join(map(self.formula, x.args))
        if symbols.CONNECTIVES[x.head] == "not":
            return self.words("not ") + self.formula(x.args[0], Binding.ATOM)
        parts = [self.condition(part) if part.head in symbols.RELATIONS else self.formula(part) for part in x.args]
        return self.words(f" {symbols.CONNECTIVES[x.head]} ").join(parts)

    def sum(self, terms: Sequence[tuple[str, Symbol]]) -> str:
        (_, first), *rest = terms
        return " ".join([self.formula(first), *(" ".join(self.signed(sign, term)) for sign, term in rest)])

    def signed(self, sign: str, term: Symbol) -> tuple[str, str]:
        """A term of a sum with the sign before it: + −x is − x."""
        text = self.formula(term, Binding.SIGN if sign == "+" else Binding.QUOTIENT)
        if sign == "+" and not text.startswith(self.minus):
            return sign, text
        return self.minus, text.removeprefix(self.minus)

    def factors(self, factors: Sequence[Symbol]) -> Written:
        """The chain rule's product. A negative number is always in brackets; a formula's leading sign needs none."""
        if len(factors) == 1:
            return self.written(factors[0])
        first, *rest = factors
        numbers = all(number_in(factor) is not None for factor in factors)
        signed = self.written(first)[1] is Binding.SIGN and not numbers and first.head is not np.divide
        binding = Binding.SIGN if signed else Binding.PRODUCT
        dot = self.tight_dot if numbers and len(factors) == 2 else self.dot
        return dot.join([self.formula(first, binding), *(self.formula(f, Binding.PRODUCT) for f in rest)]), binding

    def product(self, a: Symbol, b: Symbol) -> Written:
        if number_in(a) == 1 and b.dtype.kind != "f":
            return self.written(b)
        left, binding = self.written(a)
        if a.ndim and b.ndim:
            is_scaled = binding is Binding.PRODUCT and all(f.head not in _PRODUCTS for f, _ in symbols.factors(a))
            left = (
                left
                if is_scaled or binding is Binding.ENTRYWISE or binding >= Binding.FRACTION
                else self.enclosed(left)
            )
            return left + self.entrywise + self.formula(b, Binding.FRACTION), Binding.ENTRYWISE
        leads = a.head in (np.multiply, np.negative) or (a.head == "constant" and b.head != "constant")
        if binding < Binding.FRACTION and not (leads and binding in (Binding.SIGN, Binding.PRODUCT)):
            left, binding = self.enclosed(left), Binding.PRODUCT
        runs_on = b.head is np.multiply or (b.head in (np.matmul, np.outer) and b.ndim)  # 2·Xᵀ · r
        right = self.formula(b, Binding.PRODUCT if runs_on else Binding.FRACTION)
        return left + (self.dot if "∂" in left + right else self.tight_dot) + right, min(binding, Binding.PRODUCT)

    def entry(self, x: Symbol, key: Any) -> Written:
        place = self.enclosed(self.key(key, x.labels), "[]")
        picks = all(isinstance(part, int | np.integer | slice) for part in (key if type(key) is tuple else [key]))
        if x.head == "gradient" and picks:
            return self.partial(self.atom(x.args[0]), self.atom(x.args[1]) + place), Binding.FRACTION
        return self.formula(x, Binding.ATOM) + place, Binding.ATOM

    def scattered(self, x: Symbol) -> Written:
        """Reading a row of a table is a product with a one-hot vector, and so is the way back."""
        g, key = x.args[0], x.kwargs["key"]
        if not reads_rows(x):
            place = self.words(" at ") + self.enclosed(self.key(key, x.labels), "[]")
            zeros = self.words(" in zeros") + self.enclosed(self.words(spelling.shape(x.shape)))
            return self.enclosed(self.formula(g) + place + zeros), Binding.ATOM
        one_hot = self.words("one_hot") + self.enclosed(self.key(key, x.labels))
        if np.ndim(values(key)):
            return self.transposed(one_hot) + self.dot + self.formula(g, Binding.FRACTION), Binding.PRODUCT
        row = self.transposed(self.formula(g, Binding.ATOM)) if g.ndim else self.formula(g, Binding.FRACTION)
        return one_hot + self.dot + row, Binding.PRODUCT

    def call(self, name: str, args: Sequence[Any], settings: Mapping[str, Any] | None = None) -> str:
        shown = [self.argument(x) for x in self.shortened(args, _GAP)]
        shown += [f"{self.words(key)}={self.argument(x)}" for key, x in (settings or {}).items()]
        return self.words(name) + self.enclosed(", ".join(shown))

    def argument(self, x: Any) -> str:
        if isinstance(x, Symbol):
            return self.formula(x)
        if isinstance(x, list | tuple):
            return self.enclosed(", ".join(map(self.argument, x)) + "," * (len(x) == 1))
        if isinstance(x, int | float | np.number | np.ndarray) and not isinstance(x, bool):
            return self.literal(x)
        return self.words(f"'{x}'" if isinstance(x, str) else getattr(x, "__name__", str(x)))

    def key(self, key: Any, labels: Labels = None) -> str:
        """An index as it was typed, with words in place of their numbers."""
        written = []
        for axis, part in enumerate(key if isinstance(key, tuple) else (key,)):
            if isinstance(part, slice):
                ends = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
                written.append(self.words(":").join("" if end is None else self.literal(end) for end in ends))
            elif part is None or part is Ellipsis:
                written.append(self.argument(None) if part is None else self.words("..."))
            elif isinstance(part, Symbol) and (part.args or part.head != "constant"):
                written.append(self.condition(part) if is_condition(part) else self.formula(part))
            else:
                written.append(self.literal(values(part), (labels or {}).get(axis), index=True))
            if part is None or part is Ellipsis or np.asarray(values(part)).dtype == bool:
                labels = None  # later parts are out of step with the axes
        return ", ".join(written) or self.enclosed("")

    def literal(self, x: Value, labels: Sequence[str] | None = None, index: bool = False) -> str:
        """A number or a small array in full; of a larger one, its shape."""
        x = np.asarray(x)
        if not x.ndim and x.dtype == bool and index:  # as an index, True is not 1
            return self.words(str(x))
        if not x.ndim and x.dtype.kind in "iu":
            return self.words(f"‘{labels[int(x)]}’") if labels else str(x).replace("-", self.minus)
        if not x.ndim:
            return self.number(x)
        if index and not labels and counts_up(x):
            return self.call("arange", [len(x)])
        if not x.size:
            return self.call("zeros", [words(spelling.shape(x.shape))])
        if not (self.full or is_small(x)):
            return self.enclosed(self.words(f"{spelling.shape(x.shape)} constants"), "[]")
        if x.ndim == 2:
            return self.matrix([[self.literal(entry, labels, index) for entry in row] for row in x])
        return self.enclosed(", ".join(self.literal(entry, labels, index) for entry in x), "[]")

    def shortened(self, items: Sequence[Any], gap: Any) -> Sequence[Any]:
        return items if self.full or len(items) <= LISTED else [*items[:3], gap, *items[-2:]]


def is_small(x: Value) -> bool:
    """Whether an array is written out in full."""
    return bool(x.size <= 2 * LISTED and max(x.shape, default=0) <= LISTED)


def counts_up(x: Value) -> bool:
    return x.ndim == 1 and len(x) > 1 and x.dtype.kind in "iu" and np.array_equal(x, np.arange(len(x)))


def reads_rows(scattered: Symbol) -> bool:
    """Whether a gradient goes back to whole rows of a matrix, or to entries of a vector, that were read by number."""
    key = values(scattered.kwargs["key"])
    if isinstance(key, tuple | slice) or np.asarray(key).dtype.kind not in "iu" or np.min(key, initial=0) < 0:
        return False
    g = scattered.args[0]
    return np.ndim(key) <= 1 and scattered.ndim <= 2 and g.size > 0 and g.shape == np.shape(key) + scattered.shape[1:]


def _is_negated(x: Symbol) -> bool:
    """−A or (−A)ᵀ, whose sign may stand before a whole product."""
    x = x.args[0] if is_transposed(x) else x
    return x.head is np.negative and x.args[0].head == "name"


def _terms(x: Symbol) -> list[tuple[str, Symbol]]:
    """A nest of sums as one list, with a sign for each term."""
    terms: list[tuple[str, Symbol]] = []
    while is_sum(x):
        adds, (x, b) = x.head is np.add, x.args
        terms += _terms(b)[::-1] if adds else [("−", b)]
    return [("+", x), *terms[::-1]]


def _settings(x: Symbol) -> dict[str, Any]:
    """The settings of a call that a reader needs: those that are not the default, and the axis wherever it matters."""
    defaults = _defaults(x.function, len(x.args))
    settings = {key: value for key, value in defaults.items() if key == "axis"} | x.kwargs
    ndim = max((arg.ndim for arg in x.args if isinstance(arg, Symbol)), default=2)

    def is_needed(key: str, value: Any) -> bool:
        is_default = isinstance(value, _Plain) and value == defaults.get(key, False if value is False else None)
        if key == "axis" and value is not None:
            plain_for_a_vector = ndim == 1 and value != () and x.head is not np.take_along_axis
            return max(ndim, x.ndim) > 1 or not (plain_for_a_vector or (is_default and ndim != 1))
        return not is_default and key != "dtype" and x.head is not ops.one_hot

    return {key: value for key, value in settings.items() if is_needed(key, value)}


@lru_cache(maxsize=1024)
def _defaults(function: Any, given: int) -> dict[str, Any]:
    """The default settings of a function, after its first arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return {}
    later = [p for i, p in enumerate(parameters) if i >= given or p.kind is p.KEYWORD_ONLY]
    return {p.name: p.default for p in later if isinstance(p.default, _Plain)}
