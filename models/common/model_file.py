"""The model file: one safetensors file with the arrays, and everything else as JSON in its header.

Every version that was ever written must go on loading. safetensors is imported where it is used, because the
playground runs the models without it. Its metadata has one key, `minigrad`, an object with these keys (? is optional):

version      1
kind         ngram, logistic, feedforward, rnn, transformer, classifier, or such as "class Mine"
settings     the constructor's arguments; `features` are names, and a classifier's `labels` are in its outputs' order
needs        the names of the arguments that `load` must be given
vocabulary   `tokens` by id; their `counts`; the `tokenizer`, with `tokens`, `lowercase` and `keep_markers` (a written
             <s> was learned as a word); `reading`?, the `by`, `header` and columns of the training file
frozen?      the names of the tensors that are not trained
shared?      for each further path to a tied tensor, the path that it is saved under
checksum?    CRC-32 of the other keys, and of the arrays' names, shapes and bytes
checkpoint?  `train` and `valid`, the losses by epoch; the `options`; a `fingerprint`, SHA-256 of the texts' tokens

The arrays are the best epoch's, in float32, and a matrix is outputs × inputs. Biases are absent with bias=False, and
the output matrix when it is tied to C. A number changed by hand is under its path, such as dropout.p.

logistic     W.T [context · (V + features), V], which is W transposed; b [V]
feedforward  C [V, d], W [H, context · d], b_1 [H], V [V, H], b_2 [V]
rnn          C [V, d], W_h [H, H], W_e [H, d], b_1 [H], W_2 [V, H], b_2 [V]; for a gate such as r, W_hr, W_er, b_r
classifier   C [V, d]; W [H, d] (under pad, [H, length · d]) and b_1, or a cell's arrays; V [labels, H], b_2 [labels]
transformer  C [V, d], P [context, d], and the rest by path, such as layers.0.attention.W_Q.weight
own class    each tensor, and each array, number or string (as UTF-8) that has changed, by path; other arrays under
             constants/. The names of the empty arrays under late/ describe what the constructor does not make
ngram        for each n, integers with a row for each n-gram hw. 2-grams/keys is row(h) · V + w, ascending, where row(h)
             is h's row in the table before (for 1-grams, just w). 2-grams/shorter is the row there of hw without its
             oldest token. 2-grams/counts is how often it occurred; smoothing is computed on loading
checkpoint/  weights/…, the last finished epoch's if that was not the best; optimizer/…, the optimiser's state
"""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigrad.files import FilePath, check_writable, expanded, replacing

from ..errors import InputError, notice, write_errors
from ..text import Vocabulary, limits
from .history import History
from .rest import Rest

VERSION = 1
HEADER_KEY = "minigrad"
LATEST, OPTIMIZER, CONSTANTS = "checkpoint/weights/", "checkpoint/optimizer/", "constants/"

Array = NDArray[Any]
Arrays = dict[str, Array]

KINDS: dict[str, type[Any]] = {}  # each built-in model's class, by its name in a file; filled in ../__init__.py


@dataclass(frozen=True)
class Checkpoint:
    """What training needs to carry on after its last finished epoch."""

    history: History
    fingerprint: str  # of the training and validation texts
    latest: Arrays  # that epoch's weights; empty if they are the best, which the model itself holds
    optimizer: Arrays


@dataclass(frozen=True)
class ModelFile:
    kind: str
    settings: dict[str, Any]
    needs: list[str]  # further arguments of the model's class, which `load` must be given
    vocab: Vocabulary
    arrays: Arrays
    checkpoint: Checkpoint | None
    rest: Rest
    from_first_release: bool = False

    def write(self, path: FilePath) -> None:
        from safetensors import SafetensorError
        from safetensors.numpy import save_file

        header = {
            "version": VERSION,
            "kind": self.kind,
            "settings": self.settings,
            "needs": self.needs,
            "frozen": self.rest.frozen,
            "shared": self.rest.shared,
            "vocabulary": self.vocab.to_dict(),
        }
        arrays = self.arrays | {CONSTANTS + path: values for path, values in self.rest.constants.items()}
        if checkpoint := self.checkpoint:
            history = checkpoint.history
            header["checkpoint"] = {
                "train": history.train,
                "valid": history.valid,
                "options": history.options,
                "fingerprint": checkpoint.fingerprint,
            }
            arrays |= {LATEST + name: array for name, array in checkpoint.latest.items()}
            arrays |= {OPTIMIZER + name: array for name, array in checkpoint.optimizer.items()}
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        header["checksum"] = _checksum(header, arrays)

        check_saveable(path, self.vocab)
        with write_errors(), replacing(path) as draft:
            try:
                save_file(arrays, draft, metadata={HEADER_KEY: json.dumps(header)})
            except SafetensorError as error:
                raise OSError(error) from error

    @classmethod
    def read(cls, path: FilePath) -> "ModelFile":
        from safetensors import SafetensorError, safe_open

        path = expanded(path)
        try:
            if not path.is_file():
                raise InputError(f"There is no model file {path}.")
            with safe_open(path, framework="numpy", backend="pread") as file:  # mapped, it would be in memory twice
                header = _header(path, file.metadata() or {})
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
            first_release = "checksum" not in header
            _check_whole(path, header, arrays)
            checkpoint = None
            if saved := header.get("checkpoint"):
                latest, optimizer = _take(arrays, LATEST), _take(arrays, OPTIMIZER)
                checkpoint = Checkpoint(_history(saved), saved["fingerprint"], latest, optimizer)
            vocab = Vocabulary.from_dict(header["vocabulary"])
            if "keep_markers" not in header["vocabulary"]["tokenizer"] and _learned_markers(vocab, first_release):
                vocab.tokenizer = replace(vocab.tokenizer, keep_markers=True)
            kind, settings, needs = str(header["kind"]), dict(header["settings"]), list(header["needs"])
            rest = Rest(list(header.get("frozen", [])), dict(header.get("shared", {})), _take(arrays, CONSTANTS))
            return cls(kind, settings, needs, vocab, arrays, checkpoint, rest, first_release)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        except SafetensorError as error:
            raise InputError(
                f"{path} is not a minigrad model file, or it is truncated ({error}). "
                "Give a file that `minigrad train` or `model.save` wrote, or copy it again."
            ) from error
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The model file {path} is damaged ({error!r}).") from error


def check_saveable(path: FilePath, vocab: Vocabulary) -> None:
    """Refuse, before any training, a model that could not be written in the end."""
    with write_errors():
        file = check_writable(path)
    if file.exists() and not file.is_file():
        raise InputError(f"Cannot write the model to {file}: it is a device. Give a file name.")
    if file.exists() and file.stat().st_size and _header_at(file) is None:
        raise InputError(f"{file} is not a model file, so it will not be replaced. Give another name.")
    size = len(json.dumps(json.dumps(vocab.to_dict())))  # the header is JSON inside safetensors' JSON
    advice = "Cap it with --vocab-size, or look for very long tokens."
    limits.check_limit("The vocabulary, as a model file holds it,", size, limits.VOCABULARY_BYTES, "bytes", advice)


def check_replaceable(path: FilePath, ours: Checkpoint | None) -> None:
    """Refuse to lose an unfinished run, unless our own checkpoint carries it on."""
    if saved := (_header_at(expanded(path)) or {}).get("checkpoint"):
        theirs = _history(saved)
        if not theirs.finished and not (ours and ours.history.train[: theirs.epochs] == theirs.train):
            raise InputError(
                f"{path} holds an unfinished run of {theirs.epochs} epoch(s). Carry on with --resume, or replace it "
                "with --overwrite (in Python, resume=True or overwrite=True)."
            )


def _header_at(file: Path) -> dict[str, Any] | None:
    """The header, if there is a model in this file."""
    from safetensors import SafetensorError, safe_open

    if file.is_file():
        with suppress(SafetensorError, OSError, KeyError, TypeError, ValueError), safe_open(file, "numpy") as opened:
            return dict(json.loads(opened.metadata()[HEADER_KEY]))
    return None


def _history(saved: dict[str, Any]) -> History:
    train, valid = ([float(loss) for loss in saved[key]] for key in ("train", "valid"))
    return History(train, valid, dict(saved["options"]))


def _learned_markers(vocab: Vocabulary, first_release: bool) -> bool:
    """The first release read a written <s> as text. A file that was saved again since has one in most lines."""
    least = 0 if first_release else vocab.counts[0] / 2
    learned = {token for token in ("<s>", "</s>", "<", "s", ">") if token in vocab}
    learned = {token for token in learned if vocab.counts[vocab.encode([token])] > least}
    return bool(learned & {"<s>", "</s>"}) or (vocab.tokenizer.tokens != "spaces" and learned >= {"<", "s", ">"})


def _header(path: FilePath, metadata: dict[str, str]) -> dict[str, Any]:
    if HEADER_KEY not in metadata:
        raise InputError(f"{path} is a safetensors file from another program, not a minigrad model.")
    header: dict[str, Any] = json.loads(metadata[HEADER_KEY])
    if header["version"] > VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, from a newer minigrad; "
            f"this one reads up to version {VERSION}. Upgrade minigrad to open it."
        )
    return header


def _checksum(header: dict[str, Any], arrays: Arrays) -> int:
    layout = [[name, array.dtype.name, array.shape] for name, array in sorted(arrays.items())]
    checksum = zlib.crc32(json.dumps([header, layout]).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum


def _check_whole(path: FilePath, header: dict[str, Any], arrays: Arrays) -> None:
    """By the checksum. In a file that has none, only damage that leaves an impossible weight can be seen."""
    checksum = header.pop("checksum", None)
    if checksum is not None and checksum != _checksum(header, arrays):
        raise InputError(f"The model file {path} is damaged: its checksum does not match. Copy it again.")
    for name, array in arrays.items():
        extremes = [array.min(initial=0), array.max(initial=0)]  # a NaN shows in both
        if checksum is None and not name.startswith(OPTIMIZER) and not np.isfinite(extremes).all():
            raise InputError(f"The model file {path} is damaged: {name} holds NaN or infinity. Copy it again.")
        if np.isnan(extremes).any() and not name.startswith(CONSTANTS):
            notice(f"{path} was saved with NaN in {name}, so the model's answers may be NaN.")


def _take(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}
