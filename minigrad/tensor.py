"""A tensor is a NumPy value that remembers the op and the inputs that made it."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import dispatch, functions, ops
from .backward import SCALARS, backpropagate
from .errors import GraphError, describe, failure, left_graph
from .mode import Group, current, switched
from .op import Op, Traced, Value

_clock = itertools.count(1)
_NO_PARAMS: dict[str, Any] = {}
Method = Callable[..., "Tensor"]
Scalar = np.float64
FLOAT = np.dtype(float)


def _operators(op: Op) -> tuple[Method, Method, Method]:
    """The methods behind `a + b`, `2 + a` and `a += b`, for any op of two inputs."""
    forward, takes_scalars = op.forward, op is not ops.matmul

    def left(a: Tensor, b: Value) -> Tensor:
        if type(a._data) is Scalar and takes_scalars and not current().watchers:
            if type(b) in (float, int):
                b = _node(Scalar(b), False, kind=Constant)
            if isinstance(b, Tensor) and type(b._data) is Scalar:
                return _node(forward(a._data, b._data), a.requires_grad or b.requires_grad, op, (a, b), (), SCALARS)
        return Tensor.record(op, (a, b), _NO_PARAMS)

    def right(b: Tensor, a: Value) -> Tensor:
        if type(b._data) is Scalar and type(a) in (float, int):
            return left(_node(Scalar(a), False, kind=Constant), b)
        return Tensor.record(op, (a, b), _NO_PARAMS)

    def augmented(a: Tensor, b: Value) -> Tensor:
        if a.op is None and a._grad is not None:
            name = a.name or "p"
            raise GraphError(
                f"this would bind {name} to a new node and leave the parameter as it was. "
                f"Update its values instead: {name}.data -= lr * {name}.grad"
            )
        return left(a, b)

    return left, right, augmented


def _method(function: Any) -> Method:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _plain_method(function: Any) -> Callable[..., Value]:
    return lambda self, *args, **kwargs: function(self._data, *map(plain, args), **kwargs)


class Tensor(Traced):
    """A scalar or an array in the graph. It copies `data`, as float64 unless that is float32 already."""

    __slots__ = (
        *("_data", "_grad", "requires_grad", "name", "labels", "group"),
        *("op", "inputs", "_values", "params", "pullback", "born", "changed", "__weakref__"),
    )
    _data: Value
    _grad: Value
    requires_grad: bool
    name: str | None
    labels: Mapping[int, Sequence[str]] | None  # words for the cells along an axis
    group: Group | None
    op: Op | None  # None on a leaf
    inputs: tuple[Tensor, ...]
    _values: tuple[Value, ...]  # empty for arithmetic on scalars, whose graphs are the largest
    params: dict[str, Any]
    pullback: Callable[..., Value] | None  # see fast.py
    born: int  # these two are readings of one clock, which tell that a graph is out of date
    changed: int

    def __new__(
        cls, data: Value, name: str | None = None, requires_grad: bool = True, *, dtype: Value = None
    ) -> Tensor:
        data = _numbers(data)
        if dtype is None:
            dtype = np.float32 if data.dtype == np.float32 else np.float64
        elif np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"a tensor holds float32 or float64, not {np.dtype(dtype)}")
        leaf = _node(_owned(data, dtype), requires_grad, kind=cls)
        return leaf if name is None else leaf.named(name)

    def named(self, name: str, *, labels: Mapping[int, Sequence[str]] | None = None) -> Tensor:
        """Name this tensor, and perhaps the cells of its axes, for pictures and explanations."""
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name is a string, not {name!r}")
        self.name = name
        if labels is not None:
            n = self.ndim
            if not all(-n <= axis < n and len(words) == self.shape[axis] for axis, words in labels.items()):
                raise ValueError(f"labels need one word for each cell along an axis of {describe(self)}")
            self.labels = {axis % n: words if type(words) is list else list(words) for axis, words in labels.items()}
        return self

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Tensor:
        """Run an op, and return its result as a new node of the graph."""
        values: list[Value] = []
        given = inputs, params
        dtype, tracked, fast = FLOAT, False, op.fast
        for x in inputs:  # most often they are tensors of one type, and need no converting
            if type(x) is not Tensor or (values and x._data.dtype is not dtype) or None in op.rules:
                inputs, values, dtype, types = _converted(op, inputs)
                tracked, fast = bool(types), fast if len(types) < 2 else None  # a fast path's gradients share a type
                break
            values.append(x._data)
            dtype, tracked = x._data.dtype, tracked or x.requires_grad
        if params:
            params = {key: _frozen(value) for key, value in params.items()}
        try:
            out, pullback = fast(*values, **params) if fast else (op.forward(*values, **params), None)
        except (ValueError, IndexError) as error:
            raise failure(op.name, inputs, error) from error
        if not (type(out) is np.ndarray and out.dtype is dtype and out.ndim) and type(out) is not dtype.type:
            out = _numbers(out).astype(dtype, copy=False)
            out = out if out.ndim else out[()]
        node = _node(out, tracked, op, tuple(inputs), tuple(values), params, pullback)
        for watcher in current().watchers:
            with switched(recording=True):
                seen = node if node.op else _node(out, tracked, op, tuple(inputs), tuple(values), params)
            watcher(seen, *given)
        return node

    # Values and gradients

    @property
    def data(self) -> Value:
        """The NumPy array, or NumPy scalar. Update a parameter with `p.data -= lr * p.grad`."""
        return self._data

    @data.setter
    def data(self, new: Value) -> None:
        if self.op is not None:
            raise GraphError(f"{describe(self)} was computed by {self.op.name}; change its inputs instead")
        if new is not self._data:
            new = _owned(_numbers(plain(new)), self.dtype)
            if new.shape != self.shape:
                raise ValueError(f"{describe(self)} cannot take values of shape {new.shape}")
        self._data, self.changed = new, next(_clock)

    @property
    def values(self) -> tuple[Value, ...]:
        """The inputs' data, as the op was given them."""
        return self._values or tuple(x._data for x in self.inputs)

    operands = values

    @property
    def grad(self) -> Value:
        """∂L/∂self after `L.backward()`, and None before."""
        # Inner nodes share gradient arrays, which saves training a copy for each; a reader gets its own.
        return self._grad if self.op is None or self._grad is None else self._grad.copy()

    @grad.setter
    def grad(self, new: Value) -> None:
        if new is not None and new is not self._grad:
            new = _owned(np.broadcast_to(plain(new), self.shape), self.dtype)
        self._grad = new

    def backward(self, g: Value = None) -> None:
        """Add ∂self/∂leaf to every leaf's .grad, and set it on inner nodes. A non-scalar needs g = ∂L/∂self."""
        if not self.requires_grad:
            raise GraphError(
                f"{describe(self)} depends on no tracked tensor, so it has no gradients. "
                "Was it computed under no_grad(), from .data, or from tensors with requires_grad=False?"
            )
        if g is None and self._data.size != 1:
            raise ValueError(
                f"backward() needs a scalar, and this is {describe(self)}. Reduce it first, as in "
                ".sum().backward(), or pass its gradient: .backward(g)"
            )
        if g is None:
            g = self._data**0  # 1, in this shape and type
        elif (g := _owned(_numbers(plain(g)), self.dtype)).shape != self.shape:
            raise ValueError(f"backward(g) on {describe(self)} needs g in that shape, not {g.shape}")
        for node, grad in backpropagate(self, g, step=current().step).items():
            node._grad = grad if node.op or node._grad is None else node._grad + grad

    # Leaving the graph, which happens only on purpose

    def detach(self) -> Tensor:
        """A copy that no gradient flows through."""
        return Tensor(self._data, requires_grad=False)

    def item(self) -> float:
        if self.size != 1:
            raise ValueError(f"item() needs one number, and this is {describe(self)}; use .data")
        return float(self._data.item())

    def __float__(self) -> float:
        if self.requires_grad:
            raise left_graph("Turning it into a Python number")
        return self.item()

    def __int__(self) -> int:
        return int(float(self))

    def __array__(self, dtype: Value = None, copy: bool | None = None) -> Value:
        if self.requires_grad:
            raise left_graph("Turning it into a NumPy array")
        return np.array(self._data, dtype)

    def __setitem__(self, key: Value, value: Value) -> None:
        raise left_graph("Assigning to t[...]")

    def __reduce__(self) -> tuple[Any, ...]:
        """`copy` and `pickle` make a new leaf."""
        if self.op and self.requires_grad:
            raise left_graph("Copying a computed tensor")
        state = {"labels": self.labels, "_grad": copy.copy(self._grad)}
        return type(self), (self._data, self.name, self.requires_grad), (None, state)

    # NumPy's functions

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if "out" in kwargs:
            raise left_graph("Writing into a NumPy array, as `array += t` does,")
        if method != "__call__":
            raise TypeError(f"np.{ufunc.__name__}.{method} has no derivative rule in minigrad")
        return self.__array_function__(ufunc, (), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        if function in dispatch.GRADIENT_FREE:
            return function(*map(plain, args), **{key: plain(value) for key, value in kwargs.items()})
        return dispatch.differentiable_call(function, args, kwargs)

    # Operators and methods, as on an array

    __add__, __radd__, __iadd__ = _operators(ops.add)
    __sub__, __rsub__, __isub__ = _operators(ops.subtract)
    __mul__, __rmul__, __imul__ = _operators(ops.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(ops.divide)
    __pow__, __rpow__, __ipow__ = _operators(ops.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(ops.matmul)
    __pos__, __neg__, __abs__, abs = map(_method, (ops.identity, ops.negative, ops.absolute, ops.absolute))
    exp, log, sqrt, sin, cos = map(_method, (ops.exp, ops.log, ops.sqrt, ops.sin, ops.cos))
    tanh, sigmoid, relu = map(_method, (ops.tanh, ops.sigmoid, ops.relu))
    maximum, minimum, clip = map(_method, (ops.maximum, ops.minimum, functions.clip))
    sum, mean, max, min = map(_method, (functions.sum, functions.mean, functions.max, functions.min))
    softmax, log_softmax = map(_method, (functions.softmax, functions.log_softmax))
    logsumexp, dot, swapaxes = map(_method, (functions.logsumexp, functions.dot, functions.swapaxes))
    squeeze, expand_dims = map(_method, (functions.squeeze, functions.expand_dims))
    broadcast_to, ravel, flatten = map(_method, (functions.broadcast_to, np.ravel, np.ravel))

    __eq__, __ne__ = map(_plain_method, (operator.eq, operator.ne))
    __lt__, __le__, __gt__, __ge__ = map(_plain_method, (operator.lt, operator.le, operator.gt, operator.ge))
    argmax, argmin, __bool__ = map(_plain_method, (np.argmax, np.argmin, bool))
    __hash__ = object.__hash__

    def reshape(self, *shape: Value) -> Tensor:
        return Tensor.record(ops.reshape, (self,), {"shape": functions.sizes(shape[0] if len(shape) == 1 else shape)})

    def transpose(self, *axes: Value) -> Tensor:
        given = axes and axes[0] is not None
        return Tensor.record(ops.transpose, (self,), {"axes": tuple(np.ravel(axes).tolist()) if given else None})

    T = property(transpose)

    def __getitem__(self, key: Value) -> Tensor:
        return Tensor.record(ops.index, (self,), {"key": key})

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{describe(self)} has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        return self._data.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        return self._data.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype  # type: ignore[no-any-return]

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self._data), separator=", ", prefix="Tensor(")]
        parts += [f"name={self.name!r}"] if self.name else []
        parts += [f"op={self.op.name}"] if self.op else []
        parts += [] if self.requires_grad else ["requires_grad=False"]
        parts += [f"dtype={self.dtype}"] if self.dtype != np.float64 else []
        return f"Tensor({', '.join(parts)})"


class Constant(Tensor):
    """A plain number or array that an op was given, copied so that later changes cannot reach the graph."""

    __slots__ = ()


def _converted(op: Op, inputs: Sequence[Value]) -> tuple[list[Tensor], list[Value], Value, set[Value]]:
    """The inputs as nodes; their values in one type; that type; and the types of the tracked inputs."""
    rules = op.rules * len(inputs) if op.variadic else op.rules
    tracked: set[Value] = set()
    untracked: set[Value] = set()
    for x, rule in zip(inputs, rules):
        if rule and isinstance(x, Tensor):
            (tracked if x.requires_grad else untracked).add(x._data.dtype)
    dtype = max(tracked or untracked or [FLOAT])  # constants follow it, so that float32 stays float32
    nodes, values = [], []
    for x, rule in zip(inputs, rules):
        if not isinstance(x, Tensor):
            x = _node(_owned(_numbers(x), rule and dtype), False, kind=Constant)
        nodes.append(x)
        values.append(x._data if x._data.dtype is dtype or not rule else x._data.astype(dtype, copy=False))
    return nodes, values, dtype, tracked


def _node(
    data: Value,
    tracked: bool,
    op: Op | None = None,
    inputs: tuple[Tensor, ...] = (),
    values: tuple[Value, ...] = (),
    params: dict[str, Any] = _NO_PARAMS,
    pullback: Callable[..., Value] | None = None,
    kind: type[Tensor] = Tensor,
) -> Tensor:
    recording, group, _, _, _ = current()
    node = object.__new__(kind)
    node._data = data
    node.requires_grad = tracked
    node.op = op
    node.inputs = inputs
    node._values = values
    node.params = params
    node.pullback = pullback
    node.group = group
    node.born = next(_clock)
    node.changed = 0
    node._grad = node.name = node.labels = None
    if op is None:
        return node
    if recording:
        return node
    # Without a graph nothing would notice a later update of the array behind a view, so take a copy.
    return _node(data.copy() if data.ndim and any(np.may_share_memory(data, x) for x in values) else data, False)


def plain(x: Value) -> Value:
    """A tensor's data; anything else as it is."""
    return x._data if isinstance(x, Tensor) else x


def _numbers(x: Value) -> Value:
    array = np.asarray(x)
    if array.dtype.kind == "O" and isinstance(x, int):  # too large for int64
        return np.asarray(float(x))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds real numbers, not {x!r:.60}")
    return array


def _owned(array: Value, dtype: Value) -> Value:
    """A private copy. Scalars become NumPy scalars, whose arithmetic is much faster than a 0-d array's."""
    array = np.array(array, dtype)
    return array if array.ndim else array[()]


def _frozen(setting: Any) -> Any:
    """An op's setting, such as an index, out of reach of later changes."""
    if type(setting) is tuple:
        return tuple(map(_frozen, setting))
    if type(setting) is np.ndarray:
        return setting.copy()
    if isinstance(setting, Tensor):
        raise TypeError(
            f"{describe(setting)} cannot be an index or a setting, which get no gradient. "
            "Use plain integers, or a comparison such as x[x > 0]."
        )
    return copy.deepcopy(setting) if type(setting) is list else setting
