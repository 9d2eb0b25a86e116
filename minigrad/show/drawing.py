from .pictures.drawing import draw

__all__ = ["draw"]
