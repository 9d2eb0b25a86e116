"""Equations that read alike, as those of many examples or neurons do, so that one can be shown for all."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from ...core import Tensor
from ...functions import ops
from .chain import Chain, Link

_ALIKE = 4  # equations of one form that are all shown; of more, one is


class Forms:
    """Two formulas have the same form if they differ only in their numbers, subscripts and count of like terms."""

    def __init__(self, chain: Chain):
        self.chain = chain
        self._numbers: dict[Hashable, int] = {}  # a form is a small number, which is quick to compare
        self._equations: dict[Tensor, int] = {}
        self._terms: dict[Tensor, frozenset[Hashable]] = {}

    def number(self, form: Hashable) -> int:
        return self._numbers.setdefault(form, len(self._numbers))

    def stem(self, variable: Tensor) -> str:
        """The name without any of its numbers, so that layers[0].w[2] reads like layers[1].w[5]."""
        return re.sub("[0-9₀-₉⁰¹²³⁴-⁹]+", "", self.chain.name(variable))

    def _operand(self, x: Tensor) -> Hashable:
        return self.stem(x) if x in self.chain.names else self.equation(x) if x.op else None

    def equation(self, node: Tensor) -> int:
        if (node := self.chain.made(node)) not in self._equations:
            inputs: Hashable = tuple(map(self._operand, node.inputs))
            if node.op is ops.add:
                inner = (self._terms.get(x) if x not in self.chain.names else None for x in node.inputs)
                terms = [terms or {self._operand(x)} for x, terms in zip(node.inputs, inner)]
                inputs = self._terms[node] = frozenset().union(*terms)
            elif node.op and node.op.variadic:
                inputs = frozenset(map(self._operand, node.inputs))
            settings = [(key, str(value)) for key, value in node.params.items() if key not in ("key", "shape")]
            self._equations[node] = self.number((node.op and node.op.name, node.ndim, inputs, *settings))
        return self._equations[node]

    def link(self, link: Link) -> int:
        """A sum passes a gradient on as it is, so it makes no difference which of its terms a link is."""
        steps = [edge for edge in link.path if edge.op is not ops.add]
        path = [(self.equation(edge.node), 0 if edge.op.variadic else edge.position) for edge in steps]
        return self.number((self.stem(link.output), *path))


def with_whole_sums(chain: Chain, uses: dict[Tensor, list[Link]]) -> dict[Tensor, list[Link]]:
    """A long sum is cut into unnamed pieces, which all have its gradient. Here their links lead to the whole sum."""
    whole: dict[Tensor, Tensor] = {}
    joined = {}
    for x, links in uses.items():
        if any(link.output in whole for link in links):
            totals = {link: whole.get(link.output, link.output) for link in links}
            counts, seen = Counter(totals.values()), Counter[Tensor]()
            renewed = {}
            for link in sorted(links, key=lambda link: link.path[-1].node.born):  # uses count in the order typed
                seen[totals[link]] += counts[totals[link]] > 1
                renewed[link] = replace(link, output=totals[link], use=seen[totals[link]])
            links = [renewed[link] for link in links]
        passed_on = len(links) == 1 and all(edge.op is ops.add for edge in links[0].path)
        is_piece = x.op is ops.add and not chain.is_named(x) and x is not next(reversed(uses))
        if passed_on and is_piece and x.shape == links[0].output.shape:
            whole[x] = links[0].output
        else:
            joined[x] = links
    return joined


def once_each(
    starts: list[Tensor],
    among: Iterable[Tensor],
    form: Callable[[Tensor], Hashable],
    quoted: Callable[[Tensor], list[Tensor]],
    needed: Callable[[Tensor], list[Tensor]],
) -> dict[Tensor, list[Tensor]]:
    """Which equations to show, each with the others that it stands for.

    It follows what the shown ones have `quoted`, the first of them to its end, so that one whole example appears.
    Only then does it look for further forms, among all that is `needed`.
    """
    forms = {x: form(x) for x in among}
    counts = Counter(forms.values())
    shown: dict[Tensor, list[Tensor]] = {}
    example: dict[Hashable, Tensor] = {}
    waiting, seen = deque(starts), set()
    while waiting:
        if (x := waiting.popleft()) in seen or x not in forms:
            continue
        seen.add(x)
        if counts[forms[x]] > _ALIKE and example.setdefault(forms[x], x) is not x:
            shown[example[forms[x]]].append(x)
        else:
            shown[x] = []
            waiting.extendleft(reversed(quoted(x)))
        waiting.extend(needed(x))
    return shown


def repeats(chain: Chain) -> list[list[Tensor]]:
    """All the variables, in classes that have the same equation at the same depth: the neurons of one layer, say."""
    forms, kinds = Forms(chain), dict[Tensor, Hashable]()
    written_in: dict[Tensor, list[Tensor]] = defaultdict(list)
    for x in chain.variables:
        inputs = [node.inputs[position] for node, position in chain.inside(x)]
        for source in inputs:
            written_in[source].append(x)
        sources = frozenset(kinds[source] for source in inputs)
        kinds[x] = forms.number((forms.stem(x), x.requires_grad, forms.equation(x), sources))
    for x in reversed(chain.variables):
        if x.op is None:  # leaves are told apart by what reads them
            kinds[x] = kinds[x], frozenset(kinds[reader] for reader in written_in[x])
        elif x.op is ops.add and [node.op for node, _ in chain.readers[x]] == [ops.add]:
            (total,) = written_in[x]
            if total.op is ops.add or not chain.is_named(x):  # a piece of a long sum goes with the whole
                kinds[x] = kinds[total]
    classes = defaultdict(list)
    for x in chain.variables:
        classes[kinds[x]].append(x)
    return list(classes.values())
