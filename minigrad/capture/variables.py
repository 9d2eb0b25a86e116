"""What a user's variables hold, and how Python would spell the way to each thing."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ..core import Tensor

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
