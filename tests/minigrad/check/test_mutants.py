"""The checker, checked: every rule in the table of ops is spoilt in several ways, and check_op must notice.

The default run takes one mutant of each op. With `--hypothesis-profile=thorough -s` it takes all, and prints the count.
"""

import ast
import contextlib
import copy
import functools
import inspect
import random

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad.testing import check_op

THOROUGH = settings().max_examples > 100
SPOILT = {
    "the sign": lambda rule, g, *args, **params: -rule(g, *args, **params),
    "a thousandth": lambda rule, g, *args, **params: 1.001 * rule(g, *args, **params),
    "zero": lambda rule, g, *args, **params: 0 * rule(g, *args, **params),
    "g forgotten": lambda rule, g, *args, **params: rule(0 * g + 1, *args, **params),
    "the sign of g lost": lambda rule, g, *args, **params: rule(abs(g), *args, **params),
    "g reversed": lambda rule, g, *args, **params: rule(g.reshape(-1)[::-1].reshape(g.shape), *args, **params),
}
SWAPS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.USub: ast.UAdd}
SWAPS |= {ast.Gt: ast.Lt, ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Eq: ast.NotEq, ast.BitAnd: ast.BitOr}


def compiled(tree, rule):
    source, namespace = ast.unparse(tree), dict(rule.__globals__)
    exec(f"rule = {source}" if isinstance(tree, ast.Lambda) else f"{source}\nrule = {tree.name}", namespace)
    return namespace["rule"]


def edited(rule):
    """The rule with one operator swapped, one number raised by 1, or `out` in the place of `x`."""
    if not inspect.isfunction(rule) or rule.__closure__:
        return
    code = rule.__code__
    module = ast.parse(inspect.getsource(inspect.getmodule(rule)))
    line, _, column, _ = [place for place in code.co_positions() if place[3]][-1]
    functions = [x for x in ast.walk(module) if isinstance(x, ast.Lambda | ast.FunctionDef)]
    functions = [x for x in functions if x.lineno == code.co_firstlineno and (x.lineno, x.col_offset) <= (line, column)]
    for tree in sorted(functions, key=lambda x: x.col_offset)[-1:]:  # a line may hold several
        for i, _ in enumerate(ast.walk(tree)):
            node = list(ast.walk(mutant := copy.deepcopy(tree)))[i]
            if type(getattr(node, "op", None)) in SWAPS:
                node.op = SWAPS[type(node.op)]()
            elif isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
                node.ops[0] = SWAPS[type(node.ops[0])]()
            elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
                node.value += 1
            elif isinstance(node, ast.Name) and node.id in ("x", "out") and {"x", "out"} <= {*code.co_varnames}:
                node.id = "x" if node.id == "out" else "out"
            else:
                continue
            yield ast.unparse(mutant), compiled(mutant, rule)


def mutants(op):
    for i, rule in enumerate(op.rules):
        spoilt = [(name, functools.partial(spoil, rule)) for name, spoil in SPOILT.items()]
        for name, wrong in [*spoilt, *edited(rule)] if rule else ():
            rules = [*op.rules[:i], wrong, *op.rules[i + 1 :]]
            yield f"rule {i}: {name}", mg.Op("mutant", op.forward, *rules, variadic=op.variadic)


def gradients(op, inputs, params):
    leaves = [mg.Tensor(x) if op.rule(i) else x for i, x in enumerate(inputs)]
    out = mg.ravel(op(*leaves, **params))
    out.backward(np.random.default_rng(0).normal(size=out.shape))
    return np.concatenate([np.ravel(x.grad) for x in leaves if isinstance(x, mg.Tensor)])


def changes_a_value(op, mutant, samples):
    for inputs, params in samples:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):  # a mutant that crashes is not counted
            if not np.allclose(gradients(op, inputs, params), gradients(mutant, inputs, params), 1e-6, 1e-9):
                return True
    return False


def checker(op, calls, samples):
    """check_op with its defaults. Only an op that needs settings or particular shapes is told its inputs."""
    entrywise = (not params and np.shape(op(*xs)) == np.broadcast(*xs, 0).shape for xs, params in samples)
    if all(x.shape == () for x in samples[0][0]) and all(entrywise):
        return check_op
    drawn = st.shared(calls, key="call")
    return functools.partial(
        check_op, inputs=drawn.map(lambda call: tuple(call[0])), params=lambda *_: drawn.map(lambda call: call[1])
    )


@pytest.mark.ops(where=lambda op: any(op.rules))
def test_check_op_catches_every_mutant_that_changes_a_value_and_passes_the_right_rule(op, calls, monkeypatch):
    monkeypatch.setattr("minigrad.check.examples.PHASES", [Phase.generate])  # shrinking takes seconds
    samples, missed = [], []
    settings(max_examples=100 if THOROUGH else 5)(given(calls)(lambda call: samples.append(call)))()
    check = checker(op, calls, samples)
    if THOROUGH:
        check(op)
    chosen = [*mutants(op)]
    random.Random(op.name).shuffle(chosen)
    chosen = (pair for pair in chosen if changes_a_value(op, pair[1], samples))
    for count, (name, mutant) in enumerate(chosen, 1):  # noqa: B007
        with contextlib.suppress(mg.GradientError, TypeError):  # some crash on other settings
            check(mutant)
            missed.append(name)
        if not THOROUGH:
            break
    print(f"\n{op.name}: caught {count - len(missed)} of {count}")
    assert not missed
