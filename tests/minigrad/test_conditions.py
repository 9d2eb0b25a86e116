import gc
import json
import pickle
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad import conditions
from minigrad.conditions import branches_of
from minigrad.core import ancestors, rules


def run_again(loss, leaf, new):
    values = {leaf: new}
    for node in ancestors(loss):
        if node.op:
            values[node] = node.op.forward(*(values.get(x, x.data) for x in node.inputs), **node.params)
    return values[loss]


def updated_in_place(x):
    mask = x > 0
    mask &= x < 1
    return x * mask


def counted(x):
    return x.sum() * sum(entry > 0 for entry in x)


DECIDING = [
    lambda x: mg.where(x > 0, x, 0.01 * x),
    lambda x: mg.where(x[0] * 2 >= x[1], x, -x),
    lambda x: x * np.sign(x) + np.sign(x[0] * 2),
    lambda x: x * ((x > 0) & ~(x > 1) | (x < -1)),
    lambda x: x * ((x > 0) + (x > 1)),
    lambda x: x * (1 - (np.zeros(3) < x).astype(float)),
    lambda x: x * np.where(x > 0, 1, 0.1),
    lambda x: x * (0.9 * (x[0] > 0) + 0.1),
    lambda x: (x * (x > 0)).sum() / (x > 0).sum(),
    lambda x: (x * (x > 0)[:, None]).T + (x != x.max()).reshape(3, 1).T,
    lambda x: x * (x > 1.5).copy().any(),
    lambda x: x * (x > 1).sum().astype(bool),
    lambda x: x * (0.6 * (x > 0).sum() - 0.2).astype(int),
    lambda x: x * (x > 0).flatten() + (x > 0)[None].transpose().squeeze() + (x > 1).max() * (x > 0).cumsum(),
    lambda x: x / np.count_nonzero(x > 0),
    lambda x: x * mg.one_hot(x.argmax(), 3),
    updated_in_place,
    counted,
]


@pytest.mark.parametrize("f", DECIDING)
def test_a_graph_that_is_run_again_decides_again(f):
    x, new = mg.Tensor([0.5, -2, 1.75]), np.array([-0.5, 0.75, -3])
    y = f(x)
    np.testing.assert_array_equal(y.data, f(x.data))
    np.testing.assert_array_equal(run_again(y, x, new), f(new))
    assert branches_of(y) == []


def test_a_comparison_serves_as_numpys_own_result():
    x = mg.Tensor([1, -2, 3])
    mask, one, count, share = x > 0, x[0] > 0, (x > 0).sum(), (x > 0).mean()
    assert (mask.dtype, mask.tolist(), x.data[mask].tolist(), x[mask].data.tolist()) == (
        bool,
        [1, 0, 1],
        [1, 3],
        [1, 3],
    )
    assert (repr(mask), repr(one), f"{one} {share:.2f}") == (repr(x.data > 0), repr(np.True_), "True 0.67")
    assert (bool(one), {True: "yes"}[one], "abc"[count], round(share, 1)) == (True, "yes", "c", 0.7)
    assert json.loads(json.dumps(share)) == 2 / 3
    assert type(pickle.loads(pickle.dumps(mask))) is np.ndarray
    assert (np.count_nonzero(mask), np.nonzero(mask)[0].tolist(), np.array([share, share]).dtype) == (2, [0, 2], float)
    other = one
    other &= False
    assert one and not other


@pytest.mark.parametrize("count", [lambda x: (x > 0).sum(), lambda x: np.count_nonzero(x > 0), np.argmax])
@pytest.mark.parametrize(
    "use",
    [
        np.zeros,
        np.iterable,
        lambda n: np.arange(2).reshape(n),
        lambda n: np.random.default_rng(0).normal(size=n),
        lambda n: np.tile([1], n),
        lambda n: [0] * n + n * [1],
        lambda n: "-" * n,
        lambda n: n in ["all", None, 2],
        lambda n: np.ones(1, "f") / n,
        lambda n: pickle.loads(pickle.dumps(n)),
    ],
)
def test_a_count_serves_as_numpys_own_integer(count, use):
    x = mg.Tensor([1, -2, 3])
    assert repr(use(count(x))) == repr(use(count(x.data)))


@pytest.mark.parametrize("other", [np.array([1, -2, 3]), [1, -2, 3]])
def test_every_numpy_function_takes_a_count_where_it_takes_an_integer(other):
    count, compared = (mg.Tensor([1, -2]) > 0).sum(), 0
    for function in rules.NUMPY:
        try:
            expected = function(other, np.int64(1))
        except (TypeError, ValueError, IndexError, AttributeError):  # NumPy itself takes no such arguments
            continue
        assert repr(function(other, count)) == repr(expected), function
        compared += 1
    assert compared > 30


def test_a_mask_that_was_written_to_is_a_constant():
    x = mg.Tensor([1, -2])
    mask = x > 0
    mask[1] = True
    y = x * mask
    assert (y.data.tolist(), y.inputs[1].op) == ([1, -2], None)


def test_float32_stays_float32():
    x = mg.Tensor(np.ones(2, "f"))
    assert {(x * (x > 0)).dtype, (x.detach() * (x > 0)).dtype, mg.where(x > 0, x, 0).dtype} == {np.dtype("f")}


@pytest.mark.parametrize("made", ["before the update", "after it, from the old graph"])
def test_a_mask_outlives_an_update(made):
    W = mg.Tensor([0.1, 2.0])
    h = W * 1
    mask = abs(h) > 1
    W.data = [5, 5]
    loss = (W * (mask if made == "before the update" else abs(h) > 1)).sum()
    loss.backward()
    assert W.grad.tolist() == [0, 1]
    assert mg.explain(loss, W)


def test_a_logged_accuracy_does_not_keep_its_graph_alive():
    W, accuracies, graphs = mg.Tensor([1.0, -1.0]), [], []
    for _ in range(5):
        scores = W * 2
        accuracies.append((scores > 0).mean())
        graphs.append(weakref.ref(scores))
        W.data += 0.1
    gc.collect()
    assert [graph() is None for graph in graphs] == [True] * 4 + [False]


@pytest.mark.parametrize("f", [lambda x: x[x.argmax()] ** 2, lambda x: x[np.argsort(x)] @ np.arange(3.0)])
def test_a_derivations_program_picks_its_indices_again(f):
    x, new, program = mg.Tensor([0.5, -2, 1.75], name="x"), np.array([3.0, 0.75, -3]), {}
    exec(mg.explain(f(x), x).code, program)
    np.testing.assert_allclose(program["gradient"](x=new), mg.grad(f)(new))


def written_to(w):
    mask = mg.stack([w, w]) > 0
    mask[0] = False
    return w * mask


@pytest.mark.parametrize(
    "f",
    [
        lambda w: 3 * w if w > 0 else -5 * w,
        lambda w: max(3 * w, -5 * w),
        lambda w: 3 * w if mg.relu(w) else w,
        lambda w: [w, 3 * w][mg.stack([-w, w]).argmax()],
        lambda w: w * int(w > 0),
        lambda w: w * (3 if np.allclose(w, 1.5, atol=0.6) else 1),
        lambda w: w * (3 if np.array_equal(mg.relu(w), w) else 1),
        lambda w: mg.stack([-w, w])[[mg.stack([-w, w]).argmax()]],
        lambda w: w * np.arange(2)[mg.stack([w, w]) > 0].sum(),
        lambda w: w * np.array(mg.stack([w, w]) > 0, float),
        lambda w: mg.cross_entropy(w * np.eye(2), [0, 1], mask=mg.stack([w, w]) > 0),
        written_to,
        lambda w: w * len(np.nonzero(mg.stack([w, 2 * w]) > 0)[0]),
        lambda w: w * {True: 3, False: 5}[w > 0],
    ],
)
def test_a_comparison_that_python_reads_is_kept_as_a_branch(f):
    w, other = mg.Tensor(1.0), mg.Tensor(1.0)
    assert other > 0
    branches = branches_of(f(w))
    for new, is_same in [(2.0, True), (-1.0, False)]:
        assert all(np.array_equal(run_again(node, w, new), outcome) for node, outcome in branches) == is_same
    w.data = 2
    assert branches_of(3 * w) == []


def test_a_comparison_that_an_op_takes_is_no_branch():
    x = mg.Tensor([1.0, -2.0])
    assert branches_of(mg.where(x > 0, x, 0).sum() + x[x.argmax()] + x[x > 0].sum() / (x > 0).sum()) == []


def test_branches_take_bounded_memory_and_say_when_one_may_be_lost(monkeypatch):
    monkeypatch.setattr(conditions, "_log", conditions._Log())
    monkeypatch.setattr(conditions._Log, "LIMIT", 10_000)
    w = mg.Tensor(1.0)
    early, graphs = 3 * w, []
    for _ in range(100):
        h = w * 2
        graphs.append(weakref.ref(h))
        assert h > 0
    assert sum(graph() is not None for graph in graphs) < 10
    assert branches_of(3 * w)
    with pytest.raises(mg.GraphError, match="too many comparisons"):
        branches_of(early)


def test_a_training_loop_with_an_if_keeps_only_its_last_graph():
    W, graphs = mg.Tensor([1.0, 2.0]), []
    for _ in range(5):
        L = W.sum()
        graphs.append(weakref.ref(L))
        assert L > 0
        W.data = W.data + 1
    assert [graph() is None for graph in graphs] == [True] * 4 + [False]
