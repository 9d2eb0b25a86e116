"""The graph cut into equations, and the chain rule over them.

explanation.py  `explain`
chain.py        the equations, and the links between them; gradients.py has their numbers
idioms.py       a softmax or a norm layer as one step, however it was spelled
formulas.py     the steps put together into one formula, and tried against the engine
recurrence.py   the δ equations, written once for all time steps or layers
indices.py      formulas that differ only in their subscripts, as one
slides.py       what brief=True does to many equations
derivation.py   the steps one by one, with alike.py (what to show once) and remarks.py (the words)
jacobian.py     the derivative of an array
glossary.py     the last lines, which define the names and signs that were used
program.py      the same gradient as NumPy code
"""

from .alike import repeats
from .chain import Chain, Link
from .derivation import derive
from .gradients import norm
from .remarks import remarks, use_labels
