"""The graph as a teacher sees it: a few named equations, and the links of the chain rule between them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np

from ...core import Constant, Tensor, Value, ancestors, backpropagate, broadcast_axes, describe
from ...functions import ops
from ...graph import Graph, LogLoss, Names, split_subscript, subscript, unrelated
from ..formula.notation import counts_up, is_small
from ..formula.symbols import Symbol, call, constant, count, exactly, of_op, traced
from .gradients import Edge, Lookback, States, cleaned
from .idioms import WRITTEN_OUT, as_single_ops, complements, letters_for, read_from_buffers

# How many ops one equation may hold: few if derivatives will quote it, and many if they will not.
QUOTED_SCALAR, QUOTED_ARRAY, UNQUOTED = 8, 2, 100
_QUOTE_OUTPUT = {ops.tanh, ops.sigmoid, ops.exp, ops.softmax}
_QUOTE_NO_INPUT = {*_QUOTE_OUTPUT, ops.add, ops.subtract, ops.stack, ops.concatenate, ops.sum, ops.mean}
Place = tuple[Tensor, int]  # a node, and the position of one of its inputs


class Chain:
    """One loss's graph, cut into equations. It changes nothing, and makes formulas on demand.

    The `variables` are the nodes with a name in those equations: the root, the leaves, the named nodes, and unnamed
    ones that are shared, leave a group or are too long to quote. Between them the graph is a tree, so a derivation
    grows with the graph and not with its paths. With `idioms`, a softmax or a norm layer is one op however it was
    spelled. The nodes to `keep` become variables too, and each comes with a letter in case it has no name.
    """

    def __init__(
        self,
        root: Tensor | Graph,
        names: Mapping[str, Any] | None = None,
        every_op: bool = False,
        wrt: Tensor | str | None = None,
        lookback: int | None = None,
        through: States | None = None,
        *,
        weights: Iterable[Tensor | str] | Tensor | None = None,
        idioms: bool = False,
        keep: Mapping[Tensor, str] | None = None,
    ):
        self.graph = graph = root if isinstance(root, Graph) else Graph(root, names, weights)
        self.root, self.kept = graph.root, keep or {}
        self._wrt = set() if wrt is None else {graph.find(wrt)}
        is_cut = lookback is not None or through is not None
        self.lookback = Lookback(graph.nodes, self._wrt, lookback, through) if is_cut else None
        needed = {*self._wrt, *self.kept, *(self.lookback.step_of if self.lookback else ())}
        self._single = as_single_ops(graph, needed) if idioms else {}
        self._single |= read_from_buffers(graph) if idioms and keep is not None else {}
        self.readers: dict[Tensor, list[Place]] = defaultdict(list)
        self.nodes = [x for x in reversed(graph.nodes) if self._is_read(x)][::-1]
        self._one_minus = complements(graph, self.nodes)
        self.letters = letters_for(graph, self.nodes, self._single) if idioms else {}
        self.scores = {x: loss for loss in graph.losses.values() for x in [self._scores(loss)] if x in self.readers}
        outputs = {
            loss.probabilities: "ŷ" for loss in self.scores.values() if idioms and loss.probabilities is not None
        }
        needed |= {self.root, *graph.given, *self.scores, *outputs, *self.letters}
        needed = set(self.nodes) if every_op else needed | self._too_long_or_shared(needed)
        self.variables = [x for x in self.nodes if (x in needed if x.op else not self._is_literal(x))]
        layers = {
            x: "h" for run in (graph.layers if keep else ()) for line in run.states for x in line.values() if x.op
        }
        letters = dict.fromkeys(self.scores, "z") | outputs | layers | dict(self.kept) | self.letters
        self.names = Names(graph, self.variables, letters)
        self._renumbered = self._as_the_user_counts() if keep else {}
        self.by_name = {self.name(x): x for x in self.variables}
        self.made_up_arrays: set[str] = set()  # the names that we gave to indices
        self.gradient = cache(self._gradient)
        self._arrays: dict[tuple[str | None, str], str] = {}
        self._symbols: dict[Tensor, Symbol] = {}
        self._operands: dict[Tensor, list[Symbol]] = {}
        self._into: dict[Tensor, dict[Place, Link]] = {}
        self._versions = {x: x.changed for x in graph.nodes if x.op is None and not isinstance(x, Constant)}

    def made(self, x: Tensor) -> Tensor:
        """The tensor whose op, inputs and settings say how x was made: x itself, unless it ends an idiom."""
        return self._single.get(x, x)

    def edge(self, node: Tensor, position: int) -> Edge:
        return Edge(node, position, self.made(node))

    def _is_read(self, x: Tensor) -> bool:
        """Asked of the newest node first. It enters x among the readers of its inputs."""
        if x is not self.root and x not in self.readers:
            return False
        self.readers[x].reverse()
        for position, source in reversed(list(enumerate(self.made(x).inputs))):
            self.readers[source].append((x, position))
        return True

    def check_fresh(self) -> None:
        """Formulas are made on demand, so after an update they would mix old values with new."""
        if any(x.changed != version for x, version in self._versions.items()):
            ancestors(self.root)  # raises, and names the tensor

    def _scores(self, loss: LogLoss) -> Tensor:
        """Where a book writes ŷ − y: at the loss's scores, or before them if they lie inside an idiom."""
        ends = (x for x in loss.nodes if x in self._single and loss.scores not in self.readers)
        return next((self.made(x).inputs[0] for x in ends), loss.scores)

    def _too_long_or_shared(self, kept: set[Tensor]) -> set[Tensor]:
        """The kept nodes, and those that need a name besides. `sizes` counts the ops in each node's formula."""
        variables = kept | {x for x, places in self.readers.items() if len(places) > 1}
        sizes: dict[Tensor, int] = {}
        for node in self.nodes:
            made = self.made(node)
            size = 2 if made.op is ops.linear else 1
            for x in made.inputs:
                if x.op and x not in variables:
                    quoted = self.made(x).op in _QUOTE_OUTPUT or not (made.op in _QUOTE_NO_INPUT or _is_scaling(made))
                    limit = UNQUOTED if not quoted else QUOTED_ARRAY if x.shape else QUOTED_SCALAR
                    if sizes[x] > limit or x.group is not node.group:
                        variables.add(x)
                    else:
                        size += sizes[x]
            sizes[node] = size
        return variables

    def _is_literal(self, x: Tensor) -> bool:
        """A constant that is written into formulas: a few numbers, indices, or 1 − y."""
        if not isinstance(x, Constant) or x in self.graph.given or x in self._wrt:
            return False
        return x.size <= 4 or x.dtype.kind != "f" or x in self._one_minus

    # Gradients

    @cached_property
    def exact_grads(self) -> dict[Tensor, Value]:
        """This loss's gradients, whatever .grad holds. A root that is an array starts from an arbitrary g."""
        if not self._wrt and (self.root.size != 1 or not self.root.requires_grad):
            return {}
        with np.errstate(all="ignore"):
            if self.lookback:
                return self.lookback.gradients()
            start = np.cos(np.arange(self.root.size), dtype=self.root.dtype).reshape(self.root.shape)[()]
            return backpropagate(self.root, start, self._wrt)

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
            raise unrelated(x)

    # Names and formulas

    def name(self, x: Tensor) -> str:
        return self._renumbered.get(x) or self.names[x]

    def stem(self, x: Tensor) -> str:
        """h for h₂."""
        return split_subscript(self.name(x))[0]

    def _as_the_user_counts(self) -> dict[Tensor, str]:
        """If the user's names count the time steps from 0, as hs[0] does, the names that we make up do too."""
        steps = {x: place.number for x in self.variables if x.op and (place := self.graph.step(x))}
        stems = {x: split_subscript(self.names[x]) for x in steps}
        typed = {x: stems[x][1] for x in steps if stems[x][1] and self.graph.given.get(x) == self.names[x]}
        from_zero = [number == str(steps[x] - 1) for x, number in typed.items()]
        ours = (x for x in steps if not self.is_named(x) and stems[x][1] == str(steps[x]))
        found = {x: stems[x][0] + subscript(steps[x] - 1) for x in ours}
        others = {self.names[x] for x in self.variables if x not in found}
        return found if from_zero and all(from_zero) and others.isdisjoint(found.values()) else {}

    def find(self, x: Tensor | str) -> Tensor:
        """The node that the user means, by a tensor, by its name, or by the name that we made up for it."""
        return self.names.find(x) if isinstance(x, str) else self.graph.find(x)

    def unused(self, name: str) -> str:
        """This name, with primes if the graph has it already."""
        return self.unused(name + "′") if name in self.names.taken else name

    def is_named(self, x: Tensor) -> bool:
        return x in self.graph.given

    def symbol(self, x: Tensor) -> Symbol:
        """How x appears in other formulas: a variable by its name, anything else written out."""
        if x not in self._symbols:
            if x in self.names:
                self._symbols[x] = Symbol("name", [self.name(x)], x.data)
            elif x in self._one_minus:
                self._symbols[x] = call(np.subtract, constant(1.0), self.symbol(self._one_minus[x]))
            elif x.op or x.ndim:
                self._symbols[x] = self.formula(x) if x.op else self._array(x.data, x.name)
            else:
                is_count = x.data in self._counts and [n.op for n, i in self.readers[x] if i] == [ops.divide]
                self._symbols[x] = count(x.data) if is_count else exactly(x.data, self._counts)
            self._symbols[x].labels = x.labels
        return self._symbols[x]

    @cached_property
    def _counts(self) -> set[int]:
        """The numbers that may count examples or entries."""
        return {n for shape in {x.shape for x in self.nodes} for n in (*shape, math.prod(shape)) if n > 2}

    def _array(self, array: Value, name: str | None) -> Symbol:
        """A plain array in a formula, such as an index: by the user's name, in full if it is small, or else as i₁."""
        if not name and (is_small(array) or counts_up(array)):
            return constant(array)
        if (key := (name, constant(array).form)) not in self._arrays:
            if name in self.by_name and np.array_equal(self.by_name[name].data, array):
                return constant(array, name)
            if not name or name in self.names.taken:
                name = self.names.fresh(name or ("mask" if array.dtype == bool else "i"))
                self.made_up_arrays.add(name)
            self._arrays[key] = name
            self.names.taken.add(name)
        return constant(array, self._arrays[key])

    def formula(self, x: Tensor) -> Symbol:
        """What x equals."""
        if (op := self.made(x).op) in WRITTEN_OUT:
            return traced(op.forward, op.name, self.operands(x), self.settings(x))
        return of_op(op, self.operands(x), self.settings(x), x.data) if op else constant(x.data)

    def operands(self, node: Tensor) -> list[Symbol]:
        if node not in self._operands:
            self._operands[node] = symbols = [self.symbol(x) for x in self.made(node).inputs]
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
            if not np.ndim(part):
                return part
            array = np.asarray(part) if np.size(part) or isinstance(part, np.ndarray) else np.asarray(part, int)
            return self._array(array, self.graph.index_name(node, part))

        return {key: spelled(part) if key == "key" else part for key, part in self.made(node).params.items()}

    def _gradient(self, variable: Tensor, name: str | None = None) -> Symbol:
        """∂L/∂variable as it appears in other formulas."""
        if variable is self.root and variable.size != 1:
            return Symbol("name", [self.unused("g")], self.grads[variable])
        if variable is self.root and not name:
            return constant(np.ones_like(variable.data)[()])
        head, args = ("name", [name]) if name else ("gradient", [self.name(self.root), self.name(variable)])
        return Symbol(head, args, self.grads[variable], labels=variable.labels)

    def trace(self, edge: Edge, g: Symbol) -> Symbol:
        """What the gradient g at an op's output adds to one input's, as a formula: the very rule, run on symbols."""
        args = [g, self.symbol(edge.node), *self.operands(edge.node)]
        term = _summed_to(traced(edge.rule, f"{edge.op.name}′", args, self.settings(edge.node)), edge.input.shape)
        if term.head is ops.scatter_add:
            term.labels = edge.input.labels
        return term

    def flows(self, edge: Edge) -> bool:
        ends = edge.node in self.grads and edge.input in self.grads and edge.op.rule(edge.position)
        return bool(ends) and (not self.lookback or self.lookback.passes(edge.node, edge.input))

    # Links

    def inside(self, node: Tensor) -> Iterator[Place]:
        """Where this variable's equation reads another variable, in the order typed."""
        waiting = [(node, position) for position in reversed(range(len(self.made(node).inputs)))]
        while waiting:
            node, position = waiting.pop()
            if (x := self.made(node).inputs[position]) in self.names:
                yield node, position
            else:
                waiting += [(x, position) for position in reversed(range(len(self.made(x).inputs)))]

    def links(self, variable: Tensor) -> list[Link]:
        """One for each use of a variable in this variable's equation, in the order typed."""
        return [self.into(self.edge(*place).input)[place] for place in self.inside(variable)]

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
        path = [self.edge(node, position)]
        while path[-1].node not in self.names:
            path.append(self.edge(*self.readers[path[-1].node][0]))  # what has no name is read only once
        return tuple(reversed(path))

    def uses(self, target: Tensor) -> dict[Tensor, list[Link]]:
        """For the target and each variable between it and the root, the links that bring it gradient. Newest first."""
        uses, waiting = {}, [target]
        while waiting:
            if (x := waiting.pop()) not in uses:
                uses[x] = [link for link in self.into(x).values() if link.flows]
                waiting += (link.output for link in uses[x])
        return {x: uses[x] for x in sorted(uses, key=lambda x: -x.born)}


@dataclass(frozen=True, eq=False)
class Link:
    """One use of a variable in another's equation: one factor of the chain rule."""

    chain: Chain
    output: Tensor
    input: Tensor
    path: tuple[Edge, ...]  # from the output down through the unnamed nodes
    use: int  # 1, 2, ... if the equation uses this input more than once

    @property
    def flows(self) -> bool:
        return all(map(self.chain.flows, (self.path[0], self.path[-1])))

    def trace(self, g: Symbol) -> Symbol:
        """What the gradient g at the output adds to the input's, as a formula."""
        return reduce(lambda g, edge: self.chain.trace(edge, g), self.path, g)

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
