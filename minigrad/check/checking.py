"""`gradcheck` holds the engine's gradients against finite differences, and finds the op at fault if they differ."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core import Tensor, Value, ancestors, backpropagate, current, describe, pull_back, switched
from ..errors import GradientError, entry
from .debugging import debug
from .differences import STEP, Slope, careful_slope

ROUNDING = 8 * 2.0**-52  # float64's relative error, with a margin
NO_CULPRIT = (
    "Each op's rule is right, so a value leaves the graph and comes back: look for .data, .item(), .detach() or "
    "no_grad(), and for tensors computed from a parameter outside the function."
)


@dataclass(frozen=True, repr=False)
class GradientReport:
    """What a successful `gradcheck` found."""

    order: int
    comparisons: int
    error: float  # the largest difference, relative to the slope where that is above 1
    kinks: tuple[str, ...]  # places with no one slope, where nothing could be compared
    unused: tuple[str, ...]  # inputs that the result does not depend on

    def __repr__(self) -> str:
        agreement = f"Gradients to order {self.order} match finite differences: {self.comparisons} compared"
        lines = [f"{agreement}, largest error {self.error:.1e}." if self.comparisons else "Nothing could be compared."]
        if self.kinks:
            more = f" and {len(self.kinks) - 5} more" if len(self.kinks) > 5 else ""
            lines += [f"There is a kink, and so no one slope to compare, at {', '.join(self.kinks[:5])}{more}."]
        if self.unused:
            lines += [f"The result does not depend on {', '.join(self.unused)}."]
        return "\n".join(lines)


def gradcheck(
    f: Callable[..., Value],
    *inputs: Value,
    params: Iterable[Tensor] = (),
    order: int = 1,
    tolerance: float = 1e-5,
    entries: int = 100,
    seed: int = 0,
) -> GradientReport:
    """Check the derivatives of `f(*inputs)` up to `order`, in float64. Raises GradientError if one is wrong.

    `params` are leaves that f uses without being given them, such as `model.parameters()`. Integer inputs beside
    floating ones are passed on unchecked, as indices and targets need. In each tensor, at most `entries` entries are
    nudged one by one; a larger one is also nudged as a whole. No tensor's value or .grad changes.
    """
    if not callable(f):
        raise TypeError("gradcheck takes a function and then its inputs, as in gradcheck(lambda x: x**2, 3.0)")
    if order < 1 or entries < 0 or not tolerance > 0:
        raise ValueError("gradcheck needs order ≥ 1, entries ≥ 0 and tolerance > 0")
    params = [params] if isinstance(params, Tensor) else list(dict.fromkeys(params))
    if not all(isinstance(p, Tensor) and p.requires_grad and p.op is None for p in params):
        raise TypeError("params must be tracked leaves, such as model.parameters()")
    arguments, variables = _arguments(inputs, integers_too=False)
    if not variables and not params:
        arguments, variables = _arguments(inputs, integers_too=True)
    variables |= {p: p.name or f"params[{i}]" for i, p in enumerate(params)}
    if not variables:
        raise ValueError("gradcheck has nothing to check: give it a tracked tensor, an array, a number or params=")

    in_float64 = _lent({p: p.data.astype(np.float64) for p in params})
    with in_float64, switched(recording=True, inside_grad=True, watchers=(), step=pull_back), np.errstate(all="ignore"):
        return _Check(lambda: f(*arguments), variables, tolerance, entries, seed).report(order)


def _arguments(inputs: Iterable[Value], integers_too: bool) -> tuple[list[Value], dict[Tensor, str]]:
    """The inputs as f is to get them, and the names of the fresh float64 leaves among them."""
    arguments, variables = [], {}
    for i, x in enumerate(inputs):
        if isinstance(x, Tensor):
            x = Tensor(x.data, x.name, x.requires_grad, dtype=np.float64)
        elif np.asarray(x).dtype.kind in ("fiu" if integers_too else "f"):
            x = Tensor(x, dtype=np.float64)
        if isinstance(x, Tensor) and x.requires_grad:
            variables[x] = x.name or f"inputs[{i}]"
        arguments.append(x)
    return arguments, variables


@contextmanager
def _lent(values: dict[Tensor, Value]) -> Iterator[None]:
    """Lend some leaves other values. This bypasses `.data`, which would put their graphs out of date."""
    originals = {x: x.data for x in values}
    try:
        for x, value in values.items():
            x._data = value
        yield
    finally:
        for x, original in originals.items():
            x._data = original


class _Comparison(NamedTuple):
    place: str
    claimed: float
    measured: Slope
    wrong: bool

    def __str__(self) -> str:
        return f"by {self.place}, the rules give {self.claimed:.7g} and finite differences {self.measured.value:.7g}"


class _Check:
    """One function of some leaves. Random weights reduce it, and then each derivative of it, to a scalar."""

    def __init__(self, f: Callable[[], Value], variables: dict[Tensor, str], tolerance: float, entries: int, seed: int):
        self.f, self.variables, self.tolerance, self.entries, self.seed = f, variables, tolerance, entries, seed
        self.rng = np.random.default_rng(seed)
        self.out = self.run()
        # With g = 1, a rule that forgets g would pass, and so would any rule for softmax that sums to 0.
        self.g = Tensor(self.weights(self.out.shape))
        self.v = {x: self.weights(x.shape) for x in variables}

    def weights(self, shape: tuple[int, ...]) -> Value:
        return self.rng.uniform(0.5, 1.5, shape) * self.rng.choice([-1, 1], shape)

    def run(self) -> Tensor:
        out = self.f()
        if out is None or isinstance(out, tuple | list):
            raise TypeError(f"the function must return one tensor, not {type(out).__name__}; mg.stack joins several")
        return out if isinstance(out, Tensor) else Tensor(out, requires_grad=False)

    def scalar(self, order: int) -> Tensor:
        """g · f for the first order, and v · (the gradient of the one before) for each further order."""
        total: Tensor = (self.g * self.run()).sum()
        for _ in range(order - 1):
            grads = self.gradients(total, traced=True)
            total = sum(((grads[x] * v).sum() for x, v in self.v.items() if x in grads), Tensor(0))
        return total

    def gradients(self, total: Tensor, traced: bool = False) -> dict[Tensor, Value]:
        try:
            return backpropagate(
                total, Tensor(1, requires_grad=False) if traced else np.float64(1), step=current().step
            )
        except (ValueError, IndexError) as error:  # a rule with a missing transpose fails on shapes
            raise GradientError("\n".join([str(error), *getattr(error, "__notes__", [])])) from error

    def comparisons(self, order: int) -> Iterator[_Comparison]:
        grads = self.gradients(self.scalar(order))
        # Each node is rounded, and its gradient says how much that moves the result.
        effects = [np.abs(grad * node.data) for node, grad in grads.items()]
        rounding = ROUNDING * float(np.abs(self.g.data).sum() + sum(e[np.isfinite(e)].sum() for e in effects))
        unit = self.g.item() if order == 1 and self.g.size == 1 else 1  # a scalar's slopes are shown without g
        for x, name in (self.variables | ({self.g: "the upstream gradient"} if order > 1 else {})).items():
            for place, direction in self.directions(x, name):
                claimed = float(np.sum(grads[x] * direction, where=direction != 0)) if x in grads else 0.0
                slope = self.measure(order, x, direction, claimed, rounding)
                wrong = not math.isfinite(claimed) or not (slope.kink or self.agree(claimed, slope))
                yield _Comparison(place, claimed / unit, slope._replace(value=slope.value / unit), wrong)

    def directions(self, x: Tensor, name: str) -> Iterator[tuple[str, Value]]:
        finite = np.isfinite(x.data)  # a mask of −inf cannot be nudged
        cells = np.flatnonzero(finite)
        for cell in np.sort(self.rng.permutation(cells)[: self.entries]):
            yield entry(name, np.unravel_index(cell, x.shape)), (np.arange(x.size) == cell).reshape(x.shape)
        if len(cells) > self.entries:
            yield f"{name} along a random direction", self.weights(x.shape) * finite

    def agree(self, claimed: float, slope: Slope) -> bool:
        return abs(claimed - slope.value) <= self.tolerance * abs(slope.value) + slope.error

    def measure(self, order: int, x: Tensor, direction: Value, claimed: float, rounding: float) -> Slope:
        start = x.data

        @functools.cache
        def moved(step: float) -> float:
            with _lent({x: start + step * direction}):
                return self.scalar(order).item()

        # The usual step settles nearly every case, if the slopes on both sides agree with the claim.
        size = float(np.max(np.abs(start), where=direction != 0, initial=0))
        step = STEP * max(size, 1)
        left, right = (moved(0) - moved(-step)) / step, (moved(step) - moved(0)) / step
        if all(self.agree(claimed, Slope(side, rounding / step, kink=False)) for side in (left, right)):
            return Slope((left + right) / 2, rounding / step, kink=False)
        steps = [100 * step, step, step / 100, *([STEP * size] if 1e-300 < size < 0.01 else [])]
        return careful_slope(moved, steps, rounding)

    def report(self, order: int) -> GradientReport:
        if not np.isfinite(self.out.data).all():
            raise GradientError(f"the function is not finite here, so it has no gradient.\n{self.first_nan(1)}")
        if not np.array_equal(self.out.data, self.run().data):
            raise ValueError(
                "the function gave two results for the same input. Switch dropout off with model.eval(), "
                "and seed any other randomness inside the function."
            )
        errors: list[float] = []
        kinks: dict[str, str] = {}
        for k in range(1, order + 1):
            comparisons = list(self.comparisons(k))
            if any(c.wrong or c.measured.kink for c in comparisons):
                kinks |= self.investigate(k, comparisons)
            agreed = [c for c in comparisons if not c.wrong and not c.measured.kink]
            errors += [abs(c.claimed - c.measured.value) / max(abs(c.measured.value), 1) for c in agreed]
        used = set(ancestors(self.out))
        unused = tuple(name for x, name in self.variables.items() if x not in used)
        if len(unused) == len(self.variables):
            raise ValueError(
                "the result depends on none of the inputs, so there is nothing to check. "
                "For tensors that the function holds already, pass params=."
            )
        return GradientReport(order, len(errors), max(errors, default=0.0), tuple(kinks.values()), unused)

    def investigate(self, order: int, comparisons: list[_Comparison]) -> dict[str, str]:
        """Check each op on its own, at the values that it met. Returns the kinks by place, if they explain it all."""
        wrong = [c for c in comparisons if c.wrong]
        headline = f"the {'gradient' if order == 1 else f'derivative of order {order}'} is wrong"
        for c in wrong:
            if not math.isfinite(c.claimed):
                raise GradientError(f"{headline}: by {c.place}, it is {c.claimed}.\n{self.first_nan(order)}")
        kinked = {}
        for node in ancestors(self.out):
            if node.op is None or not node.requires_grad or not np.isfinite(node.data).all():
                continue
            for c in self.alone(node).comparisons(order):
                if c.measured.kink:
                    kinked[node.op.name] = True
                elif c.wrong and math.isfinite(c.claimed):
                    where = (f", which made {node.name}" if node.name else "") + (
                        f" in {node.group.label}" if node.group else ""
                    )
                    raise GradientError(
                        f"{headline}{f': {wrong[0]}' if wrong else ''}.\nThe fault is in the op {node.op.name}{where}. "
                        f"Checked alone on {' and '.join(map(describe, node.inputs[:4]))}: {c}.{_hint(c)}"
                    )
        if wrong and kinked:  # two kinks can cancel, as in relu(x) − relu(−x), and look like a fault; so step off them
            with _lent({x: x.data + 1e-3 * v for x, v in self.v.items()}):
                wrong = [c for c in self.comparisons(order) if c.wrong and math.isfinite(c.claimed)]
        if wrong:
            raise GradientError(f"{headline}: {wrong[0]}.\n{NO_CULPRIT}")
        ops = f" (in {', '.join(kinked)})" if kinked else ""
        return {c.place: c.place + ops for c in comparisons if c.wrong or c.measured.kink}

    def alone(self, node: Tensor) -> "_Check":
        op, inputs, variables = node.op, list(node.values), {}
        assert op
        for i, x in enumerate(node.inputs):
            if x.requires_grad and op.rule(i):
                inputs[i] = Tensor(inputs[i], dtype=np.float64)
                variables[inputs[i]] = f"its input {i}" if len(inputs) > 1 else "its input"
        return _Check(lambda: op(*inputs, **node.params), variables, self.tolerance, min(self.entries, 8), self.seed)

    def first_nan(self, order: int) -> str:
        try:
            with debug():
                self.gradients(self.scalar(order))
        except FloatingPointError as error:
            return str(error)
        return ""


def _hint(c: _Comparison) -> str:
    if not c.claimed or abs(c.measured.value) <= c.measured.error:
        return ""
    ratio = c.claimed / c.measured.value
    return " Is a sign flipped?" if math.isclose(ratio, -1, rel_tol=1e-4) else f" The ratio is {ratio:.5g}."
