"""What each node is called in a derivation or a picture."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ...core import Constant, Tensor, Value
from ..formula.spelling import SUBSCRIPTS

_SEARCHED = 100_000  # values, so that a corpus among the variables costs little
_DEEPEST = 8  # lists and objects inside each other


def is_variable(name: object) -> bool:
    """A notebook keeps its past results in _, _7 and Out, and Python some of its own in names such as .0."""
    return name != "Out" and str(name)[:1] not in ("_", ".", "@")


def holders(variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The variables, then what they hold, nearest first: w, then params[0], then a model's layers[0].w[2]."""

    def everything() -> Iterator[tuple[str, Any]]:
        level: Iterable[tuple[str, Any]] = [(str(name), x) for name, x in variables.items() if is_variable(name)]
        seen = set()
        for depth in range(_DEEPEST):
            inside = []
            for name, x in level:
                if id(x) not in seen:
                    seen.add(id(x))
                    yield name, x
                    inside.append(_parts(name, x, f"{name}." if depth else ""))
            level = itertools.chain.from_iterable(inside)

    return itertools.islice(everything(), _SEARCHED)


def _parts(name: str, x: Any, owner: str) -> Iterator[tuple[str, Any]]:
    if isinstance(x, dict | list | tuple):
        pairs = x.items() if isinstance(x, dict) else enumerate(x)
        for key, item in itertools.takewhile(lambda pair: not isinstance(pair[1], str) or isinstance(x, dict), pairs):
            if not isinstance(item, str | int | float):
                yield f"{name}[{key}]", item
    elif not isinstance(x, Tensor | np.ndarray | ModuleType | type) and type(x).__dictoffset__:
        yield from ((owner + key, item) for key, item in list(vars(x).items()) if is_variable(key))


def array_name(array: Value, arrays: Mapping[str, Value]) -> str | None:
    """The graph holds a copy of a plain array, so only its values can tell whose it was."""
    for name, x in arrays.items():
        comparable = x.shape == array.shape and (array.dtype.kind == "f" or x.dtype.kind == array.dtype.kind)
        if comparable and np.array_equal(x.astype(array.dtype, copy=False), array):
            return name
    return None


def arrays_among(variables: Mapping[str, Any] | None) -> dict[str, Value]:
    arrays = {str(name): x for name, x in (variables or {}).items() if is_variable(name) and isinstance(x, np.ndarray)}
    return {name: x for name, x in arrays.items() if x.ndim and x.dtype.kind in "biuf"}


def given_names(nodes: Sequence[Tensor], variables: Mapping[str, Any] | None) -> dict[Tensor, str]:
    """The user's names: a tensor's own, or else that of a variable or list item that holds it or its values."""
    if variables is not None and not isinstance(variables, Mapping):
        raise TypeError(f"names= takes a dict of variables, such as locals(), not {type(variables).__name__}")
    held = {x: name for name, x in holders(variables or {}) if isinstance(x, Tensor)}
    arrays = arrays_among(variables)
    names = {}
    for node in nodes:
        name = node.name or held.get(node)
        if not name and arrays and isinstance(node, Constant) and node.op is None:
            name = array_name(node.data, arrays)
        if name:
            names[node] = name
    return names


def unique_names(stops: Sequence[Tensor], given: Mapping[Tensor, str]) -> dict[Tensor, str]:
    """One name each. Repeats become h₁, h₂; the nameless become L (the last), x₁ (leaves) and v₁."""
    repeats = Counter(given.values())
    taken = set(repeats)
    counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    leaves = Counter(name for node, name in given.items() if node.op is None)
    names = {}
    for node in stops:
        name = given.get(node) or ("L" if node is stops[-1] else "v" if node.op else "x")
        if name not in counters and node.op is None and leaves[name] == 1 and node in given:
            counters[name] = itertools.count(0)  # the state that a loop starts from is h₀
        if repeats[name] > 1 or (node not in given and (name != "L" or name in taken)):
            numbered = (name + str(n).translate(SUBSCRIPTS) for n in counters[name])
            name = next(candidate for candidate in numbered if candidate not in taken)
            taken.add(name)
        names[node] = name
    return names
