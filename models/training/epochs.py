"""Training, epoch by epoch: judge the model, keep the best, save, and know when to stop."""

import time
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np

from minigrad.files import FilePath

from ..common.history import History
from ..common.model_file import Arrays, Checkpoint
from ..errors import InputError, notice
from ..text.batches import Stream
from .descent import Descent
from .progress import Progress, Report


class Training:
    """`kept` is the best weights and the checkpoint of the last finished epoch. However the run ends, by
    Ctrl-C too, the model is left with those."""

    def __init__(self, descent: Descent, valid: Stream | None, fingerprint: str, out: FilePath | None) -> None:
        self.descent, self.valid, self.fingerprint, self.out = descent, valid, fingerprint, out
        self.model, self.options = descent.model, descent.options
        self.kept: tuple[Arrays, Checkpoint | None] = self._weights(), None
        self.saved = True

    def resume(self, checkpoint: Checkpoint) -> None:
        self.kept = self.kept[0], checkpoint
        try:
            self.descent.optimizer.load_state_dict(checkpoint.optimizer)
            if checkpoint.latest:
                self.model.load_arrays(checkpoint.latest)
        except (KeyError, ValueError) as error:
            raise InputError(f"The checkpoint does not fit this optimiser and batch size ({error}).") from error
        if self.history.epochs >= self.options.epochs:
            notice(f"All {self.history.epochs} epochs are already done. Ask for more epochs to train further.")
        elif self.history.finished:
            notice("This run had stopped early. Set patience to 0 to train further.")

    @property
    def history(self) -> History:
        checkpoint = self.kept[1]
        return replace(checkpoint.history if checkpoint else History(), options=asdict(self.options))

    def finish(self, report: Report) -> History:
        self.started, self.predictions, diverged = time.perf_counter(), 0, False
        try:
            with np.errstate(all="ignore"):  # an overflow shows as divergence, which has its own message
                probe = self._probe()
                ceiling = 50 + 2 * self.model.target_losses(probe).mean()
                while not (diverged or self.history.finished):
                    diverged = not self._epoch(self.history.epochs + 1, probe, ceiling, report)
        finally:
            best, checkpoint = self.kept
            self.model.checkpoint = checkpoint or self.model.checkpoint  # an earlier run's, if no epoch finished
            self.model.load_arrays(best)
            self.model.eval()
            self.model.zero_grad()
            if not self.saved:
                self._save()
        history = replace(self.history, diverged=diverged, seconds=time.perf_counter() - self.started)
        if diverged:
            kept = f"epoch {history.best_epoch}" if history.epochs else "before this run"
            notice(
                f"Training diverged in epoch {history.epochs + 1}: the loss exploded, which usually means that "
                f"the learning rate ({self.options.lr:g}) is too large. Try a tenth of it or less. "
                f"The model keeps its weights from {kept}."
            )
        return history

    def _epoch(self, epoch: int, probe: Stream, ceiling: float, report: Report) -> bool:
        """Train one epoch and keep it, unless the loss goes through the ceiling."""
        total, done = 0.0, 0
        with closing(self.descent.epoch(epoch)) as updates:  # which stops the workers, however the loop ends
            for loss, count in updates:
                if not loss / count < ceiling:  # true of NaN as well
                    return False
                total, done, self.predictions = total + loss, done + count, self.predictions + count
                report(self._progress(epoch, total, done))
        judged = float(self.model.target_losses(self.valid or probe).mean())
        if not judged < ceiling:
            return False

        history = self.history
        valid = [*history.valid, judged] if self.valid else []
        history = replace(history, train=[*history.train, total / done], valid=valid)
        weights, state = self._weights(), self.descent.optimizer.state_dict(settings=False)  # `options` has those
        best, latest = (weights, {}) if history.best_epoch == epoch else (self.kept[0], weights)
        self.saved = False
        self.kept = best, Checkpoint(history, self.fingerprint, latest, state)  # one step, safe from Ctrl-C
        self._save()
        report(replace(self._progress(epoch, total, done), finished=True, valid=judged if valid else None))
        return True

    def _probe(self) -> Stream:
        """A little of the training text, to see a divergence where there is no validation text."""
        stream = self.descent.stream
        labels = None if stream.labels is None else stream.labels[:20]
        return Stream.of([line[:100] for line in stream.sequences[:20]], self.model.vocab, labels)

    def _progress(self, epoch: int, total: float, done: int) -> Progress:
        size, epochs = len(self.descent.stream.targets), self.options.epochs
        speed = self.predictions / (time.perf_counter() - self.started)
        left = (epochs - epoch + 1) * size - done
        share, estimated = 1 - left / (epochs * size), bool(self.options.samples)
        return Progress(epoch, epochs, share, total / done, speed, left / speed, estimated=estimated)

    def _weights(self) -> Arrays:
        return {name: np.array(array) for name, array in self.model.arrays().items()}

    def _save(self) -> None:
        if self.out is not None:
            self.model.as_file(*self.kept).write(self.out)
        self.saved = True
