import itertools
import os
import re
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm


def same_weights(a, b):
    return all(np.array_equal(values, b.state_dict()[name]) for name, values in a.state_dict().items())


def tiny(vocab, kind=mm.FeedForward, **settings):
    return kind(vocab, embedding=4, hidden=6, **settings)


def interrupt_in(epoch):
    def progress(now):
        if now.epoch == epoch and not now.finished:
            raise KeyboardInterrupt

    return progress


def test_every_model_learns(build, small, vocab):
    model = build(vocab)
    dtypes = [p.dtype for p in model.parameters()]
    history = mm.train(model, small, epochs=40, lr=None if isinstance(model, mm.Logistic) else 0.1)
    assert history.train[-1] < history.train[0] / 2
    assert model.predict("red")[0].token == "fox"
    assert [p.dtype for p in model.parameters()] == dtypes


@pytest.mark.parametrize("kind", [mm.Logistic, mm.FeedForward, mm.RNN])
def test_a_tiny_file_trains_with_the_defaults(kind):
    text = mm.Corpus(["hi there"])
    model = kind(mm.Vocabulary(text))
    assert mm.train(model, text).valid == []
    assert model.generate(temperature=0) == "hi there"
    assert {p.dtype for p in model.parameters()} == {np.dtype(np.float32)}


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad", "rmsprop", "adam", "adamw", "rprop"])
@pytest.mark.parametrize("kind", [mm.FeedForward, mm.Logistic])
def test_every_optimiser_descends_at_its_default_rate(small, vocab, kind, optimizer):
    history = mm.train(kind(vocab), small, optimizer=optimizer, epochs=8)
    assert history.train[-1] < history.train[0] - 0.01


@pytest.mark.parametrize(("batch_size", "updates"), [(1, 12), (5, 3), (1000, 1), ("full", 1)])
def test_online_minibatch_and_full_batch(small, vocab, batch_size, updates):
    seen = []
    mm.train(tiny(vocab), small, epochs=1, batch_size=batch_size, progress=seen.append)
    assert [now.finished for now in seen] == [False] * updates + [True]
    assert (seen[-1].done, seen[-1].seconds_left) == (1, 0)


@pytest.mark.parametrize("kind", [mm.FeedForward, mm.RNN])
@pytest.mark.parametrize("memory", [1, 2**24])
@pytest.mark.parametrize(("schedule", "shares"), [("constant", [1, 1, 1]), ("cosine", [1, 0.75, 0.25])])
def test_full_batch_training_is_the_loop_that_one_would_write(
    small, vocab, monkeypatch, kind, memory, schedule, shares
):
    monkeypatch.setattr("minigrad_models.common.model.BYTES_AT_ONCE", memory)
    model, by_hand = tiny(vocab, kind), tiny(vocab, kind)
    options = {"momentum": 0.5, "weight_decay": 0.1}
    history = mm.train(model, small, epochs=3, lr=0.5, batch_size="full", schedule=schedule, clip=0.1, **options)
    optimizer = mg.optim.SGD(by_hand.parameters(), 0.5, **options)
    for share, reported in zip(shares, history.train):
        optimizer.zero_grad()
        L = sum(by_hand.loss(text) for text in small.texts) / 3
        assert reported == pytest.approx(L.item(), rel=1e-5)
        L.backward()
        assert mg.optim.clip_grad_norm(by_hand.parameters(), 0.1) > 0.1
        optimizer.lr = 0.5 * share
        optimizer.step()
    for name, values in by_hand.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[name], values, atol=1e-5)


def test_early_stopping_keeps_the_best_epoch(small, vocab):
    model, valid = tiny(vocab), mm.Corpus(["old fox naps", "red dog runs"])
    history = mm.train(model, small, valid, epochs=100, lr=0.03, patience=2)
    assert 1 < history.best_epoch == history.epochs - 2
    assert mm.evaluate(model, valid).loss == pytest.approx(min(history.valid))


def test_a_text_large_enough_is_validated_on_a_part_of_itself(uneven, vocab):
    assert len(mm.train(tiny(vocab), uneven, epochs=2).valid) == 2
    assert mm.train(tiny(vocab), uneven, epochs=2, held_out=0).valid == []


def test_the_unknown_word_is_learned_from_rare_words():
    text = mm.Corpus([f"the word{i} ends" for i in range(600)])
    for rare, expected in [(None, 0.5), (0, 0)]:
        model = tiny(mm.Vocabulary(text))
        mm.train(model, text, epochs=2, lr=0.05, batch_size=32, rare=rare, held_out=0)
        assert model.probability("<unk>", "the") == pytest.approx(expected, abs=0.1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("options", [{}, {"optimizer": "sgd", "clip": 0}, {"batch_size": "full", "epochs": 1}])
def test_divergence_stops_and_keeps_the_model(build, small, vocab, options):
    model = build(vocab)
    mm.train(model, small, epochs=2)
    before = mm.evaluate(model, small)
    with pytest.warns(mm.Notice, match=r"diverged.*learning rate \(1e\+06\)"):
        assert mm.train(model, small, lr=1e6, **options).diverged
    assert mm.evaluate(model, small) == before


def test_the_seed_decides_the_model_in_any_process(tmp_path):
    program = (
        "import sys, minigrad_models as mm; text = mm.Corpus(['red fox runs', 'old dog naps']);"
        "mm.train(mm.RNN(mm.Vocabulary(text), hidden=4, dropout=0.5), text, epochs=2, out=sys.argv[1])"
    )
    for name in "12":
        subprocess.run([sys.executable, "-c", program, tmp_path / name], env=os.environ | {"PYTHONHASHSEED": name})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_another_seed_gives_another_model(small, vocab):
    models = [tiny(vocab), tiny(vocab, seed=1), tiny(vocab)]
    for model, seed in zip(models, (0, 0, 1)):
        mm.train(model, small, epochs=1, seed=seed)
    assert not any(itertools.starmap(same_weights, itertools.combinations(models, 2)))


@pytest.mark.parametrize("source", ["memory", "loaded", "fresh"])
def test_a_resumed_run_equals_an_unbroken_one(build, small, vocab, own_class, tmp_path, source):
    out, valid = tmp_path / "m", mm.Corpus(["runs dog old"])  # soon gets worse, so the best is not the latest
    unbroken, model = build(vocab), build(vocab)
    options = {"epochs": 5, "batch_size": 2, "lr": 0.1, "patience": 0}
    history = mm.train(unbroken, small, valid, **options)
    with pytest.raises(KeyboardInterrupt):
        mm.train(model, small, valid, out=out, progress=interrupt_in(4), **options)
    assert model.history.train == history.train[:3]
    assert mm.evaluate(model, valid).loss == pytest.approx(min(history.valid[:3]))
    if source != "memory":
        model = mm.load(out, model_class=type(model)) if source == "loaded" else build(vocab)
    resumed = mm.train(model, small, valid, out=out, resume=True)
    assert (resumed.train, resumed.valid) == (history.train, history.valid)
    assert same_weights(model, unbroken)


def test_a_finished_run_can_be_extended(small, vocab):
    model = tiny(vocab)
    mm.train(model, small, epochs=2)
    with pytest.warns(mm.Notice, match="already done"):
        assert mm.train(model, small, resume=True).epochs == 2
    assert mm.train(model, small, resume=True, epochs=3).epochs == 3


def test_a_resume_that_does_not_fit_is_refused(small, vocab, tmp_path):
    out = tmp_path / "m"
    with pytest.raises(mm.InputError, match="no finished epoch"):
        mm.train(tiny(vocab), small, out=out, resume=True)
    mm.train(tiny(vocab), small, epochs=1, out=out)
    saved = out.read_bytes()
    for model, text, options, message in [
        (tiny(vocab), mm.Corpus(["red fox runs"]), {}, "text has changed"),
        (tiny(vocab), small, {"optimizer": "sgd"}, "began with 'adamw'"),
        (tiny(vocab, context=2), small, {}, "another model"),
    ]:
        with pytest.raises(mm.InputError, match=message):
            mm.train(model, text, epochs=2, out=out, resume=True, **options)
    assert out.read_bytes() == saved


@pytest.mark.parametrize("name", ["missing/m", "."])
def test_an_out_that_cannot_be_written_is_refused_before_training(small, vocab, tmp_path, name):
    with pytest.raises(mm.InputError, match="Cannot write"):
        mm.train(tiny(vocab), small, out=tmp_path / name, progress=pytest.fail)


@pytest.mark.parametrize(
    "bad",
    [
        {"epochs": 0},
        {"lr": -1},
        {"lr": np.nan},
        {"batch_size": "all"},
        {"optimizer": "lion"},
        {"schedule": "step"},
        {"held_out": 1},
        {"momentum": 0.9, "optimizer": "adam"},
    ],
)
def test_bad_options_are_refused(small, vocab, bad):
    with pytest.raises(mm.InputError, match=next(iter(bad))):
        mm.train(tiny(vocab), small, **bad)


def test_progress_shows_the_settings_and_losses_on_standard_error(small, vocab, capsys):
    history = mm.train(tiny(vocab), small, small, epochs=2, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    for shown in ("hidden=6", "optimizer='adamw'", "epoch 2/2", f"validation {history.valid[1]:.3f}", "left"):
        assert shown in err


def test_the_learning_curve_plots_the_history(small, vocab, tmp_path):
    history = mm.train(tiny(vocab), small, small, epochs=3)
    train, valid, _ = history.plot(tmp_path / "curve.svg").axes[0].lines
    assert (list(train.get_ydata()), list(valid.get_ydata())) == (history.train, history.valid)
    assert "<svg" in (tmp_path / "curve.svg").read_text()


def test_a_new_run_stopped_in_its_first_epoch_keeps_the_old_checkpoint(small, vocab):
    model = tiny(vocab)
    mm.train(model, small, epochs=2)
    with pytest.raises(KeyboardInterrupt):
        mm.train(model, small, progress=interrupt_in(1))
    assert mm.train(model, small, resume=True, epochs=3).epochs == 3


def test_a_model_whose_weights_are_plain_arrays_is_refused(small, vocab):
    class Constant(mm.LanguageModel):
        def forward(self, ids):
            return np.eye(len(self.vocab))[ids]

    with pytest.raises(mm.InputError, match="no parameters to train"):
        mm.train(Constant(vocab), small)


@pytest.mark.filterwarnings("error")
def test_a_notebook_gets_a_bar_unasked_and_a_pipe_gets_none(small, vocab, monkeypatch, capsys):
    mm.train(tiny(vocab), small, epochs=2)
    assert capsys.readouterr().err == ""
    mm.train(tiny(vocab), small, epochs=2, progress=True)
    assert "\r" not in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1)))
    mm.train(tiny(vocab), small, epochs=2, batch_size="full")
    assert re.search(r"\repoch 1/2 [█#]+\S? +loss", capsys.readouterr().out)


@pytest.mark.parametrize("kind", [mm.RNN, mm.NGram])
def test_a_file_that_is_no_model_is_never_replaced(kind, small, vocab, tmp_path):
    (path := tmp_path / "test.txt").write_text("red fox")
    for write in (partial(mm.train, kind(vocab), small, out=path), partial(kind(vocab).save, path)):
        with pytest.raises(mm.InputError, match="not a model file, so it will not be replaced"):
            write(overwrite=True)
    assert path.read_text() == "red fox"


def test_an_unfinished_run_is_replaced_only_on_request(small, vocab, tmp_path):
    path, stopped = tmp_path / "m", tiny(vocab)
    with pytest.raises(KeyboardInterrupt):
        mm.train(stopped, small, epochs=4, out=path, progress=interrupt_in(3))
    stopped.save(path)
    for write in (partial(mm.train, stopped, small, out=path), partial(tiny(vocab).save, path)):
        with pytest.raises(mm.InputError, match=r"unfinished run of 2 .*--resume.*--overwrite"):
            write()
    assert mm.train(tiny(vocab), small, epochs=1, out=path, overwrite=True).epochs == mm.load(path).history.epochs == 1


def test_eps_reaches_adam_and_no_other_optimiser(uneven, vocab):
    """With an ε far above every gradient, hardly any step is left."""
    for samples in (0, 3):
        model = mm.FeedForward(vocab)
        before = model.C.data.copy()
        mm.train(model, uneven, epochs=1, eps=1e6, weight_decay=0, samples=samples)
        np.testing.assert_allclose(model.C.data, before, atol=1e-6)
    for options in ({"eps": 0}, {"eps": 0.001, "optimizer": "sgd"}):
        with pytest.raises(mm.InputError, match="eps"):
            mm.train(model, uneven, **options)
