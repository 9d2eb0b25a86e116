"""Everything in the layers view is a claim. These tests read each one back, on random networks with random names."""

import itertools
import re
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad.show.derivation import Chain
from minigrad.show.pictures.layers import Layers, NoLayers
from minigrad.show.pictures.lettering import spans, symbol
from minigrad.show.pictures.palette import INK
from minigrad.show.pictures.shapes import Label, Line, Rect

GALLERY = runpy.run_path(str(Path(__file__).parents[4] / "docs" / "gallery.py"))
SIGMOIDS = [mg.sigmoid, lambda z: 1 / (1 + np.exp(-z)), lambda z: np.exp(z) / (1 + np.exp(z))]
RELUS = [mg.relu, lambda z: np.maximum(0, z), lambda z: z * (z > 0), lambda z: np.where(z > 0, z, 0)]
ACTIVATIONS = [*SIGMOIDS, *RELUS, np.tanh, np.sin, lambda z: z / (1 + z**2)]  # no idiom has the last two
PRODUCTS = {  # W has a row for each output
    "W @ x": (lambda W: W, lambda W, x: W @ x),
    "x @ W": (np.transpose, lambda W, x: x @ W),
    "x @ W.T": (lambda W: W, lambda W, x: x @ W.T),
    "linear": (lambda W: W, lambda W, x: mg.linear(x, W)),
    "einsum": (lambda W: W, lambda W, x: np.einsum("ij,...j->...i", W, x)),
}


class RandomNetwork:
    """If it is `told` its weights, even names that mislead must do no harm."""

    def __init__(self, seed, told):
        self.rng, self.told, self.weights, self.data = np.random.default_rng(seed), told, [], []
        letters = "xXyWbUhcqrs" if told else "AFGJKMNQRZfgjkmnpqrsz"
        endings = ["", "a", "k", "zz", "um"] if told else ["f", "j", "m", "oo", "um"]
        self.names = iter(self.rng.permutation(["".join(x) for x in itertools.product(letters, endings)]).tolist())
        self.is_named, self.spelling = self.rng.random() < 0.8, self.pick(list(PRODUCTS))

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def named(self, t, chance=0.7):
        return t.named(next(self.names)) if self.is_named and self.rng.random() < chance else t

    def weight(self, *shape, stored=np.asarray):
        self.weights.append(self.named(mg.Tensor(stored(self.rng.normal(0, 0.6, shape))), 1))
        return self.weights[-1]

    def input(self, *shape):
        self.data.append(self.named(mg.Tensor(self.rng.normal(size=shape), requires_grad=self.pick([True, False]))))
        return self.data[-1]

    def dense(self, n, m, bias=None):
        stored, product = PRODUCTS[self.spelling]
        W = self.weight(m, n, stored=stored)
        has_bias = self.pick([True, False]) if bias is None else bias
        b = self.weight(m) if has_bias else None

        def layer(x):
            z = (W @ x.T).T if self.spelling == "W @ x" and x.ndim > 1 else product(W, x)
            return z + b if has_bias else z

        return layer

    def loss(self, scores):
        y = self.rng.integers(scores.shape[-1], size=scores.shape[:-1])
        e = np.exp(scores)
        by_hand = -(np.eye(scores.shape[-1])[y] * np.log(e / e.sum(axis=-1, keepdims=True))).sum()
        return self.pick(
            [mg.cross_entropy(scores, y), by_hand, ((scores - self.rng.normal(size=scores.shape)) ** 2).sum()]
        )

    def words(self, count, size):
        return self.weight(11, size), self.rng.permutation(11)[:count]

    def mlp(self):
        n = self.pick([3, 4, 20])
        h = self.input(*self.pick([(), (n,), (7,)]), n)
        for _ in range(self.rng.integers(1, 4)):
            new = self.pick(ACTIVATIONS)(self.dense(n, n)(h))
            h = self.named(
                self.pick([lambda h, x: x, lambda h, x: h + x, lambda h, x: self.dense(n, n)(x) + h])(h, new)
            )
        return self.loss(self.dense(n, 3)(h))

    def cell(self):
        W, U, W_z, U_z, U_r = (self.dense(4, 4, bias) for bias in (None, False, None, False, None))
        sigmoid, stem = self.pick(SIGMOIDS), next(self.names)

        def gated(x, h):
            z = sigmoid(W_z(x) + U_z(h))
            return (1 - z) * h + z * np.tanh(W(x) + U(sigmoid(U_r(h)) * h))

        step = self.pick([gated, lambda x, h: np.tanh(W(x) + U(h)), lambda x, h: sigmoid(U(h) + W(x))])

        def run(xs, h=None):
            states = [mg.Tensor(np.zeros(4), requires_grad=False) if h is None else h]
            for t, x in enumerate(xs, start=1):
                states.append(step(x, states[-1]))
                if self.is_named:
                    states[-1].named(f"{stem}{t}")
            return states[1:]

        return run

    def sequence(self, count):
        if self.rng.random() < 0.3:
            return list(self.input(count, 4))
        C, ids = self.words(count, 4)
        return list(C[ids]) if self.rng.random() < 0.5 else [C[int(i)] for i in ids]

    def rnn(self):
        states, out = self.cell()(self.sequence(4)), self.dense(4, 5)
        tops = [lambda: states[-1], lambda: np.stack(states), lambda: np.stack(states).mean(axis=0)]
        return self.loss(out(self.pick(tops)()))

    def bidirectional(self):
        xs = self.sequence(3)
        forward, backward = self.cell()(xs), self.cell()(xs[::-1])[::-1]
        joined = np.concatenate([np.stack(forward), np.stack(backward)], axis=1)
        return self.loss(self.dense(8, 3)(self.pick([joined, np.concatenate([forward[-1], backward[0]])])))

    def cnn(self):
        C, ids = self.words(6, 4)
        E, f, width = self.named(C[ids]), self.pick(ACTIVATIONS[:8]), self.pick([2, 3])
        conv, starts = self.dense(4 * width, 5), range(7 - width)
        H = self.pick([
            lambda: np.stack([f(conv(E[i : i + width].reshape(-1))) for i in starts]),
            lambda: f(conv(np.stack([np.concatenate(list(E[i : i + width])) for i in starts]))),
            lambda: f(conv(np.concatenate([E[k : k + len(starts)] for k in range(width)], axis=1))),
        ])()  # fmt: skip
        return self.loss(self.dense(5, 3)(self.named(self.pick([np.max, np.mean])(self.named(H), axis=0))))

    def attention(self):
        encoded = self.cell()(self.sequence(3))
        H, out, L = np.stack(encoded), self.dense(8, 3), 0
        mix = self.pick([lambda a: a @ H, lambda a: H.T @ a, lambda a: (a[:, None] * H).sum(axis=0)])
        for s in self.cell()(self.sequence(self.pick([2, 3])), encoded[-1]):
            L = L + mg.cross_entropy(out(np.concatenate([mix(mg.softmax(H @ s)), s])), 1)
        return L

    def skip_gram(self):
        (V, centre), (U, ids), sigmoid = self.words(1, 5), self.words(4, 5), self.pick(SIGMOIDS)
        v, dot = V[int(centre[0])], self.pick([np.matmul, lambda u, v: (u * v).sum(axis=-1)])
        return -np.log(sigmoid(dot(U[int(ids[0])], v))) - np.log(sigmoid(-dot(U[ids[1:]], v))).sum()


class Array(np.ndarray):
    """In print, · is a product with a number too."""

    def __matmul__(self, other):
        return np.asarray(np.dot(np.asarray(self), np.asarray(other))).view(Array)

    def __rmatmul__(self, other):
        return np.asarray(np.dot(other, np.asarray(self))).view(Array)


def softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=-1, keepdims=True)


def layer_norm(z):
    return (z - z.mean(axis=-1, keepdims=True)) / np.sqrt(z.var(axis=-1, keepdims=True) + 1e-5)


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("tanh", "sin", "exp", "log")},
    **{"sigmoid": lambda z: 1 / (1 + np.exp(-z)), "relu": lambda z: z * (z > 0), "softmax": softmax},
    **{"softplus": lambda z: np.log1p(np.exp(z)), "LayerNorm": layer_norm},
    "conv": lambda W, window: np.einsum("oik,ki->o", W, window.reshape(W.shape[2], -1)),
    **{"max": lambda *xs: np.max(xs, axis=0), "mean": lambda *xs: np.mean(xs, axis=0)},
    **{"join": lambda *xs: np.concatenate(xs), "stack": lambda *xs: np.stack(xs)},
}
SYMBOL = r"[^\W\d]\w*(?:\{[^}]*\})?(?:\^\(\d+\))?"


def plain(label):
    """With h{t−1} for a subscript, and h^(2) for a superscript."""
    return "".join(f"{{{x.text}}}" if x.drop > 0 else f"^{x.text}" if x.drop else x.text for x in spans(label))


def number(text):
    return float(text.replace("−", "-"))


class Reading:
    """What a reader takes from the picture. `attentions` has what attention(…) must mean, from the lowest one up."""

    def __init__(self, layers, attentions=()):
        self.layers, self.equations = layers, []
        self.attentions = dict(zip(dict.fromkeys(x.layer.line for x in layers.parts if x.attention), attentions))
        self.symbols = {part: plain(layers._equations.symbol(part, None)) for part in layers.parts}
        for x in (x for x in layers.parts if x.is_position):
            self.symbols[x] = plain(layers._equations.symbol(x, str(x.alike.index(x) + 1)))
        self.values = {name: part.value for part, name in self.symbols.items()}
        assert len(self.values) == len(layers.parts), "two parts have one symbol"
        side = [x for (kind, _), group in layers.drawing.groups.items() if kind == "equation" for x in group[""]]
        for label in (x for x in sorted(side, key=lambda x: x.y) if x.fill == INK):
            if label.x > min(x.x for x in side):
                self.equations[-1] += f" {plain(label.text)}"
            else:
                self.equations.append(plain(label.text))
        self.weights = {}
        labels = [x for x in layers.drawing.shapes if isinstance(x, Label)]
        for id, t in layers.weights.items():  # the symbol under each rectangle that takes clicks
            for cover in self.shapes(id, Rect):
                (label,) = (x for x in labels if x.bounds.overlaps(Rect(cover.x + 4, cover.y + 9, 1, 1)))
                name = plain(symbol(layers._equations.names[t]))
                assert name in plain(label.text) and name not in self.values
                self.weights[name] = t

    def shapes(self, id, kind, waits_for=""):
        groups = (
            x for key, x in self.layers.drawing.groups.items() if key[1] == id and key[0] not in ("equation", "skip")
        )
        return [shape for x in groups for shape in x.get(waits_for, []) if isinstance(shape, kind)]

    def instances(self):
        """Each equation for each step that it speaks of: its left side, and its right."""
        for equation in self.equations:
            equation, _, least = re.sub(r", [ti] > ", "|", equation).partition("|")
            left, _, right = equation.partition(" = ")
            if right and not re.search(r"\[[\w:, ʹ{}<>]+\]$", right.replace(", ", ";", 1 - (":" in right))):
                for t in range(int(least or 0) + 1, 13) if re.search(r"[{,][ti]\}", left) else [None]:

                    def at(match, t=t):
                        return (
                            match[0]
                            if t is None
                            else match[1] + str(eval(match[2].replace("−", "-"), {"t": t, "i": t})) + "}"
                        )

                    sides = [re.sub(r"([{,])((?:\d+−)?[ti](?:[+−]\d+)?)\}", at, x) for x in (left, right)]
                    if t is None or (sides[0] in self.values and not sides[0].endswith("{0}")):
                        yield sides

    def evaluate(self, text, values, attention):
        def value(match):
            name = match[0]
            return name if name in (*FUNCTIONS, "attention") else f"values[{name!r}]"

        text = re.sub(r"\[([^\]]*;[^\]]*)\]", lambda match: f"join({match[1].replace(';', ',')})", text)
        text = re.sub(r"\)\{(\d+)\}", r")[\1 - 1]", text)  # a row of attention(…)
        text = re.sub(SYMBOL, value, text.replace("^T", "\0").replace("²", "^2"))
        text = re.sub(r"\^(\d)", r"**\1", text).translate(str.maketrans({"·": "@", "⊙": "*", "−": "-", "\0": ".T"}))
        arrays = {name: np.asarray(x).view(Array) for name, x in values.items()}
        known = FUNCTIONS | {"attention": attention}
        functions = {
            name: lambda *xs, f=f: np.asarray(f(*map(np.asarray, xs))).view(Array) for name, f in known.items()
        }
        return np.asarray(eval(text, {"values": arrays, **functions}))

    def check_equations(self):
        values = self.values | {name: t.data for name, t in self.weights.items()}
        values |= {
            f"{name}{{{i + 1}}}": row for name, t in self.weights.items() if name == "P" for i, row in enumerate(t.data)
        }
        positions = [x for x in self.layers.parts if x.is_position]
        values |= {plain(self.layers._equations.symbol(x)): np.stack([y.value for y in x.alike]) for x in positions}
        parts = {name: part for part, name in self.symbols.items()}
        instances, read = list(self.instances()), {}
        defined = {left: right for left, right in instances if left not in values}  # H = stack(…), or s₀ = h₃
        explained = set()
        for left, right in (x for x in instances if x[0] in values):
            for name, meaning in defined.items():
                right = re.sub(rf"(?<![\w{{]){re.escape(name)}(?![\w{{])", f"({meaning})", right)
            right = re.sub(r"(\w+)\{(\d+)\}(\S*?)([,;]) …[,;] \1\{(\d+)\}\3", self.spelled_out, right)
            explained.add(left)
            part = parts[left]
            value = np.ravel(self.evaluate(right, values, self.attentions.get(part.layer.line)))
            assert value == pytest.approx(part.value, abs=1e-6 if part.tensor.dtype == float else 1e-4), (left, right)
            if not (part.is_position and part.attention):  # those read a whole matrix
                read[left] = set(re.findall(SYMBOL, right.replace("^T", " ")))
        computed = [x for x in self.layers.parts if x.sources]
        unexplained = [x for x in computed if self.symbols[x] not in explained]
        is_brief = "equations are left out" in self.layers.drawing.svg()
        assert all(x.layer.step == 1 or (x.layer.loop and is_brief) for x in unexplained), self.equations
        return read

    @staticmethod
    def spelled_out(match):
        stem, first, above, comma, last = match.groups()
        return f"{comma} ".join(f"{stem}{{{n}}}{above}" for n in range(int(first), int(last) + 1))

    def check_arrows(self, read):
        """They join what the equations join, carry the weights that these name, and start and end where they should."""
        cell = {x: (x.layer.loop, x.layer.step) if x.layer.loop else x for x in self.layers.parts}
        for head in (x for x in self.layers.parts if self.symbols[x] in read):
            sources = {x for x in self.layers.parts if self.symbols[x] in read[self.symbols[head]]}
            assert sources == set(head.sources), self.symbols[head]
            tails = {a.tail for a in self.layers.arrows if cell[a.head] == cell[head]}
            assert {x for x in sources if cell[x] != cell[head]} <= tails
        for a in self.layers.arrows:
            assert any(a.tail in x.sources for x in self.layers.parts if cell[x] == cell[a.head] or x.is_position)
            if a.weights and self.symbols[a.head] in read and not a.head.layer.loop:
                assert {n for n, t in self.weights.items() if t in set(a.weights)} <= read[self.symbols[a.head]]
            if (lines := self.shapes(a.id, Line)) and len(lines) == 2 and lines[1].stroke == "none":
                for end, (x, y) in (a.tail, lines[0].points[0]), (a.head, lines[1].points[0]):
                    frame = self.shapes(end.id, Rect)[0]
                    cells = [x for x in self.shapes("frame", Rect) if end.layer.loop and x.overlaps(frame)]
                    near = Rect(x - 5, y - 5, 10, 31)  # a share of a pooling is written below its arrow
                    assert any(map(near.overlaps, [frame, *cells])) or frame.radius  # circles have arrows beside them

    def check_numbers(self, L):
        rows, grads = self.layers._selection.network.rows, Chain(L).grads
        for part in self.layers.parts:
            data = np.atleast_1d(part.tensor.data)
            turned = (np.moveaxis(data, axis, -1) for axis in range(data.ndim))
            vectors = [x for array in turned for x in array.reshape(-1, part.value.size)]
            assert any(np.allclose(softmax(x) if part.is_distribution else x, part.value) for x in vectors)
            texts = [plain(x.text) for x in self.shapes(part.id, Label, "value")]
            if len(texts) == part.value.size and all(re.fullmatch(r"[−\d.e]+", x) for x in texts):
                assert list(map(number, texts)) == pytest.approx(part.value, rel=0.5, abs=0.006)
            if part.target is not None:  # the one score that the loss would raise
                assert np.flatnonzero(rows.of(part.tensor, grads[part.tensor])[part.row] < 0).tolist() == [part.target]
            if part.attention and not part.is_position:
                mixed = sum(w * x.value for x, w in part.attention.items())
                assert mixed == pytest.approx(part.value, abs=1e-12 if part.tensor.dtype == float else 1e-6)
            flows = [a.flow for a in self.layers.arrows if a.tail is part]
            if part.grad is not None and flows and not (part.layer.loop and len(part.readers) > len(flows)):
                assert sum(flows) == pytest.approx(part.grad, abs=1e-5 if part.grad.itemsize == 4 else 1e-9), (
                    self.symbols[part]
                )
        for a in self.layers.arrows:
            for text in (plain(x.text) for x in self.shapes(a.id, Label, "gradient")):
                size = number(re.search(r"([−\d.e]+)( for this example)?$", text)[1])
                assert size == pytest.approx(
                    np.linalg.norm(a.flow), rel=0.5 if size < 0.01 else 0.01, abs=0.006 * (size >= 0.01)
                )
                if text.startswith("‖") and "example" not in text and a.tail.grad is not None and not a.tail.alike[1:]:
                    assert np.linalg.norm(a.flow) == pytest.approx(np.linalg.norm(grads[a.tail.tensor]))
        *_, loss = plain(self.shapes("loss", Label, "value")[-1].text).split()
        assert number(loss) == pytest.approx(L.item(), rel=1e-3)

    def check(self, L):
        self.check_arrows(self.check_equations())
        self.check_numbers(L)


@pytest.mark.parametrize("kind", ["mlp", "rnn", "bidirectional", "cnn", "attention", "skip_gram"])
@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_every_equation_arrow_role_and_number_is_true(kind, told, seed):
    net = RandomNetwork([seed, len(kind), told], told)
    L = getattr(net, kind)()
    try:
        layers = Layers(Chain(L, weights=[w for w in net.weights if w in Chain(L).grads] if told else None))
    except NoLayers as refusal:
        assert not told and "weights=" in str(refusal)
        return
    reading = Reading(layers, [lambda s, H: softmax(H @ s) @ H])
    reading.check(L)
    assert set(layers.weights.values()) <= set(net.weights)
    for name, t in reading.weights.items():
        assert t.name in (None, name)
    for part in (x for x in layers.parts if x.kind == "input" and x.value.any()):
        assert any(np.isin(part.value, x.data).all() for x in net.data)


def assert_fits_a_slide(layers):
    assert layers.drawing.width <= 960 and layers.drawing.height <= 470
    labels = [x for x in layers.drawing.shapes if isinstance(x, Label)]
    assert not [(a, b) for a, b in itertools.combinations(labels, 2) if a.bounds.overlaps(b.bounds)]


def causal_attention(x, layer):
    Q, K, V = (x @ GALLERY["random"](8, 8, seed=5 * layer + i) for i in range(3))
    return softmax(Q @ K.T / np.sqrt(8) + np.triu(np.full((len(x), len(x)), -np.inf), 1)) @ V


@pytest.mark.parametrize("model", GALLERY["MODELS"])
def test_the_gallery_is_true_and_fits_a_slide(model):
    layers = Layers(Chain(L := model()))
    Reading(layers, [partial(causal_attention, layer=layer) for layer in (0, 1)]).check(L)
    assert_fits_a_slide(layers)


@pytest.mark.parametrize(
    "name", ["ResidualMLP", "SkipGram", "TextCNN", "TwoWidthsCNN", "Bahdanau", "GRU", "Tagger", "Transformer"]
)
@pytest.mark.parametrize("batch", [True, False])
def test_pytorch_modules_are_drawn_true_and_fit_a_slide(package, name, batch):
    package("torch").manual_seed(0)
    models = runpy.run_path(str(Path(__file__).with_name("pytorch_models.py")))
    model = models[name]()
    layers = Layers(Chain(L := mg.record(model, *models["example"](batch))))
    Reading(layers, models["attentions"](model)).check(L)
    assert_fits_a_slide(layers)


def test_the_heads_of_attention_over_an_encoder_share_a_box(package):
    torch = package("torch")
    torch.manual_seed(0)
    nn, table = torch.nn, torch.nn.Embedding(9, 8)
    model = nn.ModuleList([nn.RNN(8, 8), nn.RNN(8, 8), nn.MultiheadAttention(8, 2), nn.Linear(8, 9)])
    encoder, decoder, attend, out = model

    def loss(source, target):
        memory, last = encoder(table(source))
        states, _ = decoder(table(target[:-1]), last)
        return nn.functional.cross_entropy(out(attend(states, memory, memory)[0]), target[1:])

    source, target = torch.tensor([1, 2]), torch.tensor([0, 5, 6, 3])
    layers = Layers(Chain(mg.record(loss, source, target)))
    memory, last = encoder(table(source))
    _, weights = attend(decoder(table(target[:-1]), last)[0], memory, memory)
    attending = [part for part in layers.parts if part.attention]
    assert [part.value.size for part in attending] == [8, 8, 8]
    assert np.array([list(x.attention.values()) for x in attending]) == pytest.approx(weights.detach().numpy())
    assert_fits_a_slide(layers)


@pytest.mark.parametrize("examples", [1, 3])
def test_a_network_of_unnamed_scalars_needs_no_list_of_its_weights(examples):
    rng, L, inputs = np.random.default_rng(0), 0, []
    network = [[[mg.Tensor(w) for w in row] for row in rng.normal(size=shape)] for shape in ((3, 3), (1, 4))]
    for example in rng.normal(size=(examples, 2)):
        xs = [mg.Tensor(x) for x in example]
        inputs.append(xs)
        for layer in network:
            xs = [sum((w * x for w, x in zip(ws, xs)), b).tanh() for b, *ws in layer]
        L = L + (xs[0] - 1) ** 2
    layers = Layers(Chain(L))
    assert {part.tensor for part in layers.parts if part.kind == "input"} == set(inputs[0])


def test_an_op_that_refuses_a_single_row_keeps_its_equation_for_the_whole_array():
    def forward(x):
        if x.ndim < 2:
            raise RuntimeError("expected a batch")
        return 2 * x

    double = mg.Op("double", forward, lambda g, out, x: 2 * g)
    h = double(np.eye(3) @ mg.Tensor(np.ones((3, 3)), name="A")).named("h")
    reading = Reading(Layers(Chain((h @ mg.Tensor(np.ones((3, 2)), name="B")).sum())))
    assert any(equation.startswith("h = double(") for equation in reading.equations)


def test_two_loops_that_start_from_one_array_stand_in_order():
    A, B, C, D, E = (mg.Tensor(W) for W in np.random.default_rng(0).normal(size=(5, 4, 4)))
    xs, w = [E[i] for i in (3, 0, 2)], mg.Tensor(np.ones(8), name="w")
    f = b = mg.Tensor(np.zeros(4), requires_grad=False)
    for x, last in zip(xs, xs[::-1]):
        f, b = np.tanh(A @ f + B @ x).named("f"), np.tanh(C @ b + D @ last).named("b")
    q = (1 / (1 + np.exp(-w @ np.concatenate([f, b])))).named("q")
    reading = Reading(layers := Layers(Chain(L := -np.log(q), weights=[A, B, C, D, E, w])))
    reading.check(L)
    assert "q = sigmoid(w·[f{3}; b{3}])" in reading.equations
    across = {name: reading.shapes(part.id, Rect)[0].x for part, name in reading.symbols.items()}
    assert across["f{1}"] < across["f{2}"] < across["f{3}"] and across["b{1}"] > across["b{2}"] > across["b{3}"]
    assert_fits_a_slide(layers)


def test_a_text_cnn_in_pytorch(package):
    torch = package("torch")
    torch.manual_seed(0)
    table, conv, out = torch.nn.Embedding(12, 8), torch.nn.Conv1d(8, 6, 3), torch.nn.Linear(6, 2)

    def loss(ids, y):
        h = conv(table(ids).transpose(1, 2)).relu()
        m = h.max(dim=2).values
        return torch.nn.functional.cross_entropy(out(m), y)

    reading = Reading(Layers(Chain(L := mg.record(loss, torch.tensor([[3, 7, 1, 4, 9]]), torch.tensor([1])))))
    assert "m = max(h{1}, h{2}, h{3})" in reading.equations
    assert any("[c{i}; c{i+1}; c{i+2}]" in equation for equation in reading.equations)
    reading.check_numbers(L)


def test_a_word_that_comes_twice_is_named_by_its_place():
    svg = mg.draw(GALLERY["transformer"](), view="layers", words=GALLERY["WORDS"]).svg()  # the cat sat on the
    assert "word 5 attends most to word 1" in svg and "word 5 attends most to ‘cat’" in svg
