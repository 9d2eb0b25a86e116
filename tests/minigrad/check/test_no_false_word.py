"""Right answers pass in any convention, wrong ones never do, and what is said about them is true."""

import numpy as np
import pytest

import minigrad as mg

RNG = np.random.default_rng(3)
X, T = RNG.normal(size=(6, 3)), RNG.normal(size=(6, 4))


def tensors(**shapes):
    rng = np.random.default_rng(5)
    return [mg.Tensor(rng.normal(size=shape) * 0.7, name=name) for name, shape in shapes.items()]


def failed(check, *args, **options):
    with pytest.raises(mg.GradientError) as caught:
        check(*args, **options)
    return caught.value


def mistake(*args, **options):
    error = failed(mg.compare_gradient, *args, **options)
    assert str(error).count("Likely mistake") == 1
    return error.mistake


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def test_a_function_that_ignores_its_argument():
    A = X.copy()
    mg.compare_gradient(lambda _: np.sum(A**2), A, 2 * A)
    assert "wrong" in str(failed(mg.compare_gradient, lambda _: np.sum(A**2), A, np.zeros_like(A)))
    for x in (A.copy(), A.astype(np.float32), mg.Tensor(A)):
        assert "ignores its argument" in str(failed(mg.compare_gradient, lambda _: np.sum(A**2), x, np.zeros_like(A)))
    assert "as well as its argument" in str(failed(mg.compare_gradient, lambda B: np.sum(A * B), A, A))
    assert np.array_equal(A, X)


@pytest.mark.parametrize("penalty", [lambda W: (W * W).sum(), lambda W: (W**2).sum(), lambda W: np.square(W).sum()])
def test_a_penalty_that_is_left_out(penalty):
    (W,) = tensors(W=(3, 4))
    z = (X @ W).named("z")
    L, dz = 0.5 * ((z - T) ** 2).sum() + 0.05 * penalty(W), z.data - T
    assert "penalty's term is missing" in mistake(L, W, X.T @ dz)
    assert "penalty's term is missing" in failed(mg.compare_gradients, L, {z: dz, W: X.T @ dz}).mistake


@pytest.mark.parametrize("x", [X[0], 1.7, 3.0])
def test_an_exponent_that_is_not_lowered(x):
    x = mg.Tensor(x, name="x")
    error = failed(mg.compare_gradient, (x**3).sum(), x, 3 * x.data**3)
    assert "exponent of x was not lowered" in str(error) and "itself" not in str(error) and "mean" not in str(error)


@pytest.mark.parametrize("handed_in", range(1, 32))
def test_one_mistake_is_never_two_whichever_lines_are_handed_in(handed_in):
    W1, b1, W2 = tensors(W1=(3, 4), b1=4, W2=(4, 4))
    h = mg.tanh(z := X @ W1 + b1)
    L = 0.5 * (((out := h @ W2) - T) ** 2).sum()
    dh = (dout := out.data - T) @ W2.data  # the transpose is missing
    dz = dh * (1 - h.data**2)
    lines = [(W1, X.T @ dz), (b1, dz.sum(0)), (z, dz), (h, dh), (W2, h.data.T @ dout)]
    mine = {out: dout} | {x: g for i, (x, g) in enumerate(lines) if handed_in >> i & 1}
    if handed_in != 16:
        assert list(failed(mg.compare_gradients, L, mine).verdicts.values()).count("wrong") == 1


def test_a_convention_is_named_and_must_be_kept_throughout():
    W1, W2 = tensors(W1=(3, 4), W2=(4, 4))
    h = (X @ W1).named("h")
    L = 0.5 * (((z := (h @ W2).named("z")) - T) ** 2).sum() / 6
    dh = (dz := z.data - T) @ W2.data.T
    late = {z: dz, h: dh, W2: h.data.T @ dz / 6, W1: X.T @ dh / 6}
    assert "1/6 of the mean is applied late" in str(mg.compare_gradients(L, late))
    assert "opposite sign" in str(mg.compare_gradients(L, late | {z: -dz / 6, h: -dh / 6}))
    assert "rows and columns" in str(mg.compare_gradients(L, late | {z: dz.T / 6, h: dh.T / 6}))
    for opposite in ({z: -dz / 6, W2: -late[W2]}, {z: -dz, W2: -late[W2]}, {W2: -late[W2]}):
        assert "the update adds them" in str(mg.compare_gradients(L, opposite, update_adds=True))
        assert "right" not in failed(mg.compare_gradients, L, opposite).verdicts.values()
    assert "update_adds=True" in str(failed(mg.compare_gradients, L, {z: -dz / 6, W2: -late[W2]}))
    assert failed(mg.compare_gradients, L, late, update_adds=True).verdicts["W2"] != "right"
    slip = z.data + T  # with the first line wrong, a late 1/6 is still no second mistake
    assert failed(mg.compare_gradients, L, {z: slip, W2: h.data.T @ slip / 6}).verdicts["W2"] == "inherited"
    verdicts = failed(mg.compare_gradients, L, late | {W1: X.T @ dh}).verdicts
    assert verdicts == {"z": "right", "h": "right", "W2": "right", "W1": "wrong"}
    for mine in (late | {h: dh / 6}, {z: dz, h: dh}, {z: dz, W2: 6 * late[W2]}, {W1: -late[W1], W2: -late[W2]}):
        failed(mg.compare_gradients, L, mine)


@pytest.mark.parametrize("seed", range(15))
def test_working_from_rounded_forward_values(seed):
    a, b, x, y = np.random.default_rng(seed).uniform(0.2, 1.5, 4).round(1) if seed else (0.7, 1.3, 1.5, 0.8)
    w1, w2 = mg.Tensor(a), mg.Tensor(b)
    L = 0.5 * (y - mg.tanh(w2 * mg.tanh(w1 * x))) ** 2
    o = round(np.tanh(b * (h := round(np.tanh(a * x), 3))), 3)
    slope = (o - y) * (1 - o**2) * b * x
    mg.compare_gradient(L, w1, float(f"{slope * (1 - h**2):.3g}"), digits=3)
    failed(mg.compare_gradient, L, w1, float(f"{slope * (1 - h**2) / 2:.3g}"), digits=3)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("options", [{}, {"digits": 3}, {"tolerance": 1e-3}])
def test_noise_where_the_gradient_is_zero(seed, options):
    rng = np.random.default_rng(seed)
    x, dout = rng.normal(size=(2, 2 + seed % 3, 2))
    z = x + (b := mg.Tensor(np.zeros(2)))
    L = ((z - z.mean(0)) / mg.sqrt(z.var(0) + 1e-5) * dout).sum()
    mg.compare_gradient(L, b, rng.normal(size=2) * 1e-17, **options)
    failed(mg.compare_gradient, L, b, [1e-5, 0], **options)


def test_a_blank_and_a_row():
    W, b = tensors(W=(3, 4), b=4)
    L = ((X @ W + b) * T).sum()
    assert "(1, 4)" in str(result := mg.compare_gradients(L, {"b": T.sum(0, keepdims=True)}))
    assert result.verdicts == {"b": "right"}
    for blank in (None, ...):
        assert failed(mg.compare_gradients, L, {W: blank, b: T.sum(0)}).verdicts == {"W": "missing", "b": "right"}
        assert failed(mg.compare_gradients, L, {W: blank}).verdicts == {"W": "missing"}


def through_time(slope, back):
    (U,), h, L = tensors(U=(3, 3)), [mg.Tensor(X[5], requires_grad=False)], 0
    for x in X[:4]:
        h.append(np.tanh(U @ h[-1] + x))
        L = L + 0.5 * (h[-1] ** 2).sum()
    dU, v = 0, [state.data for state in h]
    for t in range(1, 5):
        dh = v[t]
        for s in range(t, max(t - back, 1) - 1, -1):
            dU, dh = dU + np.outer(dz := dh * slope(v, s), v[s - 1]), U.data.T @ (dh * slope(v, s))
    return L, U, dU, h[1:], dz


def test_truncation_and_the_last_steps_slope():
    L, U, dU, states, _ = through_time(lambda h, t: 1 - h[t] ** 2, back=1)
    assert mg.compare_gradients(L, {U: dU}, lookback=1, through=states).verdicts == {"U": "right"}
    assert "lookback=1" in failed(mg.compare_gradients, L, {U: dU}, lookback=2, through=states).mistake
    assert "the last step" in mistake(*through_time(lambda h, t: 1 - h[-1] ** 2, back=9)[:3])


def test_a_gate_that_is_swapped_and_a_sign_inside_a_sigmoid():
    (W,) = tensors(W=(3, 4))
    z, c = sigmoid(X @ W).named("z"), mg.tanh(X @ W).named("c")
    L, u, g = (((1 - z) * T + z * c) * T).sum(), z.data, c.data
    assert "z and 1 − z are swapped" in mistake(L, W, X.T @ (T * (T - g) * u * (1 - u) + T * (1 - u) * (1 - g**2)))
    L = -np.log(sigmoid(-(X @ W))).sum()
    assert "sign inside the sigmoid" in mistake(L, W, X.T @ sigmoid(-X @ W.data))


def test_the_wrong_axis_and_a_means_rule_for_a_max():
    b, Z = tensors(b=4, Z=(4, 4))
    assert "wrong axis" in mistake(((Z + b) * T[:4]).sum(), b, T[:4].sum(1))
    assert "wrong axis" in mistake(((Z * Z).sum(0) * T[0]).sum(), Z, 2 * Z.data * T[0][:, None])
    assert "rule of a mean is used for a max" in mistake((Z.max(0) * T[0]).sum(), Z, np.tile(T[0] / 4, (4, 1)))


def test_a_flipped_kernel():
    image, K = tensors(image=(4, 4), K=(2, 2))
    places = list(np.ndindex(3, 3))
    L, dimage = sum((image[i : i + 2, j : j + 2] * K).sum() * X[i, j] for i, j in places), np.zeros((4, 4))
    for i, j in places:
        dimage[i : i + 2, j : j + 2] += X[i, j] * np.flip(K.data)
    assert "K is flipped" in mistake(L, image, dimage)
    assert "flipped, as a kernel" in mistake(
        L, K, np.flip(sum(image.data[i : i + 2, j : j + 2] * X[i, j] for i, j in places))
    )


def test_a_weight_that_is_updated_before_it_is_used():
    W1, W2 = tensors(W1=(3, 4), W2=(4, 4))
    L = ((h := mg.tanh(X @ W1)) @ W2 * T).sum()
    updated = W2.data - 0.1 * h.data.T @ T
    assert "W2 is updated before it is used" in mistake(L, W1, X.T @ (T @ updated.T * (1 - h.data**2)))


def test_a_check_changes_no_running_statistic_and_no_generator():
    norm, dropout = mg.nn.BatchNorm1d(3), mg.nn.Dropout(0.5, seed=0)
    state = dropout.rng.bit_generator.state
    mg.gradcheck(lambda x: norm(x), X + 8, params=norm.parameters())
    with pytest.raises(ValueError, match="two results"):
        mg.gradcheck(dropout, X)
    assert not norm.running_mean.data.any() and norm.weight.grad is None and dropout.rng.bit_generator.state == state


def test_a_function_that_seeds_numpy_leaves_its_generator_alone():
    norm = mg.nn.BatchNorm1d(3)

    def loss(x):
        np.random.seed(0)
        norm(X + 8)
        return np.sum(x * np.random.rand(3))

    np.random.seed(1)
    mg.gradcheck(loss, X[0])
    mg.compare_gradient(loss, X[0].copy(), np.random.RandomState(0).rand(3))
    assert np.random.rand() == np.random.RandomState(1).rand() and not norm.running_mean.data.any()
