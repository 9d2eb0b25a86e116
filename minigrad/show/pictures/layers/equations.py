"""The symbols of a network's layers and weights, and its equations in them."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from ....core import Constant, Tensor
from ...formula.notation import Text
from ...formula.spelling import SUBSCRIPTS, number, shape, split_subscript
from ...formula.symbols import Symbol, constant, of_op
from ..folding import enclosing
from ..lettering import raised, symbol, width, word
from .network import Layer, Network, op_name, reach
from .parts import Part, Selection

_LONGEST = 40  # nodes in one equation


class Symbols:
    """The user's names where there are any, and otherwise the usual letters: x, c, h₁, ŷ, W₁, b₁."""

    def __init__(self, network: Network) -> None:
        self.network, chain = network, network.chain
        self.given = {t: re.sub("⁽.*⁾$", "", chain.name(t)) for t in chain.stops if chain.is_named(t)}
        self._taken = {split_subscript(name)[0] for name in self.given.values()} | set(self.given.values())
        self.names: dict[Tensor, str] = {}
        self._roles: dict[Hashable, str] = {}
        self._counts: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        for t, layer in network.layers.items():
            copies = (x for x in network.readers[t] if network.moves(x) and len(x.inputs) == 1 and x.size == t.size)
            name = next((self.given[x] for x in (t, *copies) if x in self.given), None)
            self.names[t] = name or self._letter(layer) + str(layer.step or "").translate(SUBSCRIPTS)
        self._name_weights()

    def general(self, t: Tensor, index: str) -> str:
        """Its symbol with an index such as "t−1" in place of its own number."""
        return symbol(split_subscript(self.names[t])[0], index)

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name = name[0] + "′" + name[1:]
        self._taken.add(name)
        return name

    def _letter(self, layer: Layer) -> str:
        key = layer.tensor if layer.kind == "input" and not layer.tensor.ndim else layer.role
        if key not in self._roles:
            readers = (x for x in self.network.layers.values() if layer in x.sources)
            if layer.kind == "input":
                starts = any(x.loop and not any(y.loop for y in x.sources) and self.starts(layer, x) for x in readers)
                name = "h₀" if starts else "x" if key is layer.role else self._numbered("x")
            elif layer.loop:
                gate = next(letter for letter in "pqrsuvab" + "g" * 99 if letter not in self._taken or letter == "g")
                is_state = not layer.parameters or len(layer.loop) == 1
                name = ("m" if self._is_memory(layer) else "h") if is_state else gate
            elif layer.kind == "hidden":
                joins_words = not layer.parameters and all(x.kind == "word" for x in layer.sources)
                name = "x" if joins_words else self._numbered("h")
            else:
                name = "c" if layer.kind == "word" else "ŷ"
            self._roles[key] = name if name == "h₀" else self._fresh(name)
        return self._roles[key]

    def _numbered(self, letter: str) -> str:
        numbered = (letter + str(n).translate(SUBSCRIPTS) for n in self._counts[letter])
        return next(name for name in numbered if not {name, unicodedata.normalize("NFKC", name)} & self._taken)

    def _is_memory(self, layer: Layer) -> bool:
        """A state that no weight reads."""
        same = {t for t, x in self.network.layers.items() if x.role == layer.role}
        return all(same.isdisjoint(self.network.beneath(x)) for _, x in self.network.products.values())

    def starts(self, given: Layer, layer: Layer) -> bool:
        """Whether an input is h₀: a later step reads the state before it with the weight that reads this."""
        network = self.network
        weights = network.weights(t for t in network.readers[given.tensor] if t in set(layer.nodes))
        states = (x for t, (_, x) in network.products.items() if not set(network.weights([t])).isdisjoint(weights))
        return any(t in network.layers and network.layers[t].loop for x in states for t in network.beneath(x))

    def _name_weights(self) -> None:
        """A path such as layers.0.weight is too long for an arrow."""
        network = self.network
        for layer in network.layers.values():
            factors = set(network.weights(layer.nodes))
            for t in (t for t in layer.parameters if t not in self.names):
                name = self.given.get(t, "")
                if name and not re.search(r"[.\[]|weight|bias", name):
                    self.names[t] = name
                elif layer.kind == "word" or (any(op_name(x) == "index" for x in network.readers[t]) and t.ndim > 1):
                    self.names[t] = self._fresh("C" if layer.kind == "word" else "W" if t in factors else "P")
                else:
                    is_gain = op_name(network.readers[t][0]) == "multiply"
                    letter = ("W" if t.ndim > 1 else "w") if t in factors else "γ" if is_gain else "b"
                    self.names[t] = self._fresh(self._numbered(letter))


class Equations(Symbols):
    """Names the parts of a selection, and writes the equation of each."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection.network)
        self.selection = selection
        self.alike: dict[Hashable, list[Part]] = defaultdict(list)
        for part in selection.parts:
            self.alike[part.layer.role].append(part)
        self._in_time = any(part.layer.loop for part in selection.parts)

    def symbol(self, part: Part, index: str = "") -> str:
        """With an `index` such as "t−1" in place of its own number."""
        name = self.names[part.tensor]
        if part.is_distribution:
            named = (t for t in self.selection.after(part.tensor) if op_name(t) == "softmax" and t in self.given)
            name = next(map(self.given.get, named), None) or "ŷ"
        alike = self.alike[part.layer.role]
        if index:
            return symbol(split_subscript(name)[0], index)
        repeated = len(alike) > 1 and not split_subscript(name)[1] and not self.is_position(part)
        return symbol(name, str(self._step(part) or alike.index(part) + 1) if repeated else "")

    def is_position(self, part: Part) -> bool:
        """One row of a matrix that a whole row of the picture shows, under one symbol."""
        return part.kind == "hidden" and sum(x.layer is part.layer for x in self.alike[part.layer.role]) > 1

    def _step(self, part: Part) -> int:
        near = [part, *part.sources] if part.sources else [x for x in self.selection.parts if part in x.sources]
        return next((x.layer.step for x in near if x.layer.step), 0)

    def equation(self, part: Part, general: bool) -> str:
        """If `general`, for any step t or word i."""
        letter = ("t" if self._in_time else "i") if general and not self.is_position(part) else ""
        left = self.symbol(part, letter)
        if part.kind == "word":
            table = symbol(self.names[part.layer.parameters[0]])
            return f"{left} = {table}[{symbol('w', letter) if letter else word(part.word)}]"
        if part.kind == "input" or not part.sources:
            return left
        right = self._joined(part) if part.joins else self._written(part, letter)
        return f"{left} = softmax({right})" if part.is_distribution else f"{left} = {right}"

    def _joined(self, part: Part) -> str:
        terms = [self.symbol(x) for x in part.sources]
        cut = bool(self.selection.notices) and len(terms) == 8
        terms = [*terms[:2], "…"] if cut else terms if len(terms) < 5 else [terms[0], "…", terms[-1]]
        if part.joins == "sum":
            return " + ".join(terms)
        if part.joins != "concatenation":
            return f"{part.joins}({', '.join(terms)})"
        padded = not cut and sum(x.value.size for x in part.sources) < part.value.size
        return f"[{'; '.join(terms + ['0', '…'] * padded)}]"

    def _written(self, part: Part, letter: str) -> str:
        layer, network = part.layer, self.network
        if len(layer.nodes) > _LONGEST and not network.attention:
            return f"{op_name(layer.tensor)}(…)" if op_name(layer.tensor) != "add" else "a weighted sum"
        names = self._names_in(layer.nodes)
        for t in (*(x.tensor for x in layer.sources), *(x for x in layer.nodes[:-1] if network.moves(x))):
            beneath = set(network.beneath(t))
            read = [x for x in part.sources if x.tensor in beneath]
            if len(read) == 1 and not any(
                op_name(x) == "multiply" for x in reach([t], set(layer.nodes)) if x not in beneath
            ):
                earlier = read[0].layer.loop == layer.loop and read[0].layer.step < layer.step
                varies = (letter and len(self.alike[read[0].layer.role]) > 1) or (letter and read[0].layer.loop)
                names[t] = self.symbol(read[0], letter + "−1" * earlier if varies else "")
        return self._printed(layer.tensor, self._with_modules(layer, names))

    def _names_in(self, nodes: list[Tensor]) -> dict[Tensor, str]:
        """Names for everything that these nodes read, except plain numbers."""
        inside, names = set(nodes), {}
        outside = [x for t in nodes for x in t.inputs if x not in inside]
        for t in reach(x for x in outside if x not in self.network.active) + outside:
            if name := self.names.get(t) or self.given.get(t):
                names[t] = symbol(name)
            elif t.size > 1 and not t.op:
                names[t] = "mask" if isinstance(t, Constant) and len(np.unique(t.data)) <= 2 else "…"
        return names

    def _with_modules(self, layer: Layer, names: dict[Tensor, str]) -> dict[Tensor, str]:
        """Write a module of many ops, such as attention, as a call."""
        inside, around = defaultdict(list), set(enclosing(layer.tensor.group))
        for t in layer.nodes:
            if modules := [group for group in enclosing(t.group) if group.module is not None and group not in around]:
                inside[modules[-1]].append(t)
        for group, nodes in inside.items():
            if len(nodes) > 2:
                read = dict.fromkeys(
                    x for t in nodes for x in t.inputs if x in self.network.active and x not in set(nodes)
                )
                arguments = (names.get(x) or self._printed(x, names) for x in read)
                names[nodes[-1]] = f"{word(group.label, 24)}({', '.join(arguments)})"
        return names

    def _printed(self, t: Tensor, names: dict[Tensor, str]) -> str:
        return raised(Text(3).formula(expanded(t, names))).replace(" · ", "·")

    def note(self, part: Part) -> str:
        """Sizes, and what a symbol that we made up stands for."""
        size = part.value.size
        if part.kind == "word":
            table = part.layer.parameters[0]
            return f"the word’s row of a {shape(table.shape)} table"
        if part.joins == "max":
            return f"{size:,} numbers; each word won the percentage that stands over it"
        if part.is_distribution:
            return f"the likeliest of {size:,}" if size > 5 else ""
        return f"{size:,} numbers" if size > 6 else ""

    def loss(self, value: float, digits: int) -> str:
        """Its formula, if that is short or is the usual one, and its value."""
        chain, outputs = self.network.chain, self.selection.outputs
        left, right = symbol(chain.name(chain.root)), number(value, digits)
        if all(part.target is not None for part in outputs):
            with np.errstate(all="ignore"):
                usual = np.mean([-np.log(part.value[part.target]) for part in outputs])
            if not self.selection.is_whole or not np.isclose(usual, chain.root.item(), rtol=1e-3, atol=1e-6):
                return f"{left} = {right}"
            if len(outputs) > 1:
                return f"{left} = mean(−ln {self.symbol(outputs[0], 't')}[target]) = {right}"
            return f"{left} = −ln {self.symbol(outputs[0])}[{entry(outputs[0], outputs[0].target or 0)}] = {right}"
        nodes = reach([chain.root], self.network.active - set(self.network.layers))
        if len(nodes) > 6 or chain.root in self.network.layers:
            return f"{left} = {right}"
        formula = self._printed(chain.root, self._names_in(nodes))
        return f"{left} = {formula} = {right}" if width(formula) < 240 and "…" not in formula else f"{left} = {right}"


def entry(part: Part, index: int) -> str:
    """The word of one entry, or else its number."""
    return word(part.labels[index]) if part.labels else str(index)


def expanded(t: Tensor, names: dict[Tensor, str]) -> Symbol:
    if not t.op:
        return constant(t.data)
    inputs = [Symbol("name", [names[x]], x.data) if x in names else expanded(x, names) for x in t.inputs]
    if t.op.name == "linear":
        product = Symbol(np.matmul, inputs[1::-1], t.data)
        return Symbol(np.add, [product, inputs[2]], t.data) if inputs[2:] else product
    if t.op.name == "add" and inputs[1].head is np.add:
        return Symbol(np.add, [Symbol(np.add, [inputs[0], inputs[1].args[0]], t.data), inputs[1].args[1]], t.data)
    return of_op(t.op, inputs, t.params, t.data)
