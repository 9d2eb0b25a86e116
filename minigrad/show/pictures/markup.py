"""Graphviz's HTML-like labels. Whatever a user typed enters one through `text`, and so stays text."""

import html
import re

from ..formula import broken, printable


def text(words: str, colour: str | None = None, *, size: int | None = None, bold: bool = False) -> str:
    # Graphviz reads \N as the node's name, takes a lone ] for the end of the label, and refuses empty text.
    marked = html.escape(printable(words) or " ", quote=False).replace("\\", "\\\\").replace("]", "&#93;")
    marked = f"<b>{marked}</b>" if bold else marked
    return _tag("font", marked, {"color": colour, "point-size": size}) if colour or size else marked


def formula(words: str, colour: str | None = None, *, size: int | None = None, bold: bool = False) -> str:
    """Like `text`, with a real subscript in a name such as W_h. A quoted word stays as it is."""
    marked = text(words, colour, size=size, bold=bold)
    return re.sub(r"(‘.*?’)|(?<![\w.])([^\W\d_])_([a-z]{1,2}|[0-9]+)(?![a-zA-Z0-9_])", _lowered, marked)


def _lowered(match: re.Match[str]) -> str:
    return match[1] or f"{match[2]}<sub>{match[3]}</sub>"


def _tag(name: str, content: str, attributes: dict[str, object]) -> str:
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items() if value is not None)
    return f"<{name}{listed}>{content}</{name}>"


def cell(content: str = "", **attributes: object) -> str:
    return _tag("td", content, attributes)


def table(rows: list[list[str]], **attributes: object) -> str:
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return _tag("table", body, {"border": 0, "cellspacing": 0, "cellpadding": 0, **attributes})


def shortened(words: str, width: int) -> str:
    """Without its middle, if it is too long."""
    return words if len(words) <= width else f"{words[: width * 2 // 3]}…{words[-(width // 3 - 1) :]}"


def wrapped(formula: str, width: int, most: int = 4) -> list[str]:
    """A formula in at most `most` lines: of about `width` characters if it can be, else longer, else with a gap."""
    for room in range(width, max(width, 40) + 4, 4):
        if len(lines := [shortened(line, 48) for line in broken(shortened(formula, 400), room)]) <= most:
            return lines
    return [*lines[: most - 2], "…", lines[-1]]
