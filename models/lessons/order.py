"""Why gradients add up, why they are zeroed, and why backward needs an order.

In u = x·x, v = u·u, L = u + v, the value u reaches the loss along two paths. Here
backpropagation is written out by hand, so that it can be broken on purpose.
"""

from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
from minigrad_models.lessons import BLUE, GREY, ORANGE, Result, conclude, say, slide, table

RIGHT, TOO_EARLY = "Lvux", "Luvx"  # the second is breadth first: u has its turn before v has added its part


def graph(value: float) -> dict[str, mg.Tensor]:
    with mg.naming():
        x = mg.Tensor(value)
        u = x * x
        v = u * u
        L = u + v
    return {"x": x, "u": u, "v": v, "L": L}


def backward(nodes: dict[str, mg.Tensor], order: str, add: bool = True) -> Result:
    """Each node's gradient when its turn came, and what went along each arrow."""
    grad, walk = {nodes["L"]: 1.0}, Result(grad={}, arrows={})
    for name in order:
        node = nodes[name]
        walk.grad[name] = g = grad[node]
        for x, rule in zip(node.inputs, node.op.rules if node.op else ()):
            assert rule is not None
            local = float(rule(1.0, node.data, *(each.data for each in node.inputs)))
            grad[x] = grad.get(x, 0.0) + g * local if add else g * local
            walk.arrows.setdefault((name, str(x.name)), []).append(f"{g:.4g}·{local:.3g} = {g * local:.4g}")
    return walk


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
    walks = {
        "each waits for all its uses": backward(nodes, RIGHT),
        "u goes before v": backward(nodes, TOO_EARLY),
        "overwriting, not adding": backward(nodes, RIGHT, add=False),
    }
    zeroed, not_zeroed = descend(x, zero=True), descend(x, zero=False)
    return Result(x=x, calculus=2 * x + 4 * x**3, walks=walks, twice=twice, zeroed=zeroed, not_zeroed=not_zeroed)


def claims(r: Result) -> dict[str, object]:
    right, too_early, overwritten = np.isclose([walk.grad["x"] for walk in r.walks.values()], r.calculus)
    settles, swings = np.abs(r.zeroed[-20:]).max() < 0.05 * r.x, np.abs(r.not_zeroed[-20:]).max() > 0.9 * r.x
    return {
        "A value's gradient is the sum over its uses: keeping only the last is wrong.": right and not overwritten,
        "A node must wait for all of its uses: a turn too early is wrong.": right and not too_early,
        "A second backward() adds to the first.": np.allclose(r.twice, [r.calculus, 2 * r.calculus]),
        "So descent settles only if the gradient is zeroed at each step.": settles and swings,
    }


def draw_walk(axes: Any, walk: Result, nodes: dict[str, mg.Tensor], colour: str) -> None:
    places = dict(zip("xuvL", np.array([[0, 0], [0, 1], [1, 2], [0, 3]])))
    boxes = {}
    for (name, grad), turn in zip(walk.grad.items(), ("1st", "2nd", "3rd", "4th")):
        text = f"{turn}:  {name} = {nodes[name]:.4g}\ngradient {grad:.4g}"
        box = {"boxstyle": "round", "color": colour if name == "x" else GREY}
        label = axes.text(*places[name], text, ha="center", va="center", color="white", weight="bold", bbox=box)
        boxes[name] = label.get_bbox_patch()
    for (start, end), products in walk.arrows.items():
        arrow = {"arrowstyle": "-|>", "color": GREY, "linewidth": 2, "patchA": boxes[start], "patchB": boxes[end]}
        axes.annotate("", places[end], places[start], arrowprops=arrow)
        aside = {("L", "v"): (0.35, 0.12), ("v", "u"): (0.4, -0.2)}.get((start, end), (-0.45, 0))
        axes.text(*(places[start] + places[end]) / 2 + aside, "\n".join(products), ha="center", va="center")
    axes.set(xlim=(-1, 1.5), ylim=(-0.3, 3.3))
    axes.axis("off")


def show(r: Result, out: Path) -> None:
    say(f"At x = {r.x:.4g}, calculus gives ∂L/∂x = 2x + 4x³ = {r.calculus:.4g}.")
    table("the gradient of", RIGHT, {name: map(walk.grad.get, RIGHT) for name, walk in r.walks.items()}, ".4g")
    say(f"The engine's x.grad is {r.twice[0]:.4g} after one backward() and {r.twice[1]:.4g} after another.")

    title = f"u = x·x,  v = u·u,  L = u + v:  at x = {r.x:.4g}, ∂L/∂x must be {r.calculus:.4g}"
    key = "On an arrow: gradient · local derivative. A product such as u·u uses its input twice, so it sends two."
    with slide(out / "order", title, 3, given=key) as panels:
        for axes, (name, walk) in zip(panels, r.walks.items()):
            is_right = np.isclose(walk.grad["x"], r.calculus)
            draw_walk(axes, walk, graph(r.x), colour := BLUE if is_right else ORANGE)
            axes.set_title(f"{name}: {'right' if is_right else 'wrong'}", color=colour, size=16)
    with slide(out / "order-zeroing", "Descent on L = w², with and without zeroing the gradient") as [axes]:
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(r.zeroed, color=BLUE, label="zeroed at each step")
        axes.plot(r.not_zeroed, color=ORANGE, linestyle="--", label="never zeroed")
        axes.set(xlabel="step", ylabel="w")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    conclude(claims(r))


if __name__ == "__main__":
    show(experiment(), Path())
