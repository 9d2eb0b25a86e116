"""The step-through page: `explore` saves it, and `Steps` with `assets` puts it into another page.

story.py    the frames, with terms.py (their sums) and practice.py (their questions)
staging.py  the same frames in the layers view
panels.py   what a click on a box shows
page.py     all of that as JSON for stepper.js, view.js, panels.js and paging.js; slides.py, as numbered pictures
"""

from .explorer import Explorer, explore
from .page import LIMIT, Steps, assets
