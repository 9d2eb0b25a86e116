"""XOR: what a perceptron cannot learn, and what a hidden layer gains and costs.

A perceptron draws one line, which can separate AND but not XOR. A multilayer perceptron
(MLP) can fit XOR or any curve, but its loss is not a bowl with one minimum.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
import minigrad_models as mm
from minigrad_models.lessons import BLUE, GREEN, GREY, ORANGE, Result, conclude, diagram, say, slide, table

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 0])
STARTS = 12
GIVEN = f"A perceptron gets 100 epochs. The MLP is the best of {STARTS} starts, with up to 100 Adam updates each."
CURVE_X = np.linspace(-3, 3, 60)[:, None]
CURVE_Y = np.sin(2 * CURVE_X) + CURVE_X / 3


def xor_loss(net: mg.nn.MLP) -> Any:
    return mg.cross_entropy(net(2 * X - 1), XOR)


def fit(net: mg.nn.MLP, loss: Callable[[Any], Any] = xor_loss, steps: int = 100, rate: float = 0.2) -> list[float]:
    optimiser, losses = mg.optim.Adam(net.parameters(), rate), []
    for _ in range(steps):
        optimiser.zero_grad()
        (L := loss(net)).backward()
        losses.append(L.item())
        if losses[-1] < 0.001:  # the stopping criterion
            break
        optimiser.step()
    return losses


def blend(a: mg.nn.MLP, b: mg.nn.MLP, fraction: float) -> mg.nn.MLP:
    net, theirs = mg.nn.MLP([2, 2, 2]), b.state_dict()
    net.load_state_dict({name: (1 - fraction) * w + fraction * theirs[name] for name, w in a.state_dict().items()})
    return net


def experiment(seed: int = 0) -> Result:
    r, rng = Result(), np.random.default_rng(seed)
    on_and, on_xor = mm.Perceptron(2), mm.Perceptron(2)
    for perceptron, targets in ((on_and, AND), (on_xor, XOR)):
        perceptron.w = rng.normal(0, 0.5, 2)  # from zeros, its line would run right through the points
        perceptron.fit(X, targets)

    nets = [mg.nn.MLP([2, 2, 2], seed=rng) for _ in range(STARTS)]
    r.descents = {  # the losses from each random start
        "logistic regression": [fit(mg.nn.MLP([2, 2], seed=rng)) for _ in range(STARTS)],
        "MLP with 2 hidden units": [fit(net) for net in nets],
    }
    r.best = best = min(nets, key=lambda net: xor_loss(net).item())
    twin = blend(best, best, 0)  # the same function, with the two hidden units swapped
    W1, b1, W2, _ = twin.parameters()
    W1.data, b1.data, W2.data = W1.data[::-1], b1.data[::-1], W2.data[:, ::-1]
    r.between = [xor_loss(blend(best, twin, fraction)).item() for fraction in np.linspace(0, 1, 41)]

    zeros = mg.nn.MLP([2, 2, 2])
    for parameter in zeros.parameters():
        parameter.data *= 0
    r.from_zero = fit(zeros)[-1]

    r.fits = {}
    for units in (1, 3, 16):
        net = mg.nn.MLP([1, units, 1], seed=rng)
        fit(net, lambda net: mg.mse(net(CURVE_X), CURVE_Y), steps=1000, rate=0.025)
        r.fits[units] = net(CURVE_X).data

    r.classifiers = {  # each with its targets
        "perceptron on AND": (on_and.predict, AND),
        "perceptron on XOR": (on_xor.predict, XOR),
        "MLP on XOR": (lambda points: best(2 * points - 1).argmax(axis=-1), XOR),
    }
    return r


def right(r: Result) -> list[int]:
    return [int(np.sum(predict(X) == targets)) for predict, targets in r.classifiers.values()]


def error(fitted: Any) -> float:
    return float(np.mean((fitted - CURVE_Y) ** 2))


def claims(r: Result) -> dict[str, object]:
    logistic, mlp = ([losses[-1] for losses in runs] for runs in r.descents.values())
    return {
        "The perceptron learns AND but not XOR, and the MLP learns XOR.": [n == 4 for n in right(r)] == [1, 0, 1],
        "Logistic regression ends at the same loss from every start.": np.ptp(logistic) < 0.001,
        "Where the MLP ends depends on where it starts.": np.ptp(mlp) > 0.1,
        "Its loss is not convex: a hill stands between two solutions.": max(r.between) > r.between[0] + 0.1,
        "It needs a random start: from all zeros it learns nothing.": np.isclose(r.from_zero, np.log(2)),
        "With enough hidden units it fits the curve.": error(r.fits[16]) < 0.01 < error(r.fits[1]),
    }


def show(r: Result, out: Path) -> None:
    titles = [f"{name}: {count} of 4 right" for name, count in zip(r.classifiers, right(r))]
    say("\n".join([*titles, GIVEN]))
    ends = {name: np.percentile([losses[-1] for losses in runs], [0, 50, 100]) for name, runs in r.descents.items()}
    table("the last loss on XOR", ["best", "median", "worst"], ends, ".2f")
    say(f"From weights that are all 0, the MLP ends at {r.from_zero:.2f}.")
    table("hidden units", r.fits, {"squared error on a curve": map(error, r.fits.values())}, ".4f")

    diagram(mg.cross_entropy(r.best(2 * X[1] - 1), XOR[1]), out / "xor-layers", view="layers")
    heading = "One line cannot separate XOR (● is 1, ■ is 0, × is a mistake)"
    with slide(out / "xor", heading, 3, given=GIVEN, sharey=True) as panels:
        grid = np.meshgrid(*[np.linspace(-0.4, 1.4, 300)] * 2)
        for axes, title, (predict, targets) in zip(panels, titles, r.classifiers.values()):
            axes.contourf(*grid, predict(np.stack(grid, axis=-1)), [-1, 0.5, 2], colors=[BLUE, ORANGE], alpha=0.22)
            axes.plot(*X[targets == 1].T, "o", color=ORANGE, markersize=20)
            axes.plot(*X[targets == 0].T, "s", color=BLUE, markersize=18)
            axes.plot(*X[predict(X) != targets].T, "wx", markersize=11, markeredgewidth=3)
            axes.set(title=title, xticks=[0, 1], yticks=[0, 1], xlabel="x₁")
        panels[0].set(ylabel="x₂")
    with slide(out / "xor-minima", f"One minimum against many: XOR from {STARTS} starts", 3) as panels:
        for axes, (name, runs) in zip(panels, r.descents.items()):
            for losses in runs:
                axes.plot(losses, color=BLUE, linewidth=1.5, alpha=0.7)
            axes.set(title=name, xlabel="step", ylim=(-0.03, 1.2))
        panels[0].set(ylabel="loss")
        panels[2].plot(np.linspace(0, 1, len(r.between)), r.between, "o-", color=ORANGE, markevery=[0, -1])
        panels[2].set(title="between two of its solutions", xlabel="fraction of the way")
    with slide(out / "xor-curve", "More hidden units, a closer fit", 3, sharey=True) as panels:
        for axes, (units, fitted) in zip(panels, r.fits.items()):
            axes.plot(CURVE_X, CURVE_Y, ".", color=GREY, markersize=8)
            axes.plot(CURVE_X, fitted, color=GREEN)
            axes.set(title=f"{units} hidden: error {error(fitted):.3f}", xlabel="x")
        panels[0].set(ylabel="y")
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
