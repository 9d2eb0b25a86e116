"""Trying out a model of a user's own, without changing it, to find what would otherwise go wrong in silence."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import minigrad as mg

from .loading import model_from


@contextmanager
def trial(model: mg.nn.Module) -> Iterator[None]:
    """Whatever happens in this block leaves no trace, and draws the same numbers from np.random every time."""
    before = np.random.get_state()
    try:
        np.random.seed(0)
        with mg.nn.unchanged(model), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        np.random.set_state(before)


def fault_in_saving(model: Any) -> str | None:
    """Why `load` would not give this model back, if it would not."""
    if not model.needs_trial():
        return None
    file = model.as_file({name: np.array(array) for name, array in model.arrays().items()}, None)
    arguments, answers = {name: model._unsaved[name] for name in file.needs}, []
    try:
        with trial(model):
            answers.append(model.trial_answers())
        with trial(model):
            np.random.seed()
            twin = model_from(file, type(model), arguments, getattr(model, "features", ()))
            for ours, theirs in zip(model.modules(), twin.modules()):  # noise in the answers is no fault of the file
                generators = {name: x for name, x in vars(ours).items() if isinstance(x, np.random.Generator)}
                vars(theirs).update(copy.deepcopy(generators))
            with trial(twin):
                if np.allclose(answers[0], twin.trial_answers(), rtol=1e-6, atol=1e-6, equal_nan=True):
                    return None
        outcome = "make other predictions"
    except Exception as error:  # the user's code may raise anything
        if not answers:  # it cannot answer yet, so there is nothing to compare
            return None
        outcome = f"fail with {error!r:.300}"
    advice = (
        "A file holds the constructor's arguments, and the tensors, arrays, numbers and strings in a module's "
        "attributes, lists and dicts. Keep there whatever changes, start it in __init__ (None will do), keep what is "
        "drawn at random in an array, and choose every function and layer in __init__."
        if model.is_own
        else "It has been altered by hand. Give the constructor that setting, or make the change in a subclass."
    )
    return f"{type(model).__name__} cannot be saved: loaded again, it would {outcome}. {advice}"
