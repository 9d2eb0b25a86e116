"""The switches that a `with` block can set. Each thread has its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(eq=False, slots=True)
class Group:
    """A box around the nodes made in one `with group(...)` block, or in one call of a module."""

    label: str
    parent: Group | None
    module: Any = None


class Mode(NamedTuple):
    recording: bool = True
    group: Group | None = None
    inside_grad: bool = False
    watcher: Any = None  # sees every new node and every backward step; see debugging.py


_mode = ContextVar("mode", default=Mode())  # noqa: B039 (a NamedTuple is immutable)
current = _mode.get


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    token = _mode.set(current()._replace(**changes))
    try:
        yield
    finally:
        _mode.reset(token)


def no_grad() -> AbstractContextManager[None]:
    """Compute values without building a graph, as evaluation should. Also a decorator."""
    return switched(recording=False)


def group(label: str) -> AbstractContextManager[None]:
    """Put the nodes made in this block in one labelled box, for pictures and explanations."""
    return switched(group=Group(str(label), current().group))


def call_in_group(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a module's `forward` in a box of its own. Every layer pays for this, so it does without `switched`."""
    recording, parent, inside_grad, watcher = current()
    token = _mode.set(Mode(recording, Group(type(module).__name__, parent, module), inside_grad, watcher))
    try:
        return module.forward(*args, **kwargs)
    finally:
        _mode.reset(token)
