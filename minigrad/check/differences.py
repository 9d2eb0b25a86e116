"""Derivatives from the definition: nudge an input and see how far the output moves. No rule is involved."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core import Value
from ..errors import entry

# A central difference errs by about step² from curvature and by 1e-16 / step from rounding; this balances the two.
STEP = 2.0**-20  # a power of two, so that x + step is exact
ROUNDING = {False: 8 * 2.0**-52, True: 4 * 2.0**-23}  # relative error with a margin, by whether float32 is in use
FAINT = 1e-6  # a slope that is known to be smaller than this may be called 0
RANDOMLY = " along a random direction"

Arrays = dict[Any, Value]  # a point, a direction or a gradient: an array for each variable


class Slope(NamedTuple):
    value: float
    error: float  # how far off the value may be
    kink: bool = False  # a corner, a jump or the edge of the domain: there is no one slope
    sides: tuple[float, ...] = ()  # the slopes to the left and to the right

    @property
    def clear(self) -> bool:
        return self.error <= 0.01 * abs(self.value)


class Verdict(NamedTuple):
    place: str
    direction: Arrays
    claimed: float
    slope: Slope
    outcome: Literal["right", "wrong", "kink", "unsure"]

    def told(self, claims: str = "the rules give") -> str:
        if self.slope.kink:
            low, high = (side + 0.0 for side in sorted(self.slope.sides))
            measured = f", which is not between the slopes on the two sides of this kink, {low:.4g} and {high:.4g}"
        else:
            measured = f" and finite differences {self.slope.value + 0.0:.7g}"
        return f"by {self.place}, {claims} {self.claimed + 0.0:.7g}{measured}"

    @property
    def hint(self) -> str:
        if not self.claimed or self.slope.kink or not self.slope.clear or not self.slope.value:
            return ""
        ratio = self.claimed / self.slope.value
        return " Is a sign flipped?" if math.isclose(ratio, -1, rel_tol=1e-4) else f" The ratio is {ratio:.5g}."


class Surface:
    """A scalar function around one point. `f` is given the arrays that have moved; `rounding` is its values' error."""

    def __init__(self, f: Callable[[Arrays], float], point: Arrays, rounding: float, tolerance: float):
        self.f, self.point, self.rounding, self.tolerance = f, point, rounding, tolerance
        self.here = f({})

    def agree(self, claimed: float, slope: Slope) -> bool:
        return abs(claimed - slope.value) <= self.tolerance * abs(slope.value) + slope.error

    def slope(self, direction: Arrays, claimed: float) -> Slope:
        """The slope along a direction. The claim only decides whether one quick look is enough."""

        @functools.cache
        def moved(step: float) -> float:
            return self.f({x: self.point[x] + step * v for x, v in direction.items()})

        size = max(float(np.max(np.abs(self.point[x]), where=v != 0, initial=0)) for x, v in direction.items())
        step = STEP * _power_of_two(max(size, 1))
        sides = (self.here - moved(-step)) / step, (moved(step) - self.here) / step
        quick = Slope(sum(sides) / 2, self.rounding / step)
        exact = quick.error <= (self.tolerance * abs(claimed) if claimed else FAINT)
        if exact and all(self.agree(claimed, quick._replace(value=side)) for side in sides):
            return quick
        shortest = max(STEP / 16 * min(size or 1, 1), size * 2.0**-40, 1e-100)
        return self._best_slope(moved, _power_of_two(shortest), max(size, 1))

    def _best_slope(self, moved: Callable[[float], float], step: float, longest: float) -> Slope:
        """Lengthen the step, which lessens rounding's part, until curvature or a kink spoils the result."""
        best = self._slope_by(moved, step)
        while not best.kink and best.error > 1e-8 * abs(best.value) and (step := 16 * step) <= longest:
            slope = self._slope_by(moved, step)
            if slope.kink:  # to a long step a sharp bend looks like a kink too
                return best if best.clear or best.error < 0.01 * slope.error else slope
            if slope.error > best.error or abs(slope.value - best.value) > slope.error + best.error:
                break
            best = slope
        return best

    def _slope_by(self, moved: Callable[[float], float], step: float) -> Slope:
        """Halving a step shows its error. It halves the gap between a smooth curve's two sides, but not a kink's."""
        wide, narrow = (((self.here - moved(-h)) / h, (moved(h) - self.here) / h) for h in (step, step / 2))
        value, noise = sum(narrow) / 2, 4 * self.rounding / step
        wide_gap, narrow_gap = abs(wide[1] - wide[0]), abs(narrow[1] - narrow[0])
        error = abs(sum(wide) - sum(narrow)) + abs(2 * narrow_gap - wide_gap) + noise
        if not math.isfinite(error):
            return Slope(math.nan, math.inf, True, (-math.inf, math.inf))
        jumps = abs(sum(narrow)) > 1.5 * abs(sum(wide)) + 8 * noise
        return Slope(value, error, jumps or narrow_gap > 0.75 * wide_gap + 4 * noise, narrow)

    def judge(self, place: str, direction: Arrays, gradient: Arrays) -> Verdict:
        claimed = sum(float(np.sum(gradient[x] * v, where=v != 0)) for x, v in direction.items() if x in gradient)
        slope = self.slope(direction, claimed)
        verdict = functools.partial(Verdict, place, direction, claimed, slope)
        if not math.isfinite(claimed) or not (slope.kink or self.agree(claimed, slope)):
            return verdict("wrong")
        if slope.kink:
            return verdict("kink")
        return verdict("right" if slope.clear or (not claimed and slope.error <= FAINT) else "unsure")

    def compare(self, gradient: Arrays, names: dict[Any, str], entries: int, rng: Value) -> Iterator[Verdict]:
        """Judge a gradient at some entries of each variable, and a larger variable also as a whole."""
        for x, name in names.items():
            finite = np.isfinite(self.point[x])  # a mask of −inf cannot be nudged
            cells = np.flatnonzero(finite)
            for cell in np.sort(rng.permutation(cells)[:entries]):
                alone = (np.arange(finite.size) == cell).reshape(finite.shape)
                yield self.judge(entry(name, np.unravel_index(cell, finite.shape)), {x: alone}, gradient)
            if len(cells) > entries:
                yield self.judge(name + RANDOMLY, {x: weights(rng, finite.shape) * finite}, gradient)

    def at_kinks(self, gradient: Arrays, names: dict[Any, str], rng: Value) -> Iterator[Verdict]:
        """What is wrong even at a kink, where any slope between those around the point will do."""
        verdicts = [v for v in self.compare(gradient, names, 30, rng) if not v.place.endswith(RANDOMLY)]
        tied = {float(self.point[x][at][0]) for v in verdicts if v.slope.kink for x, at in v.direction.items()}
        for value in sorted(tied):  # equal entries may share a gradient, but must not each take all of it
            together = {x: self.point[x] == value for x in names}
            verdicts.append(self.judge(f"all entries that equal {value:g} together", together, gradient))
        steepest = min(max((abs(v.slope.value) for v in verdicts if math.isfinite(v.slope.value)), default=0), 1)
        for verdict in verdicts:
            if verdict.outcome in ("wrong", "kink") and not self._among_slopes(verdict, steepest, rng):
                yield verdict

    def _among_slopes(self, verdict: Verdict, steepest: float, rng: Value) -> bool:
        """Where several kinks meet, two sides do not show all the slopes, so look at points nearby too."""
        slopes, step = list(verdict.slope.sides), max(math.sqrt(self.rounding / max(abs(self.here), 1)) / 4, 1e-8)
        for _ in range(100):
            slack = 1e-4 * abs(verdict.claimed) + 4 * self.rounding / step + 1000 * step * steepest
            if min(slopes) - slack <= verdict.claimed <= max(slopes) + slack:
                return True
            size = {x: 200 * step * 4 ** rng.uniform(-1, 1) for x in self.point}
            near = {x: a + size[x] * rng.normal(rng.choice([-1, 1]), 0.3, a.shape) for x, a in self.point.items()}
            beyond = near | {x: near[x] + step * v for x, v in verdict.direction.items()}
            slopes += [slope] if math.isfinite(slope := (self.f(beyond) - self.f(near)) / step) else []
        return False


def weights(rng: Value, shape: tuple[int, ...]) -> Value:
    """Random numbers of either sign, none of them near 0."""
    return rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)


def in_float32(f: Callable[[Arrays], Value], point: Arrays) -> bool:
    """Whether f, though given float64, rounds to float32 inside. Along a short line, its values are then rough."""
    rng = np.random.default_rng(0)
    line = {x: np.maximum(np.abs(a), 1) * rng.uniform(0.5, 1.5, np.shape(a)) for x, a in point.items()}
    try:
        outs = np.array([f({x: point[x] + (0.01 + 2e-5 * t) * v for x, v in line.items()}) for t in range(9)])
    except (ValueError, ArithmeticError):  # the line left f's domain
        return False
    if outs.dtype.kind != "f" or not np.isfinite(outs).all() or not outs.any():
        return False
    if outs.dtype == np.float32 or np.array_equal(outs, outs.astype(np.float32)):
        return outs.dtype == np.float32 or not np.array_equal(outs, outs.astype(np.float16))  # 0.5 fits any type
    roughness = np.abs(np.diff(outs, 8, axis=0))[0][outs[0] != 0] / np.abs(outs).max()
    return bool(roughness.size and 1e-10 < np.median(roughness) < 1e-3)


def inner_size(f: Callable[[Arrays], Value], point: Arrays) -> float:
    """A tiny result may be what is left of numbers near 1, as in log(1 + x), unless f is always tiny."""
    try:
        outs = [f({}), f({x: np.copysign(np.linspace(0.4, 0.9, a.size).reshape(a.shape), a) for x, a in point.items()})]
    except (ValueError, ArithmeticError):
        return 1
    size = float(np.max(np.abs(outs), initial=0))
    return size if 0 < size < 1e-6 and np.max(np.abs(outs[0])) > 0 else 1


def _power_of_two(x: float) -> float:
    return float(2.0 ** math.floor(math.log2(x)))
