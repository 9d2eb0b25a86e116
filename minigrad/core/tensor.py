"""A tensor is a NumPy value that remembers the op and the inputs that made it. Those links are the graph."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partialmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from . import rules
from .backward import GraphError, backpropagate
from .op import Op, Traced, Value, describe

clock = itertools.count(1)  # it dates each birth, which orders the graph, and each change, which outdates it
last_change = 0  # when any tensor's data was last set; ../conditions.py watches it


class Tensor(Traced):
    """A scalar or an array in the graph. It copies `data`, as float64 unless that is float32 already."""

    __slots__ = (
        *("_data", "_grad", "requires_grad", "op", "inputs", "_operands", "params"),
        *("born", "changed", "name", "labels", "group", "__weakref__"),
    )

    def __init__(self, data: Value, name: str | None = None, requires_grad: bool = True, *, dtype: Value = None):
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a tensor's name is a string, not {name!r}")
        self._data: Value = own_copy(data, _float_type(data, dtype))
        self._grad: Value = None
        self.requires_grad = requires_grad
        # How it was made. A tensor that you make yourself is a leaf, and has none of these.
        self.op: Op | None = None
        self.inputs: tuple[Tensor, ...] = ()
        self._operands: tuple[Value, ...] = ()
        self.params: dict[str, Any] = {}  # the op's settings, such as an axis; not a model's weights
        self.born, self.changed = next(clock), 0
        # For pictures and explanations: its name, a word for each cell, and the box that is drawn around it.
        self.name = name
        self.labels: Mapping[int, Sequence[str]] | None = None
        self.group: Any = None

    # The forward pass: an operator calls an op, and the op calls `record`.

    def __add__(self, other: Value) -> Tensor:
        return rules.add(self, other)

    def __sub__(self, other: Value) -> Tensor:
        return rules.subtract(self, other)

    def __mul__(self, other: Value) -> Tensor:
        return rules.multiply(self, other)

    def __truediv__(self, other: Value) -> Tensor:
        return rules.divide(self, other)

    def __pow__(self, other: Value) -> Tensor:
        return rules.power(self, other)

    def __matmul__(self, other: Value) -> Tensor:
        return rules.matmul(self, other)

    def __neg__(self) -> Tensor:
        return rules.negative(self)

    def __getitem__(self, key: Value) -> Tensor:
        return rules.index(self, key=key)

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Tensor:
        """Run an op on the inputs' arrays, and return the result as a new node of the graph."""
        nodes, arrays, dtype = _in_one_type(op, inputs)  # a plain number becomes a node too
        settings = {key: frozen(value) for key, value in params.items()}  # copies of axis=0 and the like
        value = op.forward(*arrays, **settings)
        tracked = any(x.requires_grad and op.rule(position) for position, x in enumerate(nodes))
        out = Tensor(value, requires_grad=tracked, dtype=dtype)
        out.op, out.inputs, out._operands, out.params = op, nodes, arrays, settings
        return out

    @property
    def operands(self) -> tuple[Value, ...]:
        """The inputs' arrays, as the op was given them."""
        return self._operands or tuple(x.data for x in self.inputs)

    # The backward pass

    def backward(self, g: Value = None) -> None:
        """Add ∂self/∂leaf to every leaf's .grad, and set it on computed nodes. A non-scalar needs g = ∂L/∂self."""
        for node, grad in self.gradients(self._checked(g)).items():
            if node.op is None and node._grad is not None:
                grad = node._grad + grad  # a leaf keeps what earlier calls gave it
            node._grad = grad

    def gradients(self, g: Value, wrt: Collection[Tensor] = ()) -> dict[Tensor, Value]:
        """The same gradients by node, with no .grad touched."""
        return backpropagate(self, g, wrt)

    # That is the whole idea. What follows makes a tensor behave like an array.

    def __radd__(self, other: Value) -> Tensor:
        return rules.add(other, self)

    def __rsub__(self, other: Value) -> Tensor:
        return rules.subtract(other, self)

    def __rmul__(self, other: Value) -> Tensor:
        return rules.multiply(other, self)

    def __rtruediv__(self, other: Value) -> Tensor:
        return rules.divide(other, self)

    def __rpow__(self, other: Value) -> Tensor:
        return rules.power(other, self)

    def __rmatmul__(self, other: Value) -> Tensor:
        return rules.matmul(other, self)

    exp = partialmethod(rules.exp)
    log = partialmethod(rules.log)
    tanh = partialmethod(rules.tanh)
    sigmoid = partialmethod(rules.sigmoid)
    relu = partialmethod(rules.relu)

    def sum(self, axis: Value = None, *, keepdims: bool = False) -> Tensor:
        return rules.sum_(self, axis=axis, keepdims=keepdims)

    def mean(self, axis: Value = None, *, keepdims: bool = False) -> Tensor:
        return rules.mean(self, axis=axis, keepdims=keepdims)

    def reshape(self, *shape: Value) -> Tensor:
        return rules.reshape(self, shape=sizes(shape[0] if len(shape) == 1 else shape))

    @property
    def T(self) -> Tensor:
        return rules.transpose(self, axes=None)

    shape = property(operator.attrgetter("_data.shape"))
    ndim = property(operator.attrgetter("_data.ndim"))
    size = property(operator.attrgetter("_data.size"))
    dtype = property(operator.attrgetter("_data.dtype"))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{describe(self)} has no length")
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def _compare(self, how: Callable[[Value, Value], Value], other: Value) -> Value:
        """A comparison has no gradient, so it gives NumPy's own answer."""
        return how(self._data, plain(other))

    __eq__, __ne__ = partialmethod(_compare, operator.eq), partialmethod(_compare, operator.ne)
    __lt__, __le__ = partialmethod(_compare, operator.lt), partialmethod(_compare, operator.le)
    __gt__, __ge__ = partialmethod(_compare, operator.gt), partialmethod(_compare, operator.ge)
    __hash__ = object.__hash__  # as keys, two tensors with equal numbers still differ

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        """NumPy calls this for np.reshape(t) and its kin, and the next for np.tanh(t) and `array + t`."""
        if function not in rules.NUMPY:
            name = f"{getattr(function, '__module__', 'numpy')}.{function.__name__}".replace("numpy", "np")
            raise TypeError(
                f"{name} has no derivative rule in minigrad. Write it with other ops, give it a rule with "
                "mg.Op(name, forward, rule), or call it on t.data if no gradient is needed."
            )
        return rules.NUMPY[function](*args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if "out" in kwargs:
            raise left_graph("Writing into a NumPy array, as `array += t` does,")
        if method != "__call__":
            raise TypeError(f"np.{ufunc.__name__}.{method} has no derivative rule in minigrad")
        return self.__array_function__(ufunc, (), args, kwargs)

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

        A graph notices that. It cannot notice `p.data[0] = 1`, so compute the loss again after such a line.
        """
        return self._data

    @data.setter
    def data(self, new: Value) -> None:
        global last_change
        if self.op is not None:
            raise GraphError(f"{describe(self)} was computed by {self.op.name}; change its inputs instead")
        if new is not self._data:
            new = own_copy(plain(new), self.dtype)
            if new.shape != self.shape:
                raise ValueError(f"{describe(self)} cannot take values of shape {new.shape}")
        self._data = new
        self.changed = last_change = next(clock)

    @property
    def grad(self) -> Value:
        """∂L/∂self after `L.backward()`, and None before. Only a leaf's can be changed in place."""
        return self._grad if self.op is None or self._grad is None else self._grad.copy()

    @grad.setter
    def grad(self, new: Value) -> None:
        if new is not None and new is not self._grad:
            new = own_copy(np.broadcast_to(plain(new), self.shape), self.dtype)
        self._grad = new

    def _rebound(self, how: Callable[[Value, Value], Tensor], other: Value) -> Tensor:
        """`total += x` makes a new node. As an update of a parameter, that would train nothing."""
        if self.op is None and self.requires_grad and self._grad is not None:
            name = self.name or "p"
            raise GraphError(
                f"this would bind {name} to a new node and leave the parameter as it was. "
                f"Update its values instead: {name}.data -= lr * {name}.grad"
            )
        return how(self, other)

    __iadd__, __isub__ = partialmethod(_rebound, operator.add), partialmethod(_rebound, operator.sub)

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
        return Tensor(self._data, requires_grad=False)

    def item(self) -> float:
        if self._data.size != 1:
            raise ValueError(f"item() needs one number, and this is {describe(self)}; use .data")
        return float(self._data.item())

    def __bool__(self) -> bool:
        return bool(self._data)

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


class Constant(Tensor):
    """A plain number or array that an op was given, copied so that later changes cannot reach the graph."""

    __slots__ = ()

    def __init__(self, data: Value, dtype: Value = None):
        super().__init__(0, requires_grad=False)
        self._data = own_copy(data, dtype)  # without a dtype, class numbers stay integers


# Getting an op's inputs ready


def _in_one_type(op: Op, inputs: Sequence[Value]) -> tuple[tuple[Tensor, ...], tuple[Value, ...], Value]:
    """The inputs as nodes, their arrays in one type, and that type. Constants follow, so that float32 stays float32."""
    tensors = [x for position, x in enumerate(inputs) if isinstance(x, Tensor) and op.rule(position)]
    leaders = [x for x in tensors if x.requires_grad] or tensors
    dtype = max((x.dtype for x in leaders), default=np.dtype(float))
    nodes, operands = [], []
    for position, x in enumerate(inputs):
        wanted = dtype if op.rule(position) else None  # an input without a gradient keeps its own type
        if hasattr(type(x), "as_node"):  # with ../conditions.py, the result of t > 0 knows where it came from
            x = x.as_node()
        node = x if isinstance(x, Tensor) else Constant(x, wanted)
        nodes.append(node)
        operands.append(node.data if wanted is None else node.data.astype(wanted, copy=False))
    return tuple(nodes), tuple(operands), dtype


def _float_type(data: Value, dtype: Value) -> Value:
    if dtype is None:
        return np.float32 if np.asarray(data).dtype == np.float32 else np.float64
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"a tensor holds float32 or float64, not {np.dtype(dtype)}")
    return dtype


def own_copy(data: Value, dtype: Value) -> Value:
    """Real numbers, as a new array or a NumPy scalar."""
    if np.ma.is_masked(data):
        raise TypeError("a tensor cannot hold a masked array. Use its .filled(0), or mg.where with its .mask")
    if not isinstance(data, int) and np.asarray(data).dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds real numbers, not {data!r:.60}")
    array = np.array(data, dtype)
    return array if array.ndim else array[()]


def frozen(setting: Any) -> Any:
    """An op's setting, such as an index, out of reach of later changes."""
    if isinstance(setting, Tensor):
        raise TypeError(
            f"{describe(setting)} cannot be an index or a setting, which get no gradient. "
            "Use plain integers, or a comparison such as x[x > 0]."
        )
    if type(setting) is tuple:
        return tuple(map(frozen, setting))
    if isinstance(setting, np.ndarray):
        return setting.copy()
    return copy.deepcopy(setting) if type(setting) is list else setting


def plain(x: Value) -> Value:
    """A tensor's data; anything else as it is."""
    return x._data if isinstance(x, Tensor) else x


def sizes(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, tuple) else np.ravel(shape)))


def left_graph(how: str) -> TypeError:
    return TypeError(
        f"{how} would drop a tracked tensor's gradient. To stay in the graph use mg.exp(t) and its kin, "
        "mg.stack([a, b]) to build an array, and mg.where to replace entries. "
        "To leave it on purpose use t.data or t.item()."
    )
