"""Where things go. dot places the boxes; this tells it what it cannot know about time steps, long arrows and pages."""

import math
from collections import Counter, defaultdict

import graphviz

from ...graph import enclosing
from ...modes import Group
from .scene import Arrow, Box, Scene

DIRECTIONS = {"right": "LR", "down": "TB", "up": "BT", "left": "RL"}
_SHELF = 7  # shared weights in one row
_MANY_STEPS = 3  # from here on, steps stand as columns, and not as rows
_LONG, _TANGLE = 4, 100  # ranks: an arrow that is long, and so much long arrow in all that it hides the boxes
_PAGE = 1300  # points: a longer graph is wrapped, and a broader one folded


class Layout:
    """`tags` has the arrows that start at a small box with their tail's name, and not at the tail itself.

    A long graph is wrapped like a text. `line` says on which line each box stands, and tags join the lines.
    """

    def __init__(self, scene: Scene, direction: str | None) -> None:
        self.scene = scene
        steps = set(scene.steps)

        def step_around(group: Group | None) -> Group | None:
            return next((around for around in enclosing(group) if around in steps), None)

        self.step = {box: step_around((box.fold and box.fold.source) or box.group) for box in scene.boxes}
        self._frame = {box: step_around(box.group) for box in scene.boxes}  # the step that is drawn around it
        self._opened = [step for step in scene.steps if step in self._frame.values()]
        rolled = [box for box in scene.boxes if box.fold and box.fold.steps]
        self.direction = direction or ("down" if len(self._opened) >= _MANY_STEPS else "right")
        # The weights of folded steps stand on both sides of their box. On one side, they would dwarf it.
        weights = [a for box in rolled for a in box.entering if a.tail.is_leaf and not a.tail.leaving[1:]]
        self._turned = set() if direction else set(weights[(len(weights) + 1) // 2 :])
        self.sideways = self.direction in ("right", "left")
        self._rank = self._ranks()
        shared = self._shared()
        self.shelved = list(dict.fromkeys(arrow.tail for arrow in shared))  # they stand apart, in a box of their own
        length, breadth = self._size()
        self.is_too_broad = breadth > max(_PAGE, 2.5 * length)
        is_too_long = length > _PAGE and not (direction or self._opened or rolled)
        self.line = self._lines(max(1, round(math.sqrt(length / breadth))) if is_too_long else 1)
        self.tags = {arrow: f"{arrow.id}tag" for arrow in (*shared, *self._long(set(shared)))}
        first: dict[tuple[Box, int, Group | None], str] = {}  # one tag serves all the uses on a later line
        for a in (a for a in scene.arrows if self.line[a.tail] != self.line[a.head]):
            self.tags[a] = first.setdefault((a.tail, self.line[a.head], a.head.group), f"{a.id}tag")

    def _size(self) -> tuple[float, float]:
        """Roughly how many points the graph takes along its arrows, and across them."""
        stacks = Counter[int]()
        for box, rank in (item for item in self._rank.items() if item[0] not in self.shelved):
            rows = 0 if box.tensor is None else min(6, math.prod(box.tensor.shape[:-1]) * box.tensor.ndim)
            stacks[rank] += 200 if not self.sideways else 90 + 22 * rows
        return len(stacks) * (180 if self.scene.is_scalar or not self.sideways else 330), max(stacks.values())

    def _lines(self, count: int) -> dict[Box, int]:
        """So many lines, each with about as many ranks."""
        ranks = max(self._rank.values()) + 1
        line = {box: rank * count // ranks for box, rank in self._rank.items() if not box.is_leaf}
        return line | {x: min((line[a.head] for a in x.leaving), default=0) for x in self._rank if x.is_leaf}

    def _crosses(self, arrow: Arrow) -> bool:
        """It leads from one step to another beside it."""
        tail, head = self._frame[arrow.tail], self._frame[arrow.head]
        return tail is not None and head is not None and tail is not head

    def _ranks(self) -> dict[Box, int]:
        """How many equations lead up to each box, within its own step. A leaf stands just before its first use."""
        rank = dict.fromkeys(self.scene.boxes, 0)
        arrows = sorted(self.scene.arrows, key=lambda arrow: arrow.head.born)
        for arrow in arrows:
            if not arrow.tail.is_leaf and not self._crosses(arrow):
                rank[arrow.head] = max(rank[arrow.head], rank[arrow.tail] + 1)
        for arrow in sorted(arrows, key=lambda arrow: -rank[arrow.head]):
            if arrow.tail.is_leaf:
                rank[arrow.tail] = rank[arrow.head] - 1
        return rank

    def _shared(self) -> list[Arrow]:
        """Arrows from a weight to every step would hide the steps."""
        leaving = defaultdict(list)
        for arrow in self.scene.arrows:
            if self.step[arrow.head] and not self.step[arrow.tail] and arrow.tail.is_leaf:
                leaving[arrow.tail].append(arrow)
        return [a for arrows in leaving.values() if len({self.step[a.head] for a in arrows}) > 1 for a in arrows]

    def _long(self, shared: set[Arrow]) -> list[Arrow]:
        """dot routes an arrow past every rank, so a weight used all along a chain would take it many minutes."""
        within = [a for a in self.scene.arrows if self.line[a.tail] == self.line[a.head]]
        spans = {a: self._rank[a.head] - self._rank[a.tail] for a in within if a not in shared}
        long = [arrow for arrow, span in spans.items() if span > _LONG]
        return long if sum(spans[arrow] for arrow in long) > _TANGLE else []

    def route(self, arrow: Arrow, label: str | None) -> tuple[str, str, dict[str, str | None]]:
        """The ends and the attributes that dot is given for an arrow."""
        tail, head = self.tags.get(arrow, arrow.tail.id), arrow.head.id
        if arrow in self._turned:
            return head, tail, {"label": label, "dir": "back"}
        if arrow in self.tags or not self._crosses(arrow):
            straight = not (arrow.tail.is_leaf or arrow in self.tags or self._turned)  # the main line
            on_top = arrow in self.tags and not self._rank[arrow.head] and not self.sideways  # its step hangs from it
            return tail, head, {"label": label, "weight": "50" if on_top else "6" if straight else "1"}
        if self._rank[arrow.tail] > self._rank[arrow.head]:
            # Told that it points the other way, dot lays the steps side by side, and not end to end.
            return head, tail, {"label": label, "dir": "back"}
        # Its ends may share a rank, and dot aborts on several labelled arrows of that kind. An xlabel is safe.
        return tail, head, {"xlabel": label, "constraint": "false"}

    def steer(self, graph: graphviz.Digraph) -> None:
        """Unseen arrows keep the steps in order, which dot may mirror, and stand the shared weights in lines."""
        if any(self.line.values()):
            starts = {self.line[a.head]: a for a in sorted(self.scene.arrows, key=lambda a: -self._rank[a.head])}
            self._hang(graph, [self.tags.get(a, a.tail.id) for _, a in sorted(starts.items())])
        if not self.shelved:
            return
        ends = {self.step[box]: box.id for box in self.scene.boxes if not box.is_leaf}
        feet = [ends[step] for step in self.scene.steps if step in ends]
        for i, box in enumerate(self.shelved):
            if not self.sideways:  # in a row below the steps, where the last one's way to the loss leaves room
                above = feet[min(i, len(feet) - 2)] if i < _SHELF else self.shelved[i - _SHELF].id
                graph.edge(above, box.id, style="invis")
            elif i % 2 and len(self.shelved) > 2:
                graph.edge(self.shelved[i - 1].id, box.id, style="invis")
            else:  # there is room at the end of the first step's row
                graph.edge(feet[0], box.id, style="invis")
        if not self.sideways:
            tops = {self._frame[arrow.head]: tag for arrow, tag in reversed(self.tags.items())}
            self._hang(graph, [tops[step] for step in self._opened if step in tops])

    def _hang(self, graph: graphviz.Digraph, tags: list[str]) -> None:
        """Hang the steps, or the lines, from a row of pegs."""
        with graph.subgraph(graph_attr={"rank": "same"}, node_attr={"shape": "point", "style": "invis"}) as pegs:
            pegs.node("peg0")
            for i in range(1, len(tags)):
                pegs.edge(f"peg{i - 1}", f"peg{i}", style="invis")
        for i, tag in enumerate(tags):
            graph.edge(f"peg{i}", tag, style="invis", weight="50")
