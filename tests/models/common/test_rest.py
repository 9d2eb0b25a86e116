"""A model comes back from its file as it was, also in what is no trained weight."""

import warnings

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm


class Projected(mm.LanguageModel):
    def __init__(self, vocab, gains=None, *more):
        super().__init__(vocab)
        self.C, self.output = mg.nn.Embedding(len(vocab), 4), mg.nn.Linear(4, len(vocab))
        self.output.bias.requires_grad = False
        self.R, self.shift, self.spread = [np.random.default_rng().normal(size=(4, 4))], None, 1.0
        self.gain = (gains or {}).get(1, 1)

    def forward(self, ids):
        h = self.C(ids) @ self.R[0] * self.gain + (0 if self.shift is None else self.shift)
        if self.training:
            self.spread = (self.spread + h.std().item()) / 2
        return self.output(h / self.spread)


def refill_frozen(model):
    model.C.weight.requires_grad = False
    model.C.weight = 0.5 * model.C.weight.data


CHANGES = {
    "none": lambda model: None,
    "an array in place of None": lambda model: setattr(model, "shift", np.arange(4.0)),
    "a note that the class does not know": lambda model: setattr(model, "losses", np.ones(3)),
    "tied": lambda model: setattr(model.output, "weight", model.C.weight),
    "unfrozen": lambda model: setattr(model.output.bias, "requires_grad", True),
    "frozen and refilled": refill_frozen,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_model_changed_after_it_was_built_opens_the_same_and_resumes(change, small, vocab, tmp_path):
    change(model := Projected(vocab))
    mm.train(model, small, epochs=2, lr=0.05)
    model.save(tmp_path / "m")
    again = mm.load(tmp_path / "m", model_class=Projected)
    with warnings.catch_warnings(action="error"):
        assert again.score("red fox runs") == model.score("red fox runs")
        assert again.state_dict().keys() == model.state_dict().keys() >= {"C.weight"}
        resumed, unbroken = (mm.train(each, small, epochs=3, resume=True) for each in (again, model))
    assert resumed.train == unbroken.train


def test_a_transformer_can_be_tied_by_hand(vocab, tmp_path):
    model = mm.Transformer(vocab, embedding=4)
    model.output.weight = model.C
    model.save(tmp_path / "m")
    again = mm.load(tmp_path / "m")
    assert again.output.weight is again.C and again.score("red fox") == model.score("red fox")


def test_arguments_that_json_would_change_are_not_lost_in_silence(vocab, tmp_path):
    Projected(vocab, {1: 0.2}).save(tmp_path / "m")
    with pytest.raises(mm.InputError, match="gains="):
        mm.load(tmp_path / "m", model_class=Projected)
    Projected(vocab, None, 5, 6).save(tmp_path / "m")
    assert mm.load(tmp_path / "m", model_class=Projected).settings == {"gains": None, "more": [5, 6]}


def test_a_new_model_resumes_from_a_file_with_its_constants(small, vocab, tmp_path):
    mm.train(model := Projected(vocab), small, epochs=2, out=tmp_path / "m")
    resumed = mm.train(Projected(vocab), small, epochs=3, out=tmp_path / "m", resume=True)
    assert resumed.train == mm.train(model, small, epochs=3, resume=True).train


class Tunable(mm.LanguageModel):
    longest, heat = 4, 1.0

    def __init__(self, vocab, prior=None):
        super().__init__(vocab)
        self.C, self.seen = mg.nn.Embedding(len(vocab), len(vocab), seed=0), []
        self.mask, self.temperature, self.prior = np.ones(self.longest), self.heat, prior
        self.moments = (np.float64(0), np.float64(1))

    def forward(self, ids):
        self.seen.append((s := self.C(ids)).detach())
        return s / self.temperature


def test_what_the_user_has_changed_in_the_class_or_gives_to_load_stands(vocab, tmp_path, monkeypatch):
    Tunable(vocab, np.zeros(3)).save(tmp_path / "m")
    monkeypatch.setattr(Tunable, "longest", 64)
    monkeypatch.setattr(Tunable, "heat", 0.5)
    with pytest.warns(mm.Notice, match="the new values"):
        again = mm.load(tmp_path / "m", model_class=Tunable, prior=np.ones(3))
    assert (len(again.mask), again.temperature, again.prior.sum()) == (64, 0.5, 3)


def test_a_log_that_forward_keeps_comes_back(small, vocab, tmp_path, recwarn):
    mm.train(model := Tunable(vocab), small, epochs=2, out=tmp_path / "m")
    assert len(mm.load(tmp_path / "m", model_class=Tunable).seen) == len(model.seen) and not recwarn
