"""What np.linalg does on tensors, and `mg.linalg`. A matrix is the last two axes; any before them are a batch."""

from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core import Op, Value
from ..core.corners import KINKED
from ..core.rules import kept
from .arguments import Axis, as_array
from .statistics import _product_of_others, in_a_safe_unit, unless_zero

__all__ = ["det", "inv", "norm", "slogdet", "solve"]

T = np.matrix_transpose


def _per_matrix(g: Value) -> Value:
    return g[..., None, None] if g.ndim else g


def _solve_by_matrix(g: Value, out: Value, A: Value, b: Value) -> Value:
    by_b = np.linalg.solve(T(A), g)
    return -np.outer(by_b, out) if b.ndim == 1 else -by_b @ T(out)


inv_ = Op("inv", np.linalg.inv, lambda g, out, A: -T(out) @ g @ T(out))
solve_ = Op("solve", np.linalg.solve, _solve_by_matrix, lambda g, out, A, b: np.linalg.solve(T(A), g))


def inv(a: Value) -> Value:
    return inv_(a)


def solve(a: Value, b: Value) -> Value:
    if np.ndim(b) == 1 and np.ndim(a) > 2:  # one vector for a batch of matrices
        return solve_(a, as_array(b)[:, None])[..., 0]
    return solve_(a, b)


# An entry's slope in a determinant is its cofactor. det(A)·inv(A)ᵀ would say the same, but not of a singular matrix.


def _cofactors(A: Value) -> Value:
    """For each entry, the signed determinant of A without that entry's row and column."""
    if not np.isfinite(A).all():
        return np.full_like(A, np.nan)
    U, s, Vt = np.linalg.svd(A)
    return np.sign(np.linalg.det(U @ Vt))[..., None, None] * (U * _product_of_others(s)[..., None, :]) @ Vt


def _cofactors_rule(g: Value, out: Value, A: Value) -> Value:
    """A row's cofactors are linear in each other row. So put g's row k in place of A's, and add up over k."""
    is_row_k = np.eye(A.shape[-1], dtype=bool)[:, :, None]  # [k, row, column]
    replaced = np.where(is_row_k, g[..., None, :, :], A[..., None, :, :])
    return np.sum(np.where(is_row_k, 0, cofactors(replaced)), axis=-3)


cofactors: Op = Op("cofactors", _cofactors, _cofactors_rule)
det_ = Op("det", np.linalg.det, lambda g, out, A: _per_matrix(g) * cofactors(A))


def _sign_of_det(A: Value) -> Value:
    """The sign of the determinant: 1, −1 or 0."""
    return np.linalg.slogdet(A).sign


def _logabsdet(A: Value) -> Value:
    """The log of the determinant's absolute value."""
    return np.linalg.slogdet(A).logabsdet


sign_of_det = Op("sign_of_det", _sign_of_det, None)
logabsdet = Op("logabsdet", _logabsdet, lambda g, out, A: _per_matrix(g) * T(np.linalg.inv(A)))


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


def det(a: Value) -> Value:
    return det_(a)


def slogdet(a: Value) -> SlogdetResult:
    return SlogdetResult(sign_of_det(a), logabsdet(a))


# A = U diag(s) Vᵀ. Two matrix norms need s; its rule needs U and V, and their rules give second derivatives.


def _singular_values(A: Value) -> Value:
    """The s of A = U diag(s) Vᵀ, largest first."""
    return np.linalg.svd(A, compute_uv=False)


def _singular_vectors(A: Value, side: str) -> Value:
    """The U (left) or the V (right) of A = U diag(s) Vᵀ."""
    U, _, Vt = np.linalg.svd(A, full_matrices=False)
    return U if side == "left" else np.matrix_transpose(Vt)


def _values_rule(g: Value, out: Value, A: Value) -> Value:
    return (singular_vectors(A, side="left") * g[..., None, :]) @ T(singular_vectors(A, side="right"))


def _vectors_rule(g: Value, U: Value, A: Value, side: str) -> Value:
    """Written for U. V is to Aᵀ what U is to A."""
    V, s = singular_vectors(A, side="right" if side == "left" else "left"), distinct(singular_values(A))[..., None, :]
    among_themselves = U @ ((T(U) @ g - T(g) @ U) / unless_zero(s**2 - T(s) ** 2) * s)
    out_of_their_span = (g - U @ (T(U) @ g)) / unless_zero(s)
    by_A = (among_themselves + out_of_their_span) @ T(V)
    return by_A if side == "left" else T(by_A)


def _distinct(s: Value) -> Value:
    """The singular values, once it is certain that no two are equal and none is 0. The rule above divides by both."""
    if np.any(np.diff(np.sort(s), prepend=0) <= np.sqrt(np.finfo(s.dtype).eps) * s.max(-1, keepdims=True)):
        raise ValueError("minigrad has no second derivative of a matrix norm where singular values are equal or 0")
    return s


distinct = Op("distinct", _distinct, lambda g, out, s: g)
singular_values: Op = Op("singular_values", _singular_values, _values_rule)
singular_vectors: Op = Op("singular_vectors", _singular_vectors, _vectors_rule)


def _norm(x: Value, ord: float = 2, axis: Value = None, keepdims: bool = False) -> Value:
    return in_a_safe_unit(lambda x, **along: np.linalg.vector_norm(x, ord=ord, **along), x, axis, keepdims)


def _norm_rule(g: Value, out: Value, x: Value, ord: float = 2, axis: Axis = None, keepdims: bool = False) -> Value:
    g, length = kept(g, axis, keepdims), kept(out, axis, keepdims)
    if ord == 2:
        return g * (x / unless_zero(length))  # 0 at x = 0, as for abs
    ratio = np.abs(x) / unless_zero(length)
    return g * np.sign(x) * (ratio > 0) * (ratio + (ratio == 0)) ** (ord - 1)


norm_ = Op("norm", _norm, _norm_rule)
KINKED.add(norm_)


def norm(x: Value, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False) -> Value:
    x = as_array(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if (ord is None and axis is None) or (ord, len(axes)) in ((None, 1), (2, 1), (None, 2), ("fro", 2)):
        return norm_(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        if ord == 0:
            return np.sum(x != 0, axis, dtype=x.dtype, keepdims=keepdims)
        if ord == 1:
            return np.sum(abs(x), axis, keepdims=keepdims)
        if ord in (np.inf, -np.inf):
            return (np.max if ord == np.inf else np.min)(abs(x), axis, keepdims=keepdims)
        return norm_(x, ord=ord, axis=axis, keepdims=keepdims)
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, np.inf, -np.inf):
        raise ValueError(f"there is no norm with ord={ord!r} over {len(axes)} axes: one is a vector, and two a matrix")
    A = x if axes == (x.ndim - 2, x.ndim - 1) else np.moveaxis(x, axes, (-2, -1))
    sizes = singular_values(A) if ord in ("nuc", 2, -2) else np.sum(abs(A), -2 if ord in (1, -1) else -1)
    result = np.sum(sizes, -1) if ord == "nuc" else np.max(sizes, -1) if ord in (1, 2, np.inf) else np.min(sizes, -1)
    return np.expand_dims(result, axes) if keepdims else result
