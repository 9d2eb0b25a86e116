"""Parameters in nested dicts, lists and tuples."""

from collections.abc import Iterable
from contextlib import suppress
from numbers import Real

import numpy as np

from .core import Value


def as_parameters(argument: Value) -> Value:
    """A list of plain numbers, such as [1, 2], is one array. A list of arrays is a structure, whatever their shapes."""
    is_list = isinstance(argument, list | tuple) and not hasattr(argument, "_fields")
    if is_list and all(isinstance(x, Real) for x in leaves(argument)):
        with suppress(ValueError, TypeError):
            if (array := np.asarray(argument)).dtype.kind in "biuf":
                return array
    return argument


def leaves(tree: Value) -> list[Value]:
    """{"W": W, "rest": [a, b]} gives [W, a, b]."""
    if not isinstance(tree, dict | list | tuple):
        return [tree]
    return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]


def paths(tree: Value, path: str) -> list[str]:
    """A name for each leaf, such as inputs[0]['W']."""
    if not isinstance(tree, dict | list | tuple):
        return [path]
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [leaf for key, branch in branches for leaf in paths(branch, f"{path}[{key!r}]")]


def rebuilt(tree: Value, new_leaves: Iterable[Value]) -> Value:
    """The same structure around other leaves."""
    rest = iter(new_leaves)
    if isinstance(tree, dict):
        return {key: rebuilt(branch, rest) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([rebuilt(branch, rest) for branch in tree])  # a namedtuple has _make
    return next(rest)
