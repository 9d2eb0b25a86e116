"""The gated steps, which can stand in for the plain `step` of rnn.py, and the loop over time that calls them.

`net` is the model that has the weights: an RNN, or a classifier that reads like one.
A gate is a vector of numbers between 0 and 1 that says how much of each entry to let through.
"""

from typing import Any

import numpy as np

import minigrad as mg
from minigrad import linear, sigmoid

from ..errors import check_choice
from ..text.batches import Ids
from . import weights
from .steps import Step, named, symbol

State = tuple[mg.Tensor, ...]  # (h,), or (h, m) in the LSTM
GATES = {"elman": "", "gru": "ru", "lstm": "ifo"}


def gru(net: Any, h: mg.Tensor, c: mg.Tensor) -> Any:
    r = sigmoid(linear(h, net.W_hr) + linear(c, net.W_er, net.b_r))  # reset: how much of h the candidate sees
    u = sigmoid(linear(h, net.W_hu) + linear(c, net.W_eu, net.b_u))  # update: how much of the candidate is taken
    g = net.f(linear(r * h, net.W_h) + linear(c, net.W_e, net.b_1))  # the candidate
    return (1 - u) * h + u * g


def lstm(net: Any, h: mg.Tensor, m: mg.Tensor, c: mg.Tensor) -> State:
    """The memory is m, as c is the embedding."""
    i = sigmoid(linear(h, net.W_hi) + linear(c, net.W_ei, net.b_i))  # input: how much of the candidate is stored
    f = sigmoid(linear(h, net.W_hf) + linear(c, net.W_ef, net.b_f))  # forget: how much of the memory stays
    o = sigmoid(linear(h, net.W_ho) + linear(c, net.W_eo, net.b_o))  # output: how much of the memory shows
    g = net.f(linear(h, net.W_h) + linear(c, net.W_e, net.b_1))  # the candidate
    m = f * m + i * g
    return o * net.f(m), m


def first_state(net: Any, *batch: int) -> State:
    """h₀ = 0, for one text or for a batch."""
    zeros = np.zeros((*batch, net.W_h.shape[0]), net.W_h.dtype)
    names = ("h₀", "m₀") if net.cell == "lstm" else ("h₀",)
    return tuple(mg.Tensor(zeros, name=name, requires_grad=False) for name in names)


def next_state(net: Any, state: State, c: mg.Tensor) -> State:
    if net.cell == "lstm":
        return lstm(net, state[0], state[1], c)
    return (gru(net, state[0], c) if net.cell == "gru" else net.step(state[0], c),)


def unroll(net: Any, ids: Ids, alive: list[int], state: State) -> tuple[mg.Tensor, State]:
    """Every h, and the last state, of texts side by side. `ids` go step by step, alive[t] of them at step t."""
    embeddings = net.embed(ids)
    hs, start = [], 0
    for count in alive:
        if count < len(state[0]):  # some texts have ended
            state = tuple(part[:count] for part in state)
        state = next_state(net, state, embeddings[start : start + count])
        hs.append(state[0])
        start += count
    return mg.concatenate(hs), state


def shown_step(net: Any, state: State, step: Step) -> State:
    """One step of one text, with its values named for pictures and explanations."""
    c = net.embed(step.w).named(symbol("c", step.t))
    return tuple(part.named(symbol(name, step.t)) for part, name in zip(named(step.t, next_state, net, state, c), "hm"))


def add_gates(net: Any, rng: np.random.Generator) -> None:
    """Give each gate, such as f, weights W_hf, W_ef and b_f in the shapes of W_h, W_e and b₁."""
    hidden, embedding = net.W_e.shape
    for gate in GATES[net.cell]:
        W_h, W_e, b = f"W_h{gate}", f"W_e{gate}", f"b_{gate}"
        start = 1.0 if gate == "f" else 0.0  # an LSTM starts out remembering
        setattr(net, W_h, weights.matrix(W_h, hidden, hidden, rng))
        setattr(net, W_e, weights.matrix(W_e, hidden, embedding, rng))
        setattr(net, b, None if net.b_1 is None else weights.parameter(b, np.full(hidden, start)))


def size(cell: str, embedding: int, hidden: int) -> int:
    """The number of a cell's parameters."""
    check_choice("cell", cell, GATES)
    return (1 + len(GATES[cell])) * hidden * (hidden + embedding + 1)
