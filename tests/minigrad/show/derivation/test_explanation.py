import io
import math
import re
import sys
from textwrap import dedent

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad.graph import replay

HOSTILE = [
    "<unk>",
    "</s>",
    "</script>",
    "a|b",
    "dir\\",
    "\\N",
    "&lt;",
    "x[1:3]",
    "$x_%",
    "}^~#{",
    "नम",
    "ą «é»",
    "lambda",
]
VOCAB = mm.Vocabulary(mm.Corpus(["students open their books", "the cat the dog"]))


def lines(text):
    return dedent(text).strip("\n")


def steps(explanation):
    """What follows the formula."""
    return str(explanation).rpartition("Step by step:\n")[2]


def program_of(explanation):
    namespace = {}
    exec(explanation.code, namespace)
    return namespace["gradient"]


def hostile_graph():
    w = L = mg.Tensor(1.0, name="w")
    for i, name in enumerate(HOSTILE):
        L = (L * mg.Tensor(1 + i / 10, name=name)).named(f"{name}{name}")
    return L, w


def test_the_neuron_reads_as_in_the_lecture():
    w1, w2, x, y = map(mg.Tensor, (0.5, -0.3, 1.5, 1))
    b = w1 * x
    h = mg.tanh(b)
    a = w2 * h
    o = mg.tanh(a)
    L = 0.5 * (y - o) ** 2
    assert str(mg.explain(L, w1, names=locals())) == lines("""
        ∂L/∂w1 = −(y − o)·(1 − o²)·w2·(1 − h²)·x

        Step by step:
        ∂L/∂w1 = ∂L/∂o · ∂o/∂a · ∂a/∂h · ∂h/∂b · ∂b/∂w1
               = −(y − o) · (1 − o²) · w2 · (1 − h²) · x
               = (−1.188) · 0.9646 · (−0.3) · 0.5966 · 1.5 = 0.3077
    """)
    assert steps(mg.explain(L, w2, names=locals(), numbers=False)) == lines("""
        ∂L/∂w2 = ∂L/∂o · ∂o/∂a · ∂a/∂w2
               = −(y − o) · (1 − o²) · h
    """)
    assert (w1.grad, w1.name, h.name) == (None, None, None)


def test_the_two_step_rnn_reads_as_in_the_lecture():
    net = mm.two_step_rnn()
    assert steps(mg.explain(net.L, net.W_e)) == lines("""
        ∂L/∂W_e = δ₂ · ∂z₂/∂a · ∂a/∂W_e + δ₁ · ∂z₁/∂W_e
                = δ₂ · c₂ + δ₁ · c₁
                = (−1.006)·(−0.5) + 0.3105·1
                = 0.5029 (step 2) + 0.3105 (step 1) = 0.8135

        where
        δ₂ = ∂L/∂z₂ = ∂L/∂o · ∂o/∂h₂ · ∂h₂/∂z₂
                    = −(y − o) · w_z · (1 − h₂²)
                    = (−1.41) · 0.9 · 0.7929 = −1.006

        δ₁ = ∂L/∂z₁ = δ₂ · ∂z₂/∂b · ∂b/∂h₁ · ∂h₁/∂z₁
                    = δ₂ · W_h · (1 − h₁²)
                    = (−1.006) · (−0.4) · 0.7718 = 0.3105
    """)
    assert "= δ₂ · h₁ + δ₁ · h₀\n" in str(mg.explain(net.L, net.W_h))
    assert "= −(y − o) · w_z · (1 − h₂²) · W_e\n" in str(mg.explain(net.L, net.c2))
    terms = {term.label: term.value for term in mg.explain(net.L, net.W_e).terms}
    assert terms == pytest.approx({"step 2": 0.502945, "step 1": 0.310540}, abs=1e-6)


def test_the_feed_forward_model_in_matrix_form():
    model = mm.FeedForward(VOCAB, embedding=4, hidden=5)
    L = model.loss("the cat the", "dog")
    of_W, of_C = steps(mg.explain(L, model.W)), mg.explain(L, model.C)
    assert of_W.startswith("∂L/∂W = ∂L/∂z · h₁ᵀ    (5×1) · (1×12) → 5×12")
    for line in (
        "= softmax(s) − one_hot(‘dog’)",
        "= ŷ − y",
        "∂L/∂h₂ = Vᵀ · ∂L/∂s",
        "∂L/∂z = ∂L/∂h₂ ⊙ (1 − h₂²)",
        "Why Vᵀ",
    ):
        assert line in of_W
    assert "The row ‘the’ was read 2 times" in str(of_C)
    assert [term.label for term in of_C.terms] == ["in c₃", "in c₂", "in c₁"]
    assert steps(mg.explain(L, model.W, index=(2, 0))).startswith("∂L/∂W[2, 0] = ∂L/∂z[2] · h₁[0]\n")


def test_a_shared_weight_splits_by_time_step():
    model = mm.RNN(VOCAB, embedding=3, hidden=3)
    d = mg.explain(model.loss("the cat"), model.W_h)
    assert [term.label for term in d.terms] == ["step 3: cat", "step 2: the", "step 1: <s>"]


def test_a_broadcast_names_the_axes_that_it_sums():
    X, b = mg.Tensor(np.ones((4, 3)), name="X"), mg.Tensor([1, 2, 3], name="b")
    z = (X + b).named("z")
    text = str(mg.explain((z**2).sum(), b))
    assert "∂L/∂b = sum(∂L/∂z, axis=0)" in text
    assert "b was broadcast from 3 to 4×3, so its gradient sums over axis 0." in text


def test_an_entry_opens_into_its_products():
    W, X = mg.Tensor([[1, 2], [3, 4]], name="W"), mg.Tensor([[5, 6], [7, 8]], name="X")
    Y = (W @ X).named("Y")
    d = mg.explain((Y * np.array([[1, 10], [100, 1000]])).sum(), W, index=(-1, 0))
    assert "∂L/∂W[1, 0] = ∂L/∂Y[1, 0] · X[0, 0] + ∂L/∂Y[1, 1] · X[0, 1]" in str(d)
    assert [term.value for term in d.terms] == [500, 6000]


@pytest.mark.parametrize(
    "f, formula",
    [
        (lambda x: 0.5 * x**2, "x"),
        (lambda x: 3 * x**1, "3"),
        (lambda x: mg.negative(-x), "1"),
        (lambda x: x**3 / 6, "x²/2"),
        (lambda x: mg.relu(x), "[x > 0]"),
        (lambda x: mg.log(x), "1/x"),
        (lambda x: mg.sigmoid(x), "L·(1 − L)"),
    ],
)
def test_folded_factors_are_tidy(f, formula):
    x = mg.Tensor(2, name="x")
    assert str(mg.explain(f(x), x, numbers=False)).split("\n\n")[0] == f"∂L/∂x = {formula}"


def test_length_follows_the_graph_and_not_its_paths():
    def length(depth):
        x = h = mg.Tensor(0.5, name="x")
        for _ in range(depth):
            h = mg.sin(h) * mg.cos(h) + h  # triples the paths
        return len(str(mg.explain(h, x)))

    assert length(100) < 12 * length(10)


def test_a_deep_chain_needs_no_recursion():
    x = y = mg.Tensor(1.0, name="x")
    for _ in range(1500):
        y = y + x
    d = mg.explain(y, x)
    assert d.value == 1501 == program_of(d)(x=3.0)
    assert "= 1501" in str(d)


def test_a_users_op_explains_itself():
    softplus = mg.Op("softplus", lambda x: np.log1p(np.exp(x)), lambda g, out, x: g / (1 + np.exp(-x)))
    x = mg.Tensor(0.0, name="x")
    d = mg.explain(softplus(x), x)
    assert "1/(1 + exp(−x))" in str(d)
    assert program_of(d)(x=1.0) == pytest.approx(1 / (1 + math.exp(-1)))


def test_an_op_outside_numpy_has_a_derivation_but_no_program():
    erf = mg.Op("erf", math.erf, lambda g, out, x: g * 2 / math.sqrt(math.pi) * math.exp(-(x**2)))
    x = mg.Tensor(0.0, name="x")
    d = mg.explain(3 * erf(x), x)
    assert "erf′" in str(d) and "3.385" in str(d)
    with pytest.raises(mg.GraphError, match="erf is not written with NumPy"):
        _ = d.code


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x**2 if x > 0 else -x,
        lambda x: x**2 if mg.exp(x) - 1 > 0 else -x,
        lambda x: max(x, 0 * x) ** 2,
        lambda x: L if (L := x**2) * x > 0 else -x,
    ],
)
def test_the_program_refuses_values_at_which_python_would_take_another_branch(f):
    x = mg.Tensor(3.0, name="x")
    gradient = program_of(mg.explain(f(x), x))
    assert gradient(x=5.0) == 10
    with pytest.raises(ValueError, match="would take another branch"):
        gradient(x=-5.0)


def test_names_come_from_variables_and_list_items():
    w = mg.Tensor(0.5)
    hs = [mg.tanh(w)]
    hs.append(mg.tanh(hs[0]))
    text = steps(mg.explain(hs[1] ** 2, w, names={"_": hs[0], "Out": {1: hs[1]}, "w": w, "hs": hs}))
    assert text.startswith("∂L/∂w = ∂L/∂hs[1] · ∂hs[1]/∂hs[0] · ∂hs[0]/∂w\n")


def test_a_plain_array_takes_its_variables_name_and_stays_a_constant():
    X, other, w = np.array([[1, 2], [3, 4]]), np.zeros((2, 2)), mg.Tensor([1, 1], dtype=np.float32)
    z = X @ w
    d = mg.explain((z**2).sum(), w, names=locals())
    assert steps(d).startswith("∂L/∂w = Xᵀ · ∂L/∂z")
    assert program_of(d)(w=[1, 0]).tolist() == [20, 28]


def test_a_direct_use_is_told_apart_from_the_total():
    w = mg.Tensor(0.5, name="w")
    L = mg.tanh(w).named("h") + w**2
    assert steps(mg.explain(L, w)).startswith("∂L/∂w = (∂L/∂w)₁ + ∂L/∂h · ∂h/∂w\n")


def test_repeated_names_are_numbered():
    w = h = mg.Tensor(0.5, name="w")
    for _ in range(2):
        h = mg.tanh(h).named("h")
    assert steps(mg.explain(h**2, w)).startswith("∂L/∂w = ∂L/∂h₂ · ∂h₂/∂h₁ · ∂h₁/∂w\n")


def test_inner_nodes_untracked_inputs_and_the_loss_itself_have_gradients():
    net = mm.neuron()
    assert mg.explain(net.L, net.o).value == pytest.approx(net.o.item() - 1)
    assert mg.explain(net.L, net.y).value == pytest.approx(1 - net.o.item())
    assert str(mg.explain(net.L, net.L)) == "∂L/∂L = 1"


def test_the_gradient_by_a_small_plain_array_has_a_name():
    z = mg.Tensor([1, 2], name="w") * np.array([3.0, 4.0])
    assert str(mg.explain(z.sum(), z.inputs[1])).startswith("∂L/∂x₁ = w ")


def test_a_loss_of_shape_one_brings_no_array_of_ones():
    w = mg.Tensor([2], name="w")
    assert str(mg.explain(w**3, w)).startswith("∂L/∂w = 3·w² ")


def test_it_shows_this_loss_whatever_grad_holds():
    x = mg.Tensor(2.0, name="x")
    (10 * x).backward()
    assert (mg.explain(x**2, x).value, x.grad) == (4, 10)


def test_names_stay_text_and_never_become_code():
    d = mg.explain(*hostile_graph())
    assert all(name in str(d) for name in HOSTILE)
    assert program_of(d)(**d.arguments) == pytest.approx(d.value)
    x = mg.Tensor(1.0, name='\x1b[2J"""\nraise SystemExit')
    d = mg.explain(x**2, x)
    assert "\x1b" not in str(d) and program_of(d)(**d.arguments) == 2


def test_formulas_in_remarks_are_typeset_like_the_rest():
    r, W_h = mg.Tensor(2.0, name="r"), mg.Tensor(np.eye(2), name="W_h")
    h = (mg.sqrt(r) + np.ones(2)).named("h")
    d = mg.explain((W_h @ h).sum(), r)
    assert "\n√r was broadcast from scalar to 2" in str(d) and "Why W_hᵀ" in str(d)
    assert r"\sqrt{r}\ \text{was broadcast" in d.latex and r"\text{Why}\ {{W}_{h}}^{\top}" in d.latex
    assert d.latex.isascii()


def test_latex_with_and_without_numbers():
    net = mm.neuron()
    d, bare = mg.explain(net.L, net.w1), mg.explain(net.L, net.w1, numbers=False)
    assert r"\frac{\partial L}{\partial {w}_{1}}" in bare.latex
    assert "0.3077" in d.latex and not re.search(r"\d\.\d(?!ex)", bare.latex)
    assert d._repr_latex_() == d.latex


def test_mistakes_get_advice():
    w, v = mg.Tensor([1, 2], name="w"), mg.Tensor(1, name="v")
    L = (w**2).sum()
    with pytest.raises(mg.GraphError, match=r"does not depend on the scalar v.*re-ran"):
        mg.explain(L, v)
    with pytest.raises(ValueError, match=r"scalar loss"):
        mg.explain(w * 2, w, index=0)
    with pytest.raises(TypeError, match=r"leave off \.data"):
        mg.explain(L, w.data)
    for index in (2, (0, 0), 0.5, slice(None)):
        with pytest.raises(IndexError, match="one entry of w"):
            mg.explain(L, w, index=index)


@pytest.mark.parametrize("shape", [(), (2,)])
def test_an_update_never_gives_mixed_values(shape):
    w = mg.Tensor(np.full(shape, 3), name="w")
    L = (w * w).sum()
    d = mg.explain(L, w)
    term = d.terms[0]
    L.backward()
    mg.optim.SGD([w], 1).step()
    assert (d.value == 6).all()
    for stale in (lambda: mg.explain(L, w), d.__str__, lambda: d.latex, lambda: d.code, lambda: term.value):
        with pytest.raises(mg.GraphError, match="has changed"):
            stale()


def test_two_negative_numbers_are_both_in_brackets():
    w, x = mg.Tensor(1, name="w"), mg.Tensor(-8, name="x")
    h = (w * x).named("h")
    assert "= (−29)·(−8) = 232" in str(mg.explain(h * -29, w))


def test_a_name_that_starts_with_a_digit_is_not_read_as_a_factor():
    X, net = mg.Tensor(np.ones((4, 2)), name="X"), mg.nn.Sequential(mg.nn.Linear(2, 3))
    with mg.naming():
        Z = net(X)
    d = mg.explain((Z**2).sum(), X)
    assert "Z = X · layer0.weightᵀ + layer0.bias" in str(d) and r"\text{layer0.weight}" in d.latex


def test_a_name_that_is_a_formula_is_in_brackets():
    w = mg.Tensor(2, name="w")
    total = (w + 1).named("w + 1")
    assert "= 3·(w + 1)²" in str(mg.explain(total**3, w))


@pytest.mark.parametrize(
    "f, formula",
    [
        (lambda X: mg.softmax(X), "sum(∂L/∂P ⊙ P, axis=−1, keepdims=True)"),
        (lambda X: X - X.mean(-1, keepdims=True), "P = X − mean(X, axis=−1, keepdims=True)"),
        (lambda X: mg.softmax(X[0]), "P ⊙ (∂L/∂P − sum(∂L/∂P ⊙ P))"),
        (lambda X: mg.softmax(X, axis=None), "softmax(X, axis=None)"),
        (lambda X: np.einsum("ij,kj->ik", X, X), "einsum('ij,kj->ik', X, X)"),
    ],
)
def test_an_axis_is_printed_wherever_it_matters(f, formula):
    X = mg.Tensor([[1, 2, 4], [0, 3, 1]], name="X")
    assert formula in str(mg.explain((f(X).named("P") ** 2).sum(), X))


def test_no_line_says_nothing():
    w = h = mg.Tensor(0.5, name="w")
    for t in (1, 2, 3):
        h = mg.tanh(w * h).named(f"h{t}")
    assert "δ₃ = ∂L/∂h3 = 2·h3\n" in str(mg.explain(h**2, w))


@pytest.mark.parametrize("named", [False, True])
def test_terms_that_cancel_give_zero_and_not_rounding_noise(named):
    logits = mg.Tensor([[0.3, 1.7, -0.2], [0.9, -1.1, 0.4]], name="logits")
    m = logits.max(axis=1, keepdims=True)
    e = mg.exp(logits - (m.named("m") if named else m))
    L = -mg.log((e / e.sum(axis=1, keepdims=True))[[0, 1], [0, 2]]).mean()
    L.backward()
    assert 0 < np.abs(m.grad).max() < 1e-15
    d = mg.explain(L, logits, full=True)
    assert "e−1" not in str(d) and "norm 0;" in str(d)
    assert sorted(term.value.any() for term in d.terms) == [False, True]


def test_a_small_gradient_is_not_taken_for_noise():
    b = mg.Tensor(0.0, name="b")
    h = (np.array([1.0, 2.0]) + b).named("h")
    assert steps(mg.explain((1e-30 * h).sum(), b)).splitlines()[1].endswith("= 2e−30")


def test_the_program_decides_comparisons_anew():
    w = mg.Tensor(0.1, name="w")
    d = mg.explain((mg.where(w > 0, w, 0.01 * w) + 1) ** 2, w)
    assert "where(w > 0, " in str(d)
    assert program_of(d)(w=-2.0) == pytest.approx(0.0196)


def test_running_a_graph_again_decides_comparisons_anew():
    w = mg.Tensor(0.02)
    L = mg.where(w > 0, w * 3, w * -5)
    assert replay(L, {w: np.float64(-0.28)})[L] == pytest.approx(1.4)
    assert L.item() == pytest.approx(0.06)


def test_a_mask_is_followed_while_it_picks_as_many_entries_and_refused_after():
    x = mg.Tensor([1.0, -2.0, 3.0], name="x")
    L = (x[x > 0] ** 2).mean()
    d = mg.explain(L, x)
    assert "x[x > 0]" in str(d)
    assert program_of(d)(x=[-1, 2, 4]).tolist() == [0, 2, 4]
    assert replay(L, {x: np.array([-1.0, 2, 4])})[L] == 10
    with pytest.raises(ValueError, match="another number of entries"):
        program_of(d)(x=[1, 2, 4])
    with pytest.raises(mg.GraphError, match="another number of entries"):
        replay(L, {x: np.array([1.0, 2, 4])})


def test_data_that_serves_only_as_a_mask_keeps_its_name():
    w, y = mg.Tensor([1, 2, 3], name="w"), mg.Tensor([1, -1, 1], name="y")
    d = mg.explain((w[y > 0] ** 2).sum(), w)
    assert "w[y > 0]" in str(d) and program_of(d)(w=[4, 5, 6]).tolist() == [8, 0, 12]


def test_an_index_that_was_computed_from_a_tensor_is_computed_again():
    x = mg.Tensor([1.0, -2.0, 3.0], name="x")
    d = mg.explain(x[x.argmax()] ** 2, x)
    assert "x[argmax(x)]" in str(d) and program_of(d)(x=[5, 1, -4]).tolist() == [10, 0, 0]


@pytest.mark.parametrize(
    "f",
    [
        lambda S: np.take_along_axis(S, S.argmax(1, keepdims=True), 1) ** 2,
        lambda S: np.take_along_axis(S, S.argsort()[:, :1], 1) ** 2,
        lambda S: np.take(S, S.argmax()) ** 2,
        lambda S: S * mg.one_hot(S.argmax(1), 2),
        lambda S: S.sum(1) * (S > 0).sum(1).astype(bool),
        lambda S: S * np.floor(S).astype(int),
    ],
)
def test_other_spellings_of_a_decision_are_made_again_too(f):
    S, new = mg.Tensor([[1.0, -1], [-1, -2]], name="S"), np.array([[2.0, 3], [-2, -1]])
    gradient = program_of(mg.explain(f(S).sum(), S))
    np.testing.assert_allclose(gradient(S=new), mg.grad(lambda S: f(S).sum())(new))


def test_a_number_near_one_is_not_printed_as_one():
    p = mg.Tensor([0.3, 0.5], name="p")
    assert "clip(p, 1e−7, 0.9999999)" in str(mg.explain(np.clip(p, 1e-7, 1 - 1e-7).sum(), p))


def test_the_program_refuses_the_other_branch_of_an_ops_own_if():
    leaky = mg.Op("leaky", lambda x: x if x > 0 else x / 10, lambda g, out, x: g if x > 0 else g / 10)
    x = mg.Tensor(2.0, name="x")
    gradient = program_of(mg.explain(leaky(x) ** 2, x))
    assert gradient(x=3.0) == 6
    with pytest.raises(ValueError, match="goes the other way"):
        gradient(x=-3.0)


def test_a_rule_may_use_any_method_of_an_array_and_have_several_outputs():
    def rule(g, out, x):
        return np.concatenate([g[0].flatten(), g[1].reshape(1, -1).transpose(1, 0).squeeze(1).cumsum() * 0 + g[1]])

    halves = mg.MultiOp("halves", lambda x: tuple(np.split(x, 2)), rule, outputs=2)
    x = mg.Tensor([1.0, 2.0, 3.0, 4.0], name="x")
    a, b = halves(x)
    d = mg.explain((a * b).sum(), x)
    assert "′" not in str(d)
    assert program_of(d)(x=[5, 6, 7, 8]).tolist() == [7, 8, 5, 6]


def test_indices_and_data_keep_their_names_and_are_never_listed():
    table, rng = mg.Tensor(np.eye(30)), np.random.default_rng(0)
    ids, X = rng.integers(30, size=20), rng.normal(size=(20, 30))
    with mg.naming():
        rows = table[ids]
        L = (rows * X).sum() + (rows**2 * X).sum()
    text = steps(mg.explain(L, table))
    assert text.startswith("∂L/∂table = one_hot(ids)ᵀ · ∂L/∂rows") and "X₁" not in text
    assert "rows = table[ids]" in str(mg.explain(table[ids].named("rows").sum(), table, names={"ids": ids}))
    unnamed = str(mg.explain(table[ids].named("rows").sum(), table))
    assert "rows = table[i₁]" in unnamed and "i₁ = [20 constants]" in unnamed


@pytest.mark.parametrize(
    "f, meaning",
    [
        (lambda X: X[:, 1], "is an array of zeros"),
        (lambda X: X[[0, 0]], "one_hot(i) is 1"),
        (lambda X: mg.tanh(X), "⊙ multiplies"),
        (lambda X: mg.relu(X), "[X > 0] is 1 where it holds"),
        (lambda X: mg.concatenate([X, X]), "end to end"),
        (lambda X: X.prod(axis=0), "product_of_others(x, axis): For each entry"),
    ],
)
def test_each_sign_is_defined(f, meaning):
    X = mg.Tensor([[1, 2], [3, 4]], name="X")
    assert meaning in str(mg.explain((f(X).named("Y") ** 2).sum(), X)).partition("Notation:")[2]


def test_output_that_is_not_unicode_keeps_its_exponents(monkeypatch):
    x = mg.Tensor(2, name="x")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert str(mg.explain(x**5, x)) == "dL/dx = 5*x^4\n      = 80"
    assert steps(mg.explain(x**-1, x, numbers=False)) == "dL/dx = -x^(-2)"


@pytest.mark.parametrize(
    "name, latex",
    [("W_hh", "{W}_{hh}"), ("h_prev₂", "{h}_{prev,2}"), ("y_hat", r"\hat{y}"), ("x_train", r"\text{x}\_\text{train}")],
)
def test_subscripts_are_real_in_latex(name, latex):
    x = mg.Tensor(2, name=name)
    assert rf"{{\partial {latex}}}" in mg.explain(x**2, x).latex


def test_a_sum_over_no_axes_does_not_read_as_a_sum_over_all():
    x = mg.Tensor([1.0, 2.0], name="x")
    assert "sum(x, axis=())" in str(mg.explain(mg.sin(x.sum(axis=())).sum(), x))


@pytest.mark.parametrize("brief", [False, True])
def test_a_derivation_says_when_it_covers_only_the_branch_that_python_took(brief):
    for hinge, is_partial in [(lambda z: max(0, z), True), (lambda z: np.maximum(0, z), False)]:
        w = mg.Tensor(0.25, name="w")
        assert ("choose the same way" in str(mg.explain(hinge(1 - 2 * w), w, brief=brief))) == is_partial
