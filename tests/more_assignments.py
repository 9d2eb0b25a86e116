"""More right solutions, laid out as in assignments.py. A comment `# training` ends a backward pass."""

import numpy as np


def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


def layernorm_forward(x, gamma, beta):
    mu = x.mean(axis=1, keepdims=True)
    inv_std = 1.0 / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    x_norm = (x - mu) * inv_std
    out = gamma * x_norm + beta
    return out, (x_norm, gamma, inv_std)


def layernorm_backward(dout, cache):
    x_norm, gamma, inv_std = cache
    # backward
    dbeta = np.sum(dout, axis=0)
    dgamma = np.sum(dout * x_norm, axis=0)
    dx_norm = dout * gamma
    along = np.mean(dx_norm * x_norm, axis=1, keepdims=True)
    dx = inv_std * (dx_norm - np.mean(dx_norm, axis=1, keepdims=True) - x_norm * along)
    return dx, dgamma, dbeta


def layer_norm(x, gamma, beta, y):
    """The forward and the backward pass are two functions, with a cache."""
    out, cache = layernorm_forward(x, gamma, beta)
    loss = 0.5 * np.sum((out - y) ** 2)
    # backward
    dout = out - y
    return loss, layernorm_backward(dout, cache)


def clipped_rnn(inputs, targets, hprev, Wxh, Whh, Why, bh, by):
    """States are kept in dicts, and the gradients are clipped at the end."""
    xs, hs, ys, ps, loss = {}, {-1: np.copy(hprev)}, {}, {}, 0
    for t in range(len(inputs)):
        xs[t] = np.zeros((len(by), 1))
        xs[t][inputs[t]] = 1
        hs[t] = np.tanh(Wxh @ xs[t] + Whh @ hs[t - 1] + bh)
        ys[t] = Why @ hs[t] + by
        ps[t] = np.exp(ys[t]) / np.exp(ys[t]).sum()
        loss -= np.log(ps[t][targets[t], 0])
    dWxh, dWhh, dWhy, dbh, dby, dhnext = (np.zeros_like(a) for a in (Wxh, Whh, Why, bh, by, hprev))
    # backward
    for t in reversed(range(len(inputs))):
        dy = ps[t].copy()
        dy[targets[t]] -= 1
        dWhy += dy @ hs[t].T
        dby += dy
        dh = Why.T @ dy + dhnext
        dhraw = dh * (1 - hs[t] ** 2)
        dbh += dhraw
        dWxh += dhraw @ xs[t].T
        dWhh += dhraw @ hs[t - 1].T
        dhnext = Whh.T @ dhraw
    # training
    for dparam in dWxh, dWhh, dWhy, dbh, dby:
        np.clip(dparam, -1, 1, out=dparam)
    return loss, dWxh, dWhh, dWhy, dbh, dby


def lstm(xs, target, p):
    """Each step's values go into a list of caches, and the gradients into a dict."""
    n = len(target)
    h, c, caches = np.zeros(n), np.zeros(n), []
    for x in xs:
        z, c_prev = np.concatenate([h, x]), c
        f = sigmoid(p["Wf"] @ z)
        i = sigmoid(p["Wi"] @ z)
        o = sigmoid(p["Wo"] @ z)
        g = np.tanh(p["Wg"] @ z)
        c = f * c_prev + i * g
        h = o * np.tanh(c)
        caches.append((z, f, i, o, g, c, c_prev))
    loss = np.sum((h - target) ** 2) / 2
    gradients = {"d" + key: np.zeros_like(value) for key, value in p.items()}
    dc = np.zeros(n)
    # backward
    dh = h - target
    for z, f, i, o, g, c, c_prev in reversed(caches):
        dc = dc + dh * o * (1 - np.tanh(c) ** 2)
        do = dh * np.tanh(c) * o * (1 - o)
        df = dc * c_prev * f * (1 - f)
        di = dc * g * i * (1 - i)
        dg = dc * i * (1 - g**2)
        gradients["dWf"] += np.outer(df, z)
        gradients["dWi"] += np.outer(di, z)
        gradients["dWo"] += np.outer(do, z)
        gradients["dWg"] += np.outer(dg, z)
        dz = p["Wf"].T @ df + p["Wi"].T @ di + p["Wo"].T @ do + p["Wg"].T @ dg
        dh = dz[:n]
        dc = dc * f
    return loss, gradients


class DropoutNet:
    """It works in float32, draws its mask from a seed, and leaves its gradients in self.grads."""

    def __init__(self, rng):
        shapes = {"W1": (3, 5), "b1": 5, "W2": (5, 3)}
        self.params = {key: rng.normal(size=shape).astype(np.float32) for key, shape in shapes.items()}
        self.grads = {}

    def forward(self, X, keep):
        np.random.seed(3)
        self.pre = X @ self.params["W1"] + self.params["b1"]
        self.mask = (np.random.rand(*self.pre.shape) < keep).astype(np.float32)
        self.hidden = np.maximum(self.pre, 0) * self.mask / keep
        self.logits = self.hidden @ self.params["W2"]
        e = np.exp(self.logits - np.max(self.logits, axis=1, keepdims=True))
        return e / np.sum(e, axis=1, keepdims=True)

    def backward(self, X, onehot, probs, keep):
        # backward
        grad_logits = (probs - onehot) / len(X)
        self.grads["W2"] = self.hidden.T @ grad_logits
        grad_hidden = grad_logits @ self.params["W2"].T
        grad_pre = grad_hidden * self.mask / keep * (self.pre > 0)
        self.grads["W1"] = X.T @ grad_pre
        self.grads["b1"] = grad_pre.sum(axis=0)

    def step(self, X, labels, keep):
        onehot = np.eye(3, dtype=np.float32)[labels]
        probs = self.forward(X, keep)
        loss = -np.sum(onehot * np.log(probs)) / len(X)
        self.backward(X, onehot, probs, keep)
        return loss


def xor(X, y, syn0, syn1, rate):
    """The data are integers, δ is target − output, and the update adds."""
    l1 = sigmoid(X.dot(syn0))
    l2 = sigmoid(l1.dot(syn1))
    loss = 0.5 * np.sum((y - l2) ** 2)
    # backward
    l2_delta = (y - l2) * l2 * (1 - l2)
    l1_delta = l2_delta.dot(syn1.T) * l1 * (1 - l1)
    syn1_grad = l1.T.dot(l2_delta)
    syn0_grad = X.T.dot(l1_delta)
    # training
    for weight, change in (syn0, syn0_grad), (syn1, syn1_grad):
        weight += rate * change
    return loss, syn0_grad, syn1_grad


def layers_in_lists(x, y, weights, biases):
    """Any number of layers, with the gradients in lists."""
    activations = [x]
    for w, b in zip(weights, biases):
        activations.append(sigmoid(w @ activations[-1] + b))
    cost = 0.5 * np.linalg.norm(activations[-1] - y) ** 2
    nabla_w, nabla_b = [None] * len(weights), [None] * len(weights)
    # backward
    error = activations[-1] - y
    for k in reversed(range(len(weights))):
        delta = error * activations[k + 1] * (1 - activations[k + 1])
        nabla_b[k] = delta
        nabla_w[k] = delta @ activations[k].T
        error = weights[k].T @ delta
    return cost, nabla_w, nabla_b


def logistic_step(w, b, X, Y, lambd, alpha):
    """One step of descent, which returns the new weights."""
    m = len(Y)
    A = sigmoid(X @ w + b)
    J = -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A)) + lambd / (2 * m) * np.dot(w, w)
    # backward
    dj_dw = X.T @ (A - Y) / m + lambd / m * w
    dj_db = np.sum(A - Y) / m
    return w - alpha * dj_dw, b - alpha * dj_db, J


def torch_by_hand(x, y, w1, w2):
    h = x.mm(w1)
    h_relu = h.clamp(min=0)
    y_pred = h_relu.mm(w2)
    loss = (y_pred - y).pow(2).sum().item()
    # backward
    grad_y_pred = 2.0 * (y_pred - y)
    grad_w2 = h_relu.t().mm(grad_y_pred)
    grad_h_relu = grad_y_pred.mm(w2.t())
    grad_h = grad_h_relu * (h > 0)
    grad_w1 = x.t().mm(grad_h)
    return loss, {"w1": grad_w1, "w2": grad_w2}


def normal(rng, *shapes):
    return [rng.normal(size=shape) * 0.7 for shape in shapes]


def torch_arguments(rng):
    import torch

    return torch_by_hand, *(torch.tensor(a).float() for a in normal(rng, (5, 3), (5, 2), (3, 4), (4, 2)))


BITS = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
ASSIGNMENTS = {
    "layer norm": lambda rng: (layer_norm, *normal(rng, (4, 4), 4, 4, (4, 4))),
    "clipped RNN": lambda rng: (
        clipped_rnn,
        [1, 3, 0, 1],
        [3, 0, 1, 1],
        *normal(rng, (3, 1), (3, 4), (3, 3), (4, 3), (3, 1), (4, 1)),
    ),
    "LSTM": lambda rng: (lstm, *normal(rng, (3, 2), 3), {f"W{k}": normal(rng, (3, 5))[0] for k in "fiog"}),
    "dropout": lambda rng: (DropoutNet(rng).step, np.float32(*normal(rng, (6, 3))), [0, 2, 1, 1, 0, 2], 0.8),
    "XOR": lambda rng: (xor, BITS, np.array([[0], [1], [1], [0]]), *normal(rng, (3, 4), (4, 1)), 0.5),
    "layers in lists": lambda rng: (
        layers_in_lists,
        *normal(rng, (3, 1), (2, 1)),
        normal(rng, (3, 3), (2, 3)),
        normal(rng, (3, 1), (2, 1)),
    ),
    "logistic step": lambda rng: (logistic_step, *normal(rng, 3), 0.2, BITS, np.array([0, 1, 1, 0]), 0.7, 0.1),
    "float32 PyTorch": torch_arguments,
}
