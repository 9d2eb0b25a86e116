"""A module is an object that owns parameters. What it trains and saves follows from what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from ..core import Tensor, Value, ancestors, plain
from ..modes import call_in_group, current
from .members import Member, Owner, assigned, members, outline
from .state import State, load, snapshots


class Module(Owner):
    """Subclass it, keep tensors and other modules in attributes, lists or dicts, and write `forward`."""

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for snapshot in snapshots.get():
            snapshot.add(self)
        return call_in_group(self, *args, **kwargs)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        found = list(members(self))
        _check_none_lost(found)
        return [(member.path, member.value) for member in _noted_weights(found)]

    def parameters(self) -> list[Tensor]:
        """The weights: each leaf that is tracked, or was until it was frozen. One that is shared appears once."""
        return [p for _, p in self.named_parameters()]

    def named_tensors(self) -> list[tuple[str, Tensor]]:
        """The parameters, and the tensors that are never trained, such as running statistics."""
        return [(m.path, m.value) for m in members(self) if isinstance(m.value, Tensor) and m.is_state()]

    def modules(self) -> list[Module]:
        """This module and every module within."""
        return [self, *(member.value for member in members(self) if isinstance(member.value, Module))]

    def zero_grad(self) -> None:
        for member in members(self):
            if isinstance(member.value, Tensor) and member.value.op is None:
                member.value.grad = None

    def state_dict(self, *, copy: bool = True) -> State:
        """The values of all tensors and arrays, and of plain numbers that have changed, by path."""
        found = list(members(self, again=True, numbers=True))
        _check_none_lost(found)
        found = [member for member in found if member.is_state()]
        state = State({member.path: np.array(plain(member.value), copy=copy or None) for member in found})
        state.late = {member.path: (member.kind, member.keys) for member in found if member.is_late()}
        return state

    def load_state_dict(self, state: Mapping[str, Value], strict: bool = True) -> None:
        """Set every value, or none if anything does not fit. Unless `strict`, skip the paths that one side lacks."""
        load(self, state, strict)

    def train(self, mode: bool = True) -> Self:
        """Switch on dropout and batch statistics, here and in every module within."""
        for module in self.modules():
            vars(module)["training"] = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def __setattr__(self, name: str, value: Any) -> None:
        held = vars(self).get(name)
        if (name,) in self._weight_places and isinstance(value, Tensor) and self._made_by_forward(name):
            self._weight_places.remove((name,))  # it was no weight, but the start of a state, such as h₀
        if isinstance(held, Tensor) and held.op is None and (name,) in self._weight_places:
            if _is_update(held, value):
                held.data = value  # it stays the same tensor, so optimisers keep their hold on it
                return
            untracked_result = isinstance(value, Tensor) and value.op and not value.requires_grad
            if held.requires_grad and untracked_result and name not in assigned(self).by_methods:
                raise ValueError(
                    f"this would leave {name} untracked, so that it is never trained. To change its values write "
                    f"{name}.data = ...; to freeze it, {name}.requires_grad = False."
                )
        super().__setattr__(name, value)
        if name not in self._began_with:
            own = [m for m in members(self, again=True, numbers=True, only=name) if m.owner is self]
            self._began_with[name] = {m.place: outline(m.value) for m in own if m.kind != "module"}
        _noted_weights(members(self, only=name))

    def _made_by_forward(self, name: str) -> bool:
        return name in assigned(self).by_forward and (
            name in assigned(self).undeclared or not self._began_with.get(name)
        )


def _is_update(weight: Tensor, value: Any) -> bool:
    """Whether this, assigned to a weight, is new numbers for it, as `W * 0.1` under no_grad is."""
    if not weight.requires_grad:
        return isinstance(value, np.ndarray | float | list) and np.shape(value) == weight.shape
    if isinstance(value, Tensor):
        return not value.requires_grad and not current().recording
    return not isinstance(value, Module | None)


def _noted_weights(found: Iterable[Member]) -> list[Member]:
    """The weights among these. Each takes its path as its name, unless it has been given another."""
    weights = [member for member in found if member.kind == "weight"]
    for member in weights:
        member.owner._weight_places.add(member.place)
        if member.value.name is None or member.path.endswith(f".{member.value.name}"):
            member.value.name = member.path
    return weights


def _check_none_lost(found: list[Member]) -> None:
    """Refuse a weight that was written as `0.01 * Tensor(values)`, which holds the product and not the leaf."""
    held = {member.value for member in found if member.kind == "weight"}
    for member in found:
        x = member.value
        if not (isinstance(x, Tensor) and x.op and x.requires_grad) or (x.group and x.group.module is not None):
            continue
        kept_by_method = member.place[0] in assigned(member.owner).by_methods
        if kept_by_method or member.first not in (None, "weight", "computed"):  # such as a running mean
            continue
        behind = ancestors(x)
        if held.isdisjoint(behind) and not any(node.group and node.group.module is not None for node in behind):
            raise ValueError(
                f"{member.path} was computed by {x.op.name} from a tensor that the module does not hold, "
                "so it would never be trained. Do the arithmetic first: Tensor(0.01 * values), not "
                f"0.01 * Tensor(values). To change a parameter, change its values: {member.path}.data *= 0.1"
            )
