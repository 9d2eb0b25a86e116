"""What a model holds beside what it learns, and its constructor may not make again: ties, frozen weights, constants."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.nn.members import Member, members, outline
from minigrad.nn.state import State, put

from ..errors import notice

LATE = "late/"  # begins the name of an empty array that tells how to make what a new model lacks


class Rest(NamedTuple):
    frozen: list[str]  # the tensors that training leaves alone
    shared: dict[str, str]  # for a tensor's further paths, the one that its values are saved under
    constants: dict[str, Any]  # plain arrays that have not changed, such as a random projection


def rest_of(model: mg.nn.Module, constants: bool) -> Rest:
    first = {tensor: path for path, tensor in model.named_tensors()}
    rest = Rest([path for tensor, path in first.items() if tensor.op or not tensor.requires_grad], {}, {})
    for member in members(model, again=True, numbers=True):
        path, x = member.path, member.value
        if isinstance(x, mg.Tensor) and first.get(x, path) != path and member.is_state():
            rest.shared[path] = first[x]
        elif constants and _is_constant(member):
            rest.constants[path] = np.asarray(x)
    return rest


def _is_constant(member: Member) -> bool:
    return member.kind == "array" and member.is_state() and not (member.is_late() or member.has_changed())


def learned(model: mg.nn.Module, own: bool) -> dict[str, Any]:
    """The model's state without its `Rest`. A built-in model learns nothing but tensors."""
    state = model.state_dict(copy=False)
    if not own:
        return {path: state[path] for path, _ in model.named_tensors()}
    rest = rest_of(model, constants=True)
    arrays = {path: values for path, values in state.items() if path not in rest.shared and path not in rest.constants}
    notes = [[kind, *keys] for path, (kind, keys) in state.late.items() if path in arrays]
    return arrays | {LATE + json.dumps(note, default=_as_json): np.zeros(0) for note in notes}


def as_state(model: mg.nn.Module, arrays: dict[str, Any], own: bool) -> State:
    """What `learned` gave, made whole with the model's own constants."""
    state = State({path: values for path, values in arrays.items() if not path.startswith(LATE)})
    notes = [json.loads(name.removeprefix(LATE)) for name in arrays if name.startswith(LATE)]
    state.late = {".".join(map(str, keys)): (kind, keys) for kind, *listed in notes for keys in [_as_key(listed)]}
    for member in members(model, again=True, numbers=True):
        if _is_constant(member) or (not own and member.kind in ("array", "number") and member.is_state()):
            state.setdefault(member.path, member.value)
    return state


def _as_json(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else str(key)


def _as_key(key: Any) -> Any:
    return tuple(map(_as_key, key)) if isinstance(key, list) else key


def restore(model: mg.nn.Module, rest: Rest, saved: Collection[str], given: bool = False) -> None:
    """Make a new model as the old one was, but for what it learned, whose paths are `saved`.

    If the user has `given` it arrays of their own, those stand.
    """
    places = {member.path: member for member in members(model, again=True, numbers=True)}
    for path, first in rest.shared.items():
        if first in places and (path in places or vars(model).get(path, 0) is None):
            put(model, places[path].keys if path in places else (path,), places[first].value)
    for path, values in rest.constants.items():
        if path in places:
            _restore_constant(places[path], values, given)
        elif path.isidentifier() and getattr(model, path, None) is None:
            model._began_with.pop(path, None)
            setattr(model, path, values)  # the constructor left it to be filled in
    for path, tensor in model.named_tensors():
        if tensor.op is None and (path in rest.frozen or path in saved):
            tensor.requires_grad = path not in rest.frozen


def _restore_constant(place: Member, values: Any, given: bool) -> None:
    made = place.value
    if place.kind == "array" and not np.array_equal(made, values, equal_nan=True):
        if given or made.shape != values.shape:
            notice(f"{place.path} is not as it was when the model was saved. The model has the new values.")
        else:
            put(place.owner, place.place, values if values.ndim else values[()])
            place.owner._began_with[place.place[0]][place.place] = outline(values)  # as if the constructor had made it
