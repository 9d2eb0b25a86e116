"""What a module holds in its attributes, lists and dicts, and which of that is its state.

The state is what a new module would need to be like this one: the weights, the other tensors and arrays, and the
numbers and strings that are no longer as the constructor left them. An activation that forward keeps is left out.
"""

import inspect
import zlib
from abc import ABCMeta
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ..core import Tensor

Keys = tuple[Any, ...]  # the way to a value, such as ("layers", 0, "weight")
HOLDER = (list, tuple, dict, deque)
ARRAY = np.ndarray | np.number | np.bool_
DATA = Tensor | ARRAY | int | float | str  # what a state can hold


class Summary(NamedTuple):
    """Enough of a value to tell later whether it has changed, without keeping a copy of its numbers."""

    kind: str
    shape: tuple[int, ...] = ()
    value: Any = None


@dataclass
class Notes:
    """What a module knows about its own attributes. A place is the way to a value from that module."""

    start: dict[Keys, Summary] = field(default_factory=dict)  # what the constructor left in each place
    weights: set[Keys] = field(default_factory=set)  # the places of its weights, so that a frozen one is still known
    looked_for: set[str] = field(default_factory=set)  # attributes that it asked for before it had them
    assigned_in: dict[str, int] = field(default_factory=dict)  # the last call of forward that assigned each attribute
    remade: set[Keys] = field(default_factory=set)  # where one call after another put a new leaf, which is no weight
    call: int = 0  # when the latest call began, on the clock by which tensors are born
    running: bool = False
    replaced: dict[str, Tensor] | None = None  # during a call under no_grad, the weights that it has assigned to


class ModuleType(ABCMeta):
    """The type of a module's class. It notes what the constructor made, since a new module will have that too."""

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        module._notes.start = summaries(module)
        return module

    @property
    def __signature__(cls) -> inspect.Signature:
        """So that help() shows the constructor's arguments, and not those of `__call__`."""
        return inspect.signature(MethodType(inspect.getattr_static(cls, "__init__"), cls))


def is_module(x: Any) -> bool:
    return isinstance(type(x), ModuleType)


def is_built_in(module: Any) -> bool:
    return type(module).__module__.startswith("minigrad.")


class Member(NamedTuple):
    keys: Keys
    value: Any
    owner: Any  # the nearest module around it
    place: Keys  # the end of `keys`, from that module on

    @property
    def path(self) -> str:
        return ".".join(map(str, self.keys))

    @property
    def kind(self) -> str:
        """A tracked tensor is a "weight" if it is a leaf, and else a "result". An untracked one is a "tensor"."""
        x = self.value
        if isinstance(x, Tensor):
            if x.op is not None or self.place in self.owner._notes.remade:
                return "result" if x.requires_grad else "tensor"
            return "weight" if x.requires_grad or self.place in self.owner._notes.weights else "tensor"
        if isinstance(x, ARRAY):
            return "array" if x.dtype.kind in "biuf" else "other"
        return "number" if isinstance(x, int | float) else "text" if isinstance(x, str) else "other"

    @property
    def summary(self) -> Summary:
        x = self.value
        if isinstance(x, Tensor | ARRAY):
            return Summary(self.kind, x.shape, zlib.crc32(x.tobytes()) if self.kind == "array" else None)
        return Summary(self.kind, (), () if isinstance(x, HOLDER) else x)

    @property
    def start(self) -> Summary:
        """What the constructor left in this place."""
        return self.owner._notes.start.get(self.place) or Summary("absent")

    def is_state(self) -> bool:
        """Whether a new module would need it to be like this one."""
        kind, notes, name = self.kind, self.owner._notes, self.place[0]
        if kind in ("weight", "other"):
            return kind == "weight"
        if not ((name,) in notes.start or name in notes.looked_for or hasattr(type(self.owner), name)):
            # An attribute such as self.out. If forward has just assigned it, the next call will do so again.
            return kind not in ("result", "text") and notes.assigned_in.get(name) != notes.call
        if kind == "text" and self.start.kind == "absent":  # a name in a list, say
            return False
        return self.summary != self.start if kind in ("number", "text") else self.start.kind != "result"

    def is_new(self) -> bool:
        """Whether the constructor put nothing here, or something of another kind or shape."""
        return (self.kind, np.shape(self.value)) != (self.start.kind, self.start.shape)


def members(module: Any, wanted: Any = DATA, *, again: bool = False, only: str | None = None) -> Iterator[Member]:
    """The values of the `wanted` types that a module holds, at any depth; or `only` those in one attribute.

    Each comes once. With `again`, one that is shared comes for every place that holds it.
    """
    seen = {id(module)}

    def within(holder: Any, keys: Keys, owner: Any, place: Keys) -> Iterator[Member]:
        if is_module(holder):
            owner, holder, place = holder, vars(holder), ()
        for key, x in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if id(x) in seen or (not place and key in owner._unsearched) or (only and not keys and key != only):
                continue
            if isinstance(x, wanted):
                yield Member((*keys, key), x, owner, (*place, key))
            is_holder = isinstance(x, HOLDER) or is_module(x)
            if is_holder or isinstance(x, Tensor | np.ndarray):
                seen.add(id(x))
                if is_holder:
                    yield from within(x, (*keys, key), owner, (*place, key))
                if again:
                    seen.remove(id(x))

    return within(module, (), module, ())


def summaries(module: Any) -> dict[Keys, Summary]:
    """Of all that a module holds itself, rather than through a module within."""
    return {m.place: m.summary for m in members(module, object, again=True) if m.owner is module}
