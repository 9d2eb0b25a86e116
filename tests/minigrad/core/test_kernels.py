"""Training follows the rules as they are written, whatever kernels there are."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.core import kernels_apply
from minigrad.core.kernels import KERNELS
from minigrad.functions import ops


def test_every_kernel_is_in_use():
    assert len(KERNELS) >= 9
    assert [op for op in KERNELS if not kernels_apply(op)] == []


def test_one_switch_turns_all_kernels_off(monkeypatch):
    for kernel in KERNELS.values():
        assert kernel.applies()
        monkeypatch.setattr(kernel, "function", None)  # calling it would fail
    mg.use_shortcuts(False)
    try:
        assert not kernels_apply()
        assert all(gradient(name, (40, 40)).any() for name in LOSSES)
    finally:
        mg.use_shortcuts(True)
    assert kernels_apply()


LOSSES = {
    "tanh": mg.tanh,
    "sigmoid": mg.sigmoid,
    "multiply": lambda x: x * 2,
    "power": lambda x: x**2,
    "index": lambda x: x[np.array([0, 0])],
    "linear": lambda x: mg.linear(x, x),
    "matmul": lambda x: x @ x,
    "cross_entropy": lambda x: mg.cross_entropy(x, np.zeros(len(x), int)),
    "concatenate": lambda x: mg.concatenate([x, x]),
    "stack": lambda x: mg.stack([x, x]),
    "transpose": lambda x: x.T,
    "reshape": lambda x: x.reshape(-1),
}


def gradient(name, shape):
    x = mg.Tensor(np.random.default_rng(0).uniform(0.1, 1, shape))
    LOSSES[name](x).sum().backward()
    return x.grad


@pytest.mark.parametrize("name", sorted({"tanh", "multiply", *(op.name for op in KERNELS), "reshape"}))
def test_a_rule_replaced_while_the_program_runs_is_followed(name, monkeypatch):
    op, shapes = getattr(ops, name), [(2, 2), (300, 300), *[()] * (name in ("tanh", "multiply", "power", "stack"))]
    before = [gradient(name, shape) for shape in shapes]
    tripled = [rule and (lambda *args, rule=rule, **params: 3 * rule(*args, **params)) for rule in op.rules]
    monkeypatch.setattr(op, "rules", tuple(tripled))
    for shape, old in zip(shapes, before):
        np.testing.assert_allclose(gradient(name, shape), 3 * old)


def test_an_op_that_a_rule_calls_counts_too(monkeypatch):
    monkeypatch.setattr(ops.softmax, "forward", np.ones_like)
    assert gradient("cross_entropy", (2, 2)).tolist() == [[0, 0.5], [0, 0.5]]


PROGRAM = """
import numpy as np, minigrad as mg
for n in (2, 300):
    for f in (mg.tanh, lambda x: x**2, lambda x: x[np.arange(n)], lambda x: x @ np.eye(n), lambda x: mg.stack([x])):
        x = mg.Tensor(np.full((n, n), 1e-9) if f is mg.tanh else np.ones((n, n)))
        y = f(x)
        y.backward(np.ones(y.shape))
        print(x.grad[0, 0])
"""


def test_a_rule_edited_in_the_source_is_followed_at_every_size(run_on_a_copy):
    edits = [
        ("core/rules.py", "g * (1 - out**2)", "g * (7 - out**2)"),
        ("core/rules.py", "g * b * a ** (", "g * b * (5 if a.size > 100 else 1) * a ** ("),
        ("core/rules.py", "np.add.at(total, key, x)", "np.add.at(total, key, 4 * x)"),  # two calls away from the rule
        ("core/rules.py", "return g @ np.matrix_transpose(B)", "return -g @ np.matrix_transpose(B)"),
        ("functions/joining.py", "return g[along(axis % out.ndim, position)]", "return 6 * g[position]"),
    ]
    printed = run_on_a_copy(".", "minigrad", PROGRAM, edits)
    assert list(map(float, printed.split())) == [7, 2, 4, -1, 6, 7, 10, 4, -1, 6]


def test_an_edited_walk_is_followed(run_on_a_copy):
    edits = [("core/backward.py", "grads[source] + term if", "term if")]  # the classic bug: a gradient overwritten
    program = "import minigrad as mg; x = mg.Tensor(3); (x * x).backward(); print(x.grad)"
    assert float(run_on_a_copy(".", "minigrad", program, edits)) == 3


def test_a_comment_leaves_every_kernel_in_use_and_a_clipped_rule_does_not(run_on_a_copy):
    edits = [
        ("core/tensor.py", "class Tensor(", "# a reader's note\nclass Tensor("),
        ("core/rules.py", "    if B.ndim == 1:", "    # a reader's note\n    if B.ndim == 1:"),
        ("core/rules.py", "g * (1 - out**2)", "np.clip(g, -50, 50) * (1 - out**2)"),
    ]
    program = """
from minigrad.core.kernels import KERNELS
print(*(op.name for op, kernel in KERNELS.items() if not kernel.applies()))
"""
    assert run_on_a_copy(".", "minigrad", program, edits).split() == ["tanh"]


def test_a_rule_replaced_between_the_two_passes_is_followed(monkeypatch):
    x = mg.Tensor([0.0])
    y = mg.tanh(x)
    monkeypatch.setattr(ops.tanh, "rules", (lambda g, out, x: 7 * g,))
    y.backward()
    assert x.grad == 7


def test_an_edit_to_the_sum_over_a_batch_is_followed_where_a_kernel_would_skip_it(run_on_a_copy):
    program = """
import numpy as np, minigrad as mg
b = mg.Tensor([0.0])
mg.linear(np.ones((8, 1)), np.ones((1, 1)), b).sum().backward()
print(b.grad[0])
"""
    assert float(run_on_a_copy(".", "minigrad", program, [("core/backward.py", "term.sum(", "term.mean(")])) == 1
