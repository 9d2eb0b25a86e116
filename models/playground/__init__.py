"""A static site that runs the engine and the models in a browser, with Pyodide.

On the lecturer's computer, building.py makes the site. In the student's browser, the page in site/ sends requests to
a worker, where answers.py answers them with these files.

program.py       runs the student's program, in the same surroundings.py each time; mistakes.py finds an error's line
survey.py        its inputs and weights, and its loss at other values
new_numbers.py   other values for an exercise
homework.py      Find my mistake
plots.py         `regions`, which a program may call to be given that plot beside its loss curve
"""

from .plots import regions

__all__ = ["regions"]
