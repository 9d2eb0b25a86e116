"""With the kernels on and off, any graph has the same nodes, values and gradients."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.core import ancestors

# Each takes two values of shape (), (3,), (3, 3) or (2, 3, 3), and gives one.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: 1 - a * b / 4,
    lambda a, b: a / (2 + mg.tanh(b)),
    lambda a, b: mg.tanh(a) ** 2 + mg.sin(b) ** 3,
    lambda a, b: 2 ** mg.tanh(a) * np.arange(3),
    lambda a, b: mg.where(a > 0.123, a, b),
    lambda a, b: a.detach() * mg.tanh(b),
    lambda a, b: mg.tanh(a @ b) if a.ndim and b.ndim else a,
    lambda a, b: mg.tanh(a @ b.T) if a.ndim and b.ndim == 2 else b,
    lambda a, b: mg.tanh(mg.linear(a, b, b[0])) if a.ndim and b.ndim == 2 else -a,
    lambda a, b: mg.linear(mg.tanh(mg.linear(a, b)), b, a) if a.ndim and b.ndim == 2 else +a,
    lambda a, b: a[np.array([1, 0, 1])] if a.ndim in (1, 2) else a,
    lambda a, b: a[0] * a[-1] + a[..., ::-1] if a.ndim else b,
    lambda a, b: mg.stack([a, a, mg.sin(a)], -1)[..., 1],
    lambda a, b: mg.concatenate([a, mg.sin(a)], -1)[..., 1:4] if a.ndim else b,
    lambda a, b: a.reshape(-1).reshape(a.shape) + b.mean(),
    lambda a, b: mg.cross_entropy(a, np.ones(a.shape[:-1], int)) + b if a.ndim else b.sum(),
]
PICK = st.integers(0, 20)
LEAVES = st.tuples(st.sampled_from([(), (3,), (3, 3), (3, 3), (2, 3, 3)]), st.sampled_from("dddf"), st.booleans())


def outcome(program, leaves, shortcuts):
    mg.use_shortcuts(shortcuts)
    try:
        rng = np.random.default_rng(0)
        nodes = [mg.Tensor(rng.uniform(-1, 1, shape), requires_grad=grad, dtype=kind) for shape, kind, grad in leaves]
        nodes[0].requires_grad = True
        for step, i, j in program:
            nodes.append(step(nodes[-1 - i % len(nodes)], nodes[-1 - j % len(nodes)]))
        loss = sum((node * rng.uniform(-1, 1, node.shape)).sum() for node in nodes)
        loss.backward()
        loss.backward()  # finds whatever the first one used up
        chosen = loss.gradients(loss.dtype.type(1), wrt=nodes[len(leaves) - 1 :][:1])
        return [(node, chosen.get(node)) for node in ancestors(loss)]
    finally:
        mg.use_shortcuts(True)


@settings(max_examples=5 * settings().max_examples)
@given(
    program=st.lists(st.tuples(st.sampled_from(STEPS), PICK, PICK), min_size=2, max_size=10),
    leaves=st.lists(LEAVES, min_size=1, max_size=4),
)
def test_the_tuned_engine_equals_the_plain_one_on_random_graphs(program, leaves):
    tolerance = 1e-4 if any(kind == "f" for _, kind, _ in leaves) else 1e-12
    tuned, plain = outcome(program, leaves, True), outcome(program, leaves, False)
    for (a, chosen_a), (b, chosen_b) in zip(tuned, plain, strict=True):
        assert (type(a), a.op, a.requires_grad, len(a.inputs)) == (type(b), b.op, b.requires_grad, len(b.inputs))
        for ours, expected in [(a.data, b.data), (a.grad, b.grad), (chosen_a, chosen_b)]:
            assert type(ours) is type(expected)
            if expected is not None:
                np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance, strict=True)
    held = [node._grad for node, _ in tuned if node.grad is not None]
    for node, _ in tuned:
        if node.op is None and node.grad is not None:
            assert sum(np.shares_memory(node.grad, other) for other in held) == (node.ndim > 0)
