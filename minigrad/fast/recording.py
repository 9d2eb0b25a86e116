"""Making a node with the least work, when its inputs need no converting. Any other case goes the plain way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..calls import check_settings
from ..calls import record as _plain_record
from ..core import Constant, Op, Tensor, Value, rules
from ..core.tensor import clock, frozen, own_copy, sizes
from ..modes import current
from .ops import SHORTCUTS, Saved

SCALARS: dict[str, Any] = {}  # the (empty) params of arithmetic on two float64 scalars, by which the walk knows it
Scalar = np.float64
_NO_PARAMS: dict[str, Any] = {}
_UNCHANGING = {int, bool, str, slice, type(None)}


def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Tensor:
    recording, group, watchers, _ = current()
    dtype, tracked, operands = None, False, []
    for x in inputs:
        if type(x) is not Tensor:
            continue
        operands.append(x._data)
        tracked = tracked or x.requires_grad
        if dtype is None:
            dtype = x._data.dtype
        elif x._data.dtype is not dtype:
            return _plain_record(op, inputs, params)
    if watchers or dtype is None:
        return _plain_record(op, inputs, params)
    if len(operands) < len(inputs) or None in op.rules:
        nodes = _with_constants(op, inputs, dtype, group)
        if nodes is None:
            return _plain_record(op, inputs, params)
        inputs, operands = nodes, [x._data for x in nodes]
    if params:
        check_settings(op.name, op.rules, *params)
        if not _UNCHANGING.issuperset(map(type, params.values())):
            params = {key: frozen(value) for key, value in params.items()}

    shortcut, out = SHORTCUTS.get(op), None
    try:
        if shortcut and shortcut.forward and shortcut.applies():
            out = shortcut.forward(*operands, **params)
        if out is None:
            out = op.forward(*operands, **params)
    except (ValueError, IndexError):
        out = None
    if out is None:
        return _plain_record(op, inputs, params)  # which fails again, and says why
    if type(out) is Saved:
        out.update(params)
        out, params = out.result, out
    if not (type(out) is np.ndarray and out.dtype is dtype and out.ndim) and type(out) is not dtype.type:
        out = own_copy(out, dtype)
    if recording:
        return _node(Tensor, out, tracked, op, tuple(inputs), tuple(operands), params, group)
    # Without a graph nothing would notice a later update of the array behind a view, so take a copy.
    if out.ndim and any(np.may_share_memory(out, x) for x in operands):
        out = out.copy()
    return _node(Tensor, out, False, None, (), (), _NO_PARAMS, group)


def _with_constants(op: Op, inputs: Sequence[Value], dtype: Value, group: Value) -> list[Tensor] | None:
    nodes = []
    for position, x in enumerate(inputs):
        has_rule = op.variadic or op.rules[position]
        if type(x) in (float, int) and has_rule:
            x = _node(Constant, dtype.type(x), False, None, (), (), _NO_PARAMS, group)
        elif type(x) is np.ndarray and x.ndim and x.dtype.kind in "biuf":
            x = _node(Constant, x.astype(dtype if has_rule else x.dtype), False, None, (), (), _NO_PARAMS, group)
        elif type(x) is not Tensor or not has_rule:
            return None
        nodes.append(x)
    return nodes


def _node(
    kind: type[Tensor],
    data: Value,
    tracked: bool,
    op: Op | None,
    inputs: tuple[Tensor, ...],
    operands: tuple[Value, ...],
    params: dict[str, Any],
    group: Value,
) -> Tensor:
    node = object.__new__(kind)
    node._data = data
    node.requires_grad = tracked
    node.op = op
    node.inputs = inputs
    node._operands = operands
    node.params = params
    node.group = group
    node.born = next(clock)
    node.changed = 0
    node._grad = node.name = node.labels = None
    return node


def _operators(op: Op) -> tuple[Callable[..., Tensor], ...]:
    """The methods behind `a + b` and `2 + b`. Two scalars need nothing converted, and cannot clash in shape.

    Their node stores no operands: in graphs this large, one more tuple a node costs the collector a third more time.
    """
    its_rules, takes_scalars = op.rules, op is not rules.matmul and None not in op.rules

    def left(a: Tensor, b: Value) -> Tensor:
        x, mode = a._data, current()
        if type(x) is Scalar and takes_scalars and mode.recording and not mode.watchers and op.rules is its_rules:
            if type(b) is not Tensor and type(b) in (float, int):
                b = _node(Constant, Scalar(b), False, None, (), (), _NO_PARAMS, mode.group)
            if isinstance(b, Tensor) and type(y := b._data) is Scalar and type(out := op.forward(x, y)) is Scalar:
                return _node(Tensor, out, a.requires_grad or b.requires_grad, op, (a, b), (), SCALARS, mode.group)
        return record(op, (a, b), _NO_PARAMS)

    def right(b: Tensor, a: Value) -> Tensor:
        if type(b._data) is Scalar and type(a) in (float, int) and not current().watchers:
            return left(_node(Constant, Scalar(a), False, None, (), (), _NO_PARAMS, current().group), b)
        return record(op, (a, b), _NO_PARAMS)

    return left, right


def _reshape(x: Tensor, *shape: Value) -> Tensor:
    return record(rules.reshape, (x,), {"shape": sizes(shape[0] if len(shape) == 1 else shape)})


OPERATORS: dict[str, Any] = {
    "__getitem__": lambda x, key: record(rules.index, (x,), {"key": key}),
    "reshape": _reshape,
    "relu": lambda x: record(rules.relu, (x,), _NO_PARAMS),
    "tanh": lambda x: record(rules.tanh, (x,), _NO_PARAMS),
    "T": property(lambda x: record(rules.transpose, (x,), {"axes": None})),
}
for name, op in {
    "add": rules.add,
    "sub": rules.subtract,
    "mul": rules.multiply,
    "truediv": rules.divide,
    "pow": rules.power,
    "matmul": rules.matmul,
}.items():
    OPERATORS[f"__{name}__"], OPERATORS[f"__r{name}__"] = _operators(op)
