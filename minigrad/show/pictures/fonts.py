"""The fonts that Graphviz measures and draws with."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from importlib.util import find_spec
from pathlib import Path

# Arial's widths are matched by a font on every system, so an SVG made on one machine fits its boxes on another.
FONT = "Arial,Liberation Sans,Helvetica,DejaVu Sans,sans-serif"

_CONFIGURATION = """<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir>{bundled}</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <selectfont><rejectfont><glob>*/LastResort*</glob></rejectfont></selectfont>
  <match><edit name="hintstyle"><const>hintnone</const></edit></match>
</fontconfig>"""


def package_folder(name: str) -> Path:
    """Found without the cost of importing the package."""
    if not (spec := find_spec(name)) or not spec.origin:
        raise ModuleNotFoundError(f"pictures need the package {name}; install minigrad with its dependencies")
    return Path(spec.origin).parent


def _bundled() -> Path:
    return package_folder("matplotlib") / "mpl-data" / "fonts" / "ttf"


@contextmanager
def font_settings() -> Iterator[dict[str, str]]:
    """Environment variables for Graphviz. On Linux they add matplotlib's fonts, since a server may have no others."""
    if sys.platform != "linux" or "FONTCONFIG_FILE" in os.environ:
        yield {}
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".conf") as file:
        file.write(_CONFIGURATION.format(bundled=escape(str(_bundled()))))
        file.flush()
        yield {"FONTCONFIG_FILE": file.name}


def _drawable(characters: set[str], fonts: list[str]) -> set[str]:
    from matplotlib.ft2font import FT2Font

    found: set[str] = set()
    for path in fonts:
        if found == characters:
            break
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):  # a font that cannot be opened draws nothing
            continue
        found |= {c for c in characters if font.get_char_index(ord(c))}
    return found


def warn_of_missing_letters(text: str) -> None:
    """PNG and PDF are drawn with this machine's fonts, which may lack a script."""
    # Latin, Greek, Cyrillic and mathematics are in the font that matplotlib brings.
    unusual = {c for c in text if not (c < "\u0500" or "\u1d00" <= c < "\u2300") and c.isprintable()}
    if not unusual:
        return
    from matplotlib.font_manager import findSystemFonts

    fonts = [str(_bundled() / "DejaVuSans.ttf"), *findSystemFonts()]
    if missing := unusual - _drawable(unusual, [path for path in fonts if "LastResort" not in path]):
        warnings.warn(
            f"No font on this machine has {' '.join(sorted(missing)[:8])}, so the picture shows boxes there. "
            "Save it as SVG, which a browser draws with its own fonts, or install a font for that script.",
            stacklevel=2,
        )
