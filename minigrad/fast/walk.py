"""The core's backward walk, tuned: it adds in place, and lets shortcuts stand in for rules."""

import sys
from collections.abc import Collection
from functools import cache

import numpy as np

from ..core import Tensor, Traced, Value, ancestors, backpropagate, descendants, fitted, pull_back
from ..modes import current
from .ops import SHORTCUTS, column_sums, sum_of_products
from .recording import SCALARS


def gradients(loss: Tensor, g: Value, wrt: Collection[Tensor] = ()) -> dict[Tensor, Value]:
    if isinstance(g, Traced) or current().step is not pull_back:
        return backpropagate(loss, g, wrt, current().step)
    _keep_freed_memory()
    nodes = ancestors(loss, since=min(x.born for x in wrt) if wrt else 0)
    wanted = descendants(wrt, nodes) if wrt else None
    grads = {loss: g}
    owned = set()  # the nodes whose gradient array nothing else holds, so that it can be added to in place
    products: dict[Tensor, list[Value]] = {}  # a shared weight's terms, to be computed as one large product

    for node in reversed(nodes):
        op, g = node.op, grads.get(node)
        if products and node in products:
            total = sum_of_products(products.pop(node))
            grads[node] = g = total if g is None else np.add(total, g, out=total)
            owned.add(node)
        if g is None:
            continue
        if op is None:
            if g.ndim and node not in owned:
                grads[node] = g.copy()  # or two leaves could share one array
            continue
        if node.params is SCALARS and wanted is None:  # all that the rest of this loop comes to, for two scalars
            a, b = node.inputs
            rule_a, rule_b = op.rules
            if a.requires_grad and rule_a:
                grads[a] = grads.get(a, _ZERO) + rule_a(g, node._data, a._data, b._data)
            if b.requires_grad and rule_b:
                grads[b] = grads.get(b, _ZERO) + rule_b(g, node._data, a._data, b._data)
            continue

        shortcut = SHORTCUTS.get(op)
        quick = shortcut.backward if shortcut and shortcut.backward and shortcut.applies() else None
        for position, source in enumerate(node.inputs):
            rule = op.rules[0 if op.variadic else position]
            if rule is None or not (source.requires_grad if wanted is None else source in wanted):
                continue
            total, x = grads.get(source), source._data
            if quick and (x.ndim or op.variadic) and x.dtype is g.dtype:
                result = quick(g, node, position, total if source in owned else None)
                if type(result) is tuple:
                    products.setdefault(source, []).append(result)
                    continue
                if result is not None:
                    if total is not None and source not in owned:
                        result += total
                    grads[source] = result
                    if x.ndim:
                        owned.add(source)
                    continue

            try:
                term = (op.rule(position) if op.variadic else rule)(g, node._data, *node.operands, **node.params)
            except Exception:
                term = pull_back(node, position, g)  # which fails again, and says where
            if type(term) is not type(x) or (x.ndim and (term.shape != x.shape or term.dtype is not x.dtype)):
                is_bias = type(term) is np.ndarray and x.shape == term.shape[-1:] != () and term.dtype is x.dtype
                term = column_sums(term) if is_bias else fitted(term, node, source)
            if total is None:
                grads[source] = term
            elif source in owned:
                total += term
            else:
                grads[source] = total + term
                if x.ndim:
                    owned.add(source)
    return grads


_ZERO = np.float64(0)


@cache
def _keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, and a training step spends up to 40 % of its time getting it again.

    So from the first backward() on, it is asked to keep up to 256 MB for reuse.
    """
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(-1, 256 << 20)  # M_TRIM_THRESHOLD
            mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD: arrays up to this size come from the kept memory
