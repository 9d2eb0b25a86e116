"""The learning rate's four regimes, and why descent needs a smooth curve.

Descent repeats θ ← θ − η ∂L/∂θ. First the rate η varies on L = θ², and then the curve
varies: a jump, a fold and a smooth one.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
from minigrad_models.lessons import BLUE, GREY, ORANGE, Result, conclude, slide, table

RATES = {"very small": 0.005, "small": 0.15, "medium": 0.85, "very large": 1.05}
STEPS, ONE_RATE = 25, 0.3

jump = mg.Op("jump", lambda θ: np.heaviside(θ, 1), lambda g, out, θ: 0 * g)  # flat on both sides
CURVES: dict[str, Callable[[Any], Any]] = {"jump": jump, "fold": abs, "smooth curve": lambda θ: θ**2}


def descend(curve: Callable[[Any], Any], θ: float, rate: float) -> list[float]:
    path = [θ]
    for _ in range(STEPS):
        path.append(θ := θ - rate * float(mg.grad(curve)(θ)))
    return path


def experiment(seed: int = 0) -> Result:
    start = np.random.default_rng(seed).uniform(0.7, 1.1)
    by_rate = {name: descend(CURVES["smooth curve"], start, rate) for name, rate in RATES.items()}
    return Result(by_rate=by_rate, by_curve={name: descend(curve, start, ONE_RATE) for name, curve in CURVES.items()})


def behaviour(path: list[float]) -> str:
    """What a descent towards θ = 0 did."""
    start, end, crossed = abs(path[0]), max(abs(path[-2]), abs(path[-1])), min(path) < 0 < max(path)
    if len(set(path)) == 1:
        return "never moves"
    if end > start:
        return "diverges"
    if end < 0.01 * start:
        return "overshoots, but converges" if crossed else "converges"
    return "bounces to and fro" if crossed else "crawls"


def claims(r: Result) -> dict[str, object]:
    rates = zip(r.by_rate.items(), ("crawls", "converges", "overshoots, but converges", "diverges"))
    curves = zip(r.by_curve.items(), ("never moves", "bounces to and fro", "converges"))
    return {
        **{f"With a {name} rate, descent {does}.": behaviour(path) == does for (name, path), does in rates},
        **{f"On a {name}, descent {does}.": behaviour(path) == does for (name, path), does in curves},
    }


def draw_descent(axes: Any, curve: Callable[[Any], Any], path: list[float], title: str) -> None:
    for side in (np.linspace(-1.6, -1e-9), np.linspace(0, 1.6)):  # apart, so that a jump shows as a gap
        axes.plot(side, curve(side), color=GREY)
    θ = np.array(path)
    axes.plot(θ, curve(θ), "o-", color=BLUE, linewidth=1.3, markersize=6)
    axes.plot(θ[0], curve(θ[0]), "*", color=ORANGE, markersize=20)
    axes.set(title=f"{title}\n{behaviour(path)}", xlabel="θ", ylabel="L", xlim=(-1.6, 1.6), ylim=(-0.12, 2.2))


def show(r: Result, out: Path) -> None:
    rates = {f"{name}: η = {RATES[name]}": path for name, path in r.by_rate.items()}
    rows = {name: [*path[:4], path[-1]] for name, path in (rates | r.by_curve).items()}
    table("θ after step", [0, 1, 2, 3, STEPS], rows, ".3f")

    with slide(out / "learning-rate", f"{STEPS} steps of descent on L = θ², from ★", 4, sharey=True) as panels:
        for axes, (name, path) in zip(panels, rates.items()):
            draw_descent(axes, CURVES["smooth curve"], path, name)
    with slide(out / "learning-rate-curves", f"η = {ONE_RATE} on three curves, from ★", 3, sharey=True) as panels:
        for axes, (name, path) in zip(panels, r.by_curve.items()):
            draw_descent(axes, CURVES[name], path, f"a {name}")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
