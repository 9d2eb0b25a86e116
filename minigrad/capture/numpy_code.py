"""Recording NumPy code: each float and array of floats that a variable holds gives way to a RecordedArray."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import Tensor
from .arrays import Found, Log, RecordedArray, is_float, values
from .stand_ins import stand_in
from .tracing import Tracer
from .undoing import Undo
from .variables import Attribute, Keys

_PLAIN = (np.ndarray, float, np.float64, np.float32)


class NumPyTracer(Tracer):
    def __init__(self, undo: Undo, nudged: Sequence[str] = ()) -> None:
        super().__init__(undo)
        self.report = Log(self.where, nudged)
        self.arrays: dict[int, RecordedArray] = {}  # by the id of the real one
        self.depths: dict[int, int] = {}  # by id, how far in the variable is that a new array is named after
        undo.callback(setattr, self.report, "is_over", True)

    def meet(self, value: Any, keys: Keys, origin: str) -> Any:
        if type(value) is RecordedArray:
            if value._is_new and len(self.calls) < self.depths[id(value)]:  # as in `W1 = initial_weights()`
                value._node.keys, self.depths[id(value)] = keys, len(self.calls)
            return value
        node = self.node_of(value) if is_float(value) else None  # (x > 0).astype(float) has one
        if node is None and not (type(value) in _PLAIN and is_float(value)):
            return stand_in(value)
        if id(value) in self.arrays:
            return self.arrays[id(value)]
        if origin != "made" and any(isinstance(key, Attribute) for key in keys):
            origin = "attribute"
        is_new = origin == "made" and node is None
        array = RecordedArray(self.report, values(value), Found(value, keys, origin) if node is None else node, is_new)
        self.depths[id(array)] = len(self.calls)
        if isinstance(value, np.ndarray):  # equal numbers may be one object, and each variable gets a leaf of its own
            self.arrays[id(value)] = array
        return array

    def node_of(self, value: Any) -> Tensor | None:
        if type(value) is RecordedArray:
            value = value._peek()
        node = value.as_node() if hasattr(type(value), "as_node") else value
        return node if isinstance(node, Tensor) else None

    def result_of(self, value: Any) -> Tensor | None:
        return self.node_of(value) if isinstance(value, Tensor) or is_float(value) else None

    def places(self) -> dict[Tensor, Keys]:
        return {x: x.keys for x in self.leaves if isinstance(x, Found)}
