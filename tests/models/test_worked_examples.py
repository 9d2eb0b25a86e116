import pytest

import minigrad_models as mm


def near(*values):
    return pytest.approx(values, abs=1e-6)


def test_the_neuron_and_one_step_of_descent():
    n = mm.neuron()
    n.L.backward()
    assert (n.L.item(), n.w1.grad, n.w2.grad) == near(0.705995, 0.307700, -0.727977)
    after = mm.neuron(w1=n.w1.data - 0.1 * n.w1.grad, w2=n.w2.data - 0.1 * n.w2.grad)
    assert (after.w1.item(), after.w2.item(), after.L.item()) == near(0.469230, -0.227202, 0.646385)


def test_the_two_step_rnn():
    n = mm.two_step_rnn()
    n.L.backward()
    assert (n.L.item(), n.w_z.grad, n.W_h.grad) == near(0.993438, 0.641456, -0.418406)
    assert (n.c1.grad, n.c2.grad, n.W_e.grad) == near(0.186324, -0.603535, 0.813485)
    assert (n.z2.grad * n.c2.data, n.z1.grad * n.c1.data) == near(0.502945, 0.310540)
    assert [(t.name, t.group.label) for t in (n.h1, n.a)] == [("h₁", "step 1"), ("a", "step 2")]
