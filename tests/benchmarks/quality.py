"""Train each model on public data and report its test figure beside its target.

    python tests/benchmarks/quality.py DATA                                  every row: about 85 minutes
    python tests/benchmarks/quality.py DATA names-rnn sst2-mean --seeds 3    some rows, with their mean and range

DATA holds the folders ptb/, names/ and sst2/, each with train.txt, valid.txt and test.txt.
Each run has a process of its own, so that its memory is its own. The exit status is 1 if a mean misses its target.
"""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import minigrad_models as mm


@dataclass(frozen=True)
class Row:
    build: Callable
    figure: str  # an attribute of what mm.evaluate gives
    least: float = 0
    most: float = math.inf
    options: dict = field(default_factory=dict)


PTB_MODEL = {"tied": True, "carry": True}
PTB_OPTIONS = {"schedule": "linear", "weight_decay": 0.1}
ROWS = {
    "ptb-kn2": Row(partial(mm.NGram, context=1), "perplexity"),
    "ptb-kn3": Row(partial(mm.NGram, context=2), "perplexity", 0.99 * 148.3, 1.01 * 148.3),
    "ptb-kn5": Row(partial(mm.NGram, context=4), "perplexity", 0.99 * 141.2, 1.01 * 141.2),
    "ptb-logistic": Row(partial(mm.Logistic, context=2), "perplexity"),
    "ptb-feedforward": Row(
        partial(mm.FeedForward, context=5, hidden=200, dropout=0.15, **PTB_MODEL),
        "perplexity",
        most=135,
        options=PTB_OPTIONS | {"epochs": 5, "batch_size": 512, "lr": 0.003, "samples": 400},
    ),
    "ptb-rnn": Row(
        partial(mm.RNN, hidden=200, dropout=0.15, **PTB_MODEL),
        "perplexity",
        most=118,
        options=PTB_OPTIONS | {"epochs": 6, "batch_size": 32, "bptt": 25, "lr": 0.004},
    ),
    "ptb-lstm": Row(
        partial(mm.RNN, cell="lstm", hidden=256, dropout=0.25, **PTB_MODEL),
        "perplexity",
        most=90,
        options=PTB_OPTIONS | {"epochs": 12, "batch_size": 32, "bptt": 25, "lr": 0.004},
    ),
    "ptb-lstm-large": Row(
        partial(mm.RNN, cell="lstm", hidden=400, dropout=0.4, **PTB_MODEL),
        "perplexity",
        most=80,
        options=PTB_OPTIONS
        | {"epochs": 20, "batch_size": 32, "lr": 0.04, "eps": 0.001, "weight_decay": 0.006, "patience": 0},
    ),
    "names-logistic": Row(partial(mm.Logistic, context=3), "loss", most=2.30),
    "names-feedforward": Row(partial(mm.FeedForward, context=8), "loss", most=2.00),
    "names-rnn": Row(partial(mm.RNN), "loss", most=1.98),
    "names-transformer": Row(partial(mm.Transformer), "loss", most=1.95),
    "sst2-mean": Row(partial(mm.Classifier, pool="mean"), "accuracy", least=0.811),
    "sst2-max": Row(partial(mm.Classifier, pool="max"), "accuracy", least=0.78),
    "sst2-pad": Row(partial(mm.Classifier, pool="pad"), "accuracy", least=0.72),
}
READERS = {
    "ptb": partial(mm.read, tokens="spaces"),
    "names": partial(mm.read, tokens="chars"),
    "sst2": mm.read_labelled,
}


def peak_gigabytes():
    if sys.platform == "win32":
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def measure(name, seed, data, keep, workers):
    """One run's test figure, seconds, seconds of CPU with its workers', and gigabytes without theirs."""
    row, folder = ROWS[name], name.partition("-")[0]
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    train, valid, test = (READERS[folder](data / folder / f"{part}.txt") for part in ("train", "valid", "test"))
    model = row.build(mm.Vocabulary(train), **{"seed": seed} if seed else {})
    out = keep and keep / f"{name}{f'-{seed}' if seed else ''}.safetensors"
    mm.train(model, train, valid, seed=seed, out=out, progress=True, workers=workers, **row.options)
    figure = getattr(mm.evaluate(model, test), row.figure)
    return figure, time.perf_counter() - wall, sum(os.times()[:4]) - cpu, peak_gigabytes()


def report(name, runs):
    """Print a row, and return whether it meets its target."""
    row, figures = ROWS[name], [run[0] for run in runs]
    figure, wall, cpu, gigabytes = map(statistics.mean, zip(*runs))
    met = row.least <= figure <= row.most
    spread = f", from {min(figures):.4g} to {max(figures):.4g}" if len(runs) > 1 else ""
    bounds = [f"≥ {row.least:.4g}"] * (row.least > 0) + [f"≤ {row.most:.4g}"] * (row.most < math.inf)
    verdict = f"target {' and '.join(bounds)}: {'met' if met else 'MISSED'}" if bounds else "no target"
    cost = f"{wall:.0f} s, {cpu:.0f} s of CPU, {gigabytes:.2f} GB"
    print(f"{name:<18} test {row.figure} {figure:.4g}{spread}  ({verdict})  {cost}", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--keep", type=Path, help="a folder for the trained models")
    parser.add_argument("--seeds", type=int, default=1, help="runs of each row that draws random numbers")
    parser.add_argument("--workers", type=int, help="default: as mm.train chooses")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    met = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in arguments.rows or ROWS:
            seeds = range(1 if ROWS[name].build.func is mm.NGram else arguments.seeds)
            runs = pool.map(
                partial(measure, name, data=arguments.data, keep=arguments.keep, workers=arguments.workers), seeds
            )
            met.append(report(name, list(runs)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
