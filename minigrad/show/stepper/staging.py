"""The layers view as the story builds it up: what each frame lights, and in which frame each mark appears."""

from collections import defaultdict
from functools import partial

from ...core import Tensor
from ..pictures.canvas import Drawing
from ..pictures.layers import Layers
from ..pictures.layers.parts import Part
from ..pictures.scene import Box
from .story import Story


class Staging:
    """The frames go by the graph's boxes, and a part of the layers view stands for one or more of those."""

    def __init__(self, story: Story, limit: int) -> None:
        self.story, home = story, story.scene.home
        self._drawn = partial(Layers, story.chain, digits=story.terms.digits, limit=limit)
        self.layers = layers = self._drawn()

        # What a click on each part or arrow opens
        self.tensors: dict[str, Tensor] = {"loss": story.chain.root} | {part.id: part.tensor for part in layers.parts}
        self.tensors |= {arrow.id: arrow.weights[0] for arrow in layers.arrows if arrow.weights}
        self.tensors |= layers.weights
        self.boxes = {id: home(t).id for id, t in self.tensors.items()}

        # The frame of each forward box, and the last that adds to each box's gradient
        computed = {frame.boxes[0]: i for i, frame in enumerate(story.frames) if i and frame.phase == "forward"}
        completed = {frame.boxes[0]: i for i, frame in enumerate(story.frames) if frame.phase == "backward"}
        values = {id: computed.get(home(t), 0) for id, t in self.tensors.items()}
        gradients = {part.id: completed.get(home(part.tensor), len(story.frames)) for part in layers.parts}
        self.lit = self._lit_parts()
        for arrow in layers.arrows:
            along = self._frames_along(arrow.tail, arrow.weights, arrow.head)
            for i in along:
                self.lit[i].append(arrow.id)
            values[arrow.id] = values[arrow.head.id]
            back = [i for i in along if i > len(computed)]  # to an input it gets only as far as the weight
            arriving = [i for i in back if story.frames[i].boxes[0] is home(arrow.tail.tensor)]
            gradients[arrow.id] = max(arriving or back, default=gradients[arrow.tail.id])
        self.appears = {"value": values, "gradient": gradients | {"key": len(computed) + 1}}

    def after(self) -> Drawing:
        """The picture once the update has been made."""
        if self.story.chain.root not in self.story.after:  # the new values are not known
            return self.layers.drawing.without("value").without("gradient")
        return self._drawn(self.story.after).drawing

    def _lit_parts(self) -> list[list[str]]:
        scene = self.story.scene
        ids: dict[Box, set[str]] = defaultdict(set, {scene.home(scene.chain.root): {"loss"}})
        for part in self.layers.parts:
            for t in part.nodes:
                ids[scene.home(t)].add(part.id)
        outputs = {part.id for part in self.layers.parts if part.kind == "output"}
        for arrow in scene.arrows:  # an output also stands for its softmax and its own loss
            if not ids[arrow.head] and ids[arrow.tail] <= outputs:
                ids[arrow.head] = ids[arrow.tail]
        lit = [[id for box in frame.boxes for id in sorted(ids[box])] for frame in self.story.frames]
        for frame, found in zip(self.story.frames[:-1], lit):
            if frame.phase == "update" and (weight := frame.boxes[0].tensor) is not None:
                found += sorted(self.layers.showing(weight))
        return lit

    def _frames_along(self, tail: Part, weights: list[Tensor], head: Part) -> list[int]:
        """Those that follow an arrow from a part, or from a weight on the arrow, into a part or its gated cell."""
        step = head.layer.loop, head.layer.step
        cell = [part for part in self.layers.parts if (part.layer.loop, part.layer.step) == step]
        starts = {self.story.scene.home(t) for t in (tail.tensor, *weights)}
        ends = {self.story.scene.home(t) for part in (cell if head.layer.loop else [head]) for t in part.nodes}
        frames = enumerate(self.story.frames)
        return [i for i, frame in frames if any(a.tail in starts and a.head in ends for a in frame.arrows)]
