"""Finding what a module holds: the modules, tensors, arrays and numbers in its attributes, lists and dicts."""

import dis
import inspect
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ..core import Tensor
from ..spellings import check_keywords

Keys = tuple[Any, ...]
NUMBER = int | float | np.number | np.bool_


class Owner:
    """The part of a module that remembers how its attributes began."""

    _unsearched = frozenset({"training", "_began_with", "_weight_places"})
    _began_with: dict[str, dict[Keys, Any]]  # for each attribute, an outline of each value that it was first given
    _weight_places: set[Keys]  # the places that have held a tracked leaf. A weight that is frozen is still a weight

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        check_keywords(cls, kwargs)
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        module = super().__new__(cls)  # here, so that a subclass need not call super().__init__()
        vars(module).update(_began_with={}, _weight_places=set())
        return module


class Member(NamedTuple):
    keys: Keys  # the way to it, such as ("layers", 0, "weight")
    value: Any
    owner: Any  # the nearest module around it
    place: Keys  # the way to it from that module

    @property
    def path(self) -> str:
        return ".".join(map(str, self.keys))

    @property
    def kind(self) -> str:
        x = self.value
        if isinstance(x, Tensor):
            return (
                "weight" if x.op is None and (x.requires_grad or self.place in self.owner._weight_places) else "tensor"
            )
        return "module" if isinstance(x, Owner) else "array" if isinstance(x, np.ndarray | np.generic) else "number"

    @property
    def first(self) -> Any:
        """The outline of what this place began with; None if it began empty."""
        return self.owner._began_with.get(self.place[0], {}).get(self.place)

    def is_state(self) -> bool:
        """Whether a new module would need it to be like this one."""
        if self.kind in ("weight", "module"):
            return self.kind == "weight"
        if self.place[0] in assigned(self.owner).by_forward_alone or self.first == "computed":
            return False
        if self.kind == "number":
            return self.has_changed()
        return self.value.dtype.kind in "biuf" and not (self.first == "weight" and self.value.op)

    def has_changed(self) -> bool:
        return bool(outline(self.value) != self.first)

    def is_late(self) -> bool:
        """Whether a new module may have nothing in this place, or something of another shape."""
        if self.first is None or self.place[0] in assigned(self.owner).undeclared:
            return True
        first_shape = self.first[0] if isinstance(self.first, tuple) else ()
        return self.kind != "weight" and np.shape(self.value) != first_shape


def outline(x: Any) -> Any:
    """Enough of a value to tell later whether it has changed, without keeping a copy."""
    if isinstance(x, Tensor):
        return (x.shape, None) if not x.requires_grad else "computed" if x.op else "weight"
    return (x.shape, zlib.crc32(x.tobytes())) if isinstance(x, np.ndarray | np.generic) else x


def members(module: Any, *, again: bool = False, numbers: bool = False, only: str | None = None) -> Iterator[Member]:
    """What a module holds, at any depth; or `only` what one attribute holds.

    Each thing comes once. With `again`, one that is shared comes for every place that holds it.
    """
    wanted = Owner | Tensor | np.ndarray | (NUMBER if numbers else np.ndarray)
    seen = {id(module)}

    def within(holder: Any, keys: Keys, owner: Any, place: Keys) -> Iterator[Member]:
        if isinstance(holder, Owner):
            owner, holder, place = holder, vars(holder), ()
        for key, x in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if id(x) in seen or (not place and key in owner._unsearched) or (only and not keys and key != only):
                continue
            is_holder = isinstance(x, Owner | list | tuple | dict)
            if isinstance(x, wanted):
                yield Member((*keys, key), x, owner, (*place, key))
            if is_holder or isinstance(x, Tensor | np.ndarray):
                seen.add(id(x))
                if is_holder:
                    yield from within(x, (*keys, key), owner, (*place, key))
                if again:
                    seen.remove(id(x))

    return within(module, (), module, ())


class Assigned(NamedTuple):
    """The attributes that a class's code assigns, as in `self.out = ...`."""

    by_forward: frozenset[str]
    by_methods: frozenset[str]  # any but __init__
    undeclared: frozenset[str]  # those of them that __init__ does not assign
    by_forward_alone: frozenset[str]  # nothing can read these before `forward` has made them, so they are no state


def assigned(module: Any) -> Assigned:
    return _assigned_in(module.__class__)


@lru_cache(maxsize=256)
def _assigned_in(cls: type) -> Assigned:
    stored: dict[str, set[str]] = {"__init__": set(), "forward": set(), "other": set()}
    has_default = set(dir(cls))
    for name, method in (item for parent in cls.__mro__ for item in vars(parent).items()):
        if inspect.isfunction(method):
            code = inspect.unwrap(method).__code__
            names = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"}
            stored[name if name in stored else "other"] |= names
            if name != "__init__":  # hasattr(self, "mean") and its kin
                has_default |= {constant for constant in code.co_consts if isinstance(constant, str)}
    by_methods = frozenset(stored["forward"] | stored["other"])
    undeclared = by_methods - stored["__init__"]
    return Assigned(frozenset(stored["forward"]), by_methods, undeclared, undeclared - stored["other"] - has_default)
