"""Faults in a model of one's own, which would otherwise show only as a strange perplexity."""

import numpy as np

import minigrad as mg
from minigrad.core import ancestors
from minigrad.nn.members import SCRATCH, is_parameter, members

from ..common.language_model import LanguageModel
from ..common.model import Model
from ..errors import InputError, notice
from ..text import BOUNDARY, Corpus


def point_out_faults(model: LanguageModel, text: Corpus) -> None:
    name = type(model).__name__
    ids = np.append(BOUNDARY, model.vocab.encode(max(text.sequences, key=len)))[: min(8, model.max_length)]
    if strays := _strays(model, ids):
        notice(
            f"{name}.forward uses {len(strays)} weight(s) that the model does not hold, so they are neither trained "
            "nor saved. Keep them in its attributes, lists or dicts, or in a subclass of mg.nn.Module."
        )
    if _reads_ahead(model, ids):  # last, since it leaves no graph in whatever forward keeps
        notice(
            f"{name}.forward reads ahead: its logits at a step change with a later token. So it "
            "sees what it should predict, and its loss means nothing. Step t may read only ids[:, : t + 1]."
        )


def _reads_ahead(model: LanguageModel, ids: np.ndarray) -> bool:
    changed = np.append(ids[:-1], (ids[-1] + 1) % len(model.vocab))
    with model.evaluating():
        before, after = (model.forward(row[None])[0, :-1] for row in (ids, changed))
        return bool(np.any(abs(before - after) > 1e-3))


def _strays(model: LanguageModel, ids: np.ndarray) -> set[mg.Tensor]:
    """The weights of layers that `parameters` does not find. A leaf without a name, or a new one, is no weight."""
    held, now = set(model.parameters()), mg.Tensor(0).born
    with model.without_dropout():
        logits = model.forward(ids[None])
    used = ancestors(logits) if isinstance(logits, mg.Tensor) else []
    return {x for x in used if is_parameter(x) and x.name and x.born < now} - held


def can_sample(model: Model, asked: bool) -> bool:
    """Whether `word_tables` seems complete. A table that it lacks would be read at the wrong rows."""
    if not model.word_tables or not model.is_own:
        return bool(model.word_tables)
    V, tables = len(model.vocab), model.find_word_tables()
    if any(table.shape[:1] != (V,) for table in tables):
        raise InputError(f"Each of word_tables needs {V} rows; their shapes are {[table.shape for table in tables]}.")
    for member in members(model, again=True):
        is_cut = any(member.value is table for table in tables) and not isinstance(member.holder, tuple)
        if V in getattr(member.value, "shape", ()) and member.start != SCRATCH and not is_cut:
            result = "If it is looked up by word, the model will learn the wrong rows" if asked else "So samples is 0"
            notice(
                f"{member.path} has an axis as long as the vocabulary, and sampling cannot cut it: it is not in "
                f"word_tables, or it is in a tuple. {result}."
            )
            return False
    return True
