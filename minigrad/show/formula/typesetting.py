"""Fitting LaTeX on a slide. amsmath breaks no line by itself, so we estimate widths and choose the breaks."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from .lines import filled

SLIDE_WIDTH, SLIDE_HEIGHT = 27.5, 15.5  # ems, a little under those of a Beamer frame
_LONGEST_PAGE = 4000  # characters: MathJax 3 refuses a formula of over 5 KB
_NOTE = 0.75  # the size of a note's letters
_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\text\{[^{}]*\}|\\[A-Za-z]+|\\.|.")
_WIDTHS = {
    **dict.fromkeys([" ", r"\left", r"\right", r"\hat", r"\tilde", r"\bar"], 0.0),
    **dict.fromkeys(["+", "-", "=", "<", ">", r"\odot", r"\le", r"\ge", r"\ne", r"\dots", r"\to", "&"], 1.3),
    **dict.fromkeys([*"()[],.;:", r"\ ", r"\lvert", r"\rvert", r"\biggl", r"\biggr", r"\_"], 0.36),
    **dict.fromkeys("WMm", 1.05),
}
_OPENING, _CLOSING = ("{", r"\left", r"\begin{bmatrix}"), ("}", r"\right", r"\end{bmatrix}")
_BREAK_BEFORE = {"=": 1, "+": 1, "-": 1, r"\cdot": 2, r"\odot": 2}  # and how bad a place each is


def width(latex: str) -> float:
    """In ems, and rather too large than too small."""
    tokens = iter(_TOKEN.findall(latex))

    def measure(token: str) -> float:
        if token == "{":
            return sum(map(measure, iter(tokens.__next__, "}")))
        if token == r"\frac":
            return 0.3 + max(measure(next(tokens)), measure(next(tokens)))
        if token in ("^", "_"):
            return 0.8 * measure(next(tokens))
        if token == r"\begin{bmatrix}":
            rows = "".join(iter(tokens.__next__, r"\end{bmatrix}")).split(r" \\ ")
            return 1 + sum(1 + max(map(width, column)) for column in zip(*(row.split(" & ") for row in rows)))
        if token.startswith(r"\text{"):
            return sum(map(_letter_width, token[6:-1]))
        return _WIDTHS.get(token, 0.52 if token.isdigit() else 0.6 if token.islower() and len(token) == 1 else 0.8)

    return sum(map(measure, tokens))


def _letter_width(c: str) -> float:
    return 4.5 if _is_lacking(c) else 0.8 if c.isupper() or c in "mw" else 0.35 if c in "fijlrt .," else 0.51


def _pieces(latex: str) -> Iterator[tuple[int, str]]:
    """The formula cut wherever a line may break, each piece with how bad a break before it would be."""
    latex = re.sub(r"\\text\{[^{}]*\}", lambda text: text[0].replace(" ", r"}\ \text{"), latex)
    piece, badness, groups, brackets, before = "", 0, 0, 0, ["", ""]
    for token in _TOKEN.findall(latex):
        at_sign = before[1] == " " and token in _BREAK_BEFORE
        if not groups and piece and (at_sign or before[1] == r"\ " or before in ([",", " "], [";", " "])):
            yield badness, piece
            piece, badness = "", 3 * brackets + (_BREAK_BEFORE[token] if at_sign else 0)
        groups += (token in _OPENING) - (token in _CLOSING)
        brackets += (token in "([") - (token in ")]")
        piece, before = piece + token, [before[1], token]
    yield badness, piece


def _broken(latex: str, room: float) -> list[str]:
    latex = latex.replace(r"\ -", r"\ {-}")  # after a word, a minus is a sign and no subtraction
    if width(latex) <= room:
        return [latex]
    lines = filled(_pieces(latex), room - 1, width)  # later lines are indented
    return [_rejoined(line.removesuffix(r"\ ")) for line in lines]


def _rejoined(latex: str) -> str:
    return re.sub(r"(?:\\text\{[^{}]*\}\\ )+\\text\{", lambda run: run[0].replace(r"}\ \text{", " "), latex)


def aligned(blocks: Sequence[Sequence[Sequence[str]]]) -> str:
    """Blocks of (left, sign, right, note) as align* environments, none larger than a slide."""
    margin = max((size for block in blocks for left, *_ in block if (size := width(left)) < SLIDE_WIDTH / 4), default=0)
    room = SLIDE_WIDTH - margin - 1.3
    pages, height = [list[str]()], 0.0
    for block in blocks:
        lines = [_rows(line, margin, room) for line in block]
        if height + sum(_height(row) for rows in lines for row in rows) > SLIDE_HEIGHT and height > SLIDE_HEIGHT / 2:
            height = SLIDE_HEIGHT  # the block would be cut, and the page is full enough
        for rows in lines:
            for i, row in enumerate(rows):
                needed = _height(row) if i else min(sum(map(_height, rows)), SLIDE_HEIGHT)
                if pages[-1] and (height + needed > SLIDE_HEIGHT or len("".join(pages[-1]) + row) > _LONGEST_PAGE):
                    pages.append([])
                    height = 0
                pages[-1].append(row + r" \\")
                height += _height(row)
        pages[-1][-1] += "[1.5ex]"
        height += 0.7
    # Markdown finds an environment only after a blank line.
    return "\n\n".join(
        "\\begin{align*}\n" + "\n".join(page).rpartition(r" \\")[0] + "\n\\end{align*}" for page in pages
    )


def _rows(line: Sequence[str], margin: float, room: float) -> list[str]:
    """A note goes under its term, where a slide has room for it; but "for t = 1, 2" beside it, if it fits."""
    (left, sign, right, note), rows = line, []
    if width(left) > margin:
        rows, left = [f"&{part}" for part in _broken(left, room)], ""
    first, *rest = _broken(right, room)
    if note.startswith(r"\text{for") and not rest and width(first) + _NOTE * width(note) + 1 <= room:
        first, note = rf"{first} \quad {{\scriptstyle {note}}}", ""
    rows += [f"{left} &{sign} {first}", *(rf"&\quad {part}" if sign else f"&{part}" for part in rest)]
    return rows + [rf"&\qquad {{\scriptstyle {part}}}" for part in (_broken(note, (room - 1) / _NOTE) if note else [])]


def _height(row: str) -> float:
    matrices = re.findall(r"\\begin\{bmatrix\}.*?\\end", row)
    tallest = max((1.25 * (matrix.count(r"\\") + 1) + 0.4 for matrix in matrices), default=0)
    nested = re.search(r"\\frac\{[^ ]*\\frac", row)
    return max(tallest, 3.2 if nested else 2.6 if r"\frac" in row else 1.55)


def _is_lacking(c: str) -> bool:
    """Whether pdfLaTeX's fonts lack this character."""
    accented = "[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆœŒøØłŁı‘’]"
    return not c.isascii() and not re.fullmatch(accented, unicodedata.normalize("NFD", c))


def with_stand_ins(latex: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so have it print those as their code points: [U+0928]."""
    lacking = sorted(filter(_is_lacking, set(latex)))
    if not lacking:
        return latex
    lines = [rf"\expandafter\def\csname u8:\detokenize{{{c}}}\endcsname{{[U+{ord(c):04X}]}}" for c in lacking]
    opening = r"\begingroup % Stand-ins: delete each line whose character your font has."
    return "\n".join([opening, *lines, latex, r"\endgroup"])
