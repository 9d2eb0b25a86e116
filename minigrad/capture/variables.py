"""What a user's variables hold, and how Python would spell the way to each thing."""

import glob
import itertools
import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..core import Traced

Keys = tuple[Any, ...]  # the way from a variable to a thing: ("self", Attribute("layers"), 0) is self.layers[0]
DEEPEST = 8  # lists and objects inside each other
_SEARCHED = 100_000  # values, so that a corpus among the variables costs little
_BUILT_IN = 1 << 8  # the flag of a class that cannot be changed
_FOLDERS = tuple(os.path.dirname(file) + os.sep for file in (os.__file__, np.__file__, os.path.dirname(__file__)))


class Attribute(str):
    """A key that follows a dot."""


def is_variable(name: object) -> bool:
    """A notebook keeps its past results in _, _7 and Out, and Python some of its own in names such as .0."""
    return name != "Out" and str(name)[:1] not in ("_", ".", "@")


@cache
def is_library(file: str | None) -> bool:
    """Whether this file is Python's, minigrad's or another installed package's, and so not the user's."""
    if file is None:
        return False
    receipts = (glob.escape(str(folder)) + "-*.dist-info" for folder in Path(file).parents if folder.name)  # pip's
    return file.startswith((*_FOLDERS, "<frozen")) or f"-packages{os.sep}" in file or any(map(glob.glob, receipts))


def is_users(x: type | ModuleType) -> bool:
    if isinstance(x, ModuleType):
        return not is_library(vars(x).get("__file__", "<frozen>"))
    file = None if x.__module__ == "__main__" else getattr(sys.modules.get(x.__module__), "__file__", None)
    return not x.__flags__ & _BUILT_IN and not is_library(file)


def has_attributes(x: Any) -> bool:
    """Whether this is an object that may keep a user's numbers in its attributes."""
    if issubclass(kind := type(x), Traced | np.ndarray | dict | list | tuple):
        return False
    if issubclass(kind, type | ModuleType):
        return is_users(x)
    is_holder = issubclass(kind, SimpleNamespace | Namespace) or hasattr(kind, "state_dict") or is_users(kind)
    return is_holder or _keeps_arrays(x)


def _keeps_arrays(x: Any) -> bool:
    """Of the objects of installed packages, these are searched. A logger or a figure is left alone."""
    members = list(getattr(x, "__dict__", {}).values())
    for holder in [member for member in members if type(member) in (dict, list, tuple)]:
        members += itertools.islice(holder.values() if type(holder) is dict else holder, 100)
    return any(isinstance(member, np.ndarray) for member in members)


def is_other_array(x: Any) -> bool:
    """An np.matrix, a masked array or a DataFrame: its numbers can neither be followed nor put back."""
    if not hasattr(kind := type(x), "__array__") or kind is np.ndarray or issubclass(kind, Traced | np.generic):
        return False
    marks = "as_node", "is_plain", "__torch_function__", "__next__"  # of a mask, a PlainArray, PyTorch's and x.flat
    return not any(hasattr(kind, mark) for mark in marks) and not has_attributes(x)


def parts(x: Any) -> list[tuple[Any, Any]]:
    """(key, value) for what a list, a dict or an object holds."""
    if has_attributes(x):
        return [(Attribute(key), value) for key, value in _attributes(x).items()]
    if issubclass(type(x), np.ndarray) and x.dtype == object and x.ndim == 1:  # as np.load gives a list of weights
        return list(enumerate(x))
    if not isinstance(x, dict | list | tuple | deque):
        return []
    items = x.values() if isinstance(x, dict) else x
    if len(x) >= 100 and type(next(iter(items))) in (str, int, float):  # a long one of these is data
        return []
    keys = x if isinstance(x, dict) else map(Attribute, x._fields) if hasattr(x, "_fields") else range(len(x))
    return list(zip(keys, items))


def _attributes(x: Any) -> dict[str, Any]:
    if isinstance(x, type | ModuleType):
        data = {key: value for key, value in vars(x).items() if key[0] != "_" and not isinstance(value, ModuleType)}
        return {key: value for key, value in data.items() if not callable(value) and not hasattr(value, "__get__")}
    found = (_attributes(type(x)) if is_users(type(x)) else {}) | getattr(x, "__dict__", {})
    slots = [slot for slot in getattr(type(x), "__slots__", ()) if not slot.startswith("__")]
    found |= {slot: getattr(x, slot) for slot in slots if hasattr(x, slot)}
    if "_forward_hooks" in found:  # a PyTorch module keeps its members in three dicts, among many of its own
        members: dict[str, Any] = found["_parameters"] | found["_buffers"] | found["_modules"]
        return members | {key: value for key, value in found.items() if is_variable(key)}
    return found


def spelled(keys: Keys, quote: Any = repr) -> str:
    return str(keys[0]) + "".join(f".{key}" if isinstance(key, Attribute) else f"[{quote(key)}]" for key in keys[1:])


def endings(keys: Keys) -> list[str]:
    """The names that a place could have, shortest first: W, layers[0].W and self.layers[0].W."""
    return [spelled(keys[i:], str) for i in reversed(range(len(keys))) if i == 0 or is_word(keys[i])]


def is_word(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier()


def holders(variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The variables, then what they hold, nearest first: w, then params[0], then a model's layers[0].w[2]."""
    waiting: deque[tuple[Keys, Any]] = deque(((name,), x) for name, x in variables.items() if is_variable(name))
    seen = set()
    while waiting:
        keys, x = waiting.popleft()
        if id(x) not in seen:
            seen.add(id(x))
            yield spelled(keys[1:] if len(keys) > 1 and isinstance(keys[1], Attribute) else keys, str), x
            if len(keys) < DEEPEST and len(seen) + len(waiting) < _SEARCHED and not isinstance(x, type | ModuleType):
                public = [(key, item) for key, item in parts(x) if not isinstance(key, Attribute) or is_variable(key)]
                waiting += [((*keys, key), item) for key, item in public]
