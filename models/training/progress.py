"""Telling the user how training goes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, TextIO

from ..common.language_model import LanguageModel
from ..common.model import Model
from .options import EPS, Options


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
    estimated: bool = False  # whether `loss` is a sampled softmax's estimate, which is a little low


Report = Callable[[Progress], object]


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, str], None]]:
    """A bar, if somebody is watching. Gives move(text before it, share done, text after it)."""
    from tqdm import tqdm

    layout = {"bar_format": "{desc} {bar} {unit}", "unit": "", "leave": False, "ncols": 90 if _in_notebook() else None}
    with tqdm(total=1, file=_screen(), disable=not _watched(), miniters=0, mininterval=0.25, **layout) as bar:

        def move(before: str, done: float, after: str) -> None:
            bar.desc, bar.unit = before, after
            bar.update(done - bar.n)

        yield move


@contextmanager
def reporting(progress: bool | Report | None, model: Model, options: Options | None) -> Iterator[Report]:
    """The user's own function, or the settings and a bar, or silence."""
    if callable(progress) or not (_watched() if progress is None else progress):
        yield progress if callable(progress) else lambda now: None
        return

    from tqdm import tqdm

    print(_summary(model, options), file=_screen())
    unit = "tokens" if isinstance(model, LanguageModel) else "texts"
    with progress_bar() as move:

        def show(now: Progress) -> None:
            epoch, loss = f"epoch {now.epoch}/{now.epochs}", f"{'estimated ' * now.estimated}loss {now.loss:.3f}"
            pace = f"{now.speed:,.0f} {unit}/s  {timedelta(seconds=round(now.seconds_left))} left"
            move(epoch, now.done, f"{loss}  {pace}")
            if now.finished and (now.epoch % max(1, now.epochs // 20) == 0 or now.epoch == now.epochs):
                valid = "" if now.valid is None else f"  validation {now.valid:.3f}"
                tqdm.write(f"{epoch}  {loss}{valid}  {pace}", file=_screen())

        yield show


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def _screen() -> TextIO:
    """Standard error keeps progress apart from results, but a notebook shows it in red, like a failure."""
    return sys.stdout if _in_notebook() else sys.stderr


def _summary(model: Model, options: Options | None) -> str:
    name, vocabulary = type(model).__name__, f"vocabulary of {len(model.vocab):,}"
    if options is None:
        return f"{name}, {vocabulary}{_listed(model.settings)}"
    size = sum(parameter.size for parameter in model.parameters())
    used = asdict(options)
    if options.optimizer != "sgd":
        del used["momentum"]
    if options.eps == EPS:
        del used["eps"]
    if not (options.bptt or model.recipe.bptt):
        del used["bptt"]
    if not options.samples:
        del used["samples"]
    if options.workers == 1:
        del used["workers"]
    return f"{name}, {size:,} parameters, {vocabulary}{_listed(model.settings)}\nTraining{_listed(used)}"


def _listed(settings: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={value!r:.60}" for name, value in settings.items() if value not in (None, []))
    return listed and f": {listed}"
