"""What a network's layers and weights are called: the user's names, and otherwise the usual x, c, h₁, ŷ, W₁, b₁."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator

from ....core import Tensor
from ....graph import split_subscript
from ...formula.spelling import SUBSCRIPTS, SUPERSCRIPTS
from .network import Layer, Network, op_name


class Symbols:
    def __init__(self, network: Network) -> None:
        self._network, chain = network, network.chain
        # One prediction is shown, so a mark such as ⁽³⁾ that tells predictions apart would say nothing.
        self.given = {t: re.sub("⁽.*⁾$", "", chain.name(t)) for t in chain.stops if chain.is_named(t)}
        self._taken = {form for name in self.given.values() for form in (_plain(name), split_subscript(name)[0])}
        self._counts: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self.names: dict[Tensor, str] = {}
        letters: dict[Hashable, str] = {}
        for t, layer in network.layers.items():
            moved = (x for x in network.readers[t] if network.moves(x) and x.size == t.size)
            if name := next((self.given[x] for x in (*layer.copies, *moved) if x in self.given), None):
                self.names[t] = name
            else:
                role = "start" if layer.starts else layer.role
                letters[role] = letters.get(role) or self._letter(layer)
                self.names[t] = letters[role] + str(layer.step or "").translate(SUBSCRIPTS)
        for layer in network.layers.values():
            self.names |= {t: self._weight(t, layer) for t in layer.parameters if t not in self.names}

    def _fresh(self, *names: str) -> str:
        """The first that is free, or else the first with primes."""
        name = next((name for name in names if _plain(name) not in self._taken), names[0])
        while _plain(name) in self._taken:
            name = name[0] + "ʹ" + name[1:]
        self._taken.add(_plain(name))
        return name

    def _numbered(self, letter: str) -> str:
        numbered = (letter + str(n).translate(SUBSCRIPTS) for n in self._counts[letter])
        return self._fresh(next(name for name in numbered if _plain(name) not in self._taken))

    def _letter(self, layer: Layer) -> str:
        if layer.starts:
            return "h₀"
        if layer.loop and layer.parameters and len(layer.loop) > 1:  # a gate
            return self._fresh(*"pqruvabe")
        if layer.loop:
            same = {t for t, x in self._network.layers.items() if x.role == layer.role}
            is_read = any(same.intersection(self._network.beneath(x)) for _, x in self._network.products.values())
            return self._fresh(*"hgk" if is_read else "mn")
        if layer.kind == "hidden" and (layer.parameters or any(x.kind != "word" for x in layer.sources)):
            return self._numbered("a" if self._network.in_time else "h")
        return self._fresh({"word": "c", "output": "o"}.get(layer.kind, "x"))

    def _weight(self, t: Tensor, layer: Layer) -> str:
        """A path such as layers.0.weight is too long for an arrow, but a symbol in it, as in layers.0.W_Q, will do."""
        name = self.given.get(t, "")
        if name and not re.search(r"[.\[]|weight|bias", name):
            return name
        if layer.kind == "word":
            return self._fresh("C")
        use = op_name(self._network.readers[t][0])
        if t in set(self._network.weights(layer.nodes)):
            letter = "W" if t.ndim > 1 else "w"
        else:
            letter = {"multiply": "γ", "index": "P"}.get(use, "b")
        if found := re.search(r"(?:(\d+)\.)?\bW_(\w{1,2})\b", name):
            depth = f"({int(found[1]) + 1})".translate(SUPERSCRIPTS | str.maketrans("()", "⁽⁾")) if found[1] else ""
            return self._fresh(f"{letter}_{found[2]}{depth}")
        is_last = self._network.attention and layer.kind == "output" and use == "linear"
        return self._fresh(f"{letter}_out") if is_last else self._numbered(letter)


def _plain(name: str) -> str:
    """The same for W₁, W1 and W_1, which look alike."""
    return unicodedata.normalize("NFKC", name).replace("_", "")
