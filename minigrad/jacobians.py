"""Every derivative of a function with many results: one backward walk for each result."""

import numpy as np

from .core import Value, leaves, rebuilt
from .core.grad import Argnums, Function, run
from .functions import reshape, stack


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every ∂f(x)[i]/∂x[j], in shape `f(x).shape + x.shape`."""

    def derivatives(*args: Value, **kwargs: Value) -> Value:
        value, gradient_from = run(f, argnums, args, kwargs)
        entries = np.arange(value.size).reshape(value.shape)
        rows = [gradient_from(entries == i) for i in range(value.size or 1)]  # an empty result needs one for its shape
        columns = zip(*map(leaves, rows))
        blocks = [reshape(stack(column)[: value.size], value.shape + column[0].shape) for column in columns]
        return rebuilt(rows[0], blocks)

    return derivatives
