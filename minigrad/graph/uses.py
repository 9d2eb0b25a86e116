"""How a graph uses its leaves: the signs from which roles.py decides."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from ..core import Tensor, Value, plain
from ..functions import ops
from .idioms import Idiom
from .wiring import MATRIX_PRODUCTS, MOVES, PRODUCTS, Wiring, by_birth, enclosing, op_name


def module_weights(graph: Wiring) -> list[Tensor]:
    groups = {node.group for node in graph.nodes}
    modules = {id(around.module): around.module for group in groups for around in enclosing(group)}
    held = {p for module in modules.values() if module is not None for p in module.parameters()}
    return [x for x in graph.nodes if x in held]


def errors(graph: Wiring) -> Iterator[Tensor]:
    """The differences that are only ever squared, or taken without their sign."""
    for node in graph.nodes:
        uses = [use for use, _ in graph.readers[node]] if node.op is ops.subtract else []
        sizes = [op_name(use) in ("power", "abs", "norm") or _is_square(use) for use in uses]
        if node.op is ops.mse or (uses and all(sizes)):
            yield node


def _is_square(node: Tensor) -> bool:
    return op_name(node) in PRODUCTS and node.inputs[0] is node.inputs[-1]


def lookups(graph: Wiring) -> Iterator[Tensor]:
    """The nodes that pick whole rows of a matrix by their numbers, as C[word] and X[batch] do."""
    for node in graph.nodes:
        if node.op is ops.index and not node.inputs[0].op and node.inputs[0].ndim == 2:
            key = node.params["key"]
            is_entry = node.ndim == 1 and any(use.op is ops.index for use, _ in graph.readers[node])  # W[i][j]
            if not (is_entry or isinstance(key, tuple | slice)) and np.asarray(key).dtype.kind in "iu":
                yield node


def tables(lookups: Iterable[Tensor]) -> Iterator[tuple[Tensor, bool]]:
    """The matrices whose rows are not simply taken in turn, each with whether some rows come again or out of order.

    Those rows are words or examples. Rows that are taken in turn may also be the weights of one neuron each.
    """
    picks: dict[Tensor, list[Value]] = defaultdict(list)
    for node in by_birth(lookups):
        picks[node.inputs[0]].append(np.ravel(node.params["key"]) % len(node.inputs[0]))
    for matrix, keys in picks.items():
        rows = np.concatenate(keys)
        jumps = np.any((abs(np.diff(rows)) > 1) & (rows[1:] != rows[0]))
        if jumps or len(rows) > len(keys) or len(set(rows)) < len(matrix):
            yield matrix, bool(jumps or any(len(set(key)) < len(key) for key in keys))


def evident_weights(graph: Wiring, lookups: Iterable[Tensor], model: set[Tensor]) -> Iterator[Tensor]:
    """The leaves that are weights whatever the others turn out to be."""
    for node in lookups:
        if node.ndim > 2 or (node.inputs[0].labels or {}).get(0):  # each example picks several rows, or they are words
            yield node.inputs[0]
    biases = _biases(graph)
    yield from (bias for total, bias in biases.items() if total in model or total is graph.root)
    yield from _weights_of_one_neuron(graph, biases)


def _biases(graph: Wiring) -> dict[Tensor, Tensor]:
    """Each weighted sum to which a leaf is added, in a shape that all examples can share; and that leaf."""
    only_leaf, found = graph.only_leaf, {}
    products = [x for x in graph.products if x not in only_leaf]
    as_factor = Counter(only_leaf.get(x) for product in products for x in product.inputs[:2])
    # How often each weighted sum is made. A bias is added every time; what is added at one step only is an input.
    times = {product: min(as_factor[only_leaf.get(x)] for x in product.inputs[:2]) for product in products}
    for node in graph.nodes:
        if node.op in (ops.add, ops.sum) and (counts := [times[x] for x in node.inputs if x in times]):
            times[node] = min(counts)
        for x in node.inputs[2:] if node.op is ops.linear else node.inputs if node.op is ops.add else ():
            if node in times and x in only_leaf and (x.ndim < 2 or 1 in x.shape):
                leaf = only_leaf[x]
                if x.size == leaf.size and not as_factor[leaf] and len(graph.readers[leaf]) >= times[node]:
                    found[node] = leaf
    return found


def _weights_of_one_neuron(graph: Wiring, biases: dict[Tensor, Tensor]) -> Iterator[Tensor]:
    """In a network of scalars, w · x always goes with the same bias, and x is hidden or goes to several neurons."""
    total: dict[Tensor, Tensor] = {}  # the whole sum that each term is part of
    for node in (node for node in reversed(graph.nodes) if node.op is ops.add and not node.ndim):
        total |= dict.fromkeys(node.inputs, total.setdefault(node, node))
    bias_of = {total.get(node): bias for node, bias in biases.items()}
    terms = [x for x in graph.products if x in total and total[x] in bias_of]
    counts, neurons = Counter(map(total.get, terms)), defaultdict(set)
    for term in terms:
        for factor in term.inputs:
            neurons[factor].add(bias_of[total[term]])
    for term in terms:
        for w, x in (term.inputs[:2], term.inputs[1::-1]):
            is_hidden = x not in graph.only_leaf and x not in graph.numbers and counts[total[term]] > 1
            if not w.op and len(neurons[w]) == 1 and (is_hidden or len(neurons[x]) > 1):
                yield w


def axis_of_features(product: Tensor, bias: Tensor) -> int | None:
    """A bias has a number for each feature. Of a vector, −2 says that its only axis counts examples."""
    sizes = (1, 1, *bias.shape)
    axes = [axis for axis in (-1, -2)[: product.ndim] if sizes[axis] == product.shape[axis]]
    axes = [axis for axis in axes if len(axes) == 1 or sizes[axis] > 1]
    return axes[0] if len(axes) == 1 else -2 if not axes and product.ndim == 1 else None


def attended(graph: Wiring, idioms: Iterable[Idiom]) -> Iterator[Tensor]:
    """The leaves V and K of softmax(Q @ K.T) @ V. They stand where weights do, and yet they are often data."""
    for softmax in (idiom for idiom in idioms if idiom.kind == "softmax"):
        shares, values = [softmax.output], []
        for share in shares:  # the list grows as we go
            for use, _ in graph.readers[share]:
                if op_name(use) in MOVES or (use.op is ops.multiply and use.size == share.size):  # as dropout does
                    shares.append(use)
                elif op_name(use) in PRODUCTS:
                    values += [graph.only_leaf[x] for x in use.inputs if x in graph.only_leaf and x.ndim > 1]
        scores = softmax.input
        while scores.op and op_name(scores) not in MATRIX_PRODUCTS:
            scores = max(scores.inputs, key=lambda x: (x not in graph.only_leaf, x.size))
        keys = [graph.only_leaf[x] for x in scores.inputs if x in graph.only_leaf]
        yield from values + keys if values else ()


def is_mask(leaf: Tensor) -> bool:
    """Whether some of its entries are zero and the others positive."""
    values = plain(leaf)
    return bool(leaf.size and values.min() == 0 < values.max())


def links_examples(leaf: Tensor) -> bool:
    """Whether the matrix looks like a graph's edges, or like an average over examples, and not like weights."""
    values = plain(leaf)
    if leaf.ndim != 2 or leaf.size <= 4 or not values.min() >= 0 or values.min() == values.max():
        return False
    return is_mask(leaf) or np.array_equal(values, values.T) or np.allclose(values.sum(1), 1)
