import csv
import io
import json
import warnings
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from minigrad_models.errors import InputError, Notice
from minigrad_models.text import read, read_labelled

pytestmark = pytest.mark.filterwarnings("error")

EXAMPLES = [
    ("a fine, warm film", "pos"),
    ('dull; the "twist" is old', "neg"),
    ("what a café scene!", "pos"),
    ("slow, long, and flat", "neg"),
    ("I loved it", "pos"),
    ("never again", "neg"),
]


def table(rows, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **options).writerows(rows)
    return out.getvalue()


def lines(form, examples=EXAMPLES):
    return "".join(form.format(text=text, label=label) + "\n" for text, label in examples)


def pairs(labelled):
    return list(zip(labelled.texts, labelled.labels))


@pytest.mark.parametrize("separator", [",", "\t", ";", "|"])
@pytest.mark.parametrize("header", [[], [("text", "label")], [(" Review", "SENTIMENT ")]])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_every_table_layout_gives_the_same_examples(file_with, separator, header, step, quoting):
    content = table([row[::step] for row in header + EXAMPLES], separator, quoting=quoting)
    assert pairs(read_labelled(file_with(content))) == EXAMPLES


@pytest.mark.parametrize(
    "content",
    [
        lines("{label} {text}"),
        lines("__label__{label} {text}"),
        "label text\n" + lines("{label} {text}"),
        lines("{label},{text}"),
        lines("{text},{label}"),
        "text, label\n" + lines("{text}, {label}"),
        lines("{text}  \t{label}\n\t\n"),
        table([(*row, "", "") for row in [("text", "label"), *EXAMPLES]]),
        table([("text", "label"), *EXAMPLES[:3], ("", ""), ("text", "label"), *EXAMPLES[3:]]),
        table([("", "text", "label"), *((number, *row) for number, row in enumerate(EXAMPLES))]),
        "\n".join(json.dumps({"label": label, "text": text}) for text, label in EXAMPLES),
        json.dumps([{"label": label, "text": text} for text, label in EXAMPLES], indent=2),
        "sep=,\n" + table(EXAMPLES),
        "sep=;\n" + table([("text", "label"), *EXAMPLES], ";"),
        "\n".join(json.dumps({"label": label, "text": text, "tags": [1]}) for text, label in EXAMPLES),
        lines("{label} ||| {text}"),
        "```csv\n" + table(EXAMPLES) + "```\n",
        "| text | label |\n|:---|---|\n" + lines("| {text} | {label} |"),
        lines("{label}: {text}"),
    ],
)
def test_other_ordinary_forms_give_the_same_examples(file_with, content):
    assert pairs(read_labelled(file_with(content))) == EXAMPLES


@pytest.mark.parametrize("title", ["Film reviews\n\n", "Film reviews,\n,\n", "Reviews, May, 2024\n"])
def test_a_title_above_the_header_is_left_out_with_a_notice(file_with, title):
    with pytest.warns(Notice, match="title"):
        assert pairs(read_labelled(file_with(title + table([("text", "label"), *EXAMPLES])))) == EXAMPLES


@pytest.mark.filterwarnings("ignore:.*read as a header")
@pytest.mark.parametrize("header", [[], [("Satz", "Klasse")]])
def test_a_title_as_wide_as_the_table_is_no_example(file_with, header):
    with pytest.warns(Notice, match="title"):
        assert pairs(read_labelled(file_with("Film reviews, 2024\n\n" + table(header + EXAMPLES)))) == EXAMPLES


def test_a_label_after_a_space_at_the_end_is_read_with_a_notice(file_with):
    path = file_with(lines("{text} {label}"))
    with pytest.warns(Notice, match="last word"):
        assert pairs(read_labelled(path)) == EXAMPLES
    assert pairs(read_labelled(path, label_column=2)) == EXAMPLES


def test_a_first_example_that_stands_apart_is_no_title(file_with):
    assert pairs(read_labelled(file_with(table([EXAMPLES[0], (), *EXAMPLES[1:]])))) == EXAMPLES


def test_json_lines_are_never_read_as_another_form(tmp_path):
    (tmp_path / "a.jsonl").write_text('// films\n{"text": "good", "label": 1}\n')
    with pytest.raises(InputError, match="line 1 is not one whole JSON object"):
        read_labelled(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("content", "guess"),
    [
        (table([(number, *row) for number, row in enumerate(EXAMPLES)]), "column 2 was read as the text"),
        (table([("text", "label"), *EXAMPLES, ("Total", 6)]), "line 8 was read as a total"),
    ],
)
def test_a_guess_is_told(file_with, content, guess):
    with pytest.warns(Notice, match=guess):
        assert pairs(read_labelled(file_with(content))) == EXAMPLES


def test_an_example_without_text_is_kept_with_a_notice(file_with):
    with pytest.warns(Notice, match="no text, the first on line 1"):
        assert pairs(read_labelled(file_with(table([("", "pos"), *EXAMPLES])))) == [("", "pos"), *EXAMPLES]


def test_a_header_of_unusual_names_is_recognised_and_can_be_overruled(file_with):
    path = file_with(table([("Satz", "Klasse"), *EXAMPLES]))
    with pytest.warns(Notice, match="--no-header"):
        assert pairs(read_labelled(path)) == EXAMPLES
    assert pairs(read_labelled(path, header=True)) == EXAMPLES
    assert pairs(read_labelled(path, header=False))[0] == ("Satz", "Klasse")


def test_stray_quotes_and_odd_line_separators_do_not_change_the_rows(file_with):
    examples = [('"so it opens', "1"), ("next\x85line\x0bhere", "0"), ('and closes"', "1"), ("plain", "0")]
    labelled = read_labelled(file_with(lines("{text}\t{label}", examples)))
    assert labelled.labels == ["1", "0", "1", "0"]
    assert labelled.sequences[:2] == [['"', "so", "it", "opens"], ["next", "line", "here"]]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "strays",
    [['"Jaws" is dull'], ['"never closed'], ['a 5" screen'], ['"so it opens', "between", 'and closes"']],
)
def test_a_stray_quote_spoils_no_other_row(file_with, separator, step, strays):
    quoted = table([("Great film, loved it\nwould see again", "pos")[::step]], separator)
    rows = "".join(separator.join((text, "neg")[::step]) + "\n" for text in strays)
    good, bad = [("Great film, loved it would see again", "pos")], [(text, "neg") for text in strays]
    assert pairs(read_labelled(file_with(quoted + rows))) == good + bad
    assert pairs(read_labelled(file_with(rows + quoted))) == bad + good


@pytest.mark.parametrize("separator", ["\t", ",", ";", " "])
@pytest.mark.parametrize("names", [("label", "text"), ("Klasse", "Satz")])
@pytest.mark.parametrize("row_name", ["{}", "film{}"])
@pytest.mark.parametrize("count", [1, 2, 6])
def test_the_row_names_of_an_r_table_are_no_labels(file_with, separator, names, row_name, count):
    rows = [(row_name.format(n), label, text) for n, (text, label) in enumerate(EXAMPLES[:count], 1)]
    path = file_with(table([names, *rows], separator, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"))
    warnings.simplefilter("ignore", Notice)
    assert pairs(read_labelled(path)) == EXAMPLES[:count]
    assert read(path, text_column=names[1]).texts == [text for text, _ in EXAMPLES[:count]]


@pytest.mark.parametrize(
    "content",
    [
        "label\ttext\n1\t1\tgood, fine\n2\t0\tbad, dull\n",
        "label,text\n1,good, fine\n0,bad, dull\n",
        "label\ttext\n1\tgood, fine\t\n0\tbad, dull\t\n",
    ],
)
def test_row_names_are_told_from_a_comma_in_a_text_and_a_separator_at_the_end(file_with, content):
    assert pairs(read_labelled(file_with(content))) == [("good, fine", "1"), ("bad, dull", "0")]


def test_a_quoted_text_may_span_lines_and_be_very_long(file_with):
    limit = csv.field_size_limit()
    labelled = read_labelled(file_with(table([("one,\ntwo", "pos"), ("long, " * 40_000, "neg"), *EXAMPLES])))
    assert labelled.texts[0] == "one, two"
    assert len(labelled.sequences[1]) == 80_000
    assert len(labelled) == 8
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 good , fun\n0 bad , dull\n", [("good , fun", "1"), ("bad , dull", "0")]),
        ("neg,dull, flat film\npos,a fine one\n", [("dull, flat film", "neg"), ("a fine one", "pos")]),
        ('"dull, flat film",0\n', [("dull, flat film", "0")]),
        ("pos Great!\nneg a b\nneg c d\nneg e f\n", [("Great!", "pos"), *((t, "neg") for t in ["a b", "c d", "e f"])]),
        ("pos good film\n", [("good film", "pos")]),
        ("good film,pos\nbad film,neg\n", [("good film", "pos"), ("bad film", "neg")]),
        ("good\t1.0\nbad\t0.0\n", [("good", "1"), ("bad", "0")]),
        ("good\t1.00E+00\nbad\t０\n", [("good", "1"), ("bad", "0")]),
        ('"a ""b"" c"\t1\n"open\t0\n', [('a "b" c', "1"), ('"open', "0")]),
        (
            "a b\tvery good\nc d\tvery good\ne f\tbad\n",
            [("a b", "very good"), ("c d", "very good"), ("e f", "bad")],
        ),
    ],
)
def test_tiny_files(file_with, content, expected):
    assert pairs(read_labelled(file_with(content))) == expected


def test_unclear_columns_are_named_and_can_be_chosen(file_with):
    rows = [("opinion", "mood", "stars"), *((text, label, len(label + text) % 2) for text, label in EXAMPLES)]
    path = file_with(table(rows))
    with (
        pytest.raises(InputError, match=r"2 \('mood'\), 3 \('stars'\).*--label-column"),
        pytest.warns(Notice),
    ):
        read_labelled(path)
    assert pairs(read_labelled(path, text_column="Opinion", label_column="mood")) == EXAMPLES
    assert pairs(read_labelled(path, text_column=1, label_column="2", header=True, limit=2)) == EXAMPLES[:2]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (" \n", {}, "empty"),
        ("so so\t\ngood film\t1\nbad film\t0\n", {}, "line 1 has no label"),
        ("id,text,label\n1,,pos\n2,,neg\n", {}, "column 2 should hold the texts"),
        ("text,label,,\n" + "a,pos,,\nb,neg,,\n" * 3 + "good,fine,pos,\n", {}, "line 8 has extra cells"),
        ("text,label\n", {}, "no example"),
        ("text,label\ngood,pos\nbad,\n", {}, "line 3 has no label"),
        ("id,text,label\n1,good,pos\n2,bad, sad,neg\n3,fine,pos\n", {}, "line 3 has 4 cell"),
        ("text,label\ngood,pos\n", {"label_column": "mood"}, "no header has a column mood"),
        ("text,label\ngood,pos\n", {"label_column": 3}, "no column 3"),
        ("text,label\ngood,pos\n", {"label_column": 1, "text_column": "text"}, "same column"),
        ("cat,animal\nred,colour\n", {}, "not clear which column"),
        ("".join(f"w{n} and then w{n}\n" for n in range(30)), {}, "no labels were found"),
        ("a x up\nthe y down\na z up\nthe w down\nmy v up\nmy u down\n", {}, "first word .* or its last"),
        ("id,label\n0,pos\n", {}, "which column holds the text"),
        ("review_id,label\na7,pos\nb2,neg\n", {}, "which column holds the text"),
        ("day,label\n2024-01-11,pos\n2024-01-12,neg\n", {}, "which column holds the text"),
        ("1,pos\n2,neg\n3,pos\n4,pos\n", {}, "which column holds the text"),
        ("id,text\n1,good film\n2,bad film\n", {}, "which column holds the label"),
        ("__label__a __label__b good film\n", {}, "line 1 has two labels"),
        ("__label__a good\n__label__a bad film __label__b\n", {}, "line 2 has two labels"),
        ("__label__a __label__b\tgood film\n", {"label_column": 1}, "line 1 has two labels"),
        ('{"text": "a", "label": NaN}', {}, "line 1 has no label"),
        ('{"text": "a", "label": [1, 2]}', {}, "'label' of example 1 is a list"),
        ('{"text": {"0": "a", "1": "b"}, "label": {"0": 1, "1": 0}}', {}, 'is a list or an object.*orient="records"'),
        ('{"data": [{"text": "a", "label": 1}]}', {}, "'data' of example 1 is a list or an object"),
        ('{"text": "a", "label": 1}\n{"text": ', {}, "line 2"),
        ('{"text": "a"}\n{"text": "b", "label": 1}', {}, "line 1 has no label"),
        ('[{"text": "a", "label": 1}, 2]', {}, "not a JSON list of objects"),
    ],
)
def test_what_cannot_be_read_safely_names_its_cause(file_with, content, options, message):
    with pytest.raises(InputError, match=message):
        read_labelled(file_with(content), **options)


def test_labels_that_look_like_slips_are_pointed_out(file_with):
    with pytest.raises(InputError, match=r"\['Pos', 'pos'\] differ only in case"):
        read_labelled(file_with(table([*EXAMPLES, ("fine film", "Pos")])))
    with pytest.warns(Notice, match=r"\['psoo'\] occurs only once"):
        read_labelled(file_with(table([*EXAMPLES * 6, ("fine film", "psoo")])))


@pytest.mark.parametrize("header", ["v1,v2,,,\n", "Klasse,Satz,,,\n", ""])
def test_a_text_that_spills_into_unnamed_columns_is_read_whole(file_with, header):
    content = header + "ham,see you at noon,,,\nspam,win a prize,,,\n" * 2 + "ham,fine,thanks,and you?,\n"
    with pytest.warns(Notice) as notices:
        assert pairs(read_labelled(file_with(content)))[-2:] == [
            ("win a prize", "spam"),
            ("fine, thanks, and you?", "ham"),
        ]
    assert "joined to the text" in str(notices[-1].message)


def test_prose_that_passes_for_labelled_is_refused(file_with):
    path = file_with("the fox saw a dog\na dog ran\nthe end came\na cat sat on the mat\n")
    with pytest.raises(InputError, match=r"\['a', 'the'\] also occur inside the texts"):
        read_labelled(path)
    assert len(read_labelled(path, label_column=1)) == 4


def test_an_accent_stored_in_two_ways_is_one_label(file_with):
    assert read_labelled(file_with("text,label\na film,caf\xe9\nthe end,cafe\u0301\n")).labels == ["café"] * 2


def test_a_folder_for_each_label(tmp_path):
    files = {
        "pos/1.txt": "a fine\nfilm\n",
        "pos/2.txt": "good",
        "neg/1.txt": "dull",
        "neg/.DS_Store": "\0",
        "README": "x",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert pairs(read_labelled(tmp_path)) == [("dull", "neg"), ("a fine film", "pos"), ("good", "pos")]
    with pytest.warns(Notice, match="--limit 1 leaves only the label 'neg'"):
        read_labelled(tmp_path, limit=1)
    with pytest.raises(InputError, match="one for each label"):
        read_labelled(tmp_path / "pos")
    (tmp_path / "train" / "pos").mkdir(parents=True)
    with pytest.raises(InputError, match="one for each label"):
        read_labelled(tmp_path)


PIECES = st.sampled_from(
    [*'\t,;| "\n\n\n{}[]:', "text", "label", "id", "pos", "0", "1.0", "a b", "---", "```", "Total"]
)
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | PIECES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(PIECES, inner, max_size=3),
    max_leaves=8,
)
CONTENTS = st.one_of(
    st.lists(PIECES | st.characters(codec="utf-8"), max_size=30).map("".join),
    st.builds(table, st.lists(st.lists(PIECES, max_size=4), max_size=6), st.sampled_from(",\t;|")),
    st.lists(JSON.map(json.dumps), max_size=3).map("\n".join),
    st.binary(max_size=20),
)
COLUMNS = st.sampled_from([None, None, None, 0, 1, "2", 3, "text", "label", "", "²"])
FUZZ = settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))


@FUZZ
@given(CONTENTS, st.sampled_from(["a.txt", "a.csv", "a.json"]), COLUMNS, COLUMNS, st.none() | st.booleans())
def test_any_file_gives_a_result_or_our_own_error(file_with, content, name, text_column, label_column, header):
    path = file_with(content, name)
    warnings.simplefilter("ignore", Notice)
    with suppress(InputError):
        assert all(read_labelled(path, text_column=text_column, label_column=label_column, header=header).labels)
    with suppress(InputError):
        assert all(read(path, text_column=text_column, header=header).sequences)


@FUZZ
@given(st.lists(st.text('\t,;| "\na', max_size=6), min_size=1, max_size=6), st.sampled_from(",\t;|"))
def test_what_the_csv_module_wrote_comes_back(file_with, texts, separator):
    rows = [(f"{text}x", "pos" if at % 2 else "neg") for at, text in enumerate(texts)]
    warnings.simplefilter("ignore", Notice)
    found = read_labelled(file_with(table([("text", "label"), *rows], separator)))
    assert pairs(found) == [(" ".join(text.split()), label) for text, label in rows]


def test_colour_codes_are_dropped_from_json_too(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"text": "\\u001b[32mfine\\u001b[0m film", "label": "pos"}')
    assert read_labelled(tmp_path / "log.jsonl").texts == ["fine film"]


def test_files_joined_with_their_byte_order_marks_gain_no_class(tmp_path):
    (tmp_path / "all.csv").write_text("\ufefftext,label\ngood film,pos\nbad film,neg\n" * 3, "utf-8")
    assert read_labelled(tmp_path / "all.csv").labels == ["pos", "neg"] * 3
