"""The rewrites that put a formula as a book has it, from its leaves upwards. Each holds at any value.

Inside a formula an array may be smaller than its place, where broadcasting would stretch it: 2 for 2·ones(3).
"""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...capture.translation import put
from ...functions import ops
from .algebra import collected, factored, is_sum, length, multiplied_out, negated, product, split, term, terms, times
from .algebra import total as added
from .symbols import RELATIONS, Symbol, Term, call, constant, guarded, number_in, parts, swaps_last_axes, values

_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide, np.negative, np.power, np.positive)
_RESHAPES = (np.reshape, np.expand_dims, np.squeeze, np.ravel, ops.reshape, ops.expand_dims, ops.squeeze)
_OPPOSITE = dict(zip(RELATIONS, (np.less_equal, np.greater_equal, np.less, np.greater, np.not_equal, np.equal)))
_MIRRORED = dict(zip(RELATIONS, (np.less, np.greater, np.less_equal, np.greater_equal, np.equal, np.not_equal)))


class Rewriter:
    """`meaning` gives the formula that a name stands for, or else the name itself. The `unnamed` are always replaced
    by theirs, and other names only where that shortens the result. `is_data` tells the names of inputs and targets."""

    def __init__(
        self, meaning: Callable[[Symbol], Symbol], unnamed: Callable[[Symbol], bool], is_data: Callable[[Symbol], bool]
    ):
        self.meaning, self.unnamed, self.is_data = meaning, unnamed, is_data
        self.typed: set[str] = set()  # the forms of the forward pass's differences, which are never turned round
        self.distributions: dict[str, Symbol] = {}  # the data that a rewrite found to sum to 1
        self.one_hot: set[str] = set()  # those of them that it also needs to be one-hot
        self._tidied: dict[str, Symbol] = {}

    def whole(self, x: Symbol, shape: tuple[int, ...] | None = None) -> Symbol:
        """x tidied, in its full shape."""
        return _stretched(self.tidy(x), x.shape if shape is None else shape)

    def tidy(self, x: Symbol) -> Symbol:
        if x.form not in self._tidied:
            self._tidied[x.form] = x  # taking factors out may lead back to x
            self._tidied[x.form] = result = self._rewritten(x)
            self._tidied.setdefault(result.form, result)
        return self._tidied[x.form]

    def _rewritten(self, x: Symbol) -> Symbol:
        head = x.head
        if isinstance(head, str):
            if head == "constant" and x.ndim and x.size == 1 and x.dtype.kind == "f" and not x.args:
                return constant(x.value.flat[0])
            return self.tidy(self.meaning(x)) if head == "name" and self.unnamed(x) else x
        if head in (guarded, np.positive, np.broadcast_to, ops.broadcast_to):
            return self.tidy(constant(x.args[0]))
        if head in _ARITHMETIC:
            return self._arithmetic(call(head, *(_as_numbers(self.tidy(constant(part))) for part in x.args)))
        if head in RELATIONS:
            return _compared(head, *map(self.tidy, x.args))
        if head is np.bitwise_and and len(tests := [test for test in x.args if not _is_always_true(test)]) == 1:
            return self.tidy(tests[0])
        if head is operator.getitem and isinstance(x.args[1], int | tuple) and (part := self._of_stack(x)) is not None:
            return part
        if head is np.where and 0 in (found := [number_in(constant(part)) for part in x.args[1:]]):
            test, a, b = map(constant, x.args)
            if np.isin(test.value, (0, 1)).all():
                opposite = call(_OPPOSITE[test.head], *test.args) if test.head in RELATIONS else 1.0 - test
                return self.tidy(test * a if found[1] == 0 else opposite * b)
        if head in _RESHAPES or (head is operator.getitem and _keeps_order(x.args[0].shape, x.args[1])):
            return self._reshaped(self.whole(x.args[0]), x.shape)
        if swaps_last_axes(x):
            return self._transposed(self.whole(x.args[0]))
        if head in (np.sum, ops.sum) and x.args[0].ndim and x.args[0].size and len(x.args) == 1:
            return self._summed(x.args[0], x.kwargs.get("axis"), x.kwargs.get("keepdims", False))
        is_masked = head is put and np.shape(values(x.kwargs["key"])) == x.shape and x.kwargs["key"].dtype == bool
        if is_masked and not x.args[1].ndim:  # h[h < 0] = 0
            return self.tidy(np.where(x.kwargs["key"], x.args[1], x.args[0]))
        if head is ops.scatter_add:
            return self._scattered(x)
        if head in (np.einsum, ops.einsum) and (same := _as_matrix_product(x)) is not None:
            return self.tidy(same)
        args = [self.whole(a) if isinstance(a, Symbol) and a.dtype.kind == "f" else a for a in x.args]
        if head in (np.matmul, np.outer, ops.outer) and all(isinstance(a, Symbol) for a in args):
            return self._matrix_product(np.matmul if head is np.matmul else np.outer, *args)
        if head is ops.sigmoid and (inner := term(args[0])).number < 0 and len(inner.powers) == 1:
            return self.tidy(1.0 - ops.sigmoid(_stretched(product(negated(inner)), x.shape)))
        if head is np.exp and (log := self.meaning(args[0])).head is ops.log_softmax:
            return self.tidy(ops.softmax(*log.args, **log.kwargs))
        return replace(x, args=args)

    def _arithmetic(self, x: Symbol) -> Symbol:
        """The shorter of the formula as it stands and the formula multiplied out, each with its factors taken out."""
        found = collected(terms(x)) if is_sum(x) else [self._unpicked(term(x))]
        best = added(factored(_joined_pieces(found), self.tidy))
        if len(found) == 1 and not any(map(self._has_divisor, [x, *(f for f, _ in found[0].powers.values())])):
            return self._signed(best)  # nothing could cancel
        opened = [multiplied_out(t, self._opened) for t in found]
        if None not in opened:
            flat = [t for part in opened for t in part or ()]
            if len(short := collected(flat)) < max(len(flat), 4):
                best = min(best, added(factored(short, self.tidy)), key=length)
        return self._signed(best)

    def _unpicked(self, t: Term) -> Term:
        """A one-hot y picks one entry of p, so y/(p · y) is y/p."""
        for key, (f, n) in t.powers.items():
            picked = self.tidy(self.meaning(f.args[0] if f.head is np.reshape else f)) if n < 0 else f
            sides = picked.args if picked.head is np.matmul else picked.args[0].args if picked.head is np.sum else ()
            is_product = len(sides) == 2 and (picked.head is np.matmul or picked.args[0].head is np.multiply)
            for p, y in itertools.permutations(sides) if n < 0 and is_product else ():
                is_target = y.form in t.powers and self.is_data(y) and np.isin(y.value, (0, 1)).all()
                if is_target and p.shape == y.shape and np.array_equal(y.value / f.value, y.value / p.value):
                    self.distributions[y.args[0]] = y
                    self.one_hot.add(y.args[0])
                    return Term.of([(p, n) if other == key else pair for other, pair in t.powers.items()], t.number)
        return t

    def _has_divisor(self, x: Symbol) -> bool:
        return any(part.head is np.divide for part in parts(self._opened(x)))

    def _opened(self, x: Symbol) -> Symbol:
        """Another way to write a factor, which may let it cancel."""
        if x.head is ops.sigmoid and (inner := term(x.args[0])).number < 0:
            return constant(1.0 - ops.sigmoid(_stretched(product(negated(inner)), x.shape)))
        meaning = self.meaning(x)
        return self.tidy(meaning) if meaning.head in _ARITHMETIC and length(meaning) <= 2 else x

    def _signed(self, x: Symbol) -> Symbol:
        """−(y − p)·a is (p − y)·a."""
        t = term(x)
        turned = self._turned(negated(t)) if t.number < 0 else None
        return x if turned is None else turned

    def _turned(self, t: Term) -> Symbol | None:
        """−t with no sign before it, if t starts with a difference that the user did not type."""
        f, n = next(((f, n) for f, n in t.powers.values() if n > 0 and f.head != "constant"), (None, 0))
        if f is None or n != 1 or f.form in self.typed:
            return None
        options = [added([negated(part) for part in terms(f)])] if f.head is np.subtract else []
        for i, side in enumerate(f.args if f.head in (np.matmul, np.outer) else ()):
            if (inner := self._turned(term(side))) is not None:
                options.append(call(f.head, *f.args[:i], inner, *f.args[i + 1 :]))
        found = [(options[0] if g is f else g, n) for g, n in t.powers.values()] if options else None
        return None if found is None else product(Term.of(found, t.number))

    def _scaled(self, scalars: Term, x: Symbol) -> Symbol:
        return self._signed(product(times(scalars, term(x))))

    def _matrix_product(self, head: Any, a: Symbol, b: Symbol) -> Symbol:
        """Scalars go outside, and a vector stands to the right of a matrix."""
        if head is np.matmul and (a.ndim, b.ndim) == (1, 2):
            a, b = self._transposed(b), a
        if head is np.matmul and a.ndim == b.ndim == 2 and 1 in (a.size, b.size):
            return self.tidy(a * b)
        (p, a), (q, b) = self._unscaled(a), self._unscaled(b)
        return self._scaled(times(p, q), call(head, a, b))

    def _unscaled(self, x: Symbol) -> tuple[Term, Symbol]:
        scalars, arrays = split(term(self.tidy(x)), lambda f: not f.ndim)
        return scalars, _stretched(product(arrays), x.shape)

    def _of_stack(self, x: Symbol) -> Symbol | None:
        """stack(a, b)[1] is b."""
        scalars, stack = self._unscaled(x.args[0])
        i, *rest = x.args[1] if type(x.args[1]) is tuple and x.args[1] else [x.args[1]]
        is_part = stack.head is ops.stack and not stack.kwargs.get("axis") and isinstance(i, int) and not rest
        return self._scaled(scalars, self.tidy(stack.args[i])) if is_part else None

    def _transposed(self, x: Symbol) -> Symbol:
        """(A·B)ᵀ is Bᵀ·Aᵀ, and Aᵀᵀ is A."""
        scalars, x = self._unscaled(x)
        if swaps_last_axes(x):
            return self._scaled(scalars, x.args[0])
        if x.head is np.outer:
            return self._scaled(scalars, call(np.outer, *x.args[::-1]))
        if x.head is np.matmul and min(a.ndim for a in x.args) > 1:
            return self._scaled(scalars, self.tidy(call(np.matmul, *(a.mT for a in x.args[::-1]))))
        return self._scaled(scalars, call(np.transpose if x.ndim == 2 else np.matrix_transpose, x))

    def _reshaped(self, x: Symbol, shape: tuple[int, ...]) -> Symbol:
        """A reshape moves inwards, where it may meet the reshape that it undoes."""
        lean, meaning = self.tidy(x), self.meaning(x)
        if x.shape == shape or not lean.ndim:
            return lean
        if lean.head in _ARITHMETIC and all(a.shape in ((), x.shape) for a in lean.args):
            return self.tidy(call(lean.head, *(np.reshape(a, shape) if a.ndim else a for a in lean.args)))
        if x.head is np.reshape or (meaning is not x and self.tidy(meaning).head is np.reshape):
            return self._reshaped(self.tidy(meaning).args[0], shape)
        if x.head is np.sum and (kept := np.sum(*x.args, **x.kwargs | {"keepdims": True})).shape == shape:
            return self.tidy(kept)
        return call(np.reshape, x, shape)

    def _summed(self, x: Symbol, axis: Any, keepdims: bool) -> Symbol:
        """What is the same all along the axis goes outside the sum, and probabilities sum to 1."""
        axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
        settings = {} if axis is None or x.ndim == len(axes) else {"axis": axis}
        settings |= {"keepdims": True} if keepdims and settings else {}

        def stays(f: Symbol) -> bool:
            sizes = (1,) * (x.ndim - f.ndim) + f.shape
            return not f.ndim or (keepdims and all(sizes[i] == 1 for i in axes))

        def summed(t: Term) -> Term:
            outside, inside = split(t, stays)
            if not inside.powers:
                return times(outside, Term(math.prod(x.shape[i] for i in axes), {}))
            rest = self.whole(product(inside), x.shape)
            return outside if self._sums_to_one(rest, axes) else times(outside, term(np.sum(rest, **settings)))

        together = term(self.tidy(x))
        apart = multiplied_out(together, lambda f: f) or [together]
        return self._signed(min(product(summed(together)), added(collected(list(map(summed, apart)))), key=length))

    def _sums_to_one(self, x: Symbol, axes: tuple[int, ...]) -> bool:
        if not np.all(x.value >= 0) or not np.allclose(np.sum(x.value, axes), 1, 0, 1e-6):
            return False
        if (meaning := self.meaning(x)).head is ops.softmax:
            return bool(meaning.kwargs.get("axis", -1) in (axes[0], axes[0] - x.ndim) and len(axes) == 1)
        names = [part for part in parts(x) if part.head in ("name", "gradient")]
        if any(part.head is ops.softmax or part.head == "opaque" for part in parts(x)) or not all(
            map(self.is_data, names)
        ):
            return False
        self.distributions |= {part.args[0]: part for part in names if part.dtype.kind == "f"}
        return True

    def _scattered(self, x: Symbol) -> Symbol:
        """The way back from P[y]: 1/P[y], put at y, is one_hot(y)/P."""
        g, key = x.args[0], x.kwargs["key"]
        if _keeps_order(x.shape, key) and g.size == x.size:
            return self._reshaped(self.whole(g), x.shape)
        place = Symbol("place", [key]).form

        def unpicked(f: Symbol) -> Symbol | None:
            """f as an array of the whole shape, if f is what the key picks from that array."""
            meaning = self.meaning(f)
            is_picked = meaning.head is operator.getitem and Symbol("place", meaning.args[1:]).form == place
            if is_picked and meaning.args[0].shape == x.shape:
                return self.tidy(meaning.args[0])
            if f.head in _ARITHMETIC and f.ndim == g.ndim:
                args = [a if number_in(a) is not None else unpicked(a) for a in f.args]
                return None if any(a is None for a in args) else call(f.head, *args)
            return None

        t, picks = term(self.tidy(g)), _one_hot(x)
        lifted = {
            form: new for form, (f, _) in t.powers.items() if picks is not None and (new := unpicked(f)) is not None
        }
        outside, inside = split(t, lambda f: not f.ndim or f.form in lifted)
        outside = Term.of([(lifted.get(form, f), n) for form, (f, n) in outside.powers.items()], outside.number)
        if picks is None:
            picks = call(x.head, _stretched(product(inside), g.shape), **x.kwargs)
            picks.labels = x.labels
        elif inside.powers:  # a weight for each row
            sizes = [n if n in g.shape else 1 for n in x.shape] if picks.head is not ops.one_hot else (*g.shape, 1)
            picks = picks * self._reshaped(_stretched(product(inside), g.shape), tuple(sizes))
        return self._scaled(outside, picks)


def _stretched(x: Symbol, shape: tuple[int, ...]) -> Symbol:
    if x.shape == shape:
        return x
    return call(np.reshape if x.size == math.prod(shape) else np.broadcast_to, x, shape)


def _as_numbers(x: Symbol) -> Symbol:
    return x if x.dtype.kind == "f" or (x.head == "constant" and not x.ndim) else call(np.multiply, constant(1.0), x)


def _compared(relation: Any, a: Symbol, b: Symbol) -> Symbol:
    """[0 < 1 − m] is [m < 1]."""
    if number_in(a) is not None and number_in(b) is None:
        return _compared(_MIRRORED[relation], b, a)
    if number_in(b) == 0 and a.head is np.subtract and any(number_in(side) is not None for side in a.args):
        a, b = a.args
    return call(_MIRRORED[relation], b, a) if number_in(a) is not None else call(relation, a, b)


def _is_always_true(test: Symbol) -> bool:
    """x ≤ ∞, as in the rule of a clip with one bound."""
    return test.head is np.less_equal and (number_in(test.args[0]) == -np.inf or number_in(test.args[1]) == np.inf)


def _keeps_order(shape: tuple[int, ...], key: Any) -> bool:
    """Whether an index only adds or drops axes of length 1, as p[:, 0] does to a column."""
    if any(np.ndim(values(part)) or isinstance(part, Symbol) for part in (key if type(key) is tuple else [key])):
        return False
    numbers = np.arange(math.prod(shape))
    return np.array_equal(np.ravel(numbers.reshape(shape)[key]), numbers)


def _one_hot(x: Symbol) -> Symbol | None:
    """Ones at the places that a scatter fills, if those are one class for each example."""
    key = x.kwargs["key"]
    for axis, part in enumerate(key if type(key) is tuple else [key]):
        classes, size = np.asarray(values(part)), x.shape[min(axis, x.ndim - 1)]
        if classes.dtype.kind in "iu" and classes.size * size == x.size and not _counts_rows(classes, axis, x):
            labels = (x.labels or {}).get(axis)
            named = replace(constant(part), labels={0: labels} if labels else None)
            if axis == x.ndim - 1 and classes.shape != x.shape[:-1]:
                named = call(np.reshape, named, x.shape[:-1])
            found = ops.one_hot(named, size=size)
            found = found.T if classes.ndim == 1 and not axis and x.ndim == 2 else found
            found = found if found.shape == x.shape else call(np.reshape, found, x.shape)
            if np.array_equal(found.value, ops.scatter_add(1.0, key=values(key), shape=x.shape)):
                return constant(found)
    return None


def _counts_rows(classes: Any, axis: int, x: Symbol) -> bool:
    return bool(classes.ndim == 1 and axis < x.ndim - 1 and np.array_equal(classes, np.arange(x.shape[axis])))


def _joined_pieces(found: list[Term]) -> list[Term]:
    """Slices of a vector that are put side by side, as the gradients of an LSTM's gates are."""
    pieces = [product(t) for t in found]
    if len(pieces) < 2 or any(x.head is not ops.scatter_add for x in pieces):
        return found
    numbers = np.arange(pieces[0].size).reshape(pieces[0].shape)
    if not all(x.shape == numbers.shape and x.args[0].shape[:-1] == x.shape[:-1] and x.args[0].ndim for x in pieces):
        return found
    places = [numbers[values(x.kwargs["key"])] for x in pieces]
    order = sorted(range(len(pieces)), key=lambda i: places[i].min(initial=0))
    if not np.array_equal(np.concatenate([places[i] for i in order], -1), numbers):
        return found
    return [term(ops.concatenate(*(pieces[i].args[0] for i in order), axis=-1))]


def _as_matrix_product(x: Symbol) -> Symbol | None:
    """An einsum of two arrays that is A·B, with either of them transposed or not."""
    subscripts, *operands = x.args if x.head is np.einsum else (x.kwargs["subscripts"], *x.args)
    inputs, _, result = subscripts.replace(" ", "").partition("->")
    arrays = [(indices, constant(a)) for indices, a in zip(inputs.split(","), operands) if indices]
    scalars = [a for indices, a in zip(inputs.split(","), operands) if not indices]
    for left, right in itertools.permutations(arrays) if len(arrays) == 2 and "." not in inputs else ():
        for (i, A), (j, B) in itertools.product(_either_way(*left), _either_way(*right)):
            batch, summed, column = j[:-2], j[-2:][0], j[-2:][1:]
            fits = i[-1] == summed and batch in ("", i[:-2]) and len({*i, *j}) == len(result) + 1
            if fits and result == i[:-1] + column:
                return constant(math.prod(scalars, start=A @ B))
    return None


def _either_way(indices: str, x: Symbol) -> list[tuple[str, Symbol]]:
    return [(indices, x), (indices[:-2] + indices[:-3:-1], x.mT)] if x.ndim > 1 else [(indices, x)]
