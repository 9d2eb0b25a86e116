"""The record of a training run, and its learning curve."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from minigrad.files import FilePath

from ..errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class History:
    """Losses by epoch, in nats a prediction. `valid` stays empty when no text was held out."""

    train: list[float] = field(default_factory=list)
    valid: list[float] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    diverged: bool = False
    seconds: float = 0.0

    @property
    def epochs(self) -> int:
        return len(self.train)

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights the model keeps, from 1: the lowest validation loss, or else the last."""
        return self.valid.index(min(self.valid)) + 1 if self.valid else self.epochs

    @property
    def finished(self) -> bool:
        """Whether the run reached its last epoch or stopped early, rather than being cut off."""
        stale = self.epochs - self.best_epoch
        return bool(self.epochs >= self.options.get("epochs", 0) or 0 < self.options.get("patience", 0) <= stale)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """The learning curve. It shows in Jupyter, and `path` writes it as .png, .svg or .pdf."""
        from .learning_curve import learning_curve  # matplotlib is slow to import

        if not self.train:
            raise InputError("There is no learning curve, as no epoch was trained.")
        label = "training (sampled estimate)" if self.options.get("samples") else "training"
        return learning_curve(self.train, label, self.valid, self.best_epoch, path)
