"""The lines of a derivation: as a chain of scalar factors, in matrix form, or for one entry of a tensor."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core import Tensor, Value
from ...functions import ops
from ..formula import spelling
from ..formula.entries import products
from ..formula.notation import LISTED, Binding, Text
from ..formula.symbols import Symbol, constant, number_in
from .chain import Chain, Link
from .remarks import remarks, step_label, use_labels

SHORT_SUM = 3  # terms on one line
LONGEST_CHAIN = 8  # factors on one line; a longer chain is cut, and its first part named


class Line(NamedTuple):
    """`left sign right`, lined up at the sign, and a note beside it. With no sign it is a line of prose."""

    left: str = ""
    sign: str = ""
    right: str = ""
    note: str = ""


Block = list[Line]


class Derivation:
    """What the three forms share: the stops between the target and the loss, and names for their gradients."""

    def __init__(self, chain: Chain, target: Tensor, notation: Text, numbers: bool):
        self.chain, self.target, self.write, self.numbers = chain, target, notation, numbers
        self.uses = chain.uses(target)
        self.between = [x for x in self.uses if x is not chain.root and x is not target]
        self.deltas: dict[Tensor, str] = {}

    def name_deltas(self, heads: list[Tensor]) -> None:
        """Call ∂L/∂z₂ δ₂, and likewise for every z, if z is what the terms start from."""
        names = {x: spelling.split_subscript(self.chain.name(x)) for x in self.between}
        stems = Counter(names[x][0] for x in heads if x in names and names[x][1])
        if len(heads) < 2 or not stems or any(self.chain.name(x).startswith("δ") for x in self.chain.stops):
            return
        ((family, _),) = stems.most_common(1)
        deltas = {x: f"δ{n}".translate(spelling.SUBSCRIPTS) for x, (stem, n) in names.items() if n and stem == family}
        if len(set(deltas.values())) == len(deltas):
            self.deltas = deltas

    def name(self, x: Tensor) -> str:
        return self.write.name(self.chain.name(x))

    def gradient(self, x: Tensor) -> Symbol:
        return self.chain.gradient(x, self.deltas.get(x))

    def heading(self, x: Tensor) -> str:
        partial = self.write.partial(self.name(self.chain.root), self.name(x))
        return f"{self.write.name(self.deltas[x])} = {partial}" if x in self.deltas else partial

    def prose(self, text: str) -> Line:
        return Line(right=self.write.words(text))

    def equation(self, x: Tensor) -> str:
        return f"{self.name(x)} = {self.write.formula(self.chain.formula(x))}"

    def sum_lines(self, terms: list[str], notes: list[str] | None = None) -> Block:
        """A short sum on one line; a long or annotated one, a term to a line."""
        minus, lines = self.write.minus, [Line("", "=", terms[0])]
        for term in terms[1:]:
            lines.append(Line("", minus, term.removeprefix(minus)) if term.startswith(minus) else Line("", "+", term))
        if notes:
            return [line._replace(note=note) for line, note in zip(lines, notes)]
        if len(lines) > SHORT_SUM:
            return lines
        return [Line("", "=", " ".join([terms[0], *(f"{line.sign} {line.right}" for line in lines[1:])]))]

    def joined(self, left: str, *stages: Block) -> Block:
        """`left = stage = stage ...`, without a stage that only repeats the one before."""
        lines = [line for stage, _ in itertools.groupby([[Line("", "=", left)], *stages]) for line in stage]
        return [lines[1]._replace(left=left), *lines[2:]]

    def appendix(self, where: str, blocks: list[Block]) -> list[Block]:
        """The gradients that the first block quotes, then the meaning of any names that we made up."""
        chain = self.chain
        blocks = [[self.prose(where), *blocks[0]], *blocks[1:]] if blocks else []
        quoted = {link.input for x in self.uses if x is not self.target for link in chain.links(x)}
        made_up = [x for x in chain.stops if x in quoted and not chain.is_named(x) and (x.op or self.numbers)]
        glossary = [Line(self.name(x), "=", self.write.formula(chain.formula(x))) for x in made_up]
        return [*blocks, [self.prose("with these names for unnamed values:"), *glossary]] if glossary else blocks


class ScalarForm(Derivation):
    """The partials, their formulas, the numbers."""

    def blocks(self) -> Iterator[Block]:
        self.name_deltas([self.sum_around(link.output) for link in self.uses[self.target]])
        self.shared = self.shared_stops()
        yield self.block(self.target)
        yield from self.appendix("where", [self.block(x) for x in self.between if x in self.shared])

    def sum_around(self, x: Tensor) -> Tensor:
        """The sum that x is a term of, which has the same gradient; or else x itself."""
        uses = self.uses[x]
        return uses[0].output if len(uses) == 1 and number_in(uses[0].derivative) == 1 else x

    def shared_stops(self) -> set[Tensor]:
        """Those whose gradient is a sum, or serves several chains. Each is derived once, and then quoted."""
        served = Counter(link.output for links in self.uses.values() for link in links)
        shared, lengths = set(self.deltas), {self.chain.root: 0}
        for x in self.between:
            lengths[x] = lengths[self.uses[x][0].output] + 1
            serves_several = served[x] > 1 and self.sum_around(x) not in shared
            if x in shared or len(self.uses[x]) > 1 or serves_several or lengths[x] == LONGEST_CHAIN:
                shared.add(x)
                lengths[x] = 0
        return shared

    def route(self, link: Link) -> list[Link]:
        """The links that lead down to this one, from the loss or from a shared stop."""
        links = [link]
        while links[0].output is not self.chain.root and links[0].output not in self.shared:
            links.insert(0, self.uses[links[0].output][0])
        return links

    def block(self, x: Tensor) -> Block:
        write, links = self.write, self.uses[x]
        partials, formulas, numbers = [], [], []
        for route in map(self.route, links):
            start = [] if route[0].output is self.chain.root else [self.gradient(route[0].output)]
            factors = start + [link.derivative for link in route]
            factors = [f for f in factors if number_in(f) != 1] or factors[:1]
            partials.append(write.dot.join([*map(write.formula, start), *(k.written_partial(write) for k in route)]))
            formulas.append(write.dot.join(self.factor(f, i, len(factors) * len(links)) for i, f in enumerate(factors)))
            numbers.append(write.dot.join(write.number(f.value) for f in factors))
        stages = [self.sum_lines(partials), self.sum_lines(formulas)]
        if not self.numbers:
            return self.joined(self.heading(x), *stages)
        if len(links) == 1 or x is not self.target or any(write.dot in product for product in numbers):
            stages.append(self.sum_lines(numbers))
        if len(links) > 1 and x is self.target:
            shares = [write.number(k.contribution) + write.words(f" ({use})") for k, use in use_labels(links).items()]
            stages.append(self.sum_lines(shares))
        block, total = self.joined(self.heading(x), *stages), write.number(self.chain.grads[x])
        if len(links) > SHORT_SUM:
            return [*block, Line("", "=", total)]
        last = block.pop()
        return [*block, last if last.right == total else last._replace(right=f"{last.right} = {total}")]

    def factor(self, f: Symbol, position: int, factors: int) -> str:
        return self.write.formula(f, Binding.SUM if factors == 1 else Binding.PRODUCT if position else Binding.SIGN)


class MatrixForm(Derivation):
    """One equation at a time, each with the equation that it comes from and its shapes."""

    def __init__(self, chain: Chain, target: Tensor, notation: Text, numbers: bool):
        super().__init__(chain, target, notation, numbers)
        self.name_deltas(list(dict.fromkeys(link.output for link in self.uses[target])))
        self.said: set[str] = set()

    def blocks(self) -> Iterator[Block]:
        yield self.first_block()
        yield from self.appendix("where, going back from the loss,", [self.block(x) for x in self.between])

    def first_block(self) -> Block:
        return self.block(self.target)

    def block(self, x: Tensor) -> Block:
        write, links = self.write, self.uses[x]
        terms, notes, in_steps = [], [], len(set(map(step_label, links))) > 1
        for link in links:
            term = link.trace(self.gradient(link.output))
            terms.append(write.formula(term, Binding.SUM if len(links) == 1 else Binding.SIGN))
            label = f"{step}; " if in_steps and (step := step_label(link)) else ""
            origin = write.words(", from ") + self.equation(link.output) if link.use < 2 else ""
            notes.append(write.words(label + _shapes(term)) + origin)
        block = self.joined(self.heading(x), self.sum_lines(terms, notes))
        if len(links) == 1 and (short := self.as_cross_entropy(links[0])):
            block.append(Line("", "=", short, write.words("output minus target, by the rule of cross_entropy")))
        if self.numbers:
            block.append(Line("", "=", self.values(self.chain.grads[x], x)))
        for kind, remark in remarks(links, write):
            if kind not in self.said:  # once is enough, however many steps repeat it
                self.said.add(kind)
                block += (Line(right=line) for line in remark)
        return block

    def as_cross_entropy(self, link: Link) -> str | None:
        """Back through −log softmax(z)[target] in one step, by cross_entropy's rule: output minus target."""
        output = link.output
        if output.op is ops.softmax and len(self.uses[output]) == 1:
            (above,) = self.uses[output]
            link = replace(link, output=above.output, path=above.path + link.path)
        if [edge.op for edge in link.path[-3:]] != [ops.log, ops.index, ops.softmax] or link.input.ndim != 1:
            return None
        key, rule = link.path[-2].node.params["key"], ops.cross_entropy.rule(0)
        if not rule or not isinstance(key, int | np.integer):
            return None
        g = replace(link, path=link.path[:-3]).trace(self.gradient(link.output))
        z, target = self.chain.symbol(link.input), constant(np.intp(key % link.input.size))
        target.labels = z.labels
        written = self.write.formula(rule(-g, None, z, target))
        named = output is link.path[-1].node  # the softmax has a name of its own
        return written.replace(self.write.formula(self.chain.formula(output)), self.name(output)) if named else written

    def values(self, grad: Value, x: Tensor) -> str:
        """A small gradient in full; of a large one, its norm and its largest entries."""
        write = self.write
        if grad.ndim <= 2 and max(grad.shape, default=0) <= LISTED and grad.size <= 2 * LISTED:
            return write.literal(grad)
        flat = grad.ravel()
        touched = np.flatnonzero(flat)
        if not len(touched):
            return write.words(f"{spelling.shape(grad.shape)} zeros")
        largest = touched[np.argpartition(-np.abs(flat[touched]), min(3, len(touched)) - 1)[:3]]
        entries = []
        for i in sorted(largest, key=lambda i: -abs(flat[i])):
            place = write.square.format(write.key(np.unravel_index(i, grad.shape), x.labels))
            entries.append(write.number(flat[i]) + write.words(" at ") + place)
        if len(touched) <= len(entries):
            return ", ".join(entries) + write.words(", and 0 elsewhere")
        norm = write.words(f"{spelling.shape(grad.shape)} values of norm ") + write.number(np.linalg.norm(flat))
        return norm + write.words("; the largest: ") + ", ".join(entries)


def _shapes(term: Symbol) -> str:
    if term.head is np.outer:
        return f"({term.shape[0]}×1) · (1×{term.shape[1]}) → {spelling.shape(term.shape)}"
    if term.head is np.matmul:
        return "({}) · ({}) → {}".format(*(spelling.shape(x.shape) for x in (*term.args, term)))
    return f"shape {spelling.shape(term.shape)}" if term.shape else "scalar"


class EntryForm(MatrixForm):
    """One entry of a tensor's gradient, opened into the products that add up to it."""

    def __init__(self, chain: Chain, target: Tensor, notation: Text, numbers: bool, index: tuple[int, ...]):
        super().__init__(chain, target, notation, numbers)
        self.index = index

    def products(self) -> Iterator[tuple[Link, Symbol]]:
        for link in self.uses[self.target]:
            yield from ((link, p) for p in products(link.trace(self.gradient(link.output)), self.index))

    def first_block(self) -> Block:
        write, found = self.write, list(self.products())
        left = write.entry(self.chain.gradient(self.target), self.index)
        if not found:
            return [Line(left, "=", "0", write.words("this entry was never read"))]
        shown = sorted(sorted(range(len(found)), key=lambda i: -abs(found[i][1].value))[: 2 * LISTED])
        within = Binding.SUM if len(found) == 1 else Binding.SIGN
        terms = [write.formula(found[i][1], within) for i in shown]
        numbers = [write.dot.join(map(write.number, _factor_values(found[i][1]))) for i in shown]
        labels = use_labels(self.uses[self.target])
        notes = [write.words(labels[found[i][0]]) for i in shown]
        if rest := len(found) - len(shown):
            terms.append(write.words(f"{rest} smaller products"))
            numbers.append(write.number(sum(p.value for _, p in found) - sum(found[i][1].value for i in shown)))
            notes.append("")
        stages = [self.sum_lines(terms, notes if len(labels) > 1 else None)]
        if self.numbers:
            stages += map(self.sum_lines, (numbers, [write.number(self.chain.grads[self.target][self.index])]))
        return self.joined(left, *stages)


def _factor_values(x: Symbol) -> list[Value]:
    return [v for factor in x.args for v in _factor_values(factor)] if x.head is np.multiply else [x.value]
