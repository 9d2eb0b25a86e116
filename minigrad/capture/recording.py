"""`mg.record(f, *args)`: run a function as it was written, and get its results as tensors."""

import copy
import io
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core import GraphError, Tensor, plain
from .arrays import Found, agree, is_float, values
from .numpy_code import NumPyTracer
from .tracing import Assignment, Tracer, located, place_of
from .undoing import Undo, assign
from .variables import DEEPEST, Keys, has_attributes, is_library, parts, spelled


@dataclass
class Recording:
    result: Any  # what the function returned, with tensors for its floats and arrays of floats
    leaves: dict[str, Tensor]  # by name
    assignments: list[Assignment]  # in the order in which they ran
    lines: dict[Tensor, tuple[str, int]]  # the file and the line that computed each node


def record(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call f, which is plain NumPy or PyTorch. Return what it returns, with named tensors for its arrays and floats.

        L = mg.record(loss, params, X, y)
        mg.explain(L, "W1")

    f runs more than once. Its arguments, objects, globals and random generators are left as they were.
    """
    run = recording(f, *args, **kwargs)
    if not run.leaves and not run.lines:
        raise ValueError("record found nothing to differentiate. It follows floats, so write 2.0 in place of 2.")
    return run.result


def recording(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Recording:
    """`record`, with all that was seen on the way."""
    if not callable(f):
        raise TypeError(f"record calls a function: write mg.record(f, W, x), not mg.record(f(W, x)). It got {f!r:.60}")

    def run(make: Callable[[Undo], Tracer]) -> tuple[Any, Any]:
        with Undo() as undo:
            tracer = make(undo)
            return tracer, _with_tensors(tracer.run(f, args, kwargs), tracer)

    had_torch = "torch" in sys.modules
    tracer, result = run(_pytorch_tracer if had_torch else Tracer)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):  # f prints only the first time
        if not had_torch and "torch" in sys.modules:  # f imported it
            tracer, result = run(_pytorch_tracer)
        has_weights = any(x.requires_grad for x in tracer.leaves)
        if tracer.leaves and not has_weights:  # the gradients are worked by hand
            tracer, result = run(partial(_pytorch_tracer, tracks_all=True))
        results = _tensors_in(result)
        is_pytorch = tracer.leaves and tracer.lines and (has_weights or not results)
        if not is_pytorch and not any(x.op for x in results):  # so that was the plain run
            tracer, result = _with_integers_as_floats(run, tracer, result)
    tracer.give_names()
    return Recording(result, {str(x.name): x for x in tracer.leaves if x.name}, tracer.assignments, tracer.lines)


def refuse_foreign(x: object) -> None:
    """For a view that is given something else than a tensor of ours."""
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        raise TypeError(
            "this is a PyTorch tensor, and minigrad did not see how it was computed. Let it watch the computation: "
            "L = mg.record(lambda: loss_function(model(x), y))"
        )


def _pytorch_tracer(undo: Undo, tracks_all: bool = False) -> Tracer:
    from .pytorch.tracer import PyTorchTracer

    return PyTorchTracer(undo, tracks_all)


def _with_tensors(value: Any, tracer: Tracer, depth: int = 0) -> Any:
    """A copy of a result, which undoing the call will not reach."""
    inner = partial(_with_tensors, tracer=tracer, depth=depth + 1)
    if (node := tracer.result_of(value)) is not None:
        return node
    if is_float(value) or isinstance(value, np.ndarray):
        return Tensor(values(value), requires_grad=False) if is_float(value) else np.array(value)
    if depth > DEEPEST or callable(value):
        return value
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([inner(x) for x in value])
    if isinstance(value, dict) or has_attributes(value):
        value = copy.copy(value)
        for key, x in list(value.items()) if isinstance(value, dict) else parts(value):
            assign(value, key, inner(x))
    return value


def _numbers(result: Any, keys: Keys = ()) -> dict[Keys, Any]:
    if isinstance(result, Tensor | np.ndarray | np.number | np.bool_ | int):
        return {keys: result}
    inside = parts(result) if len(keys) <= DEEPEST and not callable(result) else []
    return {found: x for key, part in inside for found, x in _numbers(part, (*keys, key)).items()}


def _tensors_in(result: Any) -> list[Tensor]:
    return [x for x in _numbers(result).values() if isinstance(x, Tensor)]


def _same(ours: Any, theirs: Any, tolerance: float) -> bool:
    ours, theirs = _numbers(ours), _numbers(theirs)
    return ours.keys() == theirs.keys() and all(agree(ours[keys], plain(theirs[keys]), tolerance) for keys in ours)


def _with_integers_as_floats(run: Callable[..., Any], plainly: Tracer, expected: Any) -> tuple[Tracer, Any]:
    """A weight may be typed as 2, so try each integer as a float. An index or a size will fail, and stays as it is."""
    places: list[Keys] = []
    for place, integers in plainly.integers.items():
        try:
            tracer, result = run(partial(Tracer, as_floats=[place]))
        except Exception:
            continue
        if tracer.path != plainly.path or _numbers(result).keys() != _numbers(expected).keys():
            continue
        if _same(result, expected, 1e-6):
            places.append(place)
        elif np.ndim(integers) and _same(run(Tracer)[1], expected, 0):
            raise plainly.report.error(f"{spelled(place)} holds integers, {_ROUNDED}")
    while True:
        try:
            tracer, result = _numpy_run(run, plainly, expected, places)
        except GraphError:
            if not places:
                raise
            places.pop()  # it may be a seed or a key, and those mostly follow the weights
            continue
        roots = _tensors_in(result) or list(tracer.lines)
        used = {place_of(x.keys) for x in _behind(roots, tracer, tracked_only=True) if isinstance(x, Found)}
        if used.issuperset(places):
            return tracer, result
        places = [place for place in places if place in used]  # not the labels of `y == 2`


def _numpy_run(run: Callable[..., Any], plainly: Tracer, expected: Any, as_floats: list[Keys]) -> tuple[Tracer, Any]:
    """Record the function, and make sure that the graph is the whole truth about the plain run."""
    try:
        tracer, result = run(partial(NumPyTracer, as_floats=as_floats))
    except GraphError:
        raise
    except Exception as error:  # the plain run had none, so it is not the user's
        steps = [step for step in traceback.extract_tb(error.__traceback__) if not is_library(step.filename)]
        place = (steps[-1].filename, steps[-1].lineno or 0) if steps else plainly.start
        raise GraphError(f"{located(*place)}\nrecord cannot follow this line ({error}). {_USE_NUMPY}") from error
    if not _same(result, expected, tracer.report.tolerance):
        forks = (last for last, a, b in zip(tracer.path, tracer.path[1:], plainly.path[1:]) if a != b)
        raise GraphError(f"{located(*next(forks, tracer.start))}\n{_DIFFERENT}")
    results = _tensors_in(result)
    met = [*results, *(step.tensor for step in tracer.assignments), *(x for node in tracer.lines for x in node.inputs)]
    tracer.leaves = sorted({x for x in met if isinstance(x, Found)}, key=lambda x: x.born)
    was_given_arrays = any(x.shape and not x.is_made for x in tracer.leaves)
    for nodes, complaint in _lost(run, tracer, results):
        sources = {x for x in _behind(nodes, tracer) if x.op is None and x.requires_grad}
        if any(x.shape for x in sources) or not was_given_arrays:
            raise complaint
        for x in sources:  # these numbers are settings, as std is in np.random.normal(0, std)
            x.requires_grad = False
        for node in tracer.lines:
            node.requires_grad &= any(x.requires_grad and bool(node.op.rule(i)) for i, x in enumerate(node.inputs))
    return tracer, result


def _lost(run: Callable[..., Any], tracer: NumPyTracer, results: list[Tensor]) -> Iterator[tuple[Any, GraphError]]:
    """The nodes whose gradient would be incomplete, and what to say of them."""
    loss = [x for x in results if x.size == 1 or len(results) == 1][:1]
    for node in _behind(loss, tracer):
        if node in tracer.report.without_rule:
            yield [node], tracer.report.without_rule[node]

    def inputs(tracer: Tracer, result: Any) -> list[bytes]:
        roots = _tensors_in(result) or list(tracer.lines)
        return [np.asarray(plain(x)).tobytes() for x in _behind(roots, tracer) if x.op is None]

    def comes_back(*lines: str) -> bool:
        """If a value that leaves the graph on these lines is used again, a nudge changes some leaf or constant."""
        try:
            nudged = run(partial(NumPyTracer, as_floats=tracer.as_floats, nudged=lines))
        except Exception:
            return True
        return inputs(*nudged) != inputs(tracer, results)

    if tracer.report.escapes and comes_back(*tracer.report.escapes):
        for where, nodes in tracer.report.escapes.items():
            if comes_back(where):
                yield nodes, GraphError(f"{where}\n{_LOST}")


def _behind(roots: list[Tensor], tracer: Tracer, tracked_only: bool = False) -> list[Tensor]:
    """The roots and what they were computed from in this call, oldest first."""
    found = set(roots)
    for node in reversed(tracer.lines):
        found.update(node.inputs if node in found and (node.requires_grad or not tracked_only) else ())
    return sorted(found, key=lambda x: x.born)


_DIFFERENT = (
    "The function gave other results when it was recorded than when it ran plainly. It has to give the same each "
    "time: it must not use up an iterator that it is given, read a clock, or ask for an array's exact type()."
)
_ROUNDED = (
    "and the function gives other results than it does for floats. An array of integers, such as their zeros_like, "
    "rounds what is put into it. Write np.array(..., dtype=float)."
)
_USE_NUMPY = "Use NumPy's own functions, as in np.dot(a, b)."
_LOST = (
    "A value leaves the graph on this line and is used again, so its gradient would be lost. It goes to a function "
    f"that record cannot follow, or into an array that no variable holds. {_USE_NUMPY}"
)
