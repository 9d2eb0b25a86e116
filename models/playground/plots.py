"""The decision regions that a program can ask for. They are computed here, and drawn by site/plots.js."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Value, plain

GRID = 48  # points along each side of the plane

wanted: list[Callable[[], dict[str, Any]]] = []  # computed only for a run that is shown


def regions(predict: Callable[[Value], Value], X: Value, y: Value, title: str = "Decision regions") -> None:
    """The points X[n, 2] with their classes y[n], 0 or 1, on a plane coloured by `predict(points)`, P(class 1)."""
    points, classes = np.array(plain(X), float), np.ravel(plain(y)).astype(float)
    if points.shape != (len(classes), 2):
        raise ValueError(f"regions needs X of shape (n, 2) and n classes, not {points.shape} and {len(classes)}")

    def plot() -> dict[str, Any]:
        margin = np.maximum(np.ptp(points, axis=0), 1) / 3
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        across = (np.arange(GRID) + 0.5) / GRID
        grid = np.stack(np.meshgrid(across, across[::-1]), axis=-1).reshape(-1, 2)  # row by row, from the top
        p = np.ravel(plain(predict(low + grid * (high - low))))
        if len(p) != len(grid):
            raise ValueError(f"regions needs one probability for each point: predict gave {len(p)} for {len(grid)}")
        marks = np.column_stack([(points - low) / (high - low), classes])
        return {"title": str(title), "plane": p.reshape(GRID, GRID).round(2), "points": marks}

    wanted.append(plot)
