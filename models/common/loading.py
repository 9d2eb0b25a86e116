"""From a model file back to a model. The file names a class and features; it never holds code."""

import inspect
from typing import Any

import numpy as np

from minigrad.files import FilePath

from ..errors import InputError, notice
from ..text import Vocabulary
from .model_file import KINDS, ModelFile
from .rest import restore


def load(path: FilePath, *, features: Any = (), model_class: type[Any] | None = None, **arguments: Any) -> Any:
    """The model that `save` or `train` wrote.

    Give again any code that you wrote for it: the `features`, or the class and those of its `arguments`
    that are no plain data.
    """
    file = ModelFile.read(path)
    cls = model_class or KINDS.get(file.kind)
    if cls is None and file.kind.startswith("class "):
        own = file.kind.removeprefix("class ")
        raise InputError(
            f"{path} holds a {own!r}, whose code is not in the file. "
            "Open it in Python, with load(path, model_class=...)."
        )
    if cls is None:
        raise InputError(f"{path} holds a model of kind {file.kind!r}, which needs a newer minigrad.")

    if features and "features" in file.needs:
        arguments["features"] = features
    if set(arguments) != set(file.needs):
        wanted = "".join(f", {key}=..." for key in file.needs)
        raise InputError(
            f"The arguments that {path} could not hold are {file.needs}, but load was given {list(arguments)}. "
            f"Write load(path{', model_class=...' if model_class else ''}{wanted})."
        )

    settings = file.settings | arguments
    accepted = inspect.signature(cls.__init__).parameters
    if model_class and not any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
        settings = {key: value for key, value in settings.items() if key in accepted}  # it sets the rest itself
    try:
        model = cls.rebuilt(file.vocab, settings, features)
        restore(model, file.rest, file.arrays, given=any(isinstance(x, np.ndarray) for x in arguments.values()))
        model.load_arrays(file.arrays)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or does not fit the class {cls.__name__}: {error}") from error
    if _learned_markers(file.vocab):
        notice(
            f"{path} learned <s> and </s> as words, from a text that had them written out. They are now left out of "
            "every text, so its predictions are poor and it cannot resume. Train it again."
        )
    model.checkpoint = file.checkpoint
    model.eval()
    return model


def _learned_markers(vocab: Vocabulary) -> bool:
    """Whether most lines of the training text had a marker that was read as one token, or as several."""
    counts = dict(zip(vocab.tokens[1:], vocab.counts[1:]))
    common = {token for token in ("<s>", "</s>", "<", "s", ">") if 2 * counts.get(token, 0) > vocab.counts[0]}
    return bool(common & {"<s>", "</s>"}) or (vocab.tokenizer.tokens == "words" and common >= {"<", "s", ">"})
