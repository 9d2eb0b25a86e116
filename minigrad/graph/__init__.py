"""What a recorded graph means. Derivations, pictures, pages and checkers all ask here, and guess nothing themselves.

graph.py    `Graph(loss)` gives the facts below, each worked out once. None, or "unknown", is an answer
wiring.py   who reads each node, which nodes are plain numbers, and the walk that all searches share
replay.py   the graph's values at other inputs
idioms.py   which nodes are a sigmoid, a softmax or a norm layer, found by running them beside the real thing
losses.py   which are a log loss, found in the same way
uses.py     how the leaves are used: as a bias, a table of words, a mask, one side of an error
roles.py    which leaves are therefore weights, inputs and targets
repeats.py  time steps (the same equations and weights) and layers (the same equations with other weights)
names.py    what each node is called
"""

from .graph import Graph, unrelated
from .idioms import Idiom
from .losses import LogLoss
from .names import Names, as_typed, split_subscript, subscript, superscript
from .repeats import Repeat
from .replay import BranchError, recompute, replay
from .wiring import by_birth, enclosing, key_parts, op_name, reached

__all__ = ["BranchError", "Graph", "Idiom", "LogLoss", "Names", "Repeat"]
__all__ += ["as_typed", "by_birth", "enclosing", "key_parts", "op_name", "reached", "recompute", "replay"]
__all__ += ["split_subscript", "subscript", "superscript", "unrelated"]
