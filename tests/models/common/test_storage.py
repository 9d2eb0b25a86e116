import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import minigrad as mg
import minigrad_models as mm
from minigrad_models.text import limits

FILES = Path(__file__).parents[1] / "files"
VERSION_1 = ["ngram", "logistic", "feedforward", "elman", "gru", "lstm", "classifier-pad", "classifier-rnn", "own"]


@pytest.fixture
def path(tmp_path, vocab):
    mm.RNN(vocab, embedding=2, hidden=3).save(tmp_path / "m")
    return tmp_path / "m"


def rewrite(path, change):
    """Without a checksum, as the first release wrote its files."""
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["minigrad"])
    arrays = load_file(path)
    del header["checksum"]
    change(header, arrays)
    save_file(arrays, path, {"minigrad": json.dumps(header)})


def test_a_model_comes_back_as_it_was(model, own_class, tmp_path):
    model.save(tmp_path / "m")
    loaded = mm.load(tmp_path / "m", model_class=own_class if isinstance(model, own_class) else None)
    assert (type(loaded), loaded.settings, loaded.size) == (type(model), model.settings, model.size)
    assert loaded.score("old fox naps") == model.score("old fox naps")
    assert [file.name for file in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize("name", VERSION_1)
def test_files_of_version_1_still_open(name, own_class):
    """These files are never written again: they stand for the ones that users have."""
    model = mm.load(FILES / f"{name}-v1.safetensors", model_class=own_class if name == "own" else None)
    expected = json.loads((FILES / "expected.json").read_text())[name]["after red fox"]
    assert dict(model.predict("red fox")) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["logistic", "feedforward", "elman"])
def test_checkpoints_of_version_1_still_resume(small, name):
    """Each was cut off in its fourth epoch of five. The expected losses are those of an unbroken run."""
    history = mm.train(mm.load(FILES / f"{name}-v1.safetensors"), small, mm.Corpus(["runs dog old"]), resume=True)
    expected = json.loads((FILES / "expected.json").read_text())[name]["unbroken validation losses"]
    assert history.valid == pytest.approx(expected, rel=1e-3)


def test_a_users_class_is_named_and_given_again(vocab, own_class, tmp_path):
    own_class(vocab, 7).save(tmp_path / "m")
    with pytest.raises(mm.InputError, match=r"Bigram.*model_class="):
        mm.load(tmp_path / "m")
    assert mm.load(tmp_path / "m", model_class=own_class).embed.weight.shape == (len(vocab), 7)


def test_an_argument_that_no_file_can_hold_is_asked_for_rather_than_defaulted(vocab, tmp_path):
    class Mine(mm.LanguageModel):
        def __init__(self, vocab, seed, f=mg.tanh, shape=(1, 2)):
            super().__init__(vocab)
            self.f, self.fixed = f, np.random.default_rng(seed).normal(size=(len(vocab), len(vocab)))
            self.scale = mg.Tensor(2.0)

        def forward(self, ids):
            return self.scale * self.f(self.fixed[ids])

    model = Mine(vocab, np.int64(3), mg.relu, shape=(2, 1))
    model.save(tmp_path / "m")
    with pytest.raises(mm.InputError, match=r"model_class=..., f=...\)"):
        mm.load(tmp_path / "m", model_class=Mine)
    loaded = mm.load(tmp_path / "m", model_class=Mine, f=mg.relu)
    assert loaded.score("red fox") == model.score("red fox")
    assert loaded.settings == model.settings == {"seed": 3, "shape": [2, 1]}


def test_a_subclass_may_fix_its_parents_settings(vocab, tmp_path):
    class Narrow(mm.RNN):
        def __init__(self, vocab):
            super().__init__(vocab, hidden=2)

    Narrow(vocab).save(tmp_path / "m")
    assert mm.load(tmp_path / "m", model_class=Narrow).W_h.shape == (2, 2)


def test_features_are_named_and_given_again_in_any_order(vocab, scramble, tmp_path):
    features = {"short": lambda word: len(word) < 4, "r": lambda word: "r" in word}
    model = scramble(mm.Logistic(vocab, features=features))
    model.save(tmp_path / "m")
    with pytest.raises(mm.InputError, match=r"'short'.*features="):
        mm.load(tmp_path / "m")
    assert mm.load(tmp_path / "m", features=dict(reversed(features.items()))).score("fox") == model.score("fox")


def test_the_checkpoint_can_be_left_out(small, vocab, tmp_path):
    model = mm.FeedForward(vocab, embedding=2, hidden=2)
    mm.train(model, small, epochs=1)
    model.save(tmp_path / "m", checkpoint=False)
    assert set(load_file(tmp_path / "m")) == {"C", "W", "b_1", "V", "b_2"}


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(mm.InputError, match="truncated"):
        mm.load(path)


def test_foreign_and_missing_files(path):
    save_file({"weight": np.zeros(2)}, path)
    with pytest.raises(mm.InputError, match="another program"):
        mm.load(path)
    path.write_text("red fox runs\n")
    with pytest.raises(mm.InputError, match="not a minigrad model"):
        mm.load(path)
    with pytest.raises(mm.InputError, match="no model file"):
        mm.load(path.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(version=2), "newer minigrad"),
        (lambda header, arrays: header.update(kind="mamba"), "newer minigrad"),
        (lambda header, arrays: header.pop("vocabulary"), "damaged"),
        (lambda header, arrays: header["settings"].update(hidden=4), "damaged"),
        (lambda header, arrays: header["settings"].update(hidden=10**9), "over the limit"),
        (lambda header, arrays: arrays.pop("W_h"), "W_h"),
    ],
)
def test_newer_and_damaged_files(path, change, message):
    rewrite(path, change)
    with pytest.raises(mm.InputError, match=message):
        mm.load(path)


def test_a_failed_write_leaves_the_old_file(path, vocab, monkeypatch):
    def full_disk(arrays, partial, metadata):
        partial.write_bytes(b"half")
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("safetensors.numpy.save_file", full_disk)
    with pytest.raises(mm.InputError, match="No space"):
        mm.Logistic(vocab).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_no_flipped_bit_gives_another_model(small, tmp_path):
    model, path = mm.RNN(mm.Vocabulary(small), embedding=1, hidden=1), tmp_path / "m"
    mm.train(model, small, epochs=1, out=path)
    whole, expected = path.read_bytes(), mm.load(path)
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            loaded = mm.load(path)
        except mm.InputError:
            continue
        assert loaded.score("red fox") == expected.score("red fox")  # the flip hit the checksum's own name
        assert loaded.vocab.tokens == expected.vocab.tokens


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_file_without_a_checksum_is_refused_for_an_impossible_weight(path, value):
    rewrite(path, lambda header, arrays: arrays["W_h"].put(4, value))
    with pytest.raises(mm.InputError, match="W_h holds NaN or infinity"):
        mm.load(path)


def test_a_nan_that_was_saved_opens_with_a_notice(vocab, tmp_path):
    model = mm.RNN(vocab, embedding=2, hidden=1)
    model.W_h.data = np.full((1, 1), np.nan, np.float32)
    model.save(tmp_path / "m")
    with pytest.warns(mm.Notice, match="NaN in W_h"):
        mm.load(tmp_path / "m")


def test_a_vocabulary_too_large_for_the_header_is_refused_before_training(small, vocab, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "VOCABULARY_BYTES", 50)
    model = mm.RNN(vocab)
    with pytest.raises(mm.InputError, match="--vocab-size"):
        mm.train(model, small, out=tmp_path / "m")
    assert model.history.epochs == 0


def test_a_tilde_is_the_home_folder(small, vocab, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    mm.train(mm.Logistic(vocab), small, epochs=1, out="~/m").plot("~/curve.svg")
    assert mm.train(mm.Logistic(vocab), small, epochs=2, out="~/m", resume=True).epochs == 2
    assert {file.name for file in tmp_path.iterdir()} == {"m", "curve.svg"}


def test_frozen_weights_come_back_frozen_and_training_resumes(small, vocab, tmp_path):
    model = mm.RNN(vocab, embedding=2, hidden=3, seed=5)
    model.C.requires_grad = False
    mm.train(model, small, epochs=1, out=tmp_path / "m")
    loaded = mm.load(tmp_path / "m")
    assert loaded.score("red fox") == model.score("red fox")
    assert mm.train(loaded, small, epochs=2, resume=True).epochs == 2
    np.testing.assert_array_equal(loaded.C.data, model.C.data)
