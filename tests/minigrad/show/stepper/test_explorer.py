"""`explore` and its slides, without a browser. test_page.py plays the page."""

import json
import re

import numpy as np
import pytest
from matplotlib.image import imread

import minigrad as mg
import minigrad_models as mm
from minigrad.show.stepper import Steps


def story_of(L, **options):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', mg.explore(L, **options).html)[1])


def sums(story, phase):
    """(title, the value of each term) for each frame of a pass."""
    frames = [frame for frame in story["frames"] if frame["phase"] == phase]
    return [("".join(f["title"]), [story["grids"][term[3]]["summary"] for term in f["terms"]]) for f in frames]


def test_the_neurons_backward_pass_and_update_are_the_lectures():
    net = mm.neuron()
    story = story_of(net.L)
    assert sums(story, "backward") == [
        ("Start at L", ["1"]),
        ("From L back to o", ["1", "−1.188", "−1.188"]),
        ("From o back to a", ["−1.188", "0.9646", "−1.146"]),
        ("From a back to w₂", ["−1.146", "0.6351", "−0.728"]),
        ("From a back to h", ["−1.146", "−0.3", "0.3438"]),
        ("From h back to b", ["0.3438", "0.5966", "0.2051"]),
        ("From b back to w₁", ["0.2051", "1.5", "0.3077"]),
    ]
    assert [values[-1] for _, values in sums(story, "update")] == ["0.4692", "−0.2272", "0.6464"]
    assert (net.w1.item(), net.w1.grad) == (0.5, None)


def test_a_shared_weights_contributions_add_up():
    frames = sums(story_of(mm.two_step_rnn().L), "backward")
    assert [values[-2:] for title, values in frames if "back to W_e" in title] == [
        ["0.5029", "0.5029"],
        ["0.3105", "0.8135"],
    ]


def test_the_rate_and_the_parameters_can_be_chosen():
    net = mm.neuron()
    update, new_loss = sums(story_of(net.L, lr=0.5, update=[net.w2]), "update")
    assert update == ("Update w₂", ["−0.3", "0.5", "−0.728", "0.06399"])
    assert new_loss[1][-1] == f"{mm.neuron(w2=0.063989).L:.4g}"


def ending(L, **options):
    """The last frame's words, and the new loss."""
    story = Steps(L, **options).data(panels=False)
    return "".join(story["frames"][-1]["words"]), sums(story, "update")[-1][1][-1]


def test_the_update_moves_the_weights_and_says_so():
    w1, w2, x, y = map(mg.Tensor, (0.5, -0.3, 1.5, 1.0))
    L = 0.5 * (y - mg.tanh(w2 * mg.tanh(w1 * x))) ** 2
    words, loss = ending(L, names=locals())
    assert loss == "0.6464" and "moves w1 and w2, and leaves x and y alone" in words
    assert "moves x, and leaves w1, w2 and y alone" in ending(L, names=locals(), update=[x])[0]
    assert "moves w2, and leaves w1, x and y alone" in ending(L, names=locals(), update=["w2"])[0]


def test_a_python_if_that_would_go_the_other_way_gives_no_new_loss():
    w = mg.Tensor(0.02, name="w")
    assert "The new loss is not known" in ending(3 * w if w > 0 else -5 * w)[0]


@pytest.mark.parametrize(
    "names, loss, moved",
    [
        ("w x₁ X_train inputs y_true target", lambda w, *data: w * sum(data), "w"),
        ("W_h h0 c1", lambda W_h, h0, c1: W_h * h0 + c1, "W_h c1"),
        ("input_weights x", lambda a, x: a * x, "input_weights"),
        ("x y", lambda x, y: x**2 + y**2, "x y"),
        ("slope price", lambda a, d: (d - 2 * a) ** 2, "slope"),
        ("slope price", lambda a, d: mg.mse(2 * a, d), "slope"),
        ("slope offset y", lambda a, c, y: (y - 2 * a - c) ** 2, "slope offset"),
        ("w b", lambda w, b: (2 * w - b) ** 2, "w b"),
        ("p q", lambda p, q: (p - q) ** 2 + (2 * p - q), "p q"),
    ],
)
def test_inputs_and_targets_are_known_by_name_or_by_use(names, loss, moved):
    L = loss(*(mg.Tensor(i + 0.5, name=name) for i, name in enumerate(names.split())))
    assert [t.name for t in Steps(L).update] == moved.split()


def test_unnamed_data_around_a_layer_stays():
    layer = mg.nn.Linear(2, 1)
    assert set(Steps(mg.mse(layer(mg.Tensor([1, 2])), mg.Tensor([3]))).update) == set(layer.parameters())


def test_a_step_that_is_too_long_is_told():
    words, loss = ending(mg.Tensor(1.0) ** 2, lr=2)
    assert loss == "9" and "The loss rose: the step was too long" in words and "--lr" in words


@pytest.mark.parametrize(
    "w, loss, new, verdict",
    [
        (0.1, lambda w: (mg.where(w > 0, w, 0.01 * w) + 1) ** 2, "0.9976", "fell"),
        (0.02, lambda w: mg.where(w > 0, w * 3, w * -5), "1.4", "rose"),
        (0.02, lambda w: w * np.sign(w), "0.08", "rose"),
        ([2.05, 2], lambda w: w[w == w.max()].named("largest").sum(), "2", "fell"),
    ],
)
def test_the_new_loss_is_that_of_the_formula_at_the_new_weights(w, loss, new, verdict):
    L = loss(mg.Tensor(w, name="w"))
    words, shown = ending(L)
    assert shown == new and f"The loss {verdict}" in words and Steps(L).data()["boxes"]


def test_a_new_loss_that_the_graph_cannot_give_is_not_made_up():
    w = mg.Tensor([0.05, 2], name="w")
    assert "The new loss is not known" in ending(w[w > 0].sum())[0]


def test_a_language_model_opens_in_its_layers_and_anything_else_in_its_graph(rnn, feedforward_loss):
    assert [Steps(L).view for L in (rnn.loss("the keys"), feedforward_loss, mm.neuron().L)] == ["layers"] * 2 + [
        "graph"
    ]
    assert Steps(feedforward_loss, view="graph").data()["layers"] is None


def test_every_look_up_counts_the_rows_of_the_whole_text(rnn):
    frames = Steps(rnn.loss("the keys are")).story.frames
    assert [count for frame in frames for count in re.findall(r"a gradient: (\d+) of", frame.words)] == ["4"] * 4


def test_the_layers_are_built_forward_in_time_and_their_gradients_backward(rnn):
    steps = Steps(rnn.loss("the keys are", "here"))
    staging, titles = steps.staging, [frame.title.replace("\x02", "") for frame in steps.story.frames]
    states = [part for part in staging.layers.parts if part.kind == "hidden"]
    assert [titles[staging.appears["value"][h.id]][:10] for h in states] == [f"Compute h{t}" for t in "₁₂₃₄"]
    along = [a for a in staging.layers.arrows if a.tail in states and a.head in states]
    expected = ["From z₂ back to h₁", "From z₃ back to h₂", "From z₄ back to h₃"]
    assert [titles[staging.appears["gradient"][a.id]][:18] for a in along] == expected


def test_slides_of_the_layers_each_add_something(feedforward_loss, tmp_path):
    files = mg.explore(feedforward_loss, tmp_path / "steps.png", view="layers", dpi=30).files
    pictures = [imread(file)[:-20] for file in files]  # without their captions
    assert 8 < len(files) < len(Steps(feedforward_loss).story.frames)
    assert len({picture.tobytes() for picture in pictures}) == len(files)


def test_every_cell_of_an_lstm_has_arithmetic_that_adds_up(vocab):
    data = Steps(mm.RNN(vocab, cell="lstm", embedding=2, hidden=3).loss("the keys are here now")).data()
    for box in data["boxes"].values():
        gradient = data["grids"][box["terms"][-1][3]]
        if box["uses"] and "window" in gradient:
            parts = np.array([[as_number(cell.split(" = ")[-1]) for cell in use[4]] for use in box["uses"]])
            totals = list(map(as_number, gradient["texts"].split()))
            assert np.all(abs(parts.sum(axis=0) - totals) <= 0.011 * abs(parts).sum(axis=0))
        written = "".join(str(line) for block in box["derivation"] for line in block)
        assert all(f"{delta} = " in written for delta in re.findall("δ[₀-₉]+", written))
    (W_h,) = (box for box in data["boxes"].values() if box["name"] == "W_h")
    assert [use[0][:6] for use in W_h["uses"]] == [f"step {t}" for t in range(1, 7)]
    for working, result in (cell.split(" = ") for use in W_h["uses"] for cell in use[4]):
        worked = eval(working.replace("·", "*").replace("²", "**2").replace("−", "-"))
        assert worked == pytest.approx(as_number(result), rel=0.03)


@pytest.mark.parametrize("rows, working", [(2, "1 + 2 = 3"), (9, "9 + 8 + 7 + 6 smaller terms = 45")])
def test_a_cell_of_a_sum_or_a_matrix_product_lists_its_terms(rows, working):
    b, W = mg.Tensor([0.0, 0.0], name="b"), mg.Tensor(np.ones((1, 2)), name="W")
    x = np.arange(1.0, rows + 1)[:, None]
    L = ((np.ones((rows, 1)) @ W + b).named("z") * x).sum()
    cells = {box["name"]: box["uses"][0][4][0] for box in Steps(L).data()["boxes"].values() if box["uses"]}
    assert cells["b"] == cells["W"].replace("1·", "") == working


def as_number(text):
    return float(text.replace("−", "-"))


def test_an_answer_worked_from_the_rounded_numbers_is_within_the_slack():
    w = mg.Tensor(4.2, name="w")
    (asked,) = (
        f["question"] for f in Steps(mg.tanh(w)).data()["frames"] if f["question"] and "∂" in f["question"]["label"]
    )
    assert 0.1 * asked["answer"] < abs(1 - 0.9996**2 - asked["answer"]) <= asked["slack"]


def test_the_shape_changes_with_the_graph_and_not_with_its_numbers():
    losses = mm.neuron().L, mm.neuron(w1=-7, y=0).L, mm.two_step_rnn().L
    first, second, third = (Steps(L).data(panels=False)["shape"] for L in losses)
    assert first == second != third


def test_an_operand_shows_the_same_words_as_its_result(feedforward_loss):
    story = story_of(feedforward_loss)
    (frame,) = (frame for frame in story["frames"] if "".join(frame["title"]) == "Compute s")
    rows = {term[2][0]: story["windows"][story["grids"][term[3]]["window"]]["rows"] for term in frame["terms"]}
    assert rows["V"] == rows["b₂"] == rows["s"] and "books" in rows["s"]


@pytest.mark.parametrize("width", [(), (16,)])
def test_a_graph_of_300_nodes_stays_under_2_mb(chain, width):
    html = mg.explore(chain(300, *width)).html
    assert html.count('class="node"') >= 300 and len(html.encode()) < 2_000_000


def test_slides_are_numbered_and_share_one_layout(tmp_path):
    w = mg.Tensor(3.0, name="w")
    files = mg.explore((w * w).named("L"), tmp_path / "steps.png", dpi=40).files
    assert [file.name for file in files] == [f"steps-0{number}.png" for number in range(1, 8)]
    pictures = [imread(file) for file in files]
    assert len({picture.shape for picture in pictures}) == 1
    assert len({picture.tobytes() for picture in pictures}) == len(files)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda net: mg.explore(net.L, "steps.svg"), ValueError, ".html, .pdf, .png"),
        (lambda net: mg.explore(net.L, {"w": net.w1}), TypeError, "pass options by keyword"),
        (lambda net: mg.explore(net.L, view="flow"), ValueError, "is for draw"),
        (lambda net: mg.explore(mg.exp(net.w1), view="layers"), ValueError, "no layers"),
        (lambda net: mg.explore(net.L, lr=0), ValueError, "positive number"),
        (lambda net: mg.explore(net.L, update=[net.h]), ValueError, "computed from others"),
        (lambda net: mg.explore(net.L * np.ones(2)), ValueError, "scalar loss"),
        (lambda net: mg.explore(net.L.detach()), mg.GraphError, "no tracked tensor"),
    ],
)
def test_a_mistake_says_what_to_do(call, error, message):
    with pytest.raises(error, match=message):
        call(mm.neuron())
