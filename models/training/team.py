"""Several processes that train one model, so that a large job uses more than one core.

Each *worker* is a copy of this process, made by `fork`, and runs the same loop on its own share of the text. Before an
update they add up their gradients. All then make the same update, so their weights stay equal without being sent.
Threads would not do: Python runs one at a time, and much of a step is Python.
"""

import gc
import mmap
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

import minigrad as mg

from ..common.model_file import Array

T = TypeVar("T")
CAN_FORK = sys.platform == "linux"  # Windows and browsers have no fork, and macOS's libraries do not survive one
AWAKE = 0.005  # seconds


class Team:
    """One worker's view of the team. Number 0 is the process that called `train`; each other one talks only to it."""

    def __init__(self, size: int) -> None:
        self.size, self.number = size, 0
        self.pipes: list[Any] = []

    @contextmanager
    def forked(self, gradient_bytes: int) -> Iterator[None]:
        """Every worker runs this block. Only number 0 comes out of it."""
        if self.size == 1:
            yield
            return
        self.board = mmap.mmap(-1, self.size * gradient_bytes)  # memory that all the workers see
        leader, others = os.getpid(), list[int]()
        with _share_of_threads(self.size):
            try:
                gc.freeze()  # all wait while one worker collects garbage, so keep it from searching the whole text
                self._fork(others)
                yield
            except Exception as error:
                if os.getpid() == leader:
                    raise
                self.pipes[0].send(error)
            finally:
                if os.getpid() != leader:
                    os._exit(0)  # without running the caller's code, or writing its files, a second time
                gc.unfreeze()
                _stop(others)

    def _fork(self, others: list[int]) -> None:
        from multiprocessing import Pipe

        for number in range(1, self.size):
            near, far = Pipe()
            self.pipes.append(near)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of a notebook's threads
                pid = os.fork()
            if not pid:
                signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for number 0 to handle
                for pipe in self.pipes:
                    pipe.close()  # now only number 0 holds these ends, so a worker hears of its death, and leaves
                self.number, self.pipes = number, [far]
                return
            others.append(pid)
            far.close()

    def gather(self, mine: T) -> list[T]:
        """What each worker gives to this call, in the order of their numbers. It waits for all of them."""
        try:
            if self.number:
                self.pipes[0].send(mine)
                return list(_receive(self.pipes[0]))
            everyones = [mine, *map(_receive, self.pipes)]
            errors = [given for given in everyones if isinstance(given, Exception)]
            for pipe in [] if errors else self.pipes:
                pipe.send(everyones)
        except (EOFError, ConnectionError):
            raise ChildProcessError("A worker was stopped, perhaps for lack of memory. Try workers=1.") from None
        if errors:
            raise errors[0]
        return everyones

    def part(self, count: int) -> slice:
        """This worker's part of so many things."""
        return slice(count * self.number // self.size, count * (self.number + 1) // self.size)

    def add_up(self, loss: float, params: list[mg.Tensor]) -> float:
        """The sum of all the workers' losses. Each parameter's gradient becomes the sum of theirs too."""
        if self.size == 1:
            return loss
        slots, used = [], 0
        for p in params:
            slots.append(np.ndarray((self.size, *p.shape), p.dtype, self.board, used))  # a row for each worker
            used += slots[-1].nbytes
            if p.grad is not None:
                slots[-1][self.number] = p.grad
        losses, filled = zip(*self.gather((loss, [p.grad is not None for p in params])))
        for p, slot, is_filled in zip(params, slots, zip(*filled)):
            terms = [term for term, there in zip(slot, is_filled) if there]
            p.grad = terms[0] if terms else None
            for term in terms[1:]:  # all add in the same order, and so round alike
                p.grad += term
        return float(sum(losses))


def shared(array: Array) -> Array:
    """A copy of the array, in memory that workers who start later see too."""
    copy: Array = np.ndarray(array.shape, array.dtype, mmap.mmap(-1, array.nbytes))
    copy[...] = array
    return copy


def _receive(pipe: Any) -> Any:
    """The next message. A core that falls asleep is slow to start again, so stay awake for a while."""
    bedtime = time.perf_counter() + AWAKE
    while time.perf_counter() < bedtime and not pipe.poll():
        os.sched_yield()
    return pipe.recv()


def _share_of_threads(workers: int) -> AbstractContextManager[object]:
    """Divide the threads that NumPy multiplies matrices with. OpenMP's do not survive a fork, so those get one."""
    from threadpoolctl import threadpool_info, threadpool_limits

    counts = [pool["num_threads"] for pool in threadpool_info() if pool.get("threading_layer") == "pthreads"]
    limit: AbstractContextManager[object] = threadpool_limits(max(1, min(counts, default=1) // workers), "blas")
    return limit


def _stop(pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, ChildProcessError):  # some programs have their children cleared away for them
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
