"""`check_op` tests an op on many inputs. Running the examples, overflow and float32 are shared with check_backward."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from ..core import Op, Tensor, Value, ancestors, backpropagate, plain, switched
from ..errors import GradientError, entry
from .checking import CouldNotTell, FirstOrderOnly, gradcheck, joined
from .differences import weights
from .strategies import broadcastable

Inputs = Sequence[Value]
Params = Mapping[str, Any]
PHASES = [hypothesis.Phase.generate, hypothesis.Phase.shrink]


class Skipped(Exception):
    """Nothing can be learned from this input. The message says why."""


@dataclass(repr=False)
class Report:
    """What a property test compared, and what it could not."""

    examples: int = 0
    comparisons: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [f"Passed: {self.comparisons} gradient(s) compared on {self.examples} example(s)."]
        return "\n".join(lines + [f"Skipped {count} more: {why}." for why, count in self.skipped.items()] + self.notes)

    def _ipython_display_(self) -> None:
        """It has been printed already."""

    def count(self, test: Callable[[], int]) -> None:
        """Run a test of one example, which returns how many slopes it compared."""
        try:
            with np.errstate(all="ignore"):
                if not (compared := test()):
                    raise Skipped("no one slope to compare")
        except (Skipped, CouldNotTell) as why:
            self.skipped[str(why) if isinstance(why, Skipped) else "rounding hides the slope"] += 1
        else:
            self.examples += 1
            self.comparisons += compared

    def concluded(self) -> "Report":
        __tracebackhide__ = True
        if not self.comparisons:
            raise CouldNotTell(
                f"could not tell: no example was finite and smooth ({'; '.join(self.skipped)}). "
                "Choose other inputs, as with arrays(low=..., high=...)"
            )
        print(self)
        return self


def run_examples(test: Callable[..., int], cases: st.SearchStrategy[Any], examples: int, seed: int) -> Report:
    """Run `test(inputs, settings)` on drawn cases. Hypothesis shrinks a failure, and ends by running the smallest."""
    __tracebackhide__ = True
    report, failure = Report(), ""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=PHASES,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases)
    def check(example: tuple[Inputs, Params]) -> None:
        nonlocal failure
        try:
            report.count(lambda: test(*example))
        except GradientError as error:
            failure = with_input(error, *example)
            raise

    with contextlib.suppress(GradientError):
        check()
    if failure:
        raise GradientError(failure)
    return report


def with_input(error: Exception, xs: Inputs, settings: Params) -> str:
    given = {f"inputs[{i}]": x for i, x in enumerate(xs)} | dict(settings)
    with np.printoptions(floatmode="unique", threshold=100):
        lines = [f"  {name} = " + repr(x).replace("\n", "\n" + " " * (len(name) + 5)) for name, x in given.items()]
    return "\n".join([str(error), "The smallest failing input found:", *lines])


def check_op(
    op: Callable[..., Value],
    inputs: st.SearchStrategy[Value] | None = None,
    *,
    params: Params | Callable[..., st.SearchStrategy[Params]] | None = None,
    order: int | None = None,
    examples: int = 50,
    seed: int = 0,
) -> Report:
    """Test an op, or any function of tensors, on many inputs. A GradientError shows the smallest that fails.

    `inputs` draws an array or a tuple of them; by default, one for each of the op's rules, broadcasting together.
    `params` are the op's settings, or a function from the inputs to a strategy for them. `order` is the highest
    derivative to check: by default 2, or 1 if a rule runs on arrays only.
    """
    __tracebackhide__ = True
    guessed, notes = inputs is None, list[str]()
    if inputs is None:
        inputs = broadcastable(1 if not isinstance(op, Op) else 2 if op.variadic else len(op.rules))
    if not isinstance(inputs, st.SearchStrategy):
        raise TypeError("check_op's inputs are a strategy, such as arrays((2, 3)). For one input, use mg.gradcheck.")

    def with_params(drawn: Value) -> st.SearchStrategy[tuple[Inputs, Params]]:
        xs = drawn if isinstance(drawn, tuple) else (drawn,)
        return st.tuples(st.just(xs), params(*xs) if callable(params) else st.just(params or {}))

    def leaves(xs: Inputs) -> Inputs:
        ruled = [not isinstance(op, Op) or bool(op.rule(i)) for i in range(len(xs))]
        return [Tensor(x, requires_grad=rule) if floating(x) else x for x, rule in zip(xs, ruled)]

    def test(xs: Inputs, settings: Params) -> int:
        def f(*xs: Value) -> Value:
            return joined(op(*xs, **settings))

        def value(xs: Inputs) -> Value:
            return plain(f(*leaves(xs)))

        def gradient(xs: Inputs, g: Value) -> dict[int, Value]:
            grads = backpropagate(f(*(given := leaves(xs))), g)
            return {i: grads[x] for i, x in enumerate(given) if isinstance(x, Tensor) and x in grads}

        require_domain(value, xs, refusals=(ValueError, IndexError) if guessed else ())
        _check_side_effects(f, leaves(xs), xs)
        try:
            report = gradcheck(f, *leaves(xs), order=order or (1 if notes else 2), entries=2, seed=seed)
        except FirstOrderOnly:
            if order:
                raise
            notes.append("Checked to first order only: a rule runs on arrays and not on tensors.")
            report = gradcheck(f, *leaves(xs), entries=2, seed=seed)
        check_float32(value, gradient, xs)
        return report.comparisons

    with switched(recording=True):
        report = run_examples(test, inputs.flatmap(with_params), examples, seed)
    report.notes += notes
    return report.concluded()


def floating(x: Value) -> bool:
    return isinstance(x, float | list | np.ndarray | np.generic) and np.asarray(x).dtype.kind == "f"


def each_float(change: Callable[[Value], Value], xs: Inputs) -> Inputs:
    return [change(np.asarray(x)) if floating(x) else x for x in xs]


def require_domain(value: Callable[[Inputs], Value], xs: Inputs, refusals: tuple[type[Exception], ...] = ()) -> None:
    """Skip an input outside the function's domain or on its edge, but fail if only its arithmetic overflows."""

    def size(xs: Inputs) -> float:
        try:
            return float(np.max(np.abs(value(xs)), initial=0))
        except OverflowError:
            return np.inf

    try:
        largest = size(xs)
    except refusals as error:
        raise Skipped(f"the op refused the input with {type(error).__name__}") from error
    huge = np.sqrt(min(np.finfo(np.asarray(x).dtype).max for x in [1.0, *xs] if floating(x)))
    if largest < huge:
        if not all(np.isfinite(size(each_float(lambda x: x + by * (abs(x) + (x == 0)), xs))) for by in (-1e-9, 1e-9)):  # noqa: B023
            raise Skipped("on the edge of the domain")
        return
    if not np.isfinite(largest) and not _overflows(value, xs):
        raise Skipped("outside the domain")
    # Scale the input down to where the result is last finite. If it is huge there, as for exp, nothing is amiss.
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        finite = np.isfinite(size(each_float(lambda x: x * middle, xs)))  # noqa: B023
        low, high = (middle, high) if finite else (low, middle)
    if not low or size(each_float(lambda x: x * low, xs)) > huge / 2:
        raise Skipped("the result itself is too large")
    raise GradientError(
        f"the forward function gives {largest}, since a value inside it overflows or underflows. "
        "Rewrite it so that none does, as by subtracting the largest entry before exp, or narrow the inputs."
    )


def _overflows(value: Callable[[Inputs], Value], xs: Inputs) -> bool:
    try:
        with np.errstate(over="raise", under="raise"):
            value(xs)
    except (FloatingPointError, OverflowError):
        return True
    return False


def check_float32(value: Callable[[Inputs], Value], gradient: Callable[..., dict[int, Value]], xs: Inputs) -> None:
    """Hold the gradient in float32 against that in float64, wherever the forward function is right in float32."""
    narrow = each_float(lambda x: x.astype(np.float32), xs)
    wide = each_float(lambda x: x.astype(np.float64), narrow)
    try:
        out, exact = value(narrow), value(wide)
    except (TypeError, ValueError, RuntimeError):  # a kernel may take one type only
        return
    if not np.allclose(out, exact, rtol=1e-4, atol=1e-5 * np.max(np.abs(exact), initial=0)):
        return
    rng = np.random.default_rng(0)
    g = weights(rng, np.shape(out))
    ours, right = gradient(narrow, g.astype(out.dtype)), gradient(wide, g)
    # The right gradient at inputs a few roundings away shows how much float32 can be blamed for.
    nearby = [gradient(each_float(lambda x: x * (1 + 1e-6 * weights(rng, x.shape)), wide), g) for _ in range(3)]
    for i in right:
        slack = np.max([np.abs(other[i] - right[i]) for other in nearby], initial=0)
        allowed = 10 * slack + 1e-3 * np.max(np.abs(right[i]), initial=0) + 1e-5
        wrong = ~(np.abs(ours[i] - right[i]) <= allowed)
        if allowed < 1e30 and wrong.any():
            at = np.unravel_index(np.argmax(wrong), wrong.shape)
            raise GradientError(
                f"the gradient is wrong in float32: by {entry(f'inputs[{i}]', at)}, "
                f"it is {ours[i][at]:.7g} there and {right[i][at]:.7g} in float64."
            )


def _check_side_effects(f: Callable[..., Value], leaves: Inputs, xs: Inputs) -> None:
    """Values and gradients are shared between nodes, so a write into one spoils the others."""
    out = f(*leaves)
    if not all(np.array_equal(plain(leaf), x) for leaf, x in zip(leaves, xs)):
        raise GradientError("the forward function writes into its input. Use x = x * 2 in place of x *= 2.")
    for node in ancestors(out) if isinstance(out, Tensor) else ():
        for i, x in enumerate(node.inputs):
            if node.op and x.requires_grad and (rule := node.op.rule(i)):
                given = [np.full(node.shape, 0.75, node.dtype)[()], node.data, *node.operands]
                copies = [x.copy() for x in given]
                with contextlib.suppress(ValueError, IndexError, TypeError):  # gradcheck explains these
                    rule(*copies, **node.params)
                if any(a.tobytes() != b.tobytes() for a, b in zip(given, copies)):
                    raise GradientError(
                        f"a rule of {node.op.name} writes into its arguments. Use g * x in place of g *= x."
                    )
