import tracemalloc
from collections import Counter

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models.common.model import Plan


@pytest.mark.parametrize("history", ["", "red", "old dog runs red fox"])
def test_predictions_are_a_distribution(model, history):
    predictions = model.predict(history, top=None)
    probabilities = [p.probability for p in predictions]
    assert sorted(p.token for p in predictions) == sorted(model.vocab.tokens)
    assert sum(probabilities) == pytest.approx(1)
    assert probabilities == sorted(probabilities, reverse=True)
    assert model.predict(history, top=2) == predictions[:2]


def test_score_is_the_product_of_the_predictions(model):
    words = ["old", "fox", "naps", "red", "dog", "</s>"]
    expected = [model.probability(word, " ".join(words[:t])) for t, word in enumerate(words)]
    score = model.score("old fox naps red dog")
    assert score.tokens == words
    assert score.probabilities == pytest.approx(expected, rel=1e-4)
    assert score.probability == pytest.approx(np.prod(expected), rel=1e-4)
    assert score.perplexity == pytest.approx(np.prod(expected) ** (-1 / 6), rel=1e-4)


def test_the_step_by_step_graph_equals_the_batched_one(model, gradients):
    texts = ["red fox runs red fox", "dog old dog naps naps"]
    ids = np.array([[0, *model.vocab.encode(text), 0] for text in texts])
    batched = mg.cross_entropy(model.eval()(ids[:, :-1]), ids[:, 1:])
    model.train()  # the step-by-step graph has no dropout even so
    stepwise = (model.loss(texts[0]) + model.loss(texts[1])) / 2
    assert stepwise.item() == pytest.approx(batched.item(), rel=1e-5)
    assert stepwise.item() == pytest.approx(mm.evaluate(model, mm.Corpus(texts)).loss, rel=1e-5)
    np.testing.assert_allclose(gradients(model, stepwise), gradients(model, batched), atol=1e-5)


def test_the_loss_of_one_prediction(model):
    for history, target in [("red fox", "naps"), ("", "red"), ("old", "</s>")]:
        expected = -np.log(model.probability(target, history))
        assert model.loss(history, target).item() == pytest.approx(expected, rel=1e-4)


def test_an_unknown_word_is_named_and_has_a_probability(model):
    with pytest.warns(mm.Notice, match="'cat'"):
        assert np.isfinite(model.score("red cat runs").log_probability)


def test_among_gives_the_models_own_probabilities(model):
    everything = model.predict("red", top=None)
    assert model.predict("red", among=["naps", "dog"]) == [p for p in everything if p.token in ("naps", "dog")]
    with pytest.raises(mm.InputError, match="2 tokens"):
        model.probability("red fox")


def test_temperature_zero_is_greedy(model):
    words = ["red"]
    while len(words) < 6:
        best = next(p.token for p in model.predict(" ".join(words)) if p.token != "<unk>")
        if best == "</s>":
            break
        words.append(best)
    assert model.generate("red", temperature=0, max_tokens=5) == " ".join(words)
    assert model.generate("red", top=1, max_tokens=5) == " ".join(words)
    assert model.generate("red", temperature=1e-300, max_tokens=5) == " ".join(words)


def test_samples_follow_the_distribution(vocab, scramble):
    model, rng = scramble(mm.Logistic(vocab, context=1)), np.random.default_rng(0)
    counts = Counter(model.generate(temperature=2, max_tokens=1, seed=rng) or "</s>" for _ in range(2000))
    chances = {p.token: p.probability**0.5 for p in model.predict() if p.token != "<unk>"}
    assert counts.keys() == chances.keys()
    for token, chance in chances.items():
        assert counts[token] / 2000 == pytest.approx(chance / sum(chances.values()), abs=0.03)
    assert model.generate(seed=3) == model.generate(seed=3)


@pytest.mark.parametrize("bad", [{"temperature": -1}, {"temperature": np.nan}, {"top": 0}, {"seed": -1}])
def test_bad_sampling_options_are_refused(vocab, bad):
    with pytest.raises(mm.InputError, match=next(iter(bad))):
        mm.Logistic(vocab).generate(**bad)


def test_a_forward_of_the_wrong_shape_is_explained(vocab):
    class Flat(mm.LanguageModel):
        def forward(self, ids):
            return np.zeros((len(ids), len(self.vocab)))

    with pytest.raises(mm.InputError, match=r"Flat.forward must give logits\[B, T, V\]"):
        Flat(vocab).predict("red")


@pytest.mark.filterwarnings("ignore::minigrad_models.Notice")
@pytest.mark.parametrize("kind", [mm.FeedForward, mm.RNN, None])
def test_one_enormous_line_takes_ordinary_memory(kind, own_class, monkeypatch):
    monkeypatch.setattr("minigrad_models.common.model.BYTES_AT_ONCE", 2**21)  # the limits scaled down, like the line
    monkeypatch.setattr("minigrad_models.training.descent.LARGE_ARRAY", 2**21)
    monkeypatch.setattr(mm.LanguageModel, "max_length", 50)
    text = mm.Corpus([" ".join(f"w{i % 2000}" for i in range(4000))])
    vocab, sizes = mm.Vocabulary(text), {"embedding": 2, "hidden": 2}
    model = kind(vocab, **sizes) if kind else own_class(vocab)
    tracemalloc.start()
    history = mm.train(model, text, epochs=1, batch_size="full")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(history.valid) == 1
    assert peak < 4000 * 2000 * 4 / 2  # half of the line's logits alone


def test_each_token_of_a_long_line_is_scored_once(vocab, own_class):
    model = own_class(vocab)
    first, fox, red, _, end = np.log(model.score("red fox red fox").probabilities)
    result = mm.evaluate(model, mm.Corpus(["red fox " * 1000]))
    assert (result.tokens, result.loss) == (2001, pytest.approx(-(first + 1000 * fox + 999 * red + end) / 2001))


@pytest.mark.parametrize("kind", [mm.FeedForward, mm.RNN])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 0}, "hidden must be"),
        ({"embedding": 2.5}, "embedding must be"),
        ({"dropout": 1}, "dropout must be"),
        ({"activation": "swish"}, "tanh, sigmoid"),
        ({"tied": True, "embedding": 3, "hidden": 4}, "must be equal"),
        ({"hidden": 10**9}, "over the limit"),
    ],
)
def test_bad_settings_are_refused(vocab, kind, settings, message):
    with pytest.raises(mm.InputError, match=message):
        kind(vocab, **settings)


@pytest.mark.filterwarnings("ignore::minigrad_models.Notice")
def test_forward_is_never_given_more_than_max_length_steps(uneven, vocab, own_class):
    class Positional(own_class):
        max_length = 3

        def forward(self, ids):
            return super().forward(ids) + np.arange(3)[: ids.shape[1], None]  # fails on a fourth step

    model = Positional(vocab)
    assert mm.train(model, uneven, epochs=1).epochs == 1
    assert len(model.score("red fox runs red fox").probabilities) == 6
    assert model.generate("red fox runs red fox", seed=0).startswith("red fox runs red fox")


@pytest.mark.parametrize("kind", [mm.FeedForward, mm.RNN])
def test_a_model_that_carries_its_history_goes_on_across_lines(kind):
    text = mm.Corpus(["a b", "c", "d"] * 40)
    model = kind(mm.Vocabulary(text), embedding=6, hidden=12, carry=True)
    mm.train(model, text, epochs=10, lr=0.05, batch_size=8, bptt=8, held_out=0)
    assert model.generate("a", lines=4, temperature=0) == "a b\nc\nd\na b"
    assert model.generate("a b\r\nc\n", temperature=0) == "a b\nc\nd"
    assert model.generate("a", lines=2, max_tokens=1, temperature=0) == "a b\nc"
    assert [model.predict(history)[0].token for history in ("a b\n", "a b\nc\n")] == ["c", "d"]


@pytest.mark.filterwarnings("error")
def test_other_models_start_each_line_afresh(model):
    assert model.predict("old dog\nred") == model.predict("red")
    line = model.generate(temperature=0, max_tokens=3)
    assert model.generate("old dog\n", lines=2, temperature=0, max_tokens=3) == f"old dog\n{line}\n{line}"


@pytest.mark.parametrize("kind", [mm.Logistic, mm.FeedForward, mm.RNN])
@pytest.mark.parametrize("logit", [-200, -2000])
def test_the_shown_loss_is_the_trained_one_however_unlikely_the_word(vocab, gradients, kind, logit):
    model, text = kind(vocab), mm.Corpus(["red"])
    bias = model.b if kind is mm.Logistic else model.b_2
    bias.data[vocab.encode("red")] = logit
    L = model.loss("red")
    assert np.isfinite(gradients(model, L)).all()
    assert bias.grad[vocab.encode("red")] == pytest.approx(-1 / 2)
    assert L.item() == pytest.approx(mm.train(model, text, epochs=1, lr=0, batch_size="full").train[0], rel=1e-6)


def test_a_step_says_when_its_word_is_unknown(vocab, named_nodes):
    with pytest.warns(mm.Notice):
        L = mm.RNN(vocab, embedding=2, hidden=2).loss("zebra")
    assert named_nodes(L)["h₂"].group.label == "step 2: zebra → <unk>"


def test_a_users_variables_name_the_graph(vocab, own_class, named_nodes):
    class Mine(own_class):
        def forward(self, ids):
            c = self.embed(ids)
            hidden = mg.tanh(c)
            return self.output(hidden)

    nodes = named_nodes(Mine(vocab).loss("red fox"))
    assert {"c", "hidden", "s", "L"} <= set(nodes)
    assert nodes["embed.weight"].labels[0][:3] == ["<s>", "<unk>", "red"]


def test_frozen_weights_stay_as_they_are_and_are_saved(build, small, vocab, tmp_path):
    model = build(vocab)
    frozen = model.parameters()[0]
    frozen.requires_grad, frozen.data = False, np.random.default_rng(0).normal(size=frozen.shape)
    before = frozen.data.copy()
    mm.train(model, small, epochs=2, samples=3 if model.word_tables else 0, out=tmp_path / "m")
    assert np.array_equal(frozen.data, before)
    assert mm.load(tmp_path / "m", model_class=type(model)).score("red fox") == model.score("red fox")


def test_the_batches_shortcuts_equal_the_plain_way(model, uneven, gradients, no_shortcuts):
    stream = model.eval().stream(uneven)

    def losses():
        batches = model.make_batches(stream, Plan(64, 0, np.random.default_rng(0)))
        return sum(mg.cross_entropy(batch.scores(batch.ids), stream.targets[batch.positions]) for batch in batches)

    with no_shortcuts():
        plain = losses()
        expected = gradients(model, plain)
    assert losses().item() == pytest.approx(plain.item(), rel=1e-5)
    np.testing.assert_allclose(gradients(model, losses()), expected, atol=1e-5)


def test_loss_gives_forward_at_most_max_length_steps(vocab):
    class Placed(mm.LanguageModel):
        max_length = 3

        def __init__(self, vocab):
            super().__init__(vocab)
            self.C, self.P = mg.nn.Embedding(len(vocab), len(vocab), seed=0), mg.nn.Embedding(3, len(vocab), seed=1)

        def forward(self, ids):
            return self.C(ids) + self.P(np.arange(ids.shape[1]))

    model, text = Placed(vocab), "old dog runs red fox naps red"
    assert model.loss(text).item() == pytest.approx(model.score(text).loss)
    assert model.loss(text, "fox").item() == pytest.approx(-np.log(model.probability("fox", text)))
