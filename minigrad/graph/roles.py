"""Which leaves are weights, inputs and targets.

What the user said comes first. Then how a leaf is used: one that multiplies a hidden layer is a weight, and what a
weight multiplies is an input. Last come the lectures' letters, and a view that relies on them says so.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core import Tensor, Value
from ..functions import ops
from .idioms import Idiom
from .losses import LogLoss
from .wiring import MATRIX_PRODUCTS, PRODUCTS, Wiring, op_name

_LETTERS = {
    "weight": r"(W[a-z]{0,2}|[wbUV][a-z]?|[CEPθγβ]|theta|gamma|beta)([\d_].*)?|.*(weight|bias|embed).*",
    "input": r"([xX]|inputs?|features?|data)s?(_?\d+|_[a-z]+|b)?|[hc]_?(0|prev)",
    "target": r"([yY]|t|targets?|labels?)s?(_?\d+|_(true|train|test|batch|onehot|i|t)|b)?",
}


def _by_letter(name: str) -> str:
    """The role that the lectures give that name, if any. Of layers[0].W, the W counts."""
    letters = re.sub(r"\[.*?\]", "", unicodedata.normalize("NFKC", name)).rpartition(".")[2]
    return next((kind for kind, pattern in _LETTERS.items() if re.fullmatch(pattern, letters)), "")


def _is_square(node: Tensor) -> bool:
    return op_name(node) in PRODUCTS and node.inputs[0] is node.inputs[-1]


class Role(NamedTuple):
    kind: str = "unknown"  # or "weight", "input", "target", "constant"
    reason: str = ""  # "told", "use" or "letter"


class Roles:
    """`of` has each leaf whose role is known, and `active` each node that depends on an input."""

    def __init__(
        self,
        graph: Wiring,
        idioms: Mapping[Tensor, Idiom],
        losses: Iterable[LogLoss],
        names: Mapping[Tensor, str],
        weights: Collection[Tensor] | None,
    ) -> None:
        self.graph, self.idioms, self.losses = graph, idioms, list(losses)
        leaves = [x for x in graph.nodes if not x.op and graph.original(x) is x]
        self.of = {x: Role("weight", "told") for x in (self._in_modules() if weights is None else weights)}
        self.of |= {x: Role("constant", "use") for x in leaves if x not in self.of and self._is_setting(x)}
        # The user said that these are no weights, by a plain array, by requires_grad=False or by listing the others.
        self.data = {x for x in leaves if x not in self.of and (weights is not None or not x.requires_grad)}
        self.letters = {x: _by_letter(names.get(x, "")) for x in leaves}
        self.active: set[Tensor] = set()
        self.lookups = {x for x in graph.nodes if self._is_lookup(x)}

        predictions = self._find_targets()
        operands = [x for node in graph.nodes if op_name(node) in MATRIX_PRODUCTS for x in node.inputs]
        self.in_model = self._before([*predictions, *operands])  # and so no part of the loss
        self.before_activation = self._before([*self.in_model, *(idiom.input for idiom in idioms.values())])
        self._may_be_tables: set[Tensor] = set()
        self._read_tables()
        self._spread("use")
        for x in leaves:
            if predictions and not x.ndim and self._only_scales_the_loss(x):
                self._decide(x, "constant", "use")

        self._read_the_rest(leaves)
        by_use = set(self.of)
        for x in leaves:
            if kind := self.letters[x] or ("weight" if x in self._may_be_tables and names.get(x) else ""):
                self._decide(x, kind, "letter")
        if self.of.keys() != by_use:
            self._spread("letter")
        self._settle([x for x in leaves if x not in self.data and x not in by_use], bool(predictions))

    def sure(self, leaf: Tensor | None) -> str:
        """The leaf's role, unless that rests on a letter."""
        role = self.of.get(self.graph.original(leaf), Role()) if leaf is not None else Role()
        return "unknown" if role.reason == "letter" else role.kind

    def may_be_weight(self, leaf: Tensor) -> bool:
        return self.sure(leaf) == "weight" or (self.sure(leaf) == "unknown" and leaf not in self.data)

    def _decide(self, leaf: Tensor | None, kind: str, reason: str) -> None:
        """The first decision stands."""
        if leaf is not None and leaf not in self.of and not (kind == "weight" and leaf in self.data):
            self.of[leaf] = Role(kind, "told" if leaf in self.data and reason == "use" else reason)

    def _kind(self, x: Tensor) -> str:
        """Of the one leaf that x comes from."""
        leaf = self.graph.only_leaf.get(x)
        return self.of[leaf].kind if leaf in self.of else "data" if leaf in self.data else "unknown"

    def _before(self, nodes: Iterable[Tensor]) -> set[Tensor]:
        found = set(nodes)
        for node in reversed(self.graph.nodes):
            found.update(node.inputs if node in found else ())
        return found

    def _in_modules(self) -> Iterator[Tensor]:
        modules = {}
        for group in {node.group for node in self.graph.nodes}:
            while group:
                modules[id(group.module)], group = group.module, group.parent
        held = {p for module in modules.values() if module is not None for p in module.parameters()}
        return (x for x in self.graph.nodes if x in held)

    def _is_setting(self, leaf: Tensor) -> bool:
        """A plain number, or the whole number n in xⁿ or in total / n."""
        has_company = any(len(self.graph.operands(node)) > 1 for node, _ in self.graph.readers[leaf])
        return leaf in self.graph.numbers or (self.graph.is_count(leaf) and has_company)

    def _only_scales_the_loss(self, leaf: Tensor) -> bool:
        """As λ does in a penalty."""
        return leaf not in self.before_activation and all(
            op_name(node) in ("multiply", "divide") and not node.ndim and node not in self.active
            for node, _ in self.graph.readers[leaf]
        )

    # Targets

    def _find_targets(self) -> list[Tensor]:
        """Decide on the leaves that a loss compares with a prediction, and return those predictions."""
        only_leaf, numbers = self.graph.only_leaf, self.graph.numbers
        pairs = [(loss.scores, loss.target_node) for loss in self.losses]
        for node in filter(self._is_error, self.graph.nodes):
            for prediction, target in (node.inputs, node.inputs[::-1]):
                is_scaled = prediction.op is ops.multiply and self.letters.get(target, "weight") != "weight"  # 2·a − y
                is_computed = prediction not in only_leaf or is_scaled
                is_given = target in only_leaf or target in numbers
                # In y − w·x − b, the last difference does not tell y from b.
                if is_computed and is_given and prediction not in numbers and prediction.op is not ops.subtract:
                    pairs.append((prediction, target))
        predictions = [prediction for prediction, _ in pairs]
        in_model = self._before(predictions)
        for _, target in pairs:
            if target is not None and (leaf := self.graph.only_leaf.get(target)) not in in_model:  # as in autoencoders
                self._decide(leaf, "target", "use")
        return predictions

    def _is_error(self, node: Tensor) -> bool:
        """A difference that is only ever squared, or taken without its sign."""
        uses = [use for use, _ in self.graph.readers[node]]
        is_size = [op_name(use) in ("power", "abs", "norm") or _is_square(use) for use in uses]
        return op_name(node) == "mse" or (op_name(node) == "subtract" and bool(uses) and all(is_size))

    # Tables

    def _is_lookup(self, node: Tensor) -> bool:
        """Whole rows of a matrix, by their numbers."""
        if op_name(node) != "index" or node.inputs[0].op or node.inputs[0].ndim != 2:
            return False
        key = node.params["key"]
        is_rows = not isinstance(key, tuple | slice) and np.asarray(key).dtype.kind in "iu"
        return is_rows and (node.ndim > 1 or all(op_name(x) != "index" for x, _ in self.graph.readers[node]))

    def _read_tables(self) -> None:
        """Words come in any order, where a loop takes the rows of the data one after another."""
        picks: dict[Tensor, list[Value]] = defaultdict(list)
        for x in (x for x in self.graph.nodes if x in self.lookups):
            picks[x.inputs[0]].append(np.asarray(x.params["key"]) % len(x.inputs[0]))
        for matrix, keys in picks.items():
            rows = np.concatenate([key.ravel() for key in keys])
            one_by_one, count = not any(key.ndim for key in keys), len(np.unique(rows))
            jumps = one_by_one and np.any((abs(np.diff(rows)) > 1) & (rows[1:] != rows[0]))
            repeats = count < len(matrix) and any(len(np.unique(key)) < key.size for key in keys)
            if (matrix.labels or {}).get(0) or repeats or (jumps and not count == len(rows) == len(matrix)):
                self._decide(matrix, "weight", "use")
            elif matrix not in self.data and (jumps or not one_by_one or count < len(matrix)):
                self._may_be_tables.add(matrix)

    # Weights and inputs

    def _spread(self, reason: str) -> None:
        """Each decision may allow another."""
        count = -1
        while count < len(self.of):
            count = len(self.of)
            for node in self.graph.nodes:
                if op_name(node) in PRODUCTS and len(node.inputs) > 1:
                    self._read_product(node, *node.inputs[:2], reason)
                    self._read_product(node, *node.inputs[1::-1], reason)
                elif op_name(node) == "concatenate" and node in self.in_model:
                    for x in self.data.intersection(map(self.graph.only_leaf.get, node.inputs)):
                        self._decide(x, "input", reason)
                if self._is_active(node):
                    self.active.add(node)
            if count == len(self.of):
                self._read_first_layers(reason)
        self._read_biases(reason)

    def _is_active(self, node: Tensor) -> bool:
        """A hidden layer depends on an input even if we cannot tell which of w and x that is."""
        is_hidden = node in self.idioms and node not in self.graph.only_leaf and node not in self.graph.numbers
        is_word = node in self.lookups and self._kind(node) == "weight"
        return is_hidden or is_word or self._kind(node) == "input" or not self.active.isdisjoint(node.inputs)

    def _read_product(self, node: Tensor, a: Tensor, b: Tensor, reason: str) -> None:
        """What the factor b tells about the factor a."""
        leaf, kind = self.graph.only_leaf.get(a), self._kind(b)
        if leaf is None or leaf in self.of or leaf is self.graph.only_leaf.get(b):
            return
        is_matrix = op_name(node) in MATRIX_PRODUCTS and (node.size > 1 or node in self.before_activation)
        is_summed = any(op_name(x) == "sum" for x, _ in self.graph.readers[node])
        is_neuron = node in self.before_activation and (is_summed or not a.ndim or not b.ndim)
        if op_name(node) == "linear" and a is node.inputs[1]:
            self._decide(leaf, "constant" if leaf in self.data else "weight", reason)
        elif b in self.active and b not in self.graph.only_leaf:
            # Entry by entry, a tensor in b's own shape may be a mask, and after the model a label of ±1.
            if is_matrix or (node in self.in_model and (a.size < b.size or not a.ndim) and not self._is_gated(leaf, b)):
                self._decide(leaf, "constant" if leaf in self.data and is_matrix else "weight", reason)
        elif (is_matrix or is_neuron) and (b in self.active or kind == "data"):
            self._decide(leaf, "weight", reason)
        elif (is_matrix or is_neuron) and kind == "weight" and leaf not in self._may_be_tables:
            self._decide(leaf, "input", reason)

    def _is_gated(self, leaf: Tensor, gate: Tensor) -> bool:
        """Whether the leaf may be a first state that a gate lets through: the gate's own weights outlast it."""
        if op_name(gate) == "subtract":
            gate = gate.inputs[1]
        is_gate = gate in self.idioms and self.idioms[gate].kind.startswith("sigmoid")
        return is_gate and self._read_until[gate] > self._read_until[leaf]

    @cached_property
    def _read_until(self) -> dict[Tensor, int]:
        """For each node, when the model last reads any leaf behind it."""
        until = {
            self.graph.original(x): node.born for node in self.graph.nodes if node in self.in_model for x in node.inputs
        }
        for node in self.graph.nodes:
            until[node] = max(until[x] for x in node.inputs) if node.op else until.get(self.graph.original(node), 0)
        return until

    def _read_first_layers(self, reason: str) -> None:
        """In A @ B of two leaves, one gives the result its examples and the other its features. That is the weight."""
        features = {loss.scores: loss.axis for loss in self.losses if loss.axis}  # the axis, counted from the end
        for node in reversed(self.graph.nodes):
            name = op_name(node)
            if name in ("matmul", "linear") and all(x in self.graph.only_leaf for x in node.inputs[:2]):
                axis = self._axis_of_bias(node) or features.get(node)
                a, b = node.inputs[:2]
                if (
                    axis
                    and node.ndim
                    and {self._kind(a), self._kind(b)} == {"unknown"}
                    and self.active.isdisjoint([a, b])
                ):
                    self._decide(self.graph.only_leaf[b if (axis == -1) == (b.ndim > 1) else a], "weight", reason)
            elif name in ("matmul", "linear"):
                a, b = node.inputs[:2]
                if self._kind(b) == "weight":
                    features[a] = -1
                elif self._kind(a) == "weight":
                    features[b] = -min(b.ndim, 2)
            elif node in features and name not in ("transpose", "einsum"):
                features |= {x: features[node] for x in node.inputs if x.shape == node.shape}

    def _axis_of_bias(self, product: Tensor) -> int | None:
        """A bias has a number for each feature, and is the same for all examples."""
        for total, position in self.graph.readers[product]:
            if op_name(total) != "add" or total.shape != product.shape or product.ndim not in (1, 2):
                continue
            if (bias := total.inputs[1 - position]) in self.graph.only_leaf and self._kind(bias) in (
                "unknown",
                "weight",
            ):
                sizes = (1, 1, *bias.shape)
                axes = [axis for axis in (-1, -2)[: product.ndim] if sizes[axis] == product.shape[axis]]
                axes = [axis for axis in axes if len(axes) == 1 or sizes[axis] > 1]
                return axes[0] if len(axes) == 1 else -2 if not axes and product.ndim == 1 else None
        return None

    def _read_biases(self, reason: str) -> None:
        """A leaf that is added to a weighted sum, in a shape that all examples can share."""
        only_leaf = self.graph.only_leaf
        factors: defaultdict[Tensor | None, int] = defaultdict(int)  # how often each leaf is one
        products = [x for x in self.graph.nodes if op_name(x) in PRODUCTS and x not in only_leaf]
        for x in (x for product in products for x in product.inputs[:2]):
            factors[only_leaf.get(x)] += 1
        # How often each weighted sum's weights are used. What is added at one time step only is an input.
        uses = {
            x: min(factors[only_leaf[a]] if a in only_leaf else len(products) for a in x.inputs[:2]) for x in products
        }
        for node in self.graph.nodes:
            if op_name(node) == "linear" and len(node.inputs) == 3 and node.inputs[2].ndim == 1:
                self._decide(only_leaf.get(node.inputs[2]), "weight", reason)
            elif op_name(node) in ("add", "sum") and (sums := [x for x in node.inputs if x in uses]):
                uses[node] = min(uses[x] for x in sums)
                for x in node.inputs:
                    leaf = only_leaf.get(x)
                    is_shared = x.ndim < 2 or 1 in x.shape
                    if (
                        leaf is not None
                        and is_shared
                        and (node in self.before_activation or node is self.graph.root)
                        and not factors[leaf]
                    ):
                        is_whole = x.size == leaf.size and len(self.graph.readers[leaf]) >= uses[node]
                        self._decide(leaf if is_whole else None, "weight", reason)

    def _read_the_rest(self, leaves: list[Tensor]) -> None:
        """Where the user gives the inputs as plain arrays or numbers, a tensor in the model is there to be learned."""
        graph, doubtful = self.graph, set[Tensor | None]()
        is_plain = any(role == ("input", "told") and x.data.any() for x, role in self.of.items())
        has_plain_input = is_plain or any(self._kind(x) == "weight" for x in self.lookups)
        doubtful.update(x for x in leaves if hasattr(x, "origin"))  # record() tracks all arrays, unasked
        doubtful.update(
            graph.only_leaf.get(x) for node in graph.nodes if node.op and node.op.variadic for x in node.inputs
        )
        for node in (node for node in graph.nodes if op_name(node) in PRODUCTS):
            factors = graph.operands(node)[:2]
            if len(factors) == 2 and node not in graph.only_leaf:
                is_open = all(x in graph.only_leaf and self._kind(x) == "unknown" for x in factors)
                is_mask = node.op is ops.multiply and factors[0].size == factors[1].size  # or a label, or a first state
                doubtful.update(map(graph.only_leaf.get, factors) if is_open or is_mask else ())
        for x in (x for x in leaves if x in self.before_activation and x not in doubtful):
            scales_a_number = all(node.op is ops.multiply and not node.ndim for node, _ in graph.readers[x])
            if has_plain_input or scales_a_number:
                self._decide(x, "weight", "use")
        self._spread("use")

    def _settle(self, rest: list[Tensor], is_model: bool) -> None:
        """A formula such as x² + y² is no model. What it has left undecided is what we solve for."""
        graph, undecided = self.graph, [x for x in rest if x not in self.of]
        has_weight = any(role.kind == "weight" for role in self.of.values())
        products = [x for x in graph.nodes if op_name(x) in PRODUCTS and x not in graph.only_leaf]
        if not has_weight and (len(rest) == 1 or not (is_model or undecided)):  # in x · y, neither is the other's input
            self.of |= dict.fromkeys(rest, Role("weight", "use"))
        elif not has_weight and len(undecided) == 1:
            self.of[undecided[0]] = Role("weight", "letter")
        elif not is_model and all(len(graph.operands(x)) < 2 for x in products):
            self.of |= dict.fromkeys(undecided, Role("weight", "use"))
