"""What compiled code says about its variables. Code that was typed at a prompt has no source to read."""

import dis
import inspect
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}


def _variables_in(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13, one instruction may name two."""
    if not any(kind in step.opname for kind in ("_FAST", "_NAME", "_GLOBAL", "_DEREF")) or step.opname == "KW_NAMES":
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


@lru_cache(maxsize=256)
def names_by_line(code: CodeType) -> Mapping[int | None, list[str]]:
    """The variables that each line reads or assigns."""
    found: dict[int | None, list[str]] = defaultdict(list)
    for step in dis.get_instructions(code):
        line = found[step.positions.lineno if step.positions else None]
        line += [name for name in _variables_in(step) if name not in line]
    return found


@lru_cache(maxsize=256)
def stores(code: CodeType) -> list[tuple[int, str]]:
    """Where in the code each variable is assigned."""
    steps = [step for step in dis.get_instructions(code) if step.opname.startswith("STORE_")]
    return [(step.offset, name) for step in steps for name in _variables_in(step)[:1]]


@lru_cache(maxsize=256)
def pauses(code: CodeType) -> dict[int, str | None]:
    """Where a line goes on after an assignment, as at the semicolon of `w = 0.5; h = w * x`.

    From Python 3.13, one instruction may assign w and read it. Then the pause comes too late, and has that name.
    """
    steps, found = list(dis.get_instructions(code)), {}
    for before, store, after in zip(steps, steps[1:], steps[2:]):
        lines = {step.positions and step.positions.lineno for step in (store, after)}
        if store.opname.startswith("STORE_") and len(lines) == 1 and before.opname != "FOR_ITER":
            is_late = "_LOAD_" in store.opname and len(set(store.argval)) == 1
            if "_LOAD_" in store.opname or after.opname.startswith(("LOAD_", "PUSH_")):
                found[after.offset] = store.argval[0] if is_late else None
    return found


@lru_cache(maxsize=256)
def operands(code: CodeType) -> dict[int, list[str | None]]:
    """For each operator, the variables on its two sides: (y, None) for the minus of `y - f(x)`."""
    found, stack = {}, [None, None]
    for step in dis.get_instructions(code):
        if step.opname in ("BINARY_OP", "COMPARE_OP"):
            found[step.offset] = stack[-2:]
        height = max(2, len(stack) + dis.stack_effect(step.opcode, step.arg, jump=False))
        loaded = _variables_in(step)[step.opname.startswith("STORE_") :] if "LOAD_" in step.opname else ()
        top: list[Any] = list(loaded) or [None]
        stack = (stack + [None] * height)[: height - len(top)] + top
    return found  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _comprehensions(code: CodeType) -> list[tuple[str, int, int]]:
    """From Python 3.12 a comprehension borrows its variable from the function around it: (name, from, to)."""
    steps = list(dis.get_instructions(code))
    return [
        (first.argval, first.offset, loop.argval)
        for i, first in enumerate(steps)
        if first.opname == "LOAD_FAST_AND_CLEAR"
        for loop in [step for step in steps[i:] if step.opname == "FOR_ITER"][:1]
    ]


def is_comprehension(frame: FrameType) -> bool:
    return frame.f_code.co_name in _COMPREHENSIONS


def borrowed(frame: FrameType) -> set[str]:
    """The variables that belong to a comprehension that is under way in this frame."""
    return {name for name, start, end in _comprehensions(frame.f_code) if start <= frame.f_lasti <= end}


def own_variables(frame: FrameType) -> Mapping[str, Any]:
    if not (hidden := borrowed(frame)):
        return frame.f_locals
    outer = {} if frame.f_code.co_flags & inspect.CO_OPTIMIZED else frame.f_globals  # f_locals may leave these out
    return {name: x for name, x in {**outer, **frame.f_locals}.items() if name not in hidden}
