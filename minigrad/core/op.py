"""An op is one record: a name, a forward function, and one derivative rule for each input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

Value = Any  # whatever behaves like a NumPy array: an array, a number, a Tensor, or a symbol in a formula
Rule = Callable[..., Value]


class Op:
    """A differentiable function of arrays.

        cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)

    A rule is one step of the chain rule. It is given g = ∂L/∂out, the op's result and its inputs, and it returns
    ∂L/∂input. `None` in place of a rule marks an input without a gradient. Keywords, such as axis=0, are settings:
    both the forward function and the rules get them.

    A `variadic` op takes any number of inputs, and its one rule is told `position=`.
    """

    edits = 0  # how often any op was changed while the program ran; kernels.py watches it

    def __init__(self, name: str, forward: Callable[..., Value], *rules: Rule | None, variadic: bool = False):
        if not rules or not callable(forward) or not all(rule is None or callable(rule) for rule in rules):
            raise TypeError(
                f"Op({name!r}, forward, *rules) takes a forward function, then for each of its inputs "
                "a rule such as `lambda g, out, x: g * 2 * x`, or None for an input without a gradient"
            )
        if variadic and (len(rules) != 1 or rules[0] is None):
            raise TypeError(f"the variadic op {name!r} takes one rule, which is told `position=`")
        self.name = name
        self.forward = forward
        self.rules = rules
        self.variadic = variadic

    def __call__(self, *inputs: Value, **params: Any) -> Value:
        """On arrays, just compute. If an input is a tensor, let it record the call."""
        if len(inputs) > len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has rules for {len(self.rules)} input(s) and was given {len(inputs)}. "
                "Give it a rule for each input, and pass its settings by keyword."
            )
        for x in inputs:
            if isinstance(x, Traced):
                return x.record(self, inputs, params)
        return self.forward(*map(_as_numbers, inputs), **params)

    def rule(self, position: int) -> Rule | None:
        """The rule for the input at `position`."""
        rule = self.rules[0 if self.variadic else position]
        return partial(rule, position=position) if self.variadic and rule else rule

    def __setattr__(self, name: str, value: Any) -> None:
        Op.edits += hasattr(self, name)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


class Traced:
    """An array look-alike that records the ops called on it: a Tensor, or a symbol in a formula."""

    __slots__ = ()

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Value:
        raise NotImplementedError


class GraphError(RuntimeError):
    """The graph cannot answer: it is out of date, or does not connect the tensors in question."""


def _as_numbers(x: Value) -> Value:
    """As lists, [1] + [2] would be [1, 2]. As small integers, such as an image's, 200 · 2 would be 144."""
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    is_small = isinstance(x, np.ndarray | np.integer) and x.dtype.kind in "iu" and x.itemsize < 8
    return x.astype(np.int64) if is_small else x


def describe(x: Value) -> str:
    """For messages: `W of shape (3, 4)`, or as much of that as is known."""
    name = getattr(x, "name", None)
    if x.shape:
        return f"{name or 'a tensor'} of shape {x.shape}"
    return f"the scalar {name}" if name else "a scalar"
