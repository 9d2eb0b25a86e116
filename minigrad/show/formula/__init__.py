"""Formulas as trees, and the printers that write them.

symbols.py      the tree, and the tracer that gets one from a rule
entries.py      one entry of a matrix formula
notation.py     the printer for text; markup.py for HTML and LaTeX; python.py for NumPy
lines.py        the lines of a derivation; typesetting.py fits them on slides
spelling.py     numbers and names
parser.py       typed formulas, read into tensors, with tokens.py
"""

from .lines import Block, Line, Row, written
from .markup import Html, Latex
from .notation import Binding, Text
from .spelling import for_output, in_ascii, number, printable, shape, subscript_of
from .symbols import Labels, Symbol, constant, with_numbers

__all__ = [
    "Binding",
    "Block",
    "Html",
    "Labels",
    "Latex",
    "Line",
    "Row",
    "Symbol",
    "Text",
    "constant",
    "for_output",
    "in_ascii",
    "number",
    "printable",
    "shape",
    "subscript_of",
    "with_numbers",
    "written",
]
