"""Measure how time and memory grow when a job grows tenfold, and whether long runs hold on to anything.

    python tests/benchmarks/scaling.py

Time is CPU time on one thread, the lesser of two runs. Memory is the peak that tracemalloc sees in a further run,
which counts NumPy's arrays. The texts are synthetic. The exit status is 1 if anything grows more than it should.

From about 100,000 nodes on, Python's garbage collector makes full passes over a graph, which double the cost of a
node. That cost then stays level, so the graph rows start there.
"""

import gc
import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from speed_workloads import Elman
from threadpoolctl import threadpool_limits

import minigrad as mg
import minigrad_models as mm
from minigrad.modes import current, watching

ABOUT_TENFOLD = 15  # a job that outgrows a cache pays somewhat more for each item; a quadratic one would show 100
FLAT = 0.2  # MB. Python's free lists fill by about 0.1; one node kept from each step would add 4
WORDS = [f"w{i}" for i in range(500)]
VOCAB = mm.Vocabulary(mm.Corpus(WORDS))
NEURAL = {
    "feed-forward": partial(mm.FeedForward, VOCAB, embedding=16, hidden=32),
    "RNN": partial(mm.RNN, VOCAB, embedding=16, hidden=32),
}


def lines(count, length=10):
    """Words with Zipf's frequencies."""
    p = 1 / np.arange(1, len(WORDS) + 1)
    return [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (count, length), p=p / p.sum())]


# Each job is made ready for a size, and gives the function to measure.


def batched_rnn(steps):
    model, ids = Elman(65, 32, 128), np.random.default_rng(0).integers(65, size=(steps + 1, 32))
    return lambda: mg.cross_entropy(model(ids[:-1]), ids[1:]).backward()


def stepwise_rnn(words):
    model, (text,) = NEURAL["RNN"](), lines(1, words)
    return lambda: model.loss(text).backward()


def chain(nodes, x):
    y = x
    for _ in range(nodes // 2):
        y = mg.tanh(y + x)
    return y


def scalar_chain(nodes):
    return lambda: chain(nodes, mg.Tensor(0.5)).backward()


def second_derivative(nodes):
    return lambda: mg.grad(mg.grad(partial(chain, nodes)))(0.5)


def training(build, count):
    text = lines(count)
    return lambda: mm.train(build(), mm.Corpus(text), epochs=1, batch_size=64, held_out=0, progress=False)


def evaluation(build, count):
    return partial(mm.evaluate, build(), mm.Corpus(lines(count)))


JOBS = {  # name: (job, the smaller size)
    "Sequence: a batched RNN, steps": (batched_rnn, 100),
    "Sequence: model.loss of an RNN, words": (stepwise_rnn, 500),
    "Graph: a scalar chain, nodes": (scalar_chain, 100_000),
    "Graph: its second derivative, nodes": (second_derivative, 20_000),
    "Corpus: Kneser-Ney trigram, lines": (partial(training, partial(mm.NGram, VOCAB, context=2)), 10_000),
    **{f"Corpus: {name} epoch, lines": (partial(training, build), 2_000) for name, build in NEURAL.items()},
    **{f"Corpus: {name} evaluation, lines": (partial(evaluation, build), 2_000) for name, build in NEURAL.items()},
}


def seconds(run):
    gc.collect()
    start = time.process_time()
    run()
    return time.process_time() - start


def megabytes(run):
    tracemalloc.start()
    run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def growth(name, job, size):
    runs = job(size), job(10 * size)
    times = np.min([[seconds(run) for run in runs] for _ in range(2)], axis=0)
    peaks = [megabytes(run) for run in runs]
    ratios = times[1] / times[0], peaks[1] / peaks[0]
    cells = [
        f"{size:,} → {10 * size:,}",
        f"{times[0]:.3f} → {times[1]:.3f} ({ratios[0]:.1f}×)",
        f"{peaks[0]:.1f} → {peaks[1]:.1f} ({ratios[1]:.1f}×)",
    ]
    return row(name, cells, max(ratios) <= ABOUT_TENFOLD)


def long_run(name, build):
    """Memory in use over 10,000 updates, with the garbage collector off, so that a reference cycle would show."""
    examples = lines(10_000, 1) if name == "RNN" else lines(5_000, 1)  # a line, or each of its two predictions
    used, steps = np.zeros(10_001), iter(range(10_001))

    def note(progress):
        used[next(steps)] = tracemalloc.get_traced_memory()[0] / 1e6

    gc.disable()
    megabytes(lambda: mm.train(build(), mm.Corpus(examples), epochs=1, batch_size=1, held_out=0, progress=note))
    gc.enable()
    early, late = used[100:1000].max(), used[9000:10_000].max()
    return [f"{early:.2f}", f"{late:.2f}"], 0 < late <= early + FLAT


class Counter:
    """Counts ops, and those of them that join a graph."""

    ops = recorded = 0

    def __call__(self, node, inputs, params):
        self.ops += 1
        self.recorded += current().recording


def graphless(build):
    model, counter = build(), Counter()
    with watching(counter):
        mm.evaluate(model, mm.Corpus(lines(200)))
        model.score("w1 w2"), model.predict("w1 w2"), model.generate(seed=0)
    return [f"{counter.recorded} of {counter.ops:,}"], counter.ops > 0 == counter.recorded


def row(name, cells, held):
    print(f"| {' | '.join([name + ('' if held else ' MISSED'), *cells])} |", flush=True)
    return held


def heading(*titles):
    print(f"\n| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")


def main():
    threadpool_limits(1)
    warnings.simplefilter("ignore", mm.Notice)  # about the discounts of a synthetic text
    gc.freeze()  # or a full collection, which only the larger job meets, would walk through every imported module
    heading("Job", "Size", "Seconds", "Peak MB")
    held = [growth(name, *job) for name, job in JOBS.items()]
    heading("Model", "MB in steps 100 to 1,000", "MB in steps 9,000 to 10,000", "Graph nodes in evaluation's ops")
    for name, build in NEURAL.items():
        (memory, flat), (nodes, none) = long_run(name, build), graphless(build)
        held.append(row(name, memory + nodes, flat and none))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
