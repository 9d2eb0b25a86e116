"""Graphviz's HTML-like labels. Whatever a user typed enters one through `text`, and so stays text."""

import html
import re

from ..formula import printable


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


def _halved(formula: str, width: int) -> list[str]:
    """Cut before a sign or after a comma, near the middle and outside brackets if it can be, until the parts fit."""
    cuts = [match.start() for match in re.finditer(r" (?=[+−⊙·] |at )|(?<=[=,;]) ", formula)]
    cuts = [cut for cut in cuts if 3 < cut < len(formula) - 4 or formula[cut - 1] == "="]
    if len(formula) <= width or not cuts:
        return [shortened(formula, 48)]

    def cost(cut: int) -> int:
        depth = sum((c in "([") - (c in ")]") for c in formula[:cut])
        return max(cut, len(formula) - cut) + 6 * depth + 3 * (formula[cut + 1 : cut + 2] == "·")

    cut = min(cuts, key=cost)
    return _halved(formula[:cut], width) + _halved(formula[cut + 1 :], width)


def wrapped(formula: str, width: int, most: int = 4) -> list[str]:
    """A formula in at most `most` lines: of about `width` characters if it can be, else longer, else with a gap."""
    lines: list[str] = []
    for piece in _halved(shortened(formula, 400), width):
        if lines and len(lines[-1]) + len(piece) < width:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    if len(lines) <= most:
        return lines
    return wrapped(formula, width + 4, most) if width < 40 else [*lines[: most - 2], "…", lines[-1]]
