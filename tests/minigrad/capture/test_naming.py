import gc
import io
import pdb
import sys
import textwrap
import weakref

import numpy as np
import pytest

import minigrad as mg
from minigrad.core import ancestors
from minigrad.show.derivation.chain import Chain


def names_in(L):
    chain = Chain(L)
    return [chain.name(x) for x in chain.variables]


def test_variables_name_their_tensors_in_the_block_only():
    w, x = mg.Tensor(0.5), mg.Tensor(1.5)
    with mg.naming():
        b = w * x
        h = mg.tanh(b)
        loss = (h - 1) ** 2
    later = loss * 2
    assert [t.name for t in (w, x, b, h, loss, later)] == ["w", "x", "b", "h", "loss", None]


def test_inside_functions_with_the_outermost_name_winning():
    def layer(weights, inputs):
        z = weights * inputs
        out = mg.tanh(z)
        return out

    def squared(a):
        twice = 2 * a  # assigned after this function's last op
        return twice

    w, x = mg.Tensor(0.5), mg.Tensor(1.5)
    with mg.naming():
        h = layer(w, x)
        L = squared(h) + 1
    assert names_in(L) == ["w", "x", "z", "h", "twice", "L"]


def test_a_loop_counts_from_its_starting_state():
    w = mg.Tensor(0.5)
    with mg.naming():
        h = mg.Tensor(0.1)
        for _ in range(2):
            h = mg.tanh(w * h)
        L = h**2
    assert names_in(L) == ["w", "h₀", "h₁", "h₂", "L"]


def test_a_second_variable_does_not_rename():
    with mg.naming():
        previous = mg.Tensor(0.1)
        for _ in range(2):
            hidden = mg.tanh(previous)
            previous = hidden
        L = previous**2
    assert names_in(L) == ["previous", "hidden₁", "hidden₂", "L"]


def test_your_own_names_stay():
    with mg.naming():
        w = mg.Tensor(0.5, name="θ")
        h = mg.tanh(w)
        L = (h * h).named("E")
        h.named("state")
        L + 1
    assert names_in(L) == ["θ", "state", "E"]


def test_parameters_take_their_attributes_name_in_any_class():
    class Neuron:
        def __init__(self):
            self.w, self.b = [mg.Tensor(0.5), mg.Tensor(0.1)], mg.Tensor(0.0)

        def __call__(self, x):
            return sum((wi * xi for wi, xi in zip(self.w, x)), self.b)

    class Net:
        def __init__(self):
            self.neurons = [Neuron()]

    net = Net()
    with mg.naming():
        L = net.neurons[0]([1.0, 2.0])
    assert names_in(L) == ["neurons[0].w[0]", "neurons[0].w[1]", "neurons[0].b", "L"]


def test_a_functions_arguments_and_a_comprehensions_variable_are_no_names():
    def doubled(anything):
        return anything.relu() * 2

    w = mg.Tensor(0.5)
    with mg.naming():
        scores = [doubled(w + i) for i in range(2)]
        L = sum(s * s for s in scores)
    assert names_in(L) == ["w", "scores[0]", "scores[1]", "L"]


def test_a_modules_forward_and_its_data():
    class Net(mg.nn.Module):
        def __init__(self):
            self.hidden = mg.nn.Linear(2, 3)

        def forward(self, x):
            z = self.hidden(x)
            return mg.relu(z)

    X, y, net = np.ones((4, 2)), np.array([0, 2, 1, 1]), Net()
    with mg.naming():
        L = mg.cross_entropy(net(X), y)
    assert {"X", "y", "z", "hidden.weight", "hidden.bias"} <= set(names_in(L))


def test_explain_inside_the_block_sees_the_last_assignment():
    w = mg.Tensor(3.0)
    with mg.naming():
        cost = w**2
        assert str(mg.explain(cost, w)).startswith("∂cost/∂w")


def test_nothing_is_kept_alive():
    table, ids = mg.Tensor(np.eye(2)), np.array([1, 0])
    with mg.naming():
        rows = table[ids]
    alive = weakref.ref(rows)
    del rows
    locals()  # before Python 3.13, reading a frame leaves a copy of its variables there, which this renews
    gc.collect()
    assert alive() is None


def test_our_own_cells_name_their_gates_and_a_row_of_an_array_keeps_the_arrays_name():
    cell, xs, h = mg.nn.GRUCell(2, 3, seed=0), np.arange(4.0).reshape(2, 2), None
    with mg.naming():
        for t in range(2):
            h = cell(xs[t], h)
        L = h.sum()
    assert {"r₁", "z₂", "n₂", "h₂", "xs[0]", "xs[1]"} <= set(names_in(L))


def test_reshaped_targets_keep_their_name():
    S, y = mg.Tensor(np.arange(6.0).reshape(2, 3)), np.array([2, 1])
    with mg.naming():
        L = -mg.log(np.take_along_axis(mg.softmax(S), y[:, None], 1)).mean()
    assert "one_hot(reshape(y.reshape(2,1), 2))" in str(mg.explain(L, S))


def leaves_of(L):
    return [x.name for x in ancestors(L) if not x.op]


def test_an_array_that_is_made_anew_or_refilled_is_a_new_value_and_one_that_stays_is_one_node():
    W, b, buffer = mg.Tensor(np.eye(3)), np.zeros(3), np.zeros(3)
    with mg.naming():
        L = 0 * W.sum()
        for word in [1, 2, 1]:
            x = np.eye(3)[word].copy()
            buffer[:] = x
            L = L + (W @ x + b) @ buffer
    assert leaves_of(L) == ["W", None, "x", "b", "buffer", "x", "buffer", "x", "buffer"]


@pytest.mark.parametrize("value", [1.0, np.ones(1)])
def test_one_object_in_two_variables_has_the_name_that_was_typed(value):
    w = mg.Tensor(0.5)
    x = y = value
    with mg.naming():
        L = 1.0 * (y - mg.tanh(w * x)) ** 2
        M = (y - x * w) * mg.maximum(w, 1.0)
    assert leaves_of(L) == ["w", "x", "y", None, None]
    assert leaves_of(M) == ["w", "x", "y", None]


def test_equal_arrays_keep_their_own_names_and_equal_rows_their_own_numbers():
    W, b, h, rows = mg.Tensor(np.eye(2)), np.zeros(2), np.zeros(2), np.ones((2, 2))
    with mg.naming():
        L = W @ h + b + W @ np.zeros(2) + W @ rows[1] + W @ rows[:, 0]
    assert leaves_of(L) == ["W", "h", "b", None, "rows[1]", None]


def test_an_array_of_integers_keeps_its_name():
    W, X = mg.Tensor(np.eye(2)), np.eye(2, dtype=int)
    with mg.naming():
        L = mg.linear(X, W)
    assert leaves_of(L) == ["W", "X"]


PROGRAM = """
w, xs, rows = mg.Tensor(0.5), [mg.Tensor(1.0), mg.Tensor(2.0)], np.eye(2)
with mg.naming():
    a = w * w
    hs = [mg.tanh(v * a) for v in xs]
    more = {i: [(u * row).sum() for row in rows] for i, u in enumerate(h * 2 for h in hs[:1])}
    v = hs[1] + more[0][1]
"""


@pytest.mark.parametrize("in_a_function", [False, True])
def test_a_comprehensions_variable_is_no_name_in_any_python(in_a_function):
    program = f"def f():{textwrap.indent(PROGRAM, ' ')} return v\nv = f()" if in_a_function else PROGRAM
    exec(program, variables := {"mg": mg, "np": np})
    names = [x.name for x in ancestors(variables["v"]) if x.name]
    assert names == ["w", "xs[0]", "xs[1]", "a", "hs[0]", "hs[1]", "rows[1]", "more[0][1]", "v"]


def test_a_variable_that_is_changed_in_the_debugger_stays_changed():
    class Net(mg.nn.Module):
        def forward(self, x):
            scale = 1
            typed = io.StringIO("!scale = 5\np x * 2\ncontinue\n")
            pdb.Pdb(stdin=typed, stdout=io.StringIO(), nosigint=True, readrc=False).set_trace()
            return x * scale

    before = sys.gettrace()
    with mg.naming():
        result = Net()(mg.Tensor(1.0))
    sys.settrace(before)
    assert result.item() == 5
