"""One time step of a recurrent network. As in PyTorch, the weights of a cell's gates are stacked in one matrix."""

import numpy as np

from ..core import Tensor, Value
from ..functions import linear, ops
from .activations import ACTIVATIONS
from .layers import Seed, check_sizes
from .module import Module


class _Cell(Module):
    gates = 1

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, *, seed: Seed = None, dtype: Value = None):
        check_sizes(type(self).__name__, input_size, hidden_size)
        self.input_size, self.hidden_size = input_size, hidden_size
        rng, bound, rows = np.random.default_rng(seed), hidden_size**-0.5, self.gates * hidden_size
        self.weight_ih = Tensor(rng.uniform(-bound, bound, (rows, input_size)), dtype=dtype)
        self.weight_hh = Tensor(rng.uniform(-bound, bound, (rows, hidden_size)), dtype=dtype)
        self.bias_ih = Tensor(rng.uniform(-bound, bound, rows), dtype=dtype) if bias else None
        self.bias_hh = Tensor(rng.uniform(-bound, bound, rows), dtype=dtype) if bias else None

    def _state(self, x: Value, h: Value) -> Value:
        """h, once it is certain to fit x; zeros if there is none yet."""
        shape = (*np.shape(x)[:-1], self.hidden_size)
        if h is not None and np.shape(h) != shape:
            raise ValueError(
                f"{type(self).__name__} needs a state of shape {shape} for an input of shape {np.shape(x)}, "
                f"not {np.shape(h)}"
            )
        return np.zeros(shape, self.weight_hh.dtype) if h is None else h

    def _by_gate(self, z: Value) -> list[Value]:
        return [z[..., i * self.hidden_size : (i + 1) * self.hidden_size] for i in range(self.gates)]


class RNNCell(_Cell):
    """h ← f(W_ih x + b_ih + W_hh h + b_hh)"""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        seed: Seed = None,
        dtype: Value = None,
    ):
        if nonlinearity not in ACTIVATIONS:
            raise ValueError(f"nonlinearity must be one of {', '.join(ACTIVATIONS)}, not {nonlinearity!r}")
        super().__init__(input_size, hidden_size, bias, seed=seed, dtype=dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Value, hx: Value = None) -> Value:
        h, f = self._state(input, hx), ACTIVATIONS[self.nonlinearity]
        return f(linear(input, self.weight_ih, self.bias_ih) + linear(h, self.weight_hh, self.bias_hh))


class GRUCell(_Cell):
    """The state moves towards a candidate n, as far as a gate lets it."""

    gates = 3

    def forward(self, input: Value, hx: Value = None) -> Value:
        h = self._state(input, hx)
        x_r, x_z, x_n = self._by_gate(linear(input, self.weight_ih, self.bias_ih))
        h_r, h_z, h_n = self._by_gate(linear(h, self.weight_hh, self.bias_hh))
        r = ops.sigmoid(x_r + h_r)  # reset: how much of the old state the candidate sees
        z = ops.sigmoid(x_z + h_z)  # update: how much of the old state stays
        n = ops.tanh(x_n + r * h_n)
        return (1 - z) * n + z * h


class LSTMCell(_Cell):
    """The state is a pair (h, c). The memory c is only ever scaled and added to, so gradients last along it."""

    gates = 4

    def forward(self, input: Value, hx: tuple[Value, Value] | None = None) -> tuple[Value, Value]:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError("LSTMCell's state is a pair: h, c = cell(x, (h, c))")
        h, c = (self._state(input, part) for part in hx or (None, None))
        z = linear(input, self.weight_ih, self.bias_ih) + linear(h, self.weight_hh, self.bias_hh)
        i, f, g, o = self._by_gate(z)  # the input gate, the forget gate, the candidate and the output gate
        c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
        return ops.sigmoid(o) * ops.tanh(c), c
