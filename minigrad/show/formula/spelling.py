"""How numbers, shapes and users' names are spelled, in plain text and in LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

from ...core import Value

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_RAISED = "[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁽⁾]+"
_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
# All for maths mode, where LaTeX and Jupyter's MathJax agree; inside \text they do not.
_SIGNS = {
    **{sign: rf"\{sign}" for sign in "_%$#&{} "},
    **{sign: rf"{{{sign}}}" for sign in "<>|:,;=+*"},
    **{sign: rf"\{word} " for sign, word in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split())},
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
    stem, subscript = (name[0], name[2:]) if re.fullmatch(r"\w_[A-Za-z]{1,2}", name) else split_subscript(name)
    if name.endswith("]") or len(stem) != 1:
        return latex_text(name)
    letter = stem if stem.isascii() and stem.isalpha() else latex_text(stem)
    return f"{{{letter}}}_{{{subscript}}}" if subscript else letter


def with_stand_ins(latex: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so have it print those as their code points."""
    accented = "[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆœŒøØłŁı‘’]"
    lacking = sorted(
        {c for c in latex if not c.isascii() and not re.fullmatch(accented, unicodedata.normalize("NFD", c))}
    )
    if not lacking:
        return latex
    lines = [rf"\expandafter\def\csname u8:\detokenize{{{c}}}\endcsname{{[U+{ord(c):04X}]}}" for c in lacking]
    return "\n".join(
        [r"\begingroup % Stand-ins: delete each line whose character your font has.", *lines, latex, r"\endgroup"]
    )


def latex_number(text: str) -> str:
    text = re.sub(r"e(.*)", r"{\\times}10^{\1}", text.replace("−", "-"))
    return text.replace("∞", r"\infty ").replace("NaN", r"\text{NaN}")
