"""The layers view put together: blocks and arrows, equations at the side, and a key below."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ....core import Tensor, Value
from ...derivation import Chain, norm
from ...formula import broken
from ..canvas import LINE_HEIGHT, SLIDE, Drawing
from ..lettering import symbol, width
from ..palette import FAINT, GROUP, INK, MUTED, NEGATIVE, POSITIVE, TARGET, Scale, tint
from ..shapes import Label, Rect, Shape, arrow
from .arrows import Wiring, find_arrows
from .blocks import Bars, Block, Gates, Neurons, OneHot
from .equations import Equations
from .grid import Grid
from .network import Network
from .parts import Selection
from .symbols import WordLists, Words

_MARGIN, _GUTTER, _KEY = 10, 18, 38  # points: around the picture, before the equations, and for the key
_TITLES = 104  # points to the left of a Transformer's blocks
Entry = tuple[str, list[str], str]  # of the key: the words before some patches of colour, the patches, the words after


class Remark(NamedTuple):
    """A line at the side."""

    id: str
    text: str
    colour: str = INK


def _lines(text: str, room: float) -> list[str]:
    """At most four, of which the later ones are indented."""
    lines = [text] if width(text) <= room else broken(text, room - 16, width)
    return lines if len(lines) <= 4 else [*lines[:2], "…", lines[-1]]


class Layers:
    """`values` are drawn in place of the tensors' own, in the same layout and without gradients."""

    @np.errstate(all="ignore")  # a picture of NaN is no reason for a warning
    def __init__(
        self,
        chain: Chain,
        values: Mapping[Tensor, Value] | None = None,
        *,
        digits: int = 4,
        limit: int = 150,
        words: WordLists = None,
    ) -> None:
        self._selection = selection = Selection(Network(chain.graph), limit, values, Words(chain, words))
        self._equations = equations = Equations(selection, chain)
        self._grid = grid = Grid(equations)
        self.parts, self.arrows = selection.parts, find_arrows(equations, grid)
        sizes = [norm(a.flow) for a in self.arrows if a.flow is not None]
        sizes += [abs(g) for x in self.parts if grid.has_neurons and x.grad is not None for g in x.grad]
        self._scale = Scale(sizes)

        side = [list(self._remarks(row)) for row in grid.rows]
        if chain.root.size == 1 and chain.root not in selection.network.layers:
            loss = float(np.ravel((values or {}).get(chain.root, chain.root.data))[0])
            side[-1].insert(0, Remark("loss", equations.loss(loss, min(digits, 4))))
        self._place(side)
        self.drawing = Drawing(*SLIDE)
        self._draw_frames()
        for block in grid.blocks:
            self._draw_block(block)
        Wiring(self.arrows, equations, grid, self._scale, self.drawing).draw()
        self._draw_side(side)
        self._draw_key()
        used = dict.fromkeys(t for part in self.parts for t in part.layer.parameters)
        self.weights = {f"w{i}": t for i, t in enumerate(used)}
        self._cover_weights()
        self.drawing.crop(_MARGIN)
        self.drawing = self.drawing if values is None else self.drawing.without("gradient")

    def showing(self, t: Tensor) -> set[str]:
        """The ids of the arrows that carry this weight, or else of the parts that it belongs to."""
        parts = {part.id for part in self.parts if t in {*part.nodes, *part.layer.parameters}}
        return {a.id for a in self.arrows if t in set(a.weights)} or parts

    def _cover_weights(self) -> None:
        """An unseen rectangle over each mention of a weight, for a page to make clickable."""
        groups = (group[""] for (kind, _), group in self.drawing.groups.items() if kind != "key")
        labels = [shape for shapes in groups for shape in shapes if isinstance(shape, Label)]
        for id, t in self.weights.items():
            forms = [symbol(self._equations.names[t], index) for index in ("i", "")]  # P_i is a row of P
            written = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, forms if t.ndim > 1 else forms[1:]))})(?!\w)")
            for label, mention in ((x, found) for x in labels for found in written.finditer(x.text)):
                x = label.bounds.x + width(label.text[: mention.start()])
                self.drawing.add("weight", id, [Rect(x - 2, label.y - 10, width(mention[0]) + 4, 22)])

    def _remarks(self, row: list[Block]) -> Iterator[Remark]:
        """One equation stands for all the blocks that it computes: the last one's, since the first starts from h₀."""
        equations = self._equations
        lasts = {block.part.alike[0]: block for block in row if block.part.layer.starts is None}
        blocks = list(lasts.values())[: 1 if self._grid.has_neurons else 3]
        is_brief = sum(isinstance(block, Gates) for block in self._grid.blocks if block.part is block.part.alike[0]) > 1
        for block in blocks:
            what = ": one-hot" if isinstance(block, OneHot) else ": the input" * (block.part.kind == "input")
            parts = [
                x for x in block.parts[::-1] if not is_brief or x is block.part or equations.network.is_state(x.tensor)
            ]
            lines = {line: part for part in parts for line in equations.lines(part)}
            yield from (Remark(part.id, line + what) for line, part in lines.items())
        if is_brief and isinstance(blocks[-1], Gates):
            yield Remark(blocks[-1].part.id, "the gates’ equations are left out", MUTED)
        if not isinstance(block := blocks[-1], Gates | Neurons) and (note := equations.note(block.part)):
            yield from [Remark(block.part.id, note, MUTED)] * (len(blocks) == 1)

    def _place(self, side: list[list[Remark]]) -> None:
        """The diagram gets what the equations leave of a slide, and at least what it needs."""
        grid, narrowest = self._grid, self._grid.narrowest()
        equations = max(width(remark.text) for remarks in side for remark in remarks if remark.colour == INK)
        has_frames = self._selection.has_positions and bool(self._selection.network.skips)
        room: float = SLIDE[0] - 2 * _MARGIN - _GUTTER - 24 - _TITLES * has_frames
        room -= 100 * grid.has_neurons  # for the arrows at the left
        room = min(640, room - float(np.clip(equations, 240, 400)))
        grid.place_across(max(narrowest, room))
        if (excess := np.ptp([x.x for x in grid.blocks]) + 30 - room) > 0:  # some blocks have stepped aside
            grid.place_across(max(narrowest, room - excess))
        top = grid.rows[-1][0]
        above = 22 * (top.part.is_distribution and not (isinstance(top, Bars) and top.wide))
        below = max(64 if isinstance(block, OneHot) else 54 if block.part.word else 0 for block in grid.rows[0])
        key = _KEY + LINE_HEIGHT * max(line for _, line, _ in self._key_places())
        grid.place_up(SLIDE[1] - 2 * _MARGIN - key - above - below)

    def _draw_frames(self) -> None:
        """Around each of a Transformer's blocks: a row that attends, and the residual row after it."""
        rows, skips = self._grid.rows, self._selection.network.skips
        left = min(block.bounds.x for block in self._grid.blocks) - _TITLES - 28
        right = max(block.bounds.right for row in rows[:-1] or rows for block in row) + 14
        residual = [
            row[0] for row in rows if row[0].part.is_position and not skips.keys().isdisjoint(row[0].part.nodes)
        ]
        for number, first in enumerate((block for block in residual if block.part.attention), start=1):
            held = [first, *(block for block in residual if block.row == first.row + 1 and not block.part.attention)]
            top, bottom = held[-1].y - 7, rows[first.row - 1][0].y - 5
            shapes: list[Shape] = [Rect(left, top, right - left, bottom - top, GROUP, FAINT, 1, 8)]
            shapes.append(Label(left + 8, top + 15, f"Layer {number}", anchor=0))
            for block in held:
                y = max(top + 33, (block.bounds.bottom + rows[block.row - 1][0].y) / 2)
                shapes.append(Label(left + 8, y, "attention" if block.part.attention else "feed-forward", MUTED, 0))
            self.drawing.add("frame", "frame", shapes)

    def _draw_block(self, block: Block) -> None:
        part, x, y = block.part, block.x, block.bounds.bottom
        block.draw(self.drawing)
        if part.word:
            table = Label(x - 7, y + 21, symbol(self._equations.names[part.layer.parameters[0]]), anchor=1)
            looked_up = [*arrow([(x, y + 32), (x, y + 2)], MUTED, 1.5), table, Label(x, y + 44, block.word)]
            self.drawing.add("node", part.id, looked_up)
        if isinstance(block, Neurons) and part.grad is not None and not part.is_distribution:
            colours = {i: self._scale.colour(abs(g)) for i, g in enumerate(part.grad) if g}
            rings = [block.circle(i)._replace(stroke=colour, weight=3.5) for i, colour in colours.items()]
            self.drawing.add("node", part.id, rings, "gradient")

    def _draw_side(self, side: list[list[Remark]]) -> None:
        """Level with their rows, as far as the lines above allow."""
        diagram = self.drawing.bounds
        x, y = diagram.right + _GUTTER, diagram.y
        room = SLIDE[0] - 2 * _MARGIN - _GUTTER - diagram.width
        room = room if room > 180 else 240  # where a slide is too narrow anyway, the equations keep their shape
        for row, remarks in reversed(list(zip(self._grid.rows, side))):
            lines = [(remark, i, line) for remark in remarks for i, line in enumerate(_lines(remark.text, room))]
            y = max(y, row[-1].y + row[-1].height / 2 - LINE_HEIGHT * len(lines) / 2)
            for (id, _, colour), continued, line in lines:
                label = Label(x + 16 * (continued > 0 and colour == INK), y + LINE_HEIGHT / 2, line, colour, 0)
                if id == "loss":
                    self.drawing.add("node", id, [label.bounds])
                    self.drawing.add("node", id, [label], "value")
                else:
                    self.drawing.add("equation", id, [label])
                y += LINE_HEIGHT
            y += 3

    def _key(self) -> Iterator[Entry]:
        if not all(isinstance(block, Bars | OneHot) for block in self._grid.blocks):
            yield "", [tint(NEGATIVE, 0.6)], "negative"
            yield "", [tint(POSITIVE, 0.6)], "positive"
        if any(isinstance(block, Bars) and not block.wide for block in self._grid.blocks):
            yield "", [tint(TARGET, 0.6)], "target, and its probability"
        if self._scale.sizes:
            on_rings = self._grid.has_neurons
            what = "gradient’s size, on arrows and rings" if on_rings else "gradient sent back"
            yield self._scale.ends[0], self._scale.ramp, f"{self._scale.ends[1]} ({what})"
        if self._selection.network.is_by_letters:
            yield "", [], "The weights are known by their names."
        if self._selection.notice:
            yield "", [], self._selection.notice

    def _key_places(self) -> Iterator[tuple[float, int, Entry]]:
        """Where each entry begins, and on which line."""
        x, line = 0.0, 0
        for entry in self._key():
            before, colours, after = entry
            length = width(before) + 6 * bool(before) + 14 * len(colours) + 6 + width(after)
            if x + length > SLIDE[0] - 2 * _MARGIN:
                x, line = 0, line + 1
            yield x, line, entry
            x += length + 20

    def _draw_key(self) -> None:
        whole = self.drawing.bounds
        for offset, line, (before, colours, after) in self._key_places():
            x, y = whole.x + offset, whole.bottom + 22 + LINE_HEIGHT * line
            start = x + width(before) + 6 * bool(before)
            ink, waits_for = (Scale.INK, "gradient") if before else (MUTED, "")
            patches = [Rect(start + 14 * i, y - 7, 14, 14, colour) for i, colour in enumerate(colours)]
            texts = (x, before), (start + 14 * len(colours) + 6, after)
            words = [Label(at, y, text, ink, 0) for at, text in texts if text]
            self.drawing.add("key", "key", [*patches, *words], waits_for)
