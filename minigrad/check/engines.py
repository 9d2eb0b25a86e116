"""`check_engine` tests a scalar autodiff class in the style of micrograd, on random programs."""

import contextlib
import inspect
import itertools
import math
import operator
import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import GradientError
from .examples import Report

OPERATORS = {"add": "+", "mul": "*", "pow": "**", "sub": "-", "truediv": "/"}
KNOWN: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")},
    **{"abs": abs, "relu": lambda x: max(x, 0), "sigmoid": lambda x: 1 / (1 + math.exp(-x))},
}
NOT_MATHEMATICS = re.compile(
    "^_|back|grad|draw|plot|show|vis|render|print|save|detach|stop|step|update|reset|copy|clone"
)
NUMBERS = (2.0, 3.0, 0.5, -1.5, 0.75, -0.25, 1.25, -2.0)


class Operation(NamedTuple):
    """Something that the class can do with one value or two. With a plain number, as in `2 - a`, it takes one."""

    method: str
    spelling: str  # "{} + {}"
    run: Callable[..., Any]
    on_floats: Callable[..., float]

    @property
    def arity(self) -> int:
        return self.spelling.count("{}")


class Line(NamedTuple):
    operation: Operation
    inputs: tuple[int, ...]  # the numbers of earlier lines


Program = tuple[float | Line, ...]  # a float makes a leaf; the last line is the loss


class Fault(NamedTuple):
    kind: str
    shown: str  # a last line for the program
    got: float = 0
    paths: Sequence[float] = ()  # what each path from the leaf to the loss should add


class Engine(NamedTuple):
    """The class under test, and what is wrong when it runs a program."""

    Value: Any

    def run(self, program: Program) -> list[Any]:
        nodes: list[Any] = []
        for line in program:
            inputs = [nodes[i] for i in _inputs(line)]
            nodes.append(self.Value(line) if isinstance(line, float) else line.operation.run(*inputs))
        nodes[-1].backward()
        return nodes

    def fault(self, program: Program) -> Fault | None:
        if not (truth := _truth(program)):
            return None
        values, paths = truth
        kept = []  # a set's order depends on addresses, so a faulty walk may be right by luck; this varies them
        for _ in range(4):
            try:
                kept.append(nodes := self.run(program))
                found = [(i, float(nodes[i].grad or 0)) for i in paths]
            except Exception as error:
                return Fault("error", f"# raises {type(error).__name__}: {error}")
            claims = [(len(program) - 1, "data", float(nodes[-1].data), values[-1:])]
            for i, kind, got, terms in claims + [(i, "grad", got, paths[i]) for i, got in found]:
                if not _close(got, right := sum(terms), sum(map(abs, terms))):
                    return Fault(kind, f"print({_name(i)}.{kind})  # {got:.6g}, but should be {right:.6g}", got, terms)
        return None


def check_engine(Value: Any, *, examples: int = 200, seed: int = 0) -> Report:
    """Test a class with `Value(2.0)`, `.data`, `.grad` and `.backward()`, through the operators and methods it has.

    A GradientError shows a few lines of Python that go wrong, and the likely cause.
    """
    __tracebackhide__ = True
    leaf = Value(2.0)
    if missing := [name for name in ("data", "grad", "backward") if not hasattr(leaf, name)]:
        raise TypeError(f"check_engine needs .data, .grad and .backward(), and Value(2.0) has no .{missing[0]}")
    engine, rng, report = Engine(Value), random.Random(seed), Report()
    operations, refused = _operations(Value)
    # Other operations are often built from + and *, so a fault in those two, or in the walk, must show first.
    basic = [operation for operation in operations if operation.spelling in ("{} + {}", "{} * {}")]
    for program in itertools.chain(_programs(basic, rng, examples // 4), _programs(operations, rng, examples)):
        if fault := engine.fault(program):
            program, fault = _shrunk(engine, program, fault)
            lines = [f"    {line}" for line in [*_source(program, type(leaf).__name__), fault.shown]]
            raise GradientError("\n".join(["this program goes wrong:", *lines, _cause(engine, program, fault)]))
        if truth := _truth(program):
            report.examples += 1
            report.comparisons += len(truth[1])
    if not report.comparisons:
        raise TypeError("check_engine has nothing to check: the class has no operator or method that gives a new value")
    report.notes.append(f"Checked: {', '.join(dict.fromkeys(operation.method for operation in operations))}.")
    report.notes += (
        [f"Not checked, since the class refuses them: {', '.join(refused[:8])}{', …' * (len(refused) > 8)}."]
        if refused
        else []
    )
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
    for name, _ in sorted(inspect.getmembers(kind, inspect.isfunction), key=lambda member: member[0] not in KNOWN):
        call = operator.methodcaller(name)
        own = lambda x, call=call: float(call(Value(x)).data)  # noqa: E731 (its slope is measured on its own values)
        forms += [] if NOT_MATHEMATICS.search(name) else [Operation(name, f"{{}}.{name}()", call, KNOWN.get(name, own))]

    def works(form: Operation) -> bool:
        with contextlib.suppress(Exception):
            return hasattr(form.run(*map(Value, (0.75, 0.5)[: form.arity])), "grad")
        return False

    forms = [form for form in forms if inspect.isroutine(getattr(kind, form.method, None))]
    working = {form.method for form in forms if works(form)}
    broken = {form.method for form in forms if form.method[0] == "_" or form.method in KNOWN} - working
    operations = [form for form in forms if works(form) or form.method in broken]
    refused = {form.spelling.format("a", "b") for form in forms if form not in operations and form.method in working}
    return operations, sorted(refused)


def _truth(program: Program) -> tuple[list[float], dict[int, list[float]]] | None:
    """Each line's value, and for each leaf the product of the slopes along each path. None near a kink or a pole."""
    values: list[float] = []
    slopes: list[list[float]] = []
    try:
        for line in program:
            xs = [] if isinstance(line, float) else [values[i] for i in line.inputs]
            values.append(line if isinstance(line, float) else line.operation.on_floats(*xs))
            slopes.append([_slope(line.operation.on_floats, xs, k) for k in range(len(xs))])  # type: ignore[union-attr]
            if not abs(float(values[-1])) < 30:
                return None
    except (ArithmeticError, ValueError, TypeError, AssertionError):
        return None
    paths: list[list[float]] = [[] for _ in program[1:]] + [[1.0]]
    for at, line in reversed(list(enumerate(program))):
        for i, slope in zip(_inputs(line), slopes[at]):
            paths[i] += [slope * product for product in paths[at]]
    return values, {i: paths[i] for i, line in enumerate(program) if isinstance(line, float)}


def _slope(f: Callable[..., float], xs: list[float], k: int) -> float:
    before, here, after = (float(f(*xs[:k], xs[k] + step, *xs[k + 1 :])) for step in (-1e-5, 0, 1e-5))
    if not (abs(after - 2 * here + before) < 1e-8 and abs(after - before) < 1e-3):
        raise ValueError("too steep, or too sharp a bend")
    return (after - before) / 2e-5


def _close(got: float, right: float, size: float = 0) -> bool:
    return abs(got - right) <= 1e-4 * max(abs(right), size) + 1e-6


def _inputs(line: float | Line) -> tuple[int, ...]:
    return () if isinstance(line, float) else line.inputs


def _programs(operations: list[Operation], rng: random.Random, count: int) -> Iterator[Program]:
    """Each operation alone, and then random programs."""
    for operation in operations:
        for leaves in itertools.permutations(NUMBERS, operation.arity):
            yield (*leaves, Line(operation, tuple(range(operation.arity))))
    for i in range(count if operations else 0):
        if _inputs((program := _random_program(operations, rng, 2 + i % 8))[-1]):
            yield _rebuilt(program, len(program) - 1)


def _random_program(operations: list[Operation], rng: random.Random, length: int) -> Program:
    program: Program = tuple(rng.sample(NUMBERS, rng.randint(1, 3)))
    joining = [operation for operation in operations if operation.arity == 2] or operations
    for _ in range(length):
        method = rng.choice(sorted({operation.method for operation in operations}))
        operation = rng.choice(rng.choice([joining, [other for other in operations if other.method == method]]))
        inputs = rng.sample([len(program) - 1, rng.randrange(len(program))][: operation.arity], operation.arity)
        longer = (*program, Line(operation, tuple(inputs)))
        program = longer if _truth(longer) else program
    return program


def _rebuilt(program: Program, root: int, shared: Callable[[int], bool] = lambda i: True) -> Program:
    """The lines that `root` needs. One that is not `shared` is computed anew for each of its uses."""
    lines: list[float | Line] = []
    placed: dict[int, int] = {}

    def place(i: int) -> int:
        if i not in placed or not shared(i):
            line = program[i]
            lines.append(line if isinstance(line, float) else line._replace(inputs=tuple(map(place, line.inputs))))
            placed[i] = len(lines) - 1
        return placed[i]

    place(root)
    return tuple(lines)


def _unshared(program: Program) -> Program:
    return _rebuilt(program, len(program) - 1, shared=lambda i: False)


def _shrunk(engine: Engine, program: Program, fault: Fault) -> tuple[Program, Fault]:
    """The shortest program that fails. It uses a value twice only if the fault needs that."""
    if alone := engine.fault(_unshared(program)):
        program, fault = _unshared(program), alone
    for smaller in map(_unshared, _smaller(program)) if alone else _smaller(program):
        if len(smaller) < len(program) and _inputs(smaller[-1]) and (found := engine.fault(smaller)):
            return _shrunk(engine, smaller, found)
    return program, fault


def _smaller(program: Program) -> Iterator[Program]:
    """Stop at an earlier line, or put a leaf or an earlier line in the place of one."""
    yield from (_rebuilt(program, root) for root in range(len(program)))
    for at in range(len(program) - 1):
        for number in NUMBERS[:4]:
            yield _rebuilt((*program[:at], number, *program[at + 1 :]), len(program) - 1)
        for earlier in range(at):
            rewired = tuple(
                x if isinstance(x, float) else x._replace(inputs=tuple(earlier if i == at else i for i in x.inputs))
                for x in program
            )
            yield _rebuilt(rewired, len(program) - 1)


def _name(i: int) -> str:
    return chr(ord("a") + i) if i < 26 else f"v{i}"


def _source(program: Program, kind: str) -> Iterator[str]:
    for i, line in enumerate(program):
        text = (
            f"{kind}({line})" if isinstance(line, float) else line.operation.spelling.format(*map(_name, line.inputs))
        )
        yield f"{_name(i)} = {text}"
    yield f"{_name(len(program) - 1)}.backward()"


def _cause(engine: Engine, program: Program, fault: Fault) -> str:
    """Found by experiment: does the fault stay when no value is used twice, and which paths make up the number?"""
    lines = [line for line in program if isinstance(line, Line)]
    methods = " or ".join(dict.fromkeys(line.operation.method for line in lines))
    first, root = lines[0].operation, len(program) - 1
    if fault.kind != "grad":
        if len(lines) > 1:
            return "The cause is not one of the usual ones."
        if fault.kind == "data" and first.method.startswith("__r"):
            return f"Likely cause: the reflected operator {methods}. In 3 - a, Python passes a as self and 3 as other."
        return f"Likely cause: {methods} computes a wrong value." if fault.kind == "data" else "It should run."
    if engine.fault(_unshared(program)):
        if len(lines) == 1 and not engine.run(program)[-1].grad and not fault.got:
            return "Likely cause: backward() does not start by setting the result's own gradient to 1."
        if len(lines) == 1 and first.method == "__add__" and _made_of(fault, (2, 3)):
            return "Likely cause: a node is visited twice, or else a wrong rule in __add__."
        if len(lines) == 1:
            return f"Likely cause: a wrong rule in {'the reflected operator ' * methods.startswith('__r')}{methods}."
        local = _truth(_rebuilt(program, program.index(lines[0])))
        if not fault.got:
            return (
                "Likely cause: a node is visited too early, or never. Each must be among its result's children, "
                "and the walk must go from the result back to the leaves."
            )
        if local and any(_close(fault.got, paths[0]) for paths in local[1].values()):
            return f"Likely cause: a wrong rule in {first.method}: it is not multiplied by the result's gradient."
        return f"Each line is right alone, so look at how {methods} use the result's gradient."
    if engine.fault(_rebuilt(program, root, shared=lambda i: isinstance(program[i], float))):
        if _made_of(fault, (0, 1)):
            return f"Likely cause: a gradient is overwritten in {methods}, or in backward(). Write +=, not =."
        if not _made_of(fault, (1, 2, 3, 4)):
            return "It goes wrong only when a value is used twice. The cause is not one of the usual ones."
    twice, early = _made_of(fault, (1, 2, 3, 4)), _made_of(fault, (0, 1))
    causes = ["is visited twice"] * twice + ["is visited too early, before all its uses have added their parts"] * early
    if not causes:
        return "It goes wrong only when a computed value is used twice. Look at the order of the walk."
    return f"Likely cause: a node {', or '.join(causes)}. Visit each once, in reverse topological order."


def _made_of(fault: Fault, counts: tuple[int, ...]) -> bool:
    """Whether the wrong gradient comes out if each path is counted one of these numbers of times."""
    tries = itertools.product(counts, repeat=len(fault.paths)) if len(fault.paths) <= 6 else ()
    return any(_close(fault.got, sum(map(operator.mul, ks, fault.paths))) for ks in tries)
