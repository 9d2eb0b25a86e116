"""Following a user's function line by line, as a debugger does, to see what its variables hold."""

import inspect
import linecache
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import FrameType
from typing import Any, NamedTuple

from .. import nn
from ..core import Constant, GraphError, Tensor
from ..modes import switched
from .arrays import Found
from .bytecode import borrowed, is_comprehension, names_by_line, pauses
from .naming import Namer
from .undoing import Undo, assign
from .variables import DEEPEST, Keys, is_library, is_variable, parts, spelled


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
    replacements: dict[str, Any] = field(default_factory=dict)

    def replace(self) -> None:
        """A trace function may assign variables. It must do so last: before Python 3.13, a read would undo it."""
        self.frame.f_locals.update(self.replacements)
        self.replacements.clear()


class Tracer:
    """By itself it only notes what has to be undone. Its subclasses also put the values that it meets in a graph."""

    def __init__(self, undo: Undo) -> None:
        self.undo = undo
        self.calls: list[_Call] = []
        self.numbers = count()
        self.path: list[tuple[str, int]] = []  # the lines that ran
        self.assignments: list[Assignment] = []
        self.best: dict[Tensor, tuple[tuple[int, ...], Keys]] = {}  # for each computed node, the best of its names
        self.leaves: list[Found] = []
        self.depths: dict[Found, int] = {}  # of the variable that each is named after
        self.known: dict[int, str] = {}  # by id, the names of arrays that stand for something else
        self.lines: dict[Tensor, tuple[str, int]] = {}  # where each node was computed

    def meet(self, value: Any, keys: Keys, origin: str) -> Any:
        """What the user's code is to hold in this value's place."""
        return value

    def node_of(self, value: Any) -> Tensor | None:
        return None

    def result_of(self, value: Any) -> Tensor | None:
        """The tensor that is returned in this value's place."""
        return value if isinstance(value, Tensor) else None

    def place(self, leaf: Found, keys: Keys) -> None:
        """What the function made itself is named where it is held furthest out, as after `W1 = initial_weights()`."""
        if leaf.origin == "made" and len(self.calls) < self.depths.get(leaf, sys.maxsize):
            leaf.keys, self.depths[leaf] = keys, len(self.calls)

    def names_in_modules(self) -> dict[Found, str]:
        return {}

    def note(self, node: Tensor, *_: Any) -> None:
        self.lines[node] = self.line()

    def run(self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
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
        return (self.calls[-1].frame.f_code.co_filename, self.calls[-1].line) if self.calls else ("<the call>", 0)

    def where(self) -> str:
        return located(*self.line())

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if not _is_users_function(frame):
            return None
        self.undo.keep(frame.f_globals)
        frame.f_globals.setdefault("float", float)  # where it can be replaced
        self.calls.append(call := _Call(frame, next(self.numbers), Constant(0.0).born, frame.f_lineno))
        self.log(call, self.look(call, list(frame.f_locals), "global"), "argument")
        call.replace()
        frame.f_trace, frame.f_trace_opcodes = self.on_line, bool(pauses(frame.f_code))
        return self.on_line

    def on_line(self, frame: FrameType, event: str, result: Any) -> Any:
        """Compare what the variables of the last line held before and after it, and look at those of the next."""
        if event == "exception" or (event == "opcode" and frame.f_lasti not in pauses(frame.f_code)):
            return self.on_line
        call = self.calls[-1]
        for keys, (value, node) in self.look(call, call.names, "made").items():
            if keys not in call.held or node is not call.held[keys][1]:
                in_place = keys in call.held and value is call.held[keys][0]
                self.log(call, {keys: (value, node)}, "changed" if in_place else "assigned")
        if event == "opcode" and pauses(frame.f_code)[frame.f_lasti] in call.replacements:
            raise GraphError(f"{self.where()}\nPut these statements on lines of their own, so that record can follow.")
        if event != "return":
            call.line, call.names = frame.f_lineno, names_by_line(frame.f_code)[frame.f_lineno]
            self.path.append(self.line())
            call.held = self.look(call, call.names, "global")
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
                if (new := self.visit(old, (name,), "made" if is_local else origin, found, set())) is not old:
                    (call.replacements if variables is own else variables)[name] = new
        return held

    def visit(self, value: Any, keys: Keys, origin: str | None, held: Held, around: set[int]) -> Any:
        """Meet a value and all that it holds, and return what is to replace it. Without an origin, only look."""
        self.undo.keep(value)
        if origin:
            value = self.meet(value, keys, origin)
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
            if node is not None and node.op and node.born > call.start and is_variable(keys[0]):
                rank = kind == "returned", len(keys) > 1, len(self.calls)  # a plain variable first; then the outermost
                if node not in self.best or rank < self.best[node][0]:
                    self.best[node] = rank, keys


def _is_users_function(frame: FrameType) -> bool:
    """An import and a class's body are no functions. Dataclasses and named tuples make theirs from strings."""
    code, module = frame.f_code, frame.f_globals
    if is_library(code.co_filename) or is_library(module.get("__file__")) or "_tuple_new" in module:
        return False
    return bool(code.co_flags & inspect.CO_OPTIMIZED)


def located(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f"{file}, line {line}" + (f": {source}" if source else "")


def untrack(leaves: Iterable[Tensor], nodes: Iterable[Tensor]) -> None:
    """Make constants of these leaves, and of those nodes (oldest first) that depend on no others."""
    for x in leaves:
        x.requires_grad = False
    for node in nodes:
        node.requires_grad &= any(x.requires_grad and node.op and node.op.rule(i) for i, x in enumerate(node.inputs))
