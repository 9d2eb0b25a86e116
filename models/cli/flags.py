"""The flags that several commands share, and the checks on them."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError
from ..text import Corpus, Tokenizer, read, read_labelled

READING = "Reading the file"


def flag(help: str, panel: str | None = None, *names: str, metavar: str = "") -> Any:
    """A flag whose default, None, leaves the choice to the library."""
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


ModelPath = Annotated[Path, argument("A file that `minigrad train` wrote.", "MODEL")]
Json = Annotated[bool, flag("Print the result as JSON.", None, "--json")]
By = Annotated[
    str | None, flag("What one sequence is: line (default), sentence or paragraph.", READING, metavar="UNIT")
]
Limit = Annotated[int | None, flag("Use only the first N sequences or examples.", READING, metavar="N")]
Encoding = Annotated[str | None, flag("Such as cp1251. Detected by default.", READING, metavar="NAME")]
TextColumn = Annotated[str | None, flag("A table's texts: a name, or a number from 1.", READING, metavar="C")]
LabelColumn = Annotated[str | None, flag("A table's labels, likewise.", READING, metavar="C")]
Header = Annotated[bool | None, flag("Whether the table has a header.", READING, "--header/--no-header")]

PROSE_FLAGS = ("by", "text_column", "header", "limit", "encoding")
TABLE_FLAGS = ("text_column", "label_column", "header", "limit", "encoding")


def given(flags: Mapping[str, Any], among: Iterable[str]) -> dict[str, Any]:
    """Those of the flags `among` that the user typed."""
    return {name: flags[name] for name in among if flags.get(name) is not None}


def spelled(name: str, value: object = True) -> str:
    return ("--no-" if value is False else "--") + name.replace("_", "-")


def refuse(flags: Mapping[str, Any], among: Iterable[str], reason: str) -> None:
    """An error if any of the flags `among` was typed. `reason` goes on from "--flag does not apply"."""
    for name, value in given(flags, among).items():
        raise InputError(f"{spelled(name, value)} does not apply {reason}.")


def read_as_flagged(path: Path, tokenizer: Tokenizer, flags: Mapping[str, Any], *, labelled: bool) -> Corpus:
    if labelled:
        refuse(flags, ["by"], "to a classifier, whose examples are a table's rows")
        return read_labelled(path, tokenizer.tokens, tokenizer.lowercase, **given(flags, TABLE_FLAGS))
    refuse(flags, ["label_column"], "to a language model, which has no labels")
    return read(path, tokenizer.tokens, tokenizer.lowercase, **given(flags, PROSE_FLAGS))


def check_output(path: Path, *, keep: Iterable[Path | None] = (), suffixes: Collection[str] = ()) -> None:
    """Refuse, before any work, a file that cannot be written or would replace one to `keep`."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of {', '.join(suffixes)}.")
    for other in filter(None, keep):
        both_exist = os.path.exists(path) and os.path.exists(other)
        if os.path.samefile(path, other) if both_exist else os.path.abspath(path) == os.path.abspath(other):
            raise InputError(f"Writing {path} would replace a file that this command uses. Give another name.")
    if os.path.isdir(path):
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission denied.")
