"""`compare_gradient` and `compare_gradients` check gradients derived by hand, and name the likely mistake."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..core import GraphError, Tensor, Value, plain
from ..graph import Graph
from ..show.derivation import Chain
from ..show.derivation.gradients import States
from ..show.formula import printable
from . import feedback
from .diagnosis import MistakeFinder, layouts, usual_factors
from .experiments import Walk
from .feedback import Comparison, Verdicts, WrongGradient
from .marking import Answer, Marking
from .mistakes import Mistakes

Names = Mapping[str, Any] | None
Answers = dict[Tensor, Answer]
ALL_OPPOSITE = (
    "All of your gradients have the opposite sign. If your update adds them to the weights, that is no mistake. "
    "The check cannot see your update, so say so with update_adds=True."
)


@feedback.reported
def compare_gradient(
    loss: Tensor | Callable[[Value], Value],
    wrt: Value,
    mine: Value,
    *,
    lookback: int | None = None,
    through: States | None = None,
    tolerance: float | None = None,
    digits: int | None = None,
    reveal: bool = True,
    names: Names = None,
) -> Comparison | WrongGradient:
    """Compare `mine` with ∂loss/∂wrt. Print that it is right, or raise GradientError with the likely mistake.

    Each entry must be right to one part in 10,000 (1,000 in float32), or to `digits` digits. A `tolerance` is instead
    a share of the largest entry. `reveal=False` keeps the right values and the mistake back.
    `loss` may be a plain NumPy function of the array `wrt`; it is then differentiated by finite differences.
    `lookback=k, through=states` sends each output's error back only k steps; 0 is the output's own step.
    """
    __tracebackhide__ = True
    marking, chain, name = Marking(tolerance, digits), None, "x"
    if not callable(loss):
        wrt = _tensor(graph := Graph(loss, names), wrt)
        chain = Chain(graph, wrt=wrt)
        chain.require(wrt)
        walk, name = _walk(graph, [wrt], lookback, through), chain.name(wrt)
    elif lookback is not None or through is not None:
        raise ValueError("lookback= needs a graph to cut: pass the loss as a Tensor, not as a function")
    if (mine := _numbers(mine, "your gradient")) is None:
        return feedback.failure(
            ["Your gradient is missing. Is a `return` missing?"], first=wrt, verdicts={name: "missing"}
        )
    if callable(loss):
        answer = marking.by_differences(loss, wrt if isinstance(wrt, np.ndarray) else np.array(plain(wrt)), mine)
    else:
        answer = marking.by_walk(walk, {wrt: mine})[wrt]
    if answer.judged():
        return feedback.passed([f"Your gradient is {answer.praise}."], {name: "right"}, [answer])
    if not reveal:
        return feedback.failure([f"Your gradient is {answer.complaint}."], first=wrt, verdicts={name: "wrong"})
    if chain:
        diagnosis = Mistakes(chain, walk).diagnose(answer)
    else:  # a function does not show its batch size
        counts = range(2, 1025) if mine.size > 1 else ()
        diagnosis = MistakeFinder(answer, usual_factors(counts, counts)).diagnose(())
    text = [*answer.differences(wrt.labels if chain else None), diagnosis.told(answer)]
    if chain and not diagnosis.sure and not answer.rounded_to:
        text.append("mg.explain shows the derivation.")
    return feedback.failure(
        text, first=wrt, verdicts={name: "wrong"}, mistake=diagnosis.mistake if diagnosis.sure else None
    )


@feedback.reported
def compare_gradients(
    loss: Tensor,
    mine: Mapping[Any, Value],
    *,
    lookback: int | None = None,
    through: States | None = None,
    tolerance: float | None = None,
    digits: int | None = None,
    reveal: bool = True,
    names: Names = None,
    update_adds: bool = False,
) -> Comparison | WrongGradient:
    """Compare several gradients of one loss, given by tensor or by name, and print a row for each.

    If any is wrong or missing, a GradientError tells of the first going back from the loss, which is its `.first`.
    The error and the result both have `.verdicts`. The options are those of `compare_gradient`.
    With `update_adds=True`, a weight's gradient is what your update adds to it: −∂loss/∂W.
    """
    __tracebackhide__ = True
    if not isinstance(mine, Mapping) or not mine:
        raise ValueError("compare_gradients takes the loss and a dict with some gradients, such as {W: dW, 'h': dh}")
    marking, graph = Marking(tolerance, digits), Graph(loss, names)
    tensors = [_tensor(graph, key) for key in mine]
    if len(set(tensors)) < len(tensors):
        raise ValueError("two of the keys stand for one tensor")
    unnamed = {f"key{i}": x for i, x in enumerate(tensors, 1) if x not in graph.given}
    names = {**_callers_names(set(unnamed.values())), **(names or {}), **unnamed}  # the first name found is used
    graph = Graph(loss, names)
    chain, walk = Chain(graph), _walk(graph, tensors, lookback, through)
    for x in set(tensors) - {edge.input for edge in walk.edges if edge.node in walk.between} or tensors[:1]:
        Chain(graph, wrt=x).require(x)
    name = {x: chain.name(x) for x in tensors} | {x: key for x, key in zip(tensors, mine) if isinstance(key, str)}
    given = {x: _numbers(g, f"your gradient of {name[x]}") for x, g in zip(tensors, mine.values())}
    order = _from_the_loss(walk)
    answers = marking.by_walk(walk, {x: given[x] for x in order if given[x] is not None})
    answers |= _carried(walk, answers, marking) if digits and lookback is None else {}
    all_opposite = all(answer.scaled(-1).is_right for answer in answers.values())
    answers |= {x: answer.scaled(-1) for x, answer in answers.items() if update_adds and not x.op}
    answers, notes = _in_their_convention(walk, answers)
    notes += ["Your convention: the weights' gradients have the opposite sign, and the update adds them."] * update_adds
    wrong = [x for x, answer in answers.items() if not answer.judged()]
    heirs = _inheriting(walk, answers, wrong, marking)
    verdicts: Verdicts = {name[x]: "right" if x in answers else "missing" for x in order}
    for x in wrong:
        verdicts[name[x]] = "inherited" if x in heirs else "wrong"
    table = feedback.rows(chain.name(loss), verdicts, {name[x]: answer for x, answer in answers.items()}) + notes
    if not wrong and len(answers) == len(order):
        return feedback.passed([*table, f"All {len(order)} are right."], verdicts, list(answers.values()))
    print(*table, sep="\n")
    if not wrong:
        first = next(x for x in order if x not in answers)
        return feedback.failure(
            [printable(f"The gradient of {name[first]} is missing.")], first=first, verdicts=verdicts
        )
    first, *others = wrong
    text = []
    for words, inherits in (("Also wrong in itself", False), ("Only inheriting an error", True)):
        if listed := ", ".join(name[x] for x in others if (x in heirs) == inherits):
            text.append(printable(f"  {words}: {listed}"))
    answer, to_first = answers.pop(first), Chain(graph, wrt=first)
    before = {x: other.right for x, other in answers.items() if lookback is None}  # these are right, or come later
    diagnosis = Mistakes(to_first, replace(walk, targets=[first], given=before)).diagnose(answer) if reveal else None
    story, facts = feedback.explained(graph, first, answer, diagnosis)
    if reveal and all_opposite and not update_adds and not all(x.op for x in tensors):
        story.append(ALL_OPPOSITE)
    return feedback.failure([feedback.first_wrong(name[first]), *text, *story], first=first, verdicts=verdicts, **facts)


@np.errstate(all="ignore")
def diagnose_entry(loss: Tensor, wrt: Tensor, index: Any, typed: float, names: Names = None) -> str | None:
    """For a practice question: the mistake that would give a number typed for one entry of a gradient, if any."""
    walk = Walk(Graph(loss, names), [wrt])
    at: Any = () if index is None else index if np.isscalar(index) else tuple(index)
    whole = Marking(None, None).by_walk(walk, {wrt: np.zeros(wrt.shape)})[wrt]
    answer = Answer(np.asarray(typed), np.asarray(whole.right[at]), whole.rounding[at], whole.coarse, None, 3)
    mistakes = Mistakes(Chain(walk.graph, wrt=wrt), walk)
    entries = (mistake._replace(gradient=np.asarray(mistake.gradient)[at]) for mistake in mistakes)
    diagnosis = MistakeFinder(answer, mistakes.factors).diagnose(entries, hurry=3)
    return diagnosis.told(answer) if diagnosis.mistake and not answer.is_right else None


def _walk(graph: Graph, targets: list[Tensor], lookback: int | None, through: States | None) -> Walk:
    Chain(graph, lookback=lookback, through=through)  # it refuses states that make no sense
    return Walk(graph, targets, {}, lookback, through)


def _numbers(mine: Value, what: str) -> Value:
    """An array, or None for a blank."""
    if mine is None or mine is ...:
        return None
    mine = np.asarray(plain(mine))
    if mine.dtype.kind not in "iuf":
        raise TypeError(f"{what} must be an array of numbers, not {mine.tolist()!r:.40}")
    return mine


def _tensor(graph: Graph, key: Any) -> Tensor:
    if isinstance(key, Tensor):
        return key
    try:
        return graph.find(key)
    except GraphError as error:
        raise ValueError(str(error)) from None


def _callers_names(tensors: set[Tensor]) -> dict[str, Tensor]:
    """Every row needs a label, and the callers' variables make the best."""
    callers = [frame for frame, _ in traceback.walk_stack(None) if frame.f_globals.get("__package__") != __package__]
    variables = [item for frame in callers for item in frame.f_locals.items()]
    return {name: x for name, x in reversed(variables) if isinstance(x, Tensor) and x in tensors}


def _from_the_loss(walk: Walk) -> list[Tensor]:
    """The targets in the order of a backward pass: by the longest way to each, and then the newest first."""
    depth = {walk.loss: 0}
    for edge in walk.edges:
        depth[edge.input] = max(depth.get(edge.input, 0), depth.get(edge.node, 0) + 1)
    return sorted(walk.targets, key=lambda x: (depth[x], -x.born))


def _carried(walk: Walk, answers: Answers, marking: Marking) -> Answers:
    """The lines that are right once the rounding in the student's earlier right lines is carried along."""
    accepted: Answers = {}
    for x, answer in answers.items():
        if accepted and not answer.is_right:
            rounded = {y: earlier.mine.astype(y.dtype) for y, earlier in accepted.items()}
            answer = marking.by_walk(replace(walk, targets=[x], given=rounded), {x: answer.mine})[x]
        if answer.is_right:
            accepted[x] = answer
    return accepted


def _in_their_convention(walk: Walk, answers: Answers) -> tuple[Answers, list[str]]:
    """The answers as we would write them, and the convention's name, if one is kept throughout.

    It is a factor or a transpose on every δ, which the weights' gradients undo.
    """
    deltas, weights = [x for x in answers if x.op], [x for x in answers if not x.op]

    def scaled(tensors: list[Tensor], factor: float) -> Answers:
        return {x: answers[x].scaled(factor) for x in tensors}

    options = {feedback.convention(c): scaled(deltas, c) for c in walk.conventions() if c != 1}
    transposed = {x: replace(answers[x], mine=answers[x].mine.T) for x in deltas if answers[x].mine.shape != x.shape}
    options["Your convention: each δ is transposed, so that rows and columns change places."] = transposed
    options = options if any(answers[x].is_right for x in weights) else {}
    for words, theirs in options.items():
        lost = any(answers[x].is_right and not answer.is_right for x, answer in theirs.items())
        if not lost and any(answer.is_right and not answers[x].is_right for x, answer in theirs.items()):
            return answers | theirs, [words]
    return answers, []


def _inheriting(walk: Walk, answers: Answers, wrong: list[Tensor], marking: Marking) -> set[Tensor]:
    """The wrong lines that follow from earlier ones, or that share with one a step that was not handed in."""
    if len(wrong) < 2:
        return set()
    theirs = {x: answer.right for x, answer in answers.items()}

    def steps_to(x: Tensor) -> set[tuple[Tensor, int]]:
        return {(edge.node, edge.position) for edge in Walk(walk.graph, [x], theirs).edges}

    doubtful = {x: steps_to(x) for x in wrong}
    for x in answers.keys() - doubtful.keys():  # a right answer vouches for the steps that lead to it
        right = steps_to(x)
        doubtful = {y: steps - right for y, steps in doubtful.items()}
    heirs = {x for i, x in enumerate(wrong) if any(doubtful[x] & doubtful[y] for y in wrong[:i])}
    usable = {x: mine for x in wrong for _, mine in list(layouts(answers[x].mine, x.shape))[:1]}
    following = marking.by_walk(Walk(walk.graph, wrong, theirs | usable), {x: answers[x].mine for x in wrong})
    unclear = {x for x in wrong if walk.lookback is not None or x not in usable}  # these cannot be sent back
    after = {x for x in wrong if any(node in unclear for node, _ in steps_to(x))}
    # While no δ is right, their convention is not known, and a weight's gradient may be undoing it.
    is_known = any(answer.is_right for x, answer in answers.items() if x.op)
    factors = [1] if is_known else [1 / c for c in walk.conventions()]
    follow = {x for x in wrong[1:] for c in factors if following[x].scaled(1 if x.op else c).follows(answers[x])}
    return heirs | after | follow
