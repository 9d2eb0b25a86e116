"""What np.sum(t) and its kin do with a tensor: each calls a function of ours that takes NumPy's arguments."""

import contextlib
import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import rules
from .op import Op, Value

Axis = int | tuple[int, ...] | None
Shape = int | Sequence[int]


def sum(a: Value, axis: Axis = None, *, keepdims: bool = False, where: Value = True) -> Value:
    return rules.sum_(a if where is True else rules.where(where, a, 0), axis=axis, keepdims=keepdims)


def mean(a: Value, axis: Axis = None, *, keepdims: bool = False, where: Value = True) -> Value:
    if where is True:
        return rules.mean(a, axis=axis, keepdims=keepdims)
    count = np.sum(np.broadcast_to(where, np.shape(a)), axis, keepdims=keepdims)
    return sum(a, axis, keepdims=keepdims, where=where) / count


def reshape(a: Value, shape: Shape) -> Value:
    return rules.reshape(a, shape=sizes(shape))


def broadcast_to(a: Value, shape: Shape) -> Value:
    return rules.broadcast_to(a, shape=sizes(shape))


def expand_dims(a: Value, axis: int | tuple[int, ...]) -> Value:
    return rules.expand_dims(a, axis=axis)


def transpose(a: Value, axes: Shape | None = None) -> Value:
    return rules.transpose(a, axes=None if axes is None else sizes(axes))


def matrix_transpose(x: Value) -> Value:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def outer(a: Value, b: Value) -> Value:
    return rules.outer(*(x if np.ndim(x) == 1 else reshape(x, -1) for x in (a, b)))


def sizes(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, tuple) else np.ravel(shape)))


def call_numpy(function: Any, args: Sequence[Value], kwargs: dict[str, Any]) -> Value:
    """What one of NumPy's functions gives when a tensor is among its arguments."""
    ours = rules.NUMPY.get(function)
    if isinstance(ours, Op) and kwargs:
        ours = with_numpys_arguments(ours, f"np.{function.__name__}", function)
    if ours:
        return ours(*args, **kwargs)
    if function in GRADIENT_FREE:
        args = [getattr(x, "_data", x) for x in args]
        return function(*args, **{key: getattr(x, "_data", x) for key, x in kwargs.items()})
    name = f"{getattr(function, '__module__', 'numpy')}.{function.__name__}".replace("numpy", "np")
    raise TypeError(
        f"{name} has no derivative rule in minigrad. Write it with other ops, give it a rule with "
        "mg.Op(name, forward, rule), or call it on t.data if no gradient is needed."
    )


# Their results stay the same under a small change of input, so they lose no gradient by being NumPy's own.
DECISIONS = {
    *(np.argmax, np.argmin, np.argsort),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.floor, np.ceil, np.trunc, np.round, np.floor_divide),
    *(np.sign, np.isnan, np.isinf, np.isfinite, np.isclose),
}
GRADIENT_FREE = DECISIONS | {
    *(np.allclose, np.array_equal, np.any, np.all),
    *(np.shape, np.ndim, np.size, np.zeros_like, np.ones_like),
}

# Our functions take the arguments that matter to a gradient. NumPy's other ones are dropped or refused.

SYNONYMS = {"a_min": "min", "a_max": "max", "correction": "ddof", "newshape": "shape"}
WITHOUT_EFFECT = {"casting", "copy", "kind", "stable", "subok"}  # on the values
HINTS: dict[str, str] = {}  # what to write in place of another library's argument; ../spellings.py fills it


def refuse(label: str, keywords: dict[str, Any], when: str = "") -> None:
    for key in keywords:
        raise TypeError(f"{label} does not take {key}={when}{HINTS.get(key, '')}")


def with_numpys_arguments(ours: Callable[..., Value], label: str, numpys: Any = None) -> Callable[..., Value]:
    """`ours`, which now also accepts an argument that changes nothing, and refuses any other by its name."""
    if isinstance(ours, Op):
        keywords, most, any_keyword = set(), float(len(ours.rules)), False
    else:
        spec = inspect.getfullargspec(ours)
        keywords, any_keyword = {*spec.args, *spec.kwonlyargs}, bool(spec.varkw)
        most = math.inf if spec.varargs else len(spec.args)

    on_a_tensor = " when it is given a tensor" if label.startswith("np.") else ""

    @functools.wraps(ours, updated=())
    def call(*args: Value, **kwargs: Any) -> Value:
        if len(args) <= most and (any_keyword or kwargs.keys() <= keywords):
            return ours(*args, **kwargs)
        if most < len(args) <= len(names := _positional_names(numpys)):
            args, kwargs = args[: int(most)], dict(zip(names[int(most) :], args[int(most) :])) | kwargs
        if len(args) > most:
            raise TypeError(f"{label} was given too many positional arguments{HINTS.get(label, '')}")
        kwargs = {SYNONYMS[key] if SYNONYMS.get(key) in keywords else key: x for key, x in kwargs.items()}
        others = {key: kwargs.pop(key) for key in list(kwargs) if key not in keywords}
        dtype = others.pop("dtype", None) if numpys and not isinstance(ours, Op) else None
        refuse(label, {key: x for key, x in others.items() if not (numpys and _changes_nothing(key, x))}, on_a_tensor)
        result = ours(*args, **kwargs)
        if dtype is not None and not (isinstance(dtype, type | str | np.dtype) and result.dtype == dtype):
            raise TypeError(
                f"{label} does not take dtype={dtype!r}: its result keeps the tensor's type, {result.dtype}"
            )
        return result

    return call


def _changes_nothing(key: str, value: Any) -> bool:
    if key == "order":
        return value in (None, "C")
    return key in WITHOUT_EFFECT or (key == "out" and value is None) or (key == "where" and value is True)


def _positional_names(numpys: Any) -> list[str]:
    with contextlib.suppress(TypeError, ValueError):  # a function that is written in C may not say
        return [name for name, p in inspect.signature(numpys).parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return []


def stand_in_for(numpys: Any, ours: Callable[..., Value]) -> None:
    """Make NumPy's function call ours when it is given a tensor, unless it has a stand-in already."""
    label = f"np.{numpys.__name__}"
    rules.NUMPY.setdefault(numpys, ours if isinstance(ours, Op) else with_numpys_arguments(ours, label, numpys))


for function in (sum, mean, reshape, broadcast_to, expand_dims, transpose, matrix_transpose, outer):
    stand_in_for(getattr(np, function.__name__), function)
