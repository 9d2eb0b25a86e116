"""`compare_gradient` and `compare_gradients` check gradients derived by hand, and name the likely mistake."""

import functools
import itertools
import traceback
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from ..core import Tensor, Value, plain
from ..errors import GradientError
from ..show.derivation import Chain, time_steps
from ..show.formula import Text, printable
from .diagnosis import Detective, Diagnosis, layouts, usual_factors
from .experiments import Walk
from .marking import Answer, Marking
from .mistakes import Mistakes

Names = Mapping[str, Any] | None
Function = TypeVar("Function", bound=Callable[..., Any])
INHERITS = "wrong, but only through an error that it inherits"


class WrongGradient(GradientError):
    """`first` is the wrong tensor nearest the loss, and `mistakes` what went wrong there, if that is known."""

    first: Any
    mistakes: list[str]


@dataclass(frozen=True)
class Comparison:
    """A passed comparison. `error` is the largest difference, as a share of the gradient's largest entry."""

    error: float
    tolerance: float
    text: str

    def __str__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        """It has been printed already."""


def _quietly(f: Function) -> Function:
    """Without NumPy's warnings. As a decorator, np.errstate would put its own source in pytest's report."""

    @functools.wraps(f)
    def quiet(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with np.errstate(all="ignore"):
            return f(*args, **kwargs)

    return cast(Function, quiet)


@_quietly
def compare_gradient(
    loss: Tensor | Callable[[Value], Value],
    wrt: Value,
    mine: Value,
    *,
    lookback: int | None = None,
    through: Sequence[Tensor | Sequence[Tensor]] | None = None,
    tolerance: float | None = None,
    digits: int | None = None,
    reveal: bool = True,
    names: Names = None,
) -> Comparison:
    """Compare `mine` with ∂loss/∂wrt. Print that it is right, or raise GradientError with the likely mistake.

    Each entry must be right to one part in 10,000 (1,000 in float32), or to `digits` digits. A `tolerance` is instead
    a share of the largest entry. `reveal=False` keeps the right values and the mistake back.
    `loss` may be a plain NumPy function of the array `wrt`; it is then differentiated by finite differences.
    `lookback=k, through=states` sends each output's error back only k steps; 0 is the output's own step.
    """
    __tracebackhide__ = True
    marking, mine, chain = Marking(tolerance, digits), _numbers(mine, "your gradient"), None
    if callable(loss):
        if lookback is not None or through is not None:
            raise ValueError("lookback= needs a graph to cut: pass the loss as a Tensor, not as a function")
        answer = marking.by_differences(loss, np.asarray(plain(wrt)), mine)
    else:
        chain = Chain(loss, names, wrt=wrt if isinstance(wrt, Tensor) else None)
        chain.require(wrt)
        walk = Walk(loss, [wrt], {}, time_steps(chain.nodes, lookback, through), lookback)
        answer = marking.by_walk(walk, {wrt: mine})[wrt]
    if answer.judged():
        print(result := Comparison(answer.error, answer.tolerance, f"Your gradient is {answer.praise}."))
        return result
    if not reveal:
        raise _failure([f"Your gradient is {answer.complaint}."], wrt)
    if chain:
        diagnosis = Mistakes(chain, walk).diagnose(answer)
    else:  # a function does not show its batch size
        diagnosis = Detective(answer, usual_factors(range(2, 1025) if mine.size > 1 else ())).diagnose(())
    lines = [*answer.differences(wrt.labels if chain else None), *diagnosis.told(answer)]
    if chain and not diagnosis.sure and not answer.rounded_to:
        lines.append("mg.explain shows the derivation.")
    raise _failure(lines, wrt, diagnosis)


@_quietly
def compare_gradients(
    loss: Tensor,
    mine: Mapping[Any, Value],
    *,
    tolerance: float | None = None,
    digits: int | None = None,
    reveal: bool = True,
    names: Names = None,
) -> Comparison:
    """Compare several gradients of one loss, given by tensor or by name, and print a row for each.

    If any is wrong, a GradientError tells of the first going back from the loss; that tensor is its `.first`.
    The options are those of `compare_gradient`.
    """
    __tracebackhide__ = True
    if not isinstance(mine, Mapping) or not mine:
        raise ValueError("compare_gradients takes the loss and a dict with some gradients, such as {W: dW, 'h': dh}")
    marking, chain = Marking(tolerance, digits), Chain(loss, names)
    tensors = [_tensor(chain, key) for key in mine]
    if len(set(tensors)) < len(tensors):
        raise ValueError("two of the keys stand for one tensor")
    unnamed = {f"key{i}": x for i, x in enumerate(tensors, 1) if not chain.is_named(x)}
    names = {**_callers_names(set(unnamed.values())), **(names or {}), **unnamed}  # the first name found is used
    chain, walk = Chain(loss, names), Walk(loss, tensors)
    for x in set(tensors) - {edge.input for edge, _ in walk.shares({})} or tensors[:1]:
        Chain(loss, names, wrt=x).require(x)
    given = {x: _numbers(g, f"your gradient of {chain.name(x)}") for x, g in zip(tensors, mine.values())}
    answers = marking.by_walk(walk, {x: given[x] for x in _from_the_loss(walk)})
    answers |= _carried(loss, answers, marking) if digits else {}
    wrong = [x for x, answer in answers.items() if not answer.judged()]
    heirs = _inheriting(loss, answers, wrong, marking)
    marks = {x: INHERITS if x in heirs else answers[x].complaint for x in wrong}

    width = max(len(chain.name(x)) for x in answers)
    rows = [printable(f"∂{chain.name(loss)}/∂{chain.name(x):{width}}  {marks.get(x, 'right')}") for x in answers]
    if not wrong:
        worst = max(answers.values(), key=lambda answer: answer.error)
        print(result := Comparison(worst.error, worst.tolerance, "\n".join([*rows, f"All {len(rows)} are right."])))
        return result
    print(*rows, sep="\n")
    first, *others = wrong
    lines = [printable(f"The first wrong gradient, going back from the loss, is that of {chain.name(first)}.")]
    lines += _step(to_first := Chain(loss, names, wrt=first), first, reveal)
    for words, inherits in (("Also wrong in itself", False), ("Only inheriting an error", True)):
        if listed := ", ".join(chain.name(x) for x in others if (x in heirs) == inherits):
            lines.append(printable(f"  {words}: {listed}"))
    if not reveal:
        raise _failure(lines, first)
    answer = answers.pop(first)
    before = {x: other.right for x, other in answers.items()}  # these are right, or come later
    diagnosis = Mistakes(to_first, Walk(loss, [first], before)).diagnose(answer)
    if before and not diagnosis.mistakes and not diagnosis.cut_short:  # it may not build on those lines
        diagnosis = Mistakes(to_first, Walk(loss, [first])).diagnose(answer)
    raise _failure([*lines, *answer.differences(first.labels), *diagnosis.told(answer)], first, diagnosis)


@_quietly
def diagnose_entry(loss: Tensor, wrt: Tensor, index: Any, typed: float, names: Names = None) -> str | None:
    """For a practice question: the mistake that would give a number typed for one entry of a gradient, if any."""
    walk, at = Walk(loss, [wrt]), () if index is None else index if np.isscalar(index) else tuple(index)
    whole = Marking(None, None).by_walk(walk, {wrt: np.zeros(wrt.shape)})[wrt]
    answer = Answer(np.asarray(typed), np.asarray(whole.right[at]), whole.rounding[at], whole.coarse, None, 3)
    mistakes = Mistakes(Chain(loss, names, wrt=wrt), walk)
    entries = (mistake._replace(gradient=mistake.gradient[at]) for mistake in mistakes)
    diagnosis = Detective(answer, mistakes.factors).diagnose(entries, hurry=5)
    return " ".join(diagnosis.told(answer)) if diagnosis.mistakes and not answer.is_right else None


def _numbers(mine: Value, what: str) -> Value:
    mine = np.asarray(plain(mine))
    if mine.dtype.kind not in "iuf":
        raise TypeError(f"{what} must be an array of numbers, not {mine.tolist()!r:.40}; is a `return` missing?")
    return mine


def _tensor(chain: Chain, key: Any) -> Tensor:
    if isinstance(key, Tensor):
        return key
    if not isinstance(key, str):
        chain.require(key)  # raises, with advice
    named: dict[str, Tensor] = {chain.name(x): x for x in chain.stops if chain.is_named(x) or x is chain.root}
    loosely = {_as_typed(name): x for name, x in named.items()}
    if (x := named.get(key, loosely.get(_as_typed(key)))) is None:
        known = printable(", ".join(list(named)[:30]))
        raise ValueError(f"no tensor of this loss is named {key!r}; there are {known}. Pass names=locals() for more")
    return x


def _as_typed(name: str) -> str:
    """One spelling for h₂, h_2 and h2."""
    return unicodedata.normalize("NFKC", name).replace("_", "")


def _callers_names(tensors: set[Tensor]) -> dict[str, Tensor]:
    """Every row needs a label, and the callers' variables make the best."""
    callers = [frame for frame, _ in traceback.walk_stack(None) if frame.f_globals is not globals()]
    variables = [item for frame in callers for item in frame.f_locals.items()]
    return {name: x for name, x in reversed(variables) if isinstance(x, Tensor) and x in tensors}


def _from_the_loss(walk: Walk) -> list[Tensor]:
    """The targets in the order of a backward pass: by the longest way to each, and then the newest first."""
    depth = {walk.loss: 0}
    for edge in walk.edges:
        depth[edge.input] = max(depth.get(edge.input, 0), depth.get(edge.node, 0) + 1)
    return sorted(walk.targets, key=lambda x: (depth[x], -x.born))


def _step(chain: Chain, x: Tensor, reveal: bool) -> list[str]:
    """The equations that lead from x to the next named tensors, and the rules that take the gradient back."""
    uses, write, loss = chain.uses(x), Text(), printable(chain.name(chain.root))
    steps, equations, rules = [x], {}, []
    for y in itertools.islice(steps, 3):
        for output in (link.output for link in uses[y]):
            equations[output] = f"{printable(chain.name(output))} = {write.formula(chain.formula(output))}"
            steps += [] if chain.is_named(output) or output in set(steps) else [output]
        if terms := [write.formula(link.formula) for link in uses[y][:3]] + ["…"] * (len(uses[y]) > 3):
            rules += [f"  Rule:     ∂{loss}/∂{printable(chain.name(y))} = {' + '.join(terms)}".replace("+ −", "− ")]
    return [f"  Equation: {text}" for text in list(equations.values())[:4]] + (rules[::-1] if reveal else [])


def _carried(loss: Tensor, answers: dict[Tensor, Answer], marking: Marking) -> dict[Tensor, Answer]:
    """The lines that are right once the rounding in the student's earlier right lines is carried along."""
    accepted: dict[Tensor, Answer] = {}
    for x, answer in answers.items():
        if accepted and not answer.is_right:
            rounded = {y: earlier.mine.astype(y.dtype) for y, earlier in accepted.items()}
            answer = marking.by_walk(Walk(loss, [x], rounded), {x: answer.mine})[x]
        if answer.is_right:
            accepted[x] = answer
    return accepted


def _inheriting(loss: Tensor, answers: dict[Tensor, Answer], wrong: list[Tensor], marking: Marking) -> set[Tensor]:
    """The wrong lines that follow from earlier ones, found by sending the student's own gradients back."""
    if len(wrong) < 2:
        return set()
    theirs = {x: answer.right for x, answer in answers.items()}
    for x in wrong:
        theirs[x] = next((mine for _, mine in layouts(answers[x].mine, x.shape)), theirs[x])
    following = marking.by_walk(Walk(loss, wrong, theirs), {x: answers[x].mine for x in wrong})
    return {x for x in wrong[1:] if following[x].follows(answers[x])}


def _failure(lines: list[str], first: Any, diagnosis: Diagnosis | None = None) -> WrongGradient:
    error = WrongGradient("\n".join(lines))
    error.first, error.mistakes = first, diagnosis.mistakes if diagnosis and diagnosis.sure else []
    return error
