"""The graph as a teacher sees it: a few named equations, and the links of the chain rule between them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...capture import catch_up, index_name
from ...core import Constant, GraphError, Tensor, Value, ancestors, broadcast_axes, describe
from ...functions import ops
from ..formula.symbols import Symbol, call, constant, of_op, traced
from .gradients import Edge, Lookback, States, cleaned
from .names import Names

# How many ops one equation may hold: few if derivatives will quote it, and many if they will not.
QUOTED_SCALAR, QUOTED_ARRAY, UNQUOTED = 8, 2, 100
_QUOTE_OUTPUT = {ops.tanh, ops.sigmoid, ops.exp, ops.softmax}
_QUOTE_NO_INPUT = {*_QUOTE_OUTPUT, ops.add, ops.subtract, ops.stack, ops.concatenate, ops.sum, ops.mean}
Place = tuple[Tensor, int]  # a node, and the position of one of its inputs


class Chain:
    """One loss's graph, cut into equations. It changes nothing, and makes formulas on demand.

    A *stop* is a node with a name in those equations: the root, the leaves, the named nodes, and unnamed ones that
    are shared, leave a group or are too long to quote. Between stops the graph is a tree, so a derivation grows with
    the graph and not with its paths.
    """

    def __init__(
        self,
        root: Tensor,
        names: Mapping[str, Any] | None = None,
        every_op: bool = False,
        wrt: Tensor | None = None,
        lookback: int | None = None,
        through: States | None = None,
    ):
        if not isinstance(root, Tensor):
            raise TypeError(f"expected the loss as a Tensor, not {type(root).__name__}; leave off .data and .item()")
        catch_up()
        self.root, self.nodes = root, ancestors(root)
        self.readers: dict[Tensor, list[Place]] = defaultdict(list)
        for node in self.nodes:
            for position, x in enumerate(node.inputs):
                self.readers[x].append((node, position))
        self._wrt = set() if wrt is None else {wrt}
        is_cut = lookback is not None or through is not None
        self.lookback = Lookback(self.nodes, self._wrt, lookback, through) if is_cut else None
        self.names = Names(self.nodes, names)
        self.scores = set(self._scores())
        kept = {root, *self._wrt, *self.names.given, *self.scores, *(self.lookback.step_of if self.lookback else ())}
        kept = set(self.nodes) if every_op else kept | self._too_long_or_shared(kept)
        self.stops = [x for x in self.nodes if (x in kept if x.op else not self._is_literal(x))]
        self._names = self.names.of_stops(self.stops, self.scores)
        self.by_name = {name: x for x, name in self._names.items()}
        self.gradient = cache(self._gradient)
        self._symbols: dict[Tensor, Symbol] = {}
        self._operands: dict[Tensor, list[Symbol]] = {}
        self._into: dict[Tensor, dict[Place, Link]] = {}
        self._versions = {x: x.changed for x in self.nodes if x.op is None and not isinstance(x, Constant)}

    def check_fresh(self) -> None:
        """Formulas are made on demand, so after an update they would mix old values with new."""
        if any(x.changed != version for x, version in self._versions.items()):
            ancestors(self.root)  # raises, and names the tensor

    def _scores(self) -> Iterator[Tensor]:
        """The inputs of a softmax or sigmoid whose log is taken: where a textbook writes ŷ − y."""
        for node in self.nodes:
            if node.op is ops.log:
                near = node.inputs
                for _ in range(3):  # past the index in P[y] or the subtraction in 1 − p, and a reshape
                    yield from (x.inputs[0] for x in near if x.op in (ops.softmax, ops.sigmoid))
                    near = tuple(source for x in near for source in x.inputs)
            elif node.op is ops.log_softmax or (node.op and node.op.name.endswith("cross_entropy")):
                yield node.inputs[0]

    def _too_long_or_shared(self, kept: set[Tensor]) -> set[Tensor]:
        """The kept nodes, and those that need a name besides. `sizes` counts the ops in each node's formula."""
        stops = kept | {x for x, places in self.readers.items() if len(places) > 1}
        sizes: dict[Tensor, int] = {}
        for node in self.nodes:
            size = 2 if node.op is ops.linear else 1
            for x in node.inputs:
                if x.op and x not in stops:
                    quoted = x.op in _QUOTE_OUTPUT or not (node.op in _QUOTE_NO_INPUT or _is_scaling(node))
                    limit = UNQUOTED if not quoted else QUOTED_ARRAY if x.shape else QUOTED_SCALAR
                    if sizes[x] > limit or x.group is not node.group:
                        stops.add(x)
                    else:
                        size += sizes[x]
            sizes[node] = size
        return stops

    def _is_literal(self, x: Tensor) -> bool:
        """A constant that is written into formulas: a few numbers, indices, or 1 − y."""
        if not isinstance(x, Constant) or x in self.names.given or x in self._wrt:
            return False
        return x.size <= 4 or x.dtype.kind != "f" or self.names.complement(x.data) is not None

    # Gradients

    @cached_property
    def exact_grads(self) -> dict[Tensor, Value]:
        """This loss's gradients, whatever .grad holds."""
        if self.root.size != 1 or not (self.root.requires_grad or self._wrt):
            return {}
        with np.errstate(all="ignore"):
            if self.lookback:
                return self.lookback.gradients()
            return self.root.gradients(np.ones_like(self.root.data)[()], self._wrt)

    @cached_property
    def grads(self) -> dict[Tensor, Value]:
        """The same, with 0 where terms cancel and leave only their rounding errors."""
        return self.exact_grads if self.lookback else cleaned(self.exact_grads, self.root, self._wrt)

    def require(self, x: Tensor) -> None:
        """Raise unless the root has a gradient by x."""
        if not isinstance(x, Tensor):
            raise TypeError(f"expected a Tensor of the graph, not {type(x).__name__}; leave off .data and .grad")
        if self.root.size != 1:
            raise ValueError(f"a gradient needs a scalar loss, and this is {describe(self.root)}; try .sum()")
        if x not in self.exact_grads:
            raise GraphError(
                f"the loss does not depend on {describe(x)}. If you re-ran the notebook cell that makes it, re-run "
                "the cell that computes the loss too. Otherwise look for no_grad(), .detach() or .data on the way."
            )

    # Names and formulas

    def name(self, stop: Tensor) -> str:
        return self._names[stop]

    def is_stop(self, x: Tensor) -> bool:
        return x in self._names

    def is_named(self, x: Tensor) -> bool:
        return x in self.names.given

    def symbol(self, x: Tensor) -> Symbol:
        """How x appears in other formulas: a stop by its name, anything else written out."""
        if x not in self._symbols:
            if x in self._names:
                self._symbols[x] = Symbol("name", [self.name(x)], x.data)
            else:
                self._symbols[x] = self.formula(x) if x.op else self.names.of_array(x.data, x.name)
            self._symbols[x].labels = x.labels
        return self._symbols[x]

    def formula(self, x: Tensor) -> Symbol:
        """What x equals."""
        return of_op(x.op, self.operands(x), self.settings(x), x.data) if x.op else constant(x.data)

    def operands(self, node: Tensor) -> list[Symbol]:
        if node not in self._operands:
            self._operands[node] = symbols = [self.symbol(x) for x in node.inputs]
            words = (symbols[0].labels or {}).get(symbols[0].ndim - 1)
            if node.op is ops.cross_entropy and words and symbols[1].dtype.kind in "iu":
                symbols[1].labels = {0: words}  # the targets are spelled with the words of the logits
        return self._operands[node]

    def settings(self, node: Tensor) -> dict[str, Any]:
        """The node's settings, with a formula for each array among them."""

        def spelled(part: Any) -> Any:
            if type(part) is tuple:
                return tuple(map(spelled, part))
            if (source := getattr(part, "node", None)) is not None:  # as in x[x > 0]
                return replace(self.symbol(source), value=np.asarray(part))
            return self.names.of_array(np.asarray(part), index_name(node, part)) if np.ndim(part) else part

        return {key: spelled(part) if key == "key" else part for key, part in node.params.items()}

    def _gradient(self, stop: Tensor, name: str | None = None) -> Symbol:
        """∂L/∂stop as it appears in other formulas."""
        if stop is self.root and not name:
            return constant(np.ones_like(stop.data)[()])
        head, args = ("name", [name]) if name else ("gradient", [self.name(self.root), self.name(stop)])
        return Symbol(head, args, self.grads[stop], labels=stop.labels)

    # Links

    def inside(self, node: Tensor) -> Iterator[Place]:
        """Where this stop's equation reads another stop, in the order typed."""
        waiting = [(node, position) for position in reversed(range(len(node.inputs)))]
        while waiting:
            node, position = waiting.pop()
            if (x := node.inputs[position]) in self._names:
                yield node, position
            else:
                waiting += [(x, position) for position in reversed(range(len(x.inputs)))]

    def links(self, stop: Tensor) -> list[Link]:
        """One for each use of a stop in this stop's equation, in the order typed."""
        return [self.into(node.inputs[position])[node, position] for node, position in self.inside(stop)]

    def into(self, x: Tensor) -> dict[Place, Link]:
        """One link for each use of x, the latest equation first."""
        if x not in self._into:
            paths = [self._path_to(*place) for place in self.readers[x]]
            paths.sort(key=lambda path: (-path[0].node.born, [edge.position for edge in path]))
            repeats, seen = Counter(path[0].node for path in paths), Counter[Tensor]()
            self._into[x] = {}
            for path in paths:
                output, last = path[0].node, path[-1]
                seen[output] += repeats[output] > 1
                self._into[x][last.node, last.position] = Link(self, output, x, path, seen[output])
        return self._into[x]

    def _path_to(self, node: Tensor, position: int) -> tuple[Edge, ...]:
        path = [Edge(node, position)]
        while path[-1].node not in self._names:
            path.append(Edge(*self.readers[path[-1].node][0]))  # what has no name is read only once
        return tuple(reversed(path))

    def uses(self, target: Tensor) -> dict[Tensor, list[Link]]:
        """For the target and each stop between it and the root, the links that bring it gradient. Newest first."""
        uses, waiting = {}, [target]
        while waiting:
            if (x := waiting.pop()) not in uses:
                uses[x] = [link for link in self.into(x).values() if link.flows]
                waiting += (link.output for link in uses[x])
        return {x: uses[x] for x in sorted(uses, key=lambda x: -x.born)}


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
        chain, last = self.chain, self.path[-1]
        ends = last.node in chain.grads and self.input in chain.grads and last.op.rule(last.position)
        return bool(ends) and (not chain.lookback or chain.lookback.passes(last.node, self.input))

    def trace(self, g: Symbol) -> Symbol:
        """What the gradient g at the output adds to the input's, as a formula: the very rules, run on symbols."""
        for edge in self.path:
            node, x = edge.node, edge.input
            args = [g, self.chain.symbol(node), *self.chain.operands(node)]
            g = _summed_to(traced(edge.rule, f"{edge.op.name}′", args, self.chain.settings(node)), x.shape)
            if g.head is ops.scatter_add:
                g.labels = x.labels
        return g

    @property
    def contribution(self) -> Value:
        """This use's term in the input's gradient."""
        return self.path[-1].pull(self.chain.grads[self.path[-1].node])

    @cached_property
    def formula(self) -> Symbol:
        """That term, in terms of the output's gradient."""
        return self.trace(self.chain.gradient(self.output))

    @property
    def is_scalar(self) -> bool:
        return not self.output.shape and not self.input.shape

    @cached_property
    def derivative(self) -> Symbol:
        """∂output/∂input, when the output is a scalar."""
        return self.trace(constant(np.float64(1)))

    @property
    def factor(self) -> Symbol:
        """∂output/∂input by name."""
        # The loss's own equation may be one use among others, and then plain ∂L/∂x would read as their total.
        among_others = self.output is self.chain.root and len(self.chain.readers[self.input]) > 1
        names = self.chain.name(self.output), self.chain.name(self.input)
        return Symbol("gradient", [*names, self.use or 1] if self.use or among_others else names)


def _is_scaling(node: Tensor) -> bool:
    """Such as total / n, whose derivative does not mention the total."""
    return node.op in (ops.multiply, ops.divide) and isinstance(node.inputs[1], Constant) and not node.ndim


def _summed_to(term: Symbol, shape: tuple[int, ...]) -> Symbol:
    """Undo broadcasting, as the backward walk does, in the fewest words."""
    if term.shape == shape:
        return term
    axes = broadcast_axes(shape, term.shape)
    options: dict[str, Any] = {"axis": axes[0] if len(axes) == 1 else axes} if shape else {}
    if term.ndim == len(shape):
        options["keepdims"] = True
    total = call(np.sum, term, **options)
    return total if total.shape == shape else call(np.reshape, total, shape)
