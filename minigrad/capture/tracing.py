"""Following a user's function line by line, as a debugger does, to see what its variables hold."""

import inspect
import linecache
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .. import nn
from ..core import Constant, Tensor, plain
from ..modes import switched
from .arrays import PLAIN_ARRAYS, Found, Log, PlainArray
from .bytecode import borrowed, is_comprehension, names_by_line, pauses, stores
from .naming import Namer
from .undoing import Undo, assign
from .variables import (
    DEEPEST,
    Attribute,
    Keys,
    endings,
    is_library,
    is_other_array,
    is_variable,
    is_word,
    parts,
    spelled,
)


class Assignment(NamedTuple):
    """One moment at which a variable, or a place inside one, came to hold a value."""

    name: str  # as Python spells it: dW, hs[3], grads['W'], self.W
    keys: Keys
    tensor: Tensor | None  # None for a blank, `dW = None` or `dW = ...`
    file: str
    line: int
    source: str
    function: str
    call: int  # counts the calls of all the user's functions
    kind: str  # "argument" (held before the line ran), "assigned", "changed" (in place) or "returned"


Held = dict[Keys, tuple[Any, Tensor | None]]  # what each place holds, and its node


@dataclass
class _Call:
    frame: FrameType
    number: int
    start: int  # a birth before all of its nodes
    line: int
    names: list[str] = field(default_factory=list)  # the variables of that line
    held: Held = field(default_factory=dict)  # by those, before it ran
    seen: dict[Keys, Tensor | None] = field(default_factory=dict)  # the node that each was last logged with
    is_literal: bool = False  # the line reads no variable, as in `w = 2` or `W = np.array([1, 2])`
    replacements: dict[str, Any] = field(default_factory=dict)

    def begin_line(self) -> None:
        frame, self.line = self.frame, self.frame.f_lineno
        self.names = names_by_line(frame.f_code)[self.line]
        unset = set(frame.f_code.co_varnames + frame.f_code.co_cellvars) - set(frame.f_locals)
        self.is_literal = unset.issuperset(set(self.names) - {"np", "numpy"})

    def is_reassigned(self, variable: str) -> bool:
        return sum(name == variable for _, name in stores(self.frame.f_code)) > 1

    def replace(self) -> None:
        """A trace function may assign variables. It must do so last: before Python 3.13, a read would undo it."""
        self.frame.f_locals.update(self.replacements)
        self.replacements.clear()


class Tracer:
    """By itself it only notes what has to be undone. Its subclasses also put the values that it meets in a graph."""

    def __init__(self, undo: Undo, as_floats: Collection[Keys] = ()) -> None:
        self.undo, self.report = undo, Log(lambda: located(*self.line()))
        self.integers: dict[Keys, Any] = {}  # those that the function was given or that are typed in it, by place
        self.as_floats = as_floats  # the places that are to hold floats instead
        self.stand_ins: dict[int, tuple[Any, Any]] = {}  # by id, each array and what has taken its place
        self.calls: list[_Call] = []
        self.start = "<the call>", 0  # the line of the function's def
        self.numbers = count()
        self.path: list[tuple[str, int]] = []  # the lines that ran
        self.assignments: list[Assignment] = []
        self.best: dict[Tensor, tuple[tuple[int, ...], Keys]] = {}  # for each node, the best of its names
        self.leaves: list[Found] = []
        self.known: dict[int, str] = {}  # by id, the names of arrays that stand for something else
        self.lines: dict[Tensor, tuple[str, int]] = {}  # where each node was computed
        self.firsts: dict[Any, Tensor] = {}  # on this line, by recipe and by node: the first that was computed so

    def meet(self, value: Any, keys: Keys, is_made: bool) -> Any:
        """What the user's code is to hold in this value's place."""
        while id(value) in self.stand_ins:
            value = self.stand_ins[id(value)][1]
        attributes = self.calls[-1].frame.f_code.co_names if self.calls else ()  # an object may hold one that is unused
        if is_other_array(value) and (keys[-1] in attributes or not isinstance(keys[-1], Attribute)):
            raise self.report.error(f"{spelled(keys)} is a {type(value).__name__}. {PLAIN_ARRAYS}")
        if type(value) in (int, np.int_, np.ndarray, PlainArray) and np.asarray(value).dtype.kind in "iu":
            is_total = type(value) is int and not value and is_made and self.calls[-1].is_reassigned(keys[0])
            if not is_made or (self.calls[-1].is_literal and not is_total):  # as against `loss = 0` or `n = len(x)`
                self.integers[place_of(keys)] = value
                return self.replaced(value, value * 1.0) if place_of(keys) in self.as_floats else value
        return value

    def replaced(self, value: Any, new: Any) -> Any:
        if isinstance(value, np.ndarray):  # equal numbers may be one object, and each variable gets a leaf of its own
            self.stand_ins[id(value)] = value, new
        return new

    def node_of(self, value: Any) -> Tensor | None:
        return None

    def result_of(self, value: Any) -> Tensor | None:
        """The tensor that is returned in this value's place."""
        return value if isinstance(value, Tensor) else None

    def note(self, node: Tensor, *_: Any) -> None:
        """An array that one line computes twice, as `np.exp(z) / np.exp(z).sum()` does, is one node."""
        self.lines[node] = self.line()
        node.inputs = tuple(self.firsts.get(x, x) if x.ndim and x.name is None else x for x in node.inputs)
        inputs = (plain(x).tobytes() if isinstance(x, Constant) else self.firsts.get(x, x).born for x in node.inputs)
        if "[" not in (settings := repr(node.params)):  # an array among them may not be printed in full
            recipe = node.op, node.group, node.shape, settings, plain(node).tobytes(), *inputs
            self.firsts[node] = self.firsts.setdefault(recipe, node)

    def run(self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        def given(name: str, value: Any) -> Any:
            return self.visit(value, (name,), "given", {}, set())

        if code := getattr(f, "__code__", None):
            self.start = code.co_filename, code.co_firstlineno
        given("self", f)
        given("self", getattr(f, "__self__", None))
        args, kwargs = list(map(given, _parameter_names(f), args)), {name: given(name, x) for name, x in kwargs.items()}

        def block(_call: Callable[[], Any], _tracer: Tracer) -> Any:  # the namer passes over variables with underscores
            _namer, _before = Namer(sys._getframe(), _tracer.known), sys.gettrace()
            with switched(recording=True, watchers=(_namer, _tracer.note)):
                sys._getframe().f_trace_opcodes = True  # or Python 3.12 would report none, in any frame
                sys.settrace(_tracer.on_call)
                try:
                    return _call()
                finally:
                    sys.settrace(_before)
                    _namer.catch_up()

        return block(partial(f, *args, **kwargs), self)

    def line(self) -> tuple[str, int]:
        return (self.calls[-1].frame.f_code.co_filename, self.calls[-1].line) if self.calls else self.start

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if not _is_users_function(frame):
            return None
        self.firsts.clear()
        self.undo.keep(frame.f_globals)
        frame.f_globals.setdefault("float", float)  # where it can be replaced
        self.calls.append(call := _Call(frame, next(self.numbers), Constant(0.0).born, frame.f_lineno))
        self.log(call, self.look(call, list(frame.f_locals), "given"), "argument")
        call.replace()
        frame.f_trace, frame.f_trace_opcodes = self.on_line, bool(pauses(frame.f_code))
        return self.on_line

    def on_line(self, frame: FrameType, event: str, result: Any) -> Any:
        """Compare what the variables of the last line held before and after it, and look at those of the next."""
        if event == "exception" or (event == "opcode" and frame.f_lasti not in pauses(frame.f_code)):
            return self.on_line
        self.firsts.clear()
        call = self.calls[-1]
        for keys, (value, node) in self.look(call, call.names, "made").items():
            if keys not in call.held or node is not call.held[keys][1]:
                in_place = keys in call.held and value is call.held[keys][0]
                self.log(call, {keys: (value, node)}, "changed" if in_place else "assigned")
        if event == "opcode" and pauses(frame.f_code)[frame.f_lasti] in call.replacements:
            raise self.report.error("Put these statements on lines of their own, so that record can follow.")
        if event != "return":
            call.begin_line()
            self.path.append(self.line())
            call.held = self.look(call, call.names, "given")
            self.log(call, {keys: x for keys, x in call.held.items() if keys not in call.seen}, "argument")
            through_an_alias = {keys: x for keys, x in call.held.items() if x[1] is not call.seen.get(keys, x[1])}
            self.log(call, through_an_alias, "changed")
        else:
            returned: Held = {}
            self.visit(result, ("return",), None, returned, set())
            self.log(call, returned if result is not None else {}, "returned")
            self.calls.pop()
        call.replace()
        return self.on_line

    def look(self, call: _Call, names: list[str], origin: str) -> Held:
        """Visit these variables."""
        held: Held = {}
        frame, code = call.frame, call.frame.f_code
        own, hidden = {**frame.f_locals, **call.replacements}, borrowed(frame)
        for name in names:
            is_local = name in code.co_varnames or name in code.co_cellvars
            variables = own if is_local or name in code.co_freevars else frame.f_globals
            if name in variables:
                old, found = variables[name], {} if name in hidden else held
                is_own = is_local and self.path  # before the first line, they are the arguments
                if (new := self.visit(old, (name,), "made" if is_own else origin, found, set())) is not old:
                    (call.replacements if variables is own else variables)[name] = new
        return held

    def visit(self, value: Any, keys: Keys, origin: str | None, held: Held, around: set[int]) -> Any:
        """Meet a value that was "given" or "made", and all that it holds. Return what is to replace it."""
        self.undo.keep(value)
        if origin:  # or else only look
            value = self.meet(value, keys, origin == "made")
        is_count = type(value) is int and isinstance(keys[-1], str)
        if (node := self.node_of(value)) is not None or value is None or value is ... or is_count:
            held[keys] = value, node
        if node is not None or id(value) in around or len(keys) > DEEPEST or not (inside := parts(value)):
            return value
        around.add(id(value))
        origin = None if isinstance(value, nn.Module) else origin  # it is a graph's already
        new = {key: self.visit(x, (*keys, key), origin, held, around) for key, x in inside}
        changed = [key for key, x in inside if new[key] is not x]
        if changed and isinstance(value, tuple):
            return getattr(value, "_make", tuple)(new.values())
        for key in changed:
            assign(value, key, new[key])
        return value

    def log(self, call: _Call, held: Held, kind: str) -> None:
        if is_comprehension(call.frame):
            return
        code = call.frame.f_code
        for keys, (value, node) in held.items():
            call.seen[keys] = node
            node = Constant(value) if type(value) is int else node
            source = linecache.getline(code.co_filename, call.line).strip()
            place = code.co_filename, call.line, source, code.co_name, call.number
            self.assignments.append(Assignment(spelled(keys), keys, node, *place, kind))
            if node is not None and node.born > call.start and is_variable(keys[0]):
                is_further = bool(node.op) and len(keys) > 1  # a result prefers a plain variable; then the outermost
                rank = kind == "returned", is_further, len(self.calls)
                if node not in self.best or rank < self.best[node][0]:
                    self.best[node] = rank, keys

    def give_names(self) -> None:
        """W1 for params["W1"] or self.W1, unless two tensors would then have one name."""
        users = defaultdict(set)  # for each name, the places that could have it
        for x in self.leaves:
            if x.is_made and x in self.best and self.best[x][1][0] != "return":
                x.keys = self.best[x][1]
            for name in endings(x.keys):
                users[name].add(x.keys)
        held = defaultdict(set)  # by each plain variable, at any time
        for step in self.assignments:
            if len(step.keys) == 1 and step.kind != "returned" and is_variable(step.name):
                held[step.name].add(step.tensor)
        unpacked = {x: name for name, (x, *others) in reversed(held.items()) if not others and name not in users}
        for x in (x for x in self.leaves if x.keys):
            x.name = next((name for name in endings(x.keys) if len(users[name]) == 1), spelled(x.keys, str))
            if not is_word(x.keys[-1]):  # as in `W, b = params`
                x.name = unpacked.get(x, x.name)
        for node, (_, keys) in self.best.items():
            names = [name for name in endings(keys) if name not in users or len(keys) == 1]
            if node.op and node.name is None and names and not names[0].startswith("return"):
                node.name = names[0]


def place_of(keys: Keys) -> Keys:
    """The same for all the items of a list."""
    return tuple(key for key in keys if isinstance(key, str))


def _parameter_names(f: Any) -> Iterator[str]:
    names = []
    with suppress(ValueError):  # a function that is written in C may not say
        takes = inspect.signature(getattr(f, "forward", f)).parameters.values()
        names = [p.name for p in takes if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return chain(names, (f"x{i}" for i in count(len(names) + 1)))


def _is_users_function(frame: FrameType) -> bool:
    """An import and a class's body are no functions. Dataclasses and named tuples make theirs from strings."""
    code, module = frame.f_code, frame.f_globals
    if is_library(code.co_filename) or is_library(module.get("__file__")) or "_tuple_new" in module:
        return False
    return bool(code.co_flags & inspect.CO_OPTIMIZED)


def located(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f"{file}, line {line}" + (f": {source}" if source else "")
