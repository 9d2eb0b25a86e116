"""What NumPy's own functions do when they are given a tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import functions, ops
from .op import Value

DIFFERENTIABLE: dict[Any, Callable[..., Value]] = {
    np.positive: ops.identity,
    np.negative: ops.negative,
    np.add: ops.add,
    np.subtract: ops.subtract,
    np.multiply: ops.multiply,
    np.divide: ops.divide,
    np.power: ops.power,
    np.square: lambda x: x**2,
    np.matmul: ops.matmul,
    np.abs: ops.absolute,
    np.exp: ops.exp,
    np.log: ops.log,
    np.sqrt: ops.sqrt,
    np.sin: ops.sin,
    np.cos: ops.cos,
    np.tanh: ops.tanh,
    np.maximum: ops.maximum,
    np.minimum: ops.minimum,
    np.where: ops.where,
    np.clip: lambda a, a_min=None, a_max=None, **bounds: functions.clip(a, **{"min": a_min, "max": a_max} | bounds),
    np.sum: functions.sum,
    np.mean: functions.mean,
    np.max: functions.max,
    np.amax: functions.max,
    np.min: functions.min,
    np.amin: functions.min,
    np.reshape: functions.reshape,
    np.ravel: lambda a: functions.reshape(a, -1),
    np.squeeze: functions.squeeze,
    np.expand_dims: functions.expand_dims,
    np.broadcast_to: functions.broadcast_to,
    np.transpose: functions.transpose,
    np.swapaxes: functions.swapaxes,
    np.matrix_transpose: lambda x: functions.swapaxes(x, -1, -2),
    np.concatenate: functions.concatenate,
    np.stack: functions.stack,
    np.dot: functions.dot,
    np.outer: functions.outer,
}

# Their results stay the same under a small change of input, so they lose no gradient by being plain NumPy.
GRADIENT_FREE = {
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.sign, np.isnan, np.isinf, np.isfinite, np.isclose, np.allclose, np.array_equal, np.any, np.all),
    *(np.argmax, np.argmin, np.argsort, np.shape, np.ndim, np.size, np.zeros_like, np.ones_like),
}


def differentiable_call(function: Any, args: tuple[Value, ...], kwargs: dict[str, Any]) -> Value:
    """Call minigrad's counterpart of a NumPy function, or say why there is none."""
    name = f"{getattr(function, '__module__', 'numpy')}.{function.__name__}".replace("numpy", "np")
    ours = DIFFERENTIABLE.get(function)
    if ours is None:
        raise TypeError(
            f"{name} has no derivative rule in minigrad. Write it with other ops, give it a rule with "
            "mg.Op(name, forward, rule), or call it on t.data if no gradient is needed."
        )
    if unsupported := kwargs.keys() - {"axis", "keepdims", "axes", "shape", "a_min", "a_max", "min", "max"}:
        raise TypeError(f"{name} does not take {unsupported.pop()}= when it is given a tensor")
    return ours(*args, **kwargs)
