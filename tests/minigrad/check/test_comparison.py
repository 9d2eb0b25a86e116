import numpy as np
import pytest

import minigrad as mg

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
    assert len(found) == len(expected) and all(words in line for words, line in zip(expected, found))


def test_an_unknown_slip_shows_where_it_differs_and_guesses_nothing(regression):
    L, W, right = regression
    right[1, 2] += 1
    text = complaint(L, W, right)
    assert "1 of the 3×3 entries" in text and "[1, 2]  yours" in text and "none of the usual slips" in text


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
        assert len(mistakes(L, C, -mine)) == 2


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
    assert len(mistakes(net.L, net.U, -net.by_hand(9, skip=[2]).T / 5)) == 4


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
    with pytest.raises(TypeError, match="`return` missing"):
        mg.compare_gradient(L, W, None)
    with pytest.raises(ValueError, match="needs through="):
        mg.compare_gradient(L, W, right, lookback=1)
    with pytest.raises(ValueError, match="hidden states that this loss"):
        mg.compare_gradient(L, W, right, lookback=1, through=Network().states)
    with pytest.raises(ValueError, match="needs a graph"):
        mg.compare_gradient(np.sum, W.data, right, lookback=1)
