"""The tour's page: one HTML file that needs no other, and no network."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import minigrad as mg
from minigrad.files import write

from ... import evaluate
from .. import BLUE, GREEN, GREY, ORANGE, slide
from .comparison import CONTEXT, TEMPERATURE, Comparison
from .neuron import FirstStep
from .texts import count_tokens

LOOKS = {"count": (GREY, ""), "logistic": (GREEN, "^"), "feed-forward": (BLUE, "s"), "RNN": (ORANGE, "o")}


def write_files(step: FirstStep, comparison: Comparison, source: str, paths: Mapping[str, Path]) -> None:
    """`paths` says where the "page" goes, and the pictures and the "rnn" beside it."""
    logistic, feedforward, rnn = (comparison.entries[name].model for name in ("logistic", "feed-forward", "RNN"))
    rnn.save(paths["rnn"], checkpoint=False)
    opening = _example(comparison, comparison.common_opening(3))
    longer = _example(comparison, comparison.common_opening(8))
    mg.draw(step.L, paths["neuron_png"])
    mg.draw(step.L, paths["neuron"])
    mg.draw(logistic.loss(*opening), paths["logistic"], view="layers")
    mg.draw(feedforward.loss(*opening), paths["feedforward"], view="layers")
    mg.draw(rnn.loss(*longer), paths["flow"], view="flow")
    _plot(comparison, paths["plot"])
    write(paths["page"], _page(step, comparison, source, paths))


def _example(comparison: Comparison, tokens: Sequence[str]) -> tuple[str, str]:
    """A history, and the token to predict after it."""
    return comparison.vocab.tokenizer.join(tokens[:-1]), tokens[-1]


def _plot(comparison: Comparison, path: Path) -> None:
    entries = comparison.entries.values()
    judged_on = ("validation", "test") if comparison.held_out else ("training", "training")
    with slide(path, columns=2, width_ratios=[3, 2]) as (curves, bars):
        for entry in entries:
            colour, marker = LOOKS[entry.name]
            if losses := entry.history.valid:
                perplexities = [math.exp(loss) for loss in losses]
                every = math.ceil(len(losses) / 15)
                epochs = range(1, len(losses) + 1)
                curves.plot(epochs, perplexities, color=colour, marker=marker, markevery=every, label=entry.name)
            else:
                level = evaluate(entry.model, comparison.valid).perplexity
                curves.axhline(level, color=colour, linestyle="--", label=f"{entry.name} (needs no epochs)")
            bars.bar_label(bars.barh(entry.name, entry.test.perplexity, 0.6, color=colour), fmt="%.1f", padding=5)
        curves.set(title=f"While learning, on the {judged_on[0]} text", xlabel="epoch", ylabel="perplexity")
        curves.locator_params("x", integer=True)
        curves.legend()
        bars.set(title=f"At the end, on the {judged_on[1]} text", xlabel="perplexity (lower is better)", xmargin=0.15)
        bars.invert_yaxis()


def _page(step: FirstStep, comparison: Comparison, source: str, paths: Mapping[str, Path]) -> str:
    entries, opening = comparison.entries, comparison.common_opening(3)
    prompt = comparison.vocab.tokenizer.join(opening)
    history, target = _example(comparison, opening)
    texts = {
        "network": step.network,
        "derivation": step.derivation,
        "outcome": step.outcome,
        "neuron_steps": mg.explore(step.L).html,
        "source": source,
        "split": _split(comparison),
        "context": CONTEXT,
        "verdict": comparison.verdict(),
        "vocabulary": f"{len(comparison.vocab):,}",
        "temperature": TEMPERATURE,
        "prompt": prompt,
        "history": history,
        "target": target,
        "rnn_steps": mg.explore(entries["RNN"].model.loss(history, target)).html,
        "rnn_file": paths["rnn"],
    }
    samples = ((name, "".join(map(_sample, entry.samples))) for name, entry in entries.items())
    guesses = (
        (name, "".join(_guess(*p) for p in entry.model.predict(prompt, top=5))) for name, entry in entries.items()
    )
    markup = {
        "style": _resource("page.css"),
        **{role: _embedded(path) for role, path in paths.items() if path.suffix == ".svg"},
        "table": _table(comparison),
        "samples": _cards(samples),
        "guesses": _cards(guesses),
    }
    return Template(_resource("page.html")).substitute(
        markup, **{key: escape(str(text)) for key, text in texts.items()}
    )


def _split(comparison: Comparison) -> str:
    parts = comparison.training, comparison.valid, comparison.test
    training, valid, test = (f"{count_tokens(part):,}" for part in parts)
    if not comparison.held_out:
        return f"All of its {training} tokens are used for training."
    return f"{training} tokens train the models, {valid} pick each one’s best epoch, and {test} are kept for the test."


def _table(comparison: Comparison) -> str:
    header, *rows = comparison.table()
    best = comparison.ranking()[0].name
    lines = ["<tr>" + "".join(f"<th>{cell}</th>" for cell in header) + "</tr>"]
    for row in rows:
        start = '<tr class="best">' if row[0] == best else "<tr>"
        lines.append(start + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>")
    return "\n".join(lines)


def _cards(lists: Iterable[tuple[str, str]]) -> str:
    return "\n".join(
        f'<div style="--model: {LOOKS[name][0]}"><h3>{name}</h3><ul>{items}</ul></div>' for name, items in lists
    )


def _sample(text: str) -> str:
    return f'<li dir="auto">{escape(text) or "<i>an empty line</i>"}</li>'


def _guess(token: str, probability: float) -> str:
    name = "<i>end of line</i>" if token == "</s>" else escape(token) if token.strip() else "<i>space</i>"
    return f'<li style="--share: {probability:.1%}"><span>{name}</span><span>{probability:.1%}</span></li>'


def _embedded(svg: Path) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.read_bytes()).decode()


def _resource(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
