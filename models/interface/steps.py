"""The parts shared by the step-by-step graphs, which `model.loss(text)` builds to be drawn and explained."""

from collections.abc import Sequence
from dataclasses import dataclass

import minigrad as mg

from ..text.vocabulary import START_TOKEN


@dataclass(frozen=True)
class Step:
    """Position t of a text, from 1: the model has read <s> and t − 1 words."""

    t: int
    words: Sequence[str]  # the whole text
    target: int | None  # the id to predict here, if any
    alone: bool = False  # the graph's only prediction, whose symbols need no subscript

    @property
    def label(self) -> str:
        token = self.words[self.t - 2] if self.t > 1 else START_TOKEN
        return f"step {self.t}: {token if token.strip() else repr(token)}"

    def name(self, symbol: str) -> str:
        return symbol if self.alone else subscripted(symbol, self.t)

    def window(self, context: int) -> list[str]:
        """The last `context` words read, or fewer near the start."""
        return list(self.words[max(0, self.t - 1 - context) : self.t - 1])


def subscripted(symbol: str, number: int) -> str:
    return symbol + str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def superscript(number: int) -> str:
    return f"({number})".translate(str.maketrans("(0123456789)", "⁽⁰¹²³⁴⁵⁶⁷⁸⁹⁾"))


def affine(W: mg.Tensor, x: mg.Tensor, b: mg.Tensor | None) -> mg.Tensor:
    return W @ x if b is None else W @ x + b


def output_loss(scores: mg.Tensor, step: Step, output: str, classes: Sequence[str]) -> mg.Tensor:
    """Name the scores s and their softmax `output`, and give L = −ln output[target]."""
    s = scores.named(step.name("s"), labels={0: classes})
    y = mg.softmax(s).named(step.name(output), labels={0: classes})
    L: mg.Tensor = -mg.log(y[step.target])
    return L.named(step.name("L"))


def mean_loss(losses: list[mg.Tensor]) -> mg.Tensor:
    total = sum(losses[1:], start=losses[0])
    return (total / len(losses) if len(losses) > 1 else total).named("L")
