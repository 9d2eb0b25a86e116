"""Cutting a formula into numbers, names and signs, in all the spellings that people type or paste."""

import unicodedata
from typing import NamedTuple

import regex
from rich.cells import cell_len

from ..errors import InputError

_SUBSCRIPT = "₀-₉ₐ-ₜᵢ-ᵥⱼ"
_SYMBOL = regex.compile(
    rf"""
      (?P<number> (?: [0-9]+\.?[0-9]* | \.[0-9]+ ) (?: [eE][-+−]?[0-9]+ )? | [¼-¾⅐-⅞] )
    | (?P<raised> ⁻?[⁰¹²³⁴-⁹]+ )
    | (?P<name> [\p{{Lu}}\p{{Ll}}\p{{Lo}}] [\p{{Lu}}\p{{Ll}}\p{{Lo}}\p{{M}}0-9]*
                (?: _[\p{{Lu}}\p{{Ll}}0-9]+ | _\{{[\p{{Lu}}\p{{Ll}}0-9]+\}} )* [{_SUBSCRIPT}]* )
    | (?P<sign> \*\* | \.T\b | [-+*/^@=,;\n()\[\]{{}}|−–·⋅∙×∗⊙÷√ᵀ] )
    | (?P<space> \s )
    | (?P<other> . )
    """,
    regex.VERBOSE,
)
_SPELLINGS = {"−": "-", "–": "-", "**": "^", "÷": "/", "∗": "*", "⊙": "*", ".T": "ᵀ", "\n": ";"}
_SPELLINGS |= dict.fromkeys("⋅∙×", "·")


class Symbol(NamedTuple):
    kind: str  # "number", "raised" (an exponent such as ²), "name", "end", or the sign itself
    text: str
    source: str
    position: int

    def mistake(self, message: str) -> InputError:
        """An error that shows the formula with a caret under this symbol."""
        before = self.source[: self.position].rpartition("\n")[2].replace("\t", " ")[-60:]
        after = self.source[self.position :].partition("\n")[0][:30]
        return InputError(f"{message}\n  {before}{after}\n  {' ' * cell_len(before)}^")

    @property
    def number(self) -> float:
        if self.kind == "number" and not self.text[-1].isascii():
            return unicodedata.numeric(self.text)  # ½
        return float(unicodedata.normalize("NFKC", self.text).replace("−", "-"))


def symbols(source: str) -> list[Symbol]:
    found = []
    for match in _SYMBOL.finditer(source):
        kind, text = str(match.lastgroup), match[0]
        if kind == "sign":
            kind = _SPELLINGS.get(text, text)
        symbol = Symbol(kind, plain_name(text) if kind == "name" else text, source, match.start())
        if kind == "other":
            raise symbol.mistake(f"{text!r} has no meaning in a formula.")
        if kind != "space":
            found.append(symbol)
    return [*found, Symbol("end", "", source, len(source.rstrip()))]


def plain_name(name: str) -> str:
    """One spelling for each name: w₁, w_1 and w_{1} are all w1, and Wₕ is W_h."""
    name = regex.sub(rf"(?<![{_SUBSCRIPT}])(?=[{_SUBSCRIPT}])", "_", name.strip())
    name = unicodedata.normalize("NFKC", name).replace("{", "").replace("}", "")
    return regex.sub(r"(?<![0-9])_(?=[0-9]+$)", "", name)
