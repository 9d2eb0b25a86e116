"""A sampled softmax: each batch trains the model as if its vocabulary had only a thousand words or so.

Those are the batch's own words, and others drawn at random. A word that had a chance q of being drawn stands for
1/q words like it, so ln q comes off its score. The softmax's denominator is then right on average, and the loss is
an estimate of the full one. It errs on the low side, by less the more words are drawn.
"""

import numpy as np

import minigrad as mg

from ..common.model import Batch, Model
from ..common.model_file import Array
from ..text.batches import Ids

POWER = 0.6  # below 1, so that rare words are drawn more often than they occur


def chances(counts: Ids, samples: int) -> Array:
    """Each word's chance of being drawn: proportional to count^POWER, but at most 1. They add up to `samples`."""
    weights = (counts + 1.0) ** POWER
    falling = np.sort(weights)[::-1]
    # If the k commonest words are certain, the others share what is left. The right k gives the largest factor.
    factor = np.max((samples - np.arange(len(falling))) / falling[::-1].cumsum()[::-1])
    return np.minimum(1, factor * weights) if samples < len(counts) else np.ones(len(counts))


def draw_words(q: Array, certain: list[Ids], rng: np.random.Generator) -> tuple[Ids, Array]:
    """The words to score, in rising order, and the chance that each one had. Those in `certain` are always there."""
    q = q.copy()
    for ids in certain:
        q[ids] = 1
    words = np.flatnonzero(rng.random(len(q)) < q)
    return words, q[words]


def sampled_loss(
    model: Model, tables: dict[mg.Tensor, mg.Tensor], words: Ids, q: Array, batch: Batch, targets: Ids
) -> mg.Tensor:
    """The batch's summed loss. `tables` has table[words] for each of the model's word tables."""
    with model.standing_in(tables):
        s = batch.scores(np.searchsorted(words, batch.ids))  # a word's id is now its place among `words`
    L: mg.Tensor = mg.cross_entropy(s - np.log(q), np.searchsorted(words, targets), reduction="sum")
    return L
