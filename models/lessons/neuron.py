"""One neuron: the forward pass, the chain rule, an update, a smaller loss.

Two weights turn an input x into an output o, which should be y. The gradient says how the
loss changes with each weight. It points uphill, so learning steps the other way.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad_models.lessons import BLUE, GREY, ORANGE, Result, conclude, diagram, say, slide, table

X, Y = 1.5, 1.0
RATE, STEPS = 0.1, 60
NUDGE = 1e-6  # for finite differences


def loss(w1: mg.Tensor, w2: mg.Tensor) -> mg.Tensor:
    with mg.naming():  # pictures and derivations call each tensor by its variable's name
        x, y = mg.Tensor(X, requires_grad=False), mg.Tensor(Y, requires_grad=False)
        b = w1 * x
        h = mg.tanh(b)
        a = w2 * h
        o = mg.tanh(a)
        L: mg.Tensor = 0.5 * (y - o) ** 2
    return L


def loss_at(weights: Iterable[float]) -> float:
    return loss(*map(mg.Tensor, weights)).item()


def experiment(seed: int = 0) -> Result:
    """Seed 0 starts from the lecture's weights, and any other from random ones."""
    start = np.random.default_rng(seed).uniform(-1, 1, 2) if seed else np.array([0.5, -0.3])
    nudged = [(loss_at(start + nudge) - loss_at(start - nudge)) / (2 * NUDGE) for nudge in NUDGE * np.eye(2)]

    w1, w2 = map(mg.Tensor, start)
    losses, gradients = [], []
    for _ in range(STEPS):
        L = loss(w1, w2)
        L.backward()
        losses.append(L.item())
        gradients.append([float(w1.grad), float(w2.grad)])
        for w in (w1, w2):
            w.data -= RATE * w.grad
            w.grad = None
    return Result(start=start, engine=gradients[0], nudged=nudged, losses=losses)


def claims(r: Result) -> dict[str, object]:
    return {
        "The chain rule and finite differences give the same gradient.": np.allclose(r.engine, r.nudged),
        "Every step against the gradient makes the loss smaller.": np.all(np.diff(r.losses) < 0),
    }


def show(r: Result, out: Path) -> None:
    start, engine, nudged, losses = r.start, r.engine, r.nudged, r.losses
    w1, w2 = mg.Tensor(start[0], "w₁"), mg.Tensor(start[1], "w₂")
    L = loss(w1, w2)
    say(f"The forward pass from w₁ = {w1:.4g}, w₂ = {w2:.4g}, x = {X}, y = {Y} gives L = {L:.6f}.")
    say(f"{mg.explain(L, w1)}\n\n{mg.explain(L, w2)}")
    rows = {"gradient": engine, "by finite differences": nudged, "after one step": start - RATE * np.array(engine)}
    table("", ["w₁", "w₂"], rows, ".6f")
    say(f"With η = {RATE}, one step gives L = {losses[1]:.6f}, and {STEPS - 1} steps give L = {losses[-1]:.6f}.")

    diagram(L, out / "neuron")
    with slide(out / "neuron-descent", "The gradient is a slope, and learning goes down it", 3) as axes:
        for i, name in enumerate(("w₁", "w₂")):
            moves, near = np.linspace(-1.5, 1.5, 61), np.array([-0.5, 0.5])
            curve = [loss_at(start + move * np.eye(2)[i]) for move in moves]
            axes[i].plot(start[i] + moves, curve, color=GREY)
            axes[i].plot(start[i] + near, losses[0] + engine[i] * near, color=ORANGE, linestyle="--")
            axes[i].plot(start[i], losses[0], "o", color=ORANGE, markersize=10)
            axes[i].set(title=f"∂L/∂{name} = {engine[i]:.4f}".replace("-", "−"), xlabel=name, ylabel="L")
        axes[1].sharey(axes[0])
        axes[0].autoscale()
        axes[2].plot(losses, color=BLUE)
        axes[2].set(title=f"Descent with η = {RATE}", xlabel="step", ylabel="L", ylim=0)
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
