"""A kernel is quicker arithmetic for one op. It stands in for the op only while the two give the same numbers.

It takes the op's arguments and returns `(out, backward)`, where `backward(g, position)` gives what that input's rule
would. Either may return None, to leave a case to the op. The kernels stand beside their ops, in ../functions.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from .backward import Node, Postponed, Step, pull_back
from .op import Op, Traced, Value

Backward = Callable[[Value, int], Value]
Result = tuple[Value, Backward] | None
Examples = Callable[[Callable[..., Value]], list[tuple[Sequence[Value], dict[str, Any]]]]


class Kernel:
    enabled = True

    def __init__(self, op: Op, function: Callable[..., Result], examples: Examples):
        self.op, self.function, self.examples = op, function, examples
        self.original = op.forward, op.rules
        self.tried_at, self.agreed = -1, False

    def run(self, arrays: Sequence[Value], settings: dict[str, Any]) -> tuple[Value, Step] | None:
        """The op's value, and the step that takes the place of `pull_back` at its node."""
        result = (arrays[0].ndim or self.op.variadic) and self.applies() and self.function(*arrays, **settings)
        return (result[0], partial(self._step, result[1])) if result else None

    def _step(self, backward: Backward, node: Node, position: int, g: Value) -> Value:
        # A variadic op's kernel only cuts g into pieces, which works on a tensor too.
        can_serve = self.op.variadic if isinstance(g, Traced) else g.dtype == node.inputs[position].dtype
        term = backward(g, position) if can_serve and self.applies() else None
        return pull_back(node, position, g) if term is None else term

    def applies(self) -> bool:
        """Try the kernel at its first use, and after any op has changed. So an edited rule is the one that runs."""
        if self.tried_at != Op.edits:
            self.agreed = self.original == (self.op.forward, self.op.rules) and self._passes_trial()
            self.tried_at = Op.edits
        return self.agreed and Kernel.enabled

    def _passes_trial(self) -> bool:
        rng = np.random.default_rng(0)
        try:
            return all(self._agrees(*example, rng) for example in self.examples(lambda *shape: rng.normal(0, 3, shape)))
        except Exception:  # the edited op will fail again when it runs, and say why
            return False

    def _agrees(self, inputs: Sequence[Value], settings: dict[str, Any], rng: Any) -> bool:
        out, result = self.op.forward(*inputs, **settings), self.function(*inputs, **settings)
        if result is None or not _close(result[0], out):
            return False
        sources = [SimpleNamespace(_data=x, shape=x.shape, dtype=x.dtype) for x in inputs]  # all that pull_back reads
        node = SimpleNamespace(op=self.op, _data=out, inputs=sources, _operands=inputs, params=settings)
        # A rule that was edited to clip or drop some gradients may differ only for a tiny or a huge g.
        for position, scale in itertools.product(range(len(inputs)), (1e-9, 1e9)):
            g = scale * rng.normal(size=np.shape(out))
            term = result[1](g, position) if self.op.rule(position) else None
            term = term.total() if isinstance(term, Postponed) else term
            if term is not None and not _close(term, pull_back(node, position, g)):
                return False
        return True


def _close(a: Value, b: Value) -> bool:
    return np.shape(a) == np.shape(b) and bool(np.max(abs(a - b)) <= 1e-12 * np.max(abs(b)))


KERNELS: dict[Op, Kernel] = {}


def kernel_of(op: Op, examples: Examples) -> Callable[[Callable[..., Result]], Kernel]:
    """A decorator. `examples(draw)` lists the inputs and settings to try it on; `draw(2, 3)` is a random array."""
    return lambda function: KERNELS.setdefault(op, Kernel(op, function, examples))


def use_shortcuts(on: bool) -> None:
    """With False, no kernel is used in this process: training is slower, and has the same results."""
    Kernel.enabled = on


def kernels_apply(*ops: Op) -> bool:
    """Whether kernels are on and these ops are as they were written, so that a trainer may take its own shortcut."""
    return Kernel.enabled and all(op in KERNELS and KERNELS[op].applies() for op in ops)
