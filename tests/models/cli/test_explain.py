from pathlib import Path

import pytest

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


def test_a_count_model_has_nothing_to_inspect(minigrad):
    minigrad("train ngram small.txt --out m")
    run = minigrad("inspect m fox --out steps.html")
    assert run.status == 2 and "no gradients" in run.err
