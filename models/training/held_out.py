"""The text that training sets aside to judge itself by, and the unknown words that it practises on."""

import copy
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..text import BOUNDARY, UNKNOWN, Corpus, Labelled
from ..text.batches import Stream

FEW_LINES = 50


def usual_share(text: Corpus) -> float:
    """A tenth; less of a large text, and nothing of one too small to spare any."""
    tokens = sum(map(len, text.sequences))
    if len(text) < FEW_LINES and (tokens < 2000 or isinstance(text, Labelled)):
        return 0.0
    return 0.1 if tokens < 100_000 else 0.05


def hold_out(text: Corpus, share: float, seed: int, in_order: bool) -> tuple[Corpus, Corpus]:
    """(The rest, a share of the text): random lines, or its end if the order matters or the lines are few."""
    sizes = np.array([len(line) for line in text.sequences])
    if isinstance(text, Labelled) or not (in_order or sizes.max() > max(1000, share * sizes.sum())):
        return text.split(share, seed)
    if sizes.sum() < 2:
        raise InputError("One token cannot be split in two. Train with held_out=0.")
    kept = min(max(1, round((1 - share) * sizes.sum())), sizes.sum() - 1)
    line = int(np.searchsorted(sizes.cumsum(), kept, side="right"))
    at = kept - sizes[:line].sum()
    rest, end = copy.copy(text), copy.copy(text)
    rest.sequences = text.sequences[:line] + ([text.sequences[line][:at]] if at else [])
    end.sequences = [text.sequences[line][at:], *text.sequences[line + 1 :]]
    return rest, end


def hide_unseen(held_out: Stream, training: Stream) -> Stream:
    """Words that only the held-out part has are in the vocabulary, but in new text they would be unknown."""
    return replace(held_out, ids=np.where(np.isin(held_out.ids, training.ids), held_out.ids, UNKNOWN))


def hide_rare(stream: Stream, share: float, rng: np.random.Generator) -> Stream:
    """Show a random share of the words that occur once as <unk>: they are the most like words never seen."""
    once = (np.bincount(stream.ids)[stream.ids] == 1) & (stream.ids != BOUNDARY)
    return replace(stream, ids=np.where(once & (rng.random(len(once)) < share), UNKNOWN, stream.ids))
