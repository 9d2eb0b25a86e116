"""Cutting a formula into numbers, names and signs, in all the spellings that people type or paste."""

import re
import unicodedata
from typing import NamedTuple

_SUBSCRIPT = "₀-₉ₐ-ₜᵢ-ᵥⱼ"
_STAND_INS = {"Lu": "a", "Ll": "a", "Lo": "a", "Mn": "\u0301", "Mc": "\u0301"}  # for any script's letters and marks
_TOKEN = re.compile(
    rf"""
      (?P<number> (?: [0-9]+\.?[0-9]* | \.[0-9]+ ) (?: [eE][-+−]?[0-9]+ )? | [¼-¾⅐-⅞] )
    | (?P<raised> ⁻?[⁰¹²³⁴-⁹]+ )
    | (?P<name> [A-Za-z][A-Za-z0-9\u0301]* (?: _[A-Za-z0-9]+ | _\{{[A-Za-z0-9]+\}} )* [{_SUBSCRIPT}]* )
    | (?P<sign> \*\* | \.T\b | [-+*/^@=,;\n()\[\]{{}}|−–·⋅∙×∗⊙÷√ᵀ] )
    | (?P<space> \s )
    | (?P<other> . )
    """,
    re.VERBOSE,
)
_SPELLINGS = {"−": "-", "–": "-", "**": "^", "÷": "/", "∗": "*", "⊙": "*", ".T": "ᵀ", "\n": ";"}
_SPELLINGS |= dict.fromkeys("⋅∙×", "·")


class FormulaError(ValueError):
    """A mistake in a typed formula. It prints as its message, then the formula with a caret under that position."""

    def __init__(self, message: str, source: str, position: int):
        super().__init__(message, source, position)
        self.message, self.source, self.position = message, source, position

    def __str__(self) -> str:
        before = self.source[: self.position].rpartition("\n")[2].replace("\t", " ")[-60:]
        after = self.source[self.position :].partition("\n")[0][:30]
        columns = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in before if unicodedata.category(c) != "Mn")
        return f"{self.message}\n  {before}{after}\n  {' ' * columns}^"


class Token(NamedTuple):
    kind: str  # "number", "raised" (an exponent such as ²), "name", "end", or the sign itself
    text: str
    source: str
    position: int

    def mistake(self, message: str) -> FormulaError:
        return FormulaError(message, self.source, self.position)

    @property
    def number(self) -> float:
        if self.kind == "number" and not self.text[-1].isascii():
            return unicodedata.numeric(self.text)  # ½
        return float(unicodedata.normalize("NFKC", self.text).replace("−", "-"))


def tokens(source: str) -> list[Token]:
    found = []
    outline = "".join(c if c.isascii() else _STAND_INS.get(unicodedata.category(c), c) for c in source)
    for match in _TOKEN.finditer(outline):
        kind, text = str(match.lastgroup), source[match.start() : match.end()]
        if kind == "sign":
            kind = _SPELLINGS.get(text, text)
        token = Token(kind, plain_name(text) if kind == "name" else text, source, match.start())
        if kind == "other":
            raise token.mistake(f"{text!r} has no meaning in a formula.")
        if kind != "space":
            found.append(token)
    return [*found, Token("end", "", source, len(source.rstrip()))]


def plain_name(name: str) -> str:
    """One spelling for each name: w₁, w_1 and w_{1} are all w1, and Wₕ is W_h."""
    name = re.sub(rf"(?<![{_SUBSCRIPT}])(?=[{_SUBSCRIPT}])", "_", name.strip())
    name = unicodedata.normalize("NFKC", name).replace("{", "").replace("}", "")
    return re.sub(r"(?<![0-9])_(?=[0-9]+$)", "", name)
