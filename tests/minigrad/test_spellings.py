"""A line from PyTorch or micrograd either means the same here, or says what to write."""

import pydoc
import re

import numpy as np
import pytest

import minigrad as mg
from minigrad.spellings import OURS

pytestmark = pytest.mark.filterwarnings("error")
X = np.arange(6.0).reshape(2, 3)
PLACES = {"Tensor": mg.Tensor(X), "minigrad": mg, "minigrad.nn": mg.nn, "Module": mg.nn.Tanh()}
PLACES["Optimizer"] = mg.optim.SGD([mg.Tensor(0)], 1)


@pytest.mark.parametrize("where", PLACES)
def test_each_name_of_the_table_is_absent_and_gives_ours(where):
    for name, ours in OURS[where].items():
        with pytest.raises(AttributeError, match=re.escape(ours)):
            getattr(PLACES[where], name)
        assert name not in dir(PLACES[where])


def test_the_table_recommends_only_what_exists():
    for ours in (ours for table in OURS.values() for ours in table.values()):
        for start, path in re.findall(r"\b(mg|t|np)((?:\.\w+)+)", ours):
            found = {"mg": mg, "t": PLACES["Tensor"], "np": np}[start]
            for name in path.split(".")[1:]:
                found = getattr(found, name)


@pytest.mark.parametrize(
    ("line", "ours"),
    [
        (lambda x: x.sum(dim=1), "write axis="),
        (lambda x: x.mean(1, keepdim=True), "write keepdims="),
        (lambda x: x.argmax(dim=1), "write axis="),
        (lambda x: x.softmax(dim=1), "write axis="),
        (lambda x: mg.softmax(x, dim=1), "write axis="),
        (lambda x: mg.stack([x, x], dim=1), "write axis="),
        (lambda x: mg.linalg.norm(x, dim=1), "write axis="),
        (lambda x: x.var(unbiased=True), "write ddof=1"),
        (lambda x: x.flatten(1), "t.reshape(len(t), -1)"),
        (lambda x: x.flatten(start_dim=1), "t.reshape(len(t), -1)"),
        (lambda x: x.size(0), "t.shape[axis]"),
        (lambda x: x[None].transpose(1, 2), "t.swapaxes(1, 2)"),
        (lambda x: x.repeat(2, 1, 1), "mg.tile(t, (2, 1, 1))"),
        (lambda x: mg.transpose(x, 0, 1), "mg.swapaxes"),
        (lambda x: x.max(1).values, "gives the values themselves"),
        (lambda x: x.transpose(-2, -1), "t.swapaxes(-2, -1)"),
        (lambda x: x.transpose(0, 1), "t.swapaxes(0, 1)"),
        (lambda x: x.repeat(2, 1), "mg.tile(t, (2, 1))"),
        (lambda x: x.log1p(), "mg.log1p(t"),
        (lambda x: x.sum().backward(retain_graph=True), "the graph stays"),
        (lambda x: mg.cross_entropy(x, [0, 1], ignore_index=0), "mask="),
        (lambda x: mg.Tensor(2.0, label="a"), "write name="),
        (lambda x: setattr(x, "label", "a"), "t.name"),
    ],
)
def test_their_spelling_is_an_error_that_gives_ours(line, ours):
    with pytest.raises((TypeError, ValueError, AttributeError), match=re.escape(ours)):
        line(mg.Tensor(X))


def test_what_cannot_be_misread_is_left_alone():
    class Labelled(mg.Tensor):
        pass

    x, layer = Labelled(X), mg.nn.Tanh()
    x.label = layer.to = "mine"
    assert (x.label, layer.to, x.size, x.transpose(1, 0).shape, len((x + x).operands)) == ("mine", "mine", 6, (3, 2), 2)
    assert "In its place write t.copy()" in pydoc.render_doc(mg.Tensor)
