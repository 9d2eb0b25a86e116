"""Seven models in plain NumPy, as a student might write them. Each function returns a loss, ready for `mg.draw`."""

import numpy as np

import minigrad as mg

WORDS = "<s> the cat sat on mat le chat dort sleeps a fine and moving film dog ran tree blue".split()  # noqa: SIM905


def random(*shape, seed=0):
    """Weights of a size that keeps a layer's values near 1."""
    return np.random.default_rng([seed, *shape]).normal(0, 1 / np.sqrt(max(shape)), shape)


def table(seed=0):
    return 3 * random(len(WORDS), 8, seed=seed)


def ids_of(text):
    return np.array([WORDS.index(word) for word in text.split()])


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(z):
    return (z - z.mean(axis=-1, keepdims=True)) / np.sqrt(z.var(axis=-1, keepdims=True) + 1e-5)


def residual_mlp():
    def loss(x, y, W0, W1, V1, W2, V2, W3, V3, U):
        h0 = x @ W0
        h1 = h0 + np.maximum(0, h0 @ W1) @ V1
        h2 = h1 + np.maximum(0, h1 @ W2) @ V2
        h3 = h2 + np.maximum(0, h2 @ W3) @ V3
        return -np.log(softmax(h3 @ U)[y])

    blocks = [random(12, 12, seed=seed) for seed in range(6)]
    return mg.record(loss, 2 * random(6), 1, random(6, 12), *blocks, random(12, 3))


def skip_gram():
    def loss(centre, context, negatives, V, U):
        v, u, n = V[centre], U[context], U[negatives]
        p = sigmoid(u @ v)
        q = sigmoid(-n @ v)
        return -np.log(p) - np.log(q).sum()

    cat, sat, *others = ids_of("cat sat tree blue film")
    return mg.record(loss, cat, sat, np.array(others), table(), table(seed=1))


def text_cnn():
    def loss(ids, y, C, W, b, V):
        c = C[ids]
        windows = np.stack([c[i : i + 3].reshape(-1) for i in range(len(ids) - 2)])
        h = np.maximum(0, windows @ W + b)
        m = h.max(axis=0)
        return -np.log(softmax(m @ V)[y])

    weights = table(), random(24, 10), random(10), random(10, 2)
    return mg.record(loss, ids_of("<s> a fine and moving film"), 1, *weights)


def encoder_decoder():
    def loss(source, before, after, E, W, U, D, A, B, V):
        h, states, L = np.zeros(8), [], 0
        for w in source:
            e = E[w]
            h = np.tanh(W @ e + U @ h)
            states.append(h)
        H, s = np.stack(states), h
        for w, y in zip(before, after):
            d = D[w]
            s = np.tanh(A @ d + B @ s)
            c = softmax(H @ s) @ H
            L = L - np.log(softmax(V @ np.concatenate([c, s]))[y])
        return L

    E, D = (table(seed) for seed in range(2))
    W, U, A, B = (2 * random(8, 8, seed=seed) for seed in range(4))
    texts = map(ids_of, ("le chat dort", "<s> the cat", "the cat sleeps"))
    return mg.record(loss, *texts, E, W, U, D, A, B, random(len(WORDS), 16))


def gru():
    def loss(ids, y, C, W_z, U_z, W_r, U_r, W, U, V):
        h = np.zeros(8)
        for w in ids:
            x = C[w]
            z = sigmoid(W_z @ x + U_z @ h)
            r = sigmoid(W_r @ x + U_r @ h)
            g = np.tanh(W @ x + U @ (r * h))
            h = (1 - z) * h + z * g
        return -np.log(softmax(V @ h)[y])

    *ids, y = ids_of("the cat sat on the mat")
    gates = [random(8, 8, seed=seed) for seed in range(6)]
    return mg.record(loss, np.array(ids), y, table(), *gates, table(seed=1))


def bidirectional_rnn():
    def loss(ids, y, C, W_f, U_f, W_g, U_g, V):
        c, f, g = C[ids], np.zeros(8), np.zeros(8)
        for t in range(len(ids)):
            f = np.tanh(W_f @ c[t] + U_f @ f)
        for t in reversed(range(len(ids))):
            g = np.tanh(W_g @ c[t] + U_g @ g)
        return -np.log(softmax(V @ np.concatenate([f, g]))[y])

    loops = [random(8, 8, seed=seed) for seed in range(4)]
    return mg.record(loss, ids_of("a fine moving film"), 1, table(), *loops, random(2, 16))


def transformer():
    def loss(ids, y, C, P, layers, U):
        T = len(ids)
        x = C[ids] + P[:T]
        future = np.triu(np.full((T, T), -1e9), 1)
        for layer in layers:
            Q, K, V = (layer_norm(x) @ layer[name] for name in ("W_Q", "W_K", "W_V"))
            x = x + softmax(Q @ K.T / np.sqrt(8) + future) @ V
            x = x + np.maximum(0, layer_norm(x) @ layer["W_1"]) @ layer["W_2"]
        return -np.log(softmax(layer_norm(x)[-1] @ U)[y])

    *ids, y = ids_of("the cat sat on the mat")
    names = "W_Q", "W_K", "W_V", "W_1", "W_2"
    layers = [{name: random(8, 8, seed=5 * layer + i) for i, name in enumerate(names)} for layer in range(2)]
    return mg.record(loss, np.array(ids), y, table(), random(16, 8), layers, random(8, len(WORDS)))


MODELS = residual_mlp, skip_gram, text_cnn, encoder_decoder, gru, bidirectional_rnn, transformer
