"""Whatever a model holds, it comes back with the same predictions, or training is refused before it starts."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
import minigrad_models as mm

TEXT = mm.Corpus(["red fox runs", "red fox naps", "old dog runs", "old red dog naps"])
VOCAB = mm.Vocabulary(TEXT)


def noise(*shape):
    return np.random.default_rng().normal(size=shape or None)


def follow(old, h):
    return 0.5 * old + 0.5 * h.mean((0, 1))


VALUES = {  # name: (how it is made, how training changes it)
    "weight": (lambda: mg.Tensor(noise(3)), None),
    "layer": (lambda: mg.nn.Linear(3, 3), None),
    "batch norm": (lambda: mg.nn.BatchNorm1d(3), None),
    "fixed tensor": (lambda: mg.Tensor(noise(3), requires_grad=False), None),
    "fixed array": (lambda: noise(3), None),
    "running tensor": (lambda: mg.Tensor(np.zeros(3), requires_grad=False), lambda old, h: follow(old, h.detach())),
    "running array": (lambda: np.zeros(3), lambda old, h: follow(old, h.data)),
    "number that becomes an array": (lambda: 0, lambda old, h: follow(old, h.data)),
    "counter": (lambda: 0, lambda old, h: old % 5 + 1),
    "random number": (noise, None),
    "text": (lambda: "1", lambda old, h: "2"),
}
PLACES = {  # name: (a holder of x, its value, the holder with a new value)
    "attribute": (lambda x: x, lambda x: x, lambda _, x: x),
    "list": (lambda x: [None, x], lambda box: box[1], lambda box, x: box.__setitem__(1, x) or box),
    "dict": (lambda x: {7: x}, lambda box: box[7], lambda box, x: box.update({7: x}) or box),
    "tuple": (lambda x: ({"k": x},), lambda box: box[0]["k"], lambda _, x: ({"k": x},)),
    "namespace": (lambda x: SimpleNamespace(x=x), lambda box: box.x, lambda _, x: SimpleNamespace(x=x)),
    "deque": (lambda x: deque([x]), lambda box: box[0], lambda _, x: deque([x])),
}
MADE = ["in __init__", "in place of None", "in a new attribute"]


class Part(mg.nn.Module):
    def __init__(self, value, place, made):
        self.how = value, place
        if made != "in a new attribute":
            self.box = self.new() if made == "in __init__" else None

    def new(self):
        return PLACES[self.how[1]][0](VALUES[self.how[0]][0]())

    def forward(self, h):
        (_, change), (_, get, replace) = VALUES[self.how[0]], PLACES[self.how[1]]
        if getattr(self, "box", None) is None:
            self.box = self.new()
        if self.training and change:
            self.box = replace(self.box, change(get(self.box), h))
        x = get(self.box)
        self.out = x(h.reshape(-1, 3)).reshape(h.shape) if callable(x) else h + (int(x) if isinstance(x, str) else x)
        return self.out


class Random(mm.LanguageModel):
    def __init__(self, vocab, *parts):
        super().__init__(vocab)
        self.C, self.output = mg.nn.Embedding(len(vocab), 3), mg.nn.Linear(3, len(vocab))
        self.parts = mg.nn.Sequential(*(Part(*part) for part in parts))

    def forward(self, ids):
        return self.output(self.parts(self.C(ids)))


def comes_back(parts, path):
    model, updates = Random(VOCAB, *parts), []
    try:
        mm.train(model, TEXT, TEXT, epochs=2, lr=0.3, batch_size=2, out=path, overwrite=True, progress=updates.append)
    except mm.InputError:
        assert not updates
        return False
    again = mm.load(path, model_class=Random)
    assert again.score("old fox naps").probabilities == pytest.approx(model.score("old fox naps").probabilities)
    resumed, unbroken = (mm.train(each, TEXT, TEXT, epochs=3, resume=True) for each in (again, model))
    assert resumed.train == pytest.approx(unbroken.train)
    return True


@given(st.lists(st.tuples(*(st.sampled_from(list(table)) for table in (VALUES, PLACES, MADE))), min_size=1, max_size=3))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_a_random_model_comes_back_or_is_refused_before_training(tmp_path_factory, parts):
    comes_back(parts, tmp_path_factory.mktemp("random") / "m")


@pytest.mark.parametrize("value", [value for value in VALUES if value not in ("text", "random number")])
@pytest.mark.parametrize(("place", "made"), [*zip(["list", "attribute", "dict"], MADE), ("deque", MADE[0])])
def test_numbers_in_attributes_lists_and_dicts_are_never_refused(value, place, made, tmp_path):
    assert comes_back([(value, place, made)], tmp_path / "m")


def test_without_a_file_the_user_is_told_at_the_start_and_save_refuses(tmp_path):
    model = Random(VOCAB, ("running array", "namespace", "in __init__"))
    with pytest.warns(mm.Notice, match="Random cannot be saved"):
        mm.train(model, TEXT, epochs=1)
    with pytest.raises(mm.InputError, match="would make other predictions"):
        model.save(tmp_path / "m")
    assert not (tmp_path / "m").exists()


ALTERED = {
    "a function": lambda model: setattr(model, "f", mg.relu),
    "a method": lambda model: setattr(model, "embed", lambda w: 2 * model.C[w]),
    "no bias": lambda model: setattr(model, "b_2", None),
    "another layer": lambda model: setattr(model, "dropout", mg.nn.Tanh()),
}


@pytest.mark.parametrize("alter", ALTERED.values(), ids=ALTERED)
def test_a_built_in_model_that_would_load_unaltered_is_refused_before_training(alter, tmp_path):
    model = mm.RNN(VOCAB, embedding=2, hidden=2)
    assert not model.needs_trial()
    alter(model)
    with pytest.raises(mm.InputError, match="altered by hand"):
        mm.train(model, TEXT, out=tmp_path / "m")
    assert model.history.epochs == 0


def test_a_number_of_a_built_in_model_that_was_changed_by_hand_is_saved(tmp_path):
    model = mm.Transformer(VOCAB, embedding=4)
    model.max_length, line = 20, "old fox naps " * 10
    model.save(tmp_path / "m")
    assert mm.load(tmp_path / "m").score(line) == model.score(line)


class Counting(Random):
    def prepare(self, corpus):
        self.prior = np.log(VOCAB.counts + 1.0)

    def forward(self, ids):
        return super().forward(ids) + self.prior


class Starting(Random):
    def forward(self, ids):
        self.start = self.h = mg.Tensor(np.zeros((len(ids), 1, 3)))
        return self.output(self.C(ids) + self.start)


@pytest.mark.parametrize("cls", [Counting, Starting])
def test_an_array_from_prepare_and_a_leaf_that_every_call_makes_are_no_faults(cls, tmp_path):
    mm.train(model := cls(VOCAB), TEXT, epochs=2, out=tmp_path / "m")
    again = mm.load(tmp_path / "m", model_class=cls)
    assert again.score("old fox") == model.score("old fox") and len(model.parameters()) == 3
    assert mm.train(again, TEXT, epochs=3, resume=True).epochs == 3
