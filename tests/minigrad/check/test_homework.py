import gc
import linecache
import random
import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg

benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "homework.py")))
ASSIGNMENTS = list(benchmark.RIGHT)
NETWORK = """\
def homework(W, V, X, T):
    z = X @ W
    h = np.tanh(z)
    y = h @ V
    loss = 0.5 * np.sum((y - T) ** 2)
    dy = y - T
    dV = h.T @ dy
    dh = dy @ V.T
    dz = dh * (1 - h**2)
    dW = X.T @ dz
    return loss, dW, dV
"""


def check(*changes, source=NETWORK, **options):
    """The result or the error, for the source with each (old, new) replaced."""
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    linecache.cache["<pasted>"] = len(source), None, source.splitlines(True), "<pasted>"
    exec(compile(source, "<pasted>", "exec"), scope := {"np": np})
    rng = np.random.default_rng(0)
    try:
        return mg.check_homework(
            scope["homework"], *(rng.normal(size=s) for s in [(3, 4), (4, 4), (5, 3), (5, 4)]), **options
        )
    except mg.GradientError as error:
        return error


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_right_homework_passes(assignment):
    if "PyTorch" in assignment:
        pytest.importorskip("torch")
    verdicts = mg.check_homework(*benchmark.built(benchmark.RIGHT[assignment], assignment, seed=7)).verdicts
    assert set(verdicts.values()) == {"right"}


def test_a_sample_of_mechanical_mutants():
    rng, counts = random.Random(0), Counter()
    for assignment in (name for name in ASSIGNMENTS if "PyTorch" not in name):
        mutants = list(benchmark.mutants(assignment))
        mutants = (mutant for mutant in rng.sample(mutants, len(mutants)) if benchmark.matters(mutant, 0))
        for _ in range(3):
            counts += benchmark.outcome(next(mutants), 0)[0]
    assert counts["caught"] == counts["mutants"] and not counts["false line"] and not counts["false mistake"]
    assert counts["line"] >= 0.7 * counts["mutants"] and counts["mistake"] >= 0.6 * counts["mutants"]


@pytest.mark.parametrize(
    ("assignment", "right", "wrong"),
    [
        ("XOR", "l1 * (1 - l1)", "l1 * (l1 - 1)"),  # two wrong signs make one weight's gradient look right
        ("layers in lists", "delta = error * ", "delta = "),  # what is left is a right slope
        ("logistic step", "lambd / m * w", "lambd / alpha * w"),  # another argument would mend it too
        ("SVM", "np.zeros_like(scores)", "np.ones_like(scores)"),
        ("dropout", "self.hidden.T @ grad_logits", "grad_logits"),  # the caller sees self.grads change too
    ],
)
def test_a_right_line_is_not_blamed_in_place_of_one_that_looks_right(assignment, right, wrong):
    source = benchmark.RIGHT[assignment]
    line = source[: source.index(right)].count("\n") + 1
    assert line in benchmark.checked(source.replace(right, wrong), assignment, 0).lines


def test_the_strength_of_a_penalty_is_not_taken_for_a_mean():
    penalty = ("** 2)\n", "** 2) + 0.05 * np.sum(W * W)\n"), ("X.T @ dz", "X.T @ dz + W")
    assert (error := check(*penalty)).line == 10 and "mean" not in str(error)


def test_the_line_the_rule_and_the_mistake():
    error = check(("1 - h**2", "1 - z**2"))
    assert (error.first.name, error.file, error.line, error.source) == ("z", "<pasted>", 9, "dz = dh * (1 - z**2)")
    assert error.rule == "∂loss/∂z = ∂loss/∂h ⊙ (1 − h²)" and "z is used where h is needed" in error.mistake
    assert error.verdicts == {"y": "right", "V": "right", "h": "right", "z": "wrong", "W": "inherited"}


def test_two_mistakes_and_a_step_whose_name_says_nothing():
    error = check(("1 - h**2", "1"), ("h.T @ dy", "z.T @ dy"))
    assert error.line == 7 and [name for name in error.verdicts if error.verdicts[name] == "wrong"] == ["V", "z"]
    assert check(("dz", "delta"), ("1 - h**2", "1 - h")).line == 9


@pytest.mark.parametrize(
    "name", ["grad_W", "W_grad", "gradW", "d_W", "dL_dW", "dj_dW", "gW", "grads['W']", "grads['dW']"]
)
def test_the_names_of_a_gradient(name):
    spelled = [("    dy =", "    grads = {}; dy ="), ("dW", name)]
    assert check(*spelled).verdicts["W"] == "right"
    assert check(*spelled, ("X.T @ dz", "X.T @ dh")).line == 10
    assert check(*spelled, ("X.T @ dz", "X.T @ dh"), (f"loss, {name}, dV", "None")).line == 10


def test_what_cannot_be_paired_is_said_and_nothing_paired_is_no_pass():
    assert "Not checked, since no value has the matching name: dWeights" in str(check(("dW", "dWeights")))
    error = check(*((f"d{name}", f"d{name}q") for name in "yVhzW"))
    assert isinstance(error, mg.GradientError) and "no gradient to check" in str(error) and "dWq" in str(error)


@pytest.mark.parametrize(
    ("blank", "verdict"), [("None", "missing"), ("...", "missing"), ("0", "wrong"), ("0 * W", "wrong")]
)
def test_a_blank_is_missing_and_a_stub_is_wrong(blank, verdict):
    error = check(("X.T @ dz", blank))
    assert (error.verdicts["W"], error.verdicts["V"], error.line) == (verdict, "right", 10)


def test_conventions():
    flipped, update = ("dy = y - T", "dy = T - y"), ("    return", "    W += 0.1 * dW\n    V += 0.1 * dV\n    return")
    assert "opposite sign" in str(result := check(flipped, update)) and not isinstance(result, Exception)
    assert check(flipped).line == 6
    assert check(flipped, update, ("1 - h**2", "1 - h")).line == 9
    assert not isinstance(check(flipped, ("h.T @", "-h.T @"), ("X.T @", "-X.T @")), Exception)
    columns = check(("dh = dy @ V.T", "dh = V @ dy.T"), ("h**2", "h.T**2"), ("X.T @ dz", "(dz @ X).T"))
    assert set(columns.verdicts.values()) == {"right"}


def test_a_weight_that_is_updated_too_early():
    error = check(("    dh =", "    V -= 0.1 * dV\n    dh ="))
    assert error.line == 9 and "V is updated before it is used" in error.mistake


def test_graded_work_reveals_nothing():
    error, told = check(("1 - h**2", "1 - z**2"), reveal=False), check(("1 - h**2", "1 - z**2"))
    assert (error.line, error.verdicts, error.rule, error.mistake) == (9, told.verdicts, None, None)
    assert "." not in str(error).partition("\n")[2] and error.first.grad is None
    assert error.__context__ is None and all(
        isinstance(x, str | int | tuple | dict | mg.Tensor) for x in vars(error).values()
    )
    frame = error.__traceback__.tb_next.tb_frame
    held = [x for value in frame.f_locals.values() for x in (value, *gc.get_referents(value))]
    assert error.__traceback__.tb_next.tb_next is None and not any(hasattr(x, "right") for x in held)


def test_gradients_that_are_scaled_or_clipped_through_another_name():
    def after(line):
        return "    return", f"    for d in (dW, dV):\n        {line}\n    return"

    assert not isinstance(check(("0.5 * np.sum", "0.1 * np.sum"), after("d /= 5")), Exception)
    assert check(after("d /= 5")).line == 12
    assert not isinstance(check(after("np.clip(d, -1, 1, out=d)")), Exception)
    assert check(after("np.clip(d, -1, 1, out=d)"), ("1 - h**2", "1 - h")).line == 9


@pytest.mark.parametrize(
    "clipping", ["dW = dW / np.linalg.norm(dW)", "dW *= 0.1 / np.sqrt(np.sum(dW**2) + np.sum(dV**2))"]
)
def test_gradients_that_are_clipped_by_their_norm(clipping):
    clipped = "    return", f"    {clipping}\n    return"
    assert check(clipped).verdicts["W"] == "right"
    assert check(clipped, ("1 - h**2", "1 - h")).line == 9


def test_the_gradient_of_a_distance_is_not_taken_for_a_clipped_one():
    distance = (
        ("0.5 * np.sum((y - T) ** 2)", "np.linalg.norm(y - T)"),
        ("    dV", "    dy /= np.linalg.norm(dy)\n    dV"),
    )
    assert set(check(*distance).verdicts.values()) == {"right"}


def test_a_gradient_with_no_name_is_checked_or_listed():
    nameless = ("    dW = X.T @ dz\n", ""), ("loss, dW", "loss, X.T @ dz")
    assert check(*nameless).verdicts["W"] == "right"
    assert check(*nameless, ("X.T @ dz", "X.T @ dh")).line == 10
    assert "Not checked, since no value has the matching name: the result on line 11" in str(
        check(("dW, dV", "dW, dV, 2 * dz"))
    )
    assert "the update on line 10" in str(check(("dW = X.T", "W -= 0.1 * X.T"), ("dW, ", "")))


@pytest.mark.parametrize(
    ("slip", "line", "words"),
    [
        (("X.T @ dz", "X @ dz"), 10, "X is (5, 3), dz is (5, 4).\nIn a matrix product"),
        (("h.T @ dy", "h.dot(dy)"), 7, "Is a transpose missing?"),
        (("dy @ V.T", "V @ dy.T"), 9, "where dh is computed: h itself is (5, 4)"),
        (("dy = y - T", "dy = y - T[7]"), 6, "IndexError"),
    ],
)
def test_a_line_that_cannot_run(slip, line, words):
    error = check(slip)
    assert (error.line, error.verdicts, error.mistake) == (line, {}, None) and words in str(error)


def test_the_steps_of_a_long_loop_share_a_row():
    f, _, _, *weights = benchmark.built(benchmark.RIGHT["clipped RNN"], "clipped RNN", seed=0)
    result = mg.check_homework(f, [0, 1, 2, 3] * 3, [1, 2, 3, 0] * 3, *weights)
    assert "right; so are 11 more, down to hs[0]" in str(result) and len(str(result).splitlines()) < 10
    assert result.verdicts["hs[5]"] == "right"


def test_the_rule_of_a_written_out_sigmoid_is_the_short_one():
    error = check(("np.tanh(z)", "1 / (1 + np.exp(-z))"), ("(1 - h**2)", "h"))
    assert error.rule == "∂loss/∂z = ∂loss/∂h ⊙ h ⊙ (1 − h)"


def test_pytorch_with_tracked_weights_is_left_as_it_was():
    torch = pytest.importorskip("torch")

    def homework(W, x, y):
        logits = x @ W
        loss = torch.nn.functional.cross_entropy(logits, y)
        with torch.no_grad():
            dlogits = (logits.softmax(1) + torch.eye(2)[y]) / 4
            dW = x.T @ dlogits
        return loss, dW

    rng = np.random.default_rng(0)
    W, x = (torch.tensor(rng.normal(size=shape), dtype=torch.float32) for shape in [(3, 2), (4, 3)])
    with pytest.raises(mg.GradientError, match="wrong sign") as caught:
        mg.check_homework(homework, W.requires_grad_(), x, torch.tensor([0, 1, 1, 0]))
    assert caught.value.source.startswith("dlogits =") and W.grad is None
