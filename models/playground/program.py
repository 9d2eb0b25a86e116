"""A student's program, which can be run again with other values for its inputs and weights.

A drag runs all of it again, so an `if`, a `print` and a plot follow the new value just as the graph does.
"""

import __future__

import ast
import linecache
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from types import ModuleType
from typing import Any, TypeGuard

import numpy as np

from minigrad import naming
from minigrad.core import Tensor, Value, plain
from minigrad.modes import switched, watching
from minigrad.show.formula.parser import FormulaError, Formulas

from . import plots
from .mistakes import FILE, Mistake, NothingToDraw, located
from .surroundings import Output, as_main, printing_to, repeatable

_PYTHON = re.compile(r"^\s*(import|from|def|class|for|while|with|print)\b|\b(np|mg|mm|torch)\.\w", re.MULTILINE)
_CHANGED_INSIDE = (
    "a function changes a tensor used here after making it, so the page cannot give it other values. "
    "Press Reset, or make it with its starting value, as in mg.Tensor(0.1 * W)."
)

# Where a value is given: (the statement, how many tensors it had made before), or the name of a plain variable.
Place = tuple[int, int] | str
Statement = tuple[int, Callable[[], object]]  # its line, and what it does


class Execution:
    """One run of a program. It is shown each new tensor, and gives the leaves the values that the student has set."""

    def __init__(self, variables: dict[str, Any], values: Mapping[Place, Value], loss_op: int | None) -> None:
        self.variables, self._values, self._loss_op = variables, values, loss_op
        self.plots: list[Callable[[], dict[str, Any]]] = []
        self.leaves: dict[Place, Tensor] = {}
        self.starts: dict[Tensor, Value] = {}  # each leaf's value when it was first used
        self.births: list[int] = []  # of the ops, in order
        self._newest: Tensor | None = None  # of the scalars with a graph,
        self._differentiated: Tensor | None = None  # and the last on which backward() was called
        self._unused: dict[Tensor, Place] = {}
        self._at_loss: dict[Tensor, Value] = {}  # each leaf's value when the op numbered `loss_op` was computed
        self._next = (0, 0)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with watching(self._note), switched(on_leaf=self._give):
            yield

    def _note(self, node: Tensor, *_: object) -> None:
        for x in node.inputs:
            if place := self._unused.pop(x, None):
                self.starts[x] = np.array(plain(x))
                if place in self._values and not same(x, self._values[place]):
                    raise ValueError(_CHANGED_INSIDE)
        self.births.append(node.born)
        if _is_loss(node):
            self._differentiated, self._newest = self.differentiated, node
        if len(self.births) == self._loss_op:
            self._at_loss = {leaf: np.array(plain(leaf)) for leaf in self.starts}

    def _give(self, leaf: Tensor) -> None:
        statement, count = place = self._next
        self.leaves[place], self._unused[leaf], self._next = leaf, place, (statement, count + 1)
        if place in self._values:
            leaf.data = self._values[place]

    def end_statement(self, assigned: list[str]) -> None:
        """A line such as `W.data *= 0.1` belongs to the starting value, which the student's value replaces."""
        self._next = (self._next[0] + 1, 0)
        for leaf, place in self._unused.items():
            if place in self._values and not same(leaf, self._values[place]):
                leaf.data = self._values[place]
        for name in self._values.keys() & assigned:
            value = self._values[name]
            self.variables[str(name)] = np.array(value) if np.ndim(value) else float(value)

    def rewind(self) -> None:
        """Undo the updates that came after the loss, which outdated it."""
        for leaf, value in self._at_loss.items():
            leaf.data, leaf.changed = value, 0

    @property
    def differentiated(self) -> Tensor | None:
        return self._newest if self._newest is not None and self._newest.grad is not None else self._differentiated

    def updated(self) -> set[Tensor]:
        """The leaves that the program changed after using them, as a training loop does."""
        return {leaf for leaf, start in self.starts.items() if not same(leaf, start)}


class Program:
    def __init__(self, code: str, language: str) -> None:
        self.code, self.is_python = code, language == "python"
        self.tree = self._parsed() if self.is_python else ast.Module([], [])
        with located():
            flags = __future__.annotations.compiler_flag * ("__future__" in code)  # it holds for all statements
            self._compiled = [compile(ast.Module([s], []), FILE, "exec", flags) for s in self.tree.body]
        counts = Counter(_names_set(self.tree))
        self.assigned = {  # by statement, the variables that are set there and nowhere else
            i: [name for name in _names_set(statement) if counts[name] == 1]
            for i, statement in enumerate(self.tree.body)
            if isinstance(statement, ast.Assign | ast.AnnAssign)
        }

    def _parsed(self) -> ast.Module:
        with located():
            try:
                return ast.parse(self.code, FILE)
            except SyntaxError as error:
                with suppress(FormulaError):
                    Formulas().read("\n".join(line for _, line in self._lines()))
                    raise Mistake("This looks like formulas. Choose Formulas, above it.", error.lineno) from error
                raise

    def _lines(self) -> list[tuple[int, str]]:
        return list(enumerate((line.partition("#")[0] for line in self.code.split("\n")), start=1))

    def run(
        self, values: Mapping[Place, Value], output: Output, *, named: bool = False, loss_op: int | None = None
    ) -> Execution:
        """Run it from the top, with `values` in place of those that it gives."""
        reader, module = Formulas(), ModuleType("__main__")
        execution = Execution(vars(module) if self.is_python else reader.tensors, values, loss_op)
        statements: list[Statement]
        if self.is_python:
            linecache.cache[FILE] = (len(self.code), None, self.code.splitlines(keepends=True), FILE)
            lines = (statement.lineno for statement in self.tree.body)
            statements = [(n, partial(exec, code, execution.variables)) for n, code in zip(lines, self._compiled)]
        else:
            statements = [(n, partial(self._read, reader, n, line)) for n, line in self._lines()]
        plots.wanted = execution.plots
        with as_main(module), repeatable(), printing_to(output):
            for index, (line, statement) in enumerate(statements):
                with located(line):
                    if not _perform(statement, execution.watching(), named):
                        break
                    execution.end_statement(self.assigned.get(index, []))
        return execution

    def _read(self, reader: Formulas, number: int, line: str) -> None:
        try:
            reader.read(line)
        except FormulaError as error:
            if any(_PYTHON.search(text) for _, text in self._lines()):
                raise Mistake("This looks like Python. Choose Python, above it.", number) from error
            raise

    def loss(self, execution: Execution) -> tuple[str, Tensor]:
        """L; or else `loss`, what backward() was last called on, or the last scalar that is no constant."""
        variables = execution.variables
        held = sorted(filter(_is_loss, variables.values()), key=lambda t: -t.born)
        others = [variables.get("loss") if self.is_python else None, execution.differentiated]
        if "L" in variables:
            L = variables["L"]
            if _is_loss(L) or (isinstance(L, Tensor) and L.size != 1):
                return "L", self.checked("L", L)
            held = [] if self.is_python and not isinstance(L, int) else held
        if not self.is_python and (formulas := [t for t in variables.values() if t.op and t.requires_grad]):
            held = [self.checked(str(formulas[-1].name), formulas[-1])]
        for loss in filter(_is_loss, others + held):
            return next((name for name, x in variables.items() if x is loss), loss.name or "L"), loss
        if "L" in variables:
            return "L", self.checked("L", variables["L"])
        raise NothingToDraw("There is no loss to draw. Call it L, as in L = (y - w * x) ** 2.")

    def checked(self, name: str, L: object) -> Tensor:
        if not isinstance(L, Tensor) or not L.requires_grad:
            problem = "has no graph to draw. Compute it from values made by mg.Tensor(…), outside no_grad()"
        elif L.size != 1:
            problem = f"has shape {L.shape}, but a loss is one number. Take its sum or its mean"
        else:
            return L
        lines = [n for n, line in self._lines() if line.partition("=")[0].strip() == name]
        raise NothingToDraw(f"{name} {problem}.", max(lines, default=None))


def _perform(statement: Callable[[], object], watched: AbstractContextManager[None], named: bool) -> bool:
    """Whether the program goes on. A function of its own, since `naming` reads the variables of the one around it."""
    try:
        with naming() if named else nullcontext(), watched:
            statement()
    except SystemExit as ending:
        if ending.code:
            raise
        return False
    return True


def same(t: Tensor, value: Value) -> bool:
    return np.array_equal(plain(t), np.asarray(value, t.dtype), equal_nan=True)


def _is_loss(x: object) -> TypeGuard[Tensor]:
    return isinstance(x, Tensor) and x.op is not None and x.requires_grad and x.size == 1


def _names_set(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
