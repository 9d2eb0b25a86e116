"""Keeping a module's weights the ones that get trained, whatever is assigned to its attributes."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import numpy as np

from ..core import GraphError, Tensor, ancestors
from ..core.tensor import clock
from ..modes import current
from .members import Member, is_built_in, is_module, members
from .snapshots import join_snapshots


def assign(module: Any, name: str, value: Any) -> None:
    """`module.name = value`. New numbers for a weight go into the same tensor, so optimisers keep their hold on it."""
    notes, held = module._notes, vars(module).get(name)
    if (name,) in notes.weights and isinstance(held, Tensor) and _is_update(module, name, value):
        if notes.replaced is None or not isinstance(value, Tensor):
            held.data = value
            return
        notes.replaced[name] = held  # filled after the call, since it may be a state h whose values are collected
    if value is not held:
        notes.weights.discard((name,))
        notes.remade.discard((name,))
    if notes.running:
        if notes.assigned_in.get(name, notes.call) != notes.call and _is_new_leaf(module, value):
            notes.remade.add((name,))
        notes.assigned_in[name] = notes.call
    object.__setattr__(module, name, value)
    note_weights(members(module, Tensor, only=name))


def _is_update(module: Any, name: str, value: Any) -> bool:
    """Whether this, assigned to a weight, is new numbers for it, as `W * 0.1` under no_grad is."""
    weight, notes = vars(module)[name], module._notes
    if not weight.requires_grad:
        return isinstance(value, np.ndarray | float | list) and np.shape(value) == weight.shape
    if not isinstance(value, Tensor):
        return not (value is None or is_module(value))
    if value.requires_grad:
        return False
    if notes.running:  # what forward itself began, as h = Tensor(zeros), is a state and no weight
        return not current().recording and notes.start.get((name,)) == ("weight", value.shape, None)
    if value.op:
        raise ValueError(
            f"this would leave {name} untracked, so that it is never trained. To change its values write "
            f"{name}.data = ...; to freeze it, {name}.requires_grad = False."
        )
    return not current().recording


def _is_new_leaf(module: Any, x: Any) -> bool:
    if not (isinstance(x, Tensor) and x.op is None and x.requires_grad):
        return False
    return x.born > module._notes.call or all(m.value is not x for m in members(module, Tensor))


def noting_calls(forward: Callable[..., Any]) -> Callable[..., Any]:
    """The same method, but the module knows while it runs."""

    @wraps(forward)
    def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        join_snapshots(module)
        notes = module._notes
        if notes.running:  # as in super().forward(x)
            return forward(module, *args, **kwargs)
        notes.call, notes.running, notes.replaced = next(clock), True, None if current().recording else {}
        try:
            return forward(module, *args, **kwargs)
        finally:
            replaced, notes.running, notes.replaced = notes.replaced or {}, False, None
            for name, weight in replaced.items():
                if np.shape(latest := getattr(module, name)) == weight.shape:
                    weight.data = latest
                    setattr(module, name, weight)

    return call


def note_weights(found: Iterable[Member]) -> list[Member]:
    """The weights among these. Each takes its path as its name, unless it has been given another."""
    weights = [member for member in found if member.kind == "weight"]
    for member in weights:
        member.owner._notes.weights.add(member.place)
        if member.value.name is None or member.path.endswith(f".{member.value.name}"):
            member.value.name = member.path
    return weights


def check_none_lost(found: list[Member]) -> None:
    """Refuse a weight that was written as `0.01 * Tensor(values)`, which holds the product and not the leaf."""
    held = {member.value for member in found if member.kind == "weight"}
    for member in found:
        if member.kind != "result" or member.place[0] in member.owner._notes.assigned_in:
            continue
        if member.start.kind not in ("weight", "result") and not is_built_in(member.owner):
            continue  # some method of the user's may have kept an activation there
        x = member.value
        try:
            behind = ancestors(x)
        except GraphError:  # a tensor behind it has been updated, so something does train it
            continue
        if held.isdisjoint(behind) and not any(node.group and node.group.module is not None for node in behind):
            raise ValueError(
                f"{member.path} was computed by {x.op.name} from a tensor that the module does not hold, "
                "so it would never be trained. Do the arithmetic first: Tensor(0.01 * values), not "
                f"0.01 * Tensor(values). To change a parameter, change its values: {member.path}.data *= 0.1"
            )
