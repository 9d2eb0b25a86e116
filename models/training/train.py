"""`train`: from a model and a text to a run, with everything checked before any work is done."""

import warnings
from dataclasses import fields, replace
from typing import Any

from minigrad.files import FilePath, expanded

from ..common.history import History
from ..common.loading import fill
from ..common.model import UNSEEN, Model, check_model
from ..common.model_file import Checkpoint, ModelFile, check_replaceable, check_saveable
from ..common.trials import fault_in_saving
from ..errors import InputError, Notice
from ..text import Corpus
from ..text.batches import Stream
from .descent import Descent
from .epochs import Training
from .faults import check_can_train, check_reads_in_order
from .held_out import hide_unseen, hold_out, usual_share
from .options import Options, check_options, choose_options
from .progress import Report, reporting
from .team import CAN_FORK


def train(
    model: Model,
    text: Corpus,
    valid: Corpus | None = None,
    *,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | str | None = None,
    optimizer: str | None = None,
    momentum: float | None = None,
    eps: float | None = None,
    schedule: str | None = None,
    clip: float | None = None,
    weight_decay: float | None = None,
    bptt: int | None = None,
    patience: int | None = None,
    held_out: float | None = None,
    rare: float | None = None,
    samples: int | None = None,
    workers: int | None = None,
    seed: int | None = None,
    out: FilePath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool | Report | None = None,
) -> History:
    """Train `model` in place and leave it with its best epoch's weights, after Ctrl-C too.

    An option left at None is chosen to suit the model and the text; `history.options` tells how.

    batch_size    predictions (window models), lines (RNN) or texts (classifier); 1 is online, "full" all
    optimizer     sgd (with `momentum`), adagrad, rmsprop, adam, adamw or rprop
    eps           Adam's ε. Raised to the size of the gradients, it gives rare words smaller steps, as sgd does
    schedule      how the rate `lr` falls to zero: cosine or linear; or constant
    clip          the largest gradient norm; 0 for no clipping
    bptt          how many steps an RNN's gradient flows back; 0 for whole lines, up to 1,024
    patience      stop after this many epochs without a better validation loss; 0 for never
    held_out      the share of `text` to validate on when there is no `valid`; 0 for none
    rare          the share of once-seen words shown as <unk> each epoch, so that <unk> is learned
    samples       how many words a sampled softmax draws for each batch; 0 for the full softmax
    workers       how many processes share each batch, on Linux; 1 keeps training in this one
    out           a model file, written after every epoch
    resume        carry on from the model's checkpoint, or else from that in `out`, with its options
    overwrite     replace `out` even if it holds an unfinished run
    progress      show the settings and a bar (by default, in a terminal or notebook), or call a function
    """
    arguments = locals()
    given = check_options({option.name: arguments[option.name] for option in fields(Options)})
    text = check_model(model).checked(text)
    valid = None if valid is None else model.checked(valid)
    if out is not None:
        check_saveable(out, model.vocab)
        if not overwrite and not (resume and model.checkpoint is None and model.parameters()):
            check_replaceable(out, model.checkpoint if resume else None)

    model.prepare(text)
    if model.needs_trial() and (model.parameters() or type(model).prepare is Model.prepare):
        with warnings.catch_warnings(action="ignore", category=Notice):  # they come again below
            start = model.stream(text)
        check_can_train(model, start, saving=out is not None)
    if not model.parameters():
        return _counted(model, out, progress)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError(f"Every weight of this {type(model).__name__} is frozen, so there is nothing to train.")
    check_reads_in_order(model, text)

    fingerprint = text.fingerprint() + ("" if valid is None else "+" + valid.fingerprint())
    checkpoint = _checkpoint(model, out, fingerprint, given) if resume else None
    if checkpoint:
        before = {"samples": 0, "workers": 1} | check_options(checkpoint.history.options)  # older files name neither
        given = before | ({} if CAN_FORK else {"workers": 1}) | given
    given["held_out"] = given.get("held_out", usual_share(text)) if valid is None else 0.0
    stream, valid_stream = _streams(model, text, valid, given["held_out"], given.get("seed", 0))
    options = choose_options(model, stream, given)
    if options.held_out and options.rare and valid_stream:
        valid_stream = hide_unseen(valid_stream, stream)

    training = Training(Descent(model, stream, options), valid_stream, fingerprint, out)
    with reporting(progress, model, options) as report:
        if checkpoint:
            training.resume(checkpoint)
        history = training.finish(report)
    if out is not None and (fault := fault_in_saving(model)):  # one that only a longer run brings out
        raise InputError(f"The model is trained, but {out} does not hold all of it. {fault}")
    return history


def _counted(model: Model, out: FilePath | None, progress: bool | Report | None) -> History:
    """The end of training for a count model, which has learned all that it can in `prepare`."""
    if type(model).prepare is Model.prepare:
        raise InputError(
            f"{type(model).__name__} has no parameters to train. Keep its weights in attributes, "
            "as mg.Tensor or as layers of mg.nn; NumPy arrays are constants."
        )
    with reporting(progress, model, None):
        if out is not None:
            model.save(out, overwrite=True)
    return History()


def _streams(
    model: Model, text: Corpus, valid: Corpus | None, held_out: float, seed: int
) -> tuple[Stream, Stream | None]:
    if held_out:
        text, valid = hold_out(text, held_out, seed, in_order=model.carry)
    if valid is None:
        return model.stream(text), None
    stream = model.stream(valid)
    if stream.labels is not None:  # a label that training lacks has no loss to measure
        seen = stream.labels != UNSEEN
        if not seen.any():
            raise InputError("The validation text has none of the training text's labels.")
        stream = replace(stream, lines=stream.lines[seen], labels=stream.labels[seen])
    return model.stream(text), stream


def _checkpoint(model: Model, out: FilePath | None, fingerprint: str, given: dict[str, Any]) -> Checkpoint:
    """The checkpoint to resume from, if the model, the text and the options still fit it."""
    file = ModelFile.read(out) if not model.checkpoint and out is not None and expanded(out).exists() else None
    checkpoint = file.checkpoint if file else model.checkpoint
    if checkpoint is None:
        raise InputError("There is no finished epoch to resume from. Start the training without resume.")
    if checkpoint.fingerprint != fingerprint:
        raise InputError(
            "Cannot resume: the training or validation text has changed since the checkpoint. "
            "Give the same files, read in the same way, or start again without resume."
        )
    for name in ("optimizer", "held_out", "seed"):
        before = checkpoint.history.options.get(name)
        if given.get(name, before) != before:
            raise InputError(f"Cannot resume with {name}={given[name]!r}: the run began with {before!r}.")
    if file:
        if (file.kind, file.settings, file.vocab.tokens) != (model.kind, model.settings, model.vocab.tokens):
            raise InputError(f"Cannot resume: the file holds another model ({file.kind}, {file.settings}).")
        return fill(model, file) or checkpoint
    return checkpoint
