"""`check_backward` tests a layer as coursework writes one: a forward function, a cache and a backward function."""

import contextlib
import copy
import io
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ..capture import recording
from ..core import GraphError, Op, Tensor, Value
from ..errors import GradientError
from ..modes import switched
from ..nested import leaves, paths, rebuilt
from .checking import Check, changing_nothing
from .comparison import compare_gradients
from .crashes import crash
from .differences import FAINT, weights
from .examples import (
    Failures,
    Inputs,
    Report,
    Skipped,
    check_float32,
    each_float,
    floating,
    require_domain,
    search,
    seed_for,
    with_input,
)
from .feedback import WrongGradient, failure
from .homework import MarkedHomework
from .marking import Marking
from .pairing import Homework
from .strategies import parts_of

COPY_FIRST = "Work on a copy, or write x = x * 2 in place of x *= 2."


@changing_nothing()
def check_backward(
    forward: Callable[..., Any], backward: Callable[..., Any], inputs: Any, *, examples: int = 50, seed: int = 0
) -> Report:
    """Test `out, cache = forward(*inputs)` and `backward(dout, cache)`, which gives a gradient for each input.

    `inputs` is an array or a tuple of them, or a strategy that draws those. Whatever is not floating, such as targets
    or settings, needs no gradient. A dict of weights gets a dict of gradients. If `out` is a tuple, so is `dout`; after
    `h, c, cache = forward(...)` the call is `backward(dh, dc, cache)`. A GradientError shows a small input that fails,
    and the line and the mistake as `check_homework` does, if `mg.record` can follow the two functions.
    """
    __tracebackhide__ = True
    layer = _Layer(forward, backward, seed)
    several = isinstance(inputs, tuple) or (isinstance(inputs, list) and not all(map(np.isscalar, inputs)))
    xs = list(inputs) if several else [inputs]
    report = Report()
    if any(isinstance(x, st.SearchStrategy) for x in xs):
        drawn = st.tuples(*(x if isinstance(x, st.SearchStrategy) else st.just(x) for x in xs)) if several else inputs
        drawn = drawn.map(lambda xs: xs if isinstance(xs, tuple) else (xs,))
        failures = search(lambda xs: report.count(layer.test, xs, entries=4), drawn, examples, seed)
    else:
        failures = _on_given(layer, xs, report)
    if failures:
        smallest, error = failures[-1]
        largest = max((xs for xs, _ in failures), key=lambda xs: sum(np.size(x) for x in leaves(list(xs))))
        found = layer.diagnosed(largest)  # on a tiny input, too many mistakes give the same numbers
        story = ["On a larger input, with L = sum(out ⊙ dout):", str(found)] if found.args else []
        raise failure([with_input(error, smallest, {}), *story], **vars(found))
    if layer.unchecked:
        report.notes.append(f"Not checked, since backward gives no gradient for it: {', '.join(layer.unchecked)}.")
    return report.concluded()


class _Layer:
    """A forward and a backward function, with all their outputs end to end in one vector."""

    def __init__(self, forward: Callable[..., Any], backward: Callable[..., Any], seed: int):
        self.forward, self.backward, self.seed = forward, backward, seed
        self.unchecked: list[str] = []
        self.complaints: list[str] = []  # of writes into what a function was given

    def run(self, xs: Inputs) -> tuple[list[Value], Any]:
        given = copy.deepcopy(each_float(np.asarray, xs))
        result = self.forward(*given)
        if not isinstance(result, tuple) or len(result) < 2:
            raise TypeError(f"forward must return (out, cache), not {type(result).__name__}")
        for i, (before, after) in enumerate(zip(xs, given)):
            if isinstance(after, np.ndarray) and np.asarray(before).tobytes() != after.tobytes():
                self.complaints.append(f"forward writes into inputs[{i}]. {COPY_FIRST}")
        return list(result[:-1]), result[-1]

    def value(self, xs: Inputs) -> Value:
        return np.concatenate([np.ravel(out) for out in leaves(self.run(xs)[0])])

    def gradient(self, xs: Inputs, g: Value) -> dict[str, Value]:
        outs, cache = self.run(xs)
        pieces = np.split(g.copy(), np.cumsum([np.size(out) for out in leaves(outs)]))
        douts = rebuilt(outs, (piece.reshape(np.shape(out))[()] for piece, out in zip(pieces, leaves(outs))))
        before = {name: (x, _contents(x)) for name, x in (("dout", douts), ("the cache", cache))}
        try:
            grads = self.backward(*douts, cache)
        except (ValueError, IndexError) as error:  # as when a transpose is missing
            raise GradientError(f"backward raised {type(error).__name__}. {crash(error) or error}") from error
        for name, (x, contents) in before.items():
            if any(old != new for old, new in zip(contents, _contents(x))):
                self.complaints.append(f"backward writes into {name}. {COPY_FIRST}")
        return {name: np.asarray(grad) for name, x, grad in _positions(grads, xs) if _fits(name, x, grad)}

    def test(self, xs: Inputs, entries: int = 100) -> int:
        """How many slopes agree at this input. Raises GradientError if one does not, or if an argument was changed."""
        self.complaints = []
        try:
            compared = self.compare(xs, entries)
        except GradientError as error:
            raise type(error)("\n".join([str(error), *dict.fromkeys(self.complaints)])) from None
        if self.complaints:
            raise GradientError("\n".join([*dict.fromkeys(self.complaints), "The gradients are right."]))
        return compared

    def diagnosed(self, xs: Inputs) -> WrongGradient:
        """The layer, marked as homework with the loss Σ out·dout. The error is empty if that shows nothing."""
        rng = np.random.default_rng(self.seed)
        xs = each_float(lambda x: x * (1 + 0.01 * weights(rng, x.shape)) + 0.01 * weights(rng, x.shape), xs)  # no ties
        try:
            outs = self.run(xs)[0]
            douts = rebuilt(outs, (weights(rng, np.shape(out))[()] for out in leaves(outs)))
            try:
                recorded = recording(_both_passes, self.forward, self.backward, list(xs), douts)
                inputs, outs, douts, grads = recorded.result
            except GraphError:  # the forward pass is enough to name a mistake, though not its line
                recorded, grads = None, self.backward(*copy.deepcopy(douts), self.run(xs)[1])
                inputs, outs, douts, _ = recording(_both_passes, self.forward, lambda *_: None, list(xs), douts).result
            loss = reduce(add, ((out * dout).sum() for out, dout in zip(leaves(outs), leaves(douts)))).named("L")
            tensors = dict(zip(paths(inputs, "inputs"), leaves(inputs)))
            given = {tensors[name]: grad for name, x, grad in _positions(grads, xs) if floating(x)}
            with np.errstate(all="ignore"), contextlib.redirect_stdout(io.StringIO()):
                if recorded:
                    result = MarkedHomework(Homework(recorded, loss, given), Marking(None, None)).result(reveal=True)
                else:
                    result = compare_gradients(loss, given)
        except WrongGradient as error:
            result = error
        except (GraphError, GradientError, ValueError, IndexError, TypeError, AttributeError):  # it cannot be recorded
            result = None
        return result if isinstance(result, WrongGradient) else WrongGradient()

    def compare(self, xs: Inputs, entries: int) -> int:
        wide = each_float(lambda x: x.astype(np.float64), xs)
        flat = dict(zip(paths(wide, "inputs"), leaves(wide)))
        if not any(map(floating, flat.values())):
            raise TypeError("check_backward has nothing to check: no input is floating. Write 1.0 in place of 1")
        require_domain(self.value, xs)
        if not np.array_equal(out := self.value(wide), self.value(wide)):
            raise ValueError("forward gave two results for the same input. Seed its randomness inside the function.")

        def given(values: Inputs) -> Inputs:
            return list(rebuilt(wide, (flat | dict(zip(floats, values))).values()))

        def rule(g: Value, out: Value, *values: Value, position: int) -> Value:
            return self.gradient(given(values), g)[floats[position]]

        once, twice = (self.gradient(wide, np.full(out.shape, g)) for g in (1.0, 2.0))
        if any(0 < np.abs(g).sum() < np.inf for g in once.values()) and _contents(once) == _contents(twice):
            raise GradientError("backward does not use dout. Multiply by it, even in a loss, where it is usually 1.")
        floats = list(once)  # those that backward gives a gradient for
        layer = Op("layer", lambda *values: self.value(given(values)), rule, variadic=True)
        names = {Tensor(flat[name]): name for name in floats}
        self.unchecked = [name for name, x in flat.items() if floating(x) and name not in floats]
        with switched(recording=True):
            verdicts, wrong = Check(lambda: layer(*names), names, 1e-5, entries, seed_for(xs, self.seed)).faults(1)
        if wrong:
            dout = " for a random dout" if out.size > 1 else ""
            raise GradientError(f"the gradient is wrong{dout}: {wrong[0].told('backward gives')}.{wrong[0].hint}")
        check_float32(self.value, self.gradient, xs)
        for x, name in names.items():  # one input must not pass on the strength of the others
            if {v.outcome == "unsure" and v.slope.error > FAINT for v in verdicts if x in v.direction} == {True}:
                raise Skipped(f"rounding hides the slopes by {name}")
        return sum(v.outcome == "right" for v in verdicts)


def _contents(tree: Any) -> list[bytes]:
    return [np.asarray(x).tobytes() for x in leaves(tree) if isinstance(x, np.ndarray | np.generic | float | int)]


def _both_passes(forward: Callable[..., Any], backward: Callable[..., Any], inputs: Inputs, douts: Inputs) -> Any:
    *outs, cache = forward(*inputs)
    return inputs, outs, douts, backward(*douts, cache)


def _positions(grads: Any, xs: Inputs) -> Iterator[tuple[str, Value, Value]]:
    """Each gradient, after its input's name and that input."""
    grads = list(grads) if isinstance(grads, tuple | list) else [grads]
    floats = [i for i, x in enumerate(xs) if floating(x)]
    with_dicts = [i for i, x in enumerate(xs) if floating(x) or isinstance(x, dict)]
    arrays = [i for i in floats if not isinstance(xs[i], float)]  # 1e-5 may be a setting
    positions = next((each for each in (range(len(xs)), floats, with_dicts, arrays) if len(each) == len(grads)), None)
    if positions is None:
        raise GradientError(f"backward gave {len(grads)} gradient(s) for {len(floats)} floating input(s).")
    for i, grad in zip(positions, grads):
        if isinstance(xs[i], dict) and isinstance(grad, dict):
            for key in grad:
                yield f"inputs[{i}][{key!r}]", xs[i].get(key), grad[key]
        else:
            yield f"inputs[{i}]", xs[i], grad


def _fits(name: str, x: Value, grad: Value) -> bool:
    if not floating(x):
        if grad is not None:
            raise TypeError(f"backward gave a gradient for {name}, which is not a floating array")
        return False
    if grad is None or np.shape(grad) != np.shape(x):
        got = "None" if grad is None else f"shape {np.shape(grad)}"
        too_large = np.ndim(grad) > np.ndim(x) or np.size(grad) > np.size(x)
        hint = " Is a sum missing, over the batch or another axis?" if too_large else ""
        raise GradientError(f"backward gave {got} for {name}, which has shape {np.shape(x)}.{hint}")
    return True


def _on_given(layer: _Layer, xs: Inputs, report: Report) -> Failures:
    """Test the user's own input. If it fails, look for a part of it that fails in the same way."""
    try:
        report.count(layer.test, xs)
        return []
    except GradientError as error:
        whole = error

    def test(part: Inputs) -> None:
        try:
            Report().count(layer.test, part)
        except (ValueError, IndexError, TypeError, AssertionError) as error:  # the part may not suit this layer
            if isinstance(error, GradientError) and _kind(error) == _kind(whole):
                raise

    return [(xs, whole), *search(test, parts_of(xs), 50, layer.seed)]


def _kind(error: GradientError) -> tuple[list[str], bool]:
    return str(error).split()[:2], "kink" in str(error)
