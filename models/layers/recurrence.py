"""Running a cell over time, for the RNN language model and for the classifier that reads with an RNN."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import minigrad as mg

from ..errors import check_choice
from ..interface.steps import Step, subscripted
from . import weights
from .cells import CELLS, State


def recurrent_size(cell: str, embedding: int, hidden: int) -> int:
    check_choice("cell", cell, CELLS)
    return len(CELLS[cell].gates) * hidden * (hidden + embedding + 1)


def _symbols(gate: str) -> tuple[str, str, str]:
    return f"W_h{gate}", f"W_e{gate}", f"b_{gate or 1}"


class Recurrent:
    """Gives a model W_h, W_e and b_1, and for each gate such as f its own W_hf, W_ef and b_f."""

    f: weights.Activation
    W_h: mg.Tensor
    W_e: mg.Tensor
    b_1: mg.Tensor | None

    def add_cell(self, cell: str, embedding: int, hidden: int, bias: bool, rng: np.random.Generator) -> None:
        self.cell = CELLS[cell]
        for gate in self.cell.gates:
            W_h, W_e, b = _symbols(gate)
            start = 1.0 if gate == "f" else 0.0  # an LSTM starts out remembering
            setattr(self, W_h, weights.matrix(W_h, hidden, hidden, rng))
            setattr(self, W_e, weights.matrix(W_e, hidden, embedding, rng))
            setattr(self, b, weights.parameter(b if gate else "b₁", np.full(hidden, start)) if bias else None)

    def gate(self, gate: str) -> tuple[mg.Tensor, mg.Tensor, mg.Tensor | None]:
        W_h, W_e, b = _symbols(gate)
        return getattr(self, W_h), getattr(self, W_e), getattr(self, b)

    def start(self, *batch: int) -> State:
        """h₀ = 0, for one text or for a batch."""
        zeros = np.zeros((*batch, self.W_h.shape[0]), self.W_h.dtype)
        return tuple(mg.Tensor(zeros, name=f"{symbol}₀", requires_grad=False) for symbol in self.cell.state)

    def step(self, c: mg.Tensor, state: State, step: Step) -> State:
        """One step of one text, on column vectors, with every value named."""

        def z(gate: str, h: mg.Tensor) -> mg.Tensor:
            W_h, W_e, b = self.gate(gate)
            return W_h @ h + W_e @ c if b is None else W_h @ h + W_e @ c + b

        return self.cell.step(state, z, self.f, lambda symbol, value: value.named(subscripted(symbol, step.t)))

    def run(self, c: mg.Tensor, alive: list[int], state: State) -> tuple[mg.Tensor, State]:
        """Every h, and the last state, for embeddings c[N, d] in the order of `batches.packed`."""
        W_h, inputs = {}, {}
        for gate in self.cell.gates:
            W_h[gate], W_e, b = self.gate(gate)
            inputs[gate] = _by_step(mg.linear(c, W_e, b), alive)  # W_e c + b needs no h: all steps at once

        def z(gate: str, h: mg.Tensor) -> Any:
            return mg.linear(h, W_h[gate], next(inputs[gate]))

        hs = []
        for count in alive:
            if count < state[0].shape[0]:  # some texts have ended
                state = tuple(part[:count] for part in state)
            state = self.cell.step(state, z, self.f, lambda symbol, value: value)
            hs.append(state[0])
        return mg.concatenate(hs), state


def _by_step(rows: mg.Tensor, alive: list[int]) -> Iterator[mg.Tensor]:
    start = 0
    for count in alive:
        yield rows[start : start + count]
        start += count
