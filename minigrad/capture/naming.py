"""`with mg.naming():` names tensors after their variables. At each op it looks at the functions that are running."""

import dis
import itertools
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ..core import Tensor, Value
from ..modes import current, watching
from ..nn import cells, normalisation
from .variables import holders, is_variable

_LIBRARIES = {__name__.partition(".")[0], "numpy", "functools", "contextlib"}  # their variables are not the user's
_EQUATIONS = {cells.__name__, normalisation.__name__}  # except these layers', which are worth showing
_index_names: dict[int, dict[int, str]] = {}  # id of a node -> id of an array among its settings -> that array's name


@contextmanager
def naming() -> Iterator[None]:
    """Name the tensors and arrays of this block after their variables, also inside the functions that it calls.

    Of several variables the outermost wins, and a name that you gave yourself always stays.
    """
    namer = _Namer(sys._getframe(2))  # past this generator and contextlib
    try:
        with watching(namer):
            yield
    finally:
        namer.catch_up()


def catch_up() -> None:
    """For use inside a block: name what was assigned after its latest op."""
    for watcher in current().watchers:
        if isinstance(watcher, _Namer):
            watcher.catch_up()


def index_name(node: Tensor, array: Value) -> str | None:
    """What the user called an array among the node's settings."""
    return _index_names.get(id(node), {}).get(id(array))


@dataclass(eq=False)
class _Call:
    """One run of a user's function. Holding its frame keeps its variables readable after it has returned."""

    frame: FrameType
    depth: int
    start: int  # the birth of the latest node before it
    position: int = 0  # in its code, when the latest op ran
    held: dict[int, tuple[str, Any]] = field(default_factory=dict)  # inside its lists and objects, by id
    searched_at: set[int] = field(default_factory=set)

    def holder_of(self, value: object) -> str | None:
        if id(value) not in self.held and self.position not in self.searched_at:  # not in every round of a loop
            self.searched_at.add(self.position)
            found = holders(self.frame.f_locals)
            self.held = {id(x): (name, x) for name, x in found if isinstance(x, Tensor | np.ndarray)}
        return self.held.get(id(value), (None,))[0]


class _Namer:
    def __init__(self, block: FrameType) -> None:
        self.start = self.latest = Tensor(0.0).born
        self.calls = [_Call(block, 0, self.start)]  # the outermost first
        self.given: dict[int, tuple[str | None, int]] = {}  # by birth: our name, and the depth that it came from

    def __call__(self, node: Tensor, inputs: Sequence[Value], params: dict[str, Any]) -> None:
        self.follow(self.running())
        self.latest = node.born
        for x, original in zip(node.inputs, inputs):
            if x.name is None and x.born not in self.given and (x.op is None or x.born < self.start):
                self.give(x, self.look_up(original), 0)
        for key, original in params.items():
            copies = node.params.get(key)
            for copy, part in zip(copies, original) if type(copies) is tuple else [(copies, original)]:
                if name := self.look_up(part):
                    _index_names.setdefault(id(node), {})[id(copy)] = name
                    weakref.finalize(node, _index_names.pop, id(node), None)

    def running(self) -> list[FrameType]:
        """The user's frames, from the block inwards."""
        frames, block = [], self.calls[0].frame
        frame: FrameType | None = sys._getframe()
        while frame and frame is not block:
            module = str(frame.f_globals.get("__name__"))
            is_equation = module in _EQUATIONS and frame.f_code.co_name == "forward"
            if is_equation or module.partition(".")[0] not in _LIBRARIES:
                frames.append(frame)
            frame = frame.f_back
        return [block, *reversed(frames)]

    def follow(self, frames: Sequence[FrameType]) -> None:
        """Read the variables of each function that has run since the latest op."""
        same = sum(call.frame is frame for call, frame in zip(self.calls, frames))
        for call in reversed(self.calls[same - 1 :]):
            self.read(call)
        self.calls[same:] = [_Call(frames[depth], depth, self.latest) for depth in range(same, len(frames))]
        for call in self.calls:
            call.position = call.frame.f_lasti

    def catch_up(self) -> None:
        for call in reversed(self.calls):
            self.read(call)
        for name, x in holders(self.calls[0].frame.f_locals):  # such as states[2], or a layer's self.out
            if isinstance(x, Tensor) and x.born > self.start and x.name is None:
                self.give(x, name, sys.maxsize)

    def read(self, call: _Call) -> None:
        """Name the results that this call has assigned. Its arguments are older than it, and are left alone."""
        found: dict[Tensor, list[str]] = {}
        for name, x in call.frame.f_locals.items():
            if issubclass(type(x), Tensor) and x.op and x.born > call.start and is_variable(name):
                ours, depth = self.given.get(x.born, (None, sys.maxsize))
                if x.name == ours and call.depth < depth:
                    found.setdefault(x, []).append(name)
        for x, names in found.items():
            if len(names) > 1:  # after `h = f(x); previous = h`, the one that was assigned first
                names[:0] = (name for at, name in _stores(call.frame.f_code) if at > call.position and name in names)
            self.give(x, names[0], call.depth)

    def look_up(self, value: object) -> str | None:
        """A tensor's name where it is held furthest out, such as layers[0].w; an array's, if a variable holds it."""
        if not (isinstance(value, Tensor | list) or (isinstance(value, np.ndarray) and value.ndim)):
            return None
        calls = [call for call in self.calls if call.frame.f_globals.get("__name__") not in _EQUATIONS]
        for call in calls:
            if name := _variable(call.frame.f_locals, value) or (isinstance(value, Tensor) and call.holder_of(value)):
                return name
        further = (_variable(call.frame.f_globals, value) or call.holder_of(value) for call in calls)
        views = (_view({**call.frame.f_globals, **call.frame.f_locals}, value) for call in calls)
        return next(filter(None, itertools.chain(further, views)), None)

    def give(self, x: Tensor, name: str | None, depth: int) -> None:
        x.name = name
        self.given[x.born] = name, depth


def _variable(variables: Mapping[str, Any], value: object) -> str | None:
    return next((name for name, x in variables.items() if x is value and is_variable(name)), None)


def _view(variables: Mapping[str, Any], value: Value) -> str | None:
    """An array that is another look at a variable's numbers, such as xs[2] or y.ravel(), in Python's words."""
    for name, x in variables.items() if isinstance(value, np.ndarray) and value.base is not None else ():
        if type(x) is np.ndarray and x.ndim and is_variable(name) and np.may_share_memory(x, value):
            if x.shape != value.shape and np.array_equal(x.ravel(), value.ravel()):
                return f"{name}.reshape({','.join(map(str, value.shape))})"
            row = (value.ctypes.data - x.ctypes.data) // (x.strides[0] or 1)
            if 0 <= row < len(x) and np.array_equal(x[row], value):
                return f"{name}[{row}]"
    return None


@lru_cache(maxsize=64)
def _stores(code: CodeType) -> list[tuple[int, str]]:
    """Where in the code each variable is assigned. From Python 3.13, one instruction may name two."""
    stores = [(op.offset, op.argval) for op in dis.get_instructions(code) if op.opname.startswith("STORE_")]
    return [(at, names[0] if isinstance(names, tuple) else names) for at, names in stores]
