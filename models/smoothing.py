"""From counts to probabilities: four ways to treat what the training text never showed.

Here h is a history, h′ is h without its oldest token, c(hw) counts h followed by w, and N(h) = Σ_w c(hw).
Every method gives its answer in one form, an `Estimate` for each length of history:

    P(w | h) = seen[hw]                   if the table has a row hw
             = weight[h] · P(w | h′)      if not
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .common.model_file import Array

FIXED_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


@dataclass(frozen=True)
class Table:
    """The n-grams hw of one length, a row each. A history h is itself a row of the table before."""

    history: Array  # h
    shorter: Array  # the row of h′w in the table before
    counts: Array  # c(hw)
    histories: int  # how many rows the table before has

    def sum_over_w(self, values: Array) -> Array:
        return np.bincount(self.history, values, minlength=self.histories)


class Estimate(NamedTuple):
    seen: Array
    weight: Array
    fixed: bool = False  # whether the counts were too few to estimate discounts from


def add_k(tables: list[Table], V: int, k: float) -> list[Estimate]:
    """P(w | h) = (c(hw) + k) / (N(h) + kV). Histories share nothing: 1/V stands in for P(w | h′)."""
    estimates = []
    for table in tables:
        c, h = table.counts, table.history
        total = table.sum_over_w(c) + k * V
        estimates.append(Estimate((c + k) / total[h], _ratio(k * V, total)))
    return estimates


def kneser_ney(tables: list[Table], V: int) -> list[Estimate]:
    """P(w | h) = (c(hw) − D) / N(h) + γ(h) · P(w | h′), where γ(h) is all that the discounts D took.

    Below the longest history, c counts the different tokens that came before an n-gram. "Francisco" is
    common, but only after "San", so it is a poor guess after anything else.
    """
    estimates = []
    P = np.array([1 / V])
    for table, longer in zip(tables, [*tables[1:], None]):
        c = table.counts
        if longer is not None:
            predecessors = np.bincount(longer.shorter, minlength=len(c))
            c = np.where(predecessors > 0, predecessors, c)  # nothing comes before the start marker
        kept, gamma, fixed = _discounted(table, c)
        P = kept + gamma[table.history] * P[table.shorter]
        estimates.append(Estimate(P, gamma, fixed))
    return estimates


def backoff(tables: list[Table], V: int) -> list[Estimate]:
    """P(w | h) = (c(hw) − D) / N(h) if hw was seen, and otherwise α(h) · P(w | h′).

    α(h) spreads all that the discounts D took over the tokens that never followed h, so P sums to 1.
    """
    kept, gamma, fixed = _discounted(tables[0], tables[0].counts)
    P = kept + gamma / V  # single tokens have nothing to back off to, so all share what was taken
    estimates = [Estimate(P, gamma, fixed)]
    for table in tables[1:]:
        h = table.history
        kept, gamma, fixed = _discounted(table, table.counts)
        alpha = _ratio(gamma, 1 - table.sum_over_w(P[table.shorter]))
        complete = table.sum_over_w(table.counts > 0) == V  # every token has followed h: give it all back
        P = kept / np.where(complete, 1 - gamma, 1)[h]
        estimates.append(Estimate(P, alpha, fixed))
    return estimates


def _discounted(table: Table, c: Array) -> tuple[Array, Array, bool]:
    """(c(hw) − D) / N(h) for each row; γ(h) = Σ_w D / N(h) for each history; whether D is fixed."""
    discounts = _discounts(c)
    D = discounts[np.minimum(c, 3)]
    N = table.sum_over_w(c)
    fixed = discounts is FIXED_DISCOUNTS and len(c) > 0
    return (c - D) / N[table.history], _ratio(table.sum_over_w(D), N), fixed


def _discounts(c: Array) -> Array:
    """What to take from a count of 0, 1, 2, and 3 or more, by Chen and Goodman's estimate."""
    n = np.bincount(np.minimum(c, 5), minlength=6)  # n[r] n-grams were seen r times
    if not n[1:5].all():
        return FIXED_DISCOUNTS
    r = np.arange(1, 4)
    Y = n[1] / (n[1] + 2 * n[2])
    D = r - (r + 1) * Y * n[r + 1] / n[r]
    return np.append(0, D) if (D > 0).all() else FIXED_DISCOUNTS


def _ratio(part: Array | float, whole: Array) -> Array:
    """part / whole, or 1 for a history that nothing ever followed: it leaves everything to h′."""
    return np.asarray(np.divide(part, whole, out=np.ones(len(whole)), where=whole > 0))
