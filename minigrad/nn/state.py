"""A module's state as arrays by path, and back."""

from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from ..core import Tensor, Value, plain
from .members import Keys, Member, is_module, members


class State(dict[str, Value]):
    """Arrays by path. `new` tells how to make those that the constructor does not, such as a late running mean."""

    new: dict[str, tuple[str, Keys]]  # by path: a kind of member, and its keys


def state_of(found: Iterable[Member], copy: bool) -> State:
    state = State()
    state.new = {}
    for m in filter(Member.is_state, found):
        values = np.frombuffer(m.value.encode(), np.uint8) if m.kind == "text" else plain(m.value)
        state[m.path] = np.array(values, copy=copy or None)
        if m.is_new():
            state.new[m.path] = m.kind, m.keys
    return state


def load(module: Any, state: Mapping[str, Value], strict: bool) -> None:
    ours = {m.path: m for m in members(module, again=True) if m.kind != "other"}
    new = state.new if isinstance(state, State) else {}
    given = {path: np.asarray(plain(state[path])) for path in state if strict or path in ours or path in new}
    _check_fit(ours, given, new)

    loaded = {id(m.value) for m in ours.values() if m.path in given and isinstance(m.value, Tensor | np.ndarray)}
    lacking = [m for m in ours.values() if strict and m.path not in given and id(m.value) not in loaded]
    lacking = [m for m in lacking if m.is_state()]
    for m in lacking:
        came_later = isinstance(state, State) and m.start.kind in ("absent", "other", "number")
        if m.kind == "weight" or not (came_later or m.kind in ("number", "text")):
            raise _misfit(m.path, np.shape(m.value), "absent")

    # Everything fits. Only now does the module change.
    for m in reversed(lacking if isinstance(state, State) else []):
        _take_back(m)
    for path, values in given.items():
        x = ours[path].value if path in ours else None
        if isinstance(x, Tensor) and x.op is None and x.shape == values.shape:
            x.data = values  # it stays the same tensor, so optimisers keep their hold on it
        else:
            kind, keys = new.get(path) or (ours[path].kind, ours[path].keys)
            put(module, keys, _made(kind, values))


def put(holder: Any, keys: Keys, value: Any) -> Any:
    """The holder, with the value at the end of these keys. A list or dict that is missing on the way is made."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if is_module(holder):
        holder._notes.looked_for.add(key)  # so that it stays state
        put(vars(holder), keys, value)
    elif isinstance(holder, tuple):
        return getattr(holder, "_make", tuple)(put(list(holder), keys, value))
    elif isinstance(holder, list | deque):
        holder.extend([None] * (key + 1 - len(holder)))
        holder[key] = put(holder[key], rest, value)
    elif isinstance(holder, dict):
        holder[key] = put(holder.get(key), rest, value)
    else:
        return put([] if key == 0 else {}, keys, value)
    return holder


def _made(kind: str, values: Value) -> Any:
    if kind in ("weight", "tensor", "result"):
        return Tensor(values, requires_grad=kind == "weight")
    if kind == "text":
        return values.tobytes().decode()
    return values.copy() if values.ndim else values.item() if kind == "number" else values[()]


def _check_fit(ours: dict[str, Member], given: dict[str, Value], new: dict[str, tuple[str, Keys]]) -> None:
    lists_of_weights = {m.keys[:-1] for m in ours.values() if m.kind == "weight" and m.place[1:]}
    tied: dict[Tensor, Value] = {}
    for path, values in given.items():
        if values.dtype.kind not in "biuf":
            raise TypeError(f"{path} must be real numbers in the state")
        kind, keys = new.get(path, (None, ()))
        if path not in ours:
            if not kind or (kind == "weight" and keys[:-1] in lists_of_weights):  # one more makes another network
                raise _misfit(path, "absent", values.shape)
            continue
        m, shape = ours[path], np.shape(ours[path].value)
        if m.kind == "weight" and kind in (None, "weight"):
            if shape != values.shape:
                raise _misfit(path, shape, values.shape)
            first: Value = tied.setdefault(m.value, values)
            if first is not values and not np.array_equal(first, values, equal_nan=True):
                raise ValueError(f"{path} is tied to another weight in the module, but the two differ in the state")
        # A running mean may start as a number or with shape (n,), and have shape (1, n) after its first update.
        elif shape and not (kind or m.is_new()) and [n for n in shape if n != 1] != list(values.squeeze().shape):
            raise _misfit(path, shape, values.shape)


def _take_back(member: Member) -> None:
    """Undo what came after the state was taken. A number that only the user sets, such as a dropout's p, stays."""
    owner, place, notes = member.owner, member.place, member.owner._notes
    if member.kind in ("number", "text") and len(place) == 1 and place[0] not in notes.assigned_in:
        return
    if place in notes.start:
        put(owner, place, member.start.value)
        return
    *way, key = next(place[:n] for n in range(1, len(place) + 1) if place[:n] not in notes.start)
    with suppress(LookupError, TypeError):  # it has gone already, with something around it
        holder = reduce(getitem, way, vars(owner))
        if isinstance(holder, tuple):
            put(owner, tuple(way), holder[:key] or notes.start[tuple(way)].value)
        else:
            del holder[key]


def _misfit(path: str, here: object, there: object) -> ValueError:
    advice = ""
    if "absent" in (here, there):
        advice = ". To load only what both have, pass strict=False"
        advice += ". If forward makes it, call the module once before loading" * (here == "absent")
    return ValueError(f"{path} is {here} in the module and {there} in the state{advice}")
