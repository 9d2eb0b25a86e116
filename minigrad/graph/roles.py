"""Which leaves are weights, inputs and targets.

What the user said comes first. Then how a leaf is used: one that multiplies a hidden layer is a weight, and what a
weight multiplies is an input. Last come the lectures' letters, and a view that relies on them says so.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..core import Tensor, plain
from ..functions import ops
from . import uses
from .idioms import SIGMOIDS, Idiom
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


class Role(NamedTuple):
    kind: str = "unknown"  # or "weight", "input", "target", "constant"
    reason: str = ""  # "told", "use" or "letter"


class Roles:
    """`of` has each leaf whose role is known, and `active` each node that depends on an input."""

    def __init__(
        self,
        graph: Wiring,
        idioms: Mapping[Tensor, Idiom],
        losses: Collection[LogLoss],
        names: Mapping[Tensor, str],
        weights: Collection[Tensor] | None,
    ) -> None:
        self.graph, self.idioms, self.losses = graph, idioms, losses
        self.leaves = [x for x in graph.nodes if not x.op and graph.original(x) is x]
        self.letters = {x: _by_letter(names.get(x, "")) for x in self.leaves}
        self.lookups = set(uses.lookups(graph))
        self.tables = dict(uses.tables(self.lookups))
        self.biases = list(uses.biases(graph))
        self.active: set[Tensor] = set()
        self._spread_at = -1  # how many roles were known when the products were last read

        # 1. What the user said. A plain array, requires_grad=False or a list of the weights says what is no weight.
        self.of = dict.fromkeys(uses.module_weights(graph) if weights is None else weights, Role("weight", "told"))
        self.data = {x for x in self.leaves if x not in self.of and (weights is not None or not x.requires_grad)}
        self.of |= {x: Role("constant", "use") for x in self.leaves if x not in self.of and self._is_setting(x)}

        # 2. How each leaf is used. The model is what comes before a prediction or a matrix product; the rest is loss.
        factors = [x for node in graph.nodes if op_name(node) in MATRIX_PRODUCTS for x in node.inputs]
        predictions = self._find_targets(uses.before(graph, factors))
        self.model = uses.before(graph, [*predictions, *factors])
        self.before_activation = uses.before(graph, [*self.model, *(idiom.input for idiom in idioms.values())])
        self.needed_until = uses.last_needed(graph, self.model)
        for x in self.leaves:
            if self.tables.get(x):
                self._decide(x, "weight", "use")
        self._spread("use")
        self._read_the_rest()
        still_open = [x for x in self.leaves if x not in self.of and x not in self.data]

        # 3. The lectures' letters.
        for x in self.leaves:
            if kind := self.letters[x] or ("weight" if x in self.tables and x in names else ""):
                self._decide(x, kind, "letter")
        self._spread("letter")
        self._read_as_formula(still_open, bool(predictions))

    def sure(self, leaf: Tensor | None) -> str:
        """The leaf's role, unless that rests on a letter."""
        role = self.of.get(self.graph.original(leaf), Role()) if leaf is not None else Role()
        return "unknown" if role.reason == "letter" else role.kind

    def is_open(self, leaf: Tensor) -> bool:
        """Whether nothing but a letter tells if the leaf is a weight."""
        return self.sure(leaf) == "unknown" and self.graph.original(leaf) not in self.data

    def _decide(self, leaf: Tensor | None, kind: str, reason: str) -> None:
        """The first decision stands."""
        if leaf is not None and leaf not in self.of and not (kind == "weight" and leaf in self.data):
            self.of[leaf] = Role(kind, "told" if leaf in self.data and reason == "use" else reason)

    def _kind(self, x: Tensor) -> str:
        """Of the one leaf that x comes from."""
        leaf = self.graph.only_leaf.get(x)
        return self.of[leaf].kind if leaf in self.of else "data" if leaf in self.data else "unknown"

    def _is_setting(self, leaf: Tensor) -> bool:
        """A plain number, or the whole number n in xⁿ or in total / n."""
        has_company = any(len(self.graph.operands(node)) > 1 for node, _ in self.graph.readers[leaf])
        return leaf in self.graph.numbers or (self.graph.is_count(leaf) and has_company)

    def _find_targets(self, hidden: set[Tensor]) -> list[Tensor]:
        """Decide on the leaves that a loss compares with a prediction, and return those predictions."""
        only_leaf, numbers = self.graph.only_leaf, self.graph.numbers
        pairs = [(loss.scores, loss.target_node) for loss in self.losses]
        for error in (node for node in uses.errors(self.graph) if node not in hidden or node.op is ops.mse):
            for prediction, target in (error.inputs, error.inputs[::-1]):
                is_scaled = prediction.op is ops.multiply and self.letters.get(target, "weight") != "weight"  # 2·a − y
                is_computed = prediction not in numbers and (prediction not in only_leaf or is_scaled)
                # In y − w·x − b, the last difference does not tell y from b.
                if is_computed and (target in only_leaf or target in numbers) and prediction.op is not ops.subtract:
                    pairs.append((prediction, target))
        read = uses.before(self.graph, [prediction for prediction, _ in pairs])
        for leaf in (only_leaf.get(target) for _, target in pairs if target is not None):
            self._decide(None if leaf in read else leaf, "target", "use")  # an autoencoder's target is its input
        return [prediction for prediction, _ in pairs]

    def _spread(self, reason: str) -> None:
        """Go through the products again and again, since each decision may allow another."""
        while self._spread_at < len(self.of):
            self._spread_at = len(self.of)
            for node in self.graph.nodes:
                if op_name(node) in PRODUCTS and len(node.inputs) > 1:
                    self._read_product(node, node.inputs[0], node.inputs[1], reason)
                    self._read_product(node, node.inputs[1], node.inputs[0], reason)
                elif node.op is ops.concatenate and node in self.model:
                    for x in self.data.intersection(map(self.graph.only_leaf.get, node.inputs)):
                        self._decide(x, "input", reason)
                if self._is_active(node):
                    self.active.add(node)
            if self._spread_at == len(self.of):
                self._read_first_layers(reason)
        for bias, total in self.biases:
            if total in self.before_activation or total is self.graph.root:
                self._decide(bias, "weight", reason)

    def _is_active(self, node: Tensor) -> bool:
        """A hidden layer depends on an input even if we cannot tell which of w and x that is."""
        is_hidden = node in self.idioms and node not in self.graph.only_leaf and node not in self.graph.numbers
        is_word = node in self.lookups and self._kind(node) == "weight"
        return is_hidden or is_word or self._kind(node) == "input" or not self.active.isdisjoint(node.inputs)

    def _read_product(self, node: Tensor, a: Tensor, b: Tensor, reason: str) -> None:
        """What the factor b tells about the factor a."""
        leaf = self.graph.only_leaf.get(a)
        if leaf is None or leaf in self.of or leaf is self.graph.only_leaf.get(b):
            return
        kind = self._kind(b)
        is_inner = node.size == 1 and a.size == b.size and node.op is not ops.linear  # so it may be y · log p
        is_matrix = op_name(node) in MATRIX_PRODUCTS and (not is_inner or node in self.before_activation)
        is_summed = any(x.op is ops.sum for x, _ in self.graph.readers[node])
        is_neuron = node in self.before_activation and (is_summed or not a.ndim or not b.ndim)
        is_hidden = b in self.active and b not in self.graph.only_leaf
        if (is_matrix and is_hidden) or (node.op is ops.linear and a is node.inputs[1]):
            self._decide(leaf, "constant" if leaf in self.data else "weight", reason)
        elif is_hidden:
            # Entry by entry it may also be a mask, a step size, a first state or, after the model, a label of ±1.
            fits = 1 < a.size < b.size and not uses.is_mask(leaf) if b.ndim else not (a.ndim or self._is_gate(b, leaf))
            self._decide(leaf if fits and node in self.model else None, "weight", reason)
        elif (is_matrix or is_neuron) and (b in self.active or kind == "data"):
            self._decide(leaf, "weight", reason)
        elif kind == "weight" and (is_matrix or (is_neuron and a.size >= b.size)):
            self._decide(leaf if leaf in self.data or leaf not in self.tables else None, "input", reason)

    def _is_gate(self, x: Tensor, leaf: Tensor) -> bool:
        """Whether x is a sigmoid, or 1 minus one, whose own weights are still at work when the leaf is done with."""
        x = x.inputs[1] if x.op is ops.subtract else x
        return x in self.idioms and self.idioms[x].kind in SIGMOIDS and self.needed_until[x] > self.needed_until[leaf]

    def _read_first_layers(self, reason: str) -> None:
        """In A @ B of two leaves, one gives the result its examples and the other its features. That is the weight.

        The features lie along the axis of a bias, of a softmax, or of the sum in the next layer.
        """
        only_leaf = self.graph.only_leaf
        features = {loss.scores: loss.axis for loss in self.losses}
        for node in reversed(self.graph.nodes):
            if node.op in (ops.matmul, ops.linear):
                a, b = node.inputs[:2]
                if self._kind(b) == "weight":
                    features[a] = -1
                elif self._kind(a) == "weight":
                    features[b] = -min(b.ndim, 2)
                elif features.get(node) and all(x in only_leaf and self._kind(x) == "unknown" for x in (a, b)):
                    self._decide(only_leaf[b if (features[node] == -1) == (b.ndim > 1) else a], "weight", reason)
            elif node.op not in (ops.transpose, ops.einsum):
                inputs = [x for x in node.inputs if x.shape == node.shape and x.ndim]
                features |= dict.fromkeys(inputs, features[node]) if node in features else {}
                for bias in (x for x in node.inputs if node.op is ops.add and x in only_leaf and node.ndim < 3):
                    if self._kind(bias) in ("unknown", "weight") and (axis := uses.axis_of_features(node, bias)):
                        features |= dict.fromkeys(inputs, axis)

    def _read_the_rest(self) -> None:
        """Where the user gives the inputs as plain values, a tensor in the model is there to be learned."""
        graph, undecided = self.graph, {x for x in self.leaves if x not in self.of}
        has_plain_input = any(role == ("input", "told") and plain(x).any() for x, role in self.of.items())
        has_words = any(self._kind(x) == "weight" for x in self.lookups)
        doubtful = set(uses.could_be_data(graph, undecided - self.data))
        for x in (x for x in self.leaves if x in undecided):
            readers = [node for node, _ in graph.readers[x]]
            only_scales = all(node.op in (ops.multiply, ops.divide) and not node.ndim for node in readers)
            if x not in self.before_activation:
                is_penalty = only_scales and self.active and self.active.isdisjoint(readers)  # λ · sum(W²)
                self._decide(x if is_penalty else None, "constant", "use")
            elif x not in doubtful and not hasattr(x, "origin"):  # record() tracks every array, unasked
                self._decide(x if has_plain_input or has_words or only_scales else None, "weight", "use")
        self._spread("use")

    def _read_as_formula(self, leaves: list[Tensor], has_prediction: bool) -> None:
        """x² + y² is no model, and x and y are what we solve for."""
        graph, undecided = self.graph, [x for x in leaves if x not in self.of]
        has_weight = any(role.kind == "weight" for role in self.of.values())
        products = [x for x in graph.nodes if op_name(x) in PRODUCTS and x not in graph.only_leaf]
        if not has_weight and (len(leaves) == 1 or not (has_prediction or undecided)):
            self.of |= dict.fromkeys(leaves, Role("weight", "use"))
        elif not has_weight and len(undecided) == 1:
            self.of[undecided[0]] = Role("weight", "letter")
        elif not has_prediction and all(len(graph.operands(x)) < 2 for x in products):
            self.of |= dict.fromkeys(undecided, Role("weight", "use"))
