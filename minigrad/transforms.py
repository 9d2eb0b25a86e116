"""Derivatives of functions: `grad(f)` is a function too, so `grad(grad(f))` is the second derivative."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import functions, ops
from .backward import backpropagate
from .errors import describe
from .mode import current, switched
from .op import Value
from .tensor import Tensor, plain

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class _Call:
    """One run of f, with a fresh node for each chosen argument.

    Fresh nodes keep an inner derivative apart from an outer one of the same variable.
    """

    def __init__(self, f: Function, argnums: Argnums, args: tuple[Value, ...], kwargs: dict[str, Value]):
        self.single = isinstance(argnums, int)
        self.traced = current().inside_grad or any(isinstance(x, Tensor) for x in (*args, *kwargs.values()))
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not positions or not all(-len(args) <= i < len(args) for i in positions):
            raise TypeError(f"argnums={argnums} must pick from the {len(args)} positional argument(s) given")
        arguments = list(args)
        with switched(recording=True, inside_grad=True):
            for i in positions:
                x = args[i]
                arguments[i] = ops.identity(x) if isinstance(x, Tensor) and x.requires_grad else Tensor(x)
            self.variables = [arguments[i] for i in positions]
            out = f(*arguments, **kwargs)
        if isinstance(out, tuple | list) or out is None:
            raise TypeError(f"the function must return one tensor, not {type(out).__name__}; mg.stack joins several")
        self.out = out if isinstance(out, Tensor) else Tensor(out, requires_grad=False)

    def gradients(self, seed: Value) -> list[Value]:
        seed = seed.astype(self.out.dtype).reshape(self.out.shape)[()]
        grads = backpropagate(self.out, self.result(seed), wrt=self.variables, step=current().step)
        return [grads[x] if x in grads else np.zeros(x.shape, x.dtype)[()] for x in self.variables]

    def result(self, x: Value) -> Value:
        if not self.traced:
            return plain(x)
        return x if isinstance(x, Tensor) else Tensor(x, requires_grad=False)

    def results(self, xs: list[Value]) -> Value:
        return self.result(xs[0]) if self.single else tuple(map(self.result, xs))


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the new function returns `(f(x), gradient)` from one run of f."""

    def value_and_gradient(*args: Value, **kwargs: Value) -> tuple[Value, Value]:
        call = _Call(f, argnums, args, kwargs)
        if call.out.size != 1:
            raise ValueError(
                f"grad needs a function with a scalar result, and this one gave {describe(call.out)}. "
                "Sum the result, or use mg.jacobian."
            )
        return call.result(call.out), call.results(call.gradients(np.ones(1)))

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives f's gradient by one argument, or a tuple of them by several.

    It returns a tensor inside another `grad` or when given one, and otherwise NumPy. No `.grad` is touched.
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every ∂f(x)[i]/∂x[j], in shape `f(x).shape + x.shape`. One walk for each i."""

    def derivatives(*args: Value, **kwargs: Value) -> Value:
        call = _Call(f, argnums, args, kwargs)
        entries = np.arange(call.out.size)
        rows = [call.gradients(entries == i) for i in entries]
        stacks = [functions.stack(column) for column in zip(*rows)] or [np.zeros(0)] * len(call.variables)
        shapes = [call.out.shape + x.shape for x in call.variables]
        return call.results([functions.reshape(stack, shape) for stack, shape in zip(stacks, shapes)])

    return derivatives
