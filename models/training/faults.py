"""Faults in a model of one's own, which would otherwise show only as a strange perplexity or a useless file."""

from contextlib import suppress

import numpy as np

import minigrad as mg
from minigrad.core import ancestors, plain

from ..common.language_model import LanguageModel
from ..common.model import Model, Plan
from ..common.trials import fault_in_saving, trial
from ..errors import InputError, notice
from ..text import BOUNDARY, Corpus
from ..text.batches import Stream


def check_can_train(model: Model, stream: Stream, saving: bool) -> None:
    """Before training: let the model make its weights, and see that all of them can be trained and saved."""
    held, now = set(model.parameters()), mg.Tensor(0).born
    with trial(model):
        used = ancestors(model.trial_scores(stream))
        model.trial_scores(stream)  # what is made again is no weight
        changes = set(model.parameters()) != held
    for _ in range(2 if changes else 0):
        model.trial_scores(stream)
    # A leaf without a name, or a new one, is no layer's weight.
    leaves = [x for x in used if x.op is None and x.requires_grad and x.born < now and x not in held]
    if strays := [x.name for x in leaves if x.name]:
        raise InputError(
            f"{type(model).__name__} uses {len(strays)} weight(s) that it does not hold, so they would be neither "
            f"trained nor saved: {', '.join(strays[:5])}. Keep them in its attributes, lists or dicts, or in a "
            "subclass of mg.nn.Module. For a constant, set requires_grad=False."
        )
    with trial(model):
        for weight, moved in _moved(model).items():
            weight.data = moved.data
        for _ in range(2):
            model.trial_scores(stream)
        model.trial_answers()  # as training ends with validation
        fault = fault_in_saving(model)
    if fault and saving:
        raise InputError(fault)
    if fault:
        notice(fault)


def check_reads_in_order(model: Model, text: Corpus) -> None:
    """Change the end of two lines, or cut it off, and see that the logits before the change stay as they were."""
    cls = type(model)
    if not isinstance(model, LanguageModel) or cls.make_batches is not LanguageModel.make_batches:
        return  # its batches give it nothing but the history
    if cls.forward is LanguageModel.forward:
        return
    line = max(text.sequences, key=len)[: min(model.max_length, 256) - 1]
    ids = np.array([[BOUNDARY, *model.vocab.encode(words)] for words in (line, line[::-1])])
    T = ids.shape[1]

    def logits(ids: np.ndarray, calls: int = 1) -> np.ndarray:
        with trial(model), model.evaluating():
            return [np.asarray(model._logits(ids).data) for _ in range(calls)][-1]

    with trial(model), model.standing_in(_moved(model)):
        before = logits(ids)
        if not np.array_equal(before, logits(ids), equal_nan=True):
            return  # its answers are random
        is_steady = np.array_equal(before, logits(ids, calls=2), equal_nan=True)  # else noise may follow the length
        for t in sorted({1, 2, 3, T // 2, T - 1} & set(range(1, T))):
            others = {f"the tokens from step {t} on": np.where(np.arange(T) < t, ids, (ids + 1) % len(model.vocab))}
            others |= {"the number of steps that follow": ids[:, :t]} if is_steady else {}
            for change, other in others.items():
                same = np.isclose(before[:, :t], logits(other)[:, :t], rtol=1e-4, atol=1e-4, equal_nan=True)
                if not same.all():
                    raise InputError(
                        f"{cls.__name__}.forward reads ahead: its logits at step {same.all((0, 2)).argmin()} change "
                        f"with {change}. So it sees what it should predict, and its loss would mean nothing. "
                        "Step t may read only ids[:, : t + 1]."
                    )


def can_sample(model: Model, asked: bool) -> bool:
    """Whether `word_tables` is complete: then the model gives the same scores when its words are numbered anew."""
    if not model.word_tables or not model.is_own:
        return bool(model.word_tables)
    V, tables = len(model.vocab), model.find_word_tables()
    if any(table.shape[:1] != (V,) for table in tables):
        raise InputError(f"Each of word_tables needs {V} rows; their shapes are {[table.shape for table in tables]}.")
    stream = model.trial_stream()

    def scores(words: np.ndarray) -> np.ndarray:
        places = np.zeros(V, np.int64)
        places[words] = np.arange(len(words))
        with trial(model), model.standing_in(_moved(model)), model.evaluating():
            batch = next(model.make_batches(stream, Plan(4)))
            with model.standing_in({table: table[words] for table in model.find_word_tables()}):
                return np.asarray(batch.scores(places[batch.ids]).data)

    words, full = np.append(BOUNDARY, np.unique(stream.ids)[:0:-1]), scores(np.arange(V))
    with suppress(ValueError, IndexError):
        if np.allclose(full[:, words], scores(words), rtol=1e-3, atol=1e-3):
            return True
    fault = (
        f"{type(model).__name__} cannot train with a sampled softmax. Its word_tables must name everything that has "
        "a row for each word, and forward may use ids only to look those rows up."
    )
    if asked:
        raise InputError(fault)
    notice(f"{fault} So samples is 0.")
    return False


def _moved(model: Model) -> dict[mg.Tensor, mg.Tensor]:
    """Other values for the weights, as training would give. A layer that starts at zero hides all before it."""
    rng = np.random.default_rng(0)
    weights = [p for p in model.parameters() if p.requires_grad]
    return {p: mg.Tensor(plain(p) + rng.normal(0, 0.1, p.shape), dtype=p.dtype) for p in weights}
