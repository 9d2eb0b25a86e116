"""Random networks whose roles, steps and idioms are known. An answer may be unknown, and is never wrong.

`python tests/minigrad/graph/test_random_networks.py 2000` prints how often it is unknown.
"""

import sys
from collections import Counter, defaultdict

import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import Graph, Names

ACTIVATIONS = {
    "sigmoid": [mg.sigmoid, lambda z: 1 / (1 + np.exp(-z)), lambda z: np.exp(z) / (1 + np.exp(z))],
    "tanh": [np.tanh, lambda z: 2 / (1 + np.exp(-2 * z)) - 1, lambda z: np.sinh(z) / np.cosh(z)],
    "relu": [mg.relu, lambda z: z * (z > 0), lambda z: np.maximum(0, z), lambda z: np.where(z > 0, z, 0)],
    None: [lambda z: np.clip(z, -1, 1), lambda z: z / (1 + abs(z)), lambda z: np.log(mg.sigmoid(z) + 1e-8)],
}
NAMES = [*"xythwWbUVCABizap", "inputs", "target", "weight", "bias", "labels", "data", "theta", None]


class Network:
    """One random network, in one random spelling, and the truth about it."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.roles, self.idioms, self.steps, self.layers, self.losses = {}, {}, {}, {}, {}
        self.layout = self.pick("vector", "rows", "columns", "scalar")
        self.data = self.pick("tracked", "untracked", "plain")
        self.width = 1 if self.layout == "scalar" else self.pick(3, 4)
        self.batch = self.pick(2, 3, 5)
        self.axis = 0 if self.layout == "columns" else -1
        self.spellings = {kind: self.pick(*spellings) for kind, spellings in ACTIVATIONS.items()}
        self.product, self.loss_kind = self.pick(0, 1, 2), self.pick(*range(6))
        self.root = self.pick(self.mlp, self.mlp, self.residual, self.rnn, self.stacked, self.two_ways, self.seq2seq)()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def leaf(self, values, role):
        if role != "weight" and self.data == "plain":
            return values
        x = mg.Tensor(values, self.pick(*NAMES), requires_grad=role == "weight" or self.data == "tracked")
        self.roles[x] = role
        return x

    def shape(self):
        n, m = self.width, self.batch
        return {"vector": (n,), "rows": (m, n), "columns": (n, m), "scalar": ()}[self.layout]

    def input(self):
        return self.leaf(self.rng.normal(size=self.shape()), "input")

    def dense(self, bias=None):
        n, layout = self.width, self.layout
        W = self.leaf(self.rng.normal(size=() if layout == "scalar" else (n, n)) / n, "weight")
        has_bias = self.pick(True, False) if bias is None else bias
        b = (
            self.leaf(self.rng.normal(size={"columns": (n, 1), "scalar": ()}.get(layout, n)), "weight")
            if has_bias
            else 0
        )
        products = {
            "scalar": [lambda x: W * x, lambda x: x * W, lambda x: W * x],
            "vector": [lambda x: W @ x, lambda x: x @ W, lambda x: np.dot(W.T, x)],
            "rows": [lambda x: x @ W, lambda x: x @ W.T, lambda x: mg.linear(x, W)],
            "columns": [lambda x: W @ x, lambda x: np.dot(W, x), lambda x: W.T @ x],
        }
        product = products[layout][self.product]
        return (lambda x: product(x) + b) if has_bias else product

    def activate(self, kind, z):
        h = self.spellings[kind](z)
        self.idioms[h] = kind, z
        h.name = self.pick(*NAMES)
        return h

    def loss(self, z):
        if self.loss_kind < 2:
            y = self.leaf(self.rng.normal(size=z.shape), "target")
            return np.sum((z - y) ** 2) if self.loss_kind else np.mean(np.square(y - z)) / 2
        if self.layout == "scalar" or self.loss_kind == 2:
            y, p = self.leaf(self.rng.integers(2, size=z.shape) * 1.0, "target"), self.activate("sigmoid", z)
            self.losses[z] = "sigmoid"
            return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))
        y = np.eye(self.width)[self.rng.integers(self.width, size=() if z.ndim == 1 else self.batch)]
        y = self.leaf(y.T if self.axis == 0 else y, "target")
        e = np.exp(z - z.max(self.axis, keepdims=True) if self.loss_kind == 3 else z)
        p = e / e.sum(self.axis, keepdims=True)
        self.idioms[p] = "softmax", z
        self.losses[z] = None if self.loss_kind == 4 else "softmax"
        return -np.sum(y * np.log(p + 1e-8 if self.loss_kind == 4 else p))

    def mlp(self):
        h, kind, bias, depth = self.input(), self.pick(*ACTIVATIONS), self.pick(True, False), self.pick(1, 2, 3, 4)
        for number in range(1, depth + 1):
            h = self.activate(kind, self.dense(bias)(h))
            self.layers |= {h: number} if depth > 1 else {}
        return self.loss(self.dense()(h))

    def residual(self):
        h, kind = self.input(), self.pick(*ACTIVATIONS)
        # With a plain number as its input, the first block is 0.3 + f(0.3): the graph holds no h that is used twice.
        first = 1 if isinstance(h, mg.Tensor) or h.ndim else 0
        for number in range(first, self.pick(3, 4)):
            h = h + self.dense(True)(self.activate(kind, self.dense(True)(h)))
            self.layers[h] = number or None
        return self.loss(self.dense()(h))

    def cell(self):
        """A function from the state and an input to the next state. A state is a list that starts with h."""

        def gate(kind):
            from_state, from_input, state_first = self.dense(False), self.dense(), self.pick(True, False)
            return lambda h, x: self.activate(
                kind, from_state(h) + from_input(x) if state_first else from_input(x) + from_state(h)
            )

        def elman(state, x):
            return [a(state[0], x)]

        def gru(state, x):
            z, r = b(state[0], x), c(state[0], x)
            return [(1 - z) * state[0] + z * a(r * state[0], x)]

        def lstm(state, x):
            i, f, o = b(state[0], x), c(state[0], x), d(state[0], x)
            memory = f * state[1] + i * a(state[0], x)
            return [o * self.activate("tanh", memory), memory]

        a, b, c, d = gate(self.pick(*ACTIVATIONS)), gate("sigmoid"), gate("sigmoid"), gate("sigmoid")
        return self.pick(elman, gru, lstm)

    def run(self, xs, state=None):
        cell, states, loop = self.cell(), [], object()
        state = state or [self.leaf(np.zeros(self.shape()), "input") for _ in range(2)]
        for t, x in enumerate(xs, 1):
            state = cell(state * 2, x)
            self.steps[state[0]] = loop, t
            states.append(state[0])
        return states

    def sequence(self):
        return [self.input() for _ in range(self.pick(2, 3, 4, 6))]

    def read_out(self, states):
        scores = self.dense()
        return sum(self.loss(scores(h)) for h in states) if self.pick(True, False) else self.loss(scores(states[-1]))

    def rnn(self):
        return self.read_out(self.run(self.sequence()))

    def stacked(self):
        return self.read_out(self.run(self.run(self.sequence())))

    def two_ways(self):
        xs = self.sequence()
        forward, backward, a, b = self.run(xs), self.run(xs[::-1])[::-1], self.dense(), self.dense(False)
        return sum(self.loss(a(f) + b(r)) for f, r in zip(forward, backward))

    def seq2seq(self):
        return self.read_out(self.run(self.sequence(), self.run(self.sequence())[-1:]))


def verdicts(seed):
    """("roles", "right") and the like, one for each fact about one network."""
    net = Network(seed)
    graph = Graph(net.root)
    present = set(graph.nodes)

    def verdict(answer, truth):
        return "right" if answer == truth else "unknown" if answer is None else "wrong"

    for x in present & net.roles.keys():
        kind, reason = graph.role(x)
        # The names are random, so a letter says nothing. That the answer rests on one is all that must be true.
        yield f"roles, {net.data} data", verdict(None if reason in ("", "letter") else kind, net.roles[x])
    for y in present & net.idioms.keys():
        (kind, z), found = net.idioms[y], graph.idioms.get(y)
        yield "idioms", verdict(found and (found.kind, id(found.input)), kind and (kind, id(z)))
    for z, kind in net.losses.items():
        yield "log losses", verdict(graph.losses[z].kind if z in graph.losses else None, kind)
    yield from (("log losses", "wrong") for z in graph.losses if z not in net.losses)
    loops = defaultdict(set)
    for h, (loop, t) in net.steps.items():
        place = graph.step(h)
        loops[place and place.repeat].add(loop)
        yield "time steps", verdict(place and place.number, t)
    yield from (("time steps", "wrong") for loop in graph.loops if len(loops[loop]) != 1)
    for h, number in net.layers.items():
        yield "layers", verdict(graph.layer(h) and graph.layer(h).number, number)
    names = Names(graph, graph.nodes)
    yield "names", "right" if len(set(names.values())) == len(set(map(graph.original, present))) else "wrong"


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_never_wrong_and_seldom_unknown(first):
    found = [(seed, *verdict) for seed in range(first, first + 20) for verdict in verdicts(seed)]
    assert [(seed, fact) for seed, fact, verdict in found if verdict == "wrong"] == []
    assert sum(verdict == "unknown" for *_, verdict in found) < len(found) / 5


if __name__ == "__main__":
    counts = Counter(verdict for seed in range(30_000, 30_000 + int(sys.argv[1])) for verdict in verdicts(seed))
    for fact in sorted({fact for fact, _ in counts}):
        right, unknown, wrong = (counts[fact, verdict] for verdict in ("right", "unknown", "wrong"))
        total = right + unknown + wrong
        print(f"{fact}: {total:,} answers, {unknown / total:.1%} unknown, {wrong} wrong")
