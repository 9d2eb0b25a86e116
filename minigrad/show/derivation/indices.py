"""Formulas that differ in nothing but their subscripts, written as one: t counts time, l layers and i examples."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core import Tensor
from ...functions import ops
from ...graph import split_subscript, subscript
from ..formula.lines import Block, Line, written
from ..formula.notation import LISTED, Text
from ..formula.symbols import Symbol, constant, listed, words
from .chain import Chain

_KINDS = 3  # of terms in a sum over examples, at most; and terms of one kind, at least
Case = tuple[int, Symbol]  # a step's number, and its formula


class Irregular(Exception):
    """The gradients have no short equations."""


class Family(NamedTuple):
    """One formula for all these cases."""

    formula: Symbol
    cases: list[Case]

    @property
    def steps(self) -> list[int]:
        return [t for t, _ in self.cases] if len(self.cases) > 1 else []


class Indexing:
    def __init__(self, chain: Chain, index: str):
        self.chain, self.index = chain, index
        self.starts: dict[str, Symbol] = {}  # h₀, where the graph has another name for it
        self.lettered: dict[str, dict[int, Symbol]] = {}  # what a letter of ours stands for at each step

    def number(self, x: Tensor) -> int | None:
        """The subscript of a node that a loop or a repeated layer made."""
        number = split_subscript(self.chain.name(x))[1]
        return int(number) if number and (self.index == "l" or self.chain.graph.step(x)) else None

    def families(self, found: Iterable[tuple[Hashable, Case]]) -> list[Family]:
        """Cases that come with the same key and look alike become one family. Each other case is one by itself."""
        alike: dict[Hashable, list[Case]] = defaultdict(list)
        for key, (t, formula) in found:
            alike[key, self.outline(formula)].append((t, formula))
        families = []
        for cases in alike.values():
            if len({t for t, _ in cases}) == len(cases):
                cases.sort(key=lambda case: case[0])
                families.append(Family(self.general(cases), cases))
            else:
                families += [Family(case[1], [case]) for case in cases]
        return families

    def summed(self, family: Family) -> Line:
        """The family as one term of a sum."""
        term = Symbol("series", [self.index, family.formula]) if family.steps else family.formula
        return Line(None, "+", term, self.span(family.steps))

    def outline(self, x: Any, is_key: bool = False) -> Hashable:
        """A formula with blanks for its names and numbers."""
        if type(x) in (list, tuple):
            return tuple(self.outline(part, is_key) for part in x)
        if not isinstance(x, Symbol):
            return "" if is_key and isinstance(x, int | np.integer) else repr(x)
        if x.head in ("name", "constant", "gradient"):
            is_told_by_name = x.head == "gradient" or (x.head == "name" and self.index == "i")
            node = self.chain.by_name.get(x.args[-1]) if is_told_by_name else None
            return "" if node is None or node.op is None else self.chain.stem(node)
        settings = tuple((key, self.outline(part, key == "key")) for key, part in x.kwargs.items() if key != "shape")
        return str(x.head), self.outline(x.args, "getitem" in str(x.head)), settings

    def general(self, cases: Sequence[tuple[int, Any]], letter: str = "k") -> Any:
        """The formula that gives each case when its step is put in for t."""
        first = cases[0][1]
        if len({Symbol("place", [x]).form for _, x in cases}) == 1:
            return first
        if type(first) in (list, tuple):
            return type(first)(self.general([(t, x[i]) for t, x in cases], letter) for i in range(len(first)))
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
            keys = {"key": self.general([(t, _key(x)) for t, x in cases], "w")} if "key" in first.kwargs else {}
            return replace(
                first, args=self.general([(t, x.args) for t, x in cases], letter), kwargs=first.kwargs | keys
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
        return self._with_index(stem, offset)

    def _with_index(self, stem: str, offset: int) -> str:
        index = f"{self.index}{offset:+}".replace("-", "−") if offset else self.index
        return f"{stem}_{{{index}}}" if stem and offset else f"{stem}_{index}" if stem else index

    def _lettered(self, cases: Sequence[Case], letter: str) -> str:
        """A letter for what differs from step to step in no pattern, as the words of a text do."""
        (t, last), offset = cases[-1], 0
        if last.dtype.kind == "f":
            letter = "x" if self.index != "l" else "W" if last.ndim > 1 else "b"
        if last.head == "name" and self.index != "i" and (links := self.chain.into(self.chain.by_name[last.args[0]])):
            offset = (self.number(next(iter(links.values())).output) or t) - t  # it belongs to the step that reads it
        taken, new = set(map(self.chain.stem, self.chain.variables)), {t + offset: x for t, x in cases}
        while letter in taken or any(new.get(t, x).form != x.form for t, x in self.lettered.get(letter, {}).items()):
            letter += "′"
        self.lettered[letter] = self.lettered.get(letter, {}) | new
        return self._with_index(letter, offset)

    def span(self, steps: list[int], ending: str = "") -> Symbol | None:
        runs = [[t for _, t in run] for _, run in itertools.groupby(enumerate(steps), lambda pair: pair[1] - pair[0])]
        said = (", ".join(map(str, run if len(run) < 4 else [run[0], "…", run[-1]])) for run in runs)
        return words("for ", Symbol("name", [self.index]), " = " + ", ".join(said), ending) if steps else None

    def letters(self) -> Block:
        lines = [Line(Symbol("name", [name]), "=", x) for name, x in self.starts.items()]
        for letter, by_step in self.lettered.items():
            items = [by_step[t] for t in sorted(by_step)]
            items = items if len(items) <= (3 if self.index == "l" else LISTED) else [*items[:2], words("…"), items[-1]]
            lines.append(
                Line(Symbol("name", [self._with_index(letter, 0)]), "=", listed(items), self.span(sorted(by_step)))
            )
        return lines


def sum_over_examples(chain: Chain, terms: list[Symbol]) -> Block:
    """The terms as Σ_i, and what its letters mean. Empty unless they are of a few kinds, and one kind repeats."""
    options = []
    for first in (1, 0):  # p₁ counts from 1, and X[0] from 0
        indexing = Indexing(chain, "i")
        counts = Counter(map(indexing.outline, terms))
        if len(counts) > _KINDS or max(counts.values(), default=0) < _KINDS:
            return []
        terms = sorted(terms, key=lambda x: counts[indexing.outline(x)] == 1)  # a penalty is no example
        families = indexing.families(("", case) for case in enumerate(terms, first))
        options.append([*map(indexing.summed, families), *indexing.letters()])
    return min(options, key=lambda lines: sum(len(row.right) for row in written([lines], Text())[0]))


def _key(x: Symbol) -> Any:
    """The place that a gradient goes back to, with its word if it has one."""
    key = x.kwargs["key"]
    return Symbol("constant", [], np.intp(key), labels=x.labels) if isinstance(key, int | np.integer) else key
