"""`explain`: the chain rule for one gradient, as text, as LaTeX and as a NumPy program."""

import operator
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...core import Tensor, Value, describe
from ..formula.entries import products
from ..formula.latex import Latex
from ..formula.lines import Block, Row, as_text, written
from ..formula.notation import Text
from ..formula.spelling import for_output, in_ascii
from ..formula.typesetting import aligned, with_stand_ins
from .chain import Chain, Link
from .derivation import derive
from .gradients import States
from .program import Program
from .remarks import use_labels


class Term:
    """What one use of a tensor adds to its gradient. `label` says which use: its time step, or its equation."""

    def __init__(self, label: str, compute: Callable[[], Value]):
        self.label = label
        self._compute = compute

    @property
    def value(self) -> Value:
        return self._compute()  # not kept: a long text has many terms, each as large as the weights

    def __repr__(self) -> str:
        return f"Term({self.label!r}, {Text().literal(self.value)})"


class Explanation:
    """A derivation. Print it, or read `.latex`, `.code`, `.value` and `.terms`."""

    def __init__(self, chain: Chain, target: Tensor, index: Any, numbers: bool, digits: int, full: bool):
        chain.require(target)
        if not 1 <= digits <= 17:
            raise ValueError(f"digits must be between 1 and 17, not {digits}")
        self._chain, self._target, self._numbers, self._digits, self._full = chain, target, numbers, digits, full
        self._index = None if index is None else _entry_of(target, index)
        grad = chain.exact_grads[target]
        self.value: Value = (grad[self._index] if self._index else grad).copy()

    @cached_property
    def terms(self) -> list[Term]:
        """One for each use, the latest first; with `index=`, one for each product. They sum to `.value`."""
        chain, target = self._chain, self._target
        chain.check_fresh()
        if target is chain.root:
            return [Term("itself", self.value.copy)]
        labels = use_labels([link for link in chain.into(target).values() if link.flows])
        if self._index:
            found = ((label, x) for link, label in labels.items() for x in products(link.formula, self._index))
            return [Term(label, partial(np.float64, x.value)) for label, x in found]
        return [Term(label, partial(_contribution, link)) for link, label in labels.items()]

    @cached_property
    def _blocks(self) -> list[Block]:
        with np.errstate(all="ignore"):
            return derive(self._chain, self._target, self._index, self._numbers, self._full)

    def _written(self, printer: type[Text]) -> list[list[Row]]:
        self._chain.check_fresh()
        return written(self._blocks, printer(self._digits, self._full))

    def __str__(self) -> str:
        rows = self._written(Text)
        text = as_text(rows)
        return text if for_output(text) == text else for_output(as_text(rows, in_ascii))

    __repr__ = __str__

    @property
    def latex(self) -> str:
        """align* environments that need amsmath alone. Each fits a Beamer slide."""
        return with_stand_ins(self._repr_latex_())

    def _repr_latex_(self) -> str:
        return aligned(self._written(Latex))

    @property
    def code(self) -> str:
        """A NumPy program that defines `gradient`, with the graph's named leaves as keyword arguments."""
        with np.errstate(all="ignore"):
            return Program(self._chain).source(self._target, self._index)

    @property
    def arguments(self) -> dict[str, Value]:
        """The recorded values of that program's arguments: `gradient(**d.arguments)` is `d.value`."""
        return Program(self._chain).arguments


def explain(
    loss: Tensor,
    wrt: Tensor,
    index: int | tuple[int, ...] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    numbers: bool = True,
    digits: int = 4,
    full: bool = False,
    lookback: int | None = None,
    through: States | None = None,
) -> Explanation:
    """Derive ∂loss/∂wrt, or its entry at `index`, by the chain rule, from one named tensor to the next.

    `names=locals()` names tensors after their variables. What the graph repeats is shown once, unless `full`.
    `lookback=k, through=states` sends each output's error back only k time steps; 0 is the output's own step.
    """
    chain = Chain(loss, names, wrt=wrt if isinstance(wrt, Tensor) else None, lookback=lookback, through=through)
    return Explanation(chain, wrt, index, numbers, digits, full)


def _contribution(link: Link) -> Value:
    link.chain.check_fresh()
    return link.contribution


def _entry_of(x: Tensor, index: Any) -> tuple[int, ...]:
    parts = tuple(index) if isinstance(index, tuple | list) else (index,)
    whole = all(hasattr(i, "__index__") for i in parts)
    if not whole or len(parts) != x.ndim or not all(-n <= i < n for i, n in zip(parts, x.shape)):
        raise IndexError(f"index={index} is not one entry of {describe(x)}; give one whole number for each axis")
    return tuple(operator.index(i) % n for i, n in zip(parts, x.shape))
