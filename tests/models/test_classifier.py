import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models.common.model import Plan

pytestmark = pytest.mark.filterwarnings("ignore::minigrad_models.Notice")
pools = pytest.mark.parametrize("pool", ["mean", "max", "pad", "rnn"])


@pytest.fixture
def ready(reviews, scramble):
    def build(pool, **settings):
        vocab, settings = mm.Vocabulary(reviews), {"length": 4, "embedding": 3, "hidden": 5} | settings
        return scramble(mm.Classifier(vocab, ["good", "bad", "fair"], pool=pool, **settings))

    return build


@pytest.mark.parametrize(
    ("pool", "pooled"),
    [("mean", lambda E: E.mean(0)), ("max", lambda E: E.max(0)), ("pad", lambda E: np.append(E, np.zeros(6)))],
)
def test_it_is_the_lectures_equations(ready, pool, pooled):
    model = ready(pool)
    w = model.state_dict()
    h = np.tanh(w["W"] @ pooled(w["C"][model.vocab.encode("a film")]) + w["b_1"])
    assert model.probability("bad", "a film") == pytest.approx(mg.softmax(w["V"] @ h + w["b_2"])[1], rel=1e-5)


@pytest.mark.parametrize(("pool", "hidden"), [("mean", 5), ("mean", 0), ("max", 5), ("pad", 5), ("rnn", 5)])
def test_the_step_by_step_graph_equals_the_batched_one(ready, gradients, pool, hidden):
    model = ready(pool, hidden=hidden)
    text = mm.Labelled(["so so", "", "what a truly so film +", "book"], ["fair", "bad", "good", "bad"])
    stepwise = sum(map(model.loss, text.texts, text.labels)) / 4
    stream = model.eval().stream(text)
    [batch] = model.make_batches(stream, Plan(4, rng=np.random.default_rng(0)))
    batched = mg.cross_entropy(batch.scores(batch.ids), stream.targets[batch.positions])
    assert stepwise.item() == pytest.approx(batched.item(), rel=1e-5)
    np.testing.assert_allclose(gradients(model, stepwise), gradients(model, batched), atol=1e-5)


@pools
def test_it_learns_three_classes_and_survives_a_file(reviews, pool, tmp_path):
    model = mm.Classifier(mm.Vocabulary(reviews), pool=pool, embedding=8, hidden=8)
    mm.train(model, reviews, epochs=30, lr=0.05, batch_size=9)
    result = mm.evaluate(model, reviews)
    assert (result.accuracy, result.examples, result.majority) == (1, 9, 4 / 9)
    assert model.length == {"pad": 5, "rnn": 512}.get(pool)
    model.save(tmp_path / "m")
    assert mm.load(tmp_path / "m").predict("a film +") == model.predict("a film +")


@pools
@pytest.mark.parametrize("text", ["", "zebra quagga"])
def test_nothing_to_classify(ready, pool, text):
    with pytest.warns(mm.Notice, match="no known word"):
        assert sum(p.probability for p in ready(pool).predict(text)) == pytest.approx(1)


def test_a_label_never_seen_counts_as_wrong(ready, reviews):
    model = ready("mean")
    text = mm.Labelled(["a film", "a book"], [model.predict("a film")[0].label, "superb"])
    with pytest.warns(mm.Notice, match="'superb'"):
        assert mm.evaluate(model, text).accuracy == 0.5
    assert np.isfinite(mm.train(model, reviews, text, epochs=1).valid[0])


def test_one_enormous_review_does_not_set_the_padding():
    text = mm.Labelled(["fine " * 5000, "dull"], [1, 0])
    model = mm.Classifier(mm.Vocabulary(text), pool="pad", embedding=2, hidden=2)
    with pytest.warns(mm.Notice, match="first 512 tokens"):
        mm.train(model, text, epochs=1)
    assert model.W.shape == (2, 1024)


def test_mistakes_are_explained(reviews, small, ready):
    new = mm.Classifier(mm.Vocabulary(reviews))
    for mistake, message in [
        (lambda: new.predict("a film"), "Train this classifier first"),
        (lambda: mm.train(new, small), "texts with labels"),
        (lambda: mm.train(new, mm.Labelled(["a", "b"], [1, 1])), "two different labels"),
        (lambda: mm.train(ready("max"), mm.Labelled(["a", "b"], ["good", "great"])), "'great'"),
        (lambda: ready("max").loss("a film", "great"), "good, bad, fair"),
    ]:
        with pytest.raises(mm.InputError, match=message):
            mistake()
    assert mm.train(new, reviews, epochs=1).epochs == 1


def test_a_layer_that_training_made_is_saved_when_frozen(reviews, tmp_path):
    model = mm.Classifier(mm.Vocabulary(reviews), embedding=3, hidden=3)
    mm.train(model, reviews, epochs=1)
    model.V.requires_grad = False
    model.save(tmp_path / "m")
    assert mm.load(tmp_path / "m").predict("a film") == model.predict("a film")


@pools
def test_the_defaults_learn_a_text_of_four_lines(pool):
    films = mm.Labelled(["a fine film", "a dull film", "fine acting", "dull acting"], ["pos", "neg", "pos", "neg"])
    model = mm.Classifier(mm.Vocabulary(films), pool=pool)
    mm.train(model, films, progress=False)
    assert mm.evaluate(model, films).loss < 0.2
