"""What a student is told: a verdict on each gradient, and the story of the first that is wrong."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, ParamSpec

import numpy as np

from ..core import Tensor
from ..errors import GradientError
from ..graph import Graph, split_subscript
from ..show.derivation import Chain
from ..show.formula import Text, printable, summed
from .checking import changing_nothing
from .diagnosis import Diagnosis
from .experiments import grouped
from .marking import Answer

Verdicts = dict[str, Literal["right", "wrong", "inherited", "missing"]]
P = ParamSpec("P")
WORDS = {"inherited": "wrong, but only through an error that it inherits"}


@dataclass(frozen=True)
class Comparison:
    """A passed comparison. `error` is the largest difference, as a share of the gradient's largest entry."""

    error: float
    tolerance: float
    text: str
    verdicts: Verdicts = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        """It has been printed already."""


class WrongGradient(GradientError):
    """Gradients derived by hand are not all right. What is not known, or is held back by reveal=False, is None."""

    verdicts: Verdicts
    first: Any = None  # the wrong tensor nearest the loss
    rule: str | None = None  # the rule that its gradient should follow
    mistake: str | None = None
    file: str | None = None
    line: int | None = None  # the line at fault, and its text
    source: str | None = None
    lines: tuple[int, ...] = ()  # the lines that may be at fault


def reported(mark: Callable[P, Comparison | WrongGradient]) -> Callable[P, Comparison]:
    """Print a pass, or raise a failure. It is raised from here, so that no frame of its traceback holds an answer."""

    @functools.wraps(mark)
    def checker(*args: P.args, **kwargs: P.kwargs) -> Comparison:
        __tracebackhide__ = True
        with changing_nothing(), np.errstate(all="ignore"):
            result = mark(*args, **kwargs)
        if isinstance(result, WrongGradient):
            raise result
        print(result)
        return result

    return checker


def failure(text: list[str], **facts: Any) -> WrongGradient:
    error = WrongGradient("\n".join(text))
    vars(error).update(facts)
    return error


def at_line(file: str, line: int, source: str) -> list[str]:
    return [printable(f'  File "{file}", line {line}'), printable(f"    {source}")]


def located(file: str, line: int, source: str) -> dict[str, Any]:
    """The error's attributes, when one line is at fault."""
    return {"file": file, "line": line, "lines": (line,), "source": source or None}


def rows(loss: str, verdicts: Verdicts, answers: dict[str, Answer]) -> list[str]:
    """A row for each gradient, or one for many steps of a loop that fare alike. It gives no answer away."""

    def words(name: str) -> str:
        if name not in answers or verdicts[name] not in ("right", "wrong"):
            return WORDS.get(verdicts[name], verdicts[name])
        return answers[name].complaint if verdicts[name] == "wrong" else "right" + answers[name].remark

    shown = {name: words(name) for name in verdicts}
    for first, *others in grouped(lambda name: (split_subscript(name)[0], words(name)), verdicts).values():
        if len(others) > 2:
            shown[first] += f"; so are {len(others)} more, down to {others[-1]}"
            shown = {name: text for name, text in shown.items() if name not in others}
    width = max(map(len, shown))
    return [printable(f"∂{loss}/∂{name:{width}}  {text}") for name, text in shown.items()]


def first_wrong(name: str) -> str:
    return printable(f"The first wrong gradient, going back from the loss, is that of {name}.")


def passed(text: list[str], verdicts: Verdicts, answers: list[Answer]) -> Comparison:
    worst = max(answers, key=lambda answer: answer.error)
    return Comparison(worst.error, worst.tolerance, "\n".join(text), verdicts)


def convention(factor: float) -> str:
    """In words, for gradients on the way that are `factor` times ours."""
    late = f"the 1/{abs(factor):g} of the mean is applied late, at the weights" * (abs(factor) != 1)
    opposite = "δ has the opposite sign, as in target − output" * (factor < 0)
    return f"Your convention: {', and '.join(filter(None, (late, opposite)))}."


def equations(chain: Chain, x: Tensor) -> tuple[list[str], list[str]]:
    """The equations that lead from x to the next named tensors, and the rules that take the gradient back."""
    uses, write, loss = chain.uses(x), Text(), printable(chain.name(chain.root))
    steps, found, rules = [x], {}, []
    for y in itertools.islice(steps, 3):
        for output in (link.output for link in uses[y]):
            found[output] = f"{printable(chain.name(output))} = {write.formula(chain.formula(output))}"
            steps += [] if chain.is_named(output) or output in set(steps) else [output]
        if terms := [write.formula(link.formula) for link in uses[y][:3]] + ["…"] * (len(uses[y]) > 3):
            rules += [f"∂{loss}/∂{printable(chain.name(y))} = {summed(terms)}"]
    return list(found.values())[:4], rules[::-1]


def explained(graph: Graph, x: Tensor, answer: Answer, diagnosis: Diagnosis | None) -> tuple[list[str], dict[str, Any]]:
    """The text on a wrong gradient, and the error's `rule` and `mistake`. With no diagnosis, nothing is revealed."""
    forward, rules = equations(Chain(graph, wrt=x, idioms=True), x)
    text = [f"  Equation: {equation}" for equation in forward]
    if diagnosis is None:
        return text, {}
    text += [*(f"  Rule:     {rule}" for rule in rules), *answer.differences(x.labels), diagnosis.told(answer)]
    return text, {"rule": "\n".join(rules) or None, "mistake": diagnosis.mistake if diagnosis.sure else None}
