"""`explain`: the chain rule for one gradient, as text, as LaTeX and as a NumPy program."""

import operator
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ...core import GraphError, Tensor, Value, descendants, describe
from ...graph import Graph
from ..formula.entries import products
from ..formula.latex import Latex
from ..formula.lines import Block, Row, as_text, equations_alone, written
from ..formula.notation import LISTED, Text
from ..formula.spelling import check_digits, for_output, in_ascii
from ..formula.symbols import parts
from ..formula.typesetting import aligned, with_stand_ins
from .chain import Chain, Link
from .derivation import branching, by_use, derive, truncation
from .formulas import REFUSALS, Algebra
from .glossary import definitions, under, unnamed_arrays
from .gradients import States
from .indices import Irregular
from .jacobian import jacobian, jacobian_formula, jacobian_lines
from .program import Program
from .recurrence import Equations, quoted_nodes
from .remarks import use_labels
from .slides import last_steps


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


class Style(NamedTuple):
    numbers: bool
    digits: int
    full: bool
    brief: bool


class Explanation:
    """A derivation. Print it, or read `.formula`, `.latex`, `.code`, `.value` and `.terms`."""

    def __init__(self, chains: Callable[..., Chain], target: Tensor, index: Any, style: Style):
        self._chains, self._target, self._style = chains, target, style
        self._short = chains(idioms=True)
        self._chain = chains(keep=self._short.letters) if style.full else self._short
        self._index = None if index is None else _entry_of(target, index)
        self.value: Value = self._value()

    def _value(self) -> Value:
        self._chain.require(self._target)
        grad = self._chain.exact_grads[self._target]
        return (grad[self._index] if self._index else grad).copy()

    @property
    def formula(self) -> str | None:
        """The gradient in one line, in the forward pass's own names. None if no short formula was found."""
        self._chain.check_fresh()
        equations: list[str] = []
        for row in written([self._result], Text(self._style.digits))[0]:
            equations += [row.left] if row.left else []
            equations[-1] += f" {row.sign} {row.right}" + (f" ({row.note})" if row.note.startswith("for ") else "")
        if len(equations) > 1:
            return f"{equations[0]}, with {' and '.join(equations[1:])}"
        return equations[0] if equations else None

    @cached_property
    def _result(self) -> Block:
        return Algebra(self._short, self._target).lines(self._index)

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

    def _equations(self) -> tuple[Equations, list[Block]]:
        """The δ equations: the target's, the others, and their names. None of them, unless they are few."""
        chain = self._chains(idioms=True, keep=quoted_nodes(self._chains(idioms=True, keep={}), self._target))
        equations = Equations(chain, self._target)
        try:
            return equations, [] if self._index else equations.blocks(self._style.brief)
        except (Irregular, *REFUSALS):
            return equations, []

    @cached_property
    def _blocks(self) -> list[Block]:
        chain, target, style = self._chain, self._target, self._style
        if style.brief:
            return [self._for_a_slide()]
        is_layers_own = len(chain.readers[target]) <= LISTED  # else it is slow, and in vain, to look for layers
        if not (self._result or style.full) and (chain.graph.loops or (is_layers_own and chain.graph.layers)):
            equations, blocks = self._equations()
            if blocks and equations.is_folded:
                blocks = [blocks[0] + truncation(chain), *under("where", blocks[1:2]), *under("and", blocks[2:])]
                blocks += [by_use(equations.chain, target)] if style.numbers else []
                return blocks + definitions(equations.chain, blocks, style.numbers, False, equations.defined)
        is_folded = any(x.head == "series" for line in self._result for x in parts(line.right))
        opening = [] if style.full and is_folded else self._result
        return derive(chain, target, self._index, style.numbers, style.full, opening)

    def _for_a_slide(self) -> Block:
        chain, lines = self._chain, self._result
        if len(lines) > 1 and (g := lines[1].right) is not None and g.head == "gradient":
            further = Algebra(chain, chain.by_name[g.args[1]]).lines()
            lines = lines + further if len(further) == 1 else lines
        if not lines:
            equations, blocks = self._equations()
            chain, lines = equations.chain, [line for block in blocks for line in block]
            if equations.is_folded and lines:
                return lines
        if not lines:
            chain = self._chain
            lines = equations_alone(derive(chain, self._target, self._index, numbers=False))
        lines = last_steps(lines)
        return lines + unnamed_arrays(chain, lines) + truncation(chain)

    def _written(self, printer: type[Text]) -> list[list[Row]]:
        self._chain.check_fresh()
        with np.errstate(all="ignore"):
            return written(self._blocks + branching(self._chain), printer(self._style.digits, self._style.full))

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
            return Program(self._chains()).source(self._target, self._index)

    @property
    def arguments(self) -> dict[str, Value]:
        """The recorded values of that program's arguments: `gradient(**d.arguments)` is `d.value`."""
        return Program(self._chains()).arguments


class Jacobian(Explanation):
    """The derivative of an array by an array. `.value` has the output's axes first, and then the input's."""

    def _value(self) -> Value:
        chain = self._chain
        if self._index or chain.lookback:
            raise ValueError("index= and lookback= need a scalar loss. For one row of a Jacobian, explain one output")
        if chain.root not in descendants([self._target], chain.graph.nodes):
            raise GraphError(f"{describe(chain.root)} does not depend on {describe(self._target)}")
        return jacobian(chain.root, self._target)

    @cached_property
    def _result(self) -> Block:
        return jacobian_formula(self._chain, self._target)

    @cached_property
    def _blocks(self) -> list[Block]:
        chain, style = self._chain, self._style
        blocks = jacobian_lines(chain, self._target, self._result, self.value if style.numbers else None)
        return (
            [self._result or blocks[0]]
            if style.brief
            else blocks + definitions(chain, blocks, style.numbers, style.full)
        )

    @property
    def terms(self) -> list[Term]:
        return [Term("the whole matrix", self.value.copy)]


def explain(
    loss: Tensor,
    wrt: Tensor | str,
    index: int | tuple[int, ...] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    numbers: bool = True,
    digits: int = 4,
    full: bool = False,
    brief: bool = False,
    lookback: int | None = None,
    through: States | None = None,
) -> Explanation:
    """Derive ∂loss/∂wrt, or its entry at `index`, by the chain rule. If `loss` is an array, that is its Jacobian.

    `wrt` is a tensor or its name. `names=locals()` names tensors after their variables.
    What the graph repeats is shown once, unless `full`. `brief` gives the equations alone, for a slide.
    `lookback=k, through=states` sends each output's error back only k time steps; 0 is the output's own step.
    """
    check_digits(digits)
    if full and brief:
        raise ValueError("full=True asks for every step and brief=True for the equations alone; give one of them")
    graph = Graph(loss, names)
    try:
        target = graph.find(wrt)
    except GraphError:
        if not isinstance(wrt, str):
            raise
        target = Chain(graph, idioms=not full).find(wrt)  # a name that a derivation made up
    if through is not None and not isinstance(through, Tensor):
        steps = ([step] if isinstance(step, Tensor | str) else step for step in through)
        through = [[graph.find(h) if isinstance(h, str) else h for h in step] for step in steps]
    chains = partial(Chain, graph, wrt=target, lookback=lookback, through=through)
    return (Explanation if loss.size == 1 else Jacobian)(chains, target, index, Style(numbers, digits, full, brief))


def _contribution(link: Link) -> Value:
    link.chain.check_fresh()
    return link.contribution


def _entry_of(x: Tensor, index: Any) -> tuple[int, ...]:
    parts = tuple(index) if isinstance(index, tuple | list) else (index,)
    whole = all(hasattr(i, "__index__") for i in parts)
    if not whole or len(parts) != x.ndim or not all(-n <= i < n for i, n in zip(parts, x.shape)):
        raise IndexError(f"index={index} is not one entry of {describe(x)}; give one whole number for each axis")
    return tuple(operator.index(i) % n for i, n in zip(parts, x.shape))
