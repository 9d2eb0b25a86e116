"""Recording NumPy code: each float and array of floats that a variable holds gives way to a RecordedArray."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import Tensor
from .arrays import Found, Log, PlainArray, RecordedArray, is_float, node_in, values
from .stand_ins import stand_in
from .tracing import Tracer
from .undoing import Undo
from .variables import Keys

_PLAIN = (np.ndarray, PlainArray, float, np.float64, np.float32)


class NumPyTracer(Tracer):
    def __init__(self, undo: Undo, nudged: Sequence[str] = ()) -> None:
        super().__init__(undo)
        self.report = Log(self.where, nudged)
        self.arrays: dict[int, tuple[Any, Any]] = {}  # by the id of the real one
        undo.callback(setattr, self.report, "is_over", True)

    def meet(self, value: Any, keys: Keys, origin: str) -> Any:
        if type(value) is RecordedArray:
            if value._is_new:
                self.place(value._peek(), keys)
            return value
        if id(value) in self.arrays:
            return self.arrays[id(value)][1]
        if type(value) is np.ndarray and not is_float(value):
            return self.arrays.setdefault(id(value), (value, value.view(PlainArray)))[1]
        node = node_in(value) if is_float(value) else None  # (x > 0).astype(float) has one
        if node is None and not (type(value) in _PLAIN and is_float(value)):
            return stand_in(value)
        is_new = origin == "made" and node is None
        array = RecordedArray(self.report, values(value), Found(value, keys, origin) if node is None else node, is_new)
        if is_new:
            self.place(array._node, keys)
        if isinstance(value, np.ndarray):  # equal numbers may be one object, and each variable gets a leaf of its own
            self.arrays[id(value)] = value, array
        return array

    def node_of(self, value: Any) -> Tensor | None:
        return node_in(value)

    def result_of(self, value: Any) -> Tensor | None:
        return self.node_of(value) if isinstance(value, Tensor) or is_float(value) else None
