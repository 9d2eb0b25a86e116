"""Giving a module its state back: from a `state_dict`, or after a block that was only to look at it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from ..core import Tensor, Value, plain
from .members import Keys, Member, Owner, assigned, members


class State(dict[str, Value]):
    """Arrays by path. `late` tells how to make those that a new module may lack, such as a mean that began as None."""

    late: dict[str, tuple[str, Keys]]  # by path: a kind of member, and its keys


def load(module: Owner, state: Mapping[str, Value], strict: bool) -> None:
    found = [m for m in members(module, again=True, numbers=True) if m.kind != "module"]
    ours = {m.path: m for m in found}
    late = state.late if isinstance(state, State) else {}
    given = {path: np.asarray(plain(state[path])) for path in state if strict or path in ours or path in late}

    # First see that everything fits, so that a state that does not fit changes nothing.
    loaded: dict[int, Value] = {}  # by the id of each tensor or array
    for path, values in given.items():
        if values.dtype.kind not in "biuf":
            raise TypeError(f"{path} must be real numbers in the state")
        if not (_fits(ours[path], values, path in late) if path in ours else _can_be_made(late.get(path), found)):
            raise _misfit(path, np.shape(ours[path].value) if path in ours else "absent", values.shape)
        if path in ours and isinstance(x := ours[path].value, Tensor | np.ndarray):
            other = loaded.setdefault(id(x), values)
            if other is not values and ours[path].kind == "weight" and not np.array_equal(other, values, True):
                raise ValueError(f"{path} is tied to another weight in the module, but the two differ in the state")
    lacking = [m for m in found if strict and m.path not in given and id(m.value) not in loaded and m.is_state()]
    for m in lacking:
        came_later = isinstance(state, State) and m.is_late() and m.path not in late
        if m.kind == "weight" or not (came_later or m.kind == "number"):
            raise _misfit(m.path, np.shape(m.value), "absent")

    for m in reversed(lacking if isinstance(state, State) else []):
        _take_back(m)
    for path, values in given.items():
        if path not in ours:
            put(module, late[path][1], _made(late[path][0], values))
        elif isinstance(x := ours[path].value, Tensor) and x.op is None and x.shape == values.shape:
            x.data = values  # it stays the same tensor, so optimisers keep their hold on it
        else:
            kind = "array" if ours[path].kind == "number" and values.ndim else ours[path].kind
            put(module, ours[path].keys, _made(late[path][0] if path in late else kind, values))


def put(holder: Any, keys: Keys, value: Any) -> Any:
    """The holder, with the value at the end of these keys. A list or dict that is missing on the way is made."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(holder, tuple):
        return getattr(holder, "_make", tuple)(put(list(holder), keys, value))
    if not isinstance(holder, Owner | list | dict):
        holder = [] if key == 0 else {}
    if isinstance(holder, list):
        holder += [None] * (key + 1 - len(holder))
        holder[key] = put(holder[key], rest, value)
    elif isinstance(holder, Owner):
        holder._began_with.setdefault(key, {})
        put(vars(holder), keys, value)
    else:
        holder[key] = put(holder.get(key), rest, value)
    return holder


def _made(kind: str, values: Value) -> Any:
    if kind in ("weight", "tensor"):
        return Tensor(values, requires_grad=kind == "weight")
    return values.item() if kind == "number" else values.copy() if values.ndim else values[()]


def _fits(member: Member, values: Value, late: bool) -> bool:
    """A running mean may start as a number or with shape (n,), and have shape (1, n) after its first update."""
    here, there = np.shape(member.value), values.shape
    if member.kind == "weight":
        return bool(here == there)
    return late or member.is_late() or not here or [n for n in here if n != 1] == [n for n in there if n != 1]


def _can_be_made(late: tuple[str, Keys] | None, found: list[Member]) -> bool:
    """One more weight in a list of weights would make another network."""
    if late is None:
        return False
    kind, keys = late
    return kind != "weight" or not any(m.kind == "weight" and m.place[1:] and m.keys[:-1] == keys[:-1] for m in found)


def _take_back(member: Member) -> None:
    """Undo what came after the state was taken. A number that only the user sets, such as a dropout's p, stays."""
    owner, (name, *inner) = member.owner, member.place
    if isinstance(member.first, int | float):
        if inner or name in assigned(owner).by_methods:
            put(owner, member.place, member.first)
    elif member.first is None and inner and isinstance(holder := vars(owner)[name], list | dict):
        if inner[0] in (holder if isinstance(holder, dict) else range(len(holder))):
            del holder[inner[0]]
    elif name in assigned(owner).undeclared:
        vars(owner).pop(name, None)
    elif member.first is None:
        vars(owner)[name] = None


def _misfit(path: str, here: object, there: object) -> ValueError:
    advice = ""
    if "absent" in (here, there):
        advice = ". To load only what both have, pass strict=False"
        advice += ". If forward makes it, call the module once before loading" * (here == "absent")
    return ValueError(f"{path} is {here} in the module and {there} in the state{advice}")


class Snapshot:
    """What some modules held when each was added: values, gradients and the state of random generators."""

    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.undo: list[Callable[[], object]] = []

    def add(self, x: Any) -> None:
        x = vars(x) if isinstance(x, Owner) else x
        if isinstance(x, str | int | float) or id(x) in self.seen:
            return
        self.seen[id(x)] = x
        if isinstance(x, dict | list | set):
            self.undo.append(partial(_refill, x, copy(x)))
        elif isinstance(x, np.random.Generator):
            self.undo.append(partial(setattr, x.bit_generator, "state", x.bit_generator.state))
        elif isinstance(x, np.ndarray):
            self.undo.append(partial(_rewrite, x, x.copy()))
        elif isinstance(x, Tensor) and x.op is None:
            self.undo += partial(_rewrite, x, plain(x).copy()), partial(setattr, x, "grad", copy(x.grad))
        for part in x.values() if isinstance(x, dict) else x if isinstance(x, list | tuple) else ():
            self.add(part)


snapshots: ContextVar[tuple[Snapshot, ...]] = ContextVar("snapshots", default=())  # joined by each call


@contextmanager
def unchanged(*modules: Owner) -> Iterator[None]:
    """After this block these modules, and all that are called in it, hold what they held before."""
    snapshot = Snapshot()
    snapshot.add(modules)
    outside = snapshots.set((*snapshots.get(), snapshot))
    try:
        yield
    finally:
        snapshots.reset(outside)
        for step in snapshot.undo:
            step()


def _refill(holder: Any, before: Any) -> None:
    holder.clear()
    (holder.extend if isinstance(holder, list) else holder.update)(before)


def _rewrite(x: Any, before: Value) -> None:
    if plain(x).tobytes() == before.tobytes():  # then the graphs that use it stay valid
        return
    if isinstance(x, Tensor):
        x.data = before
    else:
        x[...] = before
