"""A backward pass needs the numbers of its forward pass. These guards keep them safe, and explain what goes wrong."""

import copy
import inspect
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from .backward import Node, ancestors
from .mode import current
from .op import Op, Rule, Traced, Value, describe

# What comes in is copied


def own_copy(data: Value, dtype: Value) -> Value:
    """Real numbers, as a new array or a NumPy scalar."""
    if hasattr(data, "mask") and np.ma.is_masked(data):
        raise TypeError("a tensor cannot hold a masked array. Use its .filled(0), or mg.where with its .mask")
    if not isinstance(data, int | float) and np.asarray(data).dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds real numbers, not {data!r:.60}")
    array = np.array(data, dtype)
    return array if array.ndim else array[()]


def float_type(data: Value, dtype: Value) -> Value:
    if dtype is None:
        return np.float32 if np.asarray(data).dtype == np.float32 else np.float64
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"a tensor holds float32 or float64, not {np.dtype(dtype)}")
    return dtype


copied_from = weakref.WeakValueDictionary[int, Value]()  # by a setting's id: the array whose name it may take


def frozen(setting: Any) -> Any:
    """An op's setting, such as an index, out of reach of later changes."""
    if setting is None or type(setting) in (int, str):
        return setting
    if type(setting) is tuple:
        return tuple(map(frozen, setting))
    if isinstance(setting, np.ndarray):
        own = setting.copy()
        copied_from[id(own)] = setting
        return own
    if isinstance(setting, Traced):
        raise TypeError(
            f"{describe(setting)} cannot be an index or a setting, which get no gradient. "
            "Use plain integers, or a comparison such as x[x > 0]."
        )
    return copy.deepcopy(setting) if type(setting) is list else setting


# What goes out is watched, or cannot be written


class WriteGuard:
    """Tells whether a leaf's array was written into, as by `w.data[0] = 100`, after a graph had used it.

    That takes a copy of the array, but only while a graph has it and somebody else does too.
    """

    in_graph = False
    lent: Callable[[], Value] | None = None  # gives the array that was lent, for as long as somebody holds it
    original: bytes | None = None

    def lend(self, array: Value) -> Value:
        window = self.lent() if self.lent else None
        if not self.shows(window, array):
            # Each slice of a plain view would point straight at `array`. This way it keeps the window alive.
            window = np.asarray(memoryview(array))
            self.lent = weakref.ref(window)
        if self.in_graph and self.original is None:
            self.original = array.tobytes()
        return window

    def shows(self, window: Value, array: Value) -> bool:
        """Whether `window` is what `lend(array)` gave."""
        return self.lent is not None and window is not None and window is self.lent() and window.base.obj is array

    def was_written(self, array: Value) -> bool:
        """Call it whenever a graph uses the array."""
        self.in_graph = True
        if self.lent is None:
            return False
        before, now = self.original, None
        if self.lent() is None:
            self.lent = None
        if before is not None or self.lent:
            now = array.tobytes()
        self.original = now if self.lent else None
        return before is not None and now != before

    def forget_graphs(self) -> None:
        self.in_graph, self.original = False, None


@contextmanager
def holding(values: Mapping[Node, Value]) -> Iterator[None]:
    """Let some leaves hold other arrays for a while, as a checker needs. Their older graphs are as good afterwards."""
    before = {x: (x._data, x.dtype, x.guard) for x in values}
    try:
        for x, value in values.items():
            x._data, x.dtype, x.guard = value, value.dtype, None
        yield
    finally:
        for x, state in before.items():
            x._data, x.dtype, x.guard = state


class ReadOnly(np.ndarray):
    """A computed tensor's array. It is NumPy's read-only view, with an error that says what to write."""

    def __setitem__(self, key: Any, value: Value) -> None:
        _writable(self)[key] = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if "out" in kwargs:  # as in `array *= 2`
            kwargs["out"] = tuple(map(_writable, kwargs["out"]))
        first = _writable(args[0]) if method == "at" else args[0]
        arrays = (np.asarray(x) if isinstance(x, ReadOnly) else x for x in (first, *args[1:]))
        return getattr(ufunc, method)(*arrays, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _writable(array: Value) -> Value:
    if isinstance(array, ReadOnly) and not array.flags.writeable:  # its copies are writable
        raise ValueError(
            "the .data of a computed tensor is read-only: its graph would not know of the change. To replace "
            "entries, write t = mg.where(condition, value, t). For numbers of your own, take t.data.copy()."
        )
    return np.asarray(array) if isinstance(array, ReadOnly) else array


def read_only(array: Value) -> Value:
    if not array.ndim:
        return array
    view = array.view(ReadOnly)
    view.flags.writeable = False
    return view


# Errors that say what to do


def starts_a_total(leaf: Node, other: Value) -> bool:
    """Whether `leaf += other` begins a running total, and so is not meant as an update of a weight."""
    if leaf.grad is not None or not hasattr(other, "requires_grad"):
        return False
    if other.requires_grad and current().recording:
        return leaf not in set(ancestors(other, since=leaf.born))  # an update is computed from the weight
    return not (leaf._data.any() or (leaf.guard and leaf.guard.in_graph))  # new zeros


def left_graph(how: str) -> TypeError:
    return TypeError(
        f"{how} would drop a tracked tensor's gradient. To stay in the graph use mg.exp(t) and its kin, "
        "mg.stack([a, b]) to build an array, and mg.where to replace entries. "
        "To leave it on purpose use t.data or t.item()."
    )


@lru_cache
def check_settings(name: str, rules: tuple[Rule | None, ...], *settings: str) -> None:
    """A setting that a rule does not know would otherwise fail much later, in backward()."""
    for takes in map(inspect.getfullargspec, filter(None, rules)):
        for setting in settings:
            if not takes.varkw and setting not in takes.args + takes.kwonlyargs:
                raise TypeError(f"{name} does not take {setting}= when it is given a tensor")


def retold(error: Exception, op: Op, inputs: Sequence[Value]) -> Exception:
    """NumPy's complaint about an op's inputs, with their names and a way out."""
    reason = str(error).strip()
    if "could not be broadcast" in reason and op.name != "einsum":
        reason = (
            "shapes are matched from the right, and each pair of sizes must be equal or hold a 1. "
            "Reshape one of them, or add an axis with x[:, None]"
        )
    elif op.name == "matmul" and all(x.shape for x in inputs):
        a, b = inputs
        reason = (
            f"the left's last size ({a.shape[-1]}) must equal the right's rows ({b.shape[-2:][0]}). "
            "Is a .T missing, or are the two swapped?"
        )
    elif op.name == "matmul":
        reason = "@ needs vectors or matrices; multiply by a scalar with *"
    listed = " and ".join(describe(x) for x in inputs[:4]) + (" and more" if len(inputs) > 4 else "")
    kind = IndexError if op.name == "index" else ValueError
    kind = type(error) if isinstance(error, np.linalg.LinAlgError) else kind
    return kind(f"{op.name} cannot take {listed}: {reason}")
