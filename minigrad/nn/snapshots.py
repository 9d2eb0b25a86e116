"""Putting modules back as they were, after a block that was only to look at them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import partial
from random import Random, SystemRandom
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core import Tensor, Value, plain
from .members import HOLDER, Notes, is_module


class Snapshot:
    """What some modules held when each was added: values, gradients and the state of random generators."""

    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.files: set[str] = set()  # of the modules' classes; a helper class from the same file is covered too
        self.undo: list[Callable[[], object]] = []

    def add(self, x: Any) -> None:
        if is_module(x):
            self.files.add(type(x).__module__)
        if isinstance(x, SimpleNamespace | Notes) or (type(x).__module__ in self.files and not isinstance(x, HOLDER)):
            x = getattr(x, "__dict__", x)
        if isinstance(x, str | int | float) or id(x) in self.seen:
            return
        self.seen[id(x)] = x
        if restore := restorer(x):
            self.undo.append(restore)
        elif isinstance(x, Tensor) and x.op is None:
            self.undo += partial(_rewrite, x, plain(x).copy()), partial(setattr, x, "grad", copy(x.grad))
        for part in x.values() if isinstance(x, dict) else x if isinstance(x, HOLDER) else ():
            self.add(part)


snapshots: ContextVar[tuple[Snapshot, ...]] = ContextVar("snapshots", default=())  # of the open `unchanged` blocks


def join_snapshots(module: Any) -> None:
    for snapshot in snapshots.get():
        snapshot.add(module)


@contextmanager
def unchanged(*modules: Any) -> Iterator[None]:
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


def restorer(x: Any) -> Callable[[], object] | None:
    """A function that puts an array, a container or a random generator back as it is now."""
    if isinstance(x, np.ndarray):
        return partial(_rewrite, x, x.copy())
    if isinstance(x, dict | list | set | deque):
        return partial(_refill, x, dict(x) if isinstance(x, dict) else list(x))
    if isinstance(x, np.random.Generator):
        return partial(setattr, x.bit_generator, "state", x.bit_generator.state)
    if isinstance(x, np.random.RandomState):
        return partial(x.set_state, x.get_state(legacy=False))
    if isinstance(x, Random) and not isinstance(x, SystemRandom):  # which has no state
        return partial(x.setstate, x.getstate())
    return None


def _refill(holder: Any, before: Any) -> None:
    if isinstance(holder, dict):  # it may be a Python module's globals, which are better never empty
        for key in holder.keys() - before.keys():
            del holder[key]
    if not isinstance(holder, dict) or list(holder) != list(before):
        holder.clear()
    if isinstance(holder, dict):
        for key, value in before.items():  # a Counter's `update` would add
            holder[key] = value
    else:
        (holder.update if isinstance(holder, set) else holder.extend)(before)


def _rewrite(x: Any, before: Value) -> None:
    if plain(x).tobytes() == before.tobytes():  # then the graphs that use it stay valid
        return
    if isinstance(x, Tensor):
        x.data = before
    elif x.flags.writeable:  # a read-only view follows its base
        x[...] = before
