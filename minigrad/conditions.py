"""Comparisons and signs of tensors. They have no gradient, and yet they are part of the formula.

`w > 0` is a NumPy array, as ever, that also knows the node it came from. When an op takes it, as `where(w > 0, a, b)`
does, that node enters the graph. So an explanation prints `w > 0`, and running the graph at another w decides anew.

When Python itself reads a comparison, as `if w > 0` does, no op takes it. That is kept as a branch: the graph holds
only for values at which the comparison comes out the same.
"""

import operator
import sys
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial, partialmethod
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .core import GraphError, Op, Tensor, Traced, Value, ancestors, plain, rules, tensor
from .core.dispatch import DECISIONS
from .modes import current
from .nested import leaves, rebuilt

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
    was_seen: bool = False  # whether we saw it being used. `array[mask] = 0` reads a mask without telling it


class Outcome:
    """A NumPy value that was computed from a comparison. What is computed from it in turn is one too."""

    link = _Link()
    node = property(lambda self: self.link.node)

    def as_node(self) -> Value:
        """Its node; or plain numbers, if it or the tensors behind it have changed since."""
        self.link.was_seen = True
        if self.node is not None and _is_fresh(self.node):
            if np.array_equal(_bare(self), plain(self.node)):
                return self.node
            _log.add(self.node)  # it was written to, and is a constant from here on
        return _bare(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if any(isinstance(x, Traced) for x in args):
            return NotImplemented
        if method != "__call__" or kwargs.keys() != {"out"} or not isinstance(kwargs["out"][0], Condition):
            return _outcome_of(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)
        (mask,), result = kwargs["out"], _outcome_of(ufunc, *args)  # `mask &= other`
        if not mask.ndim:  # one truth value is never changed in place
            return result
        np.copyto(_bare(mask), _bare(result))
        mask.link = vars(result).pop("link") if isinstance(result, Outcome) else Outcome.link
        return mask

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        if any(issubclass(kind, Traced) for kind in types):
            return NotImplemented
        return _outcome_of(function, *args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        _note_branch(self)
        return (int, (_bare(self),)) if isinstance(self, int) else _bare(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        self.link.was_seen = True
        return repr(_bare(self))

    def _method(self, function: Any, *args: Any, **kwargs: Any) -> Value:
        return _outcome_of(function, self, *args, **kwargs)

    def _read(self, method: str, *args: Any) -> Any:
        _note_branch(self)
        return getattr(_bare(self), method)(*args)

    __getitem__ = partialmethod(_method, operator.getitem)
    T = property(partial(_method, function=np.transpose))

    def reshape(self, *shape: Any, **kwargs: Any) -> Value:
        return _outcome_of(np.reshape, self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Value:
        return _outcome_of(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def dot(self: Any, other: Value) -> Value:
        return np.dot(self, other)

    def flatten(self, order: Any = "C") -> Value:
        return _outcome_of(np.ravel, self.copy(), order=order)

    def astype(self, *args: Any, **kwargs: Any) -> Value:
        """A cast that could change a value is one more decision, even if it changes none of these."""
        old, new = _bare(self), _bare(self).astype(*args, **kwargs)
        source: Any = self
        if new.dtype == bool != old.dtype:
            source = _outcome_of(np.not_equal, self, 0)
        elif new.dtype.kind in "iu" and old.dtype.kind == "f":
            source = _outcome_of(np.trunc, self)
        return _remembering(new, source.as_node() if isinstance(source, Outcome) else None)

    def copy(self, order: Any = "C") -> Value:
        return _remembering(_bare(self).copy(order), self.as_node())


for name in "all any argmax argmin argsort cumsum max mean min prod ravel repeat squeeze sum swapaxes take".split():  # noqa: SIM905
    setattr(Outcome, name, partialmethod(Outcome._method, getattr(np, name)))
_READINGS = {
    name: partialmethod(Outcome._read, name)
    for name in ("__bool__", "__index__", "__int__", "__float__", "__deepcopy__", "item", "tolist", "nonzero")
}


class Condition(Outcome, np.ndarray):  # type: ignore[misc]
    """An array, or one truth value: NumPy's True and False are only two objects, which cannot remember anything."""

    def __hash__(self) -> int:  # type: ignore[override]
        return self._read("__hash__")  # type: ignore[no-any-return]

    def __str__(self) -> str:
        self.link.was_seen = True
        return str(_bare(self))

    def __del__(self, is_exiting: Any = sys.is_finalizing) -> None:  # at Python's exit, `sys` may be gone
        if not is_exiting() and self.ndim and self.node is not None and not self.link.was_seen:
            _note_branch(self)


for name, reading in _READINGS.items():
    setattr(Condition, name, reading)


@cache
def _number_class(kind: type) -> type:
    """For one number, such as `(x > 0).sum()`. It is a float or an integer to any code that asks."""
    operators = [name for name, f in vars(NDArrayOperatorsMixin).items() if callable(f) and hasattr(kind, name)]
    methods = {name: partialmethod(_operate, name) for name in operators}
    methods |= {name: f for name, f in vars(Outcome).items() if callable(f)}
    methods |= {name: reading for name, reading in _READINGS.items() if hasattr(kind, name)}
    not_a_sequence = {"__hash__": kind.__hash__, "__iter__": None}  # or `np.zeros(count)` would read it as ()
    # NumPy reads a number's type from its first base class, so the methods cannot come from one before it.
    return type(kind.__name__, (kind, Outcome), methods | not_a_sequence)


def _operate(number: Outcome, name: str, *others: Value) -> Value:
    """Arithmetic is recorded. Anything else, such as `[0] * count`, is left to the plain number."""
    if not all(isinstance(x, Number | np.bool_ | np.ndarray | Traced) for x in others):
        result = getattr(_bare(number), name)(*others)
        if not isinstance(result, np.ndarray):
            return result
    return getattr(NDArrayOperatorsMixin, name)(number, *others)


def _bare(x: Value) -> Value:
    if isinstance(x, Condition):
        return np.asarray(x) if x.ndim else np.asarray(x)[()]
    if isinstance(x, Outcome):
        kind: Any = type(x).__bases__[0]
        return int.__int__(x) if isinstance(x, int) else kind(kind.item(x))
    return plain(x)


def _outcome_of(function: Any, *args: Value, **kwargs: Any) -> Value:
    """NumPy's own result, with a node that computes the same from the arguments' nodes."""
    given = [args, kwargs]
    bare_args, bare_kwargs = rebuilt(given, map(_bare, leaves(given)))
    value = function(*bare_args, **bare_kwargs)
    is_numeric = isinstance(value, np.ndarray | np.generic) or type(value) is int  # as count_nonzero is in NumPy 2.0
    if not current().recording:
        return value
    node = None
    if is_numeric and "out" not in kwargs:
        nodes = rebuilt(args, (x.as_node() if isinstance(x, Outcome) else x for x in leaves(args)))
        with np.errstate(all="ignore"), suppress(TypeError, ValueError, IndexError):  # NumPy can do more than ops can
            node = _node_of(function, nodes, bare_kwargs, truth=np.asarray(value).dtype == bool)
    if node is None and function not in (np.shape, np.ndim, np.size, np.result_type):
        for x in leaves(given):  # the value is a constant from here on, and right only while these stay
            _note_branch(x)
    return _remembering(value, node)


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
    outcome: Any = _number_class(kind)(value) if isinstance(value, Number) else np.asarray(value).view(Condition)
    outcome.link = _Link(node)
    _forget_after_a_change()
    _living.add(outcome.link)
    return outcome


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


# Branches


class Branch(NamedTuple):
    """A comparison that Python has read, and how it came out."""

    node: Tensor
    outcome: Value


class _Log:
    """The latest branches. They keep their graphs alive, so the oldest are forgotten once those take much memory."""

    LIMIT = 64 << 20  # bytes

    def __init__(self) -> None:
        self.entries: deque[tuple[Tensor, int]] = deque()
        self.size = self.newest = self.forgotten = 0  # their bytes, and two dates

    def add(self, node: Tensor) -> None:
        if self.entries and node is self.entries[-1][0]:
            return
        while self.entries and not _is_fresh(self.entries[-1][0]):  # such as those of the last training step
            self.size -= self.entries.pop()[1]
        try:
            new = ancestors(node, since=self.newest + 1) if node.born > self.newest else [node]
        except GraphError:  # a write has outdated it
            return
        size = sum(500 + plain(x).nbytes for x in new)
        self.entries.append((node, size))
        self.size, self.newest = self.size + size, max(self.newest, node.born)
        while self.size > self.LIMIT:
            oldest, size = self.entries.popleft()
            self.size, self.forgotten = self.size - size, max(self.forgotten, oldest.born)


_log = _Log()


def _note_branch(x: Value) -> None:
    if isinstance(x, Outcome) and current().recording and isinstance(node := x.as_node(), Tensor):
        _log.add(node)


def branches_of(root: Tensor) -> list[Branch]:
    """The comparisons that Python has read of values that share a leaf with the root: any may have shaped its graph."""
    nodes = ancestors(root)
    if _log.forgotten > min((x.born for x in nodes if x.op), default=root.born):
        raise GraphError("too many comparisons were made since this graph was begun to tell which of them it rests on")
    as_index = {x.node for node in nodes for x in leaves(node.params) if isinstance(x, Outcome)}  # the graph has these
    related, unrelated = set(nodes), set[Tensor]()
    held = [link.node for link in list(_living) if link.node is not None and link.node.ndim and not link.was_seen]
    every = [node for node, _ in list(_log.entries)] + [node for node in held if node.born < root.born]
    read = dict.fromkeys(node for node in every if node not in as_index and _is_fresh(node))
    for node in read:
        waiting = [node]
        while waiting:
            x = waiting[-1]
            if unknown := [y for y in x.inputs if y not in related and y not in unrelated]:
                waiting += unknown
            else:
                (related if x in related or not related.isdisjoint(x.inputs) else unrelated).add(waiting.pop())
    return [Branch(node, plain(node)) for node in read if node in related]


def _truth(function: Any, *args: Value, **kwargs: Any) -> Value:
    """np.any(t) or np.all(t). One truth value stays NumPy's own, so it counts as read."""
    result = _outcome_of(function, *args, **kwargs)
    return result if result.ndim else np.bool_(bool(result))


for function in DECISIONS:
    rules.NUMPY[function] = partial(_outcome_of, function)
for function in (np.any, np.all):
    rules.NUMPY[function] = partial(_truth, function)
rules.NUMPY[np.allclose] = lambda *args, **kwargs: bool(np.all(np.isclose(*args, **kwargs)))
rules.NUMPY[np.array_equal] = lambda a, b, equal_nan=False: (
    np.shape(a) == np.shape(b) and np.allclose(a, b, 0, 0, equal_nan)
)
