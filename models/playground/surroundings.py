"""Every run of a program starts alike, and what it prints is kept."""

import io
import itertools
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import ModuleType

import numpy as np

import minigrad as mg
from minigrad.core import Op
from minigrad.functions import ops

RULES = {op: dict(vars(op)) for op in vars(ops).values() if isinstance(op, Op)}
LONGEST_OUTPUT = 20_000  # characters


class Output(io.StringIO):
    """An endless loop must not fill the memory. The end is kept too, since a training loop's result stands there."""

    def write(self, text: str) -> int:
        super().write(text)
        if self.tell() > 2 * LONGEST_OUTPUT:
            kept = self.text()
            self.seek(0)
            self.truncate()
            super().write(kept)
        return len(text)

    def text(self) -> str:
        """As a terminal shows it: a progress bar writes over its own line."""
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in self.getvalue().split("\n"))
        half = LONGEST_OUTPUT // 2
        return text if len(text) <= LONGEST_OUTPUT else f"{text[:half]}\n… and more …\n{text[-half:]}"


@contextmanager
def printing_to(output: Output) -> Iterator[None]:
    """A run's output replaces that of the run before. A warning is one plain line."""
    output.seek(0)
    output.truncate()
    with redirect_stdout(output), redirect_stderr(output), warnings.catch_warnings(action="default"):
        warnings.showwarning = lambda message, *_, **__: print(message)
        with np.printoptions(), np.errstate(all="warn", under="ignore"):
            yield


@contextmanager
def as_main(module: ModuleType) -> Iterator[None]:
    """pickle and dataclasses look for a program's classes in its module."""
    before, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        yield
    finally:
        sys.modules["__main__"] = before


@contextmanager
def repeatable() -> Iterator[None]:
    """The same rules and random numbers in every run, and for everyone who opens the same link."""
    for op, as_released in RULES.items():  # an earlier program may have edited one
        vars(op).update(as_released)
    mg.use_shortcuts(True)
    random.seed(0)
    np.random.seed(0)
    generator, seeds = np.random.default_rng, itertools.count()
    np.random.default_rng = lambda seed=None: generator(next(seeds) if seed is None else seed)
    try:
        yield
    finally:
        np.random.default_rng = generator
