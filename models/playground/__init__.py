"""A static site that runs the engine and the models in a browser, with Pyodide.

On the lecturer's computer, building.py makes the site. In the student's browser, the page in site/ sends requests to
a worker, where answers.py answers them by running the student's program with program.py. A program may call
`regions`, to be given that plot beside its loss curve.
"""

from .plots import regions

__all__ = ["regions"]
