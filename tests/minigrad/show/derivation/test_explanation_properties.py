"""Whatever the graph, an explanation's printed text and LaTeX, terms, entries and program agree with the engine."""

import ast
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.core import ancestors
from minigrad.show.formula import Latex, Text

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
    "branch": lambda a, b: mg.where(a > b, a * 3, b**2),
    "mask": lambda a, b: a * ((b > -0.5) & (b <= 0.5)) - np.sign(a) * b - (a < 0) * 1.0,
    "logistic loss": lambda a, b: -mg.log(mg.sigmoid(mg.tanh(a))),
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
    "picked rows": lambda a, b: -mg.log(mg.softmax(grid(a))[np.arange(3), [2, 0, 2]]).mean(),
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
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-9 * (1 + np.abs(expected).max(initial=0)))


def check(read_back, build, seed):
    """`build(seed)` gives a loss and its leaves. The explanation is made at one seed, and tried at the next too."""
    (L, leaves), (fresh_L, fresh) = build(seed), build(seed + 1)
    if not leaves:
        return
    name = sorted(leaves)[seed % len(leaves)]
    leaf, graphs = leaves[name], ((L, leaves[name]), (fresh_L, fresh[name]))
    d = mg.explain(L, leaf, digits=17, full=True)
    assert "′(" not in str(d)  # a prime marks a rule that could not be traced
    read_back(d, *graphs)
    close(d.value, leaf.grad)
    close(sum(term.value for term in d.terms), leaf.grad)
    code = d.code
    close(function_in(code)(**{x.name: x.data for x in ancestors(fresh_L) if x.name and not x.op}), fresh[name].grad)
    imported = {
        ast.unparse(node) for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert imported <= {"import numpy as np", "import math"}
    if leaf.shape and leaf.size:
        index = np.unravel_index(seed % leaf.size, leaf.shape)
        entry = mg.explain(L, leaf, index=index, digits=17, full=True)
        read_back(entry, *graphs, media=["text"])
        close(sum(term.value for term in entry.terms), leaf.grad[index])
        close(function_in(entry.code)(**entry.arguments), leaf.grad[index])


@given(programs(ENTRYWISE), st.integers(0, 1000))
def test_random_scalar_graphs(read_back, program, seed):
    check(read_back, partial(run, program, SCALARS), seed)


@given(programs(STEPS), st.integers(0, 1000))
def test_random_tensor_graphs(read_back, program, seed):
    check(read_back, partial(run, program, MIXED), seed)


@pytest.mark.parametrize("name", STEPS)
def test_each_step_alone(read_back, name):
    check(read_back, partial(run, [("add", 3, 2, True), (name, 0, 4, False)], MIXED), seed=len(name))


@pytest.mark.ops(where=lambda op: any(op.rules))
@given(data=st.data())
@settings(max_examples=settings().max_examples // 10)
def test_every_op(read_back, op, calls, data):
    (inputs, params), named = data.draw(calls), data.draw(st.booleans())

    def build(seed):
        rng = np.random.default_rng(seed)  # small changes, which keep each input in its op's domain
        moved = {f"p{i}": x * rng.uniform(0.9, 1, x.shape) for i, x in enumerate(inputs) if op.rule(i)}
        leaves = {name: mg.Tensor(x, name=name) for name, x in moved.items()}
        outs = op(*(leaves.get(f"p{i}", x) for i, x in enumerate(inputs)), **params)
        outs = outs if isinstance(outs, tuple) else [outs]
        L = sum(mg.sin(out.named(f"u{i}") if named else out).sum() for i, out in enumerate(outs))
        L.backward()
        return L, leaves

    check(read_back, build, data.draw(st.integers(0, 1000)))


def upside_down(printer):
    quotient = printer.quotient
    return printer, "quotient", lambda self, a, b: quotient(self, b, a)


def swapped_relations(printer):
    greater, less, *others = printer.relations
    return printer, "relations", (less, greater, *others)


def no_brackets(printer):
    return printer, "formula", lambda self, x, within=None: self.written(x)[0]


def no_axis(printer):
    call = printer.call
    without = lambda settings: {key: x for key, x in settings.items() if key not in ("axis", "keepdims")}  # noqa: E731
    return printer, "call", lambda self, name, args, settings=(): call(self, name, args, without(dict(settings)))


@pytest.mark.parametrize("medium, printer", [("text", Text), ("latex", Latex)])
@pytest.mark.parametrize(
    "mutation, step", [(upside_down, "log"), (swapped_relations, "relu"), (no_brackets, "tanh"), (no_axis, "softmax")]
)
def test_reading_back_catches_a_wrong_printer(read_back, monkeypatch, medium, printer, mutation, step):
    graphs = [(L, leaves["p"]) for L, leaves in (run([(step, 3, 0, True)], MIXED, seed) for seed in (0, 1))]
    d = mg.explain(*graphs[0], digits=17)
    read_back(d, *graphs, media=[medium])
    monkeypatch.setattr(*mutation(printer))
    with pytest.raises(AssertionError, match=r"(?s) is .*, but "):
        read_back(d, *graphs, media=[medium])
