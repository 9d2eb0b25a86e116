"""Models of the last `context` tokens. Their examples are single predictions, shuffled across lines."""

from collections.abc import Callable, Iterator

import numpy as np

import minigrad as mg

from ..interface.language_model import LanguageModel
from ..interface.model import Batch, Plan
from ..interface.steps import Step, mean_loss, named
from ..storage.model_file import Array
from ..text import BOUNDARY
from ..text.batches import Ids, Stream, minibatches


class WindowModel(LanguageModel):
    """A subclass writes `scores(window)`, as feedforward.py does."""

    context: int
    scores: Callable[..., mg.Tensor]

    def _loss(self, steps: list[Step]) -> mg.Tensor:
        windows = self._windows(np.array([step.w for step in steps])).tolist()
        predicting = [step for step in steps if step.target is not None]
        return mean_loss(predicting, lambda step, t: named(t, self.scores, windows[step.t - 1]), self.vocab)

    def forward(self, ids: Ids) -> mg.Tensor:
        return self.scores(np.moveaxis(self._windows(ids), -1, 0))

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        # Neighbouring windows share most of their words. A small batch has few words anyway, and needs the variety.
        run = 4 if plan.sampled and plan.batch_size >= 256 else 1
        for positions in minibatches(len(stream.targets), plan.batch_size, plan.rng, run):
            yield Batch(stream.ids[stream.windows(positions, self.context, self.carry).T], self.scores, positions)

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        return len(stream.targets), 1

    def next_probabilities(self, history: list[str]) -> Array:
        return super().next_probabilities(history[-self.context :])

    def _windows(self, ids: Ids) -> Ids:
        """ids[..., T] -> the window that ends at each step, [..., T, context], filled up with start markers."""
        filled = np.insert(ids, [0] * (self.context - 1), BOUNDARY, axis=-1)
        return np.lib.stride_tricks.sliding_window_view(filled, self.context, axis=-1)
