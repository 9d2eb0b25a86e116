"""Reading a text file as the flags say, or as the model's training file was read."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from minigrad.files import expanded

from .. import Classifier
from ..common.model import Model
from ..errors import InputError, notice
from ..text import Corpus, Tokenizer, read, read_labelled
from ..text.files import read_text
from ..text.prose import TABLE_SUFFIXES, has_columns
from .flags import given, panel, refuse, spelled

READING = "Reading the file"
TEXTS = panel(
    READING,
    by=("UNIT", "What one sequence is: line (default), sentence or paragraph."),
    limit=(int, "Use only the first N sequences or examples."),
    encoding=("NAME", "Such as cp1251. Detected by default."),
    header=(bool, "Whether the table has a header."),
    text_column=("C", "A table's texts: a name, a number from 1, or all for whole lines."),
)
LABELS = panel(READING, label_column=("C", "A table's labels: a name, or a number from 1."))


def read_as_flagged(path: Path, tokenizer: Tokenizer, flags: Mapping[str, Any], *, labelled: bool) -> Corpus:
    if labelled:
        refuse(flags, ["by"], "to a classifier, whose examples are a table's rows")
    else:
        refuse(flags, LABELS, "to a language model, which has no labels")
    reader: Callable[..., Corpus] = read_labelled if labelled else read
    return reader(path, tokenizer.tokens, tokenizer.lowercase, **given(flags, TEXTS | LABELS))


def read_as_trained(path: Path, model: Model, flags: Mapping[str, Any]) -> Corpus:
    """With the flags that the model was trained with, unless others are typed or the file is laid out otherwise."""
    labelled, tokenizer = isinstance(model, Classifier), model.vocab.tokenizer
    remembered = given(model.vocab.reading, ["text_column", "header", "label_column" if labelled else "by"])
    remembered = {name: value for name, value in remembered.items() if flags.get(name) is None}
    can_reread = os.path.isfile(expanded(path)) or os.path.isdir(expanded(path))  # unlike a pipe
    if "text_column" in remembered and not labelled and can_reread and _is_plain(path, flags):
        remembered = given(remembered, ["by"])
    if remembered:
        try:
            text = read_as_flagged(path, tokenizer, {**flags, **remembered}, labelled=labelled)
        except InputError:
            if not can_reread:
                raise
        else:
            typed = (spelled(name, value) + f" {value}" * (name != "header") for name, value in remembered.items())
            notice(f"{path} was read with {' '.join(typed)}, as in training.")
            return text
    return read_as_flagged(path, tokenizer, flags, labelled=labelled)


def _is_plain(path: Path, flags: Mapping[str, Any]) -> bool:
    return path.suffix.lower() not in TABLE_SUFFIXES and not has_columns(read_text(path, flags.get("encoding")))
