"""Shortcuts for training. Nothing here is needed to understand the engine, and `use_shortcuts(False)` turns all off.

recording.py  makes nodes with less work than Tensor.record
walk.py       the backward walk, adding gradients up in place
ops.py        quicker arithmetic for a few ops
guard.py      notices when the code that a shortcut equals has been edited; the shortcut then steps aside

Property tests hold each shortcut equal to the plain way.
"""

from .. import calls
from ..core import Op, Tensor, backward, op, tensor
from .guard import fingerprint
from .ops import SHORTCUTS
from .recording import OPERATORS, record
from .walk import gradients

CORE = "815f870e"  # the fingerprint of the files that these stand in for
_STAND_INS = {"record": staticmethod(record), "gradients": gradients, **OPERATORS}
_PLAIN = {name: vars(Tensor)[name] for name in _STAND_INS}
_CORE_IS_UNEDITED = fingerprint(op, tensor, backward, calls) == CORE


def use_shortcuts(on: bool) -> None:
    """With False, every tensor in this process runs on the plain code in core/: slower, with the same results."""
    for name, method in (_STAND_INS if on and _CORE_IS_UNEDITED else _PLAIN).items():
        setattr(Tensor, name, method)


def allowed(*ops: Op) -> bool:
    """Whether a shortcut, here or in a trainer, may stand in for these ops."""
    return Tensor.gradients is gradients and all(each in SHORTCUTS and SHORTCUTS[each].applies() for each in ops)
