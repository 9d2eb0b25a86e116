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
    watchers: tuple[Any, ...] = ()
    step: Any = None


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


def watching(watcher: Any) -> AbstractContextManager[None]:
    return switched(watchers=(*current().watchers, watcher))


def group(label: str) -> AbstractContextManager[None]:
    """Put the nodes made in this block in one labelled box, for pictures and explanations."""
    return switched(group=Group(str(label), current().group))


def call_in_group(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a module's `forward` in a box of its own. Every layer pays for this, so it does without `switched`."""
    recording, parent, inside_grad, watchers, step = current()
    token = _mode.set(Mode(recording, Group(type(module).__name__, parent, module), inside_grad, watchers, step))
    try:
        return module.forward(*args, **kwargs)
    finally:
        _mode.reset(token)
