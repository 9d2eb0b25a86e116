import json
import re
from pathlib import Path

import numpy as np
import pytest

import minigrad_models as mm

NEURON = "h = tanh(w1*x); o = tanh(w2*h); L = 0.5*(y-o)**2"
AT = "explain --at w1=0.5,w2=-0.3,x=1.5,y=1"


def test_the_neurons_gradients(minigrad):
    report = minigrad(f"{AT} --json", NEURON).json
    values = [report["loss"], *(report["gradients"][w]["value"] for w in ("w1", "w2"))]
    assert values == pytest.approx([0.705995, 0.307700, -0.727977], abs=1e-6)


@pytest.mark.parametrize(
    "form, part", [("text", "= 0.3077"), ("latex", r"\frac{\partial L}"), ("code", "def gradient(")]
)
def test_one_gradient_in_each_form(minigrad, form, part):
    run = minigrad(f"{AT} --wrt w₁ --format {form}", NEURON)
    assert run.out.count(part) >= 1 and "0.728" not in run.out


def test_brief_gives_the_formula_alone(minigrad):
    formula = "∂L/∂w1 = −(y − o)·(1 − o²)·w2·(1 − h²)·x"
    assert minigrad(f"{AT} --wrt w1 --brief", NEURON).out.strip() == formula
    assert minigrad(f"{AT} --wrt w1 --json", NEURON).json["gradients"]["w1"]["formula"] == formula


@pytest.mark.parametrize("file", ["g.svg", "g.html"])
def test_a_picture_or_a_page(minigrad, file):
    assert minigrad(f"{AT} --out {file}", NEURON).status == 0
    assert "∇ 0.3077" in Path(file).read_text("utf-8")


@pytest.mark.parametrize(
    "flags, formula, message",
    [
        ("--at x=1", "y = x +* 2", "^"),
        ("--at x=1", "__import__('os').mkdir('made')", "^"),
        ("--at x=1 --wrt z", "x^2", "--wrt must be among"),
        ("--at x=[1,2]", "x^2", "End with sum"),
        ("--at x=1 --out g.gif", "x^2", ".svg"),
        ("--at x=1 --out g.html --lr 0", "x^2", "--lr must be"),
        ("--at x=1 --out g.html --view flow", "x^2", "no steps"),
        ("--at x=1 --out g.svg --view side", "x^2", "--view must be"),
        ("--at x=1 --out g.svg --view layers", "x^2", "no layers"),
    ],
)
def test_a_mistake_is_one_message(minigrad, flags, formula, message):
    run = minigrad(f"explain {flags}", formula)
    assert run.status == 2 and message in run.err and not run.out and not Path("made").exists()


@pytest.mark.parametrize(
    "kind, weight",
    [
        ("logistic small.txt", "W"),
        ("feedforward small.txt --hidden 4", "C"),
        *((f"rnn small.txt --hidden 4 --cell {cell}", "W_h") for cell in ("elman", "gru", "lstm")),
        *((f"classifier films.csv --hidden 4 --pool {pool}", "C") for pool in ("mean", "max", "pad", "rnn")),
    ],
)
def test_every_neural_model_can_be_inspected(minigrad, kind, weight):
    assert minigrad(f"train {kind} --epochs 1 --out m").status == 0
    run = minigrad(f"inspect m --wrt {weight} --out steps.html", "fox")
    assert run.status == 0 and f"∂L/∂{weight} =" in run.out
    assert "The new loss" in Path("steps.html").read_text("utf-8")


def test_a_gradient_too_large_for_json_is_refused_and_still_derived_as_text(minigrad, monkeypatch):
    minigrad("train logistic small.txt --epochs 1 --out m")
    b = minigrad("inspect m fox --wrt b --json").json["gradients"]["b"]["value"]
    monkeypatch.setattr("minigrad_models.cli.explain.JSON_NUMBERS", len(b))
    run = minigrad("inspect m fox --wrt W --json")
    assert run.status == 2 and "Leave out --json" in run.err and not run.out
    assert minigrad("inspect m fox --wrt W").status == minigrad("inspect m fox --wrt b --json").status == 0


@pytest.mark.parametrize(
    "flags, moved, loss",
    [("", "w1 and w2", "0.6464"), ("--wrt w1,w2,h", "w1 and w2", "0.6464"), ("--wrt y --lr 1", "y", "0")],
)
def test_the_pages_update_moves_the_weights_or_those_asked_for(minigrad, flags, moved, loss):
    assert minigrad(f"{AT} {flags} --out g.html", NEURON).status == 0
    story = json.loads(re.search(r'application/json">(.*?)</script>', Path("g.html").read_text("utf-8"))[1])
    last = story["frames"][-1]
    assert f"moves {moved}," in "".join(last["words"])
    assert float(story["grids"][last["terms"][-1][3]]["summary"].replace("−", "-")) == pytest.approx(float(loss))


def test_each_view_of_a_model(minigrad):
    minigrad("train rnn small.txt --hidden 4 --epochs 1 --out m")
    for view in ("graph", "layers", "flow"):
        assert minigrad(f"inspect m --view {view} --out {view}.svg", "red fox").status == 0
    assert len({file.read_bytes() for file in Path().glob("*.svg")}) == 3


@pytest.mark.parametrize("repeats, row", [(1, r"\nfox +0\.\d\d +0\.\d\d +0\.\d\d\n"), (9, r"\nred +\S+ 0\.\d\d")])
def test_a_transformers_attention_has_its_words(minigrad, repeats, row):
    mm.Transformer(mm.Vocabulary(mm.Corpus(["red fox"])), embedding=4, heads=2, layers=1, context=16).save("m")
    text = "red fox zebra " * repeats
    assert re.search(row, minigrad("inspect m", text).out)
    attention = minigrad("inspect m --json", text).json["attention"]
    T = len(attention["tokens"])
    assert attention["tokens"][:4] == ["<s>", "red", "fox", "<unk>"] and min(16, 1 + 3 * repeats) == T
    assert np.tril(attention["weights"]).sum(axis=-1) == pytest.approx(np.ones((1, 2, T)))
    read = minigrad("inspect m --json --target red", text + "fox").json["attention"]["tokens"]
    assert read[-2:] == ["<unk>", "fox"]  # what that one prediction looks at


def test_a_wide_logistic_model_is_inspected_through_the_columns_that_it_reads(minigrad, monkeypatch):
    minigrad("train logistic small.txt --epochs 1 --out m")
    whole = minigrad("inspect m fox --wrt W,b --json").json
    monkeypatch.setattr("minigrad_models.cli.explain.WIDE", 1)
    run = minigrad("inspect m fox --wrt W --out steps.html")
    assert "the 3 columns" in run.err and f"L = {whole['loss']:.6g}" in run.out
    assert minigrad("inspect m fox --wrt W,b --json").json == whole


def test_a_count_model_has_nothing_to_inspect(minigrad):
    minigrad("train ngram small.txt --out m")
    run = minigrad("inspect m fox --out steps.html")
    assert run.status == 2 and "no gradients" in run.err
