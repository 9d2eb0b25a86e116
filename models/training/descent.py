"""One epoch of gradient descent, the same for every model: forward, loss, backward, update."""

import math
import operator
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.core import kernels_apply

from ..common.model import Batch, Model, Plan, columns_of
from ..text.batches import Ids, Stream
from .columns import ColumnOptimizer
from .held_out import hide_rare
from .options import FULL, OPTIMIZERS, SCHEDULES, Options
from .rows import RowAdamW
from .sampled import chances, draw_words, sampled_loss
from .shares import share_of
from .team import Team

LARGE_ARRAY = 30 << 20  # bytes


class Piece(NamedTuple):
    """What a worker tells the others about its batch."""

    ids: Ids
    targets: Ids
    unfinished: bool


class Descent:
    def __init__(self, model: Model, stream: Stream, options: Options) -> None:
        self.model, self.stream, self.options = model, stream, options

        # A batch too large for memory goes through in several passes, whose gradients add up.
        room = model.room(stream, options.bptt)
        self.passes: float
        if options.batch_size == FULL:
            self.passes, self.pass_size = math.inf, room
        else:
            size = min(int(options.batch_size), model.count_examples(stream, options.bptt)[0])
            size = math.ceil(size / options.workers)  # each worker's
            self.passes = math.ceil(size / room)
            self.pass_size = math.ceil(size / self.passes)
        self.optimizer = self._optimizer()
        self.chances = chances(model.vocab.counts, options.samples)

    def _optimizer(self) -> mg.optim.Optimizer | ColumnOptimizer:
        model, name, decay = self.model, self.options.optimizer, self.options.weight_decay
        momentum = {"momentum": self.options.momentum} if self.options.momentum else {}
        eps = {"eps": self.options.eps} if name in ("adam", "adamw") else {}
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        sparse = model.sparse_matrix()
        if sparse is not None and name in ("sgd", "adagrad") and not momentum and self.passes == 1:
            others = [parameter for parameter in trained if parameter is not sparse]
            if sparse.requires_grad and len(others) <= 1:
                return ColumnOptimizer(sparse, others[0] if others else None, name == "adagrad", decay)
        if self.options.samples and name == "adamw" and kernels_apply():
            return RowAdamW(trained, self.options.lr, decay, self.options.eps, model.find_word_tables())
        return OPTIMIZERS[name][0](trained, self.options.lr, weight_decay=decay, **momentum, **eps)

    def epoch(self, epoch: int) -> Generator[tuple[float, int], None, None]:
        """Train epoch number `epoch`, from 1. After each update, yield its summed loss and its predictions."""
        self.model.train()
        self.model.zero_grad()
        # Linux's allocator returns freed memory to the system, and a step loses a fifth of its time asking for it
        # again. It keeps more once it has seen a large array come and go.
        np.empty(LARGE_ARRAY, np.uint8)
        team = Team(self.options.workers)
        if team.size > 1 and isinstance(self.optimizer, RowAdamW):
            self.optimizer.share(team)
        with team.forked(sum(p.size * p.dtype.itemsize for p in self.model.parameters())):
            for update in self._updates(epoch, team):
                if team.number == 0:
                    yield update
        if isinstance(self.optimizer, RowAdamW):
            self.optimizer.catch_up()

    def _updates(self, epoch: int, team: Team) -> Iterator[tuple[float, int]]:
        # All randomness follows from the seed and the epoch, so a resumed run is the same as an unbroken one.
        rng = np.random.default_rng([self.options.seed, epoch])
        total = len(self.stream.targets)
        done, loss, count, passes = 0, 0.0, 0, 0
        for batch, mine in chain(self._batches(team, rng), repeat((None, None))):  # one share may end before another
            pieces = [piece for piece in team.gather(mine) if piece]
            if not pieces:
                return
            loss_of = self._loss_function(pieces, rng)
            if batch and mine:
                L = loss_of(batch, mine.targets)
                L.backward()
                loss += L.item()
                del L  # frees the graph before the next one is built
            count += sum(len(piece.targets) for piece in pieces)
            passes += not all(piece.unfinished for piece in pieces)
            if passes >= self.passes or done + count == total:
                loss = team.add_up(loss, self._with_gradients())
                self._update(count, (epoch - 1 + done / total) / self.options.epochs)
                yield loss, count
                done, loss, count, passes = done + count, 0.0, 0, 0

    def _batches(self, team: Team, rng: np.random.Generator) -> Iterator[tuple[Batch, Piece]]:
        """This worker's batches. All draw alike from `rng`, so each shuffles and drops out with one of its own."""
        model, options = self.model, self.options
        stream = hide_rare(self.stream, options.rare, rng) if options.rare else self.stream
        if team.size > 1:
            stream, rng = share_of(stream, team.number, team.size, model.carry, rng), rng.spawn(team.size)[team.number]
        for module in model.modules():
            if isinstance(module, mg.nn.Dropout):
                module.rng = rng
        gather = self.optimizer.gather if isinstance(self.optimizer, ColumnOptimizer) else columns_of
        for batch in model.make_batches(stream, Plan(self.pass_size, options.bptt, rng, gather, options.samples > 0)):
            yield batch, Piece(batch.ids, stream.targets[batch.positions], batch.unfinished)

    def _loss_function(self, pieces: list[Piece], rng: np.random.Generator) -> Callable[[Batch, Ids], Any]:
        """From a batch and its targets to their summed loss. All workers sample alike, and so update the same rows."""
        if not self.options.samples:
            return lambda batch, targets: mg.cross_entropy(batch.scores(batch.ids), targets, reduction="sum")
        words, q = draw_words(self.chances, [ids for piece in pieces for ids in (piece.ids, piece.targets)], rng)
        rows = self.optimizer.rows if isinstance(self.optimizer, RowAdamW) else operator.getitem
        tables = {table: rows(table, words) for table in self.model.find_word_tables()}
        return partial(sampled_loss, self.model, tables, words, q)

    def _with_gradients(self) -> list[mg.Tensor]:
        return self.optimizer.holders if isinstance(self.optimizer, RowAdamW) else self.optimizer.params

    def _update(self, count: int, done: float) -> None:
        optimizer, options, params = self.optimizer, self.options, self._with_gradients()
        for parameter in params:
            if parameter.grad is not None:
                parameter.grad /= count  # from the summed loss's gradient to the mean's
        if options.clip:
            mg.optim.clip_grad_norm(params, options.clip)
        optimizer.lr = options.lr * SCHEDULES[options.schedule](done)
        optimizer.step()
        optimizer.zero_grad()
