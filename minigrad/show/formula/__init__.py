"""Formulas as trees, and the printers that write them.

symbols.py      the tree, and the tracer that gets one from a rule
algebra.py      sums and products, tidied; rewrites.py puts a whole formula as a book has it
entries.py      one entry of a matrix formula
notation.py     the printer for text; latex.py for LaTeX; python.py for NumPy
lines.py        the lines of a derivation; typesetting.py fits them on slides
spelling.py     numbers and names
parser.py       typed formulas, read into tensors, with tokens.py
"""

from .latex import Latex
from .lines import Row, broken, written
from .notation import Binding, Text
from .spelling import check_digits, for_output, number, printable, shape, summed
from .symbols import Labels, Symbol, constant, substituted
