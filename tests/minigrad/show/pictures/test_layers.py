import itertools
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

import minigrad as mg
import minigrad_models as mm
from minigrad.show.derivation import Chain
from minigrad.show.pictures.layers import Layers, NoLayers
from minigrad.show.pictures.lettering import spans
from minigrad.show.pictures.palette import NEGATIVE, POSITIVE, TARGET, tint
from minigrad.show.pictures.shapes import Label, Line, Rect

SENTENCE, REVIEW = "the students open their books", "a fine and moving film"
LONG = "the international community of manufacturers"
VOCAB = mm.Vocabulary(mm.Corpus([SENTENCE, REVIEW, LONG, "winter is cold"]))
LONGER, WIDEST = "corporate bonds mortgage-backed securities too", " ".join(letter * 30 for letter in "mwxyz")


def weights(*shape, name=None, seed=0):
    return mg.Tensor(np.random.default_rng([seed, *shape]).normal(0, 0.4, shape), name=name)


def classifier(pool):
    return mm.Classifier(VOCAB, ["pos", "neg"], pool=pool, length=40)


def on_its_own_words(Model, text, **options):
    return Model(mm.Vocabulary(mm.Corpus([text])), **options).loss(text)


def mlp():
    return ((mg.nn.MLP([3, 5, 4, 1], seed=1)(np.array([1, -2, 0.5])) - 1) ** 2).sum()


def attention(*batch):
    X = weights(*batch, 3, 2).data
    Q, K, V = (X @ weights(2, 2, name=f"W_{x}", seed=ord(x)) for x in "QKV")
    return (mg.softmax(Q @ np.matrix_transpose(K)) @ V).named("O")


def scalar_mlp(points, sizes):
    """As micrograd writes it: one tensor for each number."""
    rng = np.random.default_rng(0)
    layers = [[list(map(mg.Tensor, row)) for row in rng.normal(size=(n, m + 1))] for m, n in itertools.pairwise(sizes)]
    L = 0
    for point in rng.normal(size=(points, sizes[0])):
        x = [mg.Tensor(number, requires_grad=False) for number in point]
        for layer in layers:
            x = [mg.tanh(sum((w * v for w, v in zip(row, x)), row[-1])) for row in layer]
        L = L + (x[0] - 1) ** 2
    return L


ON_A_SLIDE = {
    "logistic": lambda: mm.Logistic(VOCAB).loss("winter is", "cold"),
    "feedforward": lambda: mm.FeedForward(VOCAB).loss("students open their", "books"),
    "rnn, one target": lambda: mm.RNN(VOCAB).loss(SENTENCE, "</s>"),
    **{cell: lambda cell=cell: mm.RNN(VOCAB, cell=cell).loss(SENTENCE) for cell in ("elman", "gru", "lstm")},
    **{pool: lambda pool=pool: classifier(pool).loss(REVIEW, "pos") for pool in ("mean", "max", "pad", "rnn")},
    "long words": lambda: mm.RNN(VOCAB, cell="lstm").loss(LONG),
    "longer words": lambda: on_its_own_words(mm.RNN, LONGER),
    "widest words": lambda: on_its_own_words(mm.RNN, WIDEST, cell="gru"),
    "widest words, feedforward": lambda: on_its_own_words(mm.FeedForward, WIDEST, context=5),
    "mlp": mlp,
    "attention": lambda: (attention() ** 2).sum(),
    "attention, one row": lambda: mg.cross_entropy(attention()[-1] @ weights(2, 3), 1),
    "scalar mlp": lambda: scalar_mlp(2, [2, 16, 16, 1]),
    "two-step rnn": lambda: mm.two_step_rnn().L,
}


def view(L, **options):
    return Layers(Chain(L), **options)


def shapes(layers, kind, id=None, waits_for=None):
    groups = (group for (_, name), group in layers.drawing.groups.items() if id in (None, name))
    chosen = (found for group in groups for phase, found in group.items() if waits_for in (None, phase))
    return [shape for found in chosen for shape in found if isinstance(shape, kind)]


def unstyled(text):
    """With h_t and h_(t−1) for subscripts."""
    return "".join(
        f"_{run.text if run.text.isalnum() else f'({run.text})'}" if run.drop else run.text for run in spans(text)
    )


def name(layers, part):
    return texts(layers, part.id)[0]


def texts(layers, id=None, waits_for=None):
    return [unstyled(label.text) for label in shapes(layers, Label, id, waits_for)]


def outline(layers, part):
    return shapes(layers, Rect, part.id)[0]


@pytest.fixture(scope="module")
def slides():
    return {name: view(loss()) for name, loss in ON_A_SLIDE.items()}


@pytest.mark.parametrize("model", ON_A_SLIDE)
def test_it_fits_a_slide_at_16_points_and_nothing_overlaps(slides, model):
    layers = slides[model]
    root = ElementTree.fromstring(layers.drawing.svg())
    assert float(root.get("width")[:-2]) <= 960 and float(root.get("height")[:-2]) <= 470
    assert {text.get("font-size") for text in root.iterfind(".//{*}text")} == {"16"}
    labels = shapes(layers, Label)
    assert not [(a, b) for a, b in itertools.combinations(labels, 2) if a.bounds.overlaps(b.bounds)]
    outlines = {part: outline(layers, part) for part in layers.parts}
    assert not [pair for pair in itertools.combinations(outlines.values(), 2) if Rect.overlaps(*pair)]
    for part, frame in outlines.items():
        assert {label for label in labels if label.bounds.overlaps(frame)} <= set(shapes(layers, Label, part.id))
    lines = [line.points for line in shapes(layers, Line) if line.stroke != "none"]
    x, y = np.concatenate([np.linspace(*ends, 40) for points in lines for ends in itertools.pairwise(points)]).T
    for label, b in ((label, label.bounds) for label in labels):
        assert not ((b.x < x) & (x < b.right) & (b.y < y) & (y < b.bottom)).any(), label


def test_nothing_overlaps_or_is_cut_off_as_a_browser_measures_the_text(slides, visit, tmp_path):
    (file := tmp_path / "slides.html").write_text(
        "<meta charset=utf-8>" + "".join(layers.drawing.svg() for layers in slides.values()), "utf-8"
    )
    measured = visit(file).evaluate(
        """[...document.querySelectorAll("svg")].map((svg) => [...svg.querySelectorAll("text")].map(
            (text) => [text.getBBox().x, text.getAttribute("y") - 12, text.getBBox().width, 15]))"""
    )
    for layers, boxes in zip(slides.values(), measured, strict=True):
        boxes = [Rect(*box) for box in boxes]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(box.x >= 0 and box.right <= layers.drawing.width for box in boxes)


def test_only_a_word_that_has_no_room_is_cut(slides):
    assert set(LONG.split()) <= set(texts(slides["long words"]))
    layers = slides["longer words"]
    words = [texts(layers, part.id, "")[2] for part in layers.parts if part.word]
    assert words == ["<s>", "corporate", "bonds", "mortgage-ba…", "securities", "too"]


def test_the_feed_forward_model_is_the_lectures_diagram():
    model = mm.FeedForward(VOCAB, embedding=2, hidden=4)
    layers = view(L := model.loss("students open their", "books"))
    assert [texts(layers, part.id, "")[:3] for part in layers.parts[:2]] == [
        ["c_1", "C", "students"],
        ["c_2", "C", "open"],
    ]
    assert [text for text in reversed(texts(layers)) if " = " in text and "L" not in text] == [
        *("c_i = C[w_i]", "h_1 = [c_1; c_2; c_3]"),
        *("h_2 = tanh(W·h_1 + b_1)", "ŷ = softmax(V·h_2 + b_2)"),
    ]
    heights = [outline(layers, part).y for part in layers.parts[2:]]
    assert heights == sorted(heights, reverse=True)
    row = model.C.data[VOCAB.encode("open")[0]]
    shown = [float(text.replace("−", "-")) for text in texts(layers, layers.parts[1].id, "value")]
    assert shown == pytest.approx(row, abs=0.005)
    assert [texts(layers, a.id, "") for a in layers.arrows[-2:]] == [["W"], ["V"]]
    L.backward()
    assert f"‖∂L/∂h_2‖ = {np.linalg.norm(layers.parts[-2].tensor.grad):.2f}" in texts(layers)
    assert f"L = −ln ŷ[books] = {L.item():.4g}" in texts(layers)


def test_the_bars_are_the_likeliest_words_and_the_target_however_unlikely():
    model = mm.FeedForward(VOCAB, embedding=2, hidden=4)
    model.b_2.data[VOCAB.encode("cold")] -= 200
    layers = view(model.loss("winter is", "cold"))
    words, numbers = (texts(layers, layers.parts[-1].id, "value")[i::2] for i in (0, 1))
    likeliest = model.predict("winter is", top=4)
    assert words == [token for token, _ in likeliest] + ["cold"]
    assert numbers[-1].endswith(f"← target, no. {len(VOCAB)}")
    assert list(map(float, numbers[:-1])) == pytest.approx([p for _, p in likeliest], rel=0.05)
    bars = [bar for bar in shapes(layers, Rect, layers.parts[-1].id, "value") if not bar.radius]
    lengths, gaps = [bar.width for bar in bars], np.diff([bar.y for bar in bars])
    assert gaps[-1] > gaps[0] + 5
    assert lengths[3] / lengths[0] == pytest.approx(likeliest[3][1] / likeliest[0][1], rel=1e-3)


@pytest.mark.parametrize("inputs", [1, 20])
def test_a_probability_is_not_rounded_up_to_1(inputs):
    layers = view(mg.cross_entropy(mg.Tensor(np.eye(2, inputs) * [[6], [0]]) @ np.ones(inputs), 0))
    assert any(text.startswith(">0.99") for text in texts(layers, layers.parts[-1].id, "value"))


def test_a_one_hot_shows_its_ones_over_their_words(slides):
    layers = slides["logistic"]
    labels = shapes(layers, Label, layers.parts[0].id)
    ones = [label.x for label in labels if label.text == "1"]
    assert ones == pytest.approx([label.x for label in labels if label.text in ("winter", "is")]) and len(ones) == 2


def test_an_rnn_is_a_row_of_states_whose_gradient_fades_backwards():
    model = mm.RNN(VOCAB, embedding=3, hidden=4)
    model.W_h.data *= 0.5
    layers = view(L := model.loss(SENTENCE, "</s>"))
    along = [a for a in layers.arrows if any(w is model.W_h for w in a.weights)]
    assert [(name(layers, a.tail), texts(layers, a.id, "")) for a in along] == [(f"h_{t}", ["W_h"]) for t in range(6)]
    frames = [outline(layers, a.head) for a in along]
    assert len({frame.y for frame in frames}) == 1 and frames == sorted(frames)
    assert "h_t = tanh(W_h·h_(t−1) + W_e·c_t + b_1)" in texts(layers)
    L.backward()
    back = [shapes(layers, Line, a.id, "gradient")[0] for a in along[1:]]
    for a, line in zip(along[1:], back):
        assert np.allclose(a.flow, a.tail.tensor.grad) and line.points[0][0] > line.points[-1][0]
    paleness = [sum(bytes.fromhex(line.stroke[1:])) for line in back]
    assert paleness == sorted(paleness, reverse=True) and paleness[0] > paleness[-1] + 200


@pytest.mark.parametrize("cell, order", [("gru", "rugh"), ("lstm", "ifogmh")])
def test_a_gated_cell_keeps_its_gates_in_one_order(slides, cell, order):
    layers = slides[cell]
    for step in range(1, 7):
        parts = sorted((x for x in layers.parts if x.layer.step == step), key=lambda x: -outline(layers, x).y)
        assert [name(layers, part) for part in parts] == list(order)


def test_pooling_shows_how_much_it_took_from_each_word(slides):
    assert texts(slides["mean"]).count("1/5") == 5
    layers = slides["max"]
    E = np.stack([part.value for part in layers.parts if part.word])
    won = np.bincount(E.argmax(axis=0), minlength=5) / E.shape[1]
    assert [text for text in texts(layers) if text.endswith("%")] == [f"{part:.0%}" for part in won]
    assert "x = [c_1; …; c_5; 0; …]" in texts(slides["pad"])


@pytest.mark.parametrize("spelling", ["W @ x", "x @ W", "linear", "rows", "columns"])
def test_a_small_mlp_is_circles_with_an_edge_for_each_weight(spelling):
    W, V, X = np.array([[1.0, -2, 3], [-4, 5, 6], [7, 8, -9]]) / 9, np.ones((1, 3)), np.array([[1.0, 2, 3], [0, 1, 0]])
    layer, x = {
        "W @ x": (lambda W, x: mg.Tensor(W) @ x, X[0]),
        "x @ W": (lambda W, x: x @ mg.Tensor(W.T), X[0]),
        "linear": (lambda W, x: mg.linear(x, mg.Tensor(W)), X),
        "rows": (lambda W, x: x @ mg.Tensor(W).T, X),
        "columns": (lambda W, x: mg.Tensor(W) @ x, X.T),
    }[spelling]
    layers = view(layer(V, mg.tanh(layer(W, x))).sum())
    assert np.allclose(layers.parts[1].value, np.tanh(W @ X[0]))
    edges = [line for line in shapes(layers, Line, layers.arrows[0].id, "") if line.points[0][0] > 90]
    edges.sort(key=lambda line: (line.points[1][0], line.points[0][0]))
    assert [line.stroke for line in edges] == [
        tint(POSITIVE if w > 0 else NEGATIVE, 0.2 + 0.65 * abs(w)) for w in W.flat
    ]
    assert ("Example 1 of 2." in texts(layers)) == (x.ndim == 2)


def test_linear_regression_shows_one_point():
    X = np.arange(12.0).reshape(4, 3)
    layers = view(((X @ mg.Tensor([1.0, 0, 2], name="w") + mg.Tensor(1.0, name="b")) ** 2).mean())
    assert [list(part.value) for part in layers.parts] == [[0, 1, 2], [5]] and "o = x·w + b" in texts(layers)


def test_a_softmax_written_by_hand_gets_bars_and_its_target():
    X, y = np.random.default_rng(0).random((8, 30)), np.arange(8)[::-1]
    S = mg.relu(X @ weights(30, 20, name="W1")) @ weights(20, 10, name="W2")
    E = mg.exp(S - S.max(axis=1, keepdims=True))
    P = E / E.sum(axis=1, keepdims=True)
    output = view(-mg.log(P[np.arange(8), y]).mean()).parts[-1]
    assert output.target == 7 and np.allclose(output.value, P.data[0])
    assert not view(mg.cross_entropy(S / 3, y)).parts[-1].is_distribution  # its probabilities are not softmax(S)
    assert not view(((S - 1) ** 2).mean()).parts[-1].is_distribution


def test_a_batch_of_windows_shows_the_words_of_one():
    C = weights(5, 4).named("C", labels={0: list("abcde")})
    h = mg.tanh(C[np.array([[0, 1, 2], [4, 3, 3]])].reshape(2, 12) @ mg.Tensor(np.zeros((12, 20))))
    layers = view(mg.cross_entropy(h @ weights(20, 5), [3, 1]))
    assert [part.word for part in layers.parts if part.word] == ["e", "d", "d"] and layers.parts[-1].target == 1
    assert "Prediction 2 of 2." in texts(layers)


def test_a_students_own_rnn_needs_no_names_or_groups():
    U, W, V, h = weights(8, 6), weights(8, 8), weights(6, 8), np.zeros(8)
    states = [h := mg.tanh(W @ h + U @ np.eye(6)[w]) for w in (0, 3, 2)]
    layers = view(mg.cross_entropy(mg.stack(states) @ V.T, [3, 2, 5]))
    assert [name(layers, part) for part in layers.parts if part.layer.loop or part.layer.starts is not None] == [
        "h_0",
        "h_1",
        "h_2",
        "h_3",
    ]
    assert [(name(layers, x.sources[0]), x.target) for x in layers.parts if x.kind == "output"] == [
        ("h_1", 3), ("h_2", 2), ("h_3", 5)
    ]  # fmt: skip


def test_a_students_own_gru_has_one_input_and_all_its_gates_at_every_step():
    W_z, U_z, W, U = (weights(2, 2, seed=seed) for seed in range(4))
    h, states = np.zeros(2), []
    for x in np.array([[1.0, 2], [3, 4], [1, 2]]):
        z = mg.sigmoid(W_z @ x + U_z @ h)
        states.append(h := (1 - z) * h + z * mg.tanh(W @ x + U @ h))
    layers = view((h**2).sum())
    assert [name(layers, part) for part in layers.parts if part.kind == "input"] == ["x_1", "h_0", "x_2", "x_3"]
    assert [part.layer.step for part in layers.parts if part.layer.loop] == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert layers.parts[-1].tensor is h and "p_t = sigmoid(W_1·x_t + W_2·h_(t−1))" in texts(layers)


def test_no_gradient_goes_back_to_an_rnns_untracked_inputs():
    W, U, h = weights(2, 3), weights(2, 2), np.zeros(2)
    for x in np.eye(3):
        h = mg.tanh(W @ x + U @ h)
    assert [a.tail.kind for a in view((h**2).sum()).arrows if a.flow is not None] == ["hidden"] * 2


def test_attention_written_by_hand_keeps_its_keys_and_values(slides):
    layers = slides["attention"]
    assert [part.tensor.name for part in layers.parts if part.attention] == ["O"] * 3
    said = " ".join(texts(layers))
    assert all(text in said for text in ("O = softmax(", "W_Q", "W_K", "W_V")) and "Example" not in said
    assert "Example 1 of 2." in texts(view(attention(2).sum()))
    assert "W_K" in " ".join(texts(view(mg.cross_entropy(attention().mean(axis=0) @ weights(2, 3), 1))))


@pytest.mark.parametrize("pool", ["mean", "sum", "max"])
def test_pooling_of_equal_rows_goes_by_its_own_name(pool):
    rows = mg.Tensor(np.zeros((4, 20)))[np.array([1, 3, 3])]
    assert view(mg.cross_entropy(weights(2, 20) @ getattr(rows, pool)(axis=0), 0)).parts[-2].joins == pool


def test_two_networks_side_by_side_are_not_drawn_as_one():
    a, b = (weights(2, n) @ mg.tanh(weights(n, 3) @ np.ones(3)) for n in (4, 5))
    with pytest.raises(NoLayers, match=r'side by side.*view="graph"'):
        view(((a - b) ** 2).sum())


def test_a_transformer_shows_its_blocks_and_its_attention():
    L = mm.Transformer(VOCAB, embedding=8, layers=2, heads=2).loss("the students open", "their")
    layers = view(L)
    assert {"Layer 1", "Layer 2", "attention", "feed-forward"} <= set(texts(layers))
    A = next(t for t in Chain(L).nodes if t.op and t.op.name == "softmax").data[0].mean(axis=0)
    attending = [part for part in layers.parts if part.attention]
    assert len(attending) == 8
    for part in attending[:4]:
        assert list(part.attention.values()) == pytest.approx(A[part.row, : part.row + 1])


def test_long_texts_are_cut_with_a_notice():
    rnn = view(mm.RNN(VOCAB, embedding=3, hidden=4).loss("the students " * 250))
    assert "The last 7 of 501 steps." in texts(rnn) and sum(bool(part.word) for part in rnn.parts) == 7
    assert "7 of 30 words are shown." in texts(view(classifier("max").loss(f"{REVIEW} " * 6)))


def test_values_and_gradients_can_be_left_out_and_a_weight_marked():
    net = mm.neuron()
    whole, blank = (mg.draw(net.L, view="layers", values=on, gradients=on).svg() for on in (True, False))
    assert all(text in whole and text not in blank for text in (">0.64<", "= 0.34<", "gradient’s size"))
    assert mg.draw(net.L, view="layers", wrt=net.w1).svg().count('class="marker"') == 1


def test_other_values_are_drawn_in_the_same_layout():
    net = mm.neuron()
    before, after = view(net.L), view(net.L, values={net.h: np.float64(0.25)})
    assert texts(after, after.parts[1].id, "value") == ["0.25"] and not shapes(after, Line, waits_for="gradient")
    assert [outline(before, x) for x in before.parts] == [outline(after, x) for x in after.parts]


def test_words_that_look_like_markup_are_shown_as_typed(markup, tmp_path):
    words = markup[0]
    C = weights(len(words), 2).named("<C>", labels={0: words})
    L = mg.cross_entropy(C[np.arange(len(words))].mean(axis=0) @ weights(2, 3), 0)
    root = ElementTree.fromstring(mg.draw(L, tmp_path / "words.png", view="layers", dpi=20).svg())
    assert {*words, "<C>"} <= {"".join(text.itertext()) for text in root.iterfind(".//{*}text")}


def test_a_bars_length_is_its_probability_also_after_an_update():
    s = mg.linear(np.ones(40), weights(30, 40, name="W"))
    P = mg.softmax(s)
    chain = Chain(-mg.log(P[1]))

    def target_bar(p):
        after = np.where(np.arange(30) == 1, p, (1 - p) / 29)
        (bar,) = (x for x in shapes(Layers(chain, {s: np.log(after), P: after}), Rect) if x.fill == tint(TARGET, 0.8))
        return bar.width

    assert target_bar(0.9) == pytest.approx(2 * target_bar(0.45)) == pytest.approx(9 * target_bar(0.1))


def test_png_and_pdf_have_the_same_size_and_the_pdf_real_text(tmp_path, program):
    drawing = view(mm.FeedForward(mm.Vocabulary(mm.Corpus([SENTENCE]))).loss("students open their", "books")).drawing
    drawing.write(tmp_path / "slide.png", dpi=72)
    pixels = imread(tmp_path / "slide.png")[..., :3]
    assert pixels.shape[:2] == pytest.approx((drawing.height, drawing.width), abs=1)
    green = np.array(list(bytes.fromhex(tint(TARGET, 0.8)[1:]))) / 255
    assert np.isclose(pixels, green, atol=0.01).all(axis=-1).sum() > 100
    drawing.write(tmp_path / "slide.pdf")
    read = subprocess.run([program("pdftotext"), "-bbox", tmp_path / "slide.pdf", "-"], capture_output=True).stdout
    assert {b"students", b"open", b"their"} <= set(re.findall(rb">(\w+)</word>", read))
    assert float(re.search(rb'page width="([\d.]+)', read)[1]) == pytest.approx(drawing.width, abs=1)


def test_a_script_that_the_font_lacks_points_to_svg(tmp_path):
    L = mg.Tensor(2.0, name="नमस्ते") * mg.Tensor(1.0, name="x")
    with pytest.warns(UserWarning, match="Save it as SVG") as caught:
        assert "नमस्ते" in mg.draw(L, tmp_path / "layers.png", view="layers", dpi=20).svg()
    assert len([warning for warning in caught if not issubclass(warning.category, DeprecationWarning)]) == 1


def test_its_svg_needs_neither_matplotlib_nor_graphviz():
    program = """
import sys
sys.modules.update(matplotlib=None, pygraphviz=None)
import minigrad as mg
L = mg.tanh(mg.Tensor(2.0, name="w") * mg.Tensor(1.0, name="x"))
assert all(mg.draw(L, view=view).pipe(format="svg").startswith(b"<svg") for view in ("layers", "flow"))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300, 0])
@pytest.mark.parametrize("width", [2, 20])
def test_odd_values_are_drawn(value, width):
    with np.errstate(all="ignore"):
        L = mg.cross_entropy(weights(3, width) @ mg.relu(mg.Tensor(np.full((width, 2), value)) @ np.ones(2)), 0)
    assert all(not re.search(r'"[^"]*(nan|inf)', mg.draw(L, view=view).svg()) for view in ("layers", "flow"))


def test_a_mistake_says_what_to_do():
    with pytest.raises(NoLayers, match='view="graph"'):
        mg.draw(mg.Tensor(1.0) ** 2, view="layers")
    for options, message in [
        ({"view": "layer"}, "graph, layers, flow"),
        ({"view": "layers", "boxes": "ops"}, 'options of view="graph"'),
        ({"view": "flow", "path": "flow.dot"}, "svg, .png, .pdf"),
    ]:
        with pytest.raises(ValueError, match=message):
            mg.draw(mm.neuron().L, **options)


def test_it_asks_for_the_weights_where_nothing_tells_them():
    first, A = (weights(3, 3, name=name, seed=seed) for seed, name in enumerate(["first", "A"]))
    L = mg.tanh(first @ A).sum()
    with pytest.raises(NoLayers, match=r"first, A\. List the weights, as in weights="):
        mg.draw(L, view="layers")
    for told, given in ([A], "first"), (["first"], "A"):
        assert f"{given}: the input" in texts(Layers(Chain(L, weights=told)))
    assert "first: the input" in mg.draw(L, view="layers", weights=["A"]).svg()


def test_the_gradient_of_one_example_is_labelled_as_such():
    h = mg.tanh(weights(8, 20).data @ weights(20, 20)).named("h")
    layers = view(L := mg.cross_entropy(h @ weights(20, 3), np.arange(8) % 3))
    L.backward()
    assert f"‖∂L/∂h‖ = {np.linalg.norm(h.grad[0]):.2f} for this example" in texts(layers)


def test_an_op_that_mixes_rows_gets_its_equation_for_the_whole_arrays():
    h = mg.tanh(weights(4, 20).data @ weights(20, 20, name="W")).named("h")
    mixed = (h - h.max(axis=0)).named("m")
    assert "m = h − max(h, axis=0)" in texts(view((mixed @ weights(20, 3)).sum()))


def test_words_name_the_rows_of_a_table_and_the_classes():
    C = weights(4, 20, name="C")
    L = mg.cross_entropy(C[np.array([3, 1])].mean(axis=0) @ weights(20, 2, name="W"), 1)
    layers = view(L, words={"C": list("abcd"), "W": ["bad", "good"]})
    assert [part.word for part in layers.parts if part.word] == ["d", "b"] and "good" in texts(layers)
    with pytest.raises(ValueError, match="no axis"):
        view(L, words=list("abc"))


def test_every_weight_has_a_rectangle_over_its_symbol(slides):
    layers = slides["feedforward"]
    assert sorted(t.name for t in layers.weights.values()) == ["C", "V", "W", "b₁", "b₂"]
    assert all(shapes(layers, Rect, id) for id in layers.weights)


def test_an_rnn_with_one_matrix_has_an_input_at_every_step():
    W, h = weights(5, 2, name="W"), np.zeros(2)
    for x in mg.Tensor(weights(3, 3).data, requires_grad=False):
        h = mg.tanh(mg.concatenate([h, x]) @ W)
    layers = view((h**2).sum())
    assert [name(layers, x) for x in layers.parts if x.kind == "input" and x.value.any()] == ["x_1", "x_2", "x_3"]
    assert "h_t = tanh([h_(t−1); x_t]·W)" in texts(layers)


def test_words_that_are_not_shown_keep_their_numbers():
    C = weights(40, 20, name="C")
    pooled = mg.stack([C[i] for i in range(29, -1, -1)]).max(axis=0).named("m")
    layers = view(mg.cross_entropy(pooled @ weights(20, 2), 0))
    assert "m = max(c_1, …, c_30)" in texts(layers)
    assert all(name(layers, x) == f"c_{30 - int(x.word[4:])}" for x in layers.parts if x.word)
