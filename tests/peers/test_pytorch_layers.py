"""Each layer against PyTorch's, on the same weights: outputs, gradients and what it remembers."""

import numpy as np
import pytest

import minigrad as mg


def recur(cell, xs):
    state = None
    for x in xs:
        state = cell(x, state)
    return state[0] + 2 * state[1] if isinstance(state, tuple) else state


LAYERS = [  # (a layer made from either library's nn, the shape of its input)
    *((lambda nn, name=name: getattr(nn, name)(), (2, 3)) for name in ("Tanh", "Sigmoid", "ReLU", "LogSigmoid")),
    *((lambda nn, name=name: getattr(nn, name)(2), (2, 3)) for name in ("LeakyReLU", "Softplus")),
    *((lambda nn, how=how: nn.GELU(how), (2, 3)) for how in ("none", "tanh")),
    (lambda nn: nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Sequential(nn.Linear(4, 2))), (5, 3)),
    (lambda nn: nn.LayerNorm(3), (3,)),
    (lambda nn: nn.LayerNorm([2, 3], 0.1, bias=False), (4, 2, 3)),
    (lambda nn: nn.LayerNorm(3, elementwise_affine=False), (4, 2, 3)),
    (lambda nn: nn.BatchNorm1d(3, 0.1, 0.3), (4, 3, 2)),
    (lambda nn: nn.BatchNorm1d(3, momentum=None, affine=False), (4, 3)),
    (lambda nn: nn.BatchNorm1d(3, track_running_stats=False), (4, 3)),
    (lambda nn: nn.RNNCell(2, 3), (4, 5, 2)),
    (lambda nn: nn.RNNCell(2, 3, False, "relu"), (4, 2)),
    (lambda nn: nn.GRUCell(2, 3), (4, 5, 2)),
    (lambda nn: nn.GRUCell(input_size=2, hidden_size=3, bias=False), (4, 2)),
    (lambda nn: nn.LSTMCell(2, 3), (4, 5, 2)),
    (lambda nn: nn.LSTMCell(2, 3, bias=False), (4, 2)),
]


@pytest.mark.parametrize(("make", "shape"), LAYERS, ids=[type(make(mg.nn)).__name__ for make, _ in LAYERS])
def test_a_layer_is_pytorchs(package, make, shape):
    torch, rng = package("torch"), np.random.default_rng(0)
    ours, theirs = make(mg.nn), make(torch.nn).double()
    for p in ours.parameters():
        p.data = rng.standard_normal(p.shape)
    theirs.load_state_dict({path: torch.tensor(values) for path, values in ours.state_dict().items()})
    run = recur if type(ours).__name__.endswith("Cell") else lambda layer, x: layer(x)

    for training in (True, True, False):
        x = mg.Tensor(rng.normal(1, 2, shape))
        their_x = torch.tensor(x.data, requires_grad=True)
        out, expected = run(ours.train(training), x), run(theirs.train(training), their_x)
        np.testing.assert_allclose(out.data, expected.detach().numpy(), atol=1e-12, strict=True)
        g = rng.standard_normal(out.shape)
        out.backward(g)
        expected.backward(torch.tensor(g))
        for p, q in zip([x, *ours.parameters()], [their_x, *theirs.parameters()], strict=True):
            np.testing.assert_allclose(p.grad, q.grad.numpy(), atol=1e-10)

    again = make(mg.nn)
    again.load_state_dict({path: values.numpy() for path, values in theirs.state_dict().items()})
    assert list(again.state_dict()) == list(theirs.state_dict())
    for path, values in ours.state_dict().items():
        np.testing.assert_allclose(values, again.state_dict()[path], atol=1e-12)
