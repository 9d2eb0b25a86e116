"""A tensor is a NumPy value that remembers the op and the inputs that made it. Those links are the graph."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partialmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from . import rules
from .backward import Step, backpropagate, pull_back
from .corners import CarefulStep, needs_care
from .dispatch import call_numpy, refuse, sizes
from .guards import (
    WriteGuard,
    check_settings,
    float_type,
    frozen,
    left_graph,
    own_copy,
    read_only,
    retold,
    starts_a_total,
)
from .kernels import KERNELS
from .mode import current
from .op import GraphError, Op, Traced, Value, describe

clock = itertools.count(1)  # it dates each birth, which orders the graph, and each change, which outdates it
last_change = 0  # when any tensor's data last changed; ../conditions.py watches it
NO_SETTINGS: dict[str, Any] = {}


class Tensor(Traced):
    """A scalar or an array in the graph. It copies `data`, as float64 unless that is float32 already."""

    __slots__ = (
        *("_data", "dtype", "_grad", "requires_grad", "op", "inputs", "_operands", "params", "pull_back"),
        *("born", "changed", "guard", "name", "labels", "group", "__weakref__"),
    )

    def __init__(
        self, data: Value, name: str | None = None, requires_grad: bool = True, *, dtype: Value = None, **others: Any
    ):
        refuse("Tensor", others)
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a tensor's name is a string, not {name!r}")
        self._start(own_copy(data, float_type(data, dtype)), requires_grad)
        self.name = name
        if on_leaf := current().on_leaf:
            on_leaf(self)

    def _start(
        self,
        data: Value,
        requires_grad: bool,
        op: Op | None = None,
        inputs: tuple[Tensor, ...] = (),
        operands: tuple[Value, ...] = (),
        params: dict[str, Any] = NO_SETTINGS,
        step: Step = pull_back,
    ) -> Tensor:
        self._data: Value = data
        self.dtype: Value = data.dtype
        self._grad: Value = None
        self.requires_grad = requires_grad
        # How it was made. A tensor that you make yourself is a leaf, and has none of these.
        self.op = op
        self.inputs = inputs
        self._operands = operands  # the inputs' arrays, as the op was given them
        self.params = params  # the op's settings, such as an axis; not a model's weights
        self.pull_back = step  # one step of the chain rule, from this node to an input
        self.born, self.changed = next(clock), 0
        self.guard = WriteGuard() if op is None and data.ndim and type(self) is not Constant else None
        # For pictures and explanations: its name, a word for each cell, and the box that is drawn around it.
        self.name = None
        self.labels: Mapping[int, Sequence[str]] | None = None
        self.group: Any = None
        return self

    # The forward pass: an operator hands its op to `record`.

    def __add__(self, other: Value) -> Tensor:
        return self.record(rules.add, (self, other))

    def __sub__(self, other: Value) -> Tensor:
        return self.record(rules.subtract, (self, other))

    def __mul__(self, other: Value) -> Tensor:
        return self.record(rules.multiply, (self, other))

    def __truediv__(self, other: Value) -> Tensor:
        return self.record(rules.divide, (self, other))

    def __pow__(self, other: Value) -> Tensor:
        return self.record(rules.power, (self, other))

    def __matmul__(self, other: Value) -> Tensor:
        return self.record(rules.matmul, (self, other))

    def __neg__(self) -> Tensor:
        return self.record(rules.negative, (self,))

    def __getitem__(self, key: Value) -> Tensor:
        return self.record(rules.index, (self,), {"key": key})

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any] = NO_SETTINGS) -> Tensor:
        """Run an op on the inputs' arrays, and return the result as a new node of the graph."""
        nodes, arrays, dtype, tracked = _as_nodes(op, inputs)  # a plain number becomes a node too
        settings = _as_settings(op, params) if params else NO_SETTINGS
        try:
            if op in KERNELS and (quicker := KERNELS[op].run(arrays, settings)):  # the same numbers, in less time
                value, step = quicker
            else:
                value, step = op.forward(*arrays, **settings), pull_back
        except (ValueError, IndexError) as error:
            raise retold(error, op, nodes) from error
        if type(value) is not dtype.type and not (type(value) is np.ndarray and value.dtype == dtype and value.ndim):
            value = own_copy(value, dtype)  # such as a Python number, or truth values
        out = _new(Tensor)._start(value, tracked, op, nodes, arrays, settings, step)

        mode = current()  # what the `with` blocks around this call ask for
        out.group = mode.group
        for watcher in mode.watchers:
            watcher(out, inputs, params)
        return out if mode.recording else _without_graph(out)

    # The backward pass

    def backward(self, g: Value = None, **others: Any) -> None:
        """Add ∂self/∂leaf to every leaf's .grad, and set it on computed nodes. A non-scalar needs g = ∂L/∂self."""
        refuse("backward", others)
        for node, grad in self.gradients(self._checked(g)).items():
            if node.op is None and node._grad is not None:
                grad = node._grad + grad  # a leaf keeps what earlier calls gave it
            node._grad = grad

    def gradients(self, g: Value, wrt: Collection[Tensor] = ()) -> dict[Tensor, Value]:
        """The same gradients by node, with no .grad touched."""
        with np.errstate(all="ignore"):  # a NaN or an infinity warns in the second walk, unless that mends it
            grads = backpropagate(self, g, wrt, current().step)
            if not needs_care(grads, g, wrt):
                return grads
        return backpropagate(self, g, wrt, CarefulStep(self, g))

    # That is the whole idea. What follows makes a tensor behave like an array.

    def __radd__(self, other: Value) -> Tensor:
        return self.record(rules.add, (other, self))

    def __rsub__(self, other: Value) -> Tensor:
        return self.record(rules.subtract, (other, self))

    def __rmul__(self, other: Value) -> Tensor:
        return self.record(rules.multiply, (other, self))

    def __rtruediv__(self, other: Value) -> Tensor:
        return self.record(rules.divide, (other, self))

    def __rpow__(self, other: Value) -> Tensor:
        return self.record(rules.power, (other, self))

    def __rmatmul__(self, other: Value) -> Tensor:
        return self.record(rules.matmul, (other, self))

    exp = partialmethod(rules.exp)
    log = partialmethod(rules.log)
    tanh = partialmethod(rules.tanh)
    sigmoid = partialmethod(rules.sigmoid)
    relu = partialmethod(rules.relu)

    def sum(self, *args: Value, **kwargs: Any) -> Tensor:
        return call_numpy(np.sum, (self, *args), kwargs)

    def mean(self, *args: Value, **kwargs: Any) -> Tensor:
        return call_numpy(np.mean, (self, *args), kwargs)

    def reshape(self, *shape: Value) -> Tensor:
        return self.record(rules.reshape, (self,), {"shape": sizes(shape[0] if len(shape) == 1 else shape)})

    @property
    def T(self) -> Tensor:
        return self.record(rules.transpose, (self,), {"axes": None})

    shape = property(operator.attrgetter("_data.shape"))
    ndim = property(operator.attrgetter("_data.ndim"))
    size = property(lambda self: _Size(self._data.size))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{describe(self)} has no length")
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def _compare(self, how: Callable[[Value, Value], Value], function: np.ufunc, other: Value) -> Value:
        """A comparison has no gradient, so it gives a NumPy array."""
        is_numeric = isinstance(other, Tensor | int | float | np.ndarray | np.number | np.bool_ | list | tuple)
        return call_numpy(function, (self, other), {}) if is_numeric else how(self._data, other)

    __eq__ = partialmethod(_compare, operator.eq, np.equal)
    __ne__ = partialmethod(_compare, operator.ne, np.not_equal)
    __lt__ = partialmethod(_compare, operator.lt, np.less)
    __le__ = partialmethod(_compare, operator.le, np.less_equal)
    __gt__ = partialmethod(_compare, operator.gt, np.greater)
    __ge__ = partialmethod(_compare, operator.ge, np.greater_equal)
    __hash__ = object.__hash__  # as keys, two tensors with equal numbers still differ

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        """NumPy calls this for np.reshape(t) and its kin, and the next for np.tanh(t) and `array + t`."""
        return call_numpy(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if "out" in kwargs:
            raise left_graph("Writing into a NumPy array, as `array += t` does,")
        if method != "__call__":
            raise TypeError(f"np.{ufunc.__name__}.{method} has no derivative rule in minigrad")
        return call_numpy(ufunc, args, kwargs)

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self._data), separator=", ", prefix="Tensor(")]
        parts += [f"name={self.name!r}"] if self.name else []
        parts += [f"op={self.op.name}"] if self.op else []
        parts += [] if self.requires_grad else ["requires_grad=False"]
        parts += [f"dtype={self.dtype}"] if self.dtype != np.float64 else []
        return f"Tensor({', '.join(parts)})"

    # The guards. Each turns a gradient that would be wrong in silence into an error.

    @property
    def data(self) -> Value:
        """The NumPy array, or NumPy scalar. Update a parameter with `p.data -= lr * p.grad`.

        Only a leaf's can be changed. Graphs that were built before the change then refuse to answer.
        """
        return self.guard.lend(self._data) if self.guard else read_only(self._data)

    @data.setter
    def data(self, new: Value) -> None:
        if self.op is not None:
            raise GraphError(f"{describe(self)} was computed by {self.op.name}; change its inputs instead")
        if new is not self._data and not (self.guard and self.guard.shows(new, self._data)):  # as after `-=`
            new = own_copy(plain(new), self.dtype)
            if new.shape != self.shape:
                raise ValueError(f"{describe(self)} cannot take values of shape {new.shape}")
            self._data = new
        if self.guard:
            self.guard.forget_graphs()
        self._outdate_graphs()

    def notice_writes(self) -> None:
        if self.guard and self.guard.was_written(self._data):
            self._outdate_graphs()

    def _outdate_graphs(self) -> None:
        global last_change
        self.changed = last_change = next(clock)

    @property
    def operands(self) -> tuple[Value, ...]:
        """The inputs' arrays, as the op was given them."""
        return tuple(map(read_only, self._operands))

    @property
    def grad(self) -> Value:
        """∂L/∂self after `L.backward()`, and None before. Only a leaf's can be changed in place."""
        return self._grad if self.op is None or self._grad is None else self._grad.copy()

    @grad.setter
    def grad(self, new: Value) -> None:
        if new is not None and new is not self._grad:
            new = own_copy(np.broadcast_to(plain(new), self.shape), self.dtype)
        self._grad = new

    def _rebound(self, op: Op, other: Value) -> Tensor:
        """`total += x` makes a new node. As an update of a parameter, that would change nothing."""
        if self.op is None and self.requires_grad and not starts_a_total(self, other):
            p = self.name or "p"
            raise GraphError(
                f"+=, *= and their kin would bind {p} to a new node and leave the parameter as it was. Update its "
                f"values instead, as in {p}.data -= lr * {p}.grad or {p}.data *= 0.1. "
                f"If you do want a new tensor, write {p} = {p} * 0.1."
            )
        return op(self, other)

    __iadd__, __isub__ = partialmethod(_rebound, rules.add), partialmethod(_rebound, rules.subtract)
    __imul__, __itruediv__ = partialmethod(_rebound, rules.multiply), partialmethod(_rebound, rules.divide)
    __ipow__, __imatmul__ = partialmethod(_rebound, rules.power), partialmethod(_rebound, rules.matmul)

    def _checked(self, g: Value) -> Value:
        """The gradient that backward() starts from: ∂L/∂L = 1, unless one is given."""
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
        g = self._data**0 if g is None else own_copy(plain(g), self.dtype)  # x⁰ is 1 in x's shape and type
        if g.shape != self.shape:
            raise ValueError(f"backward(g) on {describe(self)} needs g in that shape, not {g.shape}")
        return g

    def detach(self) -> Tensor:
        """A copy that no gradient flows through."""
        return _new(Tensor)._start(own_copy(self._data, float_type(self._data, None)), False)

    def item(self) -> float:
        if self._data.size != 1:
            raise ValueError(f"item() needs one number, and this is {describe(self)}; use .data")
        return float(self._data.item())

    def __float__(self) -> float:
        if self.requires_grad:
            raise left_graph("Turning it into a Python number")
        return self.item()

    def __array__(self, dtype: Value = None, copy: bool | None = None) -> Value:
        if self.requires_grad:
            raise left_graph("Turning it into a NumPy array")
        return np.array(self._data, dtype)

    if TYPE_CHECKING:  # ../methods.py adds these
        named: Callable[..., Tensor]

        def __getattr__(self, name: str) -> Any: ...


def add_methods(methods: Mapping[str, Any]) -> None:
    """Give tensors further methods, as ../methods.py does. None can take the place of one that is defined above."""
    for name, method in methods.items():
        if name in vars(Tensor):
            raise AttributeError(f"Tensor has {name} already")
        setattr(Tensor, name, method)


class Constant(Tensor):
    """A plain number or array that an op was given, copied so that later changes cannot reach the graph."""

    __slots__ = ("source",)

    def __init__(self, data: Value, dtype: Value = None):
        self._start(own_copy(data, dtype), False)  # without a dtype, class numbers stay integers
        self.group = current().group
        self.source = weakref.ref(data) if isinstance(data, np.ndarray) else None  # whose name it may take


def plain(x: Value) -> Value:
    """A tensor's own array, to be read and not written; anything else as it is."""
    return x._data if isinstance(x, Tensor) else x


class _Size(int):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("t.size is the number of entries. In place of t.size() write t.shape, or t.shape[axis]")


# The parts of `record`

_new = object.__new__  # a computed tensor needs none of the checks and copies of __init__


def _as_nodes(op: Op, inputs: Sequence[Value]) -> tuple[tuple[Tensor, ...], tuple[Value, ...], Value, bool]:
    """The inputs as nodes, their arrays in one type, that type, and whether any of them needs a gradient."""
    arrays, dtype, tracked = [], None, False
    for x in inputs:  # most often they are tensors of one type already
        if not isinstance(x, Tensor) or not (dtype is None or x.dtype is dtype):
            break
        if x.guard:
            x.notice_writes()
        arrays.append(x._data)
        dtype, tracked = x.dtype, tracked or x.requires_grad
    else:
        if None not in op.rules:
            return tuple(inputs), tuple(arrays), dtype, tracked
    return _converted(op, inputs)


def _converted(op: Op, inputs: Sequence[Value]) -> tuple[tuple[Tensor, ...], tuple[Value, ...], Value, bool]:
    """The tracked tensors decide the type and the rest follow, so that float32 stays float32."""
    tensors = [(x.requires_grad, x.dtype) for i, x in enumerate(inputs) if isinstance(x, Tensor) and op.rule(i)]
    tracked, dtype = max(tensors) if tensors else (False, np.dtype(float))
    nodes, arrays = [], []
    for position, x in enumerate(inputs):
        wanted = dtype if op.rule(position) else None  # an input without a gradient keeps its own type
        if hasattr(type(x), "as_node"):  # with ../conditions.py, the result of t > 0 knows where it came from
            x = x.as_node()
        node = x if isinstance(x, Tensor) else Constant(x, wanted)
        if node.guard:
            node.notice_writes()
        nodes.append(node)
        arrays.append(node._data if wanted is None or node.dtype == wanted else node._data.astype(wanted))
    return tuple(nodes), tuple(arrays), dtype, tracked


def _as_settings(op: Op, params: dict[str, Any]) -> dict[str, Any]:
    check_settings(op.name, op.rules, *params)
    return dict(zip(params, map(frozen, params.values())))


def _without_graph(node: Tensor) -> Tensor:
    """The node's value alone. A view is copied, since no graph would notice an update of the array behind it."""
    value = node._data
    is_view = value.ndim and any(np.may_share_memory(value, x) for x in node._operands)
    return _new(Tensor)._start(value.copy() if is_view else value, False)
