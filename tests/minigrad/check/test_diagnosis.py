"""Five pieces of homework, each with its backward pass written by hand and mistakes planted in it one at a time.

`line(right, {words: wrong})` is one line of a backward pass. `words` must appear in the diagnosis of that mistake;
text after a # only tells two mistakes apart.
"""

import numpy as np
import pytest

import minigrad as mg
from minigrad.check import diagnosis
from minigrad.check.experiments import Walk
from minigrad.check.marking import Answer, Marking
from minigrad.check.mistakes import Mistakes
from minigrad.graph import Graph
from minigrad.show.derivation.chain import Chain


def softmax(z):
    return np.exp(z) / np.exp(z).sum(-1, keepdims=True)


def tensors(rng, **shapes):
    return [mg.Tensor(rng.normal(size=shape) * 0.7, name=name) for name, shape in shapes.items()]


def mlp(rng, line):
    N, y, X, keep = 6, np.array([0, 2, 1, 1, 0, 2]), rng.normal(size=(6, 5)), (rng.random((6, 4)) < 0.7) / 0.7
    W1, b1, W2, W3 = tensors(rng, W1=(5, 4), b1=4, W2=(4, 4), W3=(4, 3))
    h1 = mg.relu(z1 := X @ W1 + b1)
    h2 = mg.tanh(z2 := (h1 * keep) @ W2)
    s = h2 @ W3
    e = mg.exp(s - s.max(axis=1, keepdims=True))
    L = -mg.log((e / e.sum(axis=1, keepdims=True))[np.arange(N), y]).mean() + 0.05 * (W1**2).sum()

    z1, z2, h, p, Y = z1.data, z2.data, h2.data, softmax(s.data), np.eye(3)[y]
    ds = line((p - Y) / N, {"one-hot": p / N, "a sum where": p - Y, "wrong sign": (Y - p) / N})
    dz2 = (ds @ W3.data.T) * line(
        1 - h**2,
        {
            "derivative of tanh is forgotten": 1,
            "derivative of sigmoid": h * (1 - h),
            "derivative of relu": z2 > 0,
            "tanh is taken at its input": 1 - z2**2,
            "tanh is taken at its output": 1 - np.tanh(h) ** 2,
            "tanh is taken as 1 −": 1 - h,
        },
    )
    dh1 = dz2 @ line(W2.data.T, {"transpose of W2": W2.data}) * line(keep, {"the mask": 1})
    dz1 = dh1 * line(z1 > 0, {"mask of relu is forgotten": 1, "wrong way round": z1 <= 0, "itself": h1.data})
    decay = line(0.1, {"is missing": 0, "a mean over 6": 0.1 / N, "the 2 from a square": 0.05})
    return L, W1, X.T @ dz1 + decay * W1.data


def rnn(rng, line):
    words, targets = [2, 0, 2, 1, 3], [0, 2, 1, 3, 0]
    C, U, W, V = tensors(rng, C=(4, 3), U=(4, 4), W=(4, 3), V=(4, 4))
    hs, L = [mg.Tensor(rng.normal(size=4), requires_grad=False)], 0
    for word, target in zip(words, targets):
        hs.append(mg.tanh(U @ hs[-1] + W @ C[word]).named("h"))
        L = L + mg.cross_entropy(V @ hs[-1], target)

    h, dU, carried = [x.data for x in hs], 0, 0
    for t in range(5, 0, -1):
        p = softmax(V.data @ h[t])
        dh = line(V.data.T, {"transpose of V": V.data}) @ (p - line(np.eye(4)[targets[t - 1]], {"one-hot": 0}))
        dh = line(dh + carried, {"from one time step": dh, "is missing # output": carried if t < 5 else dh})
        slope = {"tanh is forgotten": 1, "too early": 1 - h[t - 1] ** 2, "last step": 1 - h[5] ** 2}
        dz = dh * line(1 - h[t] ** 2, slope | {"derivative of sigmoid": h[t] * (1 - h[t])})
        term = np.outer(dz, line(h[t - 1], {"too late": h[t]}))
        dU = line(dU + term, {"only one of the 5": term, "transposed": dU + term.T, "one use": dU + term * (t > 1)})
        carried = line(U.data.T, {"transpose of U": U.data}) @ dz
    return L, U, line(dU, {"a mean over 5": dU / 5})


def gru(rng, line):
    X, y = rng.normal(size=(4, 2, 2)), rng.normal(size=(2, 3))
    Wu, Wr, Wg, Uu, Ur, Ug = tensors(rng, Wu=(2, 3), Wr=(2, 3), Wg=(2, 3), Uu=(3, 3), Ur=(3, 3), Ug=(3, 3))
    h, steps = mg.Tensor(rng.normal(size=(2, 3))), []
    for x in X:
        u, r = mg.sigmoid(x @ Wu + h @ Uu).named("u"), mg.sigmoid(x @ Wr + h @ Ur).named("r")
        g = mg.tanh(x @ Wg + (r * h) @ Ug).named("g")
        before, h = h, ((1 - u) * h + u * g).named("h")
        steps.append([t.data for t in (before, u, r, g, h)])
    L = ((h - y) ** 2).sum()

    dh, dUr = 2 * (h.data - y), 0
    for h, u, r, g, new in reversed(steps):
        dg = dh * line(u, {"factor u": 1, "1 − (u": 1 - u}) * line(1 - g**2, {"tanh is forgotten": 1})
        du = dh * line(g - h, {"is missing # 1 − u": g, "sign": g + h})
        du *= line(u * (1 - u), {"sigmoid is forgotten": 1, "derivative of tanh": 1 - u**2})
        drh = dg @ line(Ug.data.T, {"transpose of Ug": Ug.data})
        dr = drh * line(h, {"too late # r": new}) * line(r * (1 - r), {"sigmoid is taken as 1 −": 1 - r})
        dUr = dUr + line(h, {"too late": new}).T @ dr
        dh = line(dh * (1 - u), {"is missing # carry": 0}) + line(drh * r, {"is missing # reset": 0, "factor r": drh})
        dh = dh + line(du @ Uu.data.T, {"is missing # update": 0}) + dr @ Ur.data.T
    return L, Ur, dUr


def batch_norm(rng, line):
    N, dout = 5, rng.normal(size=(5, 3))
    x, gamma, beta = tensors(rng, x=(N, 3), gamma=3, beta=3)
    centred = x - x.mean(axis=0)
    var = (centred**2).mean(axis=0)
    L = ((gamma * centred / mg.sqrt(var + 1e-5) + beta) * dout).sum()

    c, std = centred.data, np.sqrt(var.data + 1e-5)
    dhat = dout * line(gamma.data, {"factor gamma": 1})
    dstd = (dhat * c).sum(0) / std**2 * line(-1, {"wrong sign": 1})
    dvar = dstd * line(0.5 / std, {"sqrt is forgotten": 1, "2 times": 1 / std})
    spread = dvar * line(2 / N, {"is missing # variance": 0, "a sum where # variance": 2, "0.5 times": 1 / N}) * c
    dc = dhat / line(std, {"division by": 1}) + spread
    return L, x, dc - line(dc.mean(0), {"is missing # mean": 0, "a sum where": dc.sum(0), "sign #": -dc.mean(0)})


def attention(rng, line):
    dout, future = rng.normal(size=(4, 3)), np.triu(np.full((4, 4), -1e9), 1)
    x, Wq, Wk, Wv = tensors(rng, x=(4, 3), Wq=(3, 3), Wk=(3, 3), Wv=(3, 3))
    q, k, v = x @ Wq, x @ Wk, x @ Wv
    A = mg.softmax(q @ k.T / np.sqrt(3) + future).named("A")
    L = ((x + A @ v) * dout).sum()

    A, dA = A.data, dout @ v.data.T
    dv = line(A.T, {"transpose of A": A}) @ dout
    wrong = {"diagonal": dA * A * (1 - A), "through its sum": dA * A, "softmax is forgotten": dA}
    dS = line(A * (dA - (dA * A).sum(1, keepdims=True)), wrong | {"wrong axis": A * (dA - (dA * A).sum(0))})
    dS = dS / line(np.sqrt(3), {"a forgotten √3": 1})
    dq, dk = dS @ k.data, line(dS.T, {"transpose of the gradient": dS}) @ q.data
    dx = dq @ line(Wq.data.T, {"transpose of Wq": Wq.data}) + line(dk @ Wk.data.T, {"is missing # keys": 0})
    return L, x, dx + line(dv @ Wv.data.T, {"is missing # values": 0}) + line(dout, {"residual": 0})


HOMEWORK = [mlp, rnn, gru, batch_norm, attention]


def planted(homework):
    found = {}
    homework(np.random.default_rng(0), lambda right, wrong: found.update(wrong) or right)
    return list(found)


def done(homework, mistake=None, seed=0):
    return homework(np.random.default_rng(seed), lambda right, wrong: wrong.get(mistake, right))


@pytest.mark.parametrize("homework", HOMEWORK)
@pytest.mark.parametrize("seed", range(3))
def test_right_homework_passes(homework, seed):
    L, W, mine = done(homework, seed=seed)
    mg.compare_gradient(L, W, mine)
    mg.compare_gradient(L, W, mine.astype(np.float32))


def test_planted_mistakes_are_named():
    cases, missed = [(homework, mistake) for homework in HOMEWORK for mistake in planted(homework)], {}
    for homework, mistake in cases:
        with pytest.raises(mg.GradientError) as caught:
            mg.compare_gradient(*done(homework, mistake))
        if mistake.split(" #")[0] not in (caught.value.mistake or ""):
            missed[homework.__name__, mistake] = caught.value.mistake
    print(f"{len(cases) - len(missed)} of {len(cases)} planted mistakes were named")
    assert len(missed) <= 0.1 * len(cases), missed
    assert not any(missed.values()), f"a mistake may go unnamed, but not be given another's name: {missed}"


NOISES = [
    lambda rng, g: rng.normal(size=g.shape) * 10 ** rng.uniform(-3, 3),
    lambda rng, g: g + rng.normal(size=g.shape) * np.abs(g).max() * 10 ** rng.uniform(-3, 0),
    lambda rng, g: g * rng.uniform(0.5, 1.5, g.shape),
    lambda rng, g: g + rng.normal() * (np.arange(g.size) == rng.integers(g.size)).reshape(g.shape),
    lambda rng, g: np.round(rng.normal(size=g.shape) * g.std(), 3),
]


@pytest.mark.parametrize("homework", HOMEWORK)
@np.errstate(all="ignore")
def test_no_diagnosis_for_200_random_answers_each(homework):
    """The experiments do not depend on the answer, so they are run once here."""
    (L, W, right), rng = done(homework), np.random.default_rng(1)
    truth = Marking(None, None).by_walk(Walk(Graph(L), [W]), {W: right})[W]
    mistakes = Mistakes(Chain(L, wrt=W), Walk(Graph(L), [W]))
    experiments = list(mistakes)
    for i in range(200):
        answer = Answer(NOISES[i % 5](rng, right), truth.right, truth.rounding, False, None, None)
        tried = [*experiments, *mistakes.some_uses(answer.mine)]
        found = diagnosis.MistakeFinder(answer, mistakes.factors).diagnose(tried)
        assert not answer.is_right and not found.mistake and not found.cut_short


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(diagnosis, "SECONDS", -1)
    with pytest.raises(mg.GradientError, match="cut short after 1 tries"):
        mg.compare_gradient(*done(gru, "factor r"))
