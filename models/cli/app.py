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

_GRADIENTS = "JSON keys: loss; gradients, by name, each with value, text, latex and code"
_TRAINED = (
    "JSON keys: model, kind, size, vocabulary, settings, options, train and valid (the losses), best_epoch, seconds, "
    "diverged, evaluation."
)
_MEASURED = (
    "FILE is read as the training file was, unless flags say otherwise. JSON keys: loss, tokens, unknown (a count); "
    "perplexity and unknown_share, or accuracy, examples and majority. Several models are listed in models."
)
_PREDICTED = 'The text "" asks how a line begins. JSON keys: predictions, each with token or label, and probability.'
_SCORED = "JSON keys: tokens, probability, log_probability, loss, perplexity, unknown."
_BY_ROW = (
    " With --file, every row is answered, even an empty one: in JSON under texts, or else in a table separated by "
    "tabs, where a text that a spreadsheet would run as a formula gets a ' before it."
)

app.command()(tour)
app.command()(lesson)
app.command()(playground)
# A formula may start with a minus.
app.command(epilog=_GRADIENTS + ".", context_settings={"ignore_unknown_options": True})(explain)
app.command(epilog=_TRAINED)(train)
app.command("eval", epilog=_MEASURED)(evaluate)
app.command(epilog=_PREDICTED + _BY_ROW)(predict)
app.command(epilog=_SCORED + _BY_ROW)(score)
app.command(epilog="JSON keys: texts.")(generate)
app.command(epilog="JSON keys: neighbours, each with token and similarity.")(neighbours)
app.command(epilog=_GRADIENTS + "; a Transformer's attention.")(inspect)
app.command()(export)


def _show_version(asked: bool) -> None:
    if asked:
        print("minigrad", version("minigrad"))
        raise typer.Exit


@app.callback(epilog="Exit status: 0 success, 1 a failed run, 2 a mistake in the command or a file, 130 Ctrl-C.")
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
