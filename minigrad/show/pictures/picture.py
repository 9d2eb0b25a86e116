"""A graphviz.Digraph that renders with the Graphviz inside pygraphviz, so that no `dot` program is needed."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import graphviz

from .fonts import font_settings, package_folder, warn_of_missing_letters

FilePath = str | os.PathLike[str]
_GRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""


def checked_path(path: FilePath, suffixes: Collection[str]) -> Path:
    """Refuse a file that cannot be written before any work is done for it."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"the second argument is a file to write, not {path!r:.60}; pass options by keyword")
    file = Path(path).expanduser()
    if file.suffix.lower() not in suffixes:
        raise ValueError(f"cannot tell what to write to {str(file)!r}: end its name with one of {' '.join(suffixes)}")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"cannot write {str(file)!r}: there is no folder {str(file.parent)!r}")
    return file


def check_dpi(dpi: float) -> None:
    if not isinstance(dpi, int | float) or not 10 <= dpi <= 2400:
        raise ValueError(f"dpi is a number from 10 to 2400, not {dpi!r}")


def _run_graphviz(source: str, engine: str, format: str) -> bytes:
    """In a process of its own: Graphviz aborts on some graphs, and would take a notebook's kernel with it."""
    with font_settings() as settings:
        environment = {**os.environ, **settings, "PYTHONPATH": str(package_folder("pygraphviz").parent)}
        command = [sys.executable, "-P", "-c", _GRAPHVIZ, engine, format]
        run = subprocess.run(command, input=source.encode(), capture_output=True, env=environment)
    if run.returncode:
        said = [line for line in run.stderr.decode(errors="replace").splitlines() if not line.startswith("Fontconfig")]
        raise RuntimeError(
            f"Graphviz could not draw this graph ({said[-1] if said else f'status {run.returncode}'}). "
            "Try another direction=, boxes= or steps=, or a lower limit=."
        )
    return run.stdout


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """`pipe`, `render`, `view` and Jupyter all end in the three hooks below, where the base class runs `dot`."""

    dpi = 192.0

    def write(self, file: Path) -> None:
        format = file.suffix[1:].lower()
        file.write_bytes(self.source.encode() if format == "dot" else self.pipe(format=format))

    def _pipe_lines(self, engine: str, format: str, lines: Iterable[str], **_: Any) -> bytes:
        source = "".join(lines)
        if format in ("png", "jpg", "jpeg", "pdf"):
            warn_of_missing_letters(source)
        if format in ("png", "jpg", "jpeg"):
            # In an SVG, dpi would change the size. `size` keeps a bitmap within the 32,767 pixels that cairo allows.
            # Both come first, so that the user's own attributes win.
            source = source.replace("{\n", f"{{\ngraph [dpi={self.dpi} size={16_000 / self.dpi}]\n", 1)
        drawn = _run_graphviz(source, engine, format)
        # A browser would show the titles, which hold DOT's names for the nodes, as tooltips.
        return re.sub(rb"<title>[^<]*</title>\n", b"", drawn) if format == "svg" else drawn

    def _pipe_lines_string(self, engine: str, format: str, lines: Iterable[str], *, encoding: str, **_: Any) -> str:
        return self._pipe_lines(engine, format, lines).decode(encoding)

    def _render(self, engine: str, format: str, source: FilePath, *, outfile: FilePath | None, **options: Any) -> str:
        file = Path(outfile or f"{source}.{format}")
        if options.get("raise_if_result_exists") and file.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(file)!r}")
        file.write_bytes(self._pipe_lines(engine, format, self))
        return str(file)
