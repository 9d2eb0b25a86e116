"""What minigrad raises, and the words that its messages share."""

from collections.abc import Sequence
from typing import Any


class GraphError(RuntimeError):
    """The graph cannot answer: it is out of date, or does not connect the tensors in question."""


class GradientError(AssertionError):
    """A gradient differs from the one that it was checked against."""


def describe(x: Any) -> str:
    """`W of shape (3, 4)`, or as much of that as is known."""
    name = getattr(x, "name", None)
    if x.shape:
        return f"{name or 'a tensor'} of shape {x.shape}"
    return f"the scalar {name}" if name else "a scalar"


def entry(name: str, place: Sequence[Any]) -> str:
    """`W[2, 0]`, or a scalar's name alone."""
    return f"{name}[{', '.join(map(str, place))}]" if place else name


def failure(op: str, inputs: Sequence[Any], error: Exception) -> Exception:
    """NumPy's complaint about an op's inputs, retold with their names and a way out."""
    reason = str(error).strip()
    if "could not be broadcast" in reason:
        reason = (
            "shapes are matched from the right, and each pair of sizes must be equal or hold a 1. "
            "Reshape one of them, or add an axis with x[:, None]"
        )
    elif op == "matmul" and all(x.shape for x in inputs):
        a, b = inputs
        reason = (
            f"the left's last size ({a.shape[-1]}) must equal the right's rows ({b.shape[-2:][0]}). "
            "Is a .T missing, or are the two swapped?"
        )
    elif op == "matmul":
        reason = "@ needs vectors or matrices; multiply by a scalar with *"
    listed = " and ".join(describe(x) for x in inputs[:4]) + (" and more" if len(inputs) > 4 else "")
    kind = IndexError if op == "index" else ValueError
    return kind(f"{op} cannot take {listed}: {reason}")


def left_graph(how: str) -> TypeError:
    return TypeError(
        f"{how} would drop a tracked tensor's gradient. To stay in the graph use mg.exp(t) and its kin, "
        "mg.stack([a, b]) to build an array, and mg.where to replace entries. "
        "To leave it on purpose use t.data or t.item()."
    )
