"""What the playground's worker does, here in CPython."""

import json
import subprocess
import sys
import tomllib
from importlib.resources import files

import numpy as np
import pytest

from minigrad_models.playground.answers import answer

MENU = tomllib.loads((files("minigrad_models.playground") / "examples.toml").read_text("utf-8"))["examples"]
EXAMPLES = {example.pop("title"): example for example in MENU}
NEURON = EXAMPLES["The neuron"]
IMPORTS = "import numpy as np, minigrad as mg, minigrad_models as mm\n"


def ask(**request):
    return json.loads(answer(json.dumps(request)), parse_constant=pytest.fail)


def python(code, **request):
    return ask(code=IMPORTS + code, **request)


def learners(reply):
    return {control["name"]: control["learns"] for control in reply["controls"]}


@pytest.mark.parametrize("title", ["The neuron", "The neuron, in Python"])
def test_one_step_of_the_neuron_is_the_lectures(title):
    reply = ask(**EXAMPLES[title], train=1)
    assert reply["losses"] == pytest.approx([0.705995, 0.646385], abs=1e-6)
    assert reply["values"] == pytest.approx({"w1": 0.469230, "w2": -0.227202}, abs=1e-6)
    assert list(learners(reply)) == ["w1", "w2", "x", "y"]


def test_the_two_step_rnn_is_the_lectures():
    reply = ask(**EXAMPLES["The two-step RNN"])
    assert reply["losses"] == pytest.approx([0.993438], abs=1e-6)
    assert "0.8135" in "".join(reply["derivation"]["pages"])


def test_xor_is_learned_and_its_regions_show_it():
    (plot,) = ask(**EXAMPLES["XOR"], train=150)["plots"]
    plane = np.array(plot["plane"])[::-1]
    for x, y, label in plot["points"]:
        assert abs(plane[int(y * len(plane)), int(x * len(plane))] - label) < 0.3


@pytest.mark.parametrize("title", ["Feed-forward language model", "RNN language model"])
def test_a_language_model_learns_all_its_lines_while_one_is_drawn(title):
    reply = ask(**EXAMPLES[title], train=25, quick=True)
    assert reply["trained"] == "training_loss" and reply["losses"][0] > 2 and reply["losses"][-1] < 0.6
    assert "target" in reply["layers"]


def test_a_rate_that_is_too_large_diverges_and_keeps_the_last_numbers():
    line = EXAMPLES["Learning rates: a straight line"]
    assert (
        ask(**line | {"lr": 0.3}, train=20)["losses"][-1]
        < 1e-6
        < 1e6
        < ask(**line | {"lr": 0.5}, train=20)["losses"][-1]
    )
    for work in (line, {"code": IMPORTS + "w = mg.Tensor(1.0)\nL = w**2"}):
        reply = ask(**work | {"lr": 1e30}, train=20)
        assert reply["diverged"] and np.isfinite(reply["losses"]).all()


def test_only_what_is_ticked_learns():
    assert set(ask(**NEURON, train=1, learns={"w1": False, "x": True})["values"]) == {"w2", "x"}
    assert "Nothing can learn" in ask(**NEURON, train=1, learns={"w1": False, "w2": False})["error"]["message"]


def test_a_new_value_needs_no_new_layout():
    first = ask(**NEURON)
    moved = ask(**NEURON, values={"w1": -1.23}, shape=first["picture"]["shape"])
    assert first["svg"] and not moved["svg"]
    assert moved["losses"] == pytest.approx([0.5 * (1 - np.tanh(-0.3 * np.tanh(-1.23 * 1.5))) ** 2])


def test_an_if_and_a_print_follow_the_value():
    reply = python("w = mg.Tensor(1.0)\nprint(w.item())\nL = 2 * w if w > 0 else w * w", values={"w": -3})
    assert (reply["losses"], reply["printed"]) == ([9], "-3.0\n")


@pytest.mark.parametrize(
    "code, name, value, loss",
    [
        ("x = 2\nL = mg.Tensor(3.0) * x", "x", 5, 15),
        ("X = np.array([1, 2])\nL = (mg.Tensor(3.0) * X).sum()", "X", [0.5, 1], 4.5),
        ("w = mg.Tensor(3.0)\nw.data *= 0.1\nL = w * 2", "w", 5, 10),
        ("def f():\n    w = mg.Tensor(3.0)\n    return w * 2\nL = f()", "w", 5, 10),
        ("w = mg.Tensor(3.0, dtype=np.float32)\nL = w * 2", "w", 0.1, float(np.float32(0.2))),
        ("L = mm.neuron().L", "w₂", 0, 0.5),
        ("w = mg.Tensor(3.0)\nfor _ in range(3):\n    w.data -= 1\nL = w * 2", "w", 5, 10),
    ],
)
def test_a_value_can_be_set_however_the_program_gives_it(code, name, value, loss):
    assert python(code, values={name: value})["losses"] == [loss]


def test_an_edited_rule_holds_for_its_own_program_alone():
    edit = "mg.tanh.rules = (lambda g, out, x: 0 * g,)\n"
    code = "w = mg.Tensor(0.0)\nL = mg.tanh(w)"
    assert [python(each, train=1)["values"] for each in (edit + code, code)] == [{"w": 0}, {"w": -0.1}]


def test_random_numbers_are_the_same_in_every_run():
    code = "import random\nL = mg.Tensor(1.0) * (np.random.rand() + np.random.default_rng().random() + random.random())"
    assert python(code)["losses"] == python(code + " ")["losses"]


@pytest.mark.parametrize(
    "code, line, words",
    [
        ("x = 1\ny = (2 +\n", 3, "SyntaxError"),
        ("def f():\n    return 1 / 0\nf()", 3, "ZeroDivisionError"),
        ("\nmg.Tensor([1, 2]) @ mg.Tensor([1, 2, 3])", 3, "(3,)"),
        ("import no_such_package", 2, "no no_such_package"),
        ("raise SystemExit", 2, "SystemExit"),
        ("L = 3.0", 2, "no graph"),
        ("L = mg.Tensor([1, 2])", 2, "one number"),
        ("x = 1", None, "no loss"),
        ("L = mg.Tensor(np.ones(30_000)).sum()", None, "30,000 numbers"),
    ],
)
def test_a_mistake_in_python_has_its_line(code, line, words):
    error = python(code)["error"]
    assert error["line"] == line and words in error["message"]


def test_a_mistake_in_a_formula_has_its_line_and_column():
    error = ask(code="x = 1  # a remark\n\nL = x + z", language="formulas")["error"]
    assert (error["line"], error["column"]) == (3, 8) and "--at" not in error["message"]


def test_what_was_printed_before_a_mistake_is_kept_but_not_without_end():
    printed = python("for i in range(100_000):\n    print(i)\n1 / 0")["printed"]
    assert printed.startswith("0\n1\n") and printed.endswith("and more") and len(printed) < 21_000


def test_a_value_of_another_shape_is_refused():
    assert "shape" in ask(**NEURON, values={"w1": [1, 2]})["error"]["message"]


def test_a_loss_that_is_no_number_is_still_json():
    assert python("L = mg.log(mg.Tensor(-1.0))")["losses"] == [None]


def test_new_numbers_are_short_and_fit_the_program():
    replies = [
        ask(code="w = 2; x = 3; y = 1\nL = log(w) sqrt(x) y", language="formulas", shuffle=True) for _ in range(6)
    ]
    assert len({str(reply["values"]) for reply in replies}) > 1
    for reply in replies:
        assert set(reply["values"]) == {"w", "x"}
        assert all(0 < x == round(x, 1) for x in reply["values"].values())


def test_a_wrong_answer_gets_the_checkers_diagnosis():
    work = EXAMPLES["The two-step RNN"]
    answers = [frame["question"] and frame["question"]["answer"] for frame in ask(**work)["picture"]["frames"]]
    frame = answers.index(pytest.approx(0.186324, abs=1e-6))  # ∂L/∂c₁
    assert "sign" in ask(**work, guess=[frame, -0.1863])["diagnosis"]
    assert ask(**work, guess=[frame, 77.7])["diagnosis"] is None


def test_a_picture_saved_in_practice_gives_no_answer_away():
    assert "0.3077" in ask(**NEURON, save=True)["svg"]
    assert "0.3077" not in ask(**NEURON, save=True, tab="practise")["svg"]


def test_it_needs_no_package_that_the_browser_lacks():
    lacking = [
        "matplotlib",
        "safetensors",
        "regex",
        "pygraphviz",
        "typer",
        "rich",
        "tqdm",
        "hypothesis",
        "charset_normalizer",
    ]
    script = f"""
import json, sys
sys.modules.update(dict.fromkeys({lacking}))
from minigrad_models.playground.answers import answer, lay_out_with
lay_out_with(lambda dot: '<svg xmlns="http://www.w3.org/2000/svg"/>')
for example in json.load(sys.stdin):
    for job in ({{"train": 1}}, {{"tab": "derivation"}}, {{"save": True}}, {{"guess": [3, 0.5]}}):
        assert "error" not in (reply := json.loads(answer(json.dumps(example | job)))), reply
"""
    run = subprocess.run([sys.executable, "-c", script], input=json.dumps(MENU), capture_output=True, text=True)
    assert not run.returncode, run.stderr
