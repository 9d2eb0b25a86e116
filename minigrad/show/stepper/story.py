"""Backpropagation told one frame at a time: forward, backward, and the update. The page and the slides both show it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core import GraphError, Tensor, Value, describe
from ...functions import ops
from ...graph import enclosing, replay
from ..derivation import remarks
from ..formula import summed
from ..formula.notation import Text
from ..pictures.cards import Reading, Style
from ..pictures.figure import Figure
from ..pictures.markup import shortened
from ..pictures.scene import Arrow, Box, Scene
from .practice import Practice, Question
from .terms import Term, Terms

_MOST_TERMS = 4  # inputs shown side by side
_MOST_NAMES = 8  # listed in a sentence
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
    question: Question | None = None
    moral: str = ""  # what the result means, which would give away the answer


class Story:
    """`moved` lists the tensors that the update moves, and `after` has every node's value once it has."""

    def __init__(self, scene: Scene, style: Style, lr: float, rate_set_by: str) -> None:
        self.scene, self.chain, self._rate_set_by = scene, scene.chain, rate_set_by
        graph = self.chain.graph
        if graph.root.size == 1 and not graph.root.requires_grad:
            raise GraphError(
                f"{describe(graph.root)} depends on no tracked tensor, so there is no backward pass to step through. "
                "Was it computed under no_grad(), from .data, or from tensors with requires_grad=False?"
            )
        self.chain.require(graph.root)
        tracked = [t for t in graph.nodes if not t.op and t in self.chain.grads]
        self._unknown = [t for t in graph.unknown if t in self.chain.grads]
        self.moved = [] if self._unknown else [t for t in graph.weights if t in self.chain.grads]
        for t in tracked:  # a picture alone does not go by letters, but this page says when it does
            if scene.box_of[t].is_leaf and graph.role(t).kind in ("input", "target"):
                scene.box_of[t].kind = "input"
        self.figure = Figure(scene, style)
        self.terms = Terms(self.chain, style.digits)
        self._practice = Practice(self.terms)
        self._rules: dict[Box, list[str]] = defaultdict(list)  # of each gradient's contributions so far,
        self._totals: dict[Box, Value] = defaultdict(int)  # and their sum
        self._loss, self._moves = self._name(self.chain.root), self._what_moves(tracked)
        with np.errstate(all="ignore"):
            self.after = {t: t.data - lr * self.chain.grads[t] for t in self.moved}
            self.frames = [self._start(), *self._forward(), *self._backward(), *self._update(lr), self._end()]

    def _name(self, part: Tensor | Box) -> str:
        name = part.title if isinstance(part, Box) else self.chain.name(part)
        return EMPHASIS + shortened(self.terms.write.words(name), 48) + EMPHASIS

    def _listed(self, tensors: Sequence[Tensor]) -> str:
        names = [self._name(t) for t in tensors[:_MOST_NAMES]]
        *first, last = names + [f"{len(tensors) - len(names):,} more"] * (len(tensors) > len(names)) or ["nothing"]
        return f"{', '.join(first)} and {last}" if first else last

    def _what_moves(self, tracked: list[Tensor]) -> str:
        if self._unknown:
            return f"Nothing tells which of {self._listed(self._unknown)} are weights: list the weights with update=."
        moved = set(self.moved)
        still = [t for t in tracked if t not in moved]
        words = f"The update moves {self._listed(self.moved)}"
        words += f", and leaves {self._listed(still)} alone." if still else "."
        if any(self.chain.graph.role(t).reason == "letter" for t in tracked):
            words += " That goes by their names; update= chooses others."
        return words

    def _read(self, box: Box, slot: str, array: Value) -> dict[str, Reading]:
        key, slots = box.id + slot, self.figure.slots
        return {key: slots[key].read(array)} if key in slots else {}

    def _values(self, values: Mapping[Tensor, Value]) -> dict[str, Reading]:
        """Every box shows its entry in `values` or nothing, and no gradient."""
        readings: dict[str, Reading] = {}
        for box in self.scene.boxes:
            if box.tensor is not None:
                readings |= self._read(box, "v", values.get(box.tensor)) | self._read(box, "g", None)
        return readings

    def step_of(self, box: Box) -> str:
        """The label of the time step, or other group, that a box lies in."""
        steps = [g for g in enclosing(box.group) if g.module is None and g not in self.scene.outside]
        return self.terms.write.words(steps[0].label) if steps else ""

    def _titled(self, title: str, box: Box) -> str:
        return f"{title}  ({step})" if (step := self.step_of(box)) else title

    def _row(self, tensors: Sequence[Tensor], result: Tensor | None = None) -> list[Term]:
        most = _MOST_TERMS - (sum(t.ndim > 1 for t in tensors[:_MOST_TERMS]) > 1)  # matrices are wide
        boxes = {t: self.scene.box_of[t] for t in tensors[:most]}
        kinds = {t: box.kind if box.is_leaf else self.scene.kind(t) for t, box in boxes.items()}
        row = [self.terms.operand("weight" if kind == "parameter" else kind, t, result) for t, kind in kinds.items()]
        return row + ([Term("", "", [f"and {len(tensors) - len(row):,} more"])] if len(tensors) > len(row) else [])

    def _start(self) -> Frame:
        leaves = sorted((box for box in self.scene.boxes if box.is_leaf), key=lambda box: box.kind != "parameter")
        given = [box.tensor for box in leaves if box.tensor is not None]
        words = (
            f"The loss {self._loss} says how wrong the model is. We compute it, go backward to find how it responds "
            f"to each value, and take a step to make it smaller. {self._moves}"
        )
        return Frame("forward", "What is given", words, self._row(given), self._values({t: t.data for t in given}))

    def _forward(self) -> Iterator[Frame]:
        for box in sorted((box for box in self.scene.boxes if not box.is_leaf), key=lambda box: box.born):
            t, arrows, question = box.tensor, box.entering, None
            row = self._row(list(dict.fromkeys(x for arrow in arrows for x, _ in arrow.uses)), t)
            if box.fold or t is None:
                words = "This box stands for several equations. They are computed one after another."
                row += [] if t is None else [self.terms.value("→", "result", t)]
            else:
                words = "The values that it needs are known, so put them into its equation."
                words += " This is the loss, which ends the forward pass." if t is self.chain.root else ""
                row.append(self.terms.computed(t))
                question = self._practice.value(row, t)
            title, readings = f"Compute {self._name(box)}", self._read(box, "v", None if t is None else t.data)
            yield Frame("forward", self._titled(title, box), words, row, readings, [box], arrows, question)

    def _backward(self) -> Iterator[Frame]:
        root, L = self.chain.root, self._loss
        words = (
            f"A value's gradient, marked ∇, says how fast {L} changes when that value changes a little. "
            f"{L} changes exactly as fast as itself, so its own gradient is 1."
        )
        box, seed = self.scene.box_of[root], [self.terms.gradient("", "gradient", root)]
        yield Frame("backward", f"Start at {L}", words, seed, self._read(box, "g", self.chain.grads[root]), [box])

        # Newest first, so that a gradient is complete before it is passed on.
        arrows = sorted(filter(self.scene.flows, self.scene.arrows), key=lambda a: -max(y.born for _, y in a.uses))
        yield from map(self._along, arrows)

    def _along(self, arrow: Arrow) -> Frame:
        terms, link, tail = self.terms, arrow.link, arrow.tail
        x, uses = link.input if link else tail.tensor, list(filter(self.scene.flows, tail.leaving))
        head, name = self._name(arrow.head), self._name(tail if x is None else x)
        share, rule = self.scene.contribution(arrow), rule_of(arrow)
        if link:
            row, window = terms.factors(link)
            words = [f"The chain rule: multiply the gradient at {head} by how fast {head} changes with {name}."]
            words += [Text().formula(remark) for _, remark in remarks([link], [a.link for a in uses if a.link])]
        else:
            row, window = [], None if x is None else terms.window(x)
            words = ["The chain rule is applied to each equation that this arrow stands for."]
        readings, question, moral = {}, None, ""
        sign = "=" if len(row) > 1 else "→" if row else ""
        if x is not None and share is not None and tail.fold:  # it may have other uses, which no arrow shows
            row.append(terms.term(sign, "contribution", [rule], share, window))
            readings = self._read(tail, "g", self.chain.grads.get(tail.tensor) if tail.tensor is not None else None)
        elif x is not None and share is not None:
            rules, before = self._rules[tail], self._totals[tail]
            rules.append(rule)
            total = self._totals[tail] = before + share
            done = len(rules) == len(uses)
            if len(uses) == 1:
                row.append(terms.term(sign, "gradient", [terms.partial(x), rule], share, window))
            else:
                looked_up = link and link.path[-1].op is ops.index  # the total then shows other rows too
                role = f"running total: {len(rules):,} of {len(uses):,} uses"
                lines = [terms.partial(x), *self._sum(rules, before, share)]
                row.append(terms.term(sign, "contribution", [rule], share, window))
                row.append(terms.term("→", role, lines, total, terms.window(x) if looked_up else window))
                ending = "this one completes its gradient" if done else "more are to come"
                words.insert(1, f"The {len(uses):,} uses of {name} each contribute, and these add up: {ending}.")
            readings, moral = self._read(tail, "g", total), self._meaning(x, total) if done else ""
            question = self._practice.gradient(row, link, before, total, done) if link else None
        title = self._titled(f"From {head} back to {name}", arrow.head)
        return Frame("backward", title, " ".join(words), row, readings, [tail, arrow.head], [arrow], question, moral)

    def _sum(self, rules: list[str], before: Value, share: Value) -> Iterator[str]:
        """A running total in symbols, and that of scalars also in numbers."""
        if len(rules) > 1:
            symbols = summed(rules[:_SHORT_SUM])
            yield symbols if len(symbols) <= _SHORT_SUM else "the earlier total + this"
            if not np.ndim(share):
                yield summed([self.terms.write.number(before), self.terms.write.number(share)])

    def _meaning(self, x: Tensor, gradient: Value) -> str:
        if x.op or x.ndim or not 0 < abs(gradient) < math.inf:
            return ""
        sign, effect = ("positive", "raise") if gradient > 0 else ("negative", "lower")
        return f" The gradient is {sign}: a slightly larger {self._name(x)} would {effect} {self._loss}."

    def _update(self, lr: float) -> Iterator[Frame]:
        terms = self.terms
        words = f"The gradient points uphill, towards a larger {self._loss}, so take a small step the other way."
        for t in self.moved:
            if (box := self.scene.box_of[t]).tensor is t:
                new, rate = self.after[t], terms.term("−", "learning rate", ["η"], np.float64(lr))
                row = [terms.value("", "old value", t), rate, terms.gradient("×", "gradient", t)]
                row.append(terms.value("=", "new value", t, new))
                title, question = f"Update {self._name(t)}", self._practice.update(row, t, lr, new)
                readings = self._read(box, "v", new)
                yield Frame("update", title, f"{words} {self._moves}", row, readings, [box], [], question)

    def _end(self) -> Frame:
        root = self.chain.root
        row, lit = [self.terms.value("", "loss before", root)], [self.scene.box_of[root]]
        try:
            if self._unknown:
                raise GraphError("no update was made.")
            self.after = replay(root, self.after)
        except (GraphError, ValueError) as error:
            words = f"{self._moves} The new loss is not known: {self.terms.write.words(str(error))}"
            given = {t: t.data for t in self.chain.variables if not t.op}
            return Frame("update", "The new loss", words, row, self._values(given | self.after), lit)
        old, new = root.item(), np.ravel(self.after[root])[0]
        if new < old:
            outcome = "The loss fell. Training is these three passes, repeated many times."
        elif new == old or not math.isfinite(old):
            outcome = "The loss did not fall."
        else:
            outcome = "The loss rose" if new > old else "The loss is not a number"
            outcome += f": the step was too long. Try a smaller learning rate, {self._rate_set_by}."
        row.append(self.terms.value("→", "loss after", root, self.after[root]))
        words = f"{self._moves} Every other value is then computed again. {outcome}"
        return Frame("update", "The new loss", words, row, self._values(self.after), lit)


def rule_of(arrow: Arrow) -> str:
    """What an arrow sends back, in symbols."""
    if arrow.link:
        return Text().formula(arrow.link.formula)
    return f"the sum over {len(arrow.uses):,} uses" if len(arrow.uses) > 1 else "its one use"
