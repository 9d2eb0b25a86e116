import numpy as np
import pytest

import minigrad_models as mm


def test_neighbours_are_ranked_by_cosine(vocab):
    model = mm.FeedForward(vocab, embedding=2, hidden=2)
    model.C = np.tile([-1.0, 0], (len(vocab), 1))
    model.C.data[vocab.encode("fox dog red <unk>")] = [[1, 0], [30, 40], [0, 0], [1, 0]]
    assert mm.neighbours(model, "fox", top=2) == [("dog", pytest.approx(0.6)), ("red", 0)]
    with pytest.raises(mm.InputError, match="'cat' is not in"):
        mm.neighbours(model, "cat")
    with pytest.raises(mm.InputError, match="no embeddings"):
        mm.neighbours(mm.Logistic(vocab), "fox")


def test_exported_vectors_come_back_with_the_space_token_too(tmp_path):
    vocab = mm.Vocabulary(mm.Corpus(["a b\u00a0c"], tokens="chars"))
    source, target = (mm.RNN(vocab, embedding=3, hidden=2, seed=seed) for seed in (0, 1))
    mm.export_vectors(source, tmp_path / "v.txt")
    assert mm.import_vectors(target, tmp_path / "v.txt") == 6
    np.testing.assert_allclose(target.C.data[1:], source.C.data[1:], rtol=1e-5)


def test_a_glove_file_sets_the_words_that_it_has(vocab, tmp_path):
    (tmp_path / "v.txt").write_text("fox 0.5 2.5\ncat 3.5 4.5\n")
    model = mm.FeedForward(vocab, embedding=2, hidden=2)
    expected = model.C.data.copy()
    expected[vocab.encode("fox")] = [0.5, 2.5]
    with pytest.warns(mm.Notice, match="1 of 6 words"):
        mm.import_vectors(model, tmp_path / "v.txt")
    np.testing.assert_array_equal(model.C.data, expected)
    with pytest.raises(mm.InputError, match="embedding size to 2"):
        mm.import_vectors(mm.FeedForward(vocab, embedding=3), tmp_path / "v.txt")
