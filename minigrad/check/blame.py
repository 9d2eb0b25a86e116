"""Which line of a backward pass is at fault? One is blamed only if mending it alone makes the gradients right."""

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core import Constant, GraphError, Tensor, Value
from ..graph import Graph, recompute
from .edits import LAST, Edit, edits
from .experiments import Walk, grouped
from .marking import Answer
from .pairing import Homework, Step, label

SECONDS = 1.0  # of the processor's time, for the edits
CRASHED = np.array(np.nan)
Values = Mapping[Step, Value]


class Truth(NamedTuple):
    """Something that a right backward pass may compute."""

    value: Value
    kind: str  # "gradient" of the tensor, a "term" of that, its "slope", or its "value"
    tensor: Tensor
    line: object  # the same at every time step


class Truths:
    def __init__(self, graph: Graph):
        leaves = [x for x in graph.nodes if x.op is None and x.dtype.kind == "f"]
        walk = Walk(graph, [x for x in leaves if x.shape or not isinstance(x, Constant)])
        self.gradients = walk.gradients()
        self.factors = walk.conventions()
        self.closeness = 1e-3 if any(x.dtype == np.float32 for x in graph.nodes) else 1e-6
        reached = [x for x in graph.nodes[::-1] if x in self.gradients]
        self.all = [Truth(self.gradients[x], "gradient", x, graph.line(x)) for x in reached]
        for edge, share in walk.shares().items():
            self.all.append(Truth(share, "term", edge.input, (graph.line(edge.node), edge.position)))
        for edge in replace(walk, on_paper=True).edges:
            if len(edge.inputs) == 1 and edge.input.shape == edge.node.shape:
                self.all.append(Truth(edge.rule(np.ones(edge.node.shape)), "slope", edge.node, graph.line(edge.node)))
        self.by_line = list(grouped(lambda truth: (truth.kind, truth.line), self.all).values())
        self.all += [Truth(x.data, "value", x, None) for x in graph.nodes]
        self.sizes = np.array([np.abs(truth.value).sum() for truth in self.all])

    def same(self, mine: Value, right: Value) -> bool:
        mine, allowed = laid_out(mine, np.shape(right)), self.closeness * np.max(np.abs(right), initial=0)
        return mine is not None and bool(np.all(np.abs(mine - right) <= allowed))

    def factor(self, mine: Value, x: Tensor) -> float | None:
        """The convention under which this is the gradient of x, if there is one."""
        right = self.gradients[x]
        size = np.abs(mine).sum() / np.abs(right).sum() if np.any(right) else 1
        return next((c for c in self.factors if abs(abs(c) - size) < 0.1 and self.same(mine, c * right)), None)

    def matching(self, mine: Value) -> Iterator[tuple[Truth, float]]:
        size = np.abs(mine).sum()
        for c in self.factors if size else ():
            for i in np.flatnonzero(np.abs(self.sizes * abs(c) - size) < 0.01 * size):
                if (c == 1 or self.all[i].kind in ("gradient", "term")) and self.same(mine, c * self.all[i].value):
                    yield self.all[i], c

    def gradients_like(self, mine: Value) -> list[tuple[Tensor, float]]:
        """The tensors whose gradient this is, each with the convention under which it is."""
        return [(truth.tensor, c) for truth, c in self.matching(mine) if truth.kind == "gradient"]


def laid_out(mine: Value, shape: tuple[int, ...]) -> Value:
    """In that shape, if it only has rows for columns or other axes of length 1."""
    mine = np.asarray(mine, float)
    fitting = (x for x in (mine, mine.T) if x.squeeze().shape == tuple(n for n in shape if n != 1))
    return next((x.reshape(shape) for x in fitting), None)


def _line(step: Step) -> tuple[tuple[str, int], str]:
    return step.place, label(step.made)[0]


def _run(step: Step, edit: Edit, reads: Mapping[Tensor, Value] | None = None) -> Value:
    """One step again, edited or on other values."""
    try:
        changes = {**(reads or {}), **{node: edit[node] for node in step.nodes if node in edit}}
        return recompute(step.nodes, changes).get(step.tensor, step.tensor.data)
    except (ValueError, IndexError, TypeError, GraphError):
        return CRASHED


@dataclass
class Repair:
    """A change to one line, what the steps then give, and how many results and other named gradients are then right."""

    steps: list[Step]
    values: Values
    score: tuple[int, int]
    slip: str | None = None


@dataclass
class Blame:
    homework: Homework
    truths: Truths
    paired: dict[Step, Tensor]
    answers: dict[Step, Answer]  # of the results
    factors: dict[Step, float]  # the convention of each result
    trusted: set[Step] = field(init=False)

    def __post_init__(self) -> None:
        self.steps = self.homework.steps
        self.inputs = {s for s in self.steps if s.made.kind == "argument" and s.made.call <= self.homework.top}
        self.wrong = [step for step, answer in self.answers.items() if not answer.is_right]
        self.right = {step for step in self.paired if self.is_right(step, {}, False) and np.any(step.tensor.data)}
        writing = {step for result in self.wrong for step in self._versions(result)}
        fits = {step: self.truths.matching(self._added(step, {})) for step in writing}
        sign = np.sign(max(self.factors[step] for step in self.wrong))
        terms = [step for step in writing if any(truth.kind == "term" and c == sign for truth, c in fits[step])]
        # What leads to a right gradient or term is right too, unless that is a sum in which its errors could cancel.
        self.trusted, plausible = self.right | self.inputs, {step for step in self.steps if self.is_plausible(step, {})}
        for step in reversed(self.steps):
            for read in step.reads if step in self.trusted or step in terms else ():
                shown = read in plausible or (read not in self.paired and read.tensor.size <= step.tensor.size)
                self.trusted |= {read} if shown and read not in writing else set()
        cleared = self.trusted - (self.paired.keys() - self.right)
        self.suspects = {step for result in self.wrong for step in result.upstream(cleared)}
        self.runs = grouped(_line, self.steps)

    def is_right(self, step: Step, values: Values, any_factor: bool = True) -> bool:
        value = np.asarray(values.get(step, step.tensor.data))
        if step in self.answers and step not in values:
            return self.answers[step].is_right
        if step in self.answers:
            return replace(self.answers[step], mine=value / self.factors[step]).is_right
        factor = self.truths.factor(value, self.paired[step])
        return factor == 1 or (any_factor and factor is not None)

    def is_plausible(self, step: Step, values: Values) -> bool:
        """Whether it is something that a right backward pass may compute, or adds such a thing to its variable."""
        value, added = values.get(step, step.tensor.data), self._added(step, values)
        if not step.reads and not step.before and not np.any(value):  # the zeros that a sum starts from
            return True
        return step.tensor.dtype.kind != "i" and any(next(self.truths.matching(x), None) for x in (value, added))

    def _versions(self, step: Step) -> Iterator[Step]:
        """The steps that built up this value of a variable."""
        while not step.nodes and step.reads:
            step = step.reads[0]
        yield step
        while step.before and (step.before in step.reads or step.made.kind == "changed"):
            yield (step := step.before)

    def _added(self, step: Step, values: Values) -> Value:
        now, before = values.get(step, step.tensor.data), step.before
        is_sum = before and before in step.reads and before.tensor.shape == np.shape(now)
        return now - values.get(before, before.tensor.data) if before and is_sum else now

    def tried(self, steps: list[Step], given: Values, edit: Edit, slip: str | None = None) -> Repair | None:
        """Run the backward pass again with a change, if that mends a result and spoils none."""
        values: dict[Step, Value] = {}
        for step in self.steps:
            reads = {s.tensor: values[s] for s in (*step.reads, step.before) if s and s in values}
            if step in given:
                values[step] = given[step]
            elif any(node in edit for node in step.nodes) or any(s in values for s in step.reads):
                others = {s.tensor: x for s, x in values.items() if s.nodes} if step in steps else {}
                values[step] = _run(step, edit, others | reads)
                if values[step] is CRASHED:
                    return None
        right = {step for step in self.answers if self.is_right(step, values)}
        if not right > self.answers.keys() - set(self.wrong):
            return None
        return Repair(steps, values, (len(right), sum(self.is_right(step, values) for step in self.paired)), slip)

    def by_truths(self, among: set[Step]) -> Iterator[Repair]:
        """Put right values in the place of a line's own, line by line, until that mends all and spoils nothing."""
        for line in dict.fromkeys(_line(step) for step in self.steps if step in among):
            steps = self.runs[line]
            if all(step in self.inputs or (step.made.kind == "argument" and not step.nodes) for step in steps):
                continue
            for given in self._right_values(steps):
                stays = (self.truths.same(s.tensor.data, x) for s, x in given.items() if s in self.right - among)
                if all(stays) and (repair := self.tried(steps, given, {})):
                    yield repair
                    if self.is_complete(repair) and all(self.is_right(s, repair.values) for s in self.right):
                        return

    def _right_values(self, steps: list[Step]) -> Iterator[Values]:
        """What the runs of one line may be meant to give: what their name says, or else anything of their size."""
        options = [{step: self.truths.gradients[self.paired[step]] for step in steps if step in self.paired}]
        is_sum = len(steps) > 1 and all(step.before in step.reads and len(step.readers) <= 1 for step in steps)
        for truths in () if is_sum else self.truths.by_line:
            if len(truths) >= len(steps) and np.size(truths[0].value) == steps[0].tensor.size:
                options.append({step: truth.value for step, truth in zip(steps, truths)})
        tried = set()
        for rights, c in itertools.product(filter(None, options), self.truths.factors):
            shaped = {step: laid_out(right, step.tensor.shape) for step, right in rights.items()}
            given = {step: c * (rights[step] if x is None else x) for step, x in shaped.items()}
            is_likely = c > 0 or rights is options[0] or self.any_opposite
            if is_likely and (key := b"".join(np.asarray(x).tobytes() for x in given.values())) not in tried:
                tried.add(key)
                yield given

    @cached_property
    def any_opposite(self) -> bool:
        """Whether some line has a gradient with the opposite sign, which may be this course's convention."""
        fits = ([c for _, c in self.truths.gradients_like(step.tensor.data)] for step in self.steps)
        return any(factors and max(factors) < 0 for factors in fits) or min(self.factors.values()) < 0

    def is_complete(self, repair: Repair) -> bool:
        return repair.score[0] == len(self.answers)

    def by_edits(self, places: set[tuple[str, int]], known: Repair) -> Iterator[Repair]:
        deadline, updates = time.process_time() + SECONDS, list(self.homework.updates.values())
        first = self.first_changed(known)
        # What one run must give is known already, and it is quicker to try than the whole pass.
        is_known = self.is_complete(known) and (len(known.steps) == 1 or first.before not in first.reads)
        for steps in (steps for (place, _), steps in self.runs.items() if place in places):
            yield from () if steps[0].nodes else self._by_other_variables(steps)
            every = (edit for step in steps if step not in updates for edit in edits(step, updates))
            for same in sorted(grouped(lambda edit: edit[0], every).values(), key=lambda same: LAST in same[0][0]):
                change = {node: how for _, _, edit in same for node, how in edit.items()}
                if is_known and first in steps and not self.truths.same(_run(first, change), known.values[first]):
                    continue
                if time.process_time() < deadline and (repair := self.tried(steps, {}, change, same[-1][1])):
                    yield repair

    def _by_other_variables(self, steps: list[Step]) -> Iterator[Repair]:
        """A line such as dy = p.copy() computes nothing, but it may copy the wrong variable."""
        first = steps[0]
        used = [name for name, x in first.variables.items() if x is first.tensor and name in first.made.source]
        for name in first.variables:
            if used and all(name in step.variables for step in steps):
                given = {step: step.variables[name].data for step in steps}
                if repair := self.tried(steps, given, {}, f"{used[0]} is used where {name} is needed"):
                    yield repair

    def found(self) -> tuple[Repair, list[Step]]:
        """The best repair, and a step of each line that may be at fault."""
        repairs = list(self.by_truths(self.suspects))
        if not any(map(self.is_complete, repairs)):  # a line that looks right may lack a step
            others = {step for result in self.wrong for step in result.upstream()} - self.suspects
            repairs += filter(self.is_complete, self.by_truths(others))
        repairs = repairs or [Repair([self.wrong[0]], {}, (0, 0))]
        complete = list(filter(self.is_complete, repairs))
        earliest = [repair for repair in repairs if repair.steps is repairs[0].steps]
        best = max(complete or earliest, key=lambda repair: repair.score)
        doubtful = self.doubtful(best)
        writers = {step for suspect in doubtful for step in self._versions(suspect)}
        edited = [r for r in self.by_edits({s.place for s in (*doubtful, *writers)}, best) if r.score >= best.score]
        if edited:
            best = max(edited, key=lambda repair: repair.score)
            doubtful = [self.first_changed(repair) for repair in edited if repair.score == best.score]
        return best, sorted({step.place: step for step in doubtful}.values(), key=lambda step: step.place)

    def first_changed(self, repair: Repair) -> Step:
        rerun = [step for step in repair.steps if step in repair.values]
        return next((s for s in rerun if not self.truths.same(s.tensor.data, repair.values[s])), repair.steps[0])

    def doubtful(self, repair: Repair) -> list[Step]:
        """The repaired step, and those that cannot be told from it by their values."""
        step = self.first_changed(repair)
        sound = {s for s in self.suspects if s.place != step.place and self.is_plausible(s, repair.values)}
        sound -= {s for s in self.paired if not self.is_right(s, repair.values)}
        if not self.is_complete(repair):  # then a slope or a term before it may be meant for a whole gradient
            sound = {s for s in sound if s in self.paired or self.truths.gradients_like(s.tensor.data)}
        if self.any_opposite and self.truths.same(-step.tensor.data, repair.values.get(step, CRASHED)):
            sound &= self.paired.keys()  # a δ whose name says nothing looks right with either sign
        found = [s for s in step.upstream(self.trusted | sound) if s.nodes or s in self.paired]
        versions = [s for s in self._versions(step) if s.made.keys == step.made.keys and s not in self.inputs]
        found += [s for s in versions if not s.nodes or np.all(s.tensor.data == 1)]  # a copy, or a start of ones
        found += [s for s in step.readers if s.before is step and step not in self.paired]  # it is not finished yet
        if not step.nodes and step.reads and step.reads[0].made.kind == "returned":  # it only takes what a helper gives
            found += step.reads[0].reads or step.reads
        # If it is right as far as it goes, what is missing may belong to a neighbour.
        if self.is_plausible(step, {}) or (step.before and not np.any(self._added(step, {}))):
            found += [s for s in versions if np.any(s.tensor.data)]
            if step not in self.paired and len({reader.place for reader in step.readers}) == 1:
                found += step.readers
        # A helper may have been given wrong values.
        call, calls = step.made.call, {s.made.call for s in repair.steps}
        if call > self.homework.top and (step.made.kind == "returned" or len(calls) > 1):
            alone = {s: repair.values[s] for s in repair.steps if s.made.call == call and s in repair.values}
            if (once := self.tried(repair.steps, alone, {})) and once.score[0] == repair.score[0]:
                found += [s for s in self.steps[self.steps.index(step) :] if s.made.call < call][:1]
        return [*found, step]
