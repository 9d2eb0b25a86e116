"""The model file: one safetensors file with the arrays, and everything else as JSON in its header.

docs/model-files.md describes the format. Every version that was ever written must go on loading.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ..errors import InputError
from ..text import Vocabulary
from .history import History

VERSION = 1
HEADER_KEY = "minigrad"
LATEST, OPTIMIZER = "checkpoint/weights/", "checkpoint/optimizer/"

Array = NDArray[Any]
Arrays = dict[str, Array]
PathLike = str | os.PathLike[str]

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

    def write(self, path: PathLike) -> None:
        """Write beside `path`, then rename: whenever the process dies, `path` holds one whole model."""
        header = {
            "version": VERSION,
            "kind": self.kind,
            "settings": self.settings,
            "needs": self.needs,
            "vocabulary": self.vocab.to_dict(),
        }
        arrays = dict(self.arrays)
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

        target = check_writable(path)
        partial = _partial(target)
        try:
            partial.touch()
            mode = (target if target.exists() else partial).stat().st_mode
            save_file(arrays, partial, metadata={HEADER_KEY: json.dumps(header)})
            partial.chmod(mode)  # safetensors may leave a file that only its owner can read
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(target)
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot write the model to {os.fspath(path)}: {error}") from error
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def read(cls, path: PathLike) -> "ModelFile":
        name = os.fspath(path)
        if not os.path.isfile(path):
            raise InputError(f"There is no model file {name}.")
        try:
            with safe_open(path, framework="numpy") as file:
                header = _header(name, file.metadata() or {})
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
            checkpoint = None
            if saved := header.get("checkpoint"):
                train, valid = ([float(loss) for loss in saved[key]] for key in ("train", "valid"))
                history = History(train, valid, dict(saved["options"]))
                latest, optimizer = _take(arrays, LATEST), _take(arrays, OPTIMIZER)
                checkpoint = Checkpoint(history, saved["fingerprint"], latest, optimizer)
            vocab = Vocabulary.from_dict(header["vocabulary"])
            return cls(str(header["kind"]), dict(header["settings"]), list(header["needs"]), vocab, arrays, checkpoint)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error}") from error
        except SafetensorError as error:
            raise InputError(
                f"{name} is not a minigrad model file, or it is truncated ({error}). "
                "Give a file that `minigrad train` or `model.save` wrote, or copy it again."
            ) from error
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The model file {name} is damaged ({error!r}).") from error


def check_writable(path: PathLike) -> Path:
    """The file that `path` stands for, once it is certain that a model can be written there."""
    target = Path(os.path.realpath(path))
    refusal = f"Cannot write the model to {os.fspath(path)}"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{refusal}: it is a folder or a device. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{refusal}: the file is read-only.")
        if not target.parent.is_dir():
            raise InputError(f"{refusal}: there is no folder {target.parent}.")
        _partial(target).touch()
        _partial(target).unlink()
    except OSError as error:
        raise InputError(f"{refusal}: {error.strerror}.") from error
    return target


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.{os.getpid()}.partial")


def _header(name: str, metadata: dict[str, str]) -> dict[str, Any]:
    if HEADER_KEY not in metadata:
        raise InputError(f"{name} is a safetensors file from another program, not a minigrad model.")
    header: dict[str, Any] = json.loads(metadata[HEADER_KEY])
    if header["version"] > VERSION:
        raise InputError(
            f"{name} has format version {header['version']}, from a newer minigrad; "
            f"this one reads up to version {VERSION}. Upgrade minigrad to open it."
        )
    return header


def _take(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}
