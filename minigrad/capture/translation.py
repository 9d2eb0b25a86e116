"""From a call of NumPy, math or SciPy on real arrays to the same call on tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import Op, Tensor, Traced, Value, plain, rules
from ..core.dispatch import GRADIENT_FREE
from ..functions import ops
from ..nested import leaves, rebuilt

Function = Callable[..., Any]


def _put(x: Value, new: Value, key: Value) -> Value:
    """A copy of x, after `x[key] = new`."""
    result = np.array(x)
    result[key] = new
    return result


put: Op = Op("put", _put, lambda g, out, x, new, key: put(g, 0, key=key), lambda g, out, x, new, key: g[key])


def places_in(array: Value) -> Value:
    """The entries' own numbers. Whatever only moves entries about shows, on these, where each one goes."""
    return np.arange(np.size(array)).reshape(np.shape(array))


def offsets(shape: Value, strides: Value) -> Value:
    """How many bytes after an array's first entry each of its entries lies."""
    return np.tensordot(np.array(strides, int), np.indices(shape), 1)


def _unchanged(x: Value, *args: Any, ndmin: int = 0, **kwargs: Any) -> Value:
    """A copy, or the same numbers in another type of float, is the same node."""
    return x if x.ndim >= ndmin else x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def _insert(x: Value, obj: Value, values: Value, axis: int | None = None) -> Value:
    places = np.insert(places_in(x), obj, np.size(x) + places_in(values), axis)
    return np.concatenate([np.ravel(x), np.ravel(values)])[places]


def _correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    n = len(v)
    widths: Any = {"valid": 0, "full": n - 1, "same": (n // 2, (n - 1) // 2)}[mode]
    padded = np.pad(a, widths) if widths else a
    return padded[np.arange(len(padded) - n + 1)[:, None] + np.arange(n)] @ v


_BY_NAME: dict[str, Function] = {  # where NumPy has no function of that name, or minigrad no rule for it
    **dict.fromkeys(["array", "asarray", "asanyarray", "ascontiguousarray", "astype", "copy"], _unchanged),
    **dict.fromkeys(["float", "float32", "float64", "double"], _unchanged),
    "item": lambda x, *at: x[at] if len(at) > 1 else x.reshape(-1)[at] if at else x,
    "reshape": lambda x, *shape, **settings: np.reshape(x, *shape if len(shape) < 2 else [shape], **settings),
    "transpose": lambda x, *order, axes=None: np.transpose(x, order[0] if len(order) == 1 else order or axes),
    "flatten": np.ravel,
    "full": lambda shape, fill_value, dtype=None: np.broadcast_to(fill_value, shape),
    "full_like": lambda a, fill_value, dtype=None: np.broadcast_to(fill_value, np.shape(a)),
    "heaviside": lambda x, at_zero: (x > 0) + at_zero * (x == 0),
    "vdot": lambda a, b: np.ravel(a) @ np.ravel(b),
    "nan_to_num": lambda x, **limits: np.where(np.isfinite(plain(x)), x, np.nan_to_num(plain(x), **limits)),
    "as_strided": lambda x, shape, strides, **_: x.ravel()[offsets(shape, strides) // x.dtype.itemsize],
    "insert": _insert,
    "correlate": _correlate,
    "convolve": lambda a, v, mode="full": _correlate(a, v[::-1], mode),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "fabs": np.abs,
    "fsum": np.sum,
    "erf": lambda x: 2 * ops.normal_cdf(x * math.sqrt(2)) - 1,
    "expit": ops.sigmoid,
    "log_expit": ops.logsigmoid,
    "softmax": lambda x, axis=None: ops.softmax(x, axis=axis),
    "log_softmax": lambda x, axis=None: ops.log_softmax(x, axis=axis),
    "logsumexp": ops.logsumexp,
}
_JOINING = {"stack", "concatenate", "hstack", "vstack", "column_stack"}
_MOVING = {"sliding_window_view", "delete", "rot90", "fliplr", "flipud", "rollaxis", "resize"}


def is_in_graph(x: Value) -> bool:
    """A tensor, a recorded array, or the outcome of a comparison."""
    return isinstance(x, Traced) or hasattr(type(x), "as_node")


def as_tensor(x: Value) -> Value:
    """A recorded array's node, or a list of them stacked as NumPy would. Anything else stays as it is."""
    if type(x) in (list, tuple) and any(isinstance(item, Traced) for item in leaves(x)):
        return np.stack([as_tensor(item) for item in x])
    is_recorded = isinstance(x, Traced) and hasattr(type(x), "as_node")
    return x.as_node() if is_recorded else x


def on_tensors(function: Function, args: Sequence[Value], kwargs: dict[str, Any]) -> Value:
    name = getattr(function, "__name__", "")
    if name in _JOINING:
        return getattr(np, name)([as_tensor(x) for x in args[0]], *args[1:], **kwargs)
    args, kwargs = [as_tensor(x) for x in args], {key: as_tensor(x) for key, x in kwargs.items()}
    if isinstance(function, Op) or getattr(function, "__module__", "") in ("operator", "_operator"):
        return function(*args, **kwargs)
    words = [x for x in [*args, *kwargs.values()] if type(x) is str]
    if (name in _MOVING and function not in rules.NUMPY) or (name in ("reshape", "ravel", "flatten") and "F" in words):
        return args[0].reshape(-1)[function(places_in(args[0]), *args[1:], **kwargs)]
    numpys = function if function in rules.NUMPY else vars(np).get(name)  # np.exp for math.exp, np.sum for x.sum()
    if not (ours := _BY_NAME.get(name) or rules.NUMPY.get(numpys) or (numpys in GRADIENT_FREE and numpys)):
        raise TypeError("minigrad has no derivative rule for it")
    return ours(*args, **kwargs)


def swapped(tree: Any, kind: type, others: Sequence[Any]) -> Any:
    """The same arguments, with others in the places of those of one kind."""
    rest = iter(others)
    return rebuilt(tree, (next(rest) if isinstance(x, kind) else x for x in leaves(tree)))


def without_rule(name: str, function: Function, arguments: Any, complaint: Exception) -> Value:
    """A node with the right value, which complains only if it is asked for a gradient."""
    arguments = rebuilt(arguments, map(as_tensor, leaves(arguments)))

    def forward(*arrays: Value) -> Value:
        args, kwargs = swapped(arguments, Tensor, arrays)
        return function(*args, **kwargs)

    def rule(*_: Value, position: int) -> Value:
        raise complaint

    return Op(name, forward, rule, variadic=True)(*(x for x in leaves(arguments) if isinstance(x, Tensor)))
