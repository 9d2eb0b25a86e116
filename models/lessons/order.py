"""Why gradients add up, why they are zeroed, and why backward needs an order.

In u = x·x, v = u·u, L = u + v, the value u reaches the loss along two paths. Here
backpropagation is written out by hand, so that it can be broken on purpose.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad_models.lessons import BLUE, GREY, ORANGE, conclude, slide

RIGHT, TOO_EARLY = "Lvux", "Luvx"  # the second is breadth first: u has its turn before v has added its share


class Result(NamedTuple):
    x: float
    calculus: float  # ∂L/∂x = 2x + 4x³
    right: dict[str, float]  # each node's gradient when its turn came
    too_early: dict[str, float]
    overwritten: dict[str, float]
    twice: list[float]  # x.grad after one backward() and after another
    zeroed: list[float]  # the path of a descent
    not_zeroed: list[float]


def graph(value: float) -> dict[str, mg.Tensor]:
    x = mg.Tensor(value)
    u = x * x
    v = u * u
    return {"x": x, "u": u, "v": v, "L": u + v}


def backward(nodes: dict[str, mg.Tensor], order: str, add: bool = True) -> dict[str, float]:
    grad, passed_on = {nodes["L"]: 1.0}, {}
    for name in order:
        node = nodes[name]
        passed_on[name] = grad[node]
        for x, rule in zip(node.inputs, node.op.rules if node.op else ()):
            assert rule is not None
            share = float(rule(grad[node], node.data, *(each.data for each in node.inputs)))
            grad[x] = grad.get(x, 0.0) + share if add else share
    return passed_on


def descend(start: float, zero: bool) -> list[float]:
    w, path = mg.Tensor(start), []
    for _ in range(60):
        path.append(w.item())
        if zero:
            w.grad = None
        (w**2).backward()
        w.data -= 0.05 * w.grad
    return path


def experiment(seed: int = 0) -> Result:
    x = np.random.default_rng(seed).uniform(1, 3) if seed else 3.0
    nodes, twice = graph(x), []
    for _ in range(2):
        nodes["L"].backward()
        twice.append(float(nodes["x"].grad))
    walks = backward(nodes, RIGHT), backward(nodes, TOO_EARLY), backward(nodes, RIGHT, add=False)
    return Result(x, 2 * x + 4 * x**3, *walks, twice, descend(x, zero=True), descend(x, zero=False))


def claims(r: Result) -> dict[str, object]:
    right, too_early, overwritten = np.isclose([r.right["x"], r.too_early["x"], r.overwritten["x"]], r.calculus)
    settles, swings = np.abs(r.zeroed[-20:]).max() < 0.05 * r.x, np.abs(r.not_zeroed[-20:]).max() > 0.9 * r.x
    return {
        "A value's gradient is the sum over its uses: keeping only the last is wrong.": right and not overwritten,
        "A node must wait for all of its uses: a turn too early is wrong.": right and not too_early,
        "A second backward() adds to the first.": np.allclose(r.twice, [r.calculus, 2 * r.calculus]),
        "So descent settles only if the gradient is zeroed at each step.": settles and swings,
    }


def draw_walk(axes: Any, passed_on: dict[str, float], colour: str) -> None:
    places = {"x": (0, 0), "u": (1, 0), "v": (2, 1), "L": (3, 0)}
    for end, start in ("xu", "uv", "vL", "uL"):
        arrow = {"arrowstyle": "-|>", "color": GREY, "linewidth": 2, "shrinkA": 22, "shrinkB": 22}
        axes.annotate("", places[end], places[start], arrowprops=arrow)
    for (name, grad), turn in zip(passed_on.items(), ("1st", "2nd", "3rd", "4th")):
        across, up = places[name]
        axes.plot(across, up, "o", markersize=38, color=colour if name == "x" else GREY)
        axes.text(across, up, name, ha="center", va="center", color="white", size=19, weight="bold")
        axes.text(across, up + (0.5 if up else -0.5), f"{turn}\n∇ {grad:.4g}", ha="center", va="center", size=16)
    axes.set(xlim=(-0.5, 3.5), ylim=(-0.9, 1.9))
    axes.axis("off")


def show(r: Result, out: Path) -> None:
    walks = {"Topological order": r.right, "u goes before v": r.too_early, "Overwriting, not adding": r.overwritten}
    print(f"At x = {r.x:.4g}, calculus gives ∂L/∂x = 2x + 4x³ = {r.calculus:.4g}. Each node in turn passes on:\n")
    for title, walk in walks.items():
        print(f"{title:25}", *(f"{name}: {grad:<7.4g}" for name, grad in walk.items()))
    print(f"\nThe engine's x.grad is {r.twice[0]:.4g} after one backward() and {r.twice[1]:.4g} after another.")

    title = f"u = x·x,  v = u·u,  L = u + v:  at x = {r.x:.4g}, ∂L/∂x must be {r.calculus:.4g}"
    with slide(out / "order.png", title, 3) as panels:
        for axes, (title, walk) in zip(panels, walks.items()):
            is_right = np.isclose(walk["x"], r.calculus)
            draw_walk(axes, walk, colour := BLUE if is_right else ORANGE)
            axes.set_title(f"{title}\n{walk['x']:.4g}: {'right' if is_right else 'wrong'}", color=colour, size=17)
    with slide(out / "order-zeroing.png", "Descent on L = w², with and without zeroing the gradient") as [axes]:
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(r.zeroed, color=BLUE, label="zeroed at each step")
        axes.plot(r.not_zeroed, color=ORANGE, linestyle="--", label="never zeroed")
        axes.set(xlabel="step", ylabel="w")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
