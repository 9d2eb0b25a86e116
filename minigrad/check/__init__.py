"""Finding wrong gradients.

differences.py   slopes from the definition, and how far to trust them
checking.py      `gradcheck`
debugging.py     `debug`, which finds a NaN
comparison.py    `compare_gradient(s)`, for gradients derived by hand
  marking.py       whether one is right
  mistakes.py      what people do wrong; loops.py finds their time steps
  experiments.py   the gradient that a mistake gives
  diagnosis.py     whether that is the student's, and not by chance
properties.py    `check_op`; layers.py has `check_backward` and engines.py `check_engine`. They share examples.py
strategies.py    the inputs that they draw
"""
