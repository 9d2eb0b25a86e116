import json

import pytest

import minigrad_models as mm
from minigrad_models.errors import InputError, Notice
from minigrad_models.text import BOUNDARY, UNKNOWN, Corpus, Labelled, Vocabulary, limits, read

SMALL = ["red fox runs", "red fox naps", "old dog runs"]


def test_a_corpus_drops_empty_texts_and_labelled_texts_keep_theirs():
    assert Corpus(["a b", " ", "c"]).sequences == [["a", "b"], ["c"]]
    assert Labelled(["a", " "], [1, 0]).sequences == [["a"], []]


@pytest.mark.parametrize("texts", ["one string", [], [" "], [["already", "split"]]])
def test_what_is_not_a_list_of_texts_is_refused(texts):
    with pytest.raises(InputError):
        Corpus(texts)


def test_a_split_is_seeded_loses_nothing_and_keeps_labels_with_their_texts():
    whole = Labelled([f"w{n}" for n in range(20)], range(20))
    rest, held_out = whole.split(0.25, seed=1)
    assert (len(whole), len(rest), len(held_out)) == (20, 15, 5)
    assert sorted(rest.texts + held_out.texts) == sorted(whole.texts)
    assert held_out.sequences == [[f"w{label}"] for label in held_out.labels]
    assert held_out.texts == whole.split(0.25, seed=1)[1].texts != whole.split(0.25, seed=2)[1].texts


def test_the_fingerprint_follows_tokens_breaks_and_labels():
    corpora = [
        Corpus(["a b"]),
        Corpus(["a", "b"]),
        Corpus(["ab"]),
        Labelled(["ab"], "x"),
        Labelled(["ab"], "y"),
    ]
    assert len({corpus.fingerprint() for corpus in corpora}) == 5
    assert Corpus([" a  b"]).fingerprint() == corpora[0].fingerprint()


def test_the_vocabulary_runs_by_count_then_by_first_sight():
    vocab = Vocabulary(Corpus(SMALL))
    assert vocab.tokens == ["</s>", "<unk>", "red", "fox", "runs", "naps", "old", "dog"]
    assert vocab.counts.tolist() == [3, 0, 2, 2, 2, 1, 1, 1]
    assert vocab.decode(vocab.encode("red cat")) == ["red", "<unk>"]


def test_a_capped_vocabulary_counts_the_rest_as_unknown():
    vocab = Vocabulary(Corpus(SMALL), size=4)
    assert vocab.counts.tolist() == [3, 5, 2, 2]
    assert "fox" in vocab
    assert "runs" not in vocab


@pytest.mark.parametrize("kind", ["words", "spaces"])
def test_markers_inside_a_line_are_text_but_a_written_unk_is_the_unknown_word(kind):
    vocab = Vocabulary(Corpus(["a <s> b </s> <unk>"], kind))
    assert not {BOUNDARY, UNKNOWN} & set(vocab.encode("b <s> </s> a").tolist())
    assert vocab.encode("<unk>").tolist() == [UNKNOWN]
    assert vocab.counts[UNKNOWN] == 1


def test_a_vocabulary_survives_json():
    vocab = Vocabulary(Corpus(["</s> B a"], "spaces", lowercase=True))
    again = Vocabulary.from_dict(json.loads(json.dumps(vocab.to_dict())))
    assert again.encode("A </s> b").tolist() == [4, 2, 3]


@pytest.mark.parametrize("damage", [{"tokens": ["a"]}, {"counts": [1]}, {"tokenizer": {"x": 1}}, {"tokens": 3}])
def test_a_damaged_vocabulary_is_refused(damage):
    with pytest.raises(InputError, match="damaged"):
        Vocabulary.from_dict(Vocabulary(Corpus(SMALL)).to_dict() | damage)


def test_the_vocabulary_limit_points_to_the_cap(monkeypatch):
    monkeypatch.setattr(limits, "VOCABULARY_TOKENS", 5)
    with pytest.raises(InputError, match="--vocab-size"):
        Vocabulary(Corpus(SMALL))
    assert len(Vocabulary(Corpus(SMALL), size=5)) == 5


def test_colour_codes_from_a_terminal_are_no_tokens(tmp_path):
    (tmp_path / "saved.txt").write_text("\x1b[1;32mred\x1b[0m fox\n")
    assert read(tmp_path / "saved.txt").sequences == [["red", "fox"]]


@pytest.mark.parametrize("kind", ["words", "spaces", "chars"])
@pytest.mark.parametrize("form", ["<s> {} </s>\n", "<S><S>{}</S>\n", "{} </s>\n", "<s> {} </s> "])
@pytest.mark.parametrize("by", ["line", "sentence"])
def test_a_text_with_written_markers_reads_as_without_them(file_with, kind, form, by):
    lines = ["We like tea .", "Tea we like", "We drink ."]
    with pytest.warns(Notice, match="written out"):
        assert read(file_with("".join(map(form.format, lines))), kind, by=by).sequences == Corpus(lines, kind).sequences


@pytest.mark.filterwarnings("ignore:.*written out")
def test_written_markers_are_not_counted_twice():
    text = Corpus(["<s> we like tea </s>", "<s> tea we like </s>", "<s> we drink </s>"])
    mm.train(bigram := mm.NGram(Vocabulary(text), 1, "none"), text)
    assert mm.evaluate(bigram, text).tokens == 11
    assert dict(bigram.predict("<s>"))["we"] == pytest.approx(2 / 3)
    assert bigram.score("<s> we drink </s>") == bigram.score("we drink")
