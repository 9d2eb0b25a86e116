"""Train each model on public data and report its test figure beside its target.

    python tests/benchmarks/quality.py DATA                        every row: over an hour
    python tests/benchmarks/quality.py DATA names-rnn sst2-mean    some rows

DATA holds the folders ptb/, names/ and sst2/, each with train.txt, valid.txt and test.txt.
Each row runs in a process of its own, so that its memory is its own. The exit status is 1 if a target is missed.
"""

import argparse
import math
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


PTB_SIZES = {"embedding": 200, "hidden": 200, "dropout": 0.2, "tied": True, "carry": True}
ROWS = {
    "ptb-kn2": Row(partial(mm.NGram, context=1), "perplexity"),
    "ptb-kn3": Row(partial(mm.NGram, context=2), "perplexity", 0.99 * 148.3, 1.01 * 148.3),
    "ptb-kn5": Row(partial(mm.NGram, context=4), "perplexity", 0.99 * 141.2, 1.01 * 141.2),
    "ptb-logistic": Row(partial(mm.Logistic, context=2), "perplexity"),
    "ptb-feedforward": Row(
        partial(mm.FeedForward, context=4, **PTB_SIZES),
        "perplexity",
        most=140.2,
        options={"epochs": 5, "batch_size": 640, "lr": 0.002, "weight_decay": 0.1},
    ),
    "ptb-rnn": Row(
        partial(mm.RNN, **PTB_SIZES),
        "perplexity",
        most=124.7,
        options={"epochs": 7, "batch_size": 32, "bptt": 20, "lr": 0.002, "weight_decay": 0.1},
    ),
    "names-logistic": Row(partial(mm.Logistic, context=3), "loss", most=2.30),
    "names-feedforward": Row(partial(mm.FeedForward, context=8), "loss", most=2.00),
    "names-rnn": Row(mm.RNN, "loss", most=1.98),
    "sst2-mean": Row(partial(mm.Classifier, pool="mean"), "accuracy", least=0.79),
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


def measure(name, data, keep):
    row, folder = ROWS[name], name.partition("-")[0]
    wall, cpu = time.perf_counter(), time.process_time()
    train, valid, test = (READERS[folder](data / folder / f"{part}.txt") for part in ("train", "valid", "test"))
    model = row.build(mm.Vocabulary(train))
    mm.train(model, train, valid, out=keep and keep / f"{name}.safetensors", progress=True, **row.options)
    figure = getattr(mm.evaluate(model, test), row.figure)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    met = row.least <= figure <= row.most
    bounds = [f"≥ {row.least:.4g}"] * (row.least > 0) + [f"≤ {row.most:.4g}"] * (row.most < math.inf)
    verdict = f"target {' and '.join(bounds)}: {'met' if met else 'MISSED'}" if bounds else "no target"
    cost = f"{wall:.0f} s, {cpu:.0f} s of CPU, {peak_gigabytes():.2f} GB"
    print(f"{name:<18} test {row.figure} {figure:.4g}  ({verdict})  {cost}", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--keep", type=Path, help="a folder for the trained models")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        met = list(pool.map(partial(measure, data=arguments.data, keep=arguments.keep), arguments.rows or ROWS))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
