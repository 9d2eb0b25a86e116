"""The graph as a teacher sees it: a few named equations, and the links of the chain rule between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core import (
    Constant,
    GraphError,
    Op,
    Rule,
    Tensor,
    Value,
    ancestors,
    backpropagate,
    broadcast_axes,
    describe,
    fitted,
)
from ...functions import ops
from ..formula.notation import Text
from ..formula.symbols import Symbol, call, constant, of_op, traced
from .names import given_names, unique_names
from .naming import catch_up

# How many ops may fold into one formula: few if derivatives will quote it, and many if they will not.
QUOTED_SCALAR, QUOTED_ARRAY, UNQUOTED = 8, 2, 100
_QUOTE_OUTPUT = (ops.tanh, ops.sigmoid, ops.exp, ops.softmax)
_QUOTE_NO_INPUT = (*_QUOTE_OUTPUT, ops.add, ops.subtract, ops.stack, ops.concatenate, ops.sum, ops.mean)


@dataclass(frozen=True, eq=False)
class Edge:
    """One input of one op."""

    node: Tensor
    op: Op
    position: int

    @property
    def input(self) -> Tensor:
        return self.node.inputs[self.position]

    @property
    def rule(self) -> Rule:
        rule = self.op.rule(self.position)
        assert rule, "only links that carry a gradient are differentiated"
        return rule

    def unsummed_share(self, g: Value) -> Value:
        """The rule's result, before broadcasting is undone."""
        with np.errstate(all="ignore"):
            return self.rule(g, self.node.data, *self.node.values, **self.node.params)


class Chain:
    """One loss's graph, cut into equations at its stops. It changes nothing, and makes formulas on demand.

    The stops are the root, the leaves, the named nodes, and unnamed ones that are shared, leave a group or are too
    large to fold. Between stops the graph is a tree, so a derivation grows with the graph, not with its paths.
    """

    def __init__(
        self, root: Tensor, names: Mapping[str, Any] | None = None, every_op: bool = False, wrt: Tensor | None = None
    ):
        if not isinstance(root, Tensor):
            raise TypeError(f"expected the loss as a Tensor, not {type(root).__name__}; leave off .data and .item()")
        catch_up()
        self.root = root
        self.nodes = ancestors(root)
        self._given = given_names(self.nodes, names)
        kept = set(self.nodes) if every_op else {root, wrt, *self._given, *self._unfoldable()}
        self.stops = [x for x in self.nodes if (x in kept if x.op else x in self._given or not _is_literal(x))]
        self._names = unique_names(self.stops, self._given)
        self._formulas: dict[Tensor, Symbol] = {}
        self._symbols: dict[Tensor, Symbol] = {}
        self._links: dict[Tensor, list[Link]] = {}
        self._wrt = [] if wrt is None else [wrt]
        self._versions = {x: x.changed for x in self.nodes if x.op is None and not isinstance(x, Constant)}

    def check_fresh(self) -> None:
        """Formulas are made on demand, so after an update they would mix old values with new."""
        if any(x.changed != version for x, version in self._versions.items()):
            ancestors(self.root)  # raises, and names the tensor

    def _unfoldable(self) -> set[Tensor]:
        stops = {x for x, count in self.readers.items() if count > 1}
        sizes: dict[Tensor, int] = {}
        for node in self.nodes:
            size = 2 if node.op is ops.linear else 1
            for x in node.inputs:
                quoted = node.op not in _QUOTE_NO_INPUT or x.op in _QUOTE_OUTPUT
                limit = UNQUOTED if not quoted else QUOTED_ARRAY if x.shape else QUOTED_SCALAR
                if sizes[x] > limit or x.group is not node.group:
                    stops.add(x)
                size += 0 if x in stops else sizes[x]
            sizes[node] = size if node.op and node not in self._given else 0
        return stops

    @cached_property
    def grads(self) -> dict[Tensor, Value]:
        """This loss's gradients, whatever .grad holds."""
        if self.root.size != 1 or not (self.root.requires_grad or self._wrt):
            return {}
        with np.errstate(all="ignore"):
            return backpropagate(self.root, np.ones_like(self.root.data)[()], wrt=self._wrt)

    @cached_property
    def readers(self) -> Counter[Tensor]:
        """How many times each node is used."""
        return Counter(x for node in self.nodes for x in node.inputs)

    def require(self, x: Tensor) -> None:
        """Raise unless the root has a gradient by x."""
        if not isinstance(x, Tensor):
            raise TypeError(f"expected a Tensor of the graph, not {type(x).__name__}; leave off .data and .grad")
        if self.root.size != 1:
            raise ValueError(f"a gradient needs a scalar loss, and this is {describe(self.root)}; try .sum()")
        if x not in self.grads:
            raise GraphError(
                f"the loss does not depend on {describe(x)}. If you re-ran the notebook cell that makes it, re-run "
                "the cell that computes the loss too. Otherwise look for no_grad(), .detach() or .data on the way."
            )

    def name(self, stop: Tensor) -> str:
        return self._names[stop]

    def is_named(self, x: Tensor) -> bool:
        return x in self._given

    def symbol(self, x: Tensor) -> Symbol:
        """How x appears in other formulas: a stop by its name, anything else written out."""
        if x not in self._symbols:
            self._symbols[x] = Symbol("name", [self.name(x)], x.data) if x in self._names else self.formula(x)
            self._symbols[x].labels = x.labels
        return self._symbols[x]

    def formula(self, x: Tensor) -> Symbol:
        """What x equals."""
        if x.op is None:
            return constant(x.data)
        if x not in self._formulas:
            self._formulas[x] = of_op(x.op, self.operands(x), x.params, x.data)
        return self._formulas[x]

    def operands(self, node: Tensor) -> list[Symbol]:
        symbols = [self.symbol(x) for x in node.inputs]
        if node.op is ops.cross_entropy and (words := (symbols[0].labels or {}).get(symbols[0].ndim - 1)):
            symbols[1].labels = {0: words}  # the targets are spelled with the words of the logits
        return symbols

    def gradient(self, stop: Tensor, name: str | None = None) -> Symbol:
        """∂L/∂stop as it appears in other formulas."""
        if stop is self.root and not name:
            return constant(np.ones_like(stop.data)[()])
        head, args = ("name", [name]) if name else ("gradient", [self.name(self.root), self.name(stop)])
        symbol = Symbol(head, args, self.grads[stop])
        symbol.labels = stop.labels
        return symbol

    def equation(self, stop: Tensor) -> str:
        return Text().formula(self.formula(stop))

    def links(self, stop: Tensor) -> list[Link]:
        """One for each use of a stop in this stop's equation, in the order typed."""
        if stop not in self._links:
            paths = list(self._paths(stop))
            repeats, seen = Counter(path[-1].input for path in paths), Counter[Tensor]()
            self._links[stop] = []
            for path in paths:
                x = path[-1].input
                seen[x] += 1
                self._links[stop].append(Link(self, stop, x, path, seen[x] if repeats[x] > 1 else 0))
        return self._links[stop]

    def _paths(self, node: Tensor) -> Iterator[tuple[Edge, ...]]:
        for position, x in enumerate(node.inputs):
            assert node.op
            edge = Edge(node, node.op, position)
            if x in self._names:
                yield (edge,)
            else:
                yield from ((edge, *rest) for rest in self._paths(x))

    def uses(self, target: Tensor) -> dict[Tensor, list[Link]]:
        """For the target and each stop between it and the root, the links that bring it gradient. Newest first."""
        uses: dict[Tensor, list[Link]] = {target: []}
        for stop in self.stops:
            for link in reversed(self.links(stop)) if stop.born > target.born else ():
                if link.input in uses and link.flows:
                    uses[link.input].append(link)
                    uses.setdefault(stop, [])
        return {stop: links[::-1] for stop, links in reversed(uses.items())}


@dataclass(frozen=True, eq=False)
class Link:
    """One use of a stop in another's equation: one factor of the chain rule."""

    chain: Chain
    output: Tensor
    input: Tensor
    path: tuple[Edge, ...]  # from the output down through the unnamed nodes
    use: int  # 1, 2, ... if the equation uses this input more than once

    @property
    def flows(self) -> bool:
        ends = self.output in self.chain.grads and self.input in self.chain.grads
        return ends and all(edge.op.rule(edge.position) for edge in self.path)

    def pull(self, g: Value) -> Value:
        """The input's share of the gradient g at the output."""
        for edge in self.path:
            g = fitted(edge.unsummed_share(g), edge.node, edge.input)
        return g

    def trace(self, g: Symbol) -> Symbol:
        """The same as `pull`, as a formula: the very rules, run on symbols."""
        for edge in self.path:
            node, x = edge.node, edge.input
            args = [g, self.chain.symbol(node), *self.chain.operands(node)]
            g = _summed_to(traced(edge.rule, f"{edge.op.name}′", args, node.params), x.shape)
            if g.head is ops.scatter_add:
                g.labels = x.labels
        return g

    @property
    def contribution(self) -> Value:
        return self.pull(self.chain.grads[self.output])

    @property
    def is_scalar(self) -> bool:
        return not self.output.shape and not self.input.shape

    @cached_property
    def derivative(self) -> Symbol:
        """∂output/∂input, when both are scalars."""
        return self.trace(constant(np.float64(1)))

    @property
    def local(self) -> str | None:
        return Text().formula(self.derivative) if self.is_scalar else None

    @property
    def local_value(self) -> float | None:
        return float(self.pull(self.output.dtype.type(1))) if self.is_scalar else None

    def written_partial(self, notation: Text) -> str:
        top, bottom = (notation.name(self.chain.name(x)) for x in (self.output, self.input))
        # The loss's own equation may be one use among others, and then plain ∂L/∂x would read as their total.
        among_others = self.output is self.chain.root and self.chain.readers[self.input] > 1
        return notation.partial(top, bottom, self.use or int(among_others))

    @property
    def partial(self) -> str:
        return self.written_partial(Text())

    def rule(self, upstream: str | None = None) -> str:
        """The contribution in terms of the output's gradient, which is called `upstream` or ∂L/∂output."""
        return Text().formula(self.trace(self.chain.gradient(self.output, upstream)))


def _is_literal(x: Tensor) -> bool:
    """A constant that is written into formulas: a few numbers, or indices."""
    return isinstance(x, Constant) and (x.size <= 4 or x.dtype.kind != "f")


def _summed_to(share: Symbol, shape: tuple[int, ...]) -> Symbol:
    """Undo broadcasting, as backward.fitted does, in the fewest words."""
    if share.shape == shape:
        return share
    axes = broadcast_axes(shape, share.shape)
    options: dict[str, Any] = {"axis": axes[0] if len(axes) == 1 else axes} if shape else {}
    if share.ndim == len(shape):
        options["keepdims"] = True
    total = call(np.sum, share, **options)
    return total if total.shape == shape else total.reshape(shape)
