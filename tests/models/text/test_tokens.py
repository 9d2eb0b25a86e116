import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minigrad_models.errors import InputError
from minigrad_models.text import Tokenizer


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Winter is cold, isn't it?", "Winter is cold , isn't it ?"),
        ("isn’t ‘well-known’--really", "isn't ‘ well-known ’ - - really"),
        ("3.14, 1,000 and 10:30.", "3.14 , 1,000 and 10:30 ."),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया ।"),
        ("cafe\u0301 nai\u0308ve q\u0323\u0307x", "café naïve q\u0323\u0307x"),
        ("hi👨\u200d👩\u200d👧👍🏽🇫🇷", "hi 👨\u200d👩\u200d👧 👍🏽 🇫🇷"),
        ("冬天很冷。abc是", "冬 天 很 冷 。 abc 是"),
        ("a\x85b\xa0c\x0bd", "a b c d"),
        ("\ufeffsoft\xadware", "software"),
        ("cut off \ud83d", "cut off"),
        ("the <unk>, a<unk>", "the <unk> , a <unk>"),
    ],
)
def test_words(text, tokens):
    assert Tokenizer().split(text) == tokens.split(" ")


def test_spaces_and_chars():
    assert Tokenizer("spaces", lowercase=True).split("N u.s. <UNK> n't") == ["n", "u.s.", "<unk>", "n't"]
    assert Tokenizer("chars").split("e\u0301 a") == ["é", " ", "a"]


@pytest.mark.parametrize("kind", ["words", "spaces", "chars"])
def test_joining_restores_ordinary_text(kind):
    text = "Well, it is (nearly) cold. Is it?"
    assert Tokenizer(kind).join(Tokenizer(kind).split(text)) == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text())
def test_splitting_words_loses_nothing_but_spaces(text):
    def kept(kind):
        return "".join("".join(Tokenizer(kind).split(text)).split()).replace("’", "'")

    assert kept("words") == kept("spaces")


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="words, spaces, chars"):
        Tokenizer("letters")
