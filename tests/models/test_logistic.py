import tracemalloc

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm


def test_the_input_is_one_hots_then_features_of_the_raw_words():
    vocab = mm.Vocabulary(mm.Corpus(["winter is"]))
    model = mm.Logistic(vocab, context=2, features=[str.istitle], suffixes=["able"])
    assert model.W.shape == (4, 12)
    assert model.x("winter is").tolist() == [0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0]
    with pytest.warns(mm.Notice):
        x = model.x("Readable")
    assert [model.columns[i] for i in np.flatnonzero(x)] == ["-2: <s>", "-1: <unk>", "-1: istitle", "-1: -able"]


@pytest.mark.filterwarnings("ignore::minigrad_models.Notice")
def test_a_feature_helps_with_words_outside_the_vocabulary():
    text = mm.Corpus([f"{stem}{end}" for stem in "bcdfghjklm" for end in ("able thing", "ly runs")])
    vocab = mm.Vocabulary(text, size=4)
    plain, featured = mm.Logistic(vocab, context=1), mm.Logistic(vocab, context=1, suffixes=["able"])
    for model in (plain, featured):
        mm.train(model, text, epochs=15)
    assert plain.probability("thing", "zable") == pytest.approx(0.5, abs=0.1)
    assert featured.probability("thing", "zable") > 0.9


def test_a_sparse_step_equals_the_dense_one(small, vocab, scramble):
    sparse, dense = (scramble(mm.Logistic(vocab, suffixes=["s"])) for _ in range(2))
    mm.train(sparse, small, optimizer="sgd", lr=0.5, batch_size=12, epochs=1, clip=0)
    (sum(dense.loss(text) for text in small.texts) / 3).backward()
    mg.optim.SGD(dense.parameters(), 0.5).step()
    for name, values in dense.state_dict().items():
        np.testing.assert_allclose(sparse.state_dict()[name], values, atol=1e-6)


def test_adagrads_first_step_moves_only_the_used_columns_and_each_by_the_rate(small, vocab):
    model = mm.Logistic(vocab, context=1)
    mm.train(model, small, lr=0.25, batch_size=12, epochs=1)
    np.testing.assert_allclose(np.linalg.norm(model.W.data, axis=0), [0.25, 0, *[0.25] * 6], rtol=1e-5)


def test_a_trained_bigram_reaches_the_counts(small, vocab):
    model = mm.Logistic(vocab, context=1)
    mm.train(model, small, batch_size=12, epochs=100)
    assert model.probability("red") == pytest.approx(2 / 3, abs=0.02)
    assert model.probability("naps", "fox") == pytest.approx(1 / 2, abs=0.02)


def test_a_huge_matrix_is_refused_before_it_is_allocated():
    vocab = mm.Vocabulary(mm.Corpus([" ".join(f"w{i}" for i in range(30_000))]))
    with pytest.raises(mm.InputError, match="vocab-size"):
        mm.Logistic(vocab, context=5)


@pytest.mark.parametrize("settings", [{"features": ["able"]}, {"features": [len, len]}, {"suffixes": [""]}])
def test_bad_features_are_refused(vocab, settings):
    with pytest.raises(mm.InputError, match=r"feature|suffixes"):
        mm.Logistic(vocab, **settings)


def test_evaluating_and_reloading_never_copy_the_matrix():
    text = mm.Corpus([f"w{i}" for i in range(1000)])
    model = mm.Logistic(mm.Vocabulary(text))
    arrays = model.arrays() | {"W.T": np.ones(model.W.shape[::-1], np.float32)}
    tracemalloc.start()
    mm.evaluate(model, mm.Corpus(["w1 w2 w3"]))
    model.load_arrays(arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.W.data.nbytes / 4
    assert model.W.data.all()


def test_a_matrix_that_takes_gigabytes_comes_with_a_notice():
    with pytest.warns(mm.Notice, match=r"0.5 GB.*--vocab-size"):
        mm.Logistic(mm.Vocabulary(mm.Corpus([" ".join(f"w{i}" for i in range(8000))])))


def test_a_narrow_graph_has_the_same_loss_and_the_used_columns_gradient(vocab, scramble, named_nodes):
    model = scramble(mm.Logistic(vocab, suffixes=["s", "zz"]))
    whole, narrow = model.loss("red runs"), model.loss("red runs", narrow=True)
    whole.backward()
    narrow.backward()
    W = named_nodes(narrow)["W"]
    assert W.labels[1] == ["-2: <s>", "-2: red", "-1: <s>", "-1: red", "-1: runs", "-1: -s"]
    assert narrow.item() == pytest.approx(whole.item())
    np.testing.assert_allclose(W.grad, model.W.grad[:, list(map(model.columns.index, W.labels[1]))], rtol=1e-5)


def test_loading_and_a_narrow_gradient_take_no_second_matrix(tmp_path):
    model = mm.Logistic(mm.Vocabulary(mm.Corpus([f"w{i}" for i in range(1000)])))
    model.save(tmp_path / "m")
    loaded = mm.load(tmp_path / "m")
    assert not loaded.W.data.flags.owndata  # it is the array that was read
    tracemalloc.start()
    loaded.loss("w1 w2 w3", narrow=True).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.W.data.nbytes / 8
    loaded.load_arrays(model.arrays())
    assert not np.shares_memory(loaded.W.data, model.W.data)
