"""Where each block stands: layers in rows from the bottom up, and words or time steps in columns."""

import itertools
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from ..lettering import width, word
from .blocks import Bars, Block, Gates, Joined, Neurons, OneHot, State, Strip, spread
from .equations import Equations
from .network import NoLayers
from .parts import MOST_NEURONS, Part

_SPACE = 10  # points between two words
_WIDEST, _FEWEST = 620, 6.5  # long words may widen so many columns to so many points: <s>, five words and h₀


class Grid:
    def __init__(self, equations: Equations) -> None:
        self._equations, parts = equations, equations.selection.parts
        most = 1 if equations.network.in_time else MOST_NEURONS
        is_deep = len({x.layer.line for x in parts}) > 4 and any(x.value.size > 1 for x in parts)
        is_plain = not (is_deep or equations.network.skips or equations.network.attention)
        self.has_neurons = is_plain and not any(x.value.size > most or x.word or _is_one_hot(x) for x in parts)
        together = defaultdict(list)
        for part in parts:
            together[(part.layer.loop, part.layer.step, part.row) if part.layer.loop else part].append(part)
        self.blocks = sorted(map(self._block, together.values()), key=lambda block: parts.index(block.part))
        self.block_of = {part: block for block in self.blocks for part in block.parts}
        self.rows = self._rows()
        if any(x.row >= block.row and not block.part.layer.loop for block in self.blocks for x in self.sources(block)):
            raise NoLayers('this network feeds back into itself, and its steps are not alike. Use view="graph"')
        if self.has_neurons and max(map(len, self.rows)) > 6:  # no room between the circles
            for block in (block for row in self.rows for block in row[1:]):
                block.symbols = [""]
        self._words = [block for block in self.blocks if block.part.word]
        self._columns = max(
            sum(0.5 if block.part.layer.starts is not None else 1 for block in row) for row in self.rows
        )

    def _block(self, parts: list[Part]) -> Block:
        part, equations = parts[-1], self._equations
        if len(parts) > 1:
            return Gates(parts, [equations.symbol(x, "") for x in parts])
        symbols = [equations.symbol(part) if part is part.alike[0] or not part.is_position else ""]
        if self.has_neurons:
            return Neurons(parts, symbols)
        if part.layer.loop or part.layer.starts is not None:
            return State(parts, symbols)
        if part.joins == "concatenation" and all(x.word for x in part.sources) and not part.alike[1:]:
            return Joined(parts, symbols)
        return (Bars if part.is_distribution else OneHot if _is_one_hot(part) else Strip)(parts, symbols)

    def sources(self, block: Block) -> list[Block]:
        found = (self.block_of[x] for part in block.parts for x in part.sources)
        return [source for source in dict.fromkeys(found) if source is not block]

    def _rows(self) -> list[list[Block]]:
        """Blocks of one equation or one loop share a row, above all that feeds any of them."""
        loops: dict[int, Hashable] = {}
        for part in (block.part for block in self.blocks if block.part.layer.loop):
            # A decoder that reads its encoder only to start from goes on in the same row.
            cell = [x for block in self.blocks for x in block.parts if x.layer.loop == part.layer.loop]
            read = [
                (x.layer.step, y.layer.loop) for x in cell for y in x.sources if y.layer.loop not in (0, x.layer.loop)
            ]
            goes_on = read and {step for step, _ in read} == {1} and len({loop for _, loop in read}) == 1
            loops.setdefault(part.layer.loop, (goes_on and loops.get(read[0][1])) or f"loop {part.layer.loop}")

        def kind(part: Part) -> Hashable:
            layer = part.layer
            return loops.get(layer.loop, layer.line) if layer.starts is None else kind(part.readers[0])

        level: dict[Hashable, int] = defaultdict(int)
        for block in self.blocks * 3:  # a later step may raise the row of an earlier one
            own = kind(block.part)
            below = {kind(x.part) for x in self.sources(block)} - {own}
            level[own] = max([level[own], *(level[x] + 1 for x in below)])
        order = [None, *loops.values()]
        rows = defaultdict(list)
        for block in self.blocks:
            own = kind(block.part)
            rows[level[own], order.index(own) if own in order else 0].append(block)  # two loops never share a row
        for number, key in enumerate(sorted(rows)):
            for block in rows[key]:
                block.row = number
        return [rows[key] for key in sorted(rows)]

    def narrowest(self) -> float:
        """The least width that the diagram can do with."""
        for block in self.blocks:
            block.fit(38 * block.part.value.size if self.has_neurons else 0)
        full = [row for row in self.rows if row[1:] and (len(row) > self._columns / 3 or row[-1].part.layer.loop)]
        column = max((_column(block) for row in full for block in row), default=0)
        words = [width(word(block.part.word)) for block in self._words]
        wanted = max(((a + b) / 2 + _SPACE for a, b in itertools.pairwise(words)), default=0)
        column = max(column, min(wanted, _WIDEST / min(self._columns, _FEWEST)))
        return max(380, self._columns * column, *(block.width + 90 for block in self.blocks))

    def place_across(self, room: float) -> None:
        pitch = min(room / self._columns, 200)
        for row in self.rows:
            for block in row:
                self._fit(block, pitch, room - 60, alone=len(row) == 1)
            shown = np.abs(np.concatenate([block.values() for block in row]))
            # A gate or a probability has its full colour at 1, so that one half looks like one half.
            is_fraction = any(
                x.is_distribution or self._equations.network.op(x.tensor) == "sigmoid" for x in row[-1].parts
            )
            for block in row:
                if isinstance(block, Bars):
                    block.height = max(x.height for x in row)
                block.largest = float(shown[np.isfinite(shown)].max(initial=is_fraction)) or 1
                if block.part.joins:  # the same number has the same colour as below
                    block.largest = max(x.largest for x in self.sources(block) or [block])
            self._line_up(row, pitch)
        self._stagger(pitch)
        self._cut_words(pitch - _SPACE)
        right = max(block.bounds.right for block in self.blocks if not isinstance(block, Bars))
        middle = float(np.mean([block.x for block in self.rows[0]]))
        for block in self.rows[-1]:
            if isinstance(block, Bars) and block.wide:  # over the last word, they would stick out to the right
                block.x = min(block.x, max(right + 14 - block.width / 2, middle))

    def _stagger(self, pitch: float) -> None:
        """A block steps aside for an arrow that passes it: to a second loop over the same words, or to an output."""
        loops = [row for row in self.rows if isinstance(row[-1], State)]
        for lower, upper in itertools.pairwise(loops):
            read = [{x for block in row for x in self.sources(block) if x.row < block.row} for row in (lower, upper)]
            for block in lower if read[0] & read[1] else ():
                block.x -= pitch / 2.6
        for row in (row for row in self.rows[:-1] if row[1:] and isinstance(row[0], Strip)):
            for block in row:
                passing = {x for reader in block.part.readers for x in reader.sources}.intersection(block.part.sources)
                if any(abs(self.block_of[x].x - block.x) < 1 for x in passing):
                    block.fit(0)
                    block.x -= block.width / 2 + 10

    def _cut_words(self, room: float) -> None:
        """Each has its column's room, and what its neighbours leave of theirs."""
        widths = [0, *(min(width(word(block.part.word)), room) for block in self._words), 0]
        for block, left, right in zip(self._words, widths, widths[2:]):
            block.word = word(word(block.part.word), 2 * room - max(left, right) + 0.1)

    def _fit(self, block: Block, pitch: float, whole: float, alone: bool) -> None:
        if isinstance(block, Joined):
            block.join(self.sources(block), whole)
        elif alone:
            block.fit(whole - 30)
        elif isinstance(block, Strip):
            block.fit(min(pitch - 14 - max(width(x.symbols[0]) for x in self.rows[block.row]), 150))
            pools = [x for x in block.part.readers if x.joins == "max"]
            block.taken = pools[0].shares[block.part] > 0 if pools else None
        else:
            block.fit(pitch if self.has_neurons else pitch - 8)

    def _line_up(self, row: list[Block], pitch: float) -> None:
        """Each block stands over the middle of what feeds it, or else after the one before."""
        wanted: dict[Block, float] = {}
        for i, block in enumerate(block for block in row if block.part.layer.starts is None):
            below = [x for x in self.sources(block) if x.row < block.row and x.part.layer.starts is None]
            attended = {x for part in block.parts for x in part.attention}
            own = [x for x in below if attended.isdisjoint(x.parts) and not _is_shared(x, row)]
            below = [x for x in below if block.part.is_position and x.part.row == block.part.row] or own or below
            after = [wanted[x] + pitch for x in self.sources(block) if x in wanted]
            wanted[block] = round(float(np.mean([x.x for x in below] or after or [pitch * i])), 3)
        equations = list(dict.fromkeys(block.part.alike[0] for block in sorted(wanted, key=wanted.__getitem__)))
        order = sorted(wanted, key=lambda block: (equations.index(block.part.alike[0]), wanted[block]))
        widths = [max(pitch, _column(block)) for block in order]
        for block, x in zip(order, spread([wanted[block] for block in order], widths)):
            block.x = x
        for block in (block for block in row if block not in wanted):
            first = self.block_of[block.part.readers[0]]
            side = 1 if first is order[-1] and order[1:] else -1  # a loop may read the words from right to left
            block.x = first.x + side * ((first.width + block.width) / 2 + (44 if isinstance(first, Gates) else 66))

    def place_up(self, room: float) -> None:
        """Rows share the height that is left, within reason."""
        least = [self._least_gap(row[-1].part) for row in self.rows[1:]]
        for cells in (6, 4, 3):  # upright states give way first
            for state in (block for block in self.blocks if isinstance(block, State)):
                state.show(cells)
            heights = [max(block.height for block in row) for row in self.rows]
            if sum(heights) + sum(least) <= room:
                break
        spare = room - sum(heights) - sum(least)
        extra = np.clip(spare / max(1, len(least)), 0, 70 if self.has_neurons or len(least) < 2 else 36)
        squeeze = 1 + spare / sum(least) if -0.4 * sum(least) < spare < 0 else 1  # only if that makes it fit
        y = 0.0
        for row, height, gap in reversed(list(zip(self.rows, heights, [0, *least]))):
            for block in row:
                block.y = y + (height - block.height) / 2
            y += height + gap * squeeze + float(extra)

    def _least_gap(self, part: Part) -> float:
        """Below a row: for its arrows and their labels."""
        if part.joins in ("max", "mean"):
            return 70
        if part.is_position or any(x.is_position for x in part.sources):
            return 42 if part.attention else 22 if part.is_position else 32
        is_fanned = part.sources[1:] and part.sources[0].readers[2:] and not part.layer.loop
        if part.attention or self.has_neurons or is_fanned:
            return 50
        return 25 if isinstance(self.block_of[part], Joined) else 38


def _is_shared(source: Block, row: list[Block]) -> bool:
    """Every block of the row reads it, so it says nothing about where one should stand."""
    return len(row) > 2 and all(source.part in block.part.sources for block in row)


def _column(block: Block) -> float:
    """The width that it needs, with its symbol or its arrow to the next step."""
    if block.part.layer.loop:
        return block.width + 43
    if isinstance(block, Neurons):
        return block.width + 6
    beside = 0 if isinstance(block, Bars) or block.part.is_position else width(block.symbols[0]) + 10
    return block.width + beside + 4


def _is_one_hot(part: Part) -> bool:
    ones = part.value.sum()
    is_binary = part.kind == "input" and np.isin(part.value, (0, 1)).all()
    return bool(is_binary and (part.labels or part.value.size >= 5) and 0 < ones <= min(12, part.value.size / 2))
