import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

MARKUP = ["<unk>", "</s>", "</script>", "a|b", "dir\\", "\\N", "&lt;", "x[1:3]", "$x_%", '"q"', "{{story}}", "]"]


@pytest.fixture
def markup():
    """Names that look like markup, and a loss with a leaf of each name."""
    leaves = [mg.Tensor(i + 1.0, name=name) for i, name in enumerate(MARKUP)]
    with mg.group("<b>group</b>"):
        L = sum(leaves[1:], leaves[0]).named("L")
    return MARKUP, L


@pytest.fixture(scope="session")
def vocab():
    return mm.Vocabulary(mm.Corpus(["students open their books", "the keys are here now"]))


@pytest.fixture(scope="session")
def rnn(vocab):
    return mm.RNN(vocab, embedding=3, hidden=4)


@pytest.fixture(scope="session")
def feedforward_loss(vocab):
    return mm.FeedForward(vocab, embedding=3, hidden=4).loss("students open their", "books")


@pytest.fixture
def chain():
    """A loss with so many boxes, of vectors if they are given a width."""

    def of(boxes, *width):
        y = w = mg.Tensor(np.full(width, 0.5), name="w")
        for _ in range(boxes - 2):
            y = mg.tanh(y + w).named("y")
        return y.sum().named("L")

    return of
