"""A graphviz.Digraph that renders with the Graphviz inside pygraphviz, so that no `dot` program is needed."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import graphviz

from ...files import FilePath, check_writable, write
from .canvas import shrinking
from .painting import LONGEST_SIDE, warn_of_missing_letters

# pygraphviz's folder comes last: before the standard library, an old backport in it would hide the real module.
_GRAPHVIZ = """
import sys
sys.path.append(sys.argv[3])
import pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""
# A server may have no fonts but matplotlib's.
_FONTS = """<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir>{}</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <selectfont><rejectfont><glob>*/LastResort*</glob></rejectfont></selectfont>
  <match><edit name="hintstyle"><const>hintnone</const></edit></match>
</fontconfig>"""


def checked_output(path: FilePath | None, suffixes: Collection[str], dpi: float) -> Path | None:
    """The file to write, if any. A mistake is better told before the picture is made."""
    if not isinstance(dpi, int | float) or not 10 <= dpi <= 2400:
        raise ValueError(f"dpi is a number from 10 to 2400, not {dpi!r}")
    if not isinstance(path, str | os.PathLike | None):
        raise TypeError(f"the second argument is a file to write, not {path!r:.60}; pass options by keyword")
    return None if path is None else check_writable(path, suffixes)


def _package_folder(name: str) -> Path | None:
    """Found without the cost of importing the package."""
    spec = find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def _command(engine: str, format: str) -> list[str]:
    if folder := _package_folder("pygraphviz"):
        return [sys.executable, "-P", "-c", _GRAPHVIZ, engine, format, str(folder.parent)]
    if dot := shutil.which("dot"):
        return [dot, f"-K{engine}", f"-T{format}"]
    raise RuntimeError(
        "Drawing a graph needs Graphviz: `pip install pygraphviz`, or install the `dot` program from graphviz.org. "
        'A .dot file, view="layers" and view="flow" need neither.'
    )


def _run_graphviz(source: str, engine: str, format: str) -> bytes:
    """In a process of its own: Graphviz aborts on some graphs, and would take a notebook's kernel with it."""
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ)
        if sys.platform == "linux" and (matplotlib := _package_folder("matplotlib")):
            fonts = _FONTS.format(escape(str(matplotlib / "mpl-data" / "fonts" / "ttf")))
            environment.setdefault("FONTCONFIG_FILE", str(write(Path(folder, "fonts.conf"), fonts)))
        run = subprocess.run(_command(engine, format), input=source.encode(), capture_output=True, env=environment)
    if run.returncode:
        said = [line for line in run.stderr.decode(errors="replace").splitlines() if not line.startswith("Fontconfig")]
        reason = said[-1] if said else f"status {run.returncode}"
        if reason.startswith("OSError"):  # a full disk, say
            raise OSError(f"Graphviz could not draw this graph ({reason}).")
        raise RuntimeError(
            f"Graphviz could not draw this graph ({reason}). Try another direction=, boxes=, steps= or limit=."
        )
    return run.stdout


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """`pipe`, `render`, `view` and Jupyter all end in the three hooks below, where the base class runs `dot`."""

    dpi = 192.0

    def write(self, file: Path) -> None:
        format = file.suffix[1:].lower()
        write(file, self.source if format == "dot" else self.pipe(format=format))

    def _repr_image_svg_xml(self) -> str:
        return shrinking(self.pipe(format="svg", encoding="utf-8"))

    def _pipe_lines(self, engine: str, format: str, lines: Iterable[str], **_: Any) -> bytes:
        source = "".join(lines)
        if format in ("png", "jpg", "jpeg", "pdf"):
            warn_of_missing_letters(source)
        if format in ("png", "jpg", "jpeg"):
            # In an SVG, dpi would change the size. `size` keeps a bitmap within the 32,767 pixels that cairo allows.
            # Both come first, so that the user's own attributes win.
            source = source.replace("{\n", f"{{\ngraph [dpi={self.dpi} size={LONGEST_SIDE / self.dpi}]\n", 1)
        drawn = _run_graphviz(source, engine, format)
        if format != "svg":
            return drawn
        # Browsers set such a subscript too large and too low, or not at all.
        drawn = drawn.replace(b' baseline-shift="sub"', b' dy="3" style="font-size:13px"')
        # They would show the titles, which hold DOT's names for the nodes, as tooltips.
        return re.sub(rb"<title>[^<]*</title>\n", b"", drawn)

    def _pipe_lines_string(self, engine: str, format: str, lines: Iterable[str], *, encoding: str, **_: Any) -> str:
        return self._pipe_lines(engine, format, lines).decode(encoding)

    def _render(self, engine: str, format: str, source: FilePath, *, outfile: FilePath | None, **options: Any) -> str:
        file = Path(outfile or f"{source}.{format}")
        if options.get("raise_if_result_exists") and file.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(file)!r}")
        return str(write(file, self._pipe_lines(engine, format, self)))
