"""Finding wrong gradients.

differences.py   slopes from the definition, and how far to trust them
checking.py      `gradcheck`
debugging.py     `debug`, which finds a NaN
comparison.py    `compare_gradient(s)`, for gradients derived by hand
  marking.py       whether one is right; leeway.py says how far from ours it may be
  mistakes.py      what people do wrong, and wrong_rules.py what they write for one op
  experiments.py   the gradient that a mistake gives
  diagnosis.py     whether that is the student's, and not by chance
  feedback.py      what the student is told
homework.py      `check_homework`, which marks a function as it was written in the same way
  pairing.py       which variable is the gradient of what
  blame.py         which line is at fault; edits.py has the small changes that it tries
  crashes.py       what to say of a line that cannot run
properties.py    `check_op`; layers.py has `check_backward` and engines.py `check_engine`. They share examples.py
strategies.py    the inputs that they draw
"""
