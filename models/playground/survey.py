"""The inputs and weights that a program gives, and what comes of it when the student gives others."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minigrad.core import Constant, Tensor, Value, ancestors, plain
from minigrad.graph import reached
from minigrad.show.derivation import Chain

from .mistakes import Mistake, NothingToDraw
from .program import Execution, Place, Program, same
from .surroundings import Output

MOST_NUMBERS = 20_000  # in all inputs and weights, since the address holds them


@dataclass
class Given:
    """An input or a weight, as the program gives it."""

    place: Place
    start: Value
    role: str
    labels: Mapping[int, Any] | None = None
    is_tracked: bool = False

    @property
    def mark(self) -> str:
        """It changes with the shape and the starting value, and a trained value is kept as long as it does not."""
        return f"{zlib.crc32(str(self.start.shape).encode() + self.start.astype(float).tobytes()):x}"


class Result:
    """The program at some values. A picture needs a run with names, but names would change what it prints."""

    def __init__(self, program: Program, values: Mapping[Place, Value], output: Output, named: bool = False) -> None:
        self.program, self._values, self._is_named = program, values, named or not program.is_python
        self.execution = program.run(values, output, named=named)
        if named and output.text():
            self.execution, self._is_named = program.run(values, output), False
        self.printed, self.updated = output.text(), self.execution.updated()
        self.name, self.L = program.loss(self.execution)
        self.trained_name, self.trained = self.name, self.L
        if (total := self.execution.variables.get("training_loss")) is not None:  # L is then only one example
            self.trained_name, self.trained = "training_loss", program.checked("training_loss", total)

    @cached_property
    def named(self) -> tuple[Tensor, Execution]:
        if self._is_named and not self.updated:
            return self.L, self.execution
        loss_op = self.execution.births.index(self.L.born) + 1 if self.updated and self.L.op else None
        execution = self.program.run(self._values, Output(), named=True, loss_op=loss_op)
        L = self.program.loss(execution)[1]
        if loss_op and not same(L, self.L.data):
            raise NothingToDraw("It goes another way each time, so its last loss cannot be drawn.")
        execution.rewind()
        return L, execution


class Survey:
    def __init__(self, program: Program, output: Output) -> None:
        self.program = program
        self._values: Mapping[Place, Value] = {}
        self._result = Result(program, {}, output)
        L, execution = self._result.named
        chain = Chain(L, execution.variables)
        role, used = chain.graph.role, set(chain.variables)
        self.given: dict[str, Given] = {}
        for place, t in execution.leaves.items():
            if t in used:
                is_trained = t.requires_grad and self._result.execution.leaves.get(place) in self._result.updated
                start, kind = execution.starts.get(t, np.array(plain(t))), "weight" if is_trained else role(t).kind
                self.given[chain.name(t)] = Given(place, start, kind, t.labels, t in chain.grads)
        for name, x in self._plain_values().items():
            node = next((node for node in chain.nodes if _holds(node, x)), None)
            self.given.setdefault(name, Given(name, x, "unknown" if node is None else role(node).kind))
        if (count := sum(each.start.size for each in self.given.values())) > MOST_NUMBERS:
            raise NothingToDraw(f"Its inputs and weights are {count:,} numbers, and the page holds {MOST_NUMBERS:,}.")

    def at(self, values: Mapping[str, Value], output: Output, drawn: bool) -> Result:
        """The latest result is kept, since a click on another tab asks for it again."""
        places = {self.given[name].place: np.array(x, float) for name, x in values.items() if name in self.given}
        if places.keys() != self._values.keys() or any((x != self._values[p]).any() for p, x in places.items()):
            named = drawn and not (self._result.printed or self._result.updated)  # then one run serves for both
            self._result, self._values = Result(self.program, places, output, named), places
        return self._result

    def _plain_values(self) -> dict[str, Value]:
        """The plain numbers and arrays that enter the loss. Equal numbers prove nothing, so others are tried."""
        L, execution = self._result.named
        nodes, found = ancestors(L), {}
        for name in (name for names in self.program.assigned.values() for name in names):
            x = execution.variables.get(name)
            is_numbers = isinstance(x, int | float | np.ndarray) and np.asarray(x).dtype.kind in "iuf"
            if is_numbers and any(_holds(node, x) for node in nodes):
                found[name] = np.array(x, float)
        # Each moves a little towards 0.43, so that a probability stays one.
        probes = {name: x + (0.43 - x) * (i + 1) / 997 for i, (name, x) in enumerate(found.items())}
        arrived = self._arriving(probes) if probes else []
        if not arrived and len(probes) > 1:  # one may be a size or an index, which must be whole
            arrived = [name for name, x in probes.items() if self._arriving({name: x})]
        return {name: found[name] for name in arrived}

    def _arriving(self, probes: dict[str, Value]) -> list[str]:
        with suppress(Mistake):
            L = Result(self.program, dict(probes.items()), Output()).L
            seen = reached([L])  # not `ancestors`, which refuses a loss that an update has outdated
            return [name for name, x in probes.items() if any(_holds(node, x) for node in seen)]
        return []


def _holds(node: Tensor, x: Value) -> bool:
    return isinstance(node, Constant) and node.dtype.kind == "f" and node.shape == np.shape(x) and same(node, x)
