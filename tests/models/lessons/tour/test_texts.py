import pytest

import minigrad_models as mm
from minigrad_models.lessons.tour import texts


def test_the_language_reference_is_prose_without_repeats():
    text = texts.language_reference()
    assert 10_000 < texts.count_tokens(text) <= texts.MOST_TOKENS
    assert not {"=", "|", ">", '"'} & {token for line in text.sequences for token in line}
    assert len(set(map(tuple, text.sequences))) > 0.99 * len(text)


@pytest.mark.parametrize(
    "content, first",
    [
        ("Anna\nBo\nCleo\n", ["a", "n", "n", "a"]),
        ("It was\ncold. Then it\nwas hot.\n", ["it", "was", "cold", "."]),
        ("red fox runs\nold dog naps\n", ["red", "fox", "runs"]),
    ],
)
def test_a_list_prose_and_lines_are_told_apart(content, first, tmp_path):
    (tmp_path / "text.txt").write_text(content)
    assert texts.users_text(tmp_path / "text.txt", None, None, None, None).sequences[0] == first


def test_a_large_text_on_one_line_is_cut_with_a_notice(tmp_path):
    (tmp_path / "text.txt").write_text("red fox runs " * 20_000)
    with pytest.warns(mm.Notice, match="first 30,000 tokens"):
        text = texts.users_text(tmp_path / "text.txt", None, None, None, None)
    assert (len(text), texts.count_tokens(text)) == (300, 30_000)
