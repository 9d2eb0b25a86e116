"""What a model holds beside its weights, and its constructor may not make again: frozen and tied weights, constants."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.nn.members import PLAIN, SCRATCH, Member, is_parameter, members

from ..errors import notice


class Rest(NamedTuple):
    frozen: list[str]  # the tensors that training leaves alone
    shared: dict[str, str]  # for a tensor's further paths, the one that its values are saved under
    constants: dict[str, Any]  # plain arrays, such as a random projection, and numbers that have changed


def rest_of(model: mg.nn.Module, constants: bool) -> Rest:
    first = {tensor: path for path, tensor in model.named_tensors()}
    rest = Rest([path for tensor, path in first.items() if not is_parameter(tensor)], {}, {})
    for member in members(model, again=True):
        path, x = member.path, member.value
        if isinstance(x, mg.Tensor) and first.get(x, path) != path and member.start != SCRATCH:
            rest.shared[path] = first[x]
        elif constants and _is_constant(member):
            rest.constants[path] = np.asarray(x)
    return rest


def _is_constant(member: Member) -> bool:
    x = member.value
    if member.start <= 0 or not isinstance(x, PLAIN | int | float):
        return False
    can_be_saved = np.asarray(x).dtype.kind in "biuf" and np.asarray(x).itemsize <= 8
    return can_be_saved and member.has_changed() != isinstance(x, PLAIN)  # an array that has changed is state


def restore(model: mg.nn.Module, rest: Rest, saved: Collection[str], given: bool = False) -> None:
    """Make a new model as the old one was, but for its arrays, whose paths are `saved`.

    If the user has `given` it arrays of their own, those stand.
    """
    places = {member.path: member for member in members(model, again=True)}
    for path, first in rest.shared.items():
        if path in places and first in places and not isinstance(places[path].holder, tuple):
            places[path].put(places[first].value)
    for path, values in rest.constants.items():
        if path in places:
            _restore_constant(places[path], values, given)
        elif vars(model).get(path, 0) is None:  # the constructor left it to be filled in
            setattr(model, path, values)
    for path, tensor in model.named_tensors():
        if tensor.op is None and (path in rest.frozen or path in saved):
            tensor.requires_grad = path not in rest.frozen


def _restore_constant(place: Member, values: Any, given: bool) -> None:
    made = place.value
    if type(made) in (int, float) and not values.ndim:
        place.put(values.item())
    elif isinstance(made, PLAIN) and not np.array_equal(made, values, equal_nan=True):
        is_array = isinstance(made, np.ndarray)
        fits = not given and made.shape == values.shape and (is_array or not isinstance(place.holder, tuple))
        if fits:
            place.begin_with(values if is_array else values[()])
        notice(f"The class now makes {place.path} otherwise. The model has the {'saved' if fits else 'new'} values.")
