"""A module is an object that owns parameters. What it trains and saves follows from what it holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import isfunction
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..core import GraphError, Tensor, Value, ancestors
from ..core.tensor import clock
from ..modes import call_in_group, current
from ..spellings import check_keywords
from .members import Member, ModuleType, Notes, members
from .snapshots import join_snapshots
from .state import State, load, state_of


class Module(metaclass=ModuleType):
    """Subclass it, keep tensors and other modules in attributes, lists or dicts, and write `forward`."""

    training = True
    _notes: Notes
    _unsearched = frozenset({"training", "_notes"})

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        join_snapshots(self)
        return call_in_group(self, *args, **kwargs)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        found = list(members(self, Tensor))
        _check_none_lost(found)
        return [(member.path, member.value) for member in _noted_weights(found)]

    def parameters(self) -> list[Tensor]:
        """The weights: each leaf that is tracked, or was until it was frozen. One that is shared appears once."""
        return [p for _, p in self.named_parameters()]

    def named_tensors(self) -> list[tuple[str, Tensor]]:
        """The parameters, and the tensors that are never trained, such as running statistics."""
        return [(m.path, m.value) for m in members(self, Tensor) if m.is_state()]

    def modules(self) -> list[Module]:
        """This module and every module within."""
        return [self, *(member.value for member in members(self, Module))]

    def zero_grad(self) -> None:
        for member in members(self, Tensor):
            if member.value.op is None:
                member.value.grad = None

    def state_dict(self, *, copy: bool = True) -> State:
        """The values of all tensors and arrays, and of plain numbers and strings that have changed, by path."""
        found = list(members(self, again=True))
        _check_none_lost(found)
        # As in PyTorch, a built-in layer's settings, such as a dropout's p, are left out.
        return state_of([m for m in found if isinstance(m.value, Tensor | np.ndarray) or not _is_ours(m.owner)], copy)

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

    # The rest keeps the notes by which members.py tells weights, state and kept activations apart.

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        check_keywords(cls, kwargs)
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        module = super().__new__(cls)
        vars(module)["_notes"] = Notes()  # here, so that a subclass need not call super().__init__()
        return module

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in ("forward", "__call__"):
            if isfunction(method := vars(cls).get(name)) and not cls.__module__.startswith("minigrad."):
                setattr(cls, name, _counted(method))

    def __setattr__(self, name: str, value: Any) -> None:
        notes, held = self._notes, vars(self).get(name)
        if (name,) in notes.weights and isinstance(held, Tensor) and _is_update(self, name, value):
            if notes.replaced is None or not isinstance(value, Tensor):
                held.data = value  # it stays the same tensor, so optimisers keep their hold on it
                return
            notes.replaced[name] = held  # filled after the call, since it may be a state h whose values are collected
        if value is not held:
            notes.weights.discard((name,))
            notes.remade.discard((name,))
        if notes.running:
            if notes.assigned_in.get(name, notes.call) != notes.call and _is_new_leaf(self, value):
                notes.remade.add((name,))
            notes.assigned_in[name] = notes.call
        super().__setattr__(name, value)
        _noted_weights(members(self, Tensor, only=name))

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            """Python comes here for an attribute that is missing, as in `if not hasattr(self, "mean")`."""
            if name != "_notes":
                self._notes.looked_for.add(name)
            return object.__getattribute__(self, name)  # raises the usual error


def _is_ours(module: Module) -> bool:
    return type(module).__module__.startswith("minigrad.")


def _counted(forward: Callable[..., Any]) -> Callable[..., Any]:
    """The same method, but the module knows while it runs."""

    @wraps(forward)
    def counted(module: Module, /, *args: Any, **kwargs: Any) -> Any:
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

    return counted


def _is_new_leaf(module: Module, x: Any) -> bool:
    if not (isinstance(x, Tensor) and x.op is None and x.requires_grad):
        return False
    return x.born > module._notes.call or all(m.value is not x for m in members(module, Tensor))


def _is_update(module: Module, name: str, value: Any) -> bool:
    """Whether this, assigned to a weight, is new numbers for it, as `W * 0.1` under no_grad is."""
    weight, notes = vars(module)[name], module._notes
    if not weight.requires_grad:
        return isinstance(value, np.ndarray | float | list) and np.shape(value) == weight.shape
    if not isinstance(value, Tensor):
        return not isinstance(value, Module | None)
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


def _noted_weights(found: Iterable[Member]) -> list[Member]:
    """The weights among these. Each takes its path as its name, unless it has been given another."""
    weights = [member for member in found if member.kind == "weight"]
    for member in weights:
        member.owner._notes.weights.add(member.place)
        if member.value.name is None or member.path.endswith(f".{member.value.name}"):
            member.value.name = member.path
    return weights


def _check_none_lost(found: list[Member]) -> None:
    """Refuse a weight that was written as `0.01 * Tensor(values)`, which holds the product and not the leaf."""
    held = {member.value for member in found if member.kind == "weight"}
    for member in found:
        if member.kind != "result" or member.place[0] in member.owner._notes.assigned_in:
            continue
        if member.start.kind not in ("weight", "result") and not _is_ours(member.owner):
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
