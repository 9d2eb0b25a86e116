"""`minigrad lesson`: list the lessons, or run one."""

import io
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Annotated

import typer

from minigrad.files import make_folder, write

from .. import lessons
from ..errors import InputError, check_choice
from .flags import Json, argument, flag
from .terminal import say, say_json, say_table

Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same results.", metavar="N")]


def lesson(
    name: Annotated[str | None, argument("The lesson to run. Without one, they are listed.", "NAME")] = None,
    out: Annotated[Path, flag("Where to write. Default: minigrad-lessons.", metavar="DIR")] = Path("minigrad-lessons"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Test a claim of the lectures by experiment, and draw the result."""
    if name is None:
        _list(as_json)
        return
    name = name.lower().replace("_", "-").replace("optimizers", "optimisers")
    check_choice("The lesson", name, lessons.NAMES)
    module = _module(name)
    out = output_folder(out)
    source = Path(str(module.__file__))
    copy = out / source.name
    if not copy.exists():  # one that is there may hold the student's changes
        write(copy, source.read_bytes())

    if not as_json:
        say(f"{module.__doc__}")
    result = module.experiment(seed)
    with TemporaryDirectory() as drafts, redirect_stdout(io.StringIO()) as report:
        module.show(result, Path(drafts))  # apart, to know which files are this lesson's
        pictures = [str(write(out / file.name, file.read_bytes())) for file in sorted(Path(drafts).iterdir())]
    if as_json:
        claims = [{"claim": claim, "shown": bool(holds)} for claim, holds in module.claims(result).items()]
        say_json({"lesson": name, "claims": claims, "text": report.getvalue(), "pictures": pictures, "code": str(copy)})
    else:
        say(report.getvalue())
        say("Pictures: " + "\n          ".join(pictures))
        say(f"The code, to change and run with python: {copy}")


def output_folder(folder: Path) -> Path:
    try:
        return make_folder(folder)
    except OSError as error:
        raise InputError(str(error)) from error


def _list(as_json: bool) -> None:
    topics = {name: str(_module(name).__doc__).partition("\n")[0] for name in lessons.NAMES}
    if as_json:
        say_json({"lessons": [{"lesson": name, "topic": topic} for name, topic in topics.items()]})
    else:
        say_table(["lesson", "topic"], topics.items(), words=2)
        say(f"\nRun one with, for example: minigrad lesson {lessons.NAMES[0]}")


def _module(name: str) -> ModuleType:
    return import_module(f"{lessons.__name__}.{name.replace('-', '_')}")
