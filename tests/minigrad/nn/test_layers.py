import copy

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


class Nest(nn.Module):
    def __init__(self):
        self.w = mg.Tensor(1)
        self.layers = [nn.Linear(2, 2, seed=0), (nn.Linear(2, 1, bias=False, seed=1),)]
        self.heads = {"a": mg.Tensor([1, 2], name="mine"), "drop": nn.Dropout(seed=0)}
        self.tied = self.layers[0].weight
        self.frozen = mg.Tensor(1, requires_grad=False)
        self.computed = self.w.detach() * 2


PATHS = ["w", "layers.0.weight", "layers.0.bias", "layers.1.0.weight", "heads.a"]


def test_parameters_are_found_once_and_named_by_path():
    model = Nest()
    model.state = model.w * 2
    model.layers.append(model)
    assert [path for path, _ in model.named_parameters()] == PATHS
    assert list(model.state_dict()) == [*PATHS, "tied", "frozen", "computed"]
    assert [p.name for p in model.parameters()] == [*PATHS[:-1], "mine"]
    model.layers.append(nn.Embedding(2, 2, seed=0))
    assert model.parameters()[4].name == "layers.3.weight"


def test_train_and_eval_reach_every_module():
    model = Nest()
    assert [module.training for module in model.eval().modules()] == [False] * 4
    assert model.train().heads["drop"].training


def test_a_state_is_a_copy_and_loads_into_the_same_tensors():
    model = Nest()
    state, weight = model.state_dict(), model.tied
    weight.data += 1
    assert not np.array_equal(weight.data, state["layers.0.weight"])
    model.load_state_dict(state)
    assert model.tied is weight
    np.testing.assert_equal(model.state_dict(), state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("heads.a"), r"heads.a is \(2,\) in the module and absent in the state"),
        (lambda state: state.update(x=1), "x is absent in the module"),
        (lambda state: state.update({"heads.a": np.ones(3)}), r"\(2,\) in the module and \(3,\) in the state"),
        (lambda state: state.update({"heads.a": ["a", "b"]}), "real numbers"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = Nest()
    state = model.state_dict() | {"w": 5}
    change(state)
    with pytest.raises((ValueError, TypeError), match=message):
        model.load_state_dict(state)
    assert model.w.item() == 1


def test_assigning_numbers_fills_a_parameter():
    layer = nn.Linear(2, 1, seed=0, dtype=np.float32)
    weight = layer.weight
    layer.weight, layer.bias = [[1, 2]], None
    assert layer.parameters()[0] is weight
    assert (layer([3, 4]).item(), layer([3, 4]).dtype) == (11, np.float32)


def test_a_deep_copy_is_another_model_with_the_same_ties():
    model = Nest()
    twin = copy.deepcopy(model)
    np.testing.assert_equal(twin.state_dict(), model.state_dict())
    assert twin.tied is twin.layers[0].weight is not model.tied


def test_linear_is_outputs_by_inputs_and_takes_any_batch():
    layer, x = nn.Linear(3, 2, seed=0), np.arange(24).reshape(2, 4, 3)
    assert layer.weight.shape == (2, 3)
    np.testing.assert_allclose(layer(x).data, x @ layer.weight.data.T + layer.bias.data)


def test_an_embeddings_repeated_rows_add():
    table = nn.Embedding(3, 2, seed=0)
    rows = table([[2, 0], [2, 2]])
    rows.sum().backward()
    assert (rows.shape, table.weight.grad.tolist()) == ((2, 2, 2), [[1, 1], [0, 0], [3, 3]])
    table.zero_grad()
    assert table.weight.grad is None


@pytest.mark.parametrize("activation", ["tanh", "relu", mg.sin])
def test_an_mlp_learns_xor(activation):
    x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    model = nn.MLP([2, 8, 2], activation, seed=0)
    optimizer = mg.optim.Adam(model.parameters(), 0.1)
    for _ in range(50):
        optimizer.zero_grad()
        mg.cross_entropy(model(x), y).backward()
        optimizer.step()
    assert model(x).argmax(axis=1).tolist() == y


def test_a_sequential_is_a_list_of_layers():
    tanh = nn.Tanh()
    net = nn.Sequential(nn.Linear(2, 3, seed=0), tanh, tanh).append(lambda x: 2 * x)
    assert (len(net), net[1], list(net.state_dict())) == (4, tanh, ["0.weight", "0.bias"])
    np.testing.assert_allclose(net([1, 2]).data, 2 * np.tanh(np.tanh(net[0]([1, 2]).data)))
    np.testing.assert_allclose(net[2:].append(tanh)(net[:2]([1, 2])).data, np.tanh(net([1, 2]).data))
    assert [p.name for p in nn.Sequential({"first": nn.Linear(1, 1)}).parameters()] == ["first.weight", "first.bias"]


def test_dropout_keeps_the_mean_and_the_type_and_stops_in_eval():
    dropout, x = nn.Dropout(0.75, seed=0), mg.Tensor(np.ones(10_000, "f"))
    y = dropout(x)
    y.sum().backward()
    assert (set(y.data.tolist()), y.dtype) == ({0, 4}, "f")
    assert y.data.mean() == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(x.grad, y.data)
    assert not np.array_equal(dropout(x), y)
    assert dropout.eval()(x) is x


@pytest.mark.parametrize(
    "sample",
    [
        lambda seed: nn.MLP([2, 2, 2], seed=seed)([1, 1]).data,
        lambda seed: nn.Embedding(2, 2, seed=seed)(1).data,
        lambda seed: nn.Dropout(seed=seed)(np.ones(50)),
    ],
)
def test_randomness_follows_the_seed_or_generator(sample):
    assert sample(1).tolist() == sample(np.random.default_rng(1)).tolist() != sample(2).tolist()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Linear(3, 2)(np.ones(4)), r"shape \(4,\) with weight of shape \(2, 3\)"),
        (lambda: nn.Linear(0, 2), "whole numbers above 0"),
        (lambda: nn.Embedding(3, 2)([0, -1]), "id -1, but its 3 rows"),
        (lambda: nn.Embedding(3, 2)(3), "id 3, but its 3 rows"),
        (lambda: nn.Embedding(3, 2)([0.5]), "integer ids"),
        (lambda: nn.Embedding(3, 2)(mg.Tensor([0])), "integer ids"),
        (lambda: nn.MLP(2, 3), "list of sizes"),
        (lambda: nn.MLP([2, 3], "gelu"), "one of tanh, sigmoid, relu"),
        (lambda: nn.Sequential([nn.Tanh()]), "one by one"),
        (lambda: nn.Sequential(nn.Tanh), "one by one"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 1))), r"ends in \(3,\), not \(3, 1\)"),
        (lambda: nn.BatchNorm1d(3)(np.ones((3, 1))), r"\(batch, 3\) or"),
        (lambda: nn.BatchNorm1d(3)(np.ones((1, 3))), r"at least 2 .* \.eval\(\)"),
        (lambda: nn.GRUCell(2, 3)(np.ones((4, 2)), np.ones(3)), r"state of shape \(4, 3\)"),
        (lambda: nn.LSTMCell(2, 3)(np.ones(2), np.ones((2, 3))), "state is a pair"),
        (lambda: nn.RNNCell(2, 3, nonlinearity="tan"), "one of tanh"),
        (lambda: nn.Dropout(1.1), "from 0 to 1"),
        (lambda: nn.Linear(in_features=2, out_features=3), "in_features=. In its place write inputs="),
        (lambda: nn.Embedding(3, 2, max_norm=1), r"max_norm=. Its arguments are \(count, width, padding_idx"),
        (lambda: nn.Embedding(3, 2, padding_idx=3), "one of the 3 rows"),
        (lambda: nn.ReLU(inplace=True), "not needed here"),
        (lambda: nn.Tanh(3), "takes no arguments"),
        (lambda: Nest()(1), "Nest needs a forward method"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises((ValueError, TypeError, IndexError, NotImplementedError), match=message):
        mistake()


def test_dropout_of_everything_gives_zeros():
    assert nn.Dropout(1.0)(mg.Tensor([1, 2])).data.tolist() == [0, 0]


def test_the_padding_row_starts_at_zero_and_gets_no_gradient():
    table = nn.Embedding(3, 2, padding_idx=-1, seed=0)
    (rows := table([[2, 0], [2, 0]])).sum().backward()
    assert not rows.data[:, 0].any()
    assert table.weight.grad.tolist() == [[2, 2], [0, 0], [0, 0]]
