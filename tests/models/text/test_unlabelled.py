import pytest

from minigrad_models.errors import InputError, Notice
from minigrad_models.text import read

pytestmark = pytest.mark.filterwarnings("error")
TEXTS = ["a fine, warm film", "never again"]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", 'id,Text\n1,"a fine, warm film"\n2,never again\n', {}),
        ("a.csv", 'text\n"a fine, warm film"\nnever again\n', {}),
        ("a.csv", "review\na fine, warm film\nnever again\n", {}),
        ("a.tsv", "label\tsentence\npos\ta fine, warm film\nneg\tnever again\n", {}),
        ("a.jsonl", '{"text": "a fine, warm film"}\n{"text": "never again"}\n', {}),
        ("a.csv", "Nr;Satz\n1;a fine, warm film\n2;never again\n", {"text_column": "satz"}),
        ("a.csv", "Satz\na fine, warm film\nnever again\n", {"text_column": "satz"}),
        ("a.txt", "a fine, warm film\t1\nnever again\t0\n", {"text_column": 1}),
        ("a.txt", "1 ||| a fine, warm film\n0 ||| never again\n", {"text_column": 4}),
        ("a.txt", '{"text": "a fine, warm film"}\n{"text": "never again"}\n', {}),
        ("a.txt", '"label" "text"\n"1" "pos" "a fine, warm film"\n"2" "neg" "never again"\n', {}),
        ("a.tsv", '"text"\n"1"\t"a fine, warm film"\n"2"\t"never again"\n', {}),
        ("a.txt", "1 a fine, warm film\n0 never again\n", {"text_column": 2}),
    ],
)
def test_a_tables_texts_are_read_without_the_rest(tmp_path, name, content, options):
    (tmp_path / name).write_text(content)
    assert read(tmp_path / name, **options).texts == TEXTS


def test_a_table_that_names_no_text_is_read_whole_only_on_request(tmp_path):
    (tmp_path / "a.csv").write_text("a fine film,pos\nnever again,neg\n")
    with pytest.raises(InputError, match="--text-column all"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", text_column="all").texts == ["a fine film,pos", "never again,neg"]
    with pytest.raises(InputError, match=r"a.csv: no header has a column body"):
        read(tmp_path / "a.csv", text_column="body")


def test_a_plain_file_is_never_taken_for_a_table(tmp_path):
    (tmp_path / "a.txt").write_text("text\nnever, ever again\n")
    assert read(tmp_path / "a.txt").texts == ["text", "never, ever again"]


@pytest.mark.parametrize(
    "content",
    [
        "The soup was lovely.\t1\n",
        "1 ||| a fine film\n",
        "__label__pos a fine film\n",
        '{"body": "a fine film", "stars": 5}\n',
        "1 a fine film\n0 never again\n" * 3,
        "pos,a fine film\nneg,never again\n" * 3,
        "a fine film;pos\nnever again;neg\n" * 3,
    ],
)
def test_labels_are_never_read_as_text(file_with, content):
    with pytest.raises(InputError, match="--text-column"):
        read(file_with(content))


@pytest.mark.parametrize("content", ["\tIndented, yes.\n" * 3, "1 2 3 4\n" * 3, "1 In the start\n2 And then\n3 So\n"])
def test_plain_text_is_not_taken_for_labelled(file_with, content):
    assert len(read(file_with(content))) == 3


def test_prose_in_a_csv_file_is_no_ragged_table(file_with):
    with pytest.warns(Notice, match="every line"):
        assert len(read(file_with("one, two\nthree, four\nfive\n", "a.csv"))) == 3


def test_an_empty_column_is_refused_and_the_others_are_listed(file_with):
    with pytest.raises(InputError, match=r"column 2 .* is empty.* 4 \('a fine film'\)"):
        read(file_with("1 ||| a fine film\n"), text_column=2)


def test_a_nested_cell_is_no_text(file_with):
    with pytest.raises(InputError, match="'paragraphs' of example 1 is a list"):
        read(file_with('{"paragraphs": ["a b", "c d"]}', "a.json"))
    with pytest.raises(InputError, match="'text' of example 2 is a list or an object"):
        read(file_with('{"text": "a b"}\n{"text": ["c", "d"]}\n', "a.jsonl"))
    with pytest.raises(InputError, match="'paragraphs' of example 1 is a list"):
        read(file_with('{"title": "a", "paragraphs": ["b c", "d e"]}', "a.json"))
