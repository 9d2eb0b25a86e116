"""What people write in place of an op's rule."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..core import Tensor, Value
from ..functions import ops
from .experiments import Change, Edge

# Each wrong rule, by a sentence in which {op}, {x}, {other} and {out} stand for the edge's names.
WrongRules = dict[str, Change | Tensor]
SLOPES: dict[str, Callable[[Value], Value]] = {  # from an activation's output
    "tanh": lambda h: 1 - h**2,
    "sigmoid": lambda h: h * (1 - h),
    "relu": lambda h: h > 0,
}
MASKS = ("relu", "maximum", "minimum", "where", "clip")
MATRIX_PRODUCTS = ("matmul", "linear", "outer", "einsum", "tensordot", "dot", "convolve", "correlate")
PRODUCTS = ("multiply", "divide", *MATRIX_PRODUCTS)
ONLY_MOVE = ("add", "subtract", "identity", "negative", "reshape", "transpose", "index", "sum", "mean", "stack", "put")


def wrong_rules(edge: Edge) -> WrongRules:
    name, x, out = edge.op.name, edge.input.data, edge.node.data
    rules: WrongRules = {}
    if name in MATRIX_PRODUCTS and edge.position < 2:
        rules |= _products(edge)
    elif name == "transpose":
        rules["the transpose is not undone on the way back to {x}"] = lambda g: g.reshape(x.shape)
    elif name in ("multiply", "divide") and edge.other.size > (x.size > 1):
        rules |= _factors(edge)
    elif name == "multiply" or (name == "divide" and edge.position == 0):
        rules["a forgotten {other} on the way to {x}"] = lambda g: g
    elif name in MASKS:
        rules["the mask of {op} is forgotten, so its derivative is taken as 1 everywhere"] = lambda g: g
        rules["the mask of {op} is taken from the gradient, where it needs {x}"] = lambda g: g * (g > 0)
        rules["the mask of {op} is the wrong way round"] = lambda g: g - edge.rule(g)
    elif name in ("max", "min"):
        for wrong in (ops.mean, ops.sum):
            words = f"the rule of a {wrong.name} is used for a {{op}}, whose gradient goes to the winning entry alone"
            rules[words] = Edge(edge.node, wrong, edge.inputs, edge.operands, edge.params, 0).rule
    elif name not in ONLY_MOVE and x.shape == out.shape:
        if name in ("power", "square") and edge.position == 0:
            rules["the exponent of {x} was not lowered: the derivative of xⁿ is n·xⁿ⁻¹"] = lambda g: edge.rule(g) * x
        rules["the derivative of {op} is forgotten"] = lambda g: g
    if name not in ONLY_MOVE + PRODUCTS and x.shape == out.shape and edge.position == 0:
        rules |= _activations(edge)
    if name not in MATRIX_PRODUCTS and x.size < out.size and out.size % max(x.size, 1) == 0:  # x was broadcast
        for axis in range(out.ndim):
            words = f"the gradient of {{x}} is summed over the wrong axis, so that axis {axis} is left"
            rules[words] = partial(
                lambda axis, g: np.moveaxis(edge.rule(g), axis, 0).reshape(*x.shape, -1).sum(-1), axis
            )
    if name in ("sum", "mean") and x.ndim == 2 and edge.params.get("axis") in (0, 1, -1):
        rules["the gradient of {out} is spread along the wrong axis"] = lambda g: edge.rule(g).T
    if name in PRODUCTS and edge.other.size > 1:
        for axes, how in (((-2, -1), ""), ((0, 1), " in its first two axes"), (-1, " along its last axis")):
            flipped = partial(lambda axes, g: edge.rule_at({edge.other: np.flip(edge.other.data, axes)})(g), axes)
            rules[f"{{other}} is flipped{how}, or is not flipped where it must be"] = flipped
    if name not in ONLY_MOVE:
        ones = np.ones_like(out)
        rules["the derivative of {op} is not multiplied by the gradient of {out}"] = lambda g: edge.rule(ones)
    return rules


def _activations(edge: Edge) -> WrongRules:
    name, (x, *rest), out = edge.op.name, edge.operands, edge.node.data
    others = [other for other in SLOPES if name not in (other, "softmax")]
    instead = "the derivative of {} is used in place of that of {{op}}".format
    slopes = {instead(other): SLOPES[other](out) for other in others}
    slopes |= {instead(other) + ", at {x}": SLOPES[other](getattr(ops, other)(x)) for other in others}
    if name in ("tanh", "sigmoid"):
        formulas = {"1 − {out}": 1 - out, "1 + {out}²": 1 + out**2, "(1 − {out})²": (1 - out) ** 2}
        slopes |= {f"the derivative of {{op}} is taken as {formula}": slope for formula, slope in formulas.items()}
    if name == "softmax":
        slopes["only the diagonal of softmax's Jacobian is used"] = out * (1 - out)
        slopes["softmax's rule lacks the path through its sum, the term −p·Σ(g·p)"] = out
    slopes["{out} itself is used in place of the derivative of {op}"] = out
    rules: WrongRules = {words: partial(np.multiply, slope) for words, slope in slopes.items()}
    if name == "softmax":
        axis = -2 if edge.params.get("axis", -1) in (-1, x.ndim - 1) else -1
        rules["softmax's rule sums over the wrong axis"] = partial(edge.rule, axis=axis)

    def at_output(g: Value) -> Value:
        return edge.rule(g, edge.op(out, *rest, **edge.params), [out, *rest])

    return rules | {
        "the derivative of {op} is taken at its input {x}, where it needs the output {out}": partial(edge.rule, out=x),
        "the derivative of {op} is taken at its output {out}, where it needs the input {x}": at_output,
        "the derivative of {op} is applied twice; p − y, say, holds it already": lambda g: edge.rule(edge.rule(g)),
    }


def with_other(edge: Edge, other: Value) -> Change:
    operands = list(edge.operands)
    operands[1 - edge.position] = other
    return partial(edge.rule, operands=operands)


def _factors(edge: Edge) -> WrongRules:
    x, other = edge.input.data, edge.operands[1 - edge.position]
    if edge.op is ops.divide:
        return {"the division by {other} is forgotten": lambda g: g} if edge.position == 0 else {}
    return {
        f"the {'mask' if np.any(other == 0) else 'factor'} {{other}} is forgotten on the way to {{x}}": lambda g: g,
        "the gradient of {x} is multiplied by {x} itself, where it needs the other factor, {other}": lambda g: g * x,
        "the gradient of {x} is multiplied by 1 − ({other}), where it needs {other}": with_other(edge, 1 - other),
    }


def _products(edge: Edge) -> WrongRules:
    x, other = edge.input, edge.other
    rules: WrongRules = {}
    if other.ndim > 1 and other.shape[-1] == other.shape[-2]:
        rules["a transpose of {other} is missing, or is one too many"] = with_other(edge, other.data.mT)
    if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
        rules["the gradient of {x} is transposed"] = lambda g: edge.rule(g).mT
    if edge.node.ndim > 1 and edge.node.shape[-1] == edge.node.shape[-2]:
        rules["a transpose of the gradient of {out} is missing, or is one too many"] = lambda g: edge.rule(g.mT)
    return rules
