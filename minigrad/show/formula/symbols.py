"""Formula trees, and the tracer that builds them: a symbol is an array look-alike that writes down what NumPy does
to it. So a rule that is run on symbols yields its own formula."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...core import Op, Traced, Value
from ...functions import ops

Labels = Mapping[int, Sequence[str]] | None
_UFUNCS: dict[Any, np.ufunc] = {
    **{operator.pos: np.positive, operator.neg: np.negative, operator.add: np.add, operator.sub: np.subtract},
    **{operator.mul: np.multiply, operator.truediv: np.divide, operator.pow: np.power, operator.matmul: np.matmul},
}
RELATIONS = (np.greater, np.less, np.greater_equal, np.less_equal, np.equal, np.not_equal)
CONNECTIVES: dict[Any, str] = {
    **{np.logical_and: "and", np.logical_or: "or", np.logical_not: "not"},
    **{np.bitwise_and: "and", np.bitwise_or: "or", np.invert: "not"},
}
_IN_PLACE = ("sort", "partition", "put", "resize")  # methods that differ from NumPy's function of the same name
_branches: ContextVar[list[Symbol] | None] = ContextVar("branches", default=None)


class Untraceable(TypeError):
    """A user's function did something that no formula can hold, such as calling math.erf."""


@dataclass(eq=False, repr=False)
class Symbol(Traced, NDArrayOperatorsMixin):
    """A formula `head(*args, **kwargs)` together with its value. The head is an Op, a function, or one of these words:

    "name" (x), "gradient" (∂L/∂x), "constant" (2), "opaque" (a rule that would not run on symbols); and for the lines
    of a derivation "factors" (a · b · c), "terms" (a + b + c), "equation" (a = b), "series" (Σ_t a), "place" ([2, 0])
    and "words" (prose around formulas).
    """

    head: Any
    args: Sequence[Any]
    value: Value = 0.0
    kwargs: dict[str, Any] = field(default_factory=dict)
    labels: Labels = None  # words for the positions along some axes

    def __post_init__(self) -> None:
        array = np.asarray(None if isinstance(self.value, tuple | list) else self.value)  # np.split gives several
        self.shape, self.ndim, self.size, self.dtype = array.shape, array.ndim, array.size, array.dtype

    @cached_property
    def form(self) -> str:
        """The same for two formulas that are written alike, whichever way round their sums and products are."""
        parts = [*map(_form, self.args), *(f"{key}={_form(x)}" for key, x in self.kwargs.items())]
        parts = sorted(parts) if self.head is np.add or self.head is np.multiply else parts
        return f"{self.head}({','.join(parts)}{_form(self.value) if self.head == 'constant' else ''})"

    @property
    def function(self) -> Any:
        """What computes it: the head, or an op's forward function."""
        return self.head.forward if isinstance(self.head, Op) else self.head

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Value:
        value = op.forward(*values(inputs), **values(params))
        return _unpacked(of_op(op, [constant(x) for x in inputs], params, value))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Value:
        if method != "__call__" or kwargs:
            raise Untraceable(ufunc.__name__)
        if ufunc is np.divide and type(args[1]) is int and args[1] > 2:  # a rule's x.size
            args = args[0], count(args[1])
        return _unpacked(_simplified(ufunc, [constant(x) for x in args]))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        if function in (np.shape, np.ndim, np.size, np.result_type):
            return function(*values(args), **kwargs)
        if "out" in kwargs:
            raise Untraceable(function.__name__)
        test = args[0] if function is np.where and len(args) == 3 else None
        if isinstance(test, Symbol) and test.head is np.equal and test.args[0] is args[2] and not np.any(test.value):
            return call(guarded, args[2], call(function, *args))
        if function is np.broadcast_to:
            args = _leaner(args[0]), *args[1:]
        return _unpacked(call(function, *args, **kwargs))

    def __array__(self, dtype: Value = None, copy: bool | None = None) -> Value:
        raise Untraceable("conversion to an array")

    def __getattr__(self, name: str) -> Callable[..., Value]:
        """x.sum(...) is np.sum(x, ...), and likewise for every method of an array."""
        function = getattr(np, "ravel" if name == "flatten" else name, None)
        if name[0] == "_" or name in _IN_PLACE or not function or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        if name in ("reshape", "transpose"):  # x.reshape(2, 3) is np.reshape(x, (2, 3))
            return lambda *sizes: function(self, tuple(np.ravel(sizes).tolist())) if sizes else function(self)
        return lambda *args, **kwargs: function(self, *args, **kwargs)

    @property
    def T(self) -> Symbol:
        return constant(self.args[0]) if is_transposed(self) else call(np.transpose, self)

    @property
    def mT(self) -> Symbol:
        return call(np.matrix_transpose, self)

    def __getitem__(self, key: Any) -> Symbol:
        picked = call(operator.getitem, self, key)
        if self.head is np.broadcast_to and not np.ndim(values(same := self.args[0])):  # all its entries are one number
            return call(np.broadcast_to, same, picked.shape) if picked.ndim else constant(same)
        return picked

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        """A rule's `if` takes the branch that it took on the numbers."""
        if (taken := _branches.get()) is not None:
            taken.append(self)
        return bool(self.value)


@contextmanager
def branches() -> Iterator[list[Symbol]]:
    """The conditions that an `if` asks about in this block. Its formulas hold only while their answers stay."""
    taken: list[Symbol] = []
    token = _branches.set(taken)
    try:
        yield taken
    finally:
        _branches.reset(token)


def constant(x: Value, name: str | None = None) -> Symbol:
    if isinstance(x, Symbol):
        return x
    return Symbol("constant", [name] if name else [], np.asarray(x) if isinstance(x, list | tuple) else x)


def count(n: int) -> Symbol:
    """A number of examples or entries. It keeps its meaning: 2/6 is not reduced to 1/3."""
    return Symbol("constant", [], float(n), {"count": True})


def exactly(x: Value, counts: Collection[int] = ()) -> Symbol:
    """A number as it was probably typed: √2 for 1.414…, and 1/31 for 0.03226…."""
    if np.ndim(x) or not 1e-6 < abs(x) < 1e3 or x.dtype.kind != "f" or type(x)(f"{x:.4g}") == x:
        return constant(x)
    precision = np.finfo(x.dtype)
    for top, power in itertools.product((1, 2), (-1, 0.5, -0.5)):  # x is top times a whole number to this power
        whole = round(n := (abs(float(x)) / top) ** (1 / power))
        if 1 < whole < 10 ** (precision.precision / 3) and math.isclose(n, whole, rel_tol=4 * precision.eps):
            factor = count(whole) if whole in counts and power == -1 else constant(float(whole))
            factor = factor if power == -1 else call(np.sqrt, factor)
            return Term(Fraction(top if x > 0 else -top), {"": (factor, 1 if power > 0 else -1)}).symbol()
    return constant(x)


def words(*parts: str | Symbol) -> Symbol:
    return Symbol("words", parts)


def listed(items: Sequence[Symbol]) -> Symbol:
    """a, b, c"""
    return words(*[part for x in items for part in (", ", x)][1:])


def equation(left: Symbol, right: Symbol) -> Symbol:
    return Symbol("equation", [left, right])


def number_in(x: Symbol) -> float | None:
    """The number, if x is a plain one."""
    return float(x.value) if x.head == "constant" and not (x.ndim or x.args or x.kwargs) else None


def _form(x: Any) -> str:
    if type(x) in (list, tuple):
        return f"[{','.join(map(_form, x))}]"
    if isinstance(x, np.ndarray | np.generic | int | float):
        return f"{np.shape(x)}{hash(np.asarray(x, float).tobytes())}"
    return x.form if isinstance(x, Symbol) else repr(x)


def parts(x: Any) -> Iterator[Symbol]:
    """The formula and all the formulas in it."""
    if isinstance(x, Symbol):
        yield x
        x = [*x.args, *x.kwargs.values()]
    for part in x if type(x) in (list, tuple) else ():
        yield from parts(part)


def evaluated(x: Any, known: Callable[[Symbol], Value]) -> Any:
    """The formula's value, if its names and gradients had the `known` values."""
    if type(x) in (list, tuple):
        return type(x)(evaluated(part, known) for part in x)
    if not isinstance(x, Symbol) or x.head == "constant":
        return values(x)
    if isinstance(x.head, str):
        return known(x)
    settings = {key: evaluated(part, known) for key, part in x.kwargs.items()}
    return np.asarray(x.head(*evaluated(list(x.args), known), **settings), x.dtype)[()]


def values(x: Any) -> Any:
    """The same arguments with numbers in place of symbols."""
    if type(x) in (list, tuple):
        return type(x)(map(values, x))
    if type(x) is dict:
        return {key: values(item) for key, item in x.items()}
    return x.value if isinstance(x, Symbol) else x


def substituted(x: Any, old: Symbol, new: Symbol) -> Any:
    """The same formula with one part in place of another."""
    if type(x) in (list, tuple):
        return type(x)(substituted(part, old, new) for part in x)
    if not isinstance(x, Symbol):
        return x
    return new if x.form == old.form else replace(x, args=substituted(x.args, old, new))


def is_transposed(x: Symbol) -> bool:
    """Whether x is the transpose of a matrix."""
    return x.ndim == 2 and swaps_last_axes(x)


def swaps_last_axes(x: Symbol) -> bool:
    """Whether x is the transpose of a matrix, or of each matrix in a stack."""
    if x.head not in (np.transpose, np.matrix_transpose, ops.transpose):
        return False
    axes = x.args[1] if len(x.args) > 1 else x.kwargs.get("axes")
    if axes is None or x.ndim < 2:
        return x.ndim == 2 or x.head is np.matrix_transpose
    return [i % x.ndim for i in axes] == [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]


def is_condition(x: Symbol) -> bool:
    return x.head in RELATIONS or (x.head in CONNECTIVES and (x.dtype == bool or "logical" in x.head.__name__))


def is_built_in(op: Op) -> bool:
    return op in vars(ops).values()


def call(function: Any, *args: Any, **kwargs: Any) -> Symbol:
    """The formula of a call, as it stands."""
    with np.errstate(all="ignore"):
        value = function(*values(args), **values(kwargs))
    if not isinstance(value, np.ndarray | np.generic | int | float | tuple | list):
        raise Untraceable(function.__name__)
    return Symbol(function, args, value, kwargs)


def _unpacked(x: Symbol) -> Value:
    return tuple(x[i] for i in range(len(x))) if isinstance(x.value, tuple | list) else x


def of_op(op: Op, inputs: Sequence[Symbol], params: Mapping[str, Any], value: Value) -> Symbol:
    """The formula of an op, in NumPy's terms where those are the more familiar."""
    if op is ops.index:
        return Symbol(operator.getitem, (*inputs, params["key"]), value)
    if op is ops.linear:
        x, W, *b = inputs
        product = call(np.matmul, W, x) if x.ndim == 1 else call(np.matmul, x, W.T)
        return Symbol(np.add, (product, *b), value) if b else product
    function = _UFUNCS.get(op.forward, op.forward)
    familiar = isinstance(function, np.ufunc) and (is_built_in(op) or not any(op.rules))
    return Symbol(function if familiar else op, inputs, value, dict(params))


def traced(function: Callable[..., Value], label: str, args: Sequence[Symbol], params: Mapping[str, Any]) -> Symbol:
    """Run a rule or a forward function on symbols. One that will not run on them stays a call named `label`."""
    for settings in (params, values(dict(params))):  # a named index may be more than it can take
        try:
            return constant(function(*args, **settings))
        except (TypeError, AttributeError, ValueError, IndexError):
            continue
    return Symbol("opaque", args, function(*values(args), **settings), {"label": label})


def guarded(plain: Value, safe: Value) -> Value:
    """A rule may add [x = 0] to avoid log 0, or a term for ties. A program keeps it; the text, only if it happens."""
    return safe


def known_as(x: Value, *, letter: str) -> Value:
    """A part that a book gives a letter, such as σ, though no node holds it. Rewrites leave it in one piece."""
    return call(known_as, x, letter=letter) if isinstance(x, Symbol) else x


# Tidying. Each rewrite holds at any input, because programs are written from these formulas too.

_FOLDED = {np.add, np.subtract, np.power, np.equal, np.greater, np.less, np.less_equal, np.bitwise_and}


def _simplified(ufunc: np.ufunc, args: list[Symbol]) -> Symbol:
    if ufunc in (np.multiply, np.divide, np.negative):
        return _product(Symbol(ufunc, args))
    args = args if ufunc.signature else _unstretched(args)
    a, b = args[0], args[-1]
    if ufunc is np.matmul and (a.ndim, b.ndim) == (1, 2):
        return call(ufunc, b.T, a)  # a textbook's vectors are columns
    if ufunc in _FOLDED and None not in map(number_in, args):
        return constant(call(ufunc, *args).value)
    if ufunc in (np.add, np.subtract) and a.dtype.kind == "f" and _is_zero(b):
        return a
    if ufunc is np.add and any(f.head in (np.equal, np.bitwise_and) and not np.any(f.value) for f, _ in factors(b)):
        return call(guarded, a, call(ufunc, a, b))
    if ufunc is np.power and number_in(b) == 1:
        return a
    if ufunc is np.power and number_in(b) == 0 and not a.ndim:
        return constant(1.0)
    return call(ufunc, *args)


def _leaner(x: Symbol) -> Symbol:
    """x without a step that broadcasting would take by itself."""
    if x.head is np.broadcast_to or (x.head is np.expand_dims and x.shape[1:] == np.shape(values(x.args[0]))):
        return _leaner(constant(x.args[0]))
    if x.head == "constant" and x.ndim and x.size == 1 and not x.args:  # the gradient of a loss of shape (1,), say
        return constant(x.value.flat[0])
    if x.shape == (1,) and x.kwargs.get("keepdims"):
        return Symbol(x.head, x.args, x.value[0], x.kwargs | {"keepdims": False})
    return x


def _unstretched(operands: list[Symbol]) -> list[Symbol]:
    """The leaner operands, unless the result would lose its shape by that."""
    lean = [_leaner(x) for x in operands]
    if all(x is y for x, y in zip(lean, operands)):
        return operands
    same = np.broadcast_shapes(*(x.shape for x in lean)) == np.broadcast_shapes(*(x.shape for x in operands))
    return lean if same else operands


def _is_zero(x: Symbol) -> bool:
    return number_in(x) == 0 or (x.head is np.bitwise_and and any(map(_is_zero, x.args)))


def factors(x: Symbol, power: int = 1) -> list[tuple[Symbol, int]]:
    """A nest of products and quotients as one list of factors, each with the power 1 or −1."""
    if x.head is np.negative:
        return [(constant(-1.0), 1), *factors(x.args[0], power)]
    if x.head is np.multiply or x.head is np.divide:
        return factors(x.args[0], power) + factors(x.args[1], power if x.head is np.multiply else -power)
    return [(x, power)]


def _product(x: Symbol) -> Symbol:
    """Gather a product's numbers in front and its divisors behind, so that ½·2·x¹·1 is x."""
    found = factors(x)
    lean = _unstretched([f for f, _ in found])
    return Term.of([pair for f, (_, n) in zip(lean, found) for pair in factors(f, n)], arrays_cancel=False).symbol()


class Term(NamedTuple):
    """A number times factors, each to a power."""

    number: Fraction | float
    powers: dict[str, tuple[Symbol, int]]  # by the factor's form

    @staticmethod
    def of(found: Iterable[tuple[Symbol, int]], number: Fraction | float = 1, arrays_cancel: bool = True) -> Term:
        """An array also carries the product's shape, which x/x would lose by cancelling."""
        powers: dict[str, tuple[Symbol, int]] = {}
        for f, n in found:
            if (value := number_in(f)) is not None and math.isfinite(value) and (value or n > 0):
                number *= (Fraction(value) if value.is_integer() and abs(value) < 1e9 else value) ** n
            else:
                key = f.form if arrays_cancel or not f.ndim else f"{f.form}{n}"
                powers[key] = f, powers.get(key, (f, 0))[1] + n
        for key, (f, n) in list(powers.items()):
            if not n or (f.kwargs.get("count") and n < 0 and not number % f.value**-n):
                number *= Fraction(f.value) ** n if n else 1
                del powers[key]
        return Term(number, powers)

    def symbol(self) -> Symbol:
        top, bottom = self.number.as_integer_ratio() if isinstance(self.number, Fraction) else (self.number, 1)
        result = _multiplied(float(top), [(f, n) for f, n in self.powers.values() if n > 0])
        below = [(f, -n) for f, n in self.powers.values() if n < 0]
        return call(np.divide, result, _multiplied(float(bottom), below)) if below or bottom != 1 else result


def _multiplied(number: float, powers: list[tuple[Symbol, int]]) -> Symbol:
    found = [f if n == 1 else call(np.power, f, constant(n)) for f, n in powers]
    if not found:
        return constant(number)
    if abs(number) != 1 or found[0].dtype.kind != "f":  # truth values need a number to make them numbers
        found.insert(0, constant(abs(number)))
    result = reduce(lambda a, b: call(np.multiply, a, b), found)
    return call(np.negative, result) if number < 0 else result
