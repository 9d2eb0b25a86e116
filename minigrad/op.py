"""An op is one record: a name, a forward function, and one derivative rule for each input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

# Whatever behaves like a NumPy array: an array, a number, a Tensor, or a symbol in a formula.
Value = Any
Rule = Callable[..., Value]


class Traced:
    """An array look-alike that records the ops called on it."""

    __slots__ = ()

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Value:
        raise NotImplementedError


class Op:
    """A differentiable function of arrays.

        cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)

    A rule is `(g, out, *inputs, **params)`: from g = ∂L/∂out it gives ∂L/∂input. It may leave the result in the
    shape that broadcasting gave it. `None` in place of a rule marks an input without a gradient. A variadic op has
    one rule, which is also told `position=`.

    Rules are plain NumPy, so each is read three ways: on arrays it trains, on tensors it gives higher
    derivatives, and on symbols it writes its own formula.
    """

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
        self.fast: Callable[..., Any] | None = None  # see fast.py

    def __call__(self, *inputs: Value, **params: Any) -> Value:
        if len(inputs) > len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has rules for {len(self.rules)} input(s) and was given {len(inputs)}. "
                "Give it a rule for each input, and pass its settings by keyword."
            )
        for x in inputs:
            if isinstance(x, Traced):
                return x.record(self, inputs, params)
        # To Python, [1] + [2] is [1, 2].
        return self.forward(*(np.asarray(x) if isinstance(x, list | tuple) else x for x in inputs), **params)

    def rule(self, position: int) -> Rule | None:
        """The rule for the input at `position`."""
        rule = self.rules[0 if self.variadic else position]
        return partial(rule, position=position) if rule and self.variadic else rule

    def __repr__(self) -> str:
        return f"Op({self.name!r})"
