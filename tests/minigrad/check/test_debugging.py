import numpy as np
import pytest

import minigrad as mg


def message_of(run):
    with pytest.raises(FloatingPointError) as caught, mg.debug():
        run()
    return str(caught.value)


def test_the_branch_not_taken_is_named_with_its_line_and_its_cure():
    def run():
        x = mg.Tensor([0, 2], name="x")
        return np.where(x > 0, np.log(x), 0).sum()

    message = message_of(run)
    assert message.startswith("log made an infinity (-inf) at [0] in the forward pass")
    assert f'File "{__file__}", line {run.__code__.co_firstlineno + 2}\n    return np.where(x > 0' in message
    assert "x of shape (2,) from 0 to 2" in message
    assert "log(where(x > 0, x, 1))" in message


def test_a_fault_in_the_backward_pass_points_to_the_forward_line():
    def run():
        length = mg.sqrt(mg.Tensor(0, name="x"))
        (length * 2).backward()

    message = message_of(run)
    assert message.startswith("sqrt made an infinity (inf) in the backward pass, in the gradient of the scalar x")
    assert "length = mg.sqrt(" in message


@pytest.mark.parametrize(
    ("run", "start"),
    [
        (lambda: mg.Tensor(1) / 0, "divide made an infinity"),
        (lambda: (mg.Tensor(0) ** 0.5).backward(), "power made an infinity (inf) in the backward"),
        (lambda: mg.grad(mg.grad(lambda x: x**1.5))(0.0), "power made an infinity (inf) in the backward"),
        (lambda: mg.exp(mg.Tensor(np.float32(100))), "exp made an infinity"),
        (lambda: mg.no_grad()(mg.log)(mg.Tensor([[1, -1]])), "log made NaN at [0, 1]"),
        (lambda: mg.nn.Linear(2, 1, seed=0)([1, np.nan]), "linear was given NaN at [1]"),
        (lambda: (mg.Tensor([1]) * 2).backward([np.nan]), "multiply was given a gradient with NaN"),
        (lambda: mg.softmax(mg.Tensor([1, 2]) - np.inf), "softmax made NaN"),
    ],
)
def test_the_first_op_at_fault_is_named(run, start):
    assert message_of(run).startswith(start)


def test_a_graph_from_outside_the_block_is_still_watched():
    assert "compute the loss inside" in message_of(mg.sqrt(mg.Tensor(0)).backward)


def test_a_deliberate_mask_passes_and_gradients_are_as_ever():
    z = mg.Tensor([1, 2, 1])
    with mg.debug():
        mg.cross_entropy(z + np.array([0, -np.inf, 0]), 0).backward()
    assert z.grad.tolist() == [-0.5, 0, 0.5]


def test_the_mode_ends_with_its_block():
    message_of(lambda: mg.Tensor(1) / 0)
    with pytest.warns(RuntimeWarning):
        assert (mg.Tensor(1) / 0).item() == np.inf


@pytest.mark.parametrize("op", [mg.softmax, mg.log_softmax, lambda z: mg.cross_entropy(z, [0, 1, 0])])
def test_a_row_that_is_all_masked_is_named(op):
    z = mg.Tensor(np.ones((3, 2))) + np.array([[0, -np.inf], [-np.inf, -np.inf], [0, 0]])
    message = message_of(lambda: op(z))
    assert "all of row [1, :] is masked" in message and "learning rate" not in message
    assert "all of row [:, 1] is masked" in message_of(lambda: mg.softmax(z.T, axis=0))
