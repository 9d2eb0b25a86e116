"""W x + b, as the models write it. A batch may know a quicker way for its own x, so the equations need not."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import minigrad as mg
from minigrad.fast import allowed
from minigrad.functions import ops

Product = Callable[[mg.Tensor, mg.Tensor | None], mg.Tensor]  # from W and b to W x + b
_known: ContextVar[tuple[mg.Tensor, Product] | None] = ContextVar("known", default=None)


def linear(_x: mg.Tensor, W: mg.Tensor, b: mg.Tensor | None = None) -> mg.Tensor:
    """The same as `mg.linear`. (The underscore keeps `mg.naming` from calling every input x.)"""
    known = _known.get()
    return known[1](W, b) if known and _x is known[0] else mg.linear(_x, W, b)


@contextmanager
def quicker(x: mg.Tensor, product: Product) -> Iterator[None]:
    """In this block, `linear(x, W, b)` of this very x is `product(W, b)`, unless shortcuts are off."""
    token = _known.set((x, product) if allowed(ops.linear, ops.index) else None)
    try:
        yield
    finally:
        _known.reset(token)
