"""Six optimisers in one valley, and how much data to see before each update.

The valley is steep across and nearly flat along, so no one rate suits both directions.
It runs along an axis, the best case for a rate per dimension. Each optimiser gets its
best rate from one list. Then a line is fitted to synthetic points by full-batch,
minibatch and online updates, all at one rate.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad_models.lessons import BLUE, GREY, ORANGE, conclude, slide

OPTIMISERS: dict[str, Callable[..., Any]] = {
    "plain descent": mg.optim.SGD,
    "momentum": partial(mg.optim.SGD, momentum=0.7),
    "AdaGrad": mg.optim.Adagrad,
    "RMSProp": partial(mg.optim.RMSprop, alpha=0.9),
    "Adam": mg.optim.Adam,
    "Rprop": mg.optim.Rprop,
}
RATES, STEPS = [0.01, 0.03, 0.09, 0.2, 0.4], 40
POINTS, EPOCHS = 64, 3
BATCHES = {"full batch": POINTS, "minibatch": 8, "online": 1}


class Run(NamedTuple):
    rate: float
    path: Any  # the two weights, before each update and after the last
    losses: Any


class Result(NamedTuple):
    by_optimiser: dict[str, Run]
    by_batch: dict[str, Run]
    line_loss: Callable[[Any], Any]


def valley(w: Any) -> Any:
    return 0.05 * w[0] ** 2 + 10 * w[1] ** 2


def descend(make: Callable[..., Any], rate: float, start: Any, batches: list[Any], whole: Callable[[Any], Any]) -> Run:
    """One update for each of the loss functions `batches`, judged by the `whole` loss."""
    w = mg.Tensor(start)
    optimiser, path = make([w], rate), [start]
    for loss in batches:
        optimiser.zero_grad()
        loss(w).backward()
        optimiser.step()
        path.append(w.data.copy())
        if abs(w.data).max() > 100:  # it has diverged
            break
    return Run(rate, np.array(path), np.array([whole(point) for point in path]))


def experiment(seed: int = 0) -> Result:
    rng = np.random.default_rng(seed)
    start = np.array([-4.0, 1.5]) + rng.uniform(-0.2, 0.2, 2)
    by_optimiser = {}
    for name, make in OPTIMISERS.items():
        runs = [descend(make, rate, start, [valley] * STEPS, valley) for rate in RATES]
        by_optimiser[name] = min(runs, key=lambda run: run.losses[-1])

    x = rng.normal(size=POINTS)
    y = 2 * x + 1 + rng.normal(size=POINTS)

    def line_loss(w: Any, rows: Any = slice(None)) -> Any:
        return ((w[0] * x[rows] + w[1] - y[rows]) ** 2).mean()

    order = np.concatenate([rng.permutation(POINTS) for _ in range(EPOCHS)])
    small = rng.normal(0, 0.1, 2)  # start from small random weights
    by_batch = {}
    for name, size in BATCHES.items():
        batches = [partial(line_loss, rows=rows) for rows in order.reshape(-1, size)]
        by_batch[name] = descend(mg.optim.SGD, 0.06, small, batches, line_loss)
    return Result(by_optimiser, by_batch, line_loss)


def uphill(run: Run) -> float:
    return float(np.mean(np.diff(run.losses) > 0))


def claims(result: Result) -> dict[str, object]:
    plain, *others = (run.losses[-1] for run in result.by_optimiser.values())
    full, mini, online = result.by_batch.values()
    best = min(run.losses.min() for run in (full, mini, online))
    return {
        "In this valley, each of the five improvements ends lower than plain descent.": max(others) < plain,
        "Full-batch updates always go downhill, but are slow.": uphill(full) == 0 and full.losses[-1] > mini.losses[-1],
        "Online updates arrive within one epoch, but are noisy.": online.losses[:POINTS].min() < 1.1 * best
        and uphill(online) > max(0.3, uphill(mini)),
    }


def draw_run(axes: Any, loss: Callable[[Any], Any], run: Run, across: Any, up: Any) -> None:
    heights = np.array([[loss((u, v)) for u in across] for v in up])
    axes.contour(across, up, np.log(heights - heights.min() + 0.02), 9, colors=GREY, linewidths=0.6, linestyles="-")
    axes.plot(*run.path.T, "o-", color=BLUE, linewidth=1.4, markersize=3.5)
    axes.plot(*run.path[-1], "*", color=ORANGE, markersize=18, markeredgecolor="white")
    axes.set(xlim=across[[0, -1]], ylim=up[[0, -1]])


def show(result: Result, out: Path) -> None:
    print(f"{'':14}{'best rate':>10}{f'loss after {STEPS} steps':>22}")
    for name, run in result.by_optimiser.items():
        print(f"{name:14}{run.rate:10}{run.losses[-1]:22.2g}")
    print(f"\n{'':14}{'updates':>10}{f'loss after {EPOCHS} epochs':>22}{'uphill':>9}")
    for name, run in result.by_batch.items():
        print(f"{name:14}{len(run.path) - 1:10}{run.losses[-1]:22.3f}{uphill(run):9.0%}")

    title = f"{STEPS} steps towards the minimum (+), each at its best rate"
    with slide(out / "optimisers.png", title, 3, 2, sharex=True, sharey=True) as panels:
        for axes, (name, run) in zip(panels, result.by_optimiser.items()):
            draw_run(axes, valley, run, np.linspace(-4.6, 2, 90), np.linspace(-1.8, 1.9, 90))
            axes.plot(0, 0, "k+", markersize=12, markeredgewidth=2)
            axes.set(title=f"{name}, η = {run.rate}\nends (★) at L = {run.losses[-1]:.2g}")
    title = f"{EPOCHS} epochs of fitting a line to {POINTS} synthetic points"
    with slide(out / "optimisers-batches.png", title, 3, sharey=True) as panels:
        for axes, (name, run) in zip(panels, result.by_batch.items()):
            draw_run(axes, result.line_loss, run, np.linspace(-0.4, 3.2, 50), np.linspace(-0.5, 2.3, 50))
            axes.set(title=f"{name}: {len(run.path) - 1} updates\nends (★) at L = {run.losses[-1]:.2f}", xlabel="slope")
        panels[0].set(ylabel="intercept")
    conclude(claims(result))


if __name__ == "__main__":
    show(experiment(), Path())
