"""A derivation is blocks of lines, and each part of a line is a tree until a printer writes it."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .notation import Text, Written
from .symbols import Symbol, constant, equation

SHORT_SUM = 3  # terms on one line
_HAT = "\u0302"  # of x̂, which takes no room of its own
_PROSE = 110  # characters on a line of the terminal
_SIGNS = {"=": 0, "+": 1, "−": 1, "·": 2, "⊙": 2}  # and how bad a break before each is


class Line(NamedTuple):
    """`left sign right`, lined up at the sign, and a note beside it. With no sign it is a line of prose."""

    left: Symbol | None = None
    sign: str = ""
    right: Symbol | None = None
    note: Symbol | None = None


class Row(NamedTuple):
    """A line as a printer wrote it."""

    left: str
    sign: str
    right: str
    note: str


Block = list[Line]


def sum_lines(terms: Sequence[Symbol], notes: Sequence[Symbol] | None = None) -> Block:
    """A short sum on one line; a long or annotated one, a term to a line."""
    if not terms or (not notes and len(terms) <= SHORT_SUM):
        return [Line(None, "=", Symbol("terms", terms or [constant(0)]))]
    return [Line(None, "+" if i else "=", term, notes[i] if notes else None) for i, term in enumerate(terms)]


def with_stages(left: Symbol, stages: Sequence[Block], total: Symbol | None = None) -> Block:
    """`left = stage = stage ... = total`, without a stage that says the same as the one before."""
    write, lines = Text(full=True).formula, Block()
    said = [write(left.args[-1] if left.head == "equation" else left)]
    for stage in filter(None, stages):
        if (saying := [write(line.right) for line in stage if line.right is not None]) != said:
            lines, said = lines + stage, saying
    if total is not None and said != [write(total)]:
        if len(said) == 1 and lines and (last := lines[-1].right) is not None and lines[-1].note is None:
            lines[-1] = Line(None, "=", equation(last, total))
        else:
            lines.append(Line(None, "=", total))
    return [lines[0]._replace(left=left), *lines[1:]]


def equations_alone(blocks: Sequence[Block]) -> Block:
    return [line._replace(note=None) for block in blocks for line in block if line.sign]


def written(blocks: Sequence[Block], printer: Text) -> list[list[Row]]:
    def row(line: Line) -> Row:
        left, right, note = ("" if x is None else printer.formula(x) for x in (line.left, line.right, line.note))
        if line.sign == "+" and line.right is not None:
            return Row(left, *printer.signed("+", line.right), note)
        return Row(left, line.sign, right, note)

    return [[row(line) for line in block] for block in blocks]


def visible(blocks: Sequence[Block], full: bool) -> list[Symbol]:
    """The formulas and parts of formulas that a reader gets to see: none from the middle of a long sum, say."""
    seen = []

    class Watched(Text):
        def written(self, x: Symbol) -> Written:
            seen.append(x)
            return super().written(x)

    written(blocks, Watched(full=full))
    return seen


def as_text(blocks: Sequence[Sequence[Row]], respelled: Callable[[str], str] = str) -> str:
    paragraphs = []
    for block in blocks:
        rows = [Row(*map(respelled, row)) for row in block]
        indent = max(len(row.left.replace(_HAT, "")) for row in rows)
        width = min(max((len(row.right) for row in rows if row.note), default=0), 60)
        lines = [
            f"{row.left:{indent + row.left.count(_HAT)}} {row.sign} {row.right:{width}}    {row.note}".rstrip()
            if row.sign
            else "\n".join(broken(row.right, _PROSE))
            for row in rows
        ]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)


def broken(text: str, room: float, width: Callable[[str], float] = len) -> list[str]:
    """Lines that fit the room, broken at spaces: outside brackets if it can be, and before a sign, not after it."""
    pieces, brackets, before = [], 0, ""
    for word in text.split(" "):
        pieces.append((3 * brackets + (4 if before in _SIGNS else _SIGNS.get(word, 0)), f"{word} "))
        brackets, before = max(0, brackets + sum(map(word.count, "([")) - sum(map(word.count, ")]"))), word
    return [line.removesuffix(" ") for line in filled(pieces, room + width(" "), width)]


def filled(pieces: Iterable[tuple[int, str]], room: float, width: Callable[[str], float]) -> list[str]:
    """Each piece comes with how bad a break before it is. A line ends at the least bad place in its second half."""
    lines, line = [], list[tuple[int, str, float]]()  # badness, piece, width
    for badness, piece in pieces:
        line.append((badness, piece, width(piece)))
        while len(line) > 1 and sum(size for *_, size in line) > room:
            cut = min(range(len(line) - 1, (len(line) - 1) // 2, -1), key=lambda i: line[i][0])
            lines.append(line[:cut])
            line = line[cut:]
    return ["".join(piece for _, piece, _ in line) for line in [*lines, line]]
