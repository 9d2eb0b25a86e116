"""Groups in a graph: which are the time steps of one loop, and which variables to fold away when there are too many."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...core import Tensor
from ...graph import Graph, enclosing
from ...modes import Group
from ..derivation import Chain, repeats
from ..formula import Text


@dataclass(frozen=True, eq=False)
class Fold:
    """Variables that share one box."""

    members: list[Tensor]
    title: str
    lines: list[str]
    group: Group | None = None  # the box around this one
    source: Group | None = None  # the one group that it stands for, if it does
    steps: bool = False  # it stands for all the time steps
    loops: bool = False  # and each of those feeds the next


def common_group(groups: Iterable[Group | None]) -> Group | None:
    """The smallest group that holds them all."""
    first, *others = (list(enclosing(group)) for group in set(groups) or [None])
    return next((group for group in first if all(group in other for other in others)), None)


def step_frames(graph: Graph) -> list[Group]:
    """The longest run of groups that hold the same equation with the same weight, as `step 1` and `step 2` do."""
    weights = {*graph.weights, *graph.unknown}
    runs: dict[tuple[Group | None, int], dict[Group, None]] = defaultdict(dict)
    for node in (node for node in graph.nodes if not weights.isdisjoint(node.inputs)):
        for group in enclosing(node.group):
            runs[group.parent, graph.line(node)][group] = None
    longest = max([[], *map(list, runs.values())], key=len)
    return longest if len(longest) > 1 else []


def members(variables: list[Tensor], groups: Iterable[Group]) -> list[Tensor]:
    """The variables computed inside any of the groups."""
    inside = set(groups)
    return [t for t in variables if t.op and not inside.isdisjoint(enclosing(t.group))]


def _equations(chain: Chain, variables: list[Tensor]) -> list[str]:
    return [f"{chain.name(t)} = {Text().formula(chain.formula(t))}" for t in variables]


def fold_steps(chain: Chain, steps: list[Group], inputs: Mapping[Tensor, list[Tensor]]) -> Fold:
    """One box for all the steps, with the equations of the last. `inputs` has the variables in each equation."""
    earlier, last = set(members(chain.variables, steps[:-1])), members(chain.variables, steps[-1:])
    inside = earlier | set(last)
    for t in chain.variables:  # the nameless pieces of a long sum over the steps go with them
        if t.op and t is not chain.root and not chain.is_named(t) and inside.issuperset(inputs[t]):
            inside.add(t)
    lines = [f"the last is “{steps[-1].label}”", *_equations(chain, last)]
    loops = any(x in earlier for t in last for x in inputs[t])
    held = [t for t in chain.variables if t in inside]
    lines += [] if held[-1] is last[-1] else [f"{chain.name(held[-1])} combines the steps"]
    return Fold(held, f"{len(steps):,} steps", lines, steps[0].parent, steps=True, loops=loops)


def fold_repeats(chain: Chain) -> list[Fold]:
    """One box for each set of like equations, such as a layer's neurons on every example, or of like leaves."""
    folds = []
    for alike in (alike for alike in repeats(chain) if len(alike) > 1):
        first, last = alike[0], alike[-1]
        if first.op:
            in_pieces = any(node.inputs[i] is alike[-2] for node, i in chain.inside(last))
            title = "a long sum" if in_pieces else f"{len(alike):,} equations like"
        else:
            title = f"{len(alike):,} {'parameters' if first.requires_grad else 'inputs'}"
        lines = _equations(chain, [last]) if first.op else [f"such as {chain.name(first)}"]
        folds.append(Fold(alike, title, lines, common_group(t.group for t in alike)))
    return folds


def fold_innermost(chain: Chain, variables: list[Tensor]) -> list[Fold]:
    """One box for each group that holds no other, such as a layer, unless it holds the whole graph."""
    inside = defaultdict(list)
    for t in variables:
        if t.op and t.group:
            inside[t.group].append(t)
    outer = {around for group in inside for around in enclosing(group.parent)}
    outer.update(enclosing(common_group(t.group for t in chain.variables if t.op)))
    return [
        Fold(held, group.label, _equations(chain, held) if group.module is None else [], group.parent, source=group)
        for group, held in inside.items()
        if group not in outer
    ]
