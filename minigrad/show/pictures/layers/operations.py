"""What each node of a graph does in a network: it looks up a word, applies a weight, moves values, or attends."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ....core import Tensor, Value, backpropagate, fitted, pull_back
from ....graph import Graph, by_birth, key_parts, op_name, reached
from .rows import Piece, Rows, run

ACTIVATIONS = {"tanh", "sigmoid", "sigmoid_of_negative", "relu", "leaky_relu", "softplus", "silu", "gelu", "gelu_tanh"}
PRODUCTS = {"matmul", "linear", "einsum", "conv1d"}
MAXIMA = {"max", "maximum", "max_pool1d", "adaptive_max_pool1d"}
POOLS = {"sum", "mean", "avg_pool1d", "adaptive_avg_pool1d", *MAXIMA - {"maximum"}}
JOINS = {"stack", "concatenate"}
MOVES = {"identity", "reshape", "squeeze", "expand_dims", "broadcast_to", "transpose", "index", "flip", "pad", *JOINS}


class Operations:
    """An idiom counts as one op, however many nodes spell it. `_kinds` has the nodes that are to get a box."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.rows = graph, Rows()
        idioms = {t: x for t, x in graph.idioms.items() if op_name(t) not in MOVES}  # a copy is no new layer
        self.idioms = {t: x for t, x in idioms.items() if x.kind in (*ACTIVATIONS, "softmax", "norm")}
        self.idioms |= {t: replace(x, kind="norm") for t, x in idioms.items() if x.kind == "scaled_norm"}
        for t in [t for t, x in self.idioms.items() if x.kind in ("softplus", "sigmoid_of_negative")]:
            if not self.idioms.keys().isdisjoint(self.idioms[t].nodes[:-1]):  # p stays in view in −log(p) and 1 − p
                del self.idioms[t]
        self.learned: set[Tensor] = set()  # the weights, and what is made of weights and constants alone
        self.from_data: set[Tensor] = set()
        self._sort_nodes()
        self.nodes = self.reach([graph.root])
        self.readers: dict[Tensor, list[Tensor]] = defaultdict(list)
        for node in self.nodes:
            for x in self.inputs(node):
                self.readers[x].append(node)
        self._kinds = dict.fromkeys(self._lookups(), "word")
        self.active: set[Tensor] = set()  # whatever depends on an input
        self.products: dict[Tensor, tuple[Tensor, Tensor]] = {}  # each one's weight, and what that acts on
        self._find_inputs()
        self.attention = dict(self._weighted_sums())  # each one's softmax

    def op(self, t: Tensor) -> str:
        return self.idioms[t].kind if t in self.idioms else op_name(t)

    def inputs(self, t: Tensor) -> tuple[Tensor, ...]:
        return (self.idioms[t].input,) if t in self.idioms else tuple(t.inputs)

    def reach(self, starts: Iterable[Tensor], through: Callable[[Tensor], bool] = lambda _: True) -> list[Tensor]:
        """The starts and what they were computed from, going back only `through` some nodes. Oldest first."""
        return by_birth(reached(starts, self.inputs, through))

    def back(self, t: Tensor, g: Value, wanted: list[Tensor], through: Iterable[Tensor]) -> dict[Tensor, Value]:
        """The gradients if t's is g, and only goes back `through` some nodes."""
        inside = set(through)
        return backpropagate(t, g, wanted, lambda node, i, g: passed(node, i, g) if node in inside else None)

    def rearranges(self, t: Tensor) -> bool:
        return self.op(t) in MOVES and t not in self._kinds and not picks_entries(t)

    def moves(self, t: Tensor) -> bool:
        """It rearranges other values, or drops some of them out."""
        masks = [x for x in t.inputs if x.ndim and x not in self.active and x not in self.learned]
        return (self.op(t) in MOVES and not picks_entries(t)) or (self.op(t) == "multiply" and bool(masks))

    def beneath(self, t: Tensor) -> list[Tensor]:
        """The values that t only moves; else t itself."""
        if t in self._kinds or not self.moves(t):
            return [t]
        return [found for x in t.inputs if x in self.active for found in self.beneath(x)]

    def pieces(self, t: Tensor, row: int, through: bool = False) -> list[Piece]:
        """What one row of t is a copy of; with `through`, even if t is a layer."""
        origins = [self.rows.origins(x, self.rearranges) for x in (t.inputs if through else [t])]
        return list(self.rows.pieces(self.rows.of(t, run(t, origins) if through else origins[0])[row]))

    def _sort_nodes(self) -> None:
        leaf, factors, scales = self.graph.only_leaf, set[Tensor | None](), set[Tensor | None]()
        for t in (t for t in self.graph.nodes if self.op(t) in (*PRODUCTS, "multiply")):
            leaves = {leaf.get(x) for x in t.inputs[:2] if looked_up(x) is None}
            (scales if self.op(t) == "multiply" and t.ndim and None in leaves else factors).update(leaves)
        for t in self.graph.nodes:
            role = "" if t.op else self.graph.role(t).kind
            if role == "unknown" and t not in factors:  # it is drawn the same, whether it is trained or not
                self.learned.update([t] * (t.requires_grad and t not in scales))
            elif role in ("input", "unknown") or not self.from_data.isdisjoint(t.inputs):
                self.from_data.add(t)
            elif role == "weight" or not self.learned.isdisjoint(t.inputs):
                self.learned.add(t)
            for x, weight in (t.inputs, t.inputs[::-1]) if self.op(t) in ("multiply", "add") else ():
                is_norm = x in self.idioms and self.op(x) == "norm"  # its scale and its shift count as part of it
                if is_norm and weight in self.learned and (weight.ndim == 1 or weight.size < x.size):
                    self.idioms[t] = replace(self.idioms[x], nodes=[*self.idioms[x].nodes, t])

    def _lookups(self) -> list[Tensor]:
        """Rows of a table that stand for words: not those for the positions 0, 1, 2, …, and not W[0] in W[0] @ x."""

        def counts_positions(t: Tensor) -> bool:
            ids = np.ravel(looked_up(t))
            return len(ids) > 1 and np.array_equal(ids, np.arange(len(ids)))

        def is_weight(t: Tensor) -> bool:
            factors = (x for use in self.readers[t] if self.op(use) in (*PRODUCTS, "multiply") for x in use.inputs)
            return any(x in self.from_data and len(np.unique(x.data)) > 2 for x in factors)  # and no mask

        found = [t for t in self.nodes if looked_up(t) is not None and t.inputs[0] in self.learned and not is_weight(t)]
        tables = {t.inputs[0] for t in [t for t in found if not counts_positions(t)] or found[:1]}
        return [t for t in found if t.inputs[0] in tables]

    def _find_inputs(self) -> None:
        for t in self._kinds:
            self.rows.axes[t] = 0 if isinstance(key := t.params["key"], tuple) and isinstance(key[0], slice) else -1
        for t in self.nodes:
            if t in self._kinds or not self.active.isdisjoint(self.inputs(t)):
                self.active.add(t)
                self.learned.discard(t)
            if factors := self._factors(t):
                self.products[t] = weight, x = factors
                on_columns = self.op(t) == "matmul" and t.inputs[0] is weight and x.ndim > 1
                for given in self._given(x):
                    self._kinds[given], self.rows.axes[given] = "input", -2 if on_columns and given.ndim > 1 else -1
                    self.active.add(given)
                self.active.update([t, x])
        starts = {self.graph.original(t): t for t in self._kinds if not t.op and self.graph.step(t)}
        for t in (t for t in self.nodes if self.graph.original(t) in starts):  # a gate reads its own copy of h₀
            self._kinds[t], self.rows.axes[t] = "input", self.rows.axes[starts[self.graph.original(t)]]
        self.active = set(self._kinds)
        for t in self.nodes:
            if t not in self._kinds and t.size and not self.active.isdisjoint(self.inputs(t)):
                self.active.add(t)
                self._follow_rows(t)

    def _factors(self, t: Tensor) -> tuple[Tensor, Tensor] | None:
        if self.op(t) not in (*PRODUCTS, "multiply") or not t.inputs[1:] or not all(x.size for x in t.inputs):
            return None
        for weight, x in t.inputs[:2], t.inputs[1::-1]:
            if weight in self.learned and (x in self.from_data or x in self.active):
                # Entry by entry, only in a neuron that is written out: w * x, or (w * x).sum().
                is_given = x in self._kinds or x not in self.active
                summed = is_given and (weight.ndim < 2 or self.op((self.readers[t] or [t])[0]) == "sum")
                written_out = not t.ndim or (summed and weight.shape in ((), x.shape))
                return (weight, x) if self.op(t) in PRODUCTS or written_out else None
        return None

    def _given(self, t: Tensor) -> list[Tensor]:
        """The inputs in what a weight acts on: x in [h; x], or in norm(x + P)."""
        if t in self._kinds or t in self.products:
            return []
        if t in self.active:
            holds_inputs = self.op(t) in MOVES
        else:
            is_first_step = self.op(t) == "concatenate" and self.graph.step(t) is not None
            holds_inputs = is_first_step or self.op(t) == "norm" or not self.learned.isdisjoint(self.inputs(t))
        if holds_inputs:
            return [found for x in self.inputs(t) if x in self.from_data for found in self._given(x)]
        is_padding = not t.op and not t.data.any() and not self.graph.step(t) and self.op(self.readers[t][0]) in JOINS
        return [] if t in self.active or is_padding else [t]

    def _follow_rows(self, t: Tensor) -> None:
        rows, op = self.rows, self.op(t)
        alike = [rows.axes[x] for x in self.inputs(t) if x in self.active and x.shape == t.shape]
        if t in self.products and op in PRODUCTS:
            weight = self.products[t][0]
            numbered = np.arange(float(weight.size)).reshape(weight.shape)
            rows.find_axis(t, [numbered if x is weight else np.ones(x.shape) for x in t.inputs])
        elif op in (*MOVES, *PRODUCTS, *POOLS) or (not alike and op in ("add", "subtract", "multiply")):
            rows.find_axis(t, [rows.ramp(x) if x in self.active else np.ones(x.shape) for x in t.inputs])
        else:
            rows.axes[t] = max(alike, key=lambda axis: axis is not None, default=-1)

    def _weighted_sums(self) -> Iterable[tuple[Tensor, Tensor]]:
        """Attention: a softmax's numbers weigh other computed vectors."""
        for t in (t for t in self.nodes if t in self.active and self.rows.width(t) > 1 and t not in self.products):
            product = t.inputs[0] if self.op(t) == "sum" else t
            is_product = self.op(product) in (PRODUCTS if product is t else {"multiply"})
            if is_product and self.active.issuperset(product.inputs):
                yield from ((t, a) for x in product.inputs for a in self.beneath(x) if self.op(a) == "softmax")


def passed(node: Tensor, position: int, g: Value) -> Value:
    """A step of the chain rule. NaN marks what is read: unlike a gradient, it passes a weight of 0 or a dead unit."""
    name = op_name(node) if np.isnan(g).any() else ""
    if name.endswith("pool1d") and node.shape[-1] == 1:  # it reads the windows that lose, too
        return np.broadcast_to(g, node.inputs[0].shape)
    if name == "where":
        return fitted(g, node, node.inputs[position])
    return pull_back(node, position, g)


def picks_entries(t: Tensor) -> bool:
    """Single numbers and not whole rows, as a maximum does that is taken by its place."""
    key = t.params.get("key")
    return isinstance(key, tuple) and sum(np.ndim(part) > 0 for part in key) == t.inputs[0].ndim > 1


def looked_up(t: Tensor) -> Value:
    """The numbers of the rows, or columns, that t picks from a matrix; else None."""
    if not (op_name(t) == "index" and t.size and not t.inputs[0].op and t.inputs[0].ndim == 2):
        return None
    picks = [np.asarray(part) for part in key_parts(t) if not (isinstance(part, slice) and part == slice(None))]
    return picks[0] if len(picks) == 1 and picks[0].dtype.kind in "iu" else None
