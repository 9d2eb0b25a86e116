"""What a model holds beside what it learns, and its constructor may not make again: ties, frozen weights, constants."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.nn.members import Member, members
from minigrad.nn.state import State, put, state_of

from ..errors import notice

NEW = "late/"  # begins the name of an empty array that tells how to make what the constructor does not


class Rest(NamedTuple):
    frozen: list[str]  # the tensors that training leaves alone
    shared: dict[str, str]  # for a tensor's further paths, the one that its values are saved under
    constants: dict[str, Any]  # plain arrays that have not changed, such as a random projection


def _saved(model: Any) -> list[Member]:
    """Of a built-in model: its tensors, and the numbers and strings of its constructor's that were changed by hand."""
    found = members(model, again=True)
    return [m for m in found if m.is_state() and (model.is_own or isinstance(m.value, mg.Tensor) or not m.is_new())]


def rest_of(model: Any) -> Rest:
    first = {tensor: path for path, tensor in model.named_tensors()}
    rest = Rest([path for tensor, path in first.items() if tensor.op or not tensor.requires_grad], {}, {})
    for m in _saved(model):
        if isinstance(m.value, mg.Tensor) and first.get(m.value, m.path) != m.path:
            rest.shared[m.path] = first[m.value]
        elif m.kind == "array" and m.summary == m.start:
            rest.constants[m.path] = np.asarray(m.value)
    return rest


def learned(model: Any) -> dict[str, Any]:
    """The model's state without its `Rest`."""
    rest = rest_of(model)
    left_out = {*rest.shared, *rest.constants}
    state = state_of([m for m in _saved(model) if m.path not in left_out], copy=False)
    notes = [[kind, *keys] for kind, keys in state.new.values() if model.is_own]
    return dict(state) | {NEW + json.dumps(note, default=_as_json): np.zeros(0) for note in notes}


def as_state(model: Any, arrays: dict[str, Any]) -> State:
    """What `learned` gave, made whole with what the model keeps as it is."""
    saved, constants = {m.path for m in _saved(model)}, rest_of(model).constants
    state = state_of([m for m in members(model, again=True) if m.path in constants or m.path not in saved], copy=False)
    state.update({path: values for path, values in arrays.items() if not path.startswith(NEW)})
    for kind, *keys in (json.loads(name.removeprefix(NEW)) for name in arrays if name.startswith(NEW)):
        state.new[".".join(map(str, keys))] = kind, _as_key(keys)
    return state


def _as_json(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else str(key)


def _as_key(key: Any) -> Any:
    return tuple(map(_as_key, key)) if isinstance(key, list) else key


def restore(model: mg.nn.Module, rest: Rest, saved: Collection[str], given: bool = False) -> None:
    """Make a new model as the old one was, but for what it learned, whose paths are `saved`.

    If the user has `given` it arrays of their own, those stand.
    """
    places = {m.path: m for m in members(model, object, again=True)}
    for path, first in rest.shared.items():
        if first in places and path in places:
            put(model, places[path].keys, places[first].value)
    for path, values in rest.constants.items():
        m = places.get(path, Member((path,), None, model, (path,)))
        if m.kind == "array" and not np.array_equal(m.value, values, equal_nan=True):
            if given or m.value.shape != values.shape:
                notice(f"{path} is not as it was when the model was saved. The model has the new values.")
            else:
                _begin_with(m._replace(value=values if values.ndim else values[()]))
        elif m.value is None and path.isidentifier():  # the constructor left it to be filled in
            _begin_with(m._replace(value=values))
    for path, tensor in model.named_tensors():
        if tensor.op is None and (path in rest.frozen or path in saved):
            tensor.requires_grad = path not in rest.frozen


def _begin_with(m: Member) -> None:
    """Put a value in its place, as if the constructor had made it."""
    put(m.owner, m.place, m.value)
    m.owner._notes.start[m.place] = m.summary
