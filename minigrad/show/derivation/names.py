"""What each node is called in a derivation or a picture."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ...core import Constant, Tensor, Value
from ..formula.notation import counts_up
from ..formula.spelling import SUBSCRIPTS
from ..formula.symbols import Symbol, call, constant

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
        items = x.values() if isinstance(x, dict) else x
        if len(x) < 100 or not isinstance(next(iter(items)), str | int | float):  # a long one of these is data
            pairs = x.items() if isinstance(x, dict) else enumerate(x)
            yield from ((f"{name}[{key}]", item) for key, item in pairs)
    elif not isinstance(x, Tensor | np.ndarray | ModuleType | type) and type(x).__dictoffset__:
        yield from ((owner + key, item) for key, item in list(vars(x).items()) if is_variable(key))


def _content(array: Value) -> tuple[Any, ...]:
    """The graph holds a copy of a plain array, so only its values can tell whose it was."""
    return array.shape, array.dtype == bool, hash(np.asarray(array, float).tobytes())


def _arrays_among(variables: Mapping[str, Any] | None) -> dict[str, Value]:
    arrays = {str(name): x for name, x in (variables or {}).items() if is_variable(name) and isinstance(x, np.ndarray)}
    return {name: x for name, x in arrays.items() if x.ndim and x.dtype.kind in "biuf"}


def _name_among(arrays: Mapping[str, Value], array: Value) -> str | None:
    for name, x in arrays.items():
        comparable = x.shape == array.shape and array.dtype.kind in ("f", x.dtype.kind)
        if comparable and np.array_equal(x.astype(array.dtype, copy=False), array):
            return name
    return None


def given_names(nodes: Sequence[Tensor], variables: Mapping[str, Any] | None) -> dict[Tensor, str]:
    """The user's names: a tensor's own, or else that of a variable or list item that holds it or its values."""
    if variables is not None and not isinstance(variables, Mapping):
        raise TypeError(f"names= takes a dict of variables, such as locals(), not {type(variables).__name__}")
    held = {x: name for name, x in holders(variables or {}) if isinstance(x, Tensor)}
    arrays = _arrays_among(variables)
    names = {}
    for node in nodes:
        name = node.name or held.get(node)
        if not name and arrays and isinstance(node, Constant):
            name = _name_among(arrays, node.data)
        if name:
            names[node] = name
    return names


def unique_names(stops: Sequence[Tensor], given: Mapping[Tensor, str], scores: Collection[Tensor]) -> dict[Tensor, str]:
    """One name each. Repeats become h₁, h₂; the nameless become L (the last), x₁ (leaves), z₁ (scores) and v₁."""
    first: dict[Any, Tensor] = {}  # each use of an array makes a copy, and the copies share one name
    copies: list[Tensor] = [x for x in given if isinstance(x, Constant)]
    original = {x: first.setdefault((given[x], _content(x.data)), x) for x in copies}
    distinct = {x: name for x, name in given.items() if original.get(x, x) is x}
    repeats, leaves = Counter(distinct.values()), Counter(name for x, name in distinct.items() if x.op is None)
    taken, alone = set(repeats), ["L", "z"] if len(scores) == 1 else ["L"]
    counters: dict[str, Iterator[int]] = {}
    names: dict[Tensor, str] = {}
    for x in stops:
        name = given.get(x) or ("L" if x is stops[-1] else "x" if not x.op else "z" if x in scores else "v")
        if x in given and x not in distinct:
            name = names[original[x]]
        elif repeats[name] > 1 or (x not in given and (name not in alone or name in taken)):
            starts_loop = x in given and x.op is None and leaves[name] == 1  # then it is h₀
            name = _numbered(name, counters.setdefault(name, itertools.count(0 if starts_loop else 1)), taken)
        names[x] = name
    return names


def _numbered(name: str, numbers: Iterator[int], taken: set[str]) -> str:
    name = next(new for n in numbers if (new := name + str(n).translate(SUBSCRIPTS)) not in taken)
    taken.add(name)
    return name


class ArrayNames:
    """Names for the plain arrays that are written into formulas, such as an index: the user's own, or else i₁."""

    def __init__(self, given: Mapping[Tensor, str], variables: Mapping[str, Any] | None):
        self.variables = _arrays_among(variables)
        counts = Counter(name for name, _ in {(name, _content(x.data)) for x, name in given.items() if not x.op})
        self.data = {name: x.data for x, name in given.items() if isinstance(x, Constant) and counts[name] == 1}
        self.names: dict[Any, str] = {(name, _content(array)): name for name, array in self.data.items()}
        self.taken: set[str] = set()
        self.made_up: dict[str, Value] = {}
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def derived(self, array: Value) -> Symbol | None:
        """NumPy computes 1 − y before the graph sees it, but it is still 1 − y."""
        for name, x in self.data.items():
            if x.shape == array.shape and x.dtype.kind == "f" and np.array_equal(1 - x, array):
                return call(np.subtract, constant(1.0), Symbol("name", [name], x))
        return None

    def symbol(self, array: Value, name: str | None, needs_name: bool) -> Symbol:
        name = name or _name_among(self.variables, array)
        if not name and (derived := self.derived(array)) is not None:
            return derived
        if not name and (not needs_name or counts_up(array)):
            return constant(array)
        if (key := (name, _content(array))) not in self.names:
            if name and name not in self.taken:
                self.names[key] = name
                self.taken.add(name)
            else:
                stem = name or ("mask" if array.dtype == bool else "i")
                self.names[key] = _numbered(stem, self._counters[stem], self.taken)
                self.made_up[self.names[key]] = array
        return constant(array, self.names[key])
