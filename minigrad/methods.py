"""Python's and NumPy's remaining ways to use an array, given to tensors: loops, copies, `+=`, f-strings."""

import copy
import operator
import warnings
from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any

import numpy as np

from .core import GraphError, Tensor, Value, current, describe, rules
from .core.tensor import left_graph
from .functions import shapes


def _augmented(self: Tensor, how: Callable[[Value, Value], Value], other: Value) -> Value:
    """`total += x` makes a new node. On a parameter that is never meant, since the parameter stays as it was."""
    if self.op is None and self.requires_grad:
        name = self.name or "p"
        if self.grad is not None:
            raise GraphError(
                f"this would bind {name} to a new node and leave the parameter as it was. "
                f"Update its values instead: {name}.data -= lr * {name}.grad"
            )
        builds_on_it = isinstance(other, Tensor) and other.requires_grad and current().recording
        starts_a_sum = not self.data.any() and isinstance(other, Tensor)
        if not builds_on_it and not starts_a_sum:
            warnings.warn(
                f"*=, += and their kin make a new tensor; they do not work in place. To change a parameter, write "
                f"{name}.data *= 0.1. If a new tensor is what you want, write {name} = {name} * 0.1.",
                stacklevel=2,
            )
    return how(self, other)


class _Methods:
    __iadd__ = partialmethod(_augmented, operator.add)
    __isub__ = partialmethod(_augmented, operator.sub)
    __imul__ = partialmethod(_augmented, operator.mul)
    __itruediv__ = partialmethod(_augmented, operator.truediv)
    __ipow__ = partialmethod(_augmented, operator.pow)
    __imatmul__ = partialmethod(_augmented, operator.matmul)
    __pos__ = partialmethod(rules.identity)
    __abs__ = partialmethod(rules.absolute)
    flatten = partialmethod(shapes.ravel)
    values = property(operator.attrgetter("operands"))

    def transpose(self: Any, *axes: Value) -> Value:
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def argmax(self: Any, *args: Any, **kwargs: Any) -> Value:
        return np.argmax(self.data, *args, **kwargs)

    def argmin(self: Any, *args: Any, **kwargs: Any) -> Value:
        return np.argmin(self.data, *args, **kwargs)

    def __len__(self: Any) -> int:
        if not self.shape:
            raise TypeError(f"{describe(self)} has no length")
        return int(self.shape[0])

    def __iter__(self: Any) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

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


for name, method in vars(_Methods).items():
    if callable(method) or isinstance(method, property | partialmethod):
        setattr(Tensor, name, method)
