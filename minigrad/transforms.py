"""The core's `grad` in full: by any arguments, by nested parameters, with the value, or of many results at once."""

from collections.abc import Sequence

import numpy as np

from .core import Tensor, Value, plain
from .core.grad import Function, gradients, needs_graph, ones_for, run
from .functions import reshape, stack
from .nested import as_parameters, leaves, rebuilt

Argnums = int | Sequence[int]


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives f's gradient by one argument, or a tuple of them by several.

    It returns tensors inside another `grad`, when given one, or when f uses a tracked one from outside, and
    otherwise NumPy. No `.grad` is touched. Nested dicts, lists and tuples get gradients in the same structure.
    A list of plain numbers, such as [1, 2], arrives in f as one tensor.
    """
    return lambda *args, **kwargs: _Call(f, argnums, args, kwargs).gradient()


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the new function returns `(f(x), gradient)` from one run of f."""

    def value_and_gradient(*args: Value, **kwargs: Value) -> tuple[Value, Value]:
        call = _Call(f, argnums, args, kwargs)
        return call.out if call.as_graph else plain(call.out), call.gradient()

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

        self.out, variables = run(of_variables, leaves(chosen))
        self.as_graph = needs_graph(self.out, variables, leaves([args, kwargs]))
        given = rebuilt(chosen, variables)
        asked = tuple(given[i % len(args)] for i in positions)
        self.chosen = asked[0] if isinstance(argnums, int) else asked
        self.variables = leaves(self.chosen)

    def gradient(self) -> Value:
        return rebuilt(self.chosen, gradients(self.out, ones_for(self.out), self.variables, self.as_graph))
