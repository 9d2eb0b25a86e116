"""The `minigrad` command. It parses, calls the library and prints."""

from .app import main

__all__ = ["main"]
