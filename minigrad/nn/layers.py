"""The layers of a feed-forward network."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..core import Tensor, Value, plain
from ..functions import where
from ..functions.arguments import out_of_range
from ..functions.products import linear
from .activations import ACTIVATIONS
from .module import Module

Seed = int | np.random.Generator | None
Layer = Callable[[Value], Value]


def check_sizes(layer: str, *sizes: int) -> None:
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError(f"{layer}'s sizes must be whole numbers above 0, not {sizes}")


class Linear(Module):
    """y = W x + b. Weights start small and random, within ±1/√inputs."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, *, seed: Seed = None, dtype: Value = None):
        check_sizes("Linear", inputs, outputs)
        rng, bound = np.random.default_rng(seed), inputs**-0.5
        self.weight = Tensor(rng.uniform(-bound, bound, (outputs, inputs)), dtype=dtype)
        self.bias = Tensor(rng.uniform(-bound, bound, outputs), dtype=dtype) if bias else None

    def forward(self, x: Value) -> Value:
        return linear(x, self.weight, self.bias)


class Embedding(Module):
    """A table with one learned row for each id. The row `padding_idx` starts at zero, and gets no gradient."""

    def __init__(
        self, count: int, width: int, padding_idx: int | None = None, *, seed: Seed = None, dtype: Value = None
    ):
        check_sizes("Embedding", count, width)
        rows = np.random.default_rng(seed).standard_normal((count, width))
        if padding_idx is not None:
            if not -count <= padding_idx < count:
                raise ValueError(f"padding_idx must be one of the {count} rows, not {padding_idx}")
            padding_idx %= count
            rows[padding_idx] = 0
        self.weight, self.padding_idx = Tensor(rows, dtype=dtype), padding_idx

    def forward(self, ids: Value) -> Value:
        ids, count = np.asarray(plain(ids)), len(self.weight)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"Embedding takes integer ids, not {ids.dtype}")
        if (outside := out_of_range(ids, count)).size:
            raise IndexError(f"Embedding got the id {outside[0]}, but its {count} rows are 0 to {count - 1}")
        rows = self.weight[ids]
        return rows if self.padding_idx is None else where((ids == self.padding_idx)[..., None], rows.detach(), rows)


class Sequential(Module):
    """Each layer's output is the next one's input. Give modules or functions, or one dict that names them."""

    def __init__(self, *layers: Layer | Mapping[str, Layer]):
        self._names: list[str] = []
        named = layers[0] if len(layers) == 1 and isinstance(layers[0], Mapping) else dict(enumerate(layers))
        for name, layer in named.items():
            self._add(str(name), layer)

    def forward(self, x: Value) -> Value:
        for layer in self:
            x = layer(x)
        return x

    def append(self, layer: Layer) -> Self:
        self._add(next(name for name in map(str, itertools.count(len(self))) if name not in self._names), layer)
        return self

    def _add(self, name: str, layer: Any) -> None:
        if not callable(layer) or isinstance(layer, type):
            raise TypeError(f"Sequential takes layers one by one, as in Sequential(Tanh(), *more), not {layer!r:.60}")
        self._names.append(name)
        setattr(self, name, layer)  # so that the paths are PyTorch's: 0.weight

    def __iter__(self) -> Iterator[Layer]:
        return (getattr(self, name) for name in self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, i: int | slice) -> Any:
        if isinstance(i, slice):
            return Sequential({name: getattr(self, name) for name in self._names[i]})
        return getattr(self, self._names[i])


class MLP(Module):
    """Linear layers of the given sizes, inputs first, with an activation between them and none at the end."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Layer = "tanh",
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
        if not 0 <= p <= 1:
            raise ValueError(f"dropout's p must be from 0 to 1, not {p}")
        self.p = p
        self.rng = np.random.default_rng(seed)

    def forward(self, x: Value) -> Value:
        if not self.training or not self.p:
            return x
        kept = self.rng.random(np.shape(x), np.float32) >= self.p
        return x * np.divide(kept, 1 - self.p or 1, dtype=np.result_type(getattr(x, "dtype", float), np.float32))
