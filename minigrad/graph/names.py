"""What each node is called: the user's name where there is one, with the time step added if it is used again."""

import difflib
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Protocol

from ..core import GraphError, Tensor
from .repeats import Place

_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_RAISED = str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")
DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_SPARE_LETTERS = "vusrqamnk"  # for the unnamed values of a time step


def subscript(number: int) -> str:
    return str(number).translate(_LOWERED)


def superscript(number: int) -> str:
    """In brackets, as in h⁽²⁾, so that it is not read as a power."""
    return f"({number})".translate(_RAISED)


def split_subscript(name: str) -> tuple[str, str]:
    """("h", "2") for h₂, h2, h_2 and h[2]; the second is empty if there is no number."""
    match = re.fullmatch(r"(.*?[^\W\d_]′*)(?:_?([0-9]+)|\[([0-9]+)\])", name.translate(DIGITS))
    return (match[1], match[2] or match[3]) if match else (name, "")


class Facts(Protocol):
    """What names are made from. A Graph has it."""

    root: Tensor
    given: dict[Tensor, str]

    @property
    def states(self) -> set[Tensor]: ...
    def original(self, x: Tensor) -> Tensor: ...
    def step(self, x: Tensor) -> Place | None: ...
    def line(self, x: Tensor) -> int: ...


class Names(Mapping[Tensor, str]):
    """A name of its own for each of the nodes that a view shows, which come oldest first.

    An unnamed one gets its letter from `letters`, or else L (the root), x (a leaf), h (a loop's state) or v.
    """

    def __init__(self, graph: Facts, shown: Sequence[Tensor], letters: Mapping[Tensor, str] | None = None) -> None:
        self.graph = graph
        named, unnamed = defaultdict[str, list[Tensor]](list), defaultdict[str, list[Tensor]](list)
        for x in dict.fromkeys(map(graph.original, shown)):
            if x in graph.given:
                named[graph.given[x]].append(x)
            elif x is graph.root:
                unnamed["L"].append(x)
            else:
                unnamed[(letters or {}).get(x) or ("h" if x in graph.states else "v" if x.op else "x")].append(x)
        self._names = {nodes[0]: name for name, nodes in named.items() if len(nodes) == 1}
        self.taken = set(self._names.values())
        self._stems = {split_subscript(name)[0] for name in named} | set(unnamed)
        self._counters: dict[str, Iterator[int]] = {}
        for name, nodes in named.items():
            if len(nodes) > 1:
                self._share(name, nodes, is_given=True)
        for letter, nodes in unnamed.items():
            self._share(letter, nodes, is_given=False)
        self._names = {x: self._names[graph.original(x)] for x in shown}

    def __getitem__(self, x: Tensor) -> str:
        return self._names[x]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def fresh(self, stem: str, first: int = 1) -> str:
        """The next free one of v₁, v₂, ..."""
        numbers = self._counters.setdefault(stem, itertools.count(first))
        name = next(new for n in numbers if (new := stem + subscript(n)) not in self.taken)
        self.taken.add(name)
        return name

    def _share(self, stem: str, nodes: list[Tensor], is_given: bool) -> None:
        """Nodes with one stem are numbered by their time steps, a line at a time. The rest are counted."""
        lines: dict[Hashable, dict[int, Tensor]] = defaultdict(dict)
        rest = []
        for x in nodes:
            is_loss = x is self.graph.root and x not in self.graph.states
            is_variable = nodes[0].op is None and nodes[0].requires_grad  # x = x * x goes on counting from x₀
            if is_loss and stem not in self.taken and (not is_given or (x.size == 1 and not is_variable)):
                self._give(x, stem)
            elif (place := self.graph.step(x)) and not is_loss:
                line = lines[place.repeat, self.graph.line(x)]
                rest += [] if line.setdefault(place.number, x) is x else [x]
            else:
                rest.append(x)
        patterns = self._patterns(stem, is_given)
        for line in sorted(lines.values(), key=lambda line: line[max(line)] not in self.graph.states):
            pattern = next(p for p in patterns if self.taken.isdisjoint(subscript(t).join(p) for t in line))
            for t, x in line.items():
                self._give(x, subscript(t).join(pattern))
        is_start = is_given and bool(rest) and rest[0] is nodes[0] and stem + "₀" not in self.taken
        if len(rest) == 1 and lines and is_start:
            self._give(rest[0], stem + "₀")
        elif len(rest) == 1 and stem not in self.taken and (is_given or stem not in "vx"):
            self._give(rest[0], stem)
        elif rest:
            first = 0 if is_start and [x.op for x in rest].count(None) == 1 and not rest[0].op else 1
            stem = "".join(next(patterns)) if lines else stem
            self._names |= {x: self.fresh(stem, first) for x in rest}

    def _patterns(self, stem: str, is_given: bool) -> Iterator[tuple[str, str]]:
        """What stands before and after the step's number: h₂, then h′₂, h′′₂ and h₂⁽⁴⁾ for other lines called h."""
        yield stem, ""
        if stem == "v" and not is_given:
            yield from ((letter, "") for letter in _SPARE_LETTERS if letter not in self._stems)
        yield from ((stem + "′", ""), (stem + "′′", ""))
        yield from ((stem, superscript(n)) for n in itertools.count(4))

    def _give(self, x: Tensor, name: str) -> None:
        self._names[x] = name
        self.taken.add(name)

    def find(self, name: str) -> Tensor:
        """The node of that name. W1, W_1, W[1] and W₁ are the same, unless the graph has several of them."""
        nodes = {own: self.graph.original(x) for x, own in self.items()}
        if name in nodes:
            return nodes[name]
        alike = [own for own in nodes if as_typed(own) == as_typed(name)]
        if len(alike) == 1:
            return nodes[alike[0]]
        if alike := alike or [own for own, x in nodes.items() if self.graph.given.get(x) == name]:
            raise GraphError(f"{len(alike):,} tensors are called {name!r}. Ask for one of them: {_listed(alike)}")
        if not self.graph.given:
            raise GraphError(
                f"no tensor is called {name!r}, since this graph has no names. Build it inside `with mg.naming():`, "
                "or pass the tensor itself."
            )
        close = difflib.get_close_matches(name, nodes) or [own for own in nodes if name.lower() in own.lower()]
        advice = f"Did you mean {_listed(close)}?" if close else f"It has {_listed(list(nodes))}."
        raise GraphError(f"the loss depends on no tensor called {name!r}. {advice}")


def as_typed(name: str) -> str:
    """The same for W₁, W1, W_1 and W[1], which look alike."""
    return re.sub(r"[_\[\]\"]", "", unicodedata.normalize("NFKC", name).replace("′", "'"))


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:10], "…", names[-1]])
