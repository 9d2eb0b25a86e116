"""One call of PyTorch becomes nodes: our own ops if the table has it, or else a box with PyTorch's gradient."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from ...core import Op, Tensor, Value
from ...nested import leaves
from ..arrays import agree, values
from ..translation import Function, swapped
from .table import on_tensors

_UNRELATED = ("shape", "size", "dim", "grad", "base", "requires_grad", "backward", "deepcopy")


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [x for x in leaves(tree) if isinstance(x, torch.Tensor)]


def as_array(t: torch.Tensor) -> Value:
    """It shares the tensor's memory."""
    return t.detach().numpy()


def box(name: str, compute: Function) -> Op:
    """An op that PyTorch computes and differentiates. Its rule is a box too, so it has derivatives of any order."""

    def forward(*arrays: Value) -> Value:
        return as_array(compute(*(torch.tensor(np.array(x)) for x in arrays)))

    def rule(g: Value, out: Value, *inputs: Value, position: int) -> Value:
        @torch.enable_grad()
        def pull_back(g: torch.Tensor, *xs: torch.Tensor) -> torch.Tensor:
            x = xs[position] if xs[position].requires_grad else xs[position].detach().requires_grad_()
            if not (result := compute(*xs[:position], x, *xs[position + 1 :])).requires_grad:
                return torch.zeros_like(x)
            return torch.autograd.grad(result, x, g.to(result.dtype), create_graph=True, materialize_grads=True)[0]

        return box(f"{name}_backward_{position}", pull_back)(g, *inputs)

    return Op(name, forward, rule, variadic=True)


class Call:
    """A call as it can be made again: with the same settings, and the same random draws."""

    def __init__(self, function: Function, args: Sequence[Any], kwargs: dict[str, Any]):
        self.function = function
        self.arguments: Any = [args, kwargs]
        self.tensors, self.random_state = tensors_in(self.arguments), torch.get_rng_state()
        # x.T and x.data arrive as the __get__ of a property.
        is_property = function.__name__ in ("__get__", "__set__")
        typed = function.__self__.__name__ if is_property else function.__name__  # type: ignore[attr-defined]
        self.name = typed.strip("_")
        self.in_place = typed == "__setitem__" or (typed[-1] == "_" != typed[-2]) or bool(kwargs.get("inplace"))
        is_unrelated = self.name in _UNRELATED or self.name.startswith("new_") or self.name.endswith("_like")
        self.reads_no_values = is_unrelated or function.__name__ == "__set__"

    @contextmanager
    def wound_back(self) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.random_state)
            yield

    def again(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        args, kwargs = swapped(self.arguments, torch.Tensor, [t.clone() for t in tensors])  # it may write into them
        with self.wound_back():
            return tensors_in(self.function(*args, **kwargs))

    def nodes(self, operands: Sequence[Value], results: Sequence[torch.Tensor]) -> list[Value]:
        """For each result its node, or for a mask or an index what minigrad has in its place."""
        with suppress(Exception), self.wound_back(), np.errstate(all="ignore"):
            ours = leaves(on_tensors(self.name, *swapped(self.arguments, torch.Tensor, operands)))
            if all(agree(x, as_array(t), tolerance(t)) for x, t in zip(ours, results, strict=True)):
                return ours
        return [self.boxed(operands, i) if t.is_floating_point() else None for i, t in enumerate(results)]

    def boxed(self, operands: Sequence[Value], output: int) -> Value:
        operands = [x if isinstance(x, Tensor) else torch.tensor(np.array(values(x))) for x in operands]
        types = [t.dtype for t in self.tensors]

        def compute(*inputs: torch.Tensor) -> torch.Tensor:
            return self.again([t.to(dtype) for t, dtype in zip(swapped(operands, Tensor, inputs), types)])[output]

        inputs = [x for x in operands if isinstance(x, Tensor)]
        return box(self.name, compute)(*inputs) if inputs else None


def tolerance(t: torch.Tensor) -> float:
    return 100 * torch.finfo(t.dtype).eps if t.is_floating_point() else 0
