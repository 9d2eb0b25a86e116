from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm


class Bigram(mm.LanguageModel):
    word_tables = ("C.weight", "output.weight", "output.bias")

    def __init__(self, vocab):
        super().__init__(vocab)
        self.C, self.output = mg.nn.Embedding(len(vocab), 3, seed=0), mg.nn.Linear(3, len(vocab), seed=1)

    def forward(self, ids):
        return self.output(self.C(ids) + mg.Tensor(np.zeros(3)))


def test_weights_that_the_model_does_not_hold_are_pointed_out(small, vocab, recwarn):
    class Hidden(Bigram):
        def forward(self, ids):
            return self.output(self.helper.layer(self.C(ids)))

    mm.train(Bigram(vocab), small, epochs=1)
    assert not recwarn
    model = Hidden(vocab)
    model.helper = SimpleNamespace(layer=mg.nn.Linear(3, 3))
    with pytest.warns(mm.Notice, match="2 weight.* neither trained nor saved"):
        mm.train(model, small, epochs=1)


def test_a_table_missing_from_word_tables_turns_the_default_sampling_off(small, vocab, monkeypatch):
    monkeypatch.setattr("minigrad_models.training.options.LARGE_VOCABULARY", 3)
    model = Bigram(vocab)
    assert mm.train(model, small, epochs=1).options["samples"]
    model.word_tables = Bigram.word_tables[1:]
    with pytest.warns(mm.Notice, match="C.weight .* samples is 0"):
        assert mm.train(model, small, epochs=1).options["samples"] == 0
    with pytest.warns(mm.Notice, match="wrong rows"):
        mm.train(model, small, epochs=1, samples=3)


@pytest.mark.parametrize("tables", [("C", "output"), "C.weight", ("C.wieght",), ("output.weight", "turned")])
def test_mistaken_word_tables_are_named(tables, small, vocab):
    model = Bigram(vocab)
    model.word_tables, model.turned = tables, mg.Tensor(np.zeros((3, len(vocab))))
    with pytest.raises(mm.InputError, match="word_tables"):
        mm.train(model, small, samples=3)


def test_a_table_is_sampled_wherever_it_is_held(small, vocab):
    class Listed(Bigram):
        def forward(self, ids):
            return self.output(self.tables[0][ids])

    listed = Listed(vocab)
    listed.tables = [listed.C.weight]
    ours, plain = (mm.train(model, small, epochs=3, samples=1, batch_size=1) for model in (listed, Bigram(vocab)))
    assert ours.train == pytest.approx(plain.train)


def test_what_forward_keeps_or_finds_outside_is_no_fault(small, vocab, recwarn):
    places = mg.Tensor(np.zeros(3))

    class Keeping(Bigram):
        def forward(self, ids):
            self.logits = self.output(self.C(ids) + places)
            return self.logits

    model = Keeping(vocab)
    for _ in range(2):
        mm.train(model, small, epochs=1, samples=3)
    assert not recwarn and not model.logits.requires_grad


def test_a_table_in_a_tuple_is_pointed_out(small, vocab):
    model = Bigram(vocab)
    model.both = (model.output.weight, model.output.bias)
    with pytest.warns(mm.Notice, match="both.0 .* in a tuple"):
        mm.train(model, small, epochs=1, samples=3)
