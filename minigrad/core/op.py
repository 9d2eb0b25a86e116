"""An op is one record: a name, a forward function, and one derivative rule for each input."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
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

    A `variadic` op takes any number of inputs, and its one rule is told `position=`. An op with several `outputs`
    returns a tuple, and its rules get a tuple for g and for out.
    """

    def __init__(
        self, name: str, forward: Callable[..., Value], *rules: Rule | None, variadic: bool = False, outputs: int = 1
    ):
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
        self.outputs = outputs

    def __call__(self, *inputs: Value, **params: Any) -> Value:
        """On arrays, just compute. If an input is a tensor, let it record the call."""
        if len(inputs) > len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has rules for {len(self.rules)} input(s) and was given {len(inputs)}. "
                "Give it a rule for each input, and pass its settings by keyword."
            )
        for x in inputs:
            if isinstance(x, Traced):
                if params:
                    _check_settings(self.name, self.rules, *params)
                if self.outputs > 1:
                    return tuple(x.record(self.output(i), inputs, params) for i in range(self.outputs))
                return x.record(self, inputs, params)
        arrays = [np.asarray(x) if isinstance(x, list | tuple) else x for x in inputs]  # or [1] + [2] would be [1, 2]
        return self.forward(*arrays, **params)

    def rule(self, position: int) -> Rule | None:
        """The rule for the input at `position`."""
        rule = self.rules[0 if self.variadic else position]
        return partial(rule, position=position) if rule and self.variadic else rule

    def output(self, i: int) -> Op:
        """One of several outputs, as an op of its own. Its rules give 0 as the g of the other outputs."""

        def narrowed(rule: Rule, g: Value, out: Value, *inputs: Value, **params: Any) -> Value:
            outs = self(*inputs, **{key: params[key] for key in params if not (self.variadic and key == "position")})
            gs = [np.zeros(np.shape(other), out.dtype)[()] for other in outs]
            gs[i] = g
            return rule(tuple(gs), outs, *inputs, **params)

        def forward(*inputs: Value, **params: Any) -> Value:
            return self.forward(*inputs, **params)[i]

        rules = [rule and partial(narrowed, rule) for rule in self.rules]
        return Op(f"{self.name}_{i}", forward, *rules, variadic=self.variadic)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


class Traced:
    """An array look-alike that records the ops called on it: a Tensor, or a symbol in a formula."""

    __slots__ = ()

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Value:
        raise NotImplementedError


# Messages for calls that go wrong


@lru_cache
def _check_settings(name: str, rules: tuple[Rule | None, ...], *settings: str) -> None:
    """A setting that a rule does not know would otherwise fail much later, in backward()."""
    for takes in map(inspect.getfullargspec, filter(None, rules)):
        for setting in settings:
            if not takes.varkw and setting not in takes.args + takes.kwonlyargs:
                raise TypeError(f"{name} does not take {setting}= when it is given a tensor")


def failure(op: Op, inputs: Sequence[Value], error: Exception) -> Exception:
    """NumPy's complaint about an op's inputs, retold with their names and a way out."""
    reason = str(error).strip()
    if "could not be broadcast" in reason and op.name != "einsum":
        reason = (
            "shapes are matched from the right, and each pair of sizes must be equal or hold a 1. "
            "Reshape one of them, or add an axis with x[:, None]"
        )
    elif op.name == "matmul" and all(x.shape for x in inputs):
        a, b = inputs
        reason = (
            f"the left's last size ({a.shape[-1]}) must equal the right's rows ({b.shape[-2:][0]}). "
            "Is a .T missing, or are the two swapped?"
        )
    elif op.name == "matmul":
        reason = "@ needs vectors or matrices; multiply by a scalar with *"
    listed = " and ".join(describe(x) for x in inputs[:4]) + (" and more" if len(inputs) > 4 else "")
    kind = IndexError if op.name == "index" else ValueError
    kind = type(error) if isinstance(error, np.linalg.LinAlgError) else kind
    return kind(f"{op.name} cannot take {listed}: {reason}")


def describe(x: Value) -> str:
    """For messages: `W of shape (3, 4)`, or as much of that as is known."""
    name = getattr(x, "name", None)
    if x.shape:
        return f"{name or 'a tensor'} of shape {x.shape}"
    return f"the scalar {name}" if name else "a scalar"
