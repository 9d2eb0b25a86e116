"""The diagram that textbooks draw, derived from the graph.

network    which nodes are layers, and which are time steps
parts      the rows of those layers that one picture shows
symbols    what layers and weights are called
equations  the equation of each part
blocks     how each looks: a strip of cells, circles, a gated cell, bars
grid       where each stands
arrows     what joins them
diagram    all of it, with the equations at the side
"""

from .diagram import Layers
from .network import NoLayers
