"""The layers view: blocks on a grid, arrows forward and back, equations at the side, and a key."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ....core import Tensor, Value
from ...derivation.chain import Chain
from ..canvas import LINE_HEIGHT, SLIDE, Drawing
from ..cells import norm
from ..lettering import lines, symbol, unstyled, width, word
from ..palette import INK, MUTED, NEGATIVE, POSITIVE, TARGET, Scale, hue, tint
from ..shapes import Label, Line, Point, Rect, Shape, arrow
from .blocks import Bars, Block, Gates, Joined, Neurons, OneHot, brief
from .equations import Equations
from .grid import Grid
from .network import Network, op_name
from .parts import Part, Selection

_MARGIN, _BESIDE = 10, 9  # points: around the picture, and between an arrow and the one that comes back


@dataclass(eq=False)
class Arrow:
    """All that one part sends to one block. `head` is the last part of that block."""

    id: str
    tail: Part
    head: Part
    weights: list[Tensor] = field(default_factory=list)
    flow: Value = None  # the gradient that comes back along it; from an input that needs none, its weight's


class Layers:
    """`values` are drawn in place of the tensors' own, in the same layout and without gradients."""

    def __init__(
        self, chain: Chain, values: Mapping[Tensor, Value] | None = None, *, digits: int = 4, limit: int = 150
    ) -> None:
        self._network = Network(chain)
        self._selection = selection = Selection(self._network, limit, values)
        self._equations = equations = Equations(selection)
        self._grid = grid = Grid(equations)
        self.parts = selection.parts
        for part in self.parts:
            part.name, part.equation = unstyled(equations.symbol(part)), unstyled(equations.equation(part, False))
        self.arrows = self._arrows()
        sizes = [norm(a.flow) for a in self.arrows if a.flow is not None]
        sizes += [abs(g) for x in self.parts if grid.has_neurons and x.grad is not None for g in x.grad]
        self._scale = Scale(sizes)

        side = self._side(float(np.ravel((values or {}).get(chain.root, chain.root.data))[0]), digits)
        natural = max(width(text) for texts in side for _, text, _ in texts) + 4
        side_room = max(min(natural, 230), min(natural, 400, SLIDE[0] - 60 - grid.narrowest))
        grid.place_across(max(grid.narrowest, min(640, SLIDE[0] - 60 - side_room)))
        words = 54 if any(x.word for x in self.parts) else 64 if any(isinstance(x, OneHot) for x in grid.blocks) else 0
        top = grid.rows[-1][0]
        headed = (isinstance(top, Bars) and not top.wide) or (isinstance(top, Neurons) and top.part.is_distribution)
        above = _MARGIN + 22 * headed
        grid.place_up(above, SLIDE[1] - above - words - 46)

        self.drawing = Drawing(*SLIDE)
        self._draw_blocks()
        self._draw_arrows()
        self.drawing.crop(_MARGIN)
        self._draw_side(side, self.drawing.width + 16, side_room)
        self.drawing.crop(_MARGIN)
        self._draw_key()
        self.drawing = self.drawing if values is None else self.drawing.without("gradient")

    def showing(self, t: Tensor) -> set[str]:
        """The ids of the arrows that carry this weight, or else of the parts that it belongs to."""
        parts = {part.id for part in self.parts if t in {*part.nodes, *part.layer.parameters}}
        return {a.id for a in self.arrows if t in set(a.weights)} or parts

    def _arrows(self) -> list[Arrow]:
        found: dict[tuple[Part, Block], Arrow] = {}
        for part in self.parts:
            block = self._grid.block_of[part]
            sent = self._network.sent(part.layer, part.row, part.grad) if part.sources and part.grad is not None else {}
            for tail in (x for x in part.sources if x not in block.parts):
                head = part
                if part.attention:  # one arrow back for each position, with all that it gets from the row above
                    head = next((x for x in self._equations.alike[part.layer.role] if x.row == tail.row), part)
                key = tail, self._grid.block_of[head]
                found_arrow = found.setdefault(key, Arrow(f"e{len(found)}", tail, key[1].part))
                found_arrow.weights += self._selection.weights_between(tail, part)
                if tail.grad is not None and sent:
                    before = 0 if found_arrow.flow is None else found_arrow.flow
                    found_arrow.flow = before + sent[tail.tensor][tail.row]
        for found_arrow in found.values():
            found_arrow.weights = list(dict.fromkeys(found_arrow.weights))
            grads = self._network.chain.grads
            if found_arrow.flow is None and not self._grid.in_time and len(found_arrow.weights) == 1:
                found_arrow.flow = grads.get(found_arrow.weights[0])
        return list(found.values())

    # The diagram

    def _draw_blocks(self) -> None:
        drawing = self.drawing
        for block in self._grid.blocks:
            part = block.part
            block.draw(drawing, self._selection.shown)
            if part.word:
                y, table = block.y + block.height, symbol(self._equations.names[part.layer.parameters[0]])
                marks = [
                    *arrow([(block.x, y + 32), (block.x, y + 2)], MUTED, 1.5),
                    Label(block.x, y + 44, word(part.word)),
                ]
                drawing.add("node", part.id, [*marks, Label(block.x - 7, y + 21, table, anchor=1)])
            if isinstance(block, Neurons) and part.grad is not None and not part.is_distribution:
                rings = [
                    block.circle(i)._replace(stroke=self._scale.colour(abs(g)), weight=3.5)
                    for i, g in enumerate(part.grad)
                    if g
                ]
                drawing.add("node", part.id, rings, "gradient")

    def _draw_arrows(self) -> None:
        grid, labels = self._grid, []
        entering = defaultdict(list)
        for a in self.arrows:
            entering[grid.block_of[a.head], grid.block_of[a.tail].row].append(a)
        for (head, _), arrows in entering.items():
            for i, a in enumerate(arrows):
                tail = grid.block_of[a.tail]
                path = self._path(tail, head, (i + 0.5) / len(arrows), len(arrows))
                if isinstance(head, Neurons) and (head.cells[1:] or tail.cells[1:] or len(arrows) > 1):
                    if self._draw_edges(a, tail, head):
                        if not (head.cells[1:] or tail.cells[1:]):
                            continue
                        x = min(block.bounds.x for block in grid.blocks) - 64
                        path = [(x, tail.y + tail.height / 2 - 10), (x, head.y + head.height / 2 + 10)]
                labels += self._draw_arrow(a, path, tail.row == head.row, len(arrows))
        self._place(labels)

    def _path(self, tail: Block, head: Block, fraction: float, count: int) -> list[Point]:
        t, h = tail.bounds, head.bounds
        if tail.row == head.row:
            y = h.y + h.height * (1 - fraction) - _BESIDE / 2
            y = min(max(y, t.y + 6), t.y + t.height - 6)
            return [(t.x + t.width + 3, y), (h.x - 3, y)] if tail.x < head.x else [(t.x - 3, y), (h.x + h.width + 3, y)]
        between = [block.bounds for row in self._grid.rows[tail.row + 1 : head.row] for block in row]
        if any(b.x - 12 < x < b.x + b.width + 12 for b in between for x in (tail.x, head.x)):
            x = max(b.x + b.width for b in [t, h, *between] if b.x < max(tail.x, head.x) + 12) + 24
            top, bottom = t.y - 3, h.y + h.height + 3
            return [(t.x + t.width - 14, top), (x, top - 34), (x, bottom + 34), (h.x + h.width - 14, bottom)]
        straight = h.x + 8 < tail.x < h.x + h.width - 8 and (count == 1 or head.part.attention)
        x = tail.x if straight else h.x + h.width * fraction
        if isinstance(head, Joined):
            x = h.x + h.width * fraction * sum(len(b.cells) for b in self._grid.sources(head)) / len(head.cells)
        elif not straight:  # near the middle, lest each seem to fill cells of its own
            x = head.x + (fraction - 0.5) * min(h.width, 30 * count)
        pooled = 22 * (head.part.joins in ("mean", "max"))
        return [(tail.x, t.y - 3 - pooled), (x, h.y + h.height + 3)]

    def _draw_arrow(
        self, a: Arrow, path: list[Point], sideways: bool, count: int
    ) -> list[tuple[Arrow, str, list[Label]]]:
        """Gives its labels, each with the places that would do."""
        (x0, y0), (x1, y1) = path[len(path) // 2 - 1], path[len(path) // 2]
        length = math.hypot(x1 - x0, y1 - y0)
        right = (0, _BESIDE) if sideways else (_BESIDE * min(1.7, length / (abs(y1 - y0) or 1)), 0)
        drawing, head = self.drawing, a.head
        if head.attention:
            self._draw_attention(a, path)
        else:
            drawing.add("edge", a.id, arrow(path, MUTED, 1.5))
        if head.joins in ("mean", "max"):
            share = float(head.shares[a.tail].mean())
            text = f"{share:.0%}" if head.joins == "max" else f"1/{round(1 / share)}"
            drawing.add("edge", a.id, [Label(x0, y0 + 10, text)], "value")

        def beside(text: str, side: int, colour: str) -> list[Label]:
            points = [(x0 + (x1 - x0) * s, y0 + (y1 - y0) * s) for s in (0.5, 0.3, 0.7)]
            if sideways:
                return [Label(x, y + (_BESIDE + 16 if side > 0 else -15), text, colour) for x, y in points]
            slant = abs(x1 - x0) / length * 10
            return [
                Label(x + (right[0] + 8 + slant if side > 0 else -7 - slant), y, text, colour, side < 0)
                for x, y in points
            ]

        labels = [(a, "", beside(text, -1, INK))] if (text := self._weight_label(a, sideways)) else []
        if a.flow is not None:
            size = norm(a.flow)
            back = [(x + right[0], y + right[1]) for x, y in reversed(path)]
            if a.tail.grad is None:  # it ends at the weight
                back[-1] = (x0 + x1) / 2 + right[0], (y0 + y1) / 2 + 10
            drawing.add("edge", a.id, arrow(back, self._scale.colour(size), self._scale.weight(size)), "gradient")
            if sideways or (count == 1 and len(self._grid.rows[self._grid.block_of[head].row]) == 1):
                labels.append((a, "gradient", beside(brief(size), 1, Scale.INK)))
        return labels

    def _weight_label(self, a: Arrow, sideways: bool) -> str:
        names = [self._equations.names[w] for w in a.weights]
        if self._network.attention and a.head.kind == "hidden":
            return ""
        if len(names) > 2 or (len(names) == 2 and a.head.layer.loop):  # the gates' weights: the equations have each
            return symbol(
                os.path.commonprefix(names).rstrip("_") + "*"
                if "_" in os.path.commonprefix(names).rstrip("_")
                else "W_*"
            )
        block = self._grid.block_of[a.tail]
        carried = block.symbols[block.parts.index(a.tail)] if sideways else ""
        return ", ".join(map(symbol, names)) or carried

    def _draw_attention(self, a: Arrow, path: list[Point]) -> None:
        """From this position to each that attends to it, as wide as the attention is."""
        shapes: list[Shape] = []
        for reader in self._grid.readers[a.tail]:
            weight, block = reader.attention.get(a.tail, 0), self._grid.block_of[reader]
            colour = tint(TARGET, 0.2 + 0.7 * weight**0.7)
            shapes.append(Line([path[0], (block.x, block.y + block.height + 2)], colour, 0.6 + 6 * weight))
        self.drawing.add("edge", a.id, [Line(path, "none")])
        self.drawing.add("edge", a.id, shapes, "value")

    def _draw_edges(self, a: Arrow, tail: Block, head: Neurons) -> bool:
        """An edge for each weight, if the arrow is one matrix."""
        products = [t for t in a.head.layer.nodes if t in self._network.products]
        products = [t for t in products if set(self._network.weights([t])) == set(a.weights)]
        if len(products) != 1 or not isinstance(tail, Neurons):
            return False
        weight = self._network.products[products[0]][0]
        W = weight.data.T if op_name(products[0]) != "linear" and products[0].inputs[1] is weight else weight.data
        if W.size != len(head.cells) * len(tail.cells):
            return False
        row = [x for x in self.arrows if self._grid.block_of[x.head].row == head.row]
        largest = max(float(np.abs(w.data).max()) for x in row for w in x.weights)
        edges = []
        for (i, j), w in np.ndenumerate(np.reshape(W, (len(head.cells), -1))):
            start, end = tail.circle(j), head.circle(i)
            points = [(start.x + start.radius, start.y - 1), (end.x + end.radius, end.y + end.height + 1)]
            strength = float(np.nan_to_num(abs(w) / largest)) if largest else 0
            thickest, darkest = (3.2, 0.65) if W.size * len(row) < 60 else (0.9, 0.4)
            edges.append(Line(points, tint(hue(w), 0.2 + darkest * strength), 0.5 + thickest * strength))
        self.drawing.add("edge", a.id, sorted(edges, key=lambda edge: edge.weight))
        return True

    def _place(self, labels: list[tuple[Arrow, str, list[Label]]]) -> None:
        """Each label takes the first of its places that is free. A gradient's number gives way if none is."""
        taken = [block.bounds for block in self._grid.blocks]
        taken += [shape.bounds for shape in self.drawing.shapes if isinstance(shape, Label)]
        for a, waits_for, places in sorted(labels, key=lambda label: label[1]):
            free = [label for label in places if not any(map(label.bounds.overlaps, taken))]
            for label in free[:1] or places[: not waits_for]:
                taken.append(label.bounds)
                self.drawing.add("edge", a.id, [label], waits_for)

    # Beside and below it

    def _side(self, loss: float, digits: int) -> list[list[tuple[str, str, str]]]:
        """For each row, the lines that stand beside it: (id, text, colour)."""
        equations, side = self._equations, []
        for row in self._grid.rows:
            block = row[-1] if row[-1].part.layer.loop or len(equations.alike[row[-1].part.layer.role]) > 1 else row[0]
            general = len(equations.alike[block.part.layer.role]) > 1
            texts = [(part.id, equations.equation(part, general), INK) for part in reversed(block.parts)]
            note = equations.note(block.part) if not isinstance(block, Gates | Neurons) else ""
            if isinstance(block, OneHot):
                texts, note = [(texts[0][0], f"{texts[0][1]}: one-hot, a 1 for each word", INK)], note
            elif block.part.kind == "input":
                texts = [(texts[0][0], f"{texts[0][1]}: the input" if len(row) == 1 or general else "the inputs", INK)]
            side.append(texts + [(block.part.id, note, MUTED)] * bool(note))
        if self._network.chain.root.size == 1 and self._network.chain.root not in self._network.layers:
            side[-1].insert(0, ("loss", equations.loss(loss, digits), INK))
        return side

    def _draw_side(self, side: list[list[tuple[str, str, str]]], x: float, room: float) -> None:
        y = _MARGIN - 4.0
        for row, texts in reversed(list(zip(self._grid.rows, side))):
            broken = [(id, i, line, ink) for id, text, ink in texts for i, line in enumerate(lines(text, room)[:4])]
            middle = row[-1].y + row[-1].height / 2 + self.drawing.shift[1]
            y = max(y, middle - LINE_HEIGHT * len(broken) / 2)
            for id, continued, line, ink in broken:
                label = Label(x + 18 * bool(continued and ink == INK), y + LINE_HEIGHT / 2, line, ink, 0)
                if id == "loss":
                    self.drawing.add("node", id, [label.bounds])
                self.drawing.add("node" if id == "loss" else "equation", id, [label], "value" if id == "loss" else "")
                y += LINE_HEIGHT
            y += 4

    def _draw_key(self) -> None:
        drawing, y = self.drawing, self.drawing.height + 12
        entries: list[tuple[str, list[str], str, str]] = [
            ("", [tint(NEGATIVE, 0.6)], "negative", ""),
            ("", [tint(POSITIVE, 0.6)], "positive", ""),
        ]
        if all(isinstance(block, Bars | OneHot) for block in self._grid.blocks):
            entries = []
        if any(isinstance(block, Bars) and not block.wide for block in self._grid.blocks):
            entries.append(("", [tint(TARGET, 0.8)], "target", ""))
        if self._network.attention:
            entries.append(("", [tint(TARGET, 0.8)], "attention", ""))
        if self._scale.sizes:
            low, high = self._scale.ends
            entries.append((f"gradient’s size, flowing back: {low}", self._scale.ramp, high, "gradient"))
        entries += [("", [], notice, "") for notice in self._selection.notices]
        x = float(_MARGIN)
        for before, colours, after, waits_for in entries:
            needs = width(before) + width(after) + 14 * len(colours) + 12
            if x > _MARGIN and x + needs > max(drawing.width, SLIDE[0]) - _MARGIN:
                x, y = _MARGIN, y + LINE_HEIGHT
            start = x + width(before) + 6 * bool(before)
            shapes: list[Shape] = [Rect(start + 14 * i, y - 7, 14, 14, colour) for i, colour in enumerate(colours)]
            ink = Scale.INK if waits_for else MUTED
            shapes += [Label(x, y, before, ink, 0), Label(start + 14 * len(colours) + 6, y, after, ink, 0)]
            drawing.add(
                "key", "key", [shape for shape in shapes if not isinstance(shape, Label) or shape.text], waits_for
            )
            x += needs + 14
        drawing.crop(_MARGIN)
