"""What the rest of minigrad adds around the core's `record`: the modes, and errors that say what to do."""

import inspect
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .core import Op, Rule, Tensor, Traced, Value, backpropagate, describe, pull_back
from .modes import current

_core_record, _core_gradients = Tensor.record, Tensor.gradients


def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Tensor:
    mode = current()
    if params:
        check_settings(op.name, op.rules, *params)
    try:
        out = _core_record(op, inputs, params)
    except (ValueError, IndexError) as error:
        raise _retold(error, op, [x if isinstance(x, Traced) else np.asarray(x) for x in inputs]) from error
    out.group = mode.group
    for watcher in mode.watchers:
        watcher(out, inputs, params)
    return out if mode.recording else out.detach()


def gradients(loss: Tensor, g: Value, wrt: Collection[Tensor] = ()) -> dict[Tensor, Value]:
    step = current().step
    return _core_gradients(loss, g, wrt) if step is pull_back else backpropagate(loss, g, wrt, step)


@lru_cache
def check_settings(name: str, rules: tuple[Rule | None, ...], *settings: str) -> None:
    """A setting that a rule does not know would otherwise fail much later, in backward()."""
    for takes in map(inspect.getfullargspec, filter(None, rules)):
        for setting in settings:
            if not takes.varkw and setting not in takes.args + takes.kwonlyargs:
                raise TypeError(f"{name} does not take {setting}= when it is given a tensor")


def _retold(error: Exception, op: Op, inputs: Sequence[Value]) -> Exception:
    """NumPy's complaint about an op's inputs, with their names and a way out."""
    reason = str(error).strip()
    if "could not be broadcast" in reason and op.name != "einsum":
        reason = (
            "shapes are matched from the right, and each pair of sizes must be equal or hold a 1. "
            "Reshape one of them, or add an axis with x[:, None]"
        )
    elif op.name == "matmul" and all(x.shape for x in inputs):
        a, b = inputs
        reason = (
            f"the left's last size ({a.shape[-1]}) must equal the right's rows ({b.shape[-2:][0]}). "
            "Is a .T missing, or are the two swapped?"
        )
    elif op.name == "matmul":
        reason = "@ needs vectors or matrices; multiply by a scalar with *"
    listed = " and ".join(describe(x) for x in inputs[:4]) + (" and more" if len(inputs) > 4 else "")
    kind = IndexError if op.name == "index" else ValueError
    kind = type(error) if isinstance(error, np.linalg.LinAlgError) else kind
    return kind(f"{op.name} cannot take {listed}: {reason}")


Tensor.record, Tensor.gradients = staticmethod(record), gradients  # type: ignore[assignment]
