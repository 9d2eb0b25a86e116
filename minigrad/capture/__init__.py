"""Users' code becomes a graph.

naming.py        `with mg.naming():`, for code that is written on tensors
recording.py     `mg.record(f, *args)`, for code that is not. It runs f under one of two tracers:
numpy_code.py    which swaps f's arrays for those of arrays.py, and its `np` for that of stand_ins.py
pytorch_code.py  which watches PyTorch's calls. translation.py and pytorch_table.py have our op for each call
                 (pytorch_calls.py makes a box of any other)
tracing.py       what the two share: following f line by line. undoing.py puts back what f changed
variables.py, bytecode.py, short_names.py
                 what variables hold, which of them a line uses, and what a tensor is called after them
"""

from .arrays import Found
from .naming import catch_up, index_name, naming
from .recording import Recording, record, recording, refuse_foreign
from .tracing import Assignment
from .variables import holders, is_variable

__all__ = [
    "Assignment", "Found", "Recording", "catch_up", "holders", "index_name", "is_variable", "naming", "record",
    "recording", "refuse_foreign",
]  # fmt: skip
