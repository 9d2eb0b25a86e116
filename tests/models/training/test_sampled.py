from functools import partial

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models.common.model import Plan
from minigrad_models.training.sampled import chances, draw_words, sampled_loss

pytestmark = pytest.mark.filterwarnings("ignore:Lines of over")
SIZES = {"embedding": 4, "hidden": 4, "dropout": 0}


@pytest.fixture
def text():
    """Some 200 words whose counts fall as they do in real text."""
    rng = np.random.default_rng(0)
    words = np.exp(rng.uniform(0, 6, (80, 9))).astype(int)
    return mm.Corpus([" ".join(f"w{i}" for i in line[: rng.integers(3, 10)]) for line in words])


@pytest.fixture(params=["feedforward", "tied", "lstm", "transformer", "own"])
def build(request, own_class):
    class Own(own_class):
        word_tables = ("embed.weight", "output.weight", "output.bias")

        def forward(self, ids):
            return self.output(self.embed(ids))

    return {
        "feedforward": partial(mm.FeedForward, **SIZES),
        "tied": partial(mm.RNN, tied=True, carry=True, bias=False, **SIZES),
        "lstm": partial(mm.RNN, cell="lstm", **SIZES),
        "transformer": partial(mm.Transformer, embedding=4, layers=1, heads=1, dropout=0),
        "own": Own,
    }[request.param]


@pytest.mark.parametrize("samples", [1, 20, 90, 100])
def test_the_chances_add_up_and_follow_the_counts(samples):
    counts = np.arange(100) ** 3
    q = chances(counts, samples)
    assert q.sum() == pytest.approx(samples) and q.min() > 0 and q.max() <= 1
    ratios = (q / (counts + 1) ** 0.6)[q < 1]
    np.testing.assert_allclose(ratios, ratios[:1].repeat(len(ratios)))


def test_the_sampled_gradient_approaches_the_full_one(build, text, scramble, gradients):
    model, rng = scramble(build(mm.Vocabulary(text))), np.random.default_rng(0)
    stream = model.stream(text)

    def gradient(samples):
        batch = next(model.make_batches(stream, Plan(2, 3, np.random.default_rng(0))))
        targets = stream.targets[batch.positions]
        if not samples:
            return gradients(model, mg.cross_entropy(batch.scores(batch.ids), targets, reduction="sum"))
        words, q = draw_words(chances(model.vocab.counts, samples), [batch.ids, targets], rng)
        tables = {table: table[words] for table in model.find_word_tables()}
        return gradients(model, sampled_loss(model, tables, words, q, batch, targets))

    full, V = gradient(0), len(model.vocab)
    draws = [np.array([gradient(samples) - full for _ in range(40)]) for samples in (V // 20, V // 4, 3 * V // 4)]
    errors = [np.linalg.norm(draw, axis=1).mean() / np.linalg.norm(full) for draw in draws]
    assert errors[0] > 1.5 * errors[1] > 3 * errors[2]
    assert np.linalg.norm(draws[1].mean(axis=0)) / np.linalg.norm(full) < errors[1] / 3  # noise, rather than bias
    np.testing.assert_allclose(gradient(V), full, atol=1e-5)


@pytest.mark.parametrize("memory", [2**26, 2**14], ids=["one pass", "several passes an update"])
def test_adamw_on_the_touched_rows_equals_plain_adamw(build, text, monkeypatch, no_shortcuts, memory):
    monkeypatch.setattr("minigrad_models.common.model.BYTES_AT_ONCE", memory)
    quick, plain = (build(mm.Vocabulary(text)) for _ in range(2))
    options = {"samples": 10, "epochs": 2, "batch_size": 8, "bptt": 4, "lr": 0.02, "weight_decay": 0.5, "clip": 0.5}
    mm.train(quick, text, **options)
    with no_shortcuts():
        mm.train(plain, text, **options)
    for name, values in plain.state_dict().items():
        np.testing.assert_allclose(quick.state_dict()[name], values, atol=2e-5)
    for name, values in plain.checkpoint.optimizer.items():
        np.testing.assert_allclose(quick.checkpoint.optimizer[name], values, atol=1e-3 * abs(values).max())


@pytest.mark.parametrize(("optimizer", "lr"), [("adamw", 0.02), ("sgd", 1)])
def test_sampled_training_does_about_as_well_and_its_loss_is_labelled(text, optimizer, lr, capsys):
    losses = []
    for samples in (0, 40):
        model = mm.FeedForward(mm.Vocabulary(text), bias=False, **SIZES)
        options = {"epochs": 5, "batch_size": 16, "lr": lr, "held_out": 0, "optimizer": optimizer}
        history = mm.train(model, text, samples=samples, progress=True, **options)
        losses.append(mm.evaluate(model, text).loss)
        assert history.train[-1] == pytest.approx(losses[-1], abs=0.05)
        assert ("estimated loss" in capsys.readouterr().err) == bool(samples)
        assert ("estimate" in history.plot().axes[0].lines[0].get_label()) == bool(samples)
    full, sampled = np.log(len(model.vocab)) - np.array(losses)  # how much better each is than a uniform guess
    assert sampled > 0.85 * full > 0.3


@pytest.mark.parametrize(("samples", "size", "in_runs"), [(10, 256, True), (10, 255, False), (0, 256, False)])
@pytest.mark.parametrize("extra", range(4))
def test_large_sampled_batches_keep_neighbouring_windows_together(text, monkeypatch, samples, size, in_runs, extra):
    model, seen = mm.FeedForward(mm.Vocabulary(text), **SIZES), []
    text, make_batches = mm.Corpus(["w1 w2 w3"] * 200 + ["w1 " * (1 + extra)]), mm.FeedForward.make_batches

    def watched(self, stream, plan):
        batches = list(make_batches(self, stream, plan))
        seen.extend(batch.positions for batch in batches if plan.rng)
        return iter(batches)

    monkeypatch.setattr(mm.FeedForward, "make_batches", watched)
    mm.train(model, text, epochs=1, samples=samples, batch_size=size, held_out=0, rare=0)
    order = np.concatenate(seen)
    assert sorted(order) == list(range(802 + extra))  # each prediction once, however the last run is cut
    if in_runs:
        assert np.mean(np.diff(order) == 1) == pytest.approx(3 / 4, abs=0.02)
    else:  # the order in which older checkpoints were trained
        np.testing.assert_array_equal(order, np.random.default_rng([0, 1]).permutation(len(order)))


def test_a_resumed_sampled_run_equals_an_unbroken_one(text, tmp_path):
    unbroken, model = (mm.RNN(mm.Vocabulary(text), **SIZES) for _ in range(2))
    options = {"samples": 10, "schedule": "constant", "patience": 0}
    mm.train(unbroken, text, epochs=2, **options)
    mm.train(model, text, epochs=1, out=tmp_path / "m", **options)
    assert mm.train(mm.load(tmp_path / "m"), text, epochs=2, resume=True).valid == unbroken.history.valid


def test_large_vocabularies_are_sampled_unasked_but_older_checkpoints_resume_as_they_were(text, monkeypatch):
    model = mm.FeedForward(mm.Vocabulary(text), **SIZES)
    assert mm.train(model, text, epochs=1).options["samples"] == 0
    del model.checkpoint.history.options["samples"]  # as in a file from before there was a sampled softmax
    monkeypatch.setattr("minigrad_models.training.options.LARGE_VOCABULARY", 100)
    assert mm.train(model, text, epochs=2, resume=True).options["samples"] == 0
    assert mm.train(model, text, epochs=1).options["samples"] == 800
    assert mm.train(mm.Logistic(model.vocab), text, epochs=1).options["samples"] == 0


def test_a_model_without_word_tables_refuses_samples(small, vocab, own_class):
    for model in (mm.Logistic(vocab), own_class(vocab)):
        with pytest.raises(mm.InputError, match="cannot train with samples"):
            mm.train(model, small, samples=5)
