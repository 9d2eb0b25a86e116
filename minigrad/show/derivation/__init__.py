"""The graph cut into equations, and the chain rule over them.

chain.py        the equations, and the links between them; gradients.py has their numbers
names.py        what each node is called; naming.py takes names from running code
derivation.py   the lines, with repeats.py (what to show once), textbook.py (ŷ − y) and remarks.py (the words)
glossary.py     the last lines, which define the names and signs that were used
program.py      the same gradient as NumPy code; replay.py runs a graph again
explanation.py  `explain`
"""

from .chain import Chain, Link
from .derivation import derive
from .gradients import norm, time_steps
from .remarks import remarks, use_labels
from .repeats import repeats
from .replay import replay
