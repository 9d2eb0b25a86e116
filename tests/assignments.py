"""Right solutions to assignments in the styles of several courses, for the homework checker to be measured on.

The lines from a comment `# backward` to the end of its function are the backward pass. Each function in `ASSIGNMENTS`
comes with a maker of its arguments.
"""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def columns(X, Y, parameters):
    """Examples are columns, the weights are in a dict, and the 1/m is applied late."""
    m = X.shape[1]
    W1, b1, W2, b2 = (parameters[key] for key in ("W1", "b1", "W2", "b2"))
    Z1 = np.dot(W1, X) + b1
    A1 = np.tanh(Z1)
    Z2 = np.dot(W2, A1) + b2
    A2 = sigmoid(Z2)
    cost = float(-np.sum(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)) / m)
    # backward
    dZ2 = A2 - Y
    dW2 = np.dot(dZ2, A1.T) / m
    db2 = np.sum(dZ2, axis=1, keepdims=True) / m
    dZ1 = np.dot(W2.T, dZ2) * (1 - np.power(A1, 2))
    dW1 = np.dot(dZ1, X.T) / m
    db1 = np.sum(dZ1, axis=1, keepdims=True) / m
    return cost, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}


def softmax_net(X, y, params, reg):
    """Examples are rows, and arrays are changed in place."""
    N = X.shape[0]
    hidden = np.maximum(0, X.dot(params["W1"]) + params["b1"])
    scores = hidden.dot(params["W2"]) + params["b2"]
    shifted = np.exp(scores - scores.max(axis=1, keepdims=True))
    probs = shifted / shifted.sum(axis=1, keepdims=True)
    loss = -np.log(probs[np.arange(N), y]).mean()
    loss += reg * (np.sum(params["W1"] ** 2) + np.sum(params["W2"] ** 2))
    grads = {}
    # backward
    dscores = probs.copy()
    dscores[np.arange(N), y] -= 1
    dscores /= N
    grads["W2"] = hidden.T.dot(dscores) + 2 * reg * params["W2"]
    grads["b2"] = dscores.sum(axis=0)
    dhidden = dscores.dot(params["W2"].T)
    dhidden[hidden <= 0] = 0
    grads["W1"] = X.T.dot(dhidden) + 2 * reg * params["W1"]
    grads["b1"] = dhidden.sum(axis=0)
    return loss, grads


def svm(W, X, y, reg):
    N = X.shape[0]
    scores = X @ W
    margins = np.maximum(0, scores - scores[np.arange(N), y][:, None] + 1)
    margins[np.arange(N), y] = 0
    loss = margins.sum() / N + 0.5 * reg * np.sum(W * W)
    # backward
    active = np.zeros_like(scores)
    active[margins > 0] = 1
    active[np.arange(N), y] = -active.sum(axis=1)
    dW = X.T @ active / N
    dW += reg * W
    return loss, dW


def batch_norm(x, gamma, beta, target):
    N = x.shape[0]
    mu = x.mean(axis=0)
    centred = x - mu
    var = np.mean(centred**2, axis=0)
    std = np.sqrt(var + 1e-5)
    xhat = centred / std
    out = gamma * xhat + beta
    loss = 0.5 * np.sum((out - target) ** 2)
    # backward
    dout = out - target
    dbeta = dout.sum(axis=0)
    dgamma = np.sum(dout * xhat, axis=0)
    dxhat = dout * gamma
    dstd = -np.sum(dxhat * centred, axis=0) / std**2
    dvar = 0.5 * dstd / std
    dcentred = dxhat / std + 2 * centred * dvar / N
    dmu = -dcentred.sum(axis=0)
    dx = dcentred + dmu / N
    return loss, dx, dgamma, dbeta


def convolution(image, kernel, bias, target):
    k, n = len(kernel), len(target)
    z = np.zeros((n, n))
    for i in range(n):
        for j in range(n):
            z[i, j] = np.sum(image[i : i + k, j : j + k] * kernel) + bias
    a = np.tanh(z)
    loss = np.mean((a - target) ** 2)
    image_grad, kernel_grad = np.zeros_like(image), np.zeros_like(kernel)
    # backward
    a_grad = 2 * (a - target) / a.size
    z_grad = a_grad * (1 - a**2)
    bias_grad = z_grad.sum()
    for i in range(n):
        for j in range(n):
            kernel_grad += z_grad[i, j] * image[i : i + k, j : j + k]
            image_grad[i : i + k, j : j + k] += z_grad[i, j] * kernel
    return loss, image_grad, kernel_grad, bias_grad


def word2vec(centre, outside, context, negatives):
    """Skip-gram with negative sampling. A word may be drawn twice."""
    u, U = outside[context], outside[negatives]
    p, q = sigmoid(u @ centre), sigmoid(-U @ centre)
    J = -np.log(p) - np.sum(np.log(q))
    grad_outside = np.zeros(outside.shape)
    # backward
    grad_centre = (p - 1) * u + (1 - q) @ U
    grad_outside[context] += (p - 1) * centre
    np.add.at(grad_outside, negatives, np.outer(1 - q, centre))
    return J, grad_centre, grad_outside


def characters(inputs, targets, U, W, V, b, start):
    """An RNN with its states in dicts."""
    x, h, p, loss = {}, {-1: start.copy()}, {}, 0
    for t in range(len(inputs)):
        x[t] = np.zeros((len(V), 1))
        x[t][inputs[t]] = 1
        h[t] = np.tanh(U @ x[t] + W @ h[t - 1] + b)
        y = V @ h[t]
        p[t] = np.exp(y) / np.sum(np.exp(y))
        loss += -np.log(p[t][targets[t], 0])
    dU, dW, dV, db, carried = (np.zeros_like(each) for each in (U, W, V, b, start))
    # backward
    for t in reversed(range(len(inputs))):
        dy = np.copy(p[t])
        dy[targets[t]] -= 1
        dV += dy @ h[t].T
        dh = V.T @ dy + carried
        raw = (1 - h[t] * h[t]) * dh
        db += raw
        dU += raw @ x[t].T
        dW += raw @ h[t - 1].T
        carried = W.T @ raw
    return loss, dU, dW, dV, db


class GRU:
    """The weights are attributes, and each step's values go into a cache."""

    def __init__(self, rng):
        self.Wz, self.Wr, self.Wc = rng.normal(size=(3, 2, 3))
        self.Uz, self.Ur, self.Uc = rng.normal(size=(3, 3, 3))

    def loss(self, xs, h, target):
        cache = []
        for x in xs:
            z = sigmoid(x @ self.Wz + h @ self.Uz)
            r = sigmoid(x @ self.Wr + h @ self.Ur)
            c = np.tanh(x @ self.Wc + (r * h) @ self.Uc)
            cache.append((x, h, z, r, c))
            h = (1 - z) * h + z * c
        loss = np.sum((h - target) ** 2)
        grads = {name: np.zeros_like(weight) for name, weight in vars(self).items()}
        # backward
        dh = 2 * (h - target)
        for x, before, z, r, c in reversed(cache):
            dc = dh * z
            dz = dh * (c - before)
            dc_in = dc * (1 - c**2)
            dz_in = dz * z * (1 - z)
            gated = dc_in @ self.Uc.T
            dr_in = gated * before * r * (1 - r)
            grads["Wc"] += x.T @ dc_in
            grads["Uc"] += (r * before).T @ dc_in
            grads["Wz"] += x.T @ dz_in
            grads["Uz"] += before.T @ dz_in
            grads["Wr"] += x.T @ dr_in
            grads["Ur"] += before.T @ dr_in
            dh = dh * (1 - z) + gated * r + dz_in @ self.Uz.T + dr_in @ self.Ur.T
        return loss, grads


def attention(X, Wq, Wk, Wv, target):
    d = Wq.shape[1]
    Q, K, V = X @ Wq, X @ Wk, X @ Wv
    S = Q @ K.T / np.sqrt(d)
    E = np.exp(S - S.max(axis=-1, keepdims=True))
    A = E / E.sum(axis=-1, keepdims=True)
    out = X + A @ V
    L = 0.5 * ((out - target) ** 2).sum()
    # backward
    d_out = out - target
    d_V = A.T @ d_out
    d_A = d_out @ V.T
    d_S = A * (d_A - (d_A * A).sum(axis=1, keepdims=True))
    d_Q = d_S @ K / np.sqrt(d)
    d_K = d_S.T @ Q / np.sqrt(d)
    d_Wq = X.T @ d_Q
    d_Wk = X.T @ d_K
    d_Wv = X.T @ d_V
    d_X = d_out + d_Q @ Wq.T + d_K @ Wk.T + d_V @ Wv.T
    return L, d_X, d_Wq, d_Wk, d_Wv


def dense_backward(dout, x, w):
    # backward
    dx = dout @ w.T
    dw = x.T @ dout
    db = np.sum(dout, axis=0)
    return dx, dw, db


def sigmoid_slope(a):
    # backward
    return a * (1 - a)


def modular(X, T, W1, b1, W2, b2):
    """Each layer's backward pass is a function."""
    H = sigmoid(X @ W1 + b1)
    Y = H @ W2 + b2
    loss = np.sum((Y - T) ** 2) / len(X)
    # backward
    dY = 2 * (Y - T) / len(X)
    dH, dW2, db2 = dense_backward(dY, H, W2)
    _, dW1, db1 = dense_backward(dH * sigmoid_slope(H), X, W1)
    return loss, dW1, db1, dW2, db2


def in_pytorch(C, W1, b1, W2, contexts, targets):
    """A window of embeddings, with a gradient for each value."""
    n = len(targets)
    emb = C[contexts]
    flat = emb.view(n, -1)
    pre = flat @ W1 + b1
    h = pre.tanh()
    logits = h @ W2
    logprobs = logits.log_softmax(1)
    loss = -logprobs[range(n), targets].mean()
    dC = C * 0
    # backward
    dlogits = logprobs.exp()
    dlogits[range(n), targets] -= 1
    dlogits = dlogits / n
    dW2 = h.T @ dlogits
    dh = dlogits @ W2.T
    dpre = (1.0 - h**2) * dh
    db1 = dpre.sum(0)
    dW1 = flat.T @ dpre
    demb = (dpre @ W1.T).view(emb.shape)
    for i in range(n):
        for j in range(2):
            dC[contexts[i, j]] += demb[i, j]
    return loss, dC, dW1, db1, dW2


def normal(rng, *shapes):
    return [rng.normal(size=shape) * 0.7 for shape in shapes]


def named(rng, **shapes):
    return dict(zip(shapes, normal(rng, *shapes.values())))


def torch_arguments(rng):
    import torch

    arrays = [*normal(rng, (5, 2), (4, 4), 4, (4, 5)), rng.integers(5, size=(6, 2)), rng.integers(5, size=6)]
    return in_pytorch, *map(torch.tensor, arrays)


LABELS = np.array([0, 2, 1, 1, 0, 2])
ASSIGNMENTS = {
    "MLP in columns": lambda rng: (
        columns,
        rng.normal(size=(3, 6)),
        (LABELS[None] > 0) * 1.0,
        named(rng, W1=(4, 3), b1=(4, 1), W2=(1, 4), b2=(1, 1)),
    ),
    "softmax network": lambda rng: (
        softmax_net,
        rng.normal(size=(6, 4)),
        LABELS,
        named(rng, W1=(4, 4), b1=4, W2=(4, 3), b2=3),
        0.05,
    ),
    "SVM": lambda rng: (svm, *normal(rng, (4, 3), (6, 4)), LABELS, 0.1),
    "batch norm": lambda rng: (batch_norm, *normal(rng, (5, 3), 3, 3, (5, 3))),
    "convolution": lambda rng: (convolution, *normal(rng, (5, 5), (3, 3)), 0.3, *normal(rng, (3, 3))),
    "word2vec": lambda rng: (word2vec, *normal(rng, 4, (6, 4)), 1, np.array([3, 0, 3, 5])),
    "character RNN": lambda rng: (
        characters,
        [2, 0, 2, 1],
        [0, 2, 1, 3],
        *normal(rng, (3, 4), (3, 3), (4, 3), (3, 1), (3, 1)),
    ),
    "GRU": lambda rng: (GRU(rng).loss, *normal(rng, (3, 4, 2), (4, 3), (4, 3))),
    "attention": lambda rng: (attention, *normal(rng, (4, 3), (3, 3), (3, 3), (3, 3), (4, 3))),
    "layers as functions": lambda rng: (modular, *normal(rng, (5, 3), (5, 2), (3, 3), 3, (3, 2), 2)),
    "PyTorch": torch_arguments,
}
