"""Comparisons and signs of tensors. They have no gradient, and yet they are part of the formula.

`w > 0` is a NumPy array, as ever, that also knows the node it came from. When an op takes it, as `where(w > 0, a, b)`
does, that node enters the graph. So an explanation prints `w > 0`, and running the graph at another w decides anew.
"""

import operator
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, partialmethod
from numbers import Number
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .core import Op, Tensor, Traced, Value, plain, rules, tensor
from .modes import current
from .nested import leaves, rebuilt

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
# A node holds truth values as 0.0 and 1.0, so `a & b` needs the function that reads them as true and false.
_LOGICAL: dict[Any, Any] = {
    np.invert: np.logical_not,
    **dict.fromkeys([np.bitwise_and, np.logical_and, np.multiply], np.logical_and),
    **dict.fromkeys([np.bitwise_or, np.logical_or, np.add], np.logical_or),
    **dict.fromkeys([np.bitwise_xor, np.logical_xor], np.logical_xor),
    **{function: function for function in (np.logical_not, np.any, np.all)},
}


@dataclass(eq=False)
class _Link:
    """From a value to its node. `_living` refers to it weakly, since Python allows no weak reference to an int."""

    node: Tensor | None = None


class Decided:
    """A NumPy value that was computed from a comparison. What is computed from it in turn is one too."""

    link = _Link()
    node = property(lambda self: self.link.node)

    def as_node(self) -> Value:
        """Its node; or plain numbers, if it or the tensors behind it have changed since."""
        if self.node is not None and _is_fresh(self.node) and np.array_equal(_bare(self), self.node.data):
            return self.node
        return _bare(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if any(isinstance(x, Traced) for x in args):
            return NotImplemented
        if method != "__call__" or kwargs.keys() != {"out"} or not isinstance(kwargs["out"][0], Condition):
            return _decided(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)
        (mask,), result = kwargs["out"], _decided(ufunc, *args)  # `mask &= other`
        if not mask.ndim:  # one truth value is never changed in place
            return result
        np.copyto(_bare(mask), _bare(result))
        mask.link = getattr(result, "link", Decided.link)
        return mask

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        if any(issubclass(kind, Traced) for kind in types):
            return NotImplemented
        return _decided(function, *args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (int, (int(self),)) if isinstance(self, int) else _bare(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_bare(self))

    def _method(self, function: Any, *args: Any, **kwargs: Any) -> Value:
        return _decided(function, self, *args, **kwargs)

    __getitem__ = partialmethod(_method, operator.getitem)
    T = property(partial(_method, function=np.transpose))

    def reshape(self, *shape: Any, **kwargs: Any) -> Value:
        return _decided(np.reshape, self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Value:
        return _decided(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Value:
        return _decided(np.ravel, self.copy(), order=order)

    def astype(self, *args: Any, **kwargs: Any) -> Value:
        """A cast that could change a value is one more decision, even if it changes none of these."""
        old, new = _bare(self), _bare(self).astype(*args, **kwargs)
        source: Any = self
        if new.dtype == bool != old.dtype:
            source = _decided(np.not_equal, self, 0)
        elif new.dtype.kind in "iu" and old.dtype.kind == "f":
            source = _decided(np.trunc, self)
        return _remembering(new, getattr(source, "node", None))

    def copy(self, order: Any = "C") -> Value:
        return _remembering(_bare(self).copy(order), self.node)


for name in "all any argmax argmin argsort cumsum max mean min prod ravel repeat squeeze sum swapaxes take".split():  # noqa: SIM905
    setattr(Decided, name, partialmethod(Decided._method, getattr(np, name)))


class Condition(Decided, np.ndarray):  # type: ignore[misc]
    """An array, or one truth value: NumPy's True and False are only two objects, which cannot remember anything."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(_bare(self))


@cache
def _number_class(kind: type) -> type:
    """For one number, such as `(x > 0).sum()`. It is a float or an integer to any code that asks."""
    operators = [name for name, f in vars(NDArrayOperatorsMixin).items() if callable(f) and hasattr(kind, name)]
    methods = {name: partialmethod(_operate, name) for name in operators}
    methods |= {name: f for name, f in vars(Decided).items() if callable(f)}
    not_a_sequence = {"__hash__": kind.__hash__, "__iter__": None}  # or `np.zeros(count)` would read it as ()
    # NumPy reads a number's type from its first base class, so the methods cannot come from one before it.
    return type(kind.__name__, (kind, Decided), methods | not_a_sequence)


def _operate(number: Decided, name: str, *others: Value) -> Value:
    """Arithmetic is recorded. Anything else, such as `[0] * count`, is left to the plain number."""
    if not all(isinstance(x, Number | np.bool_ | np.ndarray | Traced) for x in others):
        result = getattr(_bare(number), name)(*others)
        if not isinstance(result, np.ndarray):
            return result
    return getattr(NDArrayOperatorsMixin, name)(number, *others)


def _bare(x: Value) -> Value:
    if isinstance(x, Condition):
        return np.asarray(x) if x.ndim else np.asarray(x)[()]
    if isinstance(x, Decided):
        return int(x) if isinstance(x, int) else np.asarray(x)[()]
    return plain(x)


def _decided(function: Any, *args: Value, **kwargs: Any) -> Value:
    """NumPy's own result, with a node that computes the same from the arguments' nodes."""
    given = [args, kwargs]
    bare_args, bare_kwargs = rebuilt(given, map(_bare, leaves(given)))
    value = function(*bare_args, **bare_kwargs)
    is_numeric = isinstance(value, np.ndarray | np.generic) or type(value) is int  # as count_nonzero is in NumPy 2.0
    if "out" in kwargs or not current().recording or not is_numeric:
        return value
    nodes = rebuilt(args, (x.as_node() if isinstance(x, Decided) else x for x in leaves(args)))
    try:
        with np.errstate(all="ignore"):
            return _remembering(value, _node_of(function, nodes, bare_kwargs, truth=np.asarray(value).dtype == bool))
    except (TypeError, ValueError, IndexError):  # NumPy can do it and no op can, so it is a constant from here on
        return value


def _node_of(function: Any, args: tuple[Value, ...], kwargs: dict[str, Any], truth: bool) -> Value:
    if function in (np.any, np.all, np.argmax, np.argmin, np.argsort):
        axis = dict(zip(["axis"], args[1:]))
        return _without_gradient(function, 1)(args[0], **axis, **kwargs)
    if function in DECISIONS or (truth and function in _LOGICAL):
        return _without_gradient(_LOGICAL.get(function, function), len(args))(*args, **kwargs)
    if function is np.count_nonzero:
        return np.sum(_node_of(np.not_equal, (args[0], 0), {}, truth=True), *args[1:], **kwargs)
    if function is operator.getitem:
        return rules.index(args[0], key=args[1])
    return rules.NUMPY[function](*args, **kwargs) if function in rules.NUMPY else None


@cache
def _without_gradient(function: Any, count: int) -> Op:
    return Op(function.__name__, function, *[None] * count)


def _remembering(value: Value, node: Value) -> Value:
    if not isinstance(node, Tensor):
        return value
    kind: Any = type(value)
    decided: Any = _number_class(kind)(value) if isinstance(value, Number) else np.asarray(value).view(Condition)
    decided.link = _Link(node)
    _forget_after_a_change()
    _living.add(decided.link)
    return decided


# A mask may outlive the training step that made it. Then it is a constant, and must not keep that step's graph alive.

_living: weakref.WeakSet[_Link] = weakref.WeakSet()
_fresh: set[int] = set()  # the births of the nodes that were found up to date since the last change of any tensor
_seen_change = 0


def _forget_after_a_change() -> None:
    global _seen_change
    if _seen_change != tensor.last_change or len(_fresh) > 1_000_000:
        _seen_change = tensor.last_change
        _fresh.clear()
        for link in list(_living):
            if link.node is not None and not _is_fresh(link.node):
                link.node = None
                _living.discard(link)


def _is_fresh(root: Tensor) -> bool:
    _forget_after_a_change()
    births, waiting = set(), [root]
    while waiting:
        node = waiting.pop()
        if node.born not in births and node.born not in _fresh:
            if any(x.changed > node.born for x in node.inputs):
                return False
            births.add(node.born)
            waiting += node.inputs
    _fresh.update(births)
    return True


def _compare(self: Tensor, how: Callable[[Value, Value], Value], function: np.ufunc, other: Value) -> Value:
    is_numeric = isinstance(other, Tensor | int | float | np.ndarray | np.number | np.bool_ | list | tuple)
    return _decided(function, self, other) if is_numeric else how(self.data, other)


def _on_data(function: Any, *args: Value, **kwargs: Any) -> Value:
    return function(*map(plain, args), **{key: plain(value) for key, value in kwargs.items()})


for function in GRADIENT_FREE:
    rules.NUMPY[function] = partial(_decided if function in DECISIONS else _on_data, function)
for name, function in zip(
    ["eq", "ne", "lt", "le", "gt", "ge"],
    [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal],
):
    setattr(Tensor, f"__{name}__", partialmethod(_compare, getattr(operator, name), function))
