"""Output minus target. A softmax or sigmoid and its log loss, however they were typed, have the gradient ŷ − y.

Nothing is recognised by its looks. We guess the textbook's formula, run the user's own ops at several fresh values,
and keep the guess only if the engine agrees every time.
"""

import heapq
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...core import Constant, Tensor, Value, backpropagate, switched
from ...functions import ops
from ..formula.spelling import SUBSCRIPTS, split_subscript
from ..formula.symbols import Symbol, constant, equation, substituted, subtrees, values, words
from .chain import Chain

_LARGEST_LOSS = 40  # ops between the scores and the loss
_FAR = 18.0  # a score at which a clipped probability, or one with 1e−8 added, gives itself away
Output = Callable[[Value], Value]


class Trial(NamedTuple):
    values: dict[Tensor, Value]  # of the nodes that differ from the recorded ones
    gradient: Value


def output_minus_target(chain: Chain, z: Tensor, gradient_at: Callable[[Tensor], Symbol]) -> tuple[Symbol, str] | None:
    """∂L/∂z as a multiple of softmax(z) − target or of sigmoid(z) − target, if it is one; and any proviso."""
    with np.errstate(all="ignore"), switched(recording=True, watchers=()):
        for nodes in _losses(chain, z):
            for output, axis in _outputs(z):
                targets = list(_targets(chain, z, nodes, axis))
                trials = [_trial(chain, z, nodes, axis, seed) for seed in range(4)] if targets else []
                for target, source in targets:
                    errors = [output(t.values[z]) - t.values.get(source, target.value) for t in trials]
                    if factor := _common_factor([t.gradient for t in trials], errors):
                        error = _named(chain, z, nodes, output, trials) - target
                        soft = axis is not None and source is not None
                        formula = gradient_at(nodes[-1]) * factor.numerator * error / factor.denominator
                        return formula, ", as each example's targets sum to 1" if soft else ""
    return None


def _losses(chain: Chain, z: Tensor) -> Iterator[list[Tensor]]:
    """The nodes from z up to a scalar that all of z's paths go through, once a log has been taken."""
    waiting, nodes, tries = [(z.born, z)], list[Tensor](), 2
    while waiting and tries and len(nodes) < _LARGEST_LOSS:
        _, node = heapq.heappop(waiting)
        if chain.lookback and node in chain.lookback.step_of:  # truncation may cut a path here
            return
        nodes.append(node)
        names = [x.op.name for x in nodes[1:] if x.op]
        if not waiting and not node.ndim and any("log" in name or name == "softplus" for name in names):
            tries -= 1
            yield nodes[1:]
        readers = {reader for reader, _ in chain.readers[node][:_LARGEST_LOSS]} - {x for _, x in waiting}
        for reader in readers:
            heapq.heappush(waiting, (reader.born, reader))


def _outputs(z: Tensor) -> Iterator[tuple[Output, int | None]]:
    for axis in (-1, 0)[: z.ndim]:
        if z.shape[axis] > 1:
            yield (lambda scores, axis=axis: ops.softmax(scores, axis=axis)), axis  # type: ignore[misc]
    yield ops.sigmoid, None


def _targets(chain: Chain, z: Tensor, nodes: list[Tensor], axis: int | None) -> Iterator[tuple[Symbol, Tensor | None]]:
    """Whatever the loss reads that has the shape of a target; and the node that holds it, if one does."""
    inside = {z, *nodes}
    for node in nodes:
        for x in node.inputs:
            if x.shape == z.shape and x not in inside:
                yield chain.symbol(x), x
        key = chain.settings(node).get("key", ())
        for part in (key if type(key) is tuple else (key,)) if axis is not None else ():
            classes = np.asarray(values(part))
            if classes.dtype.kind in "iu" and classes.shape == tuple(np.delete(z.shape, axis)):
                target = constant(part if np.all(classes >= 0) else classes % z.shape[axis])
                target.labels = {0: z.labels[axis % z.ndim]} if axis % z.ndim in (z.labels or {}) else None
                one_hot = ops.one_hot(target, size=z.shape[axis])
                if axis == -1 or z.ndim == 2:
                    yield one_hot.T if axis == 0 else one_hot, None
    if axis is None:
        yield from ((constant(label), None) for label in (1.0, 0.0))


def _trial(chain: Chain, z: Tensor, nodes: list[Tensor], axis: int | None, seed: int) -> Trial:
    """The loss's gradient by z: at the recorded values (seed 0), at random ones, and far out on either side."""
    rng = np.random.default_rng(min(seed, 2))
    scores = rng.normal(size=z.shape)
    far = _FAR * np.sign(scores)
    new = {z: Tensor([z.data, scores, far, -far][seed], dtype=float)}

    def again(x: Tensor, depth: int = 0) -> Value:
        """Other tensors get fresh values too, or a factor λ would pass for a number. 1 − y follows y."""
        if x not in new and not isinstance(x, Constant) and seed:
            if x.op in (ops.subtract, ops.negative) and depth < 2 and not chain.is_stop(x):
                return x.op(*(again(source, depth + 1) for source in x.inputs))
            fresh = rng.uniform(0.1, 0.9, x.shape)
            is_distribution = axis is not None and x.shape == z.shape
            new[x] = Tensor(fresh / fresh.sum(axis, keepdims=True) if is_distribution else fresh, requires_grad=False)
        return new.get(x, x.data)

    try:
        for node in nodes:
            assert node.op
            new[node] = node.op(*map(again, node.inputs), **node.params)
        gradient = backpropagate(new[nodes[-1]], np.float64(1), [new[z]]).get(new[z], np.nan)
    except (ArithmeticError, ValueError, IndexError):  # some op refuses these values, so nothing is proved
        gradient = np.nan
    return Trial({x: tensor.data for x, tensor in new.items()}, gradient)


def _common_factor(gradients: list[Value], errors: list[Value]) -> Fraction | None:
    """The one number c, such as 1/N, with gradient = c · error in every trial."""
    c = float(np.sum(gradients[1] * errors[1]) / np.sum(errors[1] ** 2))
    if not np.isfinite(c) or not c:
        return None
    factor = Fraction(c).limit_denominator(max(1000, 2 * errors[1].size))
    agree = (np.allclose(g / float(factor or 1), error, rtol=0, atol=1e-6) for g, error in zip(gradients, errors))
    return factor if all(agree) else None


def _named(chain: Chain, z: Tensor, nodes: list[Tensor], output: Output, trials: list[Trial]) -> Symbol:
    """The output under the user's name for it, if they gave it one."""
    for x in filter(chain.is_named, nodes):
        if x.shape == z.shape and all(np.allclose(t.values[x], output(t.values[z]), 0, 1e-9) for t in trials):
            return chain.symbol(x)
    return constant(output(chain.symbol(z)))


def with_y_hat(chain: Chain, z: Tensor, formula: Symbol) -> tuple[Symbol, Symbol] | None:
    """A formula in softmax(z) − one_hot(3) as one in ŷ − y, and the words that define those two."""
    outputs = (ops.softmax, ops.sigmoid)
    error = next((x for x in subtrees(formula) if x.head is np.subtract and x.args[0].head in outputs), None)
    if error is None:
        return None
    output, target = error.args
    subscript = split_subscript(chain.name(z))[1].translate(SUBSCRIPTS)
    unnamed = target.head is ops.one_hot and not target.args[0].args
    letters = {"ŷ": output, "y": target} if unnamed else {"ŷ": output}
    names = {}
    for letter, meaning in letters.items():
        name = letter + subscript
        while name in chain.arrays.taken:
            name += "′"
        names[id(meaning)] = Symbol("name", [name], meaning.value)
    meanings = [part for x in letters.values() for part in (" and ", equation(names[id(x)], x))]
    return substituted(formula, lambda x: names.get(id(x))), words("with ", *meanings[1:])
