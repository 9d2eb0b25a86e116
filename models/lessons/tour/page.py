"""The tour's page: one HTML file that needs no other, and no network."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template

import numpy as np

import minigrad as mg
from minigrad.files import write

from ... import Prediction, evaluate
from .. import BLUE, GREEN, GREY, ORANGE, slide
from .comparison import CONTEXT, TEMPERATURE, Comparison, Entry
from .neuron import FirstStep
from .texts import count_tokens

HERE = Path(__file__).parent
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
    with slide(path, f"While learning, on the {'validation' if comparison.held_out else 'training'} text") as [axes]:
        for entry in comparison.entries.values():
            colour, marker = LOOKS[entry.name]
            if losses := entry.history.valid:
                epochs, every = range(1, len(losses) + 1), 1 + len(losses) // 15
                axes.plot(epochs, np.exp(losses), color=colour, marker=marker, markevery=every, label=entry.name)
            else:
                level = evaluate(entry.model, comparison.valid).perplexity
                axes.axhline(level, color=colour, linestyle="--", label=f"{entry.name} (needs no epochs)")
        axes.set(xlabel="epoch", ylabel="perplexity (lower is better)")
        axes.locator_params("x", integer=True)
        axes.legend()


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
    markup = {
        "style": (HERE / "page.css").read_text("utf-8"),
        **{role: _embedded(path) for role, path in paths.items() if path.suffix == ".svg"},
        "table": _table(comparison),
        "samples": _cards(comparison, lambda entry: map(_sample, entry.samples)),
        "guesses": _cards(comparison, lambda entry: map(_guess, entry.model.predict(prompt, top=5))),
    }
    escaped = {key: escape(str(text)) for key, text in texts.items()}
    return Template((HERE / "page.html").read_text("utf-8")).substitute(markup | escaped)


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


def _cards(comparison: Comparison, items: Callable[[Entry], Iterable[str]]) -> str:
    card = '<div style="--model: {}"><h3>{}</h3><ul>{}</ul></div>\n'
    return "".join(card.format(LOOKS[name][0], name, "".join(items(e))) for name, e in comparison.entries.items())


def _sample(text: str) -> str:
    return f'<li dir="auto">{escape(text) or "<i>an empty line</i>"}</li>'


def _guess(guess: Prediction) -> str:
    token, probability = guess
    name = "<i>end of line</i>" if token == "</s>" else escape(token) if token.strip() else "<i>space</i>"
    return f'<li style="--share: {probability:.1%}"><span>{name}</span><span>{probability:.1%}</span></li>'


def _embedded(svg: Path) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.read_bytes()).decode()
