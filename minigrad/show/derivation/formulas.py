"""The steps of the chain rule put together into one formula, which is tried against the engine before it is shown."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...capture.translation import put
from ...core import Constant, Tensor, Value, backpropagate, descendants, fitted
from ...functions import ops
from ...graph import recompute, split_subscript, subscript
from ..formula.algebra import length, term
from ..formula.entries import entry
from ..formula.lines import Block, Line
from ..formula.rewrites import Rewriter
from ..formula.symbols import (
    Symbol,
    call,
    constant,
    equation,
    evaluated,
    factors,
    known_as,
    listed,
    parts,
    substituted,
    words,
)
from .chain import Chain
from .gradients import Edge, Origin
from .indices import sum_over_examples

LONGEST = 24  # names and numbers in a short formula
DEEPEST = 3  # matrix products that it goes back through
FEWEST_STEPS = 3  # of a loop that is written with t
_MOST_STEPS, _MOST_IN_ALL = 300, 1500  # no formula is sought on a longer way back: for one example, and for all
_OUTPUTS = (ops.softmax, ops.sigmoid)
REFUSALS = (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError)  # of ops that are given other values


class Algebra:
    """Tidy formulas for the gradients on the way from the loss to one tensor. The `kept` names are never opened."""

    def __init__(self, chain: Chain, target: Tensor, kept: Collection[Tensor] = ()):
        self.chain, self.target, self.kept = chain, target, {*kept, *chain.letters, chain.root}
        self.ends = frozenset(chain.letters) - {target, chain.root}  # a formula starts afresh from their gradients
        self.rewriter = Rewriter(self._meaning, self._is_unnamed, self._is_data)
        self.below = descendants([target], chain.graph.nodes)
        self._known: dict[Tensor, Symbol | None] = {}
        self._worlds: dict[tuple[float, int], World] = {}

    @cached_property
    def edges(self) -> dict[Tensor, list[Edge]]:
        """The uses of each node on the way, newest node first."""
        chain, edges = self.chain, dict[Tensor, list[Edge]]()
        for x in filter(self.below.__contains__, reversed(chain.nodes)):
            uses = (chain.edge(*place) for place in chain.readers[x] if place[0] in edges)
            if (found := list(filter(chain.flows, uses))) or x is chain.root:
                edges[x] = found
        return edges

    @cached_property
    def lengths(self) -> dict[Tensor, int]:
        """Of each node's formula, with unnamed values written out."""
        chain, lengths = self.chain, dict[Tensor, int]()
        for x in chain.nodes:
            inputs = (1 if chain.is_named(y) or y in self.kept else lengths[y] for y in chain.made(x).inputs)
            lengths[x] = min(sum(inputs), LONGEST) or 1
        return lengths

    # What the rewrites may know about a name

    def _meaning(self, x: Symbol) -> Symbol:
        node = self.chain.by_name.get(x.args[0]) if x.head == "name" else None
        return self.chain.formula(node) if node is not None and node.op and self.lengths[node] < LONGEST else x

    def _is_unnamed(self, x: Symbol) -> bool:
        node = self.chain.by_name.get(x.args[0], self.target)
        return not self.chain.is_named(node) and node not in self.kept and self._meaning(x) is not x

    def _is_data(self, x: Symbol) -> bool:
        """Whether x may be a softmax's target, or rows of one, which a book takes to sum to 1."""
        graph, node = self.chain.graph, self.chain.by_name.get(x.args[0]) if x.head == "name" else None
        if node is None or node in self.edges or not (graph.losses or self.chain.letters):
            return False
        return not any(y.op for y in node.inputs) and node.op in (None, ops.index, ops.one_hot, put)

    # Putting the steps together

    def term(self, edge: Edge, g: Symbol) -> Symbol:
        """What one use adds to a gradient, given the gradient g at its output."""
        if edge.op is ops.add and edge.node.shape == edge.input.shape:
            return g
        chain, a, h = self.chain, edge.input, edge.node
        is_layer = a.op in (ops.add, ops.matmul, ops.linear) and a not in self.kept and not chain.is_named(a)
        is_relu = (idiom := chain.graph.idioms.get(h)) and idiom.kind == "relu" and len(idiom.nodes) == 1
        if is_layer and is_relu and chain.is_named(h) and np.all(a.data):
            return self.rewriter.whole(g * (chain.symbol(h) > 0))  # the same test, on what has a name
        for x in chain.operands(edge.node):
            if (x := self._meaning(x) if x.head == "name" else x).head is np.subtract:
                self.rewriter.typed.add(self.rewriter.tidy(x).form)
        return self.rewriter.whole(self.chain.trace(edge, g))

    def total(self, terms: list[Symbol], x: Tensor) -> Symbol:
        result = terms[0] if terms else constant(0.0)
        for other in terms[1:]:
            result = call(np.add, result, other)
        return self.rewriter.whole(result, x.shape)

    def gradient(self, x: Tensor) -> Symbol | None:
        """∂L/∂x, put together from the loss or from the nearest letter. None if that is long."""
        waiting = [x]
        while waiting:
            node = waiting.pop()
            if node not in self._known:
                if unknown := [edge.node for edge in self.edges[node] if edge.node not in self._known]:
                    waiting += [node, *unknown]
                else:
                    self._known[node] = self._put_together(node)
        return self._known[x]

    def _put_together(self, x: Tensor) -> Symbol | None:
        chain, edges = self.chain, self.edges[x]
        if x is chain.root or x in self.ends:
            return chain.gradient(x)
        if len(edges) > LONGEST or any(self._known[edge.node] is None for edge in edges):
            return None
        try:
            found = self.total([self.term(edge, g) for edge in edges if (g := self._known[edge.node]) is not None], x)
        except REFUSALS:
            return None
        return found if length(found) <= 2 * LONGEST else None  # it may still cancel

    def formula(self) -> Symbol | None:
        """The target's gradient, if it has a short formula that the engine confirms."""
        with np.errstate(all="ignore"):
            found = self._shortest()
            return found if found is not None and self.holds(found, self.target) else None

    def lines(self, index: tuple[int, ...] | None = None) -> Block:
        """The target's gradient as one formula, and then what its own letters mean. Empty if there is no short one."""
        summed = Block()
        with np.errstate(all="ignore"):
            with suppress(*REFUSALS):
                summed = [] if index else self._over_examples()
            if (right := self.formula()) is None:
                return summed
            needs_letters = any(line.left is not None for line in summed[1:])
            if summed and (length(right) > LONGEST / 2 or not needs_letters):  # a + b + c is plainer than a Σ
                return summed
            return self.stated(self.rewriter.whole(entry(right, index)) if index else right, index)

    def _over_examples(self) -> Block:
        """A Python loop over examples gives a term for each. Those that are alike are written once, under a Σ."""
        chain, target, examples = self.chain, self.target, len(self.chain.readers[self.target])
        if examples < FEWEST_STEPS or chain.lookback or "i" in chain.by_name or not self._is_shallow(examples):
            return []
        alike: dict[str, list[Symbol]] = defaultdict(list)  # the two uses in a penalty w · w give one term, 2·w
        for edge in sorted(self.edges[target], key=lambda edge: edge.node.born):
            if (g := self.gradient(edge.node)) is None or length(found := self.term(edge, g)) > LONGEST:
                return []
            heads = [x.head for x in parts(found)]
            if "gradient" in heads or "name" not in heads or edge.op is ops.index or list(self.made_up(found)):
                return []
            alike[found.form].append(found)
        terms = [self.total(copies, target) for copies in alike.values()]
        if not (lines := sum_over_examples(chain, terms)) or not self.holds_for_sum(terms):
            return []
        note = listed([x for x in (lines[0].note, self.proviso()) if x is not None])
        return [Line(chain.gradient(target), "=", lines[0].right, note), *lines[1:]]

    def stated(self, right: Symbol, index: tuple[int, ...] | None = None) -> Block:
        """The target's equation with this right side, and then the meanings of its letters."""
        chain, target = self.chain, self.target
        left = Symbol("gradient", [chain.name(chain.root), chain.name(target)], target.data)
        quoted, meanings = {x.args[1]: x for x in parts(right) if x.head == "gradient"}, []
        for name, gradient in quoted.items():
            letter = chain.unused("G" if chain.made(chain.by_name[name]).op is ops.softmax else "g")
            right = substituted(right, gradient, Symbol("name", [letter], gradient.value))
            meanings.append(Line(Symbol("name", [letter]), "=", gradient))
        for x in self.made_up(right):
            meanings.append(Line(chain.symbol(x), "=", self.definition(x)))
            if not self.kept.issuperset([x, *self.made_up(self.definition(x))]):
                return []
        lines = [Line(left[index] if index else left, "=", right, self.proviso()), *meanings]
        while part := [x for line in lines for x in parts(line.right) if x.head is known_as][:1]:
            name = Symbol("name", [chain.unused(part[0].kwargs["letter"])], part[0].value)
            lines = [line._replace(right=substituted(line.right, part[0], name)) for line in lines]
            lines.append(Line(name, "=", part[0].args[0]))
        is_clear = len(quoted) < 2 and len({line.left.form for line in lines if line.left is not None}) == len(lines)
        return lines if is_clear else []

    def _shortest(self) -> Symbol | None:
        """From the gradient at a softmax or a norm layer; or all the way from the loss, if a softmax's rule cancels."""
        found = []
        for ends in dict.fromkeys(
            [frozenset(x for x in self.ends if self.chain.made(x).op is not ops.softmax), self.ends]
        ):
            self.ends, self._known = ends, {}
            found.append(self.gradient(self.target) if self._is_shallow() else None)
        short = [x for x in found if x is not None and length(x) <= LONGEST]
        return min(short, key=lambda x: length(x) + 1.5 * any(y.head == "gradient" for y in parts(x)), default=None)

    def _is_shallow(self, examples: int = 1) -> bool:
        """A deep network has no short formula, and neither has a loop of many steps."""
        if len(self.below) > _MOST_IN_ALL or len(self.edges) > _MOST_STEPS * examples:
            return False
        depths: dict[Tensor, int] = {}
        for x, edges in self.edges.items():
            below = (depths[edge.node] + (edge.op in (ops.matmul, ops.linear) and edge.node.ndim > 0) for edge in edges)
            depths[x] = 0 if x in self.ends else max(below, default=0)
        steps = {self.chain.graph.step(x) for x in depths if x is not self.target} - {None}
        return len(steps) < FEWEST_STEPS and depths.get(self.target, DEEPEST + 1) <= DEEPEST

    def definition(self, x: Tensor) -> Symbol:
        return self.rewriter.whole(self.chain.formula(x))

    def made_up(self, formula: Symbol) -> Iterator[Tensor]:
        named = dict.fromkeys(self.chain.by_name.get(x.args[0]) for x in parts(formula) if x.head == "name")
        return (x for x in named if x is not None and x.op and not self.chain.is_named(x) and x is not self.chain.root)

    def proviso(self) -> Symbol | None:
        """What the formulas take for granted about the data."""
        found = list(self.rewriter.distributions.values())
        if self.rewriter.one_hot:
            return words("as ", listed(found[:3]), " is one-hot" if len(found) == 1 else " are one-hot")
        return words("as the probabilities in ", listed(found[:3]), " sum to 1") if found else None

    def at_scores(self, z: Tensor) -> Line | None:
        """A log loss's gradient by its scores, in one step. An unnamed output becomes ŷ, and an unnamed one-hot y."""
        if (right := self.gradient(z)) is None or not self.holds(right, z):
            return None
        difference = next(
            (f for f, _ in term(right).powers.values() if f.head is np.subtract and f.shape == z.shape), z
        )
        if difference is z or self.rewriter.tidy(self._meaning(difference.args[0])).head not in _OUTPUTS:
            return Line(None, "=", right) if length(right) < LONGEST / 2 else None
        (output, target), number = difference.args, split_subscript(self.chain.name(z))[1]
        said: list[Symbol | str] = []
        if (p := self.chain.scores[z].probabilities) is not None and p in self.chain.names and p.shape == z.shape:
            right, output = substituted(right, output, self.chain.symbol(p)), self.chain.symbol(p)
        is_unnamed = any(x.head is ops.one_hot and not x.args[0].args for x, _ in factors(target))
        for part, letter in [(output, "ŷ")] * (output.head != "name") + [(target, "y")] * is_unnamed:
            name = self.chain.unused(letter + (subscript(int(number)) if number else ""))
            self.chain.names.taken.add(name)
            right = substituted(right, part, Symbol("name", [name], part.value))
            said += [" and " if said else ", with ", equation(Symbol("name", [name]), part)]
        said = said if (proviso := self.proviso()) is None else [", ", proviso, *said]
        return Line(None, "=", right, words("output minus target", *said))

    # Trying it

    def holds_for_sum(self, terms: list[Symbol]) -> bool:
        """Whether these terms, however many, add up to the target's gradient."""
        return self.holds(Symbol(lambda *terms: sum(terms), terms, self.target.data), self.target)

    def holds(self, formula: Symbol, x: Tensor, origin: Origin = None) -> bool:
        """Whether the engine gives x this gradient at fresh values; or at small ones, if those saturate a sigmoid."""
        for scale in (1.0, 0.02):
            try:
                if (key := (scale, len(self.rewriter.distributions))) not in self._worlds:
                    self._worlds[key] = World(self, scale)
                if self._worlds[key].agrees(formula, x, origin):
                    return True
            except REFUSALS:
                continue
        return False


class World:
    """The graph's values, and the engine's gradients, when every tensor that is not plain data has fresh values."""

    def __init__(self, algebra: Algebra, scale: float):
        self.chain = chain = algebra.chain
        rng, fresh = np.random.default_rng(0), {}
        held = {y for x in map(chain.by_name.__getitem__, algebra.rewriter.distributions) for y in (x, *x.inputs)}
        for x in chain.nodes:
            if x.op is None and not isinstance(x, Constant) and x not in held and x not in chain.graph.numbers:
                fresh[x] = (scale * np.where(x.data, x.data, 0.5) * rng.uniform(0.5, 1, x.shape)).astype(x.dtype)[()]
        self.values = recompute(chain.graph.nodes, fresh)
        start = chain.gradient(chain.root).value
        if chain.lookback:
            self.parts = chain.lookback.by_origin(self._step)
            self.grads = {x: sum(by_origin.values()) for x, by_origin in self.parts.items()}
        else:
            self.grads = backpropagate(chain.root, start, [algebra.target, *fresh], self._step)

    def _step(self, node: Tensor, position: int, g: Value) -> Value:
        inputs = [self.values.get(x, operand) for x, operand in zip(node.inputs, node.operands)]
        term = Edge(node, position, node).rule(g, self.values.get(node, node.data), *inputs, **node.params)
        return fitted(term, node, node.inputs[position])

    def agrees(self, formula: Symbol, x: Tensor, origin: Origin) -> bool:
        """Under truncation, an `origin` asks about the error that began at that step alone."""

        def gradient(y: Tensor) -> Value:
            if origin is None:
                return self.grads[y]
            return self.parts[y].get(origin, self.parts[y].get(None, np.zeros_like(y.data)))

        def known(symbol: Symbol) -> Value:
            if symbol.head == "opaque":
                raise TypeError("this rule has no formula")
            if (y := self.chain.by_name.get(symbol.args[-1])) is None:
                return symbol.value  # the g that a Jacobian's backward pass starts from
            return gradient(y) if symbol.head == "gradient" else self.values.get(y, y.data)

        ours, engines = evaluated(formula, known), gradient(x)
        tolerance = np.finfo(x.dtype).eps ** 0.6 * (np.abs(engines).max(initial=0) + 1e-6)
        return np.shape(ours) == x.shape and bool(np.all(np.abs(ours - engines) <= tolerance))
