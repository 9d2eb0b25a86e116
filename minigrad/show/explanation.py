"""`explain`: the chain rule for one gradient, as text, as LaTeX and as a NumPy program."""

import operator
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..errors import describe
from ..op import Value
from ..tensor import Tensor
from .chain import Chain
from .derivation import Block, EntryForm, Line, MatrixForm, ScalarForm
from .notation import Latex, Text
from .program import Program
from .remarks import use_label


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
        if target is chain.root:
            return [Term("itself", self.value.copy)]
        if self._index:
            found = EntryForm(chain, target, Text(), True, self._index).products()
            return [Term(use_label(link), partial(np.float64, x.value)) for link, x in found]
        return [
            Term(use_label(link), partial(link.pull, chain.grads[link.output])) for link in chain.uses(target)[target]
        ]

    def _blocks(self, notation: Text) -> list[Block]:
        settings = self._chain, self._target, notation, self._numbers
        if self._target is self._chain.root:
            return [[Line(ScalarForm(*settings).heading(self._target), "=", "1")]]
        if self._index:
            return EntryForm(*settings, self._index).blocks()
        scalar = ScalarForm(*settings)
        return MatrixForm(*settings).blocks() if any(x.shape for x in scalar.uses) else scalar.blocks()

    def __str__(self) -> str:
        return "\n\n".join(_as_text(block) for block in self._blocks(Text(self._digits)))

    __repr__ = __str__

    @property
    def latex(self) -> str:
        """An align* environment."""
        blocks = (" \\\\\n".join(map(_as_latex, block)) for block in self._blocks(Latex(self._digits)))
        return "\\begin{align*}\n" + " \\\\[1.5ex]\n".join(blocks) + "\n\\end{align*}"

    def _repr_latex_(self) -> str:
        return self.latex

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


def explain_in(chain: Chain, wrt: Tensor, digits: int = 4) -> Explanation:
    """The same, for one of the stops of a chain that has been built already."""
    return Explanation(chain, wrt, None, True, digits)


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
