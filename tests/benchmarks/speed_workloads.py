"""The workloads that speed.py times, each as a user of minigrad, of its peer and of bare NumPy would write it.

A workload gives its contestants by name, ours first and the peer second. A contestant is a function that takes one
whole step and returns a function giving what must agree between them: the loss and the gradients.
"""

import itertools

import numpy as np

import minigrad as mg
import minigrad_models as mm

LR = 0.01
F32 = {"dtype": np.float32}


# One node for each scalar op


def scalar_network():
    from micrograd.engine import Value

    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 2))
    y = np.sign(X[:, 0] * X[:, 1])
    start = [rng.uniform(-1, 1, (n, m + 1)) / m**0.5 for m, n in itertools.pairwise([2, 16, 16, 1])]  # bias last

    def contestant(Scalar, constant, zero):
        """The same program runs on both engines."""
        layers = [[[Scalar(w) for w in neuron] for neuron in layer.tolist()] for layer in start]
        params = [w for layer in layers for neuron in layer for w in neuron]

        def predict(point):
            x = [constant(value) for value in point]
            for layer in layers:
                x = [sum((w * xi for w, xi in zip(neuron, x)), neuron[-1]) for neuron in layer]
                x = x if layer is layers[-1] else [z.relu() for z in x]
            return x[0]

        def step():
            loss = sum((predict(point) - target) ** 2 for point, target in zip(X.tolist(), y.tolist())) / len(y)
            for p in params:
                p.grad = zero
            loss.backward()
            for p in params:
                p.data -= LR * p.grad
            value = loss.data
            return lambda: [value, [p.grad for p in params]]

        return step

    weights = [layer.copy() for layer in start]

    def floor():
        hs = [X]
        for W in weights:
            z = hs[-1] @ W[:, :-1].T + W[:, -1]
            hs.append(z if W is weights[-1] else np.maximum(z, 0))
        error = hs.pop() - y[:, None]
        g, grads = 2 * error / len(y), []
        for W, h in zip(weights[::-1], hs[::-1]):
            grads.insert(0, np.column_stack([g.T @ h, g.sum(0)]))
            g = g @ W[:, :-1] * (h > 0)
        descend(weights, grads)
        return lambda: [np.mean(error**2), np.concatenate([grad.ravel() for grad in grads])]

    ours = contestant(mg.Tensor, lambda value: mg.Tensor(value, requires_grad=False), None)
    return {"minigrad": ours, "micrograd": contestant(Value, Value, 0), "NumPy": floor}


# Language models


def _step(model, optimizer, loss_of):
    """minigrad's training step is spelt as PyTorch's is."""

    def step():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        value = loss.item()
        return lambda: [value, *(p.grad for p in model.parameters() if p.requires_grad)]

    return step


def _contestants(ours, theirs, floor, ids, targets):
    """Start all three from our weights, which each model lists in the same order."""
    import torch

    trained = [p for p in theirs.parameters() if p.requires_grad]
    for p, mine in zip(trained, ours.parameters(), strict=True):
        p.data = torch.tensor(mine.data)
    weights = list(ours.state_dict().values())
    x, y = torch.tensor(ids), torch.tensor(targets).flatten()

    def floor_step():
        loss, grads = floor(ids, targets.ravel(), *weights)
        descend(weights, grads)
        return lambda: [loss, *grads]

    return {
        "minigrad": _step(ours, mg.optim.SGD(ours.parameters(), LR), lambda: mg.cross_entropy(ours(ids), targets)),
        "PyTorch": _step(
            theirs, torch.optim.SGD(trained, LR), lambda: torch.nn.functional.cross_entropy(theirs(x).flatten(0, -2), y)
        ),
        "NumPy": floor_step,
    }


def descend(weights, grads):
    for w, grad in zip(weights, grads):
        w -= LR * grad


def _output_layer(h, targets, V, b):
    """The loss, and its gradients by h, V and b."""
    picked = np.arange(len(h)), targets
    p = h @ V.T
    p += b
    p -= p.max(1, keepdims=True)
    chosen = p[picked]
    sums = np.exp(p, out=p).sum(1)
    p *= (1 / (sums * len(h)))[:, None]
    p[picked] -= 1 / len(h)
    return np.mean(np.log(sums) - chosen), p @ V, p.T @ h, p.sum(0)


def _table_gradient(C, ids, rows):
    dC, width = np.zeros(C.shape, C.dtype), C.shape[1]
    np.add.at(dC.ravel(), (ids.reshape(-1, 1) * width + np.arange(width)).ravel(), rows.ravel())
    return dC


class FeedForward(mg.nn.Module):
    def __init__(self, V, context, embedding, hidden):
        self.embed = mg.nn.Embedding(V, embedding, seed=0, **F32)
        self.hidden = mg.nn.Linear(context * embedding, hidden, seed=1, **F32)
        self.output = mg.nn.Linear(hidden, V, seed=2, **F32)

    def forward(self, ids):
        return self.output(mg.tanh(self.hidden(self.embed(ids).reshape(len(ids), -1))))


def feedforward_by_hand(ids, targets, C, W, b1, V, b2):
    x = C[ids].reshape(len(ids), -1)
    h = np.tanh(x @ W.T + b1)
    loss, dh, dV, db2 = _output_layer(h, targets, V, b2)
    dz = dh * (1 - h * h)
    return loss, [_table_gradient(C, ids, dz @ W), dz.T @ x, dz.sum(0), dV, db2]


def feedforward(V, context, embedding, hidden, batch):
    from torch import nn

    layers = nn.Linear(context * embedding, hidden), nn.Tanh(), nn.Linear(hidden, V)
    theirs = nn.Sequential(nn.Embedding(V, embedding), nn.Flatten(), *layers)
    ids = np.random.default_rng(0).integers(V, size=(batch, context + 1))
    return _contestants(
        FeedForward(V, context, embedding, hidden), theirs, feedforward_by_hand, ids[:, :-1].copy(), ids[:, -1].copy()
    )


class Elman(mg.nn.Module):
    def __init__(self, V, embedding, hidden):
        self.embed = mg.nn.Embedding(V, embedding, seed=0, **F32)
        self.W_e = mg.Tensor(np.random.default_rng(1).uniform(-1, 1, (hidden, embedding)) / hidden**0.5, **F32)
        self.W_h = mg.Tensor(np.random.default_rng(2).uniform(-1, 1, (hidden, hidden)) / hidden**0.5, **F32)
        self.b = mg.Tensor(np.zeros(hidden), **F32)
        self.output = mg.nn.Linear(hidden, V, seed=3, **F32)

    def forward(self, ids):  # (steps, batch)
        h, hs = np.zeros((ids.shape[1], len(self.b)), np.float32), []
        for x in mg.linear(self.embed(ids), self.W_e, self.b):
            h = mg.tanh(mg.linear(h, self.W_h, x))
            hs.append(h)
        return self.output(mg.stack(hs))


def elman_by_hand(ids, targets, C, W_e, W_h, b1, V, b2):
    (steps, batch), hidden = ids.shape, len(W_h)
    c = C[ids.ravel()]
    z = (c @ W_e.T + b1).reshape(steps, batch, hidden)
    h, W_hT = np.zeros((steps + 1, batch, hidden), np.float32), W_h.T.copy()
    for t in range(steps):
        np.tanh(h[t] @ W_hT + z[t], out=h[t + 1])
    loss, dh, dV, db2 = _output_layer(h[1:].reshape(-1, hidden), targets, V, b2)
    dz, slopes = dh.reshape(z.shape), 1 - h[1:] ** 2
    for t in reversed(range(steps)):
        dz[t] *= slopes[t]
        if t:
            dz[t - 1] += dz[t] @ W_h
    dz = dz.reshape(-1, hidden)
    return loss, [
        _table_gradient(C, ids, dz @ W_e),
        dz.T @ c,
        dz.T @ h[:-1].reshape(-1, hidden),
        dz.sum(0),
        dV,
        db2,
    ]


def elman(V, embedding, hidden, steps, batch):
    from torch import nn

    class Theirs(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.rnn, self.output = (
                nn.Embedding(V, embedding),
                nn.RNN(embedding, hidden),
                nn.Linear(hidden, V),
            )
            self.rnn.bias_hh_l0.requires_grad_(False).zero_()  # the equation has one bias, and nn.RNN two

        def forward(self, ids):
            return self.output(self.rnn(self.embed(ids))[0])

    ids = np.random.default_rng(0).integers(V, size=(steps + 1, batch))
    return _contestants(Elman(V, embedding, hidden), Theirs(), elman_by_hand, ids[:-1], ids[1:])


# An optimiser alone


def adamw():
    import torch

    θ, g = np.random.default_rng(0).standard_normal((2, 2000, 1000), np.float32)
    ours, theirs = mg.Tensor(θ), torch.tensor(θ, requires_grad=True)
    ours.grad, theirs.grad = g, torch.tensor(g)

    def contestant(optimizer, p):
        def step():
            optimizer.step()
            return lambda: [np.asarray(p.data) - start]

        return step

    start, m, s, work, clock = θ.copy(), np.zeros_like(θ), np.zeros_like(θ), np.empty_like(θ), itertools.count(1)

    def floor():
        t = next(clock)
        np.multiply(θ, 1 - LR * 0.01, out=θ)
        np.add(m, np.multiply(np.subtract(g, m, out=work), 0.1, out=work), out=m)
        np.add(s, np.multiply(np.subtract(np.square(g, out=work), s, out=work), 0.001, out=work), out=s)
        root = (1 - 0.999**t) ** 0.5
        np.divide(m, np.add(np.sqrt(s, out=work), 1e-8 * root, out=work), out=work)
        np.subtract(θ, np.multiply(work, LR * root / (1 - 0.9**t), out=work), out=θ)
        return lambda: [θ - start]

    return {
        "minigrad": contestant(mg.optim.AdamW([ours], LR), ours),
        "PyTorch": contestant(torch.optim.AdamW([theirs], LR), theirs),
        "NumPy": floor,
    }


# Counting


def kneser_ney(ptb):
    """Train a trigram model and score 100 test lines.

    nltk has one fixed discount where minigrad estimates three, so their probabilities differ by design. What must
    agree is the number of predictions; both perplexities are printed.
    """
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline
    from nltk.util import trigrams

    train, test = ((ptb / name).read_text("utf-8").splitlines() for name in ("train.txt", "test.txt"))
    test = test[:100]

    def result(name, perplexity, predictions):
        print(f"  {name}'s perplexity: {perplexity:.1f}")
        return [predictions]

    def ours():
        text = mm.Corpus(train, tokens="spaces")
        model = mm.NGram(mm.Vocabulary(text), context=2)
        mm.train(model, text, progress=False)
        scores = mm.evaluate(model, mm.Corpus(test, tokens="spaces"))
        return lambda: result("minigrad", scores.perplexity, scores.tokens)

    def theirs():
        model = KneserNeyInterpolated(3, discount=0.75)
        model.fit(*padded_everygram_pipeline(3, [line.split() for line in train]))
        predictions = [gram for line in test for gram in trigrams(["<s>", "<s>", *line.split(), "</s>"])]
        perplexity = model.perplexity(predictions)
        return lambda: result("nltk", perplexity, len(predictions))

    return {"minigrad": ours, "nltk": theirs}
