"""Reading a text file as the flags say."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..text import Corpus, Tokenizer, read, read_labelled
from .flags import given, panel, refuse

READING = "Reading the file"
TEXTS = panel(
    READING,
    by=("UNIT", "What one sequence is: line (default), sentence or paragraph."),
    limit=(int, "Use only the first N sequences or examples."),
    encoding=("NAME", "Such as cp1251. Detected by default."),
    header=(bool, "Whether the table has a header."),
    text_column=("C", "A table's texts: a name, or a number from 1."),
)
LABELS = panel(READING, label_column=("C", "A table's labels, likewise."))


def read_as_flagged(path: Path, tokenizer: Tokenizer, flags: Mapping[str, Any], *, labelled: bool) -> Corpus:
    if labelled:
        refuse(flags, ["by"], "to a classifier, whose examples are a table's rows")
    else:
        refuse(flags, LABELS, "to a language model, which has no labels")
    reader: Callable[..., Corpus] = read_labelled if labelled else read
    return reader(path, tokenizer.tokens, tokenizer.lowercase, **given(flags, TEXTS | LABELS))
