import csv
import io
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

import minigrad_models as mm
from minigrad_models.cli import main


@pytest.fixture(autouse=True)
def models(minigrad):
    """In the command's folder: an unsmoothed bigram, a smoothed one, and a classifier."""
    text, films = mm.read("small.txt"), mm.read_labelled("films.csv")
    mm.train(mm.NGram(mm.Vocabulary(text), 1, "none"), text, out="bigram")
    mm.train(mm.NGram(mm.Vocabulary(text, 5), 1, "add-k"), text, out="capped")
    mm.train(mm.Classifier(mm.Vocabulary(films), dropout=0), films, epochs=3, lr=0.05, out="films")


def test_eval(minigrad):
    figures = minigrad("eval bigram one.txt --json").json
    assert (figures["tokens"], figures["unknown"]) == (4, 0)
    assert [figures["loss"], figures["perplexity"]] == pytest.approx([math.log(3) / 4, 1.3160740])
    figures = minigrad("eval films films.csv --json").json
    assert (figures["accuracy"], figures["examples"]) == (1, 12)
    assert minigrad("eval films films.csv").out.split()[-4:] == ["100.00%", "66.67%", "0.00%", "12"]


def test_an_infinite_perplexity_is_valid_json(minigrad):
    assert minigrad("eval bigram odd.txt --json").json["perplexity"] is None
    assert minigrad("score bigram --json", "old fox").json["log_probability"] is None


def test_several_models_share_a_table_with_their_unknown_shares(minigrad):
    run = minigrad("eval bigram capped odd.txt")
    header, first, second = (line.split() for line in run.out.splitlines())
    assert header[4:6] == ["perplexity", "unknown"]
    assert (first[4:6], second[5]) == (["inf", "12.50%"], "37.50%")
    assert "cannot be compared" in run.err
    rows = minigrad("eval bigram capped odd.txt --json").json["models"]
    assert [(row["model"], row["unknown"]) for row in rows] == [("bigram", 1), ("capped", 3)]


def test_predict(minigrad):
    assert minigrad("predict bigram red --top 1 --json").json == {"predictions": [{"token": "fox", "probability": 1}]}
    assert minigrad("predict bigram --among old,red", "").out.split()[2:] == ["red", "0.6667", "old", "0.3333"]
    assert len(minigrad("predict capped red --among ,,fox --json").json["predictions"]) == 2
    assert [p["label"] for p in minigrad("predict films dull --json").json["predictions"]] == ["neg", "pos"]


def test_score(minigrad):
    result = minigrad("score bigram --json", "red fox runs").json
    assert [token["probability"] for token in result["tokens"]] == pytest.approx([2 / 3, 1, 1 / 2, 1])
    assert "P = 0.3333" in minigrad("score bigram", "red fox runs").out


def test_a_file_of_texts_gives_a_row_each_and_few_notices(minigrad):
    Path("texts.txt").write_text("".join(f"dull w{n}\n" for n in range(10)))
    run = minigrad("predict films --file texts.txt")
    assert [row.split("\t")[::2] for row in run.out.splitlines()[1:]] == [["neg", f"dull w{n}"] for n in range(10)]
    assert run.err.count("Notice") == 4
    assert "7 more" in run.err
    rows = minigrad("score capped --file odd.txt --json").json["texts"]
    assert [(row["text"], row["unknown"]) for row in rows] == [("red cat runs", 1), ("", 0), ("old fox naps", 2)]
    assert "put --file before it" in minigrad("score capped odd.txt").err


def test_a_table_of_texts_is_read_without_its_header_and_labels(minigrad):
    rows = minigrad("predict films --file films.csv --limit 2").out.splitlines()[1:]
    assert [row.split("\t")[::2] for row in rows] == [["pos", "a fine film"], ["neg", "a dull film"]]


@pytest.mark.parametrize("command", ["predict films", "predict capped", "score capped"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text\n1,good\n2,\n3,bad\n"),
        ("a.csv", 'text\ngood\n""\nbad\n'),
        ("a.csv", "text\ngood\n\nbad\n"),
        ("a.jsonl", '{"text": "good"}\n{"text": null}\n{"text": "bad"}\n'),
        ("a.txt", "good\n\nbad\n\n"),
    ],
)
def test_an_empty_text_keeps_its_row(minigrad, command, name, content):
    Path(name).write_text(content)
    assert [row["text"] for row in minigrad(f"{command} --file {name} --json").json["texts"]] == ["good", "", "bad"]
    assert minigrad(f"{command} --file {name}").out.count("\n") == 4


def test_inspect_refuses_a_whole_book(minigrad):
    run = minigrad("inspect films --wrt C", "fine " * 20_000)
    assert run.status == 2 and "20,000 tokens, over the limit of 500" in run.err


def test_generate(minigrad):
    texts = minigrad("generate bigram --count 20 --seed 1").out.splitlines()
    assert set(texts) == {"red fox runs", "red fox naps", "old dog runs"}
    assert minigrad("generate bigram --count 20 --seed 1 --json").json == {"texts": texts}
    assert minigrad("generate bigram --prompt old --temperature 0").out == "old dog runs\n"


def test_generate_goes_on_across_lines(minigrad):
    run = minigrad("generate bigram --lines 2 --temperature 0 --prompt", "old dog runs\nold")
    assert (run.out, run.err) == ("old dog runs\nold dog runs\nred fox runs\n", "")


def test_neighbours_and_export(minigrad):
    [nearest] = minigrad("neighbours films fine --top 1 --json").json["neighbours"]
    assert tuple(nearest.values()) == mm.neighbours(mm.load("films"), "fine")[0]
    assert minigrad("export films --vectors out.vec").status == 0
    assert mm.read_vectors("out.vec")["fine"].shape == (50,)


def test_markup_and_control_characters_are_printed_as_text(minigrad):
    Path("marks.txt").write_text("[red]x[/red] :smile: \x1b[2J\n")
    minigrad("train ngram marks.txt --tokens spaces --smoothing none --out marks")
    assert minigrad("generate marks").out == "[red]x[/red] :smile: \\x1b[2J\n"


def test_the_module_runs_and_survives_a_cp1252_pipe():
    command = [sys.executable, "-m", "minigrad_models", "score", "capped", "café हि w₁"]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert run.returncode == 0
    assert run.stdout.decode("cp1252").split()[2:8:2] == ["café", "\\u0939\\u093f", "w1"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval small.txt small.txt", "not a minigrad model"),
        ("eval bigram", "eval MODEL FILE"),
        ("eval bigram capped", "capped is a model file"),
        ("eval bigram films small.txt", "separately"),
        ("predict bigram", "either a text"),
        ("predict bigram red --top 2 --among red", "--top does not apply"),
        ("predict bigram red --limit 2", "without --file"),
        ("score films fine", "needs a language model"),
        ("generate bigram --count 0", "count must be"),
        ("generate bigram --count 1000000000000", "over the limit of 100,000"),
        ("generate bigram --lines 1000000000000", "over the limit of 100,000"),
        ("generate bigram --max-tokens 1000000000000", "over the limit of 1,000,000"),
        ("export films --vectors small.txt", "will not be replaced"),
        ("neighbours bigram red", "no embeddings"),
        ("export films --vectors films", "would replace"),
    ],
)
def test_a_mistake_is_one_message(minigrad, command, message):
    run = minigrad(command)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err


@pytest.mark.parametrize("command", ["predict films", "predict capped", "score capped"])
def test_our_tsv_reads_back_and_holds_no_formula(minigrad, command):
    texts = ['"so it opens', "plain", 'and closes"', "a\ttab", "=1+1", "-2+3", "@SUM(A1)", "-1"]
    Path("texts.txt").write_text("\n".join(texts))
    out = minigrad(f"{command} --file texts.txt").out
    rows = list(csv.DictReader(io.StringIO(out), delimiter="\t"))
    assert [row["text"] for row in rows] == [*texts[:4], "'=1+1", "'-2+3", "'@SUM(A1)", "-1"]
    assert all(float(row.get("log_probability", -1)) < 0 for row in rows)
    Path("out.tsv").write_text(out)
    assert mm.read("out.tsv").texts[:3] == texts[:3]


@pytest.mark.parametrize("command", ["predict m red", "score m --file turned.txt", "generate m"])
def test_a_change_of_direction_is_shown_as_its_code(minigrad, command):
    Path("turned.txt").write_text("red \u202efox\u2067\n", encoding="utf-16")
    minigrad("train ngram turned.txt --tokens spaces --smoothing none --out m")
    assert "\\u202efox\\u2067" in minigrad(command).out


def test_eval_reads_prose_as_training_did(minigrad):
    Path("prose.txt").write_text("Red fox runs. Old\ndog naps. Red fox naps.\n")
    minigrad("train ngram prose.txt --by sentence --out m")
    run = minigrad("eval m prose.txt --json")
    assert run.json == minigrad("eval m prose.txt --by sentence --json").json
    assert (run.json["tokens"], minigrad("eval m prose.txt --by line --json").json["tokens"]) == (15, 14)
    assert "read with --by sentence, as in training" in run.err
    minigrad("train ngram prose.txt --out lines")
    assert "read the file differently" in minigrad("eval m lines prose.txt").err
    assert "differently" not in minigrad("eval m lines prose.txt --by line").err


def test_the_columns_are_remembered_for_files_that_have_them(minigrad):
    Path("odd.csv").write_text("Satz,mood,stars\n" + "a fine film,pos,5\na dull film,neg,1\n" * 2)
    minigrad("train classifier odd.csv --text-column satz --label-column mood --epochs 1 --out m")
    assert minigrad("eval m odd.csv --json").json["examples"] == 4
    assert minigrad("eval m films.csv --json").json["examples"] == 12
    assert minigrad("predict m --file odd.csv --json").json["texts"][0]["text"] == "a fine film"
    assert minigrad("train classifier odd.csv --resume --epochs 2 --out m").status == 0
    minigrad("train ngram odd.csv --text-column 1 --header --out lm")
    assert minigrad("eval lm odd.csv --json").json["tokens"] == 16
    assert minigrad("eval lm small.txt --json").json["tokens"] == 12


def test_a_sorted_file_under_a_limit_names_the_limit(minigrad):
    Path("sorted.csv").write_text("text,label\na film,pos\nfine,pos\ndull,neg\n")
    run = minigrad("train classifier sorted.csv --limit 2 --out m")
    assert run.status == 2 and "--limit 2 leaves only 'pos'" in run.err.splitlines()[-1]


@pytest.mark.parametrize("command", ["export films --vectors old", "train rnn small.txt --epochs 1 --out old"])
def test_a_failed_write_is_a_failed_run_that_leaves_the_old_file(command):
    resource = pytest.importorskip("resource")
    old = Path("bigram").read_bytes() if command.startswith("train") else b"1 1\nprecious 1\n"
    Path("old").write_bytes(old)
    before = set(Path().iterdir())
    run = subprocess.run(
        [sys.executable, "-B", "-m", "minigrad_models", *command.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
    )
    assert (run.returncode, Path("old").read_bytes(), set(Path().iterdir())) == (1, old, before)
    assert "Error: Cannot write old: " in run.stderr


def test_a_tilde_is_the_home_folder(minigrad, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("USERPROFILE", os.getcwd())
    assert "would replace" in minigrad("train ngram ~/small.txt --out=small.txt").err
    assert minigrad("train ngram ~/small.txt --out=~/m").status == 0
    assert minigrad("export ~/films --vectors=~/v").status == 0
    assert Path("m").exists() and Path("v").exists()


@pytest.mark.parametrize(
    "command", ["train rnn", "train rnn small.txt", "predict", "neighbours films", "predict --top x"]
)
def test_a_missing_argument_is_no_traceback(minigrad, command):
    run = minigrad(command)
    assert run.status == 2 and "Usage" in run.err


@pytest.mark.parametrize("command", ["", "train", "eval", "predict", "generate", "explain", "tour"])
def test_help(minigrad, command):
    run = minigrad(f"{command} --help")
    assert run.status == 0 and "Usage" in run.out


@pytest.mark.parametrize(("formula", "spelled"), [("L = x**5", "5*x^4"), ("L = x**3", "3*x^2")])
def test_an_exponent_stays_one_in_a_cp1252_pipe(monkeypatch, formula, spelled):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit):
        main(["explain", formula, "--at", "x=2"])
    assert spelled in pipe.buffer.getvalue().decode("cp1252")
