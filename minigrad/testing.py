"""Property-based gradient tests: for an op, for a forward and backward pair, and for an engine of your own."""

from importlib.util import find_spec

if not find_spec("hypothesis"):
    raise ImportError("minigrad.testing needs Hypothesis. Install it with: pip install hypothesis")

from .check.engines import check_engine
from .check.layers import check_backward
from .check.properties import check_op
from .check.strategies import arrays, axes, broadcastable, shapes

__all__ = ["arrays", "axes", "broadcastable", "check_backward", "check_engine", "check_op", "shapes"]
