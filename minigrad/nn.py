"""Modules: objects that own parameters, and the common layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .core import Tensor, Value, plain
from .functions import linear, ops, out_of_range
from .groups import call_in_group

__all__ = ["ACTIVATIONS", "MLP", "Dropout", "Embedding", "Linear", "Module"]

Seed = int | np.random.Generator | None
ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": ops.tanh,
    "sigmoid": ops.sigmoid,
    "relu": ops.relu,
    "identity": lambda x: x,
}


def _is_parameter(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad and x.op is None


def _members(x: object, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The modules and tensors within x, each once, with paths such as `layers.0.weight`."""
    if not isinstance(x, Module | Tensor | list | tuple | dict) or id(x) in seen:
        return
    seen.add(id(x))
    if isinstance(x, Module | Tensor):
        yield path, x
    if not isinstance(x, Tensor):
        children = vars(x) if isinstance(x, Module) else x if isinstance(x, dict) else dict(enumerate(x))
        for key, child in children.items():
            yield from _members(child, f"{path}.{key}" if path else str(key), seen)


def _name_parameters(x: object, path: str) -> dict[str, Tensor]:
    """Find the parameters in x. Each takes its path as its name, unless it has been given another."""
    found = {path: p for path, p in _members(x, path, set()) if _is_parameter(p)}
    for path, p in found.items():
        if p.name is None or path.endswith(f".{p.name}"):
            p.name = path
    return found


class Module:
    """Subclass it, keep tensors and other modules in attributes, lists or dicts, and write `forward`."""

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    __call__ = call_in_group

    def __setattr__(self, name: str, value: Any) -> None:
        held = vars(self).get(name)
        if held is not None and _is_parameter(held) and not isinstance(value, Tensor | Module | None):
            held.data = value  # plain numbers fill the parameter, so optimisers keep their hold on it
        else:
            super().__setattr__(name, value)
            _name_parameters(value, name)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        return list(_name_parameters(self, "").items())

    def parameters(self) -> list[Tensor]:
        """The tracked leaves. One that is shared appears once."""
        return [p for _, p in self.named_parameters()]

    def modules(self) -> list[Module]:
        """This module and every module within."""
        return [member for _, member in _members(self, "", set()) if isinstance(member, Module)]

    def zero_grad(self) -> None:
        for p in self.parameters():
            p.grad = None

    def state_dict(self) -> dict[str, Value]:
        """A copy of each parameter's values, by path."""
        return {path: np.array(p.data) for path, p in self.named_parameters()}

    def load_state_dict(self, state: Mapping[str, Value]) -> None:
        """Set every parameter, or none of them if anything does not fit."""
        parameters = dict(self.named_parameters())
        for path in sorted(parameters.keys() | state.keys()):
            ours = parameters[path].shape if path in parameters else "absent"
            theirs = np.shape(state[path]) if path in state else "absent"
            if ours != theirs:
                raise ValueError(f"{path} is {ours} in the module and {theirs} in the state")
        for p, values in [(p, Tensor(plain(state[path]))) for path, p in parameters.items()]:
            p.data = values

    def train(self, mode: bool = True) -> Self:
        """Switch dropout on, here and in every module within."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)


def _check_sizes(layer: str, *sizes: int) -> None:
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError(f"{layer}'s sizes must be whole numbers above 0, not {sizes}")


class Linear(Module):
    """y = W x + b. Weights start small and random, within ±1/√inputs."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, *, seed: Seed = None, dtype: Value = None):
        _check_sizes("Linear", inputs, outputs)
        rng, bound = np.random.default_rng(seed), inputs**-0.5
        self.weight = Tensor(rng.uniform(-bound, bound, (outputs, inputs)), dtype=dtype)
        self.bias = Tensor(rng.uniform(-bound, bound, outputs), dtype=dtype) if bias else None

    def forward(self, x: Value) -> Value:
        return linear(x, self.weight, self.bias)


class Embedding(Module):
    """A table with one learned row for each id."""

    def __init__(self, count: int, width: int, *, seed: Seed = None, dtype: Value = None):
        _check_sizes("Embedding", count, width)
        self.weight = Tensor(np.random.default_rng(seed).standard_normal((count, width)), dtype=dtype)

    def forward(self, ids: Value) -> Tensor:
        ids, count = np.asarray(plain(ids)), len(self.weight.data)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"Embedding takes integer ids, not {ids.dtype}")
        if (outside := out_of_range(ids, count)).size:
            raise IndexError(f"Embedding got the id {outside[0]}, but its {count} rows are 0 to {count - 1}")
        return self.weight[ids]


class MLP(Module):
    """Linear layers of the given sizes, inputs first, with an activation between them and none at the end."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Callable[[Value], Value] = "tanh",
        *,
        seed: Seed = None,
        dtype: Value = None,
    ):
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"MLP takes a list of sizes from input to output, such as [2, 16, 1], not {sizes}")
        if isinstance(activation, str) and activation not in ACTIVATIONS:
            raise ValueError(f"activation must be a function or one of {', '.join(ACTIVATIONS)}, not {activation!r}")
        rng = np.random.default_rng(seed)
        self.layers = [Linear(m, n, seed=rng, dtype=dtype) for m, n in itertools.pairwise(sizes)]
        self.activation = activation

    def forward(self, x: Value) -> Value:
        f = ACTIVATIONS[self.activation] if isinstance(self.activation, str) else self.activation
        for layer in self.layers[:-1]:
            x = f(layer(x))
        return self.layers[-1](x)


class Dropout(Module):
    """While training, zero each entry with probability p, and scale the rest up to keep the mean."""

    def __init__(self, p: float = 0.5, *, seed: Seed = None):
        if not 0 <= p < 1:
            raise ValueError(f"dropout's p must be at least 0 and below 1, not {p}")
        self.p = p
        self.rng = np.random.default_rng(seed)

    def forward(self, x: Value) -> Value:
        if not self.training or not self.p:
            return x
        kept = self.rng.random(np.shape(x), np.float32) >= self.p
        return x * np.divide(kept, 1 - self.p, dtype=np.result_type(getattr(x, "dtype", float), np.float32))
