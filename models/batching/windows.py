"""Models of the last `context` tokens. Their examples are single predictions, shuffled across lines."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import minigrad as mg

from ..interface.language_model import LanguageModel
from ..interface.model import Batch, Plan
from ..interface.steps import Step, mean_loss
from ..storage.model_file import Array
from ..text import BOUNDARY
from ..text.batches import Ids, Stream, minibatches


class WindowModel(LanguageModel):
    """A subclass writes `scores(window)`, as feedforward.py does."""

    context: int
    scores: Callable[..., mg.Tensor]

    def _loss(self, steps: list[Step]) -> mg.Tensor:
        def scores(step: Step) -> Any:
            return step.run(self.scores, self._window(step.window(self.context)), numbered=not step.alone)

        return self._mean_loss([step for step in steps if step.target is not None], scores)

    def _mean_loss(self, steps: list[Step], scores: Callable[[Step], mg.Tensor]) -> mg.Tensor:
        losses = []
        for step in steps:
            with mg.group(step.label(self.vocab)):
                losses.append(step.loss(scores(step), self.vocab.tokens))
        return mean_loss(losses)

    def forward(self, ids: Ids) -> mg.Tensor:
        return self.scores(np.moveaxis(self._windows(ids), -1, 0))

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng):
            windows = stream.windows(positions, self.context, self.carry)
            yield Batch(stream.ids[windows.T], self.scores, positions)

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        return len(stream.targets), 1

    def next_probabilities(self, history: list[str]) -> Array:
        return super().next_probabilities(history[-self.context :])

    def _windows(self, ids: Ids) -> Ids:
        """ids[B, T] -> the window that ends at each step, [B, T, context], filled up with start markers."""
        filled = np.pad(ids, ((0, 0), (self.context - 1, 0)), constant_values=BOUNDARY)
        return np.lib.stride_tricks.sliding_window_view(filled, self.context, axis=1)

    def _window(self, words: list[str]) -> list[int]:
        """The ids of at most `context` words, filled up with start markers."""
        return [BOUNDARY] * (self.context - len(words)) + list(self.vocab.encode(words).tolist())
