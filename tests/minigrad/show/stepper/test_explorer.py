"""`explore` and its slides, without a browser. test_page.py plays the page."""

import json
import re

import numpy as np
import pytest
from matplotlib.image import imread

import minigrad as mg
import minigrad_models as mm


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
        ("From L back to o", ["1", "−1.188", "−1.188", "−1.188"]),
        ("From o back to a", ["−1.188", "0.9646", "−1.146", "−1.146"]),
        ("From a back to w₂", ["−1.146", "0.6351", "−0.728", "−0.728"]),
        ("From a back to h", ["−1.146", "−0.3", "0.3438", "0.3438"]),
        ("From h back to b", ["0.3438", "0.5966", "0.2051", "0.2051"]),
        ("From b back to w₁", ["0.2051", "1.5", "0.3077", "0.3077"]),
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


def test_a_step_that_is_too_long_is_told():
    w = mg.Tensor(1.0)
    assert "the step was too long" in "".join(story_of(w**2, lr=2)["frames"][-1]["words"])


def test_an_operand_shows_the_same_words_as_its_result(feedforward_loss):
    story = story_of(feedforward_loss)
    (frame,) = (frame for frame in story["frames"] if "".join(frame["title"]) == "Compute s")
    V, _, b, s = (story["windows"][story["grids"][term[3]]["window"]]["rows"] for term in frame["terms"])
    assert V == b == s and "books" in s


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
        (lambda net: mg.explore(net.L, "steps.svg"), ValueError, ".html .pdf .png"),
        (lambda net: mg.explore(net.L, lr=0), ValueError, "positive number"),
        (lambda net: mg.explore(net.L, update=[net.h]), ValueError, "computed from others"),
        (lambda net: mg.explore(net.L * np.ones(2)), ValueError, "scalar loss"),
        (lambda net: mg.explore(net.L.detach()), mg.GraphError, "no tracked tensor"),
    ],
)
def test_a_mistake_says_what_to_do(call, error, message):
    with pytest.raises(error, match=message):
        call(mm.neuron())
