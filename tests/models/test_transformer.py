import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

IDS = np.array([[0, 2, 3, 4, 2, 5], [0, 5, 5, 6, 3, 1]])


@pytest.fixture
def transformer(vocab, scramble):
    return scramble(mm.Transformer(vocab, embedding=6, layers=2, heads=2, context=6)).eval()


def test_it_is_its_equations_step_by_step_and_head_by_head(transformer):
    w = {path: values.astype(float) for path, values in transformer.state_dict().items()}

    def norm(x, name):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    xs = [w["C"][id] + w["P"][t] for t, id in enumerate(IDS[1])]
    for at in ("layers.0.", "layers.1."):
        Q, K, V = (np.array([w[f"{at}attention.W_{m}.weight"] @ norm(x, at + "norm_1") for x in xs]) for m in "QKV")
        for t, x in enumerate(xs):
            heads = [mg.softmax(K[: t + 1, h] @ Q[t, h] / 3**0.5) @ V[: t + 1, h] for h in (slice(3), slice(3, 6))]
            x = x + w[at + "attention.W_O.weight"] @ np.concatenate(heads)
            h = np.maximum(w[at + "W_1.weight"] @ norm(x, at + "norm_2") + w[at + "W_1.bias"], 0) ** 2
            xs[t] = x + w[at + "W_2.weight"] @ h + w[at + "W_2.bias"]
    expected = [w["output.weight"] @ norm(x, "norm") + w["output.bias"] for x in xs]
    logits = transformer(IDS)
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits.data[1], expected, atol=1e-4)


@pytest.mark.parametrize("context", [1, 2, 4, 5])
def test_beyond_its_context_a_word_has_one_probability_from_at_least_half_of_it(vocab, scramble, context):
    model = scramble(mm.Transformer(vocab, embedding=6, heads=2, context=context)).eval()
    words = ["old", "dog", "runs", "red", "fox", "naps", "red", "fox", "dog", "old", "naps"]
    text, ids = " ".join(words), np.array([0, *vocab.encode(words), 0])
    score = model.score(text)
    for t, (word, p) in enumerate(zip(score.tokens, score.probabilities)):
        history = " ".join(words[:t])
        assert model.probability(word, history) == pytest.approx(p, rel=1e-4)
        assert model.loss(history, word).item() == pytest.approx(-np.log(p), rel=1e-4)
        enough = [n for n in range(1, min(context, t + 1) + 1) if n == t + 1 or 2 * n >= context]
        assert any(
            np.isclose(mg.softmax(model(ids[None, t + 1 - n : t + 1]).data[0, -1])[ids[t + 1]], p) for n in enough
        )
    whole = mg.cross_entropy(model(ids[None, :-1]), ids[None, 1:]).item()
    assert [mm.evaluate(model, mm.Corpus([text])).loss, model.loss(text).item(), whole] == pytest.approx(
        [score.loss] * 3, rel=1e-5
    )


def test_it_learns_to_look_far_back_and_opens_from_its_file(tmp_path):
    text = mm.Corpus([f"key {'very ' * 12}is", f"keys {'very ' * 12}are"])
    model = mm.Transformer(mm.Vocabulary(text), embedding=16, layers=1)
    mm.train(model, text, epochs=60, lr=0.02, out=tmp_path / "model")
    again = mm.load(tmp_path / "model")
    assert (again.kind, again.settings["heads"]) == ("transformer", 4)
    assert [again.generate(noun, temperature=0).split()[-1] for noun in ("key", "keys")] == ["is", "are"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embedding": 10, "heads": 4}, r"heads \(4\) must divide it \(10\)"),
        ({"heads": 0}, "heads must be a whole number"),
        ({"context": 0}, "context must be a whole number"),
        ({"layers": 1_000_000}, "layers is 1,000,000, over the limit"),
        ({"embedding": 100_000}, "parameters"),
    ],
)
def test_settings_that_cannot_work_are_refused(vocab, settings, message):
    with pytest.raises(mm.InputError, match=message):
        mm.Transformer(vocab, **settings)
