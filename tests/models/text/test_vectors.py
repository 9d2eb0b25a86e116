import numpy as np
import pytest

from minigrad_models.errors import InputError, Notice
from minigrad_models.text import read_vectors, write_vectors

pytestmark = pytest.mark.filterwarnings("error")

GLOVE = "the 0.5 -1\nहु 2e-1 3\n. . . 1 2\n7 4 5\n"
VECTORS = {"the": [0.5, -1], "हु": [np.float32(0.2), 3], ". . .": [1, 2], "7": [4, 5]}


def as_lists(vectors):
    return {token: vector.tolist() for token, vector in vectors.items()}


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "4 2\n" + GLOVE,
        GLOVE.replace("\n", " \r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        GLOVE + "the 9 9",
        ("4 2\n" + GLOVE).encode("utf-8-sig"),
        GLOVE.encode("utf-16"),
    ],
)
def test_every_form_gives_the_same_vectors(file_with, content):
    assert as_lists(read_vectors(file_with(content))) == VECTORS


def test_only_the_wanted_tokens_are_kept(file_with):
    assert as_lists(read_vectors(file_with(GLOVE), only={"7", "absent"})) == {"7": [4, 5]}


@pytest.mark.parametrize("width", [1, 3])
def test_an_export_round_trips_exactly_whatever_its_tokens(tmp_path, width):
    tokens = [" ", "\t", "\n", "\x85", "\xa0", "\x0b", "a b", "<U+0020>", "</s>", "1", "é", "\ufffd"]
    matrix = np.random.default_rng(0).normal(size=(len(tokens), width)).astype(np.float32)
    write_vectors(tmp_path / "v.txt", tokens, matrix)
    assert as_lists(read_vectors(tmp_path / "v.txt")) == dict(zip(tokens, matrix.tolist()))
    rows = (tmp_path / "v.txt").read_text(encoding="utf-8").splitlines()
    assert [len(row.split()) for row in rows] == [2] + [width + 1] * len(tokens)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,1,2\n", "separated by spaces"),
        ("a 1 2\nb 1\n", "line 2: expected a token and 2 numbers, but found 1"),
        ("a 1 2\nb 1 2 3\n", "line 2: expected a token and 2 numbers, but found 3"),
        ("a 1 2\nb 0,5 2\n", "line 2.*0,5"),
        ("a 1 nan\n", "NaN"),
        ("a 1 1e99\n", "too large"),
        (b"word \0\0\x80?\0\0\0@", "damaged"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", r"fastText model.*\.vec"),
        ("1 99999999\na 1 2\n", "over the limit"),
        ("99999999999 300\na 1 2\n", "over the limit"),
    ],
)
def test_a_bad_file_names_its_cause(file_with, content, message):
    with pytest.raises(InputError, match=message):
        read_vectors(file_with(content))


def test_a_file_cut_short_gets_a_notice(file_with):
    with pytest.warns(Notice, match="announces 9 vectors but holds 4"):
        read_vectors(file_with("9 2\n" + GLOVE))


@pytest.mark.parametrize("line_end", [b"", b"\n"])
@pytest.mark.parametrize("width", [1, 2, 50])
def test_word2vecs_binary_format(file_with, line_end, width):
    for seed in range(20):
        vectors = dict(zip(["the", "हु", "7"], np.random.default_rng(seed).normal(size=(3, width)).astype("<f4")))
        rows = [token.encode() + b" " + vector.tobytes() + line_end for token, vector in vectors.items()]
        assert as_lists(read_vectors(file_with(b"3 %d\n" % width + b"".join(rows)))) == as_lists(vectors)
    with pytest.warns(Notice, match="announces 3 vectors but holds 2"):
        read_vectors(file_with(b"3 %d\n" % width + b"".join(rows)[:-3]))


@pytest.mark.parametrize("blank", ["", "\t", " "])
@pytest.mark.parametrize("form", ["5 2\n{row}{glove}", "5 2\n{glove}{row}", "{row}{glove}"])
def test_a_row_with_a_blank_token_is_skipped(file_with, blank, form):
    with pytest.warns(Notice, match="1 such row"):
        assert as_lists(read_vectors(file_with(form.format(row=f"{blank} 8 9\n", glove=GLOVE)))) == VECTORS


def test_windows_1252_is_read_with_a_notice(file_with):
    with pytest.warns(Notice, match="cp1252.*café"):
        assert as_lists(read_vectors(file_with("café 1 2\n".encode("cp1252")))) == {"café": [1, 2]}


def test_one_bad_byte_does_not_garble_the_other_tokens(file_with):
    path = file_with("café 1 2\nnaïve 3 4\n".encode() + b"caf\xc3 5 6\n")
    with pytest.raises(InputError, match="damaged"):
        read_vectors(path)
    with pytest.warns(Notice, match="line 3: the token is blank or unreadable"):
        assert list(read_vectors(path, encoding="utf-8")) == ["café", "naïve"]


def test_only_a_word2vec_file_is_replaced(file_with):
    path = file_with(GLOVE)
    with pytest.raises(InputError, match="will not be replaced"):
        write_vectors(path, ["a"], [[1]])
    assert path.read_text("utf-8") == GLOVE
    write_vectors(file_with("4 2\n" + GLOVE), ["a"], [[1]])
    assert path.read_text() == "1 1\na 1.0\n"
