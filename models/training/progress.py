"""Telling the user how training goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from ..base.language_model import LanguageModel
from ..base.model import Model
from .options import Options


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


@contextmanager
def reporting(progress: bool | Report | None, model: Model, options: Options | None) -> Iterator[Report]:
    """The user's own function, or the settings and a bar on standard error, or silence."""
    if callable(progress):
        yield progress
        return

    from rich import progress as bars  # slow to import, and not needed until now
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    live = console.is_terminal or console.is_jupyter
    if not (live if progress is None else progress):
        yield lambda now: None
        return

    console.print(_summary(model, options), soft_wrap=True)
    unit = "tokens" if isinstance(model, LanguageModel) else "texts"
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[figures]}"),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not live, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1, figures="")

        def show(now: Progress) -> None:
            epoch = f"epoch {now.epoch}/{now.epochs}"
            pace = f"{now.speed:,.0f} {unit}/s  {timedelta(seconds=round(now.seconds_left))} left"
            bar.update(task, description=epoch, completed=now.done, figures=f"loss {now.loss:.3f}  {pace}")
            if now.finished and (now.epoch % max(1, now.epochs // 20) == 0 or now.epoch == now.epochs):
                valid = "" if now.valid is None else f"  validation {now.valid:.3f}"
                console.print(f"{epoch}  loss {now.loss:.3f}{valid}  {pace}", soft_wrap=True)

        yield show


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
