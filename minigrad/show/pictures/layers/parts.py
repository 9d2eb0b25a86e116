"""What one picture shows of a network: a prediction, and the rows of each layer that it was computed from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ....core import Tensor, Value
from ..cells import softmax
from ..lettering import word
from .network import Layer, Network, NoLayers
from .operations import MAXIMA, PRODUCTS, looked_up, picks_entries
from .rows import marked
from .symbols import Words

_MOST, _FEW = 12, 7  # of words or time steps: how many may stand side by side, and how many do if there are more
MOST_NEURONS = 16  # in a layer that is drawn as circles
Place = tuple[Layer, int]  # a layer, and one of its rows


@dataclass(eq=False, repr=False)
class Part:
    """One vector: a layer's values for one example or position."""

    layer: Layer
    row: int
    value: Value  # of an output with classes, the probabilities
    shown: Value  # the same, unless other values are drawn in its place
    grad: Value  # None if no gradient reaches it
    labels: Sequence[str] | None = None  # a word for each entry
    word: str = ""  # the one that was looked up
    sources: list[Part] = field(default_factory=list)
    readers: list[Part] = field(default_factory=list)
    alike: list[Part] = field(default_factory=list)  # itself, and the others that the same equation computes
    joins: str = ""  # "concatenation", "mean", "sum" or "max", if that is all it does to its sources
    joined: list[Place] = field(default_factory=list)  # all that it then joins, shown or not
    shares: dict[Part, Value] = field(default_factory=dict)  # how much it then takes of each entry of a source
    attention: dict[Part, float] = field(default_factory=dict)  # on each source, averaged over the heads
    is_cut: bool = False  # it has more sources than are shown
    is_position: bool = False  # other rows of its tensor stand beside it, under the same symbol
    is_distribution: bool = False
    probabilities: Tensor | None = None  # the node that holds them, if there is one
    target: int | None = None
    id: str = ""

    @property
    def tensor(self) -> Tensor:
        return self.layer.tensor

    @property
    def kind(self) -> str:
        return self.layer.kind

    @property
    def nodes(self) -> list[Tensor]:
        """Its tensor, then the nodes between its sources and itself."""
        return self.layer.nodes[::-1] or [self.tensor]

    def entry(self, index: int) -> str:
        """The word of one entry, or else its number."""
        return word(self.labels[index]) if self.labels else str(index)


class Selection:
    """`parts` are in the order computed. `words` has the words of a table's rows or an output's entries."""

    def __init__(self, network: Network, limit: int, values: Mapping[Tensor, Value] | None, words: Words) -> None:
        self.network, self._rows, self._values, self._words = network, network.rows, values or {}, words
        self.notice = ""  # of what is left out
        self._found: dict[Place, Part] = {}
        self.over_batch: set[Layer] = set()  # layers whose every row depends on the whole batch
        self._read = cache(self._rows_read)
        predictions = self._predictions()
        # The last word of a text has the longest history. In a batch of points, any one will do.
        has_words = any(layer.kind == "word" or layer.loop for layer in network.layers.values())
        chosen = predictions[-1 if has_words else 0]
        self._gather(self._part(*chosen), limit)
        self._add_positions()
        for place in predictions[::-1][: 4 * _MOST]:  # the others of the same example, as at each step of an RNN
            if place not in self._found and self._belongs(place):
                self._gather(self._part(*place), limit)
        self.parts = sorted(self._found.values(), key=lambda part: (part.tensor.born, part.row))
        self.has_positions = any(x.attention and x.tensor in self._self_attending for x in self.parts)
        for i, part in enumerate(self.parts):
            part.id = f"p{i}"
            part.readers = [x for x in self.parts if part in x.sources]
            part.alike = [x for x in self.parts if x.layer is part.layer]
            attends = part.kind == "hidden" or part.attention or any(x.attention for x in part.readers)
            part.is_position = bool(self.has_positions and part.alike[1:] and attends and not part.word)
            if not part.alike[1:]:
                part.alike = [x for x in self.parts if x.layer.line == part.layer.line]
        self.outputs = [part for part in self.parts if part.kind == "output"]
        self.is_whole = len(self.outputs) == len(predictions)
        if {layer.line for layer, _ in predictions} != {part.layer.line for part in self.outputs} and not self.notice:
            raise NoLayers('this graph has several networks side by side, and layers shows one. Use view="graph"')
        if not self.is_whole and not self.notice:
            each = len(self.outputs) if not len(predictions) % len(self.outputs) else 1  # rows to an example
            count, what = len(predictions) // each, "Prediction" if has_words and each == 1 else "Example"
            self.notice = f"{what} {count if has_words else 1:,} of {count:,}."

    def _predictions(self) -> list[Place]:
        """The rows of the outputs, less those of a text that the loss masks out."""
        network, grads = self.network, self._words.chain.grads
        outputs = {x: self._rows.of(t, grads.get(t)) for t, x in network.layers.items() if x.kind == "output"}
        every = [(layer, row) for layer, rows in outputs.items() for row in range(len(rows))]
        masked = {x for x in outputs if x.tensor in grads and any(map(network.moves, network.readers[x.tensor]))}
        return [(layer, row) for layer, row in every if layer not in masked or outputs[layer][row].any()] or every

    def _part(self, layer: Layer, row: int) -> Part:
        if (layer, row) not in self._found:
            t, rows, grads = layer.tensor, self._rows, self._words.chain.grads
            terms = [rows.of(x, grads[x])[row] for x in layer.copies if x in grads]
            value, shown = rows.of(t)[row], rows.of(t, self._values.get(t))[row]
            part = self._found[layer, row] = Part(layer, row, value, shown, sum(terms) if terms else None)
            holders = [t, *(w for w, x in self.network.products.values() if x is t)]  # a one-hot picks a column
            if layer.kind == "word":
                table, id = t.inputs[0], int(np.ravel(looked_up(t))[row])
                by_columns = rows.axes[t] == 0
                words = self._words.of([table], table.shape[by_columns], axis=int(by_columns))
                part.word = words[id] if words else f"{'column' if by_columns else 'row'} {id}"
            elif layer.kind == "output":
                holders = [*self._read_classes(part), *layer.parameters]
            part.labels = self._words.of(holders, value.size) if layer.kind in ("input", "output") and t.ndim else None
        return self._found[layer, row]

    def _read_classes(self, part: Part) -> list[Tensor]:
        """If a softmax takes this very row, show its probabilities. The result is the tensors that hold it."""
        network, graph, holders = self.network, self.network.graph, [part.tensor]
        own = self._rows.of(part.tensor, self._rows.origins(part.tensor, network.rearranges))[part.row]
        softmaxes: list[tuple[Tensor, Value, Tensor | None, Value]]  # scores, axis, probabilities, target
        softmaxes = [(x.input, x.axis, x.output, None) for x in graph.idioms.values() if "softmax" in x.kind]
        softmaxes += [(z, x.axis, x.probabilities, x.target) for z, x in graph.losses.items() if x.kind == "softmax"]
        for z, axis, P, target in softmaxes:
            if not z.ndim or part.tensor not in set(network.beneath(z)):
                continue
            origins = np.moveaxis(self._rows.origins(z, network.rearranges), axis := _axis(z, axis), -1)
            if origins.shape[-1] == len(own) > 1 and (place := (origins == own).all(axis=-1)).any():
                part.is_distribution, holders = True, [*holders, z]
                if P is not None and network.op(P) == "softmax":
                    part.probabilities, holders = P, [*holders, P]
                if target is not None and np.count_nonzero(wanted := np.moveaxis(target, axis, -1)[place][0]) == 1:
                    part.target = int(np.argmax(wanted))
        if part.is_distribution:
            part.value, part.shown = softmax(part.value), softmax(part.shown)
        return holders

    def _gather(self, output: Part, limit: int) -> None:
        queue = [output]
        for part in queue:  # the list grows as we go: breadth first
            if len(queue) > limit and part.layer.sources:
                self.notice = f"Cut to the {len(queue):,} values nearest the output; raise limit= to see more."
            elif not part.sources:
                self._read_sources(part)
                queue += [x for x in part.sources if x not in queue]

    def _is_early(self, layer: Layer) -> bool:
        """Of a long run of steps, only the last few show."""
        last = max(x.step for x, _ in [*self._found, (layer, 0)] if x.loop == layer.loop)
        if is_early := last > _MOST and layer.step <= last - _FEW:
            self.notice = f"The last {_FEW} of {last:,} steps."
        return is_early

    @cached_property
    def _self_attending(self) -> set[Tensor]:
        """The layers whose rows attend to the same rows of the layer below."""
        count, parts = self._rows.count, self._found.values()
        return {x.tensor for x in parts if len(x.layer.sources) == 1 and count(x.tensor) > 1 and x.attention}

    def _add_positions(self) -> None:
        """A Transformer's last layers feed a prediction from one position only. The others stand beside it too."""
        rows = {x.row for part in self._found.values() for x in part.attention if part.tensor in self._self_attending}
        hidden = {layer for layer, _ in self._found if layer.kind == "hidden"}
        for layer in sorted(hidden, key=lambda layer: layer.tensor.born):
            for row in sorted(rows) if max(rows, default=0) < self._rows.count(layer.tensor) else ():
                if (layer, row) not in self._found and set(layer.sources) <= hidden:
                    self._read_sources(self._part(layer, row))

    def _rows_read(self, layer: Layer, row: int) -> list[Place]:
        if not layer.sources:
            return []
        network, found = self.network, []
        is_mixing = any(network.op(x) in PRODUCTS and x not in network.products for x in layer.nodes)
        for t, marks in network.sent(layer, self._rows.only(layer.tensor, row, np.nan)).items():
            rows = marked(marks)
            if len(rows) == len(marks) == self._rows.count(layer.tensor) > 1 and not is_mixing:
                rows = [row]  # the others come in only through the statistics of the batch
                self.over_batch.add(layer)
            found += [(network.layers[t], i) for i in rows]
        return found

    def _belongs(self, place: Place) -> bool:
        """It reads something that is shown already, through a few layers or a few more time steps."""
        new, meets, shown = [place], False, {layer for layer, _ in self._found}
        for layer, row in new:  # the list grows as we go
            is_deep = sum(x.kind != "word" and not x.loop for x, _ in new) > 4
            if is_deep or (layer.loop and (layer in shown or layer.step > _MOST)):
                return False
            read = self._read(layer, row)
            meets |= any(x in self._found and x[0].starts is None for x in read)
            new += [x for x in read if x not in self._found and x not in new]
        return meets and sum(part.kind == "output" for part in self._found.values()) < _MOST

    def _read_sources(self, part: Part) -> None:
        read = self._read(part.layer, part.row)
        shares: dict[Place, Value] = {}
        attention = self._attention(part)
        if len(read) > 1 and not (part.layer.parameters or part.layer.loop or attention):
            sent = self.network.sent(part.layer, self._rows.only(part.tensor, part.row, 1))
            shares = {(layer, row): sent[layer.tensor][row] for layer, row in read}
            part.joins, read = self._joining(part, read, shares)
        part.joined = read = [place for place in read if attention.get(place) != 0 or place[1] == part.row]
        if len(read) > (_MOST if part.joins or attention else MOST_NEURONS):
            part.is_cut, kept = True, read[:_FEW] if part.joins == "concatenation" else read[-_FEW:]
            if part.joins == "max":
                kept = sorted(read, key=lambda place: -shares[place].sum())[:_FEW]
            what = "words" if all(layer.kind == "word" for layer, _ in read) else "vectors"
            self.notice = f"{_FEW} of {len(read):,} {what} are shown."
            read = [place for place in read if place in kept]
        part.sources = [self._part(layer, row) for layer, row in read if not self._is_early(layer)]
        part.shares = {x: shares[x.layer, x.row] for x in part.sources if part.joins}
        if part.joins == "max" and part.tensor in self._values:
            part.shares = {x: x.shown == part.shown for x in part.sources}
        part.attention = {x: attention[x.layer, x.row] for x in part.sources if (x.layer, x.row) in attention}

    def _joining(self, part: Part, read: list[Place], shares: Mapping[Place, Value]) -> tuple[str, list[Place]]:
        """Told by the numbers, since there are many ways to write each. Padding that is masked out is no source."""
        value, unmasked = part.value, [source for source in read if shares[source].any()]
        # Equal rows have the same mean and maximum, and rows of 0 the same sum too, so the ops and the shares decide.
        is_max = any(self.network.op(t) in MAXIMA or picks_entries(t) for t in part.layer.nodes)
        pooling = "max" if is_max else "sum" if all(np.all(shares[source] == 1) for source in unmasked) else "mean"
        for name, sources in ("concatenation", unmasked), (pooling, read if is_max else unmasked):
            rows = [self._rows.of(layer.tensor)[row] for layer, row in sources]
            if rows and name == "concatenation":
                result = np.concatenate(rows)
                result = np.pad(result, (0, max(0, value.size - result.size)))
            elif len({row.size for row in rows}) == 1:
                result = getattr(np, name)(rows, axis=0)
            else:
                continue
            if is_close(result, value):
                return name, sources
        return "", read

    def _attention(self, part: Part) -> dict[Place, float]:
        """The weight of each vector in the layer's one weighted sum, averaged over the heads."""
        network, rows = self.network, self._rows
        if len(sums := [t for t in part.layer.nodes if t in network.attention]) != 1:
            return {}
        A, mark = network.attention[sums[0]], rows.only(part.tensor, part.row, np.nan)
        marks = network.back(part.tensor, mark, [A, *part.layer.inputs], set(part.layer.nodes) - {A})
        axis = _axis(A, network.idioms[A].axis)
        weights = np.moveaxis(self._values.get(A, A.data), axis, -1)
        weights = np.nan_to_num(weights[np.isnan(np.moveaxis(marks[A], axis, -1)).any(axis=-1)].mean(axis=0))
        # The vectors stand in the order of the one array that holds them all.
        for t in reversed(network.reach(sums, lambda t: t is not A and t in marks)):
            held = marked(rows.of(t, marks[t]))
            if len(held) == len(weights):
                pieces = [(piece, w) for row, w in zip(held, weights) for piece in network.pieces(t, row)]
                if all(piece.tensor in network.layers for piece, _ in pieces):
                    return {(network.layers[x.tensor], x.row): float(w) for x, w in pieces if x.tensor is not None}
        return {}


def _axis(t: Tensor, axis: Value) -> int:
    """A softmax over all axes, as of a column, is one over the longest."""
    return axis if isinstance(axis, int) else int(np.argmax(t.shape))


def is_close(a: Value, b: Value) -> bool:
    """Equal but for rounding."""
    largest = np.abs(b[np.isfinite(b)]).max(initial=0)
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-3, atol=1e-4 * largest, equal_nan=True)
