"""Derivatives of functions: `grad(f)` is a function too, so `grad(grad(f))` is the second derivative."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .backward import ancestors, describe
from .op import Value
from .rules import identity
from .tensor import Tensor, current, switched

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives f's gradient by one argument, or a tuple of them by several.

    It returns tensors inside another `grad` or when given one, and otherwise NumPy. No `.grad` is touched.
    Parameters in nested dicts, lists and tuples get gradients in the same structure.
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the new function returns `(f(x), gradient)` from one run of f."""

    def value_and_gradient(*args: Value, **kwargs: Value) -> tuple[Value, Value]:
        value, gradient_from = run(f, argnums, args, kwargs)
        if value.size != 1:
            raise ValueError(
                f"grad needs a function with a scalar result, and this one gave {describe(value)}. "
                "Sum the result, or use mg.jacobian."
            )
        return value, gradient_from(np.ones(value.shape))

    return value_and_gradient


def run(f: Function, argnums: Argnums, args: Sequence[Value], kwargs: dict[str, Value]) -> tuple[Value, Function]:
    """f's result, and a function that turns g = ∂L/∂result into the gradients of the chosen arguments."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not positions or not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(f"argnums={argnums} must pick from the {len(args)} positional argument(s) given")
    stays_in_graph = current().inside_grad or any(isinstance(x, Tensor) for x in leaves([args, kwargs]))

    arguments = list(args)
    with switched(recording=True, inside_grad=True):
        for i in positions:
            tree = as_parameters(args[i])
            arguments[i] = rebuilt(tree, map(_variable, leaves(tree)))
        chosen = arguments[argnums] if isinstance(argnums, int) else tuple(arguments[i] for i in positions)
        variables = leaves(chosen)
        structure = rebuilt(chosen, variables)  # a copy, since f may change a dict that it is given
        out = f(*arguments, **kwargs)
    if isinstance(out, tuple | list) or out is None:
        raise TypeError(f"the function must return one tensor, not {type(out).__name__}; mg.stack joins several")
    out = _tensor(out)
    if variables and not stays_in_graph and current().recording:
        _warn_of_outer_tensors(out, since=min(x.born for x in variables))

    def gradient_from(g: Value) -> Value:
        g = Tensor(g, requires_grad=False, dtype=out.dtype)
        grads = out.gradients(g if stays_in_graph else g.data, wrt=variables)
        found = [grads[x] if x in grads else np.zeros(x.shape, x.dtype)[()] for x in variables]
        return rebuilt(structure, map(_tensor, found) if stays_in_graph else found)

    return out if stays_in_graph else out.data, gradient_from


def _variable(x: Value) -> Tensor:
    """A fresh node for x. It keeps an inner derivative apart from an outer one by the same variable."""
    return identity(x) if isinstance(x, Tensor) and x.requires_grad else Tensor(x)


def _tensor(x: Value) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x, requires_grad=False)


def _warn_of_outer_tensors(out: Tensor, since: int) -> None:
    outer = [x for node in ancestors(out, since) for x in node.inputs if x.born < since and x.requires_grad]
    if outer:
        warnings.warn(
            f"the function uses {describe(outer[0])}, which is tracked, but this gradient is plain NumPy: a later "
            "backward() cannot go through it. To stay in the graph pass a tensor, as in mg.grad(f)(mg.Tensor(x)). "
            "If you only need the numbers, call it under mg.no_grad().",
            stacklevel=5,
        )


# Parameters in nested dicts, lists and tuples


def as_parameters(argument: Value) -> Value:
    """An argument that NumPy reads as one array of numbers, such as [1, 2], is that array and no structure."""
    if isinstance(argument, list | tuple):
        with suppress(ValueError, TypeError):
            if (array := np.asarray(argument)).dtype.kind in "biuf":
                return array
    return argument


def leaves(tree: Value) -> list[Value]:
    """{"W": W, "rest": [a, b]} gives [W, a, b]."""
    if not isinstance(tree, dict | list | tuple):
        return [tree]
    return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]


def rebuilt(tree: Value, new_leaves: Iterable[Value]) -> Value:
    """The same structure around other leaves."""
    rest = iter(new_leaves)
    if isinstance(tree, dict):
        return {key: rebuilt(branch, rest) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([rebuilt(branch, rest) for branch in tree])  # a namedtuple has _make
    return next(rest)
