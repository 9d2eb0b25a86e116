"""The words beside a derivation: which use a term is, and why a transpose or a sum appears."""

import string
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...core import broadcast_axes
from ...functions import ops
from ...graph import enclosing
from ..formula.spelling import shape
from ..formula.symbols import Symbol, words
from .chain import Link
from .gradients import Edge

Remark = tuple[str, Symbol]  # its kind, since one of a kind is enough, and its sentences
_WHY = {
    "outer": "Why a column times a row: each entry of {x} joins one entry of {other} to one output, so its gradient "
    "is that output's gradient times that entry.",
    "batch": "Why a transpose: {x} met every row of {other}, so the product sums over those rows.",
    "transpose": "Why {turned}: going forward, each output is a sum of entries of {x} times entries of {other}. Going "
    "back, an entry of {x} collects from every output that it fed, so the sum runs along the other axis of {other}.",
}


def step_label(link: Link) -> str | None:
    """The time step, or other `mg.group`, that a use lies in."""
    return next((group.label for group in enclosing(link.path[-1].node.group) if group.module is None), None)


def use_labels(links: list[Link]) -> dict[Link, str]:
    """Words that tell one tensor's uses apart: the time step if that is enough, or else the equation."""
    steps, labels = Counter(map(step_label, links)), {}
    for link in links:
        step = step_label(link)
        parts = [step] if step and (len(steps) > 1 or len(links) == 1) else []
        parts += [f"in {link.chain.name(link.output)}"] if not step or steps[step] > 1 else []
        parts += [f"use {link.use}"] if link.use else []
        labels[link] = ", ".join(parts)
    return labels


def sentence(template: str, **slots: Symbol | str) -> Symbol:
    """The template's words, with a formula in each {slot}."""
    pieces = string.Formatter().parse(template)
    return words(*(part for text, slot, _, _ in pieces for part in (text, slots[slot] if slot else "")))


def remarks(links: list[Link], every_use: list[Link] | None = None) -> Iterator[Remark]:
    """Remarks on the links that bring one tensor its gradient. If they are a few of many, give `every_use` too."""
    for link in links:
        for edge in link.path:
            yield from _transpose(link, edge)
            yield from _broadcast(link, edge)
    yield from _rows(every_use or links)


def _transpose(link: Link, edge: Edge) -> Iterator[Remark]:
    if (edge.op is not ops.matmul and edge.op is not ops.linear) or edge.position > 1:
        return
    partner = edge.node.inputs[1 - edge.position]
    x, other = link.chain.symbol(edge.input), link.chain.symbol(partner)
    is_weight = link.chain.graph.role(edge.input).kind == "weight"
    is_vector = other.ndim == 1 or (other.ndim == 2 and other.shape[1 - edge.position] == 1 and edge.op is ops.matmul)
    if x.ndim == 2 and is_vector:
        kind = "outer"
    elif (x.ndim, other.ndim, edge.position) == (2, 2, 1) and is_weight:
        kind = "batch"
    elif other.ndim == 2 and (x.ndim == 1 if edge.op is ops.linear else x.ndim > 1 or edge.position):
        kind = "transpose"
    else:
        return
    yield kind, sentence(_WHY[kind], x=x, other=other, turned=other.T)


def _broadcast(link: Link, edge: Edge) -> Iterator[Remark]:
    x = edge.input
    if x.shape == edge.node.shape or edge.op is ops.index or edge.op.variadic:  # their terms may be huge, or many
        return
    stretched = np.shape(edge.unsummed(link.chain.grads[edge.node]))
    if stretched != x.shape:
        axes = broadcast_axes(x.shape, stretched)
        which = f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(map(str, axes))}"
        text = f" was broadcast from {shape(x.shape)} to {shape(stretched)}, so its gradient sums over {which}."
        yield f"broadcast {x.born}", words(link.chain.symbol(x), text)


def _rows(links: list[Link]) -> Iterator[Remark]:
    keys = [link.path[-1].node.params["key"] for link in links if link.path[-1].op is ops.index]
    keys = [rows for key in keys if not isinstance(key, tuple) and (rows := np.asarray(key)).dtype.kind in "iu"]
    if not keys:
        return
    x, name = links[0].input, links[0].chain.symbol(links[0].input)
    reads = Counter(int(row) % len(x) for key in keys for row in np.ravel(key))
    part, parts = ("row", "rows") if x.ndim > 1 else ("entry", "entries")
    said: list[Symbol | str] = []
    if x.ndim > 1 and len(keys) == len(links) and len(reads) < len(x):  # else another use may reach the other rows
        said += [f"Only the {parts} of ", name, f" that were read get a gradient: {len(reads)} of {len(x)}. "]
    for row, count in reads.most_common(2):
        if count > 1:
            word = Symbol("constant", [], np.intp(row), labels=x.labels)
            said += [f"The {part} ", word, f" was read {count} times, and its {count} gradients add up. "]
    if said:
        yield f"rows {name.args[0]}", words(*said[:-1], str(said[-1]).rstrip())
