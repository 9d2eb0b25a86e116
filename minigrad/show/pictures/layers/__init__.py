"""The diagram that textbooks draw, derived from the graph.

rows       an array as vectors, one for each example or position
operations what each node does in a network
network    which nodes are layers, and what feeds each
parts      the rows of those layers that one picture shows
symbols    what layers and weights are called
formulas   the right side of an equation, checked against the numbers
equations  the equation of each part, for any step where that holds
blocks     how each looks: a strip of cells, circles, a gated cell, bars
grid       where each stands
arrows     what joins them
diagram    all of it, with the equations at the side
"""

from .diagram import Layers
from .network import NoLayers
