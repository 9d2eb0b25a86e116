"""How numbers, shapes and users' names are spelled, in plain text and in LaTeX."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import TextIO

from ...core import Value

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_RAISED = "[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁽⁾]+"
_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_GREEK_NAMES = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split()))
_ASCII = str.maketrans(
    {
        **_GREEK_NAMES,
        **{"∂": "d", "−": "-", "·": "*", "⊙": ".*", "×": "x", "ᵀ": "^T", "√": "sqrt", "′": "'", "…": "...", "∞": "inf"},
        **{"≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "→": "->", "←": "<-", "ŷ": "y_hat", "½": "(1/2)", "∑": "sum"},
        **{"‘": "'", "’": "'", "“": '"', "”": '"', "∇": "grad ", "ℓ": "l"},
    }
)
# All for maths mode, where LaTeX and Jupyter's MathJax agree; inside \text they do not.
_SIGNS = {
    **{sign: rf"\{sign}" for sign in "_%$#&{} "},
    **{sign: rf"{{{sign}}}" for sign in "<>|:,;=+*"},
    **{sign: rf"\{word} " for sign, word in _GREEK_NAMES.items()},
    **{"\\": r"\backslash ", "^": r"\hat{\ }", "~": r"{\sim}", "'": r"\text{'}", "-": r"\text{-}", '"': r'\texttt{"}'},
    **{"−": "-", "×": r"{\times}", "·": r"\cdot ", "→": r"\to ", "∂": r"\partial ", "ℓ": r"\ell ", "…": r"\dots "},
    **{"⊙": r"\odot ", "ᵀ": r"{}^{\top}", "′": "{}'", "∞": r"\infty ", "½": r"\tfrac{1}{2}"},
    **{"`": r"\grave{\ }"},
}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}


def number(x: Value, digits: int = 4) -> str:
    """`digits` significant digits, with a real minus sign."""
    text = f"{float(x) + 0.0:.{digits}g}"  # adding 0.0 turns −0 into 0
    if "e+" in text and abs(x) < 1e9:
        text = f"{float(x):.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−").replace("inf", "∞").replace("nan", "NaN")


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

    text = re.sub(r"\)(?=[₀-₉])", ")_", re.sub(_RAISED, raised, text))
    return text.translate(_DIGITS).translate(_ASCII)


def for_output(text: str, stream: TextIO | None = None) -> str:
    """The text as it is if the stream can encode it, and in ASCII if not, as in a pipe on Windows."""
    encoding = getattr(stream or sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return in_ascii(text).encode(encoding, "backslashreplace").decode(encoding)
    return text


def split_subscript(name: str) -> tuple[str, str]:
    """("h", "2") for h₂, h2, h_2 and h[2]; the second is empty if there is no number."""
    match = re.fullmatch(r"(.*?[^\W\d_])(?:_?([0-9]+)|\[([0-9]+)\])", name.translate(_DIGITS))
    return (match[1], match[2] or match[3]) if match else (name, "")


def latex_text(text: str) -> str:
    """Any text, upright and inert, for maths mode."""
    pieces = []
    for piece in re.findall(rf"[₀-₉]+|{_RAISED}|[A-Za-z0-9](?:[A-Za-z0-9 .,]*[A-Za-z0-9])?|.", printable(text)):
        base, *marks = list(unicodedata.normalize("NFD", piece))
        if piece in _SIGNS:
            pieces.append(_SIGNS[piece])
        elif "₀" <= base <= "₉":
            pieces.append(f"{{}}_{{{piece.translate(_DIGITS)}}}")
        elif re.fullmatch(_RAISED, piece):
            pieces.append(f"{{}}^{{{unicodedata.normalize('NFKC', piece).replace('−', '-')}}}")
        elif base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
            pieces.append(rf"\{_ACCENTS[marks[0]]}{{{base}}}")
        else:
            pieces.append(rf"\text{{{piece}}}")
    return "".join(pieces)


def latex_name(name: str) -> str:
    """A name as mathematics: W_h and h1 get subscripts, and a single letter is italic."""
    if raised := re.fullmatch(f"(.+?)({_RAISED})", name):
        return latex_name(raised[1]) + latex_text(raised[2]).removeprefix("{}")
    match = re.fullmatch(r"([^\W\d_])(_hat)?(?:_([A-Za-z]{1,4}))?_?([0-9]*)([₀-₉]*)", name)
    if not match:  # a longer word, such as x_train, stays whole
        return latex_text(name)
    stem, hat, *lowered = match.groups()
    letter = stem if stem.isascii() else latex_text(stem)
    letter = rf"\hat{{{letter}}}" if hat else letter
    subscript = ",".join(filter(None, lowered)).translate(_DIGITS)
    return f"{{{letter}}}_{{{subscript}}}" if subscript else letter


def is_lacking(c: str) -> bool:
    """Whether pdfLaTeX's fonts lack this character."""
    accented = "[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆœŒøØłŁı‘’]"
    return not c.isascii() and not re.fullmatch(accented, unicodedata.normalize("NFD", c))


def with_stand_ins(latex: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so have it print those as their code points: [U+0928]."""
    lacking = sorted(filter(is_lacking, set(latex)))
    if not lacking:
        return latex
    lines = [rf"\expandafter\def\csname u8:\detokenize{{{c}}}\endcsname{{[U+{ord(c):04X}]}}" for c in lacking]
    return "\n".join(
        [r"\begingroup % Stand-ins: delete each line whose character your font has.", *lines, latex, r"\endgroup"]
    )


def latex_number(text: str) -> str:
    text = re.sub(r"e(.*)", r"{\\times}10^{\1}", text.replace("−", "-"))
    return text.replace("∞", r"\infty ").replace("NaN", r"\text{NaN}")
