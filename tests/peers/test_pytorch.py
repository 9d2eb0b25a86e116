"""Ops and optimisers against PyTorch's. Without PyTorch these tests skip, unless MINIGRAD_REQUIRE_ALL is set."""

import importlib
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg

torch = (importlib.import_module if os.environ.get("MINIGRAD_REQUIRE_ALL") else pytest.importorskip)("torch")
F = torch.nn.functional


def reduction(function):
    """To PyTorch no axes means all of them, so give each tensor a spare last axis that is always reduced."""

    def reduce(x, axis, keepdims):
        axes = [*(range(x.ndim) if axis is None else [a % x.ndim for a in np.ravel(axis).tolist()]), x.ndim]
        out = function(x[..., None], dim=axes, keepdim=keepdims)
        return out[..., 0] if keepdims else out

    return reduce


def normalisation(function, of_log):
    """PyTorch's own takes one axis only."""
    return lambda z, axis: (
        function(z, axis) if isinstance(axis, int) else of_log(z - reduction(torch.logsumexp)(z, axis, True))
    )


def places(shape, key):
    """PyTorch has no negative steps, so NumPy works out which entries a key reads."""
    return torch.tensor(np.array(np.arange(np.prod(shape, dtype=int)).reshape(shape)[key]))


def scatter_add(x, key, shape):
    return x.new_zeros(shape).flatten().index_add(0, places(shape, key).flatten(), x.flatten()).reshape(shape)


def rows(x):
    return x.reshape(-1, x.shape[-1])


def cross_entropy(z, targets, reduction):
    loss = F.cross_entropy(z.reshape(-1, z.shape[-1]), targets.flatten(), reduction=reduction)
    return loss.reshape(targets.shape) if reduction == "none" else loss


THEIRS = {  # every other op has a namesake in torch
    "identity": torch.positive,
    "power": torch.pow,
    "clip": lambda x, low, high: x.maximum(low).minimum(high),  # clamp gives no gradient where low > high
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "logsumexp": reduction(torch.logsumexp),
    "softmax": normalisation(torch.softmax, torch.exp),
    "log_softmax": normalisation(torch.log_softmax, torch.positive),
    "squeeze": lambda x, axis: x.squeeze() if axis is None else x.squeeze(axis),
    "expand_dims": lambda x, axis: x[None, ..., None] if axis == (0, -1) else x.unsqueeze(axis),
    "broadcast_to": lambda x, shape: x.expand(shape),
    "transpose": lambda x, axes: x.permute(tuple(range(x.ndim))[::-1] if axes is None else axes),
    "concatenate": lambda *xs, axis: torch.cat(xs, axis),
    "stack": lambda *xs, axis: torch.stack(xs, axis),
    "index": lambda x, key: x.take(places(x.shape, key)),
    "scatter_add": scatter_add,
    "linear": lambda x, W, b=0: F.linear(x, W) + b,  # its own takes no batch of biases
    "cross_entropy": cross_entropy,
    "mse": F.mse_loss,
    "soft_cross_entropy": lambda z, y: F.cross_entropy(rows(z), rows(y), reduction="none").reshape(z.shape[:-1]),
    "binary_cross_entropy": lambda z, y: F.binary_cross_entropy_with_logits(
        *torch.broadcast_tensors(z, y), reduction="none"
    ),
    "softplus": F.softplus,
    "logsigmoid": F.logsigmoid,
    "leaky_relu": lambda x, slope: F.leaky_relu(x, slope),
    "normal_cdf": torch.special.ndtr,
    "sort": lambda x, axis: x.sort(dim=axis).values,
    "einsum": lambda *xs, subscripts, optimize=False: torch.einsum(subscripts, *xs),
    "distinct": torch.clone,
    "inv": torch.linalg.inv,
    "logabsdet": lambda A: torch.linalg.slogdet(A).logabsdet,
    "singular_values": torch.linalg.svdvals,
}
# PyTorch lacks these, or takes other settings. tests/minigrad/functions holds them against NumPy.
UNLIKE = {"var", "std", "prod", "cumsum", "flip", "roll", "diag", "trace", "tril", "triu", "repeat", "tile", "pad"}
UNLIKE |= {"norm", "solve", "det", "cofactors", "product_of_others", "singular_vectors"}


def assert_same(our_function, their_function, inputs):
    """The value, and the gradient by each floating input."""
    ours = [mg.Tensor(x) if x.dtype.kind == "f" else x for x in inputs]
    theirs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
    out, expected = our_function(*ours), their_function(*theirs)
    np.testing.assert_allclose(out.data, expected.detach().numpy(), rtol=1e-10, atol=1e-12, strict=True)
    g = np.random.default_rng(0).standard_normal(out.shape)
    out.backward(g)
    expected.backward(torch.tensor(g))
    for x, y in zip(ours, theirs):
        if y.requires_grad:
            np.testing.assert_allclose(x.grad, y.grad.numpy(), rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.ops(where=lambda op: any(op.rules) and op.name not in UNLIKE)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_every_op(op, calls, data):
    inputs, params = data.draw(calls)
    theirs = THEIRS.get(op.name) or getattr(torch, op.name, None)
    assert theirs, f"PyTorch has no {op.name}. Add its spelling to THEIRS."
    assert_same(lambda *xs: op(*xs, **params), lambda *xs: theirs(*xs, **params), inputs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (mg.abs, torch.abs),
        (mg.relu, torch.relu),
        (mg.leaky_relu, F.leaky_relu),
        (mg.gelu, F.gelu),
        (lambda x: mg.gelu(x - 2, "tanh"), lambda x: F.gelu(x - 2, approximate="tanh")),
        (lambda x: mg.softplus(x, 3), lambda x: F.softplus(x, 3)),
        (mg.sort, lambda x: x.sort(stable=True).values),
        (lambda x: mg.prod(x[1:]), lambda x: x[1:].prod()),
        (lambda x: mg.std(x[:2]), lambda x: x[:2].std(correction=0)),
        (lambda x: mg.linalg.norm(x[:2]), lambda x: x[:2].norm()),
        (lambda x: mg.linalg.norm(x, 3), lambda x: x.norm(3)),
        (mg.max, torch.amax),
        (lambda x: mg.maximum(x, 0), lambda x: x.maximum(torch.tensor(0))),
        (lambda x: x.clip(0, 1), lambda x: x.clamp(0, 1)),
        (lambda x: x[:2] ** x[1:3], lambda x: x[:2] ** x[1:3]),
        (lambda x: mg.where(x > 0, x.log(), 0), lambda x: torch.where(x > 0, x, 1).log()),  # PyTorch's own gives NaN
    ],
)
def test_kinks_ties_and_the_branch_not_taken(ours, theirs):
    with np.errstate(all="ignore"):
        assert_same(ours, theirs, [np.array([0.0, 0, 4, 1, 4])])


def test_a_mask_is_an_ignored_target():
    z, targets = np.random.default_rng(0).standard_normal((4, 3)), np.array([2, -100, 0, -100])
    assert_same(lambda z, targets: mg.cross_entropy(z, targets, mask=targets >= 0), F.cross_entropy, [z, targets])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("Adagrad", "RMSprop", "Adam", "AdamW", "Rprop")),
        ("SGD", {"lr": 0.1}),
        ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
        ("Adagrad", {"lr": 0.1, "eps": 0.01, "weight_decay": 0.1}),
        ("RMSprop", {"lr": 0.1, "eps": 0.01, "alpha": 0.8, "weight_decay": 0.1}),
        ("Adam", {"lr": 0.1, "eps": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("AdamW", {"lr": 0.1, "eps": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1}),
        ("Rprop", {"lr": 0.1, "etas": (0.3, 1.5), "step_sizes": (0.01, 0.2)}),
    ],
    ids=str,
)
def test_optimisers_and_clipping(name, options, limit, dtype):
    """Over steps with a falling rate, zeros in the gradients, and now and then no gradient at all."""
    rng = np.random.default_rng(0)
    ours = [mg.Tensor(rng.standard_normal(shape), dtype=dtype) for shape in [(), (3,), (2, 3)]]
    theirs = [torch.tensor(np.array(p.data), requires_grad=True) for p in ours]
    our_optimizer, their_optimizer = (
        getattr(mg.optim, name)(ours, **options),
        getattr(torch.optim, name)(theirs, **options),
    )
    tolerance = 1000 * float(np.finfo(dtype).eps)
    for step in range(20):
        for p, q in zip(ours, theirs):
            skipped = p.ndim == 1 and step % 3 == 0
            p.grad = None if skipped else rng.standard_normal(p.shape) * (rng.random(p.shape) < 0.8)
            q.grad = None if skipped else torch.tensor(np.array(p.grad))
        if limit:
            expected = torch.nn.utils.clip_grad_norm_(theirs, limit).item()
            assert mg.optim.clip_grad_norm(ours, limit) == pytest.approx(expected, rel=tolerance)
        our_optimizer.step()
        their_optimizer.step()
        our_optimizer.lr *= 0.95
        their_optimizer.param_groups[0]["lr"] *= 0.95
    for p, q in zip(ours, theirs):
        np.testing.assert_allclose(p.data, q.detach().numpy(), rtol=tolerance, atol=tolerance / 10, strict=True)
