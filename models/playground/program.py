"""A student's program, which can be run again with other values for its inputs and weights.

A drag runs all of it again, so an `if`, a `print` and a plot follow the new value just as the graph does.
"""

import ast
import io
import itertools
import linecache
import random
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from minigrad import naming
from minigrad.core import Op, Tensor, Value
from minigrad.functions import ops
from minigrad.show.formula.parser import FormulaError, Formulas

from . import plots

FILE = "<your program>"
ENGINE = ("minigrad.core", "minigrad.fast", "minigrad.conditions")  # the tensors made there are computed, not given
RULES = {op: dict(vars(op)) for op in vars(ops).values() if isinstance(op, Op)}
LONGEST_OUTPUT = 20_000  # characters

# Where a value is given: (the statement, how many tensors it had made before), or the name of a plain variable.
Place = tuple[int, int] | str
Statement = tuple[int, Callable[[], object]]  # its line, and what it does


class Mistake(Exception):
    """Something wrong in the program. The line counts from 1, and the column from 0."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line, self.column = line, column


class Output(io.StringIO):
    """What a program prints. An endless loop must not fill the memory with it."""

    def write(self, text: str) -> int:
        if (room := LONGEST_OUTPUT - self.tell()) >= 0:
            super().write(text if len(text) <= room else text[:room] + "\n… and more")
        return len(text)


@dataclass
class Run:
    variables: dict[str, Any]
    made: dict[Place, Tensor] = field(default_factory=dict)
    plots: list[Callable[[], dict[str, Any]]] = field(default_factory=list)
    L: Tensor = field(init=False)

    @property
    def trained(self) -> Tensor:
        """A model's picture shows one example, while it learns from all of them."""
        return self.variables.get("training_loss", self.L)  # type: ignore[no-any-return]


class Program:
    def __init__(self, code: str, language: str) -> None:
        self.code, self.is_python = code, language == "python"
        self._compiled: list[tuple[int, CodeType]] = []
        self.plain_variables: list[str] = []  # those that are set once, at the top level
        if self.is_python:
            with located():
                self._compile()

    def _compile(self) -> None:
        linecache.cache[FILE] = (len(self.code), None, self.code.splitlines(keepends=True), FILE)
        tree = ast.parse(self.code, FILE)
        self._compiled = [(s.lineno, compile(ast.Module([s], []), FILE, "exec")) for s in tree.body]
        assignments = [statement for statement in tree.body if isinstance(statement, ast.Assign)]
        counts = Counter(_names_set(tree))
        self.plain_variables = [name for a in assignments for name in _names_set(a) if counts[name] == 1]

    def run(self, values: Mapping[Place, Value], output: Output, *, named: bool = True) -> Run:
        """Run it from the top, with `values` in place of those that it gives. Naming its tensors takes time."""
        reader = Formulas()
        run = Run({"__name__": "__main__"} if self.is_python else reader.tensors)
        statements: list[Statement]
        if self.is_python:
            statements = [(n, partial(exec, code, run.variables)) for n, code in self._compiled]
        else:
            statements = [(n, partial(reader.read, line.partition("#")[0])) for n, line in self._lines()]
        plots.wanted = run.plots
        with _repeatable(), _printing_to(output):
            for index, (line, statement) in enumerate(statements):
                with located(line):
                    _perform(statement, _giving(values, index, run.made), named and self.is_python)
                    _restore(values, run)
        run.L = self._loss(run)
        return run

    def _lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.code.split("\n"), start=1)

    def _loss(self, run: Run) -> Tensor:
        name = "L" if self.is_python else next(reversed(run.variables), "L")
        if name not in run.variables:
            raise Mistake("There is no loss to draw. Call it L, as in L = (y - w * x) ** 2.")
        for checked in {name, "training_loss"} & run.variables.keys():
            if not isinstance(L := run.variables[checked], Tensor):
                problem = f"is a {type(L).__name__}, which has no graph. Compute it from values made by mg.Tensor(…)"
            elif L.size != 1:
                problem = f"has shape {L.shape}, but a loss is one number. Take its sum or its mean"
            else:
                continue
            lines = [n for n, line in self._lines() if line.partition("=")[0].strip() == checked]
            raise Mistake(f"{checked} {problem}.", max(lines, default=None))
        return run.variables[name]  # type: ignore[no-any-return]


def _perform(statement: Callable[[], object], giving: AbstractContextManager[None], named: bool) -> None:
    """A function of its own, since `naming` would also take names from the variables of the one around it."""
    with naming() if named else nullcontext(), giving:
        statement()


def _names_set(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


@contextmanager
def located(line: int | None = None) -> Iterator[None]:
    """Turn any error into a Mistake, at the innermost line of the program that led to it."""
    try:
        yield
    except Mistake:
        raise
    except FormulaError as error:
        raise Mistake(error.message, line, error.position) from error
    except (Exception, SystemExit) as error:
        if isinstance(error, SyntaxError) and error.filename == FILE:
            raise Mistake(f"{type(error).__name__}: {error.msg}", error.lineno, (error.offset or 1) - 1) from error
        own = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE]
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError) and error.name:
            message = f"The playground has Python, NumPy and minigrad, but no {error.name}."
        raise Mistake(message, own[-1] if own else line) from error


@contextmanager
def _giving(values: Mapping[Place, Value], statement: int, made: dict[Place, Tensor]) -> Iterator[None]:
    """Note each tensor that a statement makes, even deep inside a model, and give it its value at once."""
    initialise, count = Tensor.__init__, itertools.count()

    def make(tensor: Tensor, *arguments: Any, **options: Any) -> None:
        initialise(tensor, *arguments, **options)
        if not sys._getframe(1).f_globals["__name__"].startswith(ENGINE):
            made[place := (statement, next(count))] = tensor
            if place in values:
                tensor.data = values[place]

    with _replaced(Tensor, "__init__", make):
        yield


def _restore(values: Mapping[Place, Value], run: Run) -> None:
    """A statement such as `W.data *= 0.1` must not change a value that the student has set."""
    for place, value in values.items():
        if isinstance(place, str):
            if place in run.variables:
                run.variables[place] = np.array(value) if np.ndim(value) else float(value)
        elif place in run.made:
            tensor = run.made[place]
            if not np.array_equal(tensor.data, np.asarray(value, tensor.dtype), equal_nan=True):
                tensor.data = value


@contextmanager
def _printing_to(output: Output) -> Iterator[None]:
    """A run's output replaces that of the run before. A warning is one plain line."""
    output.seek(0)
    output.truncate()
    with redirect_stdout(output), redirect_stderr(output), warnings.catch_warnings(action="default"):
        warnings.showwarning = lambda message, *_, **__: print(message)
        yield


@contextmanager
def _repeatable() -> Iterator[None]:
    """The same rules and random numbers in every run, and for everyone who opens the same link."""
    for op, as_released in RULES.items():  # an earlier program may have edited one
        vars(op).update(as_released)
    random.seed(0)
    np.random.seed(0)
    generator, seeds = np.random.default_rng, itertools.count()
    with _replaced(np.random, "default_rng", lambda seed=None: generator(next(seeds) if seed is None else seed)):
        yield


@contextmanager
def _replaced(owner: object, name: str, stand_in: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        setattr(owner, name, original)
