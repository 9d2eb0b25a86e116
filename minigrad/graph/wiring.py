"""The plain facts that the other files build on: who reads each node, and which leaves it comes from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from ..core import Constant, Tensor, ancestors, plain
from ..modes import Group

MATRIX_PRODUCTS = {"matmul", "linear", "einsum"}
PRODUCTS = {*MATRIX_PRODUCTS, "multiply"}
MOVES = {"reshape", "transpose", "index", "stack", "identity"}  # they compute nothing

T = TypeVar("T")


def op_name(x: Tensor) -> str:
    return x.op.name if x.op else ""


def by_birth(nodes: Iterable[Tensor]) -> list[Tensor]:
    return sorted(nodes, key=attrgetter("born"))


def key_parts(node: Tensor) -> tuple[Any, ...]:
    """For x[i, 2:], (i, slice(2, None)). Empty if the op takes no index."""
    key = node.params.get("key", ())
    return key if type(key) is tuple else (key,)


def reached(
    starts: Iterable[T],
    neighbours: Callable[[T], Iterable[T]] = attrgetter("inputs"),
    through: Callable[[T], object] = lambda x: True,
) -> set[T]:
    """The starts and all that they lead to, going only `through` some. By default, what nodes were computed from."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for x in neighbours(waiting.pop()):
            if x not in found and through(x):
                found.add(x)
                waiting.append(x)
    return found


def enclosing(group: Group | None) -> Iterator[Group]:
    """A group and those around it, from the inside out."""
    while group:
        yield group
        group = group.parent


class Wiring:
    def __init__(self, root: Tensor) -> None:
        self.root = root
        self.nodes: list[Tensor] = ancestors(root)  # oldest first
        self.readers: dict[Tensor, list[tuple[Tensor, int]]] = defaultdict(list)  # each with the input's position
        for node in self.nodes:
            for position, x in enumerate(node.inputs):
                self.readers[x].append((node, position))
        self.products = [x for x in self.nodes if op_name(x) in PRODUCTS and len(x.inputs) > 1]
        self._originals = self._find_originals()
        self.numbers: set[Tensor] = set()  # the 1 of 1 − p, and whatever is computed from such numbers alone
        self.only_leaf: dict[Tensor, Tensor] = {}  # for W.T, x / 255 and 1 − y: the one leaf that each comes from
        for x in self.nodes:
            leaves = {self.only_leaf.get(source) for source in self.operands(x)} if x.op else {self.original(x)}
            if not leaves or (not x.op and self._is_number(x)):
                self.numbers.add(x)
            elif len(leaves) == 1 and (leaf := leaves.pop()) is not None:
                self.only_leaf[x] = leaf

    def original(self, x: Tensor) -> Tensor:
        """Each op copies the plain array that it is given. This is the first copy of x's array, or else x."""
        return self._originals.get(x, x)

    def operands(self, node: Tensor) -> list[Tensor]:
        """The node's inputs, without plain numbers."""
        return [x for x in node.inputs if x not in self.numbers]

    def _find_originals(self) -> dict[Tensor, Tensor]:
        originals, latest = {}, dict[int, Tensor]()
        for x in self.nodes:
            if (array := getattr(x, "source", None)) is not None:
                earlier = latest.get(id(array))
                if earlier is not None and np.array_equal(plain(earlier), plain(x)):  # the array may have been refilled
                    originals[x] = earlier
                else:
                    latest[id(array)] = x
        return originals

    def _is_number(self, leaf: Tensor) -> bool:
        """A Python number that no variable names, the N of total / N, or the ε of √(variance + ε)."""
        if leaf.ndim or (isinstance(leaf, Constant) and (not leaf.name or self.is_count(leaf))):
            return not leaf.ndim
        if not 0 < plain(leaf) <= 1e-3:
            return False
        sums = [node for node, _ in self.readers[leaf]]
        uses = {op_name(use) for node in sums for use, _ in self.readers[node]}
        is_added = {op_name(node) for node in sums} == {"add"} and uses <= {"sqrt", "power", "divide", "log"}
        return is_added and bool(uses)

    def is_count(self, leaf: Tensor) -> bool:
        """A whole number that is only ever an exponent or a divisor."""
        fits = (op_name(node) in ("power", "divide") and position == 1 for node, position in self.readers[leaf])
        return not leaf.ndim and all(fits) and float(plain(leaf)).is_integer()
