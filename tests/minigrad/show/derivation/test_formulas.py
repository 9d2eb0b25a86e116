"""Each standard loss, in several spellings, ends in the book's formula; and that formula is true at other values."""

import inspect
import re
import subprocess

import numpy as np
import pytest

import minigrad as mg
from minigrad.show.formula import rewrites

N = 6
RNG = np.random.default_rng(0)
X, C, y, Y = (
    RNG.normal(size=(N, 4)),
    RNG.normal(size=(N, 4)),
    np.array([0, 2, 1, 2, 2, 0]),
    np.eye(3)[[0, 2, 1, 2, 2, 0]],
)
PRICES, LABELS, ROW, TARGET, TWICE, SEEN = X[:, 0] + 1, Y[:, 0], X[0], Y[1], 2 * Y[1], X[:5]


def ridge(w, lam, y=PRICES, X=X):
    return np.mean((X @ w - y) ** 2) + lam * np.sum(w**2)


def ridge_by_dot_products(w, lam, y=PRICES, X=X):
    r = X @ w - y
    return r @ r / N + lam * (w @ w)


def ridge_by_norms(w, lam, y=PRICES, X=X):
    return (1 / N) * np.linalg.norm(X @ w - y) ** 2 + lam * np.linalg.norm(w) ** 2


def logistic(w, y=LABELS, X=X):
    p = 1 / (1 + np.exp(-(X @ w)))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def logistic_with_two_names(w, y=LABELS, X=X):
    z = X @ w
    p = np.exp(z) / (1 + np.exp(z))
    q = 1 - p
    return -(y @ np.log(p) + (1 - y) @ np.log(q)) / len(y)


def logistic_on_logits(w, y=LABELS, X=X):
    z = X @ w
    return np.mean(np.log(1 + np.exp(z)) - y * z)


def one_example(W3, x=ROW, t=TARGET):
    y = mg.softmax(W3 @ x)
    return -np.sum(t * np.log(y))


def one_example_by_hand(W3, x=ROW):
    e = np.exp(W3 @ x)
    y = e / e.sum()
    return -np.log(y[2])


def batch(W, X=X, y=y):
    S = X @ W
    e = np.exp(S - S.max(axis=1, keepdims=True))
    P = e / e.sum(axis=1, keepdims=True)
    picked = P[range(N), y]
    return np.sum(-np.log(picked)) / N


def batch_by_logsumexp(W, X=X, y=y):
    S = X @ W
    return np.mean(np.log(np.exp(S).sum(axis=1)) - S[np.arange(N), y])


def batch_built_in(W, X=X, y=y):
    return mg.cross_entropy(X @ W, y)


def two_layers(W1, W2, X=X, Y=Y):
    H = np.tanh(X @ W1)
    P = mg.softmax(H @ W2)
    return -np.sum(Y * np.log(P)) / N


def two_layers_by_hand(W1, W2, X=X, Y=Y):
    Z = np.dot(X, W1)
    H = (np.exp(Z) - np.exp(-Z)) / (np.exp(Z) + np.exp(-Z))
    E = np.exp(np.dot(H, W2))
    P = E / np.sum(E, axis=1)[:, None]
    return np.mean(-np.sum(np.log(P) * Y, axis=1))


def negative_sampling(v, u, U):
    return -np.log(mg.sigmoid(u @ v)) - np.sum(np.log(mg.sigmoid(-U @ v)))


def negative_sampling_by_softplus(v, u, U):
    return np.log(1 + np.exp(-np.dot(u, v))) + np.log1p(np.exp(U @ v)).sum()


def quadratic(x, A):
    return x @ A @ x


def quadratic_by_entries(x, A):
    return np.sum(x * (A @ x))


def quadratic_by_einsum(x, A):
    return np.einsum("i,ij,j->", x, A, x)


def hinge(w, x, label):
    return np.maximum(0, 1 - label * (w @ x))


def hinge_by_relu(w, x, label):
    return mg.relu(1 - label * np.sum(w * x))


def hinge_by_clip(w, x, label):
    return np.clip(1 - label * np.dot(w, x), 0, None)


def layer_norm(H, C=C):
    mu = H.mean(axis=1, keepdims=True)
    sigma = np.sqrt(((H - mu) ** 2).mean(axis=1, keepdims=True) + 1e-5)
    xhat = (H - mu) / sigma
    return np.sum(np.tanh(xhat) * C)


def batch_norm(H, C=C):
    centred = H - H.sum(0) / N
    return np.sum(np.tanh(centred * (np.var(H, axis=0) + 1e-5) ** -0.5) * C)


def norm_layer(H, C=C):
    return np.sum(mg.nn.LayerNorm(4)(H) * C)


def attention(Q, K, V, C=SEEN):
    A = mg.softmax(Q @ K.T / np.sqrt(3))
    return np.sum((A @ V) * C)


def attention_by_hand(Q, K, V):
    S = np.einsum("qd,kd->qk", Q, K) * 3**-0.5
    E = np.exp(S - S.max(-1, keepdims=True))
    return np.sum(((E / E.sum(-1, keepdims=True)) @ V) ** 2)


SHAPES = {"w": 4, "lam": (), "W3": (3, 4), "W": (4, 3), "W1": (4, 5), "W2": (5, 3), "v": 4, "u": 4, "U": (5, 4)}
SHAPES |= {"x": 4, "A": (4, 4), "label": (), "H": (N, 4), "Q": (5, 3), "K": (7, 3), "V": (7, 4)}
ROWS, COLUMNS = "axis=−1, keepdims=True", "axis=0, keepdims=True"
BOOK = {
    ridge: "2·Xᵀ · (X · w − y)/6 + 2·lam·w",
    ridge_by_dot_products: "2·Xᵀ · r/6 + 2·lam·w",
    ridge_by_norms: "2·Xᵀ · (X · w − y)/6 + 2·lam·w",
    logistic: "Xᵀ · (p − y)/6",
    logistic_with_two_names: "Xᵀ · (p − y)/6",
    logistic_on_logits: "Xᵀ · (sigmoid(z) − y)/6",
    one_example: "(y − t) · xᵀ",
    one_example_by_hand: "(y − one_hot(2)) · xᵀ",
    batch: "Xᵀ · (P − one_hot(y))/6",
    batch_by_logsumexp: "Xᵀ · (softmax(S, axis=−1) − one_hot(y))/6",
    batch_built_in: "Xᵀ · (softmax(X · W, axis=−1) − one_hot(y))/6",
    two_layers: "Xᵀ · (((P − Y) · W2ᵀ) ⊙ (1 − H²))/6",
    two_layers_by_hand: "Xᵀ · (((P − Y) · W2ᵀ) ⊙ (1 − H²))/6",
    negative_sampling: "(sigmoid(u · v) − 1)·u + Uᵀ · sigmoid(U · v)",
    negative_sampling_by_softplus: "(sigmoid(u · v) − 1)·u + Uᵀ · sigmoid(U · v)",
    quadratic: "(A + Aᵀ) · x",
    quadratic_by_entries: "(A + Aᵀ) · x",
    quadratic_by_einsum: "(A + Aᵀ) · x",
    hinge: "−[label·(w · x) < 1]·label·x",
    hinge_by_relu: "−[label·sum(w ⊙ x) < 1]·label·x",
    hinge_by_clip: "−[label·(w · x) ≤ 1]·label·x",
    layer_norm: f"(g − mean(g, {ROWS}) − xhat ⊙ mean(g ⊙ xhat, {ROWS}))/sigma, with g = ∂L/∂xhat",
    batch_norm: f"(g − mean(g, {COLUMNS}) − x̂ ⊙ mean(g ⊙ x̂, {COLUMNS}))/σ, with g = ∂L/∂x̂",
    norm_layer: f"(g − mean(g, {ROWS}) − x_hat ⊙ mean(g ⊙ x_hat, {ROWS}))/σ, with g = ∂L/∂x_hat",
    attention: f"(A ⊙ (G − sum(G ⊙ A, {ROWS}))) · K/√3, with G = ∂L/∂A",
    attention_by_hand: f"(A ⊙ (G − sum(G ⊙ A, {ROWS}))) · K/√3, with G = ∂L/∂A",
}


def graph(loss, seed):
    """The loss, and its first argument. The arguments without a default are random tensors."""
    rng, code = np.random.default_rng(seed), loss.__code__
    names = code.co_varnames[: code.co_argcount - len(loss.__defaults__ or ())]
    tensors = [mg.Tensor(0.5 * rng.normal(size=SHAPES[name]), name=name) for name in names]
    with mg.naming():
        L = loss(*tensors)
    return L, tensors[0]


@pytest.mark.parametrize("loss", BOOK, ids=lambda loss: loss.__name__)
def test_the_formula_is_the_books_and_comes_first(read_back, loss):
    recorded, fresh = graph(loss, 1), graph(loss, 2)
    d, (L, x) = mg.explain(*recorded), recorded
    assert d.formula.split(" and ")[0] == f"∂L/∂{x.name} = {BOOK[loss]}"
    assert re.sub(" +", " ", str(d)).startswith(d.formula.split(", with")[0])
    data = {name: p.default for name, p in inspect.signature(loss).parameters.items() if p.default is not p.empty}
    read_back(mg.explain(L, x, digits=17), recorded, fresh, names=data)


def test_each_row_fills_one_beamer_frame(tmp_path, program):
    slides = [mg.explain(*graph(loss, 1), brief=True).latex for loss in BOOK]
    assert all(slide.count(r"\begin{align*}") == 1 for slide in slides)
    frames = "\n".join(f"\\begin{{frame}}{{Title}}\n{slide}\n\\end{{frame}}" for slide in slides)
    (tmp_path / "slides.tex").write_text(
        f"\\documentclass{{beamer}}\\begin{{document}}{frames}\\end{{document}}", "utf-8"
    )
    command = [program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "slides.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall("Overfull.*|Missing character.*", (tmp_path / "slides.log").read_text(errors="replace"))


def test_a_wrong_rewrite_is_caught_before_it_is_shown(monkeypatch):
    monkeypatch.setattr(rewrites.Rewriter, "_transposed", lambda self, x: x)
    assert mg.explain(*graph(quadratic, 1)).formula is None


def test_targets_that_do_not_sum_to_one_get_no_y_minus_t():
    def doubled(W3, x=ROW, t=TWICE):
        y = mg.softmax(W3 @ x)
        return -np.sum(t * np.log(y))

    assert mg.explain(*graph(doubled, 1)).formula == "∂L/∂W3 = (sum(t)·y − t) · xᵀ"


def test_numbers_that_happen_to_sum_to_one_stay_in_the_formula():
    w, x = mg.Tensor(2.0, name="w"), mg.Tensor([0.5, 0.5], name="x")
    assert mg.explain((w * x).sum(), w).formula == "∂L/∂w = sum(x)"


def test_a_tie_that_happens_stays_in_the_formula():
    a = mg.Tensor([0.0, 2.0], name="a")
    assert "[0 = a]" in str(mg.explain(np.maximum(0, a).sum(), a))
    assert "= 0]" in mg.explain(np.maximum(0, a).sum(), a).formula
    text = str(mg.explain(np.maximum(0, a - 1).sum(), a))
    assert "= 0]" not in text and "[0 =" not in text and "there is no tie" in text


@pytest.mark.parametrize(
    "loss, wanted, unwanted",
    [
        (lambda w: np.sum(w / np.sqrt(2)) ** 2, "√2", "1.41|broadcast"),
        (lambda w: np.mean(w**2), "2·w/6", "/3"),
        (lambda w: np.sum(w**3) * (1 / 31), "3·w²/31", "0.032"),
        (lambda w: w @ w, "∂L/∂w = 2·w ", r"\+ w"),
        (lambda w: np.sum(np.sin(-mg.Tensor(np.eye(6), name="U") @ w)), "−Uᵀ", r"\(−U\)"),
        (lambda w: np.log(1 + np.exp(w)).sum(), "∂L/∂w = sigmoid(w)", "output minus"),
    ],
)
def test_constants_keep_their_meaning_and_the_engine_stays_hidden(loss, wanted, unwanted):
    w = mg.Tensor(np.arange(6.0), name="w")
    text = str(mg.explain(loss(w), "w", numbers=False))
    assert wanted in text and not re.search(unwanted, text), text


def test_nothing_is_selected():
    w = mg.Tensor(np.ones((2, 3)), name="w")
    for L, value in [(mg.cross_entropy(w, [0, 1], mask=[False, False]), 0), (w[[]].sum() + w.sum(), 1)]:
        d, namespace = mg.explain(L, w), {}
        exec(d.code, namespace)
        assert str(d).startswith("∂L/∂w = ") and d.latex
        assert np.array_equal(namespace["gradient"](w=w.data), np.full((2, 3), value))


def test_unnamed_arrays_are_said_to_be_what_they_are():
    w = mg.Tensor(np.ones(4), name="w")
    text = str(mg.explain(((X @ w - C[:, 0]) ** 2).sum(), w, numbers=False))
    assert re.search("x₁ is the unnamed .* 6×4 in x₁ · w", text) and re.search("x₂ is the unnamed .* of shape 6 ", text)


def test_a_column_gets_the_remark_on_a_column():
    W, x = mg.Tensor(np.eye(2), name="W"), mg.Tensor([[1.0], [2.0]], name="X")
    text = str(mg.explain(((W @ x).named("Z") ** 2).sum(), W))
    assert "Why a column times a row" in text and "sums over" not in text


@pytest.mark.parametrize(
    "f, formula",
    [
        (lambda s, A: mg.softmax(s), "diag(p) − p · pᵀ"),
        (lambda s, A: np.exp(s) / np.exp(s).sum(), "diag(p) − p · pᵀ"),
        (lambda s, A: np.tanh(s), "diag(1 − p²)"),
        (lambda s, A: 1 / (1 + np.exp(-s)), "diag(p ⊙ (1 − p))"),
        (lambda s, A: A @ s, "A"),
        (lambda s, A: np.tanh(A @ s), "diag(1 − p²) · A"),
        (lambda s, A: np.outer(s, s), None),
    ],
)
def test_the_jacobian_and_its_formula(f, formula):
    s, A = mg.Tensor([0.3, -1.0, 0.8], name="s"), mg.Tensor(X[:2, :3], name="A")
    d, namespace = mg.explain(f(s, A).named("p"), "s"), {}
    assert d.formula == (formula and f"∂p/∂s = {formula}") and str(d).startswith("∂p/∂s = ") and d.latex
    at = lambda s: np.stack([f(s + h, A.data) - f(s - h, A.data) for h in 1e-6 * np.eye(3)], -1) / 2e-6  # noqa: E731
    np.testing.assert_allclose(d.value, at(s.data), atol=1e-8)
    exec(d.code, namespace)
    np.testing.assert_allclose(namespace["jacobian"](**d.arguments | {"s": 2 * s.data}), at(2 * s.data), atol=1e-8)


def test_a_layer_norms_jacobian():
    x = mg.Tensor([0.3, -1.0, 0.8, 2.0], name="x")
    d = mg.explain(((x - x.mean()) / x.std()).named("y"), x)
    assert d.formula == "∂y/∂x = (eye(4) − ones(4) · ones(4)ᵀ/4 − y · yᵀ/4)/σ, with σ = √(var(x))"


@pytest.mark.parametrize("examples", [3, 6, 40])
def test_a_python_loop_over_examples_gives_one_sum(examples):
    rng, w = np.random.default_rng(0), mg.Tensor([0.3, -0.2])
    rows, labels = rng.normal(size=(examples, 2)), np.arange(examples) % 2.0
    with mg.naming():
        L = 0.1 * (w @ w)
        for x, t in zip(rows, labels):
            p = mg.sigmoid(w @ x)
            L = L - t * np.log(p) - (1 - t) * np.log(1 - p)
    steps = "1, 2, 3" if examples == 3 else f"1, …, {examples}"
    assert mg.explain(L, w).formula == f"∂L/∂w = Σ_i (p_i − t_i)·x_i (for i = {steps}) + 0.2·w"


def test_a_loop_that_indexes_its_data_counts_as_the_index_does():
    def loss(w, xs, ys):
        return sum((w * xs[n] - ys[n]) ** 2 for n in range(6)) / 6

    d = mg.explain(mg.record(loss, 0.5, X[:, 0], X[:, 1]), "w")
    assert d.formula == "∂L/∂w = Σ_i 2·(w·xs[i] − ys[i])·xs[i]/6 (for i = 0, …, 5)" and r"\sum" in d.latex


@pytest.mark.parametrize("t, is_one_hot", [([0.0, 1, 0], True), ([0.5, 0.5, 0], False), ([1.0, 1, 0], False)])
def test_a_product_with_a_one_hot_target_picks_its_probability(t, is_one_hot):
    def picked(s, t):
        y = mg.softmax(s)
        return -np.log((y * t).sum())

    d = mg.explain(mg.record(picked, X[0, :3], np.array(t)), "s", brief=True)
    assert (str(d) == "∂L/∂s = y − t    as t is one-hot") == is_one_hot


def test_an_array_that_numpy_worked_out_first_is_said_to_be_one():
    w = mg.Tensor(np.ones(4))
    with mg.naming():
        L = np.exp(-X @ w).sum()
    assert "NumPy works out a part with no tensor in it" in str(mg.explain(L, w))
    assert re.search("x₁ is the unnamed .* 6×4 in x₁ · w", str(mg.explain(L, w, brief=True)))


def test_a_norm_that_is_scaled_before_it_is_divided_is_one_step_too(read_back):
    def built(seed):
        x, gamma = (mg.Tensor(a) for a in np.random.default_rng(seed).normal(size=(2, 5)))
        with mg.naming():
            out = gamma * (x - x.mean()) / np.sqrt(x.var() + 1e-5)
            L = np.sin(out).sum()
        return L, x, gamma

    (L, x, gamma), fresh = built(1), built(2)
    assert mg.explain(L, x).formula.startswith("∂L/∂x = (g ⊙ gamma − mean(g ⊙ gamma) − mean(g ⊙ gamma ⊙ x̂)·x̂)/σ, with")
    assert mg.explain(L, gamma).formula.startswith("∂L/∂gamma = g ⊙ x̂, with g = ∂L/∂out")
    read_back(mg.explain(L, x, digits=17), (L, x), fresh[:2])


def test_a_sum_over_examples_is_true_and_is_kept_for_examples(read_back):
    def built(seed):
        W = mg.Tensor(np.random.default_rng(seed).normal(size=(2, 4)))
        with mg.naming():
            L = 0
            for x in X:
                h = np.tanh(W @ x)
                L = L + (h**2).sum()
        return L, W

    d = mg.explain(*built(1), digits=17)
    assert "Σ_i" in d.formula and "Σ" not in str(mg.explain(*built(1), full=True))
    read_back(d, built(1), built(2), media=["text"])
    w, a, b, c = (mg.Tensor(value, name=name) for value, name in zip([0.1, 0.2, 0.3, 0.4], "wabc"))
    assert "Σ" not in mg.explain(w * a + w * b + w * c, w).formula
