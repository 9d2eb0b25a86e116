"""What the families' functions do with their arguments."""

import numpy as np

from ..core import Traced, Value
from ..core.dispatch import Axis, Shape

__all__ = ["Axis", "Shape", "as_array", "as_floats", "as_integers", "out_of_range"]


def as_array(x: Value) -> Value:
    return x if isinstance(x, Traced) else np.asarray(x)


def as_floats(x: Value) -> Value:
    """Plain integers too, since small ones, such as an image's, would wrap around in x − y."""
    x = x if isinstance(x, Traced) else np.asanyarray(x)
    return x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind in "biu" else x


def as_integers(name: str, x: Value) -> Value:
    """Indices or class numbers. The result of t.argmax() stays as it is, since it knows where it came from."""
    array = x if isinstance(x, np.integer) else as_array(x)
    if isinstance(x, Traced) or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{name} are plain integers, not {'a Tensor' if isinstance(x, Traced) else array.dtype}")
    return x if hasattr(x, "as_node") else array.astype(np.intp, copy=False)


def out_of_range(ids: Value, count: int) -> Value:
    """The ids that are not in 0 … count − 1. Read as unsigned, a negative one is huge, so one test finds both."""
    return ids[ids.astype(np.uint64) >= count]
