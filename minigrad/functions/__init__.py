"""The rest of NumPy, a family of ops to a file. On tensors these functions give tensors; on arrays, arrays.

A name in a family's `__all__` becomes `mg.name`. If NumPy has a function of that name, it becomes what that does on a
tensor, and methods.py makes it a method. An op whose function needs its name is written with an underscore: `softmax_`.
An op that training spends its time in has a quicker kernel at the end of its file; core/kernels.py says what that is.
To add an op, also name it in docs/reference.md and give it a line in tests/arguments.py, which has it tested to second
order, explained and drawn. If PyTorch spells it differently, say how in tests/peers/test_pytorch.py.

None takes `out=` or changes the `dtype=`. Where there is no derivative, the gradient is 0 for abs, relu, norm and std
at 0, x**0 at 0 and 0**b by b > 0; the negative slope for leaky_relu at 0; and 1 for clip at its bound. A tie in
maximum, minimum, max or min is divided equally, and in sort it keeps its order. Where a kink hides a second
derivative, as in norm(x)**2 at 0, asking for that is an error.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core import Op, rules
from ..core.dispatch import stand_in_for, with_numpys_arguments
from . import (
    activations,
    contractions,
    copying,
    diagonals,
    entrywise,
    joining,
    linalg,
    losses,
    probabilities,
    products,
    reductions,
    shapes,
    statistics,
)
from .activations import *  # noqa: F403
from .contractions import *  # noqa: F403
from .copying import *  # noqa: F403
from .diagonals import *  # noqa: F403
from .entrywise import *  # noqa: F403
from .joining import *  # noqa: F403
from .losses import *  # noqa: F403
from .probabilities import *  # noqa: F403
from .products import *  # noqa: F403
from .reductions import *  # noqa: F403
from .shapes import *  # noqa: F403
from .statistics import *  # noqa: F403

FAMILIES = (
    *(entrywise, reductions, statistics, shapes, joining, copying, products, contractions, diagonals),
    *(activations, probabilities, losses),
)
# Every built-in op, by its name: ops.tanh, ops.sum, ops.linear.
ops = SimpleNamespace(
    **{op.name: op for file in (rules, *FAMILIES, linalg) for op in vars(file).values() if isinstance(op, Op)}
)
EXPORTED: dict[str, Any] = {}

for family in FAMILIES:
    for name in family.__all__:
        function, numpys = getattr(family, name), getattr(np, name, None)
        if numpys:
            stand_in_for(numpys, function)
        if not isinstance(function, Op):
            function = with_numpys_arguments(function, name, numpys)
            function.__module__ = __name__  # where pickle will look for it
        EXPORTED[name] = function
for name in linalg.__all__:
    function, numpys = getattr(linalg, name), getattr(np.linalg, name)
    setattr(linalg, name, with_numpys_arguments(function, name, numpys))
    stand_in_for(numpys, function)
stand_in_for(np.amax, reductions.max)
stand_in_for(np.amin, reductions.min)
stand_in_for(np.positive, rules.identity)

globals().update(EXPORTED)
__all__ = [*EXPORTED, "linalg"]
