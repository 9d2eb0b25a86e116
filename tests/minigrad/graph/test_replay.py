import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import BranchError, recompute, replay


def test_values_at_other_inputs_leave_the_graph_alone():
    w = mg.Tensor([1.0, -2.0])
    h = np.where(w > 0, w, 0.1 * w)
    L = (h**2).sum()
    assert replay(L, {w: np.array([-10.0, 3.0])})[L] == 10
    assert replay(L, {h: np.array([1.0, 2.0])})[L] == 5
    assert (L.item(), w.data.tolist()) == (1.04, [1, -2])


def test_a_mask_picks_anew_unless_it_picks_another_number_of_entries():
    w = mg.Tensor([1.0, -2.0])
    L = w[w > 0].sum() + 10 * w[w.argmax()]
    assert replay(L, {w: np.array([-1.0, 3.0])})[L] == 33
    with pytest.raises(BranchError, match="another number of entries"):
        replay(L, {w: np.array([1.0, 3.0])})


def test_a_python_branch_is_kept_only_while_it_holds():
    w = mg.Tensor(1.0, "w")
    L = 3 * w if w > 0 else -5 * w
    assert replay(L, {w: 2.0})[L] == 6
    with pytest.raises(BranchError, match="another branch"):
        replay(L, {w: -1.0})


def test_a_loop_that_would_run_more_often():
    h = w = mg.Tensor(2.0)
    while h < 10:
        h = h * w
    assert replay(h, {w: 2.1})[h] == pytest.approx(2.1**4)
    with pytest.raises(BranchError):
        replay(h, {w: 1.5})


def test_a_node_may_be_given_another_equation():
    w = mg.Tensor(3.0)
    a = w + 1
    L = 2 * a
    assert recompute([a, L], {w: 5.0, a: lambda value: value(w) - 1})[L] == 8


def test_values_must_fit():
    w = mg.Tensor([1.0, 2.0], "w")
    with pytest.raises(ValueError, match="w of shape"):
        replay(w.sum(), {w: np.ones(3)})
