"""Random programs that write into arrays and their views. A recorded gradient is that of the plain program."""

import random

import numpy as np
import pytest

from minigrad.capture import recording

# Each gives an array of shape (2, 2) from two others. Some are views, and some are copies.
READS = [
    *("{a}", "{a}.T", "{a}[::-1]", "{a}[:, ::-1]", "{a}.reshape(4).reshape(2, 2)", "{a}[[1, 0]]", "{a}[None][0]"),
    *("{a} * 1", "tanh({a})", "{a} @ tanh({b})", "{a} - {b}[0]", "zeros_like({a})", "zeros_like({a}) + 0.3"),
]
WRITES = [
    *("{a} += {b} * 1", "{a} *= tanh({b})", "{a}[0] = {b}[1] * 1", "{a}[1][0] = {b}[0, 1]", "{a}[:, 1] -= {b}[0, 0]"),
    *("{a}[0, 0] = 0.5", "{a}[{b} > 0.1] = 0.2", "{a}[[0, 1], [1, 1]] += tanh({b}[0])", "{a}.T[0] *= 0.5"),
    *("{a}[...] = tanh({b}[0])", "{a}[1, 1] += {b}.sum()", "{a} += 0.7"),
]


def program(seed, library):
    pick, names, lines = random.Random(seed).choice, ["W"], []
    for i in range(10):
        line = pick([f"v{i} = {pick(READS)}", pick(WRITES)])
        lines.append(line.format(a=pick(names), b=pick(names)))
        names += [f"v{i}"] * (line[0] == "v")
    total = " + ".join(f"{i + 1} * (tanh({name}) * C).sum()" for i, name in enumerate(names))
    variables = {"tanh": library.tanh, "zeros_like": library.zeros_like}
    exec("\n    ".join(["def f(W, C):", *lines, f"return {total}"]), variables)
    return variables["f"], lines


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_writes_and_views(name, package, monkeypatch):
    library = package(name)
    if name == "torch":  # it has no negative steps
        monkeypatch.setitem(globals(), "READS", [read.replace("::-1", ":") for read in READS])
    for seed in range(40):
        f, lines = program(seed, library)
        W, C = np.random.default_rng(seed).normal(size=(2, 2, 2))
        run = recording(f, library.asarray(W.copy()), library.asarray(C))
        run.result.backward()
        steps = 1e-6 * np.eye(4).reshape(4, 2, 2)
        ends = [[float(f(library.asarray(x), library.asarray(C))) for x in (W + step, W - step)] for step in steps]
        slopes = np.reshape([(up - down) / 2e-6 for up, down in ends], (2, 2))
        ours = run.leaves["W"].grad
        assert np.allclose(0 if ours is None else ours, slopes, atol=1e-5), lines
