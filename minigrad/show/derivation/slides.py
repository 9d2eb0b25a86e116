"""Making equations fit one slide."""

from itertools import pairwise

from ..formula.lines import Block, Line, visible, written
from ..formula.notation import Text
from ..formula.symbols import Symbol, equation, listed, words

SLIDE = 8  # lines
_FULL_FRAME = 12  # lines that are shown whole, rather than lose a few
_WIDEST = 130  # characters of equations that share a line


def sharing_lines(lines: Block) -> Block:
    """Neighbours that hold for the same steps go side by side, the shortest first, until the lines are few enough."""
    while len(lines) > SLIDE:
        pairs = [
            (len(a.left + a.right + b.left + b.right), i)
            for i, (a, b) in enumerate(pairwise(written([lines], Text())[0]))
            if a.left and b.left and a.note in ("", b.note)
        ]
        width, i = min(pairs, default=(_WIDEST, 0))
        if width >= _WIDEST:
            break
        a, b = lines[i : i + 2]
        assert a.right is not None and b.left is not None and b.right is not None
        both = Line(a.left, "=", words(a.right, ";  ", equation(b.left, b.right)), b.note)
        lines = [*lines[:i], both, *lines[i + 2 :]]
    return lines


def last_steps(lines: Block) -> Block:
    """Of a long derivation, the first equation and the nearest that it rests on. A last line says what is left out."""
    if len(lines) <= _FULL_FRAME:
        return lines
    equations: list[Block] = []
    for line in lines:
        equations += [[]] if line.left is not None else []
        equations[-1].append(line)
    lefts = (line.left for line in lines if line.left is not None)
    number_of = {x.form: i for i, left in enumerate(lefts) for x in (left.args if left.head == "equation" else [left])}
    shown, left_out = [0], dict[int, Symbol]()
    for i in shown:  # the list grows as we go
        for x in sorted(visible([equations[i]], False), key=lambda x: x.head == "gradient"):
            if (j := number_of.get(x.form, 0)) not in shown:
                if sum(len(equations[k]) for k in [*shown, j]) < SLIDE:
                    shown.append(j)
                else:
                    left_out[j] = x
    rest = f" follow{'s' * (len(left_out) == 1)} from {len(equations) - len(shown):,} more equations, not shown here."
    ending = [Line(right=words(listed(list(left_out.values())), rest))] if left_out else []
    return [line for i in sorted(shown) for line in equations[i]] + ending
