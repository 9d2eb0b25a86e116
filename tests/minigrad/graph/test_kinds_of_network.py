"""Networks of many kinds, with random sizes and misleading names. An answer may be unknown, and is never wrong.

`python tests/minigrad/graph/test_kinds_of_network.py 40` prints how often it is unknown.
"""

import sys
from collections import Counter

import numpy as np
import pytest

import minigrad as mg
from minigrad.graph import Graph

NAMES = [*"xythwWbUVCABizap", "inputs", "target", "weight", "bias", "labels", "data", "theta", None]
TRUE = {"weight": {"weight"}, "input": {"input"}, "target": {"target"}, "given": {"input", "constant", "target"}}


class Maker:
    """It makes a network's leaves, and remembers what they are."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.data = ("tracked", "untracked", "plain")[seed % 3]
        self.n, self.d, self.k = (int(size) for size in self.rng.integers(3, 6, 3))  # examples, features, units
        self.roles, self.steps, self.norms = {}, {}, {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def leaf(self, values, role):
        if role != "weight" and self.data == "plain":
            return values
        x = mg.Tensor(values, self.pick(*NAMES), requires_grad=role == "weight" or self.data == "tracked")
        self.roles[x] = role
        return x

    def w(self, *shape):
        return self.leaf(self.rng.normal(size=shape) / 2, "weight")

    def x(self, *shape, role="input"):
        return self.leaf(self.rng.normal(size=shape), role)

    def signs(self, *shape):
        return self.leaf(self.rng.choice([-1.0, 1.0], shape), "target")

    def mask(self, *shape, scale=1.0):
        return self.leaf(scale * self.rng.permutation(np.arange(np.prod(shape)) % 2).reshape(shape), "given")

    def dense(self, h, width):
        z = h @ self.w(h.shape[-1], width)
        return z + self.w(width) if self.pick(True, False) else z

    def error(self, z):
        return ((z - self.x(*z.shape, role="target")) ** 2).mean()

    def loss(self, h):
        z = self.dense(h, 3)
        return self.pick(self.error, lambda z: mg.cross_entropy(z, self.rng.integers(3, size=z.shape[:-1])))(z)


def softmax(m, z):
    return m.pick(mg.softmax, lambda z: np.exp(z) / np.exp(z).sum(-1, keepdims=True))(z)


def attention_of_leaves(m):
    Q, K, V = m.leaf(m.rng.normal(size=(m.n, m.d)), "input"), m.x(m.k, m.d), m.x(m.k, m.d)
    return m.loss(softmax(m, Q @ K.T / 2) @ V)


def self_attention(m):
    X = m.x(m.n, m.d) + m.pick(lambda: 0, lambda: m.w(m.n, m.d))()
    Q, K, V = (X @ m.w(m.d, m.d) for _ in range(3))
    mask = m.leaf(np.triu(np.full((m.n, m.n), -1e9), 1), "given")
    return m.loss(X + softmax(m, Q @ K.T / 2 + mask) @ V)


def attention_over_states(m):
    H, query = m.x(m.n, m.d), np.tanh(m.w(m.d, m.k) @ m.x(m.k))
    return m.loss(softmax(m, H @ query) @ H)


def pooling_by_a_learned_query(m):
    H = np.tanh(m.dense(m.x(m.n, m.d), m.k))
    return m.loss(softmax(m, H @ m.w(m.k)) @ H)


def cnn(m):
    image, kernel, b = m.x(4, 4), m.w(2, 2), m.w()
    cells = [(image[i : i + 2, j : j + 2] * kernel).sum() + b for i in range(3) for j in range(3)]
    return m.loss(mg.relu(mg.stack(cells)))


def cnn_on_text(m):
    e, W = m.w(7, m.d)[[1, 4, 1, 5]], m.w(m.k, 2 * m.d)
    return m.loss(mg.stack([np.tanh(W @ e[i : i + 2].reshape(-1)) for i in range(3)]).max(0))


def cnn_by_shifts(m):
    x, kernel = m.x(m.n, 6), m.w(3)
    return m.loss(mg.relu(sum(kernel[i] * x[:, i : i + 4] for i in range(3))))


def skip_gram(m):
    v, U = m.w(7, m.d)[2], m.w(7, m.d)
    return -np.log(mg.sigmoid(U[3] @ v)) - np.log(mg.sigmoid(-U[[1, 5, 5]] @ v)).sum()


def cbow(m):
    return mg.cross_entropy(m.w(7, m.d) @ m.w(7, m.d)[m.pick([1, 2, 4], [1, 4, 1])].mean(0), 3)


def batch_of_the_data(m):
    return m.loss(np.tanh(m.dense(m.x(7, m.d)[m.rng.integers(7, size=4)], m.k)))


def autoencoder(m):
    x, W = m.x(m.n, m.d), m.w(m.d, 2)
    return ((mg.sigmoid(x @ W + m.w(2)) @ m.pick(lambda: W.T, lambda: m.w(2, m.d))() - x) ** 2).sum()


def variational_autoencoder(m):
    x = m.x(m.n, m.d)
    mean, log_variance = m.dense(x, 2), m.dense(x, 2)
    z = mean + np.exp(log_variance / 2) * m.x(m.n, 2, role="given")
    return ((m.dense(z, m.d) - x) ** 2).sum() + (mean**2 + np.exp(log_variance) - log_variance).sum()


def factorisation(m):
    ratings = m.w(m.n, 2) @ m.w(m.d, 2).T
    ratings = m.pick(lambda: ratings, lambda: ratings + m.w(m.n, 1) + m.w(m.d) + m.w())()
    return (m.mask(m.n, m.d) * (ratings - m.x(m.n, m.d, role="target")) ** 2).sum()


def factorisation_by_pairs(m):
    P, Q = m.w(4, 2), m.w(5, 2)
    return sum((m.x(role="target") - P[u] @ Q[i]) ** 2 for u, i in [(0, 1), (1, 3), (2, 0), (3, 1)])


def low_rank_layer(m):
    return m.loss(np.tanh(m.x(m.n, m.d) @ (m.w(m.d, 2) @ m.w(2, m.k))))


def svm(m):
    w = m.w(m.d)
    return np.maximum(0, 1 - m.signs(m.n) * (m.x(m.n, m.d) @ w + m.w())).mean() + 0.1 * (w @ w)


def weighted_examples(m):
    errors = np.tanh(m.dense(m.x(m.n, m.d), m.k)) @ m.w(m.k) - m.x(m.n, role="target")
    return m.leaf(m.rng.uniform(size=m.n), "given") @ errors**2


def graph_network(m):
    links = np.eye(m.n) + np.eye(m.n, k=1) + m.pick(0, 1) * np.eye(m.n, k=-1)
    A, h = m.leaf(links / m.pick(1, links.sum(1, keepdims=True)), "given"), m.x(m.n, m.d)
    layer = m.pick(lambda h, W: A @ h @ W, lambda h, W: A @ (h @ W))
    for _ in range(m.pick(1, 2, 3)):
        h = mg.relu(layer(h, m.w(m.d, m.d)))
    return m.loss(h)


def norm_layer(m):
    z, gamma, beta, axis = m.dense(m.x(m.n, m.d), m.k), m.w(m.k), m.w(m.k), m.pick(0, 1)
    mean = z.mean(axis, keepdims=True)
    variance = m.pick(lambda: z.var(axis, keepdims=True), lambda: ((z - mean) ** 2).mean(axis, keepdims=True))()
    out = m.pick(
        lambda: gamma * ((z - mean) / np.sqrt(variance + 1e-5)),
        lambda: (z - mean) * (variance + 1e-5) ** -0.5 * gamma,
        lambda: gamma * (z - mean) / np.sqrt(variance + 1e-5),
    )()
    m.norms[z] = axis - 2
    return m.loss(mg.relu(out + beta))


def running_statistics(m):
    z = m.dense(m.x(m.n, m.d), m.k)
    z = (z - m.x(m.k, role="given")) / m.leaf(m.rng.uniform(1, 2, m.k), "given")
    return m.loss(np.tanh(z * m.w(m.k) + m.w(m.k)))


def dropout(m):
    shape, scale = m.pick((m.n, m.k), (m.k,), (m.n, 1)), m.pick(1.0, 2.0)
    x = m.x(m.n, m.d) * m.pick(lambda: 1, lambda: m.mask(m.n, m.d))()
    return m.loss(np.tanh(m.dense(x, m.k)) * m.mask(*shape, scale=scale))


def learned_first_state(m):
    W, U, h = m.w(m.k, m.k), m.w(m.d, m.k), m.w(m.k)
    h = m.pick(lambda: h, lambda: np.tanh(h), lambda: h * np.ones((m.n, 1)))()
    for t in (1, 2, 3):
        h = np.tanh(h @ W + m.x(*h.shape[:-1], m.d) @ U)
        m.steps[h] = t
    return m.loss(h)


def loop_from_none(m):
    W, U, b, h = m.w(m.k, m.k), m.w(m.k, m.d), m.w(m.k), None
    for t in range(m.pick(3, 4, 5)):  # the first step has an equation of its own, and gives h₀
        z = U @ m.x(m.d) + b
        h = np.tanh(z if h is None else z + W @ h)
        m.steps[h] = t
    return m.loss(h)


def loop_over_examples(m):
    X, Y, A, b, B = m.x(m.n, m.d), m.x(m.n, role="target"), m.w(m.k, m.d), m.w(m.k), m.w(m.k)
    order = m.pick(range(m.n), m.rng.permutation(m.n), m.rng.integers(m.n, size=4))
    return sum((B @ np.tanh(A @ X[i] + b) - Y[i]) ** 2 for i in order) / m.n


def scalar_network(m):
    layers = [[([m.w() for _ in range(a)], m.w()) for _ in range(b)] for a, b in [(2, 3), (3, 2), (2, 1)]]
    loss = m.pick(lambda z: mg.relu(1 - m.signs() * z), lambda z: (z - m.signs()) ** 2)

    def predict(xs):
        for layer in layers:
            xs = [np.tanh(sum((w * x for w, x in zip(ws, xs)), b)) for ws, b in layer]
        return xs[0]

    return sum(loss(predict([m.x(), m.x()])) for _ in range(m.pick(1, 3)))


def siamese(m):
    W = m.w(m.d, m.k)
    return ((np.tanh(m.x(m.n, m.d) @ W) - np.tanh(m.x(m.n, m.d) @ W)) ** 2).sum()


def nearest_centre(m):
    h = np.tanh(m.dense(m.x(m.n, m.d), m.k))
    return ((h - m.w(m.k)) ** 2).sum()


def noisy_layer(m):
    return m.loss(np.tanh(m.x(m.n, m.d) @ m.w(m.d, m.k) + m.w(m.k) + m.x(m.n, m.k, role="given")))


KINDS = [attention_of_leaves, self_attention, attention_over_states, pooling_by_a_learned_query, cnn, cnn_on_text]
KINDS += [cnn_by_shifts, skip_gram, cbow, batch_of_the_data, autoencoder, variational_autoencoder, factorisation]
KINDS += [factorisation_by_pairs, low_rank_layer, svm, weighted_examples, graph_network, norm_layer, dropout]
KINDS += [running_statistics, learned_first_state, loop_from_none, loop_over_examples, scalar_network, siamese]
KINDS += [nearest_centre, noisy_layer]


def verdicts(kind, seed):
    """The fact, whether the answer is "right", "unknown" or "wrong", and the answer."""
    m = Maker(seed)
    graph = Graph(kind(m))
    for x in (x for x in graph.nodes if x in m.roles):
        role = graph.role(x)
        verdict = "unknown" if role.reason in ("", "letter") else "right" if role.kind in TRUE[m.roles[x]] else "wrong"
        if verdict == "wrong" and role.kind == "constant" and m.roles[x] != "weight":
            verdict = "unknown"  # it says only that this is not learned
        yield f"roles, {m.data} data", verdict, (m.roles[x], x.shape, role.kind)
    for h, t in m.steps.items():
        place = graph.step(h)
        yield "time steps", "unknown" if not place else "right" if place.number == t else "wrong", (t, place)
    if not m.steps:
        yield "no loop", "wrong" if graph.loops else "right", len(graph.loops)
    found = {idiom.input: idiom.axis for idiom in graph.idioms.values() if "norm" in idiom.kind}
    if found or m.norms:
        yield "norm layers", "right" if found == m.norms else "wrong" if found else "unknown", list(found.values())


@pytest.mark.parametrize("kind", KINDS)
def test_never_wrong(kind):
    assert [(seed, *found) for seed in range(9) for found in verdicts(kind, seed) if found[1] == "wrong"] == []


if __name__ == "__main__":
    seeds = range(40_000, 40_000 + int(sys.argv[1]))
    counts = Counter(found[:2] for kind in KINDS for seed in seeds for found in verdicts(kind, seed))
    for fact in sorted({fact for fact, _ in counts}):
        right, unknown, wrong = (counts[fact, verdict] for verdict in ("right", "unknown", "wrong"))
        total = right + unknown + wrong
        print(f"{fact}: {total:,} answers, {unknown / total:.1%} unknown, {wrong} wrong")
