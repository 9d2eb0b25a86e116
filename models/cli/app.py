"""The list of commands, and how a run ends."""

import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from ..errors import InputError
from .evaluate import evaluate
from .explain import explain, inspect
from .lesson import lesson
from .playground import playground
from .terminal import plain_notices, prepare_streams, tell
from .tour import tour
from .train import train
from .use import export, generate, neighbours, predict, score

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

app.command()(tour)
app.command()(lesson)
app.command()(playground)
app.command(context_settings={"ignore_unknown_options": True})(explain)  # a formula may start with a minus
app.command()(train)
app.command("eval")(evaluate)
app.command()(predict)
app.command()(score)
app.command()(generate)
app.command()(neighbours)
app.command()(inspect)
app.command()(export)


def _show_version(asked: bool) -> None:
    if asked:
        print("minigrad", version("minigrad"))
        raise typer.Exit


@app.callback()
def _minigrad(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Backpropagation that explains itself, and the language models to learn it on."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: with 0, with 2 after a mistake of the user's, with 1 after a failed run."""
    prepare_streams()
    try:
        with plain_notices():
            # On Windows, click would take the * of a formula and the ? of a sentence for wildcards.
            app(arguments, prog_name="minigrad", windows_expand_args=False)
    except (InputError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(1 if isinstance(error, OSError) else 2)
    except MemoryError:
        tell("Error: out of memory. Try a smaller --vocab-size, --batch-size or --limit.")
        sys.exit(1)
