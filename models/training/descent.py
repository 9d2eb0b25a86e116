"""One epoch of gradient descent, the same for every model: forward, loss, backward, update."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.core import kernels_apply

from ..common.model import Batch, Model, Plan, columns_of
from ..text.batches import Ids, Stream
from .columns import ColumnOptimizer
from .held_out import hide_rare
from .options import FULL, OPTIMIZERS, SCHEDULES, Options
from .rows import RowAdamW
from .sampled import chances, sampled_loss

LARGE_ARRAY = 30 << 20  # bytes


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
            self.passes = math.ceil(size / room)
            self.pass_size = math.ceil(size / self.passes)
        self.optimizer = self._optimizer()
        self.chances = chances(model.vocab.counts, options.samples)

    def _optimizer(self) -> mg.optim.Optimizer | ColumnOptimizer:
        model, name, decay = self.model, self.options.optimizer, self.options.weight_decay
        momentum = {"momentum": self.options.momentum} if self.options.momentum else {}
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        sparse = model.sparse_matrix()
        if sparse is not None and name in ("sgd", "adagrad") and not momentum and self.passes == 1:
            others = [parameter for parameter in trained if parameter is not sparse]
            if sparse.requires_grad and len(others) <= 1:
                return ColumnOptimizer(sparse, others[0] if others else None, name == "adagrad", decay)
        if self.options.samples and name == "adamw" and kernels_apply():
            return RowAdamW(trained, self.options.lr, decay, model.find_word_tables())
        return OPTIMIZERS[name][0](trained, self.options.lr, weight_decay=decay, **momentum)

    def epoch(self, epoch: int) -> Iterator[tuple[float, int]]:
        """Train epoch number `epoch`, from 1. After each update, yield its summed loss and its predictions."""
        model, options, optimizer = self.model, self.options, self.optimizer
        # All randomness follows from the seed and the epoch, so a resumed run is the same as an unbroken one.
        rng = np.random.default_rng([options.seed, epoch])
        for module in model.modules():
            if isinstance(module, mg.nn.Dropout):
                module.rng = rng
        stream = hide_rare(self.stream, options.rare, rng) if options.rare else self.stream
        gather = optimizer.gather if isinstance(optimizer, ColumnOptimizer) else columns_of
        plan = Plan(self.pass_size, options.bptt, rng, gather, sampled=options.samples > 0)

        model.train()
        model.zero_grad()
        # Linux's allocator returns freed memory to the system, and a step loses a fifth of its time asking for it
        # again. It keeps more once it has seen a large array come and go.
        np.empty(LARGE_ARRAY, np.uint8)
        done, loss, count, passes = 0, 0.0, 0, 0
        for batch in model.make_batches(stream, plan):
            L = self._loss(batch, stream.targets[batch.positions], rng)
            L.backward()
            loss, count, passes = loss + L.item(), count + len(batch.positions), passes + (not batch.unfinished)
            del L  # frees the graph before the next one is built
            if passes >= self.passes or done + count == len(stream.targets):
                self._update(count, (epoch - 1 + done / len(stream.targets)) / options.epochs)
                yield loss, count
                done, loss, count, passes = done + count, 0.0, 0, 0
        if isinstance(optimizer, RowAdamW):
            optimizer.catch_up()

    def _loss(self, batch: Batch, targets: Ids, rng: np.random.Generator) -> Any:
        if not self.options.samples:
            return mg.cross_entropy(batch.scores(batch.ids), targets, reduction="sum")
        rows = self.optimizer.rows if isinstance(self.optimizer, RowAdamW) else operator.getitem
        return sampled_loss(self.model, batch, targets, self.chances, rng, rows)

    def _update(self, count: int, done: float) -> None:
        optimizer, options = self.optimizer, self.options
        params = optimizer.params + (optimizer.leaves if isinstance(optimizer, RowAdamW) else [])
        for parameter in params:
            if parameter.grad is not None:
                parameter.grad /= count  # from the summed loss's gradient to the mean's
        if options.clip:
            mg.optim.clip_grad_norm(params, options.clip)
        optimizer.lr = options.lr * SCHEDULES[options.schedule](done)
        optimizer.step()
        optimizer.zero_grad()
