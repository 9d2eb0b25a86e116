"""Groups in a graph: which are the time steps of one loop, and which stops to fold away when there are too many."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...mode import Group
from ...tensor import Tensor


@dataclass(frozen=True, eq=False)
class Fold:
    """Stops that share one box."""

    members: list[Tensor]
    title: str
    lines: list[str]
    group: Group | None = None  # the box around this one
    loops: bool = False  # it stands for steps that each feed the next
    layer: bool = False  # it stands for one group


def enclosing(group: Group | None) -> Iterator[Group]:
    """A group and those around it, from the inside out."""
    while group:
        yield group
        group = group.parent


def common_group(groups: Iterable[Group | None]) -> Group | None:
    """The smallest group that holds them all."""
    first, *others = (list(enclosing(group)) for group in set(groups) or [None])
    return next((group for group in first if all(group in other for other in others)), None)


def time_steps(nodes: list[Tensor]) -> list[Group]:
    """The longest run of groups that are alike and use the same weight: `step 1`, `step 2: keys`, or one module."""
    weights: dict[Group, set[Tensor]] = {}
    for node in nodes:
        if node.group and node.op:
            for group in enclosing(node.group):
                weights.setdefault(group, set()).update(x for x in node.inputs if x.requires_grad and not x.op)
    runs = defaultdict(list)
    for group, used in weights.items():
        kind = re.sub(r"\d+|:.*", "", group.label, flags=re.DOTALL) if group.module is None else id(group.module)
        for weight in used:
            runs[group.parent, kind, weight].append(group)
    longest = max(runs.values(), key=len, default=[])
    return longest if len(longest) > 1 else []


def members(stops: list[Tensor], groups: Iterable[Group]) -> list[Tensor]:
    """The stops computed inside any of the groups."""
    inside = set(groups)
    return [t for t in stops if t.op and not inside.isdisjoint(enclosing(t.group))]


def fold_steps(nodes: list[Tensor], stops: list[Tensor], steps: list[Group]) -> Fold:
    first, last = steps[0], steps[-1]
    lines = [first.label, "…", last.label] if first.label != last.label else [first.label]
    earlier = set(members(stops, steps[:-1]))
    loops = any(x in earlier for t in nodes if last in enclosing(t.group) for x in t.inputs)
    return Fold(members(stops, steps), f"{len(steps):,} steps", lines, first.parent, loops=loops)


def fold_innermost(stops: list[Tensor]) -> list[Fold]:
    """One box for each group that holds no other, such as a layer."""
    inside = defaultdict(list)
    for t in stops:
        if t.op and t.group:
            inside[t.group].append(t)
    outer = {around for group in inside for around in enclosing(group.parent)}
    return [Fold(held, g.label, [], g.parent, layer=True) for g, held in inside.items() if g not in outer]
