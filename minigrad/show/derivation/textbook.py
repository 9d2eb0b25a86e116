"""Output minus target. A softmax or sigmoid and its log loss, however they were typed, have the gradient ŷ − y.

Nothing is recognised by its looks. We guess the textbook's formula, run the user's own ops at several fresh values,
and keep the guess only if the engine agrees every time.
"""

import heapq
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core import Constant, Tensor, Value, backpropagate
from ...functions import ops
from ...modes import switched
from ..formula.lines import Line
from ..formula.spelling import SUBSCRIPTS, split_subscript
from ..formula.symbols import Symbol, constant, equation, values, words
from .chain import Chain

_LARGEST_LOSS = 40  # ops between the scores and the loss
_FAR = 18.0  # a score at which a clipped probability, or one with 1e−8 added, gives itself away
Axis = int | None  # of the softmax; None stands for the sigmoid


class Trial(NamedTuple):
    values: dict[Tensor, Value]  # of the nodes that differ from the recorded ones
    output: Value
    gradient: Value


class Textbook(NamedTuple):
    """∂L/∂z = ∂L/∂loss · factor · (output − target)."""

    z: Tensor
    loss: Tensor
    factor: float
    output: Symbol
    target: Symbol
    proviso: str

    def line(self, chain: Chain, gradient_of: Callable[[Tensor], Symbol], taken: set[str]) -> Line:
        """An unnamed output becomes ŷ and an unnamed one-hot y, which the note defines."""
        meanings: list[Symbol | str] = []

        def named(x: Symbol, letter: str) -> Symbol:
            name = letter + split_subscript(chain.name(self.z))[1].translate(SUBSCRIPTS)
            while name in chain.names.taken or name in taken:
                name += "′"
            taken.add(name)
            symbol = Symbol("name", [name], x.value)
            meanings.extend([" and " if meanings else ", with ", equation(symbol, x)])
            return symbol

        output = self.output if self.output.head == "name" else named(self.output, "ŷ")
        unnamed = self.target.head is ops.one_hot and not self.target.args[0].args
        formula = gradient_of(self.loss) * (output - (named(self.target, "y") if unnamed else self.target))
        n = round(1 / self.factor)  # a mean's factor is written as a division
        formula = formula / n if np.isclose(n * self.factor, 1, rtol=1e-6) else formula * self.factor
        return Line(None, "=", formula, words("output minus target", self.proviso, *meanings))


def output_minus_target(chain: Chain, z: Tensor) -> Textbook | None:
    """∂L/∂z as a multiple of softmax(z) − target or of sigmoid(z) − target, if it is one."""
    axes: list[Axis] = [axis for axis in (-1, 0)[: z.ndim] if z.shape[axis] > 1]
    with np.errstate(all="ignore"), switched(recording=True, watchers=()):
        for nodes, axis in ((nodes, axis) for nodes in _losses(chain, z) for axis in (*axes, None)):
            targets = list(_targets(chain, z, nodes, axis))
            trials = [_trial(chain, z, nodes, axis, seed) for seed in range(4)] if targets else []
            for target, source in targets:
                held = [target.value if source is None else t.values.get(source, source.data) for t in trials]
                errors = [t.output - np.resize(np.asarray(y), z.shape) for t, y in zip(trials, held)]
                factor = float(np.sum(trials[1].gradient * errors[1]) / np.sum(errors[1] ** 2))
                if all(np.allclose(t.gradient / factor, error, 0, 1e-6) for t, error in zip(trials, errors)):
                    named = (x for x in nodes if chain.is_named(x) and x.shape == z.shape)
                    same = (x for x in named if all(np.allclose(t.values[x], t.output, 0, 1e-9) for t in trials))
                    output = next(map(chain.symbol, same), _output(chain.symbol(z), axis))
                    proviso = "" if axis is None or source is None else ", as each example's targets sum to 1"
                    return Textbook(z, nodes[-1], factor, output, target, proviso)
    return None


def _output(z: Value, axis: Axis) -> Value:
    return ops.sigmoid(z) if axis is None else ops.softmax(z, axis=axis)


def _shaped(x: Symbol, shape: tuple[int, ...]) -> Value:
    return x if x.shape == shape else np.reshape(x, shape)


def _losses(chain: Chain, z: Tensor) -> Iterator[list[Tensor]]:
    """The nodes from z up to a scalar that all of z's paths go through, once a log has been taken."""
    waiting, nodes, tries = [(z.born, z)], list[Tensor](), 2
    while waiting and tries and len(nodes) < _LARGEST_LOSS:
        _, node = heapq.heappop(waiting)
        if chain.lookback and node in chain.lookback.step_of:  # truncation may cut a path here
            return
        nodes.append(node)
        names = [x.op.name for x in nodes[1:] if x.op]
        if not waiting and not node.ndim and any(re.search("log|entropy|softplus", name) for name in names):
            tries -= 1
            yield nodes[1:]
        for reader in {reader for reader, _ in chain.readers[node]} - {x for _, x in waiting}:
            heapq.heappush(waiting, (reader.born, reader))


def _targets(chain: Chain, z: Tensor, nodes: list[Tensor], axis: Axis) -> Iterator[tuple[Symbol, Tensor | None]]:
    """Whatever the loss reads that could be a target; and the node that holds it, unless it is class numbers."""
    inside = {z, *nodes}
    for node in nodes:
        for x in (x for x in node.inputs if x not in inside and x.data.squeeze().shape == z.data.squeeze().shape):
            yield _shaped(chain.symbol(x), z.shape), x
        if axis is not None and (axis or z.ndim == 2):
            key = chain.settings(node).get("key", ())
            for part in (*chain.operands(node)[1:2], *(key if type(key) is tuple else [key])):
                classes, size = np.asarray(values(part)), z.shape[axis]
                if classes.dtype.kind in "iu" and classes.size * size == z.size:
                    target = constant(part if np.all(classes >= 0) else classes % size)
                    target = _shaped(target, tuple(np.delete(z.shape, axis).tolist()))
                    labels = (z.labels or {}).get(axis % z.ndim)
                    one_hot = ops.one_hot(replace(target, labels={0: labels} if labels else None), size=size)
                    yield one_hot if axis else one_hot.T, None
    if axis is None:
        yield from ((constant(label), None) for label in (1.0, 0.0))


def _trial(chain: Chain, z: Tensor, nodes: list[Tensor], axis: Axis, seed: int) -> Trial:
    """The loss's gradient by z: at the recorded values (seed 0), at random ones, and far out on either side."""
    rng = np.random.default_rng(min(seed, 2))
    scores = rng.normal(size=z.shape)
    far = _FAR * np.sign(scores)
    new = {z: Tensor([z.data, scores, far, -far][seed], dtype=float)}

    def again(x: Tensor) -> Value:
        """Other tensors get fresh values too, or a factor λ would pass for a number. 1 − y follows y."""
        if x not in new and not isinstance(x, Constant) and seed:
            if x.op is ops.subtract and not chain.is_stop(x):
                return again(x.inputs[0]) - again(x.inputs[1])
            fresh = rng.uniform(0.1, 0.9, x.shape)
            is_distribution = axis is not None and x.shape == z.shape
            new[x] = Tensor(fresh / fresh.sum(axis, keepdims=True) if is_distribution else fresh, requires_grad=False)
        return new.get(x, x.data)

    try:
        for node in nodes:
            assert node.op
            new[node] = node.op(*map(again, node.inputs), **node.params)
        gradient = backpropagate(new[nodes[-1]], np.float64(1), [new[z]]).get(new[z], np.nan)
    except (ArithmeticError, ValueError, IndexError, TypeError):  # some op refuses these values: nothing is proved
        gradient = np.nan
    return Trial({x: tensor.data for x, tensor in new.items()}, _output(new[z].data, axis), np.asarray(gradient))
