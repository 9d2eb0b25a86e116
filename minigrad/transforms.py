"""The core's `grad` in full: by any arguments, by nested parameters, with the value, or of many results at once."""

import warnings
from collections.abc import Sequence

import numpy as np

from .core import Tensor, Value, ancestors, describe
from .core.grad import Function, gradients, inside_grad, ones_for, run
from .functions import reshape, stack
from .modes import current, switched
from .nested import as_parameters, leaves, rebuilt

Argnums = int | Sequence[int]


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives f's gradient by one argument, or a tuple of them by several.

    It returns tensors inside another `grad` or when given one, and otherwise NumPy. No `.grad` is touched.
    Parameters in nested dicts, lists and tuples get gradients in the same structure.
    """
    return lambda *args, **kwargs: _Call(f, argnums, args, kwargs).gradient()


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the new function returns `(f(x), gradient)` from one run of f."""

    def value_and_gradient(*args: Value, **kwargs: Value) -> tuple[Value, Value]:
        call = _Call(f, argnums, args, kwargs)
        return call.out if call.as_graph else call.out.data, call.gradient()

    return value_and_gradient


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every ∂f(x)[i]/∂x[j], in shape `f(x).shape + x.shape`. One walk for each i."""

    def derivatives(*args: Value, **kwargs: Value) -> Value:
        call = _Call(f, argnums, args, kwargs)
        out, variables = call.out, call.variables
        entries = np.arange(out.size).reshape(out.shape)
        rows = [gradients(out, entries == i, variables, call.as_graph) for i in range(out.size or 1)]
        blocks = [reshape(stack(column)[: out.size], out.shape + x.shape) for x, *column in zip(variables, *rows)]
        return rebuilt(call.chosen, blocks)

    return derivatives


class _Call:
    """One run of f, with a variable for each array in the chosen arguments."""

    def __init__(self, f: Function, argnums: Argnums, args: tuple[Value, ...], kwargs: dict[str, Value]):
        positions = [argnums] if isinstance(argnums, int) else list(argnums)
        if not positions or not all(-len(args) <= i < len(args) for i in positions):
            raise TypeError(f"argnums={argnums} must pick from the {len(args)} positional argument(s) given")
        chosen = {i % len(args): as_parameters(args[i]) for i in positions}

        def of_variables(*variables: Tensor) -> Value:
            given = rebuilt(chosen, variables)
            return f(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)

        self.as_graph = inside_grad.get() or any(isinstance(x, Tensor) for x in leaves([args, kwargs]))
        with switched(recording=True):
            self.out, variables = run(of_variables, leaves(chosen))
        given = rebuilt(chosen, variables)
        asked = tuple(given[i % len(args)] for i in positions)
        self.chosen = asked[0] if isinstance(argnums, int) else asked
        self.variables = leaves(self.chosen)
        if variables and not self.as_graph and current().recording:
            _warn_of_outer_tensors(self.out, since=variables[0].born)

    def gradient(self) -> Value:
        return rebuilt(self.chosen, gradients(self.out, ones_for(self.out), self.variables, self.as_graph))


def _warn_of_outer_tensors(out: Tensor, since: int) -> None:
    outer = [x for node in ancestors(out, since) for x in node.inputs if x.born < since and x.requires_grad]
    if outer:
        warnings.warn(
            f"the function uses {describe(outer[0])}, which is tracked, but this gradient is plain NumPy: a later "
            "backward() cannot go through it. To stay in the graph pass a tensor, as in mg.grad(f)(mg.Tensor(x)). "
            "If you only need the numbers, call it under mg.no_grad().",
            stacklevel=4,
        )
