"""The mistakes that people make in a backward pass, each as an experiment on the graph."""

import contextlib
import copy
import itertools
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from ..core import Tensor, Value
from ..functions import ops
from ..show.derivation import Chain, use_labels
from ..show.formula import Text, number
from .diagnosis import Detective, Diagnosis, Mistake, layouts, usual_factors
from .experiments import Change, Changes, Edge, Walk
from .loops import Loop, grouped
from .marking import Answer

# Each wrong rule, by a sentence in which {op}, {x}, {other} and {out} stand for the edge's names.
WrongRules = dict[str, Change | Tensor]
SLOPES: dict[str, Callable[[Value], Value]] = {  # from an activation's output
    "tanh": lambda h: 1 - h**2,
    "sigmoid": lambda h: h * (1 - h),
    "relu": lambda h: h > 0,
}
MASKS = ("relu", "maximum", "minimum", "where", "clip")
PRODUCTS = ("multiply", "divide", "matmul", "linear", "outer")
ONLY_MOVE = ("add", "subtract", "identity", "negative", "reshape", "transpose", "index", "sum", "mean", "stack")
READ_LOGITS = ("exp", "softmax", "log_softmax", "logsumexp", "cross_entropy", "sigmoid")
OVERWRITTEN = (
    "repeated rows were overwritten. Rows that are read more than once must add their gradients: "
    "use np.add.at(dC, ids, g), since dC[ids] = g and dC[ids] += g keep only one"
)


def wrong_rules(edge: Edge) -> WrongRules:
    """What people write in place of this edge's rule."""
    name, x, out = edge.op.name, edge.input.data, edge.node.data
    rules: WrongRules = {}
    if name in ("matmul", "linear", "outer") and edge.position < 2:
        rules |= _products(edge)
    elif name == "transpose":
        rules["the transpose is not undone on the way back to {x}"] = lambda g: g.reshape(x.shape)
    elif name in ("multiply", "divide") and edge.inputs[1 - edge.position].size > (x.size > 1):
        rules |= _factors(edge)
    elif name in MASKS:
        rules["the mask of {op} is forgotten, so its derivative is taken as 1 everywhere"] = lambda g: g
        rules["the mask of {op} is taken from the gradient, where it needs {x}"] = lambda g: g * (g > 0)
        rules["the mask of {op} is the wrong way round"] = lambda g: g - edge.rule(g)
    elif name not in ONLY_MOVE and x.shape == out.shape:
        rules["the derivative of {op} is forgotten"] = lambda g: g
    if name not in ONLY_MOVE + PRODUCTS and x.shape == out.shape and edge.position == 0:
        rules |= _activations(edge)
    if name in ("add", "subtract") and x.size < out.size == x.size**2:
        axis = 0 if x.shape[-1] == 1 else -1
        rules["the gradient of {x} is summed over the wrong axis"] = lambda g: edge.rule(g).sum(axis).reshape(x.shape)
    if name not in ONLY_MOVE:
        ones = np.ones_like(out)
        rules["the derivative of {op} is not multiplied by the gradient of {out}"] = lambda g: edge.rule(ones)
    return rules


def _activations(edge: Edge) -> WrongRules:
    name, (x, *rest), out = edge.op.name, edge.operands, edge.node.data
    others = [other for other in SLOPES if name not in (other, "softmax")]
    instead = "the derivative of {} is used in place of that of {{op}}".format
    slopes = {instead(other): SLOPES[other](out) for other in others}
    slopes |= {instead(other) + ", at {x}": SLOPES[other](getattr(ops, other)(x)) for other in others}
    if name in ("tanh", "sigmoid"):
        formulas = {"1 − {out}": 1 - out, "1 + {out}²": 1 + out**2, "(1 − {out})²": (1 - out) ** 2}
        slopes |= {f"the derivative of {{op}} is taken as {formula}": slope for formula, slope in formulas.items()}
    if name == "softmax":
        slopes["only the diagonal of softmax's Jacobian is used"] = out * (1 - out)
        slopes["softmax's rule lacks the path through its sum, the term −p·Σ(g·p)"] = out
    slopes["{out} itself is used in place of the derivative of {op}"] = out
    rules: WrongRules = {words: partial(np.multiply, slope) for words, slope in slopes.items()}
    if name == "softmax":
        axis = -2 if edge.params.get("axis", -1) in (-1, x.ndim - 1) else -1
        rules["softmax's rule sums over the wrong axis"] = partial(edge.rule, axis=axis)

    def at_output(g: Value) -> Value:
        return edge.rule(g, edge.op(out, *rest, **edge.params), [out, *rest])

    return rules | {
        "the derivative of {op} is taken at its input {x}, where it needs the output {out}": partial(edge.rule, out=x),
        "the derivative of {op} is taken at its output {out}, where it needs the input {x}": at_output,
        "the derivative of {op} is applied twice; p − y, say, holds it already": lambda g: edge.rule(edge.rule(g)),
    }


def _with_other(edge: Edge, other: Value) -> Change:
    operands = list(edge.operands)
    operands[1 - edge.position] = other
    return partial(edge.rule, operands=operands)


def _factors(edge: Edge) -> WrongRules:
    x, other = edge.input.data, edge.operands[1 - edge.position]
    if edge.op is ops.divide:
        return {"the division by {other} is forgotten": lambda g: g} if edge.position == 0 else {}
    return {
        f"the {'mask' if np.any(other == 0) else 'factor'} {{other}} is forgotten on the way to {{x}}": lambda g: g,
        "the gradient of {x} is multiplied by {x} itself, where it needs the other factor, {other}": lambda g: g * x,
        "the gradient of {x} is multiplied by 1 − ({other}), where it needs {other}": _with_other(edge, 1 - other),
    }


def _products(edge: Edge) -> WrongRules:
    x, other = edge.input, edge.inputs[1 - edge.position]
    rules: WrongRules = {}
    if other.ndim > 1 and other.shape[-1] == other.shape[-2]:
        rules["a transpose of {other} is missing, or is one too many"] = _with_other(edge, other.data.mT)
    if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
        rules["the gradient of {x} is transposed"] = lambda g: edge.rule(g).mT
    if edge.node.ndim > 1 and edge.node.shape[-1] == edge.node.shape[-2]:
        rules["a transpose of the gradient of {out} is missing, or is one too many"] = lambda g: edge.rule(g.mT)
    for z in other.inputs if other.op and other.op.name in (*SLOPES, *MASKS) else ():
        if z.shape == other.shape and z.requires_grad:
            rules["{other} is taken from before its activation"] = _with_other(edge, z.data)
    return rules


def _without_one_hot(p: Value, axis: int, g: Value) -> Value:
    """From c·(p − one_hot) to c·p."""
    return p * np.nanmax(g / p, axis=axis, keepdims=True)


class Mistakes:
    """The gradients of one tensor that the usual mistakes would give, the likeliest first."""

    def __init__(self, chain: Chain, walk: Walk):
        self.chain, self.walk, (self.target,) = chain, walk, walk.targets
        walk.as_on_paper()
        self.stops = set(chain.stops)
        self.readers = Counter(edge.input for edge in walk.edges)
        self.branches = Counter(edge.node for edge in walk.edges)
        self.reader = {edge.input: edge for edge in walk.edges}  # the oldest, if there are several
        self.loop = Loop(walk.nodes)

    def diagnose(self, answer: Answer) -> Diagnosis:
        fitted = (found for _, mine in layouts(answer.mine, self.target.shape) for found in self.some_uses(mine))
        return Detective(answer, self.factors).diagnose(itertools.chain(self, fitted))

    def __iter__(self) -> Iterator[Mistake]:
        yield from self.of_loss()
        yield from self.of_lookups()
        alike = Counter(edge.op for edge in self.uses)  # a use that is one of a kind is better told as a lost path
        yield from self.of_uses([edge for edge in self.uses if alike[edge.op] > 1])
        yield from self.of_lookback()
        line = {node: i for i, nodes in enumerate(self.loop.lines) for node in nodes}
        in_loops = grouped(lambda edge: (line.get(edge.node, edge), edge.op, edge.position), self.walk.edges)
        by_op = grouped(lambda edge: (edge.op, edge.position), self.walk.edges)
        # A wrong line of code is wrong at every time step, and a wrong idea in every layer. On paper it can be once.
        families = [*in_loops.values(), *by_op.values(), *([edge] for edge in self.walk.edges)]
        for edges in dict.fromkeys(map(tuple, families)):
            yield from self.of_edges(edges)
        yield from self.of_uses([edge for edge in self.uses if alike[edge.op] == 1 < len(self.uses)])

    def tried(self, words: str, changes: Changes, *edges: Edge) -> Iterator[Mistake]:
        with contextlib.suppress(Exception):  # a mistake that crashes is not the one that gave these numbers
            told = partial(self.told, words, edges) if edges else lambda: words
            yield Mistake(told, self.walk.gradients(changes)[self.target])

    def of_edges(self, edges: tuple[Edge, ...]) -> Iterator[Mistake]:
        forks = tuple(edge for edge in edges if self.readers[edge.input] > 1)
        joins = tuple(edge for edge in edges if self.branches[edge.node] > 1)
        for cut in filter(None, dict.fromkeys([forks, joins])):
            residual = cut[0].op is ops.add and cut[0].input.ndim and self.readers[cut[0].input] > 1
            path = f"the {'direct (residual) ' if residual else ''}path from {{out}} back to {{x}}"
            for lost in self.tried(path + " is missing. The gradients of all paths add up", dict.fromkeys(cut), *cut):
                yield lost._replace(path=partial(self.told, path, cut))
        rules = [wrong_rules(edge) | self.wrong_steps(edge) | self.too_early(edge) for edge in edges]
        for words in dict.fromkeys(itertools.chain(*rules)):
            changes = {edge: wrong[words] for edge, wrong in zip(edges, rules) if words in wrong}
            yield from self.tried(words, changes, *changes)
        if len(edges) > 1 and edges[0].op.name not in ("add", "index"):  # for one edge, the factor −1 on its path does
            changes = {edge: partial(lambda edge, g: -edge.rule(g), edge) for edge in edges}
            yield from self.tried("the sign is flipped in the derivative of {op} by {x}", changes, *edges)

    def wrong_steps(self, edge: Edge) -> WrongRules:
        """The rule, on a value of another time step."""
        is_product = edge.op.name in PRODUCTS and edge.position < 2
        used = edge.inputs[1 - edge.position] if is_product else edge.node
        later, earlier = self.loop.later, self.loop.earlier
        if (not is_product and edge.op.name not in SLOPES) or not (used in later or used in earlier):
            return {}
        last = used
        while last in later and later[last].born > last.born:
            last = later[last]
        others = {"one step too late": later.get(used, used), "one step too early": earlier.get(used, last)}
        what = "{other}" if is_product else "{out}"
        return {
            f"the derivative of {{op}} uses a value of the wrong time step: in place of {what}, that of {when}": (
                _with_other(edge, x.data) if is_product else partial(edge.rule, out=x.data, operands=x.operands[:1])
            )
            for when, x in (others | {"the last step": last}).items()
        }

    def too_early(self, edge: Edge) -> WrongRules:
        """dh in place of dz, in one of the products that make up z."""
        z = edge.node
        while (reader := self.reader.get(z)) and reader.op is ops.add and reader.node.shape == z.shape:
            z = reader.node
        if edge.op.name in PRODUCTS and reader and reader.op.name in (*SLOPES, *MASKS):
            return {f"the gradient for {{x}} is taken from before the derivative of {reader.op.name}": reader.node}
        return {}

    def of_loss(self) -> Iterator[Mistake]:
        """Logits are known by their gradient, c·(p − one_hot), however the loss is written."""
        reading = {edge.input: edge for edge in self.walk.edges if edge.op.name in READ_LOGITS and edge.input.ndim}
        grads, changes = self.walk.gradients({}, of=reading) if reading else {}, {}
        for (z, g), axis in itertools.product(grads.items(), (0, -1)):
            p = ops.sigmoid(z.data)
            if z.size > 1 and np.allclose(c := g / (p - (g < 0)), c.flat[0], 1e-3, 0):  # two classes, with one logit
                changes[z] = partial(lambda p, g: p * g / (p - (g < 0)), p)
            change = partial(_without_one_hot, ops.softmax(z.data, axis=axis), axis)
            one_hot = (change(g) - g) / change(g).sum(axis, keepdims=True)
            one_hot = one_hot[np.isfinite(one_hot)]  # a masked row has no gradient
            if one_hot.size and np.allclose(one_hot, one_hot > 0.5, atol=1e-3) and one_hot.max() > 0.5:
                changes[z] = change
        if changes:
            words = "the one-hot target is not subtracted: under cross-entropy the logits {x} get p − one_hot"
            yield from self.tried(words, changes, *(reading[z] for z in changes))

    @cached_property
    def uses(self) -> dict[Edge, Value]:
        """What each use of the target adds to its gradient."""
        flows = grouped(lambda flow: flow[0], [flow for flow in self.walk.shares({}) if flow[0].input is self.target])
        return {edge: sum(share for _, share in shares) for edge, shares in flows.items()}

    def of_lookups(self) -> Iterator[Mistake]:
        if not (lookups := [edge for edge in self.uses if edge.op is ops.index]):
            return
        grads = self.walk.gradients({}, of=[edge.node for edge in lookups])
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
        walk = copy.copy(self.walk)
        walk.states = walk.states or self.loop.states()
        if (asked := walk.lookback) is not None:
            walk.lookback = None
            whole = f"yours is the full gradient, but lookback={asked} cuts it short"
            yield Mistake(lambda: whole, walk.gradients({})[self.target])
        for steps in range(min(len(walk.states) - 1, 10)):
            walk.lookback = steps
            words = f"errors go back only {steps} step(s)"
            words = words if steps else "no gradient is passed back from one time step to the one before"
            yield Mistake(partial(str, f"{words}, as with lookback={steps}"), walk.gradients({})[self.target])

    @cached_property
    def factors(self) -> dict[float, str]:
        """The constant factors that have a cause in this graph."""
        shapes = {x.shape for x in self.walk.nodes}
        counts = {int(np.prod(s[:i])) for s in shapes for i in range(len(s) + 1)} | {n for s in shapes for n in s}
        left_out: dict[float, str] = {}
        for edge in self.walk.edges:
            if edge.op.name in ("multiply", "divide") and (c := edge.inputs[1 - edge.position]).size == 1:
                size = abs(c.item()) ** (-1 if edge.op is ops.multiply else 1) if c.item() else 1
                if size > 1 and abs(size - round(size)) < 1e-9 and edge.node.size == 1 and edge.op is ops.divide:
                    counts.add(round(size))
                elif not c.requires_grad and size not in (1, 2, *left_out) and len(left_out) < 8:
                    left_out[size] = f"a forgotten {number(abs(c.item()))} in {self.equation(edge.node)}"
        return usual_factors({n for n in counts | {len(self.uses)} if n > 1}, left_out)

    # Words

    def name(self, x: Tensor) -> str:
        return textwrap.shorten(Text().formula(self.chain.symbol(x)), 60, placeholder=" …")

    def equation(self, node: Tensor) -> str:
        """The equation that a node is part of; of a long one, that part."""
        stop = node
        for reader in self.walk.nodes:
            stop = reader if stop not in self.stops and stop in set(reader.inputs) else stop
        whole, part = (Text().formula(self.chain.formula(x)) for x in (stop, node))
        if stop is not node and (len(whole) > 80 or (node.op and whole.count(node.op.name) > 1)):
            whole = f"… {textwrap.shorten(part, 80, placeholder='')} …"
        return f"{self.name(stop)} = {textwrap.shorten(whole, 100, placeholder=' …')}"

    def told(self, words: str, edges: tuple[Edge, ...]) -> str:
        edge = edges[0]
        other = edge.inputs[min(1 - edge.position, len(edge.inputs) - 1)] if edge.position < 2 else edge.input
        names = {"x": self.name(edge.input), "other": self.name(other), "out": self.name(edge.node)}
        alike = f", and in {len(edges) - 1} more like it" if len(edges) > 1 else ""
        return f"{words.format(op=edge.op.name, **names)} (at the {edge.op.name} in {self.equation(edge.node)}{alike})"

    def told_of_uses(self, words: str, edges: list[Edge]) -> str:
        labels = use_labels(self.chain.uses(self.target)[self.target])
        clear = {link.path[-1].node: label for link, label in labels.items() if not link.use}
        before, _, after = words.rpartition("{}")
        return before + "; ".join(clear.get(edge.node) or f"in {self.name(edge.node)}" for edge in edges) + after
