"""The gradients that the usual mistakes would give, for recognising them in a student's answer."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from .. import ops
from ..backward import backpropagate
from ..mode import switched
from ..op import Value
from ..tensor import Tensor
from .chain import Chain, Link
from .remarks import use_label
from .spelling import number

Slip = tuple[str, Value]  # what went wrong, and the gradient that comes of it
States = Sequence[Sequence[Tensor]]  # the tensors that each time step hands to the next
MOST_TRIED = 64  # of each kind; every try costs a backward pass


def looking_back(loss: Tensor, W: Tensor, states: States, lookback: int) -> Value:
    """∂loss/∂W when each output's error goes back through only `lookback` earlier states."""
    step_of = {h: t for t, step in enumerate(states) for h in step}

    def walk(root: Tensor, earliest: int) -> dict[Tensor, Value]:
        def visit(node: Tensor, position: int, g: Value, share: Value) -> Value:
            return None if step_of.get(node, earliest) < earliest else share

        return backpropagate(root, np.ones_like(root.data)[()], wrt=[W], visit=visit)

    errors = walk(loss, earliest=len(states))  # stops at every state: what each gets from outputs alone
    total = errors.get(W, np.zeros_like(W.data))
    for t, step in enumerate(states):
        with switched(recording=True):
            seeds = [(h * errors[h]).sum() for h in step if h in errors and h is not W]
        for seed in seeds:
            total = total + walk(seed, earliest=t - lookback).get(W, 0)
    return total


def structural_slips(chain: Chain, W: Tensor, states: States) -> Iterator[Slip]:
    """Gradients with some of their paths missing."""
    uses, right = chain.uses(W), chain.grads[W]
    links, name = uses[W], chain.name(W)
    if any(link.path[-1].op is ops.index for link in links):
        for order in (1, -1):
            yield (
                "repeated rows were overwritten. Rows that are read more than once must add their gradients: "
                "use np.add.at(dC, ids, g), since dC[ids] = g and dC[ids] += g keep only one",
                _overwritten(links[::order], W),
            )
    for link in links[:MOST_TRIED] if len(links) > 1 else ():
        share = link.contribution
        yield f"the term for one use of {name} is missing ({use_label(link)}). Every use adds a term", right - share
        yield f"only one of the {len(links)} uses of {name} is counted ({use_label(link)}). They add up", share
    for k in range(min(len(states) - 1, MOST_TRIED)):
        yield f"errors go back only {k} step(s), as with lookback={k}", looking_back(chain.root, W, states, k)
    inner = [link for x, into in uses.items() if x is not W and len(into) > 1 for link in into]
    for link in inner[:MOST_TRIED]:
        x, output = chain.name(link.input), chain.name(link.output)
        yield f"the gradient of {x} lacks the part that comes back from {output}", _without(chain, W, [link])
    between_steps = [link for link in inner if link.input.group is not link.output.group and link.output.group]
    if between_steps:
        yield "no gradient is passed back from one time step to the one before", _without(chain, W, between_steps)


def missing_uses(chain: Chain, W: Tensor, mine: Value) -> Iterator[Slip]:
    """The best account of `mine` as a sum of only some of W's terms."""
    links = chain.uses(W)[W]
    if not 2 < len(links) <= min(MOST_TRIED, mine.size):
        return
    terms = np.stack([link.contribution.ravel() for link in links], axis=1)
    if np.isfinite(terms).all() and np.isfinite(mine).all():
        weights = np.abs(np.linalg.lstsq(terms.astype(float), mine.ravel())[0])
        kept = weights > weights.max() / 2
        labels = "; ".join(use_label(link) for link, counted in zip(links, kept) if not counted)
        if labels:
            yield f"the terms for some uses are missing ({labels})", (terms @ kept).reshape(mine.shape)


def factor_slips(factor: float, counts: set[int], tolerance: float, any_factor: bool) -> list[str] | None:
    """What a constant factor between two gradients suggests, or None if it may be chance."""
    size = abs(factor)
    slips = (
        ["the sign is flipped. The gradient points uphill; it is the update that subtracts it"] if factor < 0 else []
    )
    if abs(size - 1) <= tolerance:
        return slips
    halves = {1: [], 2: ["a ½ that was left out"], 0.5: ["the 2 from a square, or a ½ too many"]}
    means: dict[float, list[str]] = {1: []}
    means |= {n: [f"a sum where the loss takes a mean over {n}"] for n in counts}
    means |= {1 / n: [f"a mean over {n} where the loss takes a sum"] for n in counts}
    causes = [
        " with ".join(half + mean)
        for (a, half), (b, mean) in itertools.product(halves.items(), means.items())
        if abs(size / (a * b) - 1) <= tolerance
    ]
    if not causes and not any_factor:
        return None
    advice = f". Look for {', or '.join(sorted(causes, key=len)[:2])}" if causes else ""
    return [*slips, f"a constant factor: yours is {number(size)} times the right one{advice}"]


def _without(chain: Chain, W: Tensor, links: list[Link]) -> Value:
    cut = {(link.path[-1].node, link.path[-1].position) for link in links}

    def visit(node: Tensor, position: int, g: Value, share: Value) -> Value:
        return None if (node, position) in cut else share

    grads = backpropagate(chain.root, chain.grads[chain.root], wrt=[W], visit=visit)
    return grads.get(W, np.zeros_like(W.data))


def _overwritten(links: list[Link], W: Tensor) -> Value:
    rows, rest = np.zeros_like(W.data), np.zeros_like(W.data)
    for link in links:
        last = link.path[-1]
        if last.op is ops.index:
            rows[last.node.params["key"]] = link.chain.grads[last.node]
        else:
            rest += link.contribution
    return rows + rest
