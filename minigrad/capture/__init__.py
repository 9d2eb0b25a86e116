"""Users' code becomes a graph.

naming.py        `with mg.naming():`, for code that is written on tensors
recording.py     `mg.record(f, *args)`, for code that is not. It runs f under one of two tracers:
numpy_code.py    which swaps f's arrays for those of arrays.py; translation.py has our op for each of NumPy's calls
pytorch/         which watches PyTorch's calls
tracing.py       what the two share: following f line by line. undoing.py puts back what f changed
variables.py     what variables hold, and what a tensor is called after them
bytecode.py      which variables a line uses
"""

from .naming import catch_up, index_name, naming
from .recording import Recording, record, recording, refuse_foreign
from .tracing import Assignment
from .variables import holders

__all__ = [
    "Assignment", "Recording", "catch_up", "holders", "index_name", "naming", "record", "recording", "refuse_foreign",
]  # fmt: skip
