"""`with mg.naming():` names tensors after their variables. At each op it looks at the functions that are running."""

import itertools
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from ..core import Constant, Tensor, Value, plain
from ..modes import current, watching
from .bytecode import is_comprehension, operands, own_variables, stores
from .variables import holders, is_variable

_ENGINE = __name__.partition(".")[0]
_LIBRARIES = {_ENGINE, "numpy", "torch", "functools", "contextlib"}  # their variables are not the user's
_EQUATIONS = {f"{_ENGINE}.nn.cells", f"{_ENGINE}.nn.normalisation"}  # except these layers', which are worth showing
_index_names: dict[int, dict[int, str]] = {}  # id of a node -> id of an array among its settings -> that array's name


@contextmanager
def naming() -> Iterator[None]:
    """Name the tensors and arrays of this block after their variables, also inside the functions that it calls.

    Of several variables the outermost wins, and a name that you gave yourself always stays.
    """
    namer = Namer(sys._getframe(2), {})  # past this generator and contextlib
    try:
        with watching(namer):
            yield
    finally:
        namer.catch_up()


def catch_up() -> None:
    """For use inside a block: name what was assigned after its latest op."""
    for watcher in current().watchers:
        if isinstance(watcher, Namer) and not _in_debugger():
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
            found = holders(own_variables(self.frame))
            self.held = {id(x): (name, x) for name, x in found if isinstance(x, Tensor | np.ndarray)}
        return self.held.get(id(value), (None,))[0]


class Namer:
    """The watcher that is shown each new node."""

    def __init__(self, block: FrameType, known: Mapping[int, str]) -> None:
        self.start = self.latest = Constant(0.0).born
        self.calls = [_Call(block, 0, self.start)]  # the outermost first
        self.given: dict[int, tuple[str | None, int]] = {}  # by birth: our name, and the depth that it came from
        self.constants: dict[str, tuple[object, Tensor]] = {}  # the plain value that each name last held, and its node
        self.known = known  # by id, arrays that no variable holds, such as the numbers of a PyTorch tensor

    def __call__(self, node: Tensor, inputs: Sequence[Value], params: dict[str, Any]) -> None:
        if _in_debugger():
            return
        self.follow(self.running())
        self.latest, frame = node.born, self.calls[-1].frame
        typed = operands(frame.f_code).get(frame.f_lasti, [])
        nodes = list(node.inputs)
        for position, (x, original) in enumerate(zip(nodes, inputs)):
            if x.name is None and x.born not in self.given and (x.op is None or x.born < self.start):
                self.give(x, self.look_up(original, typed[position] if position < len(typed) else None), 0)
                if x.name and x is not original and x.op is None:
                    nodes[position] = self.shared(x.name, original, x)
        node.inputs = tuple(nodes)
        for key, original in params.items():
            copies = node.params.get(key)
            for copy, part in zip(copies, original) if type(copies) is tuple else [(copies, original)]:
                if name := self.look_up(part):
                    _index_names.setdefault(id(node), {})[id(copy)] = name
                    weakref.finalize(node, _index_names.pop, id(node), None)

    def shared(self, name: str, original: Value, copy: Tensor) -> Tensor:
        """Each op copies a plain array. While a name holds the same one, unchanged, the first copy serves them all."""
        owner = original if getattr(original, "base", None) is None else original.base
        before, first = self.constants.get(name, (None, copy))
        if before is not owner or first.dtype != copy.dtype or not np.array_equal(plain(first), plain(copy)):
            self.constants[name] = owner, copy
        return self.constants[name][1]

    def running(self) -> list[FrameType]:
        """The user's frames, from the block inwards."""
        frames, block = [], self.calls[0].frame
        frame: FrameType | None = sys._getframe()
        while frame and frame is not block:
            module = str(frame.f_globals.get("__name__"))
            is_equation = module in _EQUATIONS and frame.f_code.co_name == "forward"
            if (is_equation or module.partition(".")[0] not in _LIBRARIES) and not is_comprehension(frame):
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
        for name, x in holders(own_variables(self.calls[0].frame)):  # such as states[2], or a layer's self.out
            if isinstance(x, Tensor) and x.born > self.start and x.name is None:
                self.give(x, name, sys.maxsize)

    def read(self, call: _Call) -> None:
        """Name the results that this call has assigned. Its arguments are older than it, and are left alone."""
        found: dict[Tensor, list[str]] = {}
        for name, x in own_variables(call.frame).items():
            if issubclass(type(x), Tensor) and x.op and x.born > call.start and is_variable(name):
                ours, depth = self.given.get(x.born, (None, sys.maxsize))
                if x.name == ours and call.depth < depth:
                    found.setdefault(x, []).append(name)
        for x, names in found.items():
            if len(names) > 1:  # after `h = f(x); previous = h`, the one that was assigned first
                names[:0] = (name for at, name in stores(call.frame.f_code) if at > call.position and name in names)
            self.give(x, names[0], call.depth)

    def look_up(self, value: object, typed: str | None = None) -> str | None:
        """A value's name where it is held furthest out, such as layers[0].w. Among equals, the one that was `typed`."""
        calls = [call for call in self.calls if call.frame.f_globals.get("__name__") not in _EQUATIONS]
        if not (isinstance(value, Tensor | list) or (isinstance(value, np.ndarray) and value.ndim)):
            # Python may keep equal numbers as one object, so a number is named only where its variable is typed.
            frame = calls[-1].frame
            return typed if typed and own_variables(frame).get(typed) is value and is_variable(typed) else None
        if id(value) in self.known:
            return self.known[id(value)]
        for call in calls:
            name = _variable(own_variables(call.frame), value, typed)
            if name := name or (call.holder_of(value) if isinstance(value, Tensor) else None):
                return name
        further = (_variable(call.frame.f_globals, value, typed) or call.holder_of(value) for call in calls)
        views = (_view({**call.frame.f_globals, **own_variables(call.frame)}, value) for call in calls)
        return next(filter(None, itertools.chain(further, views)), None)

    def give(self, x: Tensor, name: str | None, depth: int) -> None:
        x.name = name
        self.given[x.born] = name, depth


def _in_debugger() -> bool:
    """Before Python 3.13, reading a frame's variables at a debugger's prompt undoes what was just typed there."""
    frame = sys._getframe() if "bdb" in sys.modules and sys.gettrace() else None
    while frame and frame.f_globals.get("__name__") != "bdb":
        frame = frame.f_back
    return frame is not None and frame.f_code.co_name not in ("run", "runcall", "runeval")


def _variable(variables: Mapping[str, Any], value: object, typed: str | None) -> str | None:
    names = [name for name, x in variables.items() if x is value and is_variable(name)]
    return typed if typed in names else next(iter(names), None)


def _view(variables: Mapping[str, Any], value: Value) -> str | None:
    """An array that is another look at a variable's memory, such as xs[2] or y.ravel(), in Python's words."""
    for name, x in variables.items() if _is_array(value) and value.base is not None else ():
        if _is_array(x) and x.ndim and is_variable(name) and np.may_share_memory(x, value):
            row = (value.ctypes.data - x.ctypes.data) // (x.strides[0] or 1)
            if 0 <= row < len(x) and _same_memory(x[row, ...], value):
                return f"{name}[{row}]"
            if x.size == value.size and x.shape != value.shape and _same_memory(x.reshape(value.shape), value):
                return f"{name}.reshape({','.join(map(str, value.shape))})"
    return None


def _is_array(x: object) -> bool:
    return issubclass(type(x), np.ndarray)  # a recorded array only says that it is one


def _same_memory(a: Value, b: Value) -> bool:
    same_steps = all(n == 1 or i == j for n, i, j in zip(a.shape, a.strides, b.strides))
    return (a.ctypes.data, a.shape, a.dtype) == (b.ctypes.data, b.shape, b.dtype) and same_steps
