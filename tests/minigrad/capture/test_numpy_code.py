"""Plain NumPy, as people write it. Each gradient is compared with finite differences of the plain function."""

import copy
import functools
import math
import operator
import random
import statistics
import sys
from collections import Counter, UserDict, namedtuple
from dataclasses import dataclass
from math import exp
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import array, zeros
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import minigrad as mg
from minigrad.capture import recording
from minigrad.capture.variables import is_library
from minigrad.core import ancestors


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def differences(f, x):
    slopes = np.zeros_like(x)
    for at in np.ndindex(x.shape):
        step = np.zeros_like(x)
        step[at] = 1e-6
        slopes[at] = (f(x + step) - f(x - step)) / 2e-6
    return slopes


def names_in(L):
    return {x.name for x in ancestors(L)}


def by_index(W):
    out = np.zeros((3, 4))
    for i in range(3):
        for j in range(4):
            out[i, j] = W[i, j] * W[0, j]
    out[1:, :2] = W[0, 2:] ** 2
    out[out < 0] = 0
    out[[0, 2], [1, 1]] -= W[1, :2]
    return out


def through_views(W):
    out = W.copy()
    row, flat, turned = out[0], out.reshape(-1), out.T
    row[1] = W[2, 2] ** 2
    out[2][3] *= W[1, 1]
    flat[4:7] += W[:, 0] ** 3
    turned[0] = np.sin(turned[1])
    out[:, 2] += row[:3]
    for line in out:
        line /= 2 + line.max() ** 2
    return out * row + turned.T


def into_the_argument(W):
    same = W
    W -= W.max(axis=1, keepdims=True) / 2
    np.exp(W, out=W)
    np.clip(W, 0.3, 1.5, out=W)
    return same


def repeated_places(W):
    last, total = np.zeros(3), np.zeros_like(W)
    last[[0, 1, 0]] = W[0, :3]  # the last write stays
    last[[2, 2]] += W[1, :2]
    np.add.at(total, [0, 0, 2], W**2)
    np.subtract.at(total, (1, [1, 1]), W[2, 2])
    return total * last[:, None]


def overlapping(W):
    W[1:] = W[:-1]
    W += W[::-1]
    W[0, 0], W[0, 1] = W[0, 1] ** 2, W[0, 0]
    return W


def python_numbers(W):
    total, costs = 0.0, []
    for row in W.tolist():
        total += math.log(1 + exp(row[0]), 2) + math.sqrt(abs(row[1])) + max(0, row[2]) * math.pi
        costs.append(float(total) * math.erf(row[3]))
    return np.mean(costs) + array([[total, 1], [W.item(3), W[0, 0].item()]]) + np.float64(W[:1, :1].sum())


def makers(W):
    a, b, c = zeros(4, dtype=float), np.empty((3, 4)), np.full((3, 4), W[0, 0])
    states = {-1: np.ones(4)}
    for t in range(3):
        states[t] = np.tanh(states[t - 1] * W[t])
        b[t] = states[t]
    a[:] = W[:1]
    c[1].fill(W[1, 1])
    np.fill_diagonal(b, W[:, 3])
    return a * b * c.astype(np.float64)


def imports_inside(W):
    import math as m

    from numpy import asarray

    assert isinstance(W, np.ndarray) and isinstance(W[0, 0], float) and np.isscalar(W.sum()) and W.dtype == float
    return asarray([m.tanh(x) for x in W.flat]) * copy.deepcopy({"W": W})["W"].flatten()


def masks(W):
    slope = (W > 0).astype(float)
    slope *= W + (W < 0).dot(W.T).sum()
    slope[np.arange(3), W.argmax(1)] = -W[:, 0]
    return slope + np.divide(1, W, out=np.zeros_like(W), where=W > 0.5) + W[np.nonzero(W > 0)].sum()


def windows(W):
    flat = W.ravel()
    pairs = as_strided(flat, (6, 2), (2 * flat.strides[0], flat.strides[0]))
    return (
        sliding_window_view(W, (2, 2)).prod((2, 3)) * pairs.max(1).reshape(2, 3) + np.convolve(flat, W[0], "same")[:3]
    )


def views_that_see_a_later_write(W):
    h = W * 1
    pairs, rows, diagonal = sliding_window_view(h.ravel(), 2), np.broadcast_to(h[0], (3, 4)), h.diagonal()
    h[0] *= W[1]
    h.ravel()[::-2] += W[2, 2] ** 2
    return rows * diagonal[:, None] + pairs.prod(1).sum()


def joined(W):
    left, right = np.split(W.copy(), 2, axis=1)
    left[0] = right[1] ** 2
    wide = np.c_[np.ones(3), left] @ np.insert(right, 0, 1, axis=1)
    return np.r_[wide[0], np.vectorize(lambda x: x if x > 0 else x**2)(np.delete(W, 1, 0))[1]]


def integers_on_the_left(W):
    X, y = np.array([[0, 1, 1], [1, 0, 2]]), np.array([2, 0])
    assert type(y.sum()) is np.int_ and y.max() == 2
    return X.dot(W) * np.eye(3)[y].dot(W) + X.T[0].dot(W[:2]) + W.reshape((2, 6), order="F")[:, :4] * W.flatten("F")[1]


def sampling(W):
    p = np.exp(W[0]) / np.exp(W[0]).sum()
    word = np.random.RandomState(0).choice(4, p=p)
    print("%.3f" % p[word], f"{p[0]:.2f}", round(p[1], 2), p)  # noqa: UP031
    return p * W[1, word]


@pytest.mark.parametrize(
    "f",
    [
        *(by_index, through_views, into_the_argument, repeated_places, overlapping, python_numbers, makers),
        *(imports_inside, masks, windows, joined, integers_on_the_left, sampling, views_that_see_a_later_write),
    ],
)
def test_gradients_are_those_of_the_plain_function(f):
    W = numbers(3, 4)
    expected = f(W.copy())
    weights = numbers(*expected.shape, seed=1)
    run = recording(f, W)
    run.result.backward(weights)
    assert np.array_equal(W, numbers(3, 4))
    assert np.allclose(run.result.data, expected)
    assert np.allclose(run.leaves["W"].grad, differences(lambda x: np.sum(f(x) * weights), W), atol=1e-6)


def test_scipys_functions(package):
    special = package("scipy.special")

    def f(W):
        return special.logsumexp(special.softmax(W, axis=1) * special.expit(W))

    run = recording(f, W := numbers(3, 4))
    run.result.backward()
    assert np.allclose(run.leaves["W"].grad, differences(f, W), atol=1e-6)


U, calls = numbers(2, 2), 0
Pair = namedtuple("Pair", "gain shift")


@dataclass(slots=True, frozen=True)
class Settings:
    V: np.ndarray


class Net:
    scale = 0.5

    def __init__(self):
        self.layers = [SimpleNamespace(W=numbers(2, 2, seed=i)) for i in range(2)]
        self.params = {"b1": numbers(2)}

    def loss(self, x, pair, settings, more):
        global calls
        calls += 1
        for layer in self.layers:
            x = np.tanh(layer.W @ x + self.params["b1"])
        A, c = more
        self.out = self.scale * U @ settings.V @ x * pair.gain + pair.shift
        self.params["b1"] -= 1
        cost = float(np.sum(A @ self.out + c))
        return cost, {"out": self.out, "words": np.arange(2), "note": None}


def test_weights_are_found_wherever_they_are_kept_and_left_as_they_were():
    net, more = Net(), [numbers(2, 2), 0.5]
    b1, before = net.params["b1"], dict(globals())
    L, rest = mg.record(net.loss, numbers(2), Pair(2.0, numbers(2)), Settings(numbers(2, 2)), more=more)
    leaves = {x.name for x in ancestors(L) if not x.op and x.requires_grad}
    assert leaves == {"layers[0].W", "layers[1].W", "b1", "scale", "V", "gain", "shift", "x", "A", "c", "U"}
    assert (L.name, rest["out"].name, rest["words"].tolist(), rest["note"]) == ("cost", "out", [0, 1], None)
    assert vars(net).keys() == {"layers", "params"} and net.params["b1"] is b1 and np.array_equal(b1, numbers(2))
    assert [type(x) for x in (*more, Net.scale)] == [np.ndarray, float, float]
    assert globals().keys() == before.keys() and all(globals()[name] is x for name, x in before.items())


def test_weights_in_an_array_of_objects():
    def f(weights):
        W = weights[0]
        return W.sum() + np.sum(weights[0] ** 2)

    weights = np.array([numbers(2), numbers(3)], dtype=object)
    run = recording(f, weights)
    run.result.backward()
    assert np.allclose(run.leaves["W"].grad, 1 + 2 * numbers(2)) and type(weights[0]) is np.ndarray


def test_a_closure_and_a_function_that_makes_its_own_weights():
    rate, W, count = 0.5, numbers(2, 2), 0

    def initial():
        values = np.random.default_rng().normal(size=2) * 0.1
        return values

    def f():
        nonlocal count
        count += 1
        v, b = initial(), 0.0
        return rate * np.sum(W @ v + b)

    assert {"rate", "W", "v", "b"} <= names_in(mg.record(f))
    assert (type(rate), type(W), count) == (float, np.ndarray, 0)


def test_random_draws_are_those_of_a_plain_call_and_the_generators_stay(capsys):
    def f(x, rng, keep, std):
        print("called")
        noise = np.random.normal(0, std, 5) + random.random() + rng.normal(size=5)
        return np.sum(x * np.random.binomial(1, keep, 5) * noise) * std

    rng = np.random.default_rng(0)
    run = recording(f, numbers(5), rng, 0.8, 0.1)
    assert capsys.readouterr().out == "called\n"
    assert run.result.item() == pytest.approx(f(numbers(5), rng, 0.8, 0.1))
    assert run.leaves["x"].requires_grad and not run.leaves["std"].requires_grad  # half of its gradient is lost


def test_one_hot_rows_are_leaves_and_integer_arrays_keep_their_names():
    def f(W, X, y):
        hs = {}
        for t, word in enumerate([1, 2, 1]):
            x = np.zeros(3)
            x[word] = 1
            hs[t] = X @ W @ x
        return (hs[0] + hs[1] + hs[2])[y].sum()

    L = mg.record(f, numbers(3, 3), np.eye(3, dtype=int), np.array([0, 2]))
    leaves = [x for x in ancestors(L) if not x.op]
    assert [x.name for x in leaves] == ["W", "X", "x", "x", "x"]
    assert {"hs[0]", "hs[2]"} <= names_in(L)


def test_weights_may_be_typed_as_integers_while_indices_and_sizes_stay_integers():
    def f(params, x, y, steps):
        for _ in range(steps):
            x = params["W"] @ x + params["b"]
        return x[y].sum() ** 2

    params = {"W": np.array([[1, 2], [3, 4]]), "b": 0}
    run = recording(f, params, np.array([1, 2]), np.array([1]), 1)
    run.result.backward()
    assert run.leaves.keys() == {"W", "b", "x"} and run.leaves["b"].grad == 22
    assert run.leaves["W"].grad.tolist() == [[0, 0], [22, 44]]
    assert params["W"].dtype == int and type(params["b"]) is int


def test_integers_that_are_typed_inside_are_weights_too_but_for_the_start_of_a_sum():
    def f():
        w, b = 2, 0
        xs = np.array([1, 3])
        loss = 0
        n = len(xs)
        for x in xs:
            loss = loss + (w * x + b) ** 2 / n
        return loss

    run = recording(f)
    run.result.backward()
    assert {name: x.grad.tolist() for name, x in run.leaves.items()} == {"w": 20, "b": 8, "xs": [4, 12]}


def test_a_seed_and_labels_that_are_only_compared_stay_integers():
    def f(w, y, seed):
        return random.Random(seed).random() * np.sum(w * (y[:, None] == np.arange(2)))

    run = recording(f, 2, np.array([0, 1]), 3)
    assert run.leaves.keys() == {"w"} and run.result.item() == f(2, np.array([0, 1]), 3)


def test_integers_that_round_a_result_are_an_error():
    def f(W):
        dW = np.zeros_like(W)
        dW += (W / 2).astype(dW.dtype)
        return np.sum(W**2) / 4, dW

    with pytest.raises(mg.GraphError, match=r"W holds integers.*dtype=float"):
        mg.record(f, np.array([1, 2]))


def test_an_object_of_an_installed_package_is_searched_and_put_back():
    def f(params):
        L = np.sum(params["W"] ** 2)
        params["W"] -= 1
        params["loss"] = L
        return L

    run = recording(f, params := UserDict(W=numbers(2)))
    run.result.backward()
    assert np.allclose(run.leaves["W"].grad, 2 * numbers(2))
    assert params.keys() == {"W"} and type(params["W"]) is np.ndarray and np.array_equal(params["W"], numbers(2))


def test_a_counter_is_put_back_as_it_was():
    def f(w, counts):
        counts["a"] += 1
        return w * counts["b"]

    counts = Counter(a=1, b=2)
    assert mg.record(f, 0.5, counts).item() == 1
    assert counts == Counter(a=1, b=2)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_an_array_of_another_kind_is_refused_before_it_is_changed_unless_it_is_unused():
    def f(data, w):
        data.X[0] = 0
        return np.sum(data.X * w)

    data = SimpleNamespace(X=np.matrix([[1.0, 2.0]]), y=2.0)
    with pytest.raises(mg.GraphError, match=r"def f.*\ndata\.X is a matrix.*np\.asarray"):
        mg.record(f, data, 0.5)
    assert data.X.tolist() == [[1, 2]]
    assert mg.record(lambda data, w: data.y * w, data, 0.5).item() == 1


def test_each_assignment_is_known_with_its_line():
    def f(w, x):
        z = w * x
        mask = z > 0
        grads = {"b": None}
        grads["w"] = mask * x
        grads["w"][0] += 1
        return z.sum(), grads

    first, steps = f.__code__.co_firstlineno, recording(f, numbers(2), numbers(2, seed=1)).assignments
    assert [(step.name, step.line - first, step.kind) for step in steps] == [
        *[("w", 0, "argument"), ("x", 0, "argument"), ("z", 1, "assigned"), ("mask", 2, "assigned")],
        *[("grads['b']", 3, "assigned"), ("grads['w']", 4, "assigned"), ("grads['w']", 5, "changed")],
        *[("return[0]", 6, "returned"), ("return[1]['b']", 6, "returned"), ("return[1]['w']", 6, "returned")],
    ]
    assert (steps[2].source, steps[2].file) == ("z = w * x", __file__)
    assert steps[6].tensor.data[0] == steps[5].tensor.data[0] + 1


def test_a_number_is_one_leaf_from_its_assignment_on():
    def f(x):
        w = 0.5
        row, out = x[0], np.zeros(2)
        x *= 2
        out[0] += w * row[0]
        return out.sum()

    run = recording(f, numbers(2, 2))
    assert {step.tensor for step in run.assignments if step.name == "w"} == {run.leaves["w"]}
    assert run.leaves["w"] in set(ancestors(run.result))


def test_an_array_that_one_line_computes_twice_is_one_node():
    def f(W, x):
        y = np.exp(W @ x - np.max(W @ x)) / np.exp(W @ x - np.max(W @ x)).sum()
        again = W @ x
        return -np.log(y[0]) + (again + 1) @ (again + 2)

    run = recording(f, W := numbers(3, 2), x := numbers(2))
    run.result.backward()
    counts = Counter(node.op.name for node in ancestors(run.result) if node.op)
    assert (counts["exp"], counts["matmul"], counts["add"]) == (1, 3, 3)
    assert np.allclose(run.leaves["W"].grad, differences(lambda W: f(W, x), W), atol=1e-6)


def test_statements_on_one_line():
    exec(
        "def f(x):\n w = 0.5; out = np.zeros(2); h = np.tanh(w); out[0] = h * x; return out[0] * w", made := {"np": np}
    )
    run = recording(made["f"], 2.0)
    run.result.backward()
    assert run.leaves["w"].grad == pytest.approx(2 * np.tanh(0.5) + 1 / np.cosh(0.5) ** 2)


def test_code_on_tensors_is_only_named():
    def f(x):
        scale, w = 0.5, mg.Tensor(x)
        L = (scale * w).sum()
        return L

    assert names_in(mg.record(f, numbers(2))) == {"scale", "w", "L", None}


def test_a_package_that_is_installed_in_any_folder_is_not_the_users_code(tmp_path):
    (tmp_path / "tools-1.0.dist-info").mkdir()
    assert is_library(str(tmp_path / "tools" / "inner" / "module.py")) and is_library(np.__file__)
    assert not is_library(str(tmp_path / "course" / "homework.py")) and not is_library("<cell 3>")


def test_code_without_a_file():
    variables = {}
    exec("from numpy import *\nw = 0.5\ndef f(x):\n    o = tanh(w * x)\n    return float(o ** 2)", variables)
    run = recording(variables["f"], 2.0)
    run.result.backward()
    assert run.leaves["w"].grad == pytest.approx(4 * math.tanh(1) / math.cosh(1) ** 2)


def shares_memory(W, row):
    W[0] = 5.0  # here
    return np.sum(W * row)


def in_place(W, row):
    h = W * 2
    h.sort()  # here
    return h[0, 0]


def leaves_the_graph(W, row):
    total = np.sum(W)
    lost = np.ma.masked_less(W * 2, 0).sum()  # here
    return total + lost


def hidden_number(W, row):
    total = np.sum(W)
    return total + 2 * statistics.fmean([total, 1])  # here


def written_by_a_function(W, row):
    out = np.zeros(3)
    np.put(out, [1], W[0, :1])  # here
    return out.sum()


def made_together(W, row):
    whole, part = operator.itemgetter(..., slice(4))(np.zeros(6))
    part[:] = W[1]
    return whole.sum()  # here


def several_results(W, row):
    values = np.linalg.eigh(W @ W.T).eigenvalues  # here
    return values[0]


@functools.cache
def remembered(x):
    return x * x


def cached(W, row):
    return W.sum() + remembered(W[0, 0])  # here


def no_rule(W, row):
    h = np.sinc(W)  # here
    return h.sum()


def new_shape(W, row):
    h = W * 2
    h.shape = (4, 3)  # here
    return h[0].sum()


def masked(W, row):
    M = np.ma.ones((3, 4))  # here
    return np.sum(W * M)


def exact_type(W, row):
    if type(W) is np.ndarray:  # here
        W = W * 2
    return W.sum()


@pytest.mark.parametrize(
    "f",
    [
        *(shares_memory, in_place, leaves_the_graph, hidden_number, written_by_a_function, made_together),
        *(several_results, cached, no_rule, new_shape, masked, exact_type),
    ],
)
def test_what_cannot_be_followed_is_an_error_that_names_the_line(f):
    W, before = numbers(3, 4), sys.gettrace()
    with pytest.raises(mg.GraphError, match=r"line \d+: .*# here" if f is not shares_memory else "shares its memory"):
        mg.record(f, W, W[0])
    assert np.array_equal(W, numbers(3, 4)) and np is sys.modules["numpy"] and sys.gettrace() is before


def test_a_function_without_a_rule_may_stand_in_the_backward_pass():
    L, slope = mg.record(lambda x: (x.sum(), np.sinc(x)), numbers(2))
    L.backward()
    with pytest.raises(mg.GraphError, match="cannot pass sinc"):
        slope.sum().backward()


def test_the_functions_own_errors_pass_through():
    with pytest.raises(ValueError, match="matmul: Input operand"):
        mg.record(lambda a: a @ a, numbers(2, 3))
    with pytest.raises(TypeError, match="calls a function"):
        mg.record(1.0)
    with pytest.raises(ValueError, match="nothing to differentiate"):
        mg.record(lambda word, n: word * n, "ab", 3)


def test_float32_and_second_derivatives():
    def f(x, power):
        out = np.zeros_like(x)
        out[:2] = x[1:] ** 3 * power
        return out.sum()

    run = recording(f, np.float32([1, 2, 3]), 0.1)
    x = run.leaves["x"]
    slope = run.result.gradients(mg.Tensor(1.0, requires_grad=False))[x]
    slope.sum().backward()
    assert x.dtype == np.float32 and np.allclose(x.grad, [0, 1.2, 1.8])
