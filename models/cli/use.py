"""The commands that put a trained model to use: predict, score, generate, neighbours and export."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from .. import Classifier, LanguageModel, export_vectors, load
from .. import neighbours as nearest
from ..common.checks import check_count, generator
from ..common.model import Model
from ..common.predictions import Score
from ..errors import InputError
from ..text.columns import is_name
from ..text.limits import check_first, check_size
from ..text.prose import TABLE_SUFFIXES, read_texts
from .flags import Json, ModelPath, argument, check_output, flag, given, refuse, takes
from .reading import TEXTS
from .terminal import chance, figure, say, say_json, say_table, say_text, say_tsv, shown, tell

Text = Annotated[str | None, argument("One text, in quotes.", "TEXT")]
File = Annotated[
    Path | None, flag("A file of texts, one a line or a table, in place of TEXT.", None, "--file", metavar="FILE")
]


@takes(TEXTS)
def predict(
    path: ModelPath,
    text: Text = None,
    file: File = None,
    top: Annotated[int | None, flag("How many to show. Default 10; with --file, 1.", metavar="K")] = None,
    among: Annotated[str | None, flag("Show these only, such as is,are.", metavar="A,B")] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """The likeliest tokens to follow a text; for a classifier, the text's likeliest labels."""
    if among is not None:
        refuse({"top": top}, ["top"], "together with --among")
    model = load(path)
    assert isinstance(model, LanguageModel | Classifier)
    key = "label" if isinstance(model, Classifier) else "token"
    top = top if top is not None else 1 if file else 10
    choices = None if among is None else _listed(among)
    answers = [(one, model.predict(one, top=top, among=choices)) for one in _texts(text, file, flags, model)]
    if as_json:
        lists = [[{key: name, "probability": p} for name, p in found] for _, found in answers]
        _say_each(file, [one for one, _ in answers], [{"predictions": found} for found in lists])
    elif file:
        rows = ([shown(name), chance(p), one] for one, found in answers for name, p in found)
        say_tsv([key, "probability", "text"], rows)
    else:
        say_table([key, "probability"], [[shown(name), chance(p)] for name, p in answers[0][1]])


@takes(TEXTS)
def score(path: ModelPath, text: Text = None, file: File = None, as_json: Json = False, **flags: Any) -> None:
    """The probability of each token of a text, and of the whole."""
    model = _language_model(path, "score")
    texts = _texts(text, file, flags, model)
    scores = [model.score(one) for one in texts]
    unknown = [sum(token not in model.vocab or token == "<unk>" for token in s.tokens[:-1]) for s in scores]
    shares = [f"{count / len(s.tokens):.0%}" for count, s in zip(unknown, scores)]
    if as_json:
        _say_each(file, texts, [_score_figures(s) | {"unknown": count} for s, count in zip(scores, unknown)])
    elif file:
        figures = ([figure(s.log_probability, 4), figure(s.perplexity)] for s in scores)
        rows = ([*numbers, share, one] for numbers, share, one in zip(figures, shares, texts))
        say_tsv(["log_probability", "perplexity", "unknown", "text"], rows)
    else:
        [s] = scores
        say_table(["token", "probability"], [[shown(t), chance(p)] for t, p in zip(s.tokens, s.probabilities)])
        say(f"\nWhole text: P = {chance(s.probability)}, ln P = {figure(s.log_probability, 4)}")
        say(f"Per token: loss {figure(s.loss, 4)}, perplexity {figure(s.perplexity)}, {shares[0]} unknown")


def generate(
    path: ModelPath,
    prompt: Annotated[str, flag("How each text begins.", metavar="TEXT")] = "",
    count: Annotated[int, flag("How many texts. Default 1.", metavar="N")] = 1,
    temperature: Annotated[float | None, flag("Default 1. 0 takes the likeliest token.", metavar="T")] = None,
    top: Annotated[int | None, flag("Draw among the K likeliest tokens only.", metavar="K")] = None,
    max_tokens: Annotated[int | None, flag("The most tokens to add to a line. Default 200.", metavar="N")] = None,
    lines: Annotated[int | None, flag("The lines of each text. Default 1.", metavar="N")] = None,
    seed: Annotated[int | None, flag("The same seed gives the same texts.", metavar="N")] = None,
    as_json: Json = False,
) -> None:
    """Sample texts from a language model."""
    settings = given(locals(), ["temperature", "top", "max_tokens", "lines"])
    check_count(count=count)
    check_size(count=count, lines=lines, max_tokens=max_tokens)
    model, rng = _language_model(path, "generate"), generator(seed)
    texts = (model.generate(prompt, seed=rng, **settings) for _ in range(count))
    if as_json:
        say_json({"texts": list(texts)})
    else:
        for number, text in enumerate(texts):
            say_text(f"\n{text}" if number and (lines or 1) > 1 else text)


def neighbours(
    path: ModelPath,
    word: Annotated[str, argument("A token of the model's vocabulary.", "WORD")],
    top: Annotated[int, flag("How many to show. Default 10.", metavar="K")] = 10,
    as_json: Json = False,
) -> None:
    """The tokens whose embeddings are nearest to a word's, by cosine."""
    found = nearest(load(path), word, top=top)
    if as_json:
        say_json({"neighbours": [{"token": token, "similarity": cosine} for token, cosine in found]})
    else:
        say_table(["token", "similarity"], [[shown(token), figure(cosine, 4)] for token, cosine in found])


def export(
    path: ModelPath,
    vectors: Annotated[Path, flag("The file to write, in word2vec's text format.", metavar="FILE")],
) -> None:
    """Write a model's embeddings for other programs."""
    check_output(vectors, keep=[path])
    export_vectors(load(path), vectors)
    tell(f"Wrote {vectors}.")


def _language_model(path: Path, command: str) -> LanguageModel:
    model = load(path)
    if not isinstance(model, LanguageModel):
        raise InputError(f"{command} needs a language model, and {path} is a classifier. Use predict or eval.")
    return model


def _texts(text: str | None, file: Path | None, flags: dict[str, Any], model: Model) -> list[str]:
    if (text is None) == (file is None):
        raise InputError('Give either a text in quotes ("" for an empty one) or --file.')
    if file is None:
        refuse(flags, TEXTS, "without --file")
        if Path(str(text)).suffix and os.path.isfile(str(text)):
            raise InputError(f"{text} is a file. To read it, put --file before it.")
        return [str(text)]
    check_first(limit := flags.pop("limit", None))
    # Of how the model was trained, only a column's name is sure to mean the same in a file without labels.
    column = model.vocab.reading.get("text_column")
    if is_name(column) and file.suffix.lower() in TABLE_SUFFIXES and "text_column" not in flags:
        with suppress(InputError):
            return list(islice(read_texts(file, text_column=column, **flags), limit))
    if not any(texts := list(islice(read_texts(file, **flags), limit))):
        raise InputError(f"{file} is empty. Give a file with at least one line of text.")
    return texts


def _listed(among: str) -> list[str]:
    """The items between commas. A comma where an item should start is the item: ",,." is "," and "."."""
    items = [item.strip() or item for item in re.findall("([^,]+|,)(?:,|$)", among)]
    if not items:
        raise InputError("--among needs at least one token, such as --among is,are.")
    return items


def _say_each(file: Path | None, texts: list[str], results: list[dict[str, Any]]) -> None:
    if file:
        say_json({"texts": [{"text": text} | result for text, result in zip(texts, results)]})
    else:
        say_json(results[0])


def _score_figures(s: Score) -> dict[str, Any]:
    tokens = [{"token": token, "probability": p} for token, p in zip(s.tokens, s.probabilities)]
    whole = {name: getattr(s, name) for name in ("probability", "log_probability", "loss", "perplexity")}
    return {"tokens": tokens} | whole
