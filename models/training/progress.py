"""Telling the user how training goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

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
def reporting(progress: bool | Report | None, model: Model, options: Options) -> Iterator[Report]:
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

    size = sum(parameter.size for parameter in model.parameters())
    model_line = f"{type(model).__name__}, {size:,} parameters, vocabulary of {len(model.vocab):,}"
    console.print(f"{model_line}: {_listed(model.settings)}\nTraining: {_listed(asdict(options))}", soft_wrap=True)
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[figures]}"),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not live, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1, figures="")

        def show(now: Progress) -> None:
            epoch = f"epoch {now.epoch}/{now.epochs}"
            pace = f"{now.speed:,.0f} a second  {timedelta(seconds=round(now.seconds_left))} left"
            bar.update(task, description=epoch, completed=now.done, figures=f"loss {now.loss:.3f}  {pace}")
            if now.finished and (now.epoch % max(1, now.epochs // 20) == 0 or now.epoch == now.epochs):
                valid = "" if now.valid is None else f"  validation {now.valid:.3f}"
                console.print(f"{epoch}  loss {now.loss:.3f}{valid}  {pace}", soft_wrap=True)

        yield show


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r:.60}" for name, value in settings.items())
