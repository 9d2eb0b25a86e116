"""A shortcut equals its op only as long as nobody edits the op, in the source or while the program runs."""

import inspect
import zlib
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from ..core import Op, Value


class Shortcut:
    """Quicker stand-ins for one op's forward function and rules, with the fingerprint of the source that they equal.

    `forward` takes what the op's own does. `backward(g, node, position, total)` adds one input's term to `total` in
    place, or returns the term if `total` is None, or a pair (G, X) for the term Gᵀ X.
    Either may return None, to leave a case to the op itself.
    """

    def __init__(
        self,
        op: Op,
        equals: str,
        forward: Callable[..., Value] | None = None,
        backward: Callable[..., Value] | None = None,
    ):
        self.op, self.forward, self.backward = op, forward, backward
        parts = list(dict.fromkeys(_parts(op, set())))
        self.fingerprint = fingerprint(*(part for part in parts if not isinstance(part, Op)))
        self._unedited = self.fingerprint == equals
        self._records = [(part, part.forward, part.rules) for part in parts if isinstance(part, Op)]

    def applies(self) -> bool:
        for op, forward, rules in self._records:
            if op.rules is not rules or op.forward is not forward:
                return False
        return self._unedited


def fingerprint(*code: Any) -> str:
    """A checksum of the source of some functions or modules. NumPy's and Python's own count by name."""
    try:
        texts = [inspect.getsource(x) if inspect.isfunction(x) or inspect.ismodule(x) else _name(x) for x in code]
    except OSError:  # without source there is no telling
        return "unknown"
    return f"{zlib.crc32(''.join(texts).encode()):08x}"


def _name(x: Any) -> str:
    return str(getattr(x, "__name__", type(x)))


def _parts(x: Any, seen: set[int]) -> Iterator[Any]:
    """An op, its functions, and the ops and functions that those call."""
    if id(x) in seen:
        return
    seen.add(id(x))
    yield x
    if isinstance(x, Op):
        for function in (x.forward, *x.rules):
            yield from _parts(function, seen)
    elif isinstance(x, FunctionType):
        for name in sorted(_names(x.__code__)):
            if isinstance(called := x.__globals__.get(name), Op | FunctionType):
                yield from _parts(called, seen)


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
