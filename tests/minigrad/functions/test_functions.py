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


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("kind", [float, int, mg.Tensor])
def test_one_hot_targets_give_the_loss_of_their_class_numbers(reduction, kind):
    rows = mg.one_hot(TARGETS * MASK, 4)
    rows = mg.Tensor(rows) if kind is mg.Tensor else rows.astype(kind)
    soft, hard = (mg.cross_entropy(mg.Tensor(LOGITS), y, MASK, reduction) for y in (rows, TARGETS))
    np.testing.assert_allclose(soft.data, hard.data, strict=True)


def test_soft_targets():
    assert mg.cross_entropy([[0, 0]], [[0.0, 1.0]]) == pytest.approx(np.log(2))
    assert mg.cross_entropy(np.log([0.25, 0.75]), [0.5, 0.5]) == pytest.approx(-np.log(0.25 * 0.75) / 2)
    assert mg.one_hot([1, 0]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.filterwarnings("error")
def test_binary_cross_entropy_where_the_sigmoid_rounds_to_one():
    z = mg.Tensor(np.float32([17, 17, -800, 0]))
    losses = mg.binary_cross_entropy_with_logits(z, [1, 0, 1, 0.25], reduction="none")
    mg.binary_cross_entropy_with_logits(z, [True, False, True, False]).backward()
    np.testing.assert_allclose(losses.data, np.float32([np.exp(-17), 17, 800, np.log(2)]), rtol=1e-6, strict=True)
    np.testing.assert_allclose(z.grad, [0, 0.25, -0.25, 0.125], atol=1e-7)


def test_dot_over_no_entries_is_zeros():
    np.testing.assert_array_equal(mg.dot(mg.Tensor(np.ones((2, 0))), np.ones((3, 0, 4))).data, np.zeros((2, 3, 4)))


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
        (lambda z: mg.cross_entropy(z, [[0, 2, 1], [1, 0, 0]]), "not probabilities"),
        (lambda z: mg.cross_entropy(z[:, :1], [[0.0], [1.0]]), "binary_cross_entropy_with_logits"),
        (lambda z: mg.one_hot([0, 3], 3), "target 3, but 3 classes"),
        (lambda z: mg.one_hot([0.5]), "plain integers"),
        (lambda z: mg.binary_cross_entropy_with_logits(z[:, :1], [0, 1]), r"\(2, 1\).*\(2,\)"),
        (lambda z: mg.binary_cross_entropy_with_logits(z[:, 0], [-1, 1]), "targets from 0 to 1"),
        (lambda z: mg.gelu(z, "fast"), "'none' or 'tanh'"),
        (lambda z: mg.split(z, 2, 1), "3 entries into 2 equal parts"),
        (lambda z: mg.tensordot(z, z[:1], (0, 0)), "must match"),
        (lambda z: mg.take_along_axis(z, np.array([0, 1]), 1), r"indices\[..., None\]"),
        (lambda z: mg.take(z, [0.5]), "plain integers"),
        (lambda z: mg.linalg.norm(z, 3), "no norm with ord=3 over 2 axes"),
        (lambda z: mg.linalg.inv(z[:, :2]), "Singular"),
        (lambda z: mg.stack([z, z[0]]), r"stack cannot take .*\(2, 3\) and .*\(3,\)"),
    ],
)
def test_a_loss_or_layer_refuses_what_does_not_fit(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(mg.Tensor(np.ones((2, 3))))
