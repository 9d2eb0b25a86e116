"""The flags that several commands share, and the checks on them."""

import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from minigrad.files import check_writable, expanded

from ..errors import InputError

Command = Callable[..., None]


def flag(help: str, panel: str | None = None, *names: str, metavar: str = "") -> Any:
    """A flag whose default, None, leaves the choice to the library."""
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


def spelled(name: str, value: object = True) -> str:
    return ("--no-" if value is False else "--") + name.replace("_", "-")


def panel(title: str, /, **flags: tuple[Any, str]) -> dict[str, Any]:
    """Flags for `takes`, under one title in --help. Each is (its type or, for text, a placeholder; its help)."""
    annotations = {}
    for name, (kind, help) in flags.items():
        spelling = f"{spelled(name)}/{spelled(name, False)}" if kind is bool else spelled(name)
        metavar = {int: "N", float: "X", bool: ""}.get(kind, kind)
        optional = (str if isinstance(kind, str) else kind) | None
        annotations[name] = Annotated[optional, flag(help, title, spelling, metavar=metavar)]
    return annotations


def takes(flags: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these flags too. Those that the user typed arrive as its **flags."""

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if value is not None or name not in flags})

        *own, rest = inspect.signature(command).parameters.values()
        added = [inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=flags[name]) for name in flags]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return run

    return add


ModelPath = Annotated[Path, argument("A file that `minigrad train` wrote.", "MODEL")]
Json = Annotated[bool, flag("Print the result as JSON. Infinity becomes null.", None, "--json")]


def given(flags: Mapping[str, Any], among: Iterable[str]) -> dict[str, Any]:
    """Those of the flags `among` that the user typed."""
    return {name: flags[name] for name in among if flags.get(name) is not None}


def refuse(flags: Mapping[str, Any], among: Iterable[str], reason: str) -> None:
    """An error if any of the flags `among` was typed. `reason` goes on from "--flag does not apply"."""
    for name, value in given(flags, among).items():
        raise InputError(f"{spelled(name, value)} does not apply {reason}.")


def check_output(path: Path, *, keep: Iterable[Path | None] = (), suffixes: Collection[str] = ()) -> None:
    """Refuse, before any work, a file that cannot be written or would replace one to `keep`."""
    try:
        file = check_writable(path, suffixes)
    except (OSError, ValueError) as error:
        raise InputError(str(error)) from error
    for other in map(expanded, filter(None, keep)):
        if file.samefile(other) if file.exists() and os.path.exists(other) else file.absolute() == other.absolute():
            raise InputError(f"Writing {path} would replace a file that this command uses. Give another name.")
