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


def test_weights_that_the_model_does_not_hold_are_refused(small, vocab, recwarn):
    class Hidden(Bigram):
        def forward(self, ids):
            return self.output(self.helper.layer(self.C(ids)))

    mm.train(Bigram(vocab), small, epochs=1)
    assert not recwarn
    model = Hidden(vocab)
    model.helper = SimpleNamespace(layer=mg.nn.Linear(3, 3))
    with pytest.raises(mm.InputError, match=r"2 weight.* neither trained nor saved"):
        mm.train(model, small, epochs=1)


def test_a_table_missing_from_word_tables_turns_the_default_sampling_off(small, vocab, monkeypatch):
    monkeypatch.setattr("minigrad_models.training.options.LARGE_VOCABULARY", 3)
    model = Bigram(vocab)
    assert mm.train(model, small, epochs=1).options["samples"]
    model.word_tables = Bigram.word_tables[1:]
    with pytest.warns(mm.Notice, match="word_tables .* samples is 0"):
        assert mm.train(model, small, epochs=1).options["samples"] == 0
    with pytest.raises(mm.InputError, match="word_tables must name everything"):
        mm.train(model, small, epochs=1, samples=3)


@pytest.mark.parametrize("tables", [("C", "output"), "C.weight", ("C.wieght",), ("output.weight", "turned")])
def test_mistaken_word_tables_are_named(tables, small, vocab):
    model = Bigram(vocab)
    model.word_tables, model.turned = tables, mg.Tensor(np.zeros((3, len(vocab))))
    with pytest.raises(mm.InputError, match="word_tables"):
        mm.train(model, small, samples=3)


@pytest.mark.parametrize("holder", [list, tuple])
def test_a_table_is_sampled_wherever_it_is_held(small, vocab, holder):
    class Listed(Bigram):
        def forward(self, ids):
            return self.output(self.tables[0][ids])

    listed = Listed(vocab)
    listed.tables = holder([listed.C.weight])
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


def test_a_forward_that_computes_with_ids_cannot_be_sampled(small, vocab):
    class Counting(Bigram):
        def forward(self, ids):
            return self.output(self.C(ids) * (ids == 3)[..., None])

    with pytest.raises(mm.InputError, match="only to look those rows up"):
        mm.train(Counting(vocab), small, samples=3)


AHEAD = {
    "the next word": lambda c: c[:, np.minimum(np.arange(c.shape[1]) + 1, c.shape[1] - 1)],
    "the mean of the line": lambda c: c + c.mean(axis=1, keepdims=True),
    "backwards": lambda c: c[:, ::-1],
    "far ahead": lambda c: c + c[:, 8:9] if c.shape[1] > 8 else c,
    "the length of the line": lambda c: c / c.shape[1],
    "a reshape in place of a transpose": lambda c: c.swapaxes(0, 1).reshape(c.shape),
}


@pytest.mark.parametrize("look", AHEAD.values(), ids=AHEAD)
@pytest.mark.parametrize("use", [mm.train, mm.evaluate])
def test_a_forward_that_reads_ahead_is_refused_even_behind_weights_of_zero(look, use, uneven, vocab):
    class Peeking(Bigram):
        def forward(self, ids):
            return self.output(look(self.C(ids)))

    model = Peeking(vocab)
    model.output.weight = np.zeros(model.output.weight.shape)
    with pytest.raises(mm.InputError, match=r"Peeking.forward reads ahead"):
        use(model, uneven)
    assert not model.output.weight.data.any()


@pytest.mark.filterwarnings("error")
def test_noise_and_a_carried_state_are_not_reading_ahead(small, vocab, tmp_path):
    class Restless(Bigram):
        def __init__(self, vocab):
            super().__init__(vocab)
            self.rng, self.h = np.random.default_rng(), np.zeros(3)

        def forward(self, ids):
            c = self.C(ids) + self.h + self.rng.normal(size=3)
            self.h = c.data[0, -1] / 2
            return self.output(c)

    assert mm.train(Restless(vocab), small, epochs=2, out=tmp_path / "m").epochs == 2
