"""AdamW for tables with a row for each word, when a batch reads few of the rows.

AdamW moves a row even at a step where its gradient is 0: the decay shrinks it, and its momentum carries it on.
Meanwhile m and s only fade, so any number of such steps come to

    θ ← shrink · θ − drift · m / (√s + ε)

with three numbers for each row. Those are kept up to date, and the row itself catches up when it is next read.
The result is plain AdamW's, except that ε, which differs a little among those steps, is their weighted mean.
"""

from collections.abc import Iterable

import numpy as np

import minigrad as mg
from minigrad.core import plain

from ..common.model_file import Array
from ..common.weights import hold
from ..text.batches import Ids
from .team import Team, shared

TINY = 1e-30  # keeps 0 / 0 out


class _Table:
    def __init__(self, θ: mg.Tensor, m: Array, s: Array) -> None:
        self.θ, self.m, self.s = θ, m, s
        self.owed = np.empty((5, len(θ)))  # each row's shrink, drift, drift · ε, and how far its m and s have faded
        self.paid(slice(None))
        self.rows: Ids = np.arange(0)  # those that the coming update is for
        self.leaf = mg.Tensor(0.0)
        self.board: Array | None = None  # where workers join their parts of the leaf

    def paid(self, rows: Ids | slice) -> None:
        self.owed[:, rows] = [[1], [0], [0], [1], [1]]

    def take(self, rows: Ids, team: Team) -> None:
        """Copy these rows, as they are now, into a leaf. Each worker does a part, and keeps that part's m and s."""
        self.rows, self.part = rows, team.part(len(rows))
        owed = self.owed[:, rows[self.part]].astype(self.θ.dtype)
        shrink, drift, drift_ε, fade_m, fade_s = owed.reshape(5, -1, *[1] * (self.θ.ndim - 1))
        ε = (drift_ε + TINY) / (drift + TINY)
        θ, m, s = (array.take(rows[self.part], axis=0) for array in (plain(self.θ), self.m, self.s))
        θ *= shrink
        θ -= drift * m / (np.sqrt(s) + ε)
        m *= fade_m
        s *= fade_s
        self.taken = θ, m, s
        if self.board is not None:
            self.board[self.part] = θ
            team.gather(None)  # wait for the other parts
            θ = self.board[: len(rows)]
        self.leaf = mg.Tensor(θ)

    def put_back(self) -> None:
        for array, taken in zip((plain(self.θ), self.m, self.s), self.taken):
            array[self.rows[self.part]] = taken
        self.paid(self.rows)
        self.rows, self.leaf = np.arange(0), mg.Tensor(0.0)


class RowAdamW(mg.optim.AdamW):
    def __init__(
        self, params: list[mg.Tensor], lr: float, weight_decay: float, eps: float, tables: Iterable[mg.Tensor]
    ) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, eps=eps)
        self.places = {θ: i for i, θ in enumerate(self.params) if θ in set(tables)}
        self.tables = {θ: _Table(θ, *self._memory[i]) for θ, i in self.places.items()}
        self.team = Team(1)

    def share(self, team: Team) -> None:
        """Until `catch_up`, keep one copy of the tables for all the workers, so that each updates only some rows."""
        self.team = team
        for θ, table in self.tables.items():
            hold(θ, shared(plain(θ)))
            table.m, table.s = self._memory[self.places[θ]] = [shared(table.m), shared(table.s)]
            table.board = shared(plain(θ))

    @property
    def holders(self) -> list[mg.Tensor]:
        """The tensors that have the gradients: the parameters, with the rows that were read in place of a table."""
        return [self.tables[θ].leaf if θ in self.tables else θ for θ in self.params]

    def rows(self, θ: mg.Tensor, words: Ids) -> mg.Tensor:
        """θ[words], for `words` in rising order."""
        if (table := self.tables.get(θ)) is None:  # it is frozen
            return θ[words]
        earlier, gradient = table.rows, table.leaf.grad
        if not len(earlier):
            table.take(words, self.team)
            return table.leaf
        table.take(np.union1d(earlier, words), self.team)  # a further batch of the same update
        if gradient is not None:
            table.leaf.grad = 0
            table.leaf.grad[np.searchsorted(table.rows, earlier)] = gradient
        return table.leaf[np.searchsorted(table.rows, words)]

    def step(self) -> None:
        super().step()  # the other parameters
        β1, β2 = self.betas
        for θ, table in self.tables.items():
            t = self._steps[self.places[θ]] = self._steps[self.places[θ]] + 1
            _, drift, drift_ε, fade_m, fade_s = table.owed
            table.owed *= [[1 - self.lr * self.weight_decay]] * 3 + [[β1], [β2]]
            growth = np.sqrt((1 - β2**t) / (fade_s + TINY))  # Adam's correction of √s, over how far √s has faded
            move = self.lr / (1 - β1**t) * fade_m * growth
            drift += move
            drift_ε += move * self.eps * growth
            if (g := table.leaf.grad) is not None:
                values, m, s = table.taken
                self.update(values, self.decayed(values, g[table.part]), t, m, s)
                table.put_back()

    def catch_up(self) -> None:
        """Bring all rows up to date, before anything else reads the tables."""
        for θ, table in self.tables.items():
            table.board = None
            table.take(np.arange(len(θ)), Team(1))
            table.put_back()
            θ.data = plain(θ).copy()  # which is this process's own, and tells old graphs that it has changed
