"""However a log loss is typed, its derivation ends in output minus target; and only where that is true."""

import numpy as np
import pytest

import minigrad as mg

y, ROWS = np.array([0, 2, 1, 2]), np.arange(4)
Y, t = np.eye(3)[y], np.array([0.0, 1.0, 1.0, 0.0])


def by_hand(S):
    e = mg.exp(S - S.max(axis=1, keepdims=True))
    P = e / e.sum(axis=1, keepdims=True)
    return -mg.log(P[ROWS, y]).mean()


def picked(S, shift=0.0):
    P = mg.softmax(S)
    return -mg.log(P[range(4), y] + shift if shift else P[range(4), y]).mean()


def binary(z, target=t, clip=None):
    p = mg.sigmoid(z).named("p")
    p = mg.clip(p, clip, 1 - clip) if clip else p
    return -(target * mg.log(p) + (1 - target) * mg.log(1 - p)).mean()


TRUE = {
    "picked": (picked, "(P − one_hot(y))/4"),
    "by hand": (by_hand, "(P − one_hot(y))/4"),
    "one example": (lambda S: -mg.log(mg.softmax(S[0])[2]), "ŷ − y"),
    "summed": (lambda S: -mg.log(mg.softmax(S).named("P")[ROWS, y]).sum(), "P − one_hot(y)"),
    "one-hot targets": (lambda S: -(Y * mg.log(mg.softmax(S))).sum() / 4, "(ŷ − Y)/4"),
    "in columns": (lambda S: -mg.log(mg.softmax(S.T, axis=0)[y, ROWS]).mean(), "(ŷ − one_hot(y)ᵀ)/4"),
    "log_softmax": (lambda S: -mg.log_softmax(S)[ROWS, y].mean(), "(ŷ − one_hot(y))/4"),
    "logsumexp": (lambda S: (mg.logsumexp(S, axis=1) - S[ROWS, y]).mean(), "(ŷ − one_hot(y))/4"),
    "cross_entropy": (lambda S: mg.cross_entropy(S, y), "(ŷ − one_hot(y))/4"),
    "soft targets": (lambda S: mg.cross_entropy(S, Y), "(ŷ − Y)/4"),
    "binary": (lambda S: binary(S[:, 0]), "(p − target)/4"),
    "binary, of one number": (lambda S: binary(S[0, 0], mg.Tensor(1, name="t")), "p − t"),
    "binary, of a column": (
        lambda S: -(t * mg.log((p := mg.sigmoid(S[:, :1]))[:, 0]) + (1 - t) * mg.log(1 - p[:, 0])).mean(),
        "(p − t[:, None])/4",
    ),
    "of sequences": (
        lambda S: -mg.log(mg.softmax(S.reshape(2, 2, 3)).reshape(4, 3)[ROWS, y]).mean(),
        "(ŷ − one_hot(y))/4",
    ),
    "binary on logits": (lambda S: mg.binary_cross_entropy_with_logits(S[:, 0], t), "(ŷ − t)/4"),
}
FALSE = {
    "a shifted probability": lambda S: picked(S, 1e-9),
    "a clipped probability": lambda S: binary(S[:, 0], clip=1e-7),
    "the wrong axis": lambda S: -mg.log(mg.softmax(S, axis=0)[ROWS, y]).mean(),
    "targets that do not sum to 1": lambda S: -((2 * Y) * mg.log(mg.softmax(S))).sum(),
    "a squared error": lambda S: mg.log(((mg.softmax(S) - Y) ** 2).sum()),
    "a factor that happens to be 1": lambda S: (mg.Tensor(1) * mg.log(mg.softmax(S)[ROWS, y])).sum(),
}


def graph(loss, seed):
    X, W = np.random.default_rng(0).normal(size=(4, 2)), mg.Tensor(np.random.default_rng(seed).normal(size=(2, 3)))
    with mg.naming():
        S = X @ W
        L = loss(S)
    return L, W


@pytest.mark.parametrize("loss, ending", TRUE.values(), ids=TRUE)
def test_it_ends_in_output_minus_target(read_back, loss, ending):
    recorded, fresh = graph(loss, 1), graph(loss, 2)
    d = mg.explain(*recorded, digits=17, names=globals())
    assert any(f"= {ending} " in line and "output minus target" in line for line in str(d).splitlines()), d
    read_back(d, recorded, fresh, names=globals())


@pytest.mark.parametrize("loss", FALSE.values(), ids=FALSE)
def test_a_loss_that_only_looks_like_it_does_not(loss):
    assert "output minus target" not in str(mg.explain(*graph(loss, 1), names=globals()))


def test_scalar_logistic_regression_with_a_sigmoid_of_ones_own():
    w, x, y = map(mg.Tensor, (0.5, 1.5, 1))
    z = w * x
    p = 1 / (1 + mg.exp(-z))
    L = -(y * mg.log(p) + (1 - y) * mg.log(1 - p))
    assert "= p − y    output minus target" in str(mg.explain(L, w, names=locals()))
