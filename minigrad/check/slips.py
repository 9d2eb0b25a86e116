"""The gradients that the usual mistakes would give, for recognising them in a student's answer."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..core import Tensor, Value, backpropagate, pull_back, switched
from ..functions import ops
from ..show.derivation.chain import Chain, Link
from ..show.derivation.remarks import use_labels
from ..show.formula.spelling import number

Slip = tuple[str, Value]  # what went wrong, and the gradient that comes of it
States = Sequence[Sequence[Tensor]]  # the tensors that each time step hands to the next
Place = tuple[Tensor, int]  # a node, and the position of one of its inputs
MOST_TRIED = 64  # of each kind; every try costs a backward pass


class Uses:
    """What each use of W adds to its gradient, when an output's error goes back through `lookback` earlier states."""

    def __init__(self, chain: Chain, W: Tensor, states: States, lookback: int | None):
        self.chain, self.W = chain, W
        self.labels = use_labels(chain.uses(W)[W])
        self.truncated = None if lookback is None else _looking_back(chain.root, W, states, lookback)
        self.total = chain.grads[W] if self.truncated is None else sum(self.truncated.values(), np.zeros_like(W.data))

    def share(self, link: Link) -> Value:
        if self.truncated is None:
            return link.contribution
        return self.truncated.get(_place(link), np.zeros_like(self.W.data))

    def miscounted(self) -> Iterator[Slip]:
        """The gradient without one use, and with one alone."""
        name, count = self.chain.name(self.W), len(self.labels)
        for link, use in itertools.islice(self.labels.items(), MOST_TRIED if count > 1 else 0):
            share = self.share(link)
            yield f"the term for one use of {name} is missing ({use}). Every use adds a term", self.total - share
            yield f"only one of the {count} uses of {name} is counted ({use}). They add up", share

    def best_subset(self, mine: Value) -> Iterator[Slip]:
        """The best account of `mine` as a sum of only some of the terms."""
        if not 2 < len(self.labels) <= min(MOST_TRIED, mine.size):
            return
        terms = np.stack([self.share(link).ravel() for link in self.labels], axis=1)
        if np.isfinite(terms).all() and np.isfinite(mine).all():
            weights = np.abs(np.linalg.lstsq(terms.astype(float), mine.ravel())[0])
            kept = weights > weights.max() / 2
            if missing := "; ".join(use for use, counted in zip(self.labels.values(), kept) if not counted):
                yield f"the terms for some uses are missing ({missing})", (terms @ kept).reshape(mine.shape)


def _place(link: Link) -> Place:
    return link.path[-1].node, link.path[-1].position


def _looking_back(loss: Tensor, W: Tensor, states: States, lookback: int) -> dict[Place, Value]:
    step_of = {h: t for t, step in enumerate(states) for h in step}
    shares: dict[Place, Value] = {}

    def walk(root: Tensor, earliest: int) -> dict[Tensor, Value]:
        def visit(node: Tensor, position: int, g: Value) -> Value:
            share = pull_back(node, position, g)
            if step_of.get(node, earliest) < earliest:
                return None
            if node.inputs[position] is W:
                shares[node, position] = shares.get((node, position), 0) + share
            return share

        return backpropagate(root, np.ones_like(root.data)[()], wrt=[W], step=visit)

    errors = walk(loss, earliest=len(states))  # stops at every state: what each gets from outputs alone
    for t, step in enumerate(states):
        with switched(recording=True):
            seeds = [(h * errors[h]).sum() for h in step if h in errors and h is not W]
        for seed in seeds:
            walk(seed, earliest=t - lookback)
    return shares


def overwritten_rows(chain: Chain, W: Tensor) -> Iterator[Slip]:
    links = chain.uses(W)[W]
    for order in (1, -1) if any(link.path[-1].op is ops.index for link in links) else ():
        yield (
            "repeated rows were overwritten. Rows that are read more than once must add their gradients: "
            "use np.add.at(dC, ids, g), since dC[ids] = g and dC[ids] += g keep only one",
            _overwritten(links[::order], W),
        )


def cut_paths(chain: Chain, W: Tensor, states: States) -> Iterator[Slip]:
    """Gradients that lose some of their paths on the way from the loss."""
    for k in range(min(len(states) - 1, MOST_TRIED)):
        yield f"errors go back only {k} step(s), as with lookback={k}", Uses(chain, W, states, k).total
    inner = [link for x, into in chain.uses(W).items() if x is not W and len(into) > 1 for link in into]
    for link in inner[:MOST_TRIED]:
        x, output = chain.name(link.input), chain.name(link.output)
        yield f"the gradient of {x} lacks the part that comes back from {output}", _without(chain, W, [link])
    between_steps = [link for link in inner if link.input.group is not link.output.group and link.output.group]
    if between_steps:
        yield "no gradient is passed back from one time step to the one before", _without(chain, W, between_steps)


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
    cut = set(map(_place, links))

    def visit(node: Tensor, position: int, g: Value) -> Value:
        share = pull_back(node, position, g)
        return None if (node, position) in cut else share

    grads = backpropagate(chain.root, chain.grads[chain.root], wrt=[W], step=visit)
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
