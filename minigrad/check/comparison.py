"""`compare_gradient`: check a gradient derived by hand, and name the likely mistake."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import Tensor, Value, plain
from ..errors import GradientError
from ..show.derivation.chain import Chain
from ..show.formula.notation import Labels, Text
from ..show.formula.spelling import number, printable, shape
from .differences import numerical_gradient
from .slips import Slip, States, Uses, cut_paths, factor_slips, overwritten_rows

NOISE = 1e-9  # a gradient below this counts as zero


@dataclass(frozen=True)
class Comparison:
    """A passed comparison. `error` is the largest difference, as a share of the gradient's largest entry."""

    error: float
    tolerance: float

    def __str__(self) -> str:
        return f"Your gradient is right: error {self.error:.2g}, tolerance {self.tolerance:.2g}."

    def _ipython_display_(self) -> None:
        """It has been printed already."""


def compare_gradient(
    loss: Tensor | Callable[[Value], Value],
    wrt: Value,
    mine: Value,
    *,
    lookback: int | None = None,
    through: Sequence[Tensor | Sequence[Tensor]] | None = None,
    tolerance: float | None = None,
    names: Mapping[str, Any] | None = None,
) -> Comparison:
    """Compare `mine` with ∂loss/∂wrt. Print that it is right, or raise GradientError with the likely mistake.

    `loss` may be a plain NumPy function of the array `wrt`; it is then differentiated by finite differences.
    `lookback=k, through=states` sends each output's error back only k steps; 0 is the output's own step.
    """
    mine = np.asarray(plain(mine))
    if mine.dtype.kind not in "iuf":
        raise TypeError(f"your gradient must be an array of numbers, not {mine.tolist()!r:.40}; is a `return` missing?")
    if tolerance is None:
        tolerance = 1e-3 if np.float32 in (mine.dtype, np.asarray(plain(wrt)).dtype) else 1e-4
    if not tolerance > 0:
        raise ValueError(f"the tolerance must be above 0, not {tolerance}")
    slips: Iterable[Slip] = ()
    if callable(loss):
        if lookback is not None or through is not None:
            raise ValueError("lookback= needs a graph to cut: pass the loss as a Tensor, not as a function")
        right, labels = np.asarray(numerical_gradient(loss, plain(wrt))), None
        counts = set(range(2, 1025)) if right.size > 1 else set()  # a function does not show its batch size
    else:
        chain = Chain(loss, names, wrt=wrt if isinstance(wrt, Tensor) else None)
        chain.require(wrt)
        states, labels, counts = _states(chain, lookback, through), wrt.labels, _counts(chain, wrt)
        uses = Uses(chain, wrt, states, lookback)
        right, slips = np.asarray(uses.total), _slips(uses, mine, states, lookback)

    if (error := _error(mine, right)) <= tolerance:
        result = Comparison(error, tolerance)
        print(result)
        return result
    lines = _differences(mine, right, labels, tolerance)
    mistakes = _diagnosis(mine, itertools.chain([("", right)], slips), counts, tolerance)
    lines += [f"Likely mistake: {printable(mistake)}." for mistake in mistakes]
    if not mistakes:
        lines.append("It matches none of the usual slips." + " mg.explain shows the derivation." * (not callable(loss)))
    raise GradientError("\n".join(lines))


def _states(chain: Chain, lookback: int | None, through: Any) -> States:
    if lookback is not None and (through is None or lookback < 0):
        raise ValueError("lookback= is a number of steps, 0 or more, and needs through=, the list of hidden states")
    if isinstance(through, Tensor):
        raise TypeError("through= is a list with each time step's state, not one tensor")
    states = [(step,) if isinstance(step, Tensor) else tuple(step) for step in through or ()]
    nodes = set(chain.nodes)
    if not all(isinstance(h, Tensor) for step in states for h in step) or (
        through is not None and not any(h in nodes for step in states for h in step)
    ):
        raise ValueError("through= must hold the hidden states that this loss was computed from")
    return sorted(states, key=lambda step: step[0].born)


def _counts(chain: Chain, W: Tensor) -> set[int]:
    """What a mean in this graph may have divided by."""
    shapes = {x.shape for x in chain.nodes}
    sizes = {int(np.prod(s[:i])) for s in shapes for i in range(len(s) + 1)} | {n for s in shapes for n in s}
    divisors = {x.inputs[1].item() for x in chain.nodes if x.op and x.op.name == "divide" and x.inputs[1].size == 1}
    return {int(n) for n in sizes | divisors | {len(chain.uses(W)[W])} if n > 1 and n % 1 == 0}


def _slips(uses: Uses, mine: Value, states: States, lookback: int | None) -> Iterator[Slip]:
    chain, W = uses.chain, uses.W
    if lookback is not None:
        yield f"yours is the full gradient, but lookback={lookback} cuts it short", chain.grads[W]
    yield from overwritten_rows(chain, W)
    yield from uses.miscounted()
    yield from cut_paths(chain, W, states)
    for _, laid_out in _layouts(mine, W.shape):
        yield from uses.best_subset(laid_out)


def _error(mine: Value, right: Value) -> float:
    if mine.shape != right.shape:
        return np.inf
    with np.errstate(invalid="ignore"):
        return float(np.max(np.abs(mine - right), initial=0) / max(np.max(np.abs(right), initial=0), NOISE))


def _layouts(mine: Value, wanted: tuple[int, ...]) -> Iterator[tuple[str, Value]]:
    if mine.shape == wanted:
        yield "", mine
    elif mine.size == np.prod(wanted) and mine.squeeze().ndim < 2:
        yield f"the numbers are laid out in the wrong shape; reshape them to {wanted}", mine.reshape(wanted)
    if mine.ndim > 1 and mine.mT.shape == wanted and mine.squeeze().ndim > 1:
        yield "it is transposed. A gradient is laid out like its parameter", mine.mT
    if mine.ndim > len(wanted) and mine.shape[1:] == wanted and len(mine) > 1:
        yield "the sum over axis 0, along which the parameter was broadcast, is missing", mine.sum(axis=0)


def _diagnosis(mine: Value, candidates: Iterable[Slip], counts: set[int], tolerance: float) -> list[str]:
    """The fewest slips that turn the right gradient into `mine`: missing paths, a layout, a factor, or several."""
    accounts = []
    for slip, theirs in candidates:
        for layout, laid_out in _layouts(mine, np.shape(theirs)):
            theirs = np.asarray(theirs, float)
            if not np.isfinite(laid_out).all() or not 0 < np.vdot(theirs, theirs) < np.inf:
                continue
            factor = float(np.vdot(laid_out, theirs) / np.vdot(theirs, theirs))
            if factor and _error(laid_out / factor, theirs) <= tolerance:
                # Any two single numbers differ by some factor, so there only a telling factor counts.
                several = bool(np.count_nonzero(theirs) > 1)
                scaled = factor_slips(factor, counts, tolerance, several)
                accounts += [] if scaled is None else [[text for text in (slip, layout, *scaled) if text]]
        if any(len(account) == 1 for account in accounts):
            break
    return min(accounts, key=len, default=[])


def _differences(mine: Value, right: Value, labels: Labels, tolerance: float) -> list[str]:
    if mine.shape != right.shape:
        return [f"Your gradient has shape {mine.shape}, and the right one has {right.shape}."]
    lines = [f"Your gradient is wrong: error {_error(mine, right):.2g}, tolerance {tolerance:.2g}."]
    if not right.ndim:
        return [*lines, f"Yours is {number(mine, 6)}; the right value is {number(right, 6)}."]
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(mine - right), nan=np.inf)
    wrong = np.count_nonzero(gaps > tolerance * max(np.max(np.abs(np.nan_to_num(right))), NOISE))
    lines.append(f"{wrong} of the {shape(right.shape)} entries differ, most of all:")
    for i in np.argsort(-gaps, axis=None, kind="stable")[: min(wrong, 5)]:
        at = np.unravel_index(i, right.shape)
        lines.append(f"  [{Text().key(at, labels)}]  yours {number(mine[at], 6)}, right {number(right[at], 6)}")
    return lines
