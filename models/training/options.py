"""The options of a training run, and defaults that suit a ten-line file as well as a million words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import minigrad as mg

from ..common.checks import check_amount, check_count
from ..common.model import Model
from ..errors import InputError, check_choice
from ..text import UNKNOWN
from ..text.batches import Stream
from .faults import can_sample
from .shares import choose_workers

FULL = "full"
EPS = 1e-8  # Adam's usual ε
SAMPLES, LARGE_VOCABULARY = 800, 4000  # with fewer words than that, sampling saves little

# Each optimiser, with its usual rate. Adam's and AdamW's is the model's own.
OPTIMIZERS: dict[str, tuple[Callable[..., mg.optim.Optimizer], float | None]] = {
    "sgd": (mg.optim.SGD, 0.5),
    "adagrad": (mg.optim.Adagrad, 0.05),
    "rmsprop": (mg.optim.RMSprop, 0.002),
    "adam": (mg.optim.Adam, None),
    "adamw": (mg.optim.AdamW, None),
    "rprop": (mg.optim.Rprop, 0.01),
}

# The share of the rate that is left when a share `done` of the run is over.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
    "constant": lambda done: 1.0,
}


@dataclass(frozen=True)
class Options:
    """`train` documents each of these."""

    epochs: int
    batch_size: int | str
    optimizer: str
    lr: float
    momentum: float
    eps: float
    schedule: str
    clip: float
    weight_decay: float
    bptt: int
    patience: int
    held_out: float
    rare: float
    samples: int
    workers: int
    seed: int


def check_options(given: dict[str, Any]) -> dict[str, Any]:
    """The options that are not None, as plain Python values, if all of them make sense."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name in ("optimizer", "schedule"):
            given[name] = value.lower() if isinstance(value, str) else value
            check_choice(name, given[name], OPTIMIZERS if name == "optimizer" else SCHEDULES)
        elif name in ("epochs", "batch_size", "bptt", "patience", "samples", "workers", "seed"):
            if (name, value) != ("batch_size", FULL):
                check_count(1 if name in ("epochs", "batch_size", "workers") else 0, **{name: value})
                given[name] = int(value)
        else:
            check_amount(1 if name in ("momentum", "held_out", "rare") else math.inf, **{name: value})
            given[name] = float(value)
    return given


def choose_options(model: Model, stream: Stream, given: dict[str, Any]) -> Options:
    """Fill in what the user left open, from the model's recipe and the size of the training text."""
    recipe = model.recipe
    optimizer = given.get("optimizer", "sgd" if given.get("momentum") else recipe.optimizer)
    if given.get("momentum") and optimizer != "sgd":
        raise InputError(f"momentum is an option of the sgd optimiser, not of {optimizer}.")
    if given.get("eps", EPS) != EPS and (optimizer not in ("adam", "adamw") or not given["eps"]):
        raise InputError(
            f"eps is an option of adam and adamw, and must be above 0; got {given['eps']} for {optimizer}."
        )
    if given.get("samples") and not model.word_tables:
        raise InputError(
            f"{type(model).__name__} cannot train with samples. A sampled softmax is for the feed-forward model, "
            "the RNN, the Transformer, and a language model of your own that names its word_tables."
        )
    wanted = given.get("samples", SAMPLES if len(model.vocab) >= LARGE_VOCABULARY else 0)
    samples = wanted if wanted and can_sample(model, asked="samples" in given) else 0
    bptt = given.get("bptt", recipe.bptt)
    examples, _ = model.count_examples(stream, bptt)

    # A small text gets smaller batches and more epochs, so that it still has a few hundred updates.
    usual_size = FULL if optimizer == "rprop" else min(recipe.batch_size, max(8, examples // 100))
    batch_size = given.get("batch_size", usual_size)
    updates = 1 if batch_size == FULL else math.ceil(examples / batch_size)
    epochs = min(max(recipe.epochs, math.ceil(300 / updates)), 100)
    if len(stream.ids) > 500_000 and batch_size != FULL:
        epochs = min(epochs, 3)
    epochs = given.get("epochs", epochs)

    # Without unknown words in its training text, a model would learn that they never come.
    never_unknown = len(stream.ids) > 2000 and not np.any(stream.ids == UNKNOWN)
    own_lr = recipe.tiny_lr if recipe.tiny_lr and updates <= 2 else recipe.lr
    usual_lr = own_lr if optimizer == recipe.optimizer else OPTIMIZERS[optimizer][1]
    defaults = {
        "epochs": epochs,
        "batch_size": batch_size,
        "optimizer": optimizer,
        "lr": usual_lr or min(own_lr, 0.02),
        "momentum": 0.0,
        "eps": EPS,
        "schedule": recipe.schedule,
        "clip": 1.0,
        "weight_decay": recipe.weight_decay if optimizer == "adamw" else 0.0,
        "bptt": bptt,
        "patience": max(3, epochs // 10),
        "held_out": 0.0,
        "rare": 0.5 if never_unknown else 0.0,
        "samples": samples,
        "seed": 0,
    }
    size = examples if batch_size == FULL else batch_size
    given = given | {"workers": choose_workers(model, stream, size, bptt, samples, given.get("workers"))}
    return Options(**defaults | given)
