"""Checks on the numbers that users give as settings."""

import math
from numbers import Integral, Real

import numpy as np

from ..errors import InputError, notice
from ..text.limits import check_limit

PARAMETERS = 500_000_000  # 2 GB of float32, before gradients and the optimiser's state


def check_count(least: int = 1, /, **settings: object) -> None:
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def check_amount(below: float = math.inf, /, **settings: object) -> None:
    for name, value in settings.items():
        if not isinstance(value, Real) or not 0 <= float(value) < below:
            bound = "" if below == math.inf else f" and below {below}"
            raise InputError(f"{name} must be a finite number, at least 0{bound}; got {value!r}.")


def check_parameters(count: int) -> None:
    advice = "Cap the vocabulary (--vocab-size), or make the context or the layers smaller."
    check_limit("The model", count, PARAMETERS, "parameters", advice)
    if count > PARAMETERS / 5:
        notice(f"The model's weights take {4 * count / 1e9:.1f} GB, and training needs 3 to 8 times that. {advice}")


def generator(seed: int | np.random.Generator | None) -> np.random.Generator:
    if seed is not None and not isinstance(seed, np.random.Generator):
        check_count(0, seed=seed)
    return np.random.default_rng(seed)
