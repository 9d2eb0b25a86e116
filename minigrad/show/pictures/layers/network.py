"""Which nodes of a graph get a box, and what feeds each. Roles, idioms and time steps come from minigrad.graph."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from ....core import Tensor, Value
from ....graph import Graph, Repeat, by_birth
from .operations import ACTIVATIONS, MOVES, POOLS, PRODUCTS, Operations


class NoLayers(ValueError):
    """The graph cannot be drawn as layers. The message says what to do."""


@dataclass(eq=False, repr=False)
class Layer:
    tensor: Tensor
    kind: str  # "word" (rows of a table), "input", "hidden" or "output"
    copies: list[Tensor]  # the tensor, and the same word or input where other weights read it anew
    nodes: list[Tensor] = field(default_factory=list)  # from its sources up to itself, oldest first
    sources: list["Layer"] = field(default_factory=list)
    parameters: list[Tensor] = field(default_factory=list)
    line: Hashable = None  # shared by the layers that are one equation, run at several steps or on several examples
    loop: int = 0  # from 1, if it is part of a recurrent cell
    step: int = 0
    starts: Tensor | None = None  # of an input that stands for the state before the first step: the state after it

    @property
    def inputs(self) -> list[Tensor]:
        return [t for source in self.sources for t in source.copies]


class Network(Operations):
    """A layer is a value that weights act on, or that an activation makes of their sum."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.skips: dict[Tensor, Tensor] = {}  # where a residual branch rejoins, and where it left
        self._find_hidden(self._find_outputs())
        self.layers = {t: Layer(t, self._kinds[t], [t]) for t in self.nodes if t in self._kinds}
        tables = [t.inputs[0] for t, kind in self._kinds.items() if kind == "word"]
        self.is_by_letters = any(graph.role(t).reason == "letter" for t in self.weights(self.nodes) + tables)
        self._find_loops()
        self._join_copies()
        self._connect()
        self.in_time = any(layer.loop for layer in self.layers.values())

    def sent(self, layer: Layer, g: Value) -> dict[Tensor, Value]:
        """What reaches each source, as rows, if the layer's gradient is g."""
        grads = self.back(layer.tensor, g, layer.inputs, layer.nodes)
        terms = {x.tensor: [self.rows.of(t, grads[t]) for t in x.copies if t in grads] for x in layer.sources}
        return {x: sum(terms[x]) for x in terms if terms[x]}

    def weights(self, nodes: list[Tensor], source: Layer | None = None) -> list[Tensor]:
        """Those that multiply something among these nodes; or only those that multiply this source."""
        products = [self.products[t] for t in nodes if t in self.products]
        if source:
            inside = set(nodes).difference(self.layers).union(source.copies).__contains__
            below = {x: self.reach([x], inside) if inside(x) else [] for _, x in products}
            products = [(w, x) for w, x in products if not set(source.copies).isdisjoint(below[x])]
        leaves = (next(x for x in self.reach([w]) if x in self.learned and not x.op) for w, _ in products)
        return list(dict.fromkeys(leaves))

    # Which nodes are layers

    def _meetings(self) -> list[Tensor]:
        """Where different words, or results of different weights, multiply each other: a gate, attention, a score."""
        origin: dict[Tensor, Tensor] = {}  # the last word, product or activation that a node depends on
        found = []
        for t in self.nodes:
            before = {origin[x] for x in self.inputs(t) if x in origin}
            if t in self.products or self._kinds.get(t) == "word" or (before and self.op(t) in ACTIVATIONS):
                origin[t] = t
            elif before:
                origin[t] = max(before, key=lambda x: x.born)
                found += [t] if len(before) > 1 and self.op(t) in (*PRODUCTS, "multiply") else []
        return found

    def _find_outputs(self) -> list[Tensor]:
        """Follow each last product through its bias and its activation. What comes after belongs to the loss."""
        lasts = [*self.products, *self._meetings()]
        inner = set(self.reach(x for t in lasts for x in t.inputs))
        outputs = []
        for t in (t for t in lasts if t not in inner and t in self.active):
            output = t
            while self.op(t) not in ACTIVATIONS and len(self.readers[t]) == 1 and self.readers[t][0].size:
                op = self.op(reader := self.readers[t][0])
                biased = op == "add" and all(x in self.active or x in self.learned for x in reader.inputs)
                summed = op == "sum" and self.op(t) == "multiply" and self.rows.count(reader) == self.rows.count(t)
                if biased or op in ACTIVATIONS or summed or reader in self.attention:
                    output = reader
                elif not (self.moves(reader) or op == "negative"):
                    break
                t = reader
            outputs.append(output)
        doubtful = {x for x in self.graph.unknown if (x in self.from_data or not outputs) and not self.graph.step(x)}
        if unknown := [x for x in self.reach(outputs or self.nodes) if x in doubtful]:
            names = ", ".join(self.graph.given.get(x, f"an array of shape {x.shape}") for x in unknown[:6])
            raise NoLayers(f"nothing tells which of these are weights: {names}. List the weights, as in weights=[W, b]")
        if not outputs:
            raise NoLayers('this graph has no layers: nowhere do weights multiply an input. Draw it with view="graph"')
        self._kinds.update(dict.fromkeys(outputs, "output"))
        return outputs

    def _find_hidden(self, outputs: list[Tensor]) -> None:
        uses = Counter(self.weights([t])[0] for t in self.products)
        sums: set[Tensor] = set()  # weighted sums on their way to a layer
        branches: list[tuple[Tensor, int]] = []  # what is written into an equation, and gets no box

        def found(*tensors: Tensor) -> None:
            sums.difference_update(tensors)
            self._kinds.update({t: "hidden" for t in tensors if t not in self._kinds})

        for t in self.reach(outputs, self.active.__contains__):
            op, inputs = self.op(t), [x for x in self.inputs(t) if x in self.active]
            summed = [x for x in inputs if x in sums]
            if t in self.products:
                found(*self._operands(self.products[t][1], uses[self.weights([t])[0]] > 1))
                sums.add(t)
            elif t in self.attention:
                found(self._heads_joined(t))
                branches.append((self.attention[t], 0))
            elif op in ACTIVATIONS and summed and len(self.readers[summed[0]]) == 1:
                found(t)
            elif op == "add" and len(inputs) == 2 and (skip := self._skip(t)):
                self.skips[t], branch = skip
                found(self.skips[t])
                sums.add(t)
                branches.append((branch, self.skips[t].born))
            elif op == "add" and not summed and [self.op(x) for x in inputs] == ["multiply", "multiply"]:
                found(t)  # a gated sum, such as an LSTM's memory
            elif op in POOLS and summed and 1 < self.rows.width(t) < t.inputs[0].size:
                found(*self.beneath(summed[0]))
            elif summed:
                sums.add(t)
        for t in self.skips:  # where a norm follows the sum and goes on in its place, the sum needs no box
            if any(self.op(x) == "norm" and x in self._kinds for x in self.readers[t]) and not self.readers[t][1:]:
                self._kinds.pop(t, None)
        for end, since in branches:
            self._fold(end, since)

    def _heads_joined(self, t: Tensor) -> Tensor:
        """Where the results of attention's heads stand side by side; t itself if there is one head."""
        end = t
        while len(self.readers[end]) == 1 and self.moves(self.readers[end][0]) and self.readers[end][0].size == t.size:
            end = self.readers[end][0]
        return end if self.rows.width(end) > self.rows.width(t) else t

    def _fold(self, end: Tensor, since: int) -> None:
        """Take the boxes from `end` and from whatever serves it alone, back to the node born at `since`."""
        inside = {end}
        for t in reversed(self.reach([end], lambda x: x.born > since and x in self.active)):
            if inside.issuperset(self.readers[t]) and not self.is_state(t):
                inside.add(t)
        self._kinds = {t: kind for t, kind in self._kinds.items() if kind != "hidden" or t not in inside}

    def _operands(self, x: Tensor, is_shared: bool) -> list[Tensor]:
        """The layers in what a weight acts on: h and not r ⊙ h in a GRU, and of joins only that of a text's words."""
        below = self.beneath(x)
        if x not in self._kinds and all(self._kinds.get(t) == "word" for t in below) and not is_shared:
            joins = [t for t in self.reach([x], self.moves) if self.op(t) in MOVES and t in self.active]
            repeats = any(self.op(t) == "index" and t.size > t.inputs[0].size for t in joins)
            overlap = repeats or len(set(below)) < len(below)  # as the windows of a CNN do
            if joins and not overlap and self.rows.width(x) > max(map(self.rows.width, below)):
                return [next(t for t in joins if self.rows.width(t) == self.rows.width(x))]
        normed = [self.idioms[t].input if self.op(t) == "norm" else t for t in below]
        below = [t if t in self.skips or t in self._kinds else shown for t, shown in zip(normed, below)]
        return [t for t in below if not (self.op(t) == "multiply" and all(y in self._kinds for y in t.inputs))]

    def is_state(self, t: Tensor) -> bool:
        place = self.graph.step(t)
        return bool(place and any(state.get(place.number) is t for state in self._states(place.repeat)))

    def _states(self, loop: Repeat) -> list[dict[int, Tensor]]:
        """Each state by step, from before a cell gives it another shape."""

        def source(t: Tensor) -> Tensor:
            return source(t.inputs[0]) if self.op(t) in MOVES and t.size == t.inputs[0].size else t

        return [{step: source(t) if step else t for step, t in line.items()} for line in loop.states]

    def _skip(self, t: Tensor) -> tuple[Tensor, Tensor] | None:
        """x and f(x), if t is their sum, and no gated cell's."""
        x, branch = sorted(t.inputs, key=lambda x: self.beneath(x)[0].born)
        x, *others = self.beneath(x)
        between = self.reach([branch], lambda y: y.born >= x.born)
        is_weighted = any(y in self.products or y in self.attention for y in between if y is not x)
        is_skip = x in set(between) and is_weighted and not others and t.ndim and x.size == t.size
        return (x, branch) if is_skip and not self.is_state(t) else None

    # Between the layers

    def _find_loops(self) -> None:
        """A recurrent cell is the layers on the way from one step's state to the next step's."""
        # The picture says if it goes by the weights' letters, so here they count as told.
        told = Graph(self.graph.root, weights=self.graph.weights) if self.is_by_letters else self.graph
        for layer in self.layers.values():
            layer.line = told.line(layer.tensor)
        for number, loop in enumerate(self.graph.loops, start=1):
            states = [line for line in self._states(loop) if any(t in self.layers for step, t in line.items() if step)]
            cell: set[Tensor] = set()
            for line in states:
                for x in self.beneath(line[0]) if 0 in line else ():
                    if self._kinds.get(x) == "input":
                        self.layers[x].starts = line.get(1)
                for step in filter(None, line):
                    cell.update(self.reach([line[step]], set(loop.steps[step - 1]).__contains__))
            after = {t for line in states for t in line.values()}
            after.update(t for t in self.nodes if t in cell and not after.isdisjoint(self.inputs(t)))
            for line in (line for line in loop.lines if not (after & cell).isdisjoint(line.values())):
                for step, t in line.items():
                    if step and self._kinds.get(t) in ("hidden", "output"):
                        layer = self.layers[t]
                        layer.loop, layer.step, layer.line = number, step, id(line)

    def _join_copies(self) -> None:
        """Weights that read the same run of words or inputs, forwards or backwards, share its boxes."""
        starts = {self.graph.original(t): x for t, x in self.layers.items() if x.starts is not None}
        for t in (t for t, x in self.layers.items() if x.starts is None and self.graph.original(t) in starts):
            self.layers[t] = starts[self.graph.original(t)]
            self.layers[t].copies.append(t)
        runs: dict[Tensor, list[Tensor]] = defaultdict(list)
        for t, (_, x) in self.products.items():
            given = [
                y for y in self.beneath(x) if self._kinds.get(y) in ("input", "word") and self.layers[y].starts is None
            ]
            runs[self.weights([t])[0]] += given
        firsts: list[list[Tensor]] = []
        for read in filter(None, runs.values()):
            for first in (order for x in firsts if len(x) == len(read) for order in (x, x[::-1])):
                if all(map(self._is_same, first, read)):
                    for x, t in zip(first, read):
                        if self.layers[t] is not self.layers[x]:
                            self.layers[t] = self.layers[x]
                            self.layers[x].copies.append(t)
                    break
            else:
                firsts.append(read)

    def _is_same(self, a: Tensor, b: Tensor) -> bool:
        """Copies of one array, or the same entries of one."""
        if not (a.op and b.op):
            return self.graph.original(a) is self.graph.original(b)
        return a.op is b.op and all(map(self._is_same, a.inputs, b.inputs)) and repr(a.params) == repr(b.params)

    def _connect(self) -> None:
        def is_between(t: Tensor) -> bool:
            return t in self.active and t not in self.layers

        for t, layer in self.layers.items():
            if layer.kind in ("word", "input"):
                layer.parameters = [t.inputs[0]] if layer.kind == "word" else []
                continue
            units = self.reach([t], is_between)
            nodes = {x for unit in units for x in (self.idioms[unit].nodes if unit in self.idioms else [unit])}
            layer.nodes = by_birth(nodes)
            read = dict.fromkeys(x for node in layer.nodes for x in node.inputs)
            layer.sources = list(dict.fromkeys(self.layers[x] for x in read if x in self.layers))
            learned = [x for x in self.reach(x for x in read if x in self.learned) if not x.op and x in self.learned]
            layer.parameters = list(dict.fromkeys([*self.weights(layer.nodes), *learned]))
        first = {layer.line: layer.tensor.born for layer in reversed(self.layers.values())}
        # Inputs are alike if one equation is the first to read them.
        for layer in sorted(self.layers.values(), key=lambda layer: -first[layer.line]):
            for x in (x for x in layer.sources if x.kind in ("word", "input")):
                x.line = x.kind, x.starts is None, self.rows.width(x.tensor), frozenset(x.parameters), layer.line
