"""An op with several outputs. In the graph, each output is an ordinary op of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .core import Op, Rule, Traced, Value


class MultiOp(Op):
    """An op that returns a tuple of so many `outputs`. Its rules get a tuple for g, and one for out.

    both = MultiOp("both", lambda x: (np.sin(x), np.cos(x)), lambda g, out, x: g[0] * out[1] - g[1] * out[0])
    """

    def __init__(self, name: str, forward: Callable[..., Value], *rules: Rule | None, outputs: int = 2):
        super().__init__(name, forward, *rules)
        self.outputs = outputs

    def __call__(self, *inputs: Value, **params: Any) -> Value:
        if not any(isinstance(x, Traced) for x in inputs):
            return super().__call__(*inputs, **params)
        return tuple(self._output(i)(*inputs, **params) for i in range(self.outputs))

    def _output(self, i: int) -> Op:
        def forward(*inputs: Value, **params: Any) -> Value:
            results = self.forward(*inputs, **params)
            if len(results) != self.outputs:
                raise ValueError(f"it gives {len(results)} results, so it needs outputs={len(results)}")
            return results[i]

        def narrowed(rule: Rule, g: Value, out: Value, *inputs: Value, **params: Any) -> Value:
            """The other outputs get g = 0 here. Their own nodes add their terms."""
            outs = self(*inputs, **params)
            gs = [np.zeros(np.shape(other), out.dtype)[()] for other in outs]
            gs[i] = g
            return rule(tuple(gs), outs, *inputs, **params)

        return Op(f"{self.name}_{i}", forward, *(rule and partial(narrowed, rule) for rule in self.rules))
