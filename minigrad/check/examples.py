"""What the property tests share: running and counting examples, and the tests for overflow and float32."""

import contextlib
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from ..core import Value
from ..errors import GradientError, entry
from .checking import CouldNotTell
from .differences import weights

Inputs = Sequence[Value]
Params = Mapping[str, Any]
Failures = list[tuple[Any, GradientError]]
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

    def count(self, test: Callable[..., int], /, *args: Any, **settings: Any) -> None:
        """Run a test of one example, which returns how many slopes it compared."""
        try:
            with np.errstate(all="ignore"):
                if not (compared := test(*args, **settings)):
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


def search(test: Callable[[Any], object], inputs: st.SearchStrategy[Any], examples: int, seed: int) -> Failures:
    """The drawn inputs on which `test` raises GradientError. Hypothesis shrinks them, so the last is the smallest."""
    failures: Failures = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=PHASES,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(inputs)
    def check(example: Any) -> None:
        try:
            test(example)
        except GradientError as error:
            failures.append((example, error))
            raise

    with contextlib.suppress(GradientError, hypothesis.errors.Flaky):  # a faulty engine may be right now and then
        check()
    return failures


def with_input(error: Exception, xs: Inputs, settings: Params) -> str:
    given = {f"inputs[{i}]": x for i, x in enumerate(xs)} | dict(settings)
    with np.printoptions(floatmode="unique", threshold=100):
        lines = [f"  {name} = " + repr(x).replace("\n", "\n" + " " * (len(name) + 5)) for name, x in given.items()]
    return "\n".join([str(error), "The smallest failing input found:", *lines])


def seed_for(xs: Inputs, seed: int) -> int:
    """Each example gets its own random g, and the same one when it is run again."""
    return zlib.crc32(b"".join(np.asarray(x).tobytes() for x in xs if floating(x)), seed)


def floating(x: Value) -> bool:
    return isinstance(x, float | list | np.ndarray | np.generic) and np.asarray(x).dtype.kind == "f"


def each_float(change: Callable[[Value], Value], xs: Inputs) -> Inputs:
    """Also the arrays in a dict of weights. A plain number in one is a setting."""

    def changed(x: Value) -> Value:
        if isinstance(x, dict):
            return {key: changed(part) if isinstance(part, np.ndarray) else part for key, part in x.items()}
        return change(np.asarray(x)) if floating(x) else x

    return list(map(changed, xs))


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


def check_float32(value: Callable[[Inputs], Value], gradient: Callable[..., dict[str, Value]], xs: Inputs) -> None:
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
    for name in right:
        slack = np.max([np.abs(other[name] - right[name]) for other in nearby], initial=0)
        allowed = 10 * slack + 1e-3 * np.max(np.abs(right[name]), initial=0) + 1e-5
        wrong = ~(np.abs(ours[name] - right[name]) <= allowed)
        if allowed < 1e30 and wrong.any():
            at = np.unravel_index(np.argmax(wrong), wrong.shape)
            raise GradientError(
                f"the gradient is wrong in float32: by {entry(name, at)}, "
                f"it is {ours[name][at]:.7g} there and {right[name][at]:.7g} in float64."
            )
