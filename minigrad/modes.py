"""The blocks that switch the core's mode: `no_grad`, boxes in pictures (`group`), and tools that watch."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from .core.mode import Mode, current, mode, switched

__all__ = ["Group", "call_in_group", "current", "group", "no_grad", "switched", "watching"]


def watching(watcher: Callable[..., None]) -> AbstractContextManager[None]:
    return switched(watchers=(*current().watchers, watcher))


@dataclass(eq=False, slots=True)
class Group:
    """A box around the nodes made in one `with group(...)` block, or in one call of a module."""

    label: str
    parent: Group | None
    module: Any = None


def group(label: str) -> AbstractContextManager[None]:
    """Put the nodes made in this block in one labelled box, for pictures and explanations."""
    return switched(group=Group(str(label), current().group))


def call_in_group(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a module's `forward` in a box of its own. Every layer pays for this, so it does without `switched`."""
    recording, parent, watchers, on_leaf, step = current()
    before = mode.set(Mode(recording, Group(type(module).__name__, parent, module), watchers, on_leaf, step))
    try:
        return module.forward(*args, **kwargs)
    finally:
        mode.reset(before)


class no_grad(AbstractContextManager[None]):
    """Compute values without building a graph, as evaluation should. Also a decorator."""

    def __enter__(self) -> None:
        self._block = switched(recording=False)
        self._block.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._block.__exit__(*error)

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        # Calling a generator or a coroutine runs none of its lines, so each stretch needs the block when it does run.
        def generator(*args: Any, **kwargs: Any) -> Any:
            return (yield from _stretch_by_stretch(f(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with no_grad():
                return await f(*args, **kwargs)

        if inspect.isgeneratorfunction(f):
            return functools.wraps(f)(generator)
        return functools.wraps(f)(coroutine) if inspect.iscoroutinefunction(f) else switched(recording=False)(f)


def _stretch_by_stretch(inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Between two yields the generator is untracked, and its caller's own lines are not."""
    resume: Callable[[Any], Any] = inner.send
    sent: Any = None
    while True:
        try:
            with no_grad():
                value = resume(sent)
        except StopIteration as stop:
            return stop.value
        try:
            resume, sent = inner.send, (yield value)
        except BaseException as error:  # close() and throw() are for the inner generator
            resume, sent = inner.throw, error
