"""Backpropagation told one frame at a time: forward, backward, and the update. The page and the slides both show it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core import Tensor, Value
from ...functions import ops
from ..derivation.remarks import remarks
from ..formula.notation import Text
from ..pictures.cards import Reading
from ..pictures.cells import Window
from ..pictures.figure import Figure
from ..pictures.folding import enclosing
from ..pictures.markup import shortened
from ..pictures.scene import Arrow, Box
from .terms import Term, Terms

_MOST_TERMS = 4  # inputs shown side by side
_SHORT_SUM = 48  # characters
EMPHASIS = "\x02"  # stands on both sides of each name in a title or a sentence, since "a" could be read as a word


@dataclass(frozen=True)
class Frame:
    phase: str  # "forward", "backward" or "update"
    title: str
    words: str
    terms: list[Term]
    readings: dict[str, Reading] = field(default_factory=dict)  # of the slots that change in this frame
    boxes: Sequence[Box] = ()  # those that are lit
    arrows: Sequence[Arrow] = ()


class Story:
    def __init__(self, figure: Figure, lr: float, parameters: Sequence[Tensor]) -> None:
        self.figure, self.scene, self.chain = figure, figure.scene, figure.scene.chain
        self.terms = Terms(self.chain, figure.style.digits)
        self.loss = self._name(self.chain.root)
        self._slots = figure.slots()
        with np.errstate(all="ignore"):
            self.frames = [self._start(), *self._forward(), *self._backward(), *self._update(lr, parameters)]

    def _name(self, part: Tensor | Box) -> str:
        name = part.title if isinstance(part, Box) else self.chain.name(part)
        return EMPHASIS + shortened(self.terms.write.words(name), 48) + EMPHASIS

    def _read(self, box: Box, slot: str, array: Value) -> dict[str, Reading]:
        key = box.id + slot
        return {key: self._slots[key].read(array)} if key in self._slots else {}

    def _values(self, values: Mapping[Tensor, Value]) -> dict[str, Reading]:
        """Every box shows its entry in `values` or nothing, and no gradient."""
        readings: dict[str, Reading] = {}
        for box in self.scene.boxes:
            if box.tensor is not None:
                readings |= self._read(box, "v", values.get(box.tensor)) | self._read(box, "g", None)
        return readings

    def _titled(self, title: str, box: Box) -> str:
        steps = [g for g in enclosing(box.group) if g.module is None and g not in self.scene.outside]
        return f"{title}  ({self.terms.write.words(steps[0].label)})" if steps else title

    def _row(self, tensors: Sequence[Tensor], result: Tensor | None = None) -> list[Term]:
        row = [self.terms.operand(self.scene.kind(t), t, result) for t in tensors[:_MOST_TERMS]]
        return row + ([Term("", "", [f"and {len(tensors) - len(row):,} more"])] if len(tensors) > len(row) else [])

    def _start(self) -> Frame:
        given = [box.tensor for box in self.scene.boxes if box.tensor is not None and box.is_leaf]
        words = (
            f"The loss {self.loss} says how wrong the model is. We compute it, go backward to find how it responds "
            "to each parameter, and then change them to make it smaller."
        )
        row = self._row(sorted(given, key=lambda t: not t.requires_grad))
        return Frame("forward", "What is given", words, row, self._values({t: t.data for t in given}))

    def _forward(self) -> Iterator[Frame]:
        entering = defaultdict(list)
        for arrow in self.scene.arrows:
            entering[arrow.head].append(arrow)
        computed = [box for box in self.scene.boxes if not box.is_leaf]
        for box in sorted(computed, key=lambda box: box.born):
            t, arrows = box.tensor, entering[box]
            row = self._row(list(dict.fromkeys(x for arrow in arrows for x, _ in arrow.uses)), t)
            if box.fold or t is None:
                words = "Several equations are folded into this box. They are computed one after another."
                row += [] if t is None else [self.terms.value("→", "result", t)]
            else:
                words = "The values that it needs are known, so put them into its equation."
                words += " This is the loss, which ends the forward pass." if t is self.chain.root else ""
                row.append(self.terms.computed(t))
            title = self._titled(f"Compute {self._name(box)}", box)
            yield Frame(
                "forward", title, words, row, self._read(box, "v", None if t is None else t.data), [box], arrows
            )

    def _backward(self) -> Iterator[Frame]:
        root, L = self.chain.root, self.loss
        words = (
            f"A value's gradient, marked ∇, says how fast {L} changes when that value changes a little. "
            f"{L} changes exactly as fast as itself, so its own gradient is 1."
        )
        box, seed = self.scene.box_of[root], [self.terms.gradient("", "gradient", root)]
        yield Frame("backward", f"Start at {L}", words, seed, self._read(box, "g", self.chain.grads[root]), [box])

        # Newest first, so that a gradient is complete before it is passed on.
        arrows = sorted(filter(self.scene.flows, self.scene.arrows), key=lambda a: -max(y.born for _, y in a.uses))
        uses = Counter(arrow.tail for arrow in arrows)
        tallies: dict[Box, _Tally] = {}
        for arrow in arrows:
            tally = tallies.setdefault(arrow.tail, _Tally(uses[arrow.tail]))
            yield self._along(arrow, tally)

    def _along(self, arrow: Arrow, tally: _Tally) -> Frame:
        terms, link, tail = self.terms, arrow.link, arrow.tail
        x = link.input if link else tail.tensor
        head, name = self._name(arrow.head), self._name(tail if x is None else x)
        share = self.scene.contribution(arrow)
        if link:
            (row, window), rule = terms.factors(link), link.rule()
            words = [f"The chain rule: multiply the gradient at {head} by how fast {head} changes with {name}."]
            words += [line for _, lines in remarks([link], Text()) for line in lines]
        else:
            row, rule = [], f"the sum over {len(arrow.uses):,} uses" if len(arrow.uses) > 1 else "its one use"
            window = None if x is None else terms.window(x)
            words = ["The chain rule is applied to each equation that this arrow stands for."]
        readings: dict[str, Reading] = {}
        if x is not None and share is not None:
            row.append(terms.term("=" if row else "", "contribution", [rule], share, window))
            if tail.fold:  # it may have other uses inside the fold, where no arrow shows them
                readings = self._read(tail, "g", self.chain.grads.get(tail.tensor) if tail.tensor is not None else None)
            else:
                looked_up = link is not None and link.path[-1].op is ops.index  # the total then shows other rows too
                row.append(tally.add(terms, x, rule, share, terms.window(x) if looked_up else window))
                words.insert(1, self._verdict(x, tally))
                readings = self._read(tail, "g", tally.total)
        title = self._titled(f"From {head} back to {name}", arrow.head)
        return Frame("backward", title, " ".join(words), row, readings, [tail, arrow.head], [arrow])

    def _verdict(self, x: Tensor, tally: _Tally) -> str:
        name, done = self._name(x), len(tally.rules) == tally.uses
        if tally.uses == 1:
            verdict = f"There is no other use of {name}, so that is its whole gradient."
        else:
            ending = "this one completes its gradient" if done else "more are to come"
            verdict = f"The {tally.uses:,} uses of {name} each contribute, and the contributions add up: {ending}."
        if done and not x.op and not x.ndim and tally.total and math.isfinite(tally.total):
            sign, effect = ("positive", "raise") if tally.total > 0 else ("negative", "lower")
            verdict += f" It is {sign}: a slightly larger {name} would {effect} {self.loss}."
        return verdict

    def _update(self, lr: float, parameters: Sequence[Tensor]) -> Iterator[Frame]:
        terms, root = self.terms, self.chain.root
        values = {t: t.data - lr * self.chain.grads[t] for t in parameters}
        words = f"The gradient points uphill, towards a larger {self.loss}, so take a small step the other way."
        for t, new in values.items():
            if (box := self.scene.box_of[t]).tensor is t:
                rate = terms.term("−", "learning rate", ["η"], np.float64(lr))
                row = [terms.value("", "old value", t), rate, terms.gradient("×", "gradient", t)]
                row.append(terms.value("=", "new value", t, new))
                yield Frame("update", f"Update {self._name(t)}", words, row, self._read(box, "v", new), [box])
        values = _recomputed(self.chain.nodes, values)
        old, new = root.item(), float(np.ravel(values[root])[0])
        if new < old:
            outcome = "The loss fell. Training is these three passes, repeated many times."
        elif new == old or not math.isfinite(old):
            outcome = "The loss did not fall."
        else:
            outcome = "The loss did not fall: the step was too long. Try a smaller learning rate."
        row = [terms.value("", "loss before", root), terms.value("→", "loss after", root, values[root])]
        words = f"Every value is computed again from the new parameters. {outcome}"
        yield Frame("update", "The new loss", words, row, self._values(values), [self.scene.box_of[root]])


@dataclass
class _Tally:
    """The running total of one gradient."""

    uses: int
    rules: list[str] = field(default_factory=list)
    total: Value = 0

    def add(self, terms: Terms, x: Tensor, rule: str, share: Value, window: Window | None) -> Term:
        before, self.total = self.total, self.total + share
        self.rules.append(rule)
        lines = [terms.partial(x)]
        if len(self.rules) > 1:
            symbols = _summed(self.rules[:_SHORT_SUM])
            lines.append(symbols if len(symbols) <= _SHORT_SUM else "the earlier total + this contribution")
            lines += [] if x.ndim else [_summed([terms.write.number(before), terms.write.number(share)])]
        role = f"running total: {len(self.rules):,} of {self.uses:,} {'use' if self.uses == 1 else 'uses'}"
        return terms.term("→", role, lines, self.total, window)


def _summed(terms: list[str]) -> str:
    return " + ".join(terms).replace(" + −", " − ")


def _recomputed(nodes: list[Tensor], leaves: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
    """Every node's value if some leaves held other values. The graph itself is left as it is."""
    new = dict(leaves)
    for node in nodes:
        if node.op and any(x in new for x in node.inputs):
            inputs = [new.get(x, old) for x, old in zip(node.inputs, node.values)]
            new[node] = np.asarray(node.op.forward(*inputs, **node.params))[()]
    return {node: new.get(node, node.data) for node in nodes}
