"""The right side of a part's equation: for its one row where that is true, and else for the whole arrays."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ....core import Tensor, Value
from ...formula import Binding, Symbol, Text
from ...formula.symbols import constant, of_op
from ..lettering import BELOW, UPRIGHT, raised, symbol, width
from .network import Layer, Network
from .operations import ACTIVATIONS, JOINS, MOVES, PRODUCTS, passed
from .parts import is_close
from .rows import Piece, marked
from .symbols import Symbols

_LONGEST = 200  # nodes in an equation that is written out
Spelling = Callable[[Layer, int | None], str]  # the symbol of a layer's row; with None, of all its rows


class _MixesRows(Exception):
    """The equation does not hold for one row alone."""


class _Printer(Text):
    def named(self, name: str) -> tuple[str, Binding]:
        return name, Binding.ATOM  # the minus in a subscript needs no brackets


def _printed(x: Symbol) -> str:
    return raised(_Printer(3).formula(x)).replace(" · ", "·").replace(", axis=−1)", ")")


def _name(text: str, value: Value) -> Symbol:
    return Symbol("name", [text], value)


def _negated(x: Symbol) -> Symbol:
    """w·x for −w·x, as in 1 / (1 + exp(−w·x))."""
    if x.head is np.negative:
        return Symbol(x.args[0].head, x.args[0].args, -x.value, x.args[0].kwargs)
    if x.head is np.matmul and x.args[0].head is np.negative:
        return Symbol(np.matmul, (_negated(x.args[0]), x.args[1]), -x.value)
    return Symbol(np.negative, [x], -x.value)


class Formula:
    """`spell` gives the symbols of the layers that the equation reads, and `index` is its own row's."""

    def __init__(self, network: Network, symbols: Symbols, spell: Spelling, index: str = "") -> None:
        self._network, self._rows, self._symbols = network, network.rows, symbols
        self._spell, self._index = spell, index
        self.stacks: dict[str, str] = {}  # a name for the vectors that attention weighs, and what it stands for
        self.is_whole = False

    def of(self, t: Tensor, row: int | None) -> str:
        network = self._network
        if len(network.reach([t], lambda x: x not in network.layers)) > _LONGEST:
            return "…"
        self._own = t
        try:
            if row is not None:
                return _printed(self._row(t, row))
        except _MixesRows:
            self.is_whole = True
        return _printed(self._whole(t))

    def _row(self, t: Tensor, row: int) -> Symbol:
        """Each op is run on the rows that it reads, to see that it gives this row."""
        network, value = self._network, self._rows.of(t)[row]
        if t in network.layers and t is not self._own:
            return _name(self._spell(network.layers[t], row), value)
        if t in network.attention:
            return _name(self._attention(t, self._index), value)
        if network.op(t) in MOVES:
            return self._joined(network.pieces(t, row, through=True), value)
        if t in network.idioms:
            if network.op(t) == "softmax" and not np.isclose(value.sum(), 1):
                raise _MixesRows
            return self._call(t, self._row(network.idioms[t].input, row), value)
        if network.op(t) == "conv1d" and t in network.products:
            window = "; ".join(_printed(self._row(t.inputs[0], read)) for read in self._rows_read(t, 0, row))
            W, *bias = (_printed(self._whole(x)) for x in t.inputs[1:])
            return _name(" + ".join([f"conv({W}, [{window}])", *bias]), value)
        inputs = [self._operand(t, position, row) for position in range(len(t.inputs))]
        params = {key: x for key, x in t.params.items() if key not in ("axis", "keepdims")}
        if network.op(t) in PRODUCTS and t in network.products:
            return self._product(t, inputs, value)
        try:
            result = t.op.forward(*(x.value for x in inputs), **params) if t.op else value
        except Exception:
            raise _MixesRows from None
        if not t.op or not is_close(np.ravel(result), value):
            raise _MixesRows
        if network.op(t) == "sum" and inputs[0].head is np.multiply and all(x.size > 1 for x in inputs[0].args):
            return Symbol(np.matmul, inputs[0].args, result)
        return of_op(t.op, inputs, params, result)

    def _rows_read(self, t: Tensor, position: int, row: int) -> list[int]:
        return marked(self._rows.of(t.inputs[position], passed(t, position, self._rows.only(t, row, np.nan))))

    def _operand(self, t: Tensor, position: int, row: int) -> Symbol:
        """What one row of t reads of one of its inputs."""
        network, x = self._network, t.inputs[position]
        if x in network.active:
            if not (t.op and t.op.rule(position)) or len(read := self._rows_read(t, position, row)) != 1:
                raise _MixesRows
            return self._row(x, read[0])
        whole = self._whole(x)
        if not x.ndim or (network.op(t) in PRODUCTS and position < 2):
            return whole
        try:
            rows = self._rows.of(t, np.broadcast_to(x.data, t.shape))
        except ValueError:
            raise _MixesRows from None
        if x.size <= rows.shape[1] and (rows == rows[0]).all() and (whole.head != "constant" or x.ndim == 1):
            return Symbol(whole.head, whole.args, rows[0], whole.kwargs) if whole.args else whole
        if x.op and x.inputs[0] in self._symbols.names and np.array_equal(x.inputs[0].data[: len(x.data)], x.data):
            return _name(symbol(self._symbols.names[x.inputs[0]], self._index), rows[row])  # P[:T] has P's rows
        return _name(symbol(_printed(whole), self._index) if whole.args else "const", rows[row])

    def _product(self, t: Tensor, inputs: list[Symbol], value: Value) -> Symbol:
        """W·x or x·W, as it was typed."""
        first = t.inputs[0] is self._network.products[t][0]
        (W, x), bias = inputs[:2] if first else inputs[1::-1], inputs[2:]
        first |= self._network.op(t) == "linear"
        for a, b in ((W, x), (x, W)) if first else ((x, W), (W, x)):
            if W.ndim in (1, 2) and a.shape[-1:] == b.shape[:1]:
                product = Symbol(np.matmul, (a, b), np.ravel(a.value @ b.value))
                total = Symbol(np.add, (product, *bias), product.value + bias[0].value) if bias else product
                if is_close(total.value, value):
                    return total
        raise _MixesRows

    def _joined(self, pieces: list[Piece], value: Value) -> Symbol:
        """Rows end to end, or a stretch of one."""
        terms, whole = [], pieces[0].tensor
        is_attention = whole in self._network.attention and whole not in self._network.layers
        if whole is not None and is_attention and all(x.tensor is whole for x in pieces):  # its heads, side by side
            return _name(self._attention(whole, self._index), value)
        for t, row, start, stop in pieces:
            if len(pieces) > 12 or not (t is None or t in self._network.active):
                raise _MixesRows
            term = constant(0) if t is None else self._row(t, row)
            is_stretch = t is not None and stop - start < self._rows.width(t)
            terms.append(Symbol(operator.getitem, (term, slice(start, stop)), value) if is_stretch else term)
        return terms[0] if len(terms) == 1 else _name(f"[{'; '.join(map(_printed, terms))}]", value)

    def _whole(self, t: Tensor) -> Symbol:
        network, symbols = self._network, self._symbols
        if t in network.layers and t is not self._own:
            return _name(self._spell(network.layers[t], None), t.data)
        name = symbols.names.get(t) or symbols.given.get(t)
        if name and t not in network.active and not (t.op and t in network.learned):
            return _name(symbol(name), t.data)
        if not t.op:
            is_mask = len(np.unique(t.data)) == 2 and (t.data == 0).any() and network.graph.role(t).kind != "target"
            if t.size == 1 or not t.data.any():
                return _name(_printed(constant(t.data.flat[0])), t.data) if t.ndim else constant(t.data)
            return _name("mask" if is_mask else "const", t.data)
        if t in network.attention and t is not self._own:
            return _name(self._attention(t), t.data)
        if t in network.idioms:
            return self._call(t, self._whole(network.idioms[t].input), t.data)
        if t in network.active and network.op(t) in MOVES:
            if self._rows.count(t) == 1:
                with suppress(_MixesRows):
                    return self._row(t, 0)
            if network.op(t) in JOINS and network.attention:
                name = symbols.stack(t)
                self.stacks[name] = _printed(self._op(t)).replace(", axis=0)", ")")
                return _name(name, t.data)
        return self._op(t)

    def _op(self, t: Tensor) -> Symbol:
        assert t.op
        return of_op(t.op, [self._whole(x) for x in t.inputs], t.params, t.data)

    def _call(self, t: Tensor, x: Symbol, value: Value) -> Symbol:
        """An idiom by its usual name."""
        name, idiom = self._network.op(t), self._network.idioms[t]
        if name == "sigmoid_of_negative":
            name, x = "sigmoid", _negated(x)
        own = self._rows.axes.get(t)
        along_rows = name not in ACTIVATIONS and own is not None and idiom.axis in (own, own - t.ndim)
        if name == "norm":
            name = "LayerNorm" if along_rows or t.ndim == 1 else "BatchNorm" if idiom.axis and t.ndim == 2 else name
        is_last = name != "softmax" or np.ndim(value) < 2 or idiom.axis == -1
        return _name(f"{name}({_printed(x)}{'' if is_last else f', axis={idiom.axis}'})", value)

    def _attention(self, t: Tensor, index: str = "") -> str:
        """Written out if it is short and plain; else as a call of what goes into it, of which `index` picks a row."""
        network = self._network

        def is_inner(x: Tensor) -> bool:
            is_stack = network.op(x) in JOINS and x.inputs[1:] and network.layers.keys() >= set(network.beneath(x))
            return x in network.active and x not in network.layers and network.op(x) != "norm" and not is_stack

        if t is self._own:
            text = _printed(self._op(t))
            if width(text) < 330 and not re.search(r"axis|reshape|einsum|squeeze|expand|None", text):
                if self._rows.count(t) > 1:
                    raise _MixesRows
                return text
        read = [x for node in network.reach([t], is_inner) for x in network.inputs(node) if x in network.active]
        known = set(read)
        weighed = network.reach([t], lambda x: x is not network.attention[t] and x in known)
        read.sort(key=set(weighed).__contains__)  # a query comes before the vectors that are weighed
        arguments = dict.fromkeys(_printed(self._whole(x)) for x in read if not is_inner(x))
        self.stacks = {
            name: re.sub(r", axis=\S+\)$", ")", held) for name, held in self.stacks.items()
        }  # of one example
        return f"attention({', '.join(arguments)})" + f"{BELOW}{index}{UPRIGHT}" * bool(index)
