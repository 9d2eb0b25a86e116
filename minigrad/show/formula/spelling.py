"""How numbers, shapes and users' names are spelled in plain text, and in ASCII where Unicode will not do."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from numbers import Integral
from typing import TextIO

from ...core import Value
from ...graph.names import DIGITS

SUPERSCRIPTS = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
RAISED = "[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁽⁾]+"
STEP = r"_([tli]|\{[tli]?[+−][0-9]+\})"  # the end of h_t or h_{t−1}

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK_NAMES = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split()))
_ASCII = str.maketrans(
    {
        **GREEK_NAMES,
        **{"∂": "d", "−": "-", "·": "*", "⊙": ".*", "×": "x", "ᵀ": "^T", "√": "sqrt", "′": "'", "…": "...", "∞": "inf"},
        **{"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "→": "->", "←": "<-", "ŷ": "y_hat", "½": "(1/2)", "∑": "sum"},
        **{"‘": "'", "’": "'", "“": '"', "”": '"', "∇": "grad ", "ℓ": "l", "\u0302": "_hat", "Σ": "sum"},
    }
)


def number(x: Value, digits: int = 4) -> str:
    """`digits` significant digits, with a real minus sign."""
    text = f"{float(x) + 0.0:.{digits}g}"  # adding 0.0 turns −0 into 0
    if "e+" in text and abs(x) < 1e9:
        text = f"{float(x):.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−").replace("inf", "∞").replace("nan", "NaN")


def check_digits(digits: int) -> None:
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise ValueError(f"digits must be a whole number from 1 to 17, not {digits!r}")


def summed(terms: Sequence[str]) -> str:
    return " + ".join(terms).replace(" + −", " − ")


def shape(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes)) or "scalar"


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that it cannot steer a terminal or break a line."""
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c in "\ufffe\uffff" else c for c in text
    )


def in_ascii(text: str) -> str:
    """Mathematics as one would type it: ∂L/∂w₁ = 5·x⁴ becomes dL/dw1 = 5*x^4. Other characters stay."""

    def raised(match: re.Match[str]) -> str:
        exponent = unicodedata.normalize("NFKC", match[0])
        return f"^({exponent})" if exponent[0] == "−" else f"^{exponent}"

    text = re.sub(r"\)(?=[₀-₉])", ")_", re.sub(RAISED, raised, text))
    return text.translate(DIGITS).translate(_ASCII)


def for_output(text: str, stream: TextIO | None = None) -> str:
    """The text as it is if the stream can encode it, and in ASCII if not, as in a pipe on Windows."""
    encoding = getattr(stream or sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return in_ascii(text).encode(encoding, "backslashreplace").decode(encoding)
    return text
