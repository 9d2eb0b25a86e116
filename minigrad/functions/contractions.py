"""Sums of products, written with an index for each axis: einsum("ij,jk->ik", A, B) is A @ B."""

import string
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core import Op, Value, describe, rules
from .arguments import as_array

__all__ = ["einsum", "inner", "tensordot"]

LETTERS = string.ascii_lowercase[8:] + string.ascii_lowercase[:8] + string.ascii_uppercase  # i, j and k first


def _spelled_out(subscripts: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """Each operand's indices and the result's, with letters in place of `...`."""
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    if not arrow:  # the result has the indices that appear once, in alphabetical order
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms = left.split(",")
    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands)]
    batch = "".join(c for c in LETTERS if c not in subscripts)[: max(hidden)]
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, hidden)]
    return terms, result.replace("...", batch)


def _einsum_rule(g: Value, out: Value, *operands: Value, position: int, subscripts: str, **settings: Value) -> Value:
    """The same sum, with g in the place of this operand, and this operand's indices as the result."""
    terms, result = _spelled_out(subscripts, operands)
    spare = (c for c in LETTERS if c not in "".join(terms))
    factors = list(zip(terms, operands))
    (own, x), factors[position] = factors[position], (result, g)
    wanted = ""
    for index, size in zip(own, x.shape):
        if index in wanted:  # "ii" read only the diagonal, so only the diagonal gets a gradient
            wanted += next(spare)
            factors.append((index + wanted[-1], np.eye(size, dtype=x.dtype)))
        else:
            wanted += index
            if not any((index, size) in zip(term, y.shape) for term, y in factors):  # a plain sum: all get the same
                factors.append((index, np.ones(size, x.dtype)))
    indices, arrays = zip(*factors)
    return np.einsum(f"{','.join(indices)}->{wanted}", *arrays, **settings)


einsum_ = Op(
    "einsum",
    lambda *operands, subscripts, **settings: np.einsum(subscripts, *operands, **settings),
    _einsum_rule,
    variadic=True,
)


def einsum(subscripts: Value, *operands: Value, optimize: Value = False) -> Value:
    if not isinstance(subscripts, str):  # NumPy's other form: einsum(A, [0, 1], B, [1, 2], [0, 2])
        given = (subscripts, *operands)
        operands = given[:-1:2]
        subscripts = ",".join(map(_as_letters, given[1::2])) + (f"->{_as_letters(given[-1])}" if len(given) % 2 else "")
    return einsum_(*operands, subscripts=subscripts, **{"optimize": True} if optimize else {})


def _as_letters(numbers: Sequence[Value]) -> str:
    return "".join("..." if n is Ellipsis else sorted(LETTERS)[n] for n in numbers)


def tensordot(a: Value, b: Value, axes: Value = 2) -> Value:
    a, b = as_array(a), as_array(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[i] for i in of_a] != [b.shape[j] for j in of_b]:
        raise ValueError(f"the axes {of_a} of {describe(a)} and {of_b} of {describe(b)} are summed, so they must match")
    left, shared = LETTERS[: a.ndim], dict(zip(of_b, of_a))
    right = "".join(LETTERS[shared.get(j, a.ndim + j)] for j in range(b.ndim))
    result = "".join(c for c in left + right if (left + right).count(c) == 1)
    return einsum(f"{left},{right}->{result}", a, b, optimize=True)


def inner(a: Value, b: Value) -> Value:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return rules.multiply(a, b)
    return rules.matmul(a, b) if b.ndim == 1 else tensordot(a, b, (-1, -1))
