"""A plain account of a line that NumPy or PyTorch refused to run, which is nearly always a matter of shapes."""

import contextlib
import linecache
import re
import traceback

from ..capture.variables import is_library
from .feedback import WrongGradient, at_line, failure, located
from .pairing import GRADIENT

PLACE = re.compile(r"[^\W\d]\w*(?:\.\w+\b(?!\()|\[[^][()]*\])*")  # W, W.T, self.W or hs[t - 1], but never a call
PRODUCT = re.compile(r"matmul:|not aligned|cannot be multiplied|size mismatch")
TRANSPOSE = "In a matrix product, the left side needs as many columns as the right has rows. Is a transpose missing?"


def crash(error: Exception) -> WrongGradient | None:
    """The user's line and the shapes of its arrays. None if the error came from anywhere else."""
    frames = [pair for pair in traceback.walk_tb(error.__traceback__) if not is_library(pair[0].f_code.co_filename)]
    if not frames:
        return None
    frame, line = frames[-1]
    file = frame.f_code.co_filename
    source = linecache.getline(file, line).strip()

    def shape(place: str) -> tuple[int, ...] | None:
        with contextlib.suppress(Exception):  # it may be no variable, or have no value yet
            value = eval(place, frame.f_globals, dict(frame.f_locals))
            if type(value).__module__.startswith(("numpy", "torch")):
                return tuple(value.shape)
        return None

    shapes = {place: found for place in PLACE.findall(source.partition("#")[0]) if (found := shape(place)) is not None}
    if not shapes:
        return None
    text = ["This line cannot run:", *at_line(file, line, source), f"{type(error).__name__}: {str(error).strip()}"]
    text.append("The shapes: " + ", ".join(f"{place} is {found}" for place, found in shapes.items()) + ".")
    for place, found in shapes.items():
        if (match := GRADIENT.fullmatch(place)) and (needed := shape(match[1] or match[2])) not in (None, found):
            text.append(f"Look also at where {place} is computed: {match[1] or match[2]} itself is {needed}.")
    text += [TRANSPOSE] if PRODUCT.search(str(error)) else []
    return failure(text, verdicts={}, **located(file, line, source))
