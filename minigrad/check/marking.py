"""Is a hand-derived gradient right? Each entry is held to its own size, and to what rounding can do to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core import Tensor, Value
from ..show.formula import Labels, Text, check_digits, number, shape
from .checking import CouldNotTell
from .differences import FAINT, ROUNDING, Arrays, Surface, in_float32, inner_size
from .experiments import Walk
from .leeway import last_digit, sensitivities, sides_of_kinks, worked_by_hand

HALF = 0.500001  # of the last digit, which may be rounded either way


@dataclass
class Answer:
    """A student's gradient beside the right one, each entry of which may be off by `rounding`."""

    mine: Value
    right: Value
    rounding: Value
    coarse: bool  # either side is float32
    share: float | None  # of the largest entry: the tolerance, if one was asked for
    digits: int | None
    by_hand: Sequence[Value] = ()  # the right gradient, worked from rounded values in several ways

    def __post_init__(self) -> None:
        self.shape: tuple[int, ...] = self.mine.shape
        if np.trim_zeros([n - 1 for n in self.shape], "f") == np.trim_zeros([n - 1 for n in self.right.shape], "f"):
            self.mine = self.mine.reshape(self.right.shape)  # a row of (1, 3) does for (3,)

    @property
    def tolerance(self) -> float:
        return self.share or (1e-3 if self.coarse else 1e-4)

    @property
    def largest(self) -> float:
        return float(np.max(np.abs(self.right), initial=0))

    @cached_property
    def gaps(self) -> Value:
        return np.nan_to_num(np.abs(self.mine - self.right), nan=np.inf, posinf=np.inf)

    @property
    def error(self) -> float:
        return float(np.max(self.gaps) / max(self.largest, np.max(self.rounding), 1e-300))

    @cached_property
    def differ(self) -> Value:
        """Which entries are wrong."""
        if self.digits:
            allowed = np.maximum(last_digit(self.right, self.digits) * HALF, (self.share or 0) * self.largest)
            return (self.gaps > allowed + self.rounding) & ~self._rounded(10.0**-self.digits) & ~self._as_by_hand()
        return self.gaps > self.tolerance * (self.largest if self.share else np.abs(self.right)) + self.rounding

    def _as_by_hand(self) -> Value:
        """Which entries come out of rounded working: of one way, or between those that move them by under a tenth."""
        assert self.digits
        ways = np.array([self.right, *self.by_hand], float) * (1 + 1e-9)  # a half is rounded up
        near = np.where(np.abs(ways - self.right) < 0.1 * np.abs(self.right), ways, self.right)
        gaps = np.abs(self.mine - np.array([*ways, np.clip(self.mine, near.min(0), near.max(0))])).min(0)
        unit = np.maximum(
            last_digit(self.right, self.digits), 10.0**-self.digits * _on_grid(self.mine, 10.0**-self.digits)
        )
        return (gaps <= unit / 2) & (self.mine * self.right > 0)

    def _rounded(self, unit: Value) -> Value:
        """Which entries are the right ones, rounded to a multiple of `unit`. None, if that leaves only zeros."""
        return _on_grid(self.mine, unit) & (self.gaps <= unit * HALF + self.rounding) & self.mine.any()

    @cached_property
    def rounded_to(self) -> int | None:
        """The number of digits, significant or decimal, at which the right gradient rounds to the student's."""
        for n in range(2, 13) if self.mine.shape == self.right.shape else ():
            if self._rounded(last_digit(self.right, n)).all() or self._rounded(10.0**-n).all():
                return n
        return None

    @cached_property
    def is_right(self) -> bool:
        if self.mine.shape != self.right.shape:
            return False
        if not self.differ.any():
            return True
        # Numbers copied from a printout have fewer digits in their small entries.
        is_close = not self.digits and self.error <= self.tolerance
        return bool(is_close and self.rounded_to and self.mine[self.differ].all())

    def judged(self) -> bool:
        """Whether it is right. A check that compares nothing must not say so."""
        __tracebackhide__ = True
        if not self.right.size or not np.isfinite(self.right).all():
            why = "is not finite here; mg.debug() finds the cause" if self.right.size else "has no entries"
            raise CouldNotTell(f"could not tell: the right gradient {why}.")
        return self.is_right

    def scaled(self, factor: float) -> "Answer":
        """Our version of an answer whose convention makes it `factor` times as large. It was rounded at that size."""
        right, ways = self.right * factor, [way * factor for way in self.by_hand]
        theirs = replace(self, right=right, rounding=self.rounding * abs(factor), by_hand=ways)
        return replace(self, mine=self.right if self.digits and theirs.is_right else self.mine / factor)

    def follows(self, truth: "Answer") -> bool:
        """Whether it is what the student's earlier wrong lines lead to, which `right` holds here."""
        if self.mine.shape != self.right.shape or np.array_equal(self.right, truth.right):
            return False
        carried = 2 * last_digit(self.largest, self.digits) if self.digits else 0  # those lines were rounded too
        both_nan = ~np.isfinite(self.mine) & ~np.isfinite(self.right)
        return bool(np.all(~self.differ & np.isfinite(self.right) | (self.gaps <= carried) | both_nan))

    @property
    def typed(self) -> float:
        """Half a unit of the last digit, if these numbers look rounded by hand."""
        short = (n for n in (3, 4, 5) if _on_grid(self.mine, last_digit(self.mine, n)).all())
        digits = self.digits or next(short, None)
        return float(last_digit(np.max(np.abs(self.mine), initial=0), digits)) / 2 if digits else 0

    @property
    def praise(self) -> str:
        if np.all(np.abs(self.right) <= self.rounding) and np.any(self.rounding):
            return f"right: it is 0, as far as can be told, which is to within {np.max(self.rounding):.1g}"
        words = f"right to {self.asked}" if self.digits else f"right: {self.measured}"
        hidden = (np.maximum(np.abs(self.right), np.abs(self.mine)) < self.rounding) & (self.gaps > 0)
        if count := np.count_nonzero(hidden):
            words += f". Could not tell {count} of the entries from 0, to within {np.max(self.rounding[hidden]):.1g}"
        return words + self.remark

    @property
    def remark(self) -> str:
        return f" (it has shape {self.shape}, where {self.right.shape} would do)" * bool(self.shape != self.mine.shape)

    @property
    def asked(self) -> str:
        return f"{self.digits} digits, significant or decimal"

    @property
    def measured(self) -> str:
        return f"error {self.error:.2g}, tolerance {self.tolerance:.2g}"

    @property
    def complaint(self) -> str:
        """What may be said without giving the answer away."""
        if self.mine.shape != self.right.shape:
            return f"wrong: it has shape {self.mine.shape}, and needs {self.right.shape}"
        return f"off by rounding only; pass digits={self.rounded_to}" if self.rounded_to else "wrong"

    def differences(self, labels: Labels) -> list[str]:
        if self.mine.shape != self.right.shape:
            return [f"Your gradient has shape {self.mine.shape}, and the right one has {self.right.shape}."]
        verdict = "not exact" if self.rounded_to else "wrong"
        if self.digits:
            lines = [f"Your gradient is {verdict} to {self.asked}."]
        elif self.error > self.tolerance:
            lines = [f"Your gradient is {verdict}: {self.measured}."]
        else:
            lines = [f"Your gradient is {verdict} in its small entries."]
        if not self.right.ndim:
            return [*lines, f"Yours is {number(self.mine, 6)}; the right value is {number(self.right, 6)}."]
        count = np.count_nonzero(self.differ)
        lines.append(f"{count} of the {shape(self.right.shape)} entries differ, most of all:")
        for i in np.argsort(-np.where(self.differ, self.gaps, 0), axis=None, kind="stable")[: min(count, 5)]:
            at = np.unravel_index(i, self.right.shape)
            yours, right = number(self.mine[at], 6), number(self.right[at], 6)
            lines.append(f"  [{Text().key(at, labels)}]  yours {yours}, right {right}")
        return lines


@dataclass
class Marking:
    """Finds the right gradients, and how exactly they are known."""

    tolerance: float | None
    digits: int | None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not self.tolerance > 0:
            raise ValueError(f"the tolerance must be above 0, not {self.tolerance}")
        if self.digits is not None:
            check_digits(self.digits)

    def by_walk(self, walk: Walk, given: Mapping[Tensor, Value]) -> dict[Tensor, Answer]:
        moves, narrow = sensitivities(walk), any(node.dtype == np.float32 for node in walk.between)
        ways = worked_by_hand(walk, self.digits) if self.digits else []

        def answer(x: Tensor, rights: Mapping[Tensor, Value]) -> Answer:
            coarse, right = narrow or given[x].dtype == np.float32, np.asarray(rights[x], float)
            # Where we find exactly 0, another order of the same sums leaves the rounding of their terms.
            terms = [right, *(rights.get(reader, 0) for reader, _ in walk.graph.readers[x])]
            noise = max(np.max(np.abs(g), initial=0, where=np.isfinite(g)) for g in terms) / 100 * (right == 0)
            rounding = (moves[x] + noise) * (4e-6 if coarse else 1e-12)  # some 30 and 4,000 roundings
            return Answer(given[x], right, rounding, coarse, self.tolerance, self.digits, [way[x] for way in ways])

        markings = ({x: answer(x, rights) for x in given} for rights in map(walk.gradients, sides_of_kinks(walk)))
        return max(markings, key=lambda answers: sum(each.is_right for each in answers.values()))

    def by_differences(self, loss: Callable[[Value], Value], x: Value, mine: Value) -> Answer:
        """For a plain NumPy function, in float64. At a kink, any slope between the two sides is right."""
        __tracebackhide__ = True
        loss, point = _of_its_argument(loss, x), {0: x.astype(np.float64)}

        def f(moved: Arrays) -> Value:
            y = np.asarray(loss(np.array(moved.get(0, point[0]))[()]))  # a copy, since it may write into its argument
            if y.size != 1 or y.dtype.kind not in "fiu":
                raise ValueError(f"the function must return one number, not {y!r:.40}")
            return y

        if f({}) != f({}) and np.isfinite(f({})):
            raise ValueError("the function gave two results for the same input. Seed its randomness inside it.")
        rough, claims = in_float32(f, point), mine.reshape(x.shape) if mine.size == x.size else np.zeros(x.shape)
        size = abs(f({}).item()) + inner_size(f, point)
        surface = Surface(lambda moved: float(f(moved).item()), point, ROUNDING[rough] * size, 1e-5)
        cells = ((np.arange(x.size) == i).reshape(x.shape) for i in range(x.size))
        slopes = [surface.slope({0: cell}, float(claim)) for cell, claim in zip(cells, claims.ravel())]
        right = np.reshape([slope.value for slope in slopes], x.shape)
        errors = np.reshape([abs(np.diff(s.sides)[0]) * 0.5001 if s.kink else s.error for s in slopes], x.shape)
        coarse = rough or np.float32 in (mine.dtype, x.dtype)
        # A gradient computed in float32 is rounded like the largest of its terms, which a function does not show.
        rounding = errors + 1e-6 * coarse * np.max(np.abs(right), initial=0)
        answer = Answer(mine, right, rounding, coarse, self.tolerance, self.digits)
        if answer.judged() and np.max(errors) > FAINT and not any(s.clear and not s.kink for s in slopes):
            raise CouldNotTell("could not tell: at this input, kinks or rounding hide all of the function's slopes.")
        return answer


def _of_its_argument(loss: Callable[[Value], Value], x: Value) -> Callable[[Value], Value]:
    """Many courses write `lambda _: f(W)`, and their checker nudges W where it lies. Then so do we, and put it back."""

    def in_place(moved: Value, argument: Value) -> Value:
        before = x.copy()
        try:
            x[...] = moved
            return np.array(loss(argument))
        finally:
            x[...] = before

    start = x.astype(np.float64)
    here, others = loss(start.copy()[()]), [start * 1.37 + 0.21, -start - 1.3, start * np.nan]
    try:
        ignores = all(np.array_equal(loss(other.copy()[()]), here) for other in others)
        writable = x.flags.writeable and x.dtype.kind == "f"
        reads = writable and not np.array_equal(in_place(others[0], start.copy()[()]), here, equal_nan=True)
    except (ValueError, ArithmeticError):  # these points are outside its domain
        return loss
    if ignores and reads and x.dtype == np.float64:
        return lambda moved: in_place(moved, moved)
    if (ignores or reads) and np.isfinite(here).all() and np.array_equal(loss(start.copy()[()]), here):
        how = "ignores its argument" if ignores else "reads the array itself as well as its argument"
        raise CouldNotTell(f"could not tell: the function {how}. Compute the loss from the argument alone.")
    return loss


def _on_grid(x: Value, unit: Value) -> Value:
    """Which entries are whole multiples of `unit`. A tiny number is not 0 times the unit: its sign would be lost."""
    units = x / unit
    return (x == 0) | ((np.abs(units - np.round(units)) <= 1e-7) & (np.round(units) != 0))
