"""The symbol and the equation of each part that is shown, and the loss."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ....graph import split_subscript
from ...derivation import Chain
from ...formula import number, shape
from ..lettering import ABOVE, BELOW, ITALIC, UPRIGHT, symbol, width, word
from .formulas import Formula
from .network import Layer
from .parts import Part, Selection
from .symbols import Symbols

Name = tuple[str, str, int | None]  # such as h, the layer's own number in h⁽²⁾, and the step or position
_BLANK, _INDEX = "\0{}\0", "\1"  # in an equation, for a layer's symbol and for the row's number; no name holds these


def _written(name: Name, index: str | None = None) -> str:
    stem, own, n = name
    index = ("" if n is None else str(n)) if index is None else index
    return symbol(stem, index) + f"{ABOVE}({own}){UPRIGHT}" * bool(own)


def _primed(stem: str) -> str:
    return re.sub(r"^[^_]*", r"\g<0>ʹ", stem)


class Equations:
    def __init__(self, selection: Selection, chain: Chain) -> None:
        self.selection, self.network, self.chain = selection, selection.network, chain
        self._symbols = Symbols(self.network, chain)
        self.names, self.L = self._symbols.names, symbol(chain.name(chain.root))
        self._names: dict[Layer, Name] = {}
        families = [part.alike for part in selection.parts if part is part.alike[0]]
        self._rows = {x[0].layer: [part.row for part in x] for x in families if x[1:] and x[0].layer is x[1].layer}
        joined = {layer for part in selection.parts for layer, _ in part.joined}
        taken: set[str] = set()
        for family in families:  # steps and words that are not shown keep their numbers too
            layers, line = {part.layer for part in family}, family[0].layer.line
            if layers.isdisjoint(self._rows):
                layers.update(x for x in self.network.layers.values() if x.line == line and (x.loop or x in joined))
            names = self._numbered(sorted(layers, key=lambda x: x.tensor.born), family[-1])
            self._names |= names
            while taken & (used := {self.symbol(x, index) for x in family for index in [None, "t"][: len(family)]}):
                self._names |= {x: (_primed(self._names[x][0]), *self._names[x][1:]) for x in names}
            taken |= used

    def _numbered(self, layers: list[Layer], part: Part) -> dict[Layer, Name]:
        """The names of layers that one equation computes, or of one layer."""
        names = [self.names[x.tensor] for x in layers]
        if part.is_distribution:
            given = {x.layer: self._symbols.given.get(P) for x in part.alike if (P := x.probabilities) is not None}
            names = [given.get(x) or "ŷ" for x in layers]
        stems, owns = zip(*map(split_subscript, names))
        if layers[0] in self._rows:
            return {layers[0]: (stems[0], owns[0], None)}
        if len(set(names)) == len(names) or layers[0].starts is not None:
            spelled = zip(layers, names, stems, owns)
            return {x: (stem, "", int(own)) if own else (name, "", None) for x, name, stem, own in spelled}
        steps = [next((y.step for y in x.sources if y.step), 0) for x in layers]
        numbers = steps if steps == sorted(set(steps)) and all(steps) else range(1, len(layers) + 1)
        return {x: (stem, own * (len(set(owns)) == 1), n) for x, stem, own, n in zip(layers, stems, owns, numbers)}

    def _name(self, layer: Layer, row: int | None) -> Name:
        stem, own, n = self._names.get(layer) or (self.names[layer.tensor], "", None)
        if layer in self._rows and row is not None:
            n = self.network.rows.position(layer.tensor, row, self._rows[layer])
        return stem, own, n

    def symbol(self, part: Part, index: str | None = None) -> str:
        """With an `index` such as "t−1", or "", in place of its own number."""
        return _written(self._name(part.layer, part.row), "" if part.is_position and index is None else index)

    def _form(self, part: Part) -> tuple[str, list[Name], Formula]:
        """A part's equation with a numbered blank for each layer in it, the names for those blanks, and its writer."""
        names = [self._name(part.layer, part.row)]

        def blank(layer: Layer, row: int | None) -> str:
            if (name := self._name(layer, row)) not in names[1:]:
                names.append(name)
            return _BLANK.format(names.index(name, 1))

        formula = Formula(self.network, self._symbols, blank, _INDEX * (part.layer in self._rows))
        if part.joins:
            terms = [blank(*place) for place in part.joined]
            is_one_run = len({name[:2] for name in names[1:]}) == 1
            if len(terms) > (4 if is_one_run else 12):
                terms[1:-1] = ["…"]
            padded = sum(self.network.rows.width(layer.tensor) for layer, _ in part.joined) < part.value.size
            joined = {"concatenation": f"[{'; '.join(terms + ['0', '…'] * padded)}]", "sum": " + ".join(terms)}
            right = joined.get(part.joins, f"{part.joins}({', '.join(terms)})")
        else:
            right = formula.of(part.tensor, part.row)
        if formula.is_whole:
            names[0] = self._name(part.layer, None)
        return f"{_BLANK.format(0)} = {f'softmax({right})' if part.is_distribution else right}", names, formula

    def lines(self, part: Part) -> Iterator[str]:
        """The equation, then what it needs to be told. It is for any step t or word i only if it holds for each."""
        letter = "t" if self.network.in_time else "i"
        if not part.layer.sources:
            yield self._given(part, letter)
            return
        forms = [self._form(x) for x in part.alike]
        text, names, formula = forms[part.alike.index(part)]
        said, start = _filled(text, list(map(_written, names)), str(names[0][2])), ""
        for skipped in (0, 1) if len(forms) > 1 and names[0][2] is not None else ():
            same = [found for other, found, _ in forms[skipped:] if other == text]
            if len(same) == len(forms) - skipped and (symbols := _for_any(same, letter)):
                if skipped:
                    start = _start(_filled(text, _for_any(same, letter, forms[0][1][0][2]) or [], ""), forms[0])
                if start or not skipped or len(same) > 1:
                    first = f", {symbol(letter)} > {forms[0][1][0][2]}" * (skipped and not start)
                    said = _filled(text, symbols, letter) + first
                    break
        yield said
        for name, held in formula.stacks.items():
            yield f"{name} = {_filled(held, list(map(_written, names)), '')}"
        state, _, meaning = start.partition(" = ")
        yield from [start] * (meaning not in ("", "0", state))

    def _given(self, part: Part, letter: str) -> str:
        """An input's symbol, or how a word is looked up."""
        is_general = len({self._name(x.layer, x.row)[:2] for x in part.alike}) == 1 < len(part.alike)
        left = self.symbol(part, letter if is_general else None)
        if not part.word:
            return left
        picked = word(part.word).removeprefix("row ").removeprefix("column ")
        if is_general:
            texts = [x for x in self.selection.parts if x.word and x is x.alike[0] and x.alike[1:]]
            picked = symbol("w" + "ʹ" * texts.index(part.alike[0]), letter)
        table = symbol(self.names[part.layer.parameters[0]])
        return f"{left} = {table}[{':, ' * (self.network.rows.axes[part.tensor] == 0)}{picked}]"

    def note(self, part: Part) -> str:
        """What the picture alone does not tell."""
        size = part.value.size
        if part.kind == "word":
            line = "column" if self.network.rows.axes[part.tensor] == 0 else "row"
            whose = f"a {line} of" if part.word.startswith(f"{line} ") else f"the word’s {line} in"
            return f"{whose} the {shape(part.layer.parameters[0].shape)} table"
        if part.attention and not part.is_cut:
            source = max(part.attention, key=part.attention.__getitem__)
            read = [x for x in self.selection.parts if x.word and part.is_position]
            once = [text for text, count in Counter(x.word for x in read).items() if count == 1 and " " not in text]
            words = {x.row: f"‘{word(x.word)}’" if x.word in once else f"word {i}" for i, x in enumerate(read, start=1)}
            who, whom = (words.get(x.row) or _written(self._name(x.layer, x.row)) for x in (part, source))
            return f"{who} attends most to {whom}: {part.attention[source]:.0%}"
        if part.joins == "max":
            return f"framed cells are the largest; % is each one’s share of the {size:,}"
        if part.is_distribution:
            return f"{size:,} probabilities, largest first" if size > 3 else ""
        is_told_below = any(
            x.value.size == size and (x.is_position or x.tensor in set(self.network.skips.values()))
            for x in part.sources
        )
        return f"{size:,} numbers" if size > 6 and not is_told_below else ""

    def loss(self, value: float, digits: int) -> str:
        return " = ".join(filter(None, [self.L, self._loss_formula(), number(value, digits)]))

    def _loss_formula(self) -> str:
        """Nothing, unless it is the usual one or is short."""
        L, outputs = self.chain.root, self.selection.outputs
        if not self.selection.is_whole:
            return ""
        if all(part.target is not None for part in outputs):
            terms = [-np.log(part.value[part.target]) for part in outputs]
            each = f"{self.symbol(outputs[0], 't' if self.network.in_time else 'i')}[target]"
            usual = {f"mean(−ln {each})": np.mean(terms), f"sum(−ln {each})": np.sum(terms)}
            if len(outputs) == 1:
                usual = {f"−ln {self.symbol(outputs[0])}[{outputs[0].entry(outputs[0].target or 0)}]": terms[0]}
            return next((text for text, x in usual.items() if np.isclose(x, L.item(), rtol=1e-4, atol=1e-6)), "")
        formula = Formula(self.network, self._symbols, lambda *place: _written(self._name(*place))).of(L, None)
        is_clear = not any(part.is_distribution for part in outputs) and not re.search("…|const|mask", formula)
        return formula if width(formula) < 240 and is_clear else ""


def _filled(text: str, symbols: list[str], index: str) -> str:
    return re.sub(_BLANK.format(r"(\d+)"), lambda blank: symbols[int(blank[1])], text).replace(_INDEX, index)


def _for_any(steps: list[list[Name]], letter: str, at: int | None = None) -> list[str] | None:
    """Symbols such as h_t and h_{t−1} that fit the names of every step, or what they come to `at` one step."""
    symbols, ts = [], np.array([names[0][2] or 0 for names in steps])
    for names in zip(*steps):
        ns = np.array([n or 0 for *_, n in names])
        if len({name[:2] for name in names}) > 1:
            return None
        if names[0][2] is None or (len(set(ns)) == 1 < len(ns)):
            index = None
        elif len(set(ns - ts)) == 1:
            shift = int(ns[0] - ts[0])
            index = str(at + shift) if at else letter + f"{shift:+}".replace("-", "−") * bool(shift)
        elif len(set(ns + ts)) == 1:  # it reads from right to left
            index = str(ns[0] + ts[0] - at) if at else f"{ns[0] + ts[0]}−{letter}"
        else:
            return None
        symbols.append(_written(names[0], index))
    return symbols


def _start(general: str, first: tuple[str, list[Name], Formula]) -> str:
    """Such as s₀ = h₄, if with that the general equation holds at the first step too."""
    actual = _filled(first[0], list(map(_written, first[1])), "")
    for state in re.findall(rf"{ITALIC}?\w+{BELOW}0{UPRIGHT}", general):
        if found := re.fullmatch(re.escape(general).replace(re.escape(state), r"([^ ]+)"), actual):
            return f"{state} = {found[1]}" if len(set(found.groups())) == 1 else ""
    return ""
