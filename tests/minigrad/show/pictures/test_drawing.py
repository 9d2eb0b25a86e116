import itertools
import os
import re
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest
from matplotlib.font_manager import findSystemFonts
from matplotlib.image import imread

import minigrad as mg
import minigrad_models as mm
from minigrad.show.pictures import picture
from minigrad.show.pictures.palette import FAINT, KINDS, NEGATIVE, POSITIVE

SVG = "{http://www.w3.org/2000/svg}"


class Drawn:
    """A picture as a reader gets it: the text in each box and on each arrow."""

    def __init__(self, L, **options):
        self.root = ElementTree.fromstring(mg.draw(L, **options).pipe(format="svg"))
        self.boxes, self.arrows, self.groups = (
            {" ".join(self.lines(g)): g for g in self.root.iter(f"{SVG}g") if g.get("class") == kind}
            for kind in ("node", "edge", "cluster")
        )
        self.text = " ".join(self.lines(self.root))

    @staticmethod
    def lines(element):
        return [text.text.replace("\xa0", " ").strip() for text in element.iter(f"{SVG}text") if text.text.strip()]

    def box(self, start):
        (found,) = (g for text, g in self.boxes.items() if text.startswith(start))
        return found

    def place(self, start):
        first = self.box(start).find(f"{SVG}text")
        return float(first.get("x")), float(first.get("y"))

    def stroke(self, label):
        path = self.arrows[label].find(f"{SVG}path")
        return path.get("stroke"), float(path.get("stroke-width", 1))


@pytest.fixture(scope="module")
def neuron():
    return Drawn(mm.neuron().L)


def test_each_box_has_its_equation_value_and_gradient(neuron):
    assert set(neuron.boxes) == {
        *("w₁ = 0.5 ∇ 0.3077", "w₂ = −0.3 ∇ −0.728", "x = 1.5", "y = 1"),
        *("b = w₁·x 0.75 ∇ 0.2051", "h = tanh(b) 0.6351 ∇ 0.3438", "a = w₂·h −0.1905 ∇ −1.146"),
        *("o = tanh(a) −0.1883 ∇ −1.188", "L = 0.5·(y − o)² 0.706 ∇ 1"),
    }
    across = [neuron.place(f"{name} =")[0] for name in ("w₁", "b", "h", "a", "o", "L")]
    assert across == sorted(across)


def test_an_arrows_hue_and_width_are_the_sign_and_size_of_its_label(neuron):
    labels = {"x 1.5", "1 − h² 0.5966", "w₂ −0.3", "h 0.6351", "1 − o² 0.9646", "−(y − o) −1.188"}
    assert set(neuron.arrows) == {*labels, ""}
    assert all(neuron.stroke(label)[0] == (NEGATIVE if " −" in label[-7:] else POSITIVE) for label in labels)
    assert neuron.stroke("w₂ −0.3")[1] < neuron.stroke("1 − o² 0.9646")[1] < neuron.stroke("x 1.5")[1]


def test_parameters_inputs_and_constants_are_told_apart():
    w, x = mg.Tensor(np.ones(5), name="w"), mg.Tensor(np.ones(5), name="x", requires_grad=False)
    drawn = Drawn((w * x * np.arange(5.0)).sum().named("L"))
    fills = {g[0].get("fill") for g in drawn.boxes.values()}
    assert fills == {KINDS[kind][0] for kind in ("parameter", "input", "constant", "result")}


def test_drawing_shows_this_losss_gradient_and_changes_nothing():
    w = mg.Tensor(3.0, name="w")
    L = w * w
    assert "∇ 6" in mg.draw(L).source and w.grad is None
    (10 * L).backward()
    assert "∇ 6<" in mg.draw(L).source and w.grad == 60


def test_a_worksheet_hides_values_or_gradients():
    L = mm.neuron().L
    no_values, no_gradients = Drawn(L, values=False, gradients=False).text, Drawn(L, gradients=False, digits=2).text
    assert "0.75" not in no_values and "w₁ = 0.5" in no_values and "h = tanh(b)" in no_values
    assert "0.64" in no_gradients and "0.31" not in no_gradients and "1 − h²" not in no_gradients


def test_a_worksheet_has_the_numbers_of_its_small_matrices():
    W, x = mg.Tensor(np.arange(11.0, 21).reshape(2, 5), name="W"), mg.Tensor(np.ones(5), name="x")
    drawn = Drawn((W @ x).named("z").sum(), values=False, gradients=False)
    assert drawn.lines(drawn.box("W")) == ["W", *map(str, range(11, 21)), "∇"] and "65" not in drawn.text


def test_shapes_and_norms_show_only_if_needed_or_asked_for():
    L = (mg.Tensor(np.ones((2, 4)), name="W") @ mg.Tensor(np.ones((4, 50)), name="X")).sum()
    plain, sized = Drawn(L).text, Drawn(L, sizes=True).text
    assert "of 4×50" in plain and "2×4" not in plain and "norm" not in plain
    assert "2×4" in sized and "norm 2.83" in sized


def test_rounding_noise_is_not_painted():
    X, b = np.random.default_rng(0).normal(size=(7, 3)), mg.Tensor(np.zeros(3), name="b")
    Z = X + b
    L = mg.tanh(Z - Z.mean(axis=0)).sum()
    L.backward()
    assert b.grad.any()
    drawn = Drawn(L)
    assert drawn.lines(drawn.box("b")) == ["b", *"000", "∇", *"000"]


def test_a_weight_has_a_real_subscript_and_a_word_none():
    C = mg.Tensor(np.ones((1, 2))).named("W_h", labels={0: ["a_b"]})
    source = mg.draw(C[0].sum()).source
    assert "W<sub>h</sub>" in source and "‘a_b’" in source


def test_wrt_dims_all_but_the_paths_to_it():
    net = mm.neuron()
    drawn = Drawn(net.L, wrt=net.w2)
    bright = {text.split()[0] for text, g in drawn.boxes.items() if g[0].get("stroke") != FAINT}
    assert bright == {"w₂", "a", "o", "L"}


def test_a_box_for_each_op_equation_or_module():
    net = mg.nn.MLP([2, 3, 1], seed=0)
    L = ((net(mg.Tensor([1.0, 2.0], name="x", requires_grad=False)) - 1) ** 2).sum().named("L")
    ops, equations, modules = (Drawn(L, boxes=boxes) for boxes in ("ops", "equations", "modules"))
    assert len(ops.boxes) > len(equations.boxes) > len(modules.boxes)
    assert set(filter(None, equations.groups)) == {"MLP", "Linear"}
    assert sum("Linear" in text for text in modules.boxes) == 2


def test_an_rnns_steps_stand_side_by_side_or_fold(rnn):
    L = rnn.loss("the keys are", "here")
    drawn = Drawn(L)
    assert {"step 1: <s>", "step 2: the", "step 3: keys", "step 4: are"} <= set(drawn.groups)
    across, down = zip(*(drawn.place(f"h{t} =") for t in "₁₂₃₄"))
    assert list(across) == sorted(across) and max(down) - min(down) < 40
    assert Drawn(L, steps="folded").box("4 steps") is not None


def test_the_two_step_rnn_fits_a_slide_at_16_points():
    # Graphviz fits its boxes to the font that it finds, and the last resort, DejaVu Sans, is a tenth wider.
    if not any(re.match("arial|liberationsans|helvetica", os.path.basename(f), re.I) for f in findSystemFonts()):
        (pytest.fail if os.environ.get("MINIGRAD_REQUIRE_ALL") else pytest.skip)("no font with Arial's widths")
    root = Drawn(mm.two_step_rnn().L).root
    width, height = (float(root.get(side).removesuffix("pt")) for side in ("width", "height"))
    assert width <= 960 and height <= 540
    assert min(float(text.get("font-size")) for text in root.iter(f"{SVG}text")) >= 16


def test_names_that_look_like_markup_are_shown_as_typed(markup):
    names, L = markup
    drawn = Drawn(L)
    assert len(drawn.boxes) == len(names) + 1
    assert all(drawn.box(f"{name} = {i + 1} ") is not None for i, name in enumerate(names))


@pytest.mark.parametrize(
    "suffix, start", [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_every_format_is_written_with_no_graphviz_on_the_machine(suffix, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    picture = mg.draw(mm.neuron().L, tmp_path / f"graph.{suffix}")
    assert isinstance(picture, graphviz.Digraph)
    assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(start)


def test_jupyter_and_render_need_no_graphviz_either(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    picture = mg.draw(mm.neuron().L)
    assert "tanh(b)" in picture._repr_mimebundle_()["image/svg+xml"]
    assert picture.render(tmp_path / "graph", format="svg") == str(tmp_path / "graph.svg")
    assert "tanh(b)" in (tmp_path / "graph.svg").read_text("utf-8")


def test_without_pygraphviz_it_runs_dot_or_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="pip install pygraphviz"):
        mg.draw(mm.neuron().L, tmp_path / "graph.svg")
    (dot := tmp_path / "dot").write_text(f"#!{sys.executable}\nimport sys\nprint(sys.argv[1:], input())")
    dot.chmod(0o755)
    assert mg.draw(mm.neuron().L).pipe(format="svg").startswith(b"['-Kdot', '-Tsvg'] digraph")


def test_an_old_backport_beside_pygraphviz_does_no_harm(tmp_path, monkeypatch):
    (tmp_path / "pathlib.py").write_text("from collections import Sequence")
    monkeypatch.setattr(picture, "_package_folder", lambda name: tmp_path / name)
    assert "tanh(b)" in Drawn(mm.neuron().L).text


@pytest.mark.parametrize("view", ["graph", "layers"])
def test_a_failed_write_leaves_the_old_picture(view, tmp_path, package):
    package("resource")
    (file := tmp_path / "old.svg").write_text("old")
    program = f"""
import resource, minigrad as mg
L = mg.tanh(mg.Tensor(2.0, name="w") * mg.Tensor(1.0, name="x"))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
mg.draw(L, {str(file)!r}, view={view!r})
"""
    run = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert re.search("^OSError: .*File too large", run.stderr, re.MULTILINE) and file.read_text() == "old"


def test_direction_and_resolution(tmp_path):
    L = mm.neuron().L
    across, down = zip(*map(Drawn(L, direction="down").place, ("h =", "o =")))
    assert down[0] + 100 < down[1] and abs(across[0] - across[1]) < 100
    for dpi in (30, 60):
        mg.draw(L, tmp_path / f"{dpi}.png", dpi=dpi)
    assert imread(tmp_path / "60.png").shape[1] == pytest.approx(2 * imread(tmp_path / "30.png").shape[1], abs=2)


def test_a_long_rnn_is_folded_with_a_notice(rnn):
    drawn = Drawn(rnn.loss("the keys " * 250))
    assert "501 steps are folded" in drawn.text and len(drawn.boxes) < 20


def test_a_network_of_scalars_on_many_points_has_a_box_for_each_layer():
    rng = np.random.default_rng(0)
    W, V = ([mg.Tensor(w, name=name) for w in rng.normal(size=16)] for name in "wv")
    hs = [[mg.tanh(w * x).named("h") for w in W] for x in rng.normal(size=20)]
    drawn = Drawn(sum(sum(v * x for v, x in zip(V, h)).named("o") ** 2 for h in hs))
    assert len(drawn.boxes) < 8 and "320 equations like h" in drawn.text and "16 parameters such as w₁" in drawn.text


def test_a_long_chain_is_cut_with_a_notice(chain):
    drawn = Drawn(chain(3000), limit=10)
    assert "Cut to the 10 boxes nearest L, of 3,000" in drawn.text and "2,990 more boxes" in drawn.text


def test_a_huge_tensor_shows_its_touched_rows_and_largest_entries_with_their_words():
    words = [f"word{i}" for i in range(10_000)]
    model = mm.FeedForward(mm.Vocabulary(mm.Corpus(words)), context=2, embedding=4, hidden=4)
    model.b_2.data[model.vocab.encode("word5000")] += 9
    drawn = Drawn(model.loss("word7777 word42", "word9000"))

    def words_in(box):
        return set(re.findall(r"word\d+", " ".join(drawn.lines(drawn.box(box)))))

    assert words_in("C ") == {"word7777", "word42"}
    assert {"word5000", "word9000"} <= words_in("ŷ =") and "4 of 10,002 entries" in drawn.text


def test_a_script_that_no_font_has_points_to_svg(tmp_path):
    L = mg.Tensor(1.0, name="नमस्ते") * 2
    with pytest.warns(UserWarning, match="Save it as SVG"):
        mg.draw(L, tmp_path / "graph.png")
    assert "नमस्ते" in Drawn(L).text


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300, np.zeros(0), np.ones((2, 3, 4))])
def test_odd_values_are_drawn(value):
    assert Drawn((mg.Tensor(value, name="w") * 2).sum().named("L")).box("w") is not None


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"path": "graph.jpg"}, ValueError, "must end in one of .svg"),
        ({"path": "no/such/graph.svg"}, FileNotFoundError, "there is no folder"),
        ({"path": {"w": 1}}, TypeError, "pass options by keyword"),
        ({"boxes": "all"}, ValueError, "equations, ops, modules"),
        ({"direction": "LR"}, ValueError, "right, down, up, left"),
        ({"digits": 0}, ValueError, "from 1 to 17"),
        ({"wrt": mg.Tensor(1.0)}, mg.GraphError, "re-ran the notebook cell"),
    ],
)
def test_a_mistake_says_what_to_do(arguments, error, message):
    with pytest.raises(error, match=message):
        mg.draw(mm.neuron().L, **arguments)


def batch_norm_net():
    nn = mg.nn
    hidden = [layer for _ in range(2) for layer in (nn.Linear(5, 5, seed=0), nn.BatchNorm1d(5), nn.ReLU())]
    scores = nn.Sequential(*hidden, nn.Linear(5, 3, seed=0))(np.random.default_rng(0).normal(size=(8, 5)))
    return mg.cross_entropy(scores, np.arange(8) % 3)


def tiny_cnn():
    X, K = np.random.default_rng(0).normal(size=(7, 7)), mg.Tensor(np.ones((2, 2)), name="K")
    Z = [(X[i : i + 2, j : j + 2] * K).sum().named("z") for i in range(6) for j in range(6)]
    return mg.cross_entropy(mg.Tensor(np.ones((2, 36)), name="W") @ mg.relu(mg.stack(Z)), 1)


def pooling_cnn():
    X, K = np.random.default_rng(0).normal(size=(6, 6)), mg.Tensor(np.ones((3, 3)), name="K")
    A = mg.relu(sum((X[i : i + 4, j : j + 4] * K[i, j]).named("Z") for i in range(3) for j in range(3)))
    return mg.cross_entropy(A.reshape(2, 2, 2, 2).max(axis=(1, 3)).reshape(4), 1)


@pytest.mark.parametrize("loss", [batch_norm_net, tiny_cnn, pooling_cnn])
def test_coursework_is_at_most_three_times_as_long_as_wide(loss):
    root = Drawn(loss()).root
    short, long = sorted(float(root.get(side).removesuffix("pt")) for side in ("width", "height"))
    assert long <= 3 * short


def folded_rnn(cell, target):
    model = mm.RNN(mm.Vocabulary(mm.Corpus(["the students open their books"] * 3)), cell=cell)
    return model.loss("the students open their", target=target), {"steps": "folded"}


@pytest.mark.parametrize(
    "make",
    [
        *(
            partial(folded_rnn, *case)
            for case in [("elman", "books"), ("elman", None), ("lstm", "open"), ("gru", None)]
        ),
        *(lambda loss=loss: (loss(), {}) for loss in (batch_norm_net, tiny_cnn, pooling_cnn)),
    ],
)
def test_no_quarter_of_the_picture_is_empty(make):
    """No rectangle of half its width and half its height, wherever it lies, is free of boxes."""
    L, options = make()
    drawn = Drawn(L, **options)
    outlines = (next(x for x in g if x.tag in (f"{SVG}path", f"{SVG}polygon")) for g in drawn.boxes.values())
    corners = [np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", x.get("d") or x.get("points")), float) for x in outlines]
    lows, highs = np.array([x.min(axis=0) for x in corners]), np.array([x.max(axis=0) for x in corners])
    half = (highs.max(axis=0) - lows.min(axis=0)) / 2
    for shift in itertools.product(np.linspace(0, 1, 11), repeat=2):
        start = lows.min(axis=0) + half * shift
        assert ((lows < start + half) & (highs > start)).all(axis=1).any(), shift


def test_a_long_graph_wraps_like_a_text_unless_it_is_given_a_direction():
    h = mg.Tensor(0.5, name="x")
    for i in range(14):
        h = mg.tanh(h * 1.1).named(f"h{i}")
    places = [(round(y / 60), x) for x, y in map(Drawn(h).place, [f"h{i} =" for i in range(14)])]
    assert places == sorted(places) and places[0][0] < places[-1][0]
    assert np.ptp([y for _, y in map(Drawn(h, direction="right").place, ["h0 =", "h13 ="])]) < 30


def test_an_answer_key_has_the_numbers_that_the_blanks_ask_for():
    W, X = np.arange(11.0, 27).reshape(4, 4), mg.Tensor(2 * np.eye(4), name="X")
    drawn = Drawn((mg.Tensor(W, name="W") @ X).named("Z").sum())
    assert drawn.lines(drawn.box("Z ="))[2:] == [*(f"{z:g}" for z in 2 * W.ravel()), "∇", *"1" * 16]


def test_a_name_will_do_for_a_tensor():
    net = mm.neuron()
    assert mg.draw(net.L, wrt="w2").source == mg.draw(net.L, wrt=net.w2).source
