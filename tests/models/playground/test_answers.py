"""What the playground's worker does, here in CPython."""

import json
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib.resources import files
from textwrap import indent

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
        ("raise SystemExit('no data')", 2, "SystemExit: no data"),
        ("w = mg.Tensor(1.0)\nfor i in range(3):\n    (w * w).backward()\n    w -= w.grad", 5, ".data -="),
    ],
)
def test_a_mistake_in_python_has_its_line(code, line, words):
    error = python(code)["error"]
    assert error["line"] == line and words in error["message"]


@pytest.mark.parametrize(
    "code, line, words",
    [
        ("L = 3.0", 2, "no graph"),
        ("L = mg.Tensor([1, 2])", 2, "one number"),
        ("x = 1", None, "no loss"),
        ("L = mg.Tensor(np.ones(30_000)).sum()", None, "30,000 numbers"),
    ],
)
def test_a_program_with_nothing_to_draw_still_runs(code, line, words):
    reply = python(code + "\nprint('done')")
    assert reply["notice"]["line"] == line and words in reply["notice"]["message"] and reply["printed"] == "done\n"


DESCENT = """
w, x = mg.Tensor([0.5, -0.3]), np.array([1.5, 2.0])
for step in range(5):
    L = ((w * x).sum() - 1) ** 2
    L.backward()
    w.data -= 0.05 * w.grad
    w.grad = None
print(w, L.item())
"""
OWN_PROGRAMS = {
    "by hand": DESCENT,
    "in a function": f"def main():{indent(DESCENT, '    ')}if __name__ == '__main__':\n    raise SystemExit(main())",
    "with new tensors": DESCENT.replace("w.data -= 0.05 * w.grad", "w = mg.Tensor(w.data - 0.05 * w.grad)"),
    "entry by entry": DESCENT.replace("w.data -= 0.05 * w.grad", "w.data[0] -= 0.05 * w.grad[0]"),
    "with an optimiser": """
rng = np.random.default_rng(0)
x = rng.normal(size=(64, 1))
net = mg.nn.Sequential(mg.nn.Linear(1, 16, seed=rng), mg.nn.Tanh(), mg.nn.Linear(16, 1, seed=rng))
optimizer = mg.optim.Adam(net.parameters(), lr=0.02)
for _ in range(20):
    optimizer.zero_grad()
    cost = mg.mse(net(x), np.sin(x))
    cost.backward()
    optimizer.step()
print(mg.mse(net(x), 0 * x).item(), cost.item())
""",
}


@pytest.mark.parametrize("code", OWN_PROGRAMS.values(), ids=OWN_PROGRAMS)
def test_a_program_that_trains_itself_runs_as_on_a_computer(code, capsys):
    with suppress(SystemExit):
        exec(IMPORTS + code, {"__name__": "__main__"})
    printed, reply = capsys.readouterr().out, python(code)
    last = float(printed.split()[-1])
    assert (reply["printed"], reply["losses"]) == (printed, [last])
    assert f"{last:.4g}" in str(reply["picture"]["grids"]) and reply["derivation"]["pages"]


def test_a_step_of_such_a_program_is_to_go_on_from_where_it_ended():
    ten = python(DESCENT.replace("range(5)", "range(10)"))["losses"]
    assert python(DESCENT, train=1)["losses"][1:] == ten
    assert python(DESCENT, values={"w": [0, 0]})["losses"] == python(DESCENT.replace("0.5, -0.3", "0, 0"))["losses"]


def test_annotations_from_the_future_hold_for_the_whole_program():
    code = f"from __future__ import annotations\n{IMPORTS}def f(x: Later): return x * x\nL = f(mg.Tensor(3.0))"
    assert ask(code=code)["losses"] == [9]


def test_a_value_that_a_function_would_change_is_refused():
    code = "def f():\n    w = mg.Tensor(3.0)\n    w.data *= 0.1\n    return w * 2\nL = f()"
    assert python(code, values={"w": 5})["error"]["line"] == 5


def kept(reply):
    return {key: reply[key] for key in ("values", "starts")}


@pytest.mark.parametrize(
    "old, new, staying",
    [
        ("b = w1 x", "b = w1 x  # a remark", "w1 w2"),
        ("x = 1.5", "x = 2;  unused = 1", "w1 w2"),
        ("w1 = 0.5", "w1 = 0.6", "w2"),
        ("w1 = 0.5", "w1 = [0.5]", "w2"),
    ],
)
def test_a_trained_weight_stays_unless_the_edit_changes_it(old, new, staying):
    trained = kept(ask(**NEURON, train=3))
    edited = ask(**NEURON | {"code": NEURON["code"].replace(old, new)}, **trained)
    assert edited["values"] == {name: trained["values"][name] for name in staying.split()}


def test_a_weight_that_an_edit_leaves_out_comes_back_with_the_next():
    trained = ask(**NEURON, train=3)
    without = ask(**NEURON | {"code": NEURON["code"].replace("w2 h", "h")}, **kept(trained))
    assert ask(**NEURON, **kept(without))["losses"] == trained["losses"][-1:]


@pytest.mark.parametrize("ending", ["L = (w x)^2\neta = 0.1", "E = (w x)^2\neta = 1/10", "L = (w x)^2\nhalf = L/2"])
def test_the_loss_is_the_formula_called_L_or_the_last_that_is_no_constant(ending):
    assert ask(code="w = 2; x = 3\n" + ending, language="formulas")["losses"] == [36]


def test_only_values_that_enter_the_loss_have_sliders():
    code = """
hidden, lr, half, x, n = 2, 0.5, 0.5, 1.5, 3
w = mg.Tensor(np.ones(hidden))
L = half * sum((w * x).sum() ** 2 for _ in range(n)) / n
"""
    assert list(learners(python(code))) == ["w", "half", "x"]


@pytest.mark.parametrize(
    "code, language, words",
    [
        (EXAMPLES["XOR"]["code"], "formulas", "looks like Python"),
        ("w = mg.Tensor(2.0)\nL = w * w", "formulas", "looks like Python"),
        (NEURON["code"], "python", "looks like formulas"),
    ],
)
def test_the_other_language_is_recognised(code, language, words):
    assert words in ask(code=code, language=language)["error"]["message"]


@pytest.mark.parametrize("loss", ["exp(w^2)", "log(w) + w^2", "w^40"])
def test_a_rate_that_breaks_the_formula_has_diverged(loss):
    reply = ask(code=f"w = 2\nL = {loss}", language="formulas", lr=1e9, train=5)
    assert reply["diverged"] and "error" not in reply


def test_a_mistake_in_a_formula_has_its_line_and_column():
    error = ask(code="x = 1  # a remark\n\nL = x + z", language="formulas")["error"]
    assert (error["line"], error["column"]) == (3, 8) and "--at" not in error["message"]


def test_what_was_printed_before_a_mistake_is_kept_but_not_without_end():
    printed = python("for i in range(100_000):\n    print(i)\n1 / 0")["printed"]
    assert (
        printed.startswith("0\n1\n") and printed.endswith("99999\n") and "and more" in printed and len(printed) < 21_000
    )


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


def shuffled(code, **request):
    return [ask(code=code, language="formulas", shuffle=True, **request) for _ in range(5)]


def test_new_numbers_leave_labels_exponents_sizes_and_pinned_values():
    code = "w = 0.5; b = 0.1; x = 2; y = 3; n = 2; N = 4\nL = (y - tanh(w x + b))^n / N"
    assert {frozenset(reply["values"]) for reply in shuffled(code)} == {frozenset("wbx")}
    assert {frozenset(reply["values"]) for reply in shuffled(code, pins={"x": True, "y": False})} == {frozenset("wby")}
    assert "pinned" in shuffled(code, pins=dict.fromkeys("wbx", True))[0]["error"]["message"]


@pytest.mark.parametrize("loss", ["log(w - 6) x", "sqrt(w^2 - 40) + w x", "(relu(w x - 0.6) - 1)^2"])
def test_new_numbers_give_a_loss_and_a_gradient(loss):
    for reply in shuffled(f"w = 7; x = 2\nL = {loss}"):
        moved = ask(code=f"w = 7; x = 2\nL = {loss}", language="formulas", lr=1e-4, train=1, **kept(reply))
        assert reply["values"] != {"w": 7, "x": 2} and moved["losses"][1] < moved["losses"][0]


HOMEWORK = EXAMPLES["Homework with a mistake"]["code"]
SCRIPT = """import numpy as np
x, y = np.array([1.0, 2.0]), np.array([0.5, -1.0])
W = np.array([[0.1, 0.2], [0.3, -0.4]])
z = W @ x
h = np.tanh(z)
loss = 0.5 * np.sum((h - y) ** 2)
dh = h - y
dz = dh * (1 - z**2)
dW = np.outer(dz, x)
print(loss)
"""
TWO_FUNCTIONS = """import numpy as np
def forward(W, x, y):
    z = W @ x
    h = np.tanh(z)
    return 0.5 * np.sum((h - y) ** 2), (z, h)
def backward(x, y, cache):
    z, h = cache
    dh = h - y
    dz = dh * (1 - z**2)
    return np.outer(dz, x)
x, y = np.array([1.0, 2.0]), np.array([0.5, -1.0])
W = np.array([[0.1, 0.2], [0.3, -0.4]])
loss, cache = forward(W, x, y)
dW = backward(x, y, cache)
"""
HOMEWORKS = {
    "a function": HOMEWORK,
    "a script": SCRIPT,
    "two functions": TWO_FUNCTIONS,
    "a helper that is right": SCRIPT.replace(
        "loss = 0.5 * np.sum((h - y) ** 2)\ndh = h - y",
        """def squared(h, y):
    loss, dh = 0.5 * np.sum((h - y) ** 2), h - y
    return loss, dh
loss, dh = squared(h, y)""",
    ),
    "a loop": HOMEWORK + "for _ in range(9):\n    W1 -= 0.1 * homework(W1, W2, x, y)[1]",
    "its own check": HOMEWORK + "import minigrad as mg\nmg.check_homework(homework, W1, W2, x, y)",
}


@pytest.mark.parametrize("code", HOMEWORKS.values(), ids=HOMEWORKS)
def test_the_wrong_line_of_homework_is_found(code):
    found = ask(code=code, tab="mistake")["homework"]
    (line,) = found["lines"]
    assert "z**2" in code.split("\n")[line - 1] and found["verdicts"]["z"] == "wrong" and "∂" in found["rule"]
    mended = ask(code=code.replace("z**2", "h**2"), tab="mistake")["homework"]
    assert mended["passed"] and not found["passed"] and set(mended["verdicts"].values()) <= {"right"}


def test_homework_that_cannot_be_checked_is_told_why():
    assert "No loss with gradients" in ask(code=SCRIPT.partition("dh =")[0], tab="mistake")["error"]["message"]
    assert "call it" in ask(code=HOMEWORK.partition("rng =")[0], tab="mistake")["error"]["message"]
    assert ask(code=SCRIPT.replace("h - y\n", "h - t\n"), tab="mistake")["error"]["line"] == 7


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


def test_a_loop_over_examples_in_a_function_is_drawn():
    reply = python(
        "def main():\n"
        "    w = mg.Tensor([0.1, 0.2])\n"
        "    for x, t in [([1.0, 2.0], 1.0), ([0.0, 1.0], -1.0)]:\n"
        "        ((w @ np.array(x) - t) ** 2).backward()\n"
        "        w.data, w.grad = w.data - 0.05 * w.grad, None\n"
        "main()"
    )
    assert reply["losses"] == pytest.approx([1.3**2]) and learners(reply) == {"w": True}


def test_the_last_loss_is_drawn_though_the_program_changes_its_weights_on_the_way_out():
    reply = python("w = mg.Tensor(3.0)\ntry:\n    L = w * w\nfinally:\n    w.data = 0.0")
    assert reply["losses"] == [9] and reply["controls"][0]["start"] == 3
    model = "text = mm.Corpus(['a b c', 'b a'])\nmodel = mm.RNN(mm.Vocabulary(text), embedding=2, hidden=3)\n"
    assert python(model + "mm.train(model, text, epochs=2)")["trainsItself"]


def test_what_a_loop_updates_is_a_weight_though_it_catches_every_exception():
    reply = python(
        "g, d = mg.Tensor(1.0), mg.Tensor(3.0)\n"
        "for _ in range(2):\n"
        "    try:\n        L = g * d\n    except: pass\n"
        "    L.backward()\n"
        "    g.data, d.data = g.data - 0.5, d.data - 1"
    )
    assert reply["losses"] == [1] and learners(reply) == {"g": True, "d": True}


def test_a_programs_own_class_can_be_pickled():
    reply = python("import pickle\nclass Net: pass\nprint(type(pickle.loads(pickle.dumps(Net()))) is Net)")
    assert reply["printed"] == "True\n"


def test_a_print_that_only_a_drag_reaches_is_as_on_a_computer(capsys):
    code = "w = mg.Tensor(1.0)\nL = w * w\nif w > 2:\n    print(L, L.name)"
    exec(IMPORTS + code.replace("1.0", "3.0"), {})
    assert python(code, values={"w": 3})["printed"] == capsys.readouterr().out


@pytest.mark.parametrize("wish", [{"tab": "steps"}, {"quick": True}, {"save": True}, {"save": True, "view": "layers"}])
def test_a_picture_that_is_cut_gives_no_advice_that_cannot_be_followed(wish, monkeypatch):
    monkeypatch.setattr("minigrad_models.playground.answers.LIMIT", 4)
    layers = "".join(f"W{i} = mg.Tensor(np.eye(2) * {i}); h{i} = mg.tanh(W{i} @ h{i - 1})\n" for i in range(1, 8))
    reply = json.dumps(python(f"h0 = np.ones(2)\n{layers}L = h7.sum()", **wish))
    assert "Cut to" in reply and "limit=" not in reply


LOOP = """
W, x, h = mg.Tensor([[0.5, -0.2], [0.1, 0.3]]), np.ones(2), np.zeros(2)
{before}
opt = mg.optim.Adam([W], lr=0.1)
for i in range(3):
    x[0] = i + 1
    h = mg.tanh(W.T @ x + W[0] * h + W.detach()[1])
    L = (h**2).sum()
    opt.zero_grad()
    L.backward()
    {update}
    h = h.detach()
x[:] = 0
print(f"{{W.grad[0, 0]:.4g}}")
"""


@pytest.mark.parametrize("update", ["opt.step()", "W.data -= 0.1 * W.grad", "W.data[0] -= 0.1"])
@pytest.mark.parametrize("before", ["", "import copy; W = copy.deepcopy(W)"])
def test_the_gradient_that_is_shown_is_the_last_that_the_loop_computed(before, update):
    reply = python(LOOP.format(before=before, update=update), chosen="W", cell=[0, 0])
    assert reply["printed"].strip() in "".join(reply["derivation"]["pages"])
