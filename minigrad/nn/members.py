"""Finding what a module holds, and telling its state from what it merely keeps for a while.

- A parameter is state, and so is any other tensor that the constructor or the user put there.
- A plain array is state once it has changed, as a running mean does. Until then the constructor can make it again.
- What a method puts in a new attribute, as in `self.out = ...`, is scratch: a new module has no place for it.
"""

import inspect
import traceback
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core import Tensor, Value, plain

SCRATCH = -1
PLAIN = np.ndarray | np.floating


class Owner:
    """The part of a module that notes how each attribute began: SCRATCH, or a checksum of its untrained values."""

    def __setattr__(self, name: str, value: Any) -> None:
        held, starts = vars(self).get(name), vars(self).setdefault("_starts", {})
        resized = isinstance(held, Tensor | PLAIN) and held.ndim and held.size != getattr(value, "size", held.size)
        empty = held is None or (isinstance(held, list | tuple | dict) and not held)
        if empty or (resized and not is_parameter(held)):
            scratch = _set_by_running_module() and not any(is_parameter(m.value) for m in members([value]))
            starts[name] = SCRATCH if scratch else _checksum(value)
        super().__setattr__(name, value)

    def _note_logs(self) -> None:
        """A list or dict that is empty when training starts is a log: what a method adds to it is scratch."""
        for name, x in vars(self).items():
            if isinstance(x, list | dict) and not x:
                vars(self).get("_starts", {})[name] = SCRATCH


class Member(NamedTuple):
    path: str  # such as layers.0.weight
    value: Any
    holder: Any  # the list or dict that it is in, which may be a module's vars()
    key: Any  # holder[key] is value
    owner: Any  # the nearest module around it
    attribute: Any  # which of that module's attributes leads to it

    @property
    def start(self) -> int:
        return int(vars(self.owner).get("_starts", {}).get(self.attribute, 0))

    def is_state(self) -> bool:
        if is_parameter(self.value):
            return True
        if isinstance(self.value, Tensor):  # a running mean stays state even if it was not detached
            return self.start > 0 if self.value.requires_grad else self.start != SCRATCH
        return isinstance(self.value, PLAIN) and _is_numeric(self.value) and self.has_changed()

    def has_changed(self) -> bool:
        return 0 < self.start != _checksum(getattr(self.owner, self.attribute))

    def put(self, values: Value) -> None:
        if isinstance(self.holder, tuple):
            self.value[...] = values
        else:
            self.holder[self.key] = values

    def begin_with(self, values: Value) -> None:
        """As if the constructor had put them there."""
        self.put(values)
        vars(self.owner)["_starts"][self.attribute] = _checksum(getattr(self.owner, self.attribute))

    def sources(self) -> set[Tensor]:
        """The tracked leaves behind an attribute that began as `Tensor(a) * 0.01` or the like."""
        if not isinstance(self.value, Tensor) or not self.value.op or not self.value.requires_grad or self.start:
            return set()
        leaves, seen, waiting = set(), set(), [self.value]
        while waiting:
            if (x := waiting.pop()).requires_grad and x not in seen:
                seen.add(x)
                waiting += x.inputs
                if not x.op:
                    leaves.add(x)
                if len(leaves) > 1 and any(leaf.name for leaf in leaves):  # another module's output, kept here
                    return set()
        return leaves


def is_parameter(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad and x.op is None


def members(holder: Any, *, again: bool = False) -> Iterator[Member]:
    """The modules, tensors and arrays within a module, list or dict, and the modules' plain numbers.

    Each comes once; but with `again`, a shared tensor or array comes for every place that holds it.
    """
    seen = {id(holder)}

    def within(holder: Any, prefix: str, owner: Any, attribute: Any) -> Iterator[Member]:
        if is_module := isinstance(holder, Owner):
            owner, holder = holder, vars(holder)
        for key, x in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if is_module and type(x) in (int, float):
                yield Member(f"{prefix}{key}", x, holder, key, owner, key)
            elif isinstance(x, _SEARCHED) and (id(x) not in seen or (again and isinstance(x, Tensor | PLAIN))):
                seen.add(id(x))
                name = key if is_module else attribute
                if not isinstance(x, list | tuple | dict):
                    yield Member(f"{prefix}{key}", x, holder, key, owner, name)
                if isinstance(x, Owner | list | tuple | dict):
                    yield from within(x, f"{prefix}{key}.", owner, name)

    return within(holder, "", None, "")


_SEARCHED = (Owner, Tensor, np.ndarray, np.floating, list, tuple, dict)


def _is_numeric(x: Value) -> bool:
    return x.dtype.kind in "biuf"


def _checksum(value: Any) -> int:
    """Above 0 if there are untracked numbers in this attribute, modules aside."""
    if type(value) in (int, float):
        return 1 + zlib.crc32(repr(value).encode())
    found = [member.value for member in members([value]) if member.owner is None]
    arrays = [plain(x) for x in found if isinstance(x, Tensor | PLAIN) and not getattr(x, "requires_grad", False)]
    return sum(1 + zlib.crc32(x.tobytes()) for x in arrays if _is_numeric(x))


def _set_by_running_module() -> bool:
    """Whether the assignment under way comes from a module's method, and not from a constructor or from outside."""
    methods = set()
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None  # self, by whatever name
        if isinstance(first, Owner) and hasattr(type(first), code.co_name):
            methods.add(code.co_name)
    return bool(methods - {"__setattr__"}) and not methods & {"__init__", "__post_init__"}
