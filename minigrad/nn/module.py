"""A module is an object that owns parameters."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from ..core import Tensor, Value, plain
from ..modes import call_in_group, current
from .members import SCRATCH, Member, Owner, is_parameter, members


class Module(Owner):
    """Subclass it, keep tensors and other modules in attributes, lists or dicts, and write `forward`."""

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    __call__ = call_in_group

    def __setattr__(self, name: str, value: Any) -> None:
        held: Any = vars(self).get(name)
        if (is_parameter(held) and _is_update(value)) or _refills_frozen(self, name, value):
            held.data = value  # it stays the same tensor, so optimisers keep their hold on it
            return
        if is_parameter(held) and isinstance(value, Tensor) and value.op and not value.requires_grad:
            warnings.warn(
                f"{name} is now untracked, and will not be trained. To change its values write {name}.data = ...; "
                f"to freeze it, {name}.requires_grad = False.",
                stacklevel=2,
            )
        super().__setattr__(name, value)
        _name_by_path(members({name: value}))

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        found = list(members(self))
        for module in [self, *(member.value for member in found if isinstance(member.value, Module))]:
            module._note_logs()
        _name_by_path(found)
        _check_none_lost(found)
        return [(member.path, member.value) for member in found if is_parameter(member.value)]

    def parameters(self) -> list[Tensor]:
        """The tracked leaves. One that is shared appears once."""
        return [p for _, p in self.named_parameters()]

    def named_tensors(self) -> list[tuple[str, Tensor]]:
        """The parameters, the frozen weights and the running statistics."""
        return [(m.path, m.value) for m in members(self) if isinstance(m.value, Tensor) and m.is_state()]

    def modules(self) -> list[Module]:
        """This module and every module within."""
        return [self, *(member.value for member in members(self) if isinstance(member.value, Module))]

    def zero_grad(self) -> None:
        for member in members(self):
            if isinstance(member.value, Tensor) and member.value.op is None:
                member.value.grad = None

    def state_dict(self, *, copy: bool = True) -> dict[str, Value]:
        """The values of all tensors, trained or not, by path; and of plain arrays that have changed."""
        found = list(members(self))
        _check_none_lost(found)
        return {member.path: np.array(plain(member.value), copy=copy or None) for member in found if member.is_state()}

    def load_state_dict(self, state: Mapping[str, Value], strict: bool = True) -> None:
        """Set every value, or none if anything does not fit. Unless `strict`, skip the paths that one side lacks."""
        ours = {member.path: member for member in members(self) if not isinstance(member.value, Module)}
        needed = {path for path, member in ours.items() if is_parameter(member.value)}
        paths = needed | state.keys() if strict else ours.keys() & state.keys()
        for path in sorted(paths):
            here = np.shape(ours[path].value) if path in ours else "absent"
            there = np.shape(state[path]) if path in state else "absent"
            may_differ = path in ours and path not in needed and (ours[path].start == SCRATCH or _can_grow(here, there))
            if here != there and not may_differ:
                raise ValueError(f"{path} is {here} in the module and {there} in the state")
            if np.asarray(plain(state[path])).dtype.kind not in "biuf":
                raise TypeError(f"{path} must be real numbers in the state")
        for path in paths:
            _load(ours[path], plain(state[path]))
        if strict and (left := [path for path, member in ours.items() if path not in state and member.is_state()]):
            warnings.warn(f"The state has no {', '.join(left)}: the module keeps its own values there.", stacklevel=2)

    def train(self, mode: bool = True) -> Self:
        """Switch on dropout and batch statistics, here and in every module within."""
        for module in self.modules():
            vars(module)["training"] = mode
            module._note_logs()
        return self

    def eval(self) -> Self:
        return self.train(False)


def _is_update(value: Any) -> bool:
    """Whether this, assigned to a parameter, is new numbers for it, as `W * 0.1` under no_grad is."""
    if isinstance(value, Tensor):
        return not value.requires_grad and not current().recording
    return not isinstance(value, Module | None)


def _refills_frozen(module: Module, name: str, value: Any) -> bool:
    """Whether this is new numbers for a weight that began as a parameter, and was frozen later."""
    held, start = vars(module).get(name), vars(module).get("_starts", {}).get(name)
    if not isinstance(held, Tensor) or held.op or start != 0:
        return False
    return isinstance(value, np.ndarray | float) and np.shape(value) == held.shape


def _name_by_path(found: Iterable[Member]) -> None:
    """Each parameter takes its path as its name, unless it has been given another."""
    for path, p, *_ in found:
        if is_parameter(p) and (p.name is None or path.endswith(f".{p.name}")):
            p.name = path


def _check_none_lost(found: list[Member]) -> None:
    for member in found:
        if (leaves := member.sources()) and leaves.isdisjoint(m.value for m in found if is_parameter(m.value)):
            raise ValueError(
                f"{member.path} was computed by {member.value.op.name} from a tensor that the module does not hold, "
                "so it would never be trained. Do the arithmetic first: Tensor(0.01 * values), not "
                f"0.01 * Tensor(values). To change a parameter, change its values: {member.path}.data *= 0.1"
            )


def _can_grow(here: Any, there: Any) -> bool:
    """A running mean may start as a number or with shape (n,), and have shape (1, n) after its first update."""
    return here == () or [n for n in here if n != 1] == [n for n in there if n != 1]


def _load(member: Member, values: Value) -> None:
    old = member.value
    if isinstance(old, Tensor) and old.op is None and old.shape == np.shape(values):
        old.data = values
    elif isinstance(old, Tensor):
        member.holder[member.key] = Tensor(values, requires_grad=False, dtype=old.dtype)
    else:
        member.put(np.array(values))
