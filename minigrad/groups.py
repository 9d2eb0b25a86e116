"""Boxes around nodes, for pictures and explanations."""

from .mode import Group, call_in_group, group

__all__ = ["Group", "call_in_group", "group"]
