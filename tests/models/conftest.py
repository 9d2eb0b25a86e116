"""Small texts, and one small model of each kind. The longer texts are synthetic."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

SIZES = {"embedding": 5, "hidden": 5}


class Bigram(mm.LanguageModel):
    """A model as a user would write it."""

    def __init__(self, vocab, width=4):
        super().__init__(vocab)
        self.size = self.context = self.steps = width  # names that must not clash with the base's
        self.embed = mg.nn.Embedding(len(vocab), width, seed=0)
        self.dropout = mg.nn.Dropout(0.1)
        self.output = mg.nn.Linear(width, len(vocab), seed=1)

    def forward(self, ids):
        return self.output(self.dropout(self.embed(ids)))


LANGUAGE_MODELS = {
    "logistic": partial(mm.Logistic, context=2, suffixes=["s"]),
    "feedforward": partial(mm.FeedForward, context=2, dropout=0.1, **SIZES),
    "window": partial(mm.FeedForward, activation="relu", bias=False, tied=True, **SIZES),
    "elman": partial(mm.RNN, dropout=0.1, **SIZES),
    "gru": partial(mm.RNN, cell="gru", tied=True, **SIZES),
    "lstm": partial(mm.RNN, cell="lstm", bias=False, activation="sigmoid", **SIZES),
    "own": Bigram,
}


@pytest.fixture
def own_class():
    return Bigram


@pytest.fixture
def small():
    return mm.Corpus(["red fox runs", "red fox naps", "old dog runs"])


@pytest.fixture
def vocab(small):
    return mm.Vocabulary(small)


@pytest.fixture
def uneven():
    """Sixty lines of one to nine words."""
    rng = np.random.default_rng(0)
    words = ["red", "fox", "runs", "naps", "old", "dog"]
    return mm.Corpus([" ".join(rng.choice(words, rng.integers(1, 10))) for _ in range(60)])


@pytest.fixture
def reviews():
    texts = [f"{start} {thing} {end}" for start in ("a", "what a truly") for thing in ("film", "book") for end in "+-"]
    return mm.Labelled([*texts, "so so"], [*["good", "bad"] * 4, "fair"])


@pytest.fixture(params=LANGUAGE_MODELS)
def build(request):
    return LANGUAGE_MODELS[request.param]


@pytest.fixture
def scramble():
    """Gives every weight a random value, so that no zero can hide a mistake."""

    def scrambled(model):
        rng = np.random.default_rng(1)
        for parameter in model.parameters():
            parameter.data = rng.normal(0, 0.7, parameter.shape)
        return model

    return scrambled


@pytest.fixture
def model(build, vocab, scramble):
    return scramble(build(vocab))


@pytest.fixture
def gradients():
    def of(model, loss):
        model.zero_grad()
        loss.backward()
        return np.concatenate([p.grad.ravel() for p in model.parameters()])

    return of


@pytest.fixture
def no_shortcuts():
    @contextmanager
    def block():
        mg.use_shortcuts(False)
        try:
            yield
        finally:
            mg.use_shortcuts(True)

    return block


@pytest.fixture
def named_nodes():
    def of(loss):
        nodes, waiting = {}, [loss]
        while waiting:
            if (node := waiting.pop()) not in nodes:
                nodes[node] = node.name
                waiting += node.inputs
        named = {name: node for node, name in nodes.items() if name}
        assert len(named) == sum(map(bool, nodes.values())), "two nodes share a name"
        return named

    return of
