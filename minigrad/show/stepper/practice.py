"""The question that a frame asks in practice mode, with the answers that the usual mistakes would give."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...core import GraphError, Tensor, Value, fitted
from ...graph import recompute
from ..derivation import Link
from .terms import Term, Terms

_ROUNDING = 0.0025  # of the answer: what working to three digits may cost


@dataclass(frozen=True)
class Question:
    tensor: Tensor
    index: tuple[int, ...] | None  # of an array, one cell is asked
    is_gradient: bool  # the answer is that tensor's whole gradient
    label: str
    answer: float
    slack: float
    mistakes: list[tuple[float, str]]
    before: float  # what the page shows before an update or a contribution,
    change: float  # and how much that adds, which an answer must show however small it is


class Practice:
    """A student works from the rounded numbers on the page, so an answer may be as far off as those lead."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.chain = terms, terms.chain
        self._shown = self._replayed(self.chain.nodes, {t: self._rounded(t.data) for t in self.chain.variables})

    def _rounded(self, x: Value) -> Value:
        if np.size(x) > 64 or np.asarray(x).dtype.kind != "f":  # the page shows only part of so large an array
            return x
        digits = min(self.terms.digits, 3) if np.ndim(x) else self.terms.digits
        return np.reshape([float(f"{entry:.{digits}g}") for entry in np.ravel(x)], np.shape(x))[()]

    def _replayed(self, nodes: list[Tensor], rounded: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
        try:
            return {t: t.data for t in nodes} | recompute(nodes, rounded)
        except (GraphError, ValueError):  # rounding changed a mask, or made a matrix singular
            return {t: t.data for t in nodes}

    def value(self, row: list[Term], t: Tensor) -> Question | None:
        worked = self._replayed([t], {x: self._shown[x] for x in t.inputs})[t]
        return self._ask(row, t, self.terms.name(t), t.data, worked, {}, 0)

    def gradient(self, row: list[Term], link: Link, before: Value, total: Value, complete: bool) -> Question | None:
        x, upstream = link.input, self.chain.grads[link.output]
        share = self._rounded(upstream)
        try:
            for edge in link.path:
                operands = (self._shown[y] for y in edge.node.inputs)
                share = edge.rule(share, self._shown[edge.node], *operands, **edge.node.params)
                share = fitted(share, edge.node, edge.input)
        except ValueError:  # rounding made a matrix singular, so the page's numbers will not do
            return None
        mistakes = {"That is this contribution alone. Add the total so far.": total - before}
        if link.is_scalar:
            local = float(link.derivative.value)
            mistakes |= {
                "That leaves out the upstream gradient. Multiply the local derivative by it.": before + local,
                "That leaves out the local derivative. Multiply the upstream gradient by it.": before + upstream,
                "That adds the two factors. The chain rule multiplies them.": before + upstream + local,
            }
        label = self.terms.partial(x) if complete else f"so far, {self.terms.partial(x)}"
        return self._ask(row, x, label, total, self._rounded(before) + share, mistakes, before, complete)

    def update(self, row: list[Term], t: Tensor, lr: float, new: Value) -> Question | None:
        old, grad = self._shown[t], self._rounded(self.chain.grads[t])
        mistakes = {
            "That goes uphill. Subtract the step.": old + lr * grad,
            "That leaves out the learning rate.": old - grad,
            "That is the step. Subtract it from the old value.": lr * grad,
        }
        return self._ask(row, t, f"new {self.terms.name(t)}", new, old - lr * grad, mistakes, t.data)

    def _ask(
        self,
        row: list[Term],
        t: Tensor,
        label: str,
        answer: Value,
        from_shown: Value,
        mistakes: Mapping[str, Value],
        before: Value,
        gradient: bool = False,
    ) -> Question | None:
        """Of an array, the cell that changes most; nothing if some numbers that it needs are not on the page."""
        *others, window = (term.slot.window for term in row if term.slot)
        index = None
        if t.ndim:
            on_the_page = all(other is None or other.whole or other == window for other in others)
            if not window or not on_the_page:
                return None
            moved = answer - before
            index = max(window.indices(), key=lambda i: abs(moved[i]))
            label += f"[{self.terms.write.key(index, t.labels)}]"

        def cell(x: Value) -> float:
            return float(x if index is None else np.broadcast_to(x, t.shape)[index])

        right = cell(answer)
        if not np.isfinite(right):
            return None
        slack = _ROUNDING * abs(right) + float(np.nan_to_num(abs(cell(from_shown) - right), posinf=0))
        wrong = [(cell(value), advice) for advice, value in mistakes.items()]
        wrong += [(-right, "The size is right, and the sign is not.")]
        wrong += [(right * n, f"That is {words} the right value.") for n, words in ((2, "twice"), (0.5, "half"))]
        wrong = [(value, advice) for value, advice in wrong if slack < abs(value - right) < np.inf]
        change = right - cell(before) if cell(before) else 0.0
        return Question(t, index, gradient, label, right, slack, wrong, cell(self._rounded(before)), change)
