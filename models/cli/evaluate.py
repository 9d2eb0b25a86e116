"""`minigrad eval`: one or several models on one file, in one table."""

from pathlib import Path
from typing import Annotated, Any

from .. import Accuracy, Classifier, Evaluation, load
from .. import evaluate as measure
from ..common.model import Model
from ..errors import InputError, notice
from ..text import Corpus
from .flags import Json, argument, flag, takes
from .reading import LABELS, TEXTS, read_as_trained
from .terminal import figure, say_json, say_table

Result = Evaluation | Accuracy


@takes(TEXTS | LABELS)
def evaluate(
    *,
    models: Annotated[list[Path] | None, argument("One model file, or several to compare.", "MODEL")] = None,
    file: Annotated[Path, argument("Text that the models were not trained on.", "FILE")],
    as_json: Json = False,
    batch_size: Annotated[int | None, flag("Changes speed and memory, not the result.", metavar="N")] = None,
    **flags: Any,
) -> None:
    """Measure models on a file: a language model's perplexity, a classifier's accuracy."""
    if not models:  # a lone name is taken for FILE, and typer would call the model missing
        raise InputError("Give a model and the text to measure it on: minigrad eval MODEL FILE.")
    loaded = [load(path) for path in models]
    classifiers = [isinstance(model, Classifier) for model in loaded]
    if any(classifiers) != all(classifiers):
        raise InputError("Classifiers and language models read different files. Evaluate them separately.")

    texts: dict[str, Corpus] = {}  # models that were trained alike share one reading
    results = []
    for path, model in zip(models, loaded):
        if (alike := f"{model.vocab.tokenizer} {model.vocab.reading}") not in texts:
            texts[alike] = read_as_trained(file, model, flags)
        results.append((str(path), model, measure(model, texts[alike], batch_size=batch_size)))
    vocabularies = {(model.vocab.tokenizer, frozenset(model.vocab.tokens)) for model in loaded}
    if len(vocabularies) > 1 and not any(classifiers):
        notice("The vocabularies differ, so the perplexities cannot be compared: a smaller one is easier.")
    elif not any(classifiers) and any(text.sequences != texts[alike].sequences for text in texts.values()):
        notice("The models read the file differently, so the perplexities cannot be compared. Give --by or a column.")
    if not as_json:
        say_results(results)
    elif len(results) == 1:
        say_json(figures(results[0][2]))
    else:
        say_json({"models": [{"model": name} | figures(result) for name, _, result in results]})


def figures(result: Result) -> dict[str, Any]:
    names = ["loss", "perplexity", "tokens", "unknown", "unknown_share"]
    if isinstance(result, Accuracy):
        names = ["accuracy", "examples", "majority", "loss", "tokens", "unknown"]
    return {name: getattr(result, name) for name in names}


def say_results(results: list[tuple[str, Model, Result]]) -> None:
    rows = [
        {"model": name, "kind": model.kind, "size": f"{model.size:,}"} | _cells(result)
        for name, model, result in results
    ]
    say_table(list(rows[0]), [list(row.values()) for row in rows], words=2)


def _cells(result: Result) -> dict[str, str]:
    unknown = f"{result.unknown / max(result.tokens, 1):.2%}"
    if isinstance(result, Accuracy):
        shares = {"accuracy": f"{result.accuracy:.2%}", "majority baseline": f"{result.majority:.2%}"}
        return shares | {"unknown": unknown, "examples": f"{result.examples:,}"}
    losses = {"loss": figure(result.loss, 4), "perplexity": figure(result.perplexity)}
    return losses | {"unknown": unknown, "tokens": f"{result.tokens:,}"}
