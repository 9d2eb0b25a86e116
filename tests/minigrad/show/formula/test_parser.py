import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minigrad.show.formula.parser import BINARY, UNARY, FormulaError, Formulas

pytestmark = pytest.mark.filterwarnings("error")


def read(source, at="x=3, y=2, v=[1, 2], W=[[1, 2], [3, 4]]"):
    formulas = Formulas("--at ")
    formulas.read(at, need_names=True)
    return formulas.read(source), formulas.tensors


@pytest.mark.parametrize(
    "source",
    [
        "h = tanh(w1*x); o = tanh(w2*h); L = 0.5*(y-o)**2",
        "b = w₁x, h = tanh b, a = w₂h, o = tanh a, L = ½(y − o)²",
        "h = tanh(w_1 · x)\nŷ = Tanh(w_{2} × h)\n1/2 (y – ŷ)^2;",
    ],
)
def test_the_neuron_in_every_spelling(source):
    L, tensors = read(source, "w1=0.5,w₂=−0.3,x=1.5,y=1")
    L.backward()
    assert L.name == "L"
    found = [L.item(), tensors["w1"].grad, tensors["w2"].grad]
    assert found == pytest.approx([0.705995, 0.307700, -0.727977], abs=1e-6)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("-x^2", -9),
        ("2^y^x", 256),
        ("x^-y", 1 / 9),
        ("x⁻¹ y", 2 / 3),
        ("x - y - 1", 0),
        ("12 / x / y", 2),
        ("2x(y + 1)", 18),
        ("[x + 1]{y + 1}", 12),
        ("1e-1x + .5", 0.8),
        ("ln x + ln y", math.log(6)),
        ("sin 2x cos y", math.sin(6) * math.cos(2)),
        ("ln(x)^2", math.log(3) ** 2),
        ("1/(1 + e^-x) - σ(x)", 0),
        ("|y - x| + √(x + 1) + max(x, y) + cos π", 5),
        ("f(x, y) = x y", 6),
        ("sum(2[1, 2]) + x[y + 1]", 15),
        ("नम = 2; नम x", 6),
        ("a = 5; a x", 15),
        ("sum(W v)", 16),
        ("(Wᵀ v)[0] + sum(W^T @ v) + W[1, 0]", 7 + 17 + 3),
        ("v · v + sum(v * v)", 10),
    ],
)
def test_precedence_and_notation(source, value):
    assert read(source)[0].item() == pytest.approx(value)


def test_another_name_for_a_value_leaves_the_first_alone():
    z, tensors = read("z = x")
    assert (z.name, tensors["x"].name) == ("z", "x")


@pytest.mark.parametrize(
    ("source", "position", "message"),
    [
        ("x + * y", 4, "Expected a number"),
        ("x +", 3, "Expected a number"),
        ("tanh(x + y", 4, "never closed"),
        ("x + y)", 5, "never opened"),
        ("x 2", 2, "Expected ; or a sign"),
        ("x + z", 4, "--at z=1"),
        ("2 xy", 2, r"write x\*y"),
        ("erf(x)", 0, "no function erf"),
        ("exp(x, y)", 0, "takes 1 argument"),
        ("x = 1", 0, "already has a value"),
        ("x + 1; y", 0, "without a name"),
        ("1 + ln(y - x)", 4, "no finite value.*-1"),
        ("x / (y - 2)", 2, "no finite value"),
        ("9^9^9^9", 3, "no finite value"),
        ("v + [1, 2, 3]", 2, r"\(3,\)"),
        ("v[2]", 1, "out of bounds"),
        ("__import__('os')", 0, "no meaning"),
        ("p = sigmoid(y x); L = -ln p[0]", 27, "one number"),
        ("v[0][1]", 4, "one number"),
        ("x[y]", 1, "one number"),
        ("x*(2@3)", 4, "For a number, write"),
        ("v @ x", 2, "For a number, write"),
        ("x.real", 1, "no meaning"),
    ],
)
def test_a_mistake_gets_a_caret(source, position, message):
    with pytest.raises(FormulaError, match=message) as caught:
        read(source)
    assert str(caught.value).split("\n")[-2:] == ["  " + source, "  " + " " * position + "^"]


@pytest.mark.parametrize("source", ["(" * 999 + "x", "-" * 999 + "x", "x^" * 999 + "x", "ln " * 999 + "x"])
def test_depth_is_bounded(source):
    with pytest.raises(FormulaError, match="nested over 50 deep"):
        read(source)


def test_a_decimal_comma_is_refused():
    with pytest.raises(FormulaError, match="decimal point"):
        read("x", at="x=1,5")


ATOMS = st.sampled_from([*"xyvWe02½", "-1", "1e308", "[]", "[1, 2]", "π"])
FORMS = ["({})", "-{}", "|{}|", "{}ᵀ", "{}²", "{}⁻¹", "[{}, {}]", "{}[{}]", "{}[{}, {}]", "a = {}; a {}"]
FORMS += [f"{{}}{sign}{{}}" for sign in "+-*/^@· "]
FORMS += [f"{name}({{}})" for name in UNARY] + [f"{name}({{}}, {{}})" for name in BINARY]
WELL_FORMED = st.recursive(ATOMS, lambda part: st.builds(str.format, st.sampled_from(FORMS), part, part, part))
JUMBLED = st.lists(st.sampled_from([*"xvWe02½²ᵀ+-*/^@·√|()[],;= ", "max", "ln ", "sum", "dot", "softmax"])).map("".join)


@settings(max_examples=10 * settings().max_examples)
@given(WELL_FORMED | JUMBLED | st.text())
def test_any_input_gives_a_finite_tensor_or_an_error_with_a_caret(source):
    try:
        result, _ = read(source)
    except FormulaError as error:
        assert str(error).endswith("^") and 0 <= error.position <= len(source)
    else:
        assert result is None or (result.name and np.isfinite(result.data).all())
