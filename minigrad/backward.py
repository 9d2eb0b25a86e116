"""`minigrad.backward.ancestors`, which programs of the first release import. The walk is in core/backward.py."""

from .core import ancestors

__all__ = ["ancestors"]
