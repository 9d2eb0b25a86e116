import contextlib
import io

import numpy as np
import pytest

import minigrad as mg
from minigrad.check.comparison import diagnose_entry

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 3))
IDS = np.array([2, 0, 2, 2, 1])


def complaint(*args, **options):
    with pytest.raises(mg.GradientError) as caught:
        mg.compare_gradient(*args, **options)
    return str(caught.value)


def mistakes(*args, **options):
    return [line for line in complaint(*args, **options).splitlines() if line.startswith("Likely mistake")]


@pytest.fixture
def regression():
    W = mg.Tensor(np.random.default_rng(1).normal(size=(3, 3)), name="W")
    L = (0.5 * ((X @ W - Y) ** 2).sum(axis=1)).mean()
    return L, W, X.T @ (X @ W.data - Y) / 5


class Network:
    """An RNN with an output at every step, and truncated backpropagation through time written out by hand."""

    def __init__(self):
        self.U = mg.Tensor(np.random.default_rng(2).normal(size=(3, 3)), name="U")
        self.states, self.L, h = [], 0, np.full(3, 0.1)
        for t, (x, y) in enumerate(zip(X, Y), start=1):
            with mg.group(f"step {t}"):
                h = mg.tanh(self.U @ h + x).named("h")
                self.L = self.L + 0.5 * ((h - y) ** 2).sum()
            self.states.append(h)

    def by_hand(self, lookback, skip=()):
        h, total = [np.full(3, 0.1)] + [state.data for state in self.states], np.zeros((3, 3))
        for t in range(1, 6):
            error = h[t] - Y[t - 1]
            for s in range(t, max(t - lookback, 1) - 1, -1):
                delta = error * (1 - h[s] ** 2)
                total += np.outer(delta, h[s - 1]) * (s not in skip)
                error = self.U.data.T @ delta
        return total


def test_a_right_gradient_passes_and_prints_error_and_tolerance(regression, capsys):
    L, W, right = regression
    result = mg.compare_gradient(L, W, right)
    assert result.error < result.tolerance
    assert "right: error" in (out := capsys.readouterr().out) and "tolerance 0.0001" in out
    assert W.grad is None


@pytest.mark.parametrize(
    "slip, expected",
    [
        (lambda g: -g, ["sign is flipped"]),
        (lambda g: 5 * g, ["a sum where the loss takes a mean over 5"]),
        (lambda g: g / 5, ["a mean over 5 where the loss takes a sum"]),
        (lambda g: 2 * g, ["a ½ that was left out"]),
        (lambda g: 1.001 * g, ["yours is 1.001 times"]),
        (lambda g: g.T, ["transposed"]),
        (lambda g: -10 * g.T, ["transposed", "sign is flipped", "a ½ that was left out with a sum where"]),
    ],
)
def test_the_usual_slips_alone_and_combined(regression, slip, expected):
    L, W, right = regression
    found = mistakes(L, W, slip(right))
    assert len(found) == 1 and all(words in found[0] for words in expected)


def test_an_unknown_slip_shows_where_it_differs_and_guesses_nothing(regression):
    L, W, right = regression
    right[1, 2] += 1
    text = complaint(L, W, right)
    assert "1 of the 3×3 entries" in text and "[1, 2]  yours" in text and "none of the usual mistakes" in text


@pytest.mark.parametrize("wrong", [np.zeros((3, 3)), np.full((3, 3), np.nan), np.full((3, 3), np.inf), 1.0, [1, 2]])
def test_nonsense_never_passes(regression, wrong):
    assert mistakes(*regression[:2], wrong) == []


def test_a_scalar_is_not_blamed_on_an_arbitrary_factor():
    x = mg.Tensor(3.0)
    assert mistakes(x**2, x, 7.3) == []
    assert "sign" in mistakes(x**2, x, -6)[0]


def test_wrong_shapes():
    W, b = mg.Tensor(np.ones((3, 2))), mg.Tensor([0.0, 0.0])
    L, G = ((X @ W + b) * Y[:, :2]).sum(), Y[:, :2]
    assert "transposed" in mistakes(L, W, G.T @ X)[0]
    assert "sum over axis 0" in mistakes(L, b, G)[0]
    assert "wrong shape" in mistakes(L, b, G.sum(axis=0)[:, None])[0]


def test_repeated_rows_overwritten():
    C = mg.Tensor(np.ones((4, 3)), name="C").named("C", labels={0: ["a", "b", "the", "d"]})
    mine = np.zeros((4, 3))
    mine[IDS] += Y
    for L in ((C[IDS] * Y).sum(), sum((C[i] * y).sum() for i, y in zip(IDS, Y))):
        text = complaint(L, C, mine)
        assert "repeated rows were overwritten" in text and "[‘the’, " in text
        assert mistakes(L, C, -mine) == []  # one mistake is named, or none


@pytest.mark.parametrize("lookback", range(6))
def test_lookback_is_the_gradient_of_coursework(lookback):
    net = Network()
    mg.compare_gradient(net.L, net.U, net.by_hand(lookback), lookback=lookback, through=net.states)
    other = 1 if lookback != 1 else 0
    found = mistakes(net.L, net.U, net.by_hand(other), lookback=lookback, through=net.states)
    assert f"lookback={other}" in found[0]


def test_a_full_gradient_where_lookback_was_asked():
    net = Network()
    assert "full gradient" in mistakes(net.L, net.U, net.by_hand(9), lookback=1, through=net.states)[0]


def test_missing_time_steps():
    net = Network()
    assert "missing (step 2)" in mistakes(net.L, net.U, net.by_hand(9, skip=[2]))[0]
    assert "missing (step 3; step 1)" in mistakes(net.L, net.U, net.by_hand(9, skip=[1, 3]))[0]
    assert "only one of the 5 uses" in mistakes(net.L, net.U, net.by_hand(9, skip=[1, 2, 3, 4]))[0]
    assert "from one time step to the one before" in mistakes(net.L, net.U, net.by_hand(0))[0]
    assert mistakes(net.L, net.U, -net.by_hand(9, skip=[2]).T / 5) == []


def test_a_missing_time_step_under_lookback():
    net = Network()
    found = mistakes(net.L, net.U, net.by_hand(1, skip=[2]), lookback=1, through=net.states)
    assert "missing (step 2)" in found[0]


def test_a_plain_numpy_function_is_checked_by_finite_differences(regression):
    _, W, right = regression
    W = W.data.copy()

    def loss(W):
        return float(np.mean([0.5 * np.sum((x @ W - y) ** 2) for x, y in zip(X, Y)]))

    before = W.copy()
    mg.compare_gradient(loss, W, right)
    mg.compare_gradient(loss, W.astype(np.float32), right.astype(np.float32))
    assert "mean over 5" in mistakes(loss, W, 5 * right)[0]
    assert (before == W).all()


def test_a_plain_function_passes_where_its_gradient_is_zero():
    mg.compare_gradient(lambda w: 100 + np.sum(np.exp(w - 1) - w), np.ones(3), np.zeros(3))
    assert complaint(lambda w: 100 + np.sum(np.exp(w - 1) - w), np.ones(3), np.full(3, 1e-3))


def test_misuse_gets_advice(regression):
    L, W, right = regression
    with pytest.raises(mg.GradientError, match="`return` missing"):
        mg.compare_gradient(L, W, None)
    with pytest.raises(ValueError, match="needs through="):
        mg.compare_gradient(L, W, right, lookback=1)
    with pytest.raises(ValueError, match="hidden states that this loss"):
        mg.compare_gradient(L, W, right, lookback=1, through=Network().states)
    with pytest.raises(ValueError, match="needs a graph"):
        mg.compare_gradient(np.sum, W.data, right, lookback=1)


def test_a_plain_function_may_write_into_its_argument_and_must_return_one_number():
    x = np.array([1, 2], np.float32)
    mg.compare_gradient(lambda x: np.square(x, out=x).sum(), x, [2, 4])
    assert x.tolist() == [1, 2]
    with pytest.raises(ValueError, match="one number"):
        mg.compare_gradient(np.sin, x, x)


def test_a_plain_function_with_kinks_or_a_large_offset():
    mg.compare_gradient(lambda x: np.abs(x).sum(), np.array([0.0, 2]), [1, 1])
    assert complaint(lambda x: np.abs(x).sum(), np.array([0.0, 2]), [2, 1])
    assert "is wrong" in complaint(lambda x: 1e9 + np.sin(x), 1.0, np.cos(1) / 2)
    assert "could not tell" in complaint(lambda x: 1e18 + np.sin(x), 1.0, 0)


def test_the_maximum_inside_a_softmax_leads_to_no_invented_diagnosis():
    s = mg.Tensor([[0.3, 1.7, -0.2], [0.9, -1.1, 0.4]])
    e = mg.exp(s - (peak := s.max(axis=1, keepdims=True)))
    L = -mg.log((e / e.sum(axis=1, keepdims=True))[[0, 1], [0, 2]]).mean()
    for wrong in [*RNG.normal(size=(20, 2, 3)), s.data == peak.data * 1.0, np.eye(3)[[1, 0]] * [[1], [0]]]:
        assert "none of the usual mistakes" in complaint(L, s, wrong * 1.0)
    assert "it is 0" in str(mg.compare_gradient(L, peak, np.zeros((2, 1))))
    assert mistakes(L, peak, np.ones((2, 1))) == []


def test_a_small_gradient_is_held_to_its_own_size():
    x = mg.Tensor(1.0)
    for loss in (1e-18 * mg.exp(x), lambda x: 1e-18 * np.exp(x)):
        mg.compare_gradient(loss, x, 1e-18 * np.e)
        assert "sign is flipped" in complaint(loss, x, -1e-18 * np.e)
    W, scale = mg.Tensor(X[:2]), np.array([[1e9], [1e-9]])
    for row in (0, -1, 1.01):
        assert "small entries" in complaint((W * scale).sum(), W, np.ones((2, 3)) * scale * [[1], [row]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gradient_that_is_only_rounding_passes(dtype):
    b, z = mg.Tensor(Y[0], dtype=dtype), mg.Tensor([14, 0, 1], dtype=dtype)
    mg.compare_gradient((((X + b) - (X + b).mean(axis=0)) * Y).sum(), b, (Y - Y.mean(0)).astype(dtype).sum(0))
    mg.compare_gradient(mg.cross_entropy(z, 0), z, np.exp(z.data * 1.0) / np.exp(z.data * 1.0).sum() - [1, 0, 0])
    mg.compare_gradient(mg.tanh(z).sum(), z, 1 / np.cosh(z.data) ** 2)


def test_a_right_gradient_that_is_not_finite_passes_nothing():
    x = mg.Tensor(0.0)
    assert "could not tell" in complaint(mg.sqrt(x), x, np.inf)


@pytest.fixture
def neuron():
    w1, w2 = mg.Tensor(0.5), mg.Tensor(-0.3)
    b = w1 * 1.5
    h = mg.tanh(b)
    a = w2 * h
    o = mg.tanh(a)
    L = 0.5 * (1 - o) ** 2
    return locals()


def test_rounded_answers(neuron):
    L, w1 = neuron["L"], neuron["w1"]
    assert "right to 3 digits" in str(mg.compare_gradient(L, w1, 0.308, digits=3))
    assert "rounding only: with digits=3" in (text := complaint(L, w1, 0.308)) and "wrong" not in text
    assert "is wrong" in complaint(L, w1, 0.307, digits=3) and complaint(L, w1, 0.308, digits=4)
    assert "by chance, but perhaps the sign is flipped" in complaint(L, w1, -0.308, digits=3)
    assert complaint(1e-5 * L, w1, 0, digits=3)


def test_digits_are_significant_or_decimal_and_replace_the_tolerance():
    w = mg.Tensor([1.0, 2.0])
    for mine in (0.002, 0.0024):
        mg.compare_gradient(0.0012 * w[0] ** 2, w, [mine, 0], digits=3)
    for mine in (0, 0.003, 0.0021):
        text = complaint(0.0012 * w[0] ** 2, w, [mine, 0], digits=3)
        assert "wrong to 3 digits" in text and "tolerance" not in text
    assert "wrong to 6 digits" in complaint(w.sum() / 3, w, [0.333333, 0.333343], digits=6)


@pytest.mark.parametrize("options", [{}, {"digits": 3}])
def test_a_tiny_entry_with_the_wrong_sign_is_not_taken_for_a_rounded_zero(options):
    w = mg.Tensor([1.0, 2.0])
    L = 1e-12 * w[0] ** 2 + w[1] ** 2
    mg.compare_gradient(L, w, [2e-12, 4], **options)
    assert "[0]  yours −2" in complaint(L, w, [-2e-12, 4], **options)
    hidden = mg.compare_gradient(lambda w: 1e-20 * w[0] ** 2 + w[1] ** 2, w, [-2e-20, 4], **options)
    assert "Could not tell 1 of the entries" in str(hidden)


def test_random_single_numbers_get_no_diagnosis(neuron):
    assert not any(mistakes(neuron["L"], neuron["w1"], x) for x in np.random.default_rng(0).normal(size=30))


def test_one_typed_entry(neuron):
    assert "tanh is forgotten" in diagnose_entry(neuron["L"], neuron["w1"], None, 0.516, neuron)
    assert diagnose_entry(neuron["L"], neuron["w1"], None, 0.308) is None
    assert diagnose_entry(neuron["L"], neuron["w1"], None, 77) is None


def worked(n, slope_of_h, sign=1):
    do = n["o"].data - 1
    da = do * (1 - n["o"].data ** 2)
    db = (dh := da * n["w2"].data) * slope_of_h
    return {"w1": db * 1.5, n["o"]: do, "b": db, "w2": sign * da * n["h"].data, "h": dh, "a": da}


def first_wrong(*args, **options):
    with pytest.raises(mg.GradientError) as caught, contextlib.redirect_stdout(io.StringIO()) as rows:
        mg.compare_gradients(*args, **options)
    return caught.value.first, rows.getvalue() + str(caught.value)


def test_several_right_gradients_get_a_row_each(neuron, capsys):
    mine = worked(neuron, 1 - neuron["h"].data ** 2)
    mg.compare_gradients(neuron["L"], mine, names=neuron)
    assert capsys.readouterr().out.count("  right") == 6
    mg.compare_gradients(neuron["L"], {key: float(f"{g:.3g}") for key, g in mine.items()}, names=neuron, digits=3)


@pytest.mark.parametrize("digits", [None, 3])
def test_the_first_wrong_line_is_told_from_those_that_inherit(neuron, digits):
    mine = {key: float(f"{g:.{digits or 17}g}") for key, g in worked(neuron, 1).items()}
    first, text = first_wrong(neuron["L"], mine, names=neuron, digits=digits)
    assert first is neuron["b"] and "∂L/∂b   wrong\n∂L/∂w1  wrong, but only through" in text
    assert "h = tanh(b)" in text and "(1 − h²)" in text and "derivative of tanh is forgotten" in text


def test_two_lines_may_be_wrong_by_themselves(neuron):
    first, text = first_wrong(neuron["L"], worked(neuron, 1, sign=-1), names=neuron)
    assert first is neuron["w2"] and text.count("wrong\n") == 2 and text.count("inherits") == 1
    assert "Also wrong in itself: b\n  Only inheriting an error: w1" in text


def test_graded_work_is_told_where_and_no_more(neuron):
    first, text = first_wrong(neuron["L"], worked(neuron, 1), names=neuron, reveal=False)
    assert first is neuron["b"] and "h = tanh(b)" in text
    assert not any(secret in text for secret in ("0.", "h²", "mistake"))
    assert complaint(neuron["L"], neuron["w1"], -0.3077, reveal=False) == "Your gradient is wrong."


def test_keys_that_mean_nothing_are_refused(neuron):
    L = neuron["L"]
    for mine, error, words in [
        ({}, ValueError, "some gradients"),
        ({"z": 1}, ValueError, "no tensor called 'z'"),
        ({"h": 1, neuron["h"]: 1}, ValueError, "one tensor"),
        ({"h": "three"}, TypeError, "gradient of h"),
        ({mg.Tensor(1.0): 1}, mg.GraphError, "does not depend"),
    ]:
        with pytest.raises(error, match=words):
            mg.compare_gradients(L, mine, names=neuron)


def test_lines_of_arrays_with_wrong_shapes_and_the_callers_names():
    W, b = mg.Tensor(Y[:3]), mg.Tensor(X[0])
    z = X @ W + b
    p = 1 / (1 + mg.exp(-z))
    L = -mg.log(mg.where(Y > 0, p, 1 - p)).sum()
    dz = p.data
    first, text = first_wrong(L, {W: X.T @ dz, b: dz, z: dz})
    assert first is z and "target is not subtracted" in text
    assert "∂L/∂W  wrong, but only" in text and "∂L/∂b  wrong: it has shape (5, 3)" in text


@pytest.mark.parametrize("relu", [mg.relu, lambda z: np.maximum(0, z), lambda z: z.clip(0, 9)])
@pytest.mark.parametrize("slope, is_right", [(0, True), (1, True), (-1, False), (2, False)])
def test_exactly_at_a_kink_the_slope_on_either_side_is_right(relu, slope, is_right):
    z = mg.Tensor([0.0, 3.0, -1.0])
    with contextlib.nullcontext() if is_right else pytest.raises(mg.GradientError):
        assert mg.compare_gradient((relu(z) * [2, 4, 5]).sum(), z, [2 * slope, 4, 0]).error == 0


def test_one_of_two_equal_entries_may_take_a_maximums_gradient_but_not_both():
    x = mg.Tensor([4.0, 1.0, 4.0])
    assert mg.compare_gradient(x.max(), x, [1, 0, 0]).error == 0
    assert "wrong" in complaint(x.max(), x, [1, 0, 1])


def test_a_lost_path_is_preferred_to_a_doubled_one_that_gives_the_same_numbers():
    X, R = np.random.default_rng(0).normal(size=(2, 8, 3))
    b = mg.Tensor(np.zeros(3))
    with mg.naming():
        z = X + b
        mu = z.mean(0)
        L = ((z - mu) * R).sum()
    (found,) = mistakes(L, b, R.sum(0))
    assert "mu" in found and "is missing" in found


def test_rounding_may_be_carried_from_line_to_line():
    a = mg.Tensor(1.0)
    b = a * 3
    L = b * 1.234
    assert "All 2 are right" in str(mg.compare_gradients(L, {b: 1.23, a: 3.69}, digits=3))
    assert first_wrong(L, {b: 1.23, a: 3.67}, digits=3)[0] is a
