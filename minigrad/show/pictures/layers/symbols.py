"""What a network's layers and weights are called: the user's names, and otherwise the usual x, c, h₁, ŷ, W₁, b₁."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ....core import Tensor
from ....graph import as_typed, split_subscript, subscript, superscript
from ...derivation import Chain
from ..lettering import symbol
from .network import Layer, Network

WordLists = Sequence[str] | Mapping[str | Tensor, Sequence[str]] | None


class Words:
    """The words that rows and classes stand for: a tensor's own labels, or those that `draw` was given."""

    def __init__(self, chain: Chain, lists: WordLists = None) -> None:
        if isinstance(lists, str):
            raise TypeError("words= takes a list of words, not one text; try text.split()")
        self.chain, self._any = chain, [] if lists is None or isinstance(lists, Mapping) else [list(lists)]
        self._own = {chain.graph.find(t): list(x) for t, x in lists.items()} if isinstance(lists, Mapping) else {}
        for holders, words in [(chain.nodes, x) for x in self._any] + [([t], x) for t, x in self._own.items()]:
            if not any(len(words) in t.shape for t in holders):
                raise ValueError(f"words= has a list of {len(words):,}, and no axis of its tensor is that long")

    def of(self, holders: list[Tensor], size: int, axis: int | None = None) -> Sequence[str] | None:
        lists: list[Sequence[str]] = [self._own[t] for t in holders if t in self._own]
        lists += [x for t in holders for i, x in sorted((t.labels or {}).items())[::-1] if axis in (None, i)]
        return next((list(map(str, words)) for words in lists + self._any if len(words) == size), None)


class Symbols:
    def __init__(self, network: Network, chain: Chain) -> None:
        self._network = network
        # One prediction is shown, so a mark such as ⁽³⁾ that tells predictions apart would say nothing.
        self.given = {t: re.sub("⁽.*⁾$", "", chain.name(t)) for t in chain.variables if chain.is_named(t)}
        self._taken = {form for name in self.given.values() for form in (as_typed(name), split_subscript(name)[0])}
        self._counts: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self.names: dict[Tensor, str] = {}
        self._stacks: dict[Hashable, str] = {}
        letters: dict[Hashable, str] = {}
        for t, layer in sorted(network.layers.items(), key=lambda item: item[1].starts is not None):
            after = [x for x in network.readers[t] if network.moves(x)]
            before = [t.inputs[0]] if layer.kind == "input" and network.op(t) in ("transpose", "reshape") else []
            same = (x for x in (*layer.copies, *after, *before) if x.size == t.size)
            if name := next((self.given[x] for x in same if x in self.given), None):
                self.names[t] = name
            elif layer.starts is not None:
                self.names[t] = split_subscript(self.names.get(layer.starts, "h"))[0] + "₀"
            else:
                letters[layer.line] = letters.get(layer.line) or self._letter(layer)
                self.names[t] = letters[layer.line] + subscript(layer.step) * bool(layer.step)
        for layer in network.layers.values():
            self.names |= {t: self._weight(t, layer) for t in layer.parameters if t not in self.names}

    def fresh(self, *names: str) -> str:
        """The first that is free, or else the first with primes."""
        name = next((name for name in names if as_typed(name) not in self._taken), names[0])
        while as_typed(name) in self._taken:
            name = name[0] + "ʹ" + name[1:]
        self._taken.add(as_typed(name))
        return name

    def stack(self, t: Tensor) -> str:
        """The name of a matrix that holds several vectors. It may be made anew at every step."""
        held = tuple(self._network.beneath(t))
        self._stacks[held] = self._stacks.get(held) or self.given.get(t) or self.fresh(*"HSM")
        return symbol(self._stacks[held])

    def _numbered(self, letter: str) -> str:
        numbered = (letter + subscript(n) for n in self._counts[letter])
        return self.fresh(next(name for name in numbered if as_typed(name) not in self._taken))

    def _letter(self, layer: Layer) -> str:
        network = self._network
        if layer.loop and not network.is_state(layer.tensor):  # a gate
            return self.fresh(*"pqruvabe")
        if layer.loop:
            same = {t for t, x in network.layers.items() if x.line == layer.line}
            is_read = any(same.intersection(network.beneath(x)) for _, x in network.products.values())
            return self.fresh(*"hgk" if is_read else "mn")
        if layer.kind == "hidden" and (layer.parameters or any(x.kind != "word" for x in layer.sources)):
            return self._numbered("a" if network.in_time or "h" in self.given.values() else "h")
        return self.fresh(*{"word": "ceuv", "output": "os"}.get(layer.kind, "x"))

    def _weight(self, t: Tensor, layer: Layer) -> str:
        """A path such as layers.0.weight is too long for an arrow, but a symbol in it, as in layers.0.W_Q, will do."""
        name = self.given.get(t, "")
        if name and not re.search(r"[.\[]|weight|bias", name):
            return name
        if layer.kind == "word":
            return self.fresh(*"CEU")
        use = self._network.op(self._network.graph.readers[t][0][0])
        if t in set(self._network.weights(layer.nodes)):
            letter = "W" if t.ndim > 1 else "w"
        else:
            letter = {"multiply": "γ", "index": "P"}.get(use, "b")
        if found := re.search(r"(?:(\d+)[.\]].*)?\bW_?(\w{1,2})\b", name):
            depth = superscript(int(found[1]) + 1) if found[1] else ""
            return self.fresh(f"{letter}_{found[2]}{depth}")
        is_last = self._network.skips and self._network.attention and layer.kind == "output" and use == "linear"
        return (
            self.fresh(f"{letter}_out") if is_last else self.fresh(letter) if letter == "P" else self._numbered(letter)
        )
