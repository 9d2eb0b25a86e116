"""Two cases in which the chain rule alone goes wrong. Each is mended by a more careful step for the same walk.

A branch that was not taken. In where(x > 0, sqrt(x), 0) at x = −1, sqrt gets g = 0 and has the slope NaN, and 0 · NaN
is NaN. The loss never used that entry, so its term is 0. Not every g = 0 means that: sqrt(x)² does use sqrt(x) at 0.

A kink that the next op smooths. abs(x)² has the second derivative 2 at 0, but our slope of 0 for abs there makes it 0.
"""

from collections.abc import Collection

import numpy as np

from . import rules
from .backward import Node, ancestors, backpropagate, fitted, pull_back
from .op import Op, Traced, Value

# ../functions adds to these two tables.
CHOOSING: set[Op] = {rules.where, rules.relu, rules.index}  # they pass on some entries, and ignore the others
KINKED: set[Op] = {rules.absolute}  # they have a kink where their result is 0


def needs_care(grads: dict[Node, Value], g: Value, wrt: Collection[Node]) -> bool:
    """Whether the walk that gave these gradients must be done again, with the careful step."""
    if isinstance(g, Traced) and any(x.op is rules.where or _kinks(x).any() for x in grads):
        return True  # the fault may show only in the next derivative
    for x in wrt or grads:
        if (wrt or x.op is None) and x in grads:
            result = _numbers(grads[x]).ravel()
            if not result.dot(result) < np.inf:  # quicker than np.isfinite
                return True
    return False


class CarefulStep:
    """`pull_back`, which also follows back which entries the loss has used."""

    def __init__(self, loss: Node, g: Value):
        self.loss, self.used = loss, {loss: _numbers(g) != 0}

    def __call__(self, node: Node, position: int, g: Value) -> Value:
        used, source = self.used[node], node.inputs[position]
        if node.op not in CHOOSING and used.all():
            self.used[source] = np.ones(source.shape, bool)
            term = (node.pull_back if node.op.variadic else pull_back)(node, position, g)
        elif node.op in CHOOSING and node.op.variadic:  # a long list of parts needs its kernel, which cuts g up
            self._use(source, node.pull_back(node, position, used.astype(g.dtype)))
            term = node.pull_back(node, position, g)
        else:
            out, inputs = (node, node.inputs) if isinstance(g, Traced) else (node._data, node._operands)
            if node.op not in CHOOSING:  # in a product of matrices, an unused NaN would spoil the sums it stands in
                inputs = [_without_unused_nans(x, node, i, used) for i, x in enumerate(inputs)]
            with np.errstate(invalid="ignore", divide="ignore"):
                term = node.op.rule(position)(g, out, *inputs, **node.params)
            reached = _reached(node, position, used)
            self._use(source, fitted(1.0 * reached, node, source))
            term = fitted(term if reached.all() else np.where(reached, term, 0), node, source)
        return no_second_derivative(term, of=node.op.name) if self._is_smoothed_kink(node, g) else term

    def _use(self, x: Node, counts: Value) -> None:
        self.used[x] = self.used.get(x, False) | (counts > 0)

    def _is_smoothed_kink(self, node: Node, g: Value) -> bool:
        """Whether g is 0 at a kink, and would not be just beside it."""
        if not getattr(g, "requires_grad", False) or not (flat := _kinks(node) & (g._data == 0)).any():
            return False
        kinked = [x for x in ancestors(g) if _kinks(x).any()]
        with np.errstate(all="ignore"):
            slopes = backpropagate(g, flat * _plain_numbers(g), kinked) if kinked else {}
        return any(np.any(abs(slopes.get(x, 0) * _kinks(x)) > 0) for x in kinked)


def _reached(node: Node, position: int, used: Value) -> Value:
    """Which entries of an input's term come from the used entries of the node. The op's own rule tells."""
    rule = node.op.rule(position)
    with np.errstate(all="ignore"):
        reached = abs(np.asarray(rule(1.0 * used, node._data, *node._operands, **node.params))) > 0
        if node.op in CHOOSING:
            return reached
        # A slope may be 0 by chance. So also see where a NaN in g spreads, among numbers that cause none themselves.
        inputs = [_plain_numbers(x) if node.op.rule(i) else x for i, x in enumerate(node._operands)]
        return reached | np.isnan(rule(np.where(used, np.nan, 0), _plain_numbers(node), *inputs, **node.params))


def _without_unused_nans(x: Value, node: Node, position: int, used: Value) -> Value:
    is_finite = np.isfinite(_numbers(x))
    if is_finite.all() or not node.op.rule(position):
        return x
    return np.where(is_finite | (fitted(1.0 * _reached(node, position, used), node, node.inputs[position]) > 0), x, 1)


def _plain_numbers(like: Value) -> Value:
    """Numbers at which no op has a pole or a kink."""
    return np.asarray(np.random.default_rng(0).uniform(0.25, 0.75, like.shape), like.dtype)[()]


def _kinks(node: Node) -> Value:
    return node._data == 0 if node.op in KINKED else np.False_


def _numbers(x: Value) -> Value:
    return x._data if isinstance(x, Traced) else x  # type: ignore[attr-defined]


def _refusal(g: Value, out: Value, x: Value, of: str) -> Value:
    raise ValueError(
        f"minigrad cannot find this second derivative, since {of} has a kink where it is 0. "
        "Write the function without it, as in x**2 for abs(x)**2, (x**2).sum() for norm(x)**2, or var for std**2."
    )


no_second_derivative = Op("no_second_derivative", lambda x, of: x, _refusal)
