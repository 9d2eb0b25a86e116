"""Which nodes of a graph are a network's layers, what feeds each, and which are the time steps of one loop."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ....core import Constant, Tensor, Value, pull_back
from ...derivation import Chain

ACTIVATIONS = {"tanh", "sigmoid", "relu", "leaky_relu", "softplus", "maximum"}
_PRODUCTS = {"matmul", "linear", "einsum"}
_MOVES = {"identity", "reshape", "squeeze", "expand_dims", "transpose", "index", "stack", "concatenate"}


class NoLayers(ValueError):
    """The graph is no network: nowhere do weights act on an input."""


def op_name(t: Tensor) -> str:
    return t.op.name if t.op else ""


def reach(starts: Iterable[Tensor], through: set[Tensor] | None = None) -> list[Tensor]:
    """The starts and what they were computed from, going back only `through` these nodes. Oldest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for t in found:  # the list grows as we go
        for x in t.inputs:
            if x not in seen and (through is None or x in through):
                seen.add(x)
                found.append(x)
    return sorted(found, key=lambda t: t.born)


@dataclass(eq=False)
class Layer:
    tensor: Tensor
    kind: str  # "word" (rows of a table), "input", "hidden" or "output"
    copies: list[Tensor]  # the tensor, and of an array that several weights read, the constants that each made of it
    nodes: list[Tensor] = field(default_factory=list)  # from its sources up to itself, oldest first
    sources: list["Layer"] = field(default_factory=list)
    parameters: list[Tensor] = field(default_factory=list)
    role: Hashable = None  # shared by the layers that are one equation, run at several steps or on several examples
    loop: frozenset[Hashable] = frozenset()  # the roles of the recurrent cell that it is part of
    step: int = 0  # from 1, in a loop
    starts: bool = False  # it is an input that stands for the state before the first step


class Network:
    """A layer is a value that weights act on, or that an activation makes of their sum. Names play almost no part."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.readers = {t: [node for node, _ in chain.readers[t]] for t in chain.nodes}
        self._kinds: dict[Tensor, str] = {}
        self.products: dict[Tensor, tuple[Tensor, Tensor]] = {}  # each one's weight, and what that acts on
        self._one_each: set[Tensor] = set()  # those with one number for each example, as X @ w has
        self._find_inputs()
        self.in_columns = any(self._is_on_columns(product) for product in self.products)
        self.attention = {t for t in self.active if op_name(t) == "softmax" and self._mixes(t)}
        self._find_outputs()
        if "output" not in self._kinds.values():
            raise NoLayers('this graph has no layers: nowhere do weights multiply an input. Draw it with view="graph"')
        self._find_hidden()
        self.layers = {t: Layer(t, self._kinds[t], [t]) for t in chain.nodes if t in self._kinds}
        self._join_copies()
        self._connect()
        self._find_loops()
        self.in_time = any(layer.loop for layer in self.layers.values())

    def rows(self, t: Tensor, array: Value = None) -> Value:
        """The tensor's values, or another array of its shape, with one row for each example or position."""
        array = t.data if array is None else array
        return np.reshape(np.transpose(array) if self.in_columns else array, (-1, self.width(t)))

    def sent(self, layer: Layer, row: int, g: Value) -> dict[Tensor, Value]:
        """What reaches each source, as rows, if the gradient is g in one row of the layer and 0 in the others."""
        t = layer.tensor
        seed = np.zeros_like(self.rows(t), order="C")
        seed[row] = g
        grads = {t: seed.reshape(t.shape[::-1]).T[()] if self.in_columns else seed.reshape(t.shape)[()]}
        with np.errstate(all="ignore"):
            for node in reversed(layer.nodes):
                for i, x in enumerate(node.inputs):
                    if node in grads and x in self.active and node.op and node.op.rule(i):
                        grads[x] = grads.get(x, 0) + pull_back(node, i, grads[node])
        reached = {x.tensor: [grads[copy] for copy in x.copies if copy in grads] for x in layer.sources}
        return {x: self.rows(x, sum(terms)) for x, terms in reached.items() if terms}

    def beneath(self, t: Tensor) -> list[Tensor]:
        """What t is, if it only rearranges other values or drops some of them out; else t itself."""
        found, waiting = [], [t]
        while waiting:
            t = waiting.pop()
            if t not in self._kinds and self.moves(t):
                waiting += [x for x in t.inputs if x in self.active]
            else:
                found.append(t)
        return found

    def after(self, t: Tensor) -> list[Tensor]:
        """An output, and what is made of it in the next few steps towards the loss."""
        found = [t]
        for x in found:  # the list grows as we go
            found += self.readers[x] if len(found) < 12 else []
        return found

    def moves(self, t: Tensor) -> bool:
        if op_name(t) == "multiply":
            return any(isinstance(x, Constant) and x.ndim and x.shape == t.shape for x in t.inputs)
        return op_name(t) in _MOVES and self.width(t) == self.width(t.inputs[0])

    def width(self, t: Tensor) -> int:
        return t.shape[0 if self.in_columns else -1] if t.ndim and t not in self._one_each else 1

    # From the inputs up

    def _find_inputs(self) -> None:
        """`active` is whatever depends on an input; the rest is weights and constants."""
        lookups = [t for t in self.chain.nodes if _is_lookup(t)]
        words = [t for t in lookups if t.inputs[0].labels or not _counts_positions(t)]
        self._kinds.update(dict.fromkeys(words or lookups, "word"))
        self.active = set(self._kinds)
        for node in self.chain.nodes:
            if node.size and (factors := self._weight_and_input(node)):
                self.products[node] = factors
                if factors[1] not in self.active:
                    self._kinds[factors[1]] = "input"
                    self.active.add(factors[1])
            if node.size and not self.active.isdisjoint(node.inputs):
                self.active.add(node)
            narrowed = node in self.products and self.products[node][0].ndim == 1 and self.products[node][1].ndim > 1
            if narrowed or any(x in self._one_each and x.shape == node.shape for x in node.inputs):
                self._one_each.add(node)

    def _weight_and_input(self, node: Tensor) -> tuple[Tensor, Tensor] | None:
        if op_name(node) not in (*_PRODUCTS, "multiply") or not node.inputs[1:] or not all(x.size for x in node.inputs):
            return None
        a, b = node.inputs[:2]
        if a is b or (a in self.active and b in self.active):
            return None
        if a in self.active or b in self.active:
            weight, x = (b, a) if a in self.active else (a, b)
        else:
            weight, x = (b, a) if op_name(node) == "linear" or self._weightiness(b) > self._weightiness(a) else (a, b)
        if op_name(node) in _PRODUCTS:
            return weight, x
        # Entry by entry, only in a neuron that is written out: w * x, or (w * x).sum().
        given = x in self._kinds or (x not in self.active and (not x.op or op_name(x) == "index"))
        fits = (not node.ndim and x in self.active) or (given and weight.shape in ((), x.shape) and weight.ndim < 2)
        return (weight, x) if fits and weight.requires_grad and op_name(weight) in ("", "index") else None

    def _weightiness(self, t: Tensor) -> tuple[bool, bool, bool, int]:
        """Of two given factors, the weight is the tracked one, or the one that is named, shaped or made like one."""
        name = self.chain.name(t) if self.chain.is_named(t) else ""
        return t.requires_grad, name[:1].lower() not in ("x", "c", "h"), t.ndim > 1, name[:1].lower() == "w"

    def _is_on_columns(self, product: Tensor) -> bool:
        weight, x = self.products[product]
        return op_name(product) == "matmul" and product.inputs[0] is weight and x.ndim == 2 and weight.requires_grad

    def _mixes(self, t: Tensor) -> bool:
        """It weighs other computed values, as attention does, perhaps after dropout."""
        uses = [use for reader in self.readers[t] for use in (self.readers[reader] if self.moves(reader) else [reader])]
        return t.ndim > 1 and any(op_name(use) in _PRODUCTS and use not in self.products for use in uses)

    def _meetings(self) -> list[Tensor]:
        """Where the results of different weights or activations multiply each other, as in a gate or in attention."""
        origin: dict[Tensor, Tensor] = {}  # the last product or activation that a node depends on
        found = []
        for t in self.chain.nodes:
            before = {origin[x] for x in t.inputs if x in origin}
            if t in self.products or (before and op_name(t) in ACTIVATIONS):
                origin[t] = t
            elif before and t in self.active:
                origin[t] = max(before, key=lambda x: x.born)
                found += [t] if len(before) > 1 and op_name(t) in (*_PRODUCTS, "multiply") else []
        return found

    def _find_outputs(self) -> None:
        """Follow each last product through its bias and its activation. What comes after belongs to the loss."""
        meetings = self._meetings()
        read = [x for _, x in self.products.values()] + [x for t in meetings for x in t.inputs]
        inner = set(reach(read, self.active))
        for t in (product for product in (*self.products, *meetings) if product not in inner):
            output = t
            while op_name(t) not in ACTIVATIONS and len(self.readers[t]) == 1 and self.readers[t][0].size:
                (reader,) = self.readers[t]
                biased = op_name(reader) == "add" and all(x.requires_grad for x in reader.inputs)
                summed = op_name(reader) == "sum" and op_name(t) == "multiply" and t in self.products
                if not (biased or summed or self.moves(reader) or op_name(reader) in ACTIVATIONS):
                    break
                t = reader
                output = output if self.moves(t) else t
            self._kinds[output] = "output"

    def _find_hidden(self) -> None:
        uses = Counter(weight for weight, _ in self.products.values())
        sums: set[Tensor] = set()  # weighted sums on their way to a layer
        branches: list[tuple[Tensor, Tensor]] = []  # where a residual branch leaves, and where it rejoins

        def found(*tensors: Tensor) -> None:
            sums.difference_update(tensors)
            self._kinds.update({t: "hidden" for t in tensors if t not in self._kinds})

        for node in reach([t for t, kind in self._kinds.items() if kind == "output"], self.active):
            op, inputs = op_name(node), [x for x in node.inputs if x in self.active]
            summed = [x for x in inputs if x in sums]
            if node in self.products:
                weight, x = self.products[node]
                found(*(t for t in self.beneath(x) if self._is_worth_showing(t, t in sums, uses[weight] > 1)))
                sums.add(node)
            elif op in ACTIVATIONS and summed and len(self.readers[summed[0]]) == 1:  # not the sigmoid inside a SiLU
                found(node)
            elif op == "add" and len(inputs) == 2 and len(summed) == 1 and node.ndim:
                skip = inputs[inputs[0] in sums]
                found(node, *self.beneath(skip))
                branches.append((skip, node))
            elif op == "add" and not summed and [op_name(x) for x in inputs] == ["multiply", "multiply"]:
                found(node)  # a gated sum, such as an LSTM's memory
            elif summed:
                sums.add(node)
        for start, end in branches if self.attention else ():  # a Transformer is drawn by its blocks
            for t in [t for t, kind in self._kinds.items() if kind == "hidden" and start.born < t.born < end.born]:
                del self._kinds[t]

    def _is_worth_showing(self, t: Tensor, is_sum: bool, shared: bool) -> bool:
        """Not the r ⊙ h of a GRU, the [h; c] of an RNN with one matrix, or a Transformer's normalised copy."""
        if self.attention:
            return is_sum
        gated = op_name(t) == "multiply" and all(x in self._kinds for x in t.inputs)
        joined = op_name(t) == "concatenate" and shared and any(self._kinds.get(x) != "word" for x in t.inputs)
        return not (gated or joined)

    # Between the layers

    def _join_copies(self) -> None:
        """In W_z @ x and W_r @ x an array x is one input, although each product has made a constant of it."""
        recent: dict[Tensor, Tensor] = {}  # each weight's latest product, if that was with a constant
        for t, (_, x) in self.products.items():
            recent.pop(weight := self.weights([t])[0], None)
            if isinstance(x, Constant) and x.size > 1:
                for old, first in ((old, self.products[old][1]) for old in recent.values()):
                    is_apart = set(self.readers[old]).isdisjoint(self.readers[t])  # in W @ x + U @ h they are two
                    if is_apart and self.layers[first] is not self.layers[x] and np.array_equal(first.data, x.data):
                        self.layers[x] = self.layers[first]
                        self.layers[x].copies.append(x)
                        break
                recent[weight] = t

    def _connect(self) -> None:
        between = self.active - set(self.layers)
        for t, layer in self.layers.items():
            if layer.kind in ("word", "input"):
                layer.parameters = [t.inputs[0]] if layer.kind == "word" else []
                layer.role = layer.kind, self.width(t), frozenset(layer.parameters)
                continue
            layer.nodes = reach([t], between)
            read = dict.fromkeys(x for node in layer.nodes for x in node.inputs)
            layer.sources = list(dict.fromkeys(self.layers[x] for x in read if x in self.layers))
            given = reach(x for x in read if x not in self.active)
            learned = [x for x in given if not x.op and x.requires_grad]
            layer.parameters = list(dict.fromkeys([*self.weights(layer.nodes), *learned]))
            gates = (x.role for x in layer.sources if x.parameters)
            layer.role = op_name(t), frozenset(layer.parameters or gates), self._slice(layer)

    def _slice(self, layer: Layer) -> str:
        """Gates that are cut from one product differ only in where they are cut."""
        cuts = [t for t in layer.nodes if t not in self.products and t.inputs and not self.moves(t)]
        return str([t.params for t in cuts if self.width(t) < self.width(t.inputs[0]) and op_name(t) != "sum"])

    def weights(self, nodes: Iterable[Tensor]) -> list[Tensor]:
        """The weights that these nodes multiply by, as they were before any transposing."""
        factors = [self.products[t][0] for t in nodes if t in self.products]
        return list(dict.fromkeys(next((x for x in reach([w]) if x.requires_grad), w) for w in factors))

    def weights_between(self, source: Layer, layer: Layer) -> list[Tensor]:
        """Those that act on this source on its way to the layer."""
        inside, copies = set(layer.nodes), set(source.copies)
        products = (t for t in layer.nodes if t in self.products)
        return self.weights(t for t in products if any(copies.intersection(x.inputs) for x in reach([t], inside)))

    def _find_loops(self) -> None:
        """Roles that feed one another in a circle are one recurrent cell."""
        feeds: dict[Hashable, set[Hashable]] = defaultdict(set)
        for layer in self.layers.values():
            feeds[layer.role].update(x.role for x in layer.sources)
        repeats = Counter(layer.role for layer in self.layers.values())
        before: dict[Hashable, set[Hashable]] = defaultdict(set)
        for role in (role for role in feeds if repeats[role] > 1):
            new = feeds[role]
            while new:
                before[role] |= new
                new = {earlier for known in new for earlier in feeds[known]} - before[role]
        order = {role: i for i, role in enumerate(feeds)}
        loops = {role: frozenset(other for other in list(before[role]) if role in before[other]) for role in feeds}
        for layer in self.layers.values():
            if loop := loops[layer.role]:
                steps = [x.step + (order[x.role] >= order[layer.role]) for x in layer.sources if x.role in loop]
                layer.loop, layer.step = loop, max(steps, default=1)
        reads: dict[Tensor, list[Layer]] = defaultdict(list)
        for t, (_, x) in self.products.items():
            reads[self.weights([t])[0]] += [self.layers[y] for y in self.beneath(x) if y in self.layers]
        for layers in (layers for layers in reads.values() if any(layer.loop for layer in layers)):
            for layer in layers:  # one weight reads it, and later the states
                layer.starts = layer.kind == "input"


def _is_lookup(t: Tensor) -> bool:
    if op_name(t) != "index" or isinstance(key := t.params["key"], tuple | slice) or not t.size:
        return False
    table = t.inputs[0]
    is_table = not table.op and table.ndim == 2 and (table.requires_grad or bool(table.labels))
    return is_table and np.asarray(key).dtype.kind in "iu"


def _counts_positions(lookup: Tensor) -> bool:
    key = np.ravel(lookup.params["key"])
    return len(key) > 1 and np.array_equal(key, np.arange(len(key)))
