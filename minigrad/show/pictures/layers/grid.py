"""Where each block stands: layers in rows from the bottom up, and words or time steps in columns."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from ..lettering import width, word
from .blocks import CIRCLE, Bars, Block, Gates, Joined, Neurons, OneHot, State, Strip, spread
from .equations import Equations
from .parts import Part

_MOST_NEURONS = 16  # in a layer that is drawn as circles


class Grid:
    def __init__(self, equations: Equations) -> None:
        self.equations, parts = equations, equations.selection.parts
        self.readers = {part: [x for x in parts if part in x.sources] for part in parts}
        self.starts = {x for x in parts if x.kind == "input" and equations.starts(x.layer, self.readers[x][0].layer)}
        self.in_time = any(part.layer.loop for part in parts)
        most = 1 if self.in_time else _MOST_NEURONS
        self.has_neurons = all(x.value.size <= most and x.kind != "word" and not _is_one_hot(x) for x in parts)
        self.has_neurons &= len({part.layer for part in parts}) == len(parts)  # and no positions
        together = defaultdict(list)
        for part in parts:
            together[(part.layer.loop, part.layer.step, part.row) if part.layer.loop else part].append(part)
        self.blocks = sorted(map(self._block, together.values()), key=lambda block: parts.index(block.part))
        self.block_of = {part: block for block in self.blocks for part in block.parts}
        self.rows = self._rows()
        self.columns = max(map(len, self.rows)) - (0.55 if self.starts else 0)

    def _block(self, parts: list[Part]) -> Block:
        part, equations = parts[-1], self.equations
        if len(parts) > 1:
            return Gates(parts, [equations.symbol(x, " ").replace("\ue001 ", "") for x in parts])
        is_first = not equations.is_position(part) or equations.alike[part.layer.role][0] is part
        symbols = [equations.symbol(part) if is_first else ""]
        if self.has_neurons:
            return Neurons(parts, symbols)
        if part.layer.loop or part in self.starts:
            return State(parts, symbols)
        if part.joins == "concatenation" and not any(x.layer.loop or x.joins for x in part.sources):
            return Joined(parts, symbols)
        return (Bars if part.is_distribution else OneHot if _is_one_hot(part) else Strip)(parts, symbols)

    def sources(self, block: Block) -> list[Block]:
        found = (self.block_of[x] for part in block.parts for x in part.sources)
        return [source for source in dict.fromkeys(found) if source is not block]

    def _rows(self) -> list[list[Block]]:
        """Blocks of one role or one loop share a row, above all that feeds any of them."""

        def kind(block: Block) -> Hashable:
            return block.part.layer.loop or block.part.layer.role

        level: dict[Hashable, int] = defaultdict(int)
        for block in self.blocks * 3:  # a later step may raise the row of an earlier one
            below = [x for x in self.sources(block) if kind(x) != kind(block) and x.part not in self.starts]
            level[kind(block)] = max([level[kind(block)], *(level[kind(x)] + 1 for x in below)])
        loops = list(dict.fromkeys(block.part.layer.loop for block in self.blocks))  # two never share a row
        rows = defaultdict(list)
        for block in self.blocks:
            like = self.block_of[self.readers[block.part][0]] if block.part in self.starts else block
            rows[level[kind(like)], loops.index(like.part.layer.loop)].append(block)
        for number, key in enumerate(sorted(rows)):
            for block in rows[key]:
                block.row = number
        return [rows[key] for key in sorted(rows)]

    @property
    def narrowest(self) -> float:
        """The least width that the diagram can do with."""
        for block in self.blocks:
            block.fit(0 if not isinstance(block, Neurons) else 38 * block.part.value.size)
        return max(
            380,
            self.columns * max(self._needs(block) for row in self.rows if row[1:] for block in row)
            if self.columns > 1
            else 0,
            max(block.width + 90 for block in self.blocks),
        )

    def _needs(self, block: Block) -> float:
        if block.part in self.starts:
            return 0
        if block.part.layer.loop:
            return block.width + 44
        beside = 0 if isinstance(block, Bars) or not block.symbols[0] else width(block.symbols[0]) + 6
        if self.equations.is_position(block.part):
            beside = 0
        return max(block.width + beside + 4, width(word(block.part.word)) + 10 if block.part.word else 0)

    def place_across(self, room: float) -> None:
        self.pitch = pitch = min(room / self.columns, 200)
        for row in self.rows:
            for block in row:
                self._fit(block, room - 90 if len(row) == 1 and not (self.in_time and block.part.word) else pitch)
            shown = [
                np.abs(part.value[block.cells if len(block.parts) == 1 else slice(3)])
                for block in row
                for part in block.parts
            ]
            largest = max((float(x) for values in shown for x in values if np.isfinite(x)), default=1)
            for block in row:
                block.largest = largest or 1
            wanted: dict[Block, float] = {}
            for i, block in enumerate(block for block in row if block.part not in self.starts):
                below = [x for x in self.sources(block) if x.row < block.row]
                same = [x for x in below if self.equations.is_position(x.part) and x.part.row == block.part.row]
                below = same if block.part.attention and same else below
                before = [wanted[x] + pitch for x in self.sources(block) if x in wanted]
                wanted[block] = float(np.mean([x.x for x in below] or before or [pitch * i]))
            order = sorted(wanted, key=lambda block: round(wanted[block], 3))
            for block, x in zip(order, spread([wanted[block] for block in order], [pitch] * len(order))):
                block.x = x
            for block in (block for block in row if block.part in self.starts):
                first = self.block_of[self.readers[block.part][0]]
                side = 1 if first is order[-1] and order[1:] else -1
                block.x = first.x + side * min(pitch, (first.width + block.width) / 2 + 54)
        self._keep_bars_above()

    def _fit(self, block: Block, room: float) -> None:
        if isinstance(block, Joined):
            block.join(self.sources(block), max(room, self.pitch * self.columns - 60))
        elif isinstance(block, Strip) and room == self.pitch:
            block.fit(min(room - (14 if self.equations.is_position(block.part) else 34), 150))
            pools = [x for x in self.readers[block.part] if x.joins == "max"]
            block.taken = pools[0].shares[block.part] > 0 if pools else None
        else:
            block.fit(max(room - 8, CIRCLE + 4) if room == self.pitch else room)

    def _keep_bars_above(self) -> None:
        """Wide bars over the last word would stick out to the right."""
        right = max(block.x + block.width / 2 for block in self.blocks if not isinstance(block, Bars))
        for block in self.blocks:
            if isinstance(block, Bars) and block.wide:
                block.x = min(block.x, max(right + 14 - block.width / 2, float(np.mean([x.x for x in self.rows[0]]))))

    def place_up(self, top: float, room: float) -> None:
        """Rows share the height that is left, within reason."""
        heights = [max(block.height for block in row) for row in self.rows]
        least = [self._least_gap(row) for row in self.rows[1:]]
        extra = np.clip((room - sum(heights) - sum(least)) / max(1, len(least)), 0, 70 if self.has_neurons else 36)
        y = top
        for row, height, gap in reversed(list(zip(self.rows, heights, [0, *least]))):
            for block in row:
                block.y = y + (height - block.height) / 2
            y += height + gap + extra

    def _least_gap(self, row: list[Block]) -> float:
        part = row[-1].part
        if part.joins in ("max", "mean"):
            return 70
        return (
            52 if part.attention or self.has_neurons else 26 if part.joins or self.equations.network.attention else 38
        )


def _is_one_hot(part: Part) -> bool:
    value = part.value
    binary = part.kind == "input" and np.isin(value, (0, 1)).all() and 0 < value.sum() <= 12
    return bool(binary and (part.labels or value.size >= 5) and value.sum() <= value.size / 2)
