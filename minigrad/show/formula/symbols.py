"""Symbols: array look-alikes that write down what NumPy does to them. A rule run on symbols yields its formula."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...core import Op, Traced, Value
from ...functions import ops

BUILT_IN = {op for op in vars(ops).values() if isinstance(op, Op)}
_UFUNCS: dict[Any, np.ufunc] = {
    operator.pos: np.positive,
    operator.neg: np.negative,
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.pow: np.power,
    operator.matmul: np.matmul,
}


class Untraceable(TypeError):
    """A user's function did something that no formula can hold, such as calling math.erf."""


class Symbol(Traced, NDArrayOperatorsMixin):
    """A formula `head(*args, **kwargs)` together with its value.

    The head is an Op, a NumPy function, or one of the words "name", "gradient", "constant" and "opaque".
    """

    def __init__(self, head: Any, args: Sequence[Any], value: Value, kwargs: Mapping[str, Any] | None = None):
        self.head, self.args, self.value, self.kwargs = head, tuple(args), value, dict(kwargs or {})
        self.shape: tuple[int, ...] = np.shape(value)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.dtype = np.result_type(value)
        self.labels: Mapping[int, Sequence[str]] | None = None

    @staticmethod
    def record(op: Op, inputs: Sequence[Value], params: dict[str, Any]) -> Symbol:
        return of_op(op, [constant(x) for x in inputs], params, op.forward(*values(inputs), **params))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Symbol:
        if method != "__call__" or kwargs:
            raise Untraceable(ufunc.__name__)
        return _simplified(ufunc, [constant(x) for x in args])

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Value:
        if function in (np.shape, np.ndim, np.size):
            return function(*values(args), **kwargs)
        if "out" in kwargs:
            raise Untraceable(function.__name__)
        return call(function, *args, **kwargs)

    def __array__(self, dtype: Value = None, copy: bool | None = None) -> Value:
        raise Untraceable("conversion to an array")

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        """x.sum(...) is np.sum(x, ...)."""
        if name not in {"sum", "mean", "max", "min", "prod", "cumsum", "clip", "dot", "ravel", "astype", "copy"}:
            raise AttributeError(name)
        return lambda *args, **kwargs: call(getattr(np, name), self, *args, **kwargs)

    def reshape(self, *shape: Any) -> Symbol:
        return call(np.reshape, self, tuple(np.ravel(shape).tolist()))

    @property
    def T(self) -> Symbol:
        return call(np.transpose, self)

    def __getitem__(self, key: Any) -> Symbol:
        return call(operator.getitem, self, key)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)  # a rule's `if` takes the branch that it took on the numbers


def constant(x: Value) -> Symbol:
    return x if isinstance(x, Symbol) else Symbol("constant", (), np.asarray(x) if isinstance(x, list) else x)


def number_in(x: Symbol) -> float | None:
    """The number, if x is a plain one."""
    return float(x.value) if x.head == "constant" and not x.ndim else None


def values(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(values, x))
    return x.value if isinstance(x, Symbol) else x


def call(function: Any, *args: Any, **kwargs: Any) -> Symbol:
    """The formula of a call, as it stands."""
    with np.errstate(all="ignore"):
        value = function(*values(args), **{key: values(x) for key, x in kwargs.items()})
    if not isinstance(value, np.ndarray | np.generic):
        raise Untraceable(function.__name__)
    return Symbol(function, args, value, kwargs)


def of_op(op: Op, inputs: Sequence[Symbol], params: Mapping[str, Any], value: Value) -> Symbol:
    """The formula of an op, in NumPy's terms where those are the more familiar."""
    if op is ops.index:
        return Symbol(operator.getitem, (*inputs, params["key"]), value)
    if op is ops.linear:
        return constant(op.forward(*inputs))
    function = _UFUNCS.get(op.forward, op.forward)
    return Symbol(function if op in BUILT_IN and isinstance(function, np.ufunc) else op, inputs, value, params)


def traced(function: Callable[..., Value], label: str, args: Sequence[Symbol], params: Mapping[str, Any]) -> Symbol:
    """Run a rule or a forward function on symbols. One that will not run on them stays a call named `label`."""
    try:
        return constant(function(*args, **params))
    except (TypeError, AttributeError, ValueError):
        return Symbol("opaque", args, function(*values(args), **params), {"label": label})


# Tidying. Each rewrite holds at any input, because programs are written from these formulas too.

_FOLDED = {np.add, np.subtract, np.power, np.equal, np.greater, np.less, np.less_equal, np.bitwise_and}


def _simplified(ufunc: np.ufunc, args: list[Symbol]) -> Symbol:
    a, b = args[0], args[-1]
    if ufunc in (np.multiply, np.divide, np.negative):
        return _product(Symbol(ufunc, args, 0.0), np.broadcast_shapes(a.shape, b.shape))
    if ufunc in _FOLDED and None not in map(number_in, args):
        return constant(call(ufunc, *args).value)
    if ufunc in (np.add, np.subtract) and a.dtype.kind == "f" and _is_zero(b):
        return a
    if ufunc is np.power and number_in(b) == 1:
        return a
    if ufunc is np.power and number_in(b) == 0 and not a.ndim:
        return constant(1.0)
    return call(ufunc, *args)


def _is_zero(x: Symbol) -> bool:
    return number_in(x) == 0 or (x.head is np.bitwise_and and any(map(_is_zero, x.args)))


def _factors(x: Symbol, power: int) -> list[tuple[Symbol, int]]:
    """A nest of products and quotients as one list of factors, each with the power 1 or −1."""
    if x.head is np.negative:
        return [(constant(-1.0), 1), *_factors(x.args[0], power)]
    if x.head is np.multiply or x.head is np.divide:
        return _factors(x.args[0], power) + _factors(x.args[1], power if x.head is np.multiply else -power)
    return [(x, power)]


def _product(x: Symbol, shape: tuple[int, ...]) -> Symbol:
    """Gather a product's numbers in front and its divisors behind, so that ½·2·x¹·1 is x."""
    factors = _factors(x, 1)
    if any(f.shape == shape and f.head is not np.broadcast_to for f, _ in factors):
        spread = [(constant(f.args[0]) if f.head is np.broadcast_to else f, n) for f, n in factors]
        factors = [pair for f, n in spread for pair in _factors(f, n)]  # the product broadcasts by itself
    numbers = {1: 1.0, -1: 1.0}
    powers: dict[tuple[int, int], tuple[Symbol, int]] = {}
    for f, n in factors:
        if (number := number_in(f)) is not None:
            numbers[n] *= number
        else:
            key = id(f), n if f.ndim else 0  # only scalars cancel: an array also carries the shape
            powers[key] = f, powers.get(key, (f, 0))[1] + n
    top, bottom = numbers[1], numbers[-1]
    if bottom and top.is_integer() and bottom.is_integer():
        common = math.copysign(math.gcd(int(top), int(bottom)), bottom)
        top, bottom = top / common, bottom / common
    result = _multiplied(top, [(f, n) for f, n in powers.values() if n > 0])
    below = [(f, -n) for f, n in powers.values() if n < 0]
    return call(np.divide, result, _multiplied(bottom, below)) if below or bottom != 1 else result


def _multiplied(number: float, powers: list[tuple[Symbol, int]]) -> Symbol:
    factors = [f if n == 1 else call(np.power, f, constant(n)) for f, n in powers]
    if not factors:
        return constant(number)
    if abs(number) != 1 or factors[0].dtype.kind != "f":  # truth values need a number to make them numbers
        factors.insert(0, constant(abs(number)))
    result = factors[0]
    for factor in factors[1:]:
        result = call(np.multiply, result, factor)
    return call(np.negative, result) if number < 0 else result
