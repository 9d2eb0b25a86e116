"""A scene as DOT: boxes inside their groups, arrows with their derivatives, and a key."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import graphviz
import numpy as np

from ...graph import enclosing
from ...modes import Group
from ..derivation import norm
from ..formula import Symbol, Text, number, substituted
from .cards import SIZE, Card, Reading, Style
from .layout import DIRECTIONS, Layout
from .lettering import FONT
from .markup import cell, formula, shortened, table, text, wrapped
from .palette import FAINT, GROUP, HIGHLIGHT, INK, KINDS, LINE, MIXED, MUTED, NEGATIVE, POSITIVE, hue, tint
from .picture import Picture
from .scene import Arrow, Box, Scene

_BUSY_STEP = 16  # arrows; with more, as in a gated cell, their rules would bury the boxes
_LONG_LABEL = 32  # characters; a longer derivative is named, and not written out
_FONT = {"fontname": FONT, "fontsize": str(SIZE), "fontcolor": INK}
_GRAPH = {"nodesep": "0.16", "pad": "0.05", "newrank": "true", "outputorder": "edgesfirst", **_FONT}
_NODE = {"shape": "box", "style": "rounded,filled", "margin": "0.035,0.04", "width": "0", "height": "0", **_FONT}
_FRAME = {"style": "rounded,filled", "fillcolor": GROUP, "color": FAINT, "margin": "6", "labeljust": "l"}


@dataclass(frozen=True)
class Moment:
    """What one drawing of a figure shows. Nothing in it moves a box."""

    readings: Mapping[str, Reading]  # by `b3v`, `b3g`: a box's value or gradient
    done: Collection[str]  # the ids of the arrows that show their gradient
    lit: Collection[str] = ()
    dim: Collection[str] = ()
    caption: str = ""  # a table cell to stand below the graph


class Figure:
    def __init__(self, scene: Scene, style: Style) -> None:
        self.scene, self.style = scene, style
        self.cards = {box: Card(scene, box, style) for box in scene.boxes}
        self.layout = Layout(scene, style.direction)
        steps = Counter(step for arrow in scene.arrows if (step := self.layout.step[arrow.head]))
        roomy = self.scene.is_scalar or max(steps.values(), default=0) <= _BUSY_STEP
        self._derivatives = style.gradients and roomy if style.derivatives is None else style.derivatives
        self.labels = {arrow: self._label(arrow) for arrow in scene.arrows}
        self.strokes = self._strokes() if style.gradients else {}
        self.slots = {
            box.id + key: slot for box, c in self.cards.items() for key, slot in zip("vg", (c.value, c.grad)) if slot
        }

    def lit(self, boxes: Collection[Box], arrows: Collection[Arrow]) -> list[str]:
        """The ids to highlight for these, with the tags at which the arrows start. Those far away come last."""
        tags = {self.layout.tags[arrow]: arrow.tail for arrow in arrows if arrow in self.layout.tags}
        near = [box.id for box in boxes if box not in tags.values()]
        return [*near, *(arrow.id for arrow in arrows), *tags, *(box.id for box in boxes if box.id not in near)]

    def _strokes(self) -> dict[Arrow, tuple[str, float]]:
        """Hue for the sign and width for the size of what an arrow's label says, or else of the gradient along it."""
        sizes, colours = {}, {}
        for arrow in filter(self.scene.flows, self.scene.arrows):
            is_local = self.labels[arrow] and arrow.link and arrow.link.is_scalar
            said = float(arrow.link.derivative.value) if arrow.link and is_local else self.scene.contribution(arrow)
            # Among arrays the widths compare gradients, and a local derivative is none.
            sizes[arrow] = math.nan if said is None or (is_local and not self.scene.is_scalar) else norm(said)
            colours[arrow] = MIXED if said is None or np.ndim(said) else hue(said)
        # Against the median, since beside one huge size all others would look like none.
        usual = statistics.median([size for size in sizes.values() if 0 < size < math.inf] or [1])

        def width(size: float) -> float:
            return round(0.8 + 3.2 * (1 - usual / (size + usual)), 1) if math.isfinite(size) else 2

        return {arrow: (colours[arrow], width(size)) for arrow, size in sizes.items()}

    def _label(self, arrow: Arrow) -> list[str]:
        link = arrow.link
        if not link:
            return [f"{len(arrow.uses):,} uses"] if len(arrow.uses) > 1 else []
        if not link.flows or not self._derivatives:
            return []
        write, chain = Text().formula, self.scene.chain
        if not link.is_scalar:
            g = chain.gradient(link.output)
            delta = g if link.output is chain.root else Symbol("name", ["δ"], g.value, labels=g.labels)
            rule = wrapped(write(substituted(link.formula, g, delta)), 14 if self.layout.sideways else 22, most=3)
            return [] if self.style.live else rule  # a frame's caption has room for it
        local, value = write(link.derivative), number(link.derivative.value, self.style.digits)
        lines = wrapped(local if len(local) <= _LONG_LABEL else write(link.factor), 18, most=2)
        return [*lines, value] if self.style.values and value != local else lines

    def picture(self, moment: Moment, dpi: float = Picture.dpi) -> Picture:
        gap = "0.3" if not any(self.labels.values()) else "0.02" if self.layout.sideways else "0.2"  # labels make room
        graph = Picture("minigrad", node_attr=_NODE, edge_attr={"arrowsize": "0.7", **_FONT})
        graph.graph_attr.update(_GRAPH, rankdir=DIRECTIONS[self.layout.direction], ranksep=gap)
        graph.dpi = dpi
        self._fill(graph, moment)
        for arrow in self.scene.arrows:
            self._edge(graph, arrow, moment)
        for box in self.scene.boxes:
            if box.fold and box.fold.loops:
                graph.edge(box.id, box.id, f"<{text(' next step', MUTED)}>", color=LINE, penwidth="2")
        below = [moment.caption] if moment.caption else [] if self.style.live else [cell(self._key())]
        below += [cell(text(notice, POSITIVE)) for notice in self.scene.notices if below]
        if below:
            graph.attr(label=f"<{table([[row] for row in below], cellpadding=3)}>", labelloc="b")
        return graph

    def _fill(self, graph: Picture, moment: Moment) -> None:
        """Put every box into the cluster of its group, and that into the cluster around it, or else into its line."""
        line = self.layout.line
        clusters: dict[tuple[int, Group | None], graphviz.Digraph] = {}
        shelf = Group("shared", None)

        def cluster(n: int, group: Group | None) -> graphviz.Digraph:
            group = None if group in self.scene.outside else group
            if not group and not any(line.values()):
                return graph
            if (n, group) not in clusters:
                look = {"style": "invis", "margin": "10"}
                if group:
                    cluster(n, group.parent)
                    label = f"<{text(shortened(group.label, 40), MUTED, bold=True)}>"
                    look = {**_FRAME, "label": label, "labelloc": "b" if self.layout.direction == "up" else "t"}
                clusters[n, group] = graphviz.Digraph(f"cluster_{len(clusters)}", graph_attr=look)
            return clusters[n, group]

        width = 14 if self.scene.is_scalar and self.layout.sideways else 22
        for box, card in self.cards.items():
            value, grad = (moment.readings.get(box.id + key) for key in "vg")
            label = card.html(value, grad, width=width, dim=box.id in moment.dim)
            group = shelf if box in self.layout.shelved else box.group
            cluster(line[box], group).node(box.id, label, **_look(box, box.id, moment))
        for tag, arrow in {tag: arrow for arrow, tag in self.layout.tags.items()}.items():
            label = f"<{formula(f' {shortened(self.cards[arrow.tail].name, 24)} ', bold=True)}>"
            look = _look(arrow.tail, tag, moment)
            cluster(line[arrow.head], arrow.head.group).node(tag, label, **look, height="0.34")
        self.layout.steer(graph)
        # Inner ones first, since a subgraph is copied when it is added.
        for n, group in sorted(clusters, key=lambda key: -len(list(enclosing(key[1])))):
            (cluster(n, group.parent) if group else graph).subgraph(clusters[n, group])

    def _edge(self, graph: Picture, arrow: Arrow, moment: Moment) -> None:
        colour, width = self.strokes.get(arrow, (LINE, 1.2))
        done, dim, lit = (arrow.id in ids for ids in (moment.done, moment.dim, moment.lit))
        ink = "transparent" if not done else tint(INK, 0.4) if dim else INK
        rows = [[cell(formula(line, ink))] for line in self.labels[arrow]]
        marked, padding = table(rows, bgcolor=HIGHLIGHT if lit and done else None), 2 if self.layout.sideways else 5
        label = f"<{table([[cell(marked, cellpadding=padding)], [cell(height=2)]])}>" if rows else None
        look = {"color": FAINT if dim else colour if done else INK if lit else LINE, "id": arrow.id}
        look |= {"penwidth": str(1.2 if dim or not done else width), "arrowsize": "0.7" if width < 3 else "0.55"}
        if self.scene.chain.grads and not self.scene.flows(arrow):
            look["style"] = "dashed"
        tail, head, route = self.layout.route(arrow, label)
        graph.edge(tail, head, **route, **look)

    def key(self) -> list[tuple[str, str]]:
        """What the colours and marks mean: (a kind of box, a colour of arrow or nothing; its meaning)."""
        kinds = {box.kind for box in self.scene.boxes}
        roles = [self.scene.chain.graph.role(t) for t, box in self.scene.box_of.items() if box.kind == "parameter"]
        meanings = {
            "input": "data",
            "parameter": "weight" if all(x.kind == "weight" for x in roles) else "weight or input",
        }
        entries = [(kind, meanings.get(kind, kind)) for kind in KINDS if kind in kinds - {"result", "folded"}]
        if self.scene.chain.grads:
            entries.append(("", f"∇ gradient of {shortened(self.scene.chain.name(self.scene.chain.root), 24)}"))
        if self.strokes:
            used = {colour for colour, _ in self.strokes.values()}
            meanings = {POSITIVE: "positive", NEGATIVE: "negative"}
            entries += [
                (colour, meaning) for colour, meaning in meanings.items() if colour in used or not self.scene.is_scalar
            ]
        links = [arrow.link for arrow, label in self.labels.items() if arrow.link and label]
        if any(not link.is_scalar for link in links):
            entries.append(("", "on arrows: the gradient sent back, δ being ∇ at the arrow's tip"))
        elif links:
            entries.append(("", "on arrows: local derivatives"))
        elif self.strokes and "folded" not in kinds:
            entries.append(("", "arrows: as wide as the gradient sent back"))
        return entries

    def _key(self) -> str:
        cells = []
        for mark, meaning in self.key():
            if mark:
                fill, border = KINDS.get(mark, (mark, mark))
                height = 14 if mark in KINDS else 5
                patch = cell(bgcolor=fill, color=border, border=1, width=16, height=height, fixedsize="true")
                cells.append(cell(table([[patch]], width=18, height=height, fixedsize="true")))
            cells.append(cell(text(f"{meaning}   ", MUTED)))
        return table([cells or [cell()]], cellspacing=3)


def _look(box: Box, id: str, moment: Moment) -> dict[str, str]:
    weights = box.fold and all(t.requires_grad and not t.op for t in box.fold.members)
    fill, border = KINDS["parameter" if weights else box.kind]
    if id in moment.dim:
        fill, border = tint(fill, 0.35), FAINT
    style = {"input": "filled", "constant": "filled,dashed", "folded": "rounded,filled,dashed"}.get(box.kind)
    look = {"id": id, "fillcolor": HIGHLIGHT if id in moment.lit else fill, "color": border}
    look["penwidth"] = "2" if box.kind in ("parameter", "result") else "1"
    return look | ({"style": style} if style else {})
