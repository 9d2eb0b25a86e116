"""The array that a user's code holds while it is recorded: the real one, and beside it the node that equals it.

Every line runs on the real arrays, so NumPy itself decides what is a view and what a write changes. The graph follows:
a write makes a new node, and no tensor ever changes.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, partialmethod
from typing import Any

import numpy as np

from ..core import Constant, GraphError, Op, Tensor, Traced, Value, plain, rules
from ..functions import ops
from ..nested import leaves, rebuilt
from .translation import Function, as_tensor, is_in_graph, offsets, on_tensors, places_in, put, without_rule
from .variables import Keys, is_other_array, spelled


class Found(Tensor):
    """A leaf for an array or a float that `record` came upon. It is tracked whether it is a weight or not."""

    __slots__ = ("is_made", "keys")

    def __init__(self, data: Value, keys: Keys, is_made: bool):
        super().__init__(data, spelled(keys, str) if keys else None)
        self.keys, self.is_made = keys, is_made  # where it is held, and whether the function made it itself

    origin = property(lambda self: "made" if self.is_made else "given")


@dataclass
class Log:
    """What the arrays of one call report."""

    where: Callable[[], str]  # the line that is running
    nudged: Sequence[str] = ()  # the lines at which a value that leaves the graph is changed a little
    escapes: dict[str, list[Tensor]] = field(default_factory=dict)  # by line, the values that left
    without_rule: dict[Tensor, GraphError] = field(default_factory=dict)  # each such node, and the complaint
    tolerance: float = 1e-7  # between a node and its array
    is_over: bool = False

    def error(self, message: str) -> GraphError:
        return GraphError(f"{self.where()}\n{message}")


class RecordedArray(Traced):
    """It stands for an array or for one float. A view has a `parent`, and takes its node from that."""

    def __init__(self, log: Log, value: Value, node: Value, is_new: bool = False):
        self._log, self._value, self._node = log, value, node
        self._contents = np.asarray(value).tobytes()  # as the node knows them
        self._is_new = is_new  # the function made it, and has not used it yet
        self._parent: RecordedArray | None = None
        if np.asarray(value).itemsize < 8:
            log.tolerance = 1e-2

    def _look_at(self, parent: "RecordedArray", key: Value = None) -> "RecordedArray":
        """Become a view of the parent, such as parent[key]."""
        self._parent, self._seen, self._key = parent, parent._node, key
        return self

    def _owner(self) -> "RecordedArray":
        return self if self._parent is None else self._parent._owner()

    def _peek(self) -> Value:
        """The node that equals it now."""
        if self._parent is None:
            if np.asarray(self._value).tobytes() != self._contents:
                raise self._log.error(_CHANGED)
        elif self._parent._peek() is not self._seen:
            self._seen = self._parent._node
            self._node = self._seen[_key_of(self._value, self._parent._value) if self._key is None else self._key]
        return self._node

    def as_node(self) -> Value:
        node = self._peek()
        self._owner()._is_new = False
        return node

    # Writing

    def _renew(self) -> None:
        """A new array that is filled with plain numbers stays a leaf, as after `x = np.zeros(5); x[2] = 1`."""
        if (owner := self._owner())._is_new and not self._log.is_over:
            owner._node, owner._contents = Found(owner._value, owner._node.keys, True), owner._value.tobytes()

    def _before_writing(self) -> Value:
        """What it holds. Zeros that were made only to be filled are no leaf of the graph."""
        node = self._peek()
        return Constant(self._value) if self._owner()._is_new else node

    def _written(self, key: Value, new: Value) -> None:
        """The real array has just had `new` assigned at `key`. Make the graph follow."""
        if self._parent is not None:
            has_key = key is Ellipsis and self._key is not None
            return self._parent._written(self._key if has_key else _key_of(self._value, self._parent._value, key), new)
        places = places_in(self._value)[key]
        while np.ndim(new) > places.ndim:  # NumPy drops leading axes of size 1
            new = new[0]
        if len(np.unique(places)) < places.size:  # of several writes to one place, the last one stays
            last = places.size - 1 - np.unique(places.ravel()[::-1], return_index=True)[1]
            new = np.broadcast_to(new, places.shape).reshape(-1)[last]
            key = np.unravel_index(places.ravel()[last], self.shape)
        if key is Ellipsis and isinstance(new, Tensor):
            self._node = new if new.shape == self.shape else np.broadcast_to(new, self.shape)
        else:
            self._node = put(Constant(plain(self._node)) if self._is_new else self._node, new, key=key)
        self._contents, self._is_new = self._value.tobytes(), False

    def _change(self, real: Function, new: Function, *args: Value, key: Value = ...) -> "RecordedArray":
        """Run `real(array, *args)`, which assigns `new(node, *args)` at the key."""
        if self._log.is_over or (self._owner()._is_new and not any(map(is_in_graph, leaves([args, key])))):
            real(self._value, *values(args))
            self._renew()
        else:
            node = new(self._before_writing(), *map(as_tensor, args))
            real(self._value, *values(args))
            self._written(key, node)
        return self

    def __setitem__(self, key: Value, new: Value) -> None:
        is_itself = isinstance(new, RecordedArray) and new._parent is self and new._key is key
        if not is_itself:  # `a[i] += b` ends by assigning the view a[i], which it has changed, to a[i]
            self._change(lambda array, x: operator.setitem(array, key, x), lambda _, x: x, new, key=key)

    def _update(self, name: str, other: Value) -> Value:
        if not isinstance(self._value, np.ndarray):  # a number is never changed in place
            is_start = self._is_new and isinstance(other, RecordedArray) and self._value == 0  # of a sum
            return call(getattr(operator, name), self._value if is_start else self, other)
        return self._change(getattr(operator, f"i{name}"), getattr(operator, name), other)

    def fill(self, value: Value) -> None:
        self[...] = value

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise self._log.error(f"record cannot follow a change of .{name}. Make a new array: x = x.reshape(2, 3).")
        super().__setattr__(name, value)

    # Reading

    def __getitem__(self, key: Value) -> Value:
        if isinstance(part := self._value[key], np.ndarray) and np.may_share_memory(part, self._value):
            return RecordedArray(self._log, part, self._peek()[key])._look_at(self, key)
        return call(operator.itemgetter(key), self)

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        return call(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if method == "at" and ufunc in (np.add, np.subtract) and isinstance(args[0], RecordedArray):
            target, key, amounts = args
            shape, spread = target._value[key].shape, partial(rules.scatter_add, key=key, shape=target.shape)
            target._change(
                lambda array, x: ufunc.at(array, values(key), x),
                lambda old, x: ufunc(old, spread(x if np.shape(x) == shape else np.broadcast_to(x, shape))),
                amounts,
            )
            return None
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def record(self, op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Value:  # type: ignore[override]
        return call(op, *inputs, **params)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(attribute := getattr(self._value, name)):
            return partial(call, getattr(type(self._value), name), self)
        if name in ("flat", "real", "data"):
            return self.ravel() if name == "flat" else self
        return call(operator.attrgetter(name), self) if is_float(attribute) else attribute

    def __copy__(self, memo: Any = None) -> Value:
        return self.copy() if isinstance(self._value, np.ndarray) else self

    __deepcopy__ = __copy__

    def tolist(self) -> Value:
        return [row.tolist() for row in self] if self.ndim else self.item()

    # Leaving the graph. That is harmless for printing or sampling; recording.py finds out whether it was.

    def __array__(self, dtype: Value = None, copy: bool | None = None) -> Value:
        array = np.asarray(self._value)
        if not self._log.is_over:
            self._log.escapes.setdefault(where := self._log.where(), []).append(self.as_node())
            if where in self._log.nudged:
                size = np.random.default_rng(0).uniform(0.1, 0.2, array.shape) * np.finfo(array.dtype).eps ** 0.5
                nudge = size * (abs(array) + 1 / max(array.size, 1))  # so small that probabilities still add up to 1
                array = np.asarray(array + np.where(array < 0.5, nudge, -nudge), array.dtype)
        return np.array(array, dtype, copy=copy)

    def __float__(self) -> float:
        return float(self.__array__().item())

    def __hash__(self) -> int:
        return hash(self._value if isinstance(self._value, np.ndarray) else float(self))  # a cache may answer for it

    def __bool__(self) -> bool:
        return bool(call(operator.ne, self, 0))

    def _on_value(self, function: Function, *args: Any) -> Any:
        return function(self._value, *args)

    __class__ = property(lambda self: type(self._value))  # for isinstance(x, np.ndarray)


for _function in (len, int, str, repr, format, round, math.floor, math.ceil, math.trunc):
    setattr(RecordedArray, f"__{_function.__name__}__", partialmethod(RecordedArray._on_value, _function))


def _operator(function: Function, swapped: bool = False) -> Function:
    return lambda self, *other: call(function, *other, self) if swapped else call(function, self, *other)


for _name in ("neg", "pos", "abs", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(RecordedArray, f"__{_name}__", _operator(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    setattr(RecordedArray, f"__{_name}__", _operator(getattr(operator, _name)))
    setattr(RecordedArray, f"__r{_name}__", _operator(getattr(operator, _name), swapped=True))
    setattr(RecordedArray, f"__i{_name}__", partialmethod(RecordedArray._update, _name))


def _key_of(view: Value, whole: Value, key: Value = ...) -> Value:
    """The key that picks view[key] out of the whole. Their addresses in memory tell, however the view was made."""
    wanted, addresses = (x.ctypes.data + offsets(x.shape, x.strides) for x in (view, whole))
    order = np.argsort(addresses, axis=None)
    places = order[np.searchsorted(addresses.ravel(), wanted[key], sorter=order)]
    return np.unravel_index(places, whole.shape) if whole.ndim else (None,) * places.ndim


class PlainArray(np.ndarray):
    """An array without a node, such as one of integers. NumPy's own X.dot(W) would never ask W what to do."""

    is_plain = True

    def dot(self, other: Value, out: Value = None) -> Value:
        return np.dot(self, other, out=out)

    def __array_wrap__(self, array: Value, context: Any = None, return_scalar: bool = False) -> Value:
        return array[()] if return_scalar else array.view(PlainArray)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def is_float(x: Value) -> bool:
    return isinstance(x, float) or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f")


def node_in(x: Value) -> Tensor | None:
    """The node that a value stands for, if any. To ask is not to use it."""
    node = x._peek() if type(x) is RecordedArray else x.as_node() if hasattr(type(x), "as_node") else x
    return node if isinstance(node, Tensor) else None


def values(tree: Value) -> Value:
    """The same structure around real arrays."""
    if type(tree) in (list, tuple, dict):
        has_arrays = any(isinstance(x, np.ndarray) or is_in_graph(x) for x in leaves(tree))
        return rebuilt(tree, map(values, leaves(tree))) if has_arrays else tree
    if type(tree) is PlainArray:
        return np.asarray(tree)
    if isinstance(tree, Traced):
        return tree._value if isinstance(tree, RecordedArray) else plain(tree)
    return np.asarray(tree)[()] if is_in_graph(tree) else tree


def agree(ours: Value, real: Value, tolerance: float) -> bool:
    ours, real = np.asarray(values(ours)), np.asarray(real)
    if ours.shape != real.shape or ours.tobytes() == real.tobytes() or real.dtype.kind not in "fiu":
        return bool(ours.shape == real.shape and ours.tobytes() == real.tobytes())
    scale = 1 + np.max(np.abs(real), initial=0, where=np.isfinite(real))
    return np.allclose(ours, real, 0, tolerance * scale, equal_nan=True)


def call(function: Function, /, *args: Value, **kwargs: Any) -> Value:
    """Run a function on the real arrays, and the same on their nodes."""
    given = [x for x in leaves([args, kwargs]) if isinstance(x, RecordedArray)]
    if not given:
        return function(*args, **kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        out, where = leaves(out)[0], kwargs.pop("where", None)
        result = call(function, *args, **kwargs)
        result = result if where is None else np.where(where, result, out)
        if is_float(out) and not isinstance(out, RecordedArray):  # out=np.zeros_like(x), which no variable holds
            return result
        out[...] = result
        return out
    first, real = given[0], function(*values(args), **values(kwargs))
    if first._log.is_over:
        return real
    if real is None and len(given) == 1 and isinstance(first._value, np.ndarray):
        first._renew()
    for x in given:
        x._peek()  # it complains if the function worked in place
    if real is first._value:
        return first

    def recorded(part: Function) -> Value:
        if not isinstance(node := _node_for(function, args, kwargs, part, part(real), first._log), Tensor):
            return node
        result = RecordedArray(first._log, part(real), node)
        is_view = isinstance(part(real), np.ndarray) and np.may_share_memory(part(real), first._value)
        return result._look_at(first) if is_view else result

    if isinstance(real, list | tuple) and any(map(is_float, leaves(real))):  # as from np.split
        return getattr(real, "_make", type(real))(recorded(operator.itemgetter(i)) for i in range(len(real)))
    return recorded(lambda whole: whole)


def _node_for(function: Function, args: Any, kwargs: Any, part: Function, real: Value, log: Log) -> Value:
    """The node that equals this `part` of the result; or what has no gradient, such as a mask or zeros_like."""
    name = getattr(function, "__name__", "function")
    if any(np.iscomplexobj(x) or getattr(x, "dtype", None) == "O" or is_other_array(x) for x in leaves(real)):
        raise log.error(f"{name} gives no plain array of real numbers. {PLAIN_ARRAYS}")
    try:
        node = part(on_tensors(function, args, kwargs))
        if not isinstance(node, Tensor) or not is_float(real):
            return node if not isinstance(node, Tensor) and is_in_graph(node) and agree(node, real, 0) else real
        node = node.reshape(()) if node.shape and not np.shape(real) else node  # float([[0.3]])
        if node.op in (ops.reshape, ops.squeeze) and node.shape == node.inputs[0].shape:  # it did nothing
            node = node.inputs[0]
        if agree(node, real, log.tolerance):
            return node
        reason = "minigrad would compute something else for these arguments"
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        reason = str(error).rstrip(".")
    if not any(map(is_float, leaves(real))):
        return real
    complaint = log.error(f"The gradient cannot pass {name}: {reason}. Write this step with other NumPy functions.")
    node = without_rule(name, lambda *args, **kwargs: part(function(*args, **kwargs)), [args, kwargs], complaint)
    log.without_rule[node] = complaint
    return node


PLAIN_ARRAYS = "record follows NumPy's plain arrays. Make one beforehand with np.asarray, and write @ for its products."
_CHANGED = (
    "An array was changed here by a function that works in place, or through another array that shares its memory. "
    "record cannot follow that. Make a new array, as in x = np.sort(x), or pass a copy."
)
