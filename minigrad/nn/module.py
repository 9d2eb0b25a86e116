"""A module is an object that owns parameters. What it trains and saves follows from what it holds."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import isfunction
from typing import TYPE_CHECKING, Any, Self

from ..core import Tensor, Value
from ..modes import call_in_group
from ..spellings import check_keywords
from .members import ARRAY, ModuleType, Notes, is_built_in, members
from .snapshots import join_snapshots
from .state import State, load, state_of
from .weights import assign, check_none_lost, note_weights, noting_calls


class Module(metaclass=ModuleType):
    """Subclass it, keep tensors and other modules in attributes, lists or dicts, and write `forward`.

    What it holds is named by its path, such as layers.0.weight. `parameters()` has the weights, which are the tracked
    leaves. Assigning plain numbers to one fills it in place, and optimisers skip one frozen by requires_grad = False.
    `state_dict()` also has the other tensors and arrays, such as a running mean, and the numbers and strings that have
    changed. It leaves out an attribute that only `forward` makes, anew at each call.
    """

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
        check_none_lost(found)
        return [(member.path, member.value) for member in note_weights(found)]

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
        check_none_lost(found)
        # As in PyTorch, a built-in layer's settings, such as a dropout's p, are left out.
        return state_of((m for m in found if isinstance(m.value, Tensor | ARRAY) or not is_built_in(m.owner)), copy)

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
                setattr(cls, name, noting_calls(method))

    def __setattr__(self, name: str, value: Any) -> None:
        assign(self, name, value)

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            """Python comes here for an attribute that is missing, as in `if not hasattr(self, "mean")`."""
            if name != "_notes":
                self._notes.looked_for.add(name)
            return object.__getattribute__(self, name)  # raises the usual error
