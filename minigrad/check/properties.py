"""`check_op` tests an op, or any function of tensors, on many inputs."""

import contextlib
from collections.abc import Callable
from functools import partial

import numpy as np
from hypothesis import strategies as st

from ..core import Op, Tensor, Value, ancestors, backpropagate, plain
from ..errors import GradientError
from ..modes import switched
from .checking import FirstOrderOnly, changing_nothing, gradcheck, joined
from .examples import Inputs, Params, Report, check_float32, floating, require_domain, search, seed_for, with_input
from .strategies import broadcastable


def check_op(
    op: Callable[..., Value],
    inputs: st.SearchStrategy[Value] | None = None,
    *,
    params: Params | Callable[..., st.SearchStrategy[Params]] | None = None,
    order: int | None = None,
    examples: int = 100,
    seed: int = 0,
) -> Report:
    """Test an op, or any function of tensors, on many inputs. A GradientError shows the smallest that fails.

    `inputs` draws an array or a tuple of them; by default, one for each of the op's rules, broadcasting together.
    `params` are the op's settings, or a function from the inputs to a strategy for them. `order` is the highest
    derivative to check: by default 2, or 1 if a rule runs on arrays only.
    """
    __tracebackhide__ = True
    guessed, notes = inputs is None, list[str]()
    if inputs is None:
        count = 1 if not isinstance(op, Op) else 2 if op.variadic else len(op.rules)
        # One entry outside the domain costs a whole example, so some keep to where log or arcsin are defined.
        inputs = broadcastable(count) | broadcastable(count, low=1 / 16, high=15 / 16)
        for end in (3, 12):  # kinks lie at round numbers
            inputs |= st.just((np.linspace(-end, end, 13),) * count)
        if isinstance(op, Op) and None in op.rules:  # that input may be a condition, which other draws seldom make 0
            inputs |= st.just(tuple(np.linspace(-3, 3, 13) if rule else np.arange(13.0) % 2 for rule in op.rules))
    if not isinstance(inputs, st.SearchStrategy):
        raise TypeError("check_op's inputs are a strategy, such as arrays((2, 3)). For one input, use mg.gradcheck.")

    def leaves(xs: Inputs) -> Inputs:
        ruled = [not isinstance(op, Op) or bool(op.rule(i)) for i in range(len(xs))]
        return [Tensor(x, requires_grad=rule) if floating(x) else x for x, rule in zip(xs, ruled)]

    def test(xs: Inputs, /, **settings: Value) -> int:
        def f(*xs: Value) -> Value:
            return joined(op(*xs, **settings))

        def value(xs: Inputs) -> Value:
            return plain(f(*leaves(xs)))

        def gradient(xs: Inputs, g: Value) -> dict[str, Value]:
            grads = backpropagate(f(*(given := leaves(xs))), g)
            return {f"inputs[{i}]": grads[x] for i, x in enumerate(given) if isinstance(x, Tensor) and x in grads}

        require_domain(value, xs, refusals=(ValueError, IndexError) if guessed else ())
        _check_side_effects(f, leaves(xs), xs)
        check = partial(gradcheck, f, *leaves(xs), entries=2, seed=seed_for(xs, seed))
        try:
            report = check(order=order or (1 if notes else 2))
        except FirstOrderOnly:
            if order:
                raise
            notes.append("Checked to first order only: a rule runs on arrays and not on tensors.")
            report = check(order=1)
        check_float32(value, gradient, xs)
        return report.comparisons

    def with_params(drawn: Value) -> st.SearchStrategy[tuple[Inputs, Params]]:
        xs = drawn if isinstance(drawn, tuple) else (drawn,)
        return st.tuples(st.just(xs), params(*xs) if callable(params) else st.just(params or {}))

    report = Report()
    with changing_nothing(), switched(recording=True):
        failures = search(lambda x: report.count(test, x[0], **x[1]), inputs.flatmap(with_params), examples, seed)
    if failures:
        (xs, settings), error = failures[-1]
        raise GradientError(with_input(error, xs, settings))
    report.notes += notes
    return report.concluded()


def _check_side_effects(f: Callable[..., Value], leaves: Inputs, xs: Inputs) -> None:
    """Values and gradients are shared between nodes, so a write into one spoils the others."""
    out = f(*leaves)
    if not all(np.array_equal(plain(leaf), x) for leaf, x in zip(leaves, xs)):
        raise GradientError("the forward function writes into its input. Use x = x * 2 in place of x *= 2.")
    for node in ancestors(out) if isinstance(out, Tensor) else ():
        for i, x in enumerate(node.inputs):
            if node.op and x.requires_grad and (rule := node.op.rule(i)):
                given = [np.full(node.shape, 0.75, node.dtype)[()], node.data, *node.operands]
                copies = [x.copy() for x in given]
                with contextlib.suppress(ValueError, IndexError, TypeError):  # gradcheck explains these
                    rule(*copies, **node.params)
                if any(a.tobytes() != b.tobytes() for a, b in zip(given, copies)):
                    raise GradientError(
                        f"a rule of {node.op.name} writes into its arguments. Use g * x in place of g *= x."
                    )
