import numpy as np
import pytest
from hypothesis import strategies as st

import minigrad as mg
from minigrad.testing import arrays, check_backward

RNG = np.random.default_rng(0)
GIVEN = RNG.normal(size=(5, 4)), RNG.normal(size=(4, 3)), RNG.normal(size=3)
SIDE = st.integers(1, 3)
DRAWN = st.tuples(SIDE, SIDE, SIDE).flatmap(lambda n: st.tuples(arrays(n[:2]), arrays(n[1:]), arrays(n[2])))


def affine_relu(x, w, b):
    z = x @ w + b
    return np.maximum(z, 0), (x, w, z)


def backward(dout, cache, spoil=lambda dx, dw, db, dz: (dx, dw, db)):
    x, w, z = cache
    dz = dout * (z > 0)
    return spoil(dz @ w.T, x.T @ dz, dz.sum(0), dz)


@pytest.mark.parametrize("inputs", [GIVEN, list(GIVEN), DRAWN, (arrays((2, 4)), *GIVEN[1:])], ids=range(4))
def test_a_right_layer_passes(inputs):
    assert check_backward(affine_relu, backward, inputs, examples=20).comparisons


WRONG = {
    r"shape \(1, 1\) for inputs\[2\].*sum missing": lambda dx, dw, db, dz: (dx, dw, dz),
    r"shape \(1, 1, 1\) for inputs\[1\]": lambda dx, dw, db, dz: (dx, dw[None], db),
    r"by inputs\[2\].*ratio is 0.5": lambda dx, dw, db, dz: (dx, dw, dz.mean(0)),
    r"by inputs\[0\].*sign flipped": lambda dx, dw, db, dz: (-dx, dw, db),
    "2 gradient.s. for 3": lambda dx, dw, db, dz: (dx, dw),
    "None for inputs": lambda dx, dw, db, dz: (dx, None, db),
    "raised ValueError": lambda dx, dw, db, dz: (dx, dw, db @ np.ones(7)),
}


@pytest.mark.parametrize(("words", "spoil"), WRONG.items(), ids=range(len(WRONG)))
def test_a_wrong_layer_fails_on_a_small_input(words, spoil):
    with pytest.raises(mg.GradientError, match=rf"{words}(.|\n)*inputs\[2\] = array\(\[[^,]*\]\)"):
        check_backward(affine_relu, lambda dout, cache: backward(dout, cache, spoil), GIVEN)


def test_a_drawn_failure_is_shrunk():
    with pytest.raises(mg.GradientError, match=r"inputs\[0\] = array\(-?0\.\d*\)"):
        check_backward(lambda x: (np.abs(x), None), lambda dout, cache: dout, arrays())


@pytest.mark.parametrize(
    ("forward", "backward", "words"),
    [
        (lambda x: (np.multiply(x, 2, out=x), None), lambda dout, _: 2 * dout, r"forward writes into inputs\[0\]"),
        (lambda x: (2 * x, None), lambda dout, _: np.multiply(dout, 2, out=dout), "writes into dout"),
        (lambda x: (x**2, {"x": x}), lambda dout, c: np.multiply(c["x"], 2 * dout, out=c["x"]), "into the cache"),
    ],
)
def test_arguments_must_be_left_as_they_were(forward, backward, words):
    x = GIVEN[2].copy()
    with pytest.raises(mg.GradientError, match=words):
        check_backward(forward, backward, x)
    assert (x == GIVEN[2]).all()


def test_several_outputs_targets_and_settings():
    def forward(x, rows, settings):
        settings["calls"] = 1
        return x[rows], x.sum() * settings["scale"], rows

    def backward(dpicked, dtotal, rows, scale=2):
        return np.bincount(rows, dpicked, 3) + scale * dtotal

    inputs = GIVEN[2], np.array([0, 0, 2]), {"scale": 2}
    check_backward(forward, backward, inputs)
    check_backward(lambda *xs: (forward(*xs)[:2], xs[1]), lambda d, rows: (backward(*d, rows), None, None), inputs)
    with pytest.raises(mg.GradientError, match="is wrong"):
        check_backward(forward, lambda *args: backward(*args, scale=0), inputs)


def test_an_output_may_be_any_array_like_such_as_jaxs():
    check_backward(lambda x: (memoryview(x**2), x), lambda dout, x: 2 * x * dout, GIVEN[2])
    check_backward(lambda x: ({"y": x**2}, x), lambda dout, x: 2 * x * dout["y"], GIVEN[2])


def test_nothing_compared_is_no_pass():
    with pytest.raises(mg.GradientError, match="could not tell"):
        check_backward(lambda x: (x + 1e18, None), lambda dout, _: -dout, GIVEN[2])
    with pytest.raises(TypeError, match="no input is floating"):
        check_backward(lambda x: (x, None), lambda dout, _: dout, np.arange(3))
    with pytest.raises(TypeError, match=r"must return \(out, cache\)"):
        check_backward(np.tanh, lambda dout, _: dout, GIVEN[2])


@pytest.mark.parametrize("scale", [1, 1e-18])
def test_a_kink_excuses_no_error_elsewhere(scale):
    def forward(x):
        return scale * np.maximum(x, 0), x

    check_backward(forward, lambda dout, x: scale * dout * (x > 0), [0.0, 1.0, -1.0])
    with pytest.raises(mg.GradientError, match="is wrong"):
        check_backward(forward, lambda dout, x: scale * dout * (x > 0) * (1 + (x > 0.5) / 1000), [0.0, 1.0, -1.0])


def test_weights_in_a_dict_are_checked_or_named_as_unchecked():
    def check(backward):
        inputs = GIVEN[0], {"W": GIVEN[1], "mode": "train"}
        return check_backward(lambda x, p: (x @ p["W"], (x, p["W"])), lambda d, cache: backward(d, *cache), inputs)

    whole = check(lambda d, x, W: (d @ W.T, {"W": x.T @ d}))
    assert (whole.comparisons, whole.notes) == (32, [])
    assert "no gradient for it: inputs[1]['W']" in str(check(lambda d, x, W: d @ W.T))
    with pytest.raises(mg.GradientError, match=r"by inputs\[1\]\['W'\].*sign flipped"):
        check(lambda d, x, W: (d @ W.T, {"W": -x.T @ d}))


def test_a_backward_that_ignores_dout_is_told_so():
    with pytest.raises(mg.GradientError, match="does not use dout"):
        check_backward(lambda x: ((x**2).sum(), x), lambda dout, x: 2 * x, np.array([-1.0]))


@pytest.mark.parametrize(("factor", "verdict"), [(2, "The gradients are right"), (3, "the gradient is wrong")])
def test_a_complaint_does_not_hide_the_verdict(factor, verdict):
    with pytest.raises(mg.GradientError, match="writes into dout") as caught:
        check_backward(lambda x: (2 * x, None), lambda dout, _: np.multiply(dout, factor, out=dout), GIVEN[2])
    assert verdict in str(caught.value)


def affine_tanh(x, w, b):
    z = x @ w + b
    h = np.tanh(z)
    return h, (x, w, z, h)


def at_the_input(dout, cache):
    x, w, z, _ = cache
    dz = dout * (1 - z**2)
    return dz @ w.T, x.T @ dz, dz.sum(0)


@pytest.mark.parametrize("inputs", [GIVEN, (arrays((5, 4)), *GIVEN[1:])], ids=["given", "drawn"])
def test_the_line_and_the_mistake_are_named(inputs):
    with pytest.raises(mg.GradientError, match="tanh is taken at its input") as caught:
        check_backward(affine_tanh, at_the_input, inputs, examples=5)
    assert caught.value.source == "dz = dout * (1 - z**2)" and caught.value.verdicts["w"] == "inherited"


def test_a_backward_that_cannot_be_recorded_still_has_its_mistake_named():
    def backward(dout, x):
        return np.frompyfunc(lambda g: g, 1, 1)(dout).astype(float)

    with pytest.raises(mg.GradientError, match="derivative of tanh is forgotten"):
        check_backward(lambda x: (np.tanh(x), x), backward, GIVEN[0])
