import numpy as np
import pytest

import minigrad as mg

LOGITS = np.random.default_rng(0).standard_normal((2, 3, 4))
TARGETS, MASK = np.array([[1, 0, -1], [3, 99, 2]]), np.array([[1, 1, 0], [1, 0, 1]])


def test_winter_is_cold():
    z = mg.Tensor(np.log([0.01, 0.60, 0.27, 0.10, 0.01, 0.01]))
    loss = mg.cross_entropy(z, 1)
    loss.backward()
    assert loss.item() == pytest.approx(0.510826, abs=1e-6)
    np.testing.assert_allclose(z.grad, [0.01, -0.40, 0.27, 0.10, 0.01, 0.01])


@pytest.mark.parametrize(("reduction", "reduce"), [("mean", lambda x: x.sum() / 4), ("sum", np.sum), ("none", np.abs)])
def test_masked_positions_do_not_count_whatever_they_hold(reduction, reduce):
    z, clean = mg.Tensor(np.where(MASK[..., None], LOGITS, np.nan)), mg.Tensor(LOGITS)
    loss = mg.cross_entropy(z, TARGETS, MASK, reduction)
    expected = reduce(-(mg.log_softmax(clean) * (TARGETS[..., None] == np.arange(4))).sum(-1))
    loss.sum().backward()
    expected.sum().backward()
    np.testing.assert_allclose(loss.data, expected.data)
    np.testing.assert_allclose(z.grad, clean.grad, atol=1e-12)


def test_a_batch_that_is_all_padding_has_no_loss():
    z = mg.Tensor(LOGITS)
    loss = mg.cross_entropy(z, TARGETS, mask=np.zeros((2, 3), bool))
    loss.backward()
    assert loss.item() == 0
    assert not z.grad.any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda z: mg.mse(z[:, :1], np.ones(2)), r"\(2, 1\).*\(2,\)"),
        (lambda z: mg.cross_entropy(z, [0, -1]), "target -1, but 3 classes"),
        (lambda z: mg.cross_entropy(z, [3, 0]), "target 3, but 3 classes"),
        (lambda z: mg.cross_entropy(z, np.array([0, -1], np.int8)), "target -1"),
        (lambda z: mg.cross_entropy(z, [0.0, 1.0]), "one integer target for each row"),
        (lambda z: mg.cross_entropy(z, [[0], [1]]), r"needs shape \(2,\).*\(2, 1\)"),
        (lambda z: mg.cross_entropy(z, z[:, 0]), "plain integers, not a Tensor"),
        (lambda z: mg.cross_entropy(z, [0, 1], mask=[1, 0.5]), "0 or 1"),
        (lambda z: mg.cross_entropy(z, [0, 1], mask=[1]), r"in shape \(2,\)"),
        (lambda z: mg.cross_entropy(z, [0, 1], reduction="avg"), "'mean', 'sum' or 'none'"),
        (lambda z: mg.linear(z, np.ones((3, 2))), r"\(2, 3\) with .*\(3, 2\).*outputs × inputs"),
        (lambda z: mg.linear(z, z, np.ones(1)), r"bias of shape \(2,\), not \(1,\)"),
        (lambda z: mg.stack([z, z[0]]), r"stack cannot take .*\(2, 3\) and .*\(3,\)"),
    ],
)
def test_a_loss_or_layer_refuses_what_does_not_fit(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(mg.Tensor(np.ones((2, 3))))
