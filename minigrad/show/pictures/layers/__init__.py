"""The diagram that textbooks draw, derived from the graph.

network    which nodes are layers, and which are time steps
parts      the rows of those layers that one picture shows
equations  their symbols and equations
blocks     how each looks: a strip of cells, circles, a gated cell, bars
diagram    where each stands, and the arrows between them
"""

from .diagram import Layers
from .network import NoLayers

__all__ = ["Layers", "NoLayers"]
