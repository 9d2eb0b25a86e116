"""Our functions take the arguments that matter to a gradient. Here they learn what to do with NumPy's other ones."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import Op, Value
from ..spellings import hint

SYNONYMS = {"a_min": "min", "a_max": "max", "correction": "ddof", "newshape": "shape"}
WITHOUT_EFFECT = {"casting", "copy", "kind", "stable", "subok"}  # on the values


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
            raise TypeError(f"{label} was given too many positional arguments{hint('more arguments', label)}")
        kwargs = {SYNONYMS[key] if SYNONYMS.get(key) in keywords else key: x for key, x in kwargs.items()}
        others = {key: kwargs.pop(key) for key in list(kwargs) if key not in keywords}
        dtype = others.pop("dtype", None) if numpys and not isinstance(ours, Op) else None
        for key, value in others.items():
            if not (numpys and _changes_nothing(key, value)):
                raise TypeError(f"{label} does not take {key}={on_a_tensor}{hint('keyword', key)}")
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
