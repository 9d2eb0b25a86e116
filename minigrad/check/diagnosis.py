"""Which mistake gives a student's numbers, and could noise have given them too?"""

import itertools
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core import Value
from ..show.formula import number, printable
from .marking import Answer

SECONDS = 3.0  # of the processor's time, for one search
SURE = 1e-6  # a mistake is named if noise would match it less often than this
POSSIBLE = 0.1  # and mentioned, with a warning, if the numbers are too few and too short for that
FLIPPED = "the sign is flipped. The gradient points uphill; it is the update that subtracts it"


class Mistake(NamedTuple):
    told: Callable[[], str]  # put in words only if it matches
    gradient: Value
    path: Callable[[], str] | None = None  # if the mistake is a lost path: its name


class Diagnosis(NamedTuple):
    mistake: str | None = None
    sure: bool = False
    parts: int = 0  # how much had to be assumed: 1 for a plain mistake, and more for each factor or layout
    cut_short: int = 0  # after this many experiments

    def told(self, answer: Answer) -> str:
        if self.mistake and self.sure:
            return f"Likely mistake: {printable(self.mistake)}."
        if digits := answer.rounded_to:
            return f"It differs by rounding only: with digits={digits} it is right."
        if self.mistake:
            return f"So few digits can match by chance, but perhaps {printable(self.mistake)}."
        if self.cut_short:
            return f"The search for a mistake was cut short after {self.cut_short} tries. Try a smaller example."
        return "It matches none of the usual mistakes."


def usual_factors(means: Collection[int], sums: Collection[int], others: Mapping[float, str] = {}) -> dict[float, str]:
    """Constant factors and their causes, if the loss has means, and sums, over these numbers of terms."""
    halves = {1: "", 2: "a ½ that was left out", 0.5: "the 2 from a square, or a ½ too many"}
    slips = {1.0: ""} | {n: f"a sum where the loss takes a mean over {n}" for n in sorted(means)}
    slips |= {1 / n: f"a mean over {n} where the loss takes a sum" for n in sorted(sums)}
    pairs = sorted(
        itertools.product(halves.items(), slips.items()), key=lambda pair: (bool(pair[1][1]), bool(pair[0][1]))
    )
    causes: dict[float, list[str]] = {size: [cause] for size, cause in others.items()}
    for (a, half), (b, mean) in pairs[1:]:
        if a * b != 1 and (not (half and mean) or a * b not in causes):
            causes.setdefault(a * b, []).append(" with ".join(filter(None, (half, mean))))
    return {size: ", or ".join(listed) for size, listed in causes.items()}


def layouts(mine: Value, wanted: tuple[int, ...]) -> Iterator[tuple[str, Value]]:
    """The ways to bring an answer into the right shape, each with the mistake that it undoes."""
    if mine.shape == wanted:
        yield "", mine
    elif mine.size == math.prod(wanted) and mine.squeeze().ndim < 2:
        yield f"the numbers are laid out in the wrong shape; reshape them to {wanted}", mine.reshape(wanted)
    if mine.ndim > 1 and mine.mT.shape == wanted and mine.squeeze().ndim > 1:
        yield "it is transposed. A gradient is laid out like its parameter", mine.mT
    for axis in range(mine.ndim):
        if mine.shape[axis] > 1 and wanted in (mine.sum(axis).shape, mine.sum(axis, keepdims=True).shape):
            words = f"the sum over axis {axis}, along which the parameter was broadcast, is missing"
            yield words, mine.sum(axis).reshape(wanted)


class MistakeFinder:
    """Holds mistakes against one wrong answer. `factors` are the constant factors that have a known cause."""

    def __init__(self, answer: Answer, factors: Mapping[float, str]):
        self.mine, self.right, self.rounding = answer.mine.astype(float), answer.right, answer.rounding
        self.factors, self.typed = factors, answer.typed
        self.relative = 1e-4 if answer.coarse else 1e-6  # how closely a mistake must reproduce each number

    def diagnose(self, mistakes: Iterable[Mistake], hurry: float = 1) -> Diagnosis:
        """The simplest account of the answer that noise could not give. Of equally simple ones, the first."""
        if not np.isfinite(self.mine).all() or not np.abs(self.mine).max(initial=0) > np.min(self.rounding):
            return Diagnosis()
        found = list(self._of_the_whole())
        deadline, cut_short = time.process_time() + SECONDS / hurry, 0
        for tries, mistake in enumerate(mistakes if self.mine.shape == self.right.shape else (), 1):
            if any(each.sure and each.parts == 1 for each in found):
                break
            for told, theirs, choices in self._variants(mistake):
                if self._fits(self.mine, theirs, 1):
                    chance = partial(self._chance, self.mine, theirs, 1, False)
                    # The more we try, the likelier a match by chance; and round numbers often coincide.
                    sure = chance(self.typed) * tries * choices < SURE
                    if sure or (self.typed and choices == 1 and chance(0) * tries < POSSIBLE):
                        found.append(Diagnosis(told(), sure, 1 + (told is not mistake.told)))
            if time.process_time() > deadline:
                cut_short = tries
                break
        best = min(found, key=lambda each: (not each.sure, each.parts), default=Diagnosis())
        return best._replace(cut_short=cut_short)

    def _of_the_whole(self) -> Iterator[Diagnosis]:
        """The right gradient, but for its layout, its sign or a factor."""
        if not (np.abs(self.right) > 10 * self.rounding).any():  # it is 0, and a factor would only magnify its rounding
            return
        for layout, mine in layouts(self.mine, self.right.shape):
            fit = _fitted(mine, self.right)
            factors = (math.copysign(size, fit) for size in (1, self._nearest(abs(fit)), abs(fit)) if fit)
            if factor := next((factor for factor in factors if self._fits(mine, self.right, factor)), None):
                size, chance = abs(factor), self._chance(mine, self.right, factor, bool(layout), 0)
                advice = f". Look for {self.factors[size]}" if size in self.factors else ""
                scaled = f"a constant factor: yours is {number(size)} times the right one{advice}" * (size != 1)
                parts = [text for text in (layout, FLIPPED * (factor < 0), scaled) if text]
                by_luck = bool(scaled) and (not advice or np.unique(np.abs(mine[mine != 0])).size == 1)
                if parts and (chance < SURE or (self.typed and chance < POSSIBLE)):
                    yield Diagnosis("; and ".join(parts), chance < SURE, len(parts) + by_luck)

    def _variants(self, mistake: Mistake) -> Iterator[tuple[Callable[[], str], Value, int]]:
        """The mistake itself; for a lost path, also that path with a wrong factor, such as a mean's."""
        yield mistake.told, mistake.gradient, 1
        rest, part = mistake.gradient, self.right - mistake.gradient
        if (path := mistake.path) and (np.abs(part) > 10 * self.rounding).any():
            size = self._nearest(abs(fit := _fitted(self.mine - rest, part)))
            if (factor := math.copysign(size, fit)) != 1:
                choices = 1 if size == 1 else len(self.factors)
                yield partial(self._told_of_path, path, factor), rest + factor * part, choices

    def _told_of_path(self, path: Callable[[], str], factor: float) -> str:
        if factor == -1:
            return f"{path()} carries the wrong sign"
        cause = f"Look for {self.factors[abs(factor)]}, in this part alone"
        return f"{path()} carries {number(factor)} times its right gradient. {cause}"

    def _fits(self, mine: Value, theirs: Value, factor: float) -> bool:
        allowed = self.relative * np.abs(mine) + abs(factor) * self.rounding + self.typed
        return bool(np.all(np.abs(mine - factor * theirs) <= allowed))

    def _nearest(self, size: float) -> float:
        return min([1, *self.factors], key=lambda known: abs(size / known - 1))

    def _chance(self, mine: Value, theirs: Value, factor: float, moved: bool, blur: float) -> float:
        """How often noise, as far from the right gradient as `mine` is, would come this close to `theirs`."""
        size, spread = abs(factor), np.ravel(np.abs(mine if moved else mine - self.right))
        miss = np.maximum(np.abs(mine - factor * theirs), size * self.rounding / 30 + 1e-15 * np.abs(mine) + blur)
        distinct = np.unique(np.round(np.log(spread), 4), return_index=True)[1]  # equal entries count once
        chances = np.sort(np.fmin(2 * np.ravel(miss) / spread, 1)[distinct])
        if size in self.factors:
            return float(np.prod(chances)) * len(self.factors)
        return float(np.prod(chances if size == 1 else chances[1:]))  # a free factor fits any one entry


def _fitted(mine: Value, theirs: Value) -> float:
    """The factor that brings `theirs` nearest to `mine`, or 0."""
    unit = theirs / abs(theirs).max()  # squares of tiny gradients would underflow
    factor = float(np.vdot(mine, unit) / np.vdot(theirs, unit))
    return factor if math.isfinite(factor) else 0
