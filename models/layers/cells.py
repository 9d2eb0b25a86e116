"""One time step of each recurrent network, written once for a single text and for a batch.

A cell is given `z`, where z(gate, h) = W_h h + W_e c + b with that gate's own weights and this step's
embedding c. `named` labels a value in the step-by-step graph. A state is (h,), or (h, m) in the LSTM.
"""

from collections.abc import Callable
from typing import NamedTuple

import minigrad as mg

from .weights import Activation

State = tuple[mg.Tensor, ...]
Sum = Callable[[str, mg.Tensor], mg.Tensor]
Namer = Callable[[str, mg.Tensor], mg.Tensor]


def elman(state: State, z: Sum, activation: Activation, named: Namer) -> State:
    (h,) = state
    return (named("h", activation(named("z", z("", h)))),)


def gru(state: State, z: Sum, activation: Activation, named: Namer) -> State:
    (h,) = state
    r = named("r", mg.sigmoid(z("r", h)))  # reset: how much of the old state the candidate sees
    u = named("u", mg.sigmoid(z("u", h)))  # update: how much of the candidate is taken
    g = named("g", activation(z("", r * h)))
    return (named("h", (1 - u) * h + u * g),)


def lstm(state: State, z: Sum, activation: Activation, named: Namer) -> State:
    h, m = state  # the memory is m, as c is the embedding
    i = named("i", mg.sigmoid(z("i", h)))  # input: how much of the candidate is stored
    f = named("f", mg.sigmoid(z("f", h)))  # forget: how much of the memory stays
    o = named("o", mg.sigmoid(z("o", h)))  # output: how much of the memory shows
    g = named("g", activation(z("", h)))
    m = named("m", f * m + i * g)
    return named("h", o * activation(m)), m


class Cell(NamedTuple):
    step: Callable[[State, Sum, Activation, Namer], State]
    gates: tuple[str, ...]  # "" is the candidate, whose weights are plain W_h, W_e and b_1
    state: tuple[str, ...]


CELLS = {
    "elman": Cell(elman, ("",), ("h",)),
    "gru": Cell(gru, ("", "r", "u"), ("h",)),
    "lstm": Cell(lstm, ("", "i", "f", "o"), ("h", "m")),
}
