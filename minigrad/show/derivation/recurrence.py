"""The δ equations: a few gradients, each in terms of the next. What repeats is written once, with t or l.

Equations are put together for each step by itself, and tried against the engine. Only then are those that differ in
nothing but their subscripts written as one, so the general equation says no more than the particular ones did.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...capture.translation import put
from ...core import Constant, Tensor, descendants
from ...functions import ops
from ...graph import split_subscript, subscript
from ..formula.algebra import length
from ..formula.lines import Block, Line
from ..formula.notation import LISTED
from ..formula.symbols import Symbol, constant, equation, listed, parts, substituted, words
from .chain import Chain
from .formulas import FEWEST_STEPS, LONGEST, Algebra
from .gradients import Edge

MOST_LINES = 30
_LINEAR = (ops.add, ops.subtract, ops.negative, ops.sum, ops.mean, ops.stack)
_PRODUCTS = (ops.matmul, ops.linear)
Case = tuple[int, Symbol]  # a step's number, and its formula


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
    states = {x for loop in graph.loops for line in loop.states for x in line.values()}
    letters = (s for s in itertools.cycle("zsauvqr") if s not in {split_subscript(n)[0] for n in graph.given.values()})
    of_line: dict[Hashable, str] = defaultdict(lambda: next(letters, "z"))
    unnamed = [x for x in chosen if x not in graph.given]
    found = {x: "h" if x in states else of_line[graph.line(x) if graph.step(x) else None] for x in unnamed}
    return dict.fromkeys(chosen, "z") | found


def _scales(node: Tensor) -> bool:
    return node.op in (ops.multiply, ops.divide) and any(isinstance(x, Constant) and not x.ndim for x in node.inputs)


class Irregular(Exception):
    """The gradients have no short equations."""


class Equations:
    def __init__(self, chain: Chain, target: Tensor):
        graph = chain.graph
        self.chain, self.target, self.quoted = chain, target, {*chain.kept, *chain.letters} - {target, chain.root}
        self.algebra = Algebra(chain, target, [x for x in chain.variables if x in self.quoted or self._is_state(x)])
        self.index = "t" if any(graph.step(x) for x in self.quoted) else "l"
        self.is_folded = False  # whether some line stands for several
        self.starts: dict[str, Symbol] = {}  # h₀, where the graph has another name for it
        self.lettered: dict[str, dict[int, Symbol]] = {}  # what a letter of ours stands for at each step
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

    def blocks(self) -> list[Block]:
        """The target's equation, the equations that it needs, and what their names mean."""
        chain, lookback, holds = self.chain, self.chain.lookback, self.algebra.holds
        rights, terms = self.walk()
        heads = Counter(self.stem(y) for term in terms for y in self.gradients(term)[:1])
        if heads and not any(name.startswith("δ") for name in chain.by_name):
            self.family = heads.most_common(1)[0][0]
        is_cut = bool(lookback and any(lookback.stopped(e.node, x) for x, es in self.algebra.edges.items() for e in es))
        if not holds(Symbol(lambda *terms: sum(terms), terms, self.target.data), self.target):
            raise Irregular
        if is_cut:
            body = self._truncated(rights)
        elif all(holds(right, x) for x, right in rights.items()):
            body = self._lines({x: equation(chain.gradient(x), right) for x, right in rights.items()})
        else:
            raise Irregular
        first = self._sum(terms, is_cut) + self._other_layers()
        shown = [x for right in (*terms, *rights.values(), *map(chain.symbol, rights)) for x in parts(right)]
        names = self._definitions(shown)
        if len(first + body + names) > MOST_LINES:
            raise Irregular
        return [first, body, names + self._letters()]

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
        alike = {self.stem(x) for x in both}
        start, back = ({x: e for x, e in found.items() if self.stem(x) not in alike} for found in cases[1:])
        k, every = lookback.steps, {x: e for x, e in cases[1].items() if self.stem(x) in alike}
        lines = self._lines(start, "t = τ") + self._lines(back, f"τ − {k} ≤ t < τ")
        lines += self._lines(every, f"τ − {k} ≤ t ≤ τ")
        return [*self._lines(cases[0]), Line(right=words("and, for the error that began at step τ,")), *lines]

    # From one equation for each step to one for all

    def stem(self, x: Tensor) -> str:
        return split_subscript(self.chain.name(x))[0]

    def number(self, x: Tensor) -> int | None:
        """The subscript of a node that a loop or a repeated layer made."""
        number = split_subscript(self.chain.name(x))[1]
        return int(number) if number and (self.index == "l" or self.chain.graph.step(x)) else None

    def gradients(self, formula: Symbol) -> list[Tensor]:
        return [self.chain.by_name[x.args[1]] for x in parts(formula) if x.head == "gradient"]

    def _classes(self, found: Sequence[tuple[Tensor | None, Symbol]]) -> list[tuple[list[int], Symbol]]:
        """Formulas that are alike as one, with the steps that it holds for; and the others as they are."""
        alike: dict[Hashable, list[Case]] = defaultdict(list)
        for i, (x, formula) in enumerate(found):
            number = None if x is None else self.number(x)
            alike[i if x is None or number is None else (self.stem(x), self._shape(formula))].append(
                (number or 0, formula)
            )
        is_repeated = bool(self.chain.graph.layers or self.index == "t") and len(self.quoted) >= FEWEST_STEPS
        classes: list[tuple[list[int], Symbol]] = []
        for cases in alike.values():
            steps = [t for t, _ in cases]
            if is_repeated and len(set(steps)) == len(steps) > 1:
                self.is_folded = True
                classes.append((sorted(steps), self._general(sorted(cases, key=lambda case: case[0]))))
            else:
                classes += [([], formula) for _, formula in cases]
        if len(classes) > MOST_LINES:
            raise Irregular
        return classes

    def _shape(self, x: Any, is_key: bool = False) -> Hashable:
        """A formula with blanks for its names and numbers."""
        if type(x) in (list, tuple):
            return tuple(self._shape(part, is_key) for part in x)
        if not isinstance(x, Symbol):
            return "" if is_key and isinstance(x, int | np.integer) else repr(x)
        if x.head in ("name", "constant", "gradient"):
            node = self.chain.by_name[x.args[1]] if x.head == "gradient" else None
            return "" if node is None or node.op is None else self.stem(node)
        settings = tuple((key, self._shape(part, key == "key")) for key, part in x.kwargs.items() if key != "shape")
        return str(x.head), self._shape(x.args, "getitem" in str(x.head)), settings

    def _general(self, cases: Sequence[tuple[int, Any]], letter: str = "k") -> Any:
        """The formula that gives each case when its step is put in for t."""
        first = cases[0][1]
        if len({Symbol("place", [x]).form for _, x in cases}) == 1:
            return first
        if type(first) in (list, tuple):
            return type(first)(self._general([(t, x[i]) for t, x in cases], letter) for i in range(len(first)))
        if isinstance(first, Symbol) and first.head == "gradient":
            name = self._pattern([(t, Symbol("name", x.args[1:])) for t, x in cases])
            nodes = [(t, self.chain.by_name[x.args[1]]) for t, x in cases]
            if name is None and nodes[0][1].op:
                raise Irregular
            return replace(
                first, args=[first.args[0], name or self._lettered([(t, self.chain.symbol(x)) for t, x in nodes], "")]
            )
        if isinstance(first, Symbol) and first.head not in ("name", "constant"):
            letter = "y" if first.head in (ops.one_hot, ops.cross_entropy) else "k"
            keys = {"key": self._general([(t, _key(x)) for t, x in cases], "w")} if "key" in first.kwargs else {}
            return replace(
                first, args=self._general([(t, x.args) for t, x in cases], letter), kwargs=first.kwargs | keys
            )
        leaves = [(t, constant(x)) for t, x in cases]
        return Symbol("name", [self._pattern(leaves) or self._lettered(leaves, letter)], leaves[0][1].value)

    def _pattern(self, cases: Sequence[Case]) -> str | None:
        """h_{t−1} for h₀, h₁, h₂ at the steps 1, 2, 3. The first may have another name, such as X for H₀."""
        found = []
        for t, x in cases:
            stem, number = split_subscript(x.args[0]) if x.args else ("", "")
            if x.head == "constant" and not x.ndim and x.dtype.kind in "iu" and not x.labels:
                number = str(x.value)
            found.append((stem, int(number) - t) if number else None)
        if (
            (last := found[-1]) is None
            or set(found[1:]) != {last}
            or (found[0] != last and (len(found) < 3 or not last[0]))
        ):
            return None
        stem, offset = last
        if found[0] != last:
            name = stem + (subscript(n) if (n := cases[0][0] + offset) >= 0 else f"_{{−{-n}}}")
            if name in self.chain.by_name:
                return None
            self.starts[name] = cases[0][1]
        return self._indexed(stem, offset)

    def _indexed(self, stem: str, offset: int) -> str:
        index = f"{self.index}{offset:+}".replace("-", "−") if offset else self.index
        return f"{stem}_{{{index}}}" if stem and offset else f"{stem}_{index}" if stem else index

    def _lettered(self, cases: Sequence[Case], letter: str) -> str:
        """A letter for what differs from step to step in no pattern, as the words of a text do."""
        (t, last), offset = cases[-1], 0
        if last.dtype.kind == "f":
            letter = "x" if self.index == "t" else "W" if last.ndim > 1 else "b"
        if last.head == "name" and (links := self.chain.into(self.chain.by_name[last.args[0]])):
            offset = (self.number(next(iter(links.values())).output) or t) - t  # it belongs to the step that reads it
        taken, new = set(map(self.stem, self.chain.variables)), {t + offset: x for t, x in cases}
        while letter in taken or any(new.get(t, x).form != x.form for t, x in self.lettered.get(letter, {}).items()):
            letter += "′"
        self.lettered[letter] = self.lettered.get(letter, {}) | new
        return self._indexed(letter, offset)

    def _range(self, steps: list[int]) -> Symbol | None:
        runs = [[t for _, t in run] for _, run in itertools.groupby(enumerate(steps), lambda pair: pair[1] - pair[0])]
        said = (", ".join(map(str, run if len(run) < 4 else [run[0], "…", run[-1]])) for run in runs)
        return words("for ", Symbol("name", [self.index]), " = " + ", ".join(said)) if steps else None

    # The lines

    def _with_deltas(self, formula: Symbol) -> Symbol:
        for x in list(parts(formula)):
            if x.head == "gradient":
                stem, number = split_subscript(x.args[1])
                if stem == self.family or x.args[1].rpartition("_")[0] == self.family != "":
                    ending = subscript(int(number)) if number else x.args[1].removeprefix(self.family)
                    formula = substituted(formula, x, Symbol("name", [f"δ{ending}"], x.value))
        return formula

    def _lines(self, equations: dict[Tensor, Symbol], when: str = "") -> Block:
        lines = []
        for steps, found in self._classes(list(equations.items())):
            if when and not steps:
                raise Irregular
            left, right = map(self._with_deltas, found.args)
            left = left if left is found.args[0] or left.head == "gradient" else equation(left, found.args[0])
            lines.append(Line(left, "=", right, words(f"for {when}") if when else self._range(steps)))
        return lines

    def _sum(self, terms: list[Symbol], is_cut: bool) -> Block:
        lines = []
        for steps, term in self._classes([(next(iter(self.gradients(term)), None), term) for term in terms]):
            term, note = self._with_deltas(term), self._range(steps)
            term = Symbol("series", [self.index, term]) if steps else term
            if is_cut and note is not None and (lookback := self.chain.lookback):
                term, note = Symbol("series", ["τ", term]), words(note, f", with τ − {lookback.steps} ≤ t ≤ τ")
            lines.append(Line(None, "+", term, note))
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
                    if self.stem(z) == self.family and W.requires_grad and self.algebra.holds(right, W):
                        found[z] = equation(Symbol("gradient", [chain.name(chain.root), chain.name(W)]), right)
        return [line for line in self._lines(found) if line.note is not None]

    def _letters(self) -> Block:
        lines = [Line(Symbol("name", [name]), "=", x) for name, x in self.starts.items()]
        for letter, by_step in self.lettered.items():
            items = [by_step[t] for t in sorted(by_step)]
            items = items if len(items) <= (LISTED if self.index == "t" else 3) else [*items[:2], words("…"), items[-1]]
            lines.append(
                Line(Symbol("name", [self._indexed(letter, 0)]), "=", listed(items), self._range(sorted(by_step)))
            )
        return lines

    def _definitions(self, shown: list[Symbol]) -> Block:
        """The equations of the names that we made up."""
        chain, found = self.chain, dict[Tensor, Symbol]()
        while shown:
            x = chain.by_name.get(symbol.args[0]) if (symbol := shown.pop()).head == "name" else None
            if x is not None and x.op and not chain.is_named(x) and x not in found:
                found[x] = equation(chain.symbol(x), self.algebra.definition(x))
                shown += parts(found[x].args[1])
        self.defined = set(map(chain.name, found))
        classes = self._classes(sorted(found.items(), key=lambda item: item[0].born))
        return [Line(e.args[0], "=", e.args[1], self._range(steps)) for steps, e in classes]


def _key(x: Symbol) -> Any:
    """The place that a gradient goes back to, with its word if it has one."""
    key = x.kwargs["key"]
    return Symbol("constant", [], np.intp(key), labels=x.labels) if isinstance(key, int | np.integer) else key
