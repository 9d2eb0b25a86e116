"""The step-through page: `explore` saves it, and `Steps` with `assets` puts it into another page."""

from .explorer import Explorer, explore
from .page import Steps, assets
