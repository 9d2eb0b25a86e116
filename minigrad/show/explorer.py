from .pictures.explorer import explore

__all__ = ["explore"]
