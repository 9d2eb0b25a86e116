import math
import textwrap

import pytest

import minigrad as mg
from minigrad.testing import check_engine

ENGINE = """
class Scalar:
    def __init__(self, data, parents=(), send=lambda g: None):
        self.data, self.grad, self.parents, self.send = data, 0.0, parents, send

    def __add__(self, other):
        other = other if isinstance(other, Scalar) else Scalar(other)
        def send(g):
            self.grad += g
            other.grad += g
        return Scalar(self.data + other.data, (self, other), send)

    def __mul__(self, other):
        other = other if isinstance(other, Scalar) else Scalar(other)
        def send(g):
            self.grad += g * other.data
            other.grad += g * self.data
        return Scalar(self.data * other.data, (self, other), send)

    def tanh(self):
        t = math.tanh(self.data)
        def send(g):
            self.grad += g * (1 - t * t)
        return Scalar(t, (self,), send)

    def softsign(self):
        def send(g):
            self.grad += g / (1 + abs(self.data)) ** 2
        return Scalar(self.data / (1 + abs(self.data)), (self,), send)

    def __rsub__(self, other):
        return self * -1 + other

    def backward(self):
        order = []
        def visit(node):
            if node not in order:
                for parent in node.parents:
                    visit(parent)
                order.append(node)
        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            node.send(node.grad)
"""
WALK = ENGINE[ENGINE.index("        order = []") :]
RECURSION = "        self.grad = 1.0\n        stack = [self]\n        while stack:\n            node = stack.pop()\n"
RECURSION += "            node.send(node.grad)\n            stack += node.parents\n"
PREORDER = "order.insert(0, node)\n                for parent in node.parents:\n                    visit(parent)"
FAULTS = [
    (
        "self.grad += g\n            other.grad += g",
        "self.grad = g\n            other.grad = g",
        "overwritten in __add__",
    ),
    ("self.grad += g * (1", "self.grad = g * (1", "overwritten in .*tanh"),
    ("1 - t * t", "1 - t", "wrong rule in tanh"),
    ("g * (1 - t * t)", "1 - t * t", "tanh: it is not multiplied"),
    (") ** 2", ")", "wrong rule in softsign"),
    ("g * other.data", "g * self.data", "wrong rule in __mul__"),
    ("self * -1 + other", "self + -other", "reflected operator __rsub__"),
    ("self * -1 + other", "other - self", "raises RecursionError"),
    ("math.tanh(self.data)", "math.tan(self.data)", "tanh computes a wrong value"),
    ("self.grad = 1.0", "pass", "own gradient to 1"),
    ("reversed(order)", "order", "too early, or never"),
    ("Scalar(t, (self,)", "Scalar(t, ()", "too early, or never"),
    (WALK, RECURSION, "visited twice"),
    (ENGINE[ENGINE.index("for parent in") : ENGINE.index("\n        visit(self)")], PREORDER, "visited too early"),
]


def built(source):
    exec(source, namespace := {"math": math})
    return namespace["Scalar"]


def test_right_engines_pass_and_say_what_was_checked():
    assert "__add__, __mul__, __rsub__, tanh, softsign" in str(check_engine(built(ENGINE)))
    assert check_engine(mg.Tensor, examples=50).comparisons


def test_micrograd_passes(package):
    assert "no new value: a ** b" in str(check_engine(package("micrograd.engine").Value))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("right", "wrong", "cause"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_is_named_and_shown_in_a_few_lines_that_run(right, wrong, cause, seed, capsys):
    Scalar = built(ENGINE.replace(right, wrong, 1))
    with pytest.raises(mg.GradientError, match=cause) as caught:
        check_engine(Scalar, seed=seed)
    _, *lines, _ = str(caught.value).splitlines()
    assert len(lines) <= 8
    if "raises" not in cause:
        exec(textwrap.dedent("\n".join(lines)), {"Scalar": Scalar})
        assert f"# {float(capsys.readouterr().out):.6g}, but" in lines[-1]


def test_a_class_with_nothing_to_check_does_not_pass():
    with pytest.raises(TypeError, match=r"no \.data"):
        check_engine(float)
    with pytest.raises(TypeError, match="nothing to check"):
        check_engine(built(ENGINE[: ENGINE.index("    def __add__")] + "    def backward(self): pass"))


def with_method(source):
    scope = {"math": math}
    exec(ENGINE + textwrap.indent(textwrap.dedent(source), "    "), scope)
    return scope["Scalar"]


def test_a_method_that_crashes_fails_and_one_that_gives_no_value_is_listed():
    with pytest.raises(mg.GradientError, match=r"Scalar\(0.75\).softplus\(\) raises AttributeError"):
        check_engine(with_method("def softplus(self): return self.dta"))
    assert "no new value: a.gelu()" in str(check_engine(with_method("def gelu(self): self * self"), examples=4))


def test_a_rule_that_is_wrong_only_for_large_values_is_blamed():
    relu6 = """
    def relu6(self):
        def send(g):
            self.grad += g * (self.data > 0)
        return Scalar(min(max(self.data, 0), 6), (self,), send)
    """
    with pytest.raises(mg.GradientError, match="Likely cause: a wrong rule in relu6"):
        check_engine(with_method(relu6))


@pytest.mark.parametrize("rule", ["n * self.data**n", "(n if n > 0 else -n) * self.data ** (n - 1)"])
def test_the_method_at_the_bottom_is_blamed_and_not_one_that_is_built_on_it(rule):
    methods = f"""
    def __pow__(self, n):
        def send(g):
            self.grad += g * {rule}
        return Scalar(self.data**n, (self,), send)

    def __truediv__(self, other):
        return self * other**-1

    def __abs__(self):
        return (self * self) ** 0.5
    """
    with pytest.raises(mg.GradientError, match="a wrong rule in __pow__"):
        check_engine(with_method(methods))


def test_a_grad_that_is_a_method_is_no_wrong_gradient():
    Scalar = built(ENGINE.replace(".grad", ".slope") + "    def grad(self): return self.slope")
    with pytest.raises(TypeError, match=r"needs \.grad to be a number"):
        check_engine(Scalar)
