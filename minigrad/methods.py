"""Python's and NumPy's remaining ways to use an array, given to tensors: copies, f-strings, methods. Also `named`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partialmethod
from types import FunctionType
from typing import Any

import numpy as np

from .core import Op, Tensor, Value, describe, plain, rules
from .core.dispatch import refuse
from .core.guards import left_graph
from .core.tensor import add_methods
from .functions import EXPORTED, entrywise, shapes
from .spellings import OURS, MissingSlot, hints


def _giving_indices(numpys: Any) -> Callable[..., Value]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Value:
        refuse(numpys.__name__, {key: x for key, x in kwargs.items() if key in OURS["keyword"]})
        return numpys(self, *args, **kwargs)

    return method


class _Methods:
    argmax, argmin, argsort = map(_giving_indices, (np.argmax, np.argmin, np.argsort))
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
        return type(self), (plain(self), self.name, self.requires_grad), (None, state)

    # PyTorch has these names too, with another meaning. A call that could mean either is refused.

    def transpose(self: Any, *axes: Value) -> Value:
        if len(axes) == 2 and (self.ndim > 2 or (self.ndim == 2 and axes[0] in (0, -2) and axes[1] in (1, -1))):
            raise ValueError(
                f"transpose lists all the axes of {describe(self)} in their new order, so {axes} would not swap those "
                f"two. For that, write t.swapaxes{axes}"
            )
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, *args: Any, **kwargs: Any) -> Value:
        if [*args, *kwargs.values()] not in ([], ["C"]):
            raise TypeError("flatten makes one long vector. To keep the first axis, write t.reshape(len(t), -1)")
        return shapes.ravel(self)

    def repeat(self: Any, repeats: Value, *more: Value, **kwargs: Any) -> Value:
        if len(more) > 1 or (more and more[0] is not None and more[0] > 0):
            raise TypeError(
                f"To repeat each entry, name the axis, as in t.repeat({repeats}, axis=1). "
                f"For whole copies, write mg.tile(t, {(repeats, *more)})"
            )
        return EXPORTED["repeat"](self, repeats, *more, **kwargs)


add_methods({name: x for name, x in vars(_Methods).items() if isinstance(x, FunctionType | property | partialmethod)})

# An array's methods, and some that an array lacks. Its `sort` works in place, which a tensor cannot.
_MORE = {"abs", "sqrt", "sin", "cos", "maximum", "minimum", "softmax", "log_softmax", "logsumexp"}
_MORE |= {"expand_dims", "broadcast_to"}
for name, function in EXPORTED.items():
    if (hasattr(np.ndarray, name) or name in _MORE) and name != "sort" and not hasattr(Tensor, name):
        add_methods({name: partialmethod(function) if isinstance(function, Op) else function})

add_methods(hints(Tensor, {name: f"mg.{name}(t, ...)" for name in EXPORTED} | OURS["Tensor"], MissingSlot))
