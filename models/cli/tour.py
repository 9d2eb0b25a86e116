"""`minigrad tour`: from one derivative to four language models, in a minute."""

import textwrap
from pathlib import Path
from typing import Annotated

from ..common.model_file import check_replaceable, check_saveable
from ..lessons.tour.comparison import Comparison
from ..lessons.tour.neuron import FirstStep
from ..lessons.tour.page import write_files
from ..lessons.tour.texts import count_tokens, language_reference, users_text
from ..training.progress import progress_bar
from .evaluate import figures
from .flags import Json, argument, check_output, flag, refuse
from .lesson import Seed, output_folder
from .reading import READING
from .terminal import say, say_json, say_table

OUTPUTS = {
    "page": "tour.html",
    "rnn": "tour-rnn.safetensors",
    "neuron_png": "tour-neuron.png",
    "plot": "tour-models.svg",
    **{picture: f"tour-{picture}.svg" for picture in ("neuron", "logistic", "feedforward", "flow")},
}
WIDTH = 79


def tour(
    file: Annotated[Path | None, argument("Your own text. Default: Python's language reference.", "FILE")] = None,
    out: Annotated[Path, flag("Where to write. Default: minigrad-tour.", metavar="DIR")] = Path("minigrad-tour"),
    seed: Seed = 0,
    as_json: Json = False,
    tokens: Annotated[str | None, flag("words, spaces or chars. Guessed by default.", READING, metavar="KIND")] = None,
    by: Annotated[str | None, flag("line, sentence or paragraph. Guessed by default.", READING, metavar="UNIT")] = None,
    text_column: Annotated[str | None, flag("A table's texts, as for train.", READING, metavar="C")] = None,
    encoding: Annotated[str | None, flag("Such as cp1251. Detected by default.", READING, metavar="NAME")] = None,
) -> None:
    """Start here: derive a neuron's gradient, train four language models, and get a page to explore.

    It reads the first 30,000 tokens, and keeps a vocabulary of 1,200.
    A tenth is kept for the test, unless there are fewer than 20 sequences.
    Prose is read by sentence, a word list by character, the rest by line.
    """
    if file is None:
        refuse(locals(), ["tokens", "by", "text_column", "encoding"], "without a FILE")
    text = users_text(file, tokens, by, text_column, encoding) if file else language_reference()
    source = file.name if file else "the prose of Python's language reference"
    out = output_folder(out)
    paths = {role: out / name for role, name in OUTPUTS.items()}
    for path in paths.values():
        check_output(path, keep=[file])

    step, comparison = FirstStep(), Comparison(text, seed)
    check_saveable(paths["rnn"], comparison.vocab)
    check_replaceable(paths["rnn"], None)
    if not as_json:
        _say_neuron(step)
        _say_heading("2. Four language models, one text")
        unit = "characters" if text.tokenizer.tokens == "chars" else "tokens"
        _say_wrapped(f"Training on {source}: {count_tokens(text):,} {unit}. This takes up to a minute.")
    with progress_bar() as move:
        comparison.run(lambda name, now: move(f"{name:12}", now.done, f"epoch {now.epoch}  loss {now.loss:.2f}"))
    if not as_json:
        _say_comparison(comparison)

    write_files(step, comparison, source, paths)
    if as_json:
        models = [
            {"model": e.name, "size": e.model.size, "seconds": e.seconds, "samples": e.samples} | figures(e.test)
            for e in comparison.entries.values()
        ]
        say_json({"page": str(paths["page"]), "held_out": comparison.held_out, "models": models})
    else:
        _say_heading("4. Now open the page")
        say("It has the pictures, and steps through backpropagation one arrow at a time.\n")
        say(f"    {paths['page'].resolve().as_uri()}\n")
        say("Then try `minigrad lesson`, or the tour on your own text: `minigrad tour FILE`.")


def _say_neuron(step: FirstStep) -> None:
    say("minigrad's tour: from one derivative to four language models")
    _say_heading("1. A neuron and its gradient")
    say(textwrap.indent(f"{step.network}\n\n{step.derivation}\n", "    "))
    _say_wrapped(step.outcome)


def _say_comparison(comparison: Comparison) -> None:
    header, *rows = comparison.table()
    say()
    say_table(header, rows)
    say()
    _say_wrapped(comparison.verdict())
    _say_heading("3. What they write")
    for entry in comparison.entries.values():
        _say_wrapped(f"{entry.name:14}{entry.samples[0]}", indent=14)


def _say_heading(title: str) -> None:
    say(f"\n{title}\n{'-' * len(title)}")


def _say_wrapped(text: str, indent: int = 0) -> None:
    say(textwrap.fill(text, WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False))
