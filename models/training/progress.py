"""Telling the user how training goes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..interface.language_model import LanguageModel
from ..interface.model import Model
from .options import Options

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Progress:
    """What a `progress=` function is given after each update, and once more when an epoch is finished."""

    epoch: int  # from 1
    epochs: int
    done: float  # the share of the whole run
    loss: float  # the mean training loss of this epoch so far
    speed: float  # predictions a second
    seconds_left: float
    finished: bool = False  # the epoch is over, judged and saved
    valid: float | None = None  # its validation loss


Report = Callable[[Progress], object]
Move = Callable[[str, float, str], None]  # redraws a bar: the text before it, the share done, the text after it


@contextmanager
def reporting(progress: bool | Report | None, model: Model, options: Options | None) -> Iterator[Report]:
    """The user's own function, or the settings and a bar on standard error, or silence."""
    if callable(progress):
        yield progress
        return

    from rich.console import Console  # slow to import, and not needed until now

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not (console.is_terminal or console.is_jupyter if progress is None else progress):
        yield lambda now: None
        return

    console.print(_summary(model, options), soft_wrap=True)
    unit = "tokens" if isinstance(model, LanguageModel) else "texts"
    with _notebook_bar() if console.is_jupyter else _terminal_bar(console) as move:

        def show(now: Progress) -> None:
            epoch, loss = f"epoch {now.epoch}/{now.epochs}", f"loss {now.loss:.3f}"
            pace = f"{now.speed:,.0f} {unit}/s  {timedelta(seconds=round(now.seconds_left))} left"
            move(epoch, now.done, f"{loss}  {pace}")
            if now.finished and (now.epoch % max(1, now.epochs // 20) == 0 or now.epoch == now.epochs):
                valid = "" if now.valid is None else f"  validation {now.valid:.3f}"
                console.print(f"{epoch}  {loss}{valid}  {pace}", soft_wrap=True)

        yield show


@contextmanager
def _terminal_bar(console: "Console") -> Iterator[Move]:
    from rich import progress

    columns = "{task.description}", progress.BarColumn(), "{task.fields[figures]}"
    hidden = not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=hidden, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1, figures="")
        yield lambda epoch, done, figures: bar.update(task, description=epoch, completed=done, figures=figures)


@contextmanager
def _notebook_bar() -> Iterator[Move]:
    """One output, rewritten four times a second. rich's own bar would need ipywidgets."""
    output = import_module("IPython.display").display({"text/plain": ""}, raw=True, display_id=True)
    due = 0.0

    def move(epoch: str, done: float, figures: str) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 0.25
            output.update({"text/plain": f"{epoch} {'█' * round(20 * done):░<20} {figures}"}, raw=True)

    try:
        yield move
    finally:
        output.update({"text/plain": ""}, raw=True)


def _summary(model: Model, options: Options | None) -> str:
    name, vocabulary = type(model).__name__, f"vocabulary of {len(model.vocab):,}"
    if options is None:
        return f"{name}, {vocabulary}{_listed(model.settings)}"
    size = sum(parameter.size for parameter in model.parameters())
    used = asdict(options)
    if options.optimizer != "sgd":
        del used["momentum"]
    if not (options.bptt or model.recipe.bptt):
        del used["bptt"]
    return f"{name}, {size:,} parameters, {vocabulary}{_listed(model.settings)}\nTraining{_listed(used)}"


def _listed(settings: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={value!r:.60}" for name, value in settings.items() if value not in (None, []))
    return listed and f": {listed}"
