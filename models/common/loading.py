"""From a model file back to a model. The file names a class and features; it never holds code."""

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from minigrad.core import plain
from minigrad.files import FilePath
from minigrad.nn.members import members

from ..errors import InputError
from .model_file import KINDS, Checkpoint, ModelFile
from .rest import NEW, restore


def load(path: FilePath, *, features: Any = (), model_class: type[Any] | None = None, **arguments: Any) -> Any:
    """The model that `save` or `train` wrote.

    Give again any code that you wrote for it: the `features`, or the class and those of its `arguments`
    that are no plain data. It is called as `model_class(vocab, **settings)`. If you give an array, or the class now
    makes a constant array in another shape, the new values stand, and a notice names them.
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

    try:
        return model_from(file, cls, arguments, features)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or does not fit the class {cls.__name__}: {error}") from error


def model_from(file: ModelFile, cls: type[Any], arguments: dict[str, Any], features: Any) -> Any:
    settings = file.settings | arguments
    accepted = inspect.signature(cls.__init__).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in accepted.values()) and cls not in KINDS.values():
        settings = {key: value for key, value in settings.items() if key in accepted}  # it sets the rest itself
    model = cls.rebuilt(file.vocab, settings, features)
    model.checkpoint = fill(model, file, given=any(isinstance(x, np.ndarray) for x in arguments.values()))
    return model.eval()


def fill(model: Any, file: ModelFile, given: bool = False) -> Checkpoint | None:
    """Give a new model all that the file holds, and return the checkpoint that goes with it.

    If the user has `given` the model arrays of their own, those stand.
    """
    restore(model, file.rest, file.arrays, given)
    saved = {path for path in (*file.arrays, *file.rest.constants) if not path.startswith(NEW)}
    if model.is_own and saved - {member.path for member in members(model, again=True)}:
        with suppress(Exception):  # forward may make those; or it may need them, and fail
            model.trial_scores(model.trial_stream())
        restore(model, file.rest, file.arrays, given)
    # The second release kept numbers that had changed among the constants. The first kept only what it trained.
    numbers = {m.path for m in members(model, int | float)}
    further = {path: values for path, values in file.rest.constants.items() if path in numbers}
    if file.from_first_release:
        further |= {path: plain(x) for path, x in model.named_tensors() if not x.requires_grad}
    model.load_arrays(further | file.arrays)
    checkpoint = file.checkpoint
    return replace(checkpoint, latest=further | checkpoint.latest) if checkpoint and checkpoint.latest else checkpoint
