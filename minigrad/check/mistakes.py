"""The mistakes that people make in a backward pass, each as an experiment on the graph."""

import contextlib
import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..core import Tensor, Value
from ..functions import ops
from ..graph import recompute
from ..show.derivation import Chain, use_labels
from ..show.formula import Text, number
from .diagnosis import Diagnosis, Mistake, MistakeFinder, usual_factors
from .experiments import Changes, Edge, Walk, grouped, is_penalty
from .marking import Answer
from .wrong_rules import MASKS, MATRIX_PRODUCTS, PRODUCTS, SLOPES, WrongRules, with_other, wrong_rules

OVERWRITTEN = (
    "repeated rows were overwritten. Rows that are read more than once must add their gradients: "
    "use np.add.at(dC, ids, g), since dC[ids] = g and dC[ids] += g keep only one"
)


class Mistakes:
    """The gradients of one tensor that the usual mistakes would give, the likeliest first."""

    def __init__(self, chain: Chain, walk: Walk):
        self.chain, self.graph, (self.target,) = chain, walk.graph, walk.targets
        self.walk = walk = replace(walk, on_paper=True)
        self.variables = set(chain.variables)
        self.reader = {edge.input: edge for edge in walk.edges}  # the oldest, if there are several
        self.forks = Counter(edge.input for edge in walk.edges)
        self.joins = Counter(edge.node for edge in walk.edges)
        self.lines = {
            x: (t, line) for loop in self.graph.loops for line in loop.lines + loop.states for t, x in line.items()
        }

    def diagnose(self, answer: Answer, hurry: float = 1, again: bool = True) -> Diagnosis:
        """With `again`, it also allows that the answer was not built on the gradients that the walk is given."""
        fitted = itertools.chain(self.some_uses(answer.mine), self.of_updates(answer.mine))
        found = MistakeFinder(answer, self.factors).diagnose(itertools.chain(self, fitted), hurry)
        if again and self.walk.given and not found.mistake and not found.cut_short:
            return Mistakes(self.chain, replace(self.walk, given={})).diagnose(answer, 2 * hurry)
        return found

    def __iter__(self) -> Iterator[Mistake]:
        yield from self.of_loss()
        yield from self.of_lookups()
        right = self.walk.gradients()[self.target]
        for axes in ((-2, -1), None) if self.target.ndim > 1 else [None]:
            yield Mistake(lambda: "the gradient is flipped, as a kernel is", np.flip(right, axes))
        alike = Counter(edge.op for edge in self.uses)  # a use that is one of a kind is better told as a lost path
        yield from self.of_uses([edge for edge in self.uses if alike[edge.op] > 1 and edge.other is not edge.input])
        yield from self.of_lookback()
        in_loops = grouped(lambda edge: (self.graph.line(edge.node), edge.op, edge.position), self.walk.edges)
        by_op = grouped(lambda edge: (edge.op, edge.position), self.walk.edges)
        # A wrong line of code is wrong at every time step, and a wrong idea in every layer. On paper it can be once.
        families = [*in_loops.values(), *by_op.values(), *([edge] for edge in self.walk.edges)]
        for edges in dict.fromkeys(map(tuple, families)):
            yield from self.of_paths(edges)
            yield from self.of_rules(edges)
        yield from self.of_sigmoids()
        yield from self.of_uses([edge for edge in self.uses if len(self.uses) > 1])

    def tried(self, words: str, changes: Changes, *edges: Edge) -> Iterator[Mistake]:
        with contextlib.suppress(Exception):  # a mistake that crashes is not the one that gave these numbers
            told = partial(self.told, words, edges) if edges else lambda: words
            yield Mistake(told, self.walk.gradients(changes)[self.target])

    def of_paths(self, edges: tuple[Edge, ...]) -> Iterator[Mistake]:
        penalties = tuple(edge for edge in edges if edge.op is ops.add and is_penalty(edge.input))
        forks = tuple(edge for edge in edges if self.forks[edge.input] > 1)
        joins = tuple(edge for edge in edges if self.joins[edge.node] > 1)
        for cut in filter(None, dict.fromkeys([penalties, forks, joins])):
            residual = cut[0].op is ops.add and cut[0].input.ndim and self.forks[cut[0].input] > 1
            path = f"the {'direct (residual) ' if residual else ''}path from {{out}} back to {{x}}"
            path = "the penalty's term" if cut == penalties else path
            for lost in self.tried(path + " is missing. The gradients of all paths add up", dict.fromkeys(cut), *cut):
                yield lost._replace(path=partial(self.told, path, cut))

    def of_rules(self, edges: tuple[Edge, ...]) -> Iterator[Mistake]:
        rules = [wrong_rules(edge) | self.wrong_steps(edge) | self.too_early(edge) for edge in edges]
        for words in dict.fromkeys(itertools.chain(*rules)):
            changes = {edge: wrong[words] for edge, wrong in zip(edges, rules) if words in wrong}
            yield from self.tried(words, changes, *changes)
        if len(edges) > 1 and edges[0].op.name not in ("add", "index") and edges[0].other is not edges[0].input:
            changes = {edge: partial(lambda edge, g: -edge.rule(g), edge) for edge in edges}
            yield from self.tried("the sign is flipped in the derivative of {op} by {x}", changes, *edges)

    def wrong_steps(self, edge: Edge) -> WrongRules:
        """The rule, on a value of another time step."""
        is_product = edge.op.name in PRODUCTS and edge.position < 2
        used = edge.other if is_product else edge.node
        if (not is_product and edge.op.name not in SLOPES) or used not in self.lines:
            return {}
        (t, line), what = self.lines[used], "{other}" if is_product else "{out}"
        last = line[max(line)]
        others = {"one step too late": line.get(t + 1, used), "one step too early": line.get(t - 1, last)}
        return {
            f"the derivative of {{op}} uses a value of the wrong time step: in place of {what}, that of {when}": (
                with_other(edge, x.data) if is_product else partial(edge.rule, out=x.data, operands=[x.data])
            )
            for when, x in (others | {"the last step": last}).items()
        }

    def too_early(self, edge: Edge) -> WrongRules:
        """In a product, z in place of h = f(z); or dh in place of dz, if the product is part of z."""
        z, rules = edge.node, WrongRules()
        while (reader := self.reader.get(z)) and reader.op is ops.add and reader.node.shape == z.shape:
            z = reader.node
        if edge.op.name in PRODUCTS and reader and reader.op.name in (*SLOPES, *MASKS):
            rules[f"the gradient for {{x}} is taken from before the derivative of {reader.op.name}"] = reader.node
        if edge.op.name in PRODUCTS and (idiom := self.graph.idioms.get(edge.other)) and idiom.kind in SLOPES:
            rules["{other} is taken from before its activation"] = with_other(edge, idiom.input.data)
        return rules

    def of_sigmoids(self) -> Iterator[Mistake]:
        """σ(−z) is 1 − σ(z), so a wrong sign inside a sigmoid and a gate that is swapped are one experiment."""
        outputs = [idiom.output for idiom in self.graph.idioms.values() if idiom.kind.startswith("sigmoid")]
        for gates in [*grouped(self.graph.line, outputs).values(), outputs] if outputs else ():
            readers = [reader for gate in gates for reader, _ in self.graph.readers[gate]]
            changing = [x for x in readers if x.op in (ops.subtract, ops.index, ops.reshape, ops.transpose)]
            changes = self.walk.as_if(recompute(changing, {gate: 1 - gate.data for gate in gates}))
            words, z = "the sign inside the sigmoid is wrong, which gives 1 − {0} for {0}", self.name(gates[0])
            if any(x.op is ops.multiply and all(y.requires_grad for y in x.inputs) for x in readers):
                words = "{0} and 1 − {0} are swapped in the gate"
            yield from self.tried(words.format(z), changes)
            yield from self.tried(words.format(z), {**changes, **dict.fromkeys(gates, np.negative)})

    def of_updates(self, mine: Value) -> Iterator[Mistake]:
        """A weight that has taken its step already, at the learning rate that suits the numbers best."""
        products = (edge for edge in self.walk.edges if edge.op.name in MATRIX_PRODUCTS)
        right = self.walk.gradients()[self.target]
        for used in dict.fromkeys(edge.other for edge in products if mine.size > 1):
            W = used.inputs[0] if used.op is ops.transpose else used
            if W.op is None and W.requires_grad and W is not self.target:
                slope = Walk(self.graph, [W, used]).gradients()
                step = slope[W] if used is W else slope[W].T
                change = self.walk.gradients(self.walk.as_if({used: used.data - step}))[self.target] - right
                rate = np.vdot(mine - right, change) / np.vdot(change, change)
                words = f"{self.name(W)} is updated before it is used. Find every gradient first, and then update"
                if rate > 0 and np.linalg.matrix_rank(np.stack([np.ravel(change), np.ravel(right)])) == 2:
                    yield Mistake(partial(str, words), right + rate * change)

    def of_loss(self) -> Iterator[Mistake]:
        def without_target(z: Tensor, g: Value) -> Value:
            loss = self.graph.losses[z]
            p = ops.softmax(z.data, axis=loss.axis) if loss.kind == "softmax" else ops.sigmoid(z.data)
            return np.nan_to_num(g * p / (p - loss.target))

        if scores := [z for z in self.graph.losses if z in self.reader]:
            words = "the one-hot target is not subtracted: under cross-entropy the gradient of {x} is p − one_hot"
            yield from self.tried(words, {z: partial(without_target, z) for z in scores}, self.reader[scores[0]])

    @cached_property
    def uses(self) -> dict[Edge, Value]:
        """What each use of the target adds to its gradient."""
        uses = [edge for edge in self.walk.edges if edge.input is self.target]
        if self.walk.lookback is None:
            shares = self.walk.shares()
            return {edge: shares[edge] for edge in uses if edge in shares}
        return {edge: self.walk.gradients(dict.fromkeys(set(uses) - {edge}))[self.target] for edge in uses}

    def of_lookups(self) -> Iterator[Mistake]:
        if not (lookups := [edge for edge in self.uses if edge.op is ops.index]):
            return
        grads = self.walk.gradients() | dict(self.walk.given)
        rest = sum(share for edge, share in self.uses.items() if edge.op is not ops.index)
        for edges in (lookups, lookups[::-1]):
            rows = np.zeros(self.target.shape)
            for edge in edges:
                rows[edge.params["key"]] = grads[edge.node]
            yield Mistake(lambda: OVERWRITTEN, rest + rows)

    def of_uses(self, edges: list[Edge]) -> Iterator[Mistake]:
        total, name = sum(self.uses.values()), self.name(self.target)
        missing = f"the term for one use of {name} is missing ({{}}). Every use adds a term"
        alone = f"only one of the {len(self.uses)} uses of {name} is counted ({{}}). They add up: write +=, not ="
        for edge in edges:
            yield Mistake(partial(self.told_of_uses, missing, [edge]), total - self.uses[edge])
            yield Mistake(partial(self.told_of_uses, alone, [edge]), self.uses[edge])

    def some_uses(self, mine: Value) -> Iterator[Mistake]:
        """The best account of `mine` as a sum of only some of the terms."""
        if 2 < len(self.uses) <= mine.size and mine.shape == self.target.shape:
            terms = np.stack([share.ravel() for share in self.uses.values()], axis=1).astype(float)
            if np.isfinite(terms).all() and np.isfinite(mine).all():
                weights = np.abs(np.linalg.lstsq(terms, mine.ravel())[0])
                kept = weights > weights.max() / 2
                missing = [edge for edge, counted in zip(self.uses, kept) if not counted]
                told = partial(self.told_of_uses, "the terms for some uses are missing ({})", missing)
                if missing:
                    yield Mistake(told, (terms @ kept).reshape(mine.shape))

    def of_lookback(self) -> Iterator[Mistake]:
        if (asked := self.walk.lookback) is not None:
            whole = f"yours is the full gradient, but lookback={asked} cuts it short"
            yield Mistake(lambda: whole, replace(self.walk, lookback=None).gradients()[self.target])
        loops = [
            [[line[t] for line in loop.states if t in line] for t in range(1, len(loop.steps) + 1)]
            for loop in self.graph.loops
        ]
        for states in [self.walk.through] if self.walk.through else filter(all, loops):
            for steps in range(min(len(states) - 1, 10)):
                walk = replace(self.walk, given={}, lookback=steps, through=states)
                words = f"errors go back only {steps} step(s)"
                words = words if steps else "no gradient is passed back from one time step to the one before"
                yield Mistake(partial(str, f"{words}, as with lookback={steps}"), walk.gradients()[self.target])

    @cached_property
    def factors(self) -> dict[float, str]:
        """The constant factors that have a cause in this graph."""
        shapes, counts, left_out = {x.shape for x in self.walk.nodes}, self.walk.means(), dict[float, str]()
        sums = {math.prod(s[:i]) for s in shapes for i in range(len(s) + 1)} | {n for s in shapes for n in s}
        for edge in self.walk.edges:
            if edge.op.name in ("multiply", "divide") and (c := edge.other).size == 1 and c not in self.walk.between:
                size = abs(c.item()) ** (-1 if edge.op is ops.multiply else 1) if c.item() else 1
                if size not in (1, 2, *counts, *left_out) and len(left_out) < 8 and (edge.node.size > 1 or not c.op):
                    left_out[size] = f"a forgotten {number(abs(c.item()))} in {self.equation(edge.node)}"
        return usual_factors(counts, (sums | {len(self.uses)}) - {0, 1}, left_out)

    # Words

    def name(self, x: Tensor) -> str:
        return textwrap.shorten(Text().formula(self.chain.symbol(x)), 60, placeholder=" …")

    def equation(self, node: Tensor) -> str:
        """The equation that a node is part of; of a long one, that part."""
        left = node
        while left not in self.variables and self.graph.readers[left]:
            left = self.graph.readers[left][0][0]
        whole, part = (Text().formula(self.chain.formula(x)) for x in (left, node))
        if left is not node and (len(whole) > 80 or (node.op and whole.count(node.op.name) > 1)):
            whole = f"… {textwrap.shorten(part, 80, placeholder='')} …"
        return f"{self.name(left)} = {textwrap.shorten(whole, 100, placeholder=' …')}"

    def told(self, words: str, edges: tuple[Edge, ...]) -> str:
        edge = edges[0]
        names = {"x": self.name(edge.input), "other": self.name(edge.other), "out": self.name(edge.node)}
        alike = f", and in {len(edges) - 1} more like it" if len(edges) > 1 else ""
        return f"{words.format(op=edge.op.name, **names)} (at the {edge.op.name} in {self.equation(edge.node)}{alike})"

    def told_of_uses(self, words: str, edges: list[Edge]) -> str:
        labels = use_labels(self.chain.uses(self.target)[self.target])
        clear = {link.path[-1].node: label for link, label in labels.items() if not link.use}
        before, _, after = words.rpartition("{}")
        return before + "; ".join(clear.get(edge.node) or f"in {self.name(edge.node)}" for edge in edges) + after
