"""How a graph uses its leaves: the signs from which roles.py decides."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from ..core import Tensor, Value, plain
from ..functions import ops
from .wiring import MATRIX_PRODUCTS, PRODUCTS, Wiring, op_name


def before(graph: Wiring, nodes: Iterable[Tensor]) -> set[Tensor]:
    """The nodes, and all that they were computed from."""
    found = set(nodes)
    for node in reversed(graph.nodes):
        found.update(node.inputs if node in found else ())
    return found


def module_weights(graph: Wiring) -> list[Tensor]:
    modules = {}
    for group in {node.group for node in graph.nodes}:
        while group:
            modules[id(group.module)], group = group.module, group.parent
    held = {p for module in modules.values() if module is not None for p in module.parameters()}
    return [x for x in graph.nodes if x in held]


def errors(graph: Wiring) -> Iterator[Tensor]:
    """The differences that are only ever squared, or taken without their sign."""
    for node in graph.nodes:
        uses = [use for use, _ in graph.readers[node]] if node.op is ops.subtract else []
        squares = {use for use in uses if op_name(use) in PRODUCTS and use.inputs[0] is use.inputs[-1]}
        sizes = [use in squares or op_name(use) in ("power", "abs", "norm") for use in uses]
        if node.op is ops.mse or (uses and all(sizes)):
            yield node


def lookups(graph: Wiring) -> Iterator[Tensor]:
    """The nodes that pick whole rows of a matrix by their numbers, as C[word] does."""
    for node in graph.nodes:
        if node.op is ops.index and not node.inputs[0].op and node.inputs[0].ndim == 2:
            key = node.params["key"]
            is_entry = node.ndim == 1 and any(use.op is ops.index for use, _ in graph.readers[node])  # W[i][j]
            if not (is_entry or isinstance(key, tuple | slice)) and np.asarray(key).dtype.kind in "iu":
                yield node


def tables(lookups: Iterable[Tensor]) -> Iterator[tuple[Tensor, bool]]:
    """The matrices that may be tables of words, each with whether that is sure.

    Words come in any order and come again, where a loop or a batch takes each row of the data in turn.
    """
    picks: dict[Tensor, list[Value]] = defaultdict(list)
    for node in sorted(lookups, key=lambda node: node.born):
        picks[node.inputs[0]].append(np.asarray(node.params["key"]) % len(node.inputs[0]))
    for matrix, keys in picks.items():
        rows = np.concatenate([key.ravel() for key in keys])
        one_by_one, has_all = not any(key.ndim for key in keys), len(np.unique(rows)) == len(matrix)
        jumps = one_by_one and np.any((abs(np.diff(rows)) > 1) & (rows[1:] != rows[0]))
        repeats = not has_all and any(len(np.unique(key)) < key.size for key in keys)
        is_shuffled = has_all and len(rows) == len(matrix)
        if (matrix.labels or {}).get(0) or repeats or (jumps and not is_shuffled):
            yield matrix, True
        elif jumps or not (one_by_one and has_all):
            yield matrix, False


def biases(graph: Wiring) -> Iterator[tuple[Tensor, Tensor]]:
    """Each leaf that is added to a weighted sum, in a shape that all examples can share; and the total."""
    only_leaf = graph.only_leaf
    products = [x for x in graph.nodes if op_name(x) in PRODUCTS and x not in only_leaf]
    as_factor = Counter(only_leaf.get(x) for product in products for x in product.inputs[:2])
    # How often each weighted sum is made. A bias is added every time; what is added at one step only is an input.
    times = {product: min(as_factor[only_leaf.get(x)] for x in product.inputs[:2]) for product in products}
    for node in graph.nodes:
        if node.op in (ops.add, ops.sum) and any(x in times for x in node.inputs):
            times[node] = min(times[x] for x in node.inputs if x in times)
        for x in node.inputs[2:] if node.op is ops.linear else node.inputs if node.op is ops.add else ():
            if node in times and x in only_leaf and (x.ndim < 2 or 1 in x.shape):
                leaf = only_leaf[x]
                if x.size == leaf.size and not as_factor[leaf] and len(graph.readers[leaf]) >= times[node]:
                    yield leaf, node


def axis_of_features(product: Tensor, bias: Tensor) -> int | None:
    """A bias has a number for each feature. Of a vector, −2 says that its only axis counts examples."""
    sizes = (1, 1, *bias.shape)
    axes = [axis for axis in (-1, -2)[: product.ndim] if sizes[axis] == product.shape[axis]]
    axes = [axis for axis in axes if len(axes) == 1 or sizes[axis] > 1]
    return axes[0] if len(axes) == 1 else -2 if not axes and product.ndim == 1 else None


def last_needed(graph: Wiring, model: set[Tensor]) -> dict[Tensor, int]:
    """For each node, when the model last reads any leaf behind it."""
    until = {graph.original(x): node.born for node in graph.nodes if node in model for x in node.inputs}
    for node in graph.nodes:
        until[node] = max(until[x] for x in node.inputs) if node.op else until.get(graph.original(node), 0)
    return until


def could_be_data(graph: Wiring, undecided: set[Tensor]) -> Iterator[Tensor | None]:
    """Leaves that are joined to others, multiply another undecided leaf, or have the shape of a mask or a state."""
    for node in graph.nodes:
        operands = graph.operands(node)[:2] if op_name(node) in PRODUCTS and node not in graph.only_leaf else []
        leaves = [graph.only_leaf.get(x) for x in operands]
        if node.op and node.op.variadic and op_name(node) not in MATRIX_PRODUCTS:
            yield from map(graph.only_leaf.get, node.inputs)
        elif len(operands) == 2:
            is_mask = node.op is ops.multiply and operands[0].size == operands[1].size
            yield from leaves if is_mask or undecided.issuperset(leaves) else ()


def is_mask(leaf: Tensor) -> bool:
    values = np.asarray(plain(leaf))
    return bool(np.isin(values, (0, 1)).all()) and 0 < values.sum() < values.size
