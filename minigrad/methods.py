"""Python's and NumPy's remaining ways to use an array, given to tensors: copies, `+=`, f-strings. Also `named`."""

import copy
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from .core import Op, Tensor, Value, describe, rules
from .core.tensor import left_graph
from .functions import EXPORTED, entrywise, ops, shapes
from .functions.signatures import with_numpys_arguments
from .modes import current
from .spellings import OURS, MissingSlot, add_hints, hint


def _augmented(self: Tensor, how: Callable[[Value, Value], Value], other: Value) -> Value:
    """The core refuses `p -= x` on a parameter with a gradient. Before it has one, the line is only doubtful."""
    if self.op is None and self.requires_grad and self.grad is None:
        name = self.name or "p"
        builds_on_it = isinstance(other, Tensor) and other.requires_grad and current().recording
        starts_a_sum = not self.data.any() and isinstance(other, Tensor)
        if not builds_on_it and not starts_a_sum:
            warnings.warn(
                f"*=, += and their kin make a new tensor; they do not work in place. To change a parameter, write "
                f"{name}.data *= 0.1. If a new tensor is what you want, write {name} = {name} * 0.1.",
                stacklevel=2,
            )
    return self._rebound(how, other)


class _Methods:
    __iadd__ = partialmethod(_augmented, operator.add)
    __isub__ = partialmethod(_augmented, operator.sub)
    __imul__ = partialmethod(_augmented, operator.mul)
    __itruediv__ = partialmethod(_augmented, operator.truediv)
    __ipow__ = partialmethod(_augmented, operator.pow)
    __imatmul__ = partialmethod(_augmented, operator.matmul)
    __pos__ = partialmethod(rules.identity)
    __abs__ = partialmethod(rules.absolute)
    __mod__ = partialmethod(entrywise.remainder)
    mT = property(np.matrix_transpose)

    def named(self: Any, name: str, *, labels: Mapping[int, Sequence[str]] | None = None) -> Any:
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

    def __rmod__(self, other: Value) -> Value:
        return entrywise.remainder(other, self)

    def __setitem__(self, key: Value, value: Value) -> None:
        raise left_graph("Assigning to t[...]")

    def __int__(self: Any) -> int:
        return int(float(self))

    def __format__(self: Any, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        """`copy` and `pickle` make a new leaf."""
        if self.op and self.requires_grad:
            raise left_graph("Copying a computed tensor")
        state = {"labels": self.labels, "_grad": copy.copy(self.grad)}
        return type(self), (self.data, self.name, self.requires_grad), (None, state)


def _giving_indices(numpys: Callable[..., Value]) -> Callable[..., Value]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Value:
        for key in kwargs.keys() & OURS["keyword"].keys():
            raise TypeError(f"{numpys.__name__} does not take {key}={hint('keyword', key)}")
        return numpys(self, *args, **kwargs)

    return method


class _Size(int):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("t.size is the number of entries. In place of t.size() write t.shape, or t.shape[axis]")


class _FalseFriends:
    """PyTorch has these names too, with another meaning. Where that one may be meant, say so."""

    @property
    def size(self: Any) -> int:
        return _Size(self.data.size)

    @property
    def values(self: Any) -> tuple[Value, ...]:
        """The same as `operands`."""
        made_under_no_grad = self.op is None and not self.requires_grad and type(self) is Tensor
        if made_under_no_grad or self.op in (ops.max, ops.min, ops.sort):
            warnings.warn(
                "t.values is the arrays that went INTO t's op, as t.operands is. x.max(axis) gives the values "
                "themselves, so leave .values out; for the numbers alone write t.data.",
                stacklevel=2,
            )
        return tuple(self.operands)

    def transpose(self: Any, *axes: Value) -> Value:
        if len(axes) == 2:
            advice = f"transpose lists all the axes in their new order. To swap two, write t.swapaxes{axes}"
            if self.ndim > 2:
                raise ValueError(f"transpose cannot take {describe(self)} with two axes: {advice}")
            if self.ndim == 2 and axes[0] in (0, -2) and axes[1] in (1, -1):
                warnings.warn(f"t.transpose{axes} changes nothing: {advice} or t.T", stacklevel=2)
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, *args: Any, **kwargs: Any) -> Value:
        if [*args, *kwargs.values()] not in ([], ["C"]):
            raise TypeError("flatten makes one long vector. To keep the first axis, write t.reshape(len(t), -1)")
        return shapes.ravel(self)

    def repeat(self: Any, repeats: Value, *more: Value, **kwargs: Any) -> Value:
        advice = f"For whole copies, write mg.tile(t, {(repeats, *more)})"
        if len(more) > 1:
            raise TypeError(f"repeat takes a count and an axis, and repeats each entry. {advice}")
        if more and more[0] is not None and more[0] > 0:
            warnings.warn(
                f"This repeats each entry along axis={more[0]}; if you mean that, say axis=. {advice}", stacklevel=2
            )
        return EXPORTED["repeat"](self, repeats, *more, **kwargs)


for name, method in (vars(_Methods) | vars(_FalseFriends)).items():
    if callable(method) or isinstance(method, property | partialmethod):
        setattr(Tensor, name, method)

# An array's methods, and some that an array lacks. Its `sort` works in place, which a tensor cannot.
_MORE = {"abs", "sqrt", "sin", "cos", "maximum", "minimum", "softmax", "log_softmax", "logsumexp"}
_MORE |= {"expand_dims", "broadcast_to"}
for name, function in EXPORTED.items():
    if (hasattr(np.ndarray, name) or name in _MORE) and name != "sort" and not hasattr(Tensor, name):
        setattr(Tensor, name, partialmethod(function) if isinstance(function, Op) else function)
for name in ("argmax", "argmin", "argsort"):
    setattr(Tensor, name, _giving_indices(getattr(np, name)))

for name in ("__init__", "backward", "sum", "mean"):  # so that label= and dim= get their hints
    label, numpys = "Tensor" if name == "__init__" else name, vars(np).get(name)
    setattr(Tensor, name, with_numpys_arguments(getattr(Tensor, name), label, numpys))
add_hints(Tensor, {name: f"mg.{name}(t, ...)" for name in EXPORTED} | OURS["Tensor"], MissingSlot)
