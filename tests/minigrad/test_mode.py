from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minigrad as mg


@pytest.mark.parametrize("data", [2, [2]])
def test_no_grad_builds_no_graph(data):
    w = mg.Tensor(data)
    with mg.no_grad():
        y = mg.relu(w * w + 1)
        assert mg.Tensor(1).requires_grad
    assert (y.item(), y.requires_grad, y.op, y.inputs, y.operands) == (5, False, None, (), ())
    assert (w * w).requires_grad


def test_no_grad_is_a_decorator_and_ends_on_an_error():
    w = mg.Tensor(2)
    double = mg.no_grad()(lambda x: x * 2)
    assert not double(w).requires_grad
    with pytest.raises(TypeError):
        double(None)
    assert (w * 2).requires_grad


def test_no_grad_holds_in_its_own_thread_only():
    with mg.no_grad(), ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: mg.Tensor(1) * 2).result().requires_grad


@pytest.mark.parametrize("view", [lambda W: W[0], mg.transpose, mg.squeeze, np.ravel, mg.Tensor.detach])
def test_a_value_outside_the_graph_survives_an_update(view):
    W = mg.Tensor(np.ones((2, 2)))
    with mg.no_grad():
        kept = view(W)
    W.data += 1
    assert kept.data.max() == 1


def test_groups_nest_and_a_module_is_one():
    layer = mg.nn.Linear(1, 1, seed=0)
    with mg.group("step 1"):
        y = layer([1])
    assert (y.group.label, y.group.module, y.group.parent.label, y.group.parent.parent) == (
        "Linear",
        layer,
        "step 1",
        None,
    )
    with pytest.raises(ValueError, match="linear cannot take"):
        layer([1, 2])
    assert (-y).group is None


def test_no_grad_covers_a_generators_lines_and_not_its_callers():
    w, ended = mg.Tensor(2), []

    @mg.no_grad()
    def squares():
        try:
            factor = yield w * w
            yield w * factor
        finally:
            ended.append(w * w)

    steps = squares()
    first, between, second = next(steps), w * w, steps.send(5)
    steps.close()
    assert [x.requires_grad for x in (first, between, second, *ended)] == [False, True, False, False]
    assert second.item() == 10


def test_no_grad_covers_a_coroutine():
    @mg.no_grad()
    async def square(w):
        return w * w

    with pytest.raises(StopIteration) as stop:
        square(mg.Tensor(2)).send(None)
    assert not stop.value.value.requires_grad
