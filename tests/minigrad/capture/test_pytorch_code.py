"""PyTorch code, whose gradients have to be PyTorch's own."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import minigrad as mg
from minigrad.capture import recording
from minigrad.core import ancestors

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def boxes_in(L):
    return {x.op.name for x in ancestors(L) if x.op and x.op.forward.__qualname__.startswith("box")}


def total(outputs):
    flat = [x for part in outputs for x in (part if isinstance(part, tuple) else [part])]
    return sum((x * torch.linspace(-1, 2, x.numel()).view(x.shape)).sum() for x in flat if x is not None)


IDS, HIDDEN = torch.tensor([[0, 2, 1], [2, 2, 0]]), torch.tensor([[False, False, True], [False, False, False]])
LAYERS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(4, 5), nn.ReLU(True), nn.Dropout(), nn.Linear(5, 2), nn.GELU()), None),
    "rnn": (lambda: nn.RNN(4, 3, nonlinearity="relu", bias=False), None),
    "gru": (lambda: nn.GRU(4, 3, 2, batch_first=True, dropout=0.5), None),
    "lstm": (lambda: nn.LSTM(4, 3, 2, bidirectional=True), None),
    "lstm, one text": (lambda: nn.LSTM(4, 3), lambda m, x: m(x[0])),
    "cells": (lambda: nn.LSTMCell(4, 3), lambda m, x: m(x[1], m(x[0]))),
    "embedding": (lambda: nn.Embedding(3, 4, padding_idx=0), lambda m, x: m(IDS) * x),
    "sparse embedding": (lambda: nn.Embedding(3, 4, sparse=True), lambda m, x: m(IDS) * x),
    "batch norm": (lambda: nn.BatchNorm1d(3), None),
    "batch norm, eval": (lambda: nn.BatchNorm1d(3).eval(), None),
    "batch norm of pictures": (lambda: nn.BatchNorm2d(3), lambda m, x: m(x.view(2, 3, 2, 2))),
    "attention": (lambda: nn.MultiheadAttention(4, 2, 0.3, batch_first=True), lambda m, x: m(x, x, 2 * x, HIDDEN)),
    "encoder": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, batch_first=True), 2),
        lambda m, x: m(x, nn.Transformer.generate_square_subsequent_mask(3)),
    ),
    "decoder": (lambda: nn.TransformerDecoderLayer(4, 2, 6).eval(), lambda m, x: m(x, x.tanh())),
    "conv1d max_pool1d": (lambda: nn.Sequential(nn.Conv1d(3, 2, 2, padding=1), nn.MaxPool1d(2)), None),
    "lstm pack_padded_sequence": (
        lambda: nn.LSTM(4, 3),
        lambda m, x: m(nn.utils.rnn.pack_padded_sequence(x, [2, 2, 1]))[1],
    ),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_layers_have_pytorchs_gradients_and_names_and_are_left_alone(kind):
    make, call = LAYERS[kind]
    model, x = make(), torch.randn(2, 3, 4)
    twin, state = copy.deepcopy(model), torch.get_rng_state()

    def loss(model, x):
        return total([out] if torch.is_tensor(out := call(model, x) if call else model(x)) else out)

    run = recording(loss, model, x)
    assert torch.equal(state, torch.get_rng_state()) and all(p.grad is None for p in model.parameters())
    assert all(torch.equal(value, twin.state_dict()[key]) for key, value in model.state_dict().items())
    (expected := loss(twin, x)).backward()
    run.result.backward()
    assert run.result.item() == pytest.approx(expected.item(), abs=1e-4)
    for name, p in twin.named_parameters():
        assert np.allclose(run.leaves[name].grad, p.grad.to_dense(), atol=1e-4), name
    assert not run.leaves["x"].requires_grad
    assert boxes_in(run.result) == (set(kind.split()) if "_" in kind else set())


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, g):
        return 2 * g


def in_place(W):
    out = torch.zeros(3, 4, dtype=W.dtype)
    for t in range(3):
        out[t] += W[t] * W[0]
    row = out[1]
    row.mul_(W[2]).add_(W[0], alpha=2)
    out[:, 0] = W[:, 1].exp()
    out.view(-1)[5] = 0
    out.masked_fill_(W > 1, 0.5)
    out[out < -1] = -1
    return out * row.clone().unsqueeze_(0)


def cut_off(W):
    with torch.no_grad():
        scale = W.abs().sum()
    return W * scale + (W.round() - W).detach() * W.data + W / W.max().item() + Doubled.apply(W)


def shapes(W):
    a, b = W.chunk(2, dim=1)
    joined = torch.cat([b.t(), a.T.flip(0)], axis=0).permute(1, 0).contiguous().flatten()
    return torch.stack(joined.split(6)).repeat(2, 1)[None].expand(2, -1, -1).squeeze(1).transpose(0, 2)


def statistics(W):
    tied = (W * 0 + 1).relu().max(1).values + W.relu().min(dim=1)[0] + W.clamp(min=0).max(1, keepdim=True)[0].max()
    return tied + W.var(1) + W.std(dim=1, unbiased=False) + W.softmax(0).logsumexp(1) + W.norm() + W.sort()[0][:, 0]


def losses(W):
    y, p = torch.tensor([1, 0, 3]), (W > 0).double()
    return torch.stack(
        [
            F.cross_entropy(W, y, ignore_index=0) + F.cross_entropy(W, y, label_smoothing=0.1),
            F.nll_loss(F.log_softmax(W, 1), y) - W.gather(1, y[:, None]).mean() + W[range(3), y].sum(),
            F.mse_loss(W, p) + F.binary_cross_entropy(W.sigmoid(), p) + F.binary_cross_entropy_with_logits(W, p),
            F.scaled_dot_product_attention(W, W, 1 - W, is_causal=True).sum() + torch.einsum("ij,ij", W, 2**W),
        ]
    )


@pytest.mark.parametrize("f", [in_place, cut_off, shapes, statistics, losses])
def test_functions(f):
    W = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    run, g = recording(f, W), torch.randn(f(W).shape, dtype=torch.float64)
    run.result.backward(g.numpy())
    assert np.allclose(run.result.data, f(W).detach())
    assert np.allclose(run.leaves["W"].grad, torch.autograd.grad(f(W), W, g)[0])


def test_a_box_has_second_derivatives():
    x = torch.tensor([0.3, -0.5], dtype=torch.float64, requires_grad=True)
    run = recording(lambda x: torch.erfinv(x).sum(), x)
    run.result.gradients(mg.Tensor(1.0, requires_grad=False))[run.leaves["x"]].sum().backward()
    assert np.allclose(run.leaves["x"].grad, torch.autograd.functional.hessian(lambda x: x.erfinv().sum(), x).diag())


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(4, 5), nn.Linear(5, 3)

    def forward(self, x):
        h = torch.tanh(self.fc1(x))
        return self.fc2(h)


def test_a_training_step_changes_nothing_and_its_graph_has_names_and_groups():
    model, x, y = Net(), torch.randn(2, 4), torch.tensor([0, 2])
    optimizer, before = torch.optim.Adam(model.parameters()), copy.deepcopy(model.state_dict())
    model.fc1.bias.grad = grad = torch.ones(5)

    def step():
        logits = model(x)
        loss = F.cross_entropy(logits, y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    L = mg.record(step)
    assert [t.name for t in ancestors(L) if t.name] == [
        *("fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias", "x", "h", "logits", "y", "loss")
    ]
    assert (L.inputs[0].group.label, L.inputs[0].group.parent.label) == ("Linear", "Net")
    assert all(torch.equal(before[key], value) for key, value in model.state_dict().items()) and not optimizer.state
    assert model.fc1.bias.grad is grad and grad.tolist() == [1] * 5 and model.fc1.weight.grad is None
    assert "__call__" in vars(nn.Module) and nn.Module.__call__.__name__ != "in_group"


def test_a_module_is_a_function_and_one_may_be_made_inside():
    def two(x):
        encoder, decoder, head = Net(), Net(), nn.Linear(3, 1)
        return head(encoder(x) + decoder(x))

    assert {"fc1.weight", "x"} <= recording(Net(), torch.randn(4)).leaves.keys()
    assert {"encoder.fc1.weight", "head.bias"} <= recording(two, torch.randn(4)).leaves.keys()


def test_gradients_that_are_worked_by_hand_are_recorded_too():
    def f(params, x):
        h = (x @ params["W"]).clamp(min=0)
        loss = h.sum()
        with torch.no_grad():
            dh = torch.ones_like(h)
            dh[h <= 0] = 0
            dW = x.T @ dh
        return loss, dW

    run = recording(f, {"W": torch.randn(4, 3)}, torch.randn(2, 4))
    loss, dW = run.result
    loss.backward()
    assert np.allclose(run.leaves["W"].grad, dW.data) and dW.name == "dW" and run.leaves["x"].grad is not None
    assert [step.name for step in run.assignments if step.kind in ("assigned", "changed")] == [
        *("h", "loss", "dh", "dh", "dW")
    ]


def test_numpy_code_may_read_a_number_from_pytorch_and_is_refused_if_it_hands_over_a_weight():
    scale = torch.tensor([2.0])
    run = recording(lambda W: np.sum(W**2) * float(scale[0]), np.ones(2))
    run.result.backward()
    assert run.leaves["W"].grad.tolist() == [4, 4]
    with pytest.raises(mg.GraphError, match=r"line \d+: .*from_numpy.*\nrecord cannot follow"):
        mg.record(lambda W: torch.from_numpy(W).sum(), np.ones(2))


def test_what_changes_pytorchs_gradient_unseen_is_an_error():
    def hooked(w):
        h = w * 2
        h.register_hook(lambda g: -g)
        return h.sum()

    def penalty(w):
        (slope,) = torch.autograd.grad((w**3).sum(), w, create_graph=True)
        return slope.sum()

    w = torch.ones(2, requires_grad=True)
    with pytest.raises(mg.GraphError, match="gradient of w is not"):
        mg.record(hooked, w)
    with pytest.raises(mg.GraphError, match=r"line \d+: \(slope,\)"):
        mg.record(penalty, w)


@pytest.mark.parametrize("view", [mg.draw, mg.explore, lambda L: mg.explain(L, "w")])
def test_a_bare_loss_is_told_what_to_write(view):
    with pytest.raises(TypeError, match=r"mg\.record"):
        view(torch.ones((), requires_grad=True) * 2)


def test_pytorch_is_not_imported_for_numpy_code():
    program = "import sys, minigrad as mg; mg.record(lambda x: x * x, 2.0); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
