"""What each node is called in a derivation or a picture."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...core import Constant, Tensor
from ..formula.spelling import SUBSCRIPTS


def given_names(nodes: Sequence[Tensor], variables: Mapping[str, Any] | None) -> dict[Tensor, str]:
    """The user's names: a tensor's own, or else that of a variable or list item that holds it or its values."""
    if variables is not None and not isinstance(variables, Mapping):
        raise TypeError(f"names= takes a dict of variables, such as locals(), not {type(variables).__name__}")
    held: dict[Tensor, str] = {}
    # A notebook keeps its past results in _, _7 and Out.
    level = [(str(name), x) for name, x in (variables or {}).items() if name != "Out" and str(name)[:1] != "_"]
    arrays = [(name, x) for name, x in level if isinstance(x, np.ndarray) and x.ndim and x.dtype.kind in "biuf"]
    for node in nodes if arrays else ():  # the graph holds a copy of a plain array, so only its values can tell
        if isinstance(node, Constant) and node.dtype.kind == "f":
            for name, x in arrays:
                if x.shape == node.shape and np.array_equal(x.astype(node.dtype, copy=False), node.data):
                    held.setdefault(node, name)
    for _ in range(4):  # variables before list items, so that w wins over params[0]
        for name, x in level:
            if isinstance(x, Tensor):
                held.setdefault(x, name)
        level = [item for name, x in level for item in _items(name, x)]
    return {node: node.name or held[node] for node in nodes if node.name or node in held}


def _items(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    pairs = x.items() if isinstance(x, dict) else enumerate(x) if isinstance(x, list | tuple) else ()
    return ((f"{name}[{key}]", item) for key, item in pairs if isinstance(item, Tensor | list | tuple))


def unique_names(stops: Sequence[Tensor], given: Mapping[Tensor, str]) -> dict[Tensor, str]:
    """One name each. Repeats become h₁, h₂; the nameless become L (the last), x₁ (leaves) and v₁."""
    repeats = Counter(given.values())
    taken = set(repeats)
    counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    names = {}
    for node in stops:
        name = given.get(node) or ("L" if node is stops[-1] else "v" if node.op else "x")
        if repeats[name] > 1 or (node not in given and (name != "L" or name in taken)):
            numbered = (name + str(n).translate(SUBSCRIPTS) for n in counters[name])
            name = next(candidate for candidate in numbered if candidate not in taken)
            taken.add(name)
        names[node] = name
    return names
