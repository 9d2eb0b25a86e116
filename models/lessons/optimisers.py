"""Six optimisers in one valley, and how much data to see before each update.

The valley is steep across and nearly flat along, so no one rate suits both directions.
It runs along an axis, the best case for a rate per dimension, and is then turned by 45°.
Last, a line is fitted to synthetic points by full-batch, minibatch and online updates.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad_models.lessons import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, Result, conclude, say, slide, table

OPTIMISERS: dict[str, Callable[..., Any]] = {
    "plain descent": mg.optim.SGD,
    "momentum": partial(mg.optim.SGD, momentum=0.7),
    "AdaGrad": mg.optim.Adagrad,
    "RMSProp": partial(mg.optim.RMSprop, alpha=0.9),
    "Adam": mg.optim.Adam,
    "Rprop": mg.optim.Rprop,
}
RATES, STEPS = [float(f"{rate:.2g}") for rate in np.geomspace(0.001, 100, 41)], 40
ARRIVED = 1e-6  # below this, a ranking says nothing
GIVEN = (
    f"Each tries {len(RATES)} rates from {RATES[0]:g} to {RATES[-1]:g} for {STEPS} steps, and is judged by its mean "
    f"loss over the last 5. Under {ARRIVED} counts as arrived, and then the smallest rate is taken. Momentum is 0.7 "
    "and RMSProp's decay 0.9; all else is the default."
)
TURN = np.array([[1, -1], [1, 1]]) / 2**0.5  # by 45°
POINTS, EPOCHS, LINE_RATE = 64, 3, 0.06
BATCHES = {"full batch": POINTS, "minibatch": 8, "online": 1}


class Descent(NamedTuple):
    rate: float
    path: Any  # the two weights, before each update and after the last
    losses: Any


def valley(w: Any) -> Any:
    return 0.05 * w[0] ** 2 + 10 * w[1] ** 2


def descend(
    make: Callable[..., Any], rate: float, start: Any, batches: list[Any], whole: Callable[[Any], Any]
) -> Descent:
    """One update for each of the loss functions `batches`, judged by the `whole` loss."""
    w = mg.Tensor(start)
    optimiser, path = make([w], rate), [start]
    for loss in batches:
        optimiser.zero_grad()
        loss(w).backward()
        optimiser.step()
        path.append(w.data.copy())
        if abs(w.data).max() > 1e4:  # it has diverged
            break
    return Descent(rate, np.array(path), np.array([whole(point) for point in path]))


def search(loss: Callable[[Any], Any], start: Any) -> dict[str, list[Descent]]:
    steps = [loss] * STEPS
    return {name: [descend(make, rate, start, steps, loss) for rate in RATES] for name, make in OPTIMISERS.items()}


def end(run: Descent) -> float:
    """Over several steps, since one that swings through the minimum may be there by luck."""
    return float(run.losses[-5:].mean())


def best(runs: dict[str, list[Descent]]) -> dict[str, Descent]:
    return {name: min(tried, key=lambda run: max(end(run), ARRIVED)) for name, tried in runs.items()}


def experiment(seed: int = 0) -> Result:
    r, rng = Result(), np.random.default_rng(seed)
    start = np.array([-4.0, 1.5]) + rng.uniform(-0.2, 0.2, 2)
    r.straight = search(valley, start)
    r.turned = search(lambda w: valley(TURN @ w), TURN.T @ start)

    x = rng.normal(size=POINTS)
    y = 2 * x + 1 + rng.normal(size=POINTS)

    def line_loss(w: Any, rows: Any = slice(None)) -> Any:
        return ((w[0] * x[rows] + w[1] - y[rows]) ** 2).mean()

    order = np.concatenate([rng.permutation(POINTS) for _ in range(EPOCHS)])
    small = rng.normal(0, 0.1, 2)  # start from small random weights
    r.by_batch, r.line_loss = {}, line_loss
    for name, size in BATCHES.items():
        batches = [partial(line_loss, rows=rows) for rows in order.reshape(-1, size)]
        r.by_batch[name] = descend(mg.optim.SGD, LINE_RATE, small, batches, line_loss)
    return r


def uphill(run: Descent) -> float:
    return float(np.mean(np.diff(run.losses) > 0))


def claims(r: Result) -> dict[str, object]:
    straight, turned = best(r.straight), best(r.turned)
    plain, *others = map(end, straight.values())
    rates = [run.rate for run in (*straight.values(), *turned.values())]
    worse = [end(turned[name]) / end(straight[name]) for name in ("AdaGrad", "RMSProp", "Rprop")]
    full, mini, online = r.by_batch.values()
    lowest = min(run.losses.min() for run in (full, mini, online))
    return {
        "The search is wide enough: no best rate is at an end of the list.": not {RATES[0], RATES[-1]} & {*rates},
        "Along an axis, each of the five improvements ends lower than plain descent.": max(others) < plain,
        "Turned, AdaGrad, RMSProp and Rprop lose most of their lead.": min(worse) > 100,
        "At this rate, full batches go downhill, but slowly.": not uphill(full) and full.losses[-1] > mini.losses[-1],
        "Online updates arrive within one epoch, but are noisy.": online.losses[:POINTS].min() < 1.1 * lowest
        and uphill(online) > max(0.3, uphill(mini)),
    }


def draw_run(axes: Any, loss: Callable[[Any], Any], run: Descent, across: Any, up: Any) -> None:
    heights = np.array([[loss((u, v)) for u in across] for v in up])
    axes.contour(across, up, np.log(heights - heights.min() + 0.02), 9, colors=GREY, linewidths=0.6, linestyles="-")
    axes.plot(*run.path.T, "o-", color=BLUE, linewidth=1.4, markersize=3.5)
    axes.plot(*run.path[0], "*", color=ORANGE, markersize=18, markeredgecolor="white")
    axes.plot(*run.path[-1], "o", color="black", markersize=8, markeredgecolor="white")
    axes.set(xlim=across[[0, -1]], ylim=up[[0, -1]])


def show(r: Result, out: Path) -> None:
    say(GIVEN)
    valleys = {"along an axis": r.straight, "turned by 45°": r.turned}
    for title, runs in valleys.items():
        table(title, ["best rate", "loss"], {name: [run.rate, end(run)] for name, run in best(runs).items()}, ".2g")
    rows = {name: [len(run.path) - 1, run.losses[-1], 100 * uphill(run)] for name, run in r.by_batch.items()}
    table(f"{EPOCHS} epochs at η = {LINE_RATE}", ["updates", "loss", "% uphill"], rows, ".3g")

    title = "From ★ towards the minimum (+), each at its best rate"
    with slide(out / "optimisers", title, 3, 2, given=GIVEN, sharex=True, sharey=True) as panels:
        for axes, (name, run) in zip(panels, best(r.straight).items()):
            draw_run(axes, valley, run, np.linspace(-4.6, 2, 90), np.linspace(-2.6, 1.9, 90))
            axes.plot(0, 0, "k+", markersize=12, markeredgewidth=2)
            axes.set(title=f"{name}, η = {run.rate:g}\nends (●) at L ≈ {end(run):.1g}")
    with slide(out / "optimisers-rates", "Rate and valley decide who wins", 2, given=GIVEN, sharey=True) as panels:
        for axes, (title, runs) in zip(panels, valleys.items()):
            for (name, tried), colour in zip(runs.items(), ("black", SKY, ORANGE, GREEN, BLUE, PURPLE)):
                axes.loglog(RATES, list(map(end, tried)), color=colour, label=name)
            axes.set(title=title, xlabel="rate η", ylim=(ARRIVED, 100))
        panels[0].set(ylabel="loss at the end")
        panels[1].legend(loc="lower left", ncols=2)
    title = f"{EPOCHS} epochs of fitting a line to {POINTS} synthetic points, from ★, at η = {LINE_RATE}"
    with slide(out / "optimisers-batches", title, 3, sharey=True) as panels:
        for axes, (name, run) in zip(panels, r.by_batch.items()):
            draw_run(axes, r.line_loss, run, np.linspace(-0.4, 3.2, 50), np.linspace(-0.5, 2.3, 50))
            axes.set(title=f"{name}: {len(run.path) - 1} updates\nends (●) at L = {run.losses[-1]:.2f}", xlabel="slope")
        panels[0].set(ylabel="intercept")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
