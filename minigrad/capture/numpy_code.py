"""Recording NumPy code: each float and array of floats that a variable holds gives way to a RecordedArray.

NumPy hands most calls to those by itself. It does not for np.array(x), np.mean([a, b]), math.exp(x) or float(x), so
in the user's code `np`, `math` and `float` give way to stand-ins too.
"""

from collections.abc import Collection, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from ..core import Tensor
from .arrays import Found, PlainArray, RecordedArray, call, is_float, node_in, values
from .tracing import Tracer
from .undoing import Undo
from .variables import Keys

_MODULES = ("math", "numpy", "scipy.special")
_TYPES = (float, np.float32, np.float64)


class NumPyTracer(Tracer):
    def __init__(self, undo: Undo, as_floats: Collection[Keys] = (), nudged: Sequence[str] = ()) -> None:
        super().__init__(undo, as_floats)
        self.report.nudged = nudged
        undo.callback(setattr, self.report, "is_over", True)

    def meet(self, value: Any, keys: Keys, is_made: bool) -> Any:
        if type(value := super().meet(value, keys, is_made)) is RecordedArray:
            return value
        if type(value) is np.ndarray and not is_float(value):
            return self.replaced(value, value.view(PlainArray))
        node = node_in(value) if is_float(value) else None  # (x > 0).astype(float) has one
        if node is not None:
            return self.replaced(value, RecordedArray(self.report, values(value), node))
        if type(value) in (np.ndarray, PlainArray, *_TYPES) and is_float(value):
            return self.replaced(value, RecordedArray(self.report, values(value), Found(value, keys, is_made), is_made))
        return stand_in(value)

    def node_of(self, value: Any) -> Tensor | None:
        return node_in(value)

    def result_of(self, value: Any) -> Tensor | None:
        return self.node_of(value) if isinstance(value, Tensor) or is_float(value) else None


def stand_in(x: Any) -> Any:
    """The stand-in for one of these modules or their functions. Anything else comes back as it is."""
    if type(x) is ModuleType:
        return _Module(x) if _is_covered(x.__name__) or x.__name__ == "scipy" else x
    if isinstance(x, np.vectorize):
        return partial(_entry_by_entry, x.pyfunc)
    if x is np.vectorize:
        return lambda function, *args, **kwargs: partial(_entry_by_entry, function)
    if x is np.c_ or x is np.r_:
        return _Joiner(x)
    if any(x is kind for kind in _TYPES) or isinstance(x, np.ufunc):
        return _function(x)
    is_function = callable(x) and not isinstance(x, type | _Function) and hasattr(x, "__name__")
    return _function(x) if is_function and _is_covered(getattr(x, "__module__", None) or "") else x


def _is_covered(module: str) -> bool:
    return any(f"{module}.".startswith(f"{ours}.") for ours in _MODULES) and not module.startswith("numpy.random")


def _entry_by_entry(function: Any, *arrays: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    entries = zip(*(np.broadcast_to(x, shape).ravel() for x in arrays))
    return call(np.array, [function(*each) for each in entries]).reshape(shape)


class _Joiner:
    """np.c_[X, ones] and np.r_[a, b]."""

    def __init__(self, real: Any):
        self.__wrapped__ = real

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple) or any(isinstance(x, str | slice) for x in key):
            return self.__wrapped__[key]
        if self.__wrapped__ is np.c_:
            return call(np.column_stack, key)
        return call(np.concatenate, [np.atleast_1d(x) for x in key])


def _real(x: Any) -> Any:
    return x.__wrapped__ if isinstance(x, _Function) else x


class _Module:
    def __init__(self, module: ModuleType):
        self.__wrapped__ = module

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = found = stand_in(getattr(self.__wrapped__, name))
        return found


class _Function:
    def __init__(self, function: Any):
        self.__wrapped__ = function
        if function in _TYPES:
            self.dtype = np.dtype(function)  # so that NumPy still takes it as a type

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function: Any = {np.empty: np.zeros, np.empty_like: np.zeros_like}.get(self.__wrapped__, self.__wrapped__)
        if function in _IN_PLACE:
            return _IN_PLACE[function](*args, **kwargs)
        result = call(function, *map(_real, args), **{key: _real(x) for key, x in kwargs.items()})
        return result.view(PlainArray) if type(result) is np.ndarray else result

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __instancecheck__(self, x: Any) -> bool:
        return isinstance(x, self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == _real(other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | _real(other)

    __ror__ = __or__


_function = cache(_Function)  # so that `activation is np.tanh` still holds
_IN_PLACE: dict[Any, Any] = {
    np.fill_diagonal: lambda a, val: a.__setitem__(np.diag_indices(min(a.shape), a.ndim), val),
    np.copyto: lambda dst, src, where=True: dst.__setitem__(..., call(np.where, where, src, dst)),
}
