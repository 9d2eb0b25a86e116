"""Derivatives of functions: `grad(f)` is a function too, so `grad(grad(f))` is the second derivative."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from .backward import ancestors
from .mode import current, switched
from .op import Value, describe
from .rules import identity
from .tensor import Tensor

Function = Callable[..., Any]
inside_grad = ContextVar("inside_grad", default=False)  # a global variable, of which each thread has its own


def grad(f: Function) -> Function:
    """The function that gives f's gradient by its first argument. ../transforms.py adds the other ways to ask."""

    def gradient(x: Value, *rest: Value) -> Value:
        out, variables = run(lambda x: f(x, *rest), [x])
        return gradients(out, ones_for(out), variables, needs_graph(out, variables, [x, *rest]))[0]

    return gradient


def run(f: Function, xs: Sequence[Value]) -> tuple[Tensor, list[Tensor]]:
    """f's result, on a fresh node for each x.

    In `grad(lambda x: x * grad(lambda y: x + y)(x))`, y must not be x's own node, or x + y would have the slope 2.
    """
    with switched(recording=True, on_leaf=None):
        variables = [identity(x) if isinstance(x, Tensor) and x.requires_grad else Tensor(x) for x in xs]
    with switched(recording=True), differentiating():
        out = f(*variables)
    if isinstance(out, tuple | list) or out is None:
        raise TypeError(f"the function must return one tensor, not {type(out).__name__}; mg.stack joins several")
    return _tensor(out), variables


def needs_graph(out: Tensor, variables: list[Tensor], arguments: Sequence[Value]) -> bool:
    """Whether the gradient must be a tensor, so that it can be differentiated in turn.

    That is so inside another `grad`, and if f was given a tensor or has used a tracked one from outside.
    """
    if inside_grad.get() or any(isinstance(x, Tensor) for x in arguments):
        return True
    start = min((x.born for x in variables), default=0)
    used = [out, *(x for node in ancestors(out, since=start) for x in node.inputs)]
    return current().recording and any(x.born < start and x.requires_grad for x in used)


def gradients(out: Tensor, g: Value, variables: list[Tensor], as_graph: bool) -> list[Value]:
    """The backward walk from g = ∂L/∂out. A variable that it does not reach has the gradient 0."""
    g = np.asarray(g, out.dtype)[()]
    grads = out.gradients(_tensor(g) if as_graph else g, wrt=variables)
    found = [grads[x] if x in grads else np.zeros(x.shape, x.dtype)[()] for x in variables]
    return [_tensor(x) for x in found] if as_graph else found


@contextmanager
def differentiating() -> Iterator[None]:
    before = inside_grad.set(True)
    try:
        yield
    finally:
        inside_grad.reset(before)


def ones_for(out: Tensor) -> Value:
    if out.size != 1:
        raise ValueError(
            f"grad needs a function with a scalar result, and this one gave {describe(out)}. "
            "Sum the result, or use mg.jacobian."
        )
    return np.ones(out.shape)


def _tensor(x: Value) -> Tensor:
    with switched(on_leaf=None):
        return x if isinstance(x, Tensor) else Tensor(x, requires_grad=False)
