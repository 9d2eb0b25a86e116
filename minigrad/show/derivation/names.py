"""What each node is called in a derivation or a picture."""

import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ...core import Constant, Tensor, Value
from ..formula.notation import counts_up, is_small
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


class Names:
    """The names in one graph: the user's where there are any, and made-up ones for the rest."""

    def __init__(self, nodes: Sequence[Tensor], variables: Mapping[str, Any] | None):
        if variables is not None and not isinstance(variables, Mapping):
            raise TypeError(f"names= takes a dict of variables, such as locals(), not {type(variables).__name__}")
        variables = {str(name): x for name, x in (variables or {}).items() if is_variable(name)}
        self._variables = {name: x for name, x in variables.items() if isinstance(x, np.ndarray) and x.ndim}
        held = {x: name for name, x in holders(variables) if isinstance(x, Tensor)}
        self.given: dict[Tensor, str] = {}  # a tensor's own name, or that of whatever holds it or its values
        for x in nodes:
            if name := x.name or held.get(x) or (isinstance(x, Constant) and self._variable_equal_to(x.data)):
                self.given[x] = name
        # Each use of an array makes a copy, and the copies count as one.
        self._identity = {x: (s, _content(x.data)) if isinstance(x, Constant) else x for x, s in self.given.items()}
        self._owners = Counter({self._identity[x]: name for x, name in self.given.items()}.values())
        self._data = {s: x.data for x, s in self.given.items() if isinstance(x, Constant) and self._owners[s] == 1}
        self._chosen: dict[Hashable, str] = {}  # by identity
        self._counters: dict[str, Iterator[int]] = {}
        self.taken = set(self._owners)
        self.made_up_arrays: set[str] = set()

    def of_stops(self, stops: Sequence[Tensor], scores: Collection[Tensor]) -> dict[Tensor, str]:
        """Repeats become h₁, h₂; the nameless become L (the last), x₁ (leaves), z₁ (scores) and v₁."""
        leaves = Counter({self._identity[x]: name for x, name in self.given.items() if not x.op}.values())
        names = {}
        for x in stops:
            if name := self.given.get(x):
                if (identity := self._identity[x]) not in self._chosen:
                    first = 0 if not x.op and leaves[name] == 1 else 1  # a loop starts from h₀
                    self._chosen[identity] = self._numbered(name, first) if self._owners[name] > 1 else name
                names[x] = self._chosen[identity]
            else:
                name = "L" if x is stops[-1] else "x" if not x.op else "z" if x in scores else "v"
                is_alone = name == "L" or (name == "z" and len(scores) == 1)
                names[x] = name if is_alone and name not in self.taken else self._numbered(name)
        self.taken = set(names.values())
        return names

    def of_array(self, array: Value, name: str | None = None) -> Symbol:
        """A plain array in a formula, such as an index: by the user's name, in full if it is small, or else as i₁."""
        if not array.ndim:
            return constant(array)
        name = name or self._variable_equal_to(array)
        if not name and (complement := self.complement(array)) is not None:
            return complement
        if not name and (is_small(array) or counts_up(array)):
            return constant(array)
        if (identity := (name, _content(array))) not in self._chosen:
            if not name or name in self.taken:
                name = self._numbered(name or ("mask" if array.dtype == bool else "i"))
                self.made_up_arrays.add(name)
            self._chosen[identity] = name
            self.taken.add(name)
        return constant(array, self._chosen[identity])

    def complement(self, array: Value) -> Symbol | None:
        """NumPy computes 1 − y before the graph sees it, but it is still 1 − y."""
        for name, x in self._data.items():
            if x.shape == array.shape and x.dtype.kind == "f" and np.array_equal(1 - x, array):
                return call(np.subtract, constant(1.0), Symbol("name", [name], x))
        return None

    def _variable_equal_to(self, array: Value) -> str | None:
        for name, x in self._variables.items():
            comparable = x.shape == array.shape and x.dtype.kind in "biuf" and array.dtype.kind in ("f", x.dtype.kind)
            if comparable and np.array_equal(x.astype(array.dtype, copy=False), array):
                return name
        return None

    def _numbered(self, stem: str, first: int = 1) -> str:
        numbers = self._counters.setdefault(stem, itertools.count(first))
        name = next(new for n in numbers if (new := stem + str(n).translate(SUBSCRIPTS)) not in self.taken)
        self.taken.add(name)
        return name
