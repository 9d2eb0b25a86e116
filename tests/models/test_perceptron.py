import pytest

import minigrad_models as mm

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_one_mistake_moves_the_weights_by_the_rule():
    perceptron = mm.Perceptron(2, lr=0.5)
    assert perceptron.fit([[2, -4]], [1]) == [1, 0]
    assert (perceptron.w.tolist(), perceptron.b) == ([1, -2], 0.5)


def test_it_learns_and_but_never_xor():
    perceptron = mm.Perceptron(2)
    assert perceptron.fit(CORNERS, [0, 0, 0, 1])[-1] == 0
    assert perceptron.predict(CORNERS).tolist() == [0, 0, 0, 1]
    assert min(mm.Perceptron(2).fit(CORNERS, [0, 1, 1, 0])) > 0


@pytest.mark.parametrize(("X", "y"), [([[1, 2, 3]], [1]), (CORNERS, [0, 1]), (CORNERS, [-1, 1, 1, 1])])
def test_bad_data_is_refused(X, y):
    with pytest.raises(mm.InputError):
        mm.Perceptron(2).fit(X, y)
