"""What one picture shows of a network: a prediction, and the rows of each layer that it was computed from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....core import Tensor, Value
from ..cells import softmax
from ..lettering import word
from .network import Layer, Network, NoLayers, op_name

_MOST, _FEW = 12, 7  # of words or time steps: how many may stand side by side, and how many do if there are more
MOST_NEURONS = 16  # in a layer that is drawn as circles
_SOFTMAXES = {"softmax", "log_softmax", "cross_entropy", "soft_cross_entropy", "logsumexp"}
Place = tuple[Layer, int]  # a layer, and one of its rows


@dataclass(eq=False)
class Part:
    """One vector: a layer's values for one example or position."""

    layer: Layer
    row: int
    value: Value  # of an output with classes, the probabilities
    shown: Value  # the same, unless other values are drawn in its place
    grad: Value  # None if no gradient reaches it
    labels: Sequence[str] | None  # a word for each entry
    word: str = ""  # the one that was looked up
    sources: list[Part] = field(default_factory=list)
    readers: list[Part] = field(default_factory=list)
    alike: list[Part] = field(default_factory=list)  # itself, and the others that the same equation computes
    joins: str = ""  # "concatenation", "mean", "sum" or "max", if that is all it does to its sources
    shares: dict[Part, Value] = field(default_factory=dict)  # how much it then takes of each entry of a source
    attention: dict[Part, float] = field(default_factory=dict)  # on each source, averaged over the heads
    is_cut: bool = False  # it has more sources than are shown
    is_position: bool = False  # other rows of its tensor stand beside it, under the same symbol
    is_distribution: bool = False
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
    """`parts` are in the order computed."""

    def __init__(self, network: Network, limit: int, values: Mapping[Tensor, Value] | None = None) -> None:
        self.network, self._values = network, values or {}
        self.notice = ""  # of what is left out
        self._found: dict[Place, Part] = {}
        predictions = self._predictions()
        # The last word of a text has the longest history. In a batch of points, any one will do.
        has_words = any(layer.kind == "word" or layer.loop for layer in network.layers.values())
        chosen = predictions[-1 if has_words else 0]
        self._gather(self._part(*chosen), limit)
        self._add_positions()
        for layer, row in predictions:  # the others join in if they need nothing more, as at each step of an RNN
            if (layer, row) not in self._found and self._reads_only_shown(layer, row):
                self._read_sources(self._part(layer, row))
        self.parts = sorted(self._found.values(), key=lambda part: (part.tensor.born, part.row))
        for i, part in enumerate(self.parts):
            part.id = f"p{i}"
            part.readers = [x for x in self.parts if part in x.sources]
            part.alike = [x for x in self.parts if x.layer.role == part.layer.role]
            attends = part.attention or (part.kind == "input" and any(x.attention for x in part.readers))
            part.is_position = (
                bool(part.kind == "hidden" or attends) and sum(x.layer is part.layer for x in part.alike) > 1
            )
        self.outputs = [part for part in self.parts if part.kind == "output"]
        self.is_whole = len(self.outputs) == len(predictions)
        if not self.is_whole and not self.notice:
            if {layer.role for layer, _ in predictions} != {part.layer.role for part in self.outputs}:
                raise NoLayers('this graph has several networks side by side, and layers shows one. Use view="graph"')
            each = len(self.outputs) if self.outputs[0].is_position else 1  # rows to an example
            number, what = predictions.index(chosen) // each + 1, "Prediction" if has_words else "Example"
            self.notice = f"{what} {number:,} of {len(predictions) // each:,}."

    def _predictions(self) -> list[Place]:
        """The rows of the outputs, less those of a text that the loss masks out."""
        network, grads = self.network, self.network.chain.grads
        outputs = {x: network.rows(t, grads.get(t)) for t, x in network.layers.items() if x.kind == "output"}
        every = [(layer, row) for layer, rows in outputs.items() for row in range(len(rows))]
        masked = {x for x in outputs if x.tensor in grads and any(map(network.moves, network.readers[x.tensor]))}
        return [(layer, row) for layer, row in every if layer not in masked or outputs[layer][row].any()] or every

    def _part(self, layer: Layer, row: int) -> Part:
        if (layer, row) not in self._found:
            t, network = layer.tensor, self.network
            grad = network.rows(t, network.chain.grads[t])[row] if t in network.chain.grads else None
            value, shown = network.rows(t)[row], network.rows(t, self._values.get(t))[row]
            part = self._found[layer, row] = Part(layer, row, value, shown, grad, self._labels([t], t))
            if layer.kind == "word":
                id, words = int(np.ravel(t.params["key"])[row]), (t.inputs[0].labels or {}).get(0)
                part.word = words[id] if words else f"row {id}"
            elif layer.kind == "input":  # a one-hot picks one of its weight's columns, which may have the words
                part.labels = part.labels or self._labels([w for w, x in network.products.values() if x is t][:1], t)
            elif layer.kind == "output":
                self._read_classes(part)
        return self._found[layer, row]

    def _labels(self, holders: list[Tensor], t: Tensor) -> Sequence[str] | None:
        size = self.network.width(t)
        lists = (words for x in holders for _, words in sorted((x.labels or {}).items(), reverse=True))
        return next((words for words in lists if len(words) == size), None) if t.ndim else None

    def _read_classes(self, part: Part) -> None:
        """Scores that go through a softmax, however that was written, get the gradient ŷ − one_hot(target)."""
        after = self.network.after(part.tensor)
        part.labels = self._labels([*after, *part.layer.parameters], part.tensor)
        P = softmax(part.value)
        if part.grad is not None and any(op_name(t) in (*_SOFTMAXES, "exp") for t in after):
            error = P - (np.arange(len(P)) == np.argmin(part.grad))
            if np.abs(part.grad / np.abs(part.grad).sum() - error / np.abs(error).sum()).sum() < 0.01:
                part.is_distribution, part.target = True, int(np.argmin(part.grad))
        for t in (t for t in after if op_name(t) in _SOFTMAXES and len(P) > 1):  # which tell even with no gradient
            is_along_row = t.params.get("axis", -1) in (-1, t.inputs[0].ndim - 1) and not self.network.in_columns
            part.is_distribution |= is_along_row and part.tensor in set(self.network.beneath(t.inputs[0]))
            if op_name(t) == "cross_entropy" and t.inputs[0] is part.tensor and is_along_row:
                part.target = int(np.ravel(t.inputs[1].data)[part.row])
        if part.is_distribution:
            part.value, part.shown = P, softmax(part.shown)

    def _gather(self, output: Part, limit: int) -> None:
        queue = [output]
        for part in queue:  # the list grows as we go: breadth first
            if len(queue) > limit and part.layer.sources:
                self.notice = f"Cut to the {len(queue):,} values nearest the output; raise limit= to see more."
            else:
                self._read_sources(part)
                queue += [x for x in part.sources if x not in queue]

    def _is_early(self, layer: Layer) -> bool:
        """Of a long run of steps, only the last few show."""
        last = max(x.step for x, _ in [*self._found, (layer, 0)] if x.loop == layer.loop)
        if is_early := last > _MOST and layer.step <= last - _FEW:
            self.notice = f"The last {_FEW} of {last:,} steps."
        return is_early

    def _add_positions(self) -> None:
        """A Transformer's last layers feed a prediction from one position only. The others stand beside it too."""
        rows = {x.row for part in self._found.values() for x in part.attention}
        hidden = {layer for layer, _ in self._found if layer.kind == "hidden"}
        for layer in sorted(hidden, key=lambda layer: layer.tensor.born):
            for row in sorted(rows) if max(rows, default=0) < len(self.network.rows(layer.tensor)) else ():
                if (layer, row) not in self._found and set(layer.sources) <= hidden:
                    self._read_sources(self._part(layer, row))

    def _rows_read(self, layer: Layer, row: int) -> list[Place]:
        """Send NaN back from one row: unlike a real gradient, it also passes a weight of 0 or a dead unit."""
        network, found = self.network, []
        count = len(network.rows(layer.tensor))
        for t, marks in network.sent(layer, row, np.nan).items():
            rows = np.flatnonzero(np.isnan(marks).any(axis=1)).tolist()
            if len(rows) == len(marks) == count > 1:  # every row feeds every row: attention, or batch statistics
                mixed = any(op_name(x) in ("matmul", "einsum") and x not in network.products for x in layer.nodes)
                rows = rows if mixed else [row]
            found += [(network.layers[t], i) for i in rows]
        return found

    def _reads_only_shown(self, layer: Layer, row: int) -> bool:
        shown = {known for known, _ in self._found}
        return shown.issuperset(layer.sources) and set(self._rows_read(layer, row)) <= set(self._found)

    def _read_sources(self, part: Part) -> None:
        read = self._rows_read(part.layer, part.row) if part.layer.sources else []
        shares: dict[Place, Value] = {}
        if len(read) > 1 and not part.layer.parameters and not part.layer.loop:
            sent = self.network.sent(part.layer, part.row, 1)
            shares = {(layer, row): sent[layer.tensor][row] for layer, row in read}
            part.joins, read = self._joining(part, read, shares)
        attention = dict(zip(read, self._attention(part, len(read))))
        if len(read) > (_MOST if part.joins or attention else MOST_NEURONS):
            part.is_cut, kept = True, read[:_FEW] if part.joins == "concatenation" else read[-_FEW:]
            if part.joins == "max":
                kept = sorted(read, key=lambda place: -shares[place].sum())[:_FEW]
            self.notice = f"{_FEW} of {len(read):,} {'words' if part.joins or attention else 'values'} are shown."
            read = [place for place in read if place in kept]
        read = [place for place in read if attention.get(place) != 0 or place[1] == part.row]
        part.sources = [self._part(layer, row) for layer, row in read if not self._is_early(layer)]
        part.shares = {x: shares[x.layer, x.row] for x in part.sources if part.joins}
        if part.joins == "max" and part.tensor in self._values:
            part.shares = {x: x.shown == part.shown for x in part.sources}
        part.attention = {x: attention[x.layer, x.row] for x in part.sources if attention}

    def _joining(self, part: Part, read: list[Place], shares: Mapping[Place, Value]) -> tuple[str, list[Place]]:
        """Told by the numbers, since there are many ways to write each. Padding that is masked out is no source."""
        value, unmasked = part.value, [source for source in read if shares[source].any()]
        # Equal rows have the same mean and maximum, and rows of 0 the same sum too, so the ops and the shares decide.
        is_max = any(op_name(t) in ("max", "maximum") for t in part.layer.nodes)
        pooling = "max" if is_max else "sum" if all(np.all(shares[source] == 1) for source in unmasked) else "mean"
        for name, sources in ("concatenation", unmasked), (pooling, read if is_max else unmasked):
            rows = [self.network.rows(layer.tensor)[row] for layer, row in sources]
            if rows and name == "concatenation":
                result = np.concatenate(rows)
                result = np.pad(result, (0, max(0, value.size - result.size)))
            elif len({row.size for row in rows}) == 1:
                result = getattr(np, name)(rows, axis=0)
            else:
                continue
            if result.shape == value.shape and np.allclose(result, value, rtol=1e-4, atol=1e-7 * np.abs(value).max()):
                return name, sources
        return "", read

    def _attention(self, part: Part, count: int) -> list[float]:
        for t in self.network.attention.intersection(part.layer.nodes):
            T = t.shape[-1]
            examples, odd_rows = divmod(len(self.network.rows(part.tensor)), T)
            if T == count == t.shape[-2] and not odd_rows:  # the layer has a row for each position
                heads = self._values.get(t, t.data).reshape(examples, -1, T, T)[part.row // T, :, part.row % T]
                return [float(weight) for weight in np.nan_to_num(heads.mean(axis=0))]
        return []
