"""Time a whole training step in minigrad, in a peer and in hand-written NumPy, side by side.

    pip install -e ".[peers]"
    python tests/benchmarks/speed.py --data DATA                  every row; DATA holds ptb/train.txt and ptb/test.txt
    python tests/benchmarks/speed.py rnn-small --threads 1        some rows

Each row runs in a fresh process. Its contestants start from the same weights and must give the same loss and
gradients for two steps. Then they take turns, and each ratio is the median over those rounds.
The exit status is 1 if a ratio is above its ceiling.
"""

import argparse
import gc
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import plain_workloads as plain
import speed_workloads as workloads
import torch
from threadpoolctl import threadpool_limits

ROWS = {  # name: (workload, the most that our time may be as a share of the peer's)
    "scalar": (workloads.scalar_network, 0.5),
    "feedforward-small": (partial(workloads.feedforward, V=27, context=3, embedding=16, hidden=200, batch=32), 0.6),
    "feedforward-large": (
        partial(workloads.feedforward, V=10_000, context=4, embedding=64, hidden=128, batch=256),
        1.1,
    ),
    "rnn-small": (partial(workloads.elman, V=65, embedding=32, hidden=128, steps=32, batch=32), 0.9),
    "rnn-large": (partial(workloads.elman, V=10_000, embedding=200, hidden=200, steps=35, batch=20), 1.0),
    "plain-feedforward": (partial(plain.feedforward, V=10_000, context=4, embedding=64, hidden=128, batch=256), 1.1),
    "plain-rnn-words": (partial(plain.rnn, V=10_000, embedding=200, hidden=200, steps=35, batch=20), 1.1),
    "plain-rnn-characters": (partial(plain.rnn, V=65, embedding=32, hidden=128, steps=32, batch=32), 0.9),
    "plain-attention": (partial(plain.attention, V=65, width=64, steps=16, batch=32), 1.5),
    "adamw": (workloads.adamw, None),
    "kneser-ney": (workloads.kneser_ney, 0.05),
}
AGAINST_NUMPY = ("plain-feedforward", "plain-rnn-words")  # their ceiling is a share of hand-written NumPy's time
TURN = 0.25  # seconds of steps in one turn
PAUSE = 0.3  # seconds for the last contestant's idle threads to stop spinning


def check_agreement(contestants, steps):
    for _ in range(steps):
        ours, *others = [[np.asarray(x, np.float64) for x in step()()] for step in contestants.values()]
        for name, theirs in zip(list(contestants)[1:], others):
            for a, b in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4 * np.abs(b).max(), err_msg=f"against {name}")


def turn(step, clock):
    """Seconds a step, on average, so that the garbage collector's pauses count."""
    start, steps = clock(), 0
    while clock() - start < TURN:
        step()
        steps += 1
    gc.collect()  # each pays for freeing its own graphs. micrograd's have cycles, so they wait for the collector
    return (clock() - start) / steps


def measure(name, options):
    """Each contestant's seconds a step, by round."""
    torch.set_num_threads(options.threads)
    threadpool_limits(options.threads)
    counting = name == "kneser-ney"  # it keeps no state, and the peer takes minutes
    contestants = ROWS[name][0](options.data / "ptb") if counting else ROWS[name][0]()
    gc.freeze()  # or every collection would walk through all of PyTorch's objects
    check_agreement(contestants, 1 if counting else 2)
    seconds = {contestant: [] for contestant in contestants}
    for _ in range(options.rounds or (1 if counting else 21)):
        for contestant, step in contestants.items():
            time.sleep(PAUSE if options.threads > 1 else 0)
            seconds[contestant].append(turn(step, time.process_time if options.cpu_time else time.perf_counter))
    return seconds


def report(name, seconds):
    """Print a row of the table, and return whether it keeps to its ceiling."""
    (_, ours), (peer, _), *_ = seconds.items()
    ratios = {other: [a / b for a, b in zip(ours, theirs)] for other, theirs in seconds.items()}
    median = {other: statistics.median(ratios[other]) for other in ratios}
    ceiling, against = ROWS[name][1], "NumPy" if name in AGAINST_NUMPY else peer
    held = ceiling is None or median[against] <= ceiling
    cells = [
        name,
        milliseconds(ours),
        f"{median[peer]:.3f} of {peer}'s ({min(ratios[peer]):.3f} to {max(ratios[peer]):.3f})",
        *(f"{median[other]:.2f}" if other in median else "" for other in ("NumPy", "jax.jit")),
        "" if ceiling is None else f"{ceiling} of {against}'s{'' if held else ' MISSED'}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return held


def milliseconds(seconds):
    return f"{statistics.median(seconds) * 1000:,.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--data", type=Path, help="the folder that holds ptb/, for the kneser-ney row")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for all but jax (default: all)")
    parser.add_argument("--rounds", type=int, help="turns for each contestant (default: 21, and 1 for kneser-ney)")
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a busy machine; needs --threads 1")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {unknown.pop()}; choose from {', '.join(ROWS)}")
    if options.cpu_time and options.threads != 1:
        parser.error("--cpu-time adds up all threads, so it needs --threads 1")
    if "kneser-ney" in options.rows and not options.data:
        parser.error("the kneser-ney row needs --data")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would keep the rows' processes on older kernels
        os.environ.pop(name, None)
    rows = options.rows or [name for name in ROWS if options.data or name != "kneser-ney"]

    clock = "CPU time" if options.cpu_time else "wall time"
    print(f"NumPy {np.__version__}, PyTorch {torch.__version__}, {options.threads} thread(s), {clock}\n")
    print(
        "| Workload | minigrad, ms | Ratio (range) | To NumPy | To jax.jit | Ceiling |\n" + "|---" * 6 + "|", flush=True
    )
    held = []
    for name in rows:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            held.append(report(name, process.submit(measure, name, options).result()))
    if not options.rows and not options.data:
        print("\nThe kneser-ney row was left out: it needs --data.")
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
