"""Models as students write them, with `@` and Python loops. One program runs on minigrad, PyTorch and jax.jit."""

from types import SimpleNamespace

import numpy as np
from speed_workloads import LR, descend, elman_by_hand, feedforward_by_hand

import minigrad as mg


def contestants(loss_of, shapes, ids, targets, by_hand=None):
    """`loss_of(xp, ids, targets, *weights)` uses the functions of `xp`, one library's at a time."""
    import jax
    import torch

    rng = np.random.default_rng(0)
    start = [(rng.uniform(-1, 1, shape) / shape[-1] ** 0.5).astype(np.float32) for shape in shapes]

    def eager(xp, params, optimizer, *data):
        def step():
            optimizer.zero_grad()
            loss = loss_of(xp, *data, *params)
            loss.backward()
            optimizer.step()
            value = loss.item()
            return lambda: [value, *(p.grad for p in params)]

        return step

    ours, theirs = [mg.Tensor(w) for w in start], [torch.tensor(w, requires_grad=True) for w in start]
    in_minigrad = SimpleNamespace(
        constant=np.asarray, tanh=mg.tanh, stack=mg.stack, softmax=mg.softmax, cross_entropy=mg.cross_entropy
    )
    in_torch = SimpleNamespace(
        constant=torch.from_numpy,
        tanh=torch.tanh,
        stack=torch.stack,
        softmax=lambda z: torch.softmax(z, -1),
        cross_entropy=lambda z, y: torch.nn.functional.cross_entropy(z.flatten(0, -2), y.flatten()),
    )
    in_jax = SimpleNamespace(
        constant=np.asarray,
        tanh=jax.numpy.tanh,
        stack=jax.numpy.stack,
        softmax=jax.nn.softmax,
        cross_entropy=lambda z, y: -jax.numpy.take_along_axis(jax.nn.log_softmax(z), y[..., None], -1).mean(),
    )

    @jax.jit
    def compiled(params, ids, targets):
        loss, grads = jax.value_and_grad(lambda params: loss_of(in_jax, ids, targets, *params))(params)
        return [p - LR * g for p, g in zip(params, grads)], loss, grads

    held, weights = list(map(jax.numpy.array, start)), [w.copy() for w in start]

    def jax_step():
        held[:], loss, grads = jax.block_until_ready(compiled(held, ids, targets))
        return lambda: [loss, *grads]

    def numpy_step():
        loss, grads = by_hand(ids, targets.ravel(), *weights)
        descend(weights, grads)
        return lambda: [loss, *grads]

    return {
        "minigrad": eager(in_minigrad, ours, mg.optim.SGD(ours, LR), ids, targets),
        "PyTorch": eager(in_torch, theirs, torch.optim.SGD(theirs, LR), torch.tensor(ids), torch.tensor(targets)),
        "jax.jit": jax_step,
        **({"NumPy": numpy_step} if by_hand else {}),
    }


def feedforward(V, context, embedding, hidden, batch):
    def loss_of(xp, ids, targets, C, W, b, U, c):
        h = xp.tanh(C[ids].reshape(batch, -1) @ W.T + b)
        return xp.cross_entropy(h @ U.T + c, targets)

    ids = np.random.default_rng(0).integers(V, size=(batch, context + 1))
    shapes = [(V, embedding), (hidden, context * embedding), (hidden,), (V, hidden), (V,)]
    return contestants(loss_of, shapes, ids[:, :-1].copy(), ids[:, -1].copy(), feedforward_by_hand)


def rnn(V, embedding, hidden, steps, batch):
    def loss_of(xp, ids, targets, C, W_e, W_h, b, U, c):
        states = []
        for x in C[ids]:
            z = x @ W_e.T + b
            states.append(xp.tanh(z + states[-1] @ W_h.T if states else z))
        return xp.cross_entropy(xp.stack(states) @ U.T + c, targets)

    ids = np.random.default_rng(0).integers(V, size=(steps + 1, batch))
    shapes = [(V, embedding), (hidden, embedding), (hidden, hidden), (hidden,), (V, hidden), (V,)]
    return contestants(loss_of, shapes, ids[:-1], ids[1:], elman_by_hand)


def attention(V, width, steps, batch):
    def normalised(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / ((centred**2).mean(-1, keepdims=True) + 1e-5) ** 0.5

    def loss_of(xp, ids, targets, C, P, W_q, W_k, W_v, W_o, W_1, W_2, U):
        x = C[ids] + P
        n = normalised(x)
        q, k, v = n @ W_q.T, n @ W_k.T, n @ W_v.T
        x = x + xp.softmax(q @ k.swapaxes(1, 2) / width**0.5 + xp.constant(future)) @ v @ W_o.T
        z = normalised(x) @ W_1.T
        gelu = 0.5 * z * (1 + xp.tanh(0.7978846 * (z + 0.044715 * z**3)))
        x = x + gelu @ W_2.T
        return xp.cross_entropy(x @ U.T, targets)

    ids = np.random.default_rng(0).integers(V, size=(batch, steps + 1))
    future = np.triu(np.full((steps, steps), -1e9, np.float32), 1)
    shapes = [(V, width), (steps, width), *[(width, width)] * 4, (4 * width, width), (width, 4 * width), (V, width)]
    return contestants(loss_of, shapes, ids[:, :-1].copy(), ids[:, 1:].copy())
