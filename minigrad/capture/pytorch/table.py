"""PyTorch's calls in minigrad's ops. Most have the same name in both, and TABLE has the others.

calls.py compares each result with PyTorch's own. A call that we lack, or whose result differs for some rare setting,
becomes one box with PyTorch's gradient. So an entry needs to be right only for the usual arguments.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ... import functions as mg
from ... import nn
from ...core import Tensor, Value, plain
from ..translation import Function

_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "diagonal": "k"}


def on_tensors(name: str, args: Sequence[Value], kwargs: dict[str, Any]) -> Value:
    kwargs = {key: x for key, x in kwargs.items() if x is not None and key not in ("inplace", "_stacklevel")}
    return (TABLE.get(name) or mg.EXPORTED[name])(*args, **{_KEYWORDS.get(key, key): x for key, x in kwargs.items()})


def _named(x: Value, name: str) -> Value:
    if isinstance(x, Tensor) and x.op and x.name is None:
        x.name = name
    return x


def _sizes(sizes: Sequence[Any]) -> tuple[int, ...]:
    """PyTorch takes both view(2, 3) and view((2, 3))."""
    return tuple(map(int, np.ravel(sizes)))


def _spread(function: Function, x: Value, axis: Value = None, unbiased: bool = True, **settings: Any) -> Value:
    ddof = settings.pop("correction", int(unbiased))
    return function(x, axis, ddof=ddof, **settings)


def _extreme(name: str, x: Value, axis: Value = None, keepdims: bool = False) -> Value:
    function = getattr(np, name)
    if not isinstance(axis, int):
        return function(x) if axis is None else getattr(np, f"{name}imum")(x, axis)
    at = getattr(np, f"arg{name}")(x, axis=axis, keepdims=keepdims)
    if np.sum(plain(x) == function(plain(x), axis, keepdims=True)) > at.size:
        raise NotImplementedError("PyTorch gives a tie's whole gradient to one entry")
    return function(x, axis, keepdims=keepdims), at


def _split(x: Value, sizes: Value, axis: int = 0) -> Value:
    return np.split(x, range(sizes, x.shape[axis], sizes) if isinstance(sizes, int) else np.cumsum(sizes)[:-1], axis)


def _dropout(x: Value, p: float = 0.5, training: bool = True) -> Value:
    """The generator has been wound back, so PyTorch draws the same mask again."""
    if not training or not p:
        return x
    mask = torch.dropout(torch.from_numpy(np.ones_like(plain(x))), p, True).numpy()
    return x * Tensor(mask, "mask", requires_grad=False)


def _embedding(ids: Value, weight: Value, padding_idx: int | None = None, **settings: Any) -> Value:
    if any(settings.get(rare) for rare in ("max_norm", "scale_grad_by_freq")):
        raise NotImplementedError
    if padding_idx is None or not np.any(is_padding := ids == padding_idx % len(weight)):
        return weight[ids]
    return np.where(is_padding[..., None], plain(weight)[padding_idx], weight[ids])  # that row gets no gradient


def _cross_entropy(z: Value, y: Value, ignore_index: int = -100, reduction: str = "mean", **_: Any) -> Value:
    if z.ndim > 2:  # PyTorch has the classes on axis 1
        z, y = np.moveaxis(z, 1, -1), np.moveaxis(y, 1, -1) if y.ndim == z.ndim else y
    counts = y != ignore_index if y.ndim < z.ndim and np.any(y == ignore_index) else None
    return mg.cross_entropy(z, y, counts, reduction)


# minigrad's own layers keep their weights as PyTorch's do, so they can run on PyTorch's.


def _with(layer: nn.Module, **members: Any) -> Function:
    vars(layer).update(members)
    return layer.forward


def _layer_norm(x: Value, shape: Value, weight: Value = None, bias: Value = None, eps: float = 1e-5) -> Value:
    return _with(nn.LayerNorm(shape, eps), weight=weight, bias=bias)(x)


def _batch_norm(x: Value, mean: Value, variance: Value, *, eps: float, **members: Any) -> Value:
    layer = nn.BatchNorm1d(x.shape[1], eps, affine=False, track_running_stats=not members["training"])
    forward = _with(layer, running_mean=mean, running_var=variance, **members)
    return forward(x) if x.ndim < 4 else forward(x.reshape(*x.shape[:2], -1)).reshape(x.shape)


def _cell(kind: Function, x: Value, state: Value, *weights: Value) -> Value:
    members = dict(zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], weights))
    return _with(kind(1, weights[1].shape[1], bias=False), **members)(x, state)


def _recurrent(kind: Function, x: Value, start: Value, weights: Sequence[Value], *settings: Any) -> Value:
    _, layers, dropout, training, both_ways, batch_first = settings
    is_lstm, runs = isinstance(start, list | tuple), layers * (1 + both_ways)
    each = len(weights) // runs
    last: list[list[Value]] = []  # each run's last state
    steps = [x[:, t] if batch_first else x[t] for t in range(x.shape[batch_first])]
    for layer in range(layers):
        if layer and dropout and training:
            steps = list(_dropout(np.stack(steps), dropout))
        directions = []
        for order in (1, -1)[: 1 + both_ways]:
            run, outputs = len(last), []
            state = [part[run] for part in start] if is_lstm else [start[run]]
            for step in steps[::order]:
                new = _cell(kind, step, state if is_lstm else state[0], *weights[run * each : (run + 1) * each])
                state = [_named(part, name) for part, name in zip(new if is_lstm else [new], "hc")]
                outputs.append(state[0])
            directions.append(outputs[::order])
            last.append(state)
        steps = [np.concatenate(pair, -1) for pair in zip(*directions)] if both_ways else directions[0]
    return np.stack(steps, int(batch_first)), *(np.stack(parts) for parts in zip(*last))


# Attention


def _attention(q: Value, k: Value, v: Value, masks: Sequence[Value], dropout: float, scale: Any = None) -> Value:
    """The result and the weights. A mask is added to the scores, or is True where a position is hidden."""
    scores = q @ np.swapaxes(k, -1, -2)
    scores = scores / math.sqrt(q.shape[-1]) if scale is None else scores * scale
    for mask in masks:
        scores = np.where(mask, -np.inf, scores) if mask.dtype == bool else scores + mask
    attention = _dropout(_named(mg.softmax(_named(scores, "scores")), "attention"), dropout)
    return attention @ v, attention


def _scaled_dot_product(q: Value, k: Value, v: Value, attn_mask: Value = None, *rest: Any, **settings: Any) -> Value:
    settings |= dict(zip(["dropout_p", "is_causal"], rest))
    allowed = np.tri(q.shape[-2], k.shape[-2], dtype=bool) if settings.get("is_causal") else attn_mask
    masks = [] if allowed is None else [~allowed if allowed.dtype == bool else allowed]
    return _attention(q, k, v, masks, settings.get("dropout_p", 0), settings.get("scale"))[0]


def _multi_head(*args: Value, attn_mask: Value = None, key_padding_mask: Value = None, **settings: Any) -> Value:
    *sources, size, heads, W, b, _, _, _, dropout, W_out, b_out = args

    def by_head(i: int) -> Value:  # (steps, batch, size) becomes (batch, heads, steps, size / heads)
        rows = slice(i * size, (i + 1) * size)
        x = _named(mg.linear(sources[i], W[rows], None if b is None else b[rows]), "qkv"[i])
        return x.reshape(len(x), -1, heads, size // heads).transpose(1, 2, 0, 3)

    q, k, v = map(by_head, range(3))
    masks = [] if attn_mask is None else [attn_mask if attn_mask.ndim == 2 else attn_mask.reshape(*q.shape[:3], -1)]
    masks += [] if key_padding_mask is None else [key_padding_mask.reshape(len(q), 1, 1, -1)]
    context, attention = _attention(q, k, v, masks, dropout * settings["training"])
    out = mg.linear(_named(context.transpose(2, 0, 1, 3).reshape(sources[0].shape), "context"), W_out, b_out)
    if not settings["need_weights"]:
        return out
    attention = attention.mean(1) if settings["average_attn_weights"] else attention
    return out, attention if out.ndim == 3 else attention[0]


def _same(x: Value, *args: Any, **kwargs: Any) -> Value:
    return x if isinstance(x, Tensor) else x.astype(float)  # the mask of (z > 0).float()


_OPERATORS = ("add", "sub", "mul", "pow", "neg", "eq", "ne", "lt", "le", "gt", "ge", "invert", "getitem")
TABLE: dict[str, Function] = {
    **{name: getattr(operator, name) for name in _OPERATORS},
    **{name: getattr(np, name) for name in ("amax", "amin", "argmax", "argmin", "sign")},
    **{name: partial(_spread, getattr(mg, name)) for name in ("var", "std")},
    **{name: partial(_extreme, name) for name in ("max", "min")},
    **dict.fromkeys(["mm", "bmm", "mv"], operator.matmul),
    **dict.fromkeys(["div", "truediv", "true_divide"], operator.truediv),
    **dict.fromkeys(["clone", "detach", "data", "contiguous", "to", "type", "type_as", "float", "double"], _same),
    **dict.fromkeys(["view", "reshape"], lambda x, *shape: x.reshape(_sizes(shape))),
    **dict.fromkeys(["view_as", "reshape_as"], lambda x, other: x.reshape(other.shape)),
    **dict.fromkeys(["t", "T"], np.transpose),
    **dict.fromkeys(["cat", "concat"], np.concatenate),
    "and": operator.and_,
    "or": operator.or_,
    "rsub": lambda x, other: other - x,
    "rdiv": lambda x, other: other / x,
    "rpow": lambda x, other: other**x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "copy": lambda x, new: np.broadcast_to(new, x.shape),
    "addmm": lambda b, x, W: x @ W + b,
    "clamp": mg.clip,
    "leaky_relu": lambda x, negative_slope=0.01: mg.leaky_relu(x, negative_slope),
    "silu": lambda x: x * mg.sigmoid(x),
    "log_sigmoid": mg.logsigmoid,
    "flatten": lambda x, start_dim=0, end_dim=-1: x.reshape((*x.shape[:start_dim], -1, *x.shape[end_dim:][1:])),
    "expand": lambda x, *sizes: np.broadcast_to(x, np.broadcast_shapes(x.shape, np.abs(_sizes(sizes)))),  # -1 is 1
    "unsqueeze": np.expand_dims,
    "transpose": lambda x, dim0, dim1: np.swapaxes(x, dim0, dim1),
    "mT": np.matrix_transpose,
    "permute": lambda x, *dims: np.transpose(x, _sizes(dims)),
    "repeat": lambda x, *counts: np.tile(x, _sizes(counts)),
    "split": _split,
    "chunk": lambda x, chunks, axis=0: _split(x, math.ceil(x.shape[axis] / chunks), axis),
    "unbind": lambda x, axis=0: list(np.moveaxis(x, axis, 0) if axis else x),
    "gather": lambda x, axis, index: np.take_along_axis(x, index, axis),
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "dropout": _dropout,
    "embedding": _embedding,
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "cross_entropy": _cross_entropy,
    "nll_loss": lambda log_p, y, reduction, **_: -getattr(np, reduction)(log_p[np.arange(len(y)), y]),
    "mse_loss": lambda o, y, reduction: mg.mse(o, y) if reduction == "mean" else np.sum((o - y) ** 2),
    "binary_cross_entropy": lambda p, y, reduction: -getattr(np, reduction)(y * np.log(p) + (1 - y) * np.log(1 - p)),
    "scaled_dot_product_attention": _scaled_dot_product,
    "multi_head_attention_forward": _multi_head,
}
_CELLS: dict[str, Function] = {"rnn_tanh": nn.RNNCell, "gru": nn.GRUCell, "lstm": nn.LSTMCell}
for _name, _kind in (_CELLS | {"rnn_relu": partial(nn.RNNCell, nonlinearity="relu")}).items():
    TABLE |= {_name: partial(_recurrent, _kind), f"{_name}_cell": partial(_cell, _kind)}
