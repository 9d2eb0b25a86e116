"""How well a model does on a text that it has not trained on."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

import minigrad as mg

from ..common.checks import check_count
from ..common.language_model import LanguageModel
from ..common.model import UNSEEN, Model, check_model
from ..common.predictions import exp
from ..errors import notice
from ..text import UNKNOWN, Corpus, Labelled
from .faults import check_reads_in_order


@dataclass(frozen=True)
class Evaluation:
    """A smaller vocabulary gives a lower perplexity for nothing, so compare `unknown` too."""

    loss: float  # nats a prediction
    perplexity: float
    tokens: int  # predictions, the end markers included
    unknown: int  # predictions outside the vocabulary

    @property
    def unknown_share(self) -> float:
        return self.unknown / self.tokens


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    examples: int
    majority: float  # the accuracy of always answering these examples' commonest label
    loss: float  # nats an example, over those whose label the model has
    tokens: int
    unknown: int


@overload
def evaluate(model: LanguageModel, text: Corpus, *, batch_size: int | None = None) -> Evaluation: ...
@overload
def evaluate(model: Model, text: Corpus, *, batch_size: int | None = None) -> Any: ...
def evaluate(model: Model, text: Corpus, *, batch_size: int | None = None) -> Evaluation | Accuracy:
    """A language model's perplexity or a classifier's accuracy. `batch_size` changes only speed and memory."""
    text = check_model(model).checked(text)
    check_reads_in_order(model, text)
    if batch_size is not None:
        check_count(batch_size=batch_size)
    unknown = sum(int(np.sum(model.vocab.encode(words) == UNKNOWN)) for words in text.sequences)
    if isinstance(model, LanguageModel):
        log_p = model.log_probabilities(text.sequences, batch_size=batch_size)
        loss = -float(log_p.mean())
        return Evaluation(loss, exp(loss), len(log_p), unknown)

    stream = model.stream(text)
    assert isinstance(text, Labelled)
    seen = stream.targets != UNSEEN
    right, total = 0, 0.0
    with model.evaluating():
        for logits, rows in model.judge(stream, batch_size):
            targets = stream.targets[rows]
            right += int(np.sum(logits.argmax(axis=-1) == targets))
            total += float(mg.cross_entropy(logits, np.maximum(targets, 0), reduction="none").data @ seen[rows])
    if not seen.all():
        labels = ", ".join(map(repr, sorted({text.labels[row] for row in np.flatnonzero(~seen)})[:10]))
        notice(f"{np.sum(~seen):,} examples have a label never seen in training ({labels}); they count as wrong.")
    majority = max(Counter(text.labels).values()) / len(text)
    tokens = sum(map(len, text.sequences))
    return Accuracy(right / len(text), len(text), majority, total / max(1, int(seen.sum())), tokens, unknown)
