"""`check_engine` tests a scalar autodiff class in the style of micrograd, on random programs."""

import contextlib
import inspect
import itertools
import math
import operator
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from hypothesis import strategies as st

from ..errors import GradientError
from .examples import Report, search

OPERATORS = {"add": "+", "mul": "*", "pow": "**", "sub": "-", "truediv": "/"}
KNOWN: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")},
    **{"abs": abs, "relu": lambda x: max(x, 0), "sigmoid": lambda x: 1 / (1 + math.exp(-x))},
}
NOT_MATHEMATICS = re.compile(
    "^_|back|grad|draw|plot|show|vis|render|print|save|detach|stop|step|update|reset|copy|clone"
)
NUMBERS = (2.0, 3.0, 0.5, -1.5, 0.75, -0.25, 1.25, -2.0, 7.0, -7.0)


class Operation(NamedTuple):
    """Something that the class can do. `a + b` takes two values, `2 - a` one, and `Value(2.0)` none."""

    method: str
    spelling: str  # "{} + {}"
    run: Callable[..., Any]
    on_floats: Callable[..., float]

    @property
    def arity(self) -> int:
        return self.spelling.count("{}")


class Line(NamedTuple):
    operation: Operation
    inputs: tuple[int, ...] = ()  # the numbers of earlier lines; a leaf has none


Program = tuple[Line, ...]  # the last line is the loss


class Fault(NamedTuple):
    kind: Literal["error", "data", "grad"]
    shown: str  # a last line for the program
    got: float = 0
    paths: Sequence[float] = ()  # what each path from the leaf to the loss should add


def check_engine(Value: Any, *, examples: int = 200, seed: int = 0) -> Report:
    """Test a class with `Value(2.0)`, `.data`, `.grad` and `.backward()`, through the operators and methods it has.

    A GradientError shows a few lines of Python that go wrong, and the likely cause.
    """
    __tracebackhide__ = True
    leaf = Value(2.0)
    if missing := [name for name in ("data", "grad", "backward") if not hasattr(leaf, name)]:
        raise TypeError(f"check_engine needs .data, .grad and .backward(), and Value(2.0) has no .{missing[0]}")
    if methods := [name for name in ("data", "grad") if callable(getattr(leaf, name))]:
        raise TypeError(f"check_engine needs .{methods[0]} to be a number, and in this class it is a method")
    report, (operations, refused) = Report(), _operations(Value)
    leaves = [Line(Operation("", f"{type(leaf).__name__}({c})", partial(Value, c), partial(float, c))) for c in NUMBERS]

    def test(program: Program) -> None:
        if fault := _fault(program):
            alone = _fault(_unshared(program))  # it uses a value twice only if the fault needs that
            raise GradientError(_told(_unshared(program), alone) if alone else _told(program, fault))
        if truth := _truth(program):
            report.examples += 1
            report.comparisons += len(truth[1])

    # Other operations are often built from + and *, so a fault in those two, or in the walk, must show first.
    basic = [operation for operation in operations if operation.spelling in ("{} + {}", "{} * {}")]
    for chosen, count in ((basic, examples // 4), (operations, examples)):
        for program in _short_programs(chosen, basic, leaves):
            test(program)
        if chosen and count and (failures := search(test, _programs(chosen, leaves), count, seed)):
            raise GradientError(min((str(error) for _, error in reversed(failures)), key=lambda text: text.count("\n")))
    if not report.comparisons:
        raise TypeError("check_engine has nothing to check: the class has no operator or method that gives a new value")
    report.notes.append(f"Checked: {', '.join(dict.fromkeys(operation.method for operation in operations))}.")
    if refused:
        listed = ", ".join(refused[:8]) + (", …" if len(refused) > 8 else "")
        report.notes.append(f"Not checked, since they raise an error or give no new value: {listed}.")
    return report.concluded()


def _operations(Value: Any) -> tuple[list[Operation], list[str]]:
    """What the class can do, and what it refuses. A method that refuses everything is kept, to be shown failing."""
    kind = type(Value(2.0))
    forms = [Operation("__neg__", "-{}", operator.neg, operator.neg), Operation("__abs__", "abs({})", abs, abs)]
    for name, sign in OPERATORS.items():
        f = getattr(operator, name)
        forms.append(Operation(f"__{name}__", f"{{}} {sign} {{}}", f, f))
        for c in (3, 2, -1, 0.5):
            left, right = (lambda a, f=f, c=c: f(a, c)), (lambda a, f=f, c=c: f(c, a))
            forms.append(Operation(f"__{name}__", f"{{}} {sign} {c}", left, left))
            forms += [Operation(f"__r{name}__", f"{c} {sign} {{}}", right, right)] if c > 0 else []
    for name, method in sorted(inspect.getmembers(kind, inspect.isfunction), key=lambda member: member[0] not in KNOWN):
        call = operator.methodcaller(name)
        own = lambda x, call=call: float(call(Value(x)).data)  # noqa: E731 (its slope is measured on its own values)
        needs_no_argument = method.__code__.co_argcount - len(method.__defaults__ or ()) <= 1
        if needs_no_argument and not NOT_MATHEMATICS.search(name):
            forms.append(Operation(name, f"{{}}.{name}()", call, KNOWN.get(name, own)))

    def works(form: Operation) -> bool:
        try:
            return hasattr(form.run(*map(Value, (0.75, 0.5)[: form.arity])), "grad")
        except Exception as error:
            if isinstance(error, NameError | AttributeError) and form.method[0] != "_":  # a slip, and no refusal
                shown = form.spelling.format(f"{kind.__name__}(0.75)")
                raise GradientError(f"{shown} raises {type(error).__name__}: {error}") from error
            return False

    forms = [form for form in forms if inspect.isroutine(getattr(kind, form.method, None))]
    working = {form.method for form in forms if works(form)}
    broken = {form.method for form in forms if form.method[0] == "_" or form.method in KNOWN} - working
    operations = [form for form in forms if works(form) or form.method in broken]
    return operations, sorted({form.spelling.format("a", "b") for form in forms if form not in operations})


def _run(program: Program) -> list[Any]:
    nodes: list[Any] = []
    for operation, inputs in program:
        nodes.append(operation.run(*(nodes[i] for i in inputs)))
    nodes[-1].backward()
    return nodes


def _fault(program: Program) -> Fault | None:
    """What is wrong when the class runs this program."""
    if not program[-1].inputs or not (truth := _truth(program)):
        return None
    values, paths = truth
    kept = []  # a set's order depends on addresses, so a faulty walk may be right by luck; this varies them
    for _ in range(4):
        try:
            kept.append(nodes := _run(program))
            grads = {i: float(nodes[i].grad or 0) for i in paths}
        except Exception as error:
            return Fault("error", f"# raises {type(error).__name__}: {error}")
        if not _close(got := float(nodes[-1].data), values[-1:]):
            return Fault("data", f"print({_name(len(nodes) - 1)}.data)  # {got:.6g}, but should be {values[-1]:.6g}")
        for i, got in grads.items():
            if not _close(got, paths[i]):
                shown = f"print({_name(i)}.grad)  # {got:.6g}, but should be {sum(paths[i]):.6g}"
                return Fault("grad", shown, got, paths[i])
    return None


def _truth(program: Program) -> tuple[list[float], dict[int, list[float]]] | None:
    """Each line's value, and for each leaf the product of the slopes along each path. None near a kink or a pole."""
    values: list[float] = []
    slopes: list[list[float]] = []
    try:
        for operation, inputs in program:
            xs = [values[i] for i in inputs]
            values.append(operation.on_floats(*xs))
            slopes.append([_slope(operation.on_floats, xs, k) for k in range(len(xs))])
            if not abs(float(values[-1])) < 30:
                return None
    except (ArithmeticError, ValueError, TypeError, AssertionError):
        return None
    paths: list[list[float]] = [[] for _ in program[1:]] + [[1.0]]
    for at, line in reversed(list(enumerate(program))):
        for i, slope in zip(line.inputs, slopes[at]):
            paths[i] += [slope * product for product in paths[at]]
    return values, {i: paths[i] for i, line in enumerate(program) if not line.inputs}


def _slope(f: Callable[..., float], xs: list[float], k: int) -> float:
    before, here, after = (float(f(*xs[:k], xs[k] + step, *xs[k + 1 :])) for step in (-1e-5, 0, 1e-5))
    if not (abs(after - 2 * here + before) < 1e-8 and abs(after - before) < 1e-3):
        raise ValueError("too steep, or too sharp a bend")
    return (after - before) / 2e-5


def _close(got: float, terms: Sequence[float]) -> bool:
    return abs(got - sum(terms)) <= 1e-4 * sum(map(abs, terms)) + 1e-6


def _short_programs(operations: list[Operation], basic: list[Operation], leaves: list[Line]) -> Iterator[Program]:
    """Each operation alone; then with its result used further; then with an input that is used twice."""
    # One that is built on others, as a / b may be on b ** -1, comes after them.
    operations = sorted(operations, key=lambda operation: len(_methods_called(operation, leaves[0].operation)))
    for operation in operations:
        for inputs in itertools.permutations(leaves, operation.arity):
            yield (*inputs, Line(operation, tuple(range(operation.arity))))
    yield from ((leaves[0], Line(operation, (0, 0))) for operation in operations if operation.arity == 2)
    # Lines 0 and 1 are leaves, line 2 joins them, line 3 is the operation on x, and the last joins line 3 with another.
    for x, last in ((0, (3, 1)), (2, (3, 1)), (0, (3, 0)), (0, (0, 3)), (2, (3, 2)), (2, (2, 3))):
        for operation, join in itertools.product(operations, basic):
            tried = Line(operation, (x, 1)[: operation.arity])
            yield _needed((leaves[2], leaves[4], Line(join, (0, 1)), tried, Line(join, last)))


def _methods_called(operation: Operation, leaf: Operation) -> set[str]:
    called, inputs, before = set(), [leaf.run() for _ in range(operation.arity)], sys.getprofile()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
    with contextlib.suppress(Exception):  # its own program will show the error
        operation.run(*inputs)
    sys.setprofile(before)
    return called.intersection(dir(inputs[0]))


@st.composite
def _programs(draw: st.DrawFn, operations: list[Operation], leaves: list[Line]) -> Program:
    """Each line reads the line before it, and perhaps a new leaf or an earlier line."""
    joining = [operation for operation in operations if operation.arity == 2] or operations
    kinds, others = st.sampled_from(operations) | st.sampled_from(joining), st.sampled_from(leaves) | st.integers(0, 9)
    program: Program = (draw(st.sampled_from(leaves)),)
    for operation, other, swapped in draw(st.lists(st.tuples(kinds, others, st.booleans()), min_size=1, max_size=9)):
        new = [other] if isinstance(other, Line) else []
        inputs = (len(program) - 1, len(program) if new else other % len(program))[: operation.arity]
        longer = (*program, *new, Line(operation, inputs[::-1] if swapped else inputs))
        program = longer if _truth(longer) else program
    return _needed(program)


def _needed(program: Program, shared: Callable[[Line], bool] = lambda line: True) -> Program:
    """The lines that the last one needs. One that is not `shared` is computed anew for each of its uses."""
    lines: list[Line] = []
    placed: dict[int, int] = {}

    def place(i: int) -> int:
        if i not in placed or not shared(program[i]):
            lines.append(Line(program[i].operation, tuple(map(place, program[i].inputs))))
            placed[i] = len(lines) - 1
        return placed[i]

    place(len(program) - 1)
    return tuple(lines)


def _unshared(program: Program) -> Program:
    return _needed(program, shared=lambda line: False)


def _name(i: int) -> str:
    return chr(ord("a") + i) if i < 26 else f"v{i}"


def _told(program: Program, fault: Fault) -> str:
    lines = [f"{_name(i)} = {op.spelling.format(*map(_name, inputs))}" for i, (op, inputs) in enumerate(program)]
    lines += [f"{_name(len(program) - 1)}.backward()", fault.shown]
    return "\n".join(["this program goes wrong:", *(f"    {line}" for line in lines), _cause(program, fault)])


def _cause(program: Program, fault: Fault) -> str:
    """Found by experiment: does the fault stay when no value is used twice, and which paths make up the number?"""
    first, *rest = [line for line in program if line.inputs]
    methods = " or ".join(dict.fromkeys(line.operation.method for line in (first, *rest)))
    if not rest and (fault.kind != "grad" or _fault(_unshared(program))):
        return _cause_in_one_line(program, fault)
    if fault.kind != "grad":
        return "The cause is not one of the usual ones."
    if _fault(_unshared(program)):
        if not fault.got:
            return (
                "Likely cause: a node is visited too early, or never. Each must be among its result's children, "
                "and the walk must go from the result back to the leaves."
            )
        local = _truth(_needed(program[: program.index(first) + 1]))
        if local and any(_close(fault.got, paths[:1]) for paths in local[1].values()):
            method = first.operation.method
            return f"Likely cause: a wrong rule in {method}: it is not multiplied by the result's gradient."
        return f"Each line is right alone, so look at how {methods} use the result's gradient."
    repeated, lost = _made_of(fault, (1, 2, 3, 4)), _made_of(fault, (0, 1))
    if _fault(_needed(program, shared=lambda line: not line.inputs)):  # it is enough to use a leaf twice
        if lost:
            return f"Likely cause: a gradient is overwritten in {methods}, or in backward(). Write +=, not =."
        if not repeated:
            return "It goes wrong only when a value is used twice. The cause is not one of the usual ones."
    if not repeated and not lost:
        return "It goes wrong only when a computed value is used twice. Look at the order of the walk."
    causes = {"is visited twice": repeated, "is visited too early, before all its uses have added their parts": lost}
    likely = ", or ".join(cause for cause, fits in causes.items() if fits)
    return f"Likely cause: a node {likely}. Visit each once, in reverse topological order."


def _cause_in_one_line(program: Program, fault: Fault) -> str:
    method = program[-1].operation.method
    culprit = f"the reflected operator {method}" if method.startswith("__r") else method
    if fault.kind == "error":
        return "It should run."
    if fault.kind == "data" and culprit != method:
        return f"Likely cause: {culprit}. In 3 - a, Python passes a as self and 3 as other."
    if fault.kind == "data":
        return f"Likely cause: {method} computes a wrong value."
    if not fault.got and not _run(program)[-1].grad:
        return "Likely cause: backward() does not start by setting the result's own gradient to 1."
    if method == "__add__" and _made_of(fault, (2, 3)):
        return "Likely cause: a node is visited twice, or else a wrong rule in __add__."
    return f"Likely cause: a wrong rule in {culprit}."


def _made_of(fault: Fault, counts: tuple[int, ...]) -> bool:
    """Whether the wrong gradient comes out if each path is counted one of these numbers of times."""
    tries = itertools.product(counts, repeat=len(fault.paths)) if len(fault.paths) <= 6 else ()
    return any(_close(fault.got, [sum(map(operator.mul, ks, fault.paths))]) for ks in tries)
