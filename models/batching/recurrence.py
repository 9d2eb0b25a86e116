"""The loop over time: for one text, step by step, and for texts side by side."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

import minigrad as mg

from ..interface.language_model import LanguageModel
from ..interface.model import Batch, Plan
from ..interface.predictions import distribution
from ..interface.steps import Step, mean_loss, named, symbol
from ..layers.cells import State, first_state, next_state
from ..layers.products import quicker
from ..storage.model_file import Array
from ..text.batches import Ids, Spans, Stream, lengths, minibatches, packed


def shown_step(net: Any, state: State, step: Step) -> State:
    """One step of one text, with its values named for pictures and explanations."""
    c = net.embed(step.w).named(symbol("c", step.t))
    return tuple(part.named(symbol(name, step.t)) for part, name in zip(named(step.t, next_state, net, state, c), "hm"))


def run(net: Any, ids: Ids, alive: list[int], state: State) -> tuple[mg.Tensor, State]:
    """Every h, and the last state, of texts side by side. `ids` go step by step, alive[t] of them at step t."""
    embeddings = net.embed(ids)
    at_once = cache(partial(mg.linear, embeddings))  # W_e c + b needs no h, so one product serves all steps
    hs, start = [], 0
    for count in alive:
        now = slice(start, start := start + count)
        if count < len(state[0]):  # some texts have ended
            state = tuple(part[:count] for part in state)
        with quicker(c := embeddings[now], lambda W, b: at_once(W, b)[now]):  # noqa: B023 (used in this turn only)
            state = next_state(net, state, c)
        hs.append(state[0])
    return mg.concatenate(hs), state


class RecurrentModel(LanguageModel):
    """A subclass writes `embed`, `step` and `scores`, as rnn.py does."""

    scores: Callable[..., mg.Tensor]
    dropout: Callable[[mg.Tensor], mg.Tensor]

    def _loss(self, steps: list[Step]) -> mg.Tensor:
        states = [first_state(self)]

        def scores(step: Step, t: int | None) -> mg.Tensor | None:
            states.append(shown_step(self, states[-1], step))
            return None if step.target is None else self.scores(states[-1][0])

        return mean_loss(steps, scores, self.vocab)

    def forward(self, ids: Ids) -> mg.Tensor:
        B, T = np.shape(ids)
        h, _ = run(self, np.ravel(ids, order="F"), [B] * T, first_state(self, B))
        s: mg.Tensor = self.scores(h).reshape(T, B, -1).transpose(1, 0, 2)
        return s

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        for spans in self._side_by_side(stream, plan):
            steps = plan.bptt or self.max_length
            if plan.rng is None:  # with no gradient to truncate, a few long texts can take longer strides
                steps *= max(1, min(16, plan.batch_size // len(spans)))
            yield from self._truncated(stream, spans, steps)

    def _truncated(self, stream: Stream, spans: Spans, steps: int) -> Iterator[Batch]:
        """Truncated backpropagation through time: after so many steps, the state goes on without its graph."""
        state, left = first_state(self, len(spans)), lengths(spans).sum()

        def scores(ids: Ids, alive: list[int]) -> mg.Tensor:
            nonlocal state
            h, last = run(self, ids, alive, state)
            state = tuple(part.detach() for part in last)
            return self.scores(h)

        for positions, alive in packed(spans, steps):
            left -= len(positions)
            few_left = 0 < left < len(positions) / 2  # the longest lines' last words: too few for their own update
            yield Batch(stream.ids[positions], partial(scores, alive=alive), positions, unfinished=few_left)

    def _side_by_side(self, stream: Stream, plan: Plan) -> list[Spans]:
        training = plan.rng is not None
        if self.carry:
            return [stream.parts(min(plan.batch_size, self.count_examples(stream, plan.bptt)[0]) if training else 1)]
        spans = self._spans(stream, self.max_length) if training else stream.lines
        return [spans[rows] for rows in minibatches(len(spans), plan.batch_size, plan.rng)]

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        steps = bptt or self.max_length
        if self.carry:
            return math.ceil(len(stream.targets) / steps), min(steps, len(stream.targets))
        return super().count_examples(stream, steps)

    def next_probabilities(self, history: list[str]) -> Array:
        return self.advance(history, None)[0]

    def advance(self, tokens: list[str], state: State | None) -> tuple[Array, State]:
        ids = self._inputs(tokens)[0 if state is None else 1 :]
        with self.evaluating():
            _, state = run(self, ids, [1] * len(ids), state or first_state(self, 1))
            return distribution(self.scores(state[0]).data[0]), state
