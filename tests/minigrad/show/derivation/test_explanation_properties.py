"""Whatever the graph, an explanation's terms, entries and program agree with the engine."""

import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.functions import ops

# Each takes two earlier values. All are defined and moderate everywhere, so that any input will do.
ENTRYWISE = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / (1 + b**2),
    "ratio": lambda a, b: 3 / mg.exp(mg.tanh(a)) / 2,
    "negative": lambda a, b: -a,
    "identity": lambda a, b: +a,
    "scale": lambda a, b: 0.5 * a * -2,
    "shift": lambda a, b: 1 - a + 0,
    "square": lambda a, b: 0.5 * (a - b) ** 2,
    "trivial powers": lambda a, b: a**1 + b**0,
    "power": lambda a, b: (2 + mg.sin(a)) ** mg.cos(b),
    "exponential": lambda a, b: 2 ** mg.tanh(a),
    "log": lambda a, b: mg.log(1 + a * a),
    "sqrt": lambda a, b: mg.sqrt(1 + a**2),
    "tanh": lambda a, b: mg.tanh(a),
    "sigmoid": lambda a, b: mg.sigmoid(a),
    "relu": lambda a, b: mg.relu(a),
    "abs": lambda a, b: abs(a),
    "maximum": lambda a, b: mg.maximum(a, 0.3 + b),
    "minimum": lambda a, b: mg.minimum(0.1, a),
    "clip": lambda a, b: mg.clip(a, -0.7, 1 + b**2),
}


def grid(a):
    return a if a.shape == (3, 3) else mg.broadcast_to(a, (3, 3))


# Every result broadcasts to 3×3.
TENSOR = {
    "sum": lambda a, b: grid(a).sum(axis=0),
    "sum of all": lambda a, b: a.sum(),
    "mean": lambda a, b: grid(a).mean(axis=-1, keepdims=True),
    "mean of all": lambda a, b: a.mean(),
    "max": lambda a, b: grid(a).max(axis=1),
    "min": lambda a, b: a.min(),
    "logsumexp": lambda a, b: grid(a).logsumexp(axis=0),
    "softmax": lambda a, b: mg.softmax(grid(a), axis=0),
    "log_softmax": lambda a, b: mg.log_softmax(grid(a)),
    "picked softmax": lambda a, b: -mg.log(mg.softmax(grid(a)[1])[2]),
    "cross_entropy": lambda a, b: mg.cross_entropy(grid(a), [2, 0, 2]),
    "masked": lambda a, b: mg.cross_entropy(grid(a), [1, 0, 2], mask=[1, 0, 1], reduction="none"),
    "mse": lambda a, b: mg.mse(grid(a), grid(b)),
    "where": lambda a, b: mg.where(np.eye(3, dtype=bool), a, b),
    "transpose": lambda a, b: grid(a).T,
    "axes": lambda a, b: mg.expand_dims(grid(a), 1).transpose(2, 1, 0).squeeze(1),
    "reshape": lambda a, b: grid(a).reshape(9)[::3],
    "rows": lambda a, b: grid(a)[[2, 0, 2]],
    "column": lambda a, b: grid(a)[:, -1, None],
    "entries": lambda a, b: grid(a)[[0, 0, 1], [1, 1, 2]],
    "stack": lambda a, b: mg.stack([grid(a)[0], grid(b)[1], grid(a)[0]], axis=1),
    "concatenate": lambda a, b: mg.concatenate([grid(a)[:1], grid(b)[1:]]),
    "matrix @ matrix": lambda a, b: grid(a) @ grid(b),
    "matrix @ vector": lambda a, b: grid(a) @ grid(b)[0],
    "vector @ matrix": lambda a, b: grid(a)[0] @ grid(b),
    "vector @ vector": lambda a, b: grid(a)[0] @ grid(b)[2],
    "batch @ matrix": lambda a, b: (mg.stack([grid(a), grid(b)]) @ grid(a)).sum(axis=0),
    "matrix @ batch": lambda a, b: (grid(a) @ mg.stack([grid(a), grid(b)]))[1],
    "outer": lambda a, b: mg.outer(grid(a)[0], grid(b)[1]),
    "linear": lambda a, b: mg.linear(grid(a), grid(b), grid(a)[1]),
    "linear on a vector": lambda a, b: mg.linear(grid(a)[2], grid(b)),
}
STEPS = ENTRYWISE | TENSOR
SCALARS, MIXED = {"p": (), "q": (), "r": ()}, {"p": (3, 3), "q": (3,), "r": (), "s": (3, 1)}


def programs(names):
    """Steps (function, two earlier values, whether to name the result). Values are often used again."""
    earlier = st.integers(0, 4)
    return st.lists(st.tuples(st.sampled_from(sorted(names)), earlier, earlier, st.booleans()), min_size=1, max_size=7)


def run(program, shapes, seed):
    rng = np.random.default_rng(seed)
    leaves = {name: mg.Tensor(rng.normal(size=shape), name=name) for name, shape in shapes.items()}
    values = list(leaves.values())
    for step, (name, i, j, named) in enumerate(program):
        value = STEPS[name](values[-1 - i % len(values)], values[-1 - j % len(values)])
        values.append(value.named(f"u{step}") if named else value)
    L = (values[-1] * np.arange(1, 1 + values[-1].size).reshape(values[-1].shape)).sum()
    L.backward()
    return L, {name: leaf for name, leaf in leaves.items() if leaf.grad is not None}


def function_in(code):
    namespace = {}
    exec(code, namespace)
    return namespace["gradient"]


def close(ours, expected):
    assert np.shape(ours) == np.shape(expected)
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-9 * (1 + np.abs(expected).max()))


def check(program, shapes, seed):
    L, leaves = run(program, shapes, seed)
    _, fresh = run(program, shapes, seed + 1)
    for name, leaf in leaves.items():
        d = mg.explain(L, leaf)
        close(d.value, leaf.grad)
        close(sum(term.value for term in d.terms), leaf.grad)
        close(function_in(d.code)(**{key: x.data for key, x in fresh.items()}), fresh[name].grad)
        imported = [node for node in ast.walk(ast.parse(d.code)) if isinstance(node, ast.Import | ast.ImportFrom)]
        assert list(map(ast.unparse, imported)) == ["import numpy as np"]
        assert f"∂L/∂{name}" in str(d) and "′" not in str(d)  # a prime marks a rule that could not be traced
        assert d.latex.count("{") == d.latex.count("}") and d.latex.isascii()
        if leaf.shape:
            index = np.unravel_index(seed % leaf.size, leaf.shape)
            entry = mg.explain(L, leaf, index=index)
            close(sum(term.value for term in entry.terms), leaf.grad[index])
            close(function_in(entry.code)(**entry.arguments), leaf.grad[index])
            assert str(entry).startswith(f"∂L/∂{name}[")


@given(programs(ENTRYWISE), st.integers(0, 1000))
@settings(max_examples=2 * settings().max_examples)
def test_random_scalar_graphs(program, seed):
    check(program, SCALARS, seed)


@given(programs(STEPS), st.integers(0, 1000))
@settings(max_examples=2 * settings().max_examples)
def test_random_tensor_graphs(program, seed):
    check(program, MIXED, seed)


@pytest.mark.parametrize("name", STEPS)
def test_each_step_alone(name):
    check([("add", 3, 2, True), (name, 0, 4, False)], MIXED, seed=7)
    check([(name, 2, 1, True)], MIXED, seed=8)


def test_the_steps_cover_every_op_in_the_table():
    used, waiting = set(), [run([(name, 3, 2, False)], MIXED, 0)[0] for name in STEPS]
    while waiting:
        node = waiting.pop()
        used.add(node.op)
        waiting += node.inputs
    assert {op for op in vars(ops).values() if isinstance(op, mg.Op) and any(op.rules)} <= used


@given(programs(ENTRYWISE), st.integers(0, 1000))
def test_the_printed_numbers_multiply_out_to_the_gradient(program, seed):
    L, leaves = run(program, SCALARS, seed)
    for leaf in leaves.values():
        first_block = str(mg.explain(L, leaf, digits=17)).split("\n\n")[0]
        stages = first_block.replace("\n", " ").replace("−", "-").replace("·", "*").split("=")
        sums = [stage for stage in stages if not set(stage) - set("0123456789.e+-* ")]
        assert sums
        for stage in sums:
            close(eval(stage), leaf.grad)
