"""Shapes as PNG or PDF, by matplotlib. It is imported only when needed: it is slow to load, and a browser has none."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .lettering import FONT, SIZE, spans
from .shapes import Label, Line, Shape

LONGEST_SIDE = 16_000  # pixels


@contextmanager
def pointing_to_svg() -> Iterator[None]:
    """Turn matplotlib's warnings about each letter that it cannot draw into one that says what to do."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    if any("missing from" in str(warning.message) for warning in caught):
        warnings.warn(
            "The picture's font lacks some of its letters, which may show as boxes. "
            "Save it as SVG, which a browser draws with its own fonts.",
            stacklevel=3,
        )


def warn_of_missing_letters(text: str) -> None:
    """For Graphviz, which says nothing when it draws a box for a letter. It is sure to have matplotlib's font."""
    from matplotlib.font_manager import findfont, get_font

    with pointing_to_svg():
        get_font(findfont("DejaVu Sans")).set_text("".join(filter(str.isprintable, set(text))))


def painted(shapes: Sequence[Shape], width: float, height: float, format: str, dpi: float) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names
    from matplotlib.patches import Circle, FancyBboxPatch, Patch, Polygon
    from matplotlib.transforms import Affine2D

    fonts = [name for name in FONT.split(",") if name in get_font_names()]
    size = SIZE if len(fonts) > 1 else SIZE * 0.87  # alone, DejaVu Sans is wider than the room that was left
    file = io.BytesIO()
    # Type 42 keeps a PDF's text as text. The user's own matplotlib settings are for their plots.
    settings = {"pdf.fonttype": 42, "font.family": fonts, "text.hinting": "no_hinting"}
    with style.context(["default", settings]), pointing_to_svg():
        figure = Figure((width / 72, height / 72))
        points = Affine2D().scale(1 / width, -1 / height).translate(0, 1) + figure.transFigure
        for order, shape in enumerate(shapes):
            if isinstance(shape, Label):
                x = shape.bounds.x
                for span in spans(shape.text):
                    text = figure.text(x, shape.baseline + span.drop, span.text, parse_math=False, transform=points)
                    text.set(size=size * span.scale, style="italic" if span.italic else "normal", color=shape.fill)
                    text.set(zorder=order)
                    x += span.width
                continue
            if isinstance(shape, Line):
                patch: Patch = Polygon(shape.points, closed=False, joinstyle="round")
            elif shape.width == shape.height == 2 * shape.radius:
                patch = Circle((shape.x + shape.radius, shape.y + shape.radius), shape.radius)
            else:
                corners = f"round,pad=0,rounding_size={shape.radius}"
                patch = FancyBboxPatch((shape.x, shape.y), shape.width, shape.height, boxstyle=corners)
            patch.set(facecolor=shape.fill, edgecolor=shape.stroke, linewidth=shape.weight)
            patch.set(transform=points, zorder=order, snap=False)
            figure.add_artist(patch)
        figure.savefig(file, format=format, dpi=min(dpi, 72 * LONGEST_SIDE / max(width, height)))
    return file.getvalue()
