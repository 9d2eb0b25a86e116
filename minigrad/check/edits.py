"""Small changes to one line of a backward pass. One that makes every gradient right shows where the slip was."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..core import Op, Tensor, Value
from ..functions import ops
from ..graph import op_name
from ..show.formula import number
from .pairing import Step

Lookup = Callable[[Tensor], Value]
Recipe = Callable[[Lookup], Value]  # how a node is computed instead
Edit = dict[Tensor, Recipe]
Key = tuple[Any, ...]  # what a change is, the same at every run of its line

LAST = "unlikely"  # marks the changes to try last
SIGNS = {ops.add: "+", ops.subtract: "-", ops.multiply: "*", ops.divide: "/"}
OTHER_WAY = {"greater": np.less, "less": np.greater, "greater_equal": np.less_equal, "less_equal": np.greater_equal}


def edits(step: Step, updates: list[Step]) -> Iterator[tuple[Key, str, Edit]]:
    """Each change, after its key and the slip that it mends."""
    words, last = set(re.findall(r"\w+", step.made.source)), step.tensor
    names = {x: name for name, x in step.variables.items() if set(re.findall(r"[^\W\d]\w*", name)) <= words}
    nodes = [node for node in step.nodes if node.op]
    names |= {x: x.name for node in nodes for x in node.inputs if x.name and x.name in words and x not in names}
    if step.before and step.before not in step.reads and (earlier := step.before.tensor).shape == last.shape and nodes:
        slip = f"{step.made.name} is overwritten, so its earlier terms are lost. They add up: write +=, not ="
        yield ("+=",), slip, {last: lambda now: _run(last, now) + now(earlier)}
    for i, node in enumerate(nodes):
        for what, slip, change in _of_node(node, names):
            yield (i, *what), slip, {node: change}
    for update in (update for update in updates if update in step.reads):
        x, slip = update.tensor, f"{update.made.name} is updated before it is used. Find every gradient first"
        yield ("update",), slip, {node: partial(_before_update, node, x) for node in nodes if x in set(node.inputs)}
    variables = sorted(step.variables.items(), key=lambda item: not item[0].isidentifier())  # gamma before cache[1]
    for i, node in enumerate(nodes):
        for position, x in enumerate(node.inputs):
            is_assigned_into = position == 0 and op_name(node) == "put"
            for other, y in variables if x in names and not is_assigned_into else ():
                if y is not x and other != names[x]:
                    change = partial(_run, node, at=position, spoil=lambda _, now, y=y: now(y))
                    what = (i, position, other) if y.shape == x.shape else (i, position, other, LAST)
                    yield what, f"{names[x]} is used where {other} is needed", {node: change}


def _of_node(node: Tensor, names: dict[Tensor, str]) -> Iterator[tuple[Key, str, Recipe]]:
    run, op = partial(_run, node), node.op
    assert op
    called = [names.get(x) or (number(x.item()) if x.op is None and x.size == 1 else "") for x in node.inputs]
    for other in (other for other in SIGNS if op in SIGNS and other is not op):
        place = f"before {called[1]}" if called[1] else f"after {called[0]}" if called[0] else "in this line"
        kind = "a wrong sign" if {op, other} == {ops.add, ops.subtract} else "a wrong operator"
        yield (other,), f"{kind}: the {SIGNS[op]} {place} should be {SIGNS[other]}", partial(run, op=other)
    if op in (ops.subtract, ops.divide, ops.matmul, ops.outer, ops.power):
        slip = f"the two sides of the {SIGNS.get(op, op.name)} are the wrong way round"
        yield ("swap",), slip, partial(run, swap=True)
    if op.name in OTHER_WAY:
        yield ("mask",), "the comparison is the wrong way round", partial(run, op=OTHER_WAY[op.name])
    if op in (ops.sum, ops.mean):
        other = ops.mean if op is ops.sum else ops.sum
        yield (other,), f"a {op.name} is taken where a {other.name} is needed", partial(run, op=other)
        for axis in (*range(node.inputs[0].ndim), None):
            slip = f"the {op.name} is over the wrong axis; it needs axis={axis}"
            yield ("axis", axis), slip, partial(run, axis=axis)
        if not node.params.get("keepdims"):
            yield ("keepdims",), f"the {op.name} needs keepdims=True", partial(run, keepdims=True)
    for i, x in enumerate(node.inputs):
        if x.ndim > 1:
            of = names.get(x.inputs[0] if x.op is ops.transpose else x)
            slip = f"a transpose {f'of {of} ' * bool(of)}is {'one too many' if x.op is ops.transpose else 'missing'}"
            yield (i, "T"), slip, partial(run, at=i, spoil=lambda value, _: value.mT)
        if op is ops.multiply and (x.shape or x in names):
            slip = f"a 1 − is missing before {names.get(x, 'one of the factors')}"
            yield (i, "1 −", LAST), slip, partial(run, at=i, spoil=lambda value, _: 1 - value)
        if x.op is None and not x.shape and x not in names:
            for right in {0, 0.5, 1, 2, x.item() - 1, x.item() / 2} - {x.item()}:
                slip = f"the {'exponent' if op is ops.power and i else 'number'} {called[i]} should be {number(right)}"
                yield (i, right), slip, partial(run, at=i, spoil=lambda *_, right=right: right)
    yield ("sign",), "a wrong sign: a minus is missing, or is one too many", lambda now: -run(now)


def _before_update(node: Tensor, updated: Tensor, now: Lookup) -> Value:
    return _run(node, lambda x: now(updated.inputs[0] if x is updated else x))


def _run(
    node: Tensor,
    now: Lookup,
    op: Op | np.ufunc | None = None,
    swap: bool = False,
    at: int = -1,
    spoil: Callable[..., Value] = lambda value, now: value,
    **params: Any,
) -> Value:
    """The node's value, with another op or other settings, with its inputs swapped, or with one of them spoiled."""
    inputs, chosen = [spoil(now(x), now) if i == at else now(x) for i, x in enumerate(node.inputs)], op or node.op
    assert chosen
    return chosen(*(inputs[::-1] if swap else inputs), **node.params | params)
