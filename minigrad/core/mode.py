"""What a `with` block can switch. Each thread has its own mode. ../modes.py has the blocks that users write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool = True  # False under no_grad
    group: Any = None  # the box that pictures draw around new nodes
    watchers: tuple[Callable[..., None], ...] = ()  # each is shown every new node, and what its op was called with
    on_leaf: Callable[[Any], None] | None = None  # is shown every tensor that Tensor(...) makes
    step: Callable[..., Any] | None = None  # what the backward walk does on each edge, in place of `pull_back`


mode = ContextVar("mode", default=Mode())  # noqa: B039 (a NamedTuple is immutable)
current = mode.get


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    before = mode.set(current()._replace(**changes))
    try:
        yield
    finally:
        mode.reset(before)
