"""A graphviz.Digraph that renders with the Graphviz inside pygraphviz, so that no `dot` program is needed."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import graphviz
import pygraphviz

from .fonts import load_fonts, warn_of_missing_letters

FilePath = str | os.PathLike[str]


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


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """`pipe`, `render`, `view` and Jupyter all end in the three hooks below, where the base class runs `dot`."""

    dpi = 192.0

    def write(self, file: Path) -> None:
        format = file.suffix[1:].lower()
        file.write_bytes(self.source.encode() if format == "dot" else self.pipe(format=format))

    def _pipe_lines(self, engine: str, format: str, lines: Iterable[str], **_: Any) -> bytes:
        load_fonts()
        source = "".join(lines)
        graph = pygraphviz.AGraph(string=source)
        if format in ("png", "jpg", "jpeg", "pdf"):
            warn_of_missing_letters(source)
        if format in ("png", "jpg", "jpeg"):
            # In an SVG, dpi would change the size. `size` keeps a bitmap within the 32,767 pixels that cairo allows.
            dpi = float(graph.graph_attr.get("dpi") or self.dpi)
            graph.graph_attr.update(dpi=dpi, size=graph.graph_attr.get("size") or 16_000 / dpi)
        drawn: bytes = graph.draw(format=format, prog=engine)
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
