"""`explore` can also be imported from here. Its code is in ../stepper."""

from ..stepper import Explorer, explore

__all__ = ["Explorer", "explore"]
