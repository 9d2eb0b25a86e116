import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest

import minigrad_models as mm
from minigrad_models.cli.train import OPTIONS, SETTINGS, train
from minigrad_models.common.model_file import KINDS
from minigrad_models.training.epochs import Training


def test_every_setting_and_option_of_the_library_has_a_flag():
    settings = {name for cls in KINDS.values() for name in inspect.signature(cls.__init__).parameters}
    options = set(inspect.signature(mm.train).parameters)
    assert settings - set(SETTINGS) == {"self", "vocab", "seed", "features", "labels"}
    assert options - set(OPTIONS) == {"model", "text", "valid", "seed", "out", "resume", "overwrite", "progress"}
    assert {*SETTINGS, *OPTIONS} <= set(inspect.signature(train).parameters)


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("ngram small.txt --context 0 --smoothing add-k --k 0.5", {"context": 0, "k": 0.5}),
        ("logistic small.txt --epochs 1 --suffixes=-s,ox --no-bias", {"suffixes": ["s", "ox"], "bias": False}),
        ("feedforward small.txt --epochs 1 --tied --dropout 0", {"tied": True, "dropout": 0}),
        ("rnn small.txt --epochs 1 --cell gru --carry --bptt 2 --hidden 5", {"cell": "gru", "carry": True}),
        ("transformer small.txt --epochs 1 --embedding 4 --layers 1 --heads 2 --context 3", {"layers": 1, "heads": 2}),
        ("classifier films.csv --epochs 1 --pool pad --length 2", {"pool": "pad", "length": 2}),
    ],
)
def test_flags_reach_the_saved_model(minigrad, command, settings):
    assert minigrad(f"train {command} --out m").out.startswith("Saved m")
    assert settings.items() <= mm.load("m").settings.items()


def test_the_command_trains_what_the_library_trains(minigrad):
    run = minigrad("train rnn small.txt --out m --epochs 2 --batch-size 2 --lr 0.1 --seed 3 --json")
    text = mm.read("small.txt")
    history = mm.train(mm.RNN(mm.Vocabulary(text), seed=3), text, epochs=2, batch_size=2, lr=0.1, seed=3)
    assert run.json["train"] == history.train
    assert "lr=0.1" in run.err
    assert "epoch 2/2" in run.err


def test_a_validation_file_is_reported_and_plotted(minigrad):
    run = minigrad("train feedforward small.txt --valid odd.txt --out m --epochs 2 --plot curve.svg --quiet")
    assert "12.50%" in run.out
    assert "epoch" not in run.err
    assert "<svg" in Path("curve.svg").read_text(encoding="utf-8")


def test_a_sampled_training_loss_is_called_so(minigrad):
    run = minigrad("train rnn small.txt --out m --epochs 1 --samples 3 --plot curve.svg --json")
    assert run.json["options"]["samples"] == 3
    assert "training (sampled estimate)" in Path("curve.svg").read_text(encoding="utf-8")


def test_start_vectors_set_the_width_and_the_rows(minigrad):
    minigrad("train feedforward small.txt --vectors vectors.txt --out m --epochs 1 --lr 1e-9")
    model = mm.load("m")
    np.testing.assert_allclose(model.C.data[model.vocab.encode("fox dog")], [[1, 2, 3], [1, 2, 4]], rtol=1e-5)


def test_ctrl_c_then_resume_equals_an_unbroken_run(minigrad, monkeypatch):
    command = "train rnn small.txt --tokens chars --hidden 8 --epochs 3 --json --out"
    unbroken = minigrad(command, "whole").json
    report = Training._progress

    def interrupt(run, epoch, *rest):
        if epoch == 2:
            raise KeyboardInterrupt
        return report(run, epoch, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Training, "_progress", interrupt)
        stopped = minigrad(command, "m")
    assert (stopped.status, stopped.out) == (130, "")
    assert "up to epoch 1. Add --resume" in stopped.err

    assert "hidden = 8" in minigrad("train rnn small.txt --out m --resume --hidden 9").err
    assert "has changed" in minigrad("train rnn odd.txt --out m --resume").err
    assert "kind rnn" in minigrad("train logistic small.txt --out m --resume").err
    shutil.copy("m", "copy")
    for forgetful in (command, "train ngram small.txt --out"):
        refused = minigrad(forgetful, "copy")
        assert refused.status == 2 and "unfinished run of 1 epoch(s). Carry on with --resume" in refused.err
        assert Path("copy").read_bytes() == Path("m").read_bytes()
    assert minigrad(command, "copy", "--overwrite").json["train"] == unbroken["train"]
    assert "unfinished" not in minigrad("train ngram small.txt --out whole").err
    assert minigrad("train rnn small.txt --out m --resume --json").json["train"] == unbroken["train"]


@pytest.mark.parametrize("command", ["ngram small.txt", "rnn small.txt --overwrite", "classifier films.csv"])
def test_a_file_that_is_no_model_is_never_replaced(minigrad, command):
    run = minigrad(f"train {command} --out one.txt")
    assert (run.status, Path("one.txt").read_text()) == (2, "red fox runs\n")
    assert "one.txt is not a model file" in run.err


def test_divergence_is_a_failed_run(minigrad):
    run = minigrad("train feedforward small.txt --out m --lr 1e6")
    assert run.status == 1
    assert "diverged" in run.err
    assert minigrad("eval m small.txt --json").json["perplexity"] < 10
    before = Path("m").read_bytes()
    assert "left as it was" in minigrad("train rnn small.txt --out m --lr 1e6").err
    assert Path("m").read_bytes() == before


def test_a_count_model_prints_its_settings(minigrad):
    assert "context=2, smoothing='kneser-ney'" in minigrad("train ngram small.txt --out m").err


def test_a_classifier_reports_its_accuracy_on_the_held_out_examples(minigrad):
    run = minigrad("train classifier films.csv --out m --held-out 0.25 --epochs 2 --json").json
    assert run["evaluation"]["examples"] == 3
    assert run["evaluation"]["loss"] == pytest.approx(min(run["valid"]))


def test_an_early_stop_is_told(minigrad):
    Path("reversed.txt").write_text("runs dog old\n")
    run = minigrad("train logistic small.txt --valid reversed.txt --out m --patience 1")
    assert "Stopped early: no better validation loss since epoch 1" in run.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mamba small.txt --out m", "ngram, logistic, feedforward, rnn, "),
        ("rnn small.txt --out m --heads 2", "it is for transformer"),
        ("classifier films.csv --out m --samples 2", "cannot train with samples"),
        ("rnn missing.txt --out m", "Cannot read missing.txt"),
        ("rnn small.txt --out nowhere/m", "no folder nowhere"),
        ("rnn small.txt --out ./small.txt", "would replace"),
        ("rnn small.txt --out m --plot curve.doc", "must end in"),
        ("rnn small.txt --out m --resume", "no model file"),
        ("rnn small.txt --out m --resume --overwrite", "Give either --resume"),
        ("transformer small.txt --out m --layers 1000000", "over the limit of 100."),
        ("transformer small.txt --out m --context 1000000", "over the limit of 10,000"),
        ("ngram small.txt --out m --context 1000000", "over the limit of 10,000"),
        ("logistic small.txt --out m --context 1000000", "over the limit of 10,000"),
        ("feedforward small.txt --out m --context 1000000", "over the limit of 10,000"),
        ("classifier films.csv --out m --pool pad --length 1000000", "over the limit of 100,000"),
        ("rnn small.txt --out m --hidden 1000000", "over the limit"),
        ("rnn small.txt --out m --context 3", "--context does not apply to rnn; it is for ngram, logistic, f"),
        ("rnn small.txt --out m --label-column 1", "--label-column does not apply"),
        ("rnn small.txt --out m --valid one.txt --held-out 0.1", "--held-out does not apply"),
        ("rnn small.txt --out m --batch-size some", "batch_size"),
        ("ngram small.txt --out m --epochs 3", "--epochs does not apply"),
        ("ngram small.txt --out m --no-bias", "--no-bias does not apply"),
        ("logistic small.txt --out m --vectors vectors.txt", "--vectors does not apply"),
        ("feedforward small.txt --out m --bptt 5", "--bptt does not apply"),
        ("classifier films.csv --out m --cell lstm", "--pool rnn"),
        ("classifier films.csv --out m --by sentence", "--by does not apply"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(minigrad, command, message):
    run = minigrad(f"train {command}")
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err
    assert not Path("m").exists()
