"""What a picture shows, before any styling: a box for each equation and an arrow for each use of a value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...core import Constant, Tensor, Value, backpropagate, descendants, pull_back
from ...graph import enclosing
from ...modes import Group
from ..derivation import Chain, Link
from ..formula import shape
from .folding import Fold, common_group, fold_innermost, fold_repeats, fold_steps, step_frames

Names = Mapping[str, Any] | None
Use = tuple[Tensor, Tensor]  # an input, and the output whose equation reads it
_PARALLEL = 3  # more arrows than this between two boxes become one


@dataclass(eq=False)
class Box:
    id: str
    kind: str  # one of palette.KINDS
    title: str
    tensor: Tensor | None  # whose value and gradient it shows
    group: Group | None
    fold: Fold | None = None
    entering: list[Arrow] = field(default_factory=list, repr=False)
    leaving: list[Arrow] = field(default_factory=list, repr=False)

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("parameter", "input", "constant")

    @property
    def born(self) -> int:
        """When it was computed; for a fold, when its last member was."""
        return self.fold.members[-1].born if self.fold else self.tensor.born if self.tensor is not None else 0


@dataclass(eq=False)
class Arrow:
    id: str
    tail: Box
    head: Box
    link: Link | None  # None where it stands for several uses
    uses: list[Use]


class Scene:
    """`steps` is "open" or "folded"; None folds them only past `limit` boxes. `keep` is never hidden."""

    def __init__(
        self,
        root: Tensor,
        names: Names,
        boxes: str,
        steps: str | None,
        limit: int,
        keep: Tensor | None = None,
        weights: Iterable[Tensor | str] | None = None,
    ) -> None:
        if boxes not in ("equations", "ops", "modules"):
            raise ValueError(f"boxes is one of equations, ops, modules, not {boxes!r}")
        if not isinstance(limit, int) or limit < 2:
            raise ValueError(f"limit is the most boxes to show, a whole number from 2 up, not {limit!r}")
        if steps not in (None, "open", "folded"):
            raise ValueError(f"steps is one of open, folded, not {steps!r}")
        wrt = keep if isinstance(keep, Tensor) else None
        self.chain = chain = Chain(root, names, every_op=boxes == "ops", wrt=wrt, weights=weights)
        if keep is not None:
            chain.require(keep)
        self.notices: list[str] = []
        self.steps = step_frames(chain.graph)
        self._keep = {chain.root, keep}
        self._trace_uses()
        folds = self._chosen_folds(limit, steps, modules=boxes == "modules")
        self._place(self._cut(folds, limit))
        self._connect()
        around_all = common_group(box.group for box in self.boxes)
        self.outside = {None, *enclosing(around_all)}  # a frame around everything would say nothing

    def _trace_uses(self) -> None:
        """Find the equation that each node is written into, and the variables in each. No formula is made."""
        self._written_in = {t: t for t in self.chain.variables}
        self._inputs: dict[Tensor, list[Tensor]] = defaultdict(list)
        for node in reversed(self.chain.nodes):
            variable = self._written_in[node]
            for x in node.inputs:
                if self._written_in.setdefault(x, variable) is x:
                    self._inputs[variable].append(x)

    def _chosen_folds(self, limit: int, steps: str | None, modules: bool) -> list[Fold]:
        variables = self.chain.variables
        crowded = steps is None and not modules and len(variables) > limit
        if self.steps and (steps == "folded" or crowded):
            if crowded:
                reason = f"open, there would be {len(variables):,} boxes, and limit={limit}"
                self.notices.append(f"The {len(self.steps):,} steps are folded into one box: {reason}.")
            rolled = fold_steps(self.chain, self.steps, self._inputs)
            outside = set(variables) - set(rolled.members)
            self.steps = []
            return [rolled, *(fold_innermost(self.chain, [t for t in variables if t in outside]) if modules else [])]
        alike = fold_repeats(self.chain) if crowded or (steps == "folded" and not modules) else []
        if alike and not crowded:
            return alike
        if crowded and len(variables) - sum(len(fold.members) - 1 for fold in alike) <= limit:
            self.notices.append(
                f"Like equations share a box: apart, there would be {len(variables):,}, and limit={limit}."
            )
            return alike
        return fold_innermost(self.chain, variables) if modules else []

    def _cut(self, folds: list[Fold], limit: int) -> list[Fold]:
        """Keep the boxes nearest the result, and fold all others into one."""
        folded = {t: fold for fold in folds for t in fold.members}
        count = len(self.chain.variables) - len(folded) + len(folds)
        if count <= limit:
            return folds
        queue = [t for t in (self.chain.root, *self._keep) if t is not None]
        kept: set[Tensor] = set()
        shown = 0
        for t in queue:  # the list grows as we go: breadth first
            if t not in kept and shown < limit:
                together = folded[t].members if t in folded else [t]
                kept.update(together)
                queue += [x for member in together for x in self._inputs[member]]
                shown += 1
        self.notices.append(
            f"Cut to the {shown:,} boxes nearest {self.chain.name(self.chain.root)}, of {count:,}. "
            "Gradients are those of the whole graph. Raise limit= to see more."
        )
        rest = Fold([t for t in self.chain.variables if t not in kept], f"{count - shown:,} more boxes", ["not shown"])
        return [*(fold for fold in folds if fold.members[0] in kept), rest]

    def _place(self, folds: list[Fold]) -> None:
        folded = {t: fold for fold in folds for t in fold.members}
        self.boxes: list[Box] = []
        self.box_of: dict[Tensor, Box] = {}
        for t in self.chain.variables:
            if t in self.box_of:
                continue
            id = f"b{len(self.boxes)}"
            if fold := folded.get(t):
                box = Box(id, "folded", fold.title, None, fold.group, fold)
                self.box_of.update(dict.fromkeys(fold.members, box))
            else:
                box = self.box_of[t] = Box(id, self.kind(t), self.chain.name(t), t, t.group)
            self.boxes.append(box)

    def kind(self, t: Tensor) -> str:
        if t.op:
            return "result" if t is self.chain.root else "computed"
        role = self.chain.graph.role(t)
        if t.requires_grad and (role.kind in ("weight", "unknown") or role.reason == "letter"):
            return "parameter"
        return (
            "constant" if role.kind == "constant" or (isinstance(t, Constant) and role.kind == "unknown") else "input"
        )

    @cached_property
    def is_scalar(self) -> bool:
        return all(box.tensor is None or not box.tensor.ndim for box in self.boxes)

    def home(self, node: Tensor) -> Box:
        """The box whose equation holds a node."""
        return self.box_of[self._written_in[node]]

    def _connect(self) -> None:
        uses: dict[Box, dict[Box, list[Use]]] = defaultdict(dict)  # by head, then by tail
        heads: dict[Box, list[Box]] = defaultdict(list)
        for output, inputs in self._inputs.items():
            for x in inputs:
                if (tail := self.box_of[x]) is not (head := self.box_of[output]):
                    uses[head].setdefault(tail, []).append((x, output))
                    heads[tail].append(head)
        for box in list(self.boxes):
            if box.fold:
                outputs = {x for head in set(heads[box]) for x, _ in uses[head][box]} or {self.chain.root}
                box.tensor = outputs.pop() if len(outputs) == 1 else None
            elif box.is_leaf and heads[box]:
                self._settle(box, heads[box])

        self.arrows: list[Arrow] = []
        shown = set(self.boxes)
        for head in self.boxes:
            links: dict[Box, list[Link | None]] = defaultdict(list)
            for link in self.chain.links(head.tensor) if head.tensor is not None and not head.fold else []:
                links[self.box_of[link.input]].append(link)
            for tail in dict.fromkeys(x for x in (*links, *uses[head]) if x in shown):
                for one in links[tail] if 0 < len(links[tail]) <= _PARALLEL else [None]:
                    carried = [(one.input, one.output)] if one else uses[head][tail]
                    self.arrows.append(arrow := Arrow(f"a{len(self.arrows)}", tail, head, one, carried))
                    tail.leaving.append(arrow)
                    head.entering.append(arrow)

    def _settle(self, leaf: Box, heads: list[Box]) -> None:
        """A leaf stands where it is used. A folded module lists the parameters that are its alone."""
        t, fold = leaf.tensor, heads[0].fold
        leaf.group = common_group(head.group for head in heads)
        while leaf.kind != "parameter" and leaf.group and leaf.group.module is not None:
            leaf.group = leaf.group.parent  # data is no part of a layer
        if t is not None and t.requires_grad and t not in self._keep and fold and fold.source and len(set(heads)) == 1:
            fold.lines.append(f"{leaf.title}  {shape(t.shape)}" if t.ndim else leaf.title)
            self.boxes.remove(leaf)
            self.box_of[t] = heads[0]

    # Gradients along the arrows

    def flows(self, arrow: Arrow) -> bool:
        if arrow.link:
            return arrow.link.flows
        return any(x in self.chain.grads and output in self.chain.grads for x, output in arrow.uses)

    def contribution(self, arrow: Arrow) -> Value:
        """What the arrow adds to its input's gradient; None if nothing flows, or if it has several inputs."""
        if not self.flows(arrow):
            return None
        return arrow.link.contribution if arrow.link else self._merged.get((arrow.tail.tensor, arrow.head))

    @cached_property
    def _merged(self) -> dict[tuple[Tensor | None, Box], Value]:
        """The contributions of the arrows that stand for several uses, all from one more backward walk."""
        wanted = {(arrow.tail.tensor, arrow.head) for arrow in self.arrows if not arrow.link}
        sums: dict[tuple[Tensor | None, Box], Value] = {}

        def visit(node: Tensor, position: int, g: Value) -> Value:
            share = pull_back(node, position, g)
            key = node.inputs[position], self.home(node)
            if key in wanted:
                sums[key] = sums.get(key, 0) + share
            return share

        with np.errstate(all="ignore"):
            backpropagate(self.chain.root, self.chain.grads[self.chain.root], step=visit)
        return sums

    def paths_to(self, t: Tensor) -> set[Box | Arrow]:
        """The boxes and arrows that the gradient passes on its way back to t."""
        reached = descendants([t], self.chain.nodes)
        arrows = [a for a in self.arrows if self.flows(a) and any(x in reached for x, _ in a.uses)]
        return {self.home(t), *arrows, *(arrow.head for arrow in arrows)}
