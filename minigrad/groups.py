"""Boxes around nodes, for pictures and explanations."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from .core.tensor import Mode, current, mode, switched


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
    recording, inside_grad, parent, watchers, step = current()
    before = mode.set(Mode(recording, inside_grad, Group(type(module).__name__, parent, module), watchers, step))
    try:
        return module.forward(*args, **kwargs)
    finally:
        mode.reset(before)
