import gc
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.core import ancestors, backpropagate, pull_back

# Each takes two values of shape (), (3,) or (3, 3), and gives one.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * mg.tanh(b),
    lambda a, b: a / (2 + mg.sin(b)),
    lambda a, b: mg.sigmoid(a) ** mg.cos(b),
    lambda a, b: mg.where(np.arange(3) % 2, a, b),
    lambda a, b: mg.dot(a, mg.sin(b)) / 3,
    lambda a, b: mg.transpose(a) + mg.mean(b),
    lambda a, b: mg.stack([a, a, mg.sin(a)])[..., 1] if np.ndim(a) else b,
    lambda a, b: a[[2, 0, 2]] + b if np.ndim(a) else a,
    lambda a, b: mg.linear(a, mg.softmax(b), b[0]) if np.ndim(a) and np.ndim(b) == 2 else -a,
    lambda a, b: mg.cross_entropy(a, np.ones(a.shape[:-1], int)) + b if np.ndim(a) else mg.logsumexp(b),
]
PICK = st.integers(0, 20)


@settings(max_examples=2 * settings().max_examples)
@given(
    program=st.lists(st.tuples(st.sampled_from(STEPS), PICK, PICK), min_size=3, max_size=8),
    shapes=st.lists(st.sampled_from([(), (3,), (3, 3)]), min_size=1, max_size=3),
)
def test_random_graphs_with_shared_nodes(numerical_gradient, program, shapes):
    rng = np.random.default_rng(0)
    xs = [rng.uniform(-1, 1, shape) for shape in shapes]
    v = rng.uniform(-1, 1, shapes[0])

    def f(*xs):
        nodes = list(xs)
        for step, i, j in program:
            nodes.append(step(nodes[-1 - i % len(nodes)], nodes[-1 - j % len(nodes)]))
        return sum(np.sum(node) / (k + 2) for k, node in enumerate(nodes))

    def curved(x):
        return np.sum(mg.grad(f)(x, *xs[1:]) * v)

    leaves = [mg.Tensor(x) for x in xs]
    f(*leaves).backward()
    for i, leaf in enumerate(leaves):
        expected = numerical_gradient(lambda x, i=i: f(*xs[:i], x, *xs[i + 1 :]), xs[i])
        np.testing.assert_allclose(leaf.grad, expected, rtol=1e-6, atol=1e-6)
    forwards, backwards = (mg.grad(f)(xs[0] + step * v, *xs[1:]) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(mg.grad(curved)(xs[0]), (forwards - backwards) / 2e-6, rtol=1e-5, atol=1e-6)


def test_the_two_weight_neuron():
    w1, w2 = mg.Tensor(0.5), mg.Tensor(-0.3)

    def loss():
        return 0.5 * (1 - mg.tanh(w2 * mg.tanh(w1 * 1.5))) ** 2

    L = loss()
    L.backward()
    assert [L.item(), w1.grad, w2.grad] == pytest.approx([0.705995, 0.307700, -0.727977], abs=1e-6)
    for w in (w1, w2):
        w.data -= 0.1 * w.grad
    assert [w1.item(), w2.item(), loss().item()] == pytest.approx([0.469230, -0.227202, 0.646385], abs=1e-6)


def test_the_two_step_rnn():
    W_e, W_h, w_z, c1, c2 = map(mg.Tensor, (0.6, -0.4, 0.9, 1, -0.5))
    z1 = W_h * 0.2 + W_e * c1
    z2 = W_h * mg.tanh(z1) + W_e * c2
    L = 0.5 * (1 - w_z * mg.tanh(z2)) ** 2
    L.backward()
    assert [L.item(), w_z.grad, W_h.grad, c1.grad, c2.grad, W_e.grad] == pytest.approx(
        [0.993438, 0.641456, -0.418406, 0.186324, -0.603535, 0.813485], abs=1e-6
    )
    assert [z2.grad * c2.data, z1.grad * c1.data] == pytest.approx([0.502945, 0.310540], abs=1e-6)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_second_backward_adds_to_leaves_and_recomputes_inner_nodes(shape):
    x = mg.Tensor(np.full(shape, 2))
    u = x * x
    y = u * 5
    assert x.grad is u.grad is y.grad is None
    y.backward()
    first = x.grad
    y.backward()
    assert (first, x.grad, u.grad, y.grad, y.inputs[0]) == (20, 40, 5, 1, u)


def test_a_million_nodes_deep_is_walked_printed_and_freed():
    x = y = mg.Tensor(1)
    gc.disable()  # its passes over so many nodes would treble the time
    try:
        for _ in range(1_000_000):
            y = y + x
        y.backward()
        assert (x.grad, repr(y)) == (1_000_001, "Tensor(1000001., op=add)")
        del y
    finally:
        gc.enable()


def test_a_graph_with_2_to_the_100_paths_takes_100_steps():
    x = y = mg.Tensor([1.0])
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad == 2.0**100


def test_no_two_gradients_share_memory():
    a, b, g = mg.Tensor([1, 2]), mg.Tensor([3, 4]), np.ones(2)
    total = a + b
    total.backward(g)
    a.grad *= 2
    total.grad[:] = 7
    g[:] = 9
    assert [a.grad.tolist(), b.grad.tolist(), total.grad.tolist()] == [[2, 2], [1, 1], [1, 1]]


@pytest.mark.parametrize("rule", [lambda g, out, x: out, lambda g, out, x: x, lambda g, out, x: g[::-1]])
def test_a_leafs_gradient_is_its_own_whatever_a_rule_returns(rule):
    x = mg.Tensor([1, 2])
    y = mg.Op("f", np.exp, rule)(x)
    y.backward([3, 4])
    x.grad[:] = 0
    assert [x.data.tolist(), y.grad.tolist(), y.data[0]] == [[1, 2], [3, 4], np.exp(1)]


def test_a_broadcast_gradient_can_be_written():
    x = mg.Tensor([1, 2])
    x.sum().backward()
    x.grad[0] = 5
    assert x.grad.tolist() == [5, 1]


def test_the_graph_holds_what_was_typed():
    a, b = mg.Tensor(1), mg.Tensor(2)
    assert [(y.op.name, y.inputs) for y in (a - b, b / a, a * a)] == [
        ("subtract", (a, b)),
        ("divide", (b, a)),
        ("multiply", (a, a)),
    ]
    assert len(ancestors(a - b)) == 3
    assert [x.item() for x in (7 - a).inputs] == [7, 1]


def test_a_visitor_sees_each_edge_and_can_cut_it():
    x = mg.Tensor(3)
    grads = backpropagate(x * x, np.float64(1), step=lambda node, i, g: pull_back(node, i, g) if i else None)
    assert grads[x] == 3


def test_a_training_step_leaves_nothing_for_the_garbage_collector():
    embed, mlp = mg.nn.Embedding(5, 3, seed=0), mg.nn.MLP([3, 4, 5], seed=0)
    optimizer = mg.optim.Adam([*embed.parameters(), *mlp.parameters()])

    def step():
        with mg.group("step"):
            h = mg.concatenate([mg.stack(list(embed([1, 2])))] * 2)
        loss = mg.cross_entropy(mlp(h), [0, 1, 2, 3]) * 2 + mg.grad(mg.tanh)(h[0, 0])
        loss.backward()
        optimizer.step()
        return weakref.ref(h)

    step()  # NumPy makes some garbage when a function is first used
    gc.collect()
    gc.disable()
    try:
        assert step()() is None
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_a_debugger_that_follows_the_manuals_example_stays_in_the_core():
    entered = set()
    sys.setprofile(lambda frame, event, _: event == "call" and entered.add(frame.f_code))
    try:
        x = mg.Tensor(3.0)
        u = x * x
        y = u * u + u
        y.backward()
    finally:
        sys.setprofile(None)
    ours = [code for code in entered if code.co_filename.startswith(str(Path(mg.__file__).parent))]
    assert {Path(code.co_filename).parent.name for code in ours} == {"core"}
    assert {"__mul__", "record", "backward", "backpropagate", "pull_back"} <= {code.co_name for code in ours}
