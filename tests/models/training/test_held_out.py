import pytest

import minigrad_models as mm
from minigrad_models.text.batches import Stream
from minigrad_models.training.held_out import hide_unseen, hold_out


@pytest.mark.parametrize(
    ("share", "rest", "end"),
    [(0.25, ["ab", "c"], ["d"]), (0.5, ["ab"], ["cd"]), (0.99, ["a"], ["b", "cd"]), (0.01, ["ab", "c"], ["d"])],
)
def test_in_order_the_end_is_held_out(share, rest, end):
    parts = hold_out(mm.Corpus(["ab", "cd"], tokens="chars"), share, 0, in_order=True)
    assert [["".join(line) for line in part.sequences] for part in parts] == [rest, end]


def test_words_that_training_never_sees_are_unknown(vocab):
    hidden = hide_unseen(Stream.of([["red", "dog"]], vocab), Stream.of([["red", "fox"]], vocab))
    assert vocab.decode(hidden.targets) == ["red", "<unk>", "</s>"]
