"""The layers view as the story builds it up: what each frame lights, and in which frame each mark appears."""

from collections import defaultdict

from ...core import Tensor
from ..pictures.canvas import Drawing
from ..pictures.layers import Layers
from ..pictures.layers.parts import Part
from ..pictures.scene import Box
from .story import Story


class Staging:
    """The frames go by the graph's boxes, and a part of the layers view stands for one or more of those."""

    def __init__(self, story: Story) -> None:
        self.story, self._digits = story, min(story.terms.digits, 4)
        self.layers = layers = Layers(story.chain, digits=self._digits)
        self.is_of_words = any(part.word or (part.kind == "input" and part.labels) for part in layers.parts)
        self._home = home = dict(story.scene.box_of)  # the box whose equation holds each node
        for node in reversed(story.chain.nodes):
            home.update({x: home[node] for x in node.inputs if x not in home})

        # What a click on each part or arrow opens
        self.tensors: dict[str, Tensor] = {"loss": story.chain.root} | {part.id: part.tensor for part in layers.parts}
        self.tensors |= {arrow.id: arrow.weights[0] for arrow in layers.arrows if arrow.weights}
        self.boxes = {id: home[t].id for id, t in self.tensors.items()}

        self.lit = self._lit_parts()
        computed = {frame.boxes[0]: i for i, frame in enumerate(story.frames) if i and frame.phase == "forward"}
        self.value_from = {id: computed.get(home[t], 0) for id, t in self.tensors.items()}
        self.gradient_from = {"key": len(computed) + 1}
        self._backward = [(i, f.arrows[0]) for i, f in enumerate(story.frames) if f.phase == "backward" and f.arrows]
        for part in layers.parts:
            self.gradient_from[part.id] = self._last(
                [i for i, a in self._backward if a.tail is home[part.tensor]], part
            )
        self._stage_arrows(computed)

    def after(self) -> Drawing:
        """The picture once the update has been made."""
        if self.story.chain.root not in self.story.after:  # the new values are not known
            return self.layers.drawing.without("value").without("gradient")
        return Layers(self.story.chain, self.story.after, digits=self._digits).drawing

    def _lit_parts(self) -> list[list[str]]:
        ids: dict[Box, list[str]] = defaultdict(list)
        outputs = {part.id for part in self.layers.parts if part.kind == "output"}
        for part in self.layers.parts:
            for box in dict.fromkeys(self._home[t] for t in part.nodes):
                ids[box].append(part.id)
        ids[self._home[self.story.chain.root]].append("loss")
        for arrow in self.story.scene.arrows:  # an output also stands for its softmax and its own loss
            if not ids[arrow.head] and outputs.issuperset(ids[arrow.tail]):
                ids[arrow.head] = ids[arrow.tail]
        frames = self.story.frames
        lit = [list(dict.fromkeys(id for box in frame.boxes for id in ids[box])) for frame in frames]
        for frame, found in zip(frames[:-1], lit):
            found += sorted(self.layers.showing(frame.boxes[0].tensor)) if frame.phase == "update" else []
        return lit

    def _stage_arrows(self, computed: dict[Box, int]) -> None:
        for arrow in self.layers.arrows:
            cell = arrow.head.layer.loop, arrow.head.layer.step  # it enters all of a gated cell's parts
            heads = [
                x for x in self.layers.parts if x is arrow.head or (cell[0] and (x.layer.loop, x.layer.step) == cell)
            ]
            inside = {self._home[t] for part in heads for t in part.nodes}
            tail, weights = self._home[arrow.tail.tensor], {self._home[w] for w in arrow.weights}
            along = [(i, a.tail) for i, a in self._backward if a.head in inside and a.tail in {tail, *weights}]
            forward = [computed[a.head] for a in self.story.scene.arrows if a.tail is tail and a.head in inside]
            for i in [*forward, *(i for i, _ in along)]:
                self.lit[i].append(arrow.id)
            self.value_from[arrow.id] = self.value_from[arrow.head.id]
            arriving = [i for i, box in along if box is tail or arrow.tail.grad is None]
            self.gradient_from[arrow.id] = self._last(arriving, arrow.tail)

    def _last(self, frames: list[int], part: Part) -> int:
        """A gradient shows once it is complete. That of a value without a box shows when its equation is reached."""
        reached = (i for i, arrow in self._backward if arrow.head is self._home[part.tensor])
        return max(frames) if frames else next(reached, len(self._backward) + self.gradient_from["key"])
