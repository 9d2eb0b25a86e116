"""The flow view: the gradient's size at each layer or time step, beside how many units let almost none of it pass."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from ...core import Tensor, Value
from ...graph import split_subscript
from ..derivation import Chain, norm
from ..formula.spelling import number
from .canvas import SLIDE, Drawing
from .layers.network import Layer, Network
from .layers.operations import looked_up
from .layers.symbols import Symbols
from .lettering import ABOVE, UPRIGHT, symbol, width, word
from .palette import FAINT, INK, LINE, MUTED, NEGATIVE, POSITIVE, TARGET, Scale, tint
from .shapes import Label, Line, Rect, Shape

FLAT = 0.05  # a unit is saturated where its slope is under this part of its function's steepest
_SLOPES: dict[str, tuple[str, Callable[[Value, float], Value]]] = {  # as parts of the steepest, given z and the leak
    "tanh": ("saturated", lambda z, _: np.cosh(z) ** -2),
    "sigmoid": ("saturated", lambda z, _: np.cosh(z / 2) ** -2),
    "sigmoid_of_negative": ("saturated", lambda z, _: np.cosh(z / 2) ** -2),
    "relu": ("dead", lambda z, _: z > 0),
    "leaky_relu": ("dead", lambda z, leak: np.where(z > 0, 1, abs(leak))),
    "softplus": ("dead", lambda z, _: 1 / (1 + np.exp(-z))),
}
_FAULTS = {
    "saturated": f"Saturated: slope under {FLAT:.0%} of its steepest.",
    "dead": f"Dead: slope under {FLAT:.0%} for every example.",
}
_SIZES, _UNITS = Rect(74, 104, 500, 300), Rect(660, 104, 284, 300)  # the two plots


@dataclass
class Station:
    """A layer, or a time step."""

    name: str
    sizes: dict[str, float]  # the gradient's norm, for each curve
    stuck: float | None  # the part of its units that are saturated or dead; None if it has no known activation


class Flow:
    @np.errstate(all="ignore")
    def __init__(self, chain: Chain) -> None:
        chain.require(chain.root)
        self._network = network = Network(chain.graph)
        self._names, self._in_time = Symbols(network, chain).names, network.in_time
        self._grads = chain.grads
        layers = [layer for layer in network.layers.values() if layer.kind in ("hidden", "output")]
        self._faults: set[str] = set()  # those that its activations can have
        self.stations = self._steps(layers) if self._in_time else self._depths(layers)
        self.drawing = Drawing(*SLIDE)
        self._draw_sizes()
        self._draw_units()

    def _size(self, tensors: Iterable[Tensor]) -> float:
        grads = self._grads
        return norm(np.array([norm(grads[t]) for t in set(tensors) if t in grads]))

    def _depths(self, layers: list[Layer]) -> list[Station]:
        depth: dict[Layer, int] = defaultdict(int)
        levels = defaultdict(list)
        for layer in layers:
            depth[layer] = 1 + max((depth[x] for x in layer.sources), default=0)
            levels[depth[layer]].append(layer)
        stations = []
        for n, level in sorted(levels.items()):
            sizes = {"of the layer’s values": self._size(layer.tensor for layer in level)}
            if weights := [w for layer in level for w in self._network.weights(layer.nodes) if w.requires_grad]:
                sizes["of its weights"] = self._size(weights)
            name = symbol(self._names[level[0].tensor]) if len({x.line for x in level}) == 1 else str(n)
            stations.append(Station("out" if level[0].kind == "output" else name, sizes, self._stuck(level)))
        return stations

    def _steps(self, layers: list[Layer]) -> list[Station]:
        """A curve for each state, which is what the next step reads."""
        states = {x.line for layer in layers for x in layer.sources if x.loop == layer.loop and x.step < layer.step}
        names: dict[Hashable, str] = {}
        steps = defaultdict(list)
        for layer in (layer for layer in layers if layer.loop):
            steps[layer.step].append(layer)
            if (layer.line in states or not states) and layer.line not in names:
                name = "of " + symbol(split_subscript(self._names[layer.tensor])[0], "t")
                names[layer.line] = name + "′" * sum(known.startswith(name) for known in names.values())
        stations = []
        for _, level in sorted(steps.items()):
            held = {name: [x.tensor for x in level if x.line == role] for role, name in names.items()}
            sizes = {name: self._size(tensors) for name, tensors in held.items() if tensors}
            if sizes:  # the last step may end before its state
                stations.append(Station(self._word(level), sizes, self._stuck(level)))
        return stations

    def _word(self, step: list[Layer]) -> str:
        """The one that a time step reads, or else the step's number."""
        t, *others = {x.tensor for layer in step for x in layer.sources if x.kind == "word"} or [None]
        if t is not None and not others and t.ndim == 1 and 0 in (labels := t.inputs[0].labels or {}):
            return word(labels[0][int(looked_up(t))], 84)
        return str(step[0].step)

    def _stuck(self, layers: list[Layer]) -> float | None:
        """A ReLU unit is dead only if it is flat for every example. An unknown activation counts for nothing."""
        network, flat = self._network, defaultdict(list)
        for layer in layers:
            units = network.reach([layer.tensor], set(layer.nodes).__contains__)
            for i, t in enumerate(t for t in units if network.op(t) in _SLOPES):
                fault, slope = _SLOPES[network.op(t)]
                leak = network.idioms[t].slope if t in network.idioms else t.params.get("slope", 0)
                flat[fault, layer.line, i].append(network.rows.of(t, slope(network.inputs(t)[0].data, leak) < FLAT))
        self._faults.update(fault for fault, _, _ in flat)
        parts = [(np.all if fault == "dead" else np.mean)(np.concatenate(x), axis=0) for (fault, *_), x in flat.items()]
        return float(np.concatenate(parts).mean()) if parts else None

    def _across(self, plot: Rect) -> list[float]:
        """Draw the axis along the bottom, and give each station's place on it."""
        pitch, bottom = plot.width / len(self.stations), plot.y + plot.height
        xs = [plot.x + pitch * (i + 0.5) for i in range(len(self.stations))]
        names = [station.name for station in self.stations]
        if self._in_time and max(map(width, names)) + 4 > pitch / 1.2:  # no room for the words
            names = [str(i + 1) for i in range(len(names))]
        every = _round_step((max(map(width, names)) + 4) / pitch * 1.2)
        shapes: list[Shape] = [Line([(plot.x, bottom), (plot.x + plot.width, bottom)], LINE, 1.2)]
        shapes += [Label(x, bottom + 18, name) for x, name in list(zip(xs, names))[every - 1 :: every]]
        title = "time step" if self._in_time else "layer (input on the left)"
        self.drawing.add("axis", "axis", [*shapes, Label(plot.x + plot.width / 2, bottom + 46, title, MUTED)])
        return xs

    def _rule(self, plot: Rect, y: float, text: str) -> None:
        line = Line([(plot.x, y), (plot.x + plot.width, y)], FAINT, 0.8)
        self.drawing.add("axis", "axis", [line, Label(plot.x - 10, y, text, MUTED, 1)])

    def _up(self, sizes: list[float]) -> Callable[[float], float]:
        """Draw the logarithmic axis, with lines of their own for 0 and for overflow if they occur."""
        powers = [math.log10(size) for size in sizes if 0 < size < math.inf] or [0]
        step = _round_step((max(powers) - min(powers)) / 6)
        high = step * math.ceil(max(powers) / step)
        low = min(step * math.floor(min(powers) / step), high - 3)
        top, bottom = _SIZES.y, _SIZES.y + _SIZES.height
        first, last = top + 34 * (not np.isfinite(sizes).all()), bottom - 34 * (0 in sizes)
        if first > top:
            self._rule(_SIZES, top, "∞, NaN")
        if last < bottom:
            self._rule(_SIZES, bottom, "0")
        for power in range(low, high + 1, step):
            text = f"10{ABOVE}{number(power)}{UPRIGHT}" if power else "1"
            self._rule(_SIZES, float(np.interp(power, [low, high], [last, first])), text)

        def height(size: float) -> float:
            if not 0 < size < math.inf:
                return bottom if size == 0 else top
            return float(np.interp(math.log10(size), [low, high], [last, first]))

        return height

    def _draw_sizes(self) -> None:
        height = self._up([size for station in self.stations for size in station.sizes.values()])
        xs, key = self._across(_SIZES), 16.0
        curves = list(dict.fromkeys(name for station in self.stations for name in station.sizes))
        for i, (name, colour) in enumerate(zip(curves, (Scale.INK, NEGATIVE if self._in_time else TARGET, MUTED, INK))):
            points = [(x, height(s.sizes[name])) for x, s in zip(xs, self.stations) if name in s.sizes]
            dots = [Rect(x - 4, y - 4, 8, 8, colour, radius=4) for x, y in points if len(points) <= 50]
            legend: list[Shape] = [Line([(key, 72), (key + 22, 72)], colour, 3), Label(key + 28, 72, name, colour, 0)]
            self.drawing.add("curve", f"curve{i}", [Line(points, colour, 2.4), *dots, *legend])
            key += width(name) + 52
        titles = [Label(16, 22, "The gradient’s size (norm)", anchor=0), Label(16, 46, self._summary, MUTED, 0)]
        self.drawing.add("title", "title", titles)

    @property
    def _summary(self) -> str:
        """What the first curve does between its ends."""
        curve = next(iter(self.stations[0].sizes))
        sizes = [station.sizes[curve] for station in self.stations if curve in station.sizes]
        early, late = sizes[0], sizes[-1]
        if len(sizes) == 1:
            return f"It is {number(late, 2)}."
        verb = "shrinks" if early < late / 2 else "grows" if early > 2 * late else "goes"
        first, name = ("step", curve) if self._in_time else ("layer", "of the values")
        return f"Back to the first {first}, that {name} {verb} from {number(late, 2)} to {number(early, 2)}."

    def _draw_units(self) -> None:
        faults = [fault for fault in _FAULTS if fault in self._faults]
        title = f"{' or '.join(faults).capitalize()} units" if faults else "No known activation found"
        shapes: list[Shape] = [Label(_UNITS.x - 50, 22, title, anchor=0)]
        shapes += [Label(_UNITS.x - 50, 46 + 24 * i, _FAULTS[x], MUTED, 0) for i, x in enumerate(faults)]
        bottom, pitch = _UNITS.y + _UNITS.height, _UNITS.width / len(self.stations)
        for part in (0, 0.25, 0.5, 0.75, 1):
            self._rule(_UNITS, bottom - part * _UNITS.height, f"{part:.0%}")
        for x, station in zip(self._across(_UNITS), self.stations):
            if station.stuck is not None:
                across, height = min(0.7 * pitch, 44), max(station.stuck * _UNITS.height, 1.5)
                shapes.append(Rect(x - across / 2, bottom - height, across, height, tint(POSITIVE, 0.75)))
                shapes += [Label(x, bottom - height - 11, f"{station.stuck:.0%}", INK)] * (pitch > 44)
            else:
                shapes.append(Label(x, bottom - 11, "–", MUTED))
        if any(station.stuck is None for station in self.stations) and len(faults) < 2:
            shapes.append(Label(_UNITS.x - 50, 46 + 24 * len(faults), "A dash: not measured in this layer.", MUTED, 0))
        *hidden, last = (station.stuck for station in self.stations)
        if faults and not last and all(stuck == 0 for stuck in hidden):
            shapes.append(Label(_UNITS.x + _UNITS.width / 2, bottom - 36, "none", MUTED))
        self.drawing.add("bars", "units", shapes)


def _round_step(least: float) -> int:
    """1, 2, 5, 10, 20 and so on: the first that is large enough."""
    steps: Iterable[int] = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
    return next(step for step in steps if step >= least)
