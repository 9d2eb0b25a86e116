"""The graph of one text, as `model.loss` builds it to be drawn and explained: the model's own equations, named."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.core import ancestors
from minigrad.functions import ops
from minigrad.modes import watching

from ..text import BOUNDARY, Vocabulary
from ..text.batches import Ids
from ..text.vocabulary import START_TOKEN

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SUPERSCRIPTS = str.maketrans("(0123456789)", "⁽⁰¹²³⁴⁵⁶⁷⁸⁹⁾")


class Step(NamedTuple):
    """Position t of a text, from 1, where the model reads the id w."""

    t: int
    w: int
    word: str  # as a picture shows it
    target: int | None  # the id to predict here, if any


def steps_of(words: list[str], vocab: Vocabulary, target: int | None = None) -> list[Step]:
    """Each step predicts the next word; or, given a `target`, only the last step predicts, and that."""
    ids = vocab.encode(words).tolist()
    shown = [(word if word.strip() else repr(word)) + ("" if word in vocab else " → <unk>") for word in words]
    targets = [*ids, BOUNDARY] if target is None else [*[None] * len(ids), target]
    return list(map(Step, range(1, len(ids) + 2), [BOUNDARY, *ids], [START_TOKEN, *shown], targets))


def windows_of(ids: Ids, context: int) -> Ids:
    """ids[..., T] -> the window that ends at each step, [..., T, context], filled up with start markers."""
    filled = np.insert(ids, [0] * (context - 1), BOUNDARY, axis=-1)
    return np.lib.stride_tricks.sliding_window_view(filled, context, axis=-1)


def mean_loss(steps: list[Step], scores: Callable[[Step, int | None], Any], vocab: Vocabulary) -> mg.Tensor:
    """A box for each step. `scores(step, t)` is given t = None if only one step predicts, and needs no number."""
    several, losses = sum(step.target is not None for step in steps) > 1, []
    for step in steps:
        t = step.t if several else None
        with mg.group(f"step {step.t}: {step.word}"):
            s = scores(step, t)
            if step.target is not None:
                losses.append(loss_of(s, step.target, vocab.tokens, t))
    return (sum(losses[1:], start=losses[0]) / len(losses)).named("L") if several else losses[0]


def loss_of(s: mg.Tensor, target: int, classes: Sequence[str], t: int | None = None) -> mg.Tensor:
    """L = −ln softmax(s)[target], by the op that training uses."""
    L: mg.Tensor = mg.cross_entropy(s.named(symbol("s", t), labels={0: classes}), target)
    return L.named(symbol("L", t))


def symbol(variable: str, t: int | None) -> str:
    """At step 3, the variable h is h₃. One with a subscript of its own, such as h_2, is h₂⁽³⁾."""
    letter, _, own = variable.rpartition("_")
    if letter and own.isdigit():
        return letter + own.translate(SUBSCRIPTS) + (f"({t})".translate(SUPERSCRIPTS) if t else "")
    return variable + str(t or "").translate(SUBSCRIPTS)


def named(t: int | None, equations: Callable[..., Any], *inputs: Any) -> Any:
    """Call the equations, and name each value after its variable there. The rows looked up are c₁, c₂, …"""
    made: list[mg.Tensor] = []
    with watching(lambda node, *_: made.append(node)):
        result = by_variables(equations, *inputs)
    for i, c in enumerate([node for node in made if node.op is ops.index and not node.name], start=1):
        c.name = f"c_{i}"
    for node in made:
        node.name = node.name and symbol(node.name, t)
    return result


def by_variables(equations: Callable[..., Any], *inputs: Any) -> Any:
    """A function of its own, since any variable of the one that holds this block would give its name first."""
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
