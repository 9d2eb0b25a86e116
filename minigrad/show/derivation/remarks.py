"""The words beside a derivation: which use a term is, and why a transpose, a sum or an added row appears."""

import string
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...core import broadcast_axes, fitted
from ...functions import ops
from ..formula.notation import Binding, Text
from ..formula.spelling import shape
from .chain import Edge, Link

Remark = tuple[str, list[str]]  # its kind, and its written lines


def step_label(link: Link) -> str | None:
    """The time step, or other `mg.group`, that a use lies in."""
    group = link.path[-1].node.group
    while group and group.module is not None:
        group = group.parent
    return group.label if group else None


def use_labels(links: list[Link]) -> dict[Link, str]:
    """Words that tell one tensor's uses apart: the time step if that is enough, or else the equation."""
    steps, labels = Counter(map(step_label, links)), {}
    for link in links:
        step = step_label(link)
        parts = [step] if step and (len(steps) > 1 or len(links) == 1) else []
        parts += [f"in {link.chain.name(link.output)}"] if not step or steps[step] > 1 else []
        labels[link] = ", ".join(parts + [f"use {link.use}"] * bool(link.use))
    return labels


def remarks(links: list[Link], write: Text) -> Iterator[Remark]:
    """Remarks on the links that bring one tensor its gradient."""
    for link in links:
        g = link.chain.grads[link.output]
        for edge in link.path:
            if edge.op is ops.index:  # nothing to say of it alone, and its share is as large as the whole table
                break
            share = edge.unsummed_share(g)
            yield from _transpose(link, edge, write)
            yield from _broadcast(link, edge, np.shape(share), write)
            g = fitted(share, edge.node, edge.input)
    yield from _rows(links, write)


def _sentence(write: Text, template: str, **formulas: str) -> str:
    """The template's words, with a written formula in each {slot}."""
    pieces = string.Formatter().parse(template)
    return "".join(write.words(words) + (formulas[slot] if slot else "") for words, slot, _, _ in pieces)


def _transpose(link: Link, edge: Edge, write: Text) -> Iterator[Remark]:
    if (edge.op is not ops.matmul and edge.op is not ops.linear) or edge.position > 1:
        return
    partner = edge.node.inputs[1 - edge.position]
    if (edge.input.ndim, partner.ndim) == (2, 1):
        kind = "outer"
        lines = [
            "Why {turned}: each entry of {x} joins one entry of {other} to one output, so its gradient is",
            "that output's gradient times that entry. A column times a row lists all such products.",
        ]
    elif partner.ndim > 1 and edge.op is ops.matmul:
        kind = "transpose"
        lines = [
            "Why {turned}: going forward, {other} sums over the entries of {x}. Going back, each of those",
            "collects from every output that it fed, so the sum runs along the other axis of {other}.",
        ]
    elif partner.ndim > 1 and edge.position == 1:
        kind, lines = "batch", ["Why a transpose: {x} met every row of {other}, so the product sums over those rows."]
    else:
        return
    x, other = (write.formula(link.chain.symbol(factor), Binding.ATOM) for factor in (edge.input, partner))
    yield kind, [_sentence(write, line, x=x, other=other, turned=write.transposed.format(other)) for line in lines]


def _broadcast(link: Link, edge: Edge, stretched: tuple[int, ...], write: Text) -> Iterator[Remark]:
    x = edge.input
    if stretched != x.shape:
        name, axes = write.formula(link.chain.symbol(x), Binding.POWER), broadcast_axes(x.shape, stretched)
        which = f"axis {axes[0]}" if len(axes) == 1 else f"axes {', '.join(map(str, axes))}"
        words = f" was broadcast from {shape(x.shape)} to {shape(stretched)}, so its gradient sums over {which}."
        yield f"broadcast {name}", [name + write.words(words)]


def _rows(links: list[Link], write: Text) -> Iterator[Remark]:
    x, name = links[0].input, write.name(links[0].chain.name(links[0].input))
    keys = [link.path[-1].node.params["key"] for link in links if link.path[-1].op is ops.index]
    keys = [key for key in keys if not isinstance(key, tuple) and np.asarray(key).dtype.kind in "iu"]
    reads = Counter(int(row) % len(x) for key in keys for row in np.ravel(key))
    if reads and (x.ndim > 1 or max(reads.values()) > 1):
        part, parts = ("row", "rows") if x.ndim > 1 else ("entry", "entries")
        line = f"Only the {parts} of {{x}} that were read get a gradient: {len(reads)} of {len(x)}."
        lines = [_sentence(write, line, x=name)]
        for row, count in reads.most_common(3):
            if count > 1:
                line = f"The {part} {{word}} was read {count} times, and its {count} gradients add up."
                lines.append(_sentence(write, line, word=write.key(row, x.labels)))
        yield f"rows {name}", lines
