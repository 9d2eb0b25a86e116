PROGRAM = """
import sys
sys.modules["minigrad"] = None  # so that importing it fails

import numpy as np
from tiny import Tensor, grad

w1, w2 = Tensor(0.5), Tensor(-0.3)
L = 0.5 * (1 - (w2 * (w1 * 1.5).tanh()).tanh()) ** 2
L.backward()
print(L.item(), w1.grad, w2.grad)

rng = np.random.default_rng(0)
X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
W1, b1, W2, b2 = params = [Tensor(rng.normal(size=shape)) for shape in [(8, 2), 8, (1, 8), 1]]
for _ in range(500):
    loss = ((np.tanh(X @ W1.T + b1) @ W2.T + b2 - y) ** 2).mean()
    loss.backward()
    for p in params:
        p.data -= 0.1 * p.grad
        p.grad = None
print(loss.item())

print(*grad(lambda v: grad(lambda u: (np.abs(X @ u).relu() ** 3).sum())(v)[0])(np.array([1.0, 2.0])))
"""


def test_the_core_works_alone_under_another_name(run_on_a_copy):
    neuron, (xor,), curvature = (
        [round(float(x), 6) for x in line.split()] for line in run_on_a_copy("core", "tiny", PROGRAM).splitlines()
    )
    assert neuron == [0.705995, 0.307700, -0.727977]
    assert xor < 1e-3
    assert curvature == [24, 18]


def test_alone_it_refuses_an_update_that_would_train_nothing(run_on_a_copy):
    program = """
from tiny import GraphError, Tensor

p, total = Tensor(3.0), Tensor(0.0)
total += p * p
total.backward()
try:
    p -= 0.1 * p.grad
except GraphError as error:
    print(error)
"""
    assert "p.data -= lr * p.grad" in run_on_a_copy("core", "tiny", program)


def test_the_rest_of_minigrad_replaces_nothing_of_the_core(run_on_a_copy):
    program = """
import sys, types
sys.modules["minigrad"] = package = types.ModuleType("minigrad")  # so that the core loads without the rest
package.__path__ = ["minigrad"]
from minigrad.core import Op, Tensor, rules
tables = [vars(Tensor), vars(Op), vars(rules), rules.NUMPY, *(vars(x) for x in vars(rules).values() if type(x) is Op)]
before = [dict(table) for table in tables]
del sys.modules["minigrad"]
import minigrad
assert minigrad.Tensor is Tensor and hasattr(Tensor, "softmax")
print([key for old, new in zip(before, tables) for key in old if new[key] is not old[key]])
"""
    assert run_on_a_copy(".", "minigrad", program).strip() == "[]"
