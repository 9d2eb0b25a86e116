"""Two networks small enough to differentiate by hand. Each gives its tensors by name, the loss as `L`.

>>> net = neuron()
>>> net.L.backward()
>>> print(f"{net.w1.grad:.4f}")
0.3077
"""

from types import SimpleNamespace

import minigrad as mg


def neuron(*, w1: float = 0.5, w2: float = -0.3, x: float = 1.5, y: float = 1.0) -> SimpleNamespace:
    """The two-weight neuron."""
    n = _leaves(tracked={"w1": w1, "w2": w2}, data={"x": x, "y": y})
    n.b = (n.w1 * n.x).named("b")
    n.h = mg.tanh(n.b).named("h")
    n.a = (n.w2 * n.h).named("a")
    n.o = mg.tanh(n.a).named("o")
    n.L = (0.5 * (n.y - n.o) ** 2).named("L")
    return n


def two_step_rnn(
    *,
    W_e: float = 0.6,
    W_h: float = -0.4,
    w_z: float = 0.9,
    c1: float = 1.0,
    c2: float = -0.5,
    h0: float = 0.2,
    y: float = 1.0,
) -> SimpleNamespace:
    """The scalar RNN over two steps. The embeddings c1 and c2 are learned, so they have gradients too."""
    n = _leaves(tracked={"W_e": W_e, "W_h": W_h, "w_z": w_z, "c1": c1, "c2": c2}, data={"h0": h0, "y": y})
    with mg.group("step 1"):
        n.z1 = (n.W_h * n.h0 + n.W_e * n.c1).named("z₁")
        n.h1 = mg.tanh(n.z1).named("h₁")
    with mg.group("step 2"):
        n.b = (n.W_h * n.h1).named("b")
        n.a = (n.W_e * n.c2).named("a")
        n.z2 = (n.b + n.a).named("z₂")
        n.h2 = mg.tanh(n.z2).named("h₂")
    n.o = (n.w_z * n.h2).named("o")
    n.L = (0.5 * (n.y - n.o) ** 2).named("L")
    return n


def _leaves(tracked: dict[str, float], data: dict[str, float]) -> SimpleNamespace:
    values, subscripts = tracked | data, str.maketrans("012", "₀₁₂")
    return SimpleNamespace(
        **{
            name: mg.Tensor(value, name=name.translate(subscripts), requires_grad=name in tracked)
            for name, value in values.items()
        }
    )
