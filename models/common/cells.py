"""The gated steps, which can stand in for the plain `step` of rnn.py, and the loop over time that calls them.

`net` is the model that has the weights: an RNN, or a classifier that reads like one.
A gate is a vector of numbers between 0 and 1 that says how much of each entry to let through.
`linear_c(W, b)` is `linear(c, W, b)` for the word's embedding c. It needs no h, so a batch does all its steps' at once.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

import minigrad as mg
from minigrad import linear, sigmoid

from ..errors import check_choice
from ..text.batches import Ids, Spans, Stream, packed
from . import weights
from .steps import Step, named, symbol

State = tuple[mg.Tensor, ...]  # (h,), or (h, m) in the LSTM
Linear = Callable[[mg.Tensor, mg.Tensor | None], mg.Tensor]
GATES = {"elman": "", "gru": "ru", "lstm": "ifo"}


def gru(net: Any, h: mg.Tensor, linear_c: Linear) -> Any:
    r = sigmoid(linear(h, net.W_hr) + linear_c(net.W_er, net.b_r))  # reset: how much of h the candidate sees
    u = sigmoid(linear(h, net.W_hu) + linear_c(net.W_eu, net.b_u))  # update: how much of the candidate is taken
    g = net.f(linear(r * h, net.W_h) + linear_c(net.W_e, net.b_1))  # the candidate
    return (1 - u) * h + u * g


def lstm(net: Any, h: mg.Tensor, m: mg.Tensor, linear_c: Linear) -> State:
    """The memory is m, as c is the embedding."""
    i = sigmoid(linear(h, net.W_hi) + linear_c(net.W_ei, net.b_i))  # input: how much of the candidate is stored
    f = sigmoid(linear(h, net.W_hf) + linear_c(net.W_ef, net.b_f))  # forget: how much of the memory stays
    o = sigmoid(linear(h, net.W_ho) + linear_c(net.W_eo, net.b_o))  # output: how much of the memory shows
    g = net.f(linear(h, net.W_h) + linear_c(net.W_e, net.b_1))  # the candidate
    m = f * m + i * g
    return o * net.f(m), m


def first_state(net: Any, *batch: int) -> State:
    """h₀ = 0, for one text or for a batch."""
    zeros = np.zeros((*batch, net.W_h.shape[0]), net.W_h.dtype)
    names = ("h₀", "m₀") if net.cell == "lstm" else ("h₀",)
    return tuple(mg.Tensor(zeros, name=name, requires_grad=False) for name in names)


def next_state(net: Any, state: State, c: mg.Tensor) -> State:
    return (net.step(state[0], c),) if net.cell == "elman" else _gated(net, state, partial(linear, c))


def _gated(net: Any, state: State, linear_c: Linear) -> State:
    return lstm(net, state[0], state[1], linear_c) if net.cell == "lstm" else (gru(net, state[0], linear_c),)


def unroll(net: Any, ids: Ids, alive: list[int], state: State) -> tuple[mg.Tensor, State]:
    """Every h, and the last state, of texts side by side. `ids` go step by step, alive[t] of them at step t."""
    embeddings = net.embed(ids)
    of_all_steps = cache(partial(linear, embeddings))
    hs, now = [], slice(0)
    for count in alive:
        now = slice(now.stop, now.stop + count)
        if count < len(state[0]):  # some texts have ended
            state = tuple(part[:count] for part in state)
        if net.cell == "elman":
            state = next_state(net, state, embeddings[now])
        else:
            state = _gated(net, state, lambda W, b: of_all_steps(W, b)[now])  # noqa: B023
        hs.append(state[0])
    return mg.concatenate(hs), state


def states_before(net: Any, stream: Stream, spans: Spans) -> State:
    """The state at the start of each span, for spans that follow each other in one text, all but the last equally long.

    The spans are read side by side, each from the state in which the one before it ended last time, until those states
    stay as they are. Each round makes at least one more of them right. As a state forgets, a first guess from only
    the end of each span often needs just one round.
    """

    def read(earlier: Spans, starts: State) -> State:
        ends = tuple(part[:-1] for part in starts)
        for positions, alive in packed(earlier, 32):
            _, ends = unroll(net, stream.ids[positions], alive, ends)
        return tuple(mg.concatenate([start[:1], end]) for start, end in zip(starts, ends))

    starts = first_state(net, len(spans))
    if len(spans) > 1:
        starts = read(np.maximum(spans, spans[:, 1:] - 256)[:-1], starts)
    for _ in spans[1:]:
        before, starts = starts, read(spans[:-1], starts)
        if all(np.allclose(old.data, new.data, 1e-4, 1e-5, equal_nan=True) for old, new in zip(before, starts)):
            break
    return starts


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
