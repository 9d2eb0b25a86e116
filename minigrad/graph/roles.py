"""Which leaves are weights, inputs and targets.

What the user said comes first. Then how a leaf is used: one that multiplies a hidden layer is a weight, and what a
weight multiplies is an input. Last come the lectures' letters, and a view that relies on them says so.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..core import Tensor
from ..functions import ops
from . import uses
from .idioms import SIGMOIDS, Idiom
from .losses import LogLoss
from .wiring import MATRIX_PRODUCTS, MOVES, Wiring, op_name, reached

_LETTERS = {
    "weight": r"(W[a-z]{0,2}|[wbUV][a-z]?|[CEPθγβ]|theta|gamma|beta)([\d_].*)?|.*(weight|bias|embed).*",
    "input": r"([xX]|inputs?|features?|data)s?(_?\d+|_[a-z]+|b)?|[hc]_?(0|prev)",
    "target": r"([yY]|t|targets?|labels?)s?(_?\d+|_(true|train|test|batch|onehot|i|t)|b)?",
}


def by_letter(name: str) -> str:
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
        self.letters = {x: by_letter(names[x]) for x in self.leaves if x in names}
        self.lookups = set(uses.lookups(graph))
        self.tables = dict(uses.tables(self.lookups))
        self.active: set[Tensor] = set()
        self.doubtful = {*uses.attended(graph, idioms.values()), *filter(uses.links_examples, self.leaves)}

        # 1. What the user said. A plain array, requires_grad=False or a list of the weights says what is no weight.
        self.of = dict.fromkeys(uses.module_weights(graph) if weights is None else weights, Role("weight", "told"))
        self.data = {x for x in self.leaves if x not in self.of and (weights is not None or not x.requires_grad)}
        self.of |= {x: Role("constant", "use") for x in self.leaves if x not in self.of and self._is_setting(x)}

        # 2. How each leaf is used. The model is what comes before a prediction or a matrix product; the rest is loss.
        factors = [x for node in graph.products if op_name(node) in MATRIX_PRODUCTS for x in node.inputs]
        predictions = self._find_targets(reached(factors))
        self.model = reached([*predictions, *factors])
        self.before_activation = reached([*predictions, *factors, *(idiom.input for idiom in idioms.values())])
        self.has_plain_target = any(x.ndim == 2 and role == ("target", "told") for x, role in self.of.items())
        for weight in uses.evident_weights(graph, self.lookups, self.before_activation):
            self._decide(weight, "weight", "use")
        self._spread("use")
        self._read_the_rest()
        still_open = [x for x in self.leaves if x not in self.of and x not in self.data]

        # 3. The lectures' letters. A matrix whose rows are looked up is a table of words, unless it is called X.
        for x in self.leaves:
            is_table = self.tables.get(x) or (x in self.tables and x in names)
            if kind := self.letters.get(x) or ("weight" if is_table else ""):
                self._decide(x, kind, "letter")
        self._spread("letter")
        self._read_as_formula(still_open, bool(predictions))

    def sure(self, leaf: Tensor | None) -> str:
        """The leaf's role, unless that rests on a letter."""
        role = self.of.get(self.graph.original(leaf)) if leaf is not None else None
        return "unknown" if role is None or role.reason == "letter" else role.kind

    def is_open(self, leaf: Tensor) -> bool:
        """Whether nothing but a letter tells if the leaf is a weight."""
        return self.sure(leaf) == "unknown" and self.graph.original(leaf) not in self.data

    def _decide(self, leaf: Tensor | None, kind: str, reason: str) -> None:
        """The first decision stands. Only its own letter makes a weight of a doubtful leaf."""
        if leaf is None or leaf in self.of:
            return
        is_doubtful = leaf in self.doubtful and (reason, self.letters.get(leaf)) != ("letter", "weight")
        if kind != "weight" or not (leaf in self.data or is_doubtful):
            self.of[leaf] = Role(kind, "told" if leaf in self.data and reason == "use" else reason)

    def _kind(self, x: Tensor) -> str:
        """Of the one leaf that x comes from."""
        leaf = self.graph.only_leaf.get(x)
        return self.of[leaf].kind if leaf in self.of else "data" if leaf in self.data else "unknown"

    def _is_setting(self, leaf: Tensor) -> bool:
        """A plain number, or the whole number n in xⁿ or in total / n."""
        has_company = (len(self.graph.operands(node)) > 1 for node, _ in self.graph.readers[leaf])
        return leaf in self.graph.numbers or (self.graph.is_count(leaf) and any(has_company))

    def _find_targets(self, hidden: set[Tensor]) -> list[Tensor]:
        """Decide on the leaves that a loss compares with a prediction, and return those predictions."""
        only_leaf, numbers = self.graph.only_leaf, self.graph.numbers
        pairs = [(loss.scores, loss.target_node) for loss in self.losses]
        for error in (node for node in uses.errors(self.graph) if node not in hidden or node.op is ops.mse):
            for prediction, target in (error.inputs, error.inputs[::-1]):
                is_scaled = prediction.op is ops.multiply and self.letters.get(target) != "weight" and not target.op
                is_computed = prediction not in numbers and (prediction not in only_leaf or is_scaled)  # as 2·a is
                # In y − w·x − b, the last difference does not tell y from b.
                if is_computed and (target in only_leaf or target in numbers) and prediction.op is not ops.subtract:
                    is_shared = target.size < prediction.size and target.requires_grad  # as a cluster's centre is
                    pairs.append((prediction, None if is_shared else target))
        read = reached(prediction for prediction, _ in pairs)
        for leaf in (only_leaf.get(target) for _, target in pairs if target is not None):
            self._decide(None if leaf in read else leaf, "target", "use")  # an autoencoder's target is its input
        return [prediction for prediction, _ in pairs]

    def _spread(self, reason: str) -> None:
        """Go through the products again and again, since each decision may allow another."""
        known = -1
        while known < len(self.of) and (not self.active or len(self.of) < len(self.leaves)):
            known = len(self.of)
            self._find_active()
            for node in self.graph.products:
                self._read_product(node, node.inputs[0], node.inputs[1], reason)
                self._read_product(node, node.inputs[1], node.inputs[0], reason)
            for node in (node for node in self.graph.nodes if node.op is ops.concatenate and node in self.model):
                for x in self.data.intersection(map(self.graph.only_leaf.get, node.inputs)):
                    self._decide(x, "input", reason)
            if known == len(self.of):
                self._read_first_layers(reason)
        self._find_active()

    def _find_active(self) -> None:
        """A hidden layer depends on an input even if we cannot tell which of w and x that is."""
        self.active.update(x for x in self.idioms if x not in self.graph.only_leaf and x not in self.graph.numbers)
        self.active.update(x for x in self.lookups if self.tables.get(x.inputs[0]) or self._kind(x) == "weight")
        self.active.update(x for x in self.graph.only_leaf if self._kind(x) == "input")
        self.active.update(x for x in self.graph.nodes if not self.active.isdisjoint(x.inputs))

    def _read_product(self, node: Tensor, a: Tensor, b: Tensor, reason: str) -> None:
        """What the factor b tells about the factor a."""
        leaf = self.graph.only_leaf.get(a)
        if leaf is None or leaf in self.of or leaf is self.graph.only_leaf.get(b):
            return
        if leaf not in self.data and self.tables.get(leaf):
            return  # words and examples are multiplied alike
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
        elif kind == "weight" and (is_matrix or (is_neuron and a.size >= b.size and op_name(b) in {"", *MOVES})):
            # Beside plain ratings, a tracked matrix is rather the other factor of a factorisation.
            is_factor = self.has_plain_target and self.of[self.graph.only_leaf[b]].reason == "use"
            self._decide(leaf if leaf in self.data or not (is_factor or leaf in self.tables) else None, "input", reason)

    def _is_gate(self, x: Tensor, leaf: Tensor) -> bool:
        """Whether x is a sigmoid, or 1 minus one, whose weights are used again after the leaf, as in a loop."""
        x = x.inputs[1] if x.op is ops.subtract else x
        is_sigmoid = x in self.idioms and self.idioms[x].kind in SIGMOIDS
        last_use, _ = self.graph.readers[leaf][-1]
        weights = [w for w in reached([x]) if not w.op] if is_sigmoid else []
        return any(use.born > last_use.born and use in self.model for w in weights for use, _ in self.graph.readers[w])

    def _read_first_layers(self, reason: str) -> None:
        """In A @ B of two leaves, one gives the result its examples and the other its features. That is the weight.

        The features lie along the axis of a bias, of a softmax, or of the sum in the next layer, if these all agree.
        """
        only_leaf = self.graph.only_leaf
        features = defaultdict(set, {loss.scores: {loss.axis} for loss in self.losses})
        for node in (node for node in reversed(self.graph.nodes) if node.ndim or node.op is ops.matmul):
            axes = features[node] - {None}
            if node.op in (ops.matmul, ops.linear):
                a, b = node.inputs[:2]
                if self._kind(b) == "weight":
                    features[a].add(-1)
                elif self._kind(a) == "weight":
                    features[b].add(-min(b.ndim, 2))
                elif len(axes) == 1 and all(x in only_leaf and self._kind(x) == "unknown" for x in (a, b)):
                    weight = only_leaf[b if (axes == {-1}) == (b.ndim > 1) else a]
                    self._decide(None if self.tables.get(weight) else weight, "weight", reason)
            elif node.op not in (ops.transpose, ops.einsum):
                for bias in (x for x in node.inputs if node.op is ops.add and x in only_leaf and node.ndim < 3):
                    axes.add(uses.axis_of_features(node, bias) if self._kind(bias) in ("unknown", "weight") else None)
                for x in (x for x in node.inputs if x.shape == node.shape):
                    features[x] |= axes

    def _read_the_rest(self) -> None:
        """λ in λ · sum(W²) is a constant. The a of tanh(2·a) is a weight, and so is a table beside plain inputs."""
        graph, has_plain_input = self.graph, Role("input", "told") in self.of.values()
        for x in (x for x in self.leaves if x not in self.of):
            readers = [node for node, _ in graph.readers[x]]
            only_scales = all(node.op in (ops.multiply, ops.divide) and not node.ndim for node in readers)
            is_table = has_plain_input and all(node.op is ops.index for node in readers)
            if x not in self.before_activation:
                is_penalty = only_scales and self.active and self.active.isdisjoint(readers)
                self._decide(x if is_penalty else None, "constant", "use")
            elif is_table or (only_scales and all(node in graph.only_leaf for node in readers)):
                self._decide(None if hasattr(x, "origin") else x, "weight", "use")  # record() tracks all, unasked
        self._spread("use")

    def _read_as_formula(self, leaves: list[Tensor], has_prediction: bool) -> None:
        """x² + y² is no model, and x and y are what we solve for."""
        graph, undecided = self.graph, [x for x in leaves if x not in self.of]
        has_weight = any(role.kind == "weight" for role in self.of.values())
        if not has_weight and (len(leaves) == 1 or not (has_prediction or undecided)):
            has_layer = len(leaves) > 1 and any(op_name(x) in MATRIX_PRODUCTS for x in graph.products)
            self.of |= dict.fromkeys(leaves, Role("weight", "letter" if has_layer else "use"))
        elif not has_weight and len(undecided) == 1:
            self.of[undecided[0]] = Role("weight", "letter")
        elif not has_prediction and all(x in graph.only_leaf or len(graph.operands(x)) < 2 for x in graph.products):
            self.of |= dict.fromkeys(undecided, Role("weight", "use"))
