"""What a model holds beside its weights, and its constructor may not make again: frozen and tied weights, constants."""

from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.nn.members import PLAIN, SCRATCH, is_parameter, members


class Rest(NamedTuple):
    frozen: list[str]  # the tensors that training leaves alone
    shared: dict[str, str]  # for a tensor's further paths, the one that its values are saved under
    constants: dict[str, Any]  # plain arrays and numbers, such as a random projection


def rest_of(model: mg.nn.Module, constants: bool) -> Rest:
    first = {tensor: path for path, tensor in model.named_tensors()}
    rest = Rest([path for tensor, path in first.items() if not is_parameter(tensor)], {}, {})
    for member in members(model, again=True):
        path, x = member.path, member.value
        if isinstance(x, mg.Tensor) and first.get(x, path) != path and member.start != SCRATCH:
            rest.shared[path] = first[x]
        elif constants and _is_constant(x) and member.start > 0 and not member.is_state():
            rest.constants[path] = np.asarray(x)
    return rest


def restore(model: mg.nn.Module, rest: Rest, saved: set[str]) -> None:
    """Make a new model as the old one was. `saved` is the paths of its arrays, which are loaded afterwards."""
    places = {member.path: member for member in members(model, again=True)}
    for path, first in rest.shared.items():
        if path in places and first in places and places[path].value is not places[first].value:
            places[path].holder[places[path].key] = places[first].value
    for path, values in rest.constants.items():
        if (place := places.get(path)) is None:
            if vars(model).get(path, 0) is None:  # the constructor left it to be filled in
                setattr(model, path, values if values.ndim else values.item())
        elif _is_constant(place.value) and not np.array_equal(place.value, values):
            place.begin_with(values if values.ndim else values.item())
    for path, tensor in model.named_tensors():
        if tensor.op is None and (path in rest.frozen or path in saved):
            tensor.requires_grad = path not in rest.frozen


def _is_constant(x: Any) -> bool:
    return type(x) is float or (isinstance(x, PLAIN) and x.dtype.kind in "biuf")
