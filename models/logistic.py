"""Logistic regression on the words before, and on features of them that the user writes.

    x = [onehot(w₋₂); onehot(w₋₁); features(w₋₂); features(w₋₁)]
    y = softmax(W x + b)

batching/one_hots.py makes x from the words. `linear(x, W, b)` is W x + b.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import methodcaller
from typing import Any, Self

import numpy as np

import minigrad as mg

from .batching.one_hots import OneHotModel
from .errors import InputError
from .interface.checks import check_count, check_parameters
from .interface.model import Recipe
from .interface.steps import input_tokens
from .layers import linear, weights
from .storage.model_file import Arrays
from .text import Vocabulary

Feature = Callable[[str], object]
Features = Iterable[Feature] | Mapping[str, Feature]


class Logistic(OneHotModel):
    """A feature is a function of one word as written, true or false. `suffixes` adds ready-made ones.

    W starts at zero, since the loss is convex; `seed` is accepted so that all models are built alike.
    """

    def scores(self, x: mg.Tensor) -> mg.Tensor:
        """A score for each next word. The loss takes the softmax."""
        return linear(x, self.W, self.b)

    recipe = Recipe(epochs=5, batch_size=256, lr=2.0, optimizer="adagrad")
    _loading = False  # whether the next arrays come from a file, so that nothing else holds them

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        context: int = 2,
        features: Features = (),
        suffixes: Iterable[str] = (),
        bias: bool = True,
        seed: int | np.random.Generator = 0,
    ) -> None:
        written = by_name(features)
        suffixes = suffixes.split(",") if isinstance(suffixes, str) else list(suffixes)
        if not all(isinstance(suffix, str) and suffix for suffix in suffixes):
            raise InputError(f'Give suffixes as text, such as ["able", "ing"]; got {suffixes!r}.')
        super().__init__(vocab, context=context, features=list(written), suffixes=suffixes, bias=bias)
        self.features = written | {f"-{suffix}": methodcaller("endswith", suffix) for suffix in suffixes}
        check_count(context=context)
        width = context * (len(vocab) + len(self.features))
        check_parameters(len(vocab) * width)
        self.context = context

        parts = input_tokens(vocab), self.features
        columns = [f"{i}: {name}" for part in parts for i in range(-context, 0) for name in part]
        self.W = weights.parameter("W", np.zeros(0))
        weights.hold(self.W, np.zeros((len(vocab), width), np.float32, order="F"))  # each column in one piece
        self.W.named("W", labels={0: vocab.tokens, 1: columns})
        self.b = weights.unigram_bias("b", vocab) if bias else None

    @classmethod
    def rebuilt(cls, vocab: Vocabulary, settings: dict[str, Any], features: Features) -> Self:
        given, names = by_name(features), settings.get("features") or []
        if missing := [name for name in names if name not in given]:
            raise InputError(
                f"This model uses the features {missing}, whose code is not in its file. "
                "In Python, give them again: load(path, features=...)."
            )
        ordered = {"features": {name: given[name] for name in names}} if names else {}
        model = super().rebuilt(vocab, settings | ordered, features)
        model._loading = True
        return model

    def arrays(self) -> Arrays:
        """W is stored turned, as it lies in memory: turning it would copy hundreds of megabytes."""
        arrays = super().arrays()
        return {"W.T": arrays.pop("W").T} | arrays

    def load_arrays(self, arrays: Arrays) -> None:
        """There is never a second W: it becomes the file's array, or is filled in place."""
        ours, theirs = ({name: array.shape for name, array in each.items()} for each in (self.arrays(), arrays))
        if ours != theirs:
            raise ValueError(f"the model has the arrays {ours}, and the file {theirs}")
        if self._loading:
            weights.hold(self.W, arrays["W.T"].T.astype(self.W.dtype, copy=False))
        else:
            self.W.data[...] = arrays["W.T"].T
        self._loading = False
        self.W.data = self.W.data  # tells old graphs that W has changed
        if self.b is not None:
            self.b.data = arrays["b"]


def by_name(features: Features) -> dict[str, Feature]:
    if isinstance(features, Mapping):
        named = dict(features)
    else:
        listed = [features] if callable(features) else features
        names = [(getattr(feature, "__name__", "<lambda>"), feature) for feature in listed]
        named = {f"feature {i}" if name == "<lambda>" else name: f for i, (name, f) in enumerate(names, 1)}
        if len(named) < len(names):
            raise InputError("Two features have the same name. Give them as a dict: {name: function}.")
    if not all(isinstance(name, str) and callable(feature) for name, feature in named.items()):
        raise InputError('A feature is a function of one word, such as lambda word: word.endswith("able").')
    return named
