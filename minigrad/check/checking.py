"""`gradcheck` holds the engine's gradients against finite differences, and finds the op at fault if they differ."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import Tensor, Value, ancestors, backpropagate, describe, holding, plain, pull_back
from ..core.grad import differentiating
from ..errors import GradientError
from ..functions import concatenate
from ..modes import current, switched
from ..nested import as_parameters, leaves, paths, rebuilt
from ..nn import unchanged
from .debugging import debug
from .differences import FAINT, ROUNDING, Arrays, Surface, Verdict, in_float32, inner_size, weights

NO_CULPRIT = (
    "Each op's rule is right, so a value leaves the graph and comes back: look for .data, .item(), .detach() or "
    "no_grad(), and for tensors computed from a parameter outside the function."
)


class FirstOrderOnly(TypeError):
    """A rule runs on arrays and not on tensors, so it has no higher derivatives."""


class CouldNotTell(GradientError, ValueError):
    """A check compared nothing, so it has not passed."""

    @property
    def verdicts(self) -> dict[str, str]:
        return {}


@dataclass(frozen=True, repr=False)
class GradientReport:
    """What a `gradcheck` found, if it found nothing wrong."""

    order: int
    comparisons: int
    error: float  # the largest difference, relative to the slope where that is above 1
    kinks: tuple[str, ...]  # places with no one slope
    unused: tuple[str, ...]  # inputs that the result does not depend on
    unsure: tuple[str, ...] = ()  # places where the slope is too small to measure beside the function's rounding

    def __repr__(self) -> str:
        agreement = f"Gradients to order {self.order} match finite differences: {self.comparisons} compared"
        lines = [f"{agreement}, largest error {self.error:.1e}." if self.comparisons else "Nothing could be compared."]
        if self.kinks:
            lines += [f"There is a kink, and so no one slope to compare, at {_listed(self.kinks)}."]
        if self.unsure:
            lines += [f"Could not tell at {_listed(self.unsure)}: the slope is too small to measure."]
        if self.unused:
            lines += [f"The result does not depend on {_listed(self.unused)}."]
        return "\n".join(lines)


def _listed(places: tuple[str, ...]) -> str:
    return ", ".join(places[:5]) + (f" and {len(places) - 5} more" if len(places) > 5 else "")


def gradcheck(
    f: Callable[..., Value],
    *inputs: Value,
    params: Iterable[Any] | Tensor = (),
    order: int = 1,
    tolerance: float = 1e-5,
    entries: int = 100,
    seed: int = 0,
) -> GradientReport:
    """Check the derivatives of `f(*inputs)` up to `order`, in float64. Raises GradientError if one is wrong.

    `params` are leaves that f uses without being given them, such as `model.parameters()`. Both may be nested in
    dicts, lists and tuples. Integer inputs beside floating ones are passed on unchecked, as indices and targets need.
    In each tensor, at most `entries` entries are nudged one by one; a larger one is also nudged as a whole.
    `tolerance` is relative, on top of the finite difference's own error. No weight, .grad or running statistic changes.
    """
    __tracebackhide__ = True
    if not callable(f):
        raise TypeError("gradcheck takes a function and then its inputs, as in gradcheck(lambda x: x**2, 3.0)")
    if order < 1 or entries < 0 or not tolerance > 0:
        raise ValueError("gradcheck needs order ≥ 1, entries ≥ 0 and tolerance > 0")
    params = [params] if isinstance(params, Tensor) else params if isinstance(params, dict) else list(params)
    held = dict(zip(paths(params, "params"), leaves(params)))
    if not all(isinstance(p, Tensor) and p.op is None for p in held.values()):
        raise TypeError("params must be tracked leaves, such as model.parameters()")
    held = {path: p for path, p in held.items() if p.requires_grad}  # a frozen weight has no gradient to check
    arguments, variables = _arguments(inputs, "f")
    if not variables and not held:
        arguments, variables = _arguments(inputs, "fiu")
    variables |= {p: p.name or path for path, p in held.items()}
    if not variables:
        raise ValueError("gradcheck has nothing to check: give it a tracked tensor, an array, a number or params=")

    in_float64 = holding({p: p.data.astype(np.float64) for p in held.values()})
    as_usual = switched(recording=True, watchers=(), step=pull_back)
    with in_float64, changing_nothing(), differentiating(), as_usual, np.errstate(all="ignore"):
        return Check(lambda: f(*arguments), variables, tolerance, entries, seed).report(order)


@contextmanager
def changing_nothing() -> Iterator[None]:
    """Afterwards the modules that were called, and the global random generators, are as they were."""
    numpys, pythons = np.random.get_state(legacy=False), random.getstate()
    try:
        with unchanged():
            yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)


def _arguments(inputs: Iterable[Value], kinds: str) -> tuple[list[Value], dict[Tensor, str]]:
    """The inputs as f is to get them, and the names of the fresh float64 leaves among them."""
    arguments, variables = [], {}
    for i, given in enumerate(inputs):
        tree, parts = as_parameters(given), []
        for path, x in zip(paths(tree, f"inputs[{i}]"), leaves(tree)):
            if isinstance(x, Tensor):
                x = Tensor(x.data, x.name, x.requires_grad, dtype=np.float64)
            elif np.asarray(x).dtype.kind in kinds:
                x = Tensor(x, dtype=np.float64)
            if isinstance(x, Tensor) and x.requires_grad:
                variables[x] = x.name or path
            parts.append(x)
        arguments.append(rebuilt(tree, parts) if any(isinstance(x, Tensor) for x in parts) else given)
    return arguments, variables


def joined(out: Value) -> Value:
    """A function's result as one array or tensor, also if it has several."""
    if out is None or isinstance(out, Mapping):
        raise TypeError(f"the function must return a tensor or a tuple of them, not {type(out).__name__}")
    return concatenate(out, axis=None) if isinstance(out, tuple | list) else out


class Check:
    """One function of some leaves. Random weights reduce it, and then each derivative of it, to a scalar."""

    def __init__(self, f: Callable[[], Value], variables: dict[Tensor, str], tolerance: float, entries: int, seed: int):
        self.f, self.variables, self.tolerance, self.entries, self.seed = f, variables, tolerance, entries, seed
        self.rng = np.random.default_rng(seed)
        self.out = self.run()
        # With g = 1, a rule that forgets g would pass, and so would any rule for softmax that sums to 0.
        self.g = Tensor(weights(self.rng, self.out.shape))
        self.v = {x: weights(self.rng, x.shape) for x in variables}
        self.computed = [node for node in ancestors(self.out) if node.op and node.requires_grad]
        self.coarse = any(map(_in_float32, {node.op: node for node in self.computed}.values()))
        self.inner_size = inner_size(lambda moved: self.run(moved).data, {x: x.data for x in variables})

    def run(self, moved: Arrays | None = None) -> Tensor:
        with holding(moved or {}):
            out = joined(self.f())
        return out if isinstance(out, Tensor) else Tensor(out, requires_grad=False)

    def scalar(self, order: int) -> Tensor:
        """g · f for the first order, and v · (the gradient of the one before) for each further order."""
        total: Tensor = (self.g * self.run()).sum()
        for _ in range(order - 1):
            try:
                grads = backpropagate(total, Tensor(1, requires_grad=False), step=current().step)
            except (TypeError, AttributeError, ValueError) as error:
                raise FirstOrderOnly(
                    f"a rule runs on arrays only, so it can be checked to order 1 only. On tensors: {error}"
                ) from error
            total = sum(((grads[x] * v).sum() for x, v in self.v.items() if x in grads), Tensor(0))
        return total

    def gradients(self, order: int) -> Arrays:
        total = self.scalar(order)
        try:
            return backpropagate(total, np.float64(1), step=current().step)
        except (ValueError, IndexError) as error:  # a rule with a missing transpose fails on shapes
            raise GradientError("\n".join([str(error), *getattr(error, "__notes__", [])])) from error

    def surface(self, order: int) -> tuple[Surface, Arrays, dict[Tensor, str]]:
        """The scalar of this order around the present point, its gradient by the rules, and its variables."""
        unit = self.g.item() if order == 1 and self.g.size == 1 else 1  # a scalar's slopes are shown without g
        grads = {node: grad / unit for node, grad in self.gradients(order).items()}

        def f(moved: Arrays) -> float:
            with holding(moved):
                return self.scalar(order).item() / unit

        # Each node is rounded, and its gradient says how much that moves the result.
        effects = [np.abs(grad * node.data) for node, grad in grads.items()]
        size = self.inner_size * np.abs(self.g.data).sum() + sum(e[np.isfinite(e)].sum() for e in effects)
        names = self.variables | ({self.g: "the upstream gradient"} if order > 1 else {})
        return Surface(f, {x: x.data for x in names}, ROUNDING[self.coarse] * float(size), self.tolerance), grads, names

    def verdicts(self, order: int) -> list[Verdict]:
        surface, grads, names = self.surface(order)
        return list(surface.compare(grads, names, self.entries, self.rng))

    def report(self, order: int) -> GradientReport:
        __tracebackhide__ = True
        if not np.isfinite(self.out.data).all():
            raise GradientError(f"the function is not finite here, so it has no gradient.\n{self.first_nan(1)}")
        if not np.array_equal(self.out.data, self.run().data):
            raise ValueError(
                "the function gave two results for the same input. Switch dropout off with model.eval(), "
                "and seed any other randomness inside the function."
            )
        verdicts: list[Verdict] = []
        kinks: dict[str, str] = {}
        for k in range(1, order + 1):
            verdicts += (new := self.verdicts(k))
            if any(v.outcome != "right" for v in new):
                kinks |= self.investigate(k, new)
        used = set(ancestors(self.out))
        unused = tuple(name for x, name in self.variables.items() if x not in used)
        if len(unused) == len(self.variables):
            raise ValueError(
                "the result depends on none of the inputs, so there is nothing to check. "
                "For tensors that the function holds already, pass params=."
            )
        right = [v for v in verdicts if v.outcome == "right"]
        unsure = {v.place: v.slope.error for v in verdicts if v.outcome == "unsure"}
        if not right and max(unsure.values(), default=0) > FAINT:
            raise CouldNotTell(
                f"could not tell: the function's rounding hides its slope at {_listed(tuple(unsure))}. "
                "Take out any large constant, or check at inputs nearer to 1."
            )
        error = max((abs(v.claimed - v.slope.value) / max(abs(v.slope.value), 1) for v in right), default=0.0)
        return GradientReport(order, len(right), error, tuple(kinks.values()), unused, tuple(unsure))

    def investigate(self, order: int, verdicts: list[Verdict]) -> dict[str, str]:
        """Check each op on its own, at the values that it met. Returns the kinks by place, if they explain it all."""
        __tracebackhide__ = True
        wrong = [v for v in verdicts if v.outcome == "wrong"]
        headline = f"the {'gradient' if order == 1 else f'derivative of order {order}'} is wrong"
        for v in wrong:
            if not math.isfinite(v.claimed):
                raise GradientError(f"{headline}: by {v.place}, it is {v.claimed}.\n{self.first_nan(order)}")
        kinked = []
        for node in (node for node in self.computed if np.isfinite(node.data).all()):
            assert node.op
            alone, faults = self.alone(node).faults(order)
            kinked += [node.op.name for v in alone if v.outcome == "kink"]
            if faults := [v for v in faults if math.isfinite(v.claimed)]:
                where = f", which made {node.name}" if node.name else ""
                where += f" in {node.group.label}" if node.group else ""
                given = " and ".join(map(describe, node.inputs[:4])) + ", with a random g" * (node.size > 1)
                headline += f": {wrong[0].told()}" if wrong else ""
                raise GradientError(
                    f"{headline}.\nThe fault is in the op {node.op.name}{where}. Checked alone on "
                    f"{given}: {faults[0].told()}.{faults[0].hint}"
                )
        if wrong and kinked:  # two kinks can cancel, as in relu(x) − relu(−x), and look like a fault; so step off them
            with holding({x: x.data + 1e-3 * v for x, v in self.v.items()}):
                wrong = [v for v in self.verdicts(order) if v.outcome == "wrong" and math.isfinite(v.claimed)]
        if wrong:
            raise GradientError(f"{headline}: {wrong[0].told()}.\n{NO_CULPRIT}")
        ops = f" (in {', '.join(dict.fromkeys(kinked))})" if kinked else ""
        return {v.place: v.place + ops for v in verdicts if v.outcome in ("wrong", "kink")}

    def alone(self, node: Tensor) -> "Check":
        op, inputs, variables = node.op, list(node.operands), {}
        assert op
        for i in _tracked(node):
            inputs[i] = Tensor(inputs[i], dtype=np.float64)
            variables[inputs[i]] = f"its input {i}" if len(inputs) > 1 else "its input"
        return Check(lambda: op(*inputs, **node.params), variables, self.tolerance, min(self.entries, 8), self.seed)

    def faults(self, order: int) -> tuple[list[Verdict], list[Verdict]]:
        """The verdicts on a single op, and those that show a fault even where it has a kink."""
        verdicts = self.verdicts(order)
        kinks = [v for v in (verdicts + self.verdicts(1) if order > 1 else verdicts) if v.outcome == "kink"]
        if not kinks:
            return verdicts, [v for v in verdicts if v.outcome == "wrong"]
        if order > 1:
            return kinks, []
        self.g = Tensor(np.abs(self.g.data))  # with weights of both signs, two kinks could cancel
        surface, grads, names = self.surface(1)
        return verdicts, list(surface.at_kinks(grads, names, self.rng))

    def first_nan(self, order: int) -> str:
        try:
            with debug():
                self.gradients(order)
        except FloatingPointError as error:
            return str(error)
        return ""


def _tracked(node: Tensor) -> list[int]:
    return [i for i, x in enumerate(node.inputs) if node.op and x.requires_grad and node.op.rule(i)]


def _in_float32(node: Tensor) -> bool:
    def forward(moved: Arrays) -> Value:
        assert node.op
        return plain(node.op.forward(*(moved.get(i, x) for i, x in enumerate(node.operands)), **node.params))

    return in_float32(forward, {i: node.operands[i] for i in _tracked(node)})
