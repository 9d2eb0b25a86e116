"""Softmax and its kin, written so that nothing overflows."""

import numpy as np

from ..core import Op, Value
from ..core.rules import kept
from .arguments import Axis, as_floats

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _softmax(z: Value, axis: Axis = -1) -> Value:
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return e / np.sum(e, axis=axis, keepdims=True)


softmax_ = Op("softmax", _softmax, lambda g, out, z, axis=-1: out * (g - np.sum(g * out, axis=axis, keepdims=True)))


def softmax(z: Value, axis: Axis = -1) -> Value:
    return softmax_(as_floats(z), axis=axis)


def _log_softmax(z: Value, axis: Axis = -1) -> Value:
    shifted = z - np.max(z, axis=axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


log_softmax_ = Op(
    "log_softmax", _log_softmax, lambda g, out, z, axis=-1: g - np.exp(out) * np.sum(g, axis=axis, keepdims=True)
)


def log_softmax(z: Value, axis: Axis = -1) -> Value:
    return log_softmax_(as_floats(z), axis=axis)


def _logsumexp(x: Value, axis: Axis = None, keepdims: bool = False) -> Value:
    peak = np.nan_to_num(np.max(x, axis=axis, keepdims=True), posinf=0, neginf=0)
    with np.errstate(divide="ignore"):  # entries that are all −inf rightly give −inf
        total = peak + np.log(np.sum(np.exp(x - peak), axis=axis, keepdims=True))
    return total if keepdims else np.squeeze(total, axis)


def _logsumexp_rule(g: Value, out: Value, x: Value, axis: Axis = None, keepdims: bool = False) -> Value:
    return kept(g, axis, keepdims) * softmax(x, axis=axis)


logsumexp_ = Op("logsumexp", _logsumexp, _logsumexp_rule)


def logsumexp(a: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return logsumexp_(as_floats(a), axis=axis, keepdims=keepdims)
