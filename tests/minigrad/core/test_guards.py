"""No write into an array gives a wrong gradient."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg

ARRAYS = [lambda w: w.data, lambda w: w.data[:1], lambda w: w.data.reshape(2, 1).T[0], lambda w: np.asarray(w.data)]


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("taken", ["before the forward pass", "after it"])
@pytest.mark.parametrize("array_of", ARRAYS)
def test_a_write_into_a_leaf_outdates_its_graph(array_of, taken, tracked):
    w, v = mg.Tensor([3, 1], name="w", requires_grad=tracked), mg.Tensor([1, 1])
    early = array_of(w) if taken == "before the forward pass" else None
    L = (w * w * v).sum()
    (array_of(w) if early is None else early)[0] = 100
    with pytest.raises(mg.GraphError, match=r"w of shape \(2,\) has changed"):
        L.backward()
    (w * w * v).sum().backward()
    assert v.grad.tolist() == [10_000, 1]


@pytest.mark.parametrize(
    "write",
    [
        lambda h: h.data.__setitem__(h.data < 0, 0),
        lambda h: h.data[:1].__setitem__(0, 0),
        lambda h: h.data.__imul__(2),
        lambda h: np.add.at(h.data, [0], 1),
        lambda h: h.inputs[0].data.__setitem__(0, 0),  # a constant
        lambda h: h.operands[1].__setitem__(0, 0),
        lambda h: h.inputs[1].reshape(-1).data.__setitem__(0, 0),  # a view of the leaf
    ],
)
def test_a_write_into_a_computed_value_is_refused(write):
    w = mg.Tensor([-2, 3])
    h = np.ones(2) * w
    with pytest.raises(ValueError, match=r"mg\.where\(condition, value, t\)"):
        write(h)
    assert h.data.tolist() == w.data.tolist() == [-2, 3]


def test_a_computed_value_is_otherwise_an_ordinary_array():
    values = (mg.Tensor([1, 2]) * 2).data
    mine = values.copy()
    mine[0] = 7
    mine *= 2
    assert (mine.tolist(), repr(values), type(values.sum())) == ([14, 8], "array([2., 4.])", np.float64)
    assert {type(x) for x in (values + 1, np.exp(values), pickle.loads(pickle.dumps(values)))} == {np.ndarray}


def test_reading_a_leaf_or_putting_its_value_back_outdates_nothing():
    w = mg.Tensor([3, np.nan])
    held, L = w.data, w[0] ** 2
    held[0] += 1
    held[0] -= 1
    L.backward()
    assert w.grad.tolist() == [6, 0]


def test_no_copy_is_kept_once_nobody_holds_the_array():
    w = mg.Tensor([3, 1])
    for _ in range(2):
        L = (w * w).sum()
        assert w.guard.original is None
        L.backward()
        w.data -= 0.1 * w.grad


ACTIONS = st.sampled_from(["forward", "backward", "hold", "drop", "write", "write held", "update", "assign", "read"])


@settings(max_examples=10 * settings().max_examples)
@given(st.lists(ACTIONS, max_size=12))
def test_in_any_order_a_gradient_is_right_or_refused(actions):
    w, held = mg.Tensor([3.0, 1.0]), np.zeros(1)
    for action in ["forward", *actions, "backward"]:
        if action == "forward":
            L, used, assigned = (w * w).sum(), mg.core.plain(w).copy(), False
        elif action == "backward":
            w.grad = None
            if assigned or not np.array_equal(used, mg.core.plain(w)):
                with pytest.raises(mg.GraphError):
                    L.backward()
            else:
                L.backward()
                np.testing.assert_array_equal(w.grad, 2 * used)
        elif action in ("hold", "drop"):
            held = w.data[1:] if action == "hold" else np.zeros(1)
        elif action == "write":
            w.data[0] += 1
        elif action == "write held":
            held[0] += 1
        elif action == "update":
            w.data += 1
            assigned = True
        elif action == "assign":
            w.data, assigned = w.data + 1, True
        else:
            assert w.data.sum() > 0
