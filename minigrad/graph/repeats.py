"""Time steps, which repeat the same equations with the same weights, and layers, which repeat them with other weights.

A *line* is one op of the program, with all the nodes that it made. The graph does not record it, so we tell it by the
weight that a node reads, or else by the way that leads to the node from the latest weight. Lines that feed each other
in a circle are the body of a loop.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from operator import attrgetter, or_
from typing import NamedTuple

from ..core import Tensor
from ..functions import ops
from .roles import Roles
from .wiring import MATRIX_PRODUCTS, PRODUCTS, Wiring, by_birth, key_parts, op_name

Line = dict[int, Tensor]  # the node of each step, from 1
_LONGEST_LAYER = 40  # pieces


@dataclass(eq=False)
class Repeat:
    lines: list[Line] = field(default_factory=list)  # in the order computed
    states: list[Line] = field(default_factory=list)  # those that the next step reads, with their start at 0
    steps: list[list[Tensor]] = field(default_factory=list)  # the nodes of each step, oldest first

    def finish(self) -> None:
        self.lines.sort(key=lambda line: line[max(line)].born)
        count = max(max(line) for line in self.lines)
        self.steps = [by_birth(line[t] for line in self.lines if t in line) for t in range(1, count + 1)]


class Place(NamedTuple):
    repeat: Repeat
    number: int  # from 1. The state before the first step has 0


def _settings(node: Tensor) -> str:
    """Without the numbers in an index, which change from step to step, or sizes, which change from layer to layer."""
    if not node.params:
        return ""
    slices = [part for part in key_parts(node) if isinstance(part, slice)]
    return repr([slices, {name: value for name, value in node.params.items() if name not in ("key", "shape")}])


class Steps:
    """`line` numbers the lines, `loops` are the loops, and `places` says where in them a node stands."""

    def __init__(self, graph: Wiring, roles: Roles) -> None:
        self.graph, self.roles = graph, roles
        self.line: dict[Tensor, int] = {}
        self.places: dict[Tensor, Place] = {}
        self._numbers: dict[Hashable, int] = {}
        self._shared: dict[Tensor, int] = {}  # the weights, and what is made of one alone, such as W.T
        self._number_the_lines()
        self.loops = [loop for run in self._runs() if (loop := self._as_loop(run))]
        for loop in self.loops:
            self._add_what_feeds(loop, loop.lines.copy())
        self._add_what_follows()
        for loop in self.loops:
            loop.finish()

    def _number(self, *description: Hashable) -> int:
        return self._numbers.setdefault(description, len(self._numbers))

    def _weights_read(self, node: Tensor) -> tuple[int | None, ...]:
        return tuple(map(self._shared.get, node.inputs))

    def _reads_a_weight(self, node: Tensor) -> bool:
        shared = (x in self._shared for x in node.inputs)
        return op_name(node) in PRODUCTS and (any(shared) or bool(self._may_be_weights(node)))

    def _may_be_weights(self, node: Tensor) -> set[Tensor]:
        factors = node.inputs if op_name(node) in MATRIX_PRODUCTS else ()
        return {x for x in factors if x in self.graph.only_leaf and self.roles.is_open(self.graph.only_leaf[x])}

    def _recurrent_factors(self) -> set[Tensor]:
        """The values that multiply what they have multiplied before. They act as weights, trained or not."""
        bits: dict[Hashable, int] = {}
        behind: dict[Tensor, int] = {}  # a bit for each value that was a factor on the way to this node
        found = set()
        for node in self.graph.nodes:
            behind[node] = reduce(or_, map(behind.__getitem__, node.inputs), 0)
            if op_name(node) not in PRODUCTS:
                continue
            factors = self.graph.operands(node)[:2]
            leaves = [self.graph.only_leaf.get(x) for x in factors]  # W.T is W, but a mask's row M[t] is not M
            fixed = {leaf for x, leaf in zip(factors, leaves) if leaf is not None and leaf.size == x.size}
            fixed |= {x for x, leaf in zip(factors, leaves) if leaf is None and not behind[x]}
            for x in fixed if len(factors) > 1 or not node.ndim else ():
                bit = bits.setdefault((x, node.op), 1 << len(bits))
                if behind[node] & bit and (node.op is not ops.multiply or self.roles.sure(x) != "input"):
                    found.add(x)
                behind[node] |= bit
        return found

    def _number_the_lines(self) -> None:
        graph, recurrent = self.graph, self._recurrent_factors()
        products = [node for x in recurrent for node, _ in graph.readers[x] if op_name(node) in PRODUCTS]
        first_states = {x for node in products for x in node.inputs[:2]}  # h₀ in W @ h₀, even if it is learned
        latest_weight: dict[Tensor, int] = {}  # when a weight was last read on the way to each node
        twins = Counter[Hashable]()
        for node in graph.nodes:
            leaf, weights = graph.only_leaf.get(node, node), self._weights_read(node)
            computed = [x for x in graph.operands(node) if x.op]
            is_weight = leaf in recurrent or (self.roles.sure(leaf) == "weight" and leaf not in first_states)
            is_used = node in self.roles.lookups or node.op is ops.multiply or not self._shared.keys() >= set(computed)
            if is_weight and (node is leaf or not is_used):
                self.line[node] = self._shared[node] = self._number(leaf, node.op, repr(node.params), weights)
            elif any(weight is not None for weight in weights):
                self.line[node], latest_weight[node] = self._number(node.op, _settings(node), weights), node.born
            elif computed:
                lead = max(computed, key=lambda x: (latest_weight.get(x, 0), x.born))
                way = node.op, _settings(node), [x is lead for x in node.inputs].index(True)
                twins[lead, way] += 1  # z · h and z · c differ only in which came first
                unknown = frozenset(graph.only_leaf[x] for x in self._may_be_weights(node))
                self.line[node] = self._number(self.line[lead], way, twins[lead, way], unknown)
                latest_weight[node] = latest_weight.get(lead, 0)
            else:
                # A leaf of unknown role may be a weight, so another such leaf makes another line.
                leaves = [x for x in node.inputs or [node] if not node.op or self.roles.is_open(x)]
                self.line[node] = self._number(node.op, _settings(node), *map(id, leaves))

    def _runs(self) -> Iterator[list[Tensor]]:
        """The nodes of each circle of lines. One circle may have several runs, such as one for each sentence."""
        feeds: dict[int, set[int]] = defaultdict(set)
        for node in self.graph.nodes:
            feeds[self.line[node]].update(self.line[x] for x in node.inputs if x.op)
        circle = _circles(feeds)
        on_a_circle = {line for line, sources in feeds.items() if circle[line] in map(circle.get, sources)}
        seen = set()
        for first in (node for node in self.graph.nodes if node.op and self.line[node] in on_a_circle):
            run = [] if first in seen else [first]
            seen.add(first)
            for node in run:  # the list grows as we go
                for x in (*node.inputs, *(reader for reader, _ in self.graph.readers[node])):
                    if circle[self.line[x]] == circle[self.line[first]] and x not in seen:
                        seen.add(x)
                        run.append(x)
            is_total = all(node.op is first.op and not self._reads_a_weight(node) for node in run)
            if len(run) > 1 and not is_total:  # a running total is no loop of its own
                yield by_birth(run)

    def _as_loop(self, run: list[Tensor]) -> Repeat | None:
        """A step ends as the whole run ends or, if the last step is unfinished, begins as the run begins."""
        ends = accumulate((self.line[node] == self.line[run[-1]] for node in run), initial=1)
        beginnings = accumulate(int(self.line[node] == self.line[run[0]]) for node in run)
        return self._in_steps(dict(zip(run, ends))) or self._in_steps(dict(zip(run, beginnings)))

    def _in_steps(self, step: dict[Tensor, int]) -> Repeat | None:
        """The loop in which each node has this step, if all steps are then wired alike."""
        lines: dict[int, Line] = defaultdict(dict)
        if any(lines[self.line[node]].setdefault(t, node) is not node for node, t in step.items()):
            return None
        if any(len(line) == 1 and self._reads_a_weight(*line.values()) for line in lines.values()):
            return None  # layers, which share only some of their matrices
        last, states = max(step.values()), set()
        has_whole_first_step = all(1 in line for line in lines.values())
        for line in lines.values():
            wirings = {
                tuple((self.line[x], t - step[x]) if x in step else None for x in line[t].inputs) if t in line else ()
                for t in range(2, last + 1)
                if t in line or t < last or not has_whole_first_step
            }
            if len(wirings) != 1 or () in wirings:
                return None
            states |= {source[0] for source in wirings.pop() if source and source[1]}
        loop = Repeat(list(lines.values()), [lines[number] for number in sorted(states)])
        self.places |= {node: Place(loop, t) for node, t in step.items()}
        return loop

    def _add_what_feeds(self, loop: Repeat, waiting: list[Line]) -> None:
        """Inputs that stand at the same place in each step are one line too, as x_t and U @ x_t are."""
        lines = {node: line for line in loop.lines for node in line.values()}
        starts = {}
        while waiting:
            reader = waiting.pop()
            last = max(reader)
            for position, model in enumerate(reader[last].inputs):
                inputs = {t: node.inputs[position] for t, node in reader.items() if position < len(node.inputs)}
                free = {t: x for t, x in inputs.items() if x not in self.places and x not in self.graph.numbers}
                if model in lines and self.places[model].number < last:
                    if 1 in free and any(lines[model] is state for state in loop.states):
                        self._place(loop, {0: free[1]}, model)
                        starts[id(lines[model])] = free[1]
                    continue
                alike = {t: x for t, x in free.items() if self._belongs(x, model, Place(loop, t))}
                if model in lines and alike:  # the first step reads h₀, so its line had looked like another
                    lines[model] |= alike
                elif model in self.places or len({self.graph.original(x) for x in alike.values()}) < 2:
                    continue
                elif model.op:
                    loop.lines.append(alike)
                    lines |= dict.fromkeys(alike.values(), alike)
                self._place(loop, alike, model)
                waiting += [lines[model]] if model.op else []
        loop.states = [{0: starts[id(state)]} | state if id(state) in starts else state for state in loop.states]

    def _belongs(self, x: Tensor, model: Tensor, place: Place) -> bool:
        is_alike = x.op is model.op and self._weights_read(x) == self._weights_read(model)
        is_weight = x.op is None and x in self._shared
        return is_alike and not is_weight and all(self.places.get(r) == place for r, _ in self.graph.readers[x])

    def _place(self, loop: Repeat, line: Line, model: Tensor) -> None:
        for t, x in line.items():
            self.places[x], self.line[x] = Place(loop, t), self.line[model]

    def _add_what_follows(self) -> None:
        """A line that runs once after each step, as the step's prediction and loss do."""
        places = {node: place for node, place in self.places.items() if node.op and place.number}
        found: dict[tuple[Repeat, int], list[Tensor]] = defaultdict(list)
        counts = Counter(self.line.values())
        for node in (node for node in self.graph.nodes if counts[self.line[node]] > 1):
            before = [places[x] for x in node.inputs if x in places]
            if node not in self.places and len({loop for loop, _ in before}) == 1:
                places[node] = max(before, key=attrgetter("number"))
                found[places[node].repeat, self.line[node]].append(node)
        added = defaultdict(list)
        for (loop, _), nodes in found.items():
            if len(line := {places[node].number: node for node in nodes}) == len(nodes) > 1:
                self._place(loop, line, nodes[0])
                loop.lines.append(line)
                added[loop].append(line)
        for loop, lines in added.items():
            self._add_what_feeds(loop, lines)


def _circles(feeds: Mapping[int, set[int]]) -> dict[int, int]:
    """For each line, one line of its circle (its strongly connected component, by Kosaraju's method)."""
    finished, seen = [], set[int]()
    waiting = [(line, False) for line in feeds]
    while waiting:
        line, is_done = waiting.pop()
        if is_done:
            finished.append(line)
        elif line not in seen:
            seen.add(line)
            waiting += [(line, True), *((source, False) for source in feeds[line])]
    fed = defaultdict(list)
    for line, sources in feeds.items():
        for source in sources:
            fed[source].append(line)
    circle: dict[int, int] = {}
    for first in reversed(finished):
        members = [first]
        while members:
            if (line := members.pop()) not in circle:
                circle[line] = first
                members += fed[line]
    return circle


def find_layers(graph: Wiring, roles: Roles) -> list[Repeat]:
    """We cut the graph wherever one node carries all that the input has become, and look for repeats in the pieces."""
    pieces = _pieces(graph, roles)
    forms: dict[Hashable, int] = {}
    spelled = [forms.setdefault(_form(piece), len(forms)) for piece in pieces]
    flowing = {node for piece in pieces for node in piece}
    weights = [{w for node in piece for w in _weights_read(node, flowing, graph, roles)} for piece in pieces]
    found, start = [], 0
    while start < len(pieces):
        begins = weights[start] and any(op_name(x) in PRODUCTS for x in pieces[start])
        length, count = _longest_repeat(spelled, weights, start) if begins else (1, 1)
        if count > 1:
            starts = range(start, start + count * length, length)
            layers = [[x for piece in pieces[i : i + length] for x in piece] for i in starts]
            lines = [dict(enumerate(nodes, 1)) for nodes in zip(*layers)]
            before = [x for x in layers[0][0].inputs if x in roles.active]
            found.append(Repeat(lines, [dict(enumerate(before[:1])) | lines[-1]]))
            found[-1].finish()
        start += length * count
    return found


def _pieces(graph: Wiring, roles: Roles) -> list[list[Tensor]]:
    last_read = {graph.original(x): node.born for node in graph.nodes for x in node.inputs}
    pieces: list[list[Tensor]] = [[]]
    needed_until = 0  # the birth of the last node that reads any so far
    flowing = set[Tensor]()  # all but the weights, and what is made of one alone
    for node in (x for x in graph.nodes if x.op and x not in graph.numbers):
        is_neuron = node.op is ops.multiply and not node.ndim and node in roles.before_activation  # w · 1.5
        is_data = node in roles.lookups or roles.sure(graph.only_leaf.get(node)) == "input"
        if node not in graph.only_leaf or is_neuron or is_data or not flowing.isdisjoint(node.inputs):
            flowing.add(node)
            pieces[-1].append(node)
            inputs = [graph.original(x) for x in graph.operands(node) if not x.op and roles.sure(x) != "weight"]
            if flowing.isdisjoint(node.inputs):  # an input may skip a layer, where a mask joins each anew
                needed_until = max([needed_until, *(last_read[x] for x in inputs)])
            pieces += [[]] if needed_until <= node.born else []
            needed_until = max(needed_until, last_read.get(node, 0))
    return pieces[:-1]


def _weights_read(node: Tensor, flowing: set[Tensor], graph: Wiring, roles: Roles) -> Iterator[Tensor]:
    """With the factors that may be weights, as both of a first layer's may."""
    for leaf in (graph.only_leaf[x] for x in node.inputs if x in graph.only_leaf and x not in flowing):
        may_be = roles.is_open(leaf) and op_name(node) in PRODUCTS
        yield from [leaf] if may_be or roles.sure(leaf) == "weight" else []


def _form(piece: list[Tensor]) -> Hashable:
    places = {node: i for i, node in enumerate(piece)}
    return tuple((node.op, _settings(node), tuple(map(places.get, node.inputs))) for node in piece)


def _longest_repeat(forms: list[int], weights: list[set[Tensor]], start: int) -> tuple[int, int]:
    """How many pieces make a layer, and how many such layers follow each other from `start`, each with new weights."""
    best = 1, 1
    for length in range(1, min(_LONGEST_LAYER, (len(forms) - start) // 2) + 1):
        count, used = 0, set[Tensor]()
        for i in range(start, len(forms), length):
            if forms[i : i + length] != forms[start : start + length]:
                break
            if not used.isdisjoint(own := set().union(*weights[i : i + length])) or not own:
                break
            count, used = count + 1, used | own
        if count > 1 and count * length > best[0] * best[1]:
            best = length, count
    return best
