"""Drawings and the step-through page. A scene is styled as a figure, and a story tells it frame by frame."""
