import math

import pytest

import minigrad as mg
import minigrad_models as mm


def test_perplexity_is_the_same_for_any_batch_size_and_has_no_dropout(model, uneven):
    first = mm.evaluate(model.train(), uneven)
    assert mm.evaluate(model, uneven) == first
    assert model.training
    for batch_size in (1, 7):
        assert mm.evaluate(model, uneven, batch_size=batch_size).loss == pytest.approx(first.loss, rel=1e-6)


def test_predictions_and_unknown_words_are_counted(vocab):
    result = mm.evaluate(mm.Logistic(vocab, bias=False), mm.Corpus(["red cat runs", "<unk> a b c d e"], tokens="words"))
    assert result.perplexity == pytest.approx(len(vocab))
    assert (result.tokens, result.unknown, result.unknown_share) == (11, 7, 7 / 11)


def test_evaluation_builds_no_graph(small, vocab):
    tracked = []

    class Uniform(mm.LanguageModel):
        def forward(self, ids):
            logits = mg.Tensor([[0.0] * len(vocab)] * len(vocab))[ids]
            tracked.append(logits.requires_grad)
            return logits

    mm.evaluate(Uniform(vocab), small)
    assert set(tracked) == {False}


@pytest.mark.filterwarnings("error")
def test_an_enormous_loss_prints_as_infinite_perplexity(small, vocab):
    model = mm.Logistic(vocab)
    model.b.data[1] = 1e6
    assert mm.evaluate(model, small).perplexity == model.score("red").perplexity == math.inf


def test_a_text_split_another_way_is_refused(vocab):
    with pytest.raises(mm.InputError, match="tokens='words'"):
        mm.evaluate(mm.Logistic(vocab), mm.Corpus(["red"], tokens="chars"))
