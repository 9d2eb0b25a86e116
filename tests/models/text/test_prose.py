import gzip
import textwrap
import unicodedata

import pytest

from minigrad_models.errors import InputError, Notice
from minigrad_models.text import limits, read

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "the café is “open”\nnaïve fox\n"
TOKENS = [["the", "café", "is", "“", "open", "”"], ["naïve", "fox"]]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
        *(CLEAN.replace("\n", ending) for ending in ["\r\n", "\r", "\r\r\n", " \n\n\t\n"]),
        *(CLEAN.replace(" ", space) for space in ["\x85", "\xa0", "\x0b", "\u2028"]),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.strip(),
    ],
)
def test_a_file_saved_another_way_gives_the_same_tokens(file_with, content):
    assert read(file_with(content)).sequences == TOKENS


def test_windows_1252_is_read_with_a_notice_and_any_encoding_can_be_named(file_with):
    with pytest.warns(Notice, match="cp1252, with words such as “café"):
        assert read(file_with(CLEAN.encode("cp1252"))).sequences == TOKENS
    assert read(file_with("зима".encode("cp1251")), encoding="cp1251").sequences == [["зима"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Зима была холодной, и снег лежал до самой весны.", "cp1251"),
        ("冬はとても寒かったです。私たちは窓のそばでお茶を飲みました。", "cp932"),
        ("Ο χειμώνας ήταν κρύος και το χιόνι έμεινε ως την άνοιξη.", "cp1253"),
        ("冬天很冷，我们在窗边喝茶看书。", "gb18030"),
        ("겨울은 매우 추웠고 우리는 창가에서 차를 마셨다.", "cp949"),
    ],
)
def test_another_code_page_is_read_and_a_few_words_are_shown(file_with, text, encoding):
    with pytest.warns(Notice, match=f"{encoding}, with words such as “{text[:4]}"):
        assert read(file_with(text.encode(encoding))).texts == [text]
    assert read(file_with(text)).texts == [text]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "empty"),
        (gzip.compress(b"text", mtime=0), {}, "gzip"),  # no clock: every process must give a test the same id
        (b"PK\x03\x04...", {}, "zip archive"),
        (b"\x01\0\0\0\0\0\0\0", {}, "not a text file"),
        (CLEAN.encode() + b"\xe9", {}, "damaged.*--encoding"),
        (CLEAN.encode() + b"\xe9", {"encoding": "utf-8"}, "line 3: the byte 0xe9"),
        ("Zima była bardzo mroźna, a śnieg leżał aż do wiosny.\n".encode("cp1250"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
        ("red fox\n".encode("utf-16-be"), {}, "--encoding"),
        ("café naïve\n".encode() + b"\xe9", {"encoding": "utf-8"}, "line 2: the byte 0xe9"),
        (CLEAN, {"encoding": "klingon"}, "no text encoding"),
        (CLEAN, {"by": "page"}, "line, sentence, paragraph"),
        (CLEAN, {"limit": 0}, "at least 1"),
    ],
)
def test_what_cannot_be_read_names_its_cause(file_with, content, options, message):
    with pytest.raises(InputError, match=message):
        read(file_with(content), **options)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"missing\.txt: No such file"):
        read(tmp_path / "missing.txt")
    with pytest.raises(InputError, match="folder"):
        read(tmp_path)


@pytest.mark.parametrize(("limit", "unit"), [("FILE_BYTES", "bytes"), ("LINE_CHARACTERS", "characters")])
def test_size_limits(file_with, monkeypatch, limit, unit):
    monkeypatch.setattr(limits, limit, 10)
    assert len(read(file_with("0123456789"))) == 1
    with pytest.raises(InputError, match=f"11 {unit}, over the limit of 10"):
        read(file_with("0123456789a"))


SENTENCES = [
    "Dr. J. Fox paid 3.50 for it, e.g. Monday's bread.",
    "‘Is it cold?’ she asked.",
    "‘It is!’",
    "So am I.",
    "Then the long winter came over the hills and stayed",
]


def test_wrapped_prose_by_sentence_and_by_paragraph(file_with):
    paragraph = " ".join(SENTENCES)
    path = file_with(textwrap.fill(paragraph, 30) + "\n \n" + "no capitals here. none at all.\n")
    assert read(path, by="paragraph").texts == [paragraph, "no capitals here. none at all."]
    assert read(path, by="sentence").texts == [*SENTENCES, "no capitals here.", "none at all."]
    assert read(path, by="sentence", limit=2).texts == SENTENCES[:2]


def test_wrapped_prose_read_by_line_gets_a_notice_and_a_sentence_a_line_does_not(file_with):
    with pytest.warns(Notice, match="--by sentence"):
        read(file_with(textwrap.fill(" ".join(SENTENCES * 20), 70)))
    assert len(read(file_with("\n".join(SENTENCES * 20)))) == 100


def test_a_list_of_single_words_gets_a_hint(file_with):
    path = file_with("ada\nbob\n" * 10)
    with pytest.warns(Notice, match="--tokens chars"):
        read(path)
    assert read(path, "chars").sequences[0] == ["a", "d", "a"]


def test_a_gutenberg_book_is_read_without_its_frame(file_with):
    mark = "*** {} OF THE PROJECT GUTENBERG EBOOK X ***"
    path = file_with(f"Header\n{mark.format('START')}\nThe book.\n{mark.format('END')}\nLicence")
    with pytest.warns(Notice, match="Gutenberg"):
        assert read(path, by="sentence").texts == ["The book."]


@pytest.mark.parametrize("text", ["£5 – ok…\n", "x © !!! !!! x\n", "+AGE-\n", "coding: cp1252 é\n", "ÀÉÎÕÜ½¾\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_valid_unicode_is_never_taken_for_another_encoding(file_with, text, encoding, request):
    assert read(file_with(text.encode(encoding)), encoding=encoding).texts == [text.strip()]
    if text[0] in "£xÀ" and encoding != "utf-16":
        request.applymarker(pytest.mark.xfail(reason="charset-normalizer prefers a code page for UTF-8 full of signs"))
    assert read(file_with(text.encode(encoding))).texts == [text.strip()]


def test_a_tilde_is_the_home_folder(file_with, monkeypatch):
    home = str(file_with(CLEAN).parent)
    monkeypatch.setenv("HOME", home)
    monkeypatch.setenv("USERPROFILE", home)
    assert read("~/data.txt").sequences == TOKENS
