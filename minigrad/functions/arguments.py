"""What the families' functions do with their arguments."""

from collections.abc import Sequence

import numpy as np

from ..core import Traced, Value

Axis = int | tuple[int, ...] | None
Shape = int | Sequence[int]


def as_array(x: Value) -> Value:
    return x if isinstance(x, Traced) else np.asarray(x)


def out_of_range(ids: Value, count: int) -> Value:
    """The ids that are not in 0 … count − 1. Read as unsigned, a negative one is huge, so one test finds both."""
    return ids[ids.astype(np.uint64) >= count]
