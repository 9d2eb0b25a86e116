"""The δ equations: a few gradients, each in terms of the next. What repeats is written once, with t or l.

Equations are put together for each step by itself, and tried against the engine. Only then are those that differ in
nothing but their subscripts written as one, so the general equation says no more than the particular ones did.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from ...capture.translation import put
from ...core import Constant, Tensor, descendants
from ...functions import ops
from ...graph import split_subscript, subscript
from ..formula.algebra import length, without
from ..formula.lines import Block, Line
from ..formula.notation import LISTED
from ..formula.symbols import Symbol, constant, equation, parts, substituted, words
from .chain import Chain
from .formulas import FEWEST_STEPS, LONGEST, Algebra
from .gradients import Edge
from .indices import Case, Family, Indexing, Irregular
from .slides import SLIDE, sharing_lines

MOST_LINES = 30
_LINEAR = (ops.add, ops.subtract, ops.negative, ops.sum, ops.mean, ops.stack)
_PRODUCTS = (ops.matmul, ops.linear)


def quoted_nodes(chain: Chain, target: Tensor) -> dict[Tensor, str]:
    """The nodes whose gradients get equations, with a letter for those that lack a name.

    They are the sums inside activations, and whatever has a gradient that would otherwise be written out twice.
    """
    graph, below = chain.graph, descendants([target], chain.graph.nodes)
    nodes = [x for x in chain.nodes if x in below and x is not target]
    plain = {chain.root}  # their gradient is a number
    for x in reversed(nodes):
        if all(node in plain and (node.op in _LINEAR or _scales(node)) for node, _ in chain.readers[x]):
            plain.add(x)
    tops: dict[Tensor, Tensor] = {}  # the sum that a node is a term of, which has the same gradient
    for x in reversed(nodes):
        (reader, _), *others = chain.readers[x] or [(x, 0)]
        is_term = not others and reader.op is ops.add and reader.shape == x.shape and reader in tops
        tops[x] = tops[reader] if is_term else x
    lines = set()
    for x in nodes:
        made = chain.made(x)
        forks = len({y for y in made.inputs if y in below}) > 1 and x.op not in (ops.stack, ops.concatenate, put)
        forks = forks and [reader.op in _PRODUCTS for reader, _ in chain.readers[x]] != [True]  # Wᵀ·δ is short
        is_gate = x.op is ops.index and "slice" in repr(x.params["key"]) and len(chain.readers[x.inputs[0]]) > 1
        if forks or is_gate or x.op in _PRODUCTS:
            lines.add(graph.line(tops[x]))
    chosen = [x for x in chain.nodes if x.op and graph.line(x) in lines and x not in plain and x is not target]
    letters = (s for s in itertools.cycle("zsauvqr") if s not in {split_subscript(n)[0] for n in graph.given.values()})
    of_line: dict[Hashable, str] = defaultdict(lambda: next(letters, "z"))
    unnamed = [x for x in chosen if x not in graph.given]
    found = {x: "h" if x in graph.states else of_line[graph.line(x) if graph.step(x) else None] for x in unnamed}
    return dict.fromkeys(chosen, "z") | found


def _scales(node: Tensor) -> bool:
    return node.op in (ops.multiply, ops.divide) and any(isinstance(x, Constant) and not x.ndim for x in node.inputs)


class Equations:
    def __init__(self, chain: Chain, target: Tensor):
        graph = chain.graph
        self.chain, self.target, self.quoted = chain, target, {*chain.kept, *chain.letters} - {target, chain.root}
        self.algebra = Algebra(chain, target, [x for x in chain.variables if x in self.quoted or self._is_state(x)])
        self.index = "t" if any(graph.step(x) for x in self.quoted) else "l"
        self.is_folded = False  # whether some line stands for several
        self.indexing = Indexing(chain, self.index)
        self.defined: set[str] = set()
        self.family = ""  # the stem of the names whose gradients are called δ

    def _is_state(self, x: Tensor) -> bool:
        place = self.chain.graph.step(x) or self.chain.graph.layer(x)
        return place is not None and any(line.get(place.number) is x for line in place.repeat.states)

    def walk(self, passes: Callable[[Edge], bool] = lambda edge: True) -> tuple[dict[Tensor, Symbol], list[Symbol]]:
        """Each quoted gradient in terms of the next ones, and the terms of the target's."""
        algebra, root = self.algebra, self.chain.root
        known, rights = {root: self.chain.gradient(root)}, dict[Tensor, Symbol]()
        for x, edges in algebra.edges.items():
            terms = [self._term(edge, known[edge.node]) for edge in edges if passes(edge)]
            if x is self.target:
                return rights, terms
            if x is not root:
                known[x] = algebra.total(terms, x) if len(terms) <= LONGEST else constant(np.nan)
                if length(known[x]) > 2 * LONGEST or len(terms) > LONGEST:
                    raise Irregular
                if x in self.quoted:
                    rights[x], known[x] = known[x], self.chain.gradient(x)
        raise Irregular

    def _term(self, edge: Edge, g: Symbol) -> Symbol:
        """A buffer is usually filled once in each place, so the zeros that its rule puts in are never read."""
        is_buffer = edge.op is put and not edge.position and edge.input.op is put
        return g if is_buffer else self.algebra.term(edge, g)

    def blocks(self, brief: bool = False) -> list[Block]:
        """The target's equation, the equations that it needs, and what their names mean."""
        chain, lookback, holds = self.chain, self.chain.lookback, self.algebra.holds
        rights, terms = self.walk()
        heads = Counter(self.chain.stem(y) for term in terms for y in self.gradients(term)[:1])
        if heads and not any(name.startswith("δ") for name in chain.by_name):
            self.family = heads.most_common(1)[0][0]
        is_cut = bool(lookback and any(lookback.stopped(e.node, x) for x, es in self.algebra.edges.items() for e in es))
        if not self.algebra.holds_for_sum(terms):
            raise Irregular
        if not is_cut and not all(holds(right, x) for x, right in rights.items()):
            raise Irregular
        equations = {x: equation(chain.gradient(x), right) for x, right in rights.items()}
        body = self._truncated(rights) if is_cut else self._lines(equations)
        first = self._sum(terms, is_cut) + self._other_layers()
        shown = [x for right in (*terms, *rights.values(), *map(chain.symbol, rights)) for x in parts(right)]
        names = self._definitions(shown)
        if len(first + body + names) > MOST_LINES:
            raise Irregular
        if brief and self.is_folded and len(first + body + names + self.indexing.letters()) > SLIDE:
            body = body if is_cut else self._lines(equations, terse=True)
            return [sharing_lines(first + body + self._definitions(shown, terse=True) + self.indexing.letters())]
        return [first, body, names + self.indexing.letters()]

    def _truncated(self, rights: dict[Tensor, Symbol]) -> Block:
        """Each output's error has equations of its own: one where it starts, and one that takes it a step back."""
        chain, lookback = self.chain, self.chain.lookback
        assert lookback
        step_of, origins = lookback.step_of, lookback.parts

        def is_from_later(edge: Edge) -> bool:
            return all(s is not None and s > step_of[edge.input] for s in origins[edge.node])

        starts, _ = self.walk(lambda e: e.input not in step_of or not is_from_later(e))
        backs, _ = self.walk(lambda e: e.input not in step_of or set(origins[e.node]) != {None})
        cases: list[dict[Tensor, Symbol]] = [{}, {}, {}]
        for x in rights:
            began = sorted(s for s in origins[x] if s is not None)
            checks = [(rights, 0, None)] if not began else [(backs, 2, s) for s in began[1:]] + [(starts, 1, began[0])]
            for found, case, s in checks:
                if not self.algebra.holds(found[x], x, s):
                    raise Irregular
                cases[case][x] = equation(chain.gradient(x), found[x])
        both = {x: cases[1][x] for x in cases[2] if cases[1][x].form == cases[2][x].form}
        alike = {self.chain.stem(x) for x in both}
        start, back = ({x: e for x, e in found.items() if self.chain.stem(x) not in alike} for found in cases[1:])
        k, every = lookback.steps, {x: e for x, e in cases[1].items() if self.chain.stem(x) in alike}
        lines = self._lines(start, "t = τ") + self._lines(back, f"τ − {k} ≤ t < τ")
        lines += self._lines(every, f"τ − {k} ≤ t ≤ τ")
        return [*self._lines(cases[0]), Line(right=words("and, for the error that began at step τ,")), *lines]

    # From one equation for each step to one for all

    def gradients(self, formula: Symbol) -> list[Tensor]:
        return [self.chain.by_name[x.args[1]] for x in parts(formula) if x.head == "gradient"]

    def _families(self, found: Iterable[tuple[Tensor | None, Symbol]]) -> list[Family]:
        """Each formula comes with the node that gives it its step."""
        is_repeated = bool(self.index == "t" or self.chain.graph.layers) and len(self.quoted) >= FEWEST_STEPS
        cases: list[tuple[Hashable, Case]] = []
        for i, (x, formula) in enumerate(found):
            t = self.indexing.number(x) if x is not None and is_repeated else None
            cases.append((i if x is None or t is None else self.chain.stem(x), (t or 0, formula)))
        families = self.indexing.families(cases)
        if len(families) > MOST_LINES:
            raise Irregular
        self.is_folded |= any(family.steps for family in families)
        return families

    def _holds_at_the_end(self, family: Family, last: Family) -> bool:
        """Whether the last step's own equation is the general one, with 0 for the gradients of the step after it."""
        (t, before), (end, equation_at_end), number = family.cases[-1], last.cases[0], self.indexing.number

        def seen_from(step: int, x: Symbol) -> Hashable:
            node = self.chain.by_name.get(x.args[-1]) if x.head in ("name", "gradient") else None
            if node is None or (n := number(node)) is None:
                return x.form if x.head in ("name", "gradient", "constant") else (x.head, repr(x.kwargs))
            return x.head, self.chain.stem(node), n - step

        if not family.steps or last.steps or end != t + 1:
            return False
        right = without(before.args[1], lambda x: x.head == "gradient" and number(self.gradients(x)[0]) == end)
        expected = [seen_from(t, x) for x in parts([before.args[0], right])]
        return expected == [seen_from(end, x) for x in parts(list(equation_at_end.args))]

    # The lines

    def _with_deltas(self, formula: Symbol) -> Symbol:
        for x in list(parts(formula)):
            if x.head == "gradient":
                stem, number = split_subscript(x.args[1])
                if stem == self.family or x.args[1].rpartition("_")[0] == self.family != "":
                    ending = subscript(int(number)) if number else x.args[1].removeprefix(self.family)
                    formula = substituted(formula, x, Symbol("name", [f"δ{ending}"], x.value))
        return formula

    def _lines(self, equations: dict[Tensor, Symbol], when: str = "", terse: bool = False) -> Block:
        """If `terse`, the last step has no line of its own where the general one will do."""
        families, lines = self._families(equations.items()), []
        pairs = itertools.permutations(range(len(families)) if terse else (), 2)
        ends = {i: j for i, j in pairs if self._holds_at_the_end(families[i], families[j])}
        for i, family in enumerate(families):
            if when and not family.steps:
                raise Irregular
            note = words(f"for {when}") if when else self.indexing.span(family.steps)
            if i in ends:
                end = family.steps[-1] + 1
                note = self.indexing.span([*family.steps, end], f"; the gradients of step {end + 1} are 0")
            left, right = map(self._with_deltas, family.formula.args)
            left = left if left.head == "gradient" else equation(left, family.formula.args[0])
            lines += [] if i in ends.values() else [Line(left, "=", right, note)]
        return lines

    def _sum(self, terms: list[Symbol], is_cut: bool) -> Block:
        lines = []
        for family in self._families((next(iter(self.gradients(term)), None), term) for term in terms):
            line = self.indexing.summed(family._replace(formula=self._with_deltas(family.formula)))
            if is_cut and line.note is not None and (lookback := self.chain.lookback):
                note = words(line.note, f", with τ − {lookback.steps} ≤ t ≤ τ")
                line = line._replace(right=Symbol("series", ["τ", line.right]), note=note)
            lines.append(line)
        if not lines or len(lines) > LISTED:
            raise Irregular
        return [lines[0]._replace(left=self.chain.gradient(self.target), sign="="), *lines[1:]]

    def _other_layers(self) -> Block:
        """The target's equation for the weight that has its place in each layer."""
        chain, found = self.chain, {}
        ways = [[(edge.op, edge.position) for edge in link.path] for link in chain.into(self.target).values()]
        for z in filter(self.quoted.__contains__, chain.variables) if self.index == "l" and len(ways) == 1 else ():
            for link in chain.links(z):
                W = link.input
                if not W.op and len(chain.readers[W]) == 1 and [(e.op, e.position) for e in link.path] in ways:
                    right = self.algebra.rewriter.whole(link.trace(chain.gradient(z)))
                    if chain.stem(z) == self.family and W.requires_grad and self.algebra.holds(right, W):
                        found[z] = equation(Symbol("gradient", [chain.name(chain.root), chain.name(W)]), right)
        return [line for line in self._lines(found) if line.note is not None]

    def _definitions(self, shown: list[Symbol], terse: bool = False) -> Block:
        """The equations of the names that we made up. If `terse`, f = sigmoid(z) is enough to say what z is."""
        chain, found, waiting = self.chain, dict[Tensor, Symbol](), shown.copy()
        while waiting:
            x = chain.by_name.get(symbol.args[0]) if (symbol := waiting.pop()).head == "name" else None
            if x is not None and x.op and not chain.is_named(x) and x not in found:
                readers = [node for node, _ in chain.readers[x]]
                is_inside = len(readers) == 1 and chain.is_named(readers[0]) and len(chain.made(readers[0]).inputs) == 1
                y = readers[0] if terse and is_inside else x
                found[x] = equation(chain.symbol(y), self.algebra.definition(y))
                waiting += parts(found[x].args[1])
        self.defined = set(map(chain.name, found))
        lines = []
        for family in self._families(sorted(found.items(), key=lambda item: item[0].born)):
            left, right = family.formula.args
            lines.append(Line(left, "=", right, None if terse else self.indexing.span(family.steps)))
        return lines
