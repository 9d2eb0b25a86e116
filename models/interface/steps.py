"""The graph of one text, as `model.loss` builds it to be drawn and explained: the model's own equations, named."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.core import ancestors, watching
from minigrad.functions import ops

from ..text import Vocabulary
from ..text.batches import Ids
from ..text.vocabulary import START_TOKEN

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉", "_")
SUPERSCRIPTS = str.maketrans("(0123456789)", "⁽⁰¹²³⁴⁵⁶⁷⁸⁹⁾")


@dataclass(frozen=True)
class Step:
    """Position t of a text, from 1: the model has read <s> and t − 1 words."""

    t: int
    words: Sequence[str]  # the whole text
    target: int | None  # the id to predict here, if any
    alone: bool = False  # the graph's only prediction, whose symbols need no subscript

    def label(self, vocab: Vocabulary) -> str:
        return f"step {self.t}: {as_read(self.words[self.t - 2], vocab) if self.t > 1 else START_TOKEN}"

    def window(self, context: int) -> list[str]:
        """The last `context` words read, or fewer near the start."""
        return list(self.words[max(0, self.t - 1 - context) : self.t - 1])

    def named(self, value: mg.Tensor, symbol: str, numbered: bool = True) -> mg.Tensor:
        """At step 3, h becomes h₃. A symbol that has a subscript already, such as h_2, becomes h₂⁽³⁾."""
        if match := re.fullmatch(r"([^\W_]+?)_?([0-9₀-₉]+)", symbol):
            t = f"({self.t})".translate(SUPERSCRIPTS)
            symbol = match[1] + match[2].translate(SUBSCRIPTS)
        else:
            t = str(self.t).translate(SUBSCRIPTS)
        return value.named(symbol + t if numbered else symbol)

    def run(self, equations: Callable[..., Any], *inputs: Any, numbered: bool = True) -> Any:
        """Call the equations, and name each value after its variable there. The rows looked up are c₁, c₂, …"""
        made: list[mg.Tensor] = []
        with watching(lambda node, *_: made.append(node)):
            result = _named_by_variables(equations, inputs)
        for i, c in enumerate([node for node in made if node.op is ops.index and not node.name], start=1):
            c.name = f"c_{i}"
        for node in made:
            if node.name:
                self.named(node, node.name, numbered)
        return result

    def loss(self, scores: mg.Tensor, classes: Sequence[str]) -> mg.Tensor:
        """L = −ln softmax(s)[target], by the op that training uses."""
        s = self.named(scores.named("s", labels={0: classes}), "s", not self.alone)
        return self.named(mg.cross_entropy(s, self.target), "L", not self.alone)


def _named_by_variables(equations: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """A function of its own, since a variable of the caller would give its name first."""
    with mg.naming():
        return equations(*inputs)


def input_tokens(vocab: Vocabulary) -> list[str]:
    """The tokens by id as inputs, where id 0 is the start marker."""
    return [START_TOKEN, *vocab.tokens[1:]]


def label_embeddings(logits: mg.Tensor, ids: Ids, vocab: Vocabulary) -> None:
    """Give their words to the rows of each table in which a user's model has looked these ids up."""
    for node in ancestors(logits):
        if node.op is ops.index and type(key := node.params["key"]) is np.ndarray and np.array_equal(key, ids):
            (table,) = node.inputs
            if len(table) == len(vocab) and not table.labels:
                table.labels = {0: input_tokens(vocab)}


def as_read(token: str, vocab: Vocabulary) -> str:
    return (token if token.strip() else repr(token)) + ("" if token in vocab else " → <unk>")


def mean_loss(losses: list[mg.Tensor]) -> mg.Tensor:
    total = sum(losses[1:], start=losses[0])
    return (total / len(losses) if len(losses) > 1 else total).named("L")
