"""`explain`: the chain rule for one gradient, as text, as LaTeX and as a NumPy program."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...core import Tensor, Value, describe
from ..formula.notation import Latex, Text
from ..formula.spelling import with_stand_ins
from .chain import Chain, Link
from .derivation import Block, EntryForm, Line, MatrixForm, ScalarForm
from .program import Program
from .remarks import use_labels

LINES_ON_A_PAGE = 16  # TeX holds an align* in memory whole, and breaks no page inside one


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

    def __init__(self, chain: Chain, target: Tensor, index: Any, numbers: bool, digits: int):
        chain.require(target)
        if not 1 <= digits <= 17:
            raise ValueError(f"digits must be between 1 and 17, not {digits}")
        self._chain, self._target, self._numbers, self._digits = chain, target, numbers, digits
        self._index = None if index is None else _entry_of(target, index)
        grad = chain.grads[target]
        self.value: Value = (grad[self._index] if self._index else grad).copy()

    @cached_property
    def terms(self) -> list[Term]:
        """One for each use, the latest first; with `index=`, one for each product. They sum to `.value`."""
        chain, target = self._chain, self._target
        chain.check_fresh()
        if target is chain.root:
            return [Term("itself", self.value.copy)]
        labels = use_labels(chain.uses(target)[target])
        if self._index:
            found = EntryForm(chain, target, Text(), True, self._index).products()
            return [Term(labels[link], partial(np.float64, x.value)) for link, x in found]
        return [Term(label, partial(_contribution, link)) for link, label in labels.items()]

    def _blocks(self, notation: Text) -> Iterator[Block]:
        index = None if self._target is self._chain.root else self._index
        return blocks_in(self._chain, self._target, notation, index, self._numbers)

    def __str__(self) -> str:
        return "\n\n".join(_as_text(block) for block in self._blocks(Text(self._digits)))

    __repr__ = __str__

    @property
    def latex(self) -> str:
        """An align* environment, or several for a long derivation. It needs amsmath alone."""
        return with_stand_ins(self._repr_latex_())

    def _repr_latex_(self) -> str:
        rows = []
        for *lines, last in self._blocks(Latex(self._digits)):
            rows += [_as_latex(line) + r" \\" for line in lines] + [_as_latex(last) + r" \\[1.5ex]"]
        pages = ("\n".join(rows[i : i + LINES_ON_A_PAGE]) for i in range(0, len(rows), LINES_ON_A_PAGE))
        return "\n".join("\\begin{align*}\n" + page.rpartition(r" \\")[0] + "\n\\end{align*}" for page in pages)

    @property
    def code(self) -> str:
        """A NumPy program that defines `gradient`, with the graph's named leaves as keyword arguments."""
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
) -> Explanation:
    """Derive ∂loss/∂wrt, or its entry at `index`, by the chain rule.

    Named tensors are the chain's stops; `names=locals()` names them after their variables.
    """
    return Explanation(Chain(loss, names, wrt=wrt if isinstance(wrt, Tensor) else None), wrt, index, numbers, digits)


def blocks_in(
    chain: Chain, wrt: Tensor, notation: Text, index: tuple[int, ...] | None = None, numbers: bool = True
) -> Iterator[Block]:
    """A derivation in the form that suits it: the gradient itself, then, only when read, those that it quotes."""
    chain.check_fresh()
    settings = chain, wrt, notation, numbers
    if index:
        return EntryForm(*settings, index).blocks()
    scalar = ScalarForm(*settings)
    if wrt is chain.root:
        return iter([[Line(scalar.heading(wrt), "=", "1")]])
    return MatrixForm(*settings).blocks() if any(x.shape for x in scalar.uses) else scalar.blocks()


def _contribution(link: Link) -> Value:
    link.chain.check_fresh()
    return link.contribution


def _entry_of(x: Tensor, index: Any) -> tuple[int, ...]:
    parts = tuple(index) if isinstance(index, tuple | list) else (index,)
    whole = all(hasattr(i, "__index__") for i in parts)
    if not whole or len(parts) != x.ndim or not all(-n <= i < n for i, n in zip(parts, x.shape)):
        raise IndexError(f"index={index} is not one entry of {describe(x)}; give one whole number for each axis")
    return tuple(operator.index(i) % n for i, n in zip(parts, x.shape))


def _as_text(block: Block) -> str:
    indent = max(len(line.left) for line in block)
    width = min(max((len(line.right) for line in block if line.note), default=0), 60)
    return "\n".join(
        f"{line.left:{indent}} {line.sign} {line.right:{width}}    {line.note}".rstrip() if line.sign else line.right
        for line in block
    )


def _as_latex(line: Line) -> str:
    """A note goes under its term, where a page has room for it."""
    row = f"{line.left} &{line.sign} {line.right}"
    return f"{row} \\\\\n&\\qquad {{\\scriptstyle {line.note}}}" if line.note else row
