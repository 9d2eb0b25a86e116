"""Nothing that a module has learned is lost, however a student keeps it, and no parameter drops out in silence."""

import copy
import inspect
import operator
import pickle
import random
from collections import deque

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(0).normal(3, 2, (8, 2))


def untracked(values):
    return mg.Tensor(values, requires_grad=False)


def through_data(layer, mean):
    layer.mean.data = 0.9 * layer.mean.data + 0.1 * mean.data


def in_place(layer, mean):
    layer.mean[:] = 0.9 * layer.mean + 0.1 * mean.data


def rebinding(new):
    return lambda layer, mean: setattr(layer, "mean", 0.9 * layer.mean + 0.1 * new(mean))


DATA = operator.attrgetter("data")
WAYS = {  # name: (the running mean's start, its update)
    "a tensor's data": (lambda: untracked([0, 0]), through_data),
    "a new tensor": (lambda: untracked([0, 0]), rebinding(mg.Tensor.detach)),
    "not detached": (lambda: untracked([0, 0]), rebinding(operator.pos)),
    "with a kept axis": (lambda: untracked([0, 0]), rebinding(lambda mean: mean.detach()[None])),
    "a new array": (lambda: np.zeros(2), rebinding(DATA)),
    "an array in place": (lambda: np.zeros(2), in_place),
    "from integers": (lambda: np.array([0, 0]), rebinding(DATA)),
    "from a number": (lambda: 0, rebinding(DATA)),
}


class Centre(nn.Module):
    def __init__(self, start, update):
        self.gain, self.mean, self.update = mg.Tensor([1, 1]), start(), update
        self.constant, self.last = np.eye(2), None

    def forward(self, x):
        if self.training:
            self.update(self, x.mean(0))
        self.out = self.gain * (x - self.mean) @ self.constant
        self.last, self.seen = self.out.detach(), [x.data, x.detach()]
        return self.out


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_running_statistics_are_saved_and_what_only_forward_keeps_is_not(way):
    layer, again = nn.Sequential(Centre(*way)), nn.Sequential(Centre(*way))
    for _ in range(3):
        layer(mg.Tensor(X))
        layer.zero_grad()
    with mg.no_grad():
        expected = layer.eval()(mg.Tensor(X)).data
    assert list(layer.state_dict()) == ["0.gain", "0.mean", "0.constant", "0.last"]
    again.load_state_dict(layer.state_dict())
    np.testing.assert_array_equal(again.eval()(mg.Tensor(X)).data, expected)
    np.testing.assert_equal(again.state_dict(), layer.state_dict())


def test_a_frozen_weight_is_saved_and_stays_frozen():
    frozen, again = nn.Linear(2, 2, seed=0), nn.Linear(2, 2, seed=1)
    frozen.weight.requires_grad = frozen.bias.requires_grad = again.bias.requires_grad = False
    again.load_state_dict(frozen.state_dict())
    np.testing.assert_array_equal(again(X).data, frozen(X).data)
    assert [p.requires_grad for p in again.parameters()] == [True, False]
    assert [path for path, _ in again.named_tensors()] == ["weight", "bias"]
    with pytest.raises(ValueError, match=r"weight is \(2, 2\) in the module and \(1, 4\)"):
        frozen.load_state_dict({"weight": np.ones((1, 4)), "bias": np.ones(2)})


def test_a_weight_that_a_method_made_is_saved_once_frozen():
    class Late(nn.Module):
        def prepare(self):
            self.V = mg.Tensor(1)

    layer = Late()
    layer.prepare()
    layer.V.requires_grad = False
    assert layer.state_dict() == {"V": 1}


def test_another_modules_output_may_be_kept():
    decoder = nn.Linear(2, 2, seed=0)
    decoder.start = nn.Linear(2, 2, seed=1)(X)
    assert list(decoder.state_dict()) == ["weight", "bias"]


def test_a_module_that_holds_a_function_can_be_pickled():
    net = nn.MLP([2, 2, 1], mg.softmax, seed=0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(net))(X).data, net(X).data)


def test_a_state_that_lacks_a_running_mean_is_refused():
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match=r"running_mean is .* absent in the state.*strict=False"):
        layer.load_state_dict({"weight": [2, 3], "bias": [0, 0]})
    assert layer.weight.data.tolist() == [1, 1]


def test_loading_that_is_not_strict_takes_what_both_sides_have():
    layer = nn.Linear(1, 1, seed=0)
    layer.load_state_dict({"bias": [7], "other": 1}, strict=False)
    assert layer.bias.item() == 7


def test_a_carried_state_whose_size_follows_the_batch_loads_into_a_new_module():
    class Carry(nn.Module):
        def __init__(self):
            self.w, self.h = mg.Tensor(1), untracked([0, 0])

        def forward(self, x):
            self.h = (self.h + self.w * x).detach()

    layer = Carry()
    layer(X)
    (again := Carry()).load_state_dict(layer.state_dict())
    np.testing.assert_array_equal(again.h.data, X)


def test_a_parameter_that_is_given_new_values_under_no_grad_stays_one():
    layer = nn.Linear(2, 2, seed=0)
    weight, before = layer.weight, layer.weight.data.copy()
    with mg.no_grad():
        with pytest.raises(mg.GraphError, match="Update its values instead"):
            layer.weight *= 0.1
        layer.weight = layer.weight * 0.05
    assert layer.parameters()[0] is weight
    np.testing.assert_allclose(weight.data, 0.05 * before)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda layer: setattr(layer, "W", mg.Tensor(X) * 0.01),
        lambda layer: setattr(layer, "W", (mg.Tensor(X, name="W") / np.sqrt(2)).T),
        lambda layer: setattr(layer, "W", mg.concatenate([mg.Tensor(X), 0.1 * mg.Tensor(X)])),
        lambda layer: setattr(layer, "weight", layer.weight * 0.1),
        lambda layer: (setattr(layer, "Ws", []), layer.Ws.append(0.01 * mg.Tensor(X))),
    ],
)
def test_a_weight_that_would_never_be_trained_is_an_error(mistake):
    layer = nn.Linear(2, 2, seed=0)
    mistake(layer)
    for ask in (layer.parameters, layer.state_dict):
        with pytest.raises(ValueError, match=r"never be trained.*Tensor\(0.01 \* values\)"):
            ask()


def test_a_kept_activation_is_no_state_whatever_self_is_called():
    class Keeps(nn.Module):
        def __init__(net):
            net.layer = nn.Linear(2, 2, seed=0)

        def forward(net, x):
            net.doubled = x * 2
            net.h = net.layer(net.doubled)

    evaluated, trained = Keeps(), Keeps()
    with mg.no_grad():
        evaluated(np.ones((5, 2)))
    trained(mg.Tensor(np.ones((5, 2))))
    assert list(evaluated.state_dict()) == list(dict(trained.named_parameters())) == ["layer.weight", "layer.bias"]


def test_a_parameter_that_is_replaced_by_an_untracked_result_is_an_error():
    layer = nn.Linear(2, 2, seed=0)
    with pytest.raises(ValueError, match=r"leave weight untracked.*weight\.data = "):
        layer.weight = layer.weight.detach() * 0.1


def test_an_earlier_state_loads_after_a_carried_value_took_a_batchs_size():
    class Carry(nn.Module):
        def __init__(self):
            self.w, self.h = mg.Tensor(1), untracked([0, 0])

        def forward(self, x):
            self.h = self.h + self.w * x

    layer = Carry()
    earlier = layer.state_dict()
    layer(np.ones((3, 2)))
    layer.load_state_dict(earlier)
    assert layer.h.data.tolist() == [0, 0]


def test_freezing_can_be_undone_and_leaves_running_statistics_untrained():
    net = nn.Sequential(nn.Linear(2, 2, seed=0), nn.BatchNorm1d(2))
    for p in net.parameters():
        p.requires_grad = False
    for twin in (pickle.loads(pickle.dumps(net)), copy.deepcopy(net), net):
        for p in twin.parameters():
            p.requires_grad = True
        tracked = [path for path, x in twin.named_tensors() if x.requires_grad]
        assert tracked == ["0.weight", "0.bias", "1.weight", "1.bias"]


def test_tied_weights_and_shared_layers_have_every_key():
    def tied():
        net = nn.Sequential(nn.Embedding(2, 2), layer := nn.Linear(2, 2), layer)
        layer.weight = net[0].weight
        return net

    state, again = tied().state_dict(), tied()
    assert list(state) == ["0.weight", "1.weight", "1.bias", "2.weight", "2.bias"]
    again.load_state_dict({path: state[path] for path in ("0.weight", "1.bias")})  # one key of each is enough
    np.testing.assert_equal(again.state_dict(), state)
    with pytest.raises(ValueError, match="tied to another weight"):
        again.load_state_dict(state | {"1.weight": np.ones((2, 2))})


class Late(nn.Module):
    def __init__(self):
        self.mean, self.W, self.calls, self.log, self.by_size = None, None, [0], [], {}

    def forward(self, x):
        if self.W is None:
            self.W = mg.Tensor(np.random.default_rng().normal(size=2))
        if not hasattr(self, "first"):
            self.first = x[0].copy()
        if self.training:
            self.mean = x.mean(0) if self.mean is None else (self.mean + x.mean(0)) / 2
            self.calls[0] += 1
            self.log.append((x.max(), untracked(x.min())))
            self.by_size[len(x)] = x.sum().item()
        return self.W * (x - self.mean) * self.calls[0] + self.first + sum(self.log[-1]) + self.by_size[8]


def test_what_a_module_comes_to_hold_reaches_a_new_one_and_goes_again_with_an_earlier_state():
    layer, again = Late(), Late()
    layer(X)
    earlier = layer.state_dict()
    layer(2 * X[:3])
    again.load_state_dict(layer.state_dict())
    np.testing.assert_array_equal(again.eval()(-X).data, layer.eval()(-X).data)
    assert [path for path, _ in again.named_parameters()] == ["W"]
    layer.load_state_dict(earlier)
    np.testing.assert_equal(layer.state_dict(), earlier)
    with pytest.raises(ValueError, match="call the module once before loading"):
        Late().load_state_dict(dict(earlier))


def test_it_makes_no_difference_who_puts_a_tensor_there():
    class Built(nn.Module):
        def build(self):
            self.mean = untracked(1)

    inside, outside = Built(), Built()
    inside.build()
    outside.mean = untracked(1)
    assert inside.state_dict() == outside.state_dict() == {"mean": 1}


def test_a_bias_does_not_load_into_a_layer_without_one():
    with pytest.raises(ValueError, match="bias is absent in the module"):
        nn.Linear(2, 2, bias=False).load_state_dict(nn.Linear(2, 2).state_dict())


def test_modules_that_are_called_in_an_unchanged_block_are_as_before():
    net = nn.Sequential(
        nn.Linear(2, 2, seed=0), nn.BatchNorm1d(2), nn.Dropout(seed=0), Centre(*WAYS["an array in place"])
    )
    twin, older = copy.deepcopy(net), net[0](X).sum()
    with nn.unchanged():
        net(X).sum().backward()
    np.testing.assert_equal(net.state_dict(), twin.state_dict())
    assert net[0].weight.grad is None
    older.backward()
    np.testing.assert_array_equal(net(X).data, twin(X).data)


def test_a_state_that_forward_starts_as_a_tracked_leaf_is_no_weight():
    class Steps(nn.Module):
        def forward(self, xs):
            self.h, hs = mg.Tensor(0), []
            for x in xs:
                self.h = self.h + x
                hs.append(self.h)
            return mg.stack(hs)

    with mg.no_grad():
        assert (steps := Steps())([1, 2]).data.tolist() == [1, 3]
    assert steps.parameters() == [] and steps.state_dict() == {}


@pytest.mark.parametrize("method", ["forward", "__call__"])
def test_an_activation_is_no_state_however_the_module_is_called(method):
    def run(self, x):
        self.x, self.out = x, x.tanh()
        return self.out

    layer = type("Tanh", (nn.Module,), {method: run})()
    getattr(layer, method)(2 * mg.Tensor(X))
    assert layer.parameters() == []
    with mg.no_grad():
        getattr(layer, method)(untracked(X))
    assert layer.state_dict() == {}


def test_a_state_that_began_as_a_weight_has_the_same_values_under_no_grad():
    class Sum(nn.Module):
        def __init__(self):
            self.h = mg.Tensor(0)

        def forward(self, xs):
            hs = [self.h]
            for x in xs:
                self.h = self.h + x
                hs.append(self.h)
            return mg.stack(hs)

    with mg.no_grad():
        assert Sum()([1, 2]).data.tolist() == [0, 1, 3]


def test_a_weight_that_forward_rescales_stays_the_same_weight():
    class Halving(nn.Module):
        def __init__(self):
            self.w = mg.Tensor(8)

        def forward(self, x):
            with mg.no_grad():
                self.w = self.w / 2
            return self.w * x

    layer = Halving()
    (w,) = layer.parameters()
    with mg.no_grad():
        assert [layer(1).item(), layer(1).item()] == [4, 2]
    layer(3).backward()
    assert layer.parameters()[0] is w and (w.item(), w.grad) == (1, 3)


def test_a_weight_lost_in_a_constructor_is_an_error():
    class Scaled(nn.Module):
        def __init__(self):
            self.Ws = []
            self.Ws.append(0.01 * mg.Tensor(X))

    with pytest.raises(ValueError, match="never be trained"):
        Scaled().parameters()


def test_a_result_of_a_weight_may_be_held_after_the_weight_has_changed():
    layer = nn.Linear(2, 2)
    layer.turned = layer.weight.T
    layer.weight.data *= 2
    assert len(layer.parameters()) == 2


def test_a_built_in_layers_settings_are_no_state_as_in_pytorch():
    net = nn.Sequential(nn.Dropout(0.5))
    net[0].p = 0.1
    assert net.state_dict() == {}


def test_a_phase_and_a_carried_pair_load_and_go_again_with_an_earlier_state():
    class Phased(nn.Module):
        def __init__(self):
            self.phase, self.pair = "warm", None

        def forward(self, x):
            self.phase, self.pair = "später", (x, 2 * x)

    layer, again = Phased(), Phased()
    earlier = layer.state_dict()
    layer(X)
    again.load_state_dict(layer.state_dict())
    assert again.phase == "später" and np.array_equal(again.pair[1], 2 * X)
    layer.load_state_dict(earlier)
    assert (layer.phase, layer.pair) == ("warm", None)


def test_an_unchanged_block_covers_helper_objects_and_generators():
    class Tally:
        n = 0

    class Restless(nn.Module):
        def __init__(self):
            self.tally, self.recent, self.rngs = Tally(), deque(), [random.Random(0), np.random.RandomState(0)]

        def forward(self):
            self.tally.n += 1
            self.recent.append(1)
            return self.tally.n, len(self.recent), [rng.random() for rng in self.rngs]

    layer = Restless()
    with nn.unchanged():
        inside = layer.forward()
    assert layer() == inside


def test_help_shows_a_layers_own_arguments():
    assert list(inspect.signature(nn.Dropout).parameters) == ["p", "seed"]


def test_a_weight_that_forward_also_keeps_elsewhere_stays_one():
    class Caching(nn.Module):
        def __init__(self):
            self.cache, self.used, self.ws = None, None, [mg.Tensor(1), mg.Tensor(2)]

        def forward(self, i):
            self.cache, self.used = (i, self.ws[0]), self.ws[i]

    layer = Caching()
    for i in (0, 1, 0, 1):
        layer(i)
    assert set(layer.parameters()) == set(layer.ws)
