from collections import Counter
from functools import partial

import numpy as np
import pytest

import minigrad_models as mm
from minigrad_models.training.options import choose_options
from minigrad_models.training.shares import share_of
from minigrad_models.training.team import CAN_FORK


def lines_of(stream):
    return [tuple(stream.ids[start : end + 1]) for start, end in stream.lines]


@pytest.mark.parametrize("workers", [2, 3, 7])
def test_shares_of_lines_are_even_and_make_up_the_text(uneven, vocab, workers):
    stream = mm.RNN(vocab).stream(uneven)
    shares = [share_of(stream, k, workers, False, np.random.default_rng(0)) for k in range(workers)]
    assert Counter(line for share in shares for line in lines_of(share)) == Counter(lines_of(stream))
    assert np.ptp([len(share.lines) for share in shares]) <= 1
    assert np.ptp([len(share.targets) for share in shares]) <= 10  # the longest line's
    assert all(lines_of(share) == lines_of(share.of(share.sequences, vocab)) for share in shares)


@pytest.mark.parametrize("workers", [2, 3, 7])
def test_shares_in_order_follow_each_other(uneven, vocab, workers):
    stream = mm.RNN(vocab).stream(uneven)
    shares = [share_of(stream, k, workers, True, np.random.default_rng(0)) for k in range(workers)]
    np.testing.assert_array_equal(np.concatenate([share.targets for share in shares]), stream.targets)
    assert all(share.lines[0, 0] == 0 and share.lines[-1, 1] == len(share.targets) for share in shares)


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    return mm.Corpus([" ".join(f"w{i}" for i in line) for line in rng.integers(0, 5000, (4000, 19))])


class Own(mm.RNN):
    pass


@pytest.mark.skipif(not CAN_FORK, reason="only Linux starts workers")
@pytest.mark.parametrize(
    ("build", "options", "workers"),
    [
        (mm.RNN, {}, 2),
        (partial(mm.RNN, cell="lstm", carry=True), {"batch_size": 32, "bptt": 25}, 2),
        (mm.Transformer, {}, 2),
        (mm.FeedForward, {"batch_size": 512}, 2),
        (mm.FeedForward, {}, 1),
        (mm.RNN, {"batch_size": 8}, 1),
        (mm.RNN, {"samples": 0}, 1),
        (partial(mm.RNN, embedding=4, hidden=4), {}, 1),
        (Own, {}, 1),
        (Own, {"workers": 4}, 4),
        (mm.RNN, {"workers": 4, "batch_size": 3}, 3),
    ],
)
def test_only_a_large_job_gets_workers_unasked(words, build, options, workers):
    model = build(mm.Vocabulary(words))
    assert choose_options(model, model.stream(words), options).workers == workers


def test_a_trained_model_is_shared_as_a_new_one_is(small, vocab):
    model = mm.RNN(vocab)
    mm.train(model, small, epochs=1)
    assert not model.needs_trial()


def test_logistic_regression_refuses_workers(small, vocab):
    with pytest.raises(mm.InputError, match="workers must be 1"):
        mm.train(mm.Logistic(vocab), small, workers=2)
