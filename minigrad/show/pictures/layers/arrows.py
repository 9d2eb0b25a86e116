"""The arrows between blocks: forward with their weights, and back with the gradient."""

import itertools
import math
import os
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ....core import Tensor, Value
from ...derivation import norm
from ..canvas import Drawing
from ..lettering import symbol
from ..palette import INK, MUTED, PAPER, Scale, hue, tint
from ..shapes import Label, Line, Point, Rect, arrow
from .blocks import Block, Gates, Joined, Neurons, brief
from .equations import Equations
from .grid import Grid
from .parts import Part, is_close

_BESIDE = 9  # points between an arrow and the one that comes back


@dataclass(eq=False, repr=False)
class Arrow:
    """All that one part sends to one block. `head` is the last part of that block."""

    id: str
    tail: Part
    head: Part
    weights: list[Tensor] = field(default_factory=list)
    flow: Value = None  # the gradient that comes back along it; in a model of one layer, its weight's


def find_arrows(equations: Equations, grid: Grid) -> list[Arrow]:
    network, found = equations.network, dict[tuple[Part, Part], Arrow]()
    grads = equations.chain.grads
    for part in equations.selection.parts:
        sent = {}
        if part.sources and part.grad is not None:
            g = network.rows.only(part.tensor, part.row, part.grad)
            sent = network.sent(part.layer, grads[part.tensor] if part.layer in equations.selection.over_batch else g)
        for tail in (x for x in part.sources if x not in grid.block_of[part].parts):
            head = grid.block_of[part].part
            if part.attention and part.is_position:  # one arrow for each position, with all that comes back to it
                head = next((x for x in part.alike if x.row == tail.row), part)
            a = found.setdefault((tail, head), Arrow(f"e{len(found)}", tail, head))
            a.weights = list(dict.fromkeys(a.weights + network.weights(part.layer.nodes, tail.layer)))
            if tail.grad is not None and tail.tensor in sent:
                a.flow = sent[tail.tensor][tail.row] + (0 if a.flow is None else a.flow)
            elif len(a.weights) == 1 and len(grid.rows) == 2 and not network.in_time:
                a.flow = grads.get(a.weights[0])  # or a model of one layer would show no gradient
    return list(found.values())


class Wiring:
    """Draws the arrows. Their labels come last, each at the first of its places that is free."""

    def __init__(self, arrows: list[Arrow], equations: Equations, grid: Grid, scale: Scale, drawing: Drawing) -> None:
        self._arrows, self._equations, self._grid, self._scale, self._drawing = arrows, equations, grid, scale, drawing
        self._has_room_for_names = not grid.has_neurons or max(len(block.cells) for block in grid.blocks) <= 6
        self._labels: list[tuple[str, str, list[Label]]] = []  # what each waits for, its arrow's id, and its places

    def draw(self) -> None:
        block_of, bundles = self._grid.block_of, defaultdict(list)
        for a in self._arrows:
            bundles[a.head, block_of[a.tail].row].append(a)
        for bundle in bundles.values():
            for i, a in enumerate(bundle):
                tail, head = block_of[a.tail], block_of[a.head]
                if a.tail.layer.starts is not None and tail.row != head.row and a.head.layer.loop:
                    continue  # it starts another loop too. An equation says so, and an arrow would cross all others
                self._draw_skip(a, tail, head)
                is_wide = len(head.cells) > 1 or len(tail.cells) > 1
                if not ((is_wide or len(bundle) > 1) and self._draw_edges(a, tail, head)):
                    self._draw(a, self._path(tail, head, i, len(bundle)), len(bundle) == 1)
                elif is_wide:  # the arrows stand to the left of the edges
                    x = min(block.bounds.x for block in self._grid.blocks) - (160 if self._has_room_for_names else 84)
                    self._draw(a, [(x, tail.y + tail.height / 2 - 10), (x, head.y + head.height / 2 + 10)], True)
        self._place_labels()

    def _draw_skip(self, a: Arrow, tail: Block, head: Block) -> None:
        """A way around the weights, at the left, to a plus sign."""
        skips = self._equations.network.skips
        if not a.head.is_position and tail.row < head.row and any(skips.get(t) is a.tail.tensor for t in a.head.nodes):
            x, y = tail.bounds.x + 14, (tail.y + head.bounds.bottom) / 2
            ring = Rect(x - 7, y - 7, 14, 14, PAPER, MUTED, 1.5, 7)
            plus = [Line([(x - dx, y - dy), (x + dx, y + dy)], INK, 1.5) for dx, dy in ((4, 0), (0, 4))]
            line = arrow([(x, tail.y - 2), (x, head.bounds.bottom + 2)], MUTED, 1.5)
            self._drawing.add("skip", a.id, [*line, ring, *plus])

    def _place_labels(self) -> None:
        """Weights before gradients. One that would lie on other text, a line or a block is left out."""
        shapes = self._drawing.shapes
        taken = [block.bounds for block in self._grid.blocks] + [x.bounds for x in shapes if isinstance(x, Label)]
        lines = [x for x in shapes if isinstance(x, Line) and x.stroke != "none"]
        for waits_for, id, places in sorted(self._labels, key=lambda label: label[0]):
            free = [x for x in places if not any(map(x.bounds.overlaps, taken))]
            free.sort(key=lambda x: any(map(x.bounds.widened(5).overlaps, taken)))  # apart, if it can be
            if label := next((x for x in free if not any(_crosses(line, x.bounds) for line in lines)), None):
                taken.append(label.bounds)
                self._drawing.add("edge", id, [label], waits_for)

    def _path(self, tail: Block, head: Block, i: int, count: int) -> list[Point]:
        """For the i-th of so many arrows that come into a block from one row."""
        t, h, fraction = tail.bounds, head.bounds, (i + 0.5) / count
        if tail.row == head.row:
            # A gated cell's state is its top strip. Lower down, that arrow would seem to pass a gate on.
            y = h.y + 10 + 54 * i if isinstance(head, Gates) and count < 3 else h.bottom - h.height * fraction - 4.5
            y = float(np.clip(y, t.y + 6, t.bottom - 6))
            return [(t.right + 3, y), (h.x - 3, y)] if tail.x < head.x else [(t.x - 3, y), (h.right + 3, y)]
        top, bottom = t.y - 3 - 22 * (head.part.joins in ("mean", "max")), h.bottom + 3
        if isinstance(head, Joined):
            x = h.x + head.cell * len(tail.cells) * (i + 0.5)
        elif count == 1 and h.x + 8 < tail.x < h.right - 8:
            x = tail.x
        elif count == 1:
            x = float(np.clip(tail.x, h.x + 10, h.right - 16))
        else:  # near the middle, lest each seem to fill cells of its own
            x = head.x + (fraction - 0.5) * min(h.width, 30 * count)
        between = [block.bounds for row in self._grid.rows[tail.row + 1 : head.row] for block in row]
        fans_out = len({self._grid.block_of[reader] for reader in tail.part.readers}) > 1 and not head.part.attention
        start = tail.x + fans_out * float(np.clip((x - tail.x) / 5, -t.width / 3, t.width / 3))
        upright = [(tail.x, top), (tail.x, bottom + 26), (x, bottom)]
        for path in [upright] * bool(between and x != tail.x) + [[(start, top), (x, bottom)]]:
            passed = [b for b in between if _crosses(Line(path, ""), b.widened(9))]
            if not passed:
                return path
        x = max(b.right for b in passed) + 14  # around the blocks in its way
        return [(min(x, t.right - 14), top), (x, top - 30), (x, bottom + 30), (min(x, h.right - 4), bottom)]

    def _draw(self, a: Arrow, path: list[Point], alone: bool) -> None:
        drawing, grid = self._drawing, self._grid
        (x0, y0), (x1, y1) = path[1:3] if len(path) == 4 else path[:2]
        sideways, slant = y0 == y1, abs(x1 - x0) / (math.hypot(x1 - x0, y1 - y0) or 1)
        fan = [x for x in self._arrows if x.tail is a.tail and grid.block_of[x.head].row == grid.block_of[a.head].row]
        thin = 0.5 if fan[1:] and not sideways else 1  # where arrows fan out and cross
        dx, dy = (0.0, float(_BESIDE)) if sideways else (thin * _BESIDE * (1 + slant**2), 0.0)
        dx, dy = (0.0, thin * _BESIDE) if slant > 0.9 and thin < 1 else (dx, dy)

        def beside(text: str, side: int, colour: str) -> list[Label]:
            is_long = grid.block_of[a.head].row > grid.block_of[a.tail].row + 1  # its middle is beside another row
            parts = (0.88, 0.78, 0.95) if is_long else (0.5, 0.3, 0.7, 0.15, 0.85)
            points = [(x0 + (x1 - x0) * part, y0 + (y1 - y0) * part) for part in parts]
            points = points if len(path) < 4 else [(x0, y0 - 4), (x1, y1 + 4)]  # the middle is beside another block
            if sideways:
                return [Label(x, y + (dy + 16 if side > 0 else -15), text, colour) for x, y in points]
            away = side * (7 + 12 * slant) + (dx + 1) * (side > 0)
            return [Label(x + away, y, text, colour, anchor=side < 0) for x, y in points]

        readers = [x for x in grid.block_of[a.head].parts if a.tail in x.sources]
        attending = [x for x in readers if a.tail in x.attention]
        if a.head.attention and a.head.is_position:
            self._draw_attention(a, path, a.tail.readers)
        elif attending == readers:  # many such lines cross, and arrows back would hide them
            self._draw_attention(a, path, attending)
            return
        else:
            drawing.add("edge", a.id, arrow(path, MUTED, 1.5))
        if text := self._weight_label(a, sideways):
            self._labels.append(("", a.id, beside(text, -1, INK)))
        if a.head.joins in ("mean", "max"):
            share = float(a.head.shares[a.tail].mean())
            text = f"{share:.0%}" if a.head.joins == "max" else f"1/{round(1 / share)}"
            drawing.add("edge", a.id, [Label(x0, y0 + 10, text)], "value")
        if a.flow is None or (a.head.is_position and not a.flow.any()):
            return
        size, back = norm(a.flow), [(x + dx, y + dy) for x, y in reversed(path)]
        if a.tail.grad is None:  # it ends at the weight
            back[1:] = [((x0 + x1) / 2 + dx, (y0 + y1) / 2 + 10)]
        drawing.add("edge", a.id, arrow(back, self._scale.colour(size), thin * self._scale.weight(size)), "gradient")
        if sideways or (alone and slant < 0.5 and len(grid.rows[grid.block_of[a.head].row]) == 1):
            # Beside a weight, a bare number could be taken for that weight's gradient.
            whose = self._equations.symbol(a.tail) if a.tail.grad is not None else self._weight_label(a, sideways)
            is_whole = (a.tail.grad is None or is_close(a.flow, a.tail.grad)) and len(path) == 2 and not sideways
            is_roomy = not self._equations.network.in_time and not a.tail.is_position and self._has_room_for_names
            is_row = a.tail.grad is not None and self._equations.network.rows.count(a.tail.tensor) > len(a.tail.alike)
            text = f"‖∂{self._equations.L}/∂{whose}‖ = {brief(size)}" + " for this example" * is_row
            text = text if is_whole and is_roomy else brief(size)
            self._labels.append(("gradient", a.id, beside(text, 1, Scale.INK)))

    def _weight_label(self, a: Arrow, sideways: bool) -> str:
        """Several gates' weights are written W_h*; the equations have each. A state with no weight has its own name."""
        names, block = [self._equations.names[w] for w in a.weights], self._grid.block_of[a.tail]
        if a.head.is_position:
            return ""
        if len(names) > (1 if a.head.layer.loop else 2):
            shared = os.path.commonprefix(names)  # noqa: RUF071 (these are no paths)
            return symbol(f"{shared}*" if "_" in shared else f"{shared[0]}_*") if shared else ""
        return ", ".join(map(symbol, names)) or (block.symbols[block.parts.index(a.tail)] if sideways else "")

    def _draw_attention(self, a: Arrow, path: list[Point], readers: list[Part]) -> None:
        """From this vector to each that attends to it, as wide as the attention is."""
        self._drawing.add("edge", a.id, [Line(path, "none")])
        for reader in readers:
            weight, block = reader.attention.get(a.tail, 0), self._grid.block_of[reader].bounds
            points = [path[0], (block.x + block.width / 2, block.bottom + 3)] if reader.is_position else path
            self._drawing.add("edge", a.id, [Line(points, tint(INK, 0.2 + 0.6 * weight), 0.5 + 3.5 * weight)], "value")

    def _draw_edges(self, a: Arrow, tail: Block, head: Block) -> bool:
        """Between circles, an edge for each weight, if the arrow is one matrix or one number."""
        network = self._equations.network
        products = [t for t in a.head.layer.nodes if set(network.weights([t])) & set(a.weights)]
        is_one_matrix = len(products) == 1 and network.op(products[0]) != "einsum" and len(a.weights) == 1
        if not (is_one_matrix and isinstance(tail, Neurons) and isinstance(head, Neurons)):
            return False
        weight = network.products[products[0]][0]
        W = weight.data.T if network.op(products[0]) != "linear" and products[0].inputs[1] is weight else weight.data
        if W.size != len(head.cells) * len(tail.cells):
            return False
        layer = [w.data for x in self._arrows if self._grid.block_of[x.head].row == head.row for w in x.weights]
        largest = max(float(np.abs(values).max()) for values in layer) or 1
        thickest, darkest = (3.2, 0.65) if sum(values.size for values in layer) < 60 else (0.9, 0.4)
        edges = []
        for (i, j), w in np.ndenumerate(np.reshape(W, (len(head.cells), -1))):
            start, end, strength = tail.circle(j), head.circle(i), min(1, float(np.nan_to_num(abs(w) / largest)))
            points = [(start.x + start.radius, start.y - 1), (end.x + end.radius, end.bottom + 1)]
            edges.append(Line(points, tint(hue(w), 0.2 + darkest * strength), 0.5 + thickest * strength))
        self._drawing.add("edge", a.id, sorted(edges, key=lambda edge: edge.weight))
        return True


def _crosses(line: Line, frame: Rect) -> bool:
    if not line.bounds.overlaps(frame):
        return False
    x, y = np.concatenate([np.linspace(*ends, 40) for ends in itertools.pairwise(line.points)]).T
    return bool(np.any((frame.x < x) & (x < frame.right) & (frame.y < y) & (y < frame.bottom)))
