"""The length of a derivation follows the model and not the data; and truncation in time."""

import contextlib

import numpy as np
import pytest

import minigrad as mg
from minigrad.show.derivation import Chain, repeats


def moons(points, width):
    """micrograd's demo: a network of scalars with a hinge loss and L2."""
    rng, sizes = np.random.default_rng(0), [(2, width), (width, width), (width, 1)]
    layers = [[[mg.Tensor(w) for w in rng.uniform(-1, 1, n + 1)] for _ in range(m)] for n, m in sizes]

    def score(x):
        for layer in layers:
            x = [sum((wi * xi for wi, xi in zip(w, x)), b) for *w, b in layer]
            x = [z.relu() for z in x] if len(x) > 1 else x
        return x[0]

    losses = [
        (1 + -rng.choice([-1, 1]) * score(list(map(mg.Tensor, rng.normal(size=2))))).relu() for _ in range(points)
    ]
    weights = [w for layer in layers for neuron in layer for w in neuron]
    return sum(losses) * (1 / points) + 1e-4 * sum(w * w for w in weights), weights


def rnn(steps, seed=0, shape=(2, 2), every_output=True):
    W, states = mg.Tensor(np.random.default_rng(seed).normal(size=shape), name="W"), []
    h = mg.Tensor(np.ones(shape[:1]), name="h0", requires_grad=False)
    for t in range(1, steps + 1):
        with mg.group(f"step {t}"):
            z = ((W @ h if shape else W * h) + np.cos(t)).named(f"z{t}")
            states.append(h := mg.tanh(z).named(f"h{t}"))
    return sum((h**2).sum() for h in (states if every_output else states[-1:])), W, states


def length(explanation):
    return len(str(explanation).splitlines())


def test_the_moons_demo_takes_under_a_hundred_lines():
    L, weights = moons(100, 16)
    d = mg.explain(L, weights[0])
    assert length(d) < 100 and "97 smaller terms" in str(d)
    assert len(d.terms) == 102 and sum(term.value for term in d.terms) == pytest.approx(d.value)


@pytest.mark.parametrize("naming", [contextlib.nullcontext, mg.naming])
def test_every_layer_of_it_is_short_and_the_picture_has_few_kinds_of_box(naming):
    with naming():
        L, weights = moons(12, 10)
    assert all(length(mg.explain(L, weights[i])) < 100 for i in (2, 40, -2))
    chain = Chain(L)
    classes = repeats(chain)
    assert len(classes) < 25 and sorted(x.born for alike in classes for x in alike) == [x.born for x in chain.variables]


@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_more_time_steps_add_no_lines_unless_you_ask(shape):
    short, long = (mg.explain(*rnn(steps, shape=shape)[:2]) for steps in (15, 150))
    assert length(long) <= length(short) + 10 and len(long.terms) == 150
    everything = str(mg.explain(*rnn(15, shape=shape)[:2], full=True))
    assert all(f"∂L/∂z{t} = " in everything for t in range(1, 16)) and "smaller" not in everything


def test_what_is_shown_of_many_steps_is_true_and_holds_the_largest_terms(read_back):
    recorded, fresh = rnn(12)[:2], rnn(12, seed=1)[:2]
    d = mg.explain(*recorded, digits=17)
    read_back(d, recorded, fresh, media=["text"])
    largest = max(d.terms, key=lambda term: np.linalg.norm(term.value))
    assert f"norm {np.linalg.norm(largest.value):.4g} ({largest.label})" in str(mg.explain(*recorded)).replace(
        "\n", " "
    )


def test_two_kinds_of_many_terms_are_told_apart_and_no_number_is_said_twice():
    w = mg.Tensor(1.0, name="w")
    text = str(mg.explain(sum(mg.relu(w * i) + mg.sin(w) for i in range(1, 11)), w))
    assert "7 smaller terms like that in L, use 19\n" in text and "7 smaller terms like that in L, use 2\n" in text
    assert "+ 10        (in L, use 19)\n" in text


def test_work_grows_as_the_graph_does():
    def calls(n):
        w, count = mg.Tensor(1.0), [0]

        def rule(g, out, *parts, position):
            count[0] += 1
            return g[position]

        stack = mg.Op("stack", lambda *parts: np.stack(parts), rule, variadic=True)
        assert length(mg.explain(stack(*(w * i for i in range(n))).sum(), w)) < 20
        return count[0] - n  # beyond the one backward pass

    assert calls(1000) == calls(400)


def truncated_by_hand(W, steps, lookback, every_output):
    """Each output's loss, computed from a detached state that lies `lookback` steps before its own."""
    W.grad, h, before = None, np.ones(W.shape[:1]), []
    step = lambda W, h, t: np.tanh((W @ h if W.shape else W * h) + np.cos(t))  # noqa: E731
    for t in range(1, steps + 1):
        before.append(h)
        h = step(W.data, h, t)
    for last in range(1, steps + 1) if every_output else [steps]:
        first = max(1, last - lookback)
        h = before[first - 1]
        for t in range(first, last + 1):
            h = step(W, h, t)
        (h**2).sum().backward()
    return W.grad


@pytest.mark.parametrize("every_output", [False, True])
@pytest.mark.parametrize("shape", [(), (2, 2)])
@pytest.mark.parametrize("lookback", [0, 1, 2, 9])
def test_truncated_backpropagation_through_time(lookback, shape, every_output):
    L, W, states = rnn(4, shape=shape, every_output=every_output)
    d = mg.explain(L, W, lookback=lookback, through=states)
    np.testing.assert_allclose(d.value, truncated_by_hand(W, 4, lookback, every_output))
    np.testing.assert_allclose(sum(term.value for term in d.terms), d.value)
    assert len(d.terms) == (4 if every_output else min(4, lookback + 1))
    assert f"at most {lookback} step" in str(d)
    is_cut = every_output and lookback in (1, 2)
    assert ("goes no further" in str(mg.explain(L, W, lookback=lookback, through=states, full=True))) == is_cut
    assert (f"for τ − {lookback} ≤ t < τ" in str(d)) == is_cut
    namespace, other = {}, mg.Tensor(W.data + 0.3)
    exec(d.code, namespace)
    expected = truncated_by_hand(other, 4, lookback, every_output)
    np.testing.assert_allclose(namespace["gradient"](**d.arguments | {"W": other.data}), expected)


def test_what_truncation_never_reaches_has_the_gradient_zero():
    L, _, states = rnn(4, every_output=False)
    d = mg.explain(L, states[0], lookback=1, through=states)
    assert d.value.tolist() == [0, 0] and str(d).startswith("∂L/∂h1 = 0") and not d.terms


def test_truncation_needs_both_its_settings():
    L, W, states = rnn(2)
    for settings in ({"lookback": 1}, {"through": states}, {"lookback": -1, "through": states}):
        with pytest.raises(ValueError, match=r"needs through=|goes with lookback="):
            mg.explain(L, W, **settings)
    with pytest.raises(ValueError, match="states that this loss was computed from"):
        mg.explain(L, W, lookback=1, through=rnn(2)[2])
    with pytest.raises(TypeError, match="not one tensor"):
        mg.explain(L, W, lookback=1, through=states[0])
