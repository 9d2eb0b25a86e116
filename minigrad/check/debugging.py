"""`with mg.debug():` stops at the first op that makes a NaN or an infinity, and says where it was written."""

import inspect
import linecache
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..core import Tensor, Value, describe, plain, pull_back
from ..errors import entry
from ..modes import switched, watching

_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (os.path.dirname(__file__), np.__file__))
_BOTH_BRANCHES = "`where` computes both of its branches, so guard the input, not the result: "
_ADVICE = {
    "log": f"log needs x > 0. {_BOTH_BRANCHES}log(where(x > 0, x, 1)). "
    "For the log of a softmax, use log_softmax or cross_entropy.",
    "sqrt": f"sqrt needs x ≥ 0, and its slope is infinite at 0. {_BOTH_BRANCHES}sqrt(where(x > 0, x, 1)). "
    "For a length, use sqrt(x + 1e-12).",
    "divide": f"Is the divisor 0, or nearly? {_BOTH_BRANCHES}a / where(b != 0, b, 1).",
    "power": "A fractional power needs a base above 0, and a negative power a base other than 0.",
    "exp": "exp overflows above 88 in float32 and 709 in float64. softmax, logsumexp and sigmoid do not.",
}
_GROWTH = "If values grow from step to step, lower the learning rate or clip the gradients."


@contextmanager
def debug() -> Iterator[None]:
    """Raise FloatingPointError at the first NaN or infinity, forward or backward. It slows every op.

    An infinity that you put in on purpose, such as a mask of −inf, passes until it turns into a NaN.
    """
    watcher = _Watcher()
    with watching(watcher.forward), switched(step=watcher.backward), np.errstate(all="ignore"):
        yield


class _Watcher:
    def __init__(self) -> None:
        self.lines: dict[int, tuple[str, int]] = {}  # where each living node was written, by its time of birth

    def forward(self, node: Tensor, *given: Value) -> None:
        self.lines[node.born] = _users_line()
        weakref.finalize(node, self.lines.pop, node.born)
        if np.isfinite(node.data).all():
            return
        for x in node.inputs:
            if np.isnan(x.data).any() and np.isnan(node.data).any():
                advice = "It came from outside this block, or from plain NumPy. Check your data."
                raise self.error(node, f"was given {_first(x.data)} of {describe(x)}", advice)
        if row := _masked_row(node):
            advice = "No entry is left to take the probability. Leave one unmasked, or drop the row before this op."
            raise self.error(
                node, f"made {_first(node.data)} in the forward pass: all of {row} is masked with −inf", advice
            )
        if np.isnan(node.data).any() or all(np.isfinite(x).all() for x in node.operands):
            raise self.error(node, f"made {_first(node.data)} in the forward pass")

    def backward(self, node: Tensor, position: int, g: Value) -> Value:
        share = pull_back(node, position, g)
        if not np.isfinite(plain(share)).all():
            x = describe(node.inputs[position])
            if np.isfinite(plain(g)).all():
                raise self.error(node, f"made {_first(plain(share))} in the backward pass, in the gradient of {x}")
            raise self.error(node, f"was given a gradient with {_first(plain(g))} in the backward pass", _GROWTH)
        return share

    def error(self, node: Tensor, event: str, advice: str | None = None) -> FloatingPointError:
        assert node.op
        lines = [f"{node.op.name} {event}."]
        if node.born in self.lines:
            file, number = self.lines[node.born]
            lines += [f'  File "{file}", line {number}', f"    {linecache.getline(file, number).strip()}"]
        else:
            lines += ["  To see its line, compute the loss inside the `with mg.debug():` block too."]
        lines += [f"  It took {_ranges(node.inputs)}.", advice or _ADVICE.get(node.op.name, _GROWTH)]
        return FloatingPointError("\n".join(line for line in lines if line.strip()))


def _users_line() -> tuple[str, int]:
    frame = inspect.currentframe()
    assert frame
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _masked_row(node: Tensor) -> str | None:
    """`row [2, :]`, if a softmax or its kin was given nothing but −inf there."""
    assert node.op
    if node.op.name not in ("softmax", "log_softmax", "cross_entropy") or not np.isnan(node.data).any():
        return None
    x, axis = node.operands[0], node.params.get("axis", -1)
    masked = np.isneginf(x).all(axis, keepdims=True)
    if not masked.any():
        return None
    place = np.unravel_index(np.argmax(masked), masked.shape)
    return entry("row ", [i if masked.shape[k] == x.shape[k] else ":" for k, i in enumerate(place)])


def _first(values: Value) -> str:
    """`NaN at [0, 2]`: the first NaN, or failing that the first infinity."""
    nan = np.isnan(values)
    place = np.unravel_index(np.argmax(nan if nan.any() else np.isinf(values)), values.shape)
    return ("NaN" if nan.any() else f"an infinity ({values[place]})") + (f" at {entry('', place)}" if place else "")


def _ranges(inputs: Sequence[Tensor]) -> str:
    def span(x: Value) -> str:
        return f" = {x.item():.4g}" if x.size == 1 else f" from {x.min():.4g} to {x.max():.4g}" if x.size else ""

    return " and ".join(describe(x) + span(x.data) for x in inputs[:4])
