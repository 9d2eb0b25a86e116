"""Users' code becomes a graph."""

from .naming import catch_up, index_name, naming
from .variables import holders, is_variable

__all__ = ["catch_up", "holders", "index_name", "is_variable", "naming"]
