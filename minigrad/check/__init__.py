"""Finding wrong gradients.

differences.py   slopes from the definition, and how far to trust them
checking.py      `gradcheck`
debugging.py     `debug`, which finds a NaN
comparison.py    `compare_gradient(s)`; marking.py says what is right, mistakes.py what people do wrong,
                 experiments.py runs a mistake backward, and diagnosis.py decides whether it matches
properties.py    `check_op`; layers.py has `check_backward` and engines.py `check_engine`. They share examples.py
strategies.py    the inputs that they draw
"""
