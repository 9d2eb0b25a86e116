"""The lines of a derivation: as a chain of scalar factors, in matrix form, or for one entry of a tensor."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ...conditions import branches_of
from ...core import GraphError, Tensor, Value
from ...functions import ops
from ...graph import split_subscript, subscript
from ..formula.entries import products
from ..formula.lines import SHORT_SUM, Block, Line, sum_lines, with_stages, written
from ..formula.notation import LISTED, Text, is_small
from ..formula.spelling import shape
from ..formula.symbols import Labels, Symbol, constant, equation, listed, number_in, words
from .alike import Forms, once_each, with_whole_sums
from .chain import Chain, Link
from .formulas import Algebra
from .glossary import definitions, likewise, under
from .gradients import norm
from .remarks import remarks, step_label, use_labels

LONGEST_CHAIN = 8  # factors on one line; a longer chain is cut, and its first part named
LARGEST = 3  # terms that are written out, of many alike


def derive(
    chain: Chain,
    wrt: Tensor,
    index: tuple[int, ...] | None = None,
    numbers: bool = True,
    full: bool = False,
    opening: Block | None = None,
) -> list[Block]:
    """∂L/∂wrt step by step, in the form that suits it. The gradients and names that it quotes follow it."""
    chain.check_fresh()
    uses = with_whole_sums(chain, chain.uses(wrt))
    if wrt is chain.root:
        return [[Line(Symbol("gradient", [chain.name(wrt)] * 2), "=", constant(1))]]
    form = EntryForm if index else MatrixForm if any(x.shape for x in uses) else ScalarForm
    return form(chain, uses, index or (), numbers, full).blocks(opening or [])


class Terms(NamedTuple):
    """The terms of one gradient."""

    shown: list[Link]
    rests: dict[Link, list[Link]]  # of each form that has many: its largest term, and those that are not shown
    largest_first: list[Link]  # the shown ones again


class Derivation:
    """What the three forms share: which gradients and terms to show, and what to call them."""

    where = "where, going back from the loss,"

    def __init__(self, chain: Chain, uses: dict[Tensor, list[Link]], index: tuple[int, ...], numbers: bool, full: bool):
        self.chain, self.uses, self.index, self.numbers, self.full = chain, uses, index, numbers, full
        self.target = next(reversed(uses))
        self.between = [x for x in uses if x is not chain.root and x is not self.target]
        self.forms = Forms(chain)
        self.terms = cache(self._terms)
        self.deltas = self._deltas()
        self.said: set[str] = set()  # the kinds of remark made so far

    # What each form decides

    def heads(self) -> list[Tensor]:
        """The variables whose gradients the target's terms start from."""
        return list(dict.fromkeys(link.output for link in self.uses[self.target]))

    def route(self, link: Link) -> list[Link]:
        """The links that one term is written with, from the gradient that it quotes down to this one."""
        return [link]

    def block(self, x: Tensor) -> Block:
        raise NotImplementedError

    def first_block(self) -> Block:
        return self.block(self.target)

    # The whole

    def blocks(self, opening: Block) -> list[Block]:
        """The `opening` states the result. It is left out if the first step says the same."""
        first = self.first_block()
        first += truncation(self.chain)
        derived = {self.route(link)[0].output for links in self.uses.values() for link in links} & set(self.between)
        starts = self.quoted(self.target) + self.needed(self.target)
        shown = once_each(starts, derived, self.form, self.quoted, self.needed)
        quoted = {x for y in (self.target, *shown) for x in self.quoted(y)}
        later = []
        for x in filter(shown.__contains__, self.between):
            met = [self.heading(y) for y in sorted(shown[x], key=lambda y: -y.born) if y in quoted]
            later.append(self.block(x) + likewise("The same steps give ", met, len(shown[x])))
        blocks = [first, *under(self.where, later)]
        said, said_first = (written([block[:2]], Text(full=True))[0] for block in (opening, first))
        is_sum = len(said_first) > 1 and said_first[1].sign in ("+", "−")
        if said and (is_sum or len(said) > 1 or said[0].note or said[0].right != said_first[0].right.split(" = ")[0]):
            blocks = [opening, *under("Step by step:", blocks)]
        return blocks + definitions(self.chain, blocks, self.numbers, self.full)

    def form(self, x: Tensor) -> Hashable:
        """The same for gradients that are derived by the same steps."""
        terms = (tuple(map(self.forms.link, self.route(link))) for link in self.uses[x])
        return x if self.full else (self.forms.stem(x), frozenset(terms))

    def quoted(self, x: Tensor) -> list[Tensor]:
        """The variables whose gradients the shown terms of x start from. Those of all its terms are `needed`."""
        return [self.route(link)[0].output for link in self.terms(x).largest_first]

    def needed(self, x: Tensor) -> list[Tensor]:
        return [self.route(link)[0].output for link in self.uses[x]]

    def _terms(self, x: Tensor) -> Terms:
        links, alike = self.uses[x], defaultdict(list)
        if len(links) == 1 or self.full:
            return Terms(links, {}, links)
        ranked = sorted(links, key=lambda link: -np.nan_to_num(norm(link.contribution), nan=np.inf))
        for link in ranked:
            alike[self.forms.link(link)].append(link)
        rests = {group[0]: group[LARGEST:] for group in alike.values() if len(group) > LISTED}
        hidden = {link for rest in rests.values() for link in rest}
        return Terms([link for link in links if link not in hidden], rests, [k for k in ranked if k not in hidden])

    # The parts of one block

    def _deltas(self) -> dict[Tensor, str]:
        """Call ∂L/∂z₂ δ₂, and likewise for every z, if z is what the terms start from."""
        heads = self.heads()
        names = {x: split_subscript(self.chain.name(x)) for x in self.between if self.chain.is_named(x)}
        stems = Counter(names[x][0] for x in heads if x in names and names[x][1])
        if len(heads) < 2 or not stems or any(name.startswith("δ") for name in self.chain.by_name):
            return {}
        ((family, _),) = stems.most_common(1)
        deltas = {x: "δ" + subscript(int(n)) for x, (stem, n) in names.items() if n and stem == family}
        return deltas if len(set(deltas.values())) == len(deltas) else {}

    def gradient(self, x: Tensor) -> Symbol:
        if x in self.chain.names:
            return self.chain.gradient(x, self.deltas.get(x))
        (link,) = self.chain.into(x).values()
        return link.trace(self.gradient(link.output))

    def heading(self, x: Tensor) -> Symbol:
        return equation(self.gradient(x), self.chain.gradient(x)) if x in self.deltas else self.gradient(x)

    def left_out(self, x: Tensor) -> list[tuple[Symbol, Value]]:
        """The terms that stand for many, and for what truncation drops at this state; each with its value."""
        terms, rests = [], self.terms(x).rests
        for largest, rest in rests.items():
            place = words(self.chain.symbol(largest.output), f", use {largest.use}" if largest.use else "")
            which = words("like that in ", place) if len(rests) > 1 else "of the same form"
            terms.append((words(f"{len(rest):,} smaller terms ", which), sum(link.contribution for link in rest)))
        if lookback := self.chain.lookback:
            for last in (link.path[-1] for link in self.uses[x]):
                for state, g in lookback.stopped(last.node, x):
                    part = words("(the part that began at ", self.chain.symbol(state), ", and goes no further)")
                    terms.append((Symbol(np.negative, [part]), -last.pull(g)))
        return terms

    @cached_property
    def algebra(self) -> Algebra:
        return Algebra(self.chain, self.target)

    def as_in_a_textbook(self, x: Tensor) -> Block:
        found = self.algebra.at_scores(x) if x in self.chain.scores else None
        return [] if found is None else [found]


class ScalarForm(Derivation):
    """The partials, their formulas, the numbers."""

    where = "where"

    @cached_property
    def shared(self) -> set[Tensor]:
        """A gradient that is a sum, or serves several chains, is derived once and then quoted."""
        served = Counter(link.output for links in self.uses.values() for link in links)
        shared, lengths = set(self.deltas), {self.chain.root: 0}
        for x in self.between:
            lengths[x] = lengths[self.uses[x][0].output] + 1
            serves_several = served[x] > 1 and self.sum_around(x) not in shared
            is_score = x in self.chain.scores
            if x in shared or len(self.uses[x]) > 1 or serves_several or is_score or lengths[x] == LONGEST_CHAIN:
                shared.add(x)
                lengths[x] = 0
        return shared

    def heads(self) -> list[Tensor]:
        return [self.sum_around(link.output) for link in self.uses[self.target]]

    def sum_around(self, x: Tensor) -> Tensor:
        """The sum that x is a term of, which has the same gradient; or else x itself."""
        uses = self.uses[x]
        return uses[0].output if len(uses) == 1 and all(edge.op is ops.add for edge in uses[0].path) else x

    def route(self, link: Link) -> list[Link]:
        links = [link]
        while links[0].output is not self.chain.root and links[0].output not in self.shared:
            links.insert(0, self.uses[links[0].output][0])
        return links

    def block(self, x: Tensor) -> Block:
        links, left_out = self.terms(x).shown, self.left_out(x)
        partials, formulas, numbers = [], [], []
        for route in map(self.route, links):
            start = [] if route[0].output is self.chain.root else [self.gradient(route[0].output)]
            factors = start + [link.derivative for link in route]
            factors = [f for f in factors if number_in(f) != 1] or factors[:1]
            partials.append(Symbol("factors", [*start, *(link.factor for link in route)]))
            formulas.append(Symbol("factors", factors))
            numbers.append(Symbol("factors", [constant(f.value) for f in factors]))
        others, values = [term for term, _ in left_out], [constant(value) for _, value in left_out]
        textbook = self.as_in_a_textbook(x)
        stages = [sum_lines(partials + others), sum_lines(formulas + others), textbook]
        if not self.numbers:
            return with_stages(self.heading(x), stages)
        labels = use_labels(self.uses[x]) if x is self.target and len(links) > 1 else {}
        by_use = [words(constant(link.contribution), f" ({labels[link]})") for link in links if labels]
        if len(partials + others) > SHORT_SUM:  # a term to a line, which has room for its value
            notes = [use if len(n.args) > 1 else words(f"({labels[k]})") for use, n, k in zip(by_use, numbers, links)]
            stages.append(sum_lines(numbers + values, notes + [words()] * len(values) if notes else None))
        elif not textbook:
            if not by_use or any(len(product.args) > 1 for product in numbers):
                stages.append(sum_lines(numbers + values))
            if by_use:
                stages.append(sum_lines(by_use + values))
        return with_stages(self.heading(x), stages, constant(self.chain.grads[x]))


class MatrixForm(Derivation):
    """One equation at a time, each with the equation that it comes from and its shapes."""

    def block(self, x: Tensor) -> Block:
        chain, links, left_out = self.chain, self.terms(x).shown, self.left_out(x)
        in_steps, sized = len(set(map(step_label, self.uses[x]))) > 1, self.numbers and len(self.uses[x]) > 1
        terms, notes = [link.trace(self.gradient(link.output)) for link in links], []
        copies = Counter((link.output, term.form) for link, term in zip(links, terms))
        if len(copies) < len(links) == len(self.uses[x]):  # w · w gives 2·w
            once = {(link.output, term.form): (link, term) for link, term in zip(links[::-1], terms[::-1])}
            links, terms = [once[key][0] for key in copies], [n * once[key][1] for key, n in copies.items()]
            sized = False
        for link, term in zip(links, terms):
            step = f"{step_label(link)}; " if in_steps and step_label(link) else ""
            size = words(_measured(link.contribution), "; ") if sized else ""
            origin = equation(chain.symbol(link.output), chain.formula(link.output))
            notes.append(words(step, size, _shapes(term), words(", from ", origin) if link.use < 2 else ""))
        notes += [_measured(value) if self.numbers else words() for _, value in left_out]
        stages = [sum_lines(terms + [term for term, _ in left_out], notes), self.as_in_a_textbook(x)]
        if self.numbers:
            stages.append([Line(None, "=", described(chain.grads[x], x.labels))])
        block = with_stages(self.heading(x), stages)
        for kind, remark in remarks(links, self.uses[x]):
            if kind not in self.said:  # once is enough, however many steps repeat it
                self.said.add(kind)
                block.append(Line(right=remark))
        return block


class EntryForm(MatrixForm):
    """One entry of a tensor's gradient, opened into the products that add up to it."""

    starts: list[Tensor]  # the variables whose gradients the first block quotes

    def first_block(self) -> Block:
        terms_of_uses = ((link, link.trace(self.gradient(link.output))) for link in self.uses[self.target])
        found = [(link, product) for link, term in terms_of_uses for product in products(term, self.index)]
        left = self.chain.gradient(self.target)[self.index]
        self.starts = []
        if not found:
            return [Line(left, "=", constant(0), words("this entry was never read"))]
        ranked = sorted(range(len(found)), key=lambda i: -abs(found[i][1].value))
        ranked = ranked if self.full or len(found) <= 2 * LISTED else ranked[:LISTED]
        self.starts = [found[i][0].output for i in ranked]
        labels = use_labels(self.uses[self.target])
        terms = [found[i][1] for i in sorted(ranked)]
        notes = [words(labels[found[i][0]]) for i in sorted(ranked)]
        numbers = [Symbol("factors", [constant(f.value) for f in _factors(term)]) for term in terms]
        if rest := len(found) - len(terms):
            numbers.append(constant(sum(p.value for _, p in found) - sum(term.value for term in terms)))
            terms.append(words(f"{rest:,} smaller products"))
            notes.append(words())
        stages = [sum_lines(terms, notes if len(labels) > 1 else None), sum_lines(numbers)]
        return with_stages(left, stages, constant(left.value)) if self.numbers else with_stages(left, stages[:1])

    def quoted(self, x: Tensor) -> list[Tensor]:
        return self.starts if x is self.target else super().quoted(x)


def _measured(x: Value) -> Symbol:
    return words("norm ", constant(norm(x))) if np.ndim(x) else words("value ", constant(x))


def truncation(chain: Chain) -> Block:
    steps = chain.lookback and f"{chain.lookback.steps} step{'s' * (chain.lookback.steps != 1)}"
    return [Line(right=words(f"These gradients are truncated: each error goes back at most {steps}."))] if steps else []


def branching(chain: Chain) -> list[Block]:
    """Of `max(0, z)` or an `if`, the graph has only the side that Python took, so the formulas do too."""
    try:
        has_branches = bool(branches_of(chain.root))
    except GraphError:  # too many to tell
        has_branches = True
    remark = "Python made a choice by comparing values. All this holds only where it would choose the same way."
    return [[Line(right=words(remark))]] if has_branches else []


def by_use(chain: Chain, x: Tensor) -> Block:
    """The gradient's value, and how much each use adds to it: all of a few, or the largest of many."""
    links = [link for link in chain.into(x).values() if link.flows]
    labels, sizes = use_labels(links), {link: norm(link.contribution) for link in links}
    largest = set(sorted(links, key=lambda link: -sizes[link])[: LARGEST if len(links) > LISTED else None])
    uses = [words(_measured(link.contribution), f" ({labels[link]})") for link in links if link in largest]
    uses += [words(f"and {len(links) - len(uses):,} smaller terms")] * (len(links) > len(uses))
    value = Line(chain.gradient(x), "=", described(chain.grads[x], x.labels))
    return [value, Line(right=words("Its terms: ", listed(uses), "."))] if len(links) > 1 else [value]


def described(grad: Value, labels: Labels = None) -> Symbol:
    """A small gradient in full; of a large one, its norm and its largest entries."""
    if grad.ndim <= 2 and is_small(grad):
        return constant(grad)
    flat = grad.ravel()
    touched = np.flatnonzero(flat)
    if not len(touched):
        return words(f"{shape(grad.shape)} zeros")
    unsorted = touched[np.argpartition(-np.abs(flat[touched]), min(LARGEST, len(touched)) - 1)[:LARGEST]]
    largest = sorted(unsorted, key=lambda i: -abs(flat[i]))
    places = [Symbol("place", np.unravel_index(i, grad.shape), labels=labels) for i in largest]
    entries = listed([words(constant(flat[i]), " at ", place) for i, place in zip(largest, places)])
    if len(touched) <= LARGEST:
        return words(entries, ", and 0 elsewhere")
    return words(f"{shape(grad.shape)} values of ", _measured(flat), "; the largest: ", entries)


def _shapes(term: Symbol) -> str:
    if term.head is np.outer:
        return f"({term.shape[0]}×1) · (1×{term.shape[1]}) → {shape(term.shape)}"
    if term.head is np.matmul:
        return "({}) · ({}) → {}".format(*(shape(x.shape) for x in (*term.args, term)))
    return f"shape {shape(term.shape)}" if term.shape else "scalar"


def _factors(x: Symbol) -> list[Symbol]:
    return [factor for part in x.args for factor in _factors(part)] if x.head is np.multiply else [x]
