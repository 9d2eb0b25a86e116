"""The symbol and the equation of each part that is shown, and the loss."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ....core import Constant, Tensor
from ....graph import split_subscript
from ...formula import Binding, Symbol, Text, number, shape
from ...formula.symbols import constant, of_op
from ..folding import enclosing
from ..lettering import ABOVE, UPRIGHT, raised, symbol, width, word
from .network import Layer, op_name, reach
from .parts import Part, Selection
from .symbols import Symbols

_LONGEST = 100  # nodes in an equation that is written out


class _Printer(Text):
    def named(self, name: str) -> tuple[str, Binding]:
        return name, Binding.ATOM  # the minus in a subscript needs no brackets

    def special(self, name: str, x: Symbol) -> tuple[str, Binding] | None:
        if name == "matmul" and x.args[1].head is np.transpose:  # the picture shows one row of x·Wᵀ, which is W·x
            x = Symbol(np.matmul, (x.args[1].args[0], x.args[0]), x.value)
        return super().special(name, x)


def _expanded(node: Tensor, names: Mapping[Tensor, str]) -> Symbol:
    """The node's formula, written out down to the tensors in `names`."""
    if node.op is None:
        return Symbol("name", [names[node]], node.data) if node in names else constant(node.data)
    inputs = [Symbol("name", [names[x]], x.data) if x in names else _expanded(x, names) for x in node.inputs]
    return of_op(node.op, inputs, node.params, node.data)


class Equations:
    def __init__(self, selection: Selection) -> None:
        self.selection, self.network = selection, selection.network
        symbols = Symbols(self.network)
        self.names, self._given = symbols.names, symbols.given
        self.L = symbol(self.network.chain.name(self.network.chain.root))

    def symbol(self, part: Part, index: str | None = None) -> str:
        """With an `index` such as "t−1", or "", in place of its own number."""
        name, alike = self.names[part.tensor], part.alike
        if part.is_distribution:
            softmaxes = (t for t in self.network.after(part.tensor) if op_name(t) == "softmax")
            name = next((self._given[t] for t in softmaxes if t in self._given), "ŷ")
        stem, own = split_subscript(name)
        if index is not None:
            return symbol(stem, index)
        if part.is_position and own:  # a subscript would read as a position
            return symbol(stem) + f"{ABOVE}({own}){UPRIGHT}"
        if part.attention and not part.is_position and not own:  # one row of a matrix, the only one that is read
            return symbol(name, str(part.row % part.tensor.shape[-2] + 1))
        if len(alike) == 1 or own or part.is_position:
            return symbol(name)
        if part.word and part.tensor.ndim > 1 and all(x.tensor is part.tensor for x in alike):
            return symbol(name, str(part.row % part.tensor.shape[-2] + 1))
        near = [part, *part.sources] if part.sources else part.readers
        return symbol(name, str(next((x.layer.step for x in near if x.layer.step), alike.index(part) + 1)))

    def equation(self, part: Part, general: bool) -> str:
        """If `general`, for any step t or word i."""
        index = ("t" if self.network.in_time else "i") if general and not part.is_position else None
        left = self.symbol(part, "" if part.attention and not part.is_position else index)
        if part.kind == "word":
            table = symbol(self.names[part.layer.parameters[0]])
            return f"{left} = {table}[{symbol('w', index) if index else word(part.word)}]"
        if not part.sources:
            return left
        right = self._joined(part) if part.joins else self._written(part, index)
        return f"{left} = softmax({right})" if part.is_distribution else f"{left} = {right}"

    def _joined(self, part: Part) -> str:
        terms = [self.symbol(x) for x in part.sources]
        padded = sum(x.value.size for x in part.sources) < part.value.size
        if part.is_cut:
            terms = [self.symbol(part.sources[0], index) for index in "12"] + ["…"]
        elif len(terms) > 4:
            terms[1:-1] = ["…"]
        if part.joins == "concatenation":
            return f"[{'; '.join(terms + ['0', '…'] * (padded and not part.is_cut))}]"
        return " + ".join(terms) if part.joins == "sum" else f"{part.joins}({', '.join(terms)})"

    def _written(self, part: Part, index: str | None) -> str:
        layer, network = part.layer, self.network
        if len(layer.nodes) > _LONGEST:
            return "…"
        names = self._names_in(layer.nodes)
        # A row that is picked out of a matrix, or out of a stack of states, goes by that row's own symbol.
        picked = [t for t in layer.nodes[:-1] if network.moves(t) and op_name(t) != "multiply"]
        names |= {x.tensor: self.symbol(x) for x in part.sources if x.is_position}
        for t in [] if part.is_position else [*(copy for x in layer.sources for copy in x.copies), *picked]:
            beneath = set(network.beneath(t))
            if len(read := [x for x in part.sources if beneath.intersection(x.layer.copies)]) == 1:
                source = read[0].layer
                before = source.starts or (source.loop == layer.loop and source.step < layer.step)
                varies = index and not read[0].is_position and (source.loop or len(read[0].alike) > 1)
                names[t] = self.symbol(read[0], f"{index}{'−1' * before}" if varies else None)
        return self._printed(layer.tensor, self._with_modules(layer, names))

    def _names_in(self, nodes: list[Tensor]) -> dict[Tensor, str]:
        """Names for everything that these nodes read, except plain numbers."""
        inside, names = set(nodes), {}
        outside = [x for t in nodes for x in t.inputs if x not in inside]
        for t in reach(x for x in outside if x not in self.network.active) + outside:
            if name := self.names.get(t) or self._given.get(t):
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
                outside = self.network.active.difference(nodes)
                read = dict.fromkeys(x for t in nodes for x in t.inputs if x in outside)
                arguments = (names.get(x) or self._printed(x, names) for x in read)
                names[nodes[-1]] = f"{word(group.label, 200)}({', '.join(arguments)})"
        return names

    def _printed(self, t: Tensor, names: dict[Tensor, str]) -> str:
        return raised(_Printer(3).formula(_expanded(t, names))).replace(" · ", "·")

    def note(self, part: Part) -> str:
        """What the picture alone does not tell."""
        size = part.value.size
        if part.kind == "word":
            return f"the word’s row in the {shape(part.layer.parameters[0].shape)} table"
        if part.attention and not part.is_cut:
            source = max(part.attention, key=part.attention.__getitem__)
            words = {x.row: word(x.word) for x in self.selection.parts if x.word}
            if part.row in words and source.row in words:
                return f"‘{words[part.row]}’ attends most to ‘{words[source.row]}’: {part.attention[source]:.0%}"
        if part.joins == "max":
            return f"framed cells won; % is how many of the {size:,} each word won"
        if part.is_distribution:
            return f"{size:,} probabilities, largest first" if size > 3 else ""
        is_told_below = part.is_position and any(x.is_position for x in part.sources)
        return f"{size:,} numbers" if size > 6 and not is_told_below else ""

    def loss(self, value: float, digits: int) -> str:
        return " = ".join(filter(None, [self.L, self._loss_formula(), number(value, digits)]))

    def _loss_formula(self) -> str:
        """Nothing, unless it is the usual one or is short."""
        L, outputs = self.network.chain.root, self.selection.outputs
        if all(part.target is not None for part in outputs):
            usual = np.mean([-np.log(part.value[part.target]) for part in outputs])
            if not self.selection.is_whole or not np.isclose(usual, L.item(), rtol=1e-3, atol=1e-6):
                return ""
            if len(outputs) > 1:
                return f"mean(−ln {self.symbol(outputs[0], 't')}[target])"
            return f"−ln {self.symbol(outputs[0])}[{outputs[0].entry(outputs[0].target or 0)}]"
        nodes = reach([L], self.network.active - set(self.network.layers))
        formula = self._printed(L, self._names_in(nodes)) if len(nodes) <= 6 else ""
        return formula if width(formula) < 240 and "…" not in formula else ""
