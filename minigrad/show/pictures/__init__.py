"""The three views that `draw` (drawing.py) makes.

graph   scene.py chooses the boxes and arrows, with folding.py; cards.py fills a box, with cells.py; layout.py places
        them; figure.py writes it all as DOT, with markup.py; picture.py has Graphviz draw that
layers  layers/, and
flow    flow.py: both put shapes.py and lettering.py on a canvas.py, which painting.py turns into PNG or PDF
"""
