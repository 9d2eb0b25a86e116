"""Whether a job is worth sharing among workers, and each worker's share of the text."""

from itertools import compress

import numpy as np

from ..common.model import Model
from ..errors import InputError
from ..text import BOUNDARY
from ..text.batches import Stream, lengths
from .team import CAN_FORK

# The least that pays for starting workers, keeping them in step, and making most of each update in all of them.
UPDATES = 50  # in an epoch
PREDICTIONS = 400  # in a batch
PRODUCTS = 40_000_000  # a batch's predictions, times the weights that each one uses
FEW_WORDS = 1000  # a full softmax over more is mostly one product, which NumPy spreads over the cores by itself


def choose_workers(model: Model, stream: Stream, batch_size: int, bptt: int, samples: int, asked: int | None) -> int:
    """The number follows from the job and not from the cores, so that it does not make the result depend on them."""
    examples, _ = model.count_examples(stream, bptt)
    most = min(batch_size, examples, examples if model.carry else len(stream.lines))
    if not CAN_FORK or model.sparse_matrix() is not None:
        if asked and asked > 1:
            reason = f"{type(model).__name__} trains in one process" if CAN_FORK else "only Linux can start more"
            raise InputError(f"workers must be 1 here: {reason}.")
        return 1
    if asked:
        return min(asked, most)
    # The user's own `forward` may keep counts or statistics, of which each worker would see only a part.
    return 2 if most > 1 and not model.needs_trial() and _pays(model, stream, examples / batch_size, samples) else 1


def _pays(model: Model, stream: Stream, updates: float, samples: int) -> bool:
    predictions = len(stream.targets) / updates
    unscored = max(0, 1 - samples / len(model.vocab)) if samples else 0
    weights = model.size - unscored * sum(table.size for table in model.find_word_tables())
    is_large = updates >= UPDATES and predictions >= PREDICTIONS and predictions * weights >= PRODUCTS
    divides_evenly = model.carry or lengths(stream.lines).max() < len(stream.ids) / 100
    # With few words, an RNN's time goes into its many small steps, and half a batch has just as many.
    has_work_to_share = samples or (len(model.vocab) <= FEW_WORDS and not model.recipe.bptt)
    return bool(is_large and divides_evenly and has_work_to_share)


def share_of(stream: Stream, number: int, workers: int, in_order: bool, rng: np.random.Generator) -> Stream:
    """One worker's share. Workers whose generators are alike get shares that make up the whole text."""
    if in_order:
        start, end = stream.parts(workers)[number]
        lines = (stream.lines - start).clip(0, end - start)
        mine, ids = lengths(lines) > 0, stream.ids[start : end + 1]
        lines = lines[mine]
    else:
        # Dealt out like cards, shortest first, so that the shares have nearly as many lines and as many words.
        sizes = lengths(stream.lines)
        mine = np.lexsort((rng.random(len(sizes)), sizes)).argsort() % workers == number
        ids, ends = np.append(stream.ids[:-1][mine.repeat(sizes)], BOUNDARY), sizes[mine].cumsum()
        lines = np.stack([ends - sizes[mine], ends], axis=1)
    sequences = list(compress(stream.sequences, mine))
    return Stream(sequences, ids, lines, None if stream.labels is None else stream.labels[mine])
