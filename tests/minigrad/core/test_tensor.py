import contextlib
import copy
import math
import operator
import pickle
import traceback

import numpy as np
import pytest

import minigrad as mg

WHAT_TO_WRITE = r"mg\.stack.*\.data.*\.item\(\)"


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (3, "d"),
        (True, "d"),
        (10**30, "d"),
        ([1, 2], "d"),
        (np.int8(1), "d"),
        (np.float32(1), "f"),
        (np.ones(2, "f"), "f"),
    ],
)
def test_a_tensor_is_float64_unless_it_was_float32(data, dtype):
    x = mg.Tensor(data)
    assert (x.dtype, x.shape, x.requires_grad, x.grad) == (dtype, np.shape(data), True, None)


def test_a_tensor_copies_its_data():
    array = np.ones(2)
    x = mg.Tensor(array)
    array[0] = 9
    assert x.data.tolist() == [1, 1]


@pytest.mark.parametrize(
    "other",
    [2, 2.5, np.sqrt(2), np.array([1, 2]), np.ones(2), [1, 2], True, mg.Tensor(2, requires_grad=False)],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(), (2,)])
def test_float32_stays_float32(other, shape):
    x = mg.Tensor(np.ones(shape, np.float32))
    for f in (operator.add, operator.mul, operator.truediv, operator.pow, np.maximum):
        for y in (f(x, other), f(other, x)):
            y.sum().backward()
            assert isinstance(y, mg.Tensor)
            assert y.dtype == y.grad.dtype == x.grad.dtype == np.float32


def test_named_returns_the_same_tensor():
    h = mg.Tensor([[1, 2]]) * 2
    assert h.named("h", labels={-1: ["a", "b"]}) is h
    assert (h.name, h.labels) == ("h", {1: ["a", "b"]})


def test_printing():
    w = mg.Tensor(0.5, name="w")
    assert (f"{w * 3:.3f}", f"{w}", str(w + 1)) == ("1.500", "Tensor(0.5, name='w')", "Tensor(1.5, op=add)")
    assert repr(mg.Tensor(np.ones(2, "f")).detach()) == "Tensor([1., 1.], requires_grad=False, dtype=float32)"


def test_comparisons_give_numpy_and_hashing_is_by_identity():
    x, twin = mg.Tensor([1, 3]), mg.Tensor([1, 3])
    results = [x == twin, x != 3, x < 2, operator.le(2, x), np.array([2, 2]) > x, x >= twin, x == "a", np.isfinite(x)]
    assert all(isinstance(result, np.ndarray) for result in results)
    assert np.array(results).tolist() == [[1, 1], [1, 0], [1, 0], [0, 1], [1, 0], [1, 1], [0, 0], [1, 1]]
    assert (x.argmax(), np.argmin(x), bool(x[0]), bool(x[0] - 1)) == (1, 0, True, False)
    assert len({x, twin}) == 2


def test_a_tensor_is_a_sequence_of_tensors():
    x = mg.Tensor([[1, 2], [3, 4], [5, 6]])
    first, _, last = x
    (first @ last).backward()
    assert (len(x), x.ndim, x.size, x.grad.tolist()) == (3, 2, 6, [[5, 6], [0, 0], [1, 2]])


LEAVING = {
    "math.exp": math.exp,
    "float": float,
    "int": int,
    "np.asarray": np.asarray,
    "np.array": lambda t: np.array([t, t]),
    "np.mean": lambda t: np.mean([t, t]),
    "an op on a list": lambda t: mg.relu([t, t]),
    "an operand that is a list": lambda t: t * [t, t],
    "Tensor": mg.Tensor,
    "array[:] = t": lambda t: np.zeros(2).__setitem__(slice(None), t),
    "array += t": lambda t: operator.iadd(np.zeros(2), t),
    "t[i] = 0": lambda t: t.reshape(1).__setitem__(0, 0),
    "deepcopy": lambda t: copy.deepcopy(t * 2),
}


@pytest.mark.parametrize("leave", LEAVING.values(), ids=LEAVING)
def test_the_graph_is_never_dropped_in_silence(leave):
    with pytest.raises(TypeError, match=WHAT_TO_WRITE):
        leave(mg.Tensor(2))


def test_assigning_to_one_entry_of_an_array_shows_what_to_write():
    """NumPy wraps our error in a ValueError of its own for any object that can be indexed. Python prints both."""
    array = np.zeros(2)
    with pytest.raises((TypeError, ValueError)) as caught:
        array[0] = mg.Tensor(2)
    assert "mg.stack" in "".join(traceback.format_exception(caught.value))
    assert not array.any()


def test_leaving_the_graph_on_purpose():
    x = mg.Tensor([2.0])
    detached = (x * x).detach()
    (detached * x).backward()
    assert (x.grad, detached.grad, detached.inputs) == (4, None, ())
    assert (math.sqrt(detached), int(detached), np.asarray(detached), type(x.item())) == (2, 4, 4, float)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_new_leaf(duplicate):
    x = mg.Tensor(np.ones(2, "f"), name="x")
    x.sum().backward()
    y = duplicate(x)
    y.data += 1
    y.sum().backward()
    assert (y.name, y.dtype, x.data[0], x.grad[0], y.data[0], y.grad[0]) == ("x", "f", 1, 1, 2, 2)


@pytest.mark.parametrize("shape", [(), (2,)])
def test_updates_go_through_data(shape):
    p = mg.Tensor(np.ones(shape, "f"), name="p")
    (3 * p).sum().backward()
    with pytest.raises(mg.GraphError, match=r"p\.data -= lr \* p\.grad"):
        p -= 0.25 * p.grad
    p.data -= np.float64(0.25) * p.grad
    assert (p.data.max(), p.dtype, p.op) == (0.25, "f", None)


def test_augmented_assignment_makes_a_new_node():
    start = mg.Tensor([1, 2])
    total = first = start + 0
    total += 1
    total *= start
    total.sum().backward()
    assert (start.data.tolist(), first.data.tolist(), start.grad.tolist()) == ([1, 2], [1, 2], [3, 5])


@pytest.mark.parametrize("update", [operator.imul, operator.iadd, operator.isub, operator.itruediv, operator.ipow])
def test_an_update_that_would_do_nothing_is_refused(update):
    for block in (contextlib.nullcontext(), mg.no_grad()):
        p = mg.Tensor([1, 2], name="W")
        with block, pytest.raises(mg.GraphError, match=r"W\.data \*= 0\.1"):
            update(p, 0.1)
        with block:
            total = mg.Tensor(0)
            total += mg.Tensor(1) * 2  # the usual way to add up losses


@pytest.mark.parametrize("block", [contextlib.nullcontext, mg.no_grad])
@pytest.mark.parametrize("start", [[0, 0], [1, 2]])
def test_so_is_an_update_by_a_tensor(start, block):
    p = mg.Tensor(start)
    for step in (mg.grad(lambda p: ((p - 3) ** 2).sum())(p), 0.1 * p):
        with block(), pytest.raises(mg.GraphError, match="Update its values"):
            p -= step
    with block():
        total = mg.Tensor([0, 0])
        total -= p * 2
    assert total.data.tolist() == [-2 * x for x in start]


def test_constants_and_indices_are_copied_when_captured():
    w, c, ids, nested = mg.Tensor([1, 1]), np.array([4.0]), np.array([0]), [[0]]
    y = w[ids] * c + w[(nested,)]
    c[0], ids[0], nested[0][0] = 9, 1, 1
    y.backward()
    assert w.grad.tolist() == [5, 0]


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("change", [lambda w: mg.optim.SGD([w], 0.1).step(), lambda w: setattr(w, "data", w.data + 1)])
def test_an_old_graph_refuses_to_answer_for_new_values(shape, change):
    w = mg.Tensor(np.ones(shape), name="w")
    loss = w * w
    loss.backward()
    change(w)
    for ask in (loss.backward, (loss + w).backward, lambda: mg.explain(loss, w)):
        with pytest.raises(mg.GraphError, match=r"w .*has changed since this graph was built"):
            ask()
    assert (loss.item(), w.grad) == (1, 2)


def test_backward_takes_an_upstream_gradient():
    x = mg.Tensor(np.ones(2, "f"))
    (x * 2).backward([1, 10])
    assert (x.grad.tolist(), x.grad.dtype) == ([2, 20], "f")


MISTAKES = [
    (lambda W, v: (W * 2).backward(), ValueError, r"needs a scalar.*\(2, 3\).*\.sum\(\)\.backward\(\)"),
    (lambda W, v: W.backward(np.ones(3)), ValueError, r"\(2, 3\) needs g in that shape, not \(3,\)"),
    (lambda W, v: W.detach().sum().backward(), mg.GraphError, "depends on no tracked tensor"),
    (lambda W, v: W + v, ValueError, r"add cannot take W of shape \(2, 3\) and v of shape \(2,\).*x\[:, None\]"),
    (lambda W, v: W @ v, ValueError, r"matmul cannot take W .* and v .*\(3\).*\(2\).*\.T missing"),
    (lambda W, v: v[0] @ v[1], ValueError, r"multiply by a scalar with \*"),
    (lambda W, v: 2 @ v[1], ValueError, r"multiply by a scalar with \*"),
    (lambda W, v: W[5], IndexError, r"index cannot take W of shape \(2, 3\).*5"),
    (lambda W, v: W[v], TypeError, "v of shape .* cannot be an index"),
    (lambda W, v: W.sum(axis=2), ValueError, "sum cannot take W.*axis 2"),
    (lambda W, v: W.reshape(4), ValueError, "reshape cannot take W"),
    (lambda W, v: W.item(), ValueError, "needs one number.*use .data"),
    (lambda W, v: list(v[0]), TypeError, "a scalar has no length"),
    (lambda W, v: setattr(W, "data", v), ValueError, r"W of shape \(2, 3\) cannot take values of shape \(2,\)"),
    (lambda W, v: setattr(-W, "data", W), mg.GraphError, "computed by negative"),
    (lambda W, v: W.named("W", labels={0: "abc"}), ValueError, "one word for each cell"),
    (lambda W, v: W * "2", TypeError, "holds real numbers, not '2'"),
    (lambda W, v: mg.Tensor(1j), TypeError, "holds real numbers"),
    (lambda W, v: mg.Tensor(None), TypeError, "holds real numbers"),
    (lambda W, v: mg.Tensor(1, dtype=int), TypeError, "float32 or float64"),
    (lambda W, v: mg.Tensor(1, False), TypeError, "name is a string"),
]


@pytest.mark.parametrize(("mistake", "kind", "message"), MISTAKES)
def test_a_mistake_is_told_in_the_learners_terms(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(mg.Tensor(np.ones((2, 3)), name="W"), mg.Tensor([1, 2], name="v"))
