"""`check_homework` checks a function that computes a loss and its gradients by hand, as it was written."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..capture import recording
from ..core import GraphError, Tensor, Value
from ..functions import ops
from ..graph import Graph
from ..show.derivation import Chain
from ..show.formula import printable
from . import feedback
from .blame import Blame, Repair, Truths, laid_out
from .checking import CouldNotTell
from .crashes import crash
from .diagnosis import Diagnosis
from .experiments import Walk, grouped
from .feedback import Comparison, Verdicts, WrongGradient
from .marking import Answer, Marking
from .mistakes import Mistakes
from .pairing import GRADIENT, Homework, Step, label


class NoGradients(CouldNotTell):
    """No variable could be paired with a value, so nothing was checked."""


@feedback.reported
def check_homework(
    f: Callable[..., Any], /, *args: Any, reveal: bool = True, tolerance: float | None = None, **kwargs: Any
) -> Comparison | WrongGradient:
    """Call `f(*args, **kwargs)`, which is NumPy or PyTorch, and check the gradients that it computes by hand.

    The gradient of W is known by its name: dW, grad_W, W_grad, grads["W"] or grads["dW"]. It prints a row for each.
    If one is wrong or blank, a GradientError gives `.first`, `.line`, `.rule`, `.mistake` and `.verdicts`.
    `reveal` and `tolerance` are as in `compare_gradient`. Nothing that f changes stays changed.
    """
    __tracebackhide__ = True
    try:
        recorded = recording(f, *args, **kwargs)
    except (ValueError, IndexError, RuntimeError) as error:
        if isinstance(error, GraphError) or not (told := crash(error)):
            raise
        return told
    marked = MarkedHomework(Homework(recorded), Marking(tolerance, None))
    if isinstance(result := marked.result(reveal), WrongGradient):
        print(*marked.table, sep="\n")
    return result


class MarkedHomework:
    def __init__(self, homework: Homework, marking: Marking):
        self.homework, self.marking, self.graph = homework, marking, Graph(homework.loss)
        self.truths = Truths(self.graph)
        self.paired = self._paired()
        results = [step for step in self.paired if step.is_result]
        if not results and not homework.blanks:
            found = f" It could not pair {', '.join(homework.unpaired)}." * bool(homework.unpaired)
            raise NoGradients(
                f"check_homework found no gradient to check.{printable(found)} Name each after its value: "
                "the gradient of W is dW, grad_W, W_grad, grads['W'] or grads['dW']."
            )
        self.factors = self._conventions(results)
        self.answers = self._marked({step: step.tensor.data / c for step, c in self.factors.items()})
        self.table: list[str] = []

    def _paired(self) -> dict[Step, Tensor]:
        """In a loop many values share a name. A gradient belongs to the one that it fits, or else to the next."""
        paired, taken = {}, set()
        for step in self.homework.steps:
            xs, name = [x for x in step.named_after if x in self.truths.gradients], label(step.made)
            xs = [x for x in xs if x.size == step.tensor.size] or xs[:1]
            xs.sort(key=lambda x: (name, x) in taken)
            fitting = (x for x in xs if len(xs) > 1 and self.truths.factor(step.tensor.data, x))
            if xs:
                paired[step] = next(fitting, xs[0])
                taken.add((name, paired[step]))
        return paired

    def _conventions(self, results: list[Step]) -> dict[Step, float]:
        """A weight's gradient may have a sign or a factor that its update undoes, and a δ one that the weights undo."""
        fits = {step: self.truths.factor(step.tensor.data, x) for step, x in self.paired.items()}
        weights, factor = [step for step in results if not any(x.op for x in step.named_after)], 1.0
        found = [c for c in map(fits.get, weights) if c]
        for step in weights if 1 not in found or min(found) < 0 else ():
            if (update := self.homework.updates.get(self.paired[step])) and step.tensor.shape == update.tensor.shape:
                adds = np.vdot(update.tensor.data - self.paired[step].data, step.tensor.data) > 0
                divides = any(node.op is ops.divide for node in update.nodes)
                factor = (-1 if adds else 1) * (max(map(abs, found), default=1) if divides else 1)
        undone = {fits.get(earlier) for step in weights if fits[step] == factor for earlier in step.upstream()} - {None}
        if weights and not undone:  # with no weight right, the convention of a δ cannot be known
            return dict.fromkeys(weights, factor)
        usual = max(undone, key=lambda c: (c != factor, c), default=1) or 1
        inputs = [step for step in weights if self.graph.role(self.paired[step]).kind == "input"]
        deltas = {step: (fits[step] in undone and fits[step]) or usual for step in results if step not in weights}
        return dict.fromkeys(results, factor) | deltas | {step: usual for step in inputs if fits[step] == usual}

    def _marked(self, given: dict[Step, Value]) -> dict[Step, Answer]:
        answers: dict[Step, Answer] = {}
        while left := {self.paired[step]: step for step in given if step not in answers}:  # two may share a tensor
            mine = {x: np.asarray(given[step]) for x, step in left.items()}
            found = self.marking.by_walk(Walk(self.graph, list(left)), mine)
            answers |= {step: found[x] for x, step in left.items()}
        return {step: answers[step] for step in given}

    def name(self, x: Tensor, step: Step) -> str:
        """The tensor's name. One that has none takes it from its gradient's variable: dz gives z."""
        if not x.name:
            word = label(step.made)[0]
            stem = match[1] or match[2] if (match := GRADIENT.fullmatch(word)) else word
            x.name = word if stem in {y.name for y in self.graph.nodes} else stem
        return x.name.removeprefix("self.")

    def result(self, reveal: bool) -> Comparison | WrongGradient:
        __tracebackhide__ = True
        if all(answer.judged() for answer in self.answers.values()):
            return self._none_wrong()
        blame = Blame(self.homework, self.truths, self.paired, self.answers, self.factors)
        repair, suspects = blame.found()
        step, x, factor = self._first_wrong(blame, repair)
        verdicts = self._verdicts(blame, repair, suspects)
        verdicts[self.name(x, step)] = "wrong"
        self._tabulate(verdicts, [])

        mine = step.tensor.data if step in self.answers else laid_out(step.tensor.data, x.shape)
        mine = np.asarray((step.tensor.data if mine is None else mine) / factor)
        answer = self.marking.by_walk(Walk(self.graph, [x]), {x: mine})[x]
        slip = repair.slip if len(suspects) == 1 else None
        diagnosis = self._diagnosis(step, x, answer, blame, slip) if reveal else None
        story, facts = feedback.explained(self.graph, x, answer, diagnosis)
        text = [feedback.first_wrong(self.name(x, step))]
        places = [(s.made.file, s.made.line, s.made.source) for s in suspects]
        if len(places) == 1:
            facts |= feedback.located(*places[0])
        else:
            facts["lines"] = tuple(line for _, line, _ in places)
            text.append("The fault is in one of these lines, or a line is missing:")
        text += [row for place in places for row in feedback.at_line(*place)]
        return feedback.failure(text + story, first=x, verdicts=verdicts, **facts)

    def _shown(self) -> list[Step]:
        """The results, and the other named gradients, but for those of a helper that serves several layers."""
        calls = grouped(lambda step: step.made.function, self.paired)
        called_once = {function for function, steps in calls.items() if len({s.made.call for s in steps}) == 1}
        return [step for step in self.paired if step.is_result or step.made.function in called_once]

    def _none_wrong(self) -> Comparison | WrongGradient:
        factors = {step: self.truths.factor(step.tensor.data, self.paired[step]) for step in self._shown()}
        factors |= self.factors
        verdicts: Verdicts = {self.name(self.paired[step], step): "right" for step, c in factors.items() if c}
        deltas = (step for step in self.homework.steps if label(step.made)[0].startswith(("delta", "δ")))
        fits = (c for step in deltas for _, c in self.truths.gradients_like(step.tensor.data)[:1])
        self._tabulate(verdicts, [feedback.convention(c) for c in (*factors.values(), *fits) if c and c != 1][:1])
        if blanks := self.homework.blanks:
            x, made = next(iter(blanks.items()))
            text = [printable(f'The gradient of {x.name} is missing: "{made.file}", line {made.line}.')]
            place = feedback.located(made.file, made.line, made.source)
            return feedback.failure(text, first=x, verdicts=verdicts, **place)
        praise = f"All {len(verdicts)} are right." if len(verdicts) > 1 else "It is right."
        return feedback.passed([*self.table, praise], verdicts, list(self.answers.values()))

    def _tabulate(self, verdicts: Verdicts, notes: list[str]) -> None:
        verdicts |= {str(x.name): "missing" for x in self.homework.blanks}
        answers = {self.name(self.paired[step], step): answer for step, answer in self.answers.items()}
        self.table = feedback.rows(self.graph.root.name or "L", verdicts, answers) + notes
        if unpaired := self.homework.unpaired:
            self.table.append(printable(f"Not checked, since no value has the matching name: {', '.join(unpaired)}."))

    def _first_wrong(self, blame: Blame, repair: Repair) -> tuple[Step, Tensor, float]:
        """The first step that the repair turns into a gradient: that step, whose gradient, and in which convention."""
        for step, value in repair.values.items():
            is_changed = not self.truths.same(step.tensor.data, value)
            if step in self.paired and blame.is_right(step, repair.values) and not blame.is_right(step, {}, False):
                x = self.paired[step]
                if is_changed or step in self.answers:
                    return step, x, self.factors.get(step) or self.truths.factor(value, x) or 1
            elif step in repair.steps and len(step.readers) > 1 and is_changed:
                for x, factor in self.truths.gradients_like(value):
                    if x.op:
                        return step, x, factor
        return blame.wrong[0], self.paired[blame.wrong[0]], self.factors[blame.wrong[0]]

    def _verdicts(self, blame: Blame, repair: Repair, suspects: list[Step]) -> Verdicts:
        """A gradient is wrong in itself if the repair leaves it wrong, and it owes nothing to a doubtful line."""
        verdicts: Verdicts = {}
        sound = blame.trusted | {step for step in self.paired if blame.is_right(step, repair.values)}
        doubted = {step.place for step in suspects}
        for step in self._shown():
            name, places = self.name(self.paired[step], step), {s.place for s in step.upstream(sound)}
            if blame.is_right(step, {}, step in blame.trusted or step not in repair.values):
                verdicts.setdefault(name, "right")
            elif step in blame.suspects and step not in sound and doubted.isdisjoint(places):
                verdicts[name] = "wrong"
                doubted |= places
            elif step in blame.suspects and verdicts.get(name) != "wrong":
                verdicts[name] = "inherited"
        return verdicts

    def _diagnosis(self, step: Step, x: Tensor, answer: Answer, blame: Blame, slip: str | None) -> Diagnosis:
        """The slip that an edit of the line mends, and the mistake in the calculus that gives the same numbers."""
        sound = (s for s in step.upstream() if s is not step and (s in blame.trusted or s in self.paired))
        known = {y for s in sound for y, _ in self.truths.gradients_like(s.tensor.data)}
        walk = Walk(self.graph, [x], {y: self.truths.gradients[y] for y in known - {x}})
        found = Mistakes(Chain(self.graph, wrt=x), walk).diagnose(answer, hurry=6 if slip else 2, again=not slip)
        if not slip:
            return found
        mistake = str(found.mistake)
        says_more = found.sure and found.parts == 1 and "(at the" in mistake and not mistake.startswith(slip[:12])
        return Diagnosis(f"{slip}. In effect, {mistake}" if says_more else slip, sure=True)
