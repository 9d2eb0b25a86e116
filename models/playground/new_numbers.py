"""Other values for an exercise, short enough to work by hand."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from minigrad.core import Value

from .mistakes import Mistake
from .survey import Given, Result

_ATTEMPTS = 40


def is_usually_pinned(given: Given) -> bool:
    """Only inputs and weights change, and nothing that may be labels, such as a one-hot vector."""
    may_be_labels = bool(np.isin(given.start, (-1, 0, 1)).all()) and (given.start.size > 1 or given.role == "unknown")
    return given.role != "weight" and (given.role in ("target", "constant") or may_be_labels)


def new_numbers(now: Mapping[str, Value], result_at: Callable[[dict[str, Value]], Result]) -> dict[str, Value]:
    """Values in place of those given, at which the exercise still makes sense."""
    if not now:
        raise Mistake("Every value is pinned. Untick “pin” beside one, under Values.")
    rng, was_dull = np.random.default_rng(), _judged(result_at({})) != "fine"
    for attempt in range(_ATTEMPTS):
        values = {name: _drawn(np.asarray(x, float), attempt / _ATTEMPTS, rng) for name, x in now.items()}
        if any(np.any(values[name] != x) for name, x in now.items()):
            with suppress(Mistake):
                verdict = _judged(result_at(values))
                if verdict == "fine" or (verdict == "dull" and was_dull and attempt > _ATTEMPTS / 2):
                    return values
    raise Mistake("No new numbers were found that suit this program. Pin the values that must stay, under Values.")


def _drawn(x: Value, late: float, rng: np.random.Generator) -> Value:
    """A logarithm or a root refuses some numbers. So later attempts keep the signs, and the last stay close to x."""
    tenths = rng.integers(2, 10, x.shape) / 10
    if late < 0.5:
        return tenths * (rng.choice([-1, 1], x.shape) if late < 0.25 else np.where(x < 0, -1, 1))
    near = x * (1 + (1 - late) * rng.uniform(-1, 1, x.shape))
    return np.vectorize(lambda entry: float(f"{entry:.{2 if late < 0.85 else 3}g}"))(near)


def _judged(result: Result) -> str:
    """A dead ReLU leaves nothing to work out, and a huge number cannot be worked by hand."""
    L = result.named[0] if result.updated else result.L
    grads = L.gradients(np.ones_like(L.data))
    if not all(np.isfinite(t.data).all() and np.isfinite(g).all() for t, g in grads.items()):
        return "broken"
    return "fine" if all(1e-6 < np.max(abs(g)) < 1e6 for t, g in grads.items() if not t.op) else "dull"
