"""Whatever a recorded function changes is put back, so that it can run twice, and the user can see neither run."""

import random
from contextlib import ExitStack, suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from .. import nn
from ..core import Traced
from ..nn.snapshots import restorer
from .variables import Attribute, has_attributes, is_library, parts


def assign(holder: Any, key: Any, value: Any) -> None:
    if not isinstance(key, Attribute):
        holder[key] = value
    else:
        (type if isinstance(holder, type) else object).__setattr__(holder, str(key), value)  # also if it is frozen


class Undo(ExitStack):
    """At the end of its `with` block, each thing that it was shown is as it was when it was first shown."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: dict[int, Any] = {}
        self.callback(random.setstate, random.getstate())
        self.callback(np.random.set_state, np.random.get_state(legacy=False))
        self.replace(np.random.bit_generator, "randbits", random.Random(0).getrandbits)  # seeds default_rng()

    def replace(self, holder: Any, name: str, value: Any) -> None:
        self.callback(setattr, holder, name, vars(holder).get(name))
        setattr(holder, name, value)

    def keep(self, x: Any) -> None:
        if id(x) in self.kept or type(x) in (int, float, str, tuple) or isinstance(x, Traced):
            return
        self.kept[id(x)] = x
        if restore := restorer(x):
            self.callback(restore)
        elif isinstance(x, nn.Module):
            self.enter_context(nn.unchanged(x))
        elif isinstance(x, MethodType | partial):
            self.keep(x.__func__ if isinstance(x, MethodType) else x.func)
        elif isinstance(x, FunctionType) and not is_library(x.__code__.co_filename):
            for cell in x.__closure__ or ():
                with suppress(ValueError):  # it has no value yet
                    self.callback(setattr, cell, "cell_contents", cell.cell_contents)
        if has_attributes(x):
            for key, member in parts(x):  # for slots, a class's own attributes and the members of a PyTorch module
                self.callback(_reset, x, key, member)
            for member in vars(x).values() if isinstance(x, type) else [type(x), getattr(x, "__dict__", None)]:
                self.keep(member)


def _reset(holder: Any, name: str, old: Any) -> None:
    if getattr(holder, name, None) is not old:
        setattr(holder, name, old) if hasattr(holder, "_forward_hooks") else assign(holder, name, old)
